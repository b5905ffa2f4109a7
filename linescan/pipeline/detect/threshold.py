"""The threshold detector of Soukup and Huber-Mörk, and a contrast test for one channel.

A cavity's far wall faces one light and its near wall the other. So red is bright before it and
dark after it, and blue is the reverse. Three of those four signs make a detection.

With `B` the `background` of a plane, and `d` the spec's `offset`, the signs at line `y` are:

    red[y - d] > spec.red * B_red[y]        blue[y + d] > spec.blue * B_blue[y]
    red[y + d] < B_red[y] / spec.red        blue[y - d] < B_blue[y] / spec.blue

Without both red and blue, the first plane `p` is a detection where either of these holds:

    p[y] > spec.contrast * B[y]             p[y] < B[y] / spec.contrast
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import cast

import cv2
import numpy as np

from linescan.core.frame import Bytes, Channel
from linescan.core.spec import WINDOW_COLUMNS, WINDOW_LINES, ThresholdSpec
from linescan.jit import Code, Function, Value, compiled
from linescan.pipeline.tiles.preprocess import pad

LANES = 16


def background(plane: Bytes) -> Bytes:
    """The rounded mean of the window around each pixel, with the edges repeated."""
    window = (WINDOW_COLUMNS, WINDOW_LINES)
    return cast(Bytes, cv2.blur(plane, window, borderType=cv2.BORDER_REPLICATE))


def detect(
    planes: Bytes, channels: Sequence[Channel], spec: ThresholdSpec, merged: int = 1
) -> Bytes:
    """Mark detections with a non-zero byte, in all but the first and last `spec.reach` lines.

    Each row of the result speaks for `merged` lines.
    """
    lights = [(0, spec.contrast, 0)]  # A plane, its ratio, and the line at which it is bright.
    if "red" in channels and "blue" in channels:
        red, blue = channels.index("red"), channels.index("blue")
        lights = [(red, spec.red, -spec.offset), (blue, spec.blue, spec.offset)]
    margin, side, width = spec.reach, WINDOW_COLUMNS // 2, planes.shape[2]
    # Beyond the window's own border there is room for the last vector to run over.
    padded = pad(planes, (0, 0), (side, -width % LANES + LANES - side))
    lines, pitch = padded.shape[1] - 2 * margin, padded.shape[2]
    hits = np.zeros((-(-lines // merged), pitch), np.uint8)
    sums = np.zeros((len(lights), pitch), np.uint16)
    arguments = [hits.ctypes.data, lines, pitch, merged]
    for (index, ratio, bright_at), own in zip(lights, sums, strict=True):
        first_line = padded[index, margin:]
        arguments += [first_line.ctypes.data, own.ctypes.data, bright_at, *_as_fraction(ratio)]
    _detector(len(lights))(*arguments)
    return hits[:, :width]


@cache
def _as_fraction(ratio: float) -> tuple[int, int]:
    """The largest quotient of two levels that is not above the ratio. It sorts all others alike."""
    levels = np.arange(1, 256)
    quotients = levels[:, None] / levels
    above, below = divmod(int(np.where(quotients <= ratio, quotients, 0).argmax()), len(levels))
    return above + 1, below + 1


@cache
def _detector(planes: int) -> Function:
    """One pass over the lines, which is several times as fast as a call of OpenCV for each step."""
    code = Code()
    hits, (lines, pitch, merged) = code.pointer_argument("i8"), code.index_arguments(3)
    lights = [_Light(code, pitch) for _ in range(planes)]
    half = WINDOW_LINES // 2
    for light in lights:
        with code.loop(WINDOW_LINES - 1) as line:
            light.move_window(line - half, Value.__add__)
    with code.loop(lines) as line:
        for light in lights:
            light.move_window(line + half, Value.__add__)
        row = hits + line / merged * pitch
        with code.loop(pitch - LANES, LANES) as column:
            signs = [sign for light in lights for sign in light.signs(line, column)]
            count = reduce(Value.__add__, (sign.cast("zext", "i16") for sign in signs))
            found = count > (2 if planes == 2 else 0)
            (row + column).store((row + column).load(LANES) | found.cast("sext", "i8"))
        for light in lights:
            light.move_window(line - half, Value.__sub__)
    return compiled(code)


class _Light:
    """The code for one plane. It keeps each column's sum over the window's lines."""

    def __init__(self, code: Code, pitch: Value) -> None:
        self._code, self._pitch = code, pitch
        self._pixels, self._sums = code.pointer_argument("i8"), code.pointer_argument("i16")
        self._bright_at, *fraction = code.index_arguments(3)
        self._above, self._below = (part.cast("trunc", "i16").spread(LANES) for part in fraction)

    def move_window(self, line: Value, change: Callable[[Value, Value], Value]) -> None:
        with self._code.loop(self._pitch, LANES) as column:
            sums = self._sums + column
            sums.store(change(sums.load(LANES), self._levels(line, column)))

    def signs(self, line: Value, column: Value) -> tuple[Value, Value]:
        """Whether each pixel is bright where it should be, and dark where it should be."""
        area, centre = WINDOW_LINES * WINDOW_COLUMNS, column + WINDOW_COLUMNS // 2
        sums = ((self._sums + column + across).load(LANES) for across in range(WINDOW_COLUMNS))
        level = (reduce(Value.__add__, sums) + area // 2) / area
        bright = self._levels(line + self._bright_at, centre)
        dark = self._levels(line - self._bright_at, centre)
        return self._outshines(bright, level), self._outshines(level, dark)

    def _outshines(self, first: Value, second: Value) -> Value:
        return (first * self._below).exceeds(second * self._above)

    def _levels(self, line: Value, column: Value) -> Value:
        return (self._pixels + line * self._pitch + column).load(LANES).cast("zext", "i16")
