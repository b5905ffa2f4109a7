"""Turn sensor pixels into what the detectors see. Training uses the same functions.

Everything here depends on the pixels of one line, or of one model pixel, alone. So the result
is the same wherever a block was cut, and a scratch that runs the whole length stays visible.
"""

import math
from collections.abc import Sequence
from functools import cache, reduce
from operator import add
from typing import Any, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.errors import FrameError, MonochromeError
from linescan.core.frame import Bytes, Channel, Frame
from linescan.core.spec import Normalisation
from linescan.jit import Code, Function, compiled

_LOG_KNEE = 8  # Below this level the curve is nearly straight, so dark noise is not amplified.
_LOG = np.round(255 * np.log1p(np.arange(256) / _LOG_KNEE) / np.log1p(255 / _LOG_KNEE))
_LOG_TABLE = _LOG.astype(np.uint8)
_LOG_OF_PAIRS = _LOG_TABLE[np.arange(1 << 16, dtype=np.uint16).view(np.uint8)]
# OpenCV is as fast at a scale of 2, and the sums of a scale over 16 would not fit in 16 bits.
_COMPILED_SCALES = range(3, 17)
_COLUMNS_AT_ONCE, _MEANS_AT_ONCE = 32, 8
_TEXTURE_LEVELS = 24
_COLOURS: tuple[Channel, ...] = ("red", "green", "blue")


def planes_of(frame: Frame, wanted: Sequence[Channel]) -> dict[Channel, Bytes]:
    """Give those of the wanted channels that the frame has, each as [lines, width] bytes."""
    pixels = to_bytes(frame.pixels, frame.bits)
    if "grey" in wanted and "grey" not in frame.channels:
        return {"grey": _luminance(pixels, frame.channels)}
    if "grey" not in wanted and (frame.channels == ("grey",) or _is_grey_as_colour(pixels)):
        needs = " and ".join(wanted)
        raise MonochromeError(f"the picture is grey, and the model needs {needs}")
    planes = [pixels[:, :, 0]] if len(frame.channels) == 1 else cv2.split(pixels)
    named = zip(frame.channels, cast(Sequence[Bytes], planes), strict=True)
    return {channel: plane for channel, plane in named if channel in wanted}


