"""Where a piece lies: grow it line by line, cut it in two, and place an event on it."""

from collections.abc import Sequence

from msgspec.structs import replace

from linescan.core.events import Event, Piece
from linescan.core.geometry import Span
from linescan.core.piece import Stretch
from linescan.pipeline.report import Accounted

Stretches = tuple[Stretch, ...]


def extended(stretches: Stretches, run: Accounted) -> Stretches:
    """Lines at rest may be reported before lines that were taken earlier and wait for a block."""
    stream, restart, _ = run.origin
    if not stretches or (stretches[-1].stream, stretches[-1].restart) != (stream, restart):
        stretches += (Stretch(stream=stream, restart=restart, lines=run.lines),)
    *earlier, last = stretches
    ends = last.ends_mm
    if run.ends_mm and ends is None:
        before = next((each for each in reversed(earlier) if each.ends_mm), None)
        reached = before.ends_mm[1] + before.shift_mm if before and before.ends_mm else None
        if reached is not None and run.ends_mm[0] < reached:
            last = replace(last, shift_mm=reached - run.ends_mm[0])
        ends = run.ends_mm
    elif run.ends_mm and ends:
        first = ends[0]  # Rolling back does not shorten a piece.
        ends = first, max(ends[1], run.ends_mm[1], key=lambda end: abs(end - first))
    if run.kind == "empty":
        last = replace(last, empty=_with(last.empty, run.lines))
    elif run.kind != "moving":
        last = replace(last, idle=_with(last.idle, run.lines))
    lines = Span(min(last.lines.start, run.lines.start), max(last.lines.stop, run.lines.stop))
    return *earlier, replace(last, lines=lines, ends_mm=ends)


def split(
    stretches: Stretches, stream: str, line: int, position_mm: float | None
) -> tuple[Stretches, Stretches] | None:
    """Give what lies before a line, and the rest. None means that the line is not in them."""
    for index, whole in reversed(list(enumerate(stretches))):
        start, stop = whole.lines
        if whole.stream == stream and start <= line < stop:
            head, tail = _clipped(whole, start, line), _clipped(whole, line, stop)
            if whole.ends_mm:
                if position_mm is None:
                    position_mm = Span(0, line - start).share_of(whole.ends_mm, stop - start)[1]
                head = replace(head, ends_mm=(whole.ends_mm[0], position_mm))
                tail = replace(tail, ends_mm=(position_mm, whole.ends_mm[1]))
            before = (*stretches[:index], head) if line > start else stretches[:index]
            return before, (tail, *stretches[index + 1 :])
    return None


def joined(head: Stretches, tail: Stretches) -> Stretches | None:
    """None unless the second begins at the very line where the first ends."""
    one, other = head[-1], tail[0]
    if (one.stream, one.restart, one.lines.stop) != (
        other.stream,
        other.restart,
        other.lines.start,
    ):
        return None
    ends = one.ends_mm and other.ends_mm and (one.ends_mm[0], other.ends_mm[1])
    middle = replace(
        one,
        lines=Span(one.lines.start, other.lines.stop),
        idle=one.idle + other.idle,
        empty=one.empty + other.empty,
        ends_mm=ends or one.ends_mm or other.ends_mm,
    )
    return *head[:-1], middle, *tail[1:]


def stretch_of(piece: Piece, event: Event) -> Stretch | None:
    """The stretch that the event touches."""
    start, stop = event.lines
    for stretch in piece.stretches:
        in_stream = (stretch.stream, stretch.restart) == (event.stream, event.restart)
        if in_stream and start < stretch.lines.stop and max(stop, start + 1) > stretch.lines.start:
            return stretch
    return None


def head_mm(stretches: Sequence[Stretch]) -> float | None:
    return next((each.ends_mm[0] + each.shift_mm for each in stretches if each.ends_mm), None)


def tail_mm(stretches: Sequence[Stretch]) -> float | None:
    return next((each.ends_mm[1] + each.shift_mm for each in stretches[::-1] if each.ends_mm), None)


def along_piece_mm(piece: Piece, event: Event) -> tuple[float, float] | None:
    """The event's millimetres, carried on across restarts as the piece's are."""
    if event.along_mm is None or (stretch := stretch_of(piece, event)) is None:
        return None
    return event.along_mm[0] + stretch.shift_mm, event.along_mm[1] + stretch.shift_mm


def from_head_m(piece: Piece, event: Event) -> tuple[float, float] | None:
    """The event's nearer and farther end, in the direction that the piece has gone."""
    along = along_piece_mm(piece, event)
    head, tail = head_mm(piece.stretches), tail_mm(piece.stretches)
    if along is None or head is None or tail is None:
        return None
    near, far = sorted((end - head if tail >= head else head - end) / 1000 for end in along)
    return near, far


def _with(spans: tuple[Span, ...], new: Span) -> tuple[Span, ...]:
    if spans and spans[-1].stop == new.start:
        return *spans[:-1], Span(spans[-1].start, new.stop)
    return *spans, new


def _clipped(stretch: Stretch, start: int, stop: int) -> Stretch:
    def inside(spans: tuple[Span, ...]) -> tuple[Span, ...]:
        return tuple(part for span in spans if (part := span.clipped(start, stop)).length)

    lines = Span(start, stop)
    return replace(stretch, lines=lines, idle=inside(stretch.idle), empty=inside(stretch.empty))
