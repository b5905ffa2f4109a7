"""Work out a camera's state. This is the only place that does."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from threading import Lock

from linescan.core.camera_state import BlindReason, CameraState, StateReason
from linescan.core.errors import FrameError, MonochromeError
from linescan.core.events import GapReason
from linescan.core.frame import Control
from linescan.pipeline.report import Accounted

RECENT_SECONDS = 2.0
BLIND_LINES = 1024  # Fewer missed lines than this, recently, are left to the piece's verdict.
_LIKELIEST: tuple[BlindReason, ...] = ("monochrome", "rejected", "unpaired", "no_frames")


class CameraWatch:
    """The camera's thread says what comes, and any thread may ask for the state."""

    def __init__(
        self, clock: Callable[[], float], silent_seconds: float, is_stalled: Callable[[], bool]
    ) -> None:
        self._clock, self._silence, self._is_stalled = clock, silent_seconds, is_stalled
        self._lock = Lock()
        self._deadline = clock() + silent_seconds  # For a frame. Between pieces there is none.
        self._instead: dict[BlindReason, float] = {}  # When something else came, by what it was.
        self._frame_at = -math.inf
        self._is_at_rest = False
        self._doing: StateReason = "starting"
        self._missed: deque[tuple[float, int, GapReason]] = deque(maxlen=BLIND_LINES)
        self._gap: tuple[float, GapReason] | None = None  # Since when every line has been missed.

    def add_frame(self, *, is_whole: bool) -> None:
        if not is_whole:
            return self._add_other("unpaired")
        with self._lock:
            now = self._frame_at = self._clock()
            self._deadline = now + self._silence
            if self._doing == "starting":
                self._doing = ""
            if self._gap and self._gap[1] in ("lost", "unpaired"):
                self._gap = None
        return None

    def add_rejected(self, error: FrameError) -> None:
        self._add_other("monochrome" if isinstance(error, MonochromeError) else "rejected")

    def add_control(self, control: Control) -> None:
        """A heartbeat that does not say whether the surface moves excuses no silence."""
        if control.kind == "notice":
            return
        with self._lock:
            now = self._instead["no_frames"] = self._clock()
            if control.kind == "end":
                self._deadline, self._doing, self._gap = math.inf, "starting", None
            elif control.moving is not None:
                self._is_at_rest, allowed = not control.moving, now + self._silence
                self._deadline = min(self._deadline, allowed) if control.moving else allowed
                if self._is_at_rest and now - self._frame_at > RECENT_SECONDS:
                    self._doing = "starting"

    def add_lines(self, accounted: Sequence[Accounted]) -> None:
        with self._lock:
            now = self._clock()
            for lines, outcome, *_ in accounted:
                match outcome:
                    case "inspected":
                        self._doing, self._gap = "", None
                    case "resting":
                        self._doing, self._gap = "at_rest", None
                    case "empty":
                        self._doing, self._gap = "nothing_in_view", None
                    case _ if lines.length:
                        self._missed.append((now, lines.length, outcome))
                        self._gap = self._gap[0] if self._gap else now, outcome

    def state(self) -> CameraState:
        with self._lock:
            return CameraState(self._reason(self._clock()))

    def _reason(self, now: float) -> StateReason:
        if self._is_stalled():
            return "stalled"
        if sum(lines for at, lines, _ in self._missed if now - at < RECENT_SECONDS) >= BLIND_LINES:
            return self._missed[-1][2]
        if now > self._deadline:
            ages = {reason: now - self._instead.get(reason, -math.inf) for reason in _LIKELIEST}
            return next((each for each in _LIKELIEST if ages[each] < self._silence), "silent")
        if self._deadline == math.inf:
            return "between_pieces"
        if self._is_at_rest and now - self._frame_at > RECENT_SECONDS:
            return "at_rest"
        if self._gap and now - self._gap[0] >= RECENT_SECONDS:
            return self._gap[1]
        return self._doing

    def _add_other(self, reason: BlindReason) -> None:
        with self._lock:
            now = self._instead[reason] = self._clock()
            self._deadline = min(self._deadline, now + self._silence)
