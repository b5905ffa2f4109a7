"""The latest state of every event and piece: the history, under what it has yet to be given.

Revisions are numbered here. A read that fails gives what is known without it, and leaves every
open piece in doubt, since inspection must go on while the store is failing.
"""

from collections.abc import Callable, Iterable
from typing import cast

from msgspec.structs import replace

from linescan.core.errors import StoreError
from linescan.core.events import Defect, Event, Piece
from linescan.core.geometry import Span
from linescan.pieces.history import Changes, EventPage, History, Leg, LegKind, StreamKey
from linescan.pieces.stretches import key_of, stretch_of

MAX_WAITING = 50_000  # Of each kind of record, while the store fails.
MAX_WAITING_PICTURE_BYTES = 32 << 20


class Ledger:
    def __init__(self, history: History) -> None:
        self.history, self.changes = history, Changes()
        self.running: dict[str, Piece] = {}  # Each camera's open piece.
        self.unjudged = {piece.id: piece for piece in history.unjudged()}
        self.failed_read: StoreError | None = None
        self._uncommitted: dict[str, Event] = {}
        self._growing: dict[str, Event] = {}  # Open events, which the pipeline will report again.

    def continued[Kind: Event](self, event: Kind) -> Kind:
        """An event from the pipeline, with what was added here to its last revision."""
        last = self._growing.get(event.id)
        if last is None and event.revision:  # It had closed, and a seam has shown more of it.
            last = self.event(event.id)
        if last is None:
            return event
        if isinstance(event, Defect) and isinstance(last, Defect):
            kept = replace(event, review=last.review, location=last.location)
            event = cast(Kind, kept)
        return replace(event, revision=last.revision + 1)

    def enter(self, event: Event) -> None:
        self.changes.events.append(event)
        self._uncommitted[event.id] = event
        self.note_stored([event])

    def revise[Kind: Event](self, event: Kind) -> Kind:
        self.enter(revised := next_revision(event))
        return revised

    def note_stored(self, events: Iterable[Event]) -> None:
        for event in events:
            self._growing.pop(event.id, None)
            if event.state == "open":
                self._growing[event.id] = event

    def add_leg(self, key: StreamKey, leg: Leg) -> None:
        self.changes.legs[key, leg.kind, leg.lines.start] = leg

    def committed(self) -> None:
        self.changes, self._uncommitted = Changes(), {}

    def rewrite_waiting_pieces(self, rewritten: Callable[[Piece], Piece]) -> None:
        for index, event in enumerate(self.changes.events):
            if isinstance(event, Piece):
                self.changes.events[index] = self._uncommitted[event.id] = rewritten(event)

    def shed(self) -> int:
        """Bound what waits for a failing store, and say how many events were given up."""
        changes = self.changes
        excess = sum(map(len, changes.pictures.values())) - MAX_WAITING_PICTURE_BYTES
        while excess > 0:
            excess -= len(changes.pictures.popitem()[1])
        for records in (changes.progress, changes.legs, changes.unjudged):
            while len(records) > MAX_WAITING:
                records.popitem()
        del changes.fixes[MAX_WAITING:]
        if given_up := len(changes.events[MAX_WAITING:]):
            del changes.events[MAX_WAITING:]
            self._uncommitted = {event.id: event for event in changes.events}
        return given_up

    def is_waiting(self, event_id: str) -> bool:
        return event_id in self._uncommitted

    def event(self, event_id: str) -> Event | None:
        known = self._uncommitted.get(event_id)
        return known or self.read(lambda: self.history.event(event_id), None)

    def piece(self, piece_id: str) -> Piece | None:
        piece = self._unstored_pieces().get(piece_id) or self.event(piece_id)
        return piece if isinstance(piece, Piece) else None

    def page(self, key: StreamKey, lines: Span, after: int, size: int) -> EventPage:
        try:
            stored, through, is_whole = self.history.page(key, lines, after, size)
        except StoreError:
            stored, through, is_whole = [], None, False
        events = [event for event in stored if event.id not in self._uncommitted] + [
            event
            for event in self._uncommitted.values()
            if after < event.lines.stop <= (event.lines.stop if through is None else through)
            and event.lines.start < lines.stop
            and not isinstance(event, Piece)
            and key_of(event.camera, event) == key
        ]
        return EventPage(events, through, is_whole)

    def pieces_at(self, camera: str, stream: str, lines: Span) -> list[Piece]:
        """The open piece among them, and the latest first."""

        def has_lines(piece: Piece) -> bool:
            return any(s.stream == stream and s.lines.overlaps(lines) for s in piece.stretches)

        stored: list[Piece]
        stored = self.read(lambda: self.history.pieces_at(camera, stream, lines), [])
        return self._current(camera, stored, has_lines)

    def pieces_under(self, event: Event) -> list[Piece]:
        """In order of their lines."""
        start, stop = event.lines
        near = self.pieces_at(event.camera, event.stream, Span(start, max(stop, start + 1)))
        firsts = {each.id: part.lines for each in near if (part := stretch_of(each, event))}
        return sorted(
            (each for each in near if each.id in firsts), key=lambda each: firsts[each.id]
        )

    def pieces_named(self, camera: str, name: str | None) -> list[Piece]:
        """The open piece among them, and the latest first."""
        stored: list[Piece]
        stored = self.read(lambda: self.history.pieces_named(camera, name), [])
        return self._current(camera, stored, lambda piece: piece.piece == name)

    def legs(self, key: StreamKey, lines: Span, *kinds: LegKind) -> list[Leg]:
        """In order. There are at least those that touch the lines, and their neighbours."""
        stored: list[list[Leg]]
        stored = self.read(lambda: [self.history.legs(key, kind, lines) for kind in kinds], [])
        legs = {(key, leg.kind, leg.lines.start): leg for each in stored for leg in each}
        legs |= self.changes.legs
        found = (leg for (of, kind, _), leg in legs.items() if of == key and kind in kinds)
        return sorted(found, key=lambda leg: leg.lines)

    def read[Answer](self, ask: Callable[[], Answer], otherwise: Answer) -> Answer:
        try:
            return ask()
        except StoreError as error:
            self.failed_read = error
            return otherwise

    def _unstored_pieces(self) -> dict[str, Piece]:
        waiting = {key: each for key, each in self._uncommitted.items() if isinstance(each, Piece)}
        return waiting | self.unjudged | {piece.id: piece for piece in self.running.values()}

    def _current(
        self, camera: str, stored: list[Piece], fits: Callable[[Piece], bool]
    ) -> list[Piece]:
        unstored = self._unstored_pieces()
        older = [unstored.pop(piece.id, piece) for piece in stored]
        pieces = [*reversed(unstored.values()), *older]
        return [piece for piece in pieces if piece.camera == camera and fits(piece)]


def next_revision[Kind: Event](event: Kind) -> Kind:
    return replace(event, revision=event.revision + 1, seq=None)
