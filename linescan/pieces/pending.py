"""The store together with what has yet to be committed to it, read as one."""

from collections.abc import Iterator

from msgspec.structs import replace

from linescan.core.errors import StoreError
from linescan.core.events import Event, Piece
from linescan.pieces.stretches import stretch_of
from linescan.store.query import Query
from linescan.store.store import Changes, Store

MAX_WAITING_EVENTS = 50_000
MAX_WAITING_PICTURE_BYTES = 32 << 20
STORE_FAILED = "the store failed before it had all of this piece"


class Journal:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.changes = Changes()
        self.failures = 0  # Of reads and commits alike. A piece cannot pass across one.

    def add(self, event: Event) -> None:
        self.changes.events.append(replace(event, seq=None) if event.seq else event)

    def commit(self) -> list[Event]:
        """If it fails, the changes wait for the next attempt."""
        try:
            stored = self.store.append(self.changes)
        except StoreError:
            self.failures += 1
            raise
        self.changes = Changes()
        return stored

    def withhold_passes(self) -> None:
        """For when a commit has failed: what is not on disk cannot vouch for a piece."""
        for index, event in enumerate(self.changes.events):
            if isinstance(event, Piece) and event.verdict == "pass" and not event.revision:
                self.changes.events[index] = replace(withheld(event), doubts=(STORE_FAILED,))

    def shed(self) -> int:
        """Bound what waits, and say how many events were given up. Pictures go first."""
        changes = self.changes
        excess = sum(map(len, changes.pictures.values())) - MAX_WAITING_PICTURE_BYTES
        while excess > 0:
            excess -= len(changes.pictures.popitem()[1])
        for _ in range(len(changes.marks) - MAX_WAITING_EVENTS):
            del changes.marks[next(iter(changes.marks))]
        del changes.fixes[MAX_WAITING_EVENTS:]
        given_up = len(changes.events[MAX_WAITING_EVENTS:])
        del changes.events[MAX_WAITING_EVENTS:]
        return given_up

    def events_of(self, piece: Piece) -> Iterator[Event]:
        """The final revision of every event that touches the piece, apart from pieces."""
        waiting = {e.id: e for e in self.changes.events if e.camera == piece.camera}
        for stretch in piece.stretches:
            query = Query(camera=piece.camera, stream=stretch.stream, lines=stretch.lines)
            for event in self._read(replace(query, restart=stretch.restart), waiting):
                if not isinstance(event, Piece) and stretch_of(piece, event):
                    yield event
        yield from (
            e for e in waiting.values() if not isinstance(e, Piece) and stretch_of(piece, e)
        )

    def is_pruned(self, piece: Piece) -> bool:
        """Whether retention has dropped any of its events."""
        try:
            return any(self.store.has_dropped_from(piece.camera, part) for part in piece.stretches)
        except StoreError:
            self.failures += 1
            return False

    def pieces(self, query: Query) -> Iterator[Piece]:
        """The newest first. Those that wait match only by camera, so look at what comes."""
        waiting = {e.id: e for e in self.changes.events if e.camera == query.camera}
        stored = self._read(replace(query, type="piece", order="newest"), waiting)
        for events in (reversed(waiting.values()), stored):
            yield from (event for event in events if isinstance(event, Piece))

    def event(self, event_id: str) -> Event | None:
        waiting = (event for event in reversed(self.changes.events) if event.id == event_id)
        return next(waiting, None) or next(self._read(Query(id=event_id), {}), None)

    def _read(self, query: Query, replaced: dict[str, Event]) -> Iterator[Event]:
        try:
            yield from (event for event in self.store.events(query) if event.id not in replaced)
        except StoreError:
            self.failures += 1


def withheld(piece: Piece) -> Piece:
    if piece.verdict != "pass":
        return piece
    return replace(piece, verdict="unknown", reasons=(STORE_FAILED,))
