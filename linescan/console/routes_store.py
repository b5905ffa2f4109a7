"""The JSON API's routes that read the store. See docs/api.md.

Each runs on a worker thread, so that the loop stays free for /metrics and the probes.
"""

import io
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from threading import BoundedSemaphore
from typing import IO, Annotated, Literal
from urllib.parse import quote

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from linescan.console.handle import DaemonHandle
from linescan.console.msgspec_routes import described, reply
from linescan.core.errors import InputError
from linescan.core.events import Defect, Event, Piece, Verdict
from linescan.core.times import time_text
from linescan.export.defect_map import DefectMap, defect_map
from linescan.export.events import write_events
from linescan.export.report import file_name, report
from linescan.export.thumbnail import Light, is_in_colour, thumbnail
from linescan.store import query
from linescan.store.pieces import (
    PieceSummary,
    events_of,
    piece_id_of,
    piece_summary,
    running_views,
)
from linescan.store.reader import LogPage
from linescan.store.view import DefectFilter, Order, Page, Standing, StoreView

HEAVY_AT_ONCE, PATIENCE_SECONDS = 2, 30

Limit = Annotated[int, Query(ge=1, le=1000)]
Seq = Annotated[int, Query(ge=0, le=2**63 - 1)]
Label = Annotated[str | None, Query(alias="class")]
Style = Annotated[Literal["csv", "jsonl", "geojson"], Query(alias="format")]
Kind = Annotated[
    Literal["defect", "gap", "piece", "periodic", "storm", "surface"] | None, Query(alias="type")
]

_MEDIA = {"csv": "text/csv", "jsonl": "application/jsonl", "geojson": "application/geo+json"}
_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Choices(msgspec.Struct):
    """What the store holds, to filter by, and the user's code for each class."""

    cameras: list[str]
    classes: list[str]
    codes: Mapping[str, str]


class DefectDetail(msgspec.Struct):
    """`picture` says what kind is stored."""

    defect: Defect
    picture: Literal["grey", "colour"] | None
    piece_id: str | None


