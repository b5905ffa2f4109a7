"""A picture at the model's scale, with what a tile centred on each pixel should say."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from linescan.core.errors import FrameError, InputError
from linescan.core.frame import Bytes
from linescan.core.geometry import Box, Span
from linescan.core.spec import ModelSpec
from linescan.pipeline.tiles.preprocess import planes_of, shrink
from linescan.training.example import Example, Label

IGNORED = 255  # Near a defect's edge a tile may say either: boxes are loose, and outlines differ.
CORE = 0.6  # Of a box's sides: the ellipse that is taken to be all defect.
SLACK = 3  # Model pixels by which a defect may pass its box.
BLANK_SIDE = 128


@dataclass(frozen=True, eq=False)
class Canvas:
    pixels: Bytes  # [lines, width, channels]
    targets: Bytes  # [lines, width]: the number of a class, or IGNORED.
    marks: tuple[tuple[int, Box], ...]  # Each label's class and box.


def canvas_of(example: Example, spec: ModelSpec) -> Canvas:
    pixels = _at_scale(example, spec)
    marks = tuple(
        (spec.classes.index(label.name), _shrunk(label.box, spec.scale)) for label in example.labels
    )
    targets = np.zeros(pixels.shape[:2], np.uint8)
    # Defects are painted over clean classes, and small ones over large ones.
    order = sorted(zip(marks, example.labels, strict=True), key=lambda pair: -pair[1].box.area)
    harmless = [pair for pair in order if pair[1].name in spec.clean]
    defects = [pair for pair in order if pair[1].name not in spec.clean]
    for (number, box), label in harmless:
        _paint(targets, box, _core(label, box), 0, number)
    for (_, box), label in defects:
        _paint(targets, box, _outline(label, box), spec.stride // 2 + SLACK, IGNORED)
    for (number, box), label in defects:
        _paint(targets, box, _core(label, box), 0, number)
    return Canvas(pixels, targets, marks)


def blank_canvas(spec: ModelSpec, rng: Generator) -> Canvas:
    """A view of no surface at all: any level, with anything from faint to saturating noise."""
    noise = rng.standard_normal((BLANK_SIDE, BLANK_SIDE, len(spec.channels)), np.float32)
    grain = cv2.GaussianBlur(noise, (0, 0), max(rng.uniform(-1, 1), 0.1)).reshape(noise.shape)
    level = 255 * rng.random() ** 1.5
    pixels = level * (1 + 2 ** rng.uniform(-4, 0.5) * grain)
    return Canvas(pixels.clip(0, 255).astype(np.uint8), np.zeros(noise.shape[:2], np.uint8), ())


def _at_scale(example: Example, spec: ModelSpec) -> Bytes:
    if spec.scale == 1 and example.channels == spec.channels:
        return np.ascontiguousarray(example.pixels)
    try:
        planes = planes_of(example.frame, spec.channels)
    except FrameError as error:
        raise InputError(f"{example.name}: {error}") from error
    if absent := [channel for channel in spec.channels if channel not in planes]:
        raise InputError(f"{example.name}: the picture has no {absent[0]} channel")
    small = shrink(np.stack([planes[channel] for channel in spec.channels]), spec.scale)
    return np.ascontiguousarray(small.transpose(1, 2, 0))


def _shrunk(box: Box, scale: int) -> Box:
    return Box(*(Span(span.start // scale, -(-span.stop // scale)) for span in box))


def _outline(label: Label, box: Box) -> Bytes:
    size = box.lines.length, box.columns.length
    if label.mask is None:
        return np.ones(size, np.uint8)
    cover = cv2.resize(label.mask.astype(np.float32), size[::-1], interpolation=cv2.INTER_AREA)
    return (cover > 0).astype(np.uint8)


def _core(label: Label, box: Box) -> Bytes:
    if label.mask is not None:
        return _outline(label, box)
    down, across = ((2 * np.arange(span.length) + 1) / span.length - 1 for span in box)
    return np.asarray(np.hypot(down[:, None], across) <= CORE, np.uint8)


def _paint(targets: Bytes, box: Box, shape: Bytes, margin: int, value: int) -> None:
    """Set the pixels within `margin` of a shape that fills the box."""
    grown = cv2.dilate(np.pad(shape, margin), np.ones((2 * margin + 1,) * 2, np.uint8))
    top, left = box.lines.start - margin, box.columns.start - margin
    place = targets[max(top, 0) : top + len(grown), max(left, 0) : left + grown.shape[1]]
    visible = grown[max(-top, 0) :, max(-left, 0) :][: len(place), : place.shape[1]]
    place[visible > 0] = value
