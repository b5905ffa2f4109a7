"""Number a grabber's frames, and write their headers."""

import secrets
from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack

import msgspec
import numpy as np
from numpy.typing import NDArray

from linescan.acquire.wire.headers import ControlHeader, Header
from linescan.acquire.wire.messages import Part, check
from linescan.core.errors import FrameError
from linescan.core.frame import Channel, Direction


class Keys(TypedDict, total=False):
    """Keys of the frame header: see docs/frames.md."""

    line: int | None
    channels: Sequence[Channel] | None
    bits: int | None
    piece: str | None
    direction: Direction | None
    position_mm: tuple[float, float] | None
    time_ns: int | None
    pixel_format: str | None
    shape: tuple[int, int] | None  # Needed with `pixel_format`, where the array is mere bytes.
    row_bytes: int | None
    valid_lines: int | None


class Framing:
    def __init__(self, stream: str | None = None) -> None:
        self.restart(stream)

    def restart(self, stream: str | None = None) -> None:
        self.stream = secrets.token_hex(6) if stream is None else stream
        self._next_lines: dict[tuple[Channel, ...], int] = {}  # Channels sent apart count apart.
        self._skipped = 0

    @property
    def line(self) -> int:
        return max(self._next_lines.values(), default=0) + self._skipped

    def skip(self, lines: int) -> None:
        if not isinstance(lines, int | np.integer) or lines < 0:
            raise FrameError("header", f"cannot skip {lines!r} lines")
        self._skipped += int(lines)

    def frame(self, pixels: NDArray[Any], **keys: Unpack[Keys]) -> list[Part]:
        """Raises `FrameError`, and counts no line, for a frame that the daemon would reject."""
        if not isinstance(pixels, np.ndarray):
            raise FrameError("size", f"the pixels are a {type(pixels).__name__}, not a NumPy array")
        header: dict[str, Any] = {"htype": "array-1.0", "stream": self.stream}
        if keys.get("pixel_format") is None:
            header["type"] = pixels.dtype.name
            pixels = pixels.astype(pixels.dtype.newbyteorder("<"), copy=False)
        header |= {"shape": pixels.shape} | {k: v for k, v in keys.items() if v is not None}
        channels = tuple(keys.get("channels") or ())
        if len(channels) != 1 or channels == ("grey",):
            channels = ()
        start = header.setdefault("line", self._next_lines.get(channels, 0) + self._skipped)
        try:
            encoded = msgspec.json.encode(Header(**header), enc_hook=_plain_value)
        except TypeError as error:
            raise FrameError("header", f"bad header: {error}") from error
        payload = np.ascontiguousarray(pixels).reshape(-1).view(np.uint8).data
        check(encoded, len(payload))
        lines = header.get("valid_lines", header["shape"][0])
        self._next_lines[channels] = int(start) + int(lines) - self._skipped
        return [encoded, payload]

    def control(
        self, kind: Literal["heartbeat", "end"], moving: bool | None = None, complete: bool = True
    ) -> list[Part]:
        header = ControlHeader(
            control=kind, stream=self.stream, line=self.line, moving=moving, complete=complete
        )
        return [msgspec.json.encode(header, enc_hook=_plain_value)]


def _plain_value(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot go in a header")
