"""Say where and when each line of a segment was taken.

Lines taken while standing still are left out of the segment, so that a defect under the camera
at the stop stays one defect of its true shape. Segment lines and stream lines then differ.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from linescan.core.camera import Camera
from linescan.core.frame import Times
from linescan.core.geometry import Span
from linescan.pipeline.stitch.stitcher import Lines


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
    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._chunks: list[Chunk] = []

    def add(self, start: int, lines: Lines) -> None:
        origin, step = None, 0.0
        if ends := ends_mm(lines, self._camera):
            origin, step = ends[0], (ends[1] - ends[0]) / lines.span.length
        chunk = Chunk(
            start,
            lines.span,
            lines.times,
            origin,
            step,
            lines.overspeed,
            lines.at_rest,
            lines.between_pieces,
        )
        self._chunks.append(chunk)

    def split(self, span: Span) -> Iterator[tuple[Place, Chunk]]:
        """Locate segment lines chunk by chunk."""
        for chunk in self._chunks[self._index(span.start) : self._index(span.stop - 1) + 1]:
            yield (
                _place(span.clipped(chunk.start, chunk.start + chunk.lines.length), chunk, chunk),
                chunk,
            )

    def locate(self, span: Span) -> Place:
        first, last = self._index(span.start), self._index(span.stop - 1)
        return _place(span, self._chunks[first], self._chunks[last])

    def forget_before(self, line: int, keep: Iterable[int]) -> None:
        """Drop earlier chunks, except those of the lines in `keep`."""
        cut = self._index(line)
        kept = sorted({index for index in map(self._index, keep) if index < cut})
        self._chunks[:cut] = [self._chunks[index] for index in kept]

    def _index(self, line: int) -> int:
        return max(0, bisect_right(self._chunks, line, key=lambda chunk: chunk.start) - 1)


def ends_mm(lines: Lines, camera: Camera) -> tuple[float, float] | None:
    """Where the first line lay, and the one after the last: by the encoder, if there is one."""
    if lines.position_mm is not None:
        start, stop = lines.position_mm
    elif camera.mm_per_line is not None:
        start, stop = (line * camera.mm_per_line for line in lines.span)
    else:
        return None
    return start + camera.along_offset_mm, stop + camera.along_offset_mm


def _place(span: Span, first: Chunk, last: Chunk) -> Place:
    start, stop = span.start - first.start, span.stop - last.start
    lines = Span(first.lines.start + start, last.lines.start + stop)
    time_ns = first.time_of(lines.start)
    if first.origin_mm is None or last.origin_mm is None:
        return Place(lines, None, time_ns)
    ends = first.origin_mm + start * first.mm_per_line, last.origin_mm + stop * last.mm_per_line
    return Place(lines, (round(min(ends), 3), round(max(ends), 3)), time_ns)
