"""Make a block: rows of cells at the model's scale, with the context that the detectors need.

Where a tile reaches past the segment, the edge is repeated. Past the surface's edge it sees the
level of the steel there, and never the background.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.core.geometry import Span
from linescan.core.spec import ModelSpec
from linescan.pipeline.surface.finder import LineStatus
from linescan.pipeline.tiles.flat_field import FlatField
from linescan.pipeline.tiles.preprocess import normalise, pad, shrink

RIM = 8  # Model pixels that give that level. One alone would draw its noise out into scratches.

Columns = NDArray[np.int32]  # [lines, 2]: a start and a stop in each.


@dataclass(frozen=True, slots=True)
class Block:
    spec: ModelSpec
    rows: Span  # Rows of cells, counted from the segment's start.
    lines: Span  # Their sensor lines, likewise.
    status: LineStatus  # Of those lines.
    columns: Columns  # Of each row's surface.
    surface: NDArray[np.bool_]  # [rows, cells]: the cells that touch it, across the whole width.
    cells: Span  # The cells that `pixels` covers. There may be none.
    pixels: Bytes  # At the model's scale, with `context` lines above and below.
    context: int
    coarse: Block | None = None  # The coarse screen's rows that bear on these.

    @property
    def for_network(self) -> Bytes:
        return normalise(self._with_context(*self.spec.margins), self.spec.normalisation)

    @property
    def for_threshold(self) -> Bytes:
        left, right = self.spec.margins
        lines = self.spec.detector.reach
        return self._with_context(lines, lines)[:, :, left : self.pixels.shape[2] - right]

    def crops(self, patches: NDArray[np.intp]) -> Bytes:
        """What the verifier sees of each (row, column) of the block's grid of patches."""
        spec, verifier = self.spec, self.spec.verifier
        assert verifier
        # The outermost pixels are already those of the edge or the background's cover, so
        # repeating them gives what a wider or a longer block would hold.
        first_column = self.cells.start * spec.stride - spec.margins[0]
        corners = patches * verifier.patch - verifier.margin + (self.context, -first_column)
        crops = np.empty((len(patches), len(self.pixels), verifier.crop, verifier.crop), np.uint8)
        for crop, (top, left) in zip(crops, corners.tolist(), strict=True):
            bottom, right = top + verifier.crop, left + verifier.crop
            held = self.pixels[:, top:bottom, max(left, 0) : right]
            below, beside = (
                max(bottom - self.pixels.shape[1], 0),
                max(right - self.pixels.shape[2], 0),
            )
            crop[:] = pad(held, (0, below), (max(-left, 0), beside))
        return normalise(crops, spec.normalisation)

    def _with_context(self, above: int, below: int) -> Bytes:
        return self.pixels[:, self.context - above : self.pixels.shape[1] - self.context + below]


