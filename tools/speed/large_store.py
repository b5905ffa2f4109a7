"""A store of a million made-up defects: a coil of 200,000, and then 800 coils of 1,000."""

import numpy as np

from linescan.core.events import SCHEMA, Gap, Piece
from linescan.core.geometry import Span
from linescan.core.piece import Setup, Stretch
from linescan.core.rules import ANY_DEFECT
from linescan.core.times import timestamp
from linescan.export.pictures import to_png
from linescan.pieces.history import Changes
from linescan.store.store import Store

DEFECTS, LARGE, SMALL = 1_000_000, 200_000, 1000
LINES_APART = 150  # At 0.5 mm a line, the large coil is 15 km long.
START_SECONDS = 1_800_000_000
COMMON = {"schema": SCHEMA, "revision": 0, "state": "closed", "camera": "top", "stream": "s"}

_ROWS = f"""
WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {DEFECTS}),
drawn AS (
    SELECT n, n * 2654435761 % 1000003 AS a, n * n % 999983 AS b, n * {LINES_APART} AS start,
        iif(n < {LARGE}, 0, n / {SMALL} * {SMALL}) AS first FROM numbers
)
INSERT INTO latest SELECT
    n + 1, printf('%08x%016x', a, n), 'defect', 'closed', 'top', 's', 0, start, start + 8 + a % 60,
    'coil-' || first, strftime('%Y-%m-%dT%H:%M:%f000Z', {START_SECONDS} + n / 100.0, 'unixepoch'),
    CASE WHEN b % 97 = 0 THEN 'scratch' WHEN b % 7 = 0 THEN 'patches' ELSE 'inclusion' END,
    0.5 + b % 5000 / 10000.0, (n - first) * {LINES_APART} / 2000.0,
    b % 1900 / 2.0, b % 1900 / 2.0 + 4 + a % 9, 1, a % 10 > 0, NULL, NULL
FROM drawn
"""
_LOG = """
INSERT INTO events SELECT seq, id, printf(
    '{"type":"defect","schema":1,"id":"%s","revision":0,"state":"closed","camera":"top",' ||
    '"stream":"s","piece":"%s","lines":[%d,%d],"time":"%s","along_mm":[%.1f,%.1f],' ||
    '"columns":[%d,%d],"class":"%s","score":%.4f,"detectors":["cnn"%s],"model":"made@0",' ||
    '"across_mm":[%.1f,%.1f],"size_mm":[%.1f,%.1f],"from_head_m":%.4f,"from_edge_mm":%.1f}',
    id, piece, start, stop, time, start / 2.0, stop / 2.0, 2 * across_start, 2 * across_stop,
    class, score, iif(agreed, ',"threshold"', ''), across_start, across_stop,
    (stop - start) / 2.0, across_stop - across_start, position_m, across_start
), NULL FROM latest
"""


def build(folder):
    with Store(folder) as store:
        db = store.db
        db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -200000")
        sql = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"
        indexes = dict(db.execute(sql))
        drops = [f"DROP INDEX {name}" for name in indexes]
        db.executescript(";".join(["BEGIN", *drops, _ROWS, _LOG, *indexes.values(), "COMMIT"]))
        noise = np.random.default_rng(0).integers(100, 130, (1, 80, 64), np.uint8)
        # Only those that a view will ask for: the largest, the least certain and the newest.
        shown = "(stop - start > 64 AND across_stop - across_start = 12) OR score = 0.5 OR seq > ?"
        sql = f"INSERT INTO pictures SELECT id, ? FROM latest WHERE {shown}"
        db.execute(sql, [to_png(noise, ("grey",)), DEFECTS - 200])
        db.commit()
    with Store(folder) as store:
        coils = [(0, LARGE), *((first, SMALL) for first in range(LARGE, DEFECTS, SMALL))]
        store.append(Changes([*map(_gap, range(1, 20)), *(_piece(*coil) for coil in coils)]))


def _gap(number):
    lines = Span(number * 1_500_000, number * 1_500_000 + 20)
    along = lines.start / 2, lines.stop / 2
    own = {"id": f"gap-{number}", "piece": "coil-0", "reason": "lost"}
    return Gap(**COMMON, **own, lines=lines, along_mm=along)


def _piece(first, count):
    lines = Span(first * LINES_APART, (first + count) * LINES_APART)
    return Piece(
        **COMMON,
        id=f"piece-{first}",
        piece=f"coil-{first}",
        lines=lines,
        time=timestamp(START_SECONDS * 10**9 + first * 10**7),
        verdict="hold",
        reasons=(f"any defect: {count:,} found, 0 allowed",),
        coverage=1,
        line_counts={"inspected": lines.length},
        counts={"inclusion": count},
        length_m=lines.length / 2000,
        stretches=(Stretch(stream="s", lines=lines, ends_mm=(lines.start / 2, lines.stop / 2)),),
        setup=Setup(
            models=("made@0",),
            threshold=0.5,
            decide="cnn",
            mm_per_line=0.5,
            mm_per_column=0.5,
            rules=ANY_DEFECT,
        ),
    )
