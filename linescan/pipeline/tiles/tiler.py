"""Hold a segment's lines until they are surveyed, and give them out in blocks.

Cells lie on a fixed grid from the segment's first line and column, and cover all of it. Each has
one tile, centred on it.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from linescan.core.errors import FrameError
from linescan.core.frame import Bytes, Frame
from linescan.core.geometry import Box, Span
from linescan.core.shapes import JOINT
from linescan.core.spec import ModelSpec
from linescan.pipeline.shape.finder import ShapeFinder
from linescan.pipeline.surface.blind.memory import StreamMemory
from linescan.pipeline.surface.blind.sight import Sight
from linescan.pipeline.surface.finder import LineStatus, SurfaceFinder
from linescan.pipeline.tiles.block import Block, Cutter
from linescan.pipeline.tiles.flat_field import FlatField
from linescan.pipeline.tiles.preprocess import pad, planes_of

# Large enough to make small both Python's share, and the overlap with the next block.
BLOCK_MODEL_PIXELS = 1 << 20
BATCH_SENSOR_PIXELS = 1 << 22  # Surveyed at once.
MAX_BATCH_LINES = 4096
HISTORY_LINES = 512  # Kept for the pictures of defects.


class Tiler:
    def __init__(
        self,
        spec: ModelSpec,
        width: int,
        flat_field: FlatField | None = None,
        *,
        finds_edges: bool = False,
        memory: StreamMemory | None = None,
    ) -> None:
        self._spec, self._cutter = spec, Cutter(spec, width, flat_field)
        reach = self._cutter.reach
        sight = Sight(memory, width, flat_field.responses if flat_field else ()) if memory else None
        self.finder = SurfaceFinder(width, reach, finds_edges=finds_edges, sight=sight)
        self.shapes = ShapeFinder(width, self.finder.status, JOINT in spec.defect_classes)
        self.lines = 0  # Received so far.
        self._next_row = 0
        batch_rows = max(2, min(BATCH_SENSOR_PIXELS // width, MAX_BATCH_LINES) // spec.cell)
        batch_rows += -batch_rows % spec.patch_cells
        self._due = self._batch_lines = batch_rows * spec.cell
        self._history = max(HISTORY_LINES + spec.cell, reach)
        capacity = self._history + 2 * self._batch_lines + reach + self.finder.lag + self.shapes.lag
        self._buffer = np.empty((len(spec.channels), capacity, width), np.uint8)
        self._first = 0  # The line at the top of the buffer.

    def push(self, planes: Sequence[Bytes]) -> Iterator[Block]:
        """Take in lines, and give out each block that they fill."""
        while len(planes[0]):
            self._make_room()
            filled = self.lines - self._first
            count = min(len(planes[0]), self._buffer.shape[1] - filled, self._due - self.lines)
            for plane, target in zip(planes, self._buffer, strict=True):
                target[filled : filled + count] = plane[:count]
            planes = [plane[count:] for plane in planes]
            self.lines += count
            if self.lines == self._due:
                yield from self.flush(final=False)

    def flush(self, *, final: bool) -> Iterator[Block]:
        """Give out the rows whose context is complete or, at the segment's end, all the rest."""
        if not self.lines:
            return
        spec = self._spec
        self._due = self.lines + self._batch_lines
        held = self._buffer[:, : self.lines - self._first]
        self.finder.advance(held, self._first, final=final)
        self.shapes.advance(held, self._first, self.finder.decided, final=final)
        complete = self._cutter.rows_within(self.shapes.decided)
        # A patch is verified or cleared as a whole, so it must lie in one block.
        stop = -(-self.lines // spec.cell) if final else complete - complete % spec.patch_cells
        if (rows := stop - self._next_row) > 0:
            lines = Span(self._next_row * spec.cell, stop * spec.cell)
            width = self._buffer.shape[2] - sum(
                int(side.min()) for side in self.finder.status(lines).backgrounds.T
            )
            blocks = round(lines.length * width / (BLOCK_MODEL_PIXELS * spec.scale**2))
            count = -(-rows // max(1, blocks))
            count += -count % spec.patch_cells
            while self._next_row < stop:
                yield self._cut(min(count, stop - self._next_row))

    def crop(self, box: Box) -> Bytes:
        """Copy a box of sensor pixels. Lines above those held repeat the first; the rest is cut."""
        top, bottom = box.lines.clipped(self._first, self.lines)
        columns = box.columns.clipped(0, self._buffer.shape[2])
        held = self._buffer[:, top - self._first : bottom - self._first, columns.slice]
        return pad(held, (top - box.lines.start, 0), (0, 0)).copy()

    def _make_room(self) -> None:
        if self.lines - self._first == self._buffer.shape[1]:
            first = self._next_row * self._spec.cell - self._history
            self._buffer[:, : self.lines - first] = self._buffer[:, first - self._first :]
            self._first = first

    def _cut(self, count: int) -> Block:
        rows = Span(self._next_row, self._next_row + count)
        self._next_row = rows.stop
        lines = self._cutter.lines_for(rows).clipped(0, self.lines)
        self.finder.forget_before(lines.start - self.shapes.history)
        sensor = self._buffer[:, lines.start - self._first : lines.stop - self._first]
        return self._cutter.cut(rows, sensor, self.finder.status(lines))


def whole_block(frame: Frame, spec: ModelSpec, *, finds_edges: bool = False) -> Block:
    """A picture as one block, for training to cut from."""
    planes = planes_of(frame, spec.channels)
    if absent := [channel for channel in spec.channels if channel not in planes]:
        raise FrameError("channels", f"the picture has no {' or '.join(absent)} channel")
    lines, width = frame.pixels.shape[:2]
    sensor = np.stack([planes[name] for name in spec.channels])
    cutter, status = Cutter(spec, width), LineStatus.of_sound(lines)
    if finds_edges:
        finder = SurfaceFinder(width, cutter.reach, finds_edges=True)
        finder.advance(sensor, 0, final=True)
        status = finder.status(Span(0, lines))
    return cutter.cut(Span(0, -(-lines // spec.cell)), sensor, status)


def network_input(frame: Frame, spec: ModelSpec) -> Bytes:
    """A whole picture as the network sees it."""
    return whole_block(frame, spec).for_network
