"""The event store: an append-only log in SQLite, with one writer. See docs/events.md.

How far each stream has been accounted for is committed with the events, so that after a crash a
gap runs from exactly there.
"""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from linescan.core.errors import DamagedStoreError, StoreError
from linescan.core.events import Event, Piece
from linescan.core.piece import Stretch
from linescan.core.progress import Progress
from linescan.store.query import Query, searchable

FORMAT = 1
FILE_NAME = "events.sqlite"
DAMAGED = "damaged-*.sqlite"
APPLICATION_ID = int.from_bytes(b"lscn")

_SCHEMA = f"""
BEGIN;
{Path(__file__).with_name("schema.sql").read_text()}
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_decode_event = msgspec.json.Decoder(Event).decode

log = logging.getLogger(__name__)


class OpenPiece(NamedTuple):
    header_name: str | None  # What the frames call it.
    piece: Piece


@dataclass
class Changes:
    """What one commit puts on disk."""

    events: list[Event] = field(default_factory=list)
    pictures: dict[str, bytes] = field(default_factory=dict)  # By id.
    marks: dict[tuple[str, str], Progress] = field(default_factory=dict)  # By camera and stream.
    open_pieces: dict[str, OpenPiece | None] = field(default_factory=dict)  # By camera.
    fixes: list[tuple[str, float, float]] = field(default_factory=list)  # Time and place.

    def __bool__(self) -> bool:
        return bool(self.events or self.marks or self.open_pieces or self.fixes)


class StoreReader:
    """Works beside the daemon, and never holds it up."""

    _MODE = "ro"

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self._open()

    def _open(self) -> None:
        with self._failing_to("open"):
            address = f"{self.path.absolute().as_uri()}?mode={self._MODE}"
            self.db = sqlite3.connect(address, timeout=2, uri=True, check_same_thread=False)
            try:
                self._prepare()
            except BaseException:
                self.db.close()
                raise

    def events(self, query: Query) -> Iterator[Event]:
        with self._failing_to("read"):
            for seq, text in self.db.execute(*query.sql()):
                yield msgspec.structs.replace(_decode_event(text), seq=seq)

    def open_piece(self, camera: str) -> OpenPiece | None:
        with self._failing_to("read"):
            sql = "SELECT json FROM open_pieces WHERE camera = ?"
            row = self.db.execute(sql, [camera]).fetchone()
            return msgspec.json.decode(row[0], type=OpenPiece | None) if row else None

    def picture(self, event_id: str) -> bytes | None:
        with self._failing_to("read"):
            row = self.db.execute("SELECT png FROM pictures WHERE id = ?", [event_id]).fetchone()
        return row[0] if row else None

    def mark(self, camera: str, stream: str) -> Progress | None:
        with self._failing_to("read"):
            sql = "SELECT json FROM marks WHERE camera = ? AND stream = ?"
            row = self.db.execute(sql, [camera, stream]).fetchone()
            return msgspec.json.decode(row[0], type=Progress) if row else None

    def dropped_through(self, what: str = "events") -> int:
        """The last `seq` that retention has been through."""
        with self._failing_to("read"):
            row = self.db.execute("SELECT seq FROM dropped WHERE what = ?", [what]).fetchone()
        return row[0] if row else 0

    def has_dropped_from(self, camera: str, stretch: Stretch) -> bool:
        with self._failing_to("read"):
            sql = "SELECT stop FROM pruned WHERE camera = ? AND stream = ? AND restart = ?"
            row = self.db.execute(sql, [camera, stretch.stream, stretch.restart]).fetchone()
        return bool(row and row[0] > stretch.lines.start)

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(self) -> None:
        if self._pragma("application_id") != APPLICATION_ID:
            raise StoreError(f"{self.path} is not a linescan event store")
        if (version := self._pragma("user_version")) != FORMAT:
            raise StoreError(f"{self.path} has store format {version}; upgrade linescan to use it")

    def _pragma(self, statement: str) -> object:
        return self.db.execute(f"PRAGMA {statement}").fetchone()[0]

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError) as error:
            is_damage = getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE
            kind = DamagedStoreError if is_damage else StoreError
            raise kind(f"cannot {verb} {self.path}: {error}") from error


class Store(StoreReader):
    _MODE = "rwc"
    _is_in_wal = False

    def __init__(self, state_dir: Path) -> None:
        try:
            super().__init__(state_dir)
            list(self.events(Query(state="open")))
        except DamagedStoreError:
            self.start_afresh()

    def start_afresh(self) -> None:
        """Keep the damaged file beside a new one, whose `seq` lies past every consumer's."""
        self.db.close()
        now = time.time_ns()
        aside = self.path.with_name(DAMAGED.replace("*", str(now)))
        log.error("%s is damaged; it is kept as %s, and a new one begins", self.path, aside.name)
        for suffix in ("-wal", "-shm", "-journal", ""):
            with suppress(OSError):
                Path(f"{self.path}{suffix}").rename(f"{aside}{suffix}")
        self._is_in_wal = False
        self._open()
        with self.transaction() as db:
            db.execute("REPLACE INTO sqlite_sequence VALUES ('events', ?)", [now // 1000])
            db.execute("REPLACE INTO dropped VALUES ('events', ?)", [now // 1000])

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._failing_to("write"):
            self._enter_wal()
            with self.db:
                yield self.db

    def append(self, changes: Changes) -> list[Event]:
        """Put all of it on disk, or none, and give the events their `seq`."""
        marks = ((*key, _json(mark)) for key, mark in changes.marks.items())
        pieces = ((camera, _json(piece)) for camera, piece in changes.open_pieces.items())
        with self.transaction():
            stored = list(map(self._insert, changes.events))
            self.db.executemany("REPLACE INTO pictures VALUES (?, ?)", changes.pictures.items())
            self.db.executemany("REPLACE INTO marks VALUES (?, ?, ?)", marks)
            self.db.executemany("REPLACE INTO open_pieces VALUES (?, ?)", pieces)
            self.db.executemany("REPLACE INTO fixes VALUES (?, ?, ?)", changes.fixes)
        return stored

    def close(self) -> None:
        # One plain file can be copied, and read by a user who may not write beside it.
        with suppress(sqlite3.Error):
            self._pragma("busy_timeout = 0")
            self._pragma("journal_mode = DELETE")
        super().close()

    def _prepare(self) -> None:
        if self._pragma("schema_version") == 0:
            self.db.executescript(_SCHEMA)
        super()._prepare()
        self._pragma("busy_timeout = 250")  # Events must not wait long to go out unstored.
        self._pragma(f"journal_size_limit = {64 << 20}")
        self.db.execute("PRAGMA synchronous = FULL")
        # A reader or a full disk must not keep the daemon from starting. Each commit tries again.
        with suppress(sqlite3.OperationalError):
            self._enter_wal()

    def _enter_wal(self) -> None:
        self._is_in_wal = self._is_in_wal or self._pragma("journal_mode = WAL") == "wal"

    def _insert(self, event: Event) -> Event:
        sql = "INSERT INTO events VALUES (NULL, ?, ?)"
        seq = self.db.execute(sql, (event.id, _json(event))).lastrowid
        row = (seq, *searchable(event))
        self.db.execute(f"REPLACE INTO latest VALUES ({', '.join('?' * len(row))})", row)
        return msgspec.structs.replace(event, seq=seq)


class ScratchStore(Store):
    """For inspecting without a daemon. SQLite keeps it in memory, spilling to a temporary file."""

    _is_in_wal = True  # It has no need to be.

    def __init__(self) -> None:
        self.path = Path("the temporary store")
        self.db = sqlite3.connect("", check_same_thread=False)
        self.db.executescript(_SCHEMA)

    def clear(self) -> None:
        with self.transaction():
            for table in ("events", "latest", "marks"):
                self.db.execute(f"DELETE FROM {table}")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
