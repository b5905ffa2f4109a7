"""The daemon's bookkeeping for one camera, with no store of its own to keep."""

from msgspec.structs import replace

from linescan.core.events import Event
from linescan.pieces.ledger import Ledger
from linescan.pieces.pending import Journal
from linescan.pieces.tracker import Clerk
from linescan.pipeline.report import Report
from linescan.store.store import ScratchStore


class Notebook:
    def __init__(self) -> None:
        self._store = ScratchStore()
        self.ledger = Ledger(Journal(self._store))
        self._clerk: Clerk | None = None
        self._events: list[Event] = []

    def open(self, camera: str) -> None:
        """Begin afresh."""
        self._store.clear()
        self._clerk = Clerk(camera, self.ledger)

    def take(self, report: Report) -> None:
        if self._clerk:
            self._clerk.take(report)
        if self.ledger.journal.changes.events:
            self._commit()

    def cut_short(self) -> None:
        """Tell of a piece that has had no end."""
        if self._clerk:
            self._clerk.suspend()
        self._commit()

    def new_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def close(self) -> None:
        self._store.close()

    def _commit(self) -> None:
        self.ledger.journal.changes.open_pieces.clear()
        self._events += (replace(event, seq=None) for event in self.ledger.journal.commit())
