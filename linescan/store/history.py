"""The store as the state machine of pieces reads it: see `pieces.history.History`."""

from linescan.core.events import Defect, Event, Piece
from linescan.core.geometry import Span
from linescan.pieces.history import EventPage, StreamKey
from linescan.store.formats import current
from linescan.store.query import LARGEST, bounded
from linescan.store.reader import StoreReader

PAGE_BEYOND = 16_384  # Past a piece, only the index is searched, for what reaches out of it.

_STREAM = "FROM latest INDEXED BY by_line WHERE camera = ? AND stream = ? AND restart = ?"


class StoredHistory(StoreReader):
    def event(self, event_id: str) -> Event | None:
        event = super().event(event_id)
        return current(event) if isinstance(event, Piece) else event

    def open_events(self) -> list[Event]:
        rows = self.rows("SELECT seq FROM latest WHERE state = 'open'")
        return self._records([seq for (seq,) in rows])

    def later_sightings(self, defect_id: str) -> list[Defect]:
        return self.selected(Defect, "SELECT seq FROM latest WHERE same_as = ?", [defect_id])

    def page(self, key: StreamKey, lines: Span, after: int, size: int) -> EventPage:
        """The index is in order of the events' last lines."""
        after, stop = bounded(after + 1) - 1, bounded(lines.stop)
        size = size if after < stop else PAGE_BEYOND
        sql = f"SELECT stop {_STREAM} AND stop > ? ORDER BY stop LIMIT 1 OFFSET ?"
        last = self.rows(sql, [*key, after, size])
        through = last[0][0] if last and last[0][0] < LARGEST else None
        sql = f"SELECT seq {_STREAM} AND stop > ? AND stop <= ? AND start < ? AND type != 'piece'"
        seqs = [seq for (seq,) in self.rows(sql, [*key, after, through or LARGEST, stop])]
        events = self._records(seqs)
        return EventPage(events, through or None, len(events) == len(seqs))

    def may_have_lost_open_piece(self, camera: str) -> bool:
        since = "SELECT 1 FROM pieces WHERE number > replacements.seq AND camera = ?"
        return bool(self.rows(f"SELECT 1 FROM replacements WHERE NOT EXISTS ({since})", [camera]))
