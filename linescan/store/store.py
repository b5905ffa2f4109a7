"""Write the event store: an append-only log in SQLite, with one writer. See docs/events.md.

How far each stream has been accounted for is committed with the events, so that after a crash a
gap runs from exactly there.
"""

import logging
import sqlite3
import time
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import msgspec

from linescan.core.errors import DamagedStoreError, StoreError
from linescan.core.events import Event, Piece
from linescan.pieces.history import Changes
from linescan.pieces.machine import Pieces
from linescan.store.formats import FORMAT, upgrade
from linescan.store.history import StoredHistory
from linescan.store.last_seq import read_last_seq, write_last_seq
from linescan.store.query import bounded, searchable

DAMAGED = "damaged-*.sqlite"

log = logging.getLogger(__name__)


class StoreWriter(StoredHistory, ABC):
    """What is common to a store on disk and a temporary one."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[sqlite3.Connection]: ...

    def append(self, changes: Changes) -> list[Event]:
        """Put all of it in the store, or none, and give the events their `seq`."""
        progress = ((*key, _json(each)) for key, each in changes.progress.items())
        pieces = ((camera, _json(piece)) for camera, piece in changes.open_pieces.items())
        with self.transaction() as db:
            stored = list(map(self._insert, changes.events))
            db.executemany("REPLACE INTO pictures VALUES (?, ?)", changes.pictures.items())
            db.executemany("REPLACE INTO marks VALUES (?, ?, ?)", progress)
            db.executemany("REPLACE INTO open_pieces VALUES (?, ?)", pieces)
            db.executemany("REPLACE INTO fixes VALUES (?, ?, ?)", changes.fixes)
            for of, content in changes.saved.items():
                row = (*of, content, zlib.crc32(content))
                db.execute("REPLACE INTO saved VALUES (?, ?, ?, ?)", row)
            for piece_id, piece in changes.unjudged.items():
                db.execute("DELETE FROM unjudged WHERE id = ?", [piece_id])
                if piece:
                    db.execute("INSERT INTO unjudged VALUES (?, ?)", (piece_id, _json(piece)))
            for (key, kind, _), leg in changes.legs.items():
                db.execute(
                    f"REPLACE INTO legs SELECT {'?, ' * 8} coalesce(max(seq), 0) FROM events",
                    (*key, kind, *map(bounded, leg.lines), *leg.ends_mm),
                )
        return stored

    def settle(self, pieces: Pieces) -> None:
        """Judge all that waits for a verdict, however long that takes, and commit."""
        while pieces.changes or pieces.is_judging:
            self.append(pieces.changes)
            pieces.committed()
            pieces.judge()

    def _insert(self, event: Event) -> Event:
        db, text = self.db, msgspec.json.encode(event)
        sql = "INSERT INTO events VALUES (NULL, ?, CAST(? AS TEXT), ?)"
        seq = db.execute(sql, (event.id, text, zlib.crc32(text))).lastrowid
        row = (seq, *searchable(event))
        db.execute(f"REPLACE INTO latest VALUES ({', '.join('?' * len(row))})", row)
        if event.revision:
            db.execute("DELETE FROM crossings WHERE id = ?", [event.id])
        for place in event.also_on:
            db.execute("INSERT INTO crossings VALUES (?, ?)", (event.id, place.piece))
        if isinstance(event, Piece):
            db.execute(
                "INSERT OR IGNORE INTO pieces VALUES (?, ?, ?)", (seq, event.id, event.camera)
            )
            db.execute("DELETE FROM stretches WHERE id = ?", [event.id])
            for each in event.stretches:
                lines = (event.id, event.camera, each.stream, *map(bounded, each.lines))
                db.execute("INSERT INTO stretches VALUES (?, ?, ?, ?, ?)", lines)
        return msgspec.structs.replace(event, seq=seq)


class Store(StoreWriter):
    _MODE = "rwc"

    def __init__(self, state_dir: Path, *, replaces_damaged: bool = True) -> None:
        self._last_seq = read_last_seq(state_dir)
        self._files: object = None
        try:
            super().__init__(state_dir)
            self._check()
        except DamagedStoreError:
            if not replaces_damaged:
                self.db.close()
                raise
            self.start_afresh()
        self._take_up()

    def start_afresh(self) -> None:
        """Keep the damaged file beside a new one."""
        self.db.close()
        aside = self.path.with_name(DAMAGED.replace("*", str(time.time_ns())))
        log.error("%s is damaged; it is kept as %s, and a new one begins", self.path, aside.name)
        for suffix in ("-wal", "-shm", "-journal", ""):
            with suppress(OSError):
                Path(f"{self.path}{suffix}").rename(f"{aside}{suffix}")
        self._open()
        self._leap()

    def reopen_if_replaced(self) -> bool:
        """Say whether the file has been deleted, replaced or written to by anyone else."""
        if self._files == self._identity():
            return False
        log.error("%s was deleted or changed under the daemon, and is opened anew", self.path)
        self.db.close()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if self._inodes[0] != _inode(self.path):  # Our log would damage another store.
                for suffix, ours in zip(("-wal", "-shm"), self._inodes[1:], strict=True):
                    if _inode(beside := Path(f"{self.path}{suffix}")) == ours:
                        beside.unlink(missing_ok=True)
            self._open()
            self._check()
        except OSError as error:
            raise StoreError(f"cannot open {self.path}: {error.strerror}") from error
        except DamagedStoreError:
            self.start_afresh()
        self._take_up()
        return True

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        if self._files is not None and self._files != self._identity():
            raise StoreError(f"{self.path} was deleted or changed")
        try:
            with self._failing_to("write"), self.db:
                self._enter_wal()
                yield self.db
        finally:
            self._note_files()

    def append(self, changes: Changes) -> list[Event]:
        if self.last_seq() < self._last_seq:
            self._leap()
        if stored := super().append(changes):
            self._last_seq = stored[-1].seq or 0
            write_last_seq(self.path.parent, self._last_seq)
        return stored

    def close(self) -> None:
        # One plain file can be copied, and read by a user who may not write beside it.
        with suppress(sqlite3.Error):
            self._pragma("busy_timeout = 0")
            self._pragma("journal_mode = DELETE")
        super().close()

    def _prepare(self) -> None:
        self.db.execute("PRAGMA synchronous = FULL")
        if (version := self._format() if self._pragma("schema_version") else 0) < FORMAT:
            upgrade(self.db, version)
        self._pragma("busy_timeout = 250")  # Events must not wait long to go out unstored.
        self._pragma(f"journal_size_limit = {64 << 20}")
        self._is_in_wal = False
        # A reader or a full disk must not keep the daemon from starting. Each commit tries again.
        with suppress(sqlite3.OperationalError):
            self._enter_wal()
        self.last_seq()  # The first read makes the files beside the store.
        self._note_files()

    def _check(self) -> None:
        """Damage that would stop the daemon from starting is found here instead."""
        self.open_events()
        self.unjudged()

    def _take_up(self) -> None:
        """An older copy, or a new file, may stand where the last store was."""
        with suppress(StoreError):  # Each commit tries again.
            if self.last_seq() < self._last_seq:
                self._leap()
            self._last_seq = self.last_seq()
            write_last_seq(self.path.parent, self._last_seq)

    def _leap(self) -> None:
        """Go on from past every consumer's `seq`, even if the last one is not known."""
        seq = max(time.time_ns() // 1000, self._last_seq + 1)
        with self.transaction() as db:
            db.execute("DELETE FROM sqlite_sequence WHERE name = 'events'")
            db.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", [seq])
            db.execute("REPLACE INTO replacements VALUES (?)", [seq])

    def _enter_wal(self) -> None:
        self._is_in_wal = self._is_in_wal or self._pragma("journal_mode = WAL") == "wal"

    def _note_files(self) -> None:
        self._inodes = [_inode(Path(f"{self.path}{suffix}")) for suffix in ("", "-wal", "-shm")]
        self._files = self._identity()

    def _identity(self) -> object:
        try:
            status = self.path.stat()
        except OSError:
            return "gone"
        return status.st_ino, status.st_size, status.st_mtime_ns, _inode(Path(f"{self.path}-wal"))


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except OSError:
        return None


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
