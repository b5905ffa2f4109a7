"""A store for inspecting with no daemon. SQLite spills it to a temporary file as it grows."""

import sqlite3
from functools import cache
from pathlib import Path

from linescan.core.events import Piece
from linescan.store.formats import upgrade
from linescan.store.query import bounded
from linescan.store.store import StoreWriter


class ScratchStore(StoreWriter):
    def __init__(self) -> None:
        self.path, self.damaged = Path("the temporary store"), set()
        self.db = sqlite3.connect("", check_same_thread=False)
        _empty().backup(self.db)

    def forget_all_but(self, piece: Piece | None) -> None:
        parts = piece.stretches if piece else ()
        kept = " OR ".join(["0", *["(stream = ? AND restart = ? AND stop >= ?)"] * len(parts)])
        values = [value for s in parts for value in (s.stream, s.restart, bounded(s.lines.start))]
        with self.transaction() as db:
            for table in ("latest", "legs"):
                db.execute(f"DELETE FROM {table} WHERE NOT ({kept})", values)
            for table in ("events", "pieces", "stretches", "crossings"):
                db.execute(f"DELETE FROM {table} WHERE id NOT IN (SELECT id FROM latest)")


@cache
def _empty() -> sqlite3.Connection:
    """Copying it is far quicker than making the tables again."""
    db = sqlite3.connect(":memory:", check_same_thread=False)
    upgrade(db, 0)
    return db
