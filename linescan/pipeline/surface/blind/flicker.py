"""Find a lamp that flickers: the whole width dims by one factor and recovers, again and again.

A joint dims it once, and a change of exposure does not recover. A pattern on the surface dims
some parts of the width more than others.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.core.geometry import Span
from linescan.jit import Code, Function, Variable, compiled
from linescan.pipeline.surface.blind.line_sums import Levels

DIM = 0.8  # A dip falls to this share of the level before it, and rises again as far.
BLACK_LEVEL = 4  # Added to each level, so that the noise of a dark picture makes no dip.
# Dips belong together if they are this close, or alike, evenly spaced and not much further apart.
CLOSE_LINES, FURTHEST_LINES, UNEVENNESS = 320, 2100, 0.15
ALIKE_LEVEL, ALIKE_SHARE = 0.2, 0.12
# So many make a fault. One that is deep, or keeps the spacing of the last, counts double.
DIPS, DEEP = 8, 0.5
HELD_LINES = 512  # The longest that a line waits to see if more dips follow.
ZONES, SAMPLED_COLUMNS = 6, 256
UNEVEN_FALL = 0.4  # How far a zone's fall may differ from the whole line's, as a share of that.


class _Dip(NamedTuple):
    line: int  # At which it ends.
    level: float  # Before it,
    left: float  # and the share of that at its lowest.

    def is_like(self, other: _Dip) -> bool:
        """A lamp's dips are. Those of products that follow one another seldom are."""
        is_as_bright = math.isclose(self.level, other.level, rel_tol=ALIKE_LEVEL)
        return is_as_bright and abs(self.left - other.left) <= ALIKE_SHARE


@dataclass
class _Dips:
    """The latest that belong together."""

    first: int  # The line at which it ends.
    last: _Dip
    count: int = 2
    spacing: int = 0


class Flicker:
    """Of one channel of a segment."""

    def __init__(self) -> None:
        self._lines = 0
        self._state = np.zeros(_STATE, np.int64)
        self._kept: dict[int, Bytes] = {}  # The latest peak and trough, by line.
        self._dips: _Dips | None = None

    @property
    def undecided(self) -> int:
        """The first line that later dips could show to have flickered."""
        if self._dips and self._lines - self._dips.last.line <= FURTHEST_LINES:
            return max(self._dips.first, self._lines - HELD_LINES)
        return self._lines

    def push(self, levels: Levels, plane: Bytes) -> Iterator[Span]:
        """Take the next lines. Give those that flicker, up to where the next dip is due."""
        for dip in self._find_dips(levels, plane):
            dips, line = self._dips, dip.line
            spacing = line - dips.last.line if dips else 0
            if not dips or spacing > (FURTHEST_LINES if dip.is_like(dips.last) else CLOSE_LINES):
                self._dips = _Dips(line, dip)
                continue
            is_even = math.isclose(spacing, dips.spacing, rel_tol=UNEVENNESS)
            if not is_even and spacing > CLOSE_LINES:
                self._dips = _Dips(dips.last.line, dip, 4, spacing)
                continue
            dips.count += 2 if is_even or dip.left <= DEEP else 1
            dips.last, dips.spacing = dip, spacing
            if dips.count >= DIPS:
                yield Span(
                    max(dips.first, line - HELD_LINES), line + round(spacing * (1 + UNEVENNESS))
                )

    def _find_dips(self, levels: Levels, plane: Bytes) -> list[_Dip]:
        first, self._lines = self._lines, self._lines + len(levels)
        found = np.empty((len(levels) // 2 + 2, 3), np.int64)
        arrays = levels + BLACK_LEVEL * 256, self._state, found
        _following()(*(array.ctypes.data for array in arrays), first, len(levels))
        *extremes, count = self._state[3:].tolist()
        sample, kept = plane[:, :: max(1, plane.shape[1] // SAMPLED_COLUMNS)], self._kept
        self._kept = {
            line: kept[line] if line < first else sample[line - first].copy() for line in extremes
        }
        if not count:
            return []
        pairs = sample[(found[:count, :2].T - first).clip(0)]
        for side, line in enumerate(found[0, :2].tolist()):
            pairs[side, 0] = kept.get(line, pairs[side, 0])
        shares = _shares_left(*pairs)
        whole = shares.mean(axis=1)
        is_lamp = abs(shares - whole[:, None]).max(axis=1) <= (1 - whole) * UNEVEN_FALL
        is_lamp &= whole <= (1 + DIM * 3) / 4
        columns = found[:count, 2], pairs[0].mean(axis=1), whole
        return [*map(_Dip, *(column[is_lamp].tolist() for column in columns), strict=True)]


def _shares_left(peaks: Bytes, troughs: Bytes) -> NDArray[np.float64]:
    """For each dip, the share of its light that each zone keeps. The zones had equal light."""
    before, after = peaks.cumsum(axis=1, dtype=np.int32), troughs.cumsum(axis=1, dtype=np.int32)
    limits = before[:, -1:] * np.arange(1, ZONES + 1) // ZONES
    ends = (before[:, None] >= limits[:, :, None].astype(np.int32)).argmax(axis=2)
    had, has = (np.diff(np.take_along_axis(sums, ends, 1), prepend=0) for sums in (before, after))
    return np.asarray(has / had.clip(1))


_STATE = 6  # Whether in a dip; the peak's and the trough's level, then their lines; dips found.


@cache
def _following() -> Function:
    """Follow the level from peak to trough. Write their lines, and that of each dip's end."""
    code = Code()
    levels = code.pointer_argument("i32")
    state, found = code.pointer_argument("i64"), code.pointer_argument("i64")
    first, lines = code.index_arguments(2)
    variables = [Variable((state + place).load()) for place in range(_STATE)]
    variables[-1].set(code.index(0))
    with code.loop(lines) as index:
        dipping, peak, trough, peak_line, trough_line, count = (each.get() for each in variables)
        line, level = first + index, (levels + index).load().cast("zext", "i64")
        for place, value in enumerate((peak_line, trough_line, line)):
            (found + (count * 3 + place)).store(value)  # It is overwritten, unless a dip ends here.
        dim, is_dipping = round(DIM * 1024), dipping > 0
        turns = (level * dim > trough * 1024).where(is_dipping, level * 1024 < peak * dim)
        is_peak = turns.where(is_dipping, level > peak)
        is_trough = (level < trough).where(is_dipping, turns)
        turned = turns.cast("zext", "i64")
        updated = (
            (dipping + turned) % 2,
            level.where(is_peak, peak),
            level.where(is_trough, trough),
            line.where(is_peak, peak_line),
            line.where(is_trough, trough_line),
            count + dipping * turned,
        )
        for variable, value in zip(variables, updated, strict=True):
            variable.set(value)
    for place, variable in enumerate(variables):
        (state + place).store(variable.get())
    return compiled(code)
