"""Find the lines that show nothing to inspect: too dark, saturated, or frozen.

A rail joint or a large defect can look like any of these for a while. So a short run is no
fault, a longer one is a gap that is still scored, and only a long one is left unscored.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.events import GapReason
from linescan.core.frame import Bytes
from linescan.core.geometry import Span
from linescan.pipeline.surface.bands import runs_of

# A line with several faults has the lowest of their codes.
_BY_RANK: tuple[GapReason, ...] = (
    "engine", "no_surface", "repeated", "dark", "saturated", "frozen",
    "flicker", "dead_tap", "glare", "monochrome", "covered", "defocused", "narrowed",
)  # fmt: skip
REASONS = dict(enumerate(_BY_RANK, start=1))
CODES = {reason: code for code, reason in REASONS.items()}  # A sound line has 0.

DARK_LEVEL = 20
LIT_SHARE = 0.01  # A line is dark when fewer of its pixels are above that level.
SATURATED_LEVEL = 250
SATURATED_SHARE = 0.95
# Where there may be a background, darker pixels do not count towards that share.
SURFACE_LEVEL = 72
NARROWEST_GLARE = 0.1  # Of the width.

NARROWEST_WITH_BACKGROUND = 256  # A narrower picture is taken to be cropped to the surface.

GAP_LINES = 64
UNSCORED_LINES = 256


def faults_of(planes: Bytes, lines: Span, known: Bytes, *, has_background: bool) -> Bytes:
    """Add to the codes that are known for some lines of [channels, lines, width]."""
    if not lines.length:
        return known
    # A run that matters has a pair of lines in this sample, or reaches one of the two ends.
    start, stop = around = lines.widened(1).clipped(0, planes.shape[1])
    firsts = [start, *range(start + 1, stop - 3, GAP_LINES - 1), stop - 3, stop - 2]
    sample = sorted(
        {line for first in firsts for line in (first, first + 1) if start <= line < stop}
    )
    if not known.any() and not any(_codes(plane[sample], has_background).any() for plane in planes):
        return known
    codes = np.stack([_codes(plane[around.slice], has_background) for plane in planes])
    codes = np.vstack([known, codes[:, lines.start - start : lines.stop - start]])
    return np.asarray((codes - 1).min(axis=0) + 1, np.uint8)  # 0 wraps round, and so comes last.


def is_all_faulty(planes: Bytes) -> bool:
    """Whether these lines have one of the faults here, from the first to the last."""
    codes = (
        _codes(plane, has_background=plane.shape[1] >= NARROWEST_WITH_BACKGROUND)
        for plane in planes
    )
    return any(each[0] and (each == each[0]).all() for each in codes)


def _codes(lines: Bytes, has_background: bool) -> Bytes:
    codes, width = np.zeros(len(lines), np.uint8), lines.shape[1]
    repeats = (lines[1:] == lines[:-1]).all(axis=1)
    codes[1:][repeats] = codes[:-1][repeats] = CODES["frozen"]
    if lines.max() >= SATURATED_LEVEL:
        surface = _count_above(lines, SURFACE_LEVEL) if has_background else width
        needed = np.maximum(SATURATED_SHARE * surface, NARROWEST_GLARE * width)
        codes[_count_above(lines, SATURATED_LEVEL - 1) >= needed] = CODES["saturated"]
    codes[_count_above(lines, DARK_LEVEL) < LIT_SHARE * width] = CODES["dark"]
    return codes


def _count_above(lines: Bytes, level: int) -> NDArray[Any]:
    above = cv2.threshold(lines, level, 1, cv2.THRESH_BINARY)[1]
    return cv2.reduce(above, 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[:, 0]


class FaultLengths:
    """Weighs each run of one fault by its length, holding back a run that may yet grow."""

    def __init__(self, unscored_lines: int) -> None:
        self.longest_wait = max(UNSCORED_LINES, unscored_lines)
        self._waiting = np.empty(0, np.uint8)
        # The fault of the long run that the last line given out was in; None before any line.
        self._continuing: int | None = None

    def push(self, codes: Bytes, *, final: bool) -> tuple[Bytes, NDArray[np.bool_]]:
        """Give the fault of each line that is now certain, and whether to leave it unscored."""
        codes = np.concatenate([self._waiting, codes])
        faults, unscored = np.zeros_like(codes), np.zeros(len(codes), np.bool_)
        certain, continuing = len(codes), 0
        for start, stop in runs_of(codes):
            code, is_last = int(codes[start]), stop == len(codes)
            opens, closes = start == 0 and self._continuing is None, is_last and final
            # What touches an end of the segment is not a defect with surface on both sides.
            needed = 1 if opens and closes else GAP_LINES if opens or closes else self.longest_wait
            is_long = stop - start >= needed or (start == 0 and code == self._continuing)
            if code and is_last and not (final or is_long):
                certain = start
                break
            # No defect looks like a repeat, however short.
            if is_long or stop - start >= GAP_LINES or code == CODES["repeated"]:
                faults[start:stop] = code
            unscored[start:stop] = is_long and code not in (0, CODES["saturated"])
            continuing = code if is_long else 0
        if certain:
            self._continuing = continuing
        self._waiting = codes[certain:]
        return faults[:certain], unscored[:certain]
