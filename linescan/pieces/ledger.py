"""Enter events and their revisions, and keep every piece's verdict true to them."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from linescan.core.events import Defect, Event, Piece, Review, event_id
from linescan.core.rolls import Roll
from linescan.core.route import Mileposts, Route
from linescan.pieces import stretches as extent
from linescan.pieces.chainage import chainage_m
from linescan.pieces.grading import graded
from linescan.pieces.pending import Journal, withheld
from linescan.store.query import Query

PRUNED = "retention has dropped some of its events"
HELD_BEFORE = "it was held before that"


class Ledger:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.rolls: Sequence[Roll] = ()
        self.mileposts: Mapping[str | None, Mileposts] = {}  # By piece. None is for any other.
        self.running: dict[str, str | None] = {}  # The name of each camera's open piece.
        self._open: dict[str, Event] = {}  # The last revision of each event that will have more.

    def close_abandoned(self) -> None:
        """A crash leaves events open, and nothing will add to them now."""
        for event in list(self.journal.store.events(Query(state="open"))):
            self.revise(replace(event, state="closed"))

    def tell(self, event: Event) -> None:
        """Enter what the pipeline says, keeping what was added here to its earlier revisions."""
        if told := self._open.get(event.id):
            event = replace(event, revision=told.revision + 1, piece=told.piece)
            if isinstance(event, Defect) and isinstance(told, Defect):
                kept = ("review", "from_head_m", "track", "chainage_m", "location")
                event = replace(event, **{name: getattr(told, name) for name in kept})
        self._enter(event)

    def revise(self, event: Event) -> None:
        self._enter(replace(event, revision=event.revision + 1))

    def relabel(self, piece: Piece) -> None:
        """Revise the events that begin in a piece whose name, head or route has changed."""
        for event in list(self.journal.events_of(piece)):
            stretch = extent.stretch_of(piece, event)
            begins_here = stretch and stretch.lines.start <= event.lines.start
            if begins_here and (relabelled := labelled(event, piece)) != event:
                self.revise(relabelled)

    def review(self, reviews: Mapping[str, Review | None]) -> list[Defect]:
        """Set or take back the reviews of some defects, and judge their pieces again."""
        defects = [e for e in map(self.journal.event, reviews) if isinstance(e, Defect)]
        for defect in defects:
            self.revise(replace(defect, review=reviews[defect.id]))
        for camera, name in {(defect.camera, defect.piece) for defect in defects}:
            for piece in list(self.journal.pieces(Query(camera=camera, piece=name))):
                if any(d.camera == camera and extent.stretch_of(piece, d) for d in defects):
                    self.grade(piece)
        return defects

    def grade(self, piece: Piece) -> Piece | None:
        """Tell of a finished piece and its partners. The space between pieces needs no event."""
        failures, first, piece = self.journal.failures, piece.stretches[0], self._named(piece)
        if self.journal.is_pruned(piece):
            was_held = piece.verdict == "hold"
            doubts = [*piece.doubts, PRUNED, *[HELD_BEFORE] * was_held]
            piece = replace(piece, doubts=tuple(dict.fromkeys(doubts)))
        views = self._views(replace(piece, state="closed", lines=first.lines))
        pieces = graded([(view, self.journal.events_of(view)) for view in views])
        if self.journal.failures > failures:
            pieces = list(map(withheld, pieces))
        own, told = pieces[0], self.journal.event(piece.id)
        is_nothing = own.line_counts.keys() <= {"idle", "no_surface"} and not own.counts
        if own.piece is None and is_nothing and not told:
            return None
        self._enter(replace(own, revision=told.revision + 1 if told else 0))
        for partner in pieces[1:]:
            self.revise(partner)
        return own

    def with_mileposts(self, route: Route, piece: str | None) -> Route:
        known = self.mileposts.get(piece) or self.mileposts.get(None)
        return replace(route, mileposts=known) if known and not route.mileposts else route

    def _named(self, piece: Piece) -> Piece:
        """A piece whose start was moved keeps its id, which one that starts there must not take."""
        named = identified(piece)
        if not piece.id and self.journal.event(named.id):
            return replace(named, id=event_id(named.id, piece.stretches[0].lines.stop))
        return named

    def _views(self, piece: Piece) -> list[Piece]:
        """The piece as each camera of its group has finished it, this camera's first."""
        views = [piece]
        for camera in piece.setup.partners:
            if camera not in piece.partners and self.running.get(camera, "") == piece.piece:
                continue  # It is still at this piece, so one that it has finished is earlier.
            named = self.journal.pieces(Query(camera=camera, piece=piece.piece, limit=16))
            free = [
                other
                for other in named
                if other.piece == piece.piece
                and other.partners.get(piece.camera, piece.id) == piece.id
            ]
            views += sorted(free, key=lambda other: piece.camera not in other.partners)[:1]
        ids = {view.camera: view.id for view in views}
        return [
            replace(view, partners={name: ids[name] for name in ids if name != view.camera})
            for view in views
        ]

    def _enter(self, event: Event) -> None:
        self._open.pop(event.id, None)
        if event.state == "open":
            self._open[event.id] = event
        self.journal.add(event)


def identified(piece: Piece) -> Piece:
    first = piece.stretches[0]
    derived = event_id(piece.camera, first.stream, first.restart, "piece", first.lines.start)
    return replace(piece, id=piece.id or derived, stream=first.stream, restart=first.restart)


def labelled(event: Event, piece: Piece) -> Event:
    """Give an event its piece's name and, if it is a defect, its place on that piece."""
    if not isinstance(event, Defect):
        return replace(event, piece=piece.piece)
    route, head = piece.setup.route, extent.head_mm(piece.stretches)
    along, ends = extent.along_piece_mm(piece, event), extent.from_head_m(piece, event)
    chainage = None
    if route and along and head is not None:
        chainage = round(min(chainage_m(route, end, head) for end in along), 3)
    return replace(
        event,
        piece=piece.piece,
        side=piece.setup.side,
        from_head_m=ends and round(ends[0], 4),
        track=route and route.track,
        chainage_m=chainage,
    )
