"""Account for every line, and make one gap event of each unbroken stretch that was missed."""

from dataclasses import replace

from linescan.core.camera import Camera
from linescan.core.events import SCHEMA, Gap, State, event_id
from linescan.core.frame import Direction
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
        self._reported_stop = 0
        self._reached: tuple[Origin, int] | None = None
        self._sense: tuple[Origin, Direction | None] | None = None

    def note_sense(self, origin: Origin, sense: Direction | None) -> None:
        self._sense = origin, sense

    def covered(self, origin: Origin, lines: Span, report: Report) -> None:
        """These lines were inspected, or are idle."""
        self.close_gap(report)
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
            self._revision, self._reported_stop = 0, missing.span.start
        self._reached = missing.origin, missing.span.stop

    def announce_gap(self, report: Report, *, quiet: bool) -> None:
        """Report a gap that may yet grow: each time that it doubles, and when input stops."""
        if self._gap is not None:
            start, stop = self._gap.span
            if stop > self._reported_stop and (
                quiet or stop - start >= 2 * (self._reported_stop - start)
            ):
                self._report(self._gap, "open", report)

    def report_leap(self, leap: Missing, time_ns: int | None, report: Report) -> None:
        """One that was found out later. It has no lines, so none are accounted for."""
        report.events.append(self._event(leap, "closed", 0, time_ns))

    def close_gap(self, report: Report) -> None:
        if self._gap is not None:
            self._report(self._gap, "closed", report)
            self._gap = None

    def drop_name_unless(self, piece: str | None) -> None:
        """After a restart, the lines from here on must not take the name of a piece that ended."""
        if self._reached is not None and self._reached[0].piece != piece:
            origin, line = self._reached
            self._reached = origin._replace(piece=None), line

    def progress(self, first_unreported: int | None) -> Progress | None:
        """Where a gap must run from, if the process dies now."""
        if self._reached is None:
            return None
        origin, seen = self._reached
        accounted = seen if self._gap is None else self._reported_stop
        if first_unreported is not None:
            accounted = min(accounted, first_unreported)
        sense = (
            self._sense[1] if self._sense and origin.shares_stream_with(self._sense[0]) else None
        )
        return Progress(origin.stream, origin.restart, accounted, seen, origin.piece, sense)

    def _report(self, gap: Missing, state: State, report: Report) -> None:
        report.events.append(self._event(gap, state, self._revision, self._time_ns))
        self._revision, self._reported_stop = self._revision + 1, gap.span.stop

    def _event(self, gap: Missing, state: State, revision: int, time_ns: int | None) -> Gap:
        camera, origin = self._camera, gap.origin
        return Gap(
            schema=SCHEMA,
            id=event_id(camera.name, origin.stream, origin.restart, gap.reason, gap.span.start),
            revision=revision,
            state=state,
            camera=camera.name,
            stream=origin.stream,
            restart=origin.restart,
            piece=origin.piece,
            lines=gap.span,
            time=timestamp(time_ns),
            along_mm=gap.along_mm,
            reason=gap.reason,
            length_known=gap.length_known,
        )