class Cutter:
    def __init__(self, spec: ModelSpec, width: int, flat_field: FlatField | None = None) -> None:
        self._spec, self._width, self._flat_field = spec, width, flat_field
        self._cells = Span(0, -(-width // spec.cell))
        self._lag = flat_field.reach if flat_field else 0
        margins = *spec.margins, spec.detector.reach, spec.verifier.margin if spec.verifier else 0
        self.context = max(margins) + self._lag  # In model lines.
        # How many sensor lines away a line may bear on a score.
        self.reach = self.context * spec.scale + spec.cell * spec.patch_cells
        self._coarse = None
        if spec.coarse:
            self._coarse = Cutter(spec.coarse_alone(), width, flat_field and flat_field.coarse)
            beside = spec.coarse_cells // 2 + spec.patch_cells - 1
            self.reach = max(self.reach, self._coarse.reach + beside * spec.cell)

    def rows_within(self, lines: int) -> int:
        """How many rows need no more than the segment's first lines."""
        spec = self._spec
        rows = (lines // spec.scale - self.context) // spec.stride
        if self._coarse:
            side = spec.coarse_cells
            return min(rows, self._coarse.rows_within(lines) * side - side // 2)
        return rows

    def lines_for(self, rows: Span) -> Span:
        """The sensor lines that the rows need, where the segment has them."""
        own = self._own_lines(rows)
        if not self._coarse:
            return own
        start, stop = self._coarse.lines_for(self._coarse_rows(rows))
        return Span(min(start, own.start), max(stop, own.stop))

    def cut(self, rows: Span, sensor: Bytes, status: LineStatus) -> Block:
        """Take those lines as [channels, lines, width], and what they show."""
        if not self._coarse:
            return self._cut(rows, sensor, status)
        first = max(0, self.lines_for(rows).start)

        def part(lines: Span) -> tuple[Bytes, LineStatus]:
            held = slice(max(0, lines.start) - first, lines.stop - first)
            return sensor[:, held], status.part(held)

        begun = -(-(first + sensor.shape[1]) // (self._spec.cell * self._spec.coarse_cells))
        coarse_rows = self._coarse_rows(rows).clipped(0, begun)
        coarse = self._coarse.cut(coarse_rows, *part(self._coarse.lines_for(coarse_rows)))
        return replace(self._cut(rows, *part(self._own_lines(rows))), coarse=coarse)

    def _own_lines(self, rows: Span) -> Span:
        cell = self._spec.cell
        return Span(rows.start * cell, rows.stop * cell).widened(self.context * self._spec.scale)

    def _coarse_rows(self, rows: Span) -> Span:
        """Each row takes its coarse score from the two coarse rows whose centres are nearest."""
        side = self._spec.coarse_cells
        start, stop = rows.widened(side // 2)
        return Span(max(0, start // side), -(-stop // side))

    def _cut(self, rows: Span, sensor: Bytes, status: LineStatus) -> Block:
        spec, first = self._spec, max(0, self._own_lines(rows).start)
        lines = Span(rows.start * spec.cell, min(rows.stop * spec.cell, first + sensor.shape[1]))
        own = status.part(slice(lines.start - first, lines.stop - first))
        columns, backgrounds = self._columns_by_row(own), status.backgrounds
        lefts = np.arange(0, self._width, spec.cell, dtype=np.int32)
        surface = (lefts + spec.cell > columns[:, :1]) & (lefts < columns[:, 1:])
        if not surface.any():
            return Block(spec, rows, lines, own, columns, surface, Span(0, 0), sensor[:, :0], 0)
        if status.blank.any():
            nearest = _nearest(~status.blank)
            sensor, backgrounds = sensor[:, nearest], backgrounds[nearest]
        if backgrounds.any():
            cells, pixels = self._between_edges(rows, sensor, self._columns(backgrounds))
        else:
            cells, pixels = self._cells, self._pixels(rows, self._cells, sensor)
        context = self.context - self._lag
        return Block(spec, rows, lines, own, columns, surface, cells, pixels, context)

    def _columns(self, backgrounds: NDArray[np.int32]) -> Columns:
        columns = np.stack([backgrounds[:, 0], self._width - backgrounds[:, 1]], axis=1)
        columns[columns[:, 1] - columns[:, 0] < 2 * self._spec.scale] = 0, self._width
        return columns

    def _columns_by_row(self, status: LineStatus) -> Columns:
        starts = np.arange(0, len(status.backgrounds), self._spec.cell)
        if not (status.backgrounds.any() or status.unscored.any()):
            return np.full((len(starts), 2), (0, self._width), np.int32)
        columns = self._columns(status.backgrounds)
        columns[status.unscored] = self._width, 0
        lefts, rights = columns.T
        return np.stack(
            [np.minimum.reduceat(lefts, starts), np.maximum.reduceat(rights, starts)], 1
        )

    def _pixels(self, rows: Span, cells: Span, sensor: Bytes) -> Bytes:
        spec = self._spec
        small = shrink(sensor[:, :, cells.start * spec.cell : cells.stop * spec.cell], spec.scale)
        left, right = spec.margins
        columns = (left, right + -small.shape[2] % spec.stride)
        pixels = pad(small, self._lines_missing(rows, small.shape[1]), columns)
        if self._flat_field:
            return self._flat_field.apply(pixels, cells.start * spec.stride)
        return pixels

    def _lines_missing(self, rows: Span, model_lines: int) -> tuple[int, int]:
        above = max(0, self.context - rows.start * self._spec.stride)
        return above, rows.length * self._spec.stride + 2 * self.context - above - model_lines

    def _between_edges(self, rows: Span, sensor: Bytes, columns: Columns) -> tuple[Span, Bytes]:
        spec = self._spec
        cells = Span(int(columns.min()) // spec.cell, -(-int(columns.max()) // spec.cell))
        taken = cells.widened(1).clipped(*self._cells)  # A dead column needs its neighbours.
        start, stop = ((cell - taken.start) * spec.stride for cell in cells)
        pixels = self._pixels(rows, taken, sensor)[:, :, start : stop + sum(spec.margins)].copy()

        # The sensor line at the top of each model line; the first or last, past the segment.
        above, _ = self._lines_missing(rows, 0)
        tops = (np.arange(pixels.shape[1]) + self._lag - above) * spec.scale
        left, right = columns[tops.clip(0, (len(columns) - 1) // spec.scale * spec.scale)].T
        rims = np.where(left > 0, RIM, 1), np.where(right < self._width, RIM, 1)
        # Only whole model pixels of surface are kept, and the last of the picture.
        right = np.where(right == self._width, right + spec.scale - 1, right) // spec.scale
        shift, width = spec.margins[0] - cells.start * spec.stride, pixels.shape[2]
        left, right = -(-left // spec.scale) + shift, right + shift
        _cover_left(pixels, left, np.minimum(rims[0], right - left))
        _cover_left(pixels[:, :, ::-1], width - right, np.minimum(rims[1], right - left))
        return cells, pixels


def _cover_left(pixels: Bytes, edges: NDArray[np.int32], rims: NDArray[np.int32]) -> None:
    """In each line, paint what lies before its edge with the mean of its rim."""
    inside = edges + np.minimum(np.arange(RIM)[:, None], rims - 1)
    levels = (
        pixels[:, np.arange(len(edges)), inside].sum(axis=1, dtype=np.uint16)[:, :, None] // RIM
    )
    outside = np.arange(edges.max(), dtype=np.int32) < edges[:, None]
    np.copyto(pixels[:, :, : outside.shape[1]], levels.astype(np.uint8), where=outside)


def _nearest(chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each line, the nearest of the chosen ones."""
    places = np.flatnonzero(chosen)
    return places[np.searchsorted((places[1:] + places[:-1]) / 2, np.arange(len(chosen)))]
