"""Find every camera's view of one piece, and the events that lie on a view."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from linescan.core.errors import DamagedRecordError
from linescan.core.events import Defect, Event, Gap, Piece, Verdict
from linescan.core.geometry import Span
from linescan.core.piece import Stretch
from linescan.pieces.doubts import doubted, sentence
from linescan.pieces.grading import Grading
from linescan.pieces.placing import placed, seen_from
from linescan.pieces.stretches import key_of, stretch_of
from linescan.store.query import Query, Value, bounded
from linescan.store.view import StoreView

SAME_PASSAGE_DAYS = 1 / 24  # Between two cameras' pieces of one name, where no group joins them.
_WORST_FIRST: tuple[Verdict, ...] = ("hold", "unknown", "pass")


class PieceSummary(msgspec.Struct):
    """A piece as all cameras saw it. The verdict is the worst of theirs."""

    name: str | None
    verdict: Verdict
    reasons: list[str]
    views: list[Piece]
    incomplete: bool  # Retention has dropped some of its events.


class DefectColumns(NamedTuple):
    """The defects on a stretch, as arrays."""

    labels: list[str | None]  # None where one does not count.
    seq: NDArray[np.int64]
    first_line: NDArray[np.int64]  # From the stretch's. It is negative if it began before.
    lines: NDArray[np.int64]  # On the stretch.
    position_m: NDArray[np.float64]
    across: NDArray[np.float64]  # [2, defects]


def named(store: StoreView, name: str) -> list[Piece]:
    """The latest first."""
    running = [piece for piece in running_views(store) if piece.piece == name]
    return running + store.pieces_named(None, name, most=-1)


def running_views(store: StoreView) -> list[Piece]:
    """Pieces that have no verdict yet. Their defects are not counted until they do."""
    pieces = [piece for piece in store.unjudged() if store.event(piece.id) is None]
    for camera in store.cameras():
        with suppress(DamagedRecordError):
            if (saved := store.saved_piece(camera)) and saved.piece.state == "open":
                pieces.append(saved.piece)
    return [_measured(store, piece) for piece in pieces]


def piece_summary(store: StoreView, piece_id: str) -> PieceSummary | None:
    running = running_views(store)
    piece = next((each for each in running if each.id == piece_id), store.event(piece_id))
    if not isinstance(piece, Piece):
        return None
    others = [*map(store.event, piece.partners.values()), *_namesakes(store, piece, running)]
    by_camera = {
        view.camera: view for view in reversed([piece, *others]) if isinstance(view, Piece)
    }
    views = [by_camera[camera] for camera in sorted(by_camera)]
    verdict = min((view.verdict for view in views), key=_WORST_FIRST.index)
    reasons = [
        reason if len(views) == 1 or view.setup.partners else f"camera {view.camera}: {reason}"
        for view in views
        for reason in view.reasons
    ]
    is_pruned = any(
        store.is_pruned(key_of(view.camera, each), each.lines)
        for view in views
        for each in view.stretches
    )
    return PieceSummary(piece.piece, verdict, list(dict.fromkeys(reasons)), views, is_pruned)


def events_on[Kind](
    store: StoreView, view: Piece, kind: type[Kind], most: int = 0
) -> Iterator[Kind]:
    """Not for defects. With `most`, about that many of each stretch, evenly spread."""
    for stretch in view.stretches:
        source, values = _touching(store, view, stretch)
        sql = f"SELECT seq, type {source} AND type != 'defect' AND state != 'merged'"
        found = [seq for seq, tag in store.remembered(sql, *values) if tag == kind.__name__.lower()]
        yield from store.records(kind, found[:: len(found) // most + 1 if most else 1])


def events_of(store: StoreView, piece: PieceSummary) -> Iterator[Event]:
    """Those that begin on it or reach into it, each in its place there; and the views."""
    for view in piece.views:
        for each in view.stretches:
            query = Query(camera=view.camera, stream=each.stream, restart=each.restart)
            for event in store.events(replace(query, lines=each.lines)):
                if not isinstance(event, Piece) and stretch_of(view, event) == each:
                    yield _on(event, view, each)
    yield from piece.views


def defect_columns(store: StoreView, view: Piece, stretch: Stretch) -> DefectColumns:
    """SQLite writes whole numbers far faster than fractions, so these travel as thousandths."""
    source, values = _touching(store, view, stretch)
    first, last = map(bounded, stretch.lines)
    fractions = ("coalesce(position_m, 0)", "across_start", "across_stop")
    columns = (
        *("iif(counted, class, NULL)", "seq", f"start - {first}"),
        f"min(stop, {last}) - max(start, {first})",
        *(f"CAST(1000 * {each} AS INT)" for each in fractions),
    )
    lists = ", ".join(f"json_group_array({column})" for column in columns)
    sql = f"SELECT {lists} {source} AND type = 'defect' AND state != 'merged'"
    [(labels, *texts)] = store.rows(sql, values)
    numbers: Any = np.array([np.fromstring(text[1:-1], np.int64, sep=",") for text in texts])
    seq, starts, lines = numbers[:3]
    return DefectColumns(
        msgspec.json.decode(labels), seq, starts, lines, numbers[3] / 1000, numbers[4:] / 1000
    )


def piece_id_of(store: StoreView, defect: Defect) -> str | None:
    """Of the piece where it begins."""
    first = replace(defect, lines=Span(defect.lines.start, defect.lines.start + 1))
    pieces = [*store.pieces_at(defect.camera, defect.stream, first.lines), *running_views(store)]
    return next((p.id for p in pieces if p.camera == defect.camera and stretch_of(p, first)), None)


def worst_defects(store: StoreView, views: Sequence[Piece], count: int) -> list[Defect]:
    """By area times score. A person's word makes a defect certain."""
    weight = "(stop - start) * (across_stop - across_start) * iif(review IS NULL, score, 1)"
    found: list[tuple[float, int, Piece, Stretch]] = []
    for view in views:
        for stretch in view.stretches:
            source, values = _touching(store, view, stretch)
            sql = f"SELECT {weight}, seq {source} AND counted ORDER BY 1 DESC LIMIT ?"
            found += [(size, seq, view, stretch) for size, seq in store.rows(sql, [*values, count])]
    found.sort(key=lambda each: each[:2], reverse=True)
    places = {seq: (view, stretch) for _, seq, view, stretch in found[:count]}
    return [_on(defect, *places[defect.seq or 0]) for defect in store.records(Defect, [*places])]


