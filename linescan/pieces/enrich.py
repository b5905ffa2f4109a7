"""Enter one camera's events, each with all that can be said of it beyond its own pixels."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from linescan.core.events import Defect, Event, Gap, Piece
from linescan.core.rolls import Roll
from linescan.pieces.judge import Judge
from linescan.pieces.ledger import Ledger
from linescan.pieces.locator import Locator
from linescan.pieces.periodic.finder import PeriodicMarks
from linescan.pieces.placing import lies_before
from linescan.pieces.positions import visited_mm
from linescan.pieces.sightings import Sightings
from linescan.pieces.storms import StormLimiter
from linescan.pieces.stretches import key_of, stretch_of


class Enricher:
    def __init__(
        self, ledger: Ledger, judge: Judge, sightings: Sightings, locator: Locator | None
    ) -> None:
        self._ledger, self._judge = ledger, judge
        self._sightings, self.locator = sightings, locator
        self._storms, self._marks = StormLimiter(), PeriodicMarks()
        self.count = 0  # Of the events since the piece began.

    def begin_piece(self, rolls: Sequence[Roll]) -> None:
        """Storms and periodic marks end with their piece."""
        closed: list[Event] = [*self._storms.finish(), *self._marks.finish()]
        for event in closed:
            self._enter(self._placed(event))
        self._storms, self._marks, self.count = StormLimiter(), PeriodicMarks(rolls), 0

    def add(self, event: Event, now: float) -> Event:
        """Give the event as it was entered, or as it would have been but for a storm."""
        self.count += 1
        event = self._placed(self._with_position(event) if isinstance(event, Gap) else event)
        if not isinstance(event, Defect):
            self._enter(event)
            return event
        defect = self._sighted(event, now)
        defect = self.locator.located(defect) if self.locator else defect
        for each in self._storms.admit(defect):
            if each is defect:
                self._enter_with_marks(defect)
            else:
                self._enter(self._placed(each))
        return defect

    def _with_position(self, gap: Gap) -> Gap:
        legs = (
            [] if gap.along_mm else self._ledger.legs(key_of(gap.camera, gap), gap.lines, "travel")
        )
        if not legs:
            return gap
        visited = visited_mm(legs, gap.lines)
        return replace(gap, along_mm=(min(visited), max(visited)))

    def _sighted(self, defect: Defect, now: float) -> Defect:
        """A review holds for every sighting."""
        defect = self._sightings.relate(defect, now, partial(self._shares_piece, defect))
        first = self._ledger.event(defect.same_as) if defect.same_as else None
        return replace(defect, review=first.review) if isinstance(first, Defect) else defect

    def _shares_piece(self, defect: Defect, earlier: Defect) -> bool:
        """As the pieces stand now. Those of different cameras are matched by name."""
        if earlier.camera == defect.camera:
            return any(
                stretch_of(piece, earlier)
                or any(lies_before(piece, defect, by) for by in self._pieces_under(earlier))
                for piece in self._pieces_under(defect)
            )
        names = {piece.piece for piece in self._pieces_under(earlier)}
        return defect.piece is None or not names.isdisjoint([None, defect.piece])

    def _enter_with_marks(self, defect: Defect) -> None:
        news, mark_id = self._marks.push(defect)
        self._enter(replace(defect, repeat_of=mark_id) if mark_id else defect)
        for mark in news:
            self._enter(self._placed(mark))

    def _placed[Kind: Event](self, event: Kind) -> Kind:
        event, pieces = self._ledger.continued(event), self._pieces_under(event)
        return self._judge.placed(event, pieces) if pieces else event

    def _enter(self, event: Event) -> None:
        self._ledger.enter(event)
        for piece in self._pieces_under(event):
            if piece.state != "open":
                self._judge.ask(piece)

    def _pieces_under(self, event: Event) -> list[Piece]:
        if piece := self._ledger.running.get(event.camera):
            last = piece.stretches[-1]
            is_own = (last.stream, last.restart) == (event.stream, event.restart)
            if is_own and event.lines.start >= last.lines.start:
                return [piece]
        return self._ledger.pieces_under(event)
