"""Join low frames that follow one another, so that the pipeline's cost a frame is paid less often.

Only frames that the pipeline would treat alike are joined, and each line keeps its frame's time.
"""

import math
from dataclasses import replace
from operator import attrgetter

import numpy as np

from linescan.core.frame import Frame

ENOUGH_BYTES = 1 << 18
LONGEST_NS = 20_000_000  # GNSS fixes are paired with the encoder once in each joined frame.

_kind = attrgetter("stream", "piece", "channels", "bits", "direction", "pixels.dtype")


class Coalescer:
    def __init__(self) -> None:
        self._frames: list[Frame] = []
        self._bytes = 0
        self._last: Frame | None = None

    @property
    def is_full(self) -> bool:
        return self._bytes >= ENOUGH_BYTES

    def follow(self, frame: Frame | None) -> None:
        """Name the frame that the pipeline last accepted. Those that continue it cannot fail."""
        self._last = frame

    def add(self, frame: Frame) -> bool:
        """Say whether the frame was taken."""
        last, size = self._last, frame.pixels.nbytes
        if last is None or not 0 < 2 * size <= ENOUGH_BYTES or not _continues(last, frame):
            return False
        first = self._frames[0] if self._frames else frame
        if (frame.time_ns or 0) - (first.time_ns or 0) > LONGEST_NS:
            return False
        self._frames.append(frame)
        self._bytes, self._last = self._bytes + size, frame
        return True

    def take(self) -> Frame | None:
        frames, self._frames, self._bytes = self._frames, [], 0
        if len(frames) < 2:
            return frames[0] if frames else None
        first, last = frames[0].position_mm, frames[-1].position_mm
        return replace(
            frames[0],
            pixels=np.concatenate([frame.pixels for frame in frames]),
            position_mm=first and last and (first[0], last[1]),
            times=tuple((frame.line or 0, frame.time_ns) for frame in frames),
        )


def _continues(last: Frame, frame: Frame) -> bool:
    if last.line is None or frame.line != last.line + len(last.pixels):
        return False
    if _kind(frame) != _kind(last) or frame.pixels.shape[1] != last.pixels.shape[1]:
        return False
    before, after = last.position_mm, frame.position_mm
    if before is None or after is None:
        return before is after
    steps = (before[1] - before[0]) * len(frame.pixels), (after[1] - after[0]) * len(last.pixels)
    return before[1] == after[0] != after[1] and math.isclose(*steps, rel_tol=1e-6)
