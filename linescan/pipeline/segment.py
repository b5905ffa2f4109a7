"""Inspect one unbroken stretch of a stream, and turn what is found into events."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from msgspec.structs import replace

from linescan.core.camera import Camera
from linescan.core.events import SCHEMA, Defect, GapReason, event_id
from linescan.core.frame import Bytes
from linescan.core.geometry import Box, Span
from linescan.core.times import timestamp
from linescan.inference.scorer import Scorer
from linescan.pipeline.coverage import Coverage
from linescan.pipeline.detect.cells import Failure, judge
from linescan.pipeline.detect.findings import Finding, Findings
from linescan.pipeline.detect.overlay import Overlay
from linescan.pipeline.line_positions import LinePositions
from linescan.pipeline.report import Accounted, LineOutcome, Report
from linescan.pipeline.stitch.stitcher import Lines, Missing
from linescan.pipeline.surface.bands import BAND_LINES, runs_of
from linescan.pipeline.surface.blind.memory import StreamMemory
from linescan.pipeline.surface.faults import CODES, REASONS
from linescan.pipeline.surface_log import SurfaceLog
from linescan.pipeline.tiles.block import Block
from linescan.pipeline.tiles.flat_field import FlatField
from linescan.pipeline.tiles.tiler import HISTORY_LINES, Tiler

PICTURE_MARGIN = 24
MAX_PICTURE_WIDTH = 1024


class Segment:
    def __init__(
        self,
        first: Lines,
        scorer: Scorer,
        camera: Camera,
        coverage: Coverage,
        memory: StreamMemory | None,
        threshold: float | None = None,
    ) -> None:
        self._origin, self._layout, self._next_line = first.origin, first.layout, first.span.start
        self._first_line = first.span.start
        self.scorer, self._camera, self._coverage = scorer, camera, coverage
        spec = scorer.model.spec
        self._spec = spec if threshold is None else replace(spec, threshold=threshold)
        self._cells_per_row = -(-first.layout.width // self._spec.cell)
        flat_field, self._calibration_id = None, None
        if camera.calibration:
            flat_field = FlatField(camera.calibration, self._spec, first.layout.direction)
            self._calibration_id = camera.calibration.id
        width, finds_edges = first.layout.width, camera.surface == "auto"
        self._tiler = Tiler(self._spec, width, flat_field, finds_edges=finds_edges, memory=memory)
        self._overlay = Overlay(self._spec, camera.rules)
        self._kinds = [
            Findings(self._spec, camera.decide, self._cells_per_row)
            for _ in range(self._overlay.kinds)
        ]
        self._positions = LinePositions(camera)
        self._surface_log = SurfaceLog(first.origin, camera, width, self._positions)
        self._open: dict[int, Defect] = {}
        self._backgrounds, self._backgrounds_from = (
            np.zeros((1, 2), np.int32),
            -1,
        )  # With one earlier line.

    def on_grid(self, line: int) -> int:
        start = self._next_line - self._tiler.lines  # Moved on by each standstill.
        if line <= self._first_line:
            return line
        rows = math.lcm(
            2 * self._spec.coarse_cells, self._spec.patch_cells
        )  # In pairs, and patches.
        return line + (start - line) % math.lcm(rows * self._spec.cell, BAND_LINES)

    def last_lines(self, most: int) -> Bytes:
        """[channels, lines, width], from a line of the grid if that leaves at least half."""
        count, stop = self._next_line - self.on_grid(self._next_line - most), self._tiler.lines
        start = max(0, stop - (count if 2 * count >= most else most))
        return self._tiler.crop(Box(Span(start, stop), Span(0, self._layout.width)))

    def continues_with(self, lines: Lines) -> bool:
        here = (self._origin, self._layout, self._next_line)
        return here == (lines.origin, lines.layout, lines.span.start)

    def push(self, lines: Lines) -> Iterator[Report]:
        self._next_line = lines.span.stop
        if lines.resting:
            yield Report(accounted=[Accounted(lines.span, "resting", None, lines.times[0][1])])
            return
        self._positions.add(self._tiler.lines, lines)
        yield from map(self._inspect, self._tiler.push(lines.planes))

    def flush(self) -> Iterator[Report]:
        yield from map(self._inspect, self._tiler.flush(final=False))

    def finish(self) -> Iterator[Report]:
        yield from map(self._inspect, self._tiler.flush(final=True))
        self._coverage.idled(self._origin, self._next_line)
        report = Report([*self._surface_log.finish()])
        yield self._complete(report, chain.from_iterable(map(Findings.finish, self._kinds)))

    def _inspect(self, block: Block) -> Report:
        judged, failure, area = judge(block, self.scorer)
        report = Report(failure=failure.cause if failure else None, area=area)
        self._account(block, failure, report)
        self._backgrounds = np.concatenate([self._backgrounds[-1:], block.status.backgrounds])
        self._backgrounds_from = block.lines.start - 1
        report.events.extend(self._surface_log.push(block))
        self._overlay.add(self._tiler.shapes.take_marks())
        kinds = zip(self._kinds, self._overlay.over(judged), strict=True)
        self._complete(report, chain.from_iterable(kind.push(*laid) for kind, laid in kinds))
        starts = {name // self._cells_per_row * self._spec.cell for name in self._open_names()}
        self._positions.forget_before(block.lines.stop - 1, keep=starts)
        return report

    def _account(self, block: Block, failure: Failure | None, report: Report) -> None:
        faults = block.status.faults
        if failure:
            failed = failure.rows.repeat(self._spec.cell)[: len(faults)] & ~block.status.unscored
            faults = np.where(failed, CODES["engine"], faults)
        for start, stop in runs_of(faults):
            lines = Span(block.lines.start + start, block.lines.start + stop)
            self._account_for(lines, REASONS.get(int(faults[start])), report)

    def _account_for(self, lines: Span, fault: GapReason | None, report: Report) -> None:
        for place, chunk in self._positions.split(lines):
            outcome: LineOutcome
            if (chunk.at_rest or chunk.between_pieces) and fault not in (None, "engine"):
                outcome = "resting" if chunk.at_rest else "empty"
                self._coverage.covered(self._origin, place.lines, report)
            elif reason := fault or ("overspeed" if chunk.overspeed else None):
                outcome = reason
                missing = Missing(self._origin, place.lines, reason, along_mm=place.along_mm)
                self._coverage.missed(missing, place.time_ns, report)
            else:
                outcome = "inspected"
                self._coverage.covered(self._origin, place.lines, report)
            ends, last_ns = place.along_mm, chunk.time_of(place.lines.stop - 1)
            ends = ends[::-1] if ends and chunk.mm_per_line < 0 else ends
            report.accounted.append(Accounted(place.lines, outcome, ends, place.time_ns, last_ns))

    def _open_names(self) -> list[int]:
        return [name for kind in self._kinds for name in kind.open_names]

    def _complete(self, report: Report, findings: Iterable[Finding]) -> Report:
        for finding in findings:
            defect = self._defect(finding)
            report.events.append(defect)
            if self._camera.pictures and finding.revision == 0:
                box = _picture_box(Box(self._lines_of(finding.rows), defect.columns))
                report.pictures[defect.id] = self._tiler.crop(box)
        report.agreement = self._kinds[0].agreement.copy()
        self._kinds[0].agreement.clear()
        unreported = [
            self._open[name].lines.stop if name in self._open else self._first_tile(name)[0]
            for name in self._open_names()
        ]
        report.progress = self._coverage.progress(min(unreported, default=None))
        return report

    def _defect(self, finding: Finding) -> Defect:
        reported = self._open.pop(finding.name, None)
        if reported and finding.merged_into is not None:
            merged_into = self._id(finding.merged_into)
            return replace(
                reported, state="merged", revision=finding.revision, merged_into=merged_into
            )
        camera, columns = self._camera, finding.columns
        lines, along, time_ns = self._positions.locate(self._lines_of(finding.rows))
        across, size = camera.across_mm(columns), None
        if along and across:
            size = (round(along[1] - along[0], 3), round(across[1] - across[0], 3))
        defect = Defect(
            schema=SCHEMA,
            id=self._id(finding.name),
            revision=finding.revision,
            state=finding.state,
            camera=camera.name,
            stream=self._origin.stream,
            restart=self._origin.restart,
            piece=self._origin.piece,
            lines=lines,
            columns=columns,
            label=finding.label,
            nuisance=finding.label in (self._spec.nuisance or ()),
            cnn_class=finding.cnn_class,
            score=finding.score,
            detectors=finding.detectors,
            model=self.scorer.model.id,
            calibration=self._calibration_id,
            time=timestamp(time_ns),
            along_mm=along,
            across_mm=across,
            size_mm=size,
            from_edge_mm=self._from_edge_mm(self._lines_of(finding.rows).stop - 1, columns),
        )
        if finding.state == "open":
            self._open[finding.name] = defect
        return defect

    def _from_edge_mm(self, line: int, columns: Span) -> float | None:
        """To the nearer edge. Where none is in view, a lone camera's border stands for it."""
        left, right = self._backgrounds[max(0, line - self._backgrounds_from)].tolist()
        sides = (left, columns.start - left), (right, self._layout.width - right - columns.stop)
        known = [
            columns for background, columns in sides if background or not self._camera.partners
        ]
        pitch = self._camera.mm_per_column
        return round(max(0, min(known)) * pitch, 3) if known and pitch else None

    def _id(self, name: int) -> str:
        stream, restart, _ = self._origin
        model = self.scorer.model.id
        return event_id(self._camera.name, stream, restart, model, self._first_tile(name))

    def _first_tile(self, name: int) -> tuple[int, int]:
        row, cell = divmod(name, self._cells_per_row)
        lines = self._positions.locate(self._lines_of(Span(row, row + 1))).lines
        return lines.start, cell * self._spec.cell

    def _lines_of(self, rows: Span) -> Span:
        cell = self._spec.cell
        return Span(rows.start * cell, min(rows.stop * cell, self._tiler.lines))


def _picture_box(defect: Box) -> Box:
    """The defect and its surroundings; of a large one, the middle of its latest lines."""
    top, bottom = defect.lines.widened(PICTURE_MARGIN)
    columns = defect.columns.widened(PICTURE_MARGIN)
    excess = max(0, columns.length - MAX_PICTURE_WIDTH) // 2
    return Box(Span(max(top, bottom - HISTORY_LINES), bottom), columns.widened(-excess))
