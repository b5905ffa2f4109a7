"""Measure how a gap runs across the surface. A joint is straight, square and narrow."""

from typing import NamedTuple

import numpy as np

from linescan.core.geometry import Box
from linescan.pipeline.shape.masks import Mask
from linescan.pipeline.shape.window import Window

JOINT_LINES = 24
JOINT_SKEW = 0.05  # Lines a column.
# These two are shares of the surface's width.
JOINT_GAP = 0.09
JOINT_CROOK = 0.01

WILD = 2.5  # No battered joint is this many times as skew or crooked as a neat one may be.
EVEN = 0.004  # A run of dark lines has less skew and crook than this.


class Course(NamedTuple):
    """Each of a gap's two sides has a skew and a crook. A stain or a chip may spoil one side."""

    lines: float
    width: int  # Of the surface.
    skews: tuple[float, float]
    crooks: tuple[float, float]  # How far it strays from a straight line, as a share of `width`.

    @property
    def is_neat(self) -> bool:
        is_narrow = self.lines <= min(JOINT_LINES, JOINT_GAP * self.width)
        return is_narrow and self._departure <= 1

    @property
    def is_wild(self) -> bool:
        return self._departure >= WILD

    @property
    def is_even(self) -> bool:
        return max(*self.skews, *self.crooks) < EVEN

    @property
    def _departure(self) -> float:
        """Of the better side, where 1 is a joint's limit."""
        sides = zip(self.skews, self.crooks, strict=True)
        return min(max(skew / JOINT_SKEW, crook / JOINT_CROOK) for skew, crook in sides)


def course_of(box: Box, mask: Mask, window: Window) -> Course:
    """From the columns that are bright enough to tell."""
    steel, is_crossed = window.steel[box.columns.slice], mask.any(axis=0)
    columns = np.flatnonzero(is_crossed & (steel >= np.median(steel[is_crossed]) / 2))
    mask, width = mask[:, columns], window.surface_width
    sides = np.stack([mask.argmax(axis=0), len(mask) - mask[::-1].argmax(axis=0)], axis=1)
    slopes, offsets = np.polyfit(columns, sides, 1)
    crooks = np.quantile(abs(sides - slopes * columns[:, None] - offsets), 0.9, axis=0) / width
    lines = float(np.median(mask.sum(axis=0)))
    return Course(lines, width, tuple(abs(slopes).tolist()), tuple(crooks.tolist()))
