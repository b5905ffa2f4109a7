"""The API's routes that speak to the running daemon: live views, reviews and notices."""

import time
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response
from msgspec import Meta

from linescan.console.live import CameraStatus, DaemonHandle
from linescan.console.msgspec_routes import body_of, described, reply
from linescan.console.viewfinder import Aim
from linescan.core.errors import InputError, StoreError
from linescan.core.events import Defect, Periodic, Review, Storm
from linescan.core.notice import Notice
from linescan.core.times import timestamp
from linescan.export.defect_map import caption_of
from linescan.pieces.ledger import Ledger
from linescan.store.view import StoreView

REVIEW_SECONDS = 60

Word = Annotated[str, Meta(max_length=100, pattern=r"^\S(.*\S)?\Z")]


class Live(msgspec.Struct):
    """There are no cameras under `linescan serve`. `faults` are those of /readyz."""

    cameras: list[CameraStatus]
    faults: list[str]
    alarms: list[str]  # Periodic marks and storms that go on.


class Judgement(msgspec.Struct, forbid_unknown_fields=True):
    """A null decision takes a review back. `class` goes with `reclassified`."""

    id: str
    decision: Literal["confirmed", "rejected", "reclassified"] | None
    label: Word | None = msgspec.field(default=None, name="class")

    def __post_init__(self) -> None:
        if (self.decision == "reclassified") != (self.label is not None):
            raise ValueError("`reclassified` needs a class, and nothing else takes one")


class Reviews(msgspec.Struct, forbid_unknown_fields=True):
    by: Word
    reviews: Annotated[list[Judgement], Meta(min_length=1, max_length=1000)]


class Notified(msgspec.Struct):
    cameras: list[str]


def live_routes(state_dir: Path, daemon: DaemonHandle) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.get("/live", **described(Live))
    def show_live(pictures: bool = False) -> Response:
        """What each camera is doing. Ask for pictures at least every 3 s to get them whole."""
        try:
            with StoreView(state_dir) as store:
                pieces = {piece.camera: piece for piece in store.running_pieces()}
                alarms = _alarms(store)
        except StoreError:  # It is among the faults, and inspection goes on.
            pieces, alarms = {}, []
        cameras = []
        for name, view in daemon.views.items():
            cameras.append(view.status(name, pieces.get(name)))
            cameras[-1].picture = view.picture() if pictures else None
        return reply(Live(cameras, daemon.faults(), alarms))

    @router.get("/aim", **described(dict[str, Aim | None]))
    def show_aim() -> Response:
        """Each camera's levels across its latest lines, or null if it has sent none."""
        return reply({name: view.aim() for name, view in daemon.views.items()})

    @router.post("/reviews", **described(list[Defect], Reviews))
    def review_defects(request: Request) -> Response:
        """Store all of the reviews or none, judge their pieces again, and give the defects."""
        asked, now = body_of(request, Reviews), timestamp(time.time_ns()) or ""
        reviews = {
            each.id: each.decision
            and Review(decision=each.decision, label=each.label, by=asked.by, time=now)
            for each in asked.reviews
        }

        def change(ledger: Ledger) -> None:
            for defect_id in reviews:
                if not isinstance(ledger.journal.event(defect_id), Defect):
                    raise InputError(f"there is no defect {defect_id!r}")
            ledger.review(reviews)

        try:
            daemon.submit(change).result(REVIEW_SECONDS)
        except TimeoutError:
            raise HTTPException(503, "the store is slow; the review waits for it") from None
        with StoreView(state_dir) as store:
            return reply([store.event(defect_id) for defect_id in reviews])

    @router.post("/notices", **described(Notified, Notice, 202))
    def post_notice(request: Request) -> Response:
        """Begin, end or correct a piece, or give a recipe or a route."""
        return reply(Notified(daemon.notify(body_of(request, Notice))), 202)

    return router


def _alarms(store: StoreView) -> list[str]:
    sql = "SELECT seq FROM latest INDEXED BY still_open WHERE state = 'open' AND type = ?"
    marks, storms = (
        store.selected(Periodic, sql, ["periodic"]),
        store.selected(Storm, sql, ["storm"]),
    )
    return [f"{mark.camera}: a periodic mark, {caption_of(mark)}" for mark in marks] + [
        f"{storm.camera}: a storm of defects" for storm in storms if not storm.nuisance
    ]
