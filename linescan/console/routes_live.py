"""The API's routes that speak to the running daemon: live views, reviews and notices."""

import time
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import Meta

from linescan.console.handle import DaemonHandle
from linescan.console.live import CameraStatus
from linescan.console.msgspec_routes import body_of, described, reply
from linescan.console.viewfinder import Aim
from linescan.core.errors import StoreError
from linescan.core.events import Defect, Periodic, Review, Storm
from linescan.core.notice import Notice
from linescan.core.times import timestamp
from linescan.export.defect_map import caption_of
from linescan.pieces.reviews import Decision, OutdatedReviewError
from linescan.store.pieces import running_views
from linescan.store.view import StoreView

Word = Annotated[str, Meta(max_length=100, pattern=r"^\S(.*\S)?\Z")]


class Live(msgspec.Struct):
    """There are no cameras under `linescan serve`. `faults` are those of /readyz."""

    cameras: list[CameraStatus]
    faults: list[str]
    alarms: list[str]  # Periodic marks and storms that go on.


class Reviewed(msgspec.Struct, forbid_unknown_fields=True):
    """A null decision takes a review back. `class` goes with `reclassified`.

    With `revision`, the review is refused if the defect has changed since that one.
    """

    id: str
    decision: Literal["confirmed", "rejected", "reclassified"] | None
    label: Word | None = msgspec.field(default=None, name="class")
    revision: int | None = None

    def __post_init__(self) -> None:
        if (self.decision == "reclassified") != (self.label is not None):
            raise ValueError("`reclassified` needs a class, and nothing else takes one")


class Reviews(msgspec.Struct, forbid_unknown_fields=True):
    by: Word
    reviews: Annotated[list[Reviewed], Meta(min_length=1, max_length=1000)]


class Outdated(msgspec.Struct):
    """No review was stored. These defects are as they stand now."""

    detail: str
    defects: list[Defect]


class Notified(msgspec.Struct):
    cameras: list[str]


def live_routes(state_dir: Path, daemon: DaemonHandle) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.get("/live", **described(Live))
    def show_live(pictures: bool = False) -> Response:
        """What each camera is doing. Ask for pictures at least every 3 s to get them whole."""
        try:
            with StoreView(state_dir) as store:
                pieces = {
                    piece.camera: piece for piece in running_views(store) if piece.state == "open"
                }
                alarms = _alarms(store)
        except StoreError:  # It is among the faults, and inspection goes on.
            pieces, alarms = {}, []
        cameras, states = [], daemon.states()
        for name, view in daemon.views.items():
            cameras.append(view.status(name, states[name], pieces.get(name)))
            cameras[-1].picture = view.picture() if pictures else None
        return reply(Live(cameras, daemon.faults(), alarms))

    @router.get("/aim", **described(dict[str, Aim | None]))
    def show_aim() -> Response:
        """Each camera's levels across its latest lines, or null if it has sent none."""
        return reply({name: view.aim() for name, view in daemon.views.items()})

    @router.post("/reviews", **described(list[Defect], Reviews, conflict=Outdated))
    def review_defects(request: Request) -> Response:
        """Store all of the reviews or none, judge their pieces again, and give the defects."""
        asked, now = body_of(request, Reviews), timestamp(time.time_ns()) or ""
        decisions = [
            Decision(
                each.id,
                each.decision
                and Review(decision=each.decision, label=each.label, by=asked.by, time=now),
                each.revision,
            )
            for each in asked.reviews
        ]
        try:
            daemon.review(decisions)
        except OutdatedReviewError as error:
            return reply(Outdated(str(error), error.defects), 409)
        reviews = dict.fromkeys(each.id for each in asked.reviews)
        with StoreView(state_dir) as store:
            return reply([store.event(defect_id) for defect_id in reviews])

    @router.post("/notices", **described(Notified, Notice, 202))
    def post_notice(request: Request) -> Response:
        """Begin, end or correct a piece, or give a recipe or a route."""
        return reply(Notified(daemon.notify(body_of(request, Notice))), 202)

    return router


def _alarms(store: StoreView) -> list[str]:
    return [
        f"{each.camera}: a periodic mark, {caption_of(each)}"
        if isinstance(each, Periodic)
        else f"{each.camera}: a storm of defects"
        for each in store.open_alarms()
        if not (isinstance(each, Storm) and each.nuisance)
    ]
