"""What is known of one camera's sensor and lights: see docs/calibration.md for the file."""

import hashlib
from typing import Annotated

import msgspec
from msgspec import Meta

from linescan.core.frame import MAX_WIDTH, Channel

FORMAT = 1
MAX_BLUE_LAG = 64

Levels = Annotated[
    tuple[Annotated[float, Meta(ge=0, le=256)], ...], Meta(min_length=1, max_length=MAX_WIDTH)
]


class Response(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One channel's mean level in each column, on the 8-bit scale."""

    dark: Levels  # With no light.
    flat: Levels  # Of an even surface.
    dead: tuple[Annotated[int, Meta(ge=0)], ...] = ()

    def __post_init__(self) -> None:
        if len(self.dark) != len(self.flat) or max(self.dead, default=0) >= len(self.dark):
            raise ValueError("dark, flat and dead must speak of the same columns")


class Calibration(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    # Travelling forwards, blue sees a spot this many lines after red does.
    blue_lag_lines: Annotated[float, Meta(ge=-MAX_BLUE_LAG, le=MAX_BLUE_LAG)] = 0
    channels: Annotated[dict[Channel, Response], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if len({len(response.dark) for response in self.channels.values()}) > 1:
            raise ValueError("the channels differ in width")

    @property
    def width(self) -> int:
        return len(next(iter(self.channels.values())).dark)

    @property
    def id(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:8]
