"""A picture as the pipeline shows it to the networks, with what is known of each pixel."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from linescan.core.errors import FrameError, InputError
from linescan.core.frame import Bytes
from linescan.core.geometry import Box, Span
from linescan.core.spec import ModelSpec
from linescan.pipeline.tiles.block import Block
from linescan.pipeline.tiles.preprocess import pad
from linescan.pipeline.tiles.tiler import whole_block
from linescan.training.example import Example, Label

# What a cell centred on a pixel should say. Near a defect's edge it may say either, since boxes
# are loose and outlines differ.
SOUND, DEFECT, EITHER = 0, 1, 255
UNNAMED = 255  # In place of a class's number.

CORE = 0.7  # Of a box's sides: the ellipse that is taken to be all defect.
SLACK = 3  # Model pixels by which a defect may pass its label.
COARSE_MARGINS = 1, 0  # A coarse screen's rim and widening: each of its pixels is much surface.
BLANK_SIDE = 128


class Mark(NamedTuple):
    """A label or, in a picture that has a class and no label, the whole picture."""

    name: str
    box: Box  # In model pixels.


@dataclass(frozen=True, eq=False)
class Canvas:
    pixels: Bytes  # [lines, width, channels]
    truth: Bytes  # [lines, width, 2]: SOUND, DEFECT or EITHER; and a class's number, or UNNAMED.
    marks: tuple[Mark, ...] = ()

    @property
    def states(self) -> Bytes:
        return self.truth[:, :, 0]


def canvas_of(
    example: Example, spec: ModelSpec, optional: Collection[Label] = (), *, is_coarse: bool = False
) -> Canvas:
    """Defects that are `optional` may be flagged or not: another screen answers for them."""
    size = [-(-extent // spec.scale) for extent in example.pixels.shape[:2]]
    block = _block_of(example, spec)
    left = block.cells.start * spec.stride
    held = block.pixels[:, block.context :, spec.margins[0] :][:, : size[0], : size[1] - left]
    planes = pad(held, (0, 0), (left, size[1] - left - held.shape[2]))

    truth = np.empty((*size, 2), np.uint8)
    labels = [(Mark(x.name, _shrunk(x.box, spec.scale)), x) for x in example.labels]
    marks = [mark for mark, label in labels if label not in optional]
    if name := example.picture_class:
        is_sound = name in spec.clean
        state = SOUND if is_sound else EITHER if spec.clean else DEFECT
        truth[:] = state, _number(name, spec)
    else:
        truth[:] = SOUND, 0
    # A thin outline is widened, or it would pass between the centres of the cells.
    margins = COARSE_MARGINS if is_coarse else (spec.stride // 2 + SLACK, spec.stride // 4)
    _paint_labels(truth, labels, spec, optional, margins)
    unscored = ~block.surface.repeat(spec.stride, 0).repeat(spec.stride, 1)
    truth[unscored[: size[0], : size[1]]] = EITHER, UNNAMED
    if name and not labels:
        marks = [Mark(name, Box(Span(0, size[0]), Span(0, size[1])))]
    return Canvas(np.ascontiguousarray(planes.transpose(1, 2, 0)), truth, tuple(marks))


def blank_canvas(spec: ModelSpec, rng: Generator) -> Canvas:
    """Featureless strip at any level, with faint to saturating noise; some beside a dark edge."""
    noise = rng.standard_normal((BLANK_SIDE, BLANK_SIDE, len(spec.channels)), np.float32)
    grain = cv2.GaussianBlur(noise, (0, 0), max(rng.uniform(-1, 1), 0.1)).reshape(noise.shape)
    levels = np.full((BLANK_SIDE, 1), 255 * rng.random() ** 1.5)
    if rng.random() < 0.3:
        levels[rng.integers(BLANK_SIDE) :] = min(rng.uniform(0, 5) ** 2, levels[0, 0])
    pixels = levels * (1 + 2 ** rng.uniform(-7, 0) * grain)
    return Canvas(pixels.clip(0, 255).astype(np.uint8), np.zeros((*noise.shape[:2], 2), np.uint8))


def _block_of(example: Example, spec: ModelSpec) -> Block:
    try:
        block = whole_block(example.frame, spec, finds_edges=True)
        return block if block.cells.length else whole_block(example.frame, spec)
    except FrameError as error:
        raise InputError(f"{example.name}: {error}") from error


def _paint_labels(
    truth: Bytes,
    labels: list[tuple[Mark, Label]],
    spec: ModelSpec,
    optional: Collection[Label],
    margins: tuple[int, int],
) -> None:
    """Defects are painted over clean classes, and small ones over large ones."""
    rim, widening = margins
    labels.sort(key=lambda pair: -pair[1].box.area)
    defects = [(box, label) for (name, box), label in labels if name not in spec.clean]
    for (name, box), label in labels:
        if name in spec.clean:
            _paint(truth, box, _core(label, box), 0, (SOUND, _number(name, spec)))
    for box, label in defects:
        value = EITHER if spec.clean else DEFECT, _number(label.name, spec)
        _paint(truth, box, _outline(label, box), rim, value)
    for box, label in defects:
        if label not in optional:
            margin = 0 if label.mask is None else widening
            _paint(truth, box, _core(label, box), margin, (DEFECT, _number(label.name, spec)))


def _number(name: str, spec: ModelSpec) -> int:
    return spec.classes.index(name) if name in spec.classes else UNNAMED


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


def _paint(truth: Bytes, box: Box, shape: Bytes, margin: int, value: tuple[int, int]) -> None:
    """Set the pixels within `margin` of a shape that fills the box."""
    grown = cv2.dilate(np.pad(shape, margin), np.ones((2 * margin + 1,) * 2, np.uint8))
    top, left = box.lines.start - margin, box.columns.start - margin
    place = truth[max(top, 0) : top + len(grown), max(left, 0) : left + grown.shape[1]]
    visible = grown[max(-top, 0) :, max(-left, 0) :][: len(place), : place.shape[1]]
    place[visible > 0] = value
