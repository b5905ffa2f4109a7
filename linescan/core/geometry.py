"""Positions in sensor pixels. Spans are half open, so that neighbours share a number."""

from typing import NamedTuple


class Span(NamedTuple):
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def slice(self) -> slice:
        return slice(self.start, self.stop)

    def overlaps(self, other: Span) -> bool:
        return self.start < other.stop and other.start < self.stop

    def widened(self, margin: int) -> Span:
        return Span(self.start - margin, self.stop + margin)

    def share_of(self, ends: tuple[float, float], lines: int) -> tuple[float, float]:
        """The positions of these rows of a frame, given those of all its lines."""
        step = (ends[1] - ends[0]) / lines
        return ends[0] + self.start * step, ends[0] + self.stop * step

    def clipped(self, start: int, stop: int) -> Span:
        return Span(min(max(self.start, start), stop), min(max(self.stop, start), stop))


class Box(NamedTuple):
    lines: Span
    columns: Span

    @property
    def area(self) -> int:
        return self.lines.length * self.columns.length

    def overlaps(self, other: Box) -> bool:
        return self.lines.overlaps(other.lines) and self.columns.overlaps(other.columns)
