"""Give a void its class."""

from typing import NamedTuple

import numpy as np

from linescan.core.shapes import JOINT
from linescan.pipeline.shape.voids import Void
from linescan.pipeline.shape.window import Window

ROUND = 0.66, 0.9  # The share of its box that a part of a disc fills.

JOINT_LINES = 24
# The rest of a joint's limits, as shares of the width that it crosses.
JOINT_GAP = 0.09
JOINT_SKEW = 0.05
JOINT_CROOK = 0.012

EVEN = 0.004  # A run of dark lines has less skew and crook than this.


class _Course(NamedTuple):
    """Of a void across the surface. The last two are shares of the width that it crosses."""

    lines: float  # Of the gap.
    skew: float
    crook: float


def class_of(void: Void, window: Window, *, has_joints: bool) -> str | None:
    """The window must have the surface's whole width. None leaves it to a gap that is there."""
    if not void.is_across:
        return "hole" if is_hole(void) else "edge_damage"
    if window.lines_with(frozenset(["flicker"])).any():
        return None
    lines, skew, crook = _course_of(void, window)
    if has_joints:
        is_narrow = lines <= min(JOINT_LINES, JOINT_GAP * void.box.columns.length)
        return JOINT if is_narrow and skew <= JOINT_SKEW and crook <= JOINT_CROOK else "break"
    is_dark_run = max(skew, crook) < EVEN and window.in_dark_gap[void.box.lines.slice].any()
    return None if is_dark_run else "break"


def is_hole(void: Void) -> bool:
    """What the border cuts off may be a notch, unless it is round."""
    is_round = ROUND[0] < void.look.area / void.box.area < ROUND[1]
    is_inside = not (void.is_at_edge or void.is_across) and (is_round or not void.is_at_border)
    return is_inside and not void.is_slender


def _course_of(void: Void, window: Window) -> _Course:
    """From the columns that are bright enough to tell."""
    steel, is_crossed = window.steel[void.box.columns.slice], void.mask.any(axis=0)
    columns = np.flatnonzero(is_crossed & (steel >= np.median(steel[is_crossed]) / 2))
    mask, width = void.mask[:, columns], void.box.columns.length
    gaps = mask.sum(axis=0)
    middles = np.arange(len(mask)) @ mask / gaps
    slope, offset = np.polyfit(columns, middles, 1)
    crook = np.quantile(abs(middles - slope * columns - offset), 0.9)
    return _Course(float(np.median(gaps)), abs(slope), crook / width)
