"""What each camera is doing now. Its thread only leaves notes: the work is the viewer's."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from linescan.console.viewfinder import Aim, Snapshot, Viewfinder
from linescan.core.events import Defect, Outcome, Piece
from linescan.core.frame import Control, Frame
from linescan.core.geometry import Span
from linescan.core.notice import Notice
from linescan.pieces import stretches as extent
from linescan.pieces.chainage import chainage_m
from linescan.pieces.ledger import Ledger, identified
from linescan.pipeline.report import Report

RECENT_SECONDS = 2.0
SILENT_SECONDS = 10.0  # A sender at rest is expected to say so at least this often.
WATCHED_SECONDS = 3.0
SNAPSHOT_SECONDS = 0.2  # However many are watching.
BOXED_DEFECTS = 200

State = Literal["inspecting", "idle", "blind"]

_WHY_BLIND = {
    "lost": "lines are being lost",
    "unpaired": "a colour channel is missing",
    "engine": "the backend is failing",
    "no_surface": "no surface is in view",
    "dark": "the picture is dark",
    "saturated": "the picture is saturated",
    "frozen": "the picture is frozen",
    "overspeed": "the surface is too fast for the camera",
}
_BY_HEARTBEAT: dict[bool | None, tuple[State, str]] = {
    False: ("idle", "at rest"),
    True: ("blind", "moving, and no frames come"),
    None: ("blind", "no frames come, and the sender does not say that it is at rest"),
}


class Boxed(msgspec.Struct):
    id: str
    label: str = msgspec.field(name="class")
    lines: Span
    columns: Span


class Picture(msgspec.Struct):
    """The latest lines, turned so that they run from left to right."""

    jpeg: bytes
    lines: Span
    width: int
    defects: list[Boxed]


class CameraStatus(msgspec.Struct, kw_only=True):
    """`coverage` is of the current piece. `defects` counts since the daemon began."""

    camera: str
    state: State
    why: str
    lines_per_s: float
    speed_m_s: float | None
    coverage: float | None
    defects: int
    piece: str | None = None
    piece_id: str | None = None
    from_head_m: float | None = None
    track: str | None = None
    chainage_m: float | None = None
    picture: Picture | None = None


class LiveView:
    def __init__(self) -> None:
        self._viewfinder = Viewfinder()
        self._watched_until = self._frame_at = self._control_at = -math.inf
        self._control: Control | None = None
        self._outcome_at: dict[Outcome, float] = {}
        self._piece_lines: Counter[Outcome] = Counter()
        self._lines = self._defects = 0
        self._millimetres: float | None = None
        self._recent: deque[Defect] = deque(maxlen=BOXED_DEFECTS)
        self._progress: deque[tuple[float, int, float]] = deque(maxlen=9)
        self._snapshot: tuple[float, Snapshot | None] = -math.inf, None

    def see(self, message: Frame | Control, line: int | None) -> None:
        """From the camera's thread. `line` is the number that a frame's first line was given."""
        now = time.monotonic()
        if isinstance(message, Frame):
            self._frame_at = now
            if line is not None:
                self._viewfinder.add(message, line, watched=now < self._watched_until)
        elif message.kind != "notice":
            self._control, self._control_at = message, now

    def note(self, report: Report) -> None:
        """Likewise."""
        now = time.monotonic()
        for outcome, count in report.lines.items():
            if count:
                self._outcome_at[outcome] = now
                self._piece_lines[outcome] += count
                self._lines += count
        for run in report.runs:
            if run.ends_mm:
                self._millimetres = (self._millimetres or 0) + abs(run.ends_mm[1] - run.ends_mm[0])
        for event in report.events:
            if isinstance(event, Defect):
                self._recent.append(event)
                self._defects += event.revision == 0
        if report.ending == "end" or (report.notice and report.notice.is_boundary):
            self._piece_lines = Counter()
        if not self._progress or now - self._progress[-1][0] > RECENT_SECONDS / 8:
            self._progress.append((now, self._lines, self._millimetres or 0))

    def status(self, camera: str, piece: Piece | None) -> CameraStatus:
        state, why = self._state()
        lines_per_s, mm_per_s = self._rates()
        lines = dict(self._piece_lines)
        due = sum(lines.values()) - lines.get("idle", 0)
        status = CameraStatus(
            camera=camera,
            state=state,
            why=why,
            lines_per_s=round(lines_per_s),
            speed_m_s=None if self._millimetres is None else round(mm_per_s / 1000, 3),
            coverage=lines.get("inspected", 0) / due if due else None,
            defects=self._defects,
        )
        if piece:
            status.piece, status.piece_id = piece.piece, identified(piece).id
            head, tail = extent.head_mm(piece.stretches), extent.tail_mm(piece.stretches)
            if head is not None and tail is not None:
                status.from_head_m = round(abs(tail - head) / 1000, 3)
                if route := piece.setup.route:
                    status.track, status.chainage_m = route.track, chainage_m(route, tail, head)
        return status

    def picture(self) -> Picture | None:
        now = time.monotonic()
        self._watched_until = now + WATCHED_SECONDS
        if self._snapshot[0] < min(self._frame_at, now - SNAPSHOT_SECONDS):
            self._snapshot = now, self._viewfinder.snapshot()
        if (snapshot := self._snapshot[1]) is None:
            return None
        boxes = [
            Boxed(defect.id, defect.label, defect.lines, defect.columns)
            for defect in {each.id: each for each in self._recent.copy()}.values()
            if defect.stream == snapshot.stream
            and defect.state != "merged"
            and defect.lines.overlaps(snapshot.lines)
        ]
        return Picture(snapshot.jpeg, snapshot.lines, snapshot.width, boxes)

    def aim(self) -> Aim | None:
        return self._viewfinder.aim(time.monotonic() - self._frame_at)

    def _state(self) -> tuple[State, str]:
        now, control = time.monotonic(), self._control
        ages = {outcome: now - at for outcome, at in self._outcome_at.copy().items()}
        recent = sorted(
            (each for each in ages if ages[each] < RECENT_SECONDS), key=ages.__getitem__
        )
        if why := next((_WHY_BLIND[each] for each in recent if each in _WHY_BLIND), None):
            return "blind", why
        if recent:
            is_inspecting = "inspected" in recent
            return ("inspecting", "") if is_inspecting else ("idle", "at rest, or nothing in view")
        if control and self._control_at >= self._frame_at:
            if control.kind == "end":
                return "idle", "between pieces"
            if now - self._control_at < SILENT_SECONDS:
                return _BY_HEARTBEAT[control.moving]
        if now - self._frame_at < RECENT_SECONDS:
            return "blind", "frames are coming, and none has been inspected yet"
        if (heard := max(self._frame_at, self._control_at)) == -math.inf:
            return "blind", "nothing has come from the camera yet"
        return "blind", f"nothing has come from the camera for {now - heard:,.0f} s"

    def _rates(self) -> tuple[float, float]:
        """Lines and millimetres a second."""
        now = time.monotonic()
        recent = [each for each in self._progress.copy() if now - each[0] < RECENT_SECONDS]
        if len(recent) < 2:
            return 0, 0
        seconds, lines, millimetres = (b - a for a, b in zip(recent[0], recent[-1], strict=True))
        return lines / seconds, millimetres / seconds


@dataclass
class DaemonHandle:
    """What the console may see of the daemon, and ask of it."""

    submit: Callable[[Callable[[Ledger], Any]], Future[Any]]
    notify: Callable[[Notice], list[str]]
    faults: Callable[[], list[str]] = list
    views: Mapping[str, LiveView] = field(default_factory=dict)  # By camera.
