"""What makes the alarm bit 1, and for how long. It has no clock: each call is given the time."""

import math
from collections.abc import Iterable
from threading import Lock
from typing import Literal, NamedTuple

from linescan.core.events import Event, Gap, Periodic, Piece, Storm
from linescan.core.frame import Control, Frame

BLIND_LINES = 1024  # A shorter gap is left to the piece's verdict.
PARTNER_SECONDS = 5.0  # For the other cameras of a group to finish the same piece.
MAX_CAUSES = 256
MAX_UNSTORED = 50_000

Kind = Literal["hold", "unknown", "periodic", "storm", "blind"]


class Cause(NamedTuple):
    kind: Kind
    camera: str | None
    piece: str | None
    detail: str | None


class _Raised(NamedTuple):
    cause: Cause
    start: float
    stop: float


class Alarm:
    """Any thread may call it."""

    def __init__(
        self, cameras: Iterable[str], hold_seconds: float, silent_seconds: float, now: float
    ) -> None:
        self._hold, self._silence = hold_seconds, silent_seconds
        self._lock = Lock()
        self._raised: dict[str, _Raised] = {}  # By event id.
        self._last_pieces: dict[str, Piece] = {}  # By camera.
        self._unstored: dict[str, int] = {}  # The last revision, by id.
        self._heard_by = dict.fromkeys(cameras, now + silent_seconds)

    def see(self, camera: str, message: Frame | Control, now: float) -> None:
        deadline = now + self._silence
        match message:
            case Control(kind="notice"):
                return
            case Control(kind="end"):  # It need not send until the next piece.
                deadline = math.inf
            case Control(moving=True):  # Then only frames will do.
                deadline = min(deadline, self._heard_by[camera])
        self._heard_by[camera] = deadline

    def hear(self, event: Event, now: float) -> None:
        if not isinstance(event, Piece | Periodic | Storm | Gap):
            return
        with self._lock:
            if self._was_heard(event):
                return
            if isinstance(event, Piece):
                self._judge(event, now)
            else:
                self._follow(event, now)

    def causes(self, now: float) -> list[Cause]:
        with self._lock:
            self._raised = {key: each for key, each in self._raised.items() if now < each.stop}
            causes = [each.cause for each in self._raised.values() if each.start <= now]
        silent = (camera for camera, deadline in self._heard_by.items() if now > deadline)
        return [*dict.fromkeys(causes), *(Cause("blind", name, None, "silent") for name in silent)]

    def _was_heard(self, event: Event) -> bool:
        """What went out while the store was failing goes out again once it is stored."""
        if event.stored:
            return event.revision <= self._unstored.get(event.id, -1)
        self._unstored[event.id] = event.revision
        if len(self._unstored) > MAX_UNSTORED:
            del self._unstored[next(iter(self._unstored))]
        return False

    def _follow(self, event: Periodic | Storm | Gap, now: float) -> None:
        was, is_open = self._raised.get(event.id), event.state == "open"
        if event.revision and not is_open and not (was and was.stop == math.inf):
            return  # It was over already, and has only been given another piece's name.
        cause, is_grave = _cause_in(event)
        if is_open:
            self._raise(event.id, _Raised(cause, now if is_grave else math.inf, math.inf))
        elif is_grave:
            self._raise(event.id, _Raised(cause, now, now + self._hold))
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
        if piece.verdict == "pass" or (last and is_last and last.verdict == piece.verdict):
            return
        waits = piece.verdict == "unknown" and len(piece.partners) < len(piece.setup.partners)
        start = now + PARTNER_SECONDS * waits
        cause = Cause(piece.verdict, piece.camera, piece.piece, "; ".join(piece.reasons[:3]))
        self._raise(piece.id, _Raised(cause, start, start + self._hold))

    def _raise(self, key: str, raised: _Raised) -> None:
        self._raised[key] = raised
        if len(self._raised) > MAX_CAUSES:
            del self._raised[min(self._raised, key=lambda key: self._raised[key].stop)]


def _cause_in(event: Periodic | Storm | Gap) -> tuple[Cause, bool]:
    """Also say whether it is worth an alarm."""
    where = event.camera, event.piece
    match event:
        case Periodic():
            return Cause("periodic", *where, event.roll or event.label), event.state != "merged"
        case Storm():
            return Cause("storm", *where, None), not event.nuisance
        case Gap():
            return Cause("blind", *where, event.reason), event.lines.length >= BLIND_LINES