def shrink(planes: Bytes, scale: int) -> Bytes:
    """Average [channels, lines, width] over squares, repeating the edge to fill the last ones."""
    if scale == 1:
        return planes
    channels, lines, width = planes.shape
    shape = channels, -(-lines // scale), -(-width // scale)
    small = np.empty(math.prod(shape) + _MEANS_AT_ONCE, np.uint8)[:-_MEANS_AT_ONCE].reshape(shape)
    if scale in _COMPILED_SCALES and width >= _COLUMNS_AT_ONCE and planes.strides[2] == 1:
        sums = np.zeros(width + (_MEANS_AT_ONCE + 1) * scale, np.uint16)
        for plane, target in zip(planes, small, strict=True):
            addresses = (array.ctypes.data for array in (plane, sums, target))
            _average_squares(scale)(*addresses, plane.strides[0], lines, width, *target.shape)
        return small
    whole = pad(planes, (0, -lines % scale), (0, -width % scale))
    for plane, target in zip(whole, small, strict=True):
        cv2.resize(plane, target.shape[::-1], target, interpolation=cv2.INTER_AREA)
    return small


@cache
def _average_squares(scale: int) -> Function:
    """Gives OpenCV's bytes in a fraction of its time. It may write past the end of the target."""
    code = Code()
    plane, sums, target = map(code.pointer_argument, ("i8", "i16", "i8"))
    pitch, lines, width, rows, columns = code.index_arguments(5)
    with code.loop(rows) as row:
        sources = [plane + (row * scale + line).at_most(lines - 1) * pitch for line in range(scale)]
        with code.loop(width, _COLUMNS_AT_ONCE) as next_column:
            column = next_column.at_most(width - _COLUMNS_AT_ONCE)
            parts = ((x + column).load(_COLUMNS_AT_ONCE).cast("zext", "i16") for x in sources)
            (sums + column).store(reduce(add, parts))
        (sums + width).store((sums + (width - 1)).load().spread(scale))
        with code.loop(columns, _MEANS_AT_ONCE) as column:
            run = (sums + column * scale).load(_MEANS_AT_ONCE * scale)
            parts = (run.shuffled(range(first, run.lanes, scale)) for first in range(scale))
            mean = reduce(add, parts).cast("uitofp", "float") * (1 / scale**2)
            # A float this large has no fraction, so its last byte is the rounded mean.
            rounded = (mean + 2**23).cast("bitcast", "i32").cast("trunc", "i8")
            (target + (row * columns + column)).store(rounded)
    return compiled(code)


def pad(planes: Bytes, lines: tuple[int, int], columns: tuple[int, int]) -> Bytes:
    """Repeat the edges. A mirror would turn a bump at the edge into a cavity."""
    if not any((*lines, *columns)):
        return planes
    channels, height, width = planes.shape
    padded = np.empty((channels, height + sum(lines), width + sum(columns)), np.uint8)
    for plane, target in zip(planes, padded, strict=True):
        cv2.copyMakeBorder(plane, *lines, *columns, cv2.BORDER_REPLICATE, target)
    return padded


def normalise(pixels: Bytes, normalisation: Normalisation) -> Bytes:
    """`log` turns a change of exposure into an offset, which a network can ignore."""
    if normalisation == "none":
        return pixels
    flat = np.empty(pixels.size + 8, np.uint8)  # The loop may run past the end.
    result = flat[: pixels.size].reshape(pixels.shape)
    np.copyto(result, pixels, "no")
    _look_up_pairs()(flat.ctypes.data, _LOG_OF_PAIRS.ctypes.data, (pixels.size + 1) // 2)
    return result


@cache
def _look_up_pairs() -> Function:
    """Two pixels at a time take half as long as OpenCV's table does."""
    code = Code()
    pairs, table = code.pointer_argument("i16"), code.pointer_argument("i16")
    with code.loop(code.index_arguments(1)[0], 4) as first:
        for pair in (pairs + first + index for index in range(4)):
            pair.store((table + pair.load().cast("zext", "i64")).load())
    return compiled(code)


def to_bytes(pixels: NDArray[Any], bits: int) -> Bytes:
    """Keep the top eight of `bits` significant bits. Anything above them saturates."""
    if pixels.dtype == np.uint8:
        return pixels
    # The offset makes OpenCV's rounding drop the low bits, as a camera's 8-bit mode does.
    step = 1 << (bits - 8)
    flat = pixels.reshape(len(pixels), -1)
    scaled = cv2.convertScaleAbs(flat, alpha=1 / step, beta=(0.5 - step / 2) / step)
    return cast(Bytes, scaled).reshape(pixels.shape)


def _is_grey_as_colour(pixels: Bytes) -> bool:
    """Three equal channels of a textured surface. A dark or saturated frame has equal ones too."""
    if pixels.shape[2] < 3 or (pixels[0] != pixels[0, :, :1]).any():
        return False
    return bool(np.ptp(pixels) > _TEXTURE_LEVELS and (pixels == pixels[:, :, :1]).all())


def _luminance(pixels: Bytes, channels: Sequence[Channel]) -> Bytes:
    if len(channels) == 1:
        raise FrameError(
            "channels", f"a grey model needs a grey or a colour frame, not {channels[0]} alone"
        )
    if len(channels) == 2:
        first, second = cv2.split(pixels)
        return cast(Bytes, cv2.addWeighted(first, 0.5, second, 0.5, 0.25))  # Halves round up.
    order = [channels.index(channel) for channel in _COLOURS]
    if order != [0, 1, 2]:
        planes = cv2.split(pixels)
        pixels = cast(Bytes, cv2.merge([planes[index] for index in order]))
    return cast(Bytes, cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
