"""The stored events that the broker has yet to acknowledge, and the cursor that remembers it.

The cursor on disk may be behind, which repeats a few events after a crash. It is never ahead.
"""

import logging
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from linescan.core.errors import StoreError
from linescan.core.events import Event
from linescan.files.atomic import write_atomically
from linescan.store.reader import LogPage, StoreReader
from linescan.threads.throttle import Throttle

FORMAT = 1
FILE_NAME = "mqtt-cursor.json"
PAGE = 200
SAVE_SECONDS = 1.0
_LEAP = 10**12  # The store that replaces a damaged one begins further on than this.

log = logging.getLogger(__name__)


class Cursor(msgspec.Struct, frozen=True):
    """The last record that the broker has. Its id tells this store from one that replaces it."""

    format: int
    seq: int = 0
    id: str = ""


class Outbox:
    """Any thread may read `cursor`, `backlog` and `backlog_age`, or call `grew_to`."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir, self._path = state_dir, state_dir / FILE_NAME
        self._throttle = Throttle("mqtt")
        self.cursor = self._saved = self._load()
        self._save_at = 0.0
        self._newest = self.cursor.seq
        self._oldest_since = time.monotonic()

    def grew_to(self, seq: int) -> None:
        if not self.backlog():
            self._oldest_since = time.monotonic()
        if seq - self._newest < _LEAP:
            self._newest = seq

    def backlog(self) -> int:
        return max(self._newest - self.cursor.seq, 0)

    def backlog_age(self) -> float:
        return time.monotonic() - self._oldest_since if self.backlog() else 0

    def read(self, after: int) -> LogPage:
        """Give the page that follows both `after` and the cursor. The store is never held open."""
        with StoreReader(self._state_dir) as store:
            newest = store.last_seq()
            if self._is_of_another_store(store):
                log.warning("mqtt: the store has been replaced, so delivery starts over")
                self.cursor, after = Cursor(FORMAT), 0
            page = store.log(max(after, self.cursor.seq), PAGE)
        if after <= self.cursor.seq:
            deleted_to = (page.events[0].seq or 0) - 1 if page.events else page.next
            if deleted_to > self.cursor.seq:
                self.cursor = Cursor(FORMAT, deleted_to)
            if page.events:
                self._oldest_since = min(
                    self._oldest_since, time.monotonic() - _age(page.events[0])
                )
        self._newest = newest
        return page

    def delivered(self, event: Event) -> None:
        self.cursor = Cursor(FORMAT, event.seq or 0, event.id)
        self._oldest_since = time.monotonic() - _age(event)  # The next one is about as old.

    def save(self, *, now: bool = False) -> None:
        if (cursor := self.cursor) == self._saved or not (now or time.monotonic() > self._save_at):
            return
        self._save_at = time.monotonic() + SAVE_SECONDS
        try:
            write_atomically(self._path, msgspec.json.encode(cursor))
            self._saved = cursor
        except OSError as error:
            fault = f"cannot write {self._path}: {error.strerror}"
            self._throttle.warn("cursor", f"{fault}; a restart will send some events again")

    def _is_of_another_store(self, store: StoreReader) -> bool:
        seq = self.cursor.seq
        there = [event.id for event in store.log(seq - 1, 1).events if event.seq == seq]
        return seq > store.last_seq() or there not in ([], [self.cursor.id])

    def _load(self) -> Cursor:
        try:
            cursor = msgspec.json.decode(self._path.read_bytes(), type=Cursor)
        except FileNotFoundError:
            return Cursor(FORMAT)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            log.warning("mqtt: cannot use %s (%s), so delivery starts over", self._path, error)
            return Cursor(FORMAT)
        if cursor.format != FORMAT:
            raise StoreError(f"{self._path} has format {cursor.format}; upgrade linescan to use it")
        return cursor


def _age(event: Event) -> float:
    """The store does not say when a record was entered, so the event's own time stands in."""
    with suppress(ValueError):
        when = getattr(event, "end_time", None) or event.time or ""
        return max(time.time() - datetime.fromisoformat(when).timestamp(), 0)
    return 0
