"""The lines and columns that one look covers, and the levels of steel and background in them."""

from functools import cache, cached_property

import numpy as np

from linescan.core.frame import Bytes
from linescan.core.geometry import Box, Span
from linescan.pipeline.shape.marks import LEAD
from linescan.pipeline.shape.masks import Mask
from linescan.pipeline.shape.steps import AMPLE_CONTRAST, DIMMEST_STEEL, OUTSET, Steps
from linescan.pipeline.surface.edges import clear_of
from linescan.pipeline.surface.faults import REASONS
from linescan.pipeline.surface.finder import LineStatus

MARGIN = 8  # Pixels.

_DARKNESS = frozenset(["dark", "no_surface"])
# These can make sound steel look dark, or darker than the rest.
_MISLEADING = frozenset(["saturated", "glare", "flicker", "dead_tap"])


class Window:
    def __init__(
        self,
        planes: Bytes,
        status: LineStatus,
        box: Box,
        segment_ends: tuple[int, ...],
        steps: Steps,
    ) -> None:
        """`planes` and `status` are of the box's lines. It was opened for those steps."""
        self._planes, self._status, width = planes, status, planes.shape[2]
        left, right = status.backgrounds.min(axis=0).tolist()
        # With a margin, so that what lies at the edge is seen to have no steel beyond it.
        outermost = Span(left, width - right).widened(OUTSET + MARGIN).clipped(0, width)
        self.box = Box(box.lines, box.columns.clipped(*outermost))  # In the segment.
        self.grey: Bytes = planes[:, :, self.box.columns.slice].max(axis=0)
        self.segment_ends = segment_ends  # Its lines that are the segment's first or last.
        self.darkest, self.brightest = int(steps.levels.min()), int(steps.levels.max())
        # A void outside these lines is judged by a look that has it nearer to its middle.
        first, last = (steps.lines[[0, -1]] - box.lines.start).tolist()
        self.focus = Span(first - LEAD, last + 1)

    @cached_property
    def steel(self) -> Bytes:
        """Each column's level where it is sound, since rail and strip are streaked lengthwise."""
        lines, width = self.grey.shape
        if lines < 8:
            return np.asarray(self.grey.max(axis=0))
        eighths = self.grey[: lines // 8 * 8].reshape(8, -1, width)[:, :: max(1, lines // 32)]
        means = eighths.sum(axis=1, dtype=np.uint16) // eighths.shape[1]
        return np.asarray(np.sort(means, axis=0)[-2], np.uint8)

    @property
    def clear_of_dark(self) -> int:
        """The level from which a pixel is surely not of the same void as the steps."""
        return min(int(clear_of(np.array(self.darkest))), self.darkest + AMPLE_CONTRAST)

    @cached_property
    def lit(self) -> Mask:
        """The columns that are bright enough to show a void."""
        return self.steel >= max(DIMMEST_STEEL, self.clear_of_dark)

    @cached_property
    def surface(self) -> Mask:
        columns = np.arange(*self.box.columns, dtype=np.int32)
        left, right = self._status.backgrounds.T[:, :, None] - OUTSET
        inside = (columns >= left) & (columns < self._planes.shape[2] - right)
        is_left_out = self.lines_with(_MISLEADING)
        is_left_out |= self.lines_with(frozenset(["frozen"])) & self._status.unscored
        if (is_covered := self.lines_with(frozenset(["covered"]))).any():
            # Very smooth steel may be taken for a cover, and its holes still count.
            is_left_out |= is_covered & (self.grey.mean(axis=1) < self.steel.mean() / 2)
        return np.asarray(inside & ~is_left_out[:, None])

    @property
    def surface_width(self) -> int:
        return int(self._planes.shape[2] - self._status.backgrounds.sum(axis=1).min())

    @cached_property
    def in_dark_gap(self) -> Mask:
        return self.lines_with(_DARKNESS)

    @cached_property
    def in_long_dark_gap(self) -> Mask:
        return self.in_dark_gap & self._status.unscored

    @cached_property
    def background(self) -> float | None:
        """The median level half way between the surface and the picture's borders."""
        lines, sides = np.nonzero(self._status.backgrounds[::4])
        if not len(lines):
            return None
        columns = self._status.backgrounds[4 * lines, sides] // 2
        levels = self._planes[:, 4 * lines, np.where(sides, -1 - columns, columns)].max(axis=0)
        return float(np.sort(levels)[len(levels) // 2])

    def lines_with(self, reasons: frozenset[str]) -> Mask:
        return _by_code(reasons)[self._status.faults]

    def darker_than_steel(self, share: float) -> Mask:
        """The pixels that are less than that share of the way from the darkest to the steel."""
        limit = self.darkest + 3 + share * (self.steel - np.float32(self.darkest))
        return self.grey < np.asarray(limit * self.lit, np.uint8)

    def holds(self, box: Box) -> bool:
        """Whether a box in the window is clear of its sides."""
        sizes = zip(box, self.grey.shape, strict=True)
        return all(span.start >= MARGIN and span.stop + MARGIN <= size for span, size in sizes)

    def in_segment(self, box: Box) -> Box:
        spans = zip(box, self.box, strict=True)
        return Box(*(Span(own.start + span.start, own.start + span.stop) for span, own in spans))


@cache
def _by_code(reasons: frozenset[str]) -> Mask:
    return np.array([REASONS.get(code) in reasons for code in range(len(REASONS) + 1)])
