"""Tell from the pixels whether the surface under the camera is still the same.

Sensor noise, a lamp that flickers or is switched off, and a little vibration are no change.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.pipeline.surface.faults import DARK_LEVEL

BIN_COLUMNS = 4
REFERENCE_LINES = 16
FLICKER = 1.25  # By how much a lamp that is on may vary.
LIVE_NOISE, LEAST_NOISE = 0.1, 1.0  # Levels in a bin: of any sensor, and to judge changes by.
DEVIATION_PER_DIFFERENCE = 0.886  # Of normal noise.
# Vibration shifts a share of the step to a neighbouring bin into this one: at most, and typically.
MOST_VIBRATION, USUAL_VIBRATION = 0.5, 0.1
# Noise is new in each line, while texture that moves is correlated with the line before. Faint
# texture takes several looks, so what each shows beyond chance is summed, in standard errors.
CHANCE_ERRORS, CERTAIN_ERRORS = 1.5, 4.0
# A mark passes if, over so many lines of one bin, the squares of its change in noises reach this.
MARK_LINES, MARK_ENERGY = 5, 70
# A lit picture is veiled if it keeps less than this share of the first lines' detail, beyond noise.
VEILED_SHARE, CLIPPED_LEVEL = 0.25, 240

Levels = NDArray[np.float32]  # [channels, lines, bins]


class Stillness:
    def __init__(self) -> None:
        self._reference: Levels | None = None  # One mean line, from where the picture last changed.
        self.is_live = False  # Whether the last lines were lit, and had a sensor's noise.
        self.is_veiled = False  # Whether something hid the surface from them, so that it may move.
        self._evidence = self._first_detail = 0.0

    def shows_change(self, planes: Bytes) -> bool:
        """Take the next [channels, lines, width]. Too few lines, or dark ones, show none."""
        lines = _binned(planes)
        is_lit = (lines.max(axis=2) > DARK_LEVEL).all(axis=0)
        if is_lit.sum() < REFERENCE_LINES:
            self.is_live = self.is_veiled = False
            return False
        lines, least_gain = lines[:, is_lit], 1 / FLICKER if is_lit[0] and is_lit[-1] else 0
        mean = lines.mean(axis=1, keepdims=True)
        changes = _changes(lines, mean, 0)
        noise = abs(np.diff(changes, axis=1)).mean(axis=1, keepdims=True) * DEVIATION_PER_DIFFERENCE
        self.is_live = bool(noise.mean() > LIVE_NOISE)
        chance = float(noise.mean() / mean.mean())  # The detail that noise gives to one line.
        noise = np.maximum(noise, max(float(noise.mean()), LEAST_NOISE))
        if self._reference is None:
            self._reference = lines[:, :REFERENCE_LINES].mean(axis=1, keepdims=True)
            self._first_detail = _detail(self._reference) - 2 * chance / REFERENCE_LINES**0.5
        detail = max(0, _detail(mean) - chance / lines.shape[1] ** 0.5)
        is_flat = detail < VEILED_SHARE * self._first_detail
        self.is_veiled = is_flat and bool(mean.mean() < CLIPPED_LEVEL)
        errors = _correlation(changes, _steps(mean), noise) * changes.size**0.5 - CHANCE_ERRORS
        evidence = max(0, self._evidence + errors)
        self._evidence = 0 if errors > 2 * CERTAIN_ERRORS else min(evidence, CERTAIN_ERRORS)
        changed = evidence > CERTAIN_ERRORS or _has_mark(
            _changes(lines, self._reference, least_gain), _steps(self._reference), noise
        )
        if changed:
            self._reference = lines[:, -REFERENCE_LINES:].mean(axis=1, keepdims=True)
        return changed


def _correlation(changes: Levels, steps: Levels, noise: Levels) -> float:
    vibration = np.square(USUAL_VIBRATION * steps)
    covariance = (changes[:, 1:] * changes[:, :-1]).mean(axis=1, keepdims=True)
    return float(((covariance - vibration) / (np.square(noise) + vibration)).mean())


def _has_mark(changes: Levels, steps: Levels, noise: Levels) -> bool:
    squares = np.square(np.maximum(abs(changes) - MOST_VIBRATION * steps, 0) / noise).sum(axis=0)
    return bool(cv2.boxFilter(squares, -1, (1, MARK_LINES), normalize=False).max() > MARK_ENERGY)


def _binned(planes: Bytes) -> Levels:
    _, lines, width = planes.shape
    size, levels = (max(1, width // BIN_COLUMNS), lines), planes.astype(np.float32)
    binned = [cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in levels]
    return np.asarray(binned, np.float32)


def _changes(lines: Levels, reference: Levels, least_gain: float) -> Levels:
    """From one line, where the lamp does not explain them."""
    gains = lines.sum(axis=2, keepdims=True) / reference.sum(axis=2, keepdims=True)
    expected = np.minimum(reference * gains.clip(least_gain, FLICKER), 255)
    return np.asarray(lines - expected, np.float32)


def _detail(line: Levels) -> float:
    return float(_steps(line).mean() / line.mean()) / 2


def _steps(line: Levels) -> Levels:
    steps = cv2.morphologyEx(line[:, 0], cv2.MORPH_GRADIENT, np.ones((1, 3), np.uint8))
    return np.asarray(steps[:, None], np.float32)
