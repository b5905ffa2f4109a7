"""Find when the surface was said to move, and no frame came for too long.

Times are the messages' own, so a replay agrees. Frames are timed against frames, and controls
against controls, since their clocks may differ.
"""

from collections import deque
from statistics import median_low

from linescan.core.frame import Control, Frame

SILENT_NS, SILENT_PERIODS = 10 * 10**9, 3
REMEMBERED_PERIODS = 4


class Silences:
    def __init__(self) -> None:
        self._is_moving = False
        self._frame_ns: int | None = None  # Of the last frame, unless a stop or an end followed.
        self._said_ns: int | None = None  # When the first `moving` since that frame was said.
        self._periods: deque[int] = deque(maxlen=REMEMBERED_PERIODS)
        self._longest_ns = 0  # Not yet judged.

    def add_control(self, control: Control) -> None:
        if self._said_ns is not None and control.time_ns is not None:
            self._longest_ns = max(self._longest_ns, control.time_ns - self._said_ns)
        if control.kind == "end" or control.moving is False:
            self._is_moving, self._frame_ns, self._said_ns = False, None, None
        elif control.moving:
            self._is_moving = True
            self._said_ns = control.time_ns if self._said_ns is None else self._said_ns

    def add_frame(self, frame: Frame) -> None:
        self._said_ns = None
        for time_ns in frame.times_ns:
            if self._frame_ns is not None:
                self._periods.append(period := time_ns - self._frame_ns)
                self._longest_ns = max(self._longest_ns, period * self._is_moving)
            self._frame_ns = time_ns

    def was_too_long(self, *, final: bool) -> bool:
        """Of those since the last answer. Unless `final`, it waits to learn the camera's period."""
        is_known = len(self._periods) > 1
        if self._longest_ns <= SILENT_NS or not (is_known or final):
            return False
        longest, self._longest_ns = self._longest_ns, 0
        return not is_known or longest > SILENT_PERIODS * median_low(self._periods)
