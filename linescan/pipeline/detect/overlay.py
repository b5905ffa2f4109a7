"""Lay the voids that were found over a model's cells, beside what the other detectors flag.

A void that is sure to hold its piece joins the defects that touch it. One that the user tolerates
stays apart, so that a scratch which runs through a punched hole is still a scratch.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from linescan.core.geometry import Span
from linescan.core.rules import Rule
from linescan.core.shapes import JOINT, SHAPE_CLASSES, always_held
from linescan.core.spec import ModelSpec
from linescan.pipeline.detect.cells import Cells, Mask
from linescan.pipeline.detect.joiner import Shapes
from linescan.pipeline.shape.marks import LEAD, Mark


class Overlay:
    """Each kind of cell is joined by itself: defects, the model's nuisances, tolerated voids."""

    def __init__(self, spec: ModelSpec, rules: Sequence[Rule]) -> None:
        nuisances = spec.nuisance or ()
        held = [label for label in always_held(rules) if label not in nuisances]
        tolerated = [label for label in SHAPE_CLASSES if label not in held]
        self.kinds = 1 + bool(nuisances) + bool(tolerated)
        # In the order in which they claim a cell.
        self._kind_of = dict.fromkeys(held[::-1], 0) | dict.fromkeys(tolerated, self.kinds - 1)
        self._kind_of[JOINT] = int(JOINT in nuisances)
        self._cell, self._threshold = spec.cell, spec.threshold
        self._reach = max(*spec.margins, spec.verifier.margin if spec.verifier else 0) * spec.scale
        self._marks: list[Mark] = []

    def add(self, marks: list[Mark]) -> None:
        self._marks += marks

    def over(self, kinds: list[Cells]) -> list[tuple[Cells, Shapes | None]]:
        """Take the next rows. The marks so far must have been added."""
        if len(kinds) < self.kinds:
            nothing, no_votes = np.zeros_like(kinds[0].cnn), np.zeros_like(kinds[0].votes)
            kinds = [*kinds, replace(kinds[0], votes=no_votes, cnn=nothing, threshold=nothing)]
        rows = kinds[0].rows
        lines = Span(rows.start * self._cell, rows.stop * self._cell).widened(self._reach)
        self._marks = [mark for mark in self._marks if mark.box.lines.stop > lines.start]
        marks = [mark for mark in self._marks if mark.box.lines.overlaps(lines)]
        return self._laid(marks, kinds) if marks else [(cells, None) for cells in kinds]

    def _laid(self, marks: list[Mark], kinds: list[Cells]) -> list[tuple[Cells, Shapes | None]]:
        rows, shape = kinds[0].rows, kinds[0].cnn.shape
        shapes = [Shapes.none(shape) for _ in kinds]
        taken, near = np.zeros(shape, np.bool_), np.zeros((len(kinds), *shape), np.bool_)
        for label, kind in self._kind_of.items():
            others = [cells for index, cells in enumerate(kinds) if index != kind]
            for mark in (mark for mark in marks if mark.label == label):
                on = self._touched(mark, rows, shape[1], 0)
                if label == JOINT:  # It hides nothing: a cell that raises a defect stays so.
                    on &= ~near.any(axis=0)
                    for cells in others:
                        on &= ~cells.cnn | (cells.score < self._threshold)
                else:
                    near[kind] |= self._touched(mark, rows, shape[1], self._reach)
                shapes[kind].add(label, on & (~taken | (shapes[kind].ranks > 0)), mark.box.columns)
                taken |= on
        cnn = np.logical_or.reduce([cells.cnn for cells in kinds])
        threshold = np.logical_or.reduce([cells.threshold for cells in kinds])
        # A void may reach past the surface, where a score means nothing.
        score, votes = kinds[0].score * cnn, sum(cells.votes for cells in kinds) * cnn
        laid: list[tuple[Cells, Shapes | None]] = []
        for kind, (cells, own) in enumerate(zip(kinds, shapes, strict=True)):
            # What a tile makes of a void of another kind is no second finding.
            is_free = ~np.delete(near, kind, axis=0).any(axis=0) & ~taken
            is_void = own.ranks > 0
            changed = replace(
                cells,
                votes=np.where(is_void, votes, cells.votes),
                score=np.where(is_void, score, cells.score),
                cnn=np.where(is_void, cnn, cells.cnn & is_free),
                threshold=np.where(is_void, threshold, cells.threshold & is_free),
            )
            laid.append((changed, own))
        return laid

    def _touched(self, mark: Mark, rows: Span, cells: int, reach: int) -> Mask:
        """The cells that have a pixel of the mark within that reach."""
        # Only so far ahead of a row are all marks sure to be known.
        extents = (-reach, self._cell + max(0, reach - LEAD)), (-reach, self._cell + reach)
        numbers = np.arange(*rows), np.arange(cells)
        (top, bottom), (left, right) = (
            [(cell * self._cell + end - span.start).clip(0, span.length) for end in extent]
            for cell, extent, span in zip(numbers, extents, mark.box, strict=True)
        )
        sums = cv2.integral(mark.mask.view(np.uint8))
        down = np.asarray(sums[bottom] - sums[top], np.int32)
        return down[:, right] > down[:, left]
