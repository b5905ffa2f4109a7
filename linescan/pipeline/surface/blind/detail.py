"""Find windows that lack detail: a covered lens, lost focus, or one picture in red and blue.

Steel has grain at every scale. A lens that is out of focus takes away the fine scales, and leaves
only the sensor's noise in them. A cover takes away all of them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linescan.core.events import GapReason
from linescan.core.frame import Bytes
from linescan.pipeline.surface.blind.reference import Reference, zone_means
from linescan.pipeline.surface.blind.spectrum import (
    BLOCK,
    Floats,
    Spectrum,
    blocks_of,
    lit_blocks,
    spectra_of,
)
from linescan.pipeline.surface.blind.windows import Flags, Windows, sample_of

STUDY_PIXELS = 1 << 14
# Noise alone makes one scale exceed another: by this over the root of the number of blocks, and
# by a little for rounding.
CHANCE, ROUNDING = 3.4, 0.25
# Grain that is finer than a pixel looks like noise, but is stronger than this.
LEAST_GRAIN = 2.5**2
LEAST_PLAIN_GRAIN = 1.7**2  # The red and blue models are made for rail of even grey and noise too.
# How many times the medium scale must have fallen: without its noise, or with it.
LOST_DETAIL, LOST_GRAIN = 5, 3
# How many times the coarse scale must outweigh the medium one: after such a fall, and without.
BLURRED, BLURRED_BY_ITSELF = 2.5, 12
EVEN, FLAT = 0.15, 0.005  # The range of the zones' levels, over the highest.
SAME_LEVEL = 0.1  # Focus does not change the level by more than this share.
DIM, DIMMED = 28, 0.6  # A level, and a share of the earlier one, that a cover stays below.
# Smooth steel is suspect all the time. Once it is found sound, it is left alone for so many
# windows, unless its medium scale falls to this share or its level changes.
CLEARED_WINDOWS, CLEARED_SHARE = 16, 0.5


class Glance(NamedTuple):
    """At a line or two of each window. It clears nearly all of them."""

    medium: Floats  # [channels, windows]
    is_soft: Flags  # Likewise.
    is_monochrome: Flags  # [windows]

    @classmethod
    def at(cls, lines: Bytes) -> Glance:
        """Take [channels, windows, lines, width]."""
        spectra, shared = spectra_of(blocks := blocks_of(lines))
        noise, fine, medium, coarse = spectra
        most = noise * (1 + 1.3 * CHANCE / math.sqrt(blocks[0, 0].size / BLOCK)) + ROUNDING / 2
        is_soft = (fine <= most) & (coarse - noise >= BLURRED * (medium - most - ROUNDING))
        is_monochrome = np.zeros(lines.shape[1], np.bool_)
        if len(lines) > 1:
            own, shared = spectra[:, :: len(lines) - 1].mean(axis=0), shared.mean(axis=0)
            # What is left of the weaker channel when the other is taken from it, at whatever gain.
            left = own.min(axis=0) - shared**2 / np.maximum(own.max(axis=0), ROUNDING)
            is_monochrome = (left <= ROUNDING) & (shared >= 8 * ROUNDING)
        return cls(medium, is_soft, is_monochrome)


class _Cleared(NamedTuple):
    window: int
    medium: float
    level: float


class Focus:
    """Of one channel of a segment."""

    def __init__(self, channel: int, calibrated: Sequence[Reference]) -> None:
        self._channel, self._calibrated = channel, calibrated
        self._cleared = [_Cleared(-CLEARED_WINDOWS, 0, 0)] * 2  # One alone may be by chance.

    def fault_of(
        self, windows: Windows, index: int, glance: Glance, references: Sequence[Reference]
    ) -> GapReason | None:
        at = self._channel, index
        if not glance.is_soft[at]:
            return None
        level = float(windows.lowest[at].sum()) / windows.lowest.shape[2]
        now = _Cleared(windows.first + index, float(glance.medium[at]), level)
        if all(
            now.window - then.window < CLEARED_WINDOWS
            and now.medium >= CLEARED_SHARE * then.medium
            and math.isclose(now.level, then.level, rel_tol=SAME_LEVEL)
            for then in self._cleared
        ):
            return None
        study = _Study.of(windows.pixels[:, index], self._channel)
        fault = study and (
            study.against(references, self._calibrated) or study.by_itself(references)
        )
        if fault and windows.is_live(*at):
            self._cleared = [_Cleared(-CLEARED_WINDOWS, 0, 0)] * 2
            return fault
        self._cleared = [self._cleared[1], now]
        return None


class _Study(NamedTuple):
    """Of one channel of a window that has only noise at the fine scales."""

    channel: int
    has_colours: bool
    profile: Floats
    level: float
    unevenness: float
    noise: float
    detail: float  # What the medium scale holds beyond that noise.
    is_blank: bool  # Whether that is nothing.
    steepness: float  # How many times more the coarse scale holds.

    @classmethod
    def of(cls, planes: Bytes, channel: int) -> _Study | None:
        sample = sample_of(planes, STUDY_PIXELS)
        profile = sample[channel].sum(axis=0, dtype=np.uint16) / np.float32(sample.shape[1])
        blocks = blocks_of(sample)[:, None, :, lit_blocks(profile)]
        spectra, shared = spectra_of(blocks)
        noise, fine, medium, coarse = spectra[:, channel, 0].tolist()
        chance = noise * CHANCE / math.sqrt(blocks[0].size / BLOCK) + ROUNDING
        # Grain is in both channels, and noise is not.
        if fine - noise > chance or (len(planes) > 1 and shared[:2].mean() > chance / 2):
            return None
        zones, detail = zone_means(profile), medium - noise
        return cls(
            channel,
            len(planes) > 1,
            profile,
            level=float(zones.mean()),
            unevenness=(float(np.ptp(zones)) - 2 * ROUNDING) / max(float(zones.max()), 1),
            noise=noise,
            detail=detail,
            is_blank=detail <= chance + ROUNDING,
            steepness=(coarse - noise) / max(detail, chance),
        )

    def against(
        self, references: Sequence[Reference], calibrated: Sequence[Reference]
    ) -> GapReason | None:
        if not (self.is_blank or self.steepness >= BLURRED):
            return None
        is_empty = self.is_blank and self.unevenness <= EVEN and self.steepness <= BLURRED
        for reference in references:
            before, gain = reference.spectra[self.channel], self._gain_over(reference)
            if (
                (abs(gain - 1) <= SAME_LEVEL or not is_empty)
                and self._is_blur_of(before, gain)
                and reference.has_shape_of(self.channel, self.profile)
            ):
                return "defocused"
            may_be_plain = self.has_colours and self.unevenness > 4 * FLAT and gain > DIMMED
            if is_empty and _has_detail(before) and not may_be_plain:
                return "covered"
        if is_empty and any(self._gain_over(each) <= DIMMED for each in calibrated):
            return "covered"
        return None

    def by_itself(self, references: Sequence[Reference]) -> GapReason | None:
        """The references only say how far a lower exposure has weakened the grain."""
        least_grain = LEAST_GRAIN
        if self.is_blank and self.unevenness <= EVEN:
            most_noise = 26 + self.level / 24  # Of a poor sensor.
            if self.level <= DIM or (self.unevenness <= FLAT and self.noise <= most_noise):
                return "covered"
            if self.has_colours:
                least_grain = LEAST_PLAIN_GRAIN
        alike = [each for each in references if each.has_shape_of(self.channel, self.profile)]
        least_grain *= min([1, *map(self._gain_over, alike)]) ** 2
        if self.noise <= least_grain and (self.is_blank or self.steepness >= BLURRED_BY_ITSELF):
            return "defocused"
        return None

    def _is_blur_of(self, before: Spectrum, gain: float) -> bool:
        if abs(gain - 1) <= SAME_LEVEL and before.medium >= LOST_GRAIN * (self.noise + self.detail):
            return True
        expected = (before.medium - before.finest) * gain**2
        return _has_detail(before) and expected >= max(LOST_DETAIL * self.detail, self.noise / 2)

    def _gain_over(self, reference: Reference) -> float:
        return self.level / max(float(reference.profiles[self.channel].mean()), 1)


def _has_detail(spectrum: Spectrum) -> bool:
    return spectrum.medium >= 1.2 * spectrum.finest + 2 * ROUNDING
