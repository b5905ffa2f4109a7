"""Statistics of profiles, which hold one number for each column."""

from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from linescan.core.geometry import Span

PerColumn = NDArray[np.float64]
Mask = NDArray[np.bool_]

NEIGHBOURS = 16  # On each side. A fault of up to this many columns stands out from them.
_SCALES = (1, 2, 4, 8, 16, 32, 64)  # Columns. Whatever is smoother is taken for shading.


def local_median(profile: NDArray[Any], reach: int = NEIGHBOURS) -> PerColumn:
    windows = sliding_window_view(np.pad(profile, reach, "reflect"), 2 * reach + 1)
    return np.asarray(np.median(windows, axis=1), np.float64)


def middle_mean(rows: NDArray[Any]) -> PerColumn:
    """The mean of each column's middle half, which a passing defect does not move."""
    quarter = len(rows) // 4
    return np.asarray(np.sort(rows, axis=0)[quarter : len(rows) - quarter].mean(axis=0), np.float64)


def spread(values: PerColumn) -> float:
    """A standard deviation that ignores outliers."""
    return float(1.4826 * np.median(np.abs(values - np.median(values)))) if len(values) else 0


def lasting_part(whole: PerColumn, first: PerColumn, last: PerColumn) -> PerColumn:
    """Keep of a capture's profile what its first and its last lines have in common.

    The camera's pattern is in both, and the surface's texture is not. This is a Wiener filter,
    by place and by size of detail.
    """
    finer, kept = np.stack([whole, first, last]), np.zeros_like(whole)
    for scale in _SCALES:
        coarser = _blurred(finer, scale)
        detail, early, late = finer - coarser
        shared, power = _blurred(np.stack([early * late, detail**2]), 8 + 4 * scale)
        kept += detail * np.clip(shared / (power + 1e-9), 0, 1)
        finer = coarser
    return np.asarray(kept + finer[0], np.float64)


def nearest_in(mask: Mask) -> NDArray[np.intp]:
    """For each column, the nearest one that is in the mask."""
    inside = np.flatnonzero(mask)
    return inside[np.searchsorted((inside[:-1] + inside[1:]) / 2, np.arange(len(mask)))]


def runs_of(mask: Mask) -> list[Span]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [Span(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def name_columns(mask: Mask, most: int = 6) -> str:
    names = [f"{a}" if b == a + 1 else f"{a}-{b - 1}" for a, b in runs_of(mask)]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _blurred(profiles: PerColumn, sigma: int) -> PerColumn:
    return np.asarray(cv2.GaussianBlur(profiles, (6 * sigma + 1, 1), sigma), np.float64)
