"""Record the columns that were inspected, wherever they were less than the whole width.

Records and events lie on a fixed grid of lines, which bounds their size and their rate.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linescan.core.camera import Camera
from linescan.core.events import SCHEMA, Surface, event_id
from linescan.core.geometry import Box, Span
from linescan.core.times import timestamp
from linescan.pipeline.line_positions import LinePositions, Place
from linescan.pipeline.stitch.stitcher import Origin
from linescan.pipeline.surface.bands import runs_of
from linescan.pipeline.tiles.block import Block

RECORD_LINES = 256
EVENT_LINES = 16 * RECORD_LINES


class _Record(NamedTuple):
    place: Place
    always: Span  # The columns inspected in every line,
    ever: Span  # and in any.

    def followed_by(self, later: _Record) -> _Record:
        one, other = self.place, later.place
        along = None
        if one.along_mm and other.along_mm:
            along = min(*one.along_mm, *other.along_mm), max(*one.along_mm, *other.along_mm)
        return _Record(
            Place(Span(one.lines.start, other.lines.stop), along, one.time_ns),
            Span(max(self.always[0], later.always[0]), min(self.always[1], later.always[1])),
            Span(min(self.ever[0], later.ever[0]), max(self.ever[1], later.ever[1])),
        )


class SurfaceLog:
    def __init__(
        self, origin: Origin, camera: Camera, width: int, positions: LinePositions
    ) -> None:
        self._origin, self._camera, self._width, self._positions = origin, camera, width, positions
        self._records: dict[int, _Record] = {}

    def push(self, block: Block) -> Iterator[Surface]:
        backgrounds, first = block.status.backgrounds, block.lines.start
        narrowed = np.flatnonzero((backgrounds[:, 0] | backgrounds[:, 1]) * ~block.status.unscored)
        for start, stop in runs_of((narrowed + first) // RECORD_LINES):
            lines = narrowed[start:stop]
            span = Span(first + int(lines[0]), first + int(lines[-1]) + 1)
            yield from self._report_before(span.start)
            self._add(span, backgrounds[lines, 0], self._width - backgrounds[lines, 1])
        yield from self._report_before(block.lines.stop)

    def finish(self) -> Iterator[Surface]:
        records, self._records = list(self._records.values()), {}
        if records:
            camera, (stream, restart, piece) = self._camera, self._origin
            (lines, along, time_ns), _, columns = reduce(_Record.followed_by, records)
            yield Surface(
                schema=SCHEMA,
                id=event_id(camera.name, stream, restart, "surface", lines.start),
                revision=0,
                state="closed",
                camera=camera.name,
                stream=stream,
                restart=restart,
                piece=piece,
                lines=lines,
                time=timestamp(time_ns),
                along_mm=along,
                columns=columns,
                across_mm=camera.across_mm(columns),
                inspected=tuple(Box(each.place.lines, each.always) for each in records),
            )

    def _add(self, lines: Span, left: NDArray[np.int32], right: NDArray[np.int32]) -> None:
        ever = Span(int(left.min()), int(right.max()))
        record = _Record(
            self._positions.locate(lines), Span(int(left.max()), int(right.min())), ever
        )
        earlier = self._records.get(number := lines.start // RECORD_LINES)
        self._records[number] = earlier.followed_by(record) if earlier else record

    def _report_before(self, line: int) -> Iterator[Surface]:
        if self._records and min(self._records) * RECORD_LINES // EVENT_LINES < line // EVENT_LINES:
            yield from self.finish()
