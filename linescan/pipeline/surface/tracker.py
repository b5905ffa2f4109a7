"""Follow the edges from band to band, and notice when only the background is left.

Background alone looks like dim steel. The background last seen beside the surface distinguishes
them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.pipeline.surface.bands import BIN_COLUMNS, MEDIAN_REACH, lasting
from linescan.pipeline.surface.edges import Floats, clear_of, find_edges, may_have_background
from linescan.pipeline.surface.faults import CODES, DARK_LEVEL

PLAIN_BANDS = 16  # Steel that has filled this many is not searched, and waits for nothing.
TRUSTED_BANDS = 32  # A bright defect on dim steel has edges too, but does not keep them so long.
UNSEEN = np.float32(1e5)  # The background's width in a band that shows no surface.


class BandEdges(NamedTuple):
    """Of the next bands. The faults may be a band behind."""

    # [bands, 2]: how many columns are background, on the left and on the right.
    backgrounds: Floats
    faults: Bytes  # A code for each band that shows nothing but background, or less.


class EdgeTracker:
    def __init__(self, width: int, background_level: float) -> None:
        self.background_level = background_level  # As last seen beside the surface; NaN until then.
        self._odd_columns = width % BIN_COLUMNS
        self._profiles = np.empty((0, width // BIN_COLUMNS), np.uint8)
        self._done = 0  # Of those profiles. They are kept as context.
        self._faults = np.zeros(1, np.uint8)  # Of the last band given out, and of one that waits.
        # In a row, up to the last one done. A segment may be short, so it has a head start.
        self._bands_with_edge = TRUSTED_BANDS // 2

    def push(self, profiles: Bytes, *, final: bool) -> BandEdges:
        """Take the next bands, and give out those that no later band can change."""
        held, start = np.concatenate([self._profiles, profiles]), self._done
        top = held.max(axis=1).astype(np.float32)
        suspect = may_have_background(held, top)
        plain = _is_rare(suspect)
        # A surface's first bands count as the background before them did, until they are searched.
        earlier = top[np.maximum.accumulate(np.arange(len(top)) * ~suspect)]
        top = np.where(plain, earlier, top)
        stop = len(held) if final else max(start, len(held) - MEDIAN_REACH)
        stop += int(np.logical_and.accumulate(plain[stop:]).sum())

        backgrounds, levels = np.zeros((2, stop - start, 2), np.float32)
        top, doubtful = top[start:stop], np.flatnonzero(~plain[start:stop])
        if len(doubtful):
            steady = lasting(held)[start + doubtful]
            backgrounds[doubtful], levels[doubtful], top[doubtful] = find_edges(
                held[start + doubtful], steady
            )
            backgrounds[:, 1] += self._odd_columns * (backgrounds[:, 1] > 0)
        self._done = min(stop, max(PLAIN_BANDS, MEDIAN_REACH))
        self._profiles = held[stop - self._done :]
        faults = self._faults_of(backgrounds.max(axis=1) > 0, levels.max(axis=1), top)
        backgrounds[(faults > 0) | (top <= DARK_LEVEL)] = UNSEEN
        return BandEdges(
            backgrounds,
            faults if math.isnan(self.background_level) else self._widened(faults, final),
        )

    def _faults_of(self, has_edge: NDArray[np.bool_], levels: Floats, top: Floats) -> Bytes:
        """A band with no edge is all surface, unless it is as dark as the background was."""
        faults = np.zeros(len(top), np.uint8)
        if not has_edge.any() and math.isnan(self.background_level):
            self._bands_with_edge *= not len(top)
        elif len(top):
            streaks = _streaks(has_edge, self._bands_with_edge)
            learned = np.where(streaks >= TRUSTED_BANDS, np.arange(1, len(top) + 1), 0)
            latest = np.maximum.accumulate(learned)
            background = np.append(np.float64(self.background_level), levels)[latest]
            self._bands_with_edge, self.background_level = int(streaks[-1]), float(background[-1])
            faults[~has_edge & (top < clear_of(background))] = CODES["no_surface"]
            faults[~has_edge & (top < background / 2)] = CODES["dark"]
        return faults

    def _widened(self, faults: Bytes, final: bool) -> Bytes:
        """The surface ends somewhere in the band next to a fault, so that band shares it."""
        held = np.concatenate([self._faults, faults, np.zeros(1, np.uint8)])
        waits = not final and len(held) > 2
        self._faults = held[-2 - waits : -1]
        beside = np.maximum(held[:-2], held[2:])
        widened = np.where(held[1:-1] > 0, held[1:-1], beside)
        return widened[: len(widened) - waits]


def _is_rare(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether less than a quarter of the latest bands are flagged."""
    recent = flags.astype(np.intp).cumsum()
    recent[PLAIN_BANDS:] -= recent[:-PLAIN_BANDS].copy()
    seen = np.arange(1, len(flags) + 1).clip(max=PLAIN_BANDS)
    return np.asarray(4 * recent < seen, np.bool_)


def _streaks(flags: NDArray[np.bool_], before: int) -> NDArray[np.intp]:
    """How many flags in a row end at each one, if `before` came before the first."""
    index = np.arange(len(flags))
    return index - np.maximum.accumulate(np.where(flags, -1 - before, index))
