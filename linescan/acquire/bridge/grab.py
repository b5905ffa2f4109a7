"""One buffer from a camera, and which of its bytes are lines."""

from dataclasses import dataclass

import numpy as np

from linescan.acquire.wire.framing import Keys
from linescan.acquire.wire.pixel_formats import PIXEL_FORMATS
from linescan.core.errors import FrameError
from linescan.core.frame import Bytes

ROW_ALIGNMENTS = (4, 8, 16, 32, 64, 128)


@dataclass(frozen=True, slots=True)
class Grab:
    payload: bytes | bytearray  # A copy of what was filled. Chunk data may follow the pixels.
    pixel_format: str
    width: int
    lines: int
    delivered_lines: int | None = None  # Where the frame may have ended before its last line.
    padding: int = 0  # Bytes after each row.
    block_id: int | None = None
    camera_ns: int | None = None
    encoder_count: int | None = None  # At the first line.


class Incomplete:
    """A buffer with holes in it. Nothing that it says is trusted, not even its id."""


def fresh_lines(grab: Grab) -> tuple[Bytes, Keys]:
    """The pixels and their header, without the rows that an earlier frame left in the buffer."""
    if grab.pixel_format not in PIXEL_FORMATS:
        raise FrameError("header", f"its pixel format, {grab.pixel_format}, is not supported")
    if not grab.width:
        raise FrameError("header", "its width is 0")
    pixel_format, size = PIXEL_FORMATS[grab.pixel_format], len(grab.payload)
    row_bits = grab.width * pixel_format.stored_bits
    if grab.padding:
        row_bits = 8 * (-(-row_bits // 8) + grab.padding)
    lines = grab.lines or grab.delivered_lines or 0  # Some line cameras report a height of 0.
    if pixel_format.planes > 1:  # A plane's stale rows lie between it and the next.
        valid = min(grab.delivered_lines or lines, lines)
    else:
        valid = lines = grab.delivered_lines or min(lines, size * 8 // row_bits)
    needed = -(-lines * pixel_format.planes * row_bits // 8)
    if size < needed or (grab.lines and not lines):
        shape = f"{lines or grab.lines} lines of {grab.width} px"
        raise FrameError("size", f"{size} bytes are too few for {shape}")
    if _seems_padded(size, grab.lines * pixel_format.planes, row_bits):
        raise FrameError("size", "its rows seem padded, unannounced; make Width a multiple of 128")
    return np.frombuffer(grab.payload, np.uint8, needed), Keys(
        pixel_format=grab.pixel_format,
        shape=(lines, grab.width),
        row_bytes=None if row_bits % 8 else row_bits // 8,
        valid_lines=valid,
    )


def _seems_padded(size: int, rows: int, row_bits: int) -> bool:
    """Some producers align rows and do not say so. Read as they claim, the picture is sheared."""
    strides = (step * -(-row_bits // (8 * step)) for step in ROW_ALIGNMENTS)
    return size > -(-rows * row_bits // 8) and any(size == rows * stride for stride in strides)
