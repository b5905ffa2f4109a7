"""Measure how much lines vary at four scales. Noise is equally strong at all of them.

Only the direction across the lines is used, which the surface's speed has no bearing on.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.jit import Code, Function, Pointer, Value, Variable, compiled

BLOCK = 32  # Columns.
# For each scale, four waves, by their number of half periods in a block.
_HALF_PERIODS = np.array([(25, 27, 29, 31), (12, 14, 16, 18), (6, 7, 9, 10), (2, 3, 4, 5)])
_WAVES = _HALF_PERIODS.size
_MEDIAN_OF_NOISE = 0.84  # Over its mean, for the energy of four waves.
_MEDIAN_CHANCE = 5.5  # About five standard errors of the ratio of two medians.
_LIT_SHARE = 0.4  # Of the brightest block.

Floats = NDArray[np.float32]


class Spectrum(NamedTuple):
    """Variances, in grey levels squared."""

    finest: float  # Periods of 2 to 2.6 px. A blurred picture has only noise here.
    fine: float  # 3.5 to 5 px
    medium: float  # 6 to 11 px
    coarse: float  # 13 to 32 px


def blocks_of(lines: Bytes) -> Bytes:
    """Turn [..., width] into [..., blocks, columns]."""
    return lines[..., : lines.shape[-1] // BLOCK * BLOCK].reshape(*lines.shape[:-1], -1, BLOCK)


def lit_blocks(profile: Floats) -> NDArray[np.bool_]:
    """Which of them are no background."""
    levels = profile[: len(profile) // BLOCK * BLOCK].reshape(-1, BLOCK).sum(axis=1)
    return np.asarray(levels >= _LIT_SHARE * levels.max())


def spectra_of(blocks: Bytes) -> tuple[Floats, Floats]:
    """Take [channels, groups, ..., columns], and give each group's means.

    They are the variances, as [scales, channels, groups], and what the first and the last channel
    share of them, as [scales, groups].
    """
    channels, groups = blocks.shape[:2]
    count = blocks[0, 0].size // BLOCK
    sums = np.empty((channels + 1, groups, *_HALF_PERIODS.shape), np.float32)
    arrays = np.ascontiguousarray(blocks), _weights(), sums
    _summing(channels)(*(array.ctypes.data for array in arrays), groups, count)
    means = sums.T.sum(axis=0) / np.float32(count * _HALF_PERIODS.shape[1])
    return means[:, :, :-1].swapaxes(1, 2), means[:, :, -1]


def typical_spectrum(blocks: Bytes) -> Spectrum:
    """By the median of [blocks, columns], so that an edge or a defect does not count.

    All but the finest scale are the least that they can be, given how few blocks there are.
    """
    medians = np.sort(spectra_of(blocks[None])[0][:, 0])[:, len(blocks) // 2]
    finest, *others = (medians / _MEDIAN_OF_NOISE).tolist()
    chance = math.exp(_MEDIAN_CHANCE / math.sqrt(len(blocks)))
    return Spectrum(finest, *(energy / chance for energy in others))


@cache
def _weights() -> Floats:
    """[columns, waves]: tapered, and blind to a level or a slope, so that no coarse shape leaks."""
    across = (np.arange(BLOCK) + 0.5) / BLOCK
    taper, ramps = np.sin(np.pi * across) ** 2, np.stack([np.ones(BLOCK), across - 0.5])
    waves = np.cos(np.pi * np.outer(_HALF_PERIODS, across)) * taper
    waves -= waves @ ramps.T @ np.linalg.inv(ramps * taper @ ramps.T) @ (ramps * taper)
    return np.ascontiguousarray(waves.T / np.linalg.norm(waves, axis=1), np.float32)


@cache
def _summing(channels: int) -> Function:
    code = Code()
    pixels = code.pointer_argument("i8")
    weights, sums = code.pointer_argument("float"), code.pointer_argument("float")
    groups, count = code.index_arguments(2)
    with code.loop(groups) as group:
        totals = [Variable(code.number(0, "float", _WAVES)) for _ in range(channels + 1)]
        with code.loop(count) as block:
            own = [
                _amplitudes(pixels + ((groups * channel + group) * count + block) * BLOCK, weights)
                for channel in range(channels)
            ]
            for total, first, second in zip(totals, [*own, own[0]], [*own, own[-1]], strict=True):
                total.set(total.get().plus_product(first, second))
        for place, total in enumerate(totals):
            (sums + (groups * place + group) * _WAVES).store(total.get())
    return compiled(code)


def _amplitudes(block: Pointer, weights: Pointer) -> Value:
    levels = block.load(BLOCK).cast("uitofp", "float")
    parts = [block.code.number(0, "float", _WAVES)] * 4  # They need not wait for one another.
    for column in range(BLOCK):
        level, weight = levels.shuffled([column] * _WAVES), (weights + column * _WAVES).load(_WAVES)
        parts[column % 4] = parts[column % 4].plus_product(level, weight)
    return parts[0] + parts[1] + (parts[2] + parts[3])
