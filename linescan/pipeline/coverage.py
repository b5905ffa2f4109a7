"""Account for every line, and make one gap event of each unbroken stretch that was missed."""

from dataclasses import replace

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
        self._reported_stop = 0
        self._reached: tuple[Origin, int] | None = None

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
        return Progress(origin.stream, origin.restart, accounted, seen, origin.piece)

    def _report(self, gap: Missing, state: State, report: Report) -> None:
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
        self._revision, self._reported_stop = self._revision + 1, gap.span.stop
