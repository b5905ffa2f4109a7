"""From captures to a calibration, with all that its user should know about it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from linescan.calibration.capture import Capture
from linescan.calibration.lag import Lag, measure_lag
from linescan.calibration.profiles import (
    NEIGHBOURS,
    Mask,
    PerColumn,
    local_median,
    name_columns,
    runs_of,
    spread,
)
from linescan.calibration.response import ChannelColumns, TooDarkError, measure_columns
from linescan.core.calibration import Calibration
from linescan.core.errors import InputError
from linescan.core.frame import OPPOSITE_LIGHT, Channel

MAX_TEXTURE = 0.03  # Shares of the flat's level, above which it earns a warning.
MAX_MARK = 0.12


@dataclass(frozen=True, eq=False)
class Estimate:
    channels: dict[Channel, ChannelColumns]
    lag: Lag | None  # None without both red and blue.
    warnings: list[str]

    @property
    def calibration(self) -> Calibration:
        responses = {channel: columns.response for channel, columns in self.channels.items()}
        lag = float(self.lag.lines if self.lag else 0)  # As it will be read, so the id is the same.
        return Calibration(blue_lag_lines=lag, channels=responses)


def estimate(dark: Capture, flat: Capture, texture: Capture | None = None) -> Estimate:
    channels = measure_channels(dark, flat)
    warnings = list(_warnings(channels))
    if "green" in flat.channels and "green" not in channels and flat.plane("green").any():
        warnings.append("green is too dark to measure, and is left out")
    if texture:
        texture = texture.shaped_like(flat)
        texture.check_matches(flat.shaped_like(texture))
    if not OPPOSITE_LIGHT.keys() <= channels.keys():
        if texture:
            warnings.append("the texture is not used: it serves to align red and blue")
        return Estimate(channels, None, warnings)
    if texture is None:
        return Estimate(channels, Lag(doubt="no texture was given"), warnings)
    lag = _lag(texture, channels["red"].surface & channels["blue"].surface)
    if lag.doubt:
        warnings.append(
            f"the red/blue offset is left at 0: {lag.doubt}; "
            "for a texture, move a flat, speckled print under the camera"
        )
    return Estimate(channels, lag, warnings)


def measure_channels(dark: Capture, flat: Capture) -> dict[Channel, ChannelColumns]:
    dark, flat = dark.shaped_like(flat), flat.shaped_like(dark)
    flat.check_matches(dark)
    channels: dict[Channel, ChannelColumns] = {}
    for channel in flat.channels:
        try:
            channels[channel] = measure_columns(channel, dark.plane(channel), flat.plane(channel))
        except TooDarkError:
            if channel != "green":  # Red and blue lamps leave it dark.
                raise
    dead = np.any([columns.dead for columns in channels.values()], axis=0)
    if dead.sum() > max(16, len(dead) // 10):
        raise InputError(f"{dead.sum()} of {len(dead)} columns look dead; is the flat even?")
    if "grey" not in channels:
        try:
            grey = measure_columns("grey", dark.plane("grey"), flat.plane("grey"))
        except TooDarkError:  # Green is most of luminance.
            return channels
        channels["grey"] = replace(grey, dead=dead)
    return channels


def _lag(texture: Capture, surface: Mask) -> Lag:
    red, blue = texture.channels.index("red"), texture.channels.index("blue")
    parts = [stretch[:, run.slice] for stretch in texture.stretches for run in runs_of(surface)]
    return measure_lag([(part[:, :, red], part[:, :, blue]) for part in parts])


def _warnings(channels: dict[Channel, ChannelColumns]) -> Iterator[str]:
    measured = channels.values()
    if (texture := max(columns.texture for columns in measured)) > MAX_TEXTURE:
        yield (
            f"the flat's two ends differ by {texture:.1%}, so its gains are rough; "
            "take a longer one, or use a plainer target"
        )
    if (grain := max(map(_grain, measured))) > MAX_TEXTURE:
        yield (
            f"a grain of {grain:.1%} lasts through the flat, and is learned as gain; "
            "if the target stood still, take it again while it moves"
        )
    elif (marks := np.any([_marks(columns) for columns in measured], axis=0)).any():
        yield (
            f"a mark lasts through the flat in columns {name_columns(marks)}, and is learned as "
            "gain; that is right for dust in the camera, and wrong for a scratch on the target"
        )
    if (outside := ~np.all([columns.surface for columns in measured], axis=0)).any():
        yield (
            f"the flat shows no even, lit surface in columns {name_columns(outside)}, "
            "so they are not brightened"
        )


def _detail(columns: ChannelColumns) -> PerColumn:
    """The fine pattern, as a share of the level. Near an edge it looks like shading."""
    inner = np.zeros_like(columns.surface)
    for run in runs_of(columns.surface):
        inner[run.widened(-NEIGHBOURS).clipped(0, len(inner)).slice] = True
    around = np.maximum(local_median(columns.span), 1)
    return np.where(inner & ~columns.dead, columns.span / around - 1, 0)


def _grain(columns: ChannelColumns) -> float:
    """The part of the fine pattern that neighbours share. A sensor's errors are independent."""
    detail = _detail(columns)[columns.surface]
    shared = spread(detail[1:] + detail[:-1]) ** 2 - spread(np.diff(detail)) ** 2
    return float(np.sqrt(max(shared, 0)) / 2)


def _marks(columns: ChannelColumns) -> Mask:
    detail = _detail(columns)
    marked = np.abs(detail) > max(MAX_MARK, 4 * spread(detail[columns.surface]))
    return marked & (local_median(marked, 1) > 0)  # One odd column is the sensor's.
