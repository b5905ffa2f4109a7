"""Draw the edge that the surface would have if it were sound.

Wander is smooth, and is followed exactly. A crack, a notch or a dark stain at the edge has
corners: the outline passes straight over it, so that it is inspected and not taken for background.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from linescan.pipeline.surface.bands import BAND_LINES, MEDIAN_REACH, lasting, mirrored
from linescan.pipeline.surface.edges import Floats
from linescan.pipeline.surface.tracker import UNSEEN

CORNER = 4  # Columns by which an edge must depart from its course.
COURSE = 12  # Bands on either side, as are the next two.
NOTCH = 12
STEP = 6  # The wider side of a step is drawn on for so long, so that the step is seen.
REACH = COURSE + MEDIAN_REACH + 2 * NOTCH + STEP + 3
STEEPEST = 5  # Columns a band. Near a corner, a steeper slope is the side of a notch.
INSET = 2  # Columns: the lens blurs the background into the first of the surface.

_OFFSETS = np.arange(BAND_LINES, dtype=np.float32) / BAND_LINES - 0.5


class Outline:
    def __init__(self) -> None:
        self._backgrounds = np.empty((0, 2), np.float32)
        self._done = 0  # Of those bands. They are kept as context.

    def push(self, backgrounds: Floats, *, final: bool) -> NDArray[np.int32]:
        """Take the background's widths in the next bands. Give those now certain, line by line."""
        # Sums of eighths are exact, so it does not matter at which band a sum starts.
        held, start = np.concatenate([self._backgrounds, np.rint(backgrounds * 8) / 8]), self._done
        stop = len(held) if final else max(start, len(held) - REACH)
        # A band with no background keeps none, whatever follows.
        stop += int(np.logical_and.accumulate(~held[stop:].any(axis=1)).sum())
        self._done = min(stop, REACH)
        self._backgrounds = held[stop - self._done :]
        if not held[start:stop].any():
            return np.zeros(((stop - start) * BAND_LINES, 2), np.int32)
        return _by_line(_drawn(held))[start * BAND_LINES : stop * BAND_LINES]


def _drawn(seen: Floats) -> Floats:
    course = _course(seen)
    departure = seen - course
    usual = lasting(departure)  # Without the stones that touch the edge, or short notches.
    sound = -_least(-_least(usual, NOTCH), NOTCH)
    wider = _least(sound, STEP)
    sound = np.where(sound - wider > 3 * CORNER, wider, sound)
    # The course drifts by a few columns, so away from a corner a flaw must be deeper.
    corners, off = _corners(seen), abs(departure - sound)
    flawed = (_near(corners, 1) & (off > CORNER)) | (_near(corners, NOTCH) & (off > 2 * CORNER))
    backgrounds = np.where(flawed, sound + course + 1, seen)
    # An edge that comes and goes is in doubt, and what is in doubt is inspected.
    in_doubt = _near(lasting(seen) == 0, NOTCH) | ~seen.any(axis=1, keepdims=True)
    return np.where(
        in_doubt | (backgrounds > UNSEEN / 2) | (backgrounds < 0), np.float32(0), backgrounds
    )


def _course(seen: Floats) -> Floats:
    """The wander alone, from the median slope. Only its differences have a meaning."""
    course = np.zeros_like(seen)
    if len(seen) > 1:
        slopes = mirrored(seen[1:] - seen[:-1], COURSE)
        windows = sliding_window_view(slopes, 2 * COURSE + 1, axis=0)
        course[1:] = np.sort(windows)[:, :, COURSE].clip(-STEEPEST, STEEPEST).cumsum(axis=0)
    return course


def _by_line(backgrounds: Floats) -> NDArray[np.int32]:
    """Follow a slope within each band, but leave a step as sharp as it is."""
    slopes = np.zeros_like(backgrounds)
    if len(backgrounds) > 2:
        changes = np.diff(backgrounds, axis=0)
        before, after = changes[:-1], changes[1:]
        gentler = np.where(abs(before) < abs(after), before, after) * (before * after > 0)
        slopes = np.concatenate([gentler[:1], gentler, gentler[-1:]]) * (backgrounds > 0)
    by_line = (backgrounds + INSET * (backgrounds > 0))[:, :, None] + slopes[:, :, None] * _OFFSETS
    whole = np.ceil(np.maximum(by_line, 0)).transpose(0, 2, 1)
    return np.ascontiguousarray(whole, np.int32).reshape(-1, 2)


def _corners(backgrounds: Floats) -> NDArray[np.bool_]:
    bends = abs(np.diff(backgrounds, 2, axis=0)) > CORNER
    corners = np.zeros(backgrounds.shape, np.bool_)
    corners[1:-1] = bends
    return corners


def _least(values: Floats, reach: int) -> Floats:
    return np.asarray(cv2.erode(values, np.ones((2 * reach + 1, 1), np.uint8)), np.float32)


def _near(flags: NDArray[np.bool_], reach: int) -> NDArray[np.bool_]:
    return cv2.dilate(flags.view(np.uint8), np.ones((2 * reach + 1, 1), np.uint8)) > 0
