"""Account for every line, and make one gap event of each unbroken stretch that was missed."""

from dataclasses import replace
from typing import Literal

from linescan.core.camera import Camera
from linescan.core.events import SCHEMA, Gap, State, event_id
from linescan.core.geometry import Span
from linescan.core.progress import Progress
from linescan.core.times import timestamp
from linescan.pipeline.report import Report
from linescan.pipeline.stitch.stitcher import Missing, Origin


class Coverage:
    def __init__(self, camera: Camera) -> None:
        self._camera = camera
        self._gap: Missing | None = None
        self._time_ns: int | None = None
        self._revision = 0  # Of the gap's next event.
        self._told_stop = 0
        self._reached: tuple[Origin, int] | None = None

    def covered(
        self, origin: Origin, lines: Span, outcome: Literal["inspected", "idle"], report: Report
    ) -> None:
        self.close_gap(report)
        report.lines[outcome] += lines.length
        self._reached = origin, lines.stop

    def idled(self, origin: Origin, line: int) -> None:
        """Note that the lines up to here, which are already counted, need no event."""
        self._reached = origin, line

    def missed(self, missing: Missing, time_ns: int | None, report: Report) -> None:
        gap = self._gap
        if gap and (gap.origin, gap.reason, gap.span.stop) == (
            missing.origin,
            missing.reason,
            missing.span.start,
        ):
            along = None
            if gap.along_mm and missing.along_mm:
                along = min(*gap.along_mm, *missing.along_mm), max(*gap.along_mm, *missing.along_mm)
            self._gap = replace(gap, span=Span(gap.span.start, missing.span.stop), along_mm=along)
        else:
            self.close_gap(report)
            self._gap, self._time_ns = missing, time_ns
            self._revision, self._told_stop = 0, missing.span.start
        report.lines[missing.reason] += missing.span.length
        self._reached = missing.origin, missing.span.stop

    def announce_gap(self, report: Report, *, quiet: bool) -> None:
        """Tell of a gap that may yet grow: each time that it doubles, and when input stops."""
        if self._gap is not None:
            start, stop = self._gap.span
            if stop > self._told_stop and (quiet or stop - start >= 2 * (self._told_stop - start)):
                self._tell(self._gap, "open", report)

    def close_gap(self, report: Report) -> None:
        if self._gap is not None:
            self._tell(self._gap, "closed", report)
            self._gap = None

    def end_piece(self, report: Report) -> None:
        self.close_gap(report)
        if self._reached is not None:
            origin, line = self._reached
            self._reached = origin._replace(piece=None), line

    def progress(self, first_untold: int | None) -> Progress | None:
        """Where a gap must run from, if the process dies now."""
        if self._reached is None:
            return None
        origin, seen = self._reached
        accounted = seen if self._gap is None else self._told_stop
        if first_untold is not None:
            accounted = min(accounted, first_untold)
        return Progress(origin.stream, origin.restart, accounted, seen, origin.piece)

    def _tell(self, gap: Missing, state: State, report: Report) -> None:
        camera, origin = self._camera, gap.origin
        report.events.append(
            Gap(
                schema=SCHEMA,
                id=event_id(camera.name, origin.stream, origin.restart, gap.reason, gap.span.start),
                revision=self._revision,
                state=state,
                camera=camera.name,
                stream=origin.stream,
                restart=origin.restart,
                piece=origin.piece,
                lines=gap.span,
                time=timestamp(self._time_ns),
                along_mm=gap.along_mm,
                reason=gap.reason,
                length_known=gap.length_known,
            )
        )
        self._revision, self._told_stop = self._revision + 1, gap.span.stop
