"""What people ask of the store. The heavy work stays inside SQLite, and so off the GIL."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from linescan.core.errors import InputError
from linescan.core.events import Defect, Periodic, Piece, Storm
from linescan.pieces.placing import seen_from
from linescan.store.query import ON_PIECE, Value
from linescan.store.reader import StoreReader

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

    def remembered(self, sql: str, *values: Value) -> list[Any]:
        if (sql, values) not in self._answers:
            self._answers[sql, values] = self.rows(sql, values)
        return self._answers[sql, values]

    def classes(self) -> list[str]:
        return [name for (name,) in self.rows(_CLASSES)]

    def cameras(self) -> list[str]:
        return [name for (name,) in self.rows("SELECT camera FROM open_pieces ORDER BY camera")]

    def open_alarms(self) -> list[Periodic | Storm]:
        sql = "SELECT seq FROM latest INDEXED BY still_open WHERE state = 'open' AND type = ?"
        return [*self.selected(Periodic, sql, ["periodic"]), *self.selected(Storm, sql, ["storm"])]

    def fixes(self, since: str, until: str) -> list[tuple[float, float]]:
        sql = "SELECT latitude, longitude FROM fixes WHERE time BETWEEN ? AND ?"
        return self.rows(sql, [since, until])

    def defects(self, wanted: DefectFilter, cursor: str | None, limit: int) -> Page[Defect]:
        key, direction = _ORDERS[wanted.order]
        given = {
            ON_PIECE: wanted.piece,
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
        page = self._page(Defect, "latest l", tests, values, key, direction, cursor, limit)
        if wanted.piece is not None:
            page.items = [seen_from(defect, wanted.piece) for defect in page.items]
        return page

    def pieces(
        self, name: str | None, verdict: str | None, cursor: str | None, limit: int
    ) -> Page[Piece]:
        tables, tests, values = "pieces CROSS JOIN latest l USING (id)", ["1"], list[Value]()
        if name:
            tests.append("instr(lower(piece), lower(?))")
            values.append(name)
        if verdict:
            tests.append(
                "(SELECT json ->> 'verdict' FROM events WHERE seq = l.seq AND json_valid(json)) = ?"
            )
            values.append(verdict)
        return self._page(Piece, tables, tests, values, "number", "DESC", cursor, limit)

    def _page[Item](
        self,
        kind: type[Item],
        tables: str,
        tests: list[str],
        values: list[Value],
        key: str,
        direction: str,
        cursor: str | None,
        limit: int,
    ) -> Page[Item]:
        """The cursor is the last item's id. Reviews do not move it, as they would an offset."""
        if cursor:
            place = self.rows(f"SELECT {key}, id FROM {tables} WHERE id = ?", [cursor])
            if not place:
                raise InputError("that cursor is unknown; begin again without it")
            tests = [*tests, f"({key}, +id) {'<' if direction == 'DESC' else '>'} (?, ?)"]
            values = [*values, *place[0]]
        order = f"{key} {direction}, +id {direction}"
        sql = f"SELECT seq, id FROM {tables} WHERE {' AND '.join(tests)} ORDER BY {order} LIMIT ?"
        found = self.rows(sql, [*values, limit + 1])
        items = self.records(kind, [seq for seq, _ in found[:limit]])
        return Page(items, found[limit - 1][1] if len(found) > limit else None)


def _standing(standing: Standing | None) -> str:
    tests = {None: "1", "unreviewed": "review IS NULL", "reviewed": "review IS NOT NULL"}
    return tests.get(standing, f"review = '{standing}'")
