"""Give line numbers to frames that carry only a frame counter, or nothing."""

from typing import NamedTuple

from linescan.core.frame import Channel, Frame


class _Previous(NamedTuple):
    stream: str
    counter: int | None
    height: int
    next_line: int


class Numbering:
    def __init__(self) -> None:
        # Channels that are sent apart are numbered apart.
        self._previous: dict[tuple[Channel, ...], _Previous] = {}

    def first_line(self, frame: Frame) -> int:
        line = self._estimate(frame) if frame.line is None else frame.line
        height = len(frame.pixels)
        self._previous[frame.channels] = _Previous(
            frame.stream, frame.counter, height, line + height
        )
        return line

    def _estimate(self, frame: Frame) -> int:
        """Frames that were never seen are taken to be as high as their neighbour."""
        previous = self._previous.get(frame.channels)
        if previous is not None and previous.stream == frame.stream:
            if frame.counter is None or previous.counter is None:
                return previous.next_line
            if frame.counter > previous.counter:
                skipped = frame.counter - previous.counter - 1
                return previous.next_line + skipped * (previous.height or len(frame.pixels))
            # A counter that steps back is a restart, whatever the heights.
            return min(frame.counter * len(frame.pixels), previous.next_line - previous.height)
        return (frame.counter or 0) * len(frame.pixels)
