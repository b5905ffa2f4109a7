"""Say where and when each line of a segment was taken.

Lines taken while standing still are left out of the segment, so that a defect under the camera
at the stop stays one defect of its true shape. Segment lines and stream lines then differ.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from linescan.core.frame import Times
from linescan.core.geometry import Span
from linescan.pipeline.stitch.stitcher import Lines

OVERSPEED = 1.1  # Wheel wear and slip stay well below this.


class Chunk(NamedTuple):
    """Lines that came together."""

    start: int  # In the segment.
    lines: Span  # In the stream.
    times: Times
    origin_mm: float | None  # Of the first line.
    mm_per_line: float
    overspeed: bool
    at_rest: bool
    between_pieces: bool

    def time_of(self, line: int) -> int | None:
        return self.times[bisect_right(self.times, line, key=itemgetter(0)) - 1][1]


class Place(NamedTuple):
    lines: Span  # In the stream.
    along_mm: tuple[float, float] | None
    time_ns: int | None


class LinePositions:
    def __init__(self, mm_per_line: float | None, offset_mm: float) -> None:
        self._pitch, self._offset = mm_per_line, offset_mm
        self._legs: list[Chunk] = []

    def add(self, start: int, lines: Lines) -> None:
        origin, step, overspeed = None, 0.0, False
        if lines.position_mm is not None:
            origin, stop = lines.position_mm
            step = (stop - origin) / lines.span.length
            overspeed = self._pitch is not None and abs(step) > OVERSPEED * self._pitch
        elif self._pitch is not None:
            origin, step = lines.span.start * self._pitch, self._pitch
        origin = None if origin is None else origin + self._offset
        leg = Chunk(
            start,
            lines.span,
            lines.times,
            origin,
            step,
            overspeed,
            lines.at_rest,
            lines.between_pieces,
        )
        self._legs.append(leg)

    def split(self, span: Span) -> Iterator[tuple[Place, Chunk]]:
        """Locate segment lines leg by leg."""
        for leg in self._legs[self._index(span.start) : self._index(span.stop - 1) + 1]:
            yield _place(span.clipped(leg.start, leg.start + leg.lines.length), leg, leg), leg

    def locate(self, span: Span) -> Place:
        first, last = self._index(span.start), self._index(span.stop - 1)
        return _place(span, self._legs[first], self._legs[last])

    def forget_before(self, line: int, keep: Iterable[int]) -> None:
        """Drop earlier legs, except those of the lines in `keep`."""
        cut = self._index(line)
        kept = sorted({index for index in map(self._index, keep) if index < cut})
        self._legs[:cut] = [self._legs[index] for index in kept]

    def _index(self, line: int) -> int:
        return max(0, bisect_right(self._legs, line, key=lambda leg: leg.start) - 1)


def millimetres(span: Span, pitch: float | None, offset: float) -> tuple[float, float] | None:
    if pitch is None:
        return None
    return round(offset + span.start * pitch, 3), round(offset + span.stop * pitch, 3)


def _place(span: Span, first: Chunk, last: Chunk) -> Place:
    start, stop = span.start - first.start, span.stop - last.start
    lines = Span(first.lines.start + start, last.lines.start + stop)
    time_ns = first.time_of(lines.start)
    if first.origin_mm is None or last.origin_mm is None:
        return Place(lines, None, time_ns)
    ends = first.origin_mm + start * first.mm_per_line, last.origin_mm + stop * last.mm_per_line
    return Place(lines, (round(min(ends), 3), round(max(ends), 3)), time_ns)
