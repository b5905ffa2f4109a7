"""Read the defects that people have reviewed in a store, as small labelled pictures."""

import logging
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace

from linescan.core.errors import InputError
from linescan.core.events import Defect
from linescan.core.frame import Bytes
from linescan.core.geometry import Box, Span
from linescan.export.pictures import box_in_picture
from linescan.pipeline.segment import PICTURE_MARGIN
from linescan.store.query import Query
from linescan.store.reader import FILE_NAME, StoreReader
from linescan.training.datasets.names import means_clean
from linescan.training.example import Example, Label
from linescan.training.progress import progress

log = logging.getLogger(__name__)


def is_store(path: Path) -> bool:
    return path.name == FILE_NAME or (path / FILE_NAME).is_file()


def read_reviewed(path: Path, clean_classes: Collection[str] = ()) -> list[Example]:
    """A confirmed or reclassified defect is a label, and a rejected one is clean surface."""
    examples: list[Example] = []
    left_out: Counter[str] = Counter()
    with StoreReader(path.parent if path.name == FILE_NAME else path) as store:
        reviewed = [e for e in store.events(Query(reviewed=True)) if isinstance(e, Defect)]
        for defect in progress(reviewed, "Reading"):
            if (png := store.picture(defect.id)) is None:
                left_out["have no picture"] += 1
                continue
            pixels = _channels_of(png)
            shown = _defects_in_picture(store, defect, *pixels.shape[:2])
            if any(each.review is None for each, _ in shown):
                left_out["show another defect that has no review"] += 1
                continue
            labels = tuple(
                Label(each.final_label, box)
                for each, box in shown
                if each.review and each.review.decision != "rejected"
                if not means_clean(each.final_label, clean_classes)
            )
            # Pictures of one place, by two cameras or as neighbours, stay on one side of a split.
            source = min(each.same_as or each.id for each, _ in shown)
            name = f"{path}#{defect.id}"
            examples.append(Example(name, f"{path}#{source}", pixels, labels, reviewed=True))
    for why, count in left_out.items():
        log.warning("%d reviewed defects %s, and are left out", count, why)
    if not examples:
        raise InputError(
            f"{path} holds no reviewed defect to learn from; review some in the console"
        )
    return examples


def _channels_of(png: bytes) -> Bytes:
    picture = np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED))
    if picture.ndim == 2:
        return picture[:, :, None]
    blue, green, red = cv2.split(picture)
    is_made_up = np.array_equal(green, np.minimum(red, blue))
    return np.dstack([red, blue] if is_made_up else [red, green, blue])


def _defects_in_picture(
    store: StoreReader, defect: Defect, lines: int, width: int
) -> list[tuple[Defect, Box]]:
    own = box_in_picture(defect, lines, width)
    top = defect.lines.start - PICTURE_MARGIN
    left = defect.columns.start - own.columns.start
    near = Query(type="defect", camera=defect.camera, stream=defect.stream, restart=defect.restart)
    shown = [(defect, own)]
    for other in store.events(replace(near, lines=Span(top, top + lines))):
        if isinstance(other, Defect) and other.id != defect.id and other.state != "merged":
            box = Box(
                Span(*(line - top for line in other.lines)).clipped(0, lines),
                Span(*(column - left for column in other.columns)).clipped(0, width),
            )
            shown += [(other, box)] if box.area else []
    return shown
