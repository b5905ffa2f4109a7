"""What a sound camera shows: by some lines of its own, or by its calibration."""

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.pipeline.surface.blind.spectrum import (
    BLOCK,
    Spectrum,
    blocks_of,
    lit_blocks,
    typical_spectrum,
)

ZONES = 8
SAME_SHAPE = 0.1  # The share of the light that may lie in other zones, on the same product.
MOST_BLOCKS = 1025
WANDER = 4  # Columns.


class Reference:
    """Nothing is worked out until a fault is suspected."""

    def __init__(self, lines: Bytes) -> None:
        self.lines = lines  # [channels, lines, width]

    @cached_property
    def profiles(self) -> NDArray[np.float32]:
        return np.asarray(self.lines.sum(axis=1, dtype=np.uint32) / self.lines.shape[1], np.float32)

    @cached_property
    def brightest(self) -> NDArray[np.float32]:
        """The highest level of the profile in or near each column."""
        return np.asarray(cv2.dilate(self.profiles, np.ones((1, 2 * WANDER + 1), np.uint8)))

    @cached_property
    def spectra(self) -> list[Spectrum]:
        spectra = []
        for lines, profile in zip(self.lines, self.profiles, strict=True):
            # A frozen or repeated line is no further evidence.
            distinct = np.stack([*{line.tobytes(): line for line in lines}.values()])
            blocks = blocks_of(distinct)[:, lit_blocks(profile)].reshape(-1, BLOCK)
            spectra.append(typical_spectrum(blocks[:: 1 + len(blocks) // MOST_BLOCKS]))
        return spectra

    def has_shape_of(self, channel: int, profile: NDArray[Any]) -> bool:
        """Whether the light lies across the width as it did, at whatever exposure."""
        moved = abs(_shares(profile) - _shares(self.profiles[channel])).sum()
        return bool(moved <= SAME_SHAPE)


def zone_means(lines: NDArray[Any]) -> NDArray[np.float32]:
    width = lines.shape[-1] // ZONES * ZONES
    zones = lines[..., :width].reshape(*lines.shape[:-1], ZONES, width // ZONES)
    return np.asarray(zones.mean(axis=-1, dtype=np.float32))


def _shares(profile: NDArray[Any]) -> NDArray[np.float32]:
    zones = zone_means(profile) + 1
    return np.asarray(zones / zones.sum())
