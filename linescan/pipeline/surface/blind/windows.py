"""Most faults are judged in windows of lines, on a fixed grid from the start of the segment."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes

WINDOW_LINES = 64
NARROWEST = 32  # A narrower picture has too few pixels to judge.
_SAMPLED_EVERY = 8
_FEW_PIXELS = 1 << 10
_LIVE_COLUMNS = 4

Flags = NDArray[np.bool_]


class Windows(NamedTuple):
    first: int  # Its number in the segment.
    pixels: Bytes  # [channels, windows, lines, width]
    few_lines: Bytes  # Likewise.
    # [channels, windows, width]: each column's extremes, in a sample of the lines.
    lowest: Bytes
    highest: Bytes

    @classmethod
    def of(cls, planes: Bytes, first: int) -> Windows:
        pixels = planes.reshape(len(planes), -1, WINDOW_LINES, planes.shape[2])
        sample = pixels[:, :, _SAMPLED_EVERY // 2 :: _SAMPLED_EVERY]
        few_lines = sample_of(pixels, _FEW_PIXELS)
        return cls(first, pixels, few_lines, sample.min(axis=2), sample.max(axis=2))

    def is_live(self, channel: int, window: int) -> bool:
        """Whether some pixels change from line to line. Those of a drawing do not."""
        lines, first = self.pixels[channel, window], _SAMPLED_EVERY // 2
        changes = lines[first::_SAMPLED_EVERY] != lines[first + 1 :: _SAMPLED_EVERY]
        moving = np.count_nonzero(self.lowest[channel, window] != self.highest[channel, window])
        return bool(min(moving, np.sort(changes.sum(axis=1))[2]) >= _LIVE_COLUMNS)


def sample_of(windows: Bytes, pixels: int) -> Bytes:
    """Of [..., lines, width], evenly spaced lines that hold about so many pixels."""
    step = min(max(WINDOW_LINES * windows.shape[-1] // pixels, 1), WINDOW_LINES)
    return windows[..., step // 2 :: step, :]
