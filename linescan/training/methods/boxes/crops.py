"""Draw batches of augmented crops: half on labels, half on places that should raise nothing.

However rare defects are in the pictures, they fill their half, and rare classes get more turns.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.core.geometry import Box
from linescan.core.spec import ModelSpec
from linescan.pipeline.tiles.preprocess import normalise
from linescan.training.augment import Augmenter, View
from linescan.training.methods.boxes.canvas import IGNORED, Canvas
from linescan.training.methods.boxes.recipe import Recipe

CELLS = 5  # The tiles of one crop, each way.


class Place(NamedTuple):
    canvas: Canvas
    line: float
    column: float


class Mark(NamedTuple):
    canvas: Canvas
    number: int  # Of its class.
    box: Box


class Hard(NamedTuple):
    places: list[Place]
    marks: list[Mark]


class Batch(NamedTuple):
    pixels: Bytes  # [crops, lines, columns, channels], as the network takes them.
    targets: Bytes  # [crops, rows, cells]
    subjects: NDArray[np.int64]  # The class of the label that each crop was cut for, or 0.
    touching: NDArray[np.bool_]  # [crops, rows, cells]: the cells that overlap that label.


class Crops:
    def __init__(
        self, canvases: Sequence[Canvas], spec: ModelSpec, recipe: Recipe, rng: Generator
    ) -> None:
        self._hard = Hard([], [])
        self._canvases, self._spec, self._recipe, self._rng = canvases, spec, recipe, rng
        self._augmenter = Augmenter(recipe.augmentation, len(spec.channels), rng)
        self._side = spec.tile + (CELLS - 1) * spec.stride
        self._marks = [Mark(canvas, *mark) for canvas in canvases for mark in canvas.marks]
        counts = Counter(number for _, number, _ in self._marks)
        self._mark_odds = np.cumsum([counts[number] ** -0.5 for _, number, _ in self._marks])
        self._canvas_odds = np.cumsum([canvas.targets.size for canvas in canvases])

    def dwell_on(self, hard: Hard) -> None:
        """Half of the older ones stay, or the network would forget what it has put right."""
        self._hard = Hard(hard.places + self._hard.places[::2], hard.marks + self._hard.marks[::2])

    def batch(self) -> Batch:
        count, cells = self._recipe.batch, CELLS
        batch = Batch(
            np.empty((count, self._side, self._side, len(self._spec.channels)), np.uint8),
            np.empty((count, cells, cells), np.uint8),
            np.zeros(count, np.int64),
            np.zeros((count, cells, cells), np.bool_),
        )
        for index in range(count // 2):
            canvas, batch.subjects[index], box = self._mark()
            grid = self._cut(self._place_in(canvas, box), batch, index)
            rows, columns = (
                grid.within(axis, span.widened(self._spec.stride // 2))
                for axis, span in enumerate(box)
            )
            batch.touching[index, rows.slice, columns.slice] = True
        for index in range(count // 2, count):
            self._cut(self._clean_place(), batch, index)
        return batch._replace(pixels=self._normalised(batch.pixels))

    def _cut(self, place: Place, batch: Batch, index: int) -> View:
        """Fill in one crop, with the place somewhere among its cells. Give the cells' view."""
        canvas, spec = place.canvas, self._spec
        play = (CELLS - 2) * spec.stride
        line, column = (
            min(max(middle + (self._rng.random() - 0.5) * play, 0), extent - 1)
            for middle, extent in zip(place[1:], canvas.targets.shape, strict=True)
        )
        view = self._augmenter.view((line, column), self._side)
        crop = view.of(canvas.pixels).astype(np.float32)
        batch.pixels[index] = self._augmenter.photograph(crop, view, canvas.pixels.shape)
        grid = view.cells(spec.tile, spec.stride)
        batch.targets[index] = grid.codes_of(canvas.targets, IGNORED)
        return grid

    def _place_in(self, canvas: Canvas, box: Box) -> Place:
        """The middle of a small box, or any point of a large one that is known to be marked."""
        if max(box.lines.length, box.columns.length) > CELLS * self._spec.stride:
            inside = canvas.targets[box.lines.slice, box.columns.slice]
            marked = np.flatnonzero((inside != 0) & (inside != IGNORED))
            if len(marked):
                line, column = divmod(marked[self._rng.integers(len(marked))], inside.shape[1])
                return Place(canvas, box.lines.start + line, box.columns.start + column)
        return Place(canvas, *((span.start + span.stop - 1) / 2 for span in box))

    def _mark(self) -> Mark:
        if self._hard.marks and self._rng.random() < self._recipe.hard_defects:
            return self._hard.marks[self._rng.integers(len(self._hard.marks))]
        return self._marks[self._pick(self._mark_odds)]

    def _clean_place(self) -> Place:
        if self._hard.places and self._rng.random() < self._recipe.hard_negatives:
            return self._hard.places[self._rng.integers(len(self._hard.places))]
        canvas = self._canvases[self._pick(self._canvas_odds)]
        return Place(canvas, *(self._rng.random() * side for side in canvas.targets.shape))

    def _pick(self, cumulative: NDArray[np.float64]) -> int:
        return int(cumulative.searchsorted(self._rng.random() * cumulative[-1]))

    def _normalised(self, pixels: Bytes) -> Bytes:
        flat = pixels.reshape(len(pixels), -1)
        return normalise(flat, self._spec.normalisation).reshape(pixels.shape)
