"""Each camera's speed and latest lines. Its thread only leaves notes, and the viewer works."""

import math
import time
from collections import deque

import msgspec

from linescan.console.viewfinder import Aim, Snapshot, Viewfinder
from linescan.core.camera_state import Activity, CameraState, StateReason
from linescan.core.events import Defect, Piece
from linescan.core.frame import Frame
from linescan.core.geometry import Span
from linescan.pieces import stretches
from linescan.pieces.chainage import chainage_m
from linescan.pipeline.report import Report

RECENT_SECONDS = 2.0
WATCHED_SECONDS = 3.0
SNAPSHOT_SECONDS = 0.2  # However many are watching.
BOXED_DEFECTS = 200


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
    state: Activity
    reason: StateReason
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
        self._watched_until = self._frame_at = -math.inf
        self._lines = self._defects = 0
        self._millimetres: float | None = None
        self._recent: deque[Defect] = deque(maxlen=BOXED_DEFECTS)
        self._progress: deque[tuple[float, int, float]] = deque(maxlen=9)
        self._snapshot: tuple[float, Snapshot | None] = -math.inf, None

    def add_frame(self, frame: Frame, line: int | None) -> None:
        """From the camera's thread. `line` is the number that its first line was given."""
        now = self._frame_at = time.monotonic()
        if line is not None:
            self._viewfinder.add(frame, line, watched=now < self._watched_until)

    def add_report(self, report: Report) -> None:
        """Likewise."""
        now = time.monotonic()
        for lines, _, ends, *_ in report.accounted:
            self._lines += lines.length
            if ends:
                self._millimetres = (self._millimetres or 0) + abs(ends[1] - ends[0])
        for event in report.events:
            if isinstance(event, Defect):
                self._recent.append(event)
                self._defects += event.revision == 0
        if not self._progress or now - self._progress[-1][0] > RECENT_SECONDS / 8:
            self._progress.append((now, self._lines, self._millimetres or 0))

    def status(self, camera: str, state: CameraState, piece: Piece | None) -> CameraStatus:
        lines_per_s, mm_per_s = self._rates()
        status = CameraStatus(
            camera=camera,
            state=state.activity,
            reason=state.reason,
            why=state.sentence,
            lines_per_s=round(lines_per_s),
            speed_m_s=None if self._millimetres is None else round(mm_per_s / 1000, 3),
            coverage=piece.coverage if piece and piece.line_counts.keys() - {"idle"} else None,
            defects=self._defects,
        )
        if piece:
            status.piece, status.piece_id = piece.piece, piece.id
            head, tail = stretches.head_mm(piece.stretches), stretches.tail_mm(piece.stretches)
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

    def _rates(self) -> tuple[float, float]:
        """Lines and millimetres a second."""
        now = time.monotonic()
        recent = [each for each in self._progress.copy() if now - each[0] < RECENT_SECONDS]
        if len(recent) < 2:
            return 0, 0
        seconds, lines, millimetres = (b - a for a, b in zip(recent[0], recent[-1], strict=True))
        return lines / seconds, millimetres / seconds
