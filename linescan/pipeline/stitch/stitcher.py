"""Put a camera's frames in order: by stream, then by line, with every hole named.

Channels that are sent apart may be in different streams for a while, so streams wait in a list.
Only the oldest unfinished one gives out lines.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from linescan.core.events import GapReason
from linescan.core.frame import OPPOSITE_LIGHT, Bytes, Channel, Control, Frame, Times
from linescan.core.geometry import Span
from linescan.core.progress import Progress
from linescan.pipeline.stitch.numbering import Numbering
from linescan.pipeline.stitch.pairing import (
    MIN_LINE_BYTES,
    ChannelPart,
    End,
    LineFormat,
    Paired,
    Pairing,
)
from linescan.pipeline.stitch.rest import RestClaim
from linescan.pipeline.tiles.preprocess import planes_of

MAX_SKEW_LINES = 16_384
MAX_HELD_BYTES = MAX_SKEW_LINES * MIN_LINE_BYTES
MAX_OPEN_STREAMS = 256
REMEMBERED_STREAMS = 4096  # Older ones are recalled from the store.

Recall = Callable[[str], Progress | None]


class Origin(NamedTuple):
    stream: str
    restart: int
    piece: str | None  # As the frames' headers name it.

    def shares_stream_with(self, other: Origin) -> bool:
        return (self.stream, self.restart) == (other.stream, other.restart)


@dataclass(frozen=True, slots=True)
class Lines:
    origin: Origin
    span: Span
    planes: list[Bytes]  # In the model's order, and as if travelling forwards.
    layout: LineFormat
    times: Times
    position_mm: tuple[float, float] | None
    at_rest: bool  # With either of these, nothing need be in view.
    between_pieces: bool = False
    has_direction: bool = True  # Otherwise it is taken to be forwards.
    overspeed: bool = False
    resting: bool = False  # The encoder and the pixels both stand still, so it is not scored.

    def part(self, span: Span) -> Lines:
        if span == self.span:
            return self
        rows = Span(span.start - self.span.start, span.stop - self.span.start)
        planes = [plane[rows.slice] for plane in self.planes]
        position = self.position_mm and rows.share_of(self.position_mm, self.span.length)
        return replace(self, span=span, planes=planes, position_mm=position)


@dataclass(frozen=True, slots=True)
class Missing:
    origin: Origin
    span: Span
    reason: GapReason
    length_known: bool = True
    along_mm: tuple[float, float] | None = None

    def part(self, span: Span) -> Missing:
        return replace(self, span=span)


class Arrival(NamedTuple):
    """Where the newest frame fitted in."""

    line: int
    before: Progress  # How far its stream had got.


class StreamBegins(NamedTuple):
    """The lines that follow are of another stream."""

    progress: Progress


Stitched = Lines | Missing | End | StreamBegins


def with_lights_swapped(planes: list[Bytes], channels: Sequence[Channel]) -> list[Bytes]:
    """Reversed lines turn a cavity into a bump, and swapping the lights turns it back."""
    if not OPPOSITE_LIGHT.keys() <= set(channels):
        return planes
    return [planes[channels.index(OPPOSITE_LIGHT.get(name, name))] for name in channels]


class Stitcher:
    def __init__(self, channels: Sequence[Channel], recall: Recall) -> None:
        self._channels = channels
        self._recall = recall
        self._numbering = Numbering()
        self._streams: list[Pairing] = []
        self._retired: dict[str, Progress] = {}
        self._apart = len(channels) > 1  # Until a frame shows otherwise.
        self._current: Pairing | None = None
        self._rest: RestClaim | None = None

    @property
    def leading(self) -> set[Channel]:
        """The channels so far ahead that reading more of them would soon lose lines."""
        return {channel for channel in self._channels if self._held(channel) > MAX_HELD_BYTES // 2}

    @property
    def awaits_channel(self) -> bool:
        """Whether a control message has spoken of lines that one channel has yet to deliver."""
        return any(stream.ends or stream.promised > stream.accounted for stream in self._streams)

    def push_frame(self, frame: Frame) -> tuple[Arrival | None, list[Stitched]]:
        """A frame with no line that the model needs has no arrival."""
        planes = planes_of(frame, self._channels) if frame.pixels.size else {}
        start = self._numbering.first_line(frame)
        if not planes:
            return None, []
        height, width = frame.pixels.shape[:2]
        bits = 8 if frame.pixels.itemsize == 1 else frame.bits
        layout, has_direction = LineFormat(width, bits, frame.direction or 1), bool(frame.direction)
        self._apart = len(planes) < len(self._channels)
        stream = self._stream_for(frame.stream, start, list(planes))
        reached = stream.furthest
        arrival = Arrival(start, Progress(frame.stream, stream.progress.restart, reached, reached))
        span = Span(start, start + height)
        times = frame.times or ((start, frame.time_ns),)
        position = frame.position_mm  # An encoder knows better than a heartbeat.
        at_rest = position is None and self._rest is not None and self._rest.covers(frame, start)
        for channel, plane in planes.items():
            kept = plane.copy() if self._apart else plane  # The caller may reuse its buffer.
            part = ChannelPart(
                span, kept, layout, frame.piece, times, position, at_rest, has_direction
            )
            stream.add(channel, part)
        items = [*self._drain()]
        if len(self._streams) > 1 or not stream.is_drained:
            items += self._limit_skew(newest=part.cost)
        return arrival, items

    def push_control(self, control: Control) -> Iterator[Stitched]:
        stream = self._stream_meant_by(control)
        name, line = (stream.progress.stream, stream.furthest) if stream else (control.stream, 0)
        line = line if control.line is None else control.line
        self._rest = RestClaim(name, line, control.time_ns) if control.moving is False else None
        if stream is None:
            return
        stream.promise(line, End(control.complete) if control.kind == "end" else None)
        if not self._apart:
            # Messages arrive in order, so whatever came before this one and is not here is lost.
            self._move_on(stream, self._channels)
            stream.expected = dict.fromkeys(self._channels, stream.furthest)
        yield from self._drain()
        yield from self._limit_skew(newest=0)

    def stop_waiting(self) -> Iterator[Stitched]:
        """Give up on the lines that a slower channel still owes."""
        for stream in self._streams:
            yield from self._give_out(stream, stream.furthest)

    def _stream_for(self, name: str, line: int, channels: list[Channel]) -> Pairing:
        for stream in self._streams:
            if stream.progress.stream == name and stream.continues_with(channels, line):
                break
        else:
            stream = self._open(name, line)
        self._move_on(stream, channels)
        return stream

    def _stream_meant_by(self, control: Control) -> Pairing | None:
        if control.stream is None:
            return self._streams[-1] if self._streams else None
        if named := [
            stream for stream in self._streams if stream.progress.stream == control.stream
        ]:
            exact = (stream for stream in named if control.line in stream.expected.values())
            return next(exact, named[-1])
        progress, line = self.progress_of(control.stream), control.line or 0
        adds_nothing = progress is not None and line <= progress.accounted
        return None if adds_nothing else self._open(control.stream, line)

    def _open(self, name: str, line: int) -> Pairing:
        progress = self.progress_of(name)
        if progress is None:
            progress = Progress(name, restart=0, accounted=0, seen=0)
        elif line < progress.seen or any(
            stream.progress.stream == name for stream in self._streams
        ):
            progress = Progress(name, progress.restart + 1, accounted=0, seen=0)
        self._streams.append(Pairing(progress, self._channels))
        return self._streams[-1]

    def progress_of(self, name: str) -> Progress | None:
        for stream in reversed(self._streams):
            if stream.progress.stream == name:
                return stream.progress_when_drained
        return self._retired.get(name) or self._recall(name)

    def _move_on(self, stream: Pairing, channels: Sequence[Channel]) -> None:
        for earlier in self._streams[: self._streams.index(stream)]:
            for channel in channels:
                earlier.expected.pop(channel, None)

    def _held(self, channel: Channel) -> int:
        return sum(stream.held[channel] for stream in self._streams)

    def _drain(self) -> Iterator[Stitched]:
        for stream in list(self._streams):
            yield from self._give_out(stream, stream.settled)
            if not stream.expected:
                self._retire(stream)
            elif not stream.is_drained:
                return

    def _limit_skew(self, newest: int) -> Iterator[Stitched]:
        while sum(map(self._held, self._channels)) - newest > MAX_HELD_BYTES:
            oldest = next(stream for stream in self._streams if not stream.is_drained)
            yield from self._give_out(oldest, oldest.oldest_stop)
        if len(self._streams) > MAX_OPEN_STREAMS:
            self._streams[0].expected.clear()
            yield from self._drain()

    def _retire(self, stream: Pairing) -> None:
        self._streams.remove(stream)
        self._retired.pop(stream.progress.stream, None)
        self._retired[stream.progress.stream] = stream.progress_when_drained
        if len(self._retired) > REMEMBERED_STREAMS:
            del self._retired[next(iter(self._retired))]

    def _give_out(self, stream: Pairing, stop: int) -> Iterator[Stitched]:
        for item in stream.drain(stop):
            if isinstance(item, Paired):
                if stream is not self._current:
                    self._current = stream
                    yield StreamBegins(stream.progress)
                yield self._lines_of(stream.progress, item)
            elif stream is self._current:
                yield item

    def _lines_of(self, progress: Progress, paired: Paired) -> Lines | Missing:
        origin, span = Origin(progress.stream, progress.restart, paired.piece), paired.lines
        if paired.missing:
            return Missing(origin, span, paired.missing)
        planes = [
            part.plane[span.start - part.lines.start : span.stop - part.lines.start]
            for part in paired.parts
        ]
        first = paired.parts[0]
        return Lines(
            origin,
            span,
            with_lights_swapped(planes, self._channels) if first.layout.direction < 0 else planes,
            first.layout,
            first.times,
            next(filter(None, [part.position_of(span) for part in paired.parts]), None),
            first.at_rest,
            has_direction=any(part.has_direction for part in paired.parts),
        )
