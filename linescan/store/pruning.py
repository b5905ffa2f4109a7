"""Delete a store's oldest pictures and events, a few at a time. Reviewed defects stay."""

import math

from linescan.store.store import Store

STEP = 500  # Records.
CHECKPOINT_SECONDS = 600
REMEMBERED_STREAMS = 100_000

_SPARED = "review IS NOT NULL OR state = 'open'"
_DROPPABLE = f"FROM latest WHERE seq > :after AND seq <= :through AND NOT ({_SPARED})"
_PRUNED = (
    "INSERT INTO pruned SELECT camera, stream, restart, max(stop) {} GROUP BY 1, 2, 3"
    " ON CONFLICT DO UPDATE SET stop = max(stop, excluded.stop)"
)


class Pruning:
    def __init__(self, store: Store) -> None:
        self._store = store

    def size(self) -> int:
        """Without free pages, which later events will fill."""
        with self._store.transaction() as db:
            sql = "SELECT (page_count - freelist_count) * page_size"
            sql += " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            return int(db.execute(sql).fetchone()[0])

    def checkpoint(self, age: float, wall: float) -> None:
        """Note how far the log had got by now."""
        with self._store.transaction() as db:
            sql = "REPLACE INTO ages SELECT ?, ?, ?, coalesce(max(seq), 0) FROM events"
            db.execute(sql, (age // CHECKPOINT_SECONDS, age, wall))

    def last_checkpoint(self) -> tuple[float, float] | None:
        with self._store.transaction() as db:
            row = db.execute("SELECT age, wall FROM ages ORDER BY slot DESC").fetchone()
        return row and (row[0], row[1])

    def reached_by(self, age: float) -> tuple[int, float]:
        """The last `seq` that is surely that old, and what the clock said then."""
        with self._store.transaction() as db:
            sql = "SELECT seq, wall FROM ages WHERE slot <= ? AND age <= ? ORDER BY slot DESC"
            row = db.execute(sql, (max(age, -1) // CHECKPOINT_SECONDS, age)).fetchone()
        return (row[0], row[1]) if row else (0, 0)

    def drop_pictures(self, through: float) -> int | None:
        """None means that there is no more to do, up to that `seq`."""
        with self._store.transaction() as db:
            if (span := self._next_step("pictures", through)) is None:
                return None
            return db.execute(
                f"DELETE FROM pictures WHERE id IN (SELECT id {_DROPPABLE})", span
            ).rowcount

    def drop_events(self, through: float) -> int | None:
        with self._store.transaction() as db:
            if (span := self._next_step("events", through)) is None:
                return 0 if through == math.inf and self._drop_legs(through, STEP) else None
            self._drop_legs(span["through"])
            # A piece that has lost events must never be judged again as if it had had none.
            db.execute(_PRUNED.format(f"{_DROPPABLE} AND type NOT IN ('piece', 'surface')"), span)
            for table in ("pictures", "pieces", "stretches", "crossings"):
                db.execute(f"DELETE FROM {table} WHERE id IN (SELECT id {_DROPPABLE})", span)
            db.execute(f"DELETE {_DROPPABLE}", span)
            dropped = db.execute(
                "DELETE FROM events WHERE seq > :after AND seq <= :through"
                " AND NOT EXISTS (SELECT 1 FROM latest WHERE latest.seq = events.seq)",
                span,
            ).rowcount
            for table in ("marks", "pruned"):
                newest = f"(SELECT max(rowid) FROM {table})"
                db.execute(f"DELETE FROM {table} WHERE rowid < {newest} - ?", [REMEMBERED_STREAMS])
            oldest = "SELECT min(wall) FROM ages WHERE seq > :after"
            db.execute(f"DELETE FROM fixes WHERE unixepoch(time) < ({oldest}) - 86400", span)
        return dropped

    def _drop_legs(self, before: float, most: int = 20 * STEP) -> int:
        """Without its empty lines, or those in doubt, a piece that is named late could pass."""
        oldest = "SELECT rowid, seq FROM legs ORDER BY rowid LIMIT :most"
        legs = f"FROM legs WHERE rowid IN (SELECT rowid FROM ({oldest}) WHERE seq < :before)"
        values = {"before": before, "most": most}
        needed = f"{legs} AND kind NOT IN ('travel', 'resting')"
        self._store.db.execute(_PRUNED.format(needed), values)
        return self._store.db.execute(f"DELETE {legs}", values).rowcount

    def _next_step(self, what: str, through: float) -> dict[str, int] | None:
        db, sql = self._store.db, "SELECT coalesce(max(seq), 0) FROM dropped WHERE what = ?"
        [(after,)] = db.execute(sql, [what])
        sql = "SELECT max(seq) FROM (SELECT seq FROM events WHERE seq > ? AND seq <= ? LIMIT ?)"
        if (last := db.execute(sql, (after, through, STEP)).fetchone()[0]) is None:
            return None
        db.execute("REPLACE INTO dropped VALUES (?, ?)", (what, last))
        return {"after": after, "through": last}
