"""Measure one channel's columns from a dark and a flat capture, or say why they cannot serve."""

from dataclasses import dataclass

import numpy as np

from linescan.calibration.profiles import (
    NEIGHBOURS,
    Mask,
    PerColumn,
    lasting_part,
    local_median,
    middle_mean,
    name_columns,
    nearest_in,
    runs_of,
    spread,
)
from linescan.core.calibration import Response
from linescan.core.errors import InputError
from linescan.core.frame import Bytes, Channel

# Levels are on the 8-bit scale.
MAX_DARK = 40
MIN_SPAN = 32  # Of the flat above the dark, where it is brightest.
SATURATED = 254
HOT_EXCESS = 32  # A smaller offset in the dark is simply subtracted.
DIMMEST = 1 / 4  # Of the brightest columns. Dimmer ones are not amplified.
SHORT_LINES, SHORT_TEXTURE = 512, 0.02  # A flat that is shorter must also be plainer.


class TooDarkError(InputError):
    """A channel got too little light to be measured."""


@dataclass(frozen=True, eq=False)
class ChannelColumns:
    dark: PerColumn
    measured: PerColumn  # The flat above the dark,
    span: PerColumn  # and what is learned of it.
    dead: Mask  # Dead, stuck or hot.
    surface: Mask  # Where the flat showed the target, so that gain could be measured.
    texture: float  # How much the flat's two ends differ, as a share of its level.

    @property
    def response(self) -> Response:
        dark, flat = (np.clip(x, 0, 255).round(2) for x in (self.dark, self.dark + self.span))
        dead = np.flatnonzero(self.dead)
        return Response(tuple(dark.tolist()), tuple(flat.tolist()), tuple(dead.tolist()))


