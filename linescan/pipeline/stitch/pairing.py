"""Pair the channels of one stream by line number.

Every line leaves exactly once and in order: whole, `unpaired` or `lost`.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from linescan.core.events import GapReason
from linescan.core.frame import Bytes, Channel, Direction, Times
from linescan.core.geometry import Span
from linescan.core.progress import Progress

# Holding a line is charged as at least this many bytes, so one limit bounds both lines and memory.
MIN_LINE_BYTES = 3072


class LineFormat(NamedTuple):
    """Lines can share a tile only if these agree."""

    width: int
    bits: int
    direction: Direction


class ChannelPart(NamedTuple):
    """One channel of one frame."""

    lines: Span
    plane: Bytes
    layout: LineFormat
    piece: str | None
    times: Times
    position_mm: tuple[float, float] | None
    at_rest: bool  # By the last heartbeat.
    has_direction: bool

    def position_of(self, lines: Span) -> tuple[float, float] | None:
        if self.position_mm is None:
            return None
        rows = Span(lines.start - self.lines.start, lines.stop - self.lines.start)
        return rows.share_of(self.position_mm, self.lines.length)

    @property
    def cost(self) -> int:
        return self.lines.length * max(self.layout.width, MIN_LINE_BYTES)


class Paired(NamedTuple):
    """Lines that fared alike. `parts` holds those that cover them, in the order of the channels."""

    lines: Span
    parts: list[ChannelPart]
    missing: GapReason | None
    piece: str | None  # As named by these lines, or else by the next that did arrive.


class End(NamedTuple):
    """The sender closed its piece here, or stopped before it could."""

    is_complete: bool = True


class Pairing:
    def __init__(self, progress: Progress, channels: Sequence[Channel]) -> None:
        self.progress = progress
        self.accounted = progress.accounted
        # The next line expected of each channel that has not moved on to a later stream.
        self.expected = dict.fromkeys(channels, progress.seen)
        self.furthest = progress.seen  # Of frames and control messages alike.
        self.promised = 0  # Of control messages alone.
        self.ends: dict[int, End] = {}  # By line.
        self.held = dict.fromkeys(channels, 0)
        self._queues: dict[Channel, deque[ChannelPart]] = {channel: deque() for channel in channels}

    @property
    def settled(self) -> int:
        """No frame can still bring a line before this."""
        return min(self.expected.values(), default=self.furthest)

    @property
    def is_drained(self) -> bool:
        return self.accounted == self.furthest and not self.ends

    @property
    def oldest_stop(self) -> int:
        """Draining to here frees at least one part, or all that there is."""
        heads = (queue[0].lines.stop for queue in self._queues.values() if queue)
        return min(heads, default=self.furthest)

    @property
    def progress_when_drained(self) -> Progress:
        return Progress(self.progress.stream, self.progress.restart, self.furthest, self.furthest)

    def continues_with(self, channels: Sequence[Channel], line: int) -> bool:
        return all(self.expected.get(channel, line + 1) <= line for channel in channels)

    def promise(self, line: int, end: End | None) -> None:
        """The sender has sent every line before `line`."""
        self.promised = max(self.promised, line)
        self.furthest = max(self.furthest, line)
        if end:
            self.ends[line] = end

    def add(self, channel: Channel, part: ChannelPart) -> None:
        self.expected[channel] = part.lines.stop
        self.furthest = max(self.furthest, part.lines.stop)
        if part.lines.stop > self.accounted:  # Otherwise it is too late, and already in a gap.
            self._queues[channel].append(part)
            self.held[channel] += part.cost

    def drain(self, stop: int) -> Iterator[Paired | End]:
        while True:
            if self.ends and (reached := [line for line in self.ends if line <= self.accounted]):
                ends = [self.ends.pop(line) for line in reached]
                yield End(all(end.is_complete for end in ends))
            if self.accounted >= stop:
                return
            yield self._take(min([stop, *self.ends]))

    def _take(self, stop: int) -> Paired:
        start = self.accounted
        heads = [queue[0] for queue in self._queues.values() if queue]
        parts = [head for head in heads if head.lines.start <= start]
        edges = [edge for head in heads for edge in head.lines if edge > start]
        self.accounted = min([stop, *edges])
        for channel, queue in self._queues.items():
            if queue and queue[0].lines.stop <= self.accounted:
                self.held[channel] -= queue.popleft().cost
        whole = len(parts) == len(self._queues) and len({part.layout for part in parts}) == 1
        missing: GapReason | None = None if whole else "unpaired" if parts else "lost"
        piece = next((part.piece for part in parts or heads if part.piece is not None), None)
        return Paired(Span(start, self.accounted), parts, missing, piece)
