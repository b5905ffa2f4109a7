"""Give an event the name of its piece, and its place on every piece that it touches."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from linescan.core.events import Defect, Event, Piece, Placement
from linescan.pieces.chainage import chainage_m
from linescan.pieces.stretches import head_mm, stretch_of, tail_mm


def placed[Kind: Event](event: Kind, pieces: Sequence[Piece]) -> Kind:
    """The pieces are in order of their lines. An event belongs to the one where it begins."""
    first, *later = pieces
    event = _at(event, placement(event, first))
    if isinstance(event, Defect) and event.side != first.setup.side:
        event = replace(event, side=first.setup.side)
    also_on = tuple(placement(event, piece) for piece in later)
    return event if also_on == event.also_on else replace(event, also_on=also_on)


def seen_from[Kind: Event](event: Kind, name: str | None) -> Kind:
    """For a list of one piece's events: one that reaches into it shows its place there."""
    there = next((each for each in event.also_on if each.piece == name), None)
    if there is None or event.piece == name:
        return event
    own = Placement(**{key: getattr(event, key, None) for key in asdict(there)})
    others = (each for each in event.also_on if each is not there)
    return replace(_at(event, there), also_on=(own, *others))


def placement(event: Event, piece: Piece) -> Placement:
    """A defect that began before the piece did lies at its head."""
    if not isinstance(event, Defect):
        return Placement(piece=piece.piece)
    route, head = piece.setup.route, head_mm(piece.stretches)
    along, ends = along_piece_mm(piece, event), from_head_m(piece, event)
    if along is None or ends is None or head is None:
        return Placement(piece=piece.piece, track=route.track if route else None)
    if _began_before(event, piece) and ends[0] < 0 <= ends[1]:
        inner = along[(tail_mm(piece.stretches) or 0) >= head]
        along, ends = (head, inner), (0.0, ends[1])
    return Placement(
        piece=piece.piece,
        from_head_m=round(ends[0], 4),
        track=route.track if route else None,
        chainage_m=min(chainage_m(route, end, head) for end in along) if route else None,
    )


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


def lies_before(piece: Piece, event: Event, by: Piece | None = None) -> bool:
    """Whether rolling back has brought it under the camera, from before the piece's head.

    The piece `by` gives the way forward, since one that has just begun may not show it yet.
    """
    along, head = along_piece_mm(piece, event), head_mm(piece.stretches)
    start, stop = head_mm((by or piece).stretches), tail_mm((by or piece).stretches)
    if along is None or head is None or start is None or stop is None:
        return False
    return all((end - head) * (stop - start) < 0 for end in along)


def _began_before(event: Event, piece: Piece) -> bool:
    first = piece.stretches[0]
    return stretch_of(piece, event) is first and event.lines.start < first.lines.start


def _at[Kind: Event](event: Kind, place: Placement) -> Kind:
    if isinstance(event, Defect):
        return replace(event, **asdict(place))
    return replace(event, piece=place.piece)
