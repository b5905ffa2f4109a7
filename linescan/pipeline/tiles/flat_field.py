"""Apply a calibration: even out the columns, fill the dead ones, and lay blue over red.

It works at the model's scale. A model pixel's dark and flat levels are the means of its columns',
so a coarse model pays for few pixels, and a lone dead column needs no filling.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.calibration import Calibration, Response
from linescan.core.errors import InputError
from linescan.core.frame import OPPOSITE_LIGHT, Bytes, Channel, Direction
from linescan.core.spec import ModelSpec

MAX_GAIN = 8
_FRACTION_BITS = 8
_CHUNK_PIXELS = 1 << 17  # OpenCV does not broadcast, so tables are repeated to about this size.


def check_fit(calibration: Calibration, spec: ModelSpec) -> None:
    if absent := [channel for channel in spec.channels if channel not in calibration.channels]:
        raise InputError(
            f"the calibration has {' and '.join(calibration.channels)}, "
            f"and model {spec.name} needs {' and '.join(absent)}"
        )


class FlatField:
    """For blocks that the tiler has padded on both sides to whole tiles."""

    def __init__(self, calibration: Calibration, spec: ModelSpec, direction: Direction) -> None:
        self.coarse = (
            FlatField(calibration, spec.coarse_alone(), direction) if spec.coarse else None
        )
        sensed = _as_sensed(spec.channels, direction)
        self.responses = responses = [calibration.channels[channel] for channel in sensed]
        level = float(np.mean([typical_span(response) for response in responses]))
        lag = direction * calibration.blue_lag_lines / spec.scale
        lags = [lag if channel == "blue" else 0 for channel in sensed]
        self.reach = math.ceil(max(map(abs, lags)))
        self._sensors = [
            _Sensor(response, level, self.reach + lag, spec)
            for response, lag in zip(responses, lags, strict=True)
        ]

    def apply(self, planes: Bytes, first_column: int = 0) -> Bytes:
        """Correct all but the first and last `reach` lines."""
        channels, lines, width = planes.shape
        columns = slice(first_column, first_column + width)
        corrected = np.empty((channels, lines - 2 * self.reach, width), np.uint8)
        for plane, sensor, out in zip(planes, self._sensors, corrected, strict=True):
            sensor.even_out(plane, columns, out)
            sensor.fill_dead(columns, out)
        return corrected


def typical_span(response: Response) -> float:
    """How far the flat lies above the dark. Every column is brought to this."""
    return float(np.median(np.subtract(response.flat, response.dark)))


class _Sensor:
    """One channel's tables. Gains are 16-bit fixed point, which is faster than floats."""

    def __init__(
        self, response: Response, level: float, first_line: float, spec: ModelSpec
    ) -> None:
        dark = np.rint(_at_model_scale(response.dark, spec)).clip(0, 255)
        span = _at_model_scale(response.flat, spec) - dark
        # A column that got next to no light holds only noise, which must not be amplified.
        gain = np.divide(level, span, np.ones_like(span), where=span * MAX_GAIN > max(level, 0))
        fixed = np.rint(gain.clip(1 / MAX_GAIN) * (1 << _FRACTION_BITS))
        # Between two lines, each gets its share of the gain.
        self._first_line, next_share = int(first_line), np.rint(first_line % 1 * fixed)
        shares = [fixed - next_share, next_share] if first_line % 1 else [fixed]
        self._chunk_lines = max(1, _CHUNK_PIXELS // len(dark))
        self._dark = np.tile(dark.astype(np.uint8), (self._chunk_lines + 1, 1))
        self._gains = [np.tile(g.astype(np.uint16), (self._chunk_lines, 1)) for g in shares]
        self._scratch = np.empty(2 * self._dark.size, np.uint16)
        is_dead = np.isin(np.arange(len(response.dark)), response.dead)
        self._is_dead = _at_model_scale(is_dead, spec) > 0.5

    def even_out(self, plane: Bytes, columns: slice, out: Bytes) -> None:
        for top in range(0, len(out), self._chunk_lines):
            target = out[top : top + self._chunk_lines]
            lines = len(target)
            raw = plane[self._first_line + top :][: lines + len(self._gains) - 1]
            light = self._scratch[: raw.size].reshape(raw.shape)
            total = self._scratch[-target.size :].reshape(target.shape)
            light[:] = cv2.subtract(raw, self._dark[: len(raw), columns])
            cv2.multiply(light[:lines], self._gains[0][:lines, columns], total)
            for gain in self._gains[1:]:
                cv2.add(total, cv2.multiply(light[1:], gain[:lines, columns], light[1:]), total)
            target[:] = np.right_shift(total, _FRACTION_BITS, out=total)

    def fill_dead(self, columns: slice, out: Bytes) -> None:
        dead, live = np.flatnonzero(self._is_dead[columns]), np.flatnonzero(~self._is_dead[columns])
        if len(dead) and len(live):
            after = np.searchsorted(live, dead)
            left, right = live.take(after - 1, mode="clip"), live.take(after, mode="clip")
            out[:, dead] = (out[:, left].astype(np.uint16) + out[:, right] + 1) >> 1


def _as_sensed(channels: Sequence[Channel], direction: Direction) -> Sequence[Channel]:
    """Travelling backwards, the stitcher has swapped red and blue."""
    if direction == 1 or not OPPOSITE_LIGHT.keys() <= set(channels):
        return channels
    return [OPPOSITE_LIGHT.get(channel, channel) for channel in channels]


def _at_model_scale(
    values: Sequence[float] | NDArray[np.bool_], spec: ModelSpec
) -> NDArray[np.float64]:
    whole = np.pad(np.asarray(values, np.float64), (0, -len(values) % spec.scale), "edge")
    means = whole.reshape(-1, spec.scale).mean(axis=1)
    left, right = spec.margins
    return np.pad(means, (left, right + -len(means) % spec.stride), "edge")
