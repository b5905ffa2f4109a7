"""Find windows in which part of the width shows nothing: a dead or stuck tap, or glare.

A lens blurs every real edge, and a real edge wanders. A tap ends from one column to the next.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.events import GapReason
from linescan.core.frame import Bytes
from linescan.pipeline.surface.bands import runs_of
from linescan.pipeline.surface.blind.reference import Reference
from linescan.pipeline.surface.blind.windows import Flags, Windows

BLACK, WHITE = 24, 240
DIM = 32  # A window that peaks at this, and at half the earlier mean, shows nothing.
STEP = 16  # A lit column is more than twice as bright as a black one beside it, and this much more.
NARROWEST = 8  # Columns. Fewer are for the calibration to fill.
SCATTERED_SHARE = 1 / 64  # Of the width: so many stuck columns are a fault, wherever they lie.
MOST_TAPS = 16
# Polished steel may mirror the lamp in a band, so with nothing to go by, glare must be this wide.
WIDE_GLARE, WIDE_GLARE_SHARE = 64, 0.65  # Columns in a row, or of the width.
CLIPPED_GLARE = 16  # Or so many in a row at 255. The steel's grain breaks up such a band.
NEARLY_WHITE = 210  # What was as bright may clip by itself.
SAME_PRODUCT = 1.25  # The most by which the gains of the other columns may differ.


class Columns(NamedTuple):
    """Arrays of [channels, windows]. They clear nearly all windows."""

    may_be_dead: Flags
    may_be_glare: Flags
    is_dim: Flags  # Across the whole width.

    @classmethod
    def of(cls, windows: Windows) -> Columns:
        shape = windows.lowest.shape
        lowest, highest = (each.reshape(-1, shape[2]) for each in (windows.lowest, windows.highest))
        clipped = stepping = np.zeros(len(lowest), np.bool_)
        if lowest.max() >= WHITE:
            clipped = _count(lowest >= WHITE) >= NARROWEST
        if highest.min() <= BLACK:
            is_black, lit = highest <= BLACK, cv2.add(cv2.add(highest, highest), STEP)
            steps = is_black[:, 1:] & (lowest[:, :-1] > lit[:, 1:])
            stepping = (steps | is_black[:, :-1] & (lowest[:, 1:] > lit[:, :-1])).any(axis=1)
        if (is_still := lowest == highest).any():
            stepping = stepping | (_count(_is_stuck(is_still, lowest)) >= NARROWEST)
        return cls(
            stepping.reshape(shape[:2]),
            clipped.reshape(shape[:2]),
            windows.highest.max(axis=2) <= DIM,
        )

    @property
    def suspects(self) -> Flags:
        return np.asarray((self.may_be_dead | self.may_be_glare | self.is_dim).any(axis=0))

    def faults(
        self, windows: Windows, window: int, references: Sequence[Reference], known_dead: Flags
    ) -> Iterator[GapReason]:
        for channel in range(len(self.may_be_dead)):
            at = channel, window
            lowest, highest = windows.lowest[at], windows.highest[at]
            if (
                self.may_be_glare[at]
                and (lowest.max() == 255 or windows.is_live(*at))
                and _has_glare(lowest, highest, channel, references)
            ):
                yield "glare"
            if self.may_be_dead[at] and windows.is_live(*at):
                profiles = [each.profiles[channel] for each in references]
                if _has_dead_tap(lowest, highest, profiles, known_dead):
                    yield "dead_tap"
            # Whatever detail is left may be a tap's edge, which shows even under a cover.
            levels = (each.profiles[channel].mean() for each in references)
            is_dimmed = self.is_dim[at] and any(highest.max() <= level / 2 for level in levels)
            if is_dimmed and windows.is_live(*at):
                yield "covered"


def _has_dead_tap(
    lowest: Bytes, highest: Bytes, profiles: Sequence[NDArray[np.float32]], known_dead: Flags
) -> bool:
    width, is_still = len(lowest), (lowest == highest) & ~known_dead
    is_stuck, is_black = _is_stuck(is_still, lowest), (highest <= BLACK) & ~known_dead
    for profile in profiles:  # A lower gain leaves a clipped band as flat as it was.
        is_stuck &= (profile < NEARLY_WHITE) | (lowest < highest.max())
    if _longest_run(is_stuck) >= NARROWEST:
        return True
    # Some taps read every second or fourth column.
    beside = cv2.dilate(lowest[None], np.ones((1, 3), np.uint8))[0]
    is_lone = is_black & (beside > 2 * highest.astype(np.int16) + STEP)
    is_noisy_beside = cv2.dilate((highest - lowest)[None], np.ones((1, 3), np.uint8))[0] > 3
    if np.count_nonzero(is_stuck & is_noisy_beside | is_lone & _are_apart(is_black)) >= max(
        NARROWEST, SCATTERED_SHARE * width
    ):
        return True

    steps = [*_steps(is_black, lowest, highest)]
    is_alone = len({step.run for step in steps}) == 1  # A narrower strip has two edges.
    for run, column, beside in steps:
        is_exact, on_boundary = is_still[beside].all(), column * MOST_TAPS % width == 0
        is_enclosed = sum(other.run == run for other in steps) == 2
        lit = _lit_beside(highest[beside].max())
        if any(profile[beside].mean() > lit for profile in profiles):
            if is_exact or is_enclosed or (on_boundary and is_alone):
                return True
        # It has always been black here, as a background is, so more is asked.
        elif is_alone and int(is_exact) + is_enclosed + on_boundary >= 2:
            return True
    return False


class _Step(NamedTuple):
    """Where a run of black columns meets lit ones, with no column between."""

    run: tuple[int, int]
    column: int
    beside: slice  # The nearest of the black ones.


def _steps(is_black: Flags, lowest: Bytes, highest: Bytes) -> Iterator[_Step]:
    for start, stop in runs_of(is_black):
        if is_black[start] and stop - start >= NARROWEST:
            for column, beside, outwards in (
                (start, slice(start, start + NARROWEST), lowest[:start][::-1]),
                (stop, slice(stop - NARROWEST, stop), lowest[stop:]),
            ):
                if len(outwards) >= 4 and outwards[0] > max(
                    _lit_beside(highest[beside].max()), 0.6 * outwards[1:4].mean()
                ):
                    yield _Step((start, stop), column, beside)


def _lit_beside(black: np.uint8) -> int:
    return 2 * int(black) + STEP


def _are_apart(flags: Flags) -> Flags:
    """Flags in runs of one or two."""
    kernel = np.ones((1, 3), np.uint8)
    return np.asarray(cv2.morphologyEx(flags.view(np.uint8)[None], cv2.MORPH_TOPHAT, kernel)[0] > 0)


def _has_glare(
    lowest: Bytes, highest: Bytes, channel: int, references: Sequence[Reference]
) -> bool:
    is_white = lowest >= WHITE
    if _longest_run(is_white) >= WIDE_GLARE or is_white.mean() >= WIDE_GLARE_SHARE:
        return True
    is_clipped = lowest == 255
    for reference in references:
        before = reference.profiles[channel]
        rest = (highest < WHITE) & (before > BLACK)
        ratios = (lowest[rest] / 2 + highest[rest] / 2) / before[rest]
        low, middle = np.quantile(ratios, [0.15, 0.5]) if rest.any() else (1, 1)
        expected = reference.brightest[channel] * max(1, middle)
        is_clipped &= expected < WHITE
        new = _longest_run(is_white & (expected < NEARLY_WHITE))
        if middle <= SAME_PRODUCT * low and new >= max(NARROWEST, SCATTERED_SHARE * len(lowest)):
            return True
    return _longest_run(is_clipped) >= CLIPPED_GLARE


def _is_stuck(is_still: Flags, levels: Bytes) -> Flags:
    return is_still & (levels > BLACK) & (levels < WHITE)


def _longest_run(flags: Flags) -> int:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return int((edges[1::2] - edges[::2]).max(initial=0))


def _count(flags: Flags) -> NDArray[np.int32]:
    return np.asarray(np.bitwise_count(np.packbits(flags, axis=1)).sum(axis=1, dtype=np.int32))
