"""Where a line lay: by the encoder, through stops, changes of speed and rolling back."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from linescan.core.geometry import Span
from linescan.core.piece import Stretch
from linescan.pieces.history import Leg

TOLERANCE_MM = 0.25  # By which a leg may miss the positions of the frames that it stands for.

Ends = tuple[float, float]


class Odometer:
    """Joins one stream's frames into legs, so that steady travel takes one however long it is."""

    def __init__(self) -> None:
        self._leg: Leg | None = None
        self._slopes = -math.inf, math.inf  # Those that pass near enough to every frame so far.

    def add(self, lines: Span, ends_mm: Ends) -> Leg:
        """Give the leg that these lines now end."""
        if (leg := self._leg) and leg.lines.stop == lines.start:
            first, start = leg.lines.start, leg.ends_mm[0]
            low, high = self._slopes
            for line, position in ((lines.start, leg.ends_mm[1]), (lines.start, ends_mm[0])):
                low = max(low, (position - TOLERANCE_MM - start) / (line - first))
                high = min(high, (position + TOLERANCE_MM - start) / (line - first))
            if low <= (ends_mm[1] - start) / (lines.stop - first) <= high:
                self._slopes = low, high
                self._leg = Leg("travel", Span(first, lines.stop), (start, ends_mm[1]))
                return self._leg
        self._leg, self._slopes = Leg("travel", lines, ends_mm), (-math.inf, math.inf)
        return self._leg


def position_mm(legs: Sequence[Leg], line: int) -> float:
    """Lines that never came lie evenly between their neighbours, or go on at the nearest speed."""
    later = bisect_right(legs, line, key=lambda leg: leg.lines.start)
    _, (first, last), (start, stop) = legs[max(later - 1, 0)]
    if 0 < later < len(legs) and line > last:
        first, last, start, stop = last, legs[later].lines.start, stop, legs[later].ends_mm[0]
    return round(start + (stop - start) * (line - first) / max(last - first, 1), 3)


def visited_mm(legs: Sequence[Leg], lines: Span) -> list[float]:
    """The positions of the first line, of every turn or change of speed, and of the end."""
    inner = (
        position
        for leg in legs
        for line, position in zip(leg.lines, leg.ends_mm, strict=True)
        if lines.start < line < lines.stop
    )
    # The count may be reset between the last line and the next.
    ending = (leg.ends_mm[1] for leg in legs if leg.lines.stop == lines.stop and lines.length)
    return [position_mm(legs, lines.start), *inner, next(ending, position_mm(legs, lines.stop))]


def reach_mm(positions: Sequence[float]) -> Ends:
    """The first, and the farthest from it. Rolling back does not shorten a piece."""
    return positions[0], max(positions, key=lambda position: abs(position - positions[0]))


def known_legs(legs: Sequence[Leg], stretch: Stretch) -> Sequence[Leg]:
    """A stretch whose legs were never kept, or are gone, is taken to have gone by steadily."""
    if stretch.ends_mm is None or any(leg.lines.overlaps(stretch.lines) for leg in legs):
        return legs
    return [Leg("travel", stretch.lines, stretch.ends_mm)]
