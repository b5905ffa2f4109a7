"""COCO: one JSON file for many pictures, with boxes, polygons or run lengths."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
import msgspec
import numpy as np

from linescan.core.errors import InputError
from linescan.training.datasets.annotation import (
    Annotation,
    Size,
    box_label,
    polygon_label,
    scale_from,
)
from linescan.training.datasets.tree import Tree
from linescan.training.example import Label

Id = int | str
SideLength = Annotated[float, msgspec.Meta(ge=-1, lt=2**31)]  # Some tools write -1 for unknown.


class _Image(msgspec.Struct):
    id: Id
    file_name: str
    width: SideLength | None = None
    height: SideLength | None = None


class _Category(msgspec.Struct):
    id: Id
    name: str | int


class _Runs(msgspec.Struct):
    counts: list[int] | str
    size: tuple[int, int]  # Height, then width.


class _Object(msgspec.Struct):
    image_id: Id
    category_id: Id
    id: Id | None = None
    bbox: list[float] | None = None
    segmentation: list[list[float] | float] | _Runs | None = None


class _Document(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Category]


def annotations(tree: Tree) -> Iterator[Annotation]:
    for file in tree.with_suffix(".json"):
        content = tree.content(file)
        if b'"images"' in content and b'"annotations"' in content:
            yield from _annotations_in(tree, file)


def _annotations_in(tree: Tree, file: Path) -> Iterator[Annotation]:
    shown = tree.shown(file)
    try:
        document = msgspec.convert(json.loads(tree.text(file)), _Document, strict=False)
    except json.JSONDecodeError as error:
        raise InputError(f"{shown}:{error.lineno}: broken JSON: {error.msg}") from error
    except msgspec.ValidationError as error:
        raise InputError(f"{shown}: {error}") from error
    names = {str(category.id): str(category.name).strip() for category in document.categories}
    images = {str(image.id): image for image in document.images}
    if len(images) < len(document.images):
        raise InputError(f"{shown}: two images have the same id")
    objects = defaultdict(list)
    for index, item in enumerate(document.annotations):
        where = f"{shown}: annotations[{index}]"
        if str(item.image_id) not in images:
            raise InputError(f"{where}: no image has id {item.image_id}")
        if str(item.category_id) not in names:
            raise InputError(f"{where}: no category has id {item.category_id}")
        objects[str(item.image_id)].append((where, names[str(item.category_id)], item))
    for key, image in images.items():
        labels = partial(_labels, image, objects[key])
        yield Annotation(file, tree.picture_named(file, image.file_name), labels, lists_clean=True)


def _labels(image: _Image, objects: list[tuple[str, str, _Object]], size: Size) -> list[Label]:
    stated = Size(round(image.width or 0), round(image.height or 0))
    return [
        _label(where, name, item, scale_from(where, stated, size), size)
        for where, name, item in objects
    ]


def _label(where: str, name: str, item: _Object, scale: float, size: Size) -> Label:
    if isinstance(item.segmentation, _Runs):
        if label := _runs_label(where, name, item.segmentation, size):
            return label
    elif parts := item.segmentation:
        outlines = parts if all(isinstance(part, list) for part in parts) else [parts]
        polygons = [np.array(outline, object) for outline in outlines]
        if any(polygon.ndim != 1 or polygon.size % 2 for polygon in polygons):
            raise InputError(f"{where}: a polygon needs pairs of x and y")
        if drawn := [polygon.astype(float) * scale for polygon in polygons if polygon.size >= 6]:
            return polygon_label(where, name, drawn, size)
    if not item.bbox or len(item.bbox) != 4 or not np.isfinite(item.bbox).all():
        raise InputError(f"{where}: needs a segmentation, or a bbox of x, y, width and height")
    corner, extent = np.reshape(item.bbox, (2, 2)) * scale
    return box_label(where, name, [corner, corner + extent], size)


def _runs_label(where: str, name: str, runs: _Runs, size: Size) -> Label | None:
    counts = _unpack(runs.counts) if isinstance(runs.counts, str) else runs.counts
    height, width = runs.size
    scale_from(where, Size(width, height), size)
    if min(counts, default=-1) < 0 or not 0 < sum(counts) == height * width or height < 0:
        raise InputError(f"{where}: the run lengths do not add up to {width}x{height}")
    by_column = np.repeat(np.arange(len(counts)).astype(np.uint8) % 2, counts)
    mask = cv2.resize(by_column.reshape(width, height).T, size, interpolation=cv2.INTER_NEAREST)
    left, top, columns, lines = cv2.boundingRect(mask)
    if not lines:
        return None
    box = box_label(where, name, [left, top, left + columns, top + lines], size).box
    return Label(name, box, mask[box.lines.slice, box.columns.slice] > 0)


def _unpack(text: str) -> list[int]:
    """Each character holds five bits of a signed number, and a sixth that says more follow."""
    counts: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - ord("0")
        value |= (code & 0x1F) << shift
        shift += 5
        if not code & 0x20:
            value -= (1 << shift) if code & 0x10 else 0
            # From the fourth on, each is a difference from the last run of its colour.
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
