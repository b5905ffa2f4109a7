"""Tell missing metal from what is only dark.

Through a void the camera sees the background: it is flat, ends sharply, and is as dark as the
background is. A stain, a shadow or a spall fails at least one of those.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.pipeline.shape.masks import Mask, grown, square
from linescan.pipeline.shape.steps import AMPLE_CONTRAST, BLACK, DIMMEST_STEEL

SMALLEST = 50  # Pixels, at an edge.
SMALLEST_ENCLOSED = 140
SMALL = 300  # Below this, a spall or a drop of oil can be nearly as dark and flat as a hole.
LARGE = 600
DOUBTFUL_LEVELS = 8  # On dim steel, noise alone departs so far from a flat background.
RING = 6  # The steel around a region is read this far out.


class Look(NamedTuple):
    """Of a dark region. The last three are shares of its contrast with the steel around it."""

    area: int
    is_thin: bool
    convexity: float  # Its share of its convex hull.
    contrast: float  # In grey levels.
    brightness: float  # Above the background, or above `BLACK` if none is in view.
    unevenness: float  # Of its inside, without the sensor's noise.
    sharpness: float  # What is crossed within five pixels at its rim.

    @property
    def is_straggling(self) -> bool:
        return self.area < LARGE and self.convexity < 0.6

    def is_missing_metal(self, *, is_enclosed: bool, is_across: bool, has_background: bool) -> bool:
        if self.sharpness < (0.6 if is_across else 0.7):
            return False
        # Stray light brightens a real hole unevenly, but no stain has so clean an outline.
        is_cut = self.area >= LARGE and self.convexity >= 0.95 and self.sharpness >= 0.9
        if is_cut and not has_background and self.unevenness <= 0.1:
            return self.brightness <= 1  # A background that is not in view may be grey.
        if is_cut or is_across:
            return self.brightness <= 0.5 and self.unevenness <= (0.16 if is_cut else 0.07)
        if self.area < SMALL and self.convexity < 0.6:  # Specks of a rough surface.
            return False
        is_slight = self.area < (LARGE if self.is_thin else SMALL if is_enclosed else 0)
        departure = self.brightness * (2 if has_background else 1) + 6 * self.unevenness
        if self.convexity >= 0.93 and self.sharpness >= 0.95:
            departure -= DOUBTFUL_LEVELS / self.contrast
        return departure <= (0.2 if is_slight else 0.36)


def look_of(grey: Bytes, mask: Mask, seen: Mask, background: float | None) -> Look | None:
    """Each array has `RING` pixels around the region. None says that it cannot be a void."""
    area, inside = int(np.count_nonzero(mask)), ~grown(~mask, 2, 2)
    if is_thin := int(np.count_nonzero(inside)) < area / 6:
        inside = ~grown(~mask, 1, 1)
    ring = grown(mask, RING, RING) & ~grown(mask, 2, 2) & seen
    rim = grown(mask, 1, 1) & ~mask & ~grown(~seen, 1, 1)
    if min(map(np.count_nonzero, (ring, rim, inside))) < 6:
        return None
    level, spread = (_thin_inside if is_thin else _wide_inside)(grey, inside)
    [steel] = _quantiles(grey[ring], 0.5)
    if steel < max(DIMMEST_STEEL, min(2 * level, level + AMPLE_CONTRAST)):
        return None
    [rise] = _quantiles(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, square(2, 2))[rim], 0.5)
    above = max(0, level - (BLACK if background is None else background))
    shares = (each / (steel - level) for each in (above, spread, rise))
    return Look(area, is_thin, _convexity(mask), steel - level, *shares)


def _wide_inside(grey: Bytes, inside: Mask) -> tuple[float, float]:
    """The level and its spread. A mean of nine pixels keeps a ninth of the noise's variance."""
    smooth = cv2.boxFilter(grey, cv2.CV_32F, (3, 3))[inside]
    low, level, high = _quantiles(smooth, 0.1, 0.5, 0.9)
    least, most = _quantiles(grey[inside] - smooth, 0.1, 0.9)
    return level, math.sqrt(max(0, (high - low) ** 2 - (most - least) ** 2 / 8))


def _thin_inside(grey: Bytes, inside: Mask) -> tuple[float, float]:
    """Likewise. The lens blurs steel into the narrowest parts, so the darker half speaks."""
    sums, counts = (
        cv2.boxFilter(each, cv2.CV_32F, (9, 9))[inside]
        for each in (grey * inside, inside.view(np.uint8))
    )
    low, level = _quantiles(sums / counts, 0.1, 0.5)
    return level, level - low


def _convexity(mask: Mask) -> float:
    outlines, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.contourArea(cv2.convexHull(np.vstack(outlines)))
    return sum(map(cv2.contourArea, outlines)) / hull


def _quantiles(values: NDArray[Any], *shares: float) -> list[float]:
    ordered = np.sort(values[:: len(values) // 4096 + 1], kind="stable")
    return [float(ordered[int(share * len(ordered))]) for share in shares]