def _on[Kind: Event](event: Kind, view: Piece, stretch: Stretch) -> Kind:
    if event.lines.start >= stretch.lines.start:
        return event
    # Store format 1 kept no place on a later piece.
    return seen_from(event, view.piece) if event.also_on else placed(event, [view])


def _measured(store: StoreView, piece: Piece) -> Piece:
    grading = Grading([doubted(piece, "running")])
    sql = "SELECT seq FROM latest WHERE camera = ? AND stream = ? AND restart = ? AND stop >= ?"
    for stretch in piece.stretches:
        values: list[Value] = [*key_of(piece.camera, stretch), bounded(stretch.lines.start)]
        for gap in store.selected(Gap, f"{sql} AND type = 'gap'", values):
            if gap.state == "open":  # It is reported again only when it has doubled.
                gap = replace(gap, lines=Span(gap.lines.start, stretch.lines.stop))
            grading.add(gap, stretch)
    [measured], _ = grading.finish()
    return replace(measured, reasons=(sentence("running"),))


def _touching(store: StoreView, view: Piece, stretch: Stretch) -> tuple[str, list[Value]]:
    """The end of a statement that selects the events that touch a stretch.

    The index is in order of their last lines, so the rest of the stream is searched, once, for
    those that reach beyond the stretch.
    """
    start, stop = map(bounded, stretch.lines)
    stream = key_of(view.camera, stretch)
    source = "FROM latest INDEXED BY by_line WHERE camera = ? AND stream = ? AND restart = ?"
    sql = f"SELECT max(+stop) {source} AND stop > ? AND start < ?"
    [(reach,)] = store.remembered(sql, *stream, stop, stop)
    sql = f"{source} AND stop BETWEEN ? AND ? AND start < ? AND max(stop, start + 1) > ?"
    return sql, [*stream, start, reach or stop, stop, start]


def _namesakes(store: StoreView, piece: Piece, running: list[Piece]) -> list[Piece]:
    """Other pieces of the name that passed at about the same time, the nearest first."""
    if piece.piece is None:
        return []
    apart = "abs(julianday(time) - julianday(?))"
    sql = f"SELECT seq FROM latest WHERE piece = ? AND type = 'piece' AND {apart} < ?"
    values = [piece.piece, piece.time, SAME_PASSAGE_DAYS, piece.time]
    finished = store.selected(Piece, f"{sql} ORDER BY {apart}", values)
    running = [each for each in running if each.piece == piece.piece]
    return running + finished if piece.state == "open" else finished + running