def measure_columns(channel: Channel, dark_lines: Bytes, flat_lines: Bytes) -> ChannelColumns:
    dark = dark_lines.mean(axis=0)
    blocks = _block_means(flat_lines) - dark
    _check_unlit(channel, dark_lines, dark, blocks.mean(axis=0))
    blocks = _at_one_exposure(blocks)
    measured = middle_mean(blocks)
    around = local_median(measured)
    if around.max() < MIN_SPAN:
        raise TooDarkError(
            f"the flat is too dark: {channel} is at most {max(around.max(), 0):.0f} levels of 255 "
            f"above the dark, and {MIN_SPAN} are needed; add light or exposure, "
            "or give --bits if 16-bit pixels use fewer"
        )
    surface = _surface(blocks, around)
    dead = _hot_in_dark(dark_lines, dark) | (_is_lit(around) & (measured < around / 6))
    dead |= _hot_in_flat(channel, flat_lines, dead)
    if not (usable := surface & ~dead).any():
        raise InputError(f"the flat shows no even surface: {channel} changes from line to line")

    quarter = max(1, len(blocks) // 4)
    ends = middle_mean(blocks[:quarter]), middle_mean(blocks[-quarter:])
    texture = spread((ends[0] - ends[1])[usable] / around[usable]) / 2**0.5
    if len(flat_lines) < SHORT_LINES and texture > SHORT_TEXTURE:
        raise InputError(
            f"the flat has {len(flat_lines)} lines, too few to tell its texture ({texture:.1%} in "
            f"{channel}) from gain; take {SHORT_LINES} or more, or use a plainer target"
        )
    nearest = nearest_in(usable)  # What lies outside must not leak in through the filter.
    unmarked = _without_long_marks(blocks, measured, around, usable)
    span = lasting_part(*(profile[nearest] for profile in (unmarked, *ends)))
    # A coarse model averages dead columns with their neighbours, so they keep their true levels.
    span = np.where(dead, measured, _neutral_outside(surface, span))
    return ChannelColumns(dark, measured, span, dead, surface, texture)


def _block_means(lines: Bytes) -> PerColumn:
    height = max(4, len(lines) // 512)
    blocks = lines[: len(lines) // height * height].reshape(-1, height, lines.shape[1])
    return np.asarray(blocks.mean(axis=1), np.float64)


def _at_one_exposure(blocks: PerColumn) -> PerColumn:
    """Leave out the lines before and after the target, and even out the lamp's flicker."""
    usual = np.maximum(local_median(blocks.mean(axis=0)), 1)
    bright = usual >= usual.max() / 2
    brightness = np.maximum(np.median(blocks[:, bright] / usual[bright], axis=1), 1e-3)
    shown = brightness >= np.percentile(brightness, 90) / 2
    evened = blocks[shown] * (np.median(brightness[shown]) / brightness[shown, None])
    return np.asarray(evened, np.float64)


def _without_long_marks(
    blocks: PerColumn, whole: PerColumn, around: PerColumn, usable: Mask
) -> PerColumn:
    """Where a scratch fills most of the flat, take the level from a section that it spares."""
    sections = np.array([middle_mean(part) for part in np.array_split(blocks, min(8, len(blocks)))])
    plainest = sections[np.abs(sections - around).argmin(axis=0), np.arange(len(whole))]
    scatter = spread(((sections - whole)[:, usable] / around[usable]).ravel())
    return np.where(np.abs(plainest - whole) > (0.02 + 4 * scatter) * around, plainest, whole)


def _check_unlit(channel: Channel, lines: Bytes, dark: PerColumn, light: PerColumn) -> None:
    level, shape = local_median(dark), local_median(light)
    if level.max() > MAX_DARK:
        cause = f"{channel} reaches {level.max():.0f} of 255, and {MAX_DARK} is the limit"
    elif (change := np.ptp(_block_means(lines).mean(axis=1))) > 6:
        cause = f"{channel} changes by {change:.0f} levels along it"
    elif min(np.ptp(level), np.ptp(shape)) > 6 and np.corrcoef(level, shape)[0, 1] > 0.9:
        cause = f"{channel} shows the shape of the flat"
    else:
        return
    swapped = light.mean() < -MIN_SPAN / 2
    remedy = "are dark and flat swapped?" if swapped else "cover the lens and take it again"
    raise InputError(f"the dark is lit: {cause}; {remedy}")


def _hot_in_dark(lines: Bytes, dark: PerColumn) -> Mask:
    noise = lines[:1024].std(axis=0)
    flickers: Mask = noise > 4 * local_median(noise) + 4
    return flickers | (dark > local_median(dark) + HOT_EXCESS)


def _hot_in_flat(channel: Channel, lines: Bytes, dead: Mask) -> Mask:
    """A column or two that clip far above their neighbours. Other clipping is overexposure."""
    clipped = ((lines >= SATURATED).mean(axis=0) > 0.2) & ~dead
    hot: Mask = clipped & (local_median(lines.mean(axis=0), 2) < 0.85 * SATURATED)
    if (overexposed := clipped & ~hot).any():
        raise InputError(
            f"the flat is saturated: {channel} clips in columns {name_columns(overexposed, 3)}; "
            "lower the exposure until the brightest columns are near 200 of 255"
        )
    return hot


def _is_lit(around: PerColumn) -> Mask:
    return np.asarray(around >= DIMMEST * around.max())


def _surface(blocks: PerColumn, around: PerColumn) -> Mask:
    """Start from the bright columns, and spread as far as a lens or a lamp could explain.

    They fade smoothly and stay as they are. A step is the target's edge, and columns that
    change from line to line look at ballast.
    """
    low, high = np.percentile(blocks, [25, 75], axis=0)
    steady = local_median(high - low) < 0.35 * around
    padded = np.pad(around, NEIGHBOURS // 2, "edge")
    left, right = padded[:-NEIGHBOURS], padded[NEIGHBOURS:]
    smooth = np.minimum(left, right) > 0.55 * np.maximum(left, right)
    bright = around >= around.max() / 2
    surface = np.zeros(len(around), np.bool_)
    for run in runs_of(_is_lit(around) & steady & (smooth | bright)):
        surface[run.slice] = bright[run.slice].any()
    return surface


def _neutral_outside(surface: Mask, span: PerColumn) -> PerColumn:
    """Give the other columns a gain of 1, and fade to it so that no edge is drawn."""
    nearest = nearest_in(surface)
    fade = np.minimum(np.abs(np.arange(len(span)) - nearest) / NEIGHBOURS, 1)
    return np.asarray((1 - fade) * span[nearest] + fade * np.median(span[surface]), np.float64)
