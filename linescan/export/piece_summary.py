"""Gather every camera's view of one piece, and find the events that lie on a view."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from linescan.core.events import Defect, Event, Gap, Piece, Verdict
from linescan.core.piece import Stretch
from linescan.pieces.grading import graded
from linescan.pieces.ledger import identified
from linescan.pieces.stretches import stretch_of
from linescan.store.query import Query, Value
from linescan.store.view import StoreView

SAME_PASSAGE_DAYS = 1 / 24  # Between two cameras' pieces of one name, where no group joins them.
RUNNING = "it has not ended"
_LARGEST = 2**63 - 1
_WORST_FIRST: tuple[Verdict, ...] = ("hold", "unknown", "pass")


class PieceSummary(msgspec.Struct):
    """A piece as all cameras saw it. The verdict is the worst of theirs."""

    name: str | None
    verdict: Verdict
    reasons: list[str]
    views: list[Piece]
    incomplete: bool  # Retention has dropped some of its events.


def named(store: StoreView, name: str) -> list[Piece]:
    """The newest first."""
    sql = "SELECT seq FROM latest WHERE piece = ? AND type = 'piece' ORDER BY +time DESC, seq DESC"
    running = [piece for piece in running_views(store) if piece.piece == name]
    return running + store.selected(Piece, sql, [name])


def running_views(store: StoreView) -> list[Piece]:
    """Pieces that have not ended, under the ids that they will have."""
    views = []
    for piece in map(identified, store.running_pieces()):
        [measured] = graded([(piece, events_on(store, piece, Gap))])
        views.append(replace(measured, verdict="unknown", reasons=(RUNNING,)))
    return views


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
    is_pruned = any(store.has_dropped_from(v.camera, part) for v in views for part in v.stretches)
    return PieceSummary(piece.piece, verdict, list(dict.fromkeys(reasons)), views, is_pruned)


def touching(store: StoreView, view: Piece, stretch: Stretch) -> tuple[str, list[Value]]:
    """The end of a statement that selects the events that touch a stretch.

    The index is in order of their last lines, so the rest of the stream is searched, once, for
    those that reach beyond the stretch.
    """
    start, stop = (min(line, _LARGEST) for line in stretch.lines)
    stream: list[Value] = [view.camera, stretch.stream, stretch.restart]
    source = "FROM latest INDEXED BY by_line WHERE camera = ? AND stream = ? AND restart = ?"
    sql = f"SELECT max(+stop) {source} AND stop > ? AND start < ?"
    [(reach,)] = store.remembered(sql, *stream, stop, stop)
    sql = f"{source} AND stop BETWEEN ? AND ? AND start < ? AND max(stop, start + 1) > ?"
    return sql, [*stream, start, reach or stop, stop, start]


def events_on[Kind](
    store: StoreView, view: Piece, kind: type[Kind], most: int = 0
) -> Iterator[Kind]:
    """Not for defects. With `most`, about that many of each stretch, evenly spread."""
    for stretch in view.stretches:
        source, values = touching(store, view, stretch)
        sql = f"SELECT seq, type {source} AND type != 'defect' AND state != 'merged'"
        found = [seq for seq, tag in store.remembered(sql, *values) if tag == kind.__name__.lower()]
        yield from store.records(kind, found[:: len(found) // most + 1 if most else 1])


def events_of(store: StoreView, piece: PieceSummary) -> Iterator[Event]:
    """Those that begin on it or reach into it, and the views themselves."""
    for view in piece.views:
        for each in view.stretches:
            query = Query(camera=view.camera, stream=each.stream, restart=each.restart)
            for event in store.events(replace(query, lines=each.lines)):
                if not isinstance(event, Piece) and stretch_of(view, event):
                    yield event
    yield from piece.views


def piece_id_of(store: StoreView, defect: Defect) -> str | None:
    sql = "SELECT seq FROM latest WHERE piece IS ? AND type = 'piece' AND +camera = ?"
    near = f"{sql} ORDER BY +time > ?, abs(julianday(time) - julianday(?)) LIMIT 8"
    finished = store.selected(Piece, near, [defect.piece, defect.camera, *[defect.time] * 2])
    pieces = [*finished, *map(identified, store.running_pieces())]
    return next((p.id for p in pieces if p.camera == defect.camera and stretch_of(p, defect)), None)


def worst_defects(store: StoreView, views: Sequence[Piece], count: int) -> list[Defect]:
    """By area times score. A person's word makes a defect certain."""
    weight = "(stop - start) * (across_stop - across_start) * iif(review IS NULL, score, 1)"
    found = []
    for view in views:
        for stretch in view.stretches:
            source, values = touching(store, view, stretch)
            sql = f"SELECT {weight}, seq {source} AND counted ORDER BY 1 DESC LIMIT ?"
            found += store.rows(sql, [*values, count])
    return store.records(Defect, [seq for _, seq in sorted(found, reverse=True)[:count]])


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
