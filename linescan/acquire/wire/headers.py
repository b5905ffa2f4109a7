"""The JSON that goes with a frame or stands alone as a control message: see docs/frames.md."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from linescan.core.frame import Channel, Direction
from linescan.core.notice import Notice

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Name = Annotated[str, Meta(max_length=4096)]
Bits = Annotated[int, Meta(ge=8, le=16)]
Millimetres = Annotated[float, Meta(ge=-1e15, le=1e15)]
FrameShape = Annotated[tuple[Count, ...], Meta(min_length=2, max_length=3)]
Endianness = Literal["little", "big"]


class Header(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Extends PSI's array-1.0."""

    htype: str | list[str] | None = None
    shape: FrameShape
    type: Literal["uint8", "uint16"] | None = None
    stream: Name | int | None = None
    line: Count | None = None
    frame: Count | None = None
    channels: tuple[Channel, ...] | None = None
    bits: Bits | None = None
    pixel_format: str | None = None
    row_bytes: Count | None = None
    valid_lines: Count | None = None
    direction: Direction | None = None
    position_mm: tuple[Millimetres, Millimetres] | None = None
    time_ns: Count | None = None
    piece: Name | int | None = None
    endianness: Endianness | None = None
    endianess: Endianness | None = None  # As the example in array-1.0 spells it.
    encoding: str | None = None


class ControlHeader(msgspec.Struct, kw_only=True, omit_defaults=True):
    control: Literal["heartbeat", "end", "notice"]
    stream: Name | int | None = None
    line: Count | None = None
    moving: bool | None = None
    time_ns: Count | None = None
    notice: Notice | None = None
    complete: bool = True

    def __post_init__(self) -> None:
        if (self.control == "notice") != (self.notice is not None):
            raise ValueError('`notice` goes with "control": "notice"')


class ImageZmqHeader(msgspec.Struct):
    """With neither key, the pixels are a JPEG."""

    shape: FrameShape | None = None
    dtype: Literal["uint8", "uint16"] | None = None
