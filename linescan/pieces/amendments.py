"""Rename a piece, give it a route, or move its boundary to a line that has gone by."""

from typing import get_args

from msgspec import UNSET
from msgspec.structs import replace

from linescan.core.events import Gap, Piece, event_id
from linescan.core.geometry import Span
from linescan.core.piece import LineDoubt, Setup
from linescan.core.tables import Tables
from linescan.pieces import stretches
from linescan.pieces.doubts import cleared, doubted, inheriting
from linescan.pieces.history import Leg, StreamKey
from linescan.pieces.ledger import Ledger
from linescan.pipeline.report import Amendment

LAST_LINE = 2**63 - 1


def amended(piece: Piece, amendment: Amendment, tables: Tables) -> Piece:
    """Its new recipe's rules can still apply, though its lines cannot be scored again."""
    notice, asked, setups = amendment
    name = piece.piece if notice.piece is UNSET else notice.piece
    route = notice.route or piece.setup.route
    setup = replace(piece.setup, route=route and tables.with_mileposts(route, name))
    if notice.recipe or setups.choose(name) != setups.choose(piece.piece):
        own = setups.choose(name, asked)
        piece = scored_by(cleared(piece, "wrong_recipe"), own)
        setup = replace(setup, recipe=own.recipe, rules=own.rules)
    return replace(piece, piece=name, setup=setup)


def scored_by(piece: Piece, setup: Setup) -> Piece:
    """In doubt, unless that setup finds what the piece's own does."""
    is_alike = (setup.models, setup.decide) == (piece.setup.models, piece.setup.decide)
    return piece if is_alike else doubted(piece, "wrong_recipe")


def with_boundary(
    ledger: Ledger, camera: str, amendment: Amendment, tables: Tables
) -> list[Piece] | None:
    """The pieces that a late boundary changes, in order. None if no piece has its line."""
    name, stream, line = amendment.notice.piece, amendment.notice.stream, amendment.notice.line
    found = ledger.pieces_at(camera, stream or "", Span(line or 0, (line or 0) + 1))
    if not found:
        return None
    piece = found[0]
    head, tail = parts_of(ledger, piece, stream or "", line or 0)
    if head is None:
        renamed = amended(piece, amendment, tables)
        return [] if renamed == piece else [renamed]
    if name is not None and piece.piece == name:  # It began later than was said.
        before = _neighbour(ledger, piece, is_before=True)
        head = _joined(ledger, before, head) if before else anew(ledger, replace(head, piece=None))
        return [head, amended(tail, amendment, tables)]
    after = _neighbour(ledger, piece, is_before=False)
    if after and name is not None and after.piece == name:  # Or earlier.
        return [head, amended(_joined(ledger, after, tail), amendment, tables)]
    if piece.piece == name:
        return []
    return [head, amended(anew(ledger, replace(tail, time=piece.end_time)), amendment, tables)]


def parts_of(ledger: Ledger, piece: Piece, stream: str, line: int) -> tuple[Piece | None, Piece]:
    """What lies before one of its lines, which has now ended, and the rest. Both keep its id."""
    index, whole = next(
        (index, each)
        for index, each in reversed([*enumerate(piece.stretches)])
        if each.stream == stream and each.lines.start <= line < each.lines.stop
    )
    before, rest = piece.stretches[:index], piece.stretches[index:]
    head = replace(cleared(piece, "cut_short"), state="closed")
    tail, key = cleared(piece, "lost_before"), stretches.key_of(piece.camera, whole)
    if line > whole.lines.start:
        legs = ledger.legs(key, whole.lines, "travel", "resting", "empty")
        first, second = stretches.split(whole, line, legs)
        before, rest = (*before, first), (second, *rest[1:])
        if _has_leap_at(ledger, key, line):
            ledger.add_leg(key, Leg("lost_after", Span(line - 1, line)))
            head = doubted(head, "lost_after")
    elif not before:
        return None, piece
    elif not stretches.meet(before, rest):  # Its sender was away in between.
        head, tail = doubted(head, "cut_short"), doubted(tail, "lost_before")
    head, tail = with_stretches(head, before), with_stretches(tail, rest)
    for doubt in (each for each in get_args(LineDoubt) if each in piece.doubts):
        in_head, in_tail = (_arose_on(ledger, part, doubt) for part in (head, tail))
        if in_head != in_tail:  # If neither, retention has dropped the record of where.
            head, tail = (head, cleared(tail, doubt)) if in_head else (cleared(head, doubt), tail)
    return head, tail


def _has_leap_at(ledger: Ledger, key: StreamKey, line: int) -> bool:
    """Its gap has no lines, and so lies on the later part alone."""
    events = ledger.page(key, Span(line, line + 1), line - 1, size=1).events
    return any(isinstance(event, Gap) and event.lines == (line, line) for event in events)


def _arose_on(ledger: Ledger, piece: Piece, doubt: LineDoubt) -> bool:
    """An open piece has lines that are still being scored."""
    *earlier, last = piece.stretches
    if piece.state == "open":
        last = replace(last, lines=Span(last.lines.start, LAST_LINE))
    return any(
        leg.lines.overlaps(stretch.lines)
        for stretch in (*earlier, last)
        for leg in ledger.legs(stretches.key_of(piece.camera, stretch), stretch.lines, doubt)
    )


def with_stretches(piece: Piece, parts: stretches.Stretches) -> Piece:
    first = parts[0]
    return replace(
        piece, stretches=parts, stream=first.stream, restart=first.restart, lines=first.lines
    )


def anew(ledger: Ledger, piece: Piece) -> Piece:
    """With an id of its own. A piece whose start was moved has kept the one that it had."""
    own = event_id(piece.camera, piece.stream, piece.restart, "piece", piece.lines.start)
    while ledger.piece(own):
        own = event_id(own, piece.lines.stop)
    return replace(piece, id=own, partners={}, verdict="unknown")


def _neighbour(ledger: Ledger, piece: Piece, *, is_before: bool) -> Piece | None:
    edge = piece.stretches[0 if is_before else -1]
    line = edge.lines.start - 1 if is_before else edge.lines.stop
    near = ledger.pieces_at(piece.camera, edge.stream, Span(line, line + 1))
    if not is_before and piece.camera in ledger.running:  # It may have no line yet.
        near.append(ledger.running[piece.camera])
    for other in near:
        first, second = (other, piece) if is_before else (piece, other)
        if stretches.meet(first.stretches, second.stretches):
            return other
    return None


def _joined(ledger: Ledger, piece: Piece, part: Piece) -> Piece:
    """Lines that move to a piece bring along whatever was in doubt about them."""
    is_after = stretches.meet(piece.stretches, part.stretches)
    head, tail = (
        (piece.stretches, part.stretches) if is_after else (part.stretches, piece.stretches)
    )
    lines = Span(head[-1].lines.start, tail[0].lines.stop)
    travel = ledger.legs(stretches.key_of(piece.camera, tail[0]), lines, "travel")
    whole = with_stretches(piece, stretches.joined(head, tail, travel))
    return scored_by(inheriting(whole, part.doubts), part.setup)
