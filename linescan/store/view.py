"""What people ask of the store. The heavy work stays inside SQLite, and so off the GIL."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from linescan.core.errors import InputError
from linescan.core.events import Defect, Event, Piece
from linescan.store.query import Query, Value
from linescan.store.store import OpenPiece, StoreReader

Standing = Literal["unreviewed", "reviewed", "confirmed", "rejected", "reclassified"]
Order = Literal["newest", "least_certain", "most_certain"]

_ORDERS: dict[Order, tuple[str, str]] = {
    "newest": ("time", "DESC"),
    "least_certain": ("score", "ASC"),
    "most_certain": ("score", "DESC"),
}
# One step of the index for each class, rather than one for each event.
_CLASSES = """
WITH RECURSIVE found(name) AS (
    SELECT min(class) FROM latest WHERE class IS NOT NULL
    UNION ALL
    SELECT (SELECT min(class) FROM latest WHERE class > name) FROM found WHERE name IS NOT NULL
) SELECT name FROM found WHERE name IS NOT NULL
"""


class Page[Item](msgspec.Struct):
    """`next` is the cursor of the following page, or null on the last."""

    items: list[Item]
    next: str | None


class LogPage(msgspec.Struct):
    """`next` is the following request's `after`. `dropped` says that some before it are gone."""

    events: list[Event]
    next: int
    more: bool
    dropped: bool


class DefectFilter(msgspec.Struct, frozen=True):
    piece: str | None = None
    camera: str | None = None
    label: str | None = None
    standing: Standing | None = None
    disagreed: bool = False
    order: Order = "newest"


class StoreView(StoreReader):
    """Sees the store as it was when opened, so open one for each question."""

    def __init__(self, state_dir: Path) -> None:
        super().__init__(state_dir)
        self.db.execute("BEGIN")
        self._answers: dict[object, list[Any]] = {}

    def rows(self, sql: str, values: Sequence[Value] = ()) -> list[Any]:
        with self._failing_to("read"):
            return self.db.execute(sql, values).fetchall()

    def remembered(self, sql: str, *values: Value) -> list[Any]:
        if (sql, values) not in self._answers:
            self._answers[sql, values] = self.rows(sql, values)
        return self._answers[sql, values]

    def records[Item](self, kind: type[Item], seqs: Sequence[int]) -> list[Item]:
        sql = "SELECT seq, events.json FROM json_each(?) CROSS JOIN events ON seq = value"
        decode: Callable[[str], Any] = msgspec.json.Decoder(kind).decode
        with self._failing_to("read"):
            rows = self.rows(sql, [msgspec.json.encode(seqs).decode()])
            return [msgspec.structs.replace(decode(text), seq=seq) for seq, text in rows]

    def selected[Item](
        self, kind: type[Item], sql: str, values: Sequence[Value] = ()
    ) -> list[Item]:
        """The records whose `seq` the statement selects, in its order."""
        return self.records(kind, [seq for (seq,) in self.rows(sql, values)])

    def event(self, event_id: str) -> Event | None:
        return next(iter(list(self.events(Query(id=event_id)))), None)

    def classes(self) -> list[str]:
        return [name for (name,) in self.rows(_CLASSES)]

    def cameras(self) -> list[str]:
        return [name for (name,) in self.rows("SELECT camera FROM open_pieces ORDER BY camera")]

    def running_pieces(self) -> list[Piece]:
        rows = self.rows("SELECT json FROM open_pieces ORDER BY camera")
        found = (msgspec.json.decode(text, type=OpenPiece | None) for (text,) in rows)
        return [each.piece for each in found if each and each.piece.state == "open"]

    def log(self, after: int, limit: int) -> LogPage:
        """`seq` never skips a number, so a hole is a record that has been dropped."""
        [(end,)] = self.rows(
            "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'"
        )
        if after > end:
            raise InputError(f"the log ends at {end}, so that cursor is from another store")
        sql = "SELECT seq FROM events WHERE seq > ? ORDER BY seq LIMIT ?"
        events: list[Event] = self.selected(Event, sql, [after, limit])  # type: ignore[arg-type]
        reached = events[-1].seq or 0 if len(events) == limit else end
        return LogPage(events, reached, reached < end, reached - after > len(events))

    def defects(self, wanted: DefectFilter, cursor: str | None, limit: int) -> Page[Defect]:
        key, direction = _ORDERS[wanted.order]
        given = {
            "piece = ?": wanted.piece,
            "+camera = ?": wanted.camera,
            "+class = ?": wanted.label,
        }
        values: list[Value] = [value for value in given.values() if value is not None]
        tests = [test for test, value in given.items() if value is not None]
        tests += ["state != 'merged'", "NOT agreed" if wanted.disagreed else "1"]
        tests.append(_standing(wanted.standing))
        # The order's own index gives the first rows at once, but is slow to find that few match.
        is_few = wanted.piece is not None or wanted.standing not in (None, "unreviewed")
        if is_few or (key == "score" and values):
            key = f"+{key}"
        # Either says that it is a defect, and lets SQLite use one of the two indexes.
        tests.append(
            "type = 'defect'" if key == "time" else f"{'+' * (key != 'score')}score IS NOT NULL"
        )
        return self._page(Defect, tests, values, key, direction, cursor, limit)

    def pieces(
        self, name: str | None, verdict: str | None, cursor: str | None, limit: int
    ) -> Page[Piece]:
        tests, values = ["type = 'piece'"], list[Value]()
        if name:
            tests.append("instr(lower(piece), lower(?))")
            values.append(name)
        if verdict:
            tests.append(
                "(SELECT json_extract(json, '$.verdict') FROM events WHERE seq = l.seq) = ?"
            )
            values.append(verdict)
        return self._page(Piece, tests, values, "time", "DESC", cursor, limit)

    def _page[Item](
        self,
        kind: type[Item],
        tests: list[str],
        values: list[Value],
        key: str,
        direction: str,
        cursor: str | None,
        limit: int,
    ) -> Page[Item]:
        """The cursor is the last item's id. Reviews do not move it, as they would an offset."""
        if cursor:
            place = self.rows(f"SELECT {key}, id FROM latest WHERE id = ?", [cursor])
            if not place:
                raise InputError("that cursor is unknown; begin again without it")
            tests = [*tests, f"({key}, +id) {'<' if direction == 'DESC' else '>'} (?, ?)"]
            values = [*values, *place[0]]
        order = f"{key} {direction}, +id {direction}"
        sql = f"SELECT seq FROM latest l WHERE {' AND '.join(tests)} ORDER BY {order} LIMIT ?"
        items: list[Any] = self.selected(kind, sql, [*values, limit + 1])
        return Page(items[:limit], items[limit - 1].id if len(items) > limit else None)


def _standing(standing: Standing | None) -> str:
    tests = {None: "1", "unreviewed": "review IS NULL", "reviewed": "review IS NOT NULL"}
    return tests.get(standing, f"review = '{standing}'")
