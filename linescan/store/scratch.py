"""A store for inspecting with no daemon. SQLite spills it to a temporary file as it grows."""

import sqlite3
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from linescan.core.events import Piece
from linescan.store.formats import upgrade
from linescan.store.query import bounded
from linescan.store.store import StoreWriter

# Making tables and statements anew takes longer than inspecting a small picture.
_emptied: deque[sqlite3.Connection] = deque(maxlen=4)


class ScratchStore(StoreWriter):
    def __init__(self) -> None:
        self.path, self.damaged, self._is_closed = Path("the temporary store"), set(), False
        try:
            self.db = _emptied.pop()
        except IndexError:
            self.db = sqlite3.connect("", check_same_thread=False)
            upgrade(self.db, 0)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Nothing is ever committed, so that closing can roll it all back."""
        with self._failing_to("write"):
            yield self.db

    def forget_all_but(self, pieces: Sequence[Piece]) -> None:
        parts = [stretch for piece in pieces for stretch in piece.stretches]
        kept = " OR ".join(["0", *["(stream = ? AND restart = ? AND stop >= ?)"] * len(parts)])
        values = [value for s in parts for value in (s.stream, s.restart, bounded(s.lines.start))]
        with self.transaction() as db:
            others = f"type = 'piece' AND id NOT IN ({', '.join('?' * len(pieces))})"
            db.execute(f"DELETE FROM latest WHERE {others}", [piece.id for piece in pieces])
            for table in ("latest", "legs"):
                db.execute(f"DELETE FROM {table} WHERE NOT ({kept})", values)
            for table in ("events", "pieces", "stretches", "crossings"):
                db.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT id FROM latest)")

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self.db.rollback()
            _emptied.append(self.db)
            del self.db  # It is another store's now.
