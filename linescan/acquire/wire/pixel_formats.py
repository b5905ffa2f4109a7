"""Unpack a camera's buffer, given its GenICam pixel format.

Packed formats go straight to their top eight bits, which is all that the detectors use.
"""

from collections.abc import Callable
from functools import partial
from math import gcd
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.errors import FrameError
from linescan.core.frame import Bytes, Channel

Pixels = NDArray[Any]  # [lines, width, channels]
RGB: tuple[Channel, ...] = ("red", "green", "blue")


class PixelFormat(NamedTuple):
    stored_bits: int  # That one pixel takes up in a row.
    unpack: Callable[[Bytes, int], Pixels]  # From rows of bytes and their width in pixels.
    channels: tuple[Channel, ...] | None = None  # None leaves them to the header.
    bits: int | None = None  # Significant bits of a uint16. None leaves them to the header.
    planes: int = 1


def plain_format(channels: int, dtype: str) -> PixelFormat:
    return PixelFormat(8 * np.dtype(dtype).itemsize * channels, partial(_plain, dtype))


def check_size(
    size: int, pixel_format: PixelFormat, lines: int, width: int, row_bytes: int | None
) -> None:
    rows, row_bits = lines * pixel_format.planes, width * pixel_format.stored_bits
    used = -(-row_bits // 8)
    if row_bytes is not None and row_bytes < used:
        raise FrameError("size", f"row_bytes is {row_bytes}, and a row takes {used}")
    # Unless a stride is stated, packed rows run on without ending on a byte.
    expected = -(-rows * row_bits // 8) if row_bytes is None else rows * row_bytes
    if size != expected:
        raise FrameError("size", f"the header promises {expected} bytes, and {size} came")


def unpack(
    payload: Bytes, pixel_format: PixelFormat, lines: int, width: int, row_bytes: int | None
) -> Pixels:
    rows, row_bits = lines * pixel_format.planes, width * pixel_format.stored_bits
    used = -(-row_bits // 8)
    if not lines:
        return pixel_format.unpack(np.zeros((pixel_format.planes, used), np.uint8), width)[:0]
    if row_bytes is None and row_bits % 8:
        return pixel_format.unpack(payload[None], lines * width).reshape(lines, width, 1)
    return pixel_format.unpack(payload.reshape(rows, -1)[:, :used], width)


def _plain(dtype: str, rows: Bytes, width: int) -> Pixels:
    values = np.ascontiguousarray(rows).view(dtype)
    return values.astype(values.dtype.newbyteorder("="), copy=False).reshape(len(rows), width, -1)


def _top_bytes(bits: int, offsets: tuple[int, ...], rows: Bytes, width: int) -> Pixels:
    """`offsets` says at which bit of a group each of its pixels' top bytes begins."""
    group_bytes, groups = bits * len(offsets) // 8, -(-width // len(offsets))
    if short := groups * group_bytes - rows.shape[1]:
        rows = np.pad(rows, ((0, 0), (0, short)))
    grouped = np.ascontiguousarray(rows).reshape(-1, group_bytes)
    pixels = np.empty((len(grouped), len(offsets)), np.uint8)
    for target, offset in zip(pixels.T, offsets, strict=True):
        byte, shift = divmod(offset, 8)
        if shift:
            pairs = grouped[:, byte : byte + 2].view("<u2")[:, 0]
            np.right_shift(pairs, shift, out=target, casting="unsafe")
        else:
            target[:] = grouped[:, byte]
    return pixels.reshape(len(rows), -1, 1)[:, :width]


def _low_bit_first(bits: int) -> PixelFormat:
    offsets = tuple(bits * (index + 1) - 8 for index in range(8 // gcd(bits, 8)))
    return PixelFormat(bits, partial(_top_bytes, bits, offsets))


def _planar(rows: Bytes, width: int) -> Pixels:
    return cv2.merge(list(rows.reshape(3, -1, width)))


def _bicolor(rows: Bytes, width: int) -> Pixels:
    """Two colours take turns beside green. Each is filled in where the other was sensed."""
    turns, green = cv2.split(rows.reshape(len(rows), width, 2))
    beside = cv2.copyMakeBorder(turns, 0, 0, 1, 1, cv2.BORDER_REFLECT_101)
    first = cv2.addWeighted(beside[:, :-2], 0.5, beside[:, 2:], 0.5, 0)
    second = first.copy()
    first[:, ::2], second[:, 1::2] = turns[:, ::2], turns[:, 1::2]
    return cv2.merge([first, green, second])


# GigE Vision's older packing puts the low bits of two pixels between their top bytes.
_GIGE_PACKED = PixelFormat(12, partial(_top_bytes, 12, (0, 16)))

PIXEL_FORMATS: dict[str, PixelFormat] = {
    "Mono8": plain_format(1, "u1"),
    "Mono10": plain_format(1, "<u2")._replace(bits=10),
    "Mono12": plain_format(1, "<u2")._replace(bits=12),
    "Mono14": plain_format(1, "<u2")._replace(bits=14),
    "Mono16": plain_format(1, "<u2"),
    "Mono10p": _low_bit_first(10),
    "Mono12p": _low_bit_first(12),
    "Mono10Packed": _GIGE_PACKED,
    "Mono12Packed": _GIGE_PACKED,
    "RGB8": plain_format(3, "u1")._replace(channels=RGB),
    "BGR8": plain_format(3, "u1")._replace(channels=RGB[::-1]),
    "RGB8_Planar": PixelFormat(8, _planar, RGB, planes=3),
    "BiColorRGBG8": PixelFormat(16, _bicolor, RGB),
    "BiColorBGRG8": PixelFormat(16, _bicolor, RGB[::-1]),
}
# The names that GigE Vision cameras had before the naming convention, and many still report.
PIXEL_FORMATS |= {
    "RGB8Packed": PIXEL_FORMATS["RGB8"],
    "BGR8Packed": PIXEL_FORMATS["BGR8"],
    "RGB8Planar": PIXEL_FORMATS["RGB8_Planar"],
}
