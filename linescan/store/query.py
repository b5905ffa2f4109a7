"""What can be asked of the store, and what it keeps of each event to answer with."""

from typing import Literal, get_args

import msgspec

from linescan.core.events import Defect, Event, Periodic
from linescan.core.geometry import Span
from linescan.pieces.counting import counts

TYPES: tuple[str, ...] = tuple(kind.__struct_config__.tag for kind in get_args(Event))
LARGEST = 2**63 - 1
RECORD = "e.seq, CAST(e.json AS BLOB), checksum"
# It began on the piece, or reaches into it. The name must be the first value.
ON_PIECE = "(piece = ?1 OR l.id IN (SELECT id FROM crossings WHERE piece = ?1))"

Value = str | float | None


class Query(msgspec.Struct, frozen=True, kw_only=True):
    """Filters look at an id's last revision."""

    id: str | None = None
    type: str | None = None
    state: str | None = None
    camera: str | None = None
    stream: str | None = None
    restart: int | None = None
    lines: Span | None = None  # That an event must touch.
    piece: str | None = None
    label: str | None = None
    min_score: float | None = None
    since: str | None = None  # As events write their times.
    until: str | None = None
    from_m: float | None = None  # Chainage or, without a track, metres from the head.
    to_m: float | None = None
    reviewed: bool = False
    after: int | None = None  # A `seq`.
    every_revision: bool = False
    order: Literal["logged", "newest"] = "logged"
    limit: int = -1

    def sql(self) -> tuple[str, list[Value]]:
        """Select each `RECORD`. A plus keeps SQLite from an index that would narrow nothing."""
        log = "e" if self.every_revision else "l"
        given = {
            ON_PIECE: self.piece,
            "l.id = ?": self.id,
            f"{'+' * (self.type == 'defect' and not self._is_timed)}type = ?": self.type,
            "state = ?": self.state,
            f"{'+' * (self.stream is None)}camera = ?": self.camera,
            "stream = ?": self.stream,
            "restart = ?": self.restart,
            "stop >= ?": self.lines and bounded(self.lines.start),
            "start <= ?": self.lines and bounded(self.lines.stop),
            f"{'+' * self._is_narrow}class = ?": self.label,
            "score >= ?": self.min_score,
            "time >= ?": self.since,
            "time < ?": self.until,
            "position_m >= ?": self.from_m,
            "position_m <= ?": self.to_m,
            f"{log}.seq > ?": self.after,
        }
        conditions = {test: value for test, value in given.items() if value is not None}
        tests = [*conditions] or ["1"]
        if self.reviewed:
            tests.append("review IS NOT NULL")
        if self._is_timed and self.type is None:
            tests.append(f"type IN {TYPES}")
        is_ranged = any(test.endswith((">= ?", "<= ?", "< ?", "NULL")) for test in tests)
        order = f"{'+' * (is_ranged and self.after is None)}{log}.seq"
        if self.order == "newest":
            order = "time DESC, l.seq DESC"
        tables = "latest l CROSS JOIN events e USING (seq)"
        if self.every_revision:
            tables = "events e CROSS JOIN latest l USING (id)"
        sql = f"SELECT {RECORD} FROM {tables} WHERE {' AND '.join(tests)} ORDER BY {order}"
        return f"{sql} LIMIT ?", [*conditions.values(), self.limit]

    @property
    def _is_narrow(self) -> bool:
        others = (self.piece, self.min_score, self.from_m, self.to_m)
        return self._is_timed or any(value is not None for value in others)

    @property
    def _is_timed(self) -> bool:
        return self.since is not None or self.until is not None


def bounded(line: int) -> int:
    """Lines can pass what SQLite's integers hold. The JSON has them whole."""
    return min(line, LARGEST)


def searchable(event: Event) -> tuple[Value, ...]:
    """The columns of the table `latest`, after `seq`."""
    label = event.label if isinstance(event, Periodic) else None
    own: tuple[Value, ...] = (label, *[None] * 8)
    if isinstance(event, Defect):
        own = (
            event.final_label,
            event.score,
            event.from_head_m if event.chainage_m is None else event.chainage_m,
            *(event.across_mm or event.columns),
            counts(event),
            len(event.detectors) >= 2,
            event.review.decision if event.review else None,
            event.same_as,
        )
    start, stop = map(bounded, event.lines)
    place = (event.camera, event.stream, event.restart, start, stop)
    return event.id, event.type, event.state, *place, event.piece, event.time, *own
