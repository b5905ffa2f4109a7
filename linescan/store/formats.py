"""Make a store, bring an older one up to date, or read one as it is.

Stored events are never rewritten. A piece is brought up to date when it is next judged.
"""

import sqlite3
from pathlib import Path

from msgspec.structs import replace

from linescan.core.events import Piece, event_id
from linescan.core.piece import Doubt, Stretch

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"lscn")

_PIECES = "FROM main.latest l JOIN main.events e USING (seq)"
_STRETCHES = f"{_PIECES}, json_each(iif(json_valid(e.json), e.json, '{{}}'), '$.stretches') s"
_IDLE = " UNION ALL ".join(
    f"""SELECT l.camera, s.value ->> 'stream' stream, coalesce(s.value ->> 'restart', 0) restart,
        '{kind}' kind, i.value ->> 0 start, i.value ->> 1 stop, 0 start_mm, 0 stop_mm, l.seq
        {_STRETCHES}, json_each(s.value, '$.{key}') i WHERE l.type = 'piece'"""
    for kind, key in (("resting", "idle"), ("empty", "empty"))
)
# What format 2's tables hold, in terms of format 1's.
_DERIVED = {
    "pieces": """SELECT row_number() OVER (ORDER BY time, seq) number, id, camera
        FROM main.latest WHERE type = 'piece'""",
    "stretches": f"""SELECT l.id, l.camera, s.value ->> 'stream' stream,
        s.value ->> '$.lines[0]' start, s.value ->> '$.lines[1]' stop
        {_STRETCHES} WHERE l.type = 'piece'""",
    "legs": _IDLE,
    "crossings": "SELECT NULL id, NULL piece WHERE 0",
    "unjudged": "SELECT NULL id, NULL json WHERE 0",
}
_SIGHTINGS = """UPDATE latest SET same_as = (
    SELECT json ->> 'same_as' FROM events WHERE events.seq = latest.seq AND json_valid(json)
) WHERE counted = 0"""

_FORMAT_1_DOUBTS: dict[str, Doubt] = {
    "inspection stopped before the piece ended": "cut_short",
    "the sender restarted, and an unknown length was not inspected": "interrupted",
    "lines were lost where it began, and some may be its own": "lost_before",
    "it was named too late to be scored by its own recipe": "wrong_recipe",
    "the store failed before it had all of this piece": "store_failed",
    "retention has dropped some of its events": "pruned",
    "it was held before that": "held_before",
}


def upgrade(db: sqlite3.Connection, version: int) -> None:
    """From nothing, which is version 0, or from format 1: all of it or none."""
    steps = [Path(__file__).with_name(f"format{n}.sql").read_text() for n in (1, 2)[version:]]
    steps += [f"REPLACE INTO {table} {rows};" for table, rows in _DERIVED.items()]
    header = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}"
    with db:
        db.executescript(f"BEGIN IMMEDIATE; {'\n'.join(steps)} {_SIGHTINGS}; {header};")


def view_as_current(db: sqlite3.Connection) -> None:
    """Let a reader see format 1 as if it had been upgraded, and write nothing to it."""
    views = _DERIVED | {"events": "SELECT *, NULL checksum FROM main.events"}
    for table, rows in views.items():
        db.execute(f"CREATE TEMP VIEW {table} AS {rows}")


def current(piece: Piece) -> Piece:
    """A piece as the state machine needs it, whichever format it was stored in."""
    first = piece.stretches[0]
    own = event_id(piece.camera, first.stream, first.restart, "piece", first.lines.start)
    return replace(
        piece,
        id=piece.id or own,
        stretches=tuple(map(_counted, piece.stretches)),
        doubts=tuple(_FORMAT_1_DOUBTS.get(doubt, doubt) for doubt in piece.doubts),
    )


def _counted(stretch: Stretch) -> Stretch:
    if not (stretch.idle or stretch.empty):
        return stretch
    resting, empty = (sum(span.length for span in each) for each in (stretch.idle, stretch.empty))
    return replace(stretch, resting_lines=resting, empty_lines=empty, idle=(), empty=())
