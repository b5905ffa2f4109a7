"""Reduce raw lines to a coarse picture, in which the surface is cheap to find.

Bands lie on a fixed grid from the segment's first line, so they do not depend on the frames.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes

BAND_LINES = 16
BIN_COLUMNS = 4
_SAMPLED_EVERY = 4

_MEDIAN_STEPS = (1, 3, 9)
MEDIAN_REACH = sum(_MEDIAN_STEPS)


def profiles_of(planes: Bytes) -> Bytes:
    """Give the mean levels of [channels, lines, width] as [bands, bins]."""
    if not planes.shape[1]:
        return np.empty((0, planes.shape[2] // BIN_COLUMNS), np.uint8)
    if short := -planes.shape[1] % BAND_LINES:
        planes = np.pad(planes, ((0, 0), (0, short), (0, 0)), "edge")
    width = planes.shape[2] // BIN_COLUMNS * BIN_COLUMNS
    sampled = planes[:, _SAMPLED_EVERY // 2 :: _SAMPLED_EVERY, :width]
    return cast(Bytes, np.maximum.reduce([_halved(_halved(plane)) for plane in sampled]))


def lasting(values: NDArray[Any]) -> NDArray[Any]:
    """Remove what lasts up to nine bands. Steps and slopes stay where they are.

    Three medians of three do nearly what one long median would, at a small part of its cost.
    """
    values = mirrored(values, MEDIAN_REACH)
    for step in _MEDIAN_STEPS:
        before, here, after = values[: -2 * step], values[step:-step], values[2 * step :]
        low, high = np.minimum(before, after), np.maximum(before, after)
        capped = np.minimum(high, here)
        values = np.maximum(low, capped)
    return values


def mirrored(values: NDArray[Any], bands: int) -> NDArray[Any]:
    """Extend [bands, anything] at both ends."""
    return cv2.copyMakeBorder(values, bands, bands, 0, 0, cv2.BORDER_REFLECT_101)


def runs_of(values: NDArray[Any]) -> Sequence[tuple[int, int]]:
    """The start and stop of each run of equal values."""
    cuts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return list(pairwise(cuts)) if len(values) else []


def _halved(plane: NDArray[Any]) -> NDArray[Any]:
    lines, width = plane.shape
    return cv2.resize(plane, (width // 2, lines // 2), interpolation=cv2.INTER_AREA)
