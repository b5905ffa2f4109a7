"""Read the store, beside the daemon and without holding it up. See docs/events.md.

A damaged record is passed over and named, so that it never hides the rest.
"""

import logging
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import msgspec

from linescan.core.errors import DamagedRecordError, DamagedStoreError, StoreError
from linescan.core.events import Event, Piece
from linescan.core.geometry import Span
from linescan.core.progress import Progress
from linescan.pieces.history import Leg, LegKind, SavedPiece, StreamKey
from linescan.pieces.placing import seen_from
from linescan.pipeline.report import SavedKind
from linescan.store.formats import APPLICATION_ID, FORMAT, current, view_as_current
from linescan.store.query import RECORD, Query, Value, bounded

FILE_NAME = "events.sqlite"

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_UNDECODABLE = (msgspec.DecodeError, UnicodeError, TypeError)
_decode_event = msgspec.json.Decoder(Event).decode

log = logging.getLogger(__name__)


class LogPage(msgspec.Struct):
    """`next` is the following request's `after`. `dropped` says that some before it are gone."""

    events: list[Event]
    next: int
    more: bool
    dropped: bool


class StoreReader:
    _MODE = "ro"

    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self.damaged: set[int] = set()  # The `seq` of each record that was passed over.
        self._open()

    def events(self, query: Query) -> Iterator[Event]:
        with self._failing_to("read"):
            for event in self._decoded(self.db.execute(*query.sql())):
                yield event if query.piece is None else seen_from(event, query.piece)

    def event(self, event_id: str) -> Event | None:
        sql = f"SELECT {RECORD} FROM latest CROSS JOIN events e USING (seq) WHERE latest.id = ?"
        return next(self._decoded(self.rows(sql, [event_id])), None)

    def records[Kind](self, kind: type[Kind], seqs: Sequence[int]) -> list[Kind]:
        return [event for event in self._records(seqs) if isinstance(event, kind)]

    def selected[Kind](
        self, kind: type[Kind], sql: str, values: Sequence[Value] = ()
    ) -> list[Kind]:
        """The records whose `seq` the statement selects, in its order."""
        return self.records(kind, [seq for (seq,) in self.rows(sql, values)])

    def rows(self, sql: str, values: Sequence[Value] = ()) -> list[Any]:
        with self._failing_to("read"):
            return self.db.execute(sql, values).fetchall()

    def last_seq(self) -> int:
        """It holds even when that record has been deleted."""
        sql = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'"
        return int(self.rows(sql)[0][0])

    def log(self, after: int, limit: int) -> LogPage:
        """`seq` never skips a number, so a hole is a record that is gone."""
        end = self.last_seq()
        try:
            sql = "SELECT seq FROM events WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
            seqs = [seq for (seq,) in self.rows(sql, [after, end, limit])]
        except DamagedStoreError:  # Each record is then tried by its number.
            seqs = [*range(after + 1, min(after + limit, end) + 1)]
        events, reached = self._records(seqs), seqs[-1] if len(seqs) == limit else end
        return LogPage(events, reached, reached < end, reached - after > len(events))

    def pieces_at(self, camera: str, stream: str, lines: Span) -> list[Piece]:
        start, stop = map(bounded, lines)
        tests = "s.camera = ? AND s.stream = ? AND s.stop > ? AND s.start < ?"
        ids = f"SELECT id FROM stretches s WHERE {tests}"
        return self._pieces(f"id IN ({ids})", [camera, stream, start, stop], 256)

    def pieces_named(self, camera: str | None, name: str | None, most: int = 16) -> list[Piece]:
        tests = "piece IS ? AND type = 'piece' AND coalesce(?, l.camera) = l.camera"
        return self._pieces(tests, [name, camera], most)

    def saved_piece(self, camera: str) -> SavedPiece | None:
        saved: SavedPiece | None = self._value(SavedPiece | None, "open_pieces", camera=camera)
        return saved and saved._replace(piece=current(saved.piece))

    def unjudged(self) -> list[Piece]:
        """One that is damaged keeps the verdict that it had, if any."""
        pieces = []
        for (key,) in self.rows("SELECT id FROM unjudged"):
            try:
                pieces.append(self._value(Piece, "unjudged", id=key))
            except DamagedRecordError as error:
                log.error("%s", error)
        return [*filter(None, pieces)]

    def progress(self, camera: str, stream: str) -> Progress | None:
        progress: Progress | None = self._value(Progress, "marks", camera=camera, stream=stream)
        return progress

    def saved(self, camera: str) -> dict[SavedKind, bytes]:
        """One that is damaged is given as empty, so that its loss is known."""
        sql = "SELECT kind, CAST(content AS BLOB), checksum FROM saved WHERE camera = ?"
        return {
            kind: content if content and zlib.crc32(content) == checksum else b""
            for kind, content, checksum in self.rows(sql, [camera])
        }

    def last_piece(self, camera: str) -> Piece | None:
        newest = "SELECT id FROM pieces WHERE camera = ? ORDER BY number DESC LIMIT 1"
        return next(iter(self._pieces(f"id = ({newest})", [camera], 1)), None)

    def picture(self, event_id: str) -> bytes | None:
        rows = self.rows("SELECT png FROM pictures WHERE id = ?", [event_id])
        return rows[0][0] if rows else None

    def legs(self, key: StreamKey, kind: LegKind, lines: Span) -> list[Leg]:
        source = "FROM legs WHERE camera = ?1 AND stream = ?2 AND restart = ?3 AND kind = ?4"
        rows = self.rows(
            f"SELECT start, stop, start_mm, stop_mm {source} AND start BETWEEN"
            f" coalesce((SELECT max(start) {source} AND start <= ?5), ?5)"
            f" AND coalesce((SELECT min(start) {source} AND start > ?6), ?6) ORDER BY start",
            [*key, kind, *map(bounded, lines)],
        )
        return [Leg(kind, Span(start, stop), (one, other)) for start, stop, one, other in rows]

    def is_pruned(self, key: StreamKey, lines: Span) -> bool:
        sql = "SELECT 1 FROM pruned WHERE camera = ? AND stream = ? AND restart = ? AND stop > ?"
        return bool(self.rows(sql, [*key, bounded(lines.start)]))

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> None:
        with self._failing_to("open"):
            address = f"{self.path.absolute().as_uri()}?mode={self._MODE}"
            self.db = sqlite3.connect(address, timeout=2, uri=True, check_same_thread=False)
            self.db.text_factory = partial(str, errors="replace")  # For the columns to search by.
            try:
                self._prepare()
            except BaseException:
                self.db.close()
                raise

    def _prepare(self) -> None:
        if self._format() < FORMAT:
            view_as_current(self.db)

    def _format(self) -> int:
        if self._pragma("application_id") != APPLICATION_ID:
            raise StoreError(f"{self.path} is not a linescan event store")
        if not 1 <= (version := int(self._pragma("user_version"))) <= FORMAT:
            raise StoreError(f"{self.path} has store format {version}; upgrade linescan to use it")
        return version

    def _pragma(self, statement: str) -> Any:
        return self.db.execute(f"PRAGMA {statement}").fetchone()[0]

    def _pieces(self, tests: str, values: list[Value], most: int) -> list[Piece]:
        sql = f"SELECT seq FROM latest l CROSS JOIN pieces USING (id) WHERE {tests}"
        found = self.selected(Piece, f"{sql} ORDER BY number DESC LIMIT ?", [*values, most])
        return list(map(current, found))

    def _records(self, seqs: Sequence[int]) -> list[Event]:
        if not seqs:
            return []
        sql = f"SELECT {RECORD} FROM json_each(?) CROSS JOIN events e ON e.seq = value"
        try:
            rows = self.rows(sql, [msgspec.json.encode(seqs).decode()])
        except DamagedStoreError:
            if len(seqs) > 1:
                return [event for seq in seqs for event in self._records([seq])]
            rows = [(seq, None, None) for seq in seqs]
        return [*self._decoded(rows)]

    def _decoded(self, rows: Iterable[tuple[int, Any, int | None]]) -> Iterator[Event]:
        for seq, text, checksum in rows:
            try:
                if checksum in (None, zlib.crc32(text)):
                    yield msgspec.structs.replace(_decode_event(text), seq=seq)
                    continue
            except _UNDECODABLE:
                pass
            self.damaged.add(seq)
            _log_damage(self.path, seq)

    def _value(self, kind: Any, table: str, **key: str) -> Any:
        tests = " AND ".join(f"{column} = ?" for column in key)
        rows = self.rows(f"SELECT CAST(json AS BLOB) FROM {table} WHERE {tests}", [*key.values()])
        try:
            return msgspec.json.decode(rows[0][0], type=kind) if rows else None
        except _UNDECODABLE as error:
            raise DamagedRecordError(f"{self.path} has a damaged record in {table}") from error

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeError) as error:  # The second quotes a damaged schema.
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            is_damage = code in _DAMAGE or isinstance(error, UnicodeDecodeError)
            kind = DamagedStoreError if is_damage else StoreError
            raise kind(f"cannot {verb} {self.path}: {error}") from error


@lru_cache(1024)  # Once for each, however many read it.
def _log_damage(path: Path, seq: int) -> None:
    log.error("%s: record %d is damaged, and is passed over", path, seq)