def store_routes(state_dir: Path, daemon: DaemonHandle) -> APIRouter:
    router = APIRouter(prefix="/api")
    turns = BoundedSemaphore(HEAVY_AT_ONCE)

    @contextmanager
    def in_turn() -> Iterator[StoreView]:
        """However many ask for something large, inspection keeps its share of the machine."""
        if not turns.acquire(timeout=PATIENCE_SECONDS):
            raise HTTPException(503, "other maps and exports are being made; try again")
        try:
            with StoreView(state_dir) as store:
                yield store
        finally:
            turns.release()

    def download(events: Iterator[Event], style: Style, name: str | None) -> Response:
        """Through a file, or a slow browser would keep the store's log from being folded in."""
        file = io.TextIOWrapper(tempfile.TemporaryFile(), "utf-8", newline="")  # noqa: SIM115
        write_events(events, file, style, codes=daemon.codes)
        headers = {"content-disposition": _disposition("attachment", name, style)}
        return StreamingResponse(_contents(file.detach()), 200, headers, _MEDIA[style])

    @router.get("/events", **described(LogPage))
    def read_log(after: Seq = 0, limit: Limit = 1000) -> Response:
        """Every revision of every event after a `seq`, in order."""
        with StoreView(state_dir) as store:
            if after > (end := store.last_seq()):
                raise InputError(f"the log ends at {end}, so that cursor is from another store")
            return reply(store.log(after, limit))

    @router.get("/export", **described(str, media_type="text/csv"))
    def export_events(
        style: Style = "csv",
        kind: Kind = None,
        camera: str | None = None,
        piece: str | None = None,
        label: Label = None,
        min_score: float | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        from_m: float | None = None,
        to_m: float | None = None,
    ) -> Response:
        """Final revisions as a file, with the filters of `linescan events`."""
        wanted = query.Query(
            type=kind,
            camera=camera,
            piece=piece,
            label=label,
            min_score=min_score,
            since=_stored_time(since),
            until=_stored_time(until),
            from_m=from_m,
            to_m=to_m,
        )
        with in_turn() as store:
            return download(store.events(wanted), style, piece or "events")

    @router.get("/choices", **described(Choices))
    def list_choices() -> Response:
        with StoreView(state_dir) as store:
            codes = daemon.codes
            return reply(Choices(store.cameras(), sorted({*store.classes(), *codes}), codes))

    @router.get("/defects", **described(Page[Defect]))
    def list_defects(
        piece: str | None = None,
        camera: str | None = None,
        label: Label = None,
        review: Standing | None = None,
        disagreed: bool = False,
        order: Order = "newest",
        cursor: str | None = None,
        limit: Limit = 100,
    ) -> Response:
        """`disagreed` keeps those that only one of the two detectors saw."""
        wanted = DefectFilter(piece, camera, label, review, disagreed, order)
        with StoreView(state_dir) as store:
            return reply(store.defects(wanted, cursor, limit))

    @router.get("/defects/{defect_id}", **described(DefectDetail))
    def show_defect(defect_id: str) -> Response:
        with StoreView(state_dir) as store:
            defect, png = _defect(store, defect_id), store.picture(defect_id)
            piece_id = piece_id_of(store, defect)
        kind: Literal["grey", "colour"] = "colour" if png and is_in_colour(png) else "grey"
        return reply(DefectDetail(defect, kind if png else None, piece_id))

    @router.get("/defects/{defect_id}/picture", **described(str, media_type="image/png"))
    def show_picture(
        defect_id: str,
        side: Annotated[int | None, Query(ge=16, le=1024)] = None,
        light: Light | None = None,
    ) -> Response:
        """As stored or, given `side`, a JPEG of that size with the defect marked."""
        with StoreView(state_dir) as store:
            defect, png = _defect(store, defect_id), store.picture(defect_id)
        if png is None:
            raise HTTPException(404, "no picture of that defect is kept")
        headers = {"cache-control": "private, max-age=3600"}
        if side is None:
            return Response(png, 200, headers, "image/png")
        return Response(thumbnail(png, defect, side, light), 200, headers, "image/jpeg")

    @router.get("/pieces", **described(Page[Piece]))
    def list_pieces(
        name: str | None = None,
        verdict: Verdict | None = None,
        cursor: str | None = None,
        limit: Limit = 100,
    ) -> Response:
        """Each camera's finished pieces, newest first. `name` is any part of a name."""
        with StoreView(state_dir) as store:
            return reply(store.pieces(name, verdict, cursor, limit))

    @router.get("/running", **described(list[Piece]))
    def list_running_pieces() -> Response:
        """The pieces that have not ended. Their defects are not counted until they do."""
        with StoreView(state_dir) as store:
            return reply(running_views(store))

    @router.get("/pieces/{piece_id}", **described(PieceSummary))
    def show_piece(piece_id: str) -> Response:
        with StoreView(state_dir) as store:
            return reply(_summary(store, piece_id))

    @router.get("/pieces/{piece_id}/map", **described(DefectMap))
    def show_map(piece_id: str) -> Response:
        with in_turn() as store:
            return reply(defect_map(store, _summary(store, piece_id).views))

    @router.get("/pieces/{piece_id}/report", **described(str, media_type="text/html"))
    def show_report(piece_id: str) -> Response:
        with in_turn() as store:
            piece = _summary(store, piece_id)
            headers = {
                "content-security-policy": _REPORT_POLICY,
                "content-disposition": _disposition("inline", piece.name, "html"),
            }
            return HTMLResponse(report(store, piece, daemon.codes), 200, headers)

    @router.get("/pieces/{piece_id}/export", **described(str, media_type="text/csv"))
    def export_piece(piece_id: str, style: Style = "csv") -> Response:
        """The final revision of every event on the piece, from all cameras."""
        with in_turn() as store:
            piece = _summary(store, piece_id)
            return download(events_of(store, piece), style, piece.name)

    return router


def _defect(store: StoreView, defect_id: str) -> Defect:
    if not isinstance(defect := store.event(defect_id), Defect):
        raise HTTPException(404, "there is no such defect; retention may have dropped it")
    return defect


def _summary(store: StoreView, piece_id: str) -> PieceSummary:
    if (found := piece_summary(store, piece_id)) is None:
        raise HTTPException(404, "there is no such piece; retention may have dropped it")
    return found


def _stored_time(moment: datetime | None) -> str | None:
    try:
        return time_text(moment) if moment else None
    except OverflowError:
        raise HTTPException(422, f"{moment} is out of range") from None


def _disposition(manner: str, name: str | None, suffix: str) -> str:
    return f"{manner}; filename*=UTF-8''{quote(file_name(name, suffix))}"


def _contents(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while part := file.read(1 << 20):
            yield part
