"""What a camera delivers: frames of lines, and control messages about their stream."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from linescan.core.geometry import Span
from linescan.core.notice import Notice

Channel = Literal["red", "green", "blue", "grey"]
Direction = Literal[1, -1]
Times = tuple[tuple[int, int | None], ...]  # The first line of each frame, and its time.
Bytes = NDArray[np.uint8]
Scores = NDArray[np.float32]

MAX_WIDTH = 32_768
OPPOSITE_LIGHT: dict[Channel, Channel] = {"red": "blue", "blue": "red"}
USUAL_CHANNELS: dict[int, tuple[Channel, ...]] = {
    1: ("grey",),
    2: ("red", "blue"),
    3: ("red", "green", "blue"),
}


@dataclass(frozen=True, slots=True)
class Frame:
    pixels: NDArray[np.uint8 | np.uint16]  # [lines, width, channels]
    channels: tuple[Channel, ...]
    bits: int = 16  # Significant bits, when the pixels are uint16.
    stream: str = ""
    line: int | None = None
    counter: int | None = None  # Counts frames, for senders that do not count lines.
    direction: Direction | None = None  # By default, as the positions show it.
    piece: str | None = None
    time_ns: int | None = None
    position_mm: tuple[float, float] | None = None  # Of the first line, and the one after the last.
    times: Times = ()  # Where it is made of several frames.

    @property
    def times_ns(self) -> list[int]:
        """Of each frame that it is made of, as far as they are known."""
        times = [time_ns for _, time_ns in self.times] or [self.time_ns]
        return [time_ns for time_ns in times if time_ns is not None]

    def part(self, start: int, stop: int) -> Frame:
        """Some rows of a numbered frame, as a frame."""
        stop, position = min(stop, len(self.pixels)), self.position_mm
        if position and (start, stop) != (0, len(self.pixels)):
            position = Span(start, stop).share_of(position, len(self.pixels))
        line = (self.line or 0) + start
        return replace(self, pixels=self.pixels[start:stop], line=line, position_mm=position)


@dataclass(frozen=True, slots=True)
class Control:
    kind: Literal["heartbeat", "end", "notice"]
    stream: str | None = None  # None means the current stream.
    line: int | None = None  # The next line's number, so that a lost tail shows.
    moving: bool | None = None
    time_ns: int | None = None
    notice: Notice | None = None
    complete: bool = True  # An `end` that is not leaves its piece cut short.
