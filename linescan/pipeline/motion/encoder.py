"""Read from one stream's positions which way the surface goes, and where it outran the camera."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from linescan.core.camera import Camera
from linescan.core.frame import Channel, Direction
from linescan.core.geometry import Span
from linescan.pipeline.stitch.stitcher import Lines, Missing, Origin, with_lights_swapped

ROUNDING_LINES, ROUNDING_MM = 16, 2  # Any position may be out by this much.
COARSEST_STEP_LINES = 128  # An encoder that moves may not count for this long.
SENSE_MM = 25  # The first travel of this length is forwards. Less may be a start's rolling back.
OVERSPEED = 1.1  # Wheel wear and slip stay well below this.
MOST_OWED_LINES = 64
# With no `mm_per_line`, a frame holds a leap if it is this much faster than those around it.
LEAP_RATIO, FRAMES_BEFORE, FRAMES_AFTER = 5, 8, 2
RESET_RATIO = 20  # Nothing rolls back this much faster than it has ever gone.


class _Pace(NamedTuple):
    """The millimetres that went by in each line of a frame, whatever the rounding."""

    least: float
    most: float
    origin: Origin
    line: int
    ends_mm: tuple[float, float]


class Leap(NamedTuple):
    gap: Missing
    is_back: bool
    is_at_boundary: bool


class Resets:
    """A count that is reset within a frame must not be taken for travel backwards."""

    def __init__(self) -> None:
        self._stream: tuple[str, int] | None = None
        self._pace = self._fastest = 0.0  # Millimetres in a line. The first is the last that moved.

    def mended(self, lines: Lines) -> Lines:
        """Such a frame goes at the pace of the one before, so the leap lies at its first line."""
        if lines.origin[:2] != self._stream:
            self._stream, self._pace, self._fastest = lines.origin[:2], 0, 0
        if lines.position_mm is None:
            return lines
        (start, stop), count = lines.position_mm, lines.span.length
        plausible = RESET_RATIO * self._fastest * max(count, COARSEST_STEP_LINES)
        if (stop - start) * self._pace < 0 and abs(stop - start) > plausible:
            return replace(lines, position_mm=(stop - self._pace * count, stop))
        self._pace = (stop - start) / count or self._pace
        self._fastest = max(self._fastest, abs(self._pace))
        return lines


class Heading:
    """The direction of lines whose sender gives none."""

    def __init__(self, channels: Sequence[Channel], sense: Direction | None) -> None:
        self._channels = channels
        self.sense = sense  # 1 if the encoder counts up when travelling forwards.
        self._direction: Direction = 1
        self._first_mm: float | None = None
        self._against_mm = self._fastest = 0.0

    def directed(self, lines: Lines) -> Lines:
        if lines.position_mm is None:
            return lines
        start, stop = lines.position_mm
        self._first_mm = start if self._first_mm is None else self._first_mm
        if self.sense is None and abs(stop - self._first_mm) > SENSE_MM:
            self.sense = 1 if (stop - self._first_mm) * lines.layout.direction > 0 else -1
        pace = abs(stop - start) / lines.span.length
        self._fastest = max(self._fastest, pace)
        if lines.has_direction:
            self._direction = lines.layout.direction
            return lines
        if against := (start - stop) * (self.sense or 0) * self._direction:
            self._against_mm = max(0, self._against_mm + against)
            # An encoder that rests on an edge flickers, which is neither far nor fast.
            if self._against_mm > ROUNDING_MM or (against > 0 and pace > self._fastest / 4):
                self._direction, self._against_mm = 1 if self._direction < 0 else -1, 0
        if self._direction == 1:
            return lines
        planes = with_lights_swapped(lines.planes, self._channels)
        return replace(lines, planes=planes, layout=lines.layout._replace(direction=-1))


class Leaps:
    """Lengths that the encoder counted, and for which too few lines were taken, or none."""

    def __init__(self, last_mm: tuple[float, float] | None) -> None:
        self.last_mm = last_mm  # Of the latest lines, while the next must begin where they ended.
        self.may_be_reset = False  # Whether a piece begins with the next lines.
        self._unmoved_lines = 0
        self._owed_lines: float = ROUNDING_LINES  # By how much the count may be behind.
        self._paces: deque[_Pace] = deque(maxlen=FRAMES_BEFORE + 1 + FRAMES_AFTER)
        self._unjudged = 0  # The last of those.
        self._told_at: int | None = None  # The line of the last leap between two frames.

    def before(self, lines: Lines, camera: Camera) -> Leap | None:
        """A step back loses nothing where a piece begins: many plants reset the count there."""
        last, self.last_mm = self.last_mm, lines.position_mm
        is_at_boundary, self.may_be_reset = self.may_be_reset, False
        if last is None or lines.position_mm is None:
            return None
        start, stop = lines.position_mm
        step, pitch = start - last[1], camera.mm_per_line or abs(stop - start) / lines.span.length
        if abs(step) <= max(ROUNDING_LINES * pitch, ROUNDING_MM):
            return None
        travels = [travel for travel in (stop - start, last[1] - last[0]) if travel]
        is_back = all(step * travel < 0 for travel in travels) if travels else step < 0
        if is_back and is_at_boundary:
            return None
        self._told_at = lines.span.start
        gap = _leap(lines.origin, lines.span.start, (last[1], start), camera)
        return Leap(gap, is_back, is_at_boundary)

    def checked(self, lines: Lines, camera: Camera) -> Lines:
        """Mark lines that went by too fast for `mm_per_line`."""
        if lines.position_mm is None:
            return lines
        if not (distance := abs(lines.position_mm[1] - lines.position_mm[0])):
            self._unmoved_lines += lines.span.length
            return lines
        # A coarse encoder's step is also for the lines in which it stood.
        count = lines.span.length + min(self._unmoved_lines, COARSEST_STEP_LINES)
        self._unmoved_lines = 0
        if camera.mm_per_line is None:
            line, most = lines.span.start, (distance + ROUNDING_MM) / lines.span.length
            least = 0 if line == self._told_at else (distance - ROUNDING_MM) / count
            self._paces.append(_Pace(least, most, lines.origin, line, lines.position_mm))
            self._unjudged += 1
            return lines
        covered = distance / camera.mm_per_line
        spare = OVERSPEED * count - covered
        is_too_fast = self._owed_lines + spare < 0
        if spare < 0 or covered < count - 0.5:
            self._owed_lines = min(max(0, self._owed_lines + spare), MOST_OWED_LINES)
        return replace(lines, overspeed=True) if is_too_fast else lines

    def within_frames(self, camera: Camera, *, final: bool) -> Iterator[Missing]:
        """Those that later frames have now shown, or that will get no more evidence."""
        while self._unjudged > (0 if final else FRAMES_AFTER):
            others = list(self._paces)
            pace = others.pop(-self._unjudged)
            self._unjudged -= 1
            if others and all(pace.least > LEAP_RATIO * other.most for other in others):
                self._paces.remove(pace)  # A boundary may have cut its frame in two.
                yield _leap(pace.origin, pace.line, pace.ends_mm, camera)


def _leap(origin: Origin, line: int, ends_mm: tuple[float, float], camera: Camera) -> Missing:
    low, high = sorted(end + camera.along_offset_mm for end in ends_mm)
    return Missing(origin, Span(line, line), "overspeed", False, (low, high))
