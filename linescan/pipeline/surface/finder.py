"""Decide, from a segment's raw pixels, which lines and columns there are to inspect.

A line is decided once no later line can change the result, so it is the same however the lines
arrived. On sound steel that fills the picture, that is at once. See docs/surface.md.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.core.geometry import Span
from linescan.pipeline.surface.bands import BAND_LINES, MEDIAN_REACH, profiles_of
from linescan.pipeline.surface.blind.repeats import RUN_LINES
from linescan.pipeline.surface.blind.sight import LAG, Sight
from linescan.pipeline.surface.faults import (
    CODES,
    NARROWEST_WITH_BACKGROUND,
    FaultLengths,
    faults_of,
)
from linescan.pipeline.surface.outline import REACH, Outline
from linescan.pipeline.surface.tracker import EdgeTracker


class LineStatus(NamedTuple):
    """What each of some lines shows."""

    faults: Bytes
    unscored: NDArray[np.bool_]
    # [lines, 2]: the columns left out on the left, and on the right.
    backgrounds: NDArray[np.int32]

    @classmethod
    def of_sound(cls, lines: int) -> LineStatus:
        return cls(np.zeros(lines, np.uint8), np.zeros(lines, bool), np.zeros((lines, 2), np.int32))

    @property
    def blank(self) -> NDArray[np.bool_]:
        """The lines that a tile must not see, or it would take the surface's end for a defect."""
        return self.unscored & (self.faults != CODES["frozen"]) & (self.faults != CODES["repeated"])

    def part(self, lines: slice) -> LineStatus:
        return LineStatus(self.faults[lines], self.unscored[lines], self.backgrounds[lines])


class SurfaceFinder:
    def __init__(
        self, width: int, tile_reach: int, *, finds_edges: bool, sight: Sight | None = None
    ) -> None:
        """`tile_reach` is how many lines from a scored line a detector may look.

        With no `sight`, only lines that are dark, saturated or frozen have a fault.
        """
        self._sight = sight
        background_level = sight.memory.background_level if sight else math.nan
        self._has_background = width >= NARROWEST_WITH_BACKGROUND
        self._tracker = (
            EdgeTracker(width, background_level) if finds_edges and self._has_background else None
        )
        self._outline, self._runs = Outline(), FaultLengths(2 * tile_reach)
        # The most lines that can be waiting for a decision.
        self.lag = self._runs.longest_wait + BAND_LINES
        if self._tracker:
            self.lag = max(self.lag, (REACH + 1) * BAND_LINES) + (MEDIAN_REACH + 2) * BAND_LINES
        self.lag = max(self.lag + RUN_LINES, LAG)
        self._profiled = self._judged = 0  # Lines.
        self._repeats = np.empty(0, np.bool_)  # For each line from `_judged` on.
        self._band_faults = np.empty(0, np.uint8)  # For each line from `_judged` on.
        self._first = 0  # The line that `_known` starts at.
        self._known = LineStatus.of_sound(0)
        self._blind = np.empty(0, np.uint8)  # The faults that `sight` found, from there on.

    @property
    def decided(self) -> int:
        return self._first + min(len(self._blind), *map(len, self._known))

    def advance(self, held: Bytes, first_held: int, *, final: bool) -> None:
        """Look at the new lines of [channels, lines, width]."""
        received = first_held + held.shape[1]
        self._look(held, received, final)
        stop = self._judged + len(self._repeats)
        stop = min(stop, received - (not final))  # A line is frozen if the next repeats it.
        if self._tracker:
            backgrounds = self._find_edges(
                self._tracker, held[:, self._profiled - first_held :], final
            )
            stop = min(stop, self._judged + len(self._band_faults))
        else:
            backgrounds = np.zeros((stop - self._judged, 2), np.int32)
        new = Span(self._judged - first_held, stop - first_held)
        codes, self._judged = np.zeros(new.length, np.uint8), stop
        if self._tracker:
            codes, self._band_faults = (
                self._band_faults[: new.length],
                self._band_faults[new.length :],
            )
        repeats, self._repeats = self._repeats[: new.length], self._repeats[new.length :]
        codes[repeats & (codes != CODES["no_surface"])] = CODES["repeated"]
        codes = faults_of(held, new, codes, has_background=self._has_background)
        faults, unscored = self._runs.push(codes, final=final)
        self._known = LineStatus(
            np.concatenate([self._known.faults, faults]),
            np.concatenate([self._known.unscored, unscored]),
            np.concatenate([self._known.backgrounds, backgrounds]),
        )

    def status(self, lines: Span) -> LineStatus:
        chosen = slice(lines.start - self._first, lines.stop - self._first)
        known, blind = self._known.part(chosen), self._blind[chosen]
        if not blind.any():
            return known
        # The dark spells of a lamp that flickers are part of that one fault.
        is_dip = (blind == CODES["flicker"]) & (known.faults == CODES["dark"]) & ~known.unscored
        return known._replace(faults=np.where((known.faults == 0) | is_dip, blind, known.faults))

    def forget_before(self, line: int) -> None:
        if line > self._first:
            kept = slice(line - self._first, None)
            self._known, self._blind, self._first = self._known.part(kept), self._blind[kept], line

    def _look(self, held: Bytes, received: int, final: bool) -> None:
        if self._sight:
            repeats, blind = self._sight.advance(held, received, final=final)
        else:
            new = received - self._first - len(self._blind)
            repeats, blind = np.zeros(new, np.bool_), np.zeros(new, np.uint8)
        self._repeats = np.concatenate([self._repeats, repeats])
        self._blind = np.concatenate([self._blind, blind])

    def _find_edges(self, tracker: EdgeTracker, new: Bytes, final: bool) -> NDArray[np.int32]:
        lines = new.shape[1] if final else new.shape[1] // BAND_LINES * BAND_LINES
        self._profiled += lines
        edges = tracker.push(profiles_of(new[:, :lines]), final=final)
        if self._sight:
            self._sight.memory.background_level = tracker.background_level
        self._band_faults = np.append(self._band_faults, edges.faults.repeat(BAND_LINES))
        return self._outline.push(edges.backgrounds, final=final)
