"""What the shape detector hands on."""

from typing import NamedTuple

from linescan.core.geometry import Box
from linescan.pipeline.shape.masks import Mask

# A mark begins no more than so many lines before the step that showed it. Every block waits for
# more lines than that as its context, so a mark is never late for its own cells.
LEAD = 8


class Mark(NamedTuple):
    label: str
    box: Box  # In the segment.
    mask: Mask  # Of the box.
