"""What makes the alarm bit 1, and for how long. It has no clock: each call is given the time."""

import math
from collections.abc import Iterable, Mapping
from threading import Lock
from typing import Literal, NamedTuple, get_args

from linescan.core.camera_state import CameraState
from linescan.core.events import Event, GapReason, Periodic, Piece, Storm

PARTNER_SECONDS = 5.0  # For the other cameras of a group to finish the same piece.
MAX_CAUSES = 256
MAX_UNSTORED = 50_000

CauseKind = Literal["hold", "unknown", "periodic", "storm", "blind"]


class Cause(NamedTuple):
    kind: CauseKind
    camera: str | None
    piece: str | None
    detail: str | None


class _Raised(NamedTuple):
    cause: Cause
    start: float
    stop: float


class Alarm:
    """Any thread may call it."""

    def __init__(self, hold_seconds: float) -> None:
        self.hold, self._lock = hold_seconds, Lock()
        self._raised: dict[str, _Raised] = {}  # By event id, or by blind camera.
        self._last_pieces: dict[str, Piece] = {}  # By camera.
        self._unstored: dict[str, int] = {}  # The last revision, by id.

    def remember(self, piece: Piece) -> None:
        """A camera's last piece from before the start. It may go on, or be revised."""
        with self._lock:
            self._last_pieces[piece.camera] = piece

    def add_event(self, event: Event, now: float) -> None:
        if not isinstance(event, Piece | Periodic | Storm):
            return
        with self._lock:
            if self._is_repeat(event):
                return
            if isinstance(event, Piece):
                self._judge(event, now)
            else:
                self._follow(event, now)

    def causes(self, states: Mapping[str, CameraState], now: float) -> list[Cause]:
        """Ask often. Missed lines keep the alarm up for a while, as other causes do."""
        with self._lock:
            for camera, state in states.items():
                if state.activity == "blind":
                    stop = now + self.hold * (state.reason in get_args(GapReason))
                    cause = Cause("blind", camera, None, state.reason)
                    self._raise(f"camera {camera}", _Raised(cause, now, stop))
            self._raised = {key: each for key, each in self._raised.items() if now <= each.stop}
            return [
                *dict.fromkeys(each.cause for each in self._raised.values() if each.start <= now)
            ]

    def _is_repeat(self, event: Event) -> bool:
        """What went out while the store was failing goes out again once it is stored."""
        if event.stored:
            return event.revision <= self._unstored.get(event.id, -1)
        self._unstored[event.id] = event.revision
        if len(self._unstored) > MAX_UNSTORED:
            del self._unstored[next(iter(self._unstored))]
        return False

    def _follow(self, event: Periodic | Storm, now: float) -> None:
        was, is_open = self._raised.get(event.id), event.state == "open"
        if event.revision and not is_open and not (was and was.stop == math.inf):
            return  # It was over already, and has only been given another piece's name.
        cause, is_grave = _cause_in(event)
        if is_open:
            self._raise(event.id, _Raised(cause, now if is_grave else math.inf, math.inf))
        elif is_grave:
            self._raise(event.id, _Raised(cause, now, now + self.hold))
        else:
            self._raised.pop(event.id, None)

    def _judge(self, piece: Piece, now: float) -> None:
        last = self._last_pieces.get(piece.camera)
        is_last = last is not None and last.id == piece.id
        if piece.verdict == "pass":
            self._raised.pop(piece.id, None)
        if piece.revision and not is_last:  # A review of an old coil must not stop today's.
            return
        self._last_pieces[piece.camera] = piece
        if piece.verdict == "pass" or (last and is_last and not _is_news(piece, last)):
            return
        waits = piece.verdict == "unknown" and len(piece.partners) < len(piece.setup.partners)
        start = now + PARTNER_SECONDS * waits
        cause = Cause(piece.verdict, piece.camera, piece.piece, "; ".join(piece.reasons[:3]))
        self._raise(piece.id, _Raised(cause, start, start + self.hold))

    def _raise(self, key: str, raised: _Raised) -> None:
        self._raised[key] = raised
        if len(self._raised) > MAX_CAUSES:
            del self._raised[min(self._raised, key=lambda key: self._raised[key].stop)]


class Untold:
    """The causes that no broker has acknowledged. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._untold: dict[Cause, None] = {}
        self._told: set[Cause] = set()  # Of those that still hold.

    @property
    def causes(self) -> list[Cause]:
        with self._lock:
            return [*self._untold]

    def observe(self, causes: list[Cause]) -> None:
        with self._lock:
            self._told.intersection_update(causes)
            self._untold |= {cause: None for cause in causes if cause not in self._told}
            while len(self._untold) > MAX_CAUSES:
                del self._untold[next(iter(self._untold))]

    def acknowledge(self, causes: Iterable[Cause]) -> None:
        with self._lock:
            for cause in causes:
                self._told.add(cause)
                self._untold.pop(cause, None)


def _is_news(piece: Piece, before: Piece) -> bool:
    """One that was cut short has gone on and ended, or its verdict has changed."""
    has_gone_on = piece.stretches[-1:] != before.stretches[-1:] and "cut_short" in before.doubts
    return has_gone_on or piece.verdict != before.verdict


def _cause_in(event: Periodic | Storm) -> tuple[Cause, bool]:
    """Also say whether it is worth an alarm."""
    where = event.camera, event.piece
    match event:
        case Periodic():
            return Cause("periodic", *where, event.roll or event.label), event.state != "merged"
        case Storm():
            return Cause("storm", *where, None), not event.nuisance
