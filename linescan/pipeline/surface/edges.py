"""Find, in each band, where the dark background ends and the surface begins.

A side of the picture is background only if it is dark, much darker than the surface, and meets it
in a steep rise. Uneven light is none of these. All that lies between the outermost edges is
surface.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.pipeline.surface.bands import BIN_COLUMNS

BRIGHTEST_BACKGROUND = 72
BLACK = 5  # A background this dark may meet the surface gently: no light on steel falls off so far.
BACKGROUND_SHARE = 0.45  # Of the surface's level: no background is brighter.
CLEARANCE = 8  # The surface is at least twice as bright as the background, and this much more.
GLOW = 0.1  # Of the surface's level: light that it throws on the background beside it.
CLEAR_CONTRAST = 45  # An edge that rises less, and by less than half the surface's level, is faint.
NARROWEST_BACKGROUND = 3  # Bins, as are the next four.
FAINT_MARGIN = 4
NARROWEST_SURFACE = 11
LONGEST_RISE = 24
SEARCH = 16  # How far one band's edge may lie from where its neighbours put it.

Floats = NDArray[np.float32]


def may_have_background(profiles: Bytes, top: Floats) -> NDArray[np.bool_]:
    """A quick test, which rules out bands that are lit at both borders, or nowhere steep."""
    borders = np.minimum(profiles[:, 0], profiles[:, -1])
    suspect = (borders <= BRIGHTEST_BACKGROUND) & (borders < BACKGROUND_SHARE * top)
    if suspect.any():
        nearby = cv2.dilate(profiles, np.ones((1, 2 * _rise(profiles) + 1), np.uint8))
        suspect &= cv2.subtract(cv2.subtract(nearby, profiles), profiles).max(axis=1) >= CLEARANCE
    return np.asarray(suspect)


def find_edges(profiles: Bytes, steady: Bytes) -> tuple[Floats, Floats, Floats]:
    """Give the width and the level of the background on each side, and the level of the surface.

    `steady` is the profiles without what passes quickly: stones, sleepers, joints and defects.
    """
    kernel = np.ones((1, NARROWEST_SURFACE), np.uint8)
    broad = np.asarray(cv2.morphologyEx(steady, cv2.MORPH_OPEN, kernel), np.uint8)
    top = broad.max(axis=1)
    # The right side is the left side of the mirror image.
    sides = [np.vstack([each, cv2.flip(each, 1)]) for each in (profiles, steady, broad)]
    tops = np.tile(top, 2)
    bright = (
        sides[2]
        > np.minimum(BACKGROUND_SHARE * tops, BRIGHTEST_BACKGROUND).astype(np.uint8)[:, None]
    )
    first_bright = bright.argmax(axis=1)
    found = np.zeros((2, len(tops)), np.float32)
    if first_bright.max() >= NARROWEST_BACKGROUND:
        found[:] = _left_side(sides[0], sides[1], sides[2], tops, first_bright)
    backgrounds, levels = found.reshape(2, 2, -1).transpose(0, 2, 1)
    return backgrounds, levels, top.astype(np.float32)


def _left_side(
    profiles: Bytes, steady: Bytes, broad: Bytes, top: Bytes, first_bright: NDArray[np.intp]
) -> tuple[Floats, Floats]:
    rows, bins = np.arange(len(steady)), np.arange(first_bright.max(), dtype=np.int16)
    width = steady.shape[1]
    starts = rows[:, None] * width

    def around(levels: Bytes, centres: NDArray[np.intp], start: int, stop: int) -> Floats:
        places = np.maximum(centres[:, None] + np.arange(start, stop), 0)
        return np.asarray(levels.take(starts + np.minimum(places, width - 1)), np.float32)

    samples = starts + first_bright[:, None] * np.arange(15) // 15
    background = np.sort(steady.take(samples).astype(np.float32))[:, 7]
    # A rail's shoulders are dim, so walk down from the bright part until the background is reached.
    floor = np.maximum(1.5 * background + 4, background + GLOW * top)
    dim, before = broad[:, : len(bins)], bins < first_bright.astype(np.int16)[:, None]
    foot = len(bins) - (before & (dim <= floor.astype(np.uint8)[:, None]))[:, ::-1].argmax(axis=1)
    ahead = cv2.dilate(broad, np.ones((1, _rise(broad) + 1), np.uint8), anchor=(0, 0))
    on_the_way = before & (bins >= foot[:, None] - 1)
    steep = on_the_way & (ahead[:, : len(bins)] >= clear_of(dim.astype(np.int16)))

    # That is where the edge lies over many bands. Each band's own pixels place it exactly.
    beyond = around(steady, foot, 3, SEARCH)
    inside = np.maximum(beyond.min(axis=1), 2 * floor - background)
    cover = (around(profiles, foot, -SEARCH - 1, SEARCH + 1) - background[:, None]) / (
        inside - background
    )[:, None]
    cover = cover.clip(0, 1)
    cover[:, 0], cover[:, -1] = 0, 1
    step = np.cumsum(cover - 0.5, axis=1).argmin(axis=1)  # The last bin of background, by best fit.
    edge = foot - SEARCH + step + 1 - cover[rows, step] - cover[rows, step + 1]
    # Where a dim shoulder fades away the edge is uncertain, and harmless to look past.
    contrast = beyond[:, 0] - background
    faint = np.minimum(top / 2, CLEAR_CONTRAST)
    edge -= FAINT_MARGIN * np.clip(3 - 3 * contrast / np.maximum(faint, 1), 0, 1)
    found = (
        (steep.any(axis=1) | (background <= BLACK))
        & (foot >= NARROWEST_BACKGROUND)
        & (foot <= first_bright)
    )
    return np.where(found, np.maximum(edge, 1) * BIN_COLUMNS, 0), np.where(found, background, 0)


def _rise(profiles: Bytes) -> int:
    """The bins within which an edge must have risen clear of the background."""
    return min(profiles.shape[1] // 20 + 1, LONGEST_RISE)


def clear_of(background: NDArray[Any]) -> NDArray[Any]:
    """The level from which something is surely not background."""
    return np.asarray(2 * background + CLEARANCE)
