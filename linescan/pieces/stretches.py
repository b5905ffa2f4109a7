"""Where a piece lies: grow it line by line, cut it in two, and join two parts."""

from collections.abc import Sequence

from msgspec.structs import replace

from linescan.core.events import Event, Piece
from linescan.core.geometry import Span
from linescan.core.piece import Stretch
from linescan.pieces.history import Leg, StreamKey
from linescan.pieces.positions import known_legs, reach_mm, visited_mm
from linescan.pipeline.report import Accounted

Stretches = tuple[Stretch, ...]


def key_of(camera: str, lines: Stretch | Event) -> StreamKey:
    return StreamKey(camera, lines.stream, lines.restart)


def extended(stretch: Stretch, accounted: Accounted) -> Stretch:
    lines, outcome, *_ = accounted
    return replace(
        stretch,
        lines=Span(stretch.lines.start, max(stretch.lines.stop, lines.stop)),
        resting_lines=stretch.resting_lines + lines.length * (outcome == "resting"),
        empty_lines=stretch.empty_lines + lines.length * (outcome == "empty"),
    )


def without_idle(stretch: Stretch, lines: Span, legs: Sequence[Leg]) -> Stretch:
    """Lines that were counted as idle, and that a gap now takes in, must not count twice."""
    resting, empty = _idle_among(stretch, lines, legs)
    return replace(
        stretch,
        resting_lines=stretch.resting_lines - resting,
        empty_lines=stretch.empty_lines - empty,
    )


def reaching(stretches: Stretches, positions: Sequence[float]) -> Stretches:
    """Take in positions that the last stretch has been at. The first that it gets is its head."""
    *earlier, last = stretches
    head, tail = head_mm(earlier), tail_mm(earlier)
    if last.ends_mm is None and head is not None and tail is not None:
        is_set_back = positions[0] < tail if tail >= head else positions[0] > tail
        last = replace(last, shift_mm=tail - positions[0] if is_set_back else 0)
    return *earlier, replace(last, ends_mm=reach_mm([*(last.ends_mm or ()), *positions]))


def split(whole: Stretch, line: int, legs: Sequence[Leg]) -> tuple[Stretch, Stretch]:
    """What lies before a line, and the rest. `legs` are of every kind."""
    travel = known_legs([leg for leg in legs if leg.kind == "travel"], whole)
    before, after = Span(whole.lines.start, line), Span(line, whole.lines.stop)
    resting, empty = _idle_among(whole, before, legs)
    head = replace(whole, lines=before, resting_lines=resting, empty_lines=empty)
    resting, empty = whole.resting_lines - resting, whole.empty_lines - empty
    tail = replace(whole, lines=after, resting_lines=resting, empty_lines=empty)
    return _measured(head, travel), _measured(tail, travel)


def joined(head: Stretches, tail: Stretches, travel: Sequence[Leg]) -> Stretches:
    """The second begins at the line where the first ends."""
    one, other = head[-1], tail[0]
    ends = [end for each in (one, other) for end in each.ends_mm or ()]
    middle = replace(
        one,
        lines=Span(one.lines.start, other.lines.stop),
        resting_lines=one.resting_lines + other.resting_lines,
        empty_lines=one.empty_lines + other.empty_lines,
        ends_mm=reach_mm(ends) if ends else None,
    )
    shift = one.shift_mm - other.shift_mm
    later = (replace(each, shift_mm=each.shift_mm + shift) for each in tail[1:])
    return *head[:-1], _measured(middle, known_legs(travel, middle)), *later


def meet(head: Stretches, tail: Stretches) -> bool:
    one, other = head[-1], tail[0]
    return key_of("", one) == key_of("", other) and one.lines.stop == other.lines.start


def stretch_of(piece: Piece, event: Event) -> Stretch | None:
    """The stretch that the event touches. One with no lines lies at the start of the next."""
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


def _idle_among(stretch: Stretch, lines: Span, legs: Sequence[Leg]) -> list[int]:
    """The resting lines, and the empty ones."""
    return [
        min(total, sum(leg.lines.clipped(*lines).length for leg in legs if leg.kind == kind))
        for kind, total in (("resting", stretch.resting_lines), ("empty", stretch.empty_lines))
    ]


def _measured(stretch: Stretch, travel: Sequence[Leg]) -> Stretch:
    if not travel:
        return stretch
    return replace(stretch, ends_mm=reach_mm(visited_mm(travel, stretch.lines)))
