"""Give a line its latitude and longitude, from the fixes before and after it.

Clocks only pair each fix with the encoder's count. A defect is then placed by distance, which
stays right when the car brakes or stops between fixes, as it may in a tunnel.
"""

import math
from bisect import bisect_right
from collections import deque
from operator import itemgetter
from typing import NamedTuple

import msgspec

from linescan.core.events import Location
from linescan.core.fix import Fix

SECOND = 10**9
REMEMBERED = 20_000  # Fixes, and odometer samples.
SAMPLE_SPACING_NS = SECOND // 50
# A receiver reports up to a second late, so a smaller lag says nothing about the host's clock.
SLOWEST_RECEIVER_NS = SECOND
# A defect has the time of its frame's first line, so it may lie some fixes further on.
NEARBY_FIXES, LONGEST_FRAME_NS = 16, 10 * SECOND
FASTEST_M_PER_S, SCATTER_M, METRES_PER_DEGREE = 170.0, 50.0, 111_195.0


class Located(NamedTuple):
    location: Location | None  # None until there has been a fix.
    final: bool  # Otherwise ask again when more fixes have come.


class _Post(NamedTuple):
    fix: Fix
    along_mm: float | None = None


class Trace:
    """One encoder's journey. Times other than a fix's own are by the clock of the frames."""

    def __init__(self) -> None:
        self._posts: list[_Post] = []
        self._paired = 0  # The odometer has yet to reach the posts from this one on.
        self._odometer: list[tuple[int, float]] = []
        self._lags: deque[int] = deque(maxlen=32)
        self._clock_ahead_ns = 0

    def add_fix(self, fix: Fix) -> None:
        if self._posts and (step := fix.time_ns - self._posts[-1].fix.time_ns) <= 0:
            if step > -LONGEST_FRAME_NS:
                return
            self._posts, self._paired = [], 0  # The receiver had the wrong time, or has it now.
            self._lags.clear()
        self._posts.append(_Post(fix))
        if fix.received_ns is not None:
            self._lags.append(fix.received_ns - fix.time_ns)
        self._paired = max(self._paired - _trim(self._posts), 0)
        self._pair()

    def add_odometer(self, time_ns: int, along_mm: float) -> None:
        samples = self._odometer
        if samples and time_ns <= samples[-1][0]:
            del samples[bisect_right(samples, time_ns - 1, key=itemgetter(0)) :]
        if len(samples) > 1 and samples[-1][0] - samples[-2][0] < SAMPLE_SPACING_NS:
            samples.pop()
        samples.append((time_ns, along_mm))
        _trim(samples)
        self._pair()

    def locate(self, along_mm: float | None, time_ns: int) -> Located:
        """With no `along_mm`, or no odometer, the place follows from the time alone."""
        posts, time_ns = self._posts, time_ns - self._clock_ahead_ns
        if not posts:
            return Located(None, final=False)
        later = bisect_right(posts, time_ns, key=lambda post: post.fix.time_ns)
        if along_mm is not None and (located := self._by_distance(along_mm, time_ns, later)):
            return Located(located, final=True)
        waited = posts[-1].fix.time_ns - time_ns >= LONGEST_FRAME_NS
        final = later < len(posts) and (waited or along_mm is None or not self._odometer)
        if not 0 < later < len(posts):
            return Located(_at(posts[max(later - 1, 0)], along_mm, time_ns), final)
        before, after = posts[later - 1 : later + 1]
        if along_mm is not None and _is_measured(before, after):  # It rolled back beyond them.
            nearest = min(before, after, key=lambda post: abs((post.along_mm or 0) - along_mm))
            return Located(_at(nearest, along_mm, time_ns), final)
        share = (time_ns - before.fix.time_ns) / (after.fix.time_ns - before.fix.time_ns)
        return Located(_between(before, after, share, None, time_ns), final)

    def _by_distance(self, along_mm: float, time_ns: int, later: int) -> Location | None:
        """Use the two fixes, nearest in time, between which the encoder passed this count."""
        for index in [*range(later, later + NEARBY_FIXES), later - 1]:
            if not 0 < index < self._paired:
                continue
            before, after = self._posts[index - 1 : index + 1]
            start, stop = before.along_mm, after.along_mm
            if start is None or stop is None or start == stop:
                continue
            share = (along_mm - start) / (stop - start)
            if 0 <= share <= 1 and _is_measured(before, after):
                return _between(before, after, share, along_mm, time_ns)
        return None

    def _pair(self) -> None:
        self._clock_ahead_ns = self._estimate_clock()
        samples = self._odometer
        while samples and self._paired < len(self._posts):
            fix = self._posts[self._paired].fix
            time_ns = fix.time_ns + self._clock_ahead_ns
            later = bisect_right(samples, time_ns, key=itemgetter(0))
            if later == len(samples):
                return
            if later:
                (then, start), (now, stop) = samples[later - 1 : later + 1]
                along_mm = start + (stop - start) * (time_ns - then) / (now - then)
                self._posts[self._paired] = _Post(fix, along_mm)
            self._paired += 1

    def _estimate_clock(self) -> int:
        lag = min(self._lags, default=0)
        if 0 <= lag <= SLOWEST_RECEIVER_NS:
            return 0
        if abs(lag) > LONGEST_FRAME_NS and self._odometer:
            # The camera may keep the satellites' time though the host does not.
            apart = self._odometer[-1][0] - self._posts[-1].fix.time_ns
            return 0 if abs(apart) < abs(apart - lag) else lag
        return lag


def _trim(items: list[_Post] | list[tuple[int, float]]) -> int:
    forgotten = REMEMBERED // 4 if len(items) > REMEMBERED else 0
    del items[:forgotten]
    return forgotten


def _eastward(degrees: float) -> float:
    """The short way round, across the antimeridian if need be."""
    return (degrees + 180) % 360 - 180


def _is_measured(before: _Post, after: _Post) -> bool:
    """Whether the encoder's count between two fixes can be true. It is not if it was reset."""
    if before.along_mm is None or after.along_mm is None:
        return False
    start, stop = before.fix, after.fix
    east = _eastward(stop.longitude - start.longitude) * math.cos(math.radians(start.latitude))
    straight_m = METRES_PER_DEGREE * math.hypot(east, stop.latitude - start.latitude)
    most_m = FASTEST_M_PER_S * (stop.time_ns - start.time_ns) / SECOND
    return 0.9 * straight_m - SCATTER_M <= abs(after.along_mm - before.along_mm) / 1000 <= most_m


def _at(post: _Post, along_mm: float | None, time_ns: int) -> Location:
    travelled = None if along_mm is None or post.along_mm is None else along_mm - post.along_mm
    return Location(
        latitude=round(post.fix.latitude, 7),
        longitude=round(post.fix.longitude, 7),
        fix_age_s=round(abs(time_ns - post.fix.time_ns) / SECOND, 3),
        fix_distance_m=None if travelled is None else round(abs(travelled) / 1000, 2),
        quality=post.fix.quality,
    )


def _between(
    before: _Post, after: _Post, share: float, along_mm: float | None, time_ns: int
) -> Location:
    start, stop = before.fix, after.fix
    east = _eastward(stop.longitude - start.longitude)
    return msgspec.structs.replace(
        _at(before if share <= 0.5 else after, along_mm, time_ns),
        latitude=round(start.latitude + share * (stop.latitude - start.latitude), 7),
        longitude=round(_eastward(start.longitude + share * east), 7),
        interpolated=True,
    )
