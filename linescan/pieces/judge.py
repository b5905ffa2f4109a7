"""Bring a piece's events and its verdict up to date, a page at a time.

A piece is always judged afresh from its events. So its end, a crash, a late notice and a review
all take the same path, and a long piece holds nothing else up.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from linescan.core.events import Event, Piece
from linescan.core.piece import Stretch
from linescan.core.tables import Tables
from linescan.pieces.doubts import cleared, doubted
from linescan.pieces.grading import Grading
from linescan.pieces.joints import checked
from linescan.pieces.ledger import Ledger
from linescan.pieces.placing import placed
from linescan.pieces.stretches import key_of

STEP_EVENTS = 128  # A step takes a few milliseconds.
REVISING_COST = 8  # Revising an event takes as long as reading this many.


class _Job(NamedTuple):
    views: list[Piece]  # The piece that was asked for comes first.
    steps: Iterator[None]


class Judge:
    def __init__(self, ledger: Ledger, tables: Callable[[], Tables]) -> None:
        self._ledger, self._tables = ledger, tables
        self._asked: dict[str, Piece] = {}  # By id. These have had no step yet.
        self._jobs: dict[str, _Job] = {}
        self._moved: set[str] = set()  # Pieces whose events may have the wrong name or place.
        self._postponed: dict[str, str] = {}  # The id of one piece, by camera.
        for piece in list(ledger.unjudged.values()):
            self.ask(piece, moved=True)

    @property
    def is_busy(self) -> bool:
        return bool(self._asked or self._jobs)

    def placed[Kind: Event](self, event: Kind, pieces: Sequence[Piece]) -> Kind:
        """Its place on those pieces also says whether a joint is a known one."""
        return checked(placed(event, pieces), self._tables().joints)

    def ask(self, piece: Piece, *, moved: bool = False) -> None:
        """`moved` says that its name, head or route has changed. An open piece gets no verdict."""
        if moved:
            self._moved.add(piece.id)
        if piece.state != "open":
            self._ledger.unjudged[piece.id] = self._ledger.changes.unjudged[piece.id] = piece
            if self._is_postponed(piece):  # That is what a crash would leave.
                self._ledger.changes.unjudged[piece.id] = doubted(piece, "seam_unscored")
        self._interrupt(piece)
        self._asked[piece.id] = piece

    def postpone(self, piece: Piece) -> None:
        """Give it no verdict until `take_up`, since the lines after its end may show a defect."""
        if not self._is_postponed(piece):
            self.take_up(piece.camera)
            self._postponed[piece.camera] = piece.id

    def take_up(self, camera: str) -> None:
        if piece := self._ledger.unjudged.get(self._postponed.pop(camera, "")):
            self.ask(piece)

    def withdraw(self, piece: Piece) -> None:
        """It has been judged, or is open again."""
        self._interrupt(piece)
        self._asked.pop(piece.id, None)
        if self._ledger.unjudged.pop(piece.id, None):
            self._ledger.changes.unjudged[piece.id] = None

    def begin(self) -> None:
        """Take the first step with each piece that was asked for. A short one needs no more."""
        while self._asked:
            piece = self._asked.pop(next(iter(self._asked)))
            views = [piece] if piece.state == "open" else self._views(piece)
            if piece.state != "open" and any(map(self._is_postponed, views)):
                continue  # That view's turn will judge them all.
            self._jobs[piece.id] = job = _Job(views, self._work(piece, views))
            next(job.steps, None)

    def step(self) -> None:
        for key in list(self._jobs):
            if job := self._jobs.get(key):
                next(job.steps, None)

    def _is_postponed(self, piece: Piece) -> bool:
        return self._postponed.get(piece.camera) == piece.id

    def _interrupt(self, piece: Piece) -> None:
        """A job must begin again if it has read this piece, or has missed it as a partner."""
        for key, ((own, *partners), _) in list(self._jobs.items()):
            missed = {*own.setup.partners} - {view.camera for view in partners}
            is_missed = piece.camera in missed and piece.piece == own.piece
            if is_missed or any(view.id == piece.id for view in (own, *partners)):
                del self._jobs[key]
                self._asked[key] = self._ledger.unjudged.get(key, own)

    def _work(self, piece: Piece, views: list[Piece]) -> Iterator[None]:
        grading = Grading(views)
        for view, stretch in ((each, part) for each in views for part in each.stretches):
            after: int | None = stretch.lines.start - 1
            size = STEP_EVENTS // (REVISING_COST if view.id in self._moved else 1)
            while after is not None:
                page = self._ledger.page(key_of(view.camera, stretch), stretch.lines, after, size)
                for event in page.events:
                    if event.lines.stop > stretch.lines.start or not event.lines.length:
                        grading.add(self._kept_in_place(event, view, stretch), stretch)
                if not page.is_whole:
                    grading.doubt(view.camera, "unreadable")
                if (after := page.through) is not None:
                    yield
        self._moved -= {view.id for view in views}
        if piece.state == "open":
            del self._jobs[piece.id]
        else:
            self._conclude(piece, views, grading)

    def _kept_in_place(self, event: Event, view: Piece, stretch: Stretch) -> Event:
        if view.id not in self._moved:
            return event
        is_inside = event.lines == event.lines.clipped(*stretch.lines)
        pieces = [view] if is_inside else self._ledger.pieces_under(event) or [view]
        moved = self.placed(event, pieces)
        return event if moved == event else self._ledger.revise(moved)

    def _conclude(self, piece: Piece, views: list[Piece], grading: Grading) -> None:
        ledger = self._ledger
        for view in views:  # Only now, since retention goes on between two steps.
            if any(self._is_pruned(view, stretch) for stretch in view.stretches):
                grading.doubt(view.camera, "pruned")
                if view.verdict == "hold":
                    grading.doubt(view.camera, "held_before")
        pieces, changed = grading.finish()
        for event_id, fields in changed:  # It may have had a better location since it was read.
            if last := ledger.event(event_id):
                ledger.revise(replace(last, **fields))
        for each in pieces:
            last = ledger.event(each.id)
            is_nothing = each.line_counts.keys() <= {"idle", "no_surface"} and not each.counts
            if last or each.piece is not None or not is_nothing:  # The space between pieces.
                ledger.enter(replace(each, revision=last.revision + 1 if last else 0, seq=None))
            self.withdraw(each)
        for former in {*piece.partners.values()} - {each.id for each in pieces}:
            other = ledger.piece(former)
            if other and other.state != "open" and piece.id in other.partners.values():
                self.ask(other)

    def _is_pruned(self, view: Piece, stretch: Stretch) -> bool:
        key, history = key_of(view.camera, stretch), self._ledger.history
        return self._ledger.read(lambda: history.is_pruned(key, stretch.lines), False)

    def _views(self, piece: Piece) -> list[Piece]:
        """The piece as each camera of its group has finished it, this camera's first."""
        views = [
            piece,
            *filter(None, (self._partner(piece, name) for name in piece.setup.partners)),
        ]
        ids = {view.camera: view.id for view in views}
        return [
            replace(
                cleared(view, "unreadable"),
                partners={name: ids[name] for name in ids if name != view.camera},
            )
            for view in views
        ]

    def _partner(self, piece: Piece, camera: str) -> Piece | None:
        known = self._ledger.piece(piece.partners[camera]) if camera in piece.partners else None
        named = self._ledger.pieces_named(camera, piece.piece)
        free = [
            other
            for other in (known, *named)
            if other
            and other.piece == piece.piece
            and other.partners.get(piece.camera, piece.id) == piece.id
        ]
        partner = min(free, key=lambda other: piece.camera not in other.partners, default=None)
        return partner if partner and partner.state != "open" else None
