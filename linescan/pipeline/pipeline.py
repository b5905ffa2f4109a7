"""The whole pipeline for one camera: frames in, reports out.

It has no socket, thread, clock or file. The daemon, `inspect` and `evaluate` all drive it.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import msgspec

from linescan.core.camera import Camera
from linescan.core.errors import FrameError
from linescan.core.frame import Control, Frame
from linescan.core.geometry import Span
from linescan.core.notice import Notice
from linescan.inference.scorer import Scorer
from linescan.pipeline.coverage import Coverage
from linescan.pipeline.line_positions import millimetres
from linescan.pipeline.notices import Notices
from linescan.pipeline.report import Accounted, Ending, Report, setup_of
from linescan.pipeline.segment import Segment
from linescan.pipeline.stitch.pairing import End
from linescan.pipeline.stitch.stitcher import Lines, Missing, Origin, Recall, Stitched, Stitcher
from linescan.pipeline.tiles.flat_field import check_fit

LEAP_LINES, LEAP_MM = 16, 2  # Less may be a coarse encoder's rounding.

# From a piece's name and the recipe last asked for, to what inspects that piece.
Choose = Callable[[str | None, str | None], tuple[Scorer, Camera]]


class Pipeline:
    def __init__(
        self,
        scorer: Scorer,
        camera: Camera,
        deliver: Callable[[Report], None],
        recall: Recall = lambda stream: None,
        choose: Choose | None = None,
    ) -> None:
        """`deliver` is called block by block, so a tall frame needs no more memory than a low one.

        `recall` says how far an earlier process got with a stream.
        """
        if camera.calibration:
            check_fit(camera.calibration, scorer.model.spec)
        self._scorer, self._camera, self._deliver, self._choose = scorer, camera, deliver, choose
        self._setup = setup_of(camera, scorer.model)
        self.stitcher = Stitcher(scorer.model.spec.channels, recall)
        self._coverage = Coverage(camera)
        self._notices = Notices()
        self._segment: Segment | None = None
        self._time_ns: int | None = None
        self._has_encoder = self._was_missing = False
        self._position: tuple[float, float] | None = None
        self._background: tuple[tuple[str, int] | None, float] = None, math.nan
        self._reached: tuple[Origin, int] | None = None
        self._told_line = 0  # Every event that starts before this has been delivered.
        self._piece_start: int | None = None  # None between pieces.
        self._boundary: Notice | None = None  # The last that was heeded, while it holds.
        self._recipe: str | None = None

    def push(self, message: Frame | Control) -> None:
        """Raises `FrameError`, and changes nothing, if the model cannot use the frame."""
        self._time_ns = message.time_ns
        if isinstance(message, Frame):
            self._check_width(message.pixels.shape[1])
            self._has_encoder = message.position_mm is not None
            self._follow(self.stitcher.push_frame(message))
        elif message.notice:
            self._hear(message.notice)
        else:
            self._follow(self.stitcher.push_control(message))

    def flush(self, *, quiet: bool = False) -> None:
        """Score what can be scored without waiting for a full block. It changes no result.

        `quiet` says that no frame has come for a good while.
        """
        if quiet and self.stitcher.awaits_channel:
            self._follow(self.stitcher.stop_waiting())
        if self._segment:
            self._send(self._segment.flush())
        report = Report()
        self._coverage.announce_gap(report, quiet=quiet)
        if report.events:
            report.progress = None if self._segment else self._coverage.progress(None)
            self._send([report])

    def finish(self) -> None:
        """Account for every line received, and close every event."""
        self._follow(self.stitcher.stop_waiting())
        self._settle(Report())

    def choose_again(self) -> None:
        """Take up, from the next line on, whatever `choose` now gives for the open piece."""
        before = self._scorer.model.id, self._camera
        self._equip(self._reached[0].piece if self._reached else None)
        if self._segment and before == (self._scorer.model.id, self._camera):
            self._segment.scorer = self._scorer  # Nothing has changed that could split a defect.
        else:
            self._settle(Report())

    def on_grid(self, line: int) -> int:
        """The first line from here on at which a replay would find the same cells and bands."""
        return self._segment.on_grid(line) if self._segment else line

    def _check_width(self, width: int) -> None:
        calibration = self._camera.calibration
        if calibration and width != calibration.width:
            raise FrameError(
                "size", f"the frame is {width} px wide, and the calibration {calibration.width}"
            )

    def _follow(self, items: Iterable[Stitched]) -> None:
        for item in items:
            if isinstance(item, End):
                self._end_piece("end")
                continue
            self._notice_change(item.origin)
            for part in self._notices.split(item):
                self._reach(part.origin, part.span.start)
                if self._piece_start is None:
                    self._equip(part.origin.piece)
                    self._piece_start = part.span.start
                self._take(part)
                self._reach(part.origin, part.span.stop)

    def _notice_change(self, origin: Origin) -> None:
        if self._reached is None or self._reached[0] == origin:
            return
        before = self._reached[0]
        if before.piece == origin.piece:
            if origin.piece is None:
                self._end_piece("restart")
        elif before[:2] != origin[:2]:
            self._end_piece("abandoned")
        else:
            self._end_piece("in_loss" if self._was_missing else "end")

    def _take(self, item: Lines | Missing) -> None:
        self._was_missing = isinstance(item, Missing)
        if isinstance(item, Missing):
            self._miss(item)
            return
        if leap := self._leap_before(item):
            self._miss(leap)
        if self._boundary and item.origin.piece is None:
            item = replace(item, between_pieces=self._boundary.piece is None)
        self._send(self._segment_for(item).push(item))

    def _miss(self, item: Missing) -> None:
        self._finish_segment()
        # Lines that never came brought no encoder position.
        pitch = None if self._has_encoder else self._camera.mm_per_line
        along = item.along_mm or millimetres(item.span, pitch, self._camera.along_offset_mm)
        report = Report(runs=[Accounted(item.origin, item.span, along, self._time_ns, "moving")])
        self._coverage.missed(replace(item, along_mm=along), self._time_ns, report)
        report.progress = self._coverage.progress(None)
        self._send([report])

    def _leap_before(self, lines: Lines) -> Missing | None:
        """A length that the encoder counted between two frames, with no line taken."""
        last, self._position = self._position, lines.position_mm
        if not (
            last and lines.position_mm and self._segment and self._segment.continues_with(lines)
        ):
            return None
        (start, stop), here = lines.position_mm, lines.span.start
        pitch = self._camera.mm_per_line or abs(stop - start) / lines.span.length
        ahead = (start - last[1]) * math.copysign(1, stop - start or last[1] - last[0])
        if ahead <= max(LEAP_LINES * pitch, LEAP_MM):
            return None
        low, high = sorted(end + self._camera.along_offset_mm for end in (last[1], start))
        return Missing(lines.origin, Span(here, here), "overspeed", False, (low, high))

    def _segment_for(self, lines: Lines) -> Segment:
        if self._segment is None or not self._segment.continues_with(lines):
            self._settle(Report())
            stream, level = self._background
            level = level if stream == lines.origin[:2] else math.nan
            self._segment = Segment(lines, self._scorer, self._camera, self._coverage, level)
        return self._segment

    def _hear(self, notice: Notice) -> None:
        current = self._reached[0].stream if self._reached else None
        stream = current if notice.stream is None else notice.stream
        progress = None if stream in (None, current) else self.stitcher.progress_of(stream or "")
        is_past = (
            notice.line is not None and progress is not None and notice.line < progress.accounted
        )
        if not notice.is_boundary or is_past:
            self._recipe = notice.recipe or self._recipe
            self._send([Report(notice=notice)])
        elif notice.line is None and stream == current:
            self._heed(notice, self._reached[1] if self._reached else 0)
        else:
            self._notices.add(msgspec.structs.replace(notice, stream=stream))
            if self._reached:
                self._reach(*self._reached)

    def _reach(self, origin: Origin, line: int) -> None:
        self._reached = origin, line
        for notice in self._notices.due(origin.stream, line):
            self._heed(msgspec.structs.replace(notice, stream=origin.stream), line)

    def _heed(self, notice: Notice, here: int) -> None:
        """Pass a boundary on behind the events before it. It has no line if it lies just here."""
        self._recipe = notice.recipe or self._recipe
        if notice.line is None or notice.line == here:
            self._boundary, self._piece_start = notice, None
            self._settle(Report(notice=msgspec.structs.replace(notice, line=None)))
            return
        if self._piece_start is not None and notice.line >= self._piece_start:
            self._boundary, self._piece_start = notice, notice.line
        self.flush()
        if self._told_line < notice.line:
            self._settle(Report())
        self._send([Report(notice=notice)])

    def _equip(self, piece: str | None) -> None:
        if self._choose:
            named = piece or (self._boundary and self._boundary.piece) or None
            self._scorer, self._camera = self._choose(named, self._recipe)
            self._setup = setup_of(self._camera, self._scorer.model)

    def _end_piece(self, ending: Ending) -> None:
        if self._piece_start is None:
            return
        self._finish_segment()
        report = Report(ending=ending)
        if ending != "restart":
            self._coverage.end_piece(report)
            self._boundary = None
        self._piece_start = 0 if self._boundary and self._boundary.piece else None
        self._settle(report)

    def _settle(self, report: Report) -> None:
        """Tell all that is open, and then the report."""
        self._finish_segment()
        self._coverage.close_gap(report)
        report.progress = self._coverage.progress(None)
        self._send([report])

    def _finish_segment(self) -> None:
        if self._segment:
            self._send(self._segment.finish())
            self._background, self._segment = self._segment.background, None

    def _send(self, reports: Iterable[Report]) -> None:
        for report in reports:
            report.setup = self._setup
            if report.progress:
                self._told_line = report.progress.accounted
            self._deliver(report)
