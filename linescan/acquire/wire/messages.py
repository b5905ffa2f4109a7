"""Turn the parts of a message into a frame or a control message. Only `FrameError` escapes."""

from collections.abc import Sequence
from typing import Literal

import cv2
import msgspec
import numpy as np

from linescan.acquire.wire.headers import ControlHeader, Header, ImageZmqHeader
from linescan.acquire.wire.pixel_formats import (
    PIXEL_FORMATS,
    PixelFormat,
    check_size,
    plain_format,
    unpack,
)
from linescan.core.errors import FrameError
from linescan.core.frame import MAX_WIDTH, USUAL_CHANNELS, Bytes, Channel, Control, Frame

MAX_HEADER_BYTES = 256 << 10

Part = bytes | memoryview
Protocol = Literal["linescan", "imagezmq"]


class Dialect(msgspec.Struct, frozen=True):
    """What a camera's settings say of its messages. A header overrides it."""

    protocol: Protocol = "linescan"
    channels: tuple[Channel, ...] | None = None
    bits: int | None = None


def decode(parts: Sequence[Part], dialect: Dialect, now_ns: int | None = None) -> Frame | Control:
    """The frame shares its pixels with the message. `now_ns` serves if it has no time."""
    if len(parts) == 1 and dialect.protocol == "linescan":
        control = _parse(parts[0], ControlHeader, "a message of one part is a control message")
        time_ns = now_ns if control.time_ns is None else control.time_ns
        stream = _name(control.stream)
        kind, line, moving = control.control, control.line, control.moving
        return Control(kind, stream, line, moving, time_ns, control.notice, control.complete)
    if len(parts) != 2:
        raise FrameError("parts", f"a frame has a header and pixels, not {len(parts)} parts")
    payload = np.frombuffer(parts[1], np.uint8)
    if dialect.protocol == "imagezmq":
        header, payload = _from_imagezmq(parts[0], payload, dialect)
    else:
        header = _parse(parts[0], Header, "bad header")
    return _frame(header, payload, dialect, now_ns)


def encode(message: Frame | Control, *, bits: bool = True) -> list[Part]:
    """Without `bits`, the receiving camera's setting decides them."""
    if isinstance(message, Control):
        names = "stream", "line", "moving", "time_ns", "notice", "complete"
        keys = {name: getattr(message, name) for name in names}
        return [msgspec.json.encode(ControlHeader(control=message.kind, **keys))]
    pixels = np.ascontiguousarray(message.pixels)
    header = Header(
        htype="array-1.0",
        shape=pixels.shape,
        type="uint8" if pixels.itemsize == 1 else "uint16",
        stream=message.stream,
        line=message.line,
        frame=message.counter,
        channels=message.channels,
        bits=message.bits if bits else None,
        direction=message.direction,
        position_mm=message.position_mm,
        time_ns=message.time_ns,
        piece=message.piece,
    )
    return [msgspec.json.encode(header), pixels.reshape(-1).view(np.uint8).data]


def check(header: Part, size: int) -> None:
    """Raise what `decode` would of a frame, without the cost of unpacking it."""
    _layout(_parse(header, Header, "bad header"), size, Dialect())


def _layout(
    header: Header, size: int, dialect: Dialect
) -> tuple[PixelFormat, int, int, tuple[Channel, ...]]:
    # areaDetector before 1.4 sent a list for `htype`, and the fastest axis first.
    lines, width, *rest = header.shape[::-1] if isinstance(header.htype, list) else header.shape
    depth = rest[0] if rest and header.pixel_format is None else 1
    if width > MAX_WIDTH:
        raise FrameError("too_large", f"the frame is {width} px wide; the limit is {MAX_WIDTH}")
    if not width or depth not in USUAL_CHANNELS:
        raise FrameError("header", f"shape {list(header.shape)} is not [lines, width, 1 to 3]")
    if (header.valid_lines or 0) > lines:
        raise FrameError("header", f"valid_lines is {header.valid_lines}, of {lines} lines")
    pixel_format = _pixel_format(header, depth)
    check_size(size, pixel_format, lines, width, header.row_bytes)
    channels = pixel_format.channels or _channels(header.channels or dialect.channels, depth)
    return pixel_format, lines, width, channels


def _frame(header: Header, payload: Bytes, dialect: Dialect, now_ns: int | None) -> Frame:
    pixel_format, lines, width, channels = _layout(header, len(payload), dialect)
    return Frame(
        unpack(payload, pixel_format, lines, width, header.row_bytes)[: header.valid_lines],
        channels,
        bits=pixel_format.bits or header.bits or dialect.bits or 16,
        stream=_name(header.stream) or "",
        line=header.line,
        counter=header.frame,
        direction=header.direction,
        piece=_name(header.piece),
        time_ns=now_ns if header.time_ns is None else header.time_ns,
        position_mm=header.position_mm,
    )


def _pixel_format(header: Header, channels: int) -> PixelFormat:
    if header.encoding not in (None, "", "raw"):
        raise FrameError("header", f"encoding {header.encoding!r:.40} is not supported")
    if header.pixel_format is not None:
        if header.pixel_format not in PIXEL_FORMATS:
            raise FrameError("header", f"pixel_format {header.pixel_format!r:.40} is not supported")
        return PIXEL_FORMATS[header.pixel_format]
    if header.type is None:
        raise FrameError("header", "the header has neither `type` nor `pixel_format`")
    order = ">" if "big" in (header.endianness, header.endianess) else "<"
    return plain_format(channels, "u1" if header.type == "uint8" else f"{order}u2")


def _channels(names: tuple[Channel, ...] | None, count: int) -> tuple[Channel, ...]:
    if names is None:
        return USUAL_CHANNELS[count]
    if not len(set(names)) == len(names) == count:
        named = ", ".join(names[:4])
        raise FrameError("channels", f"the frame has {count} channels, named as {named}")
    return names


def _from_imagezmq(part: Part, payload: Bytes, dialect: Dialect) -> tuple[Header, Bytes]:
    theirs = _parse(part, ImageZmqHeader, "bad imageZMQ header")
    shape, dtype = theirs.shape, theirs.dtype
    if shape is None:
        image = _decode_jpeg(payload)
        shape, dtype, payload = image.shape, "uint8", image.reshape(-1)
    is_bgr = shape[2:] == (3,) and dialect.channels is None
    channels = USUAL_CHANNELS[3][::-1] if is_bgr else None
    return Header(shape=shape, type=dtype, channels=channels), payload


def _decode_jpeg(payload: Bytes) -> Bytes:
    try:
        image = cv2.imdecode(payload, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        image = None
    if image is None:
        raise FrameError("size", "the header has no shape, and the pixels are not a JPEG")
    return np.asarray(image, np.uint8)


def _parse[Parsed](part: Part, kind: type[Parsed], context: str) -> Parsed:
    if len(part) > MAX_HEADER_BYTES:
        raise FrameError(
            "too_large", f"the header has {len(part)} bytes; the limit is {MAX_HEADER_BYTES}"
        )
    try:
        return msgspec.json.decode(part, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise FrameError("header", f"{context}: {error!s:.200}") from error


def _name(value: str | int | None) -> str | None:
    return None if value is None else str(value)
