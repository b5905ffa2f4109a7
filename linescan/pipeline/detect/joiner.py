"""Join neighbouring flagged cells into groups, across any seam between blocks.

A group closes when no cell still to come can touch it. Its figures are maxima and sums of
integers, so they do not depend on where the blocks were cut.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.geometry import Span
from linescan.core.shapes import JOINT, SHAPE_CLASSES
from linescan.pipeline.detect.cells import Cells, Mask

SCORE_STEPS = 10_000

Integers = NDArray[np.int64]

# The rows of `Groups.maxima`. A minimum is kept as the maximum of its negative.
_FIRST, _BOTTOM, _LEFT, _RIGHT, _PEAK, _THRESHOLD, _SHAPE = range(7)
_SHAPE_LABELS = None, JOINT, *SHAPE_CLASSES  # By rank. The highest in a group names it.


class Shapes(NamedTuple):
    """What the shape detector makes of some rows of cells."""

    ranks: NDArray[np.uint8]  # [rows, cells]
    columns: Integers  # [rows, 2]: between which its voids lie. That may be past the outline.

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> Shapes:
        return cls(np.zeros(shape, np.uint8), np.full((shape[0], 2), (1 << 40, 0)))

    def add(self, label: str, cells: Mask, columns: Span) -> None:
        np.maximum(self.ranks, cells * np.uint8(_SHAPE_LABELS.index(label)), out=self.ranks)
        (lefts, rights), rows = self.columns.T, cells.any(axis=1)
        lefts[rows] = np.minimum(lefts[rows], columns.start)
        rights[rows] = np.maximum(rights[rows], columns.stop)


@dataclass(frozen=True, slots=True)
class Groups:
    """A table with a column for each group: a noisy detector makes thousands in one block."""

    maxima: Integers
    votes: Integers  # For each defect class, its probability summed over the group's cells.

    def __len__(self) -> int:
        return int(self.maxima.shape[1])

    def __getitem__(self, chosen: NDArray[Any]) -> Groups:
        return Groups(self.maxima[:, chosen], self.votes[:, chosen])

    @property
    def first(self) -> Integers:
        """The number, in reading order, of each group's first cell. It names the group."""
        return -self.maxima[_FIRST, :]

    @property
    def extent(self) -> Integers:
        """The last row, first column and the column after the last, of each group."""
        return np.stack([self.maxima[_BOTTOM], -self.maxima[_LEFT], self.maxima[_RIGHT]])

    @property
    def peak(self) -> NDArray[np.float64]:
        return self.maxima[_PEAK, :] / SCORE_STEPS

    @property
    def seen_by_threshold(self) -> Mask:
        return self.maxima[_THRESHOLD, :] > 0

    @property
    def seen_by_shape(self) -> Mask:
        return self.maxima[_SHAPE, :] > 0

    def shape_label(self, index: int) -> str | None:
        return _SHAPE_LABELS[int(self.maxima[_SHAPE, index])]


class Joiner:
    def __init__(self, cells_per_row: int, classes: int) -> None:
        self._none = Groups(np.empty((7, 0), np.int64), np.empty((classes, 0), np.int64))
        self.open = self._none
        # For each group that was open before the last push: its name then, and its name now.
        self.renamed = np.empty((2, 0), np.int64)
        self._owners = np.full(cells_per_row, -1)  # Of the last row's cells: indices into `open`.

    def push(self, cells: Cells, flagged: Mask, shapes: Shapes | None = None) -> Groups:
        """Take the next rows, and return the groups that they close."""
        if shapes:
            flagged = flagged | (shapes.ranks > 0)
        places = np.flatnonzero(flagged)
        if not len(places):
            return self.finish()
        carried = self._owners >= 0
        canvas = np.vstack([carried, flagged]).view(np.uint8)
        count, labelled = cv2.connectedComponents(canvas, connectivity=8, ltype=cv2.CV_32S)
        labels = np.asarray(labelled, np.int32)
        roots, of_open = _unite(count, labels[0][carried], self._owners[carried], len(self.open))
        of_cells = roots[labels[1:].ravel()[places]]
        names, member_of = np.unique(np.concatenate([of_open, of_cells]), return_inverse=True)
        groups = _combine([self.open, _single_cells(cells, places, shapes)], member_of, len(names))
        went_to = member_of[: len(of_open)]
        new_names = groups.first[went_to]
        self.renamed = np.stack([self.open.first, new_names])

        last_labels = labels[-1][flagged[-1]]
        last_roots = roots[last_labels]
        in_last_row = np.searchsorted(names, last_roots)
        still_open, owners = np.unique(in_last_row, return_inverse=True)
        self._owners.fill(-1)
        self._owners[flagged[-1]] = owners
        self.open = groups[still_open]
        return groups[np.delete(np.arange(len(groups)), still_open)]

    def finish(self) -> Groups:
        closed, self.open = self.open, self._none
        self.renamed = self.renamed[:, :0]
        self._owners.fill(-1)
        return closed


def _unite(
    count: int, labels: NDArray[Any], owners: Integers, groups: int
) -> tuple[Integers, Integers]:
    """Give one root to labels that are joined through earlier rows, which the canvas lacks."""
    roots = np.arange(count)
    while True:
        of_groups = np.full(groups, count)
        np.minimum.at(of_groups, owners, roots[labels])
        if np.array_equal(roots[labels], of_groups[owners]):
            return roots, of_groups
        np.minimum.at(roots, labels, of_groups[owners])


def _single_cells(cells: Cells, places: Integers, shapes: Shapes | None) -> Groups:
    width = cells.score.shape[1]
    row, cell = np.divmod(places, width)
    first, peak = places + cells.rows.start * width, _steps(cells.score[row, cell])
    columns, ranks = cells.columns[row], np.zeros(len(places), np.uint8)
    if shapes:
        ranks = shapes.ranks[row, cell]
        columns = np.where(ranks[:, None], shapes.columns[row], columns)
    left = np.maximum(cell * cells.side, columns[:, 0])
    right = np.minimum((cell + 1) * cells.side, columns[:, 1])
    maxima = [-first, row + cells.rows.start, -left, right, peak, cells.threshold[row, cell], ranks]
    return Groups(np.stack(maxima), _steps(cells.votes[:, row, cell]))


def _steps(probabilities: NDArray[np.float32]) -> Integers:
    return np.rint(probabilities * SCORE_STEPS).astype(np.int64)


def _combine(parts: list[Groups], member_of: Integers, count: int) -> Groups:
    order = np.argsort(member_of, kind="stable")
    starts = np.searchsorted(member_of[order], np.arange(count))
    maxima = np.hstack([part.maxima for part in parts])[:, order]
    votes = np.hstack([part.votes for part in parts])[:, order]
    return Groups(
        np.maximum.reduceat(maxima, starts, axis=1), np.add.reduceat(votes, starts, axis=1)
    )
