"""The whole pipeline for one camera: frames in, reports out.

It has no socket, thread, clock or file. The daemon and the offline session both drive it.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import DecodeError
from msgspec.structs import replace

from linescan.core.errors import FrameError, MonochromeError
from linescan.core.frame import Channel, Control, Frame
from linescan.core.geometry import Span
from linescan.core.notice import Notice
from linescan.core.piece import LineDoubt
from linescan.core.progress import Progress
from linescan.pipeline.boundaries import Boundaries, Step
from linescan.pipeline.coverage import Coverage
from linescan.pipeline.line_positions import ends_mm
from linescan.pipeline.losses import Losses
from linescan.pipeline.motion.encoder import Heading, Leaps, Resets
from linescan.pipeline.motion.standstill import Standstill
from linescan.pipeline.recipe import LoadedRecipe, setups_of
from linescan.pipeline.report import (
    Accounted,
    Amendment,
    Awaiting,
    Boundary,
    Doubted,
    NewOrigin,
    Output,
    Report,
    Reset,
    Saved,
    SavedKind,
    Start,
    Travel,
)
from linescan.pipeline.saving import packed, unpacked
from linescan.pipeline.seams.watch import OpenSeams, SeamWatch
from linescan.pipeline.segment import Segment
from linescan.pipeline.stitch.pairing import End
from linescan.pipeline.stitch.stitcher import (
    Lines,
    Missing,
    Origin,
    Recall,
    Stitched,
    Stitcher,
    StreamBegins,
)
from linescan.pipeline.surface.blind.memory import StreamMemory
from linescan.pipeline.tiles.flat_field import check_fit


class Receipt(NamedTuple):
    """What became of a frame."""

    line: int  # The number that its first line was given.
    resume: Progress  # Where a replay that begins with it finds the same cells and bands.
    is_whole: bool  # Whether it brought, or completed, lines with all of their channels.


class Pipeline:
    def __init__(
        self,
        recipes: Sequence[LoadedRecipe],
        deliver: Callable[[Output], None],
        recall: Recall = lambda stream: None,
    ) -> None:
        """The default recipe comes first. `recall` says how far an earlier process got.

        `deliver` is called block by block, so a tall frame needs no more memory than a low one.
        """
        self._recipes, self._deliver = recipes, deliver
        self._scorer, self._camera, _ = recipes[0]
        if self._camera.calibration:
            check_fit(self._camera.calibration, self._scorer.model.spec)
        self._stitcher = Stitcher(self._scorer.model.spec.channels, recall)
        self._boundaries = Boundaries(setups_of(recipes), self._stitcher.progress_of)
        self._coverage = Coverage(self._camera)
        self._segment: Segment | None = None
        self._time_ns: int | None = None
        self._heading, self._leaps = Heading(self._scorer.model.spec.channels, None), Leaps(None)
        self._resets, self._standstill, self._losses = Resets(), Standstill(), Losses()
        self._seams, self._is_awaiting = SeamWatch(self._recipe), False
        self._saved_notices: list[Notice] = []
        self._has_unsaved_seams = False
        self._doubts_ahead: dict[LineDoubt, None] = {}  # For the next line.
        self._last_line: tuple[Origin, Span] | None = None  # Of the open piece.
        self._travel: list[Travel] = []  # For the next report.
        self._memory = StreamMemory(None, 0)
        self._was_grey = False  # Whether a grey frame has been refused since the last good one.
        self._progress: Progress | None = None  # The last that was delivered.

    @property
    def leading(self) -> set[Channel]:
        """The channels so far ahead that reading more of them would soon lose lines."""
        return self._stitcher.leading

    def resume(self, saved: Mapping[SavedKind, bytes]) -> None:
        """Before the first message, take up what an earlier process saved."""
        try:
            if "notices" in saved:
                for notice in unpacked(saved["notices"], list[Notice]):
                    self._apply(self._boundaries.add_notice(notice))
                self._saved_notices = self._boundaries.unapplied
            if "seams" in saved:
                self._seams = SeamWatch(self._recipe, unpacked(saved["seams"], OpenSeams))
        except DecodeError:
            self._doubts_ahead["seam_unscored"] = None

    def push(self, message: Frame | Control) -> Receipt | None:
        """Raises `FrameError`, and changes no stream, if the model cannot use the frame."""
        self._time_ns = message.time_ns
        receipt = None
        if isinstance(message, Frame):
            receipt = self._push_frame(message)
        elif message.notice:
            self._apply(self._boundaries.add_notice(message.notice))
        else:
            self._push_control(message)
        self._save_notices()
        return receipt

    def add_rejected(self) -> None:
        """A message that may have been a frame could not be used."""
        self._losses.add_rejected()

    def flush(self, *, quiet: bool = False) -> None:
        """Score what can be scored without waiting for a full block. It changes no result.

        `quiet` says that no frame has come for a good while.
        """
        if quiet and self._stitcher.awaits_channel:
            self._follow([*self._stitcher.stop_waiting()])
        if self._segment:
            self._send(self._segment.flush())
        report = Report()
        self._coverage.announce_gap(report, quiet=quiet)
        if report.events:
            report.progress = None if self._segment else self._coverage.progress(None)
            self._send([report])
        if quiet:
            self.stop_awaiting()
            self._save_seams()

    def stop_awaiting(self) -> None:
        """Let the last piece be judged. A defect across its end will revise it."""
        if self._is_awaiting:
            self._is_awaiting = False
            self._deliver(Awaiting(False))

    def finish(self) -> None:
        """Account for every line received, and close every event."""
        self._follow([*self._stitcher.stop_waiting()])
        self._leave_piece()
        self._settle()
        self.stop_awaiting()

    def stop(self) -> None:
        """Finish, and save what another process needs to go on from here."""
        self.finish()
        self._save_notices()
        self._save_seams()

    def change(self, recipes: Sequence[LoadedRecipe]) -> None:
        """Take up new settings from the next line on."""
        before, self._recipes = (self._scorer.model.id, self._camera), recipes
        start = self._boundaries.change(setups_of(recipes))
        self._choose(start.setup.recipe if start else None)
        if self._segment and before == (self._scorer.model.id, self._camera):
            self._segment.scorer = self._scorer  # Nothing has changed that could split a defect.
        elif start:
            self._apply([start])
            self._save_seams()

    def _push_control(self, control: Control) -> None:
        self._losses.add_control(control)
        self._follow([*self._stitcher.push_control(control)])
        self._boundaries.add_control(control)
        if control.kind == "end" and not self._stitcher.awaits_channel:
            self._losses.forget_piece()

    def _push_frame(self, frame: Frame) -> Receipt | None:
        calibration, width = self._camera.calibration, frame.pixels.shape[1]
        if calibration and width != calibration.width:
            raise FrameError(
                "size", f"the frame is {width} px wide, and the calibration {calibration.width}"
            )
        header = self._boundaries.header
        try:
            arrival, items = self._stitcher.push_frame(frame)
        except MonochromeError:
            self._was_grey = True
            raise
        if arrival is None:
            return None
        is_whole = any(isinstance(item, Lines) for item in items)
        self._doubt(self._losses.before_frame(frame, is_whole=is_whole), next_line_too=True)
        self._follow(items)
        self._was_grey = False
        line = arrival.before.accounted
        line = self._segment.on_grid(line) if self._segment else line
        resume = replace(arrival.before, accounted=line, seen=line, piece=header)
        return Receipt(arrival.line, replace(resume, sense=self._heading.sense), is_whole)

    def _follow(self, items: list[Stitched]) -> None:
        # Positions go first, so that a loss before them can be placed.
        for index, item in enumerate(items):
            if isinstance(item, Lines):
                items[index] = item = self._resets.mended(item)
                if ends := ends_mm(item, self._camera):
                    self._travel.append(Travel(item.origin, item.span, ends))
        for item in items:
            if isinstance(item, StreamBegins):
                self._begin_stream(item.progress)
            self._apply(self._boundaries.follow(item))

    def _begin_stream(self, progress: Progress) -> None:
        self._finish_segment()
        self._report_leaps(final=True)
        self._heading = Heading(self._scorer.model.spec.channels, progress.sense)
        self._leaps = Leaps(self._seams.position_before(progress))

    def _apply(self, steps: Iterable[Step]) -> None:
        for step in steps:
            match step:
                case Lines():
                    self._inspect(step)
                    continue
                case Missing():
                    self._leaps.last_mm = None
                    self._miss(step)
                    continue
                case NewOrigin():
                    had_piece = self._last_line is not None
                    self._leave_piece(next_line_too=True)
                    self._coverage.drop_name_unless(self._boundaries.header)
                    self._settle()
                    if had_piece:
                        self._mark_boundary()
                case End():
                    self._leaps.last_mm = None
                    self._leave_piece()
                    self._coverage.drop_name_unless(self._boundaries.header)
                    self._settle()
                    self._seams.mark_boundary()
                    self.stop_awaiting()
                case Boundary(notice):
                    if notice.piece is None:
                        self._leaps.last_mm = None
                    self._leave_piece()
                    self._settle()
                    self._mark_boundary()
                case Start():
                    self._settle()
                    self._choose(step.setup.recipe)
                case Amendment(notice=notice) if notice.line is not None:
                    self.flush()  # What lies before the line is about to be judged.
                    if self._progress is None or self._progress.accounted <= notice.line:
                        self._settle()
                        self._save_seams()
            self._deliver(step)

    def _mark_boundary(self) -> None:
        self._leaps.may_be_reset = True
        self._seams.mark_boundary()
        if self._seams.is_waiting:
            self._is_awaiting = True
            self._deliver(Awaiting(True))

    def _recipe(self, name: str | None) -> LoadedRecipe:
        named = (recipe for recipe in self._recipes if recipe.camera.recipe == name)
        return next(named, self._recipes[0])

    def _choose(self, name: str | None) -> None:
        self._scorer, self._camera, _ = self._recipe(name)

    def _inspect(self, lines: Lines) -> None:
        line = lines.span.start
        while self._doubts_ahead:
            doubt, _ = self._doubts_ahead.popitem()
            self._deliver(Doubted(doubt, lines.origin, Span(line, line + 1)))
        if leap := self._leaps.before(lines, self._camera):
            self._finish_segment()
            if leap.is_back:
                self._deliver(Reset(lines.origin, line))
            self._miss(leap.gap)
            if leap.is_at_boundary:
                self._deliver(Doubted("lost_after", lines.origin, Span(line - 1, line)))
        self._last_line = lines.origin, Span(lines.span.stop - 1, lines.span.stop)
        lines = self._leaps.checked(self._heading.directed(lines), self._camera)
        self._coverage.note_sense(lines.origin, self._heading.sense)
        for item in self._standstill.push(lines):
            if isinstance(item, Doubted):
                self._deliver(item)
            else:
                self._score(item)
        self._report_leaps(final=False)

    def _score(self, lines: Lines) -> None:
        if self._segment is None or not self._segment.continues_with(lines):
            self._settle()
            if self._memory.stream != lines.origin[:2]:
                self._memory = StreamMemory(lines.origin[:2], len(lines.planes))
            self._segment = Segment(lines, self._scorer, self._camera, self._coverage, self._memory)
        self._seams.add(lines, self._camera.recipe)
        self._send(self._segment.push(lines))
        if lines.resting:
            self.stop_awaiting()
        elif self._is_awaiting and self._seams.has_full_head:
            self._send(self._segment.flush())

    def _miss(self, item: Missing) -> None:
        self._finish_segment()
        self._seams.forget()
        self.stop_awaiting()
        if self._was_grey and item.reason == "lost" and item.length_known:
            item = dataclasses.replace(item, reason="monochrome")
        report = Report(accounted=[Accounted(item.span, item.reason, None, self._time_ns)])
        self._coverage.missed(item, self._time_ns, report)
        report.progress = self._coverage.progress(None)
        self._send([report])

    def _doubt(self, doubts: Iterable[LineDoubt], *, next_line_too: bool = False) -> None:
        for doubt in doubts:
            if self._last_line:
                self._deliver(Doubted(doubt, *self._last_line))
            if next_line_too:
                self._doubts_ahead[doubt] = None

    def _report_leaps(self, *, final: bool) -> None:
        for leap in self._leaps.within_frames(self._camera, final=final):
            self._coverage.report_leap(leap, self._time_ns, report := Report())
            self._send([report])

    def _leave_piece(self, *, next_line_too: bool = False) -> None:
        """Say all that is known against the open piece, since it may end here."""
        self._finish_segment()
        self._report_leaps(final=True)
        if self._last_line:
            self._doubt(self._losses.at_end_of_piece(), next_line_too=next_line_too)
        self._last_line = None
        self._memory.end_piece()

    def _settle(self) -> None:
        """Close every event, and account for every line so far."""
        self._finish_segment()
        report = Report()
        self._coverage.close_gap(report)
        report.progress = self._coverage.progress(None)
        if report.events or report.progress != self._progress:
            self._send([report])

    def _finish_segment(self) -> None:
        for lines in self._standstill.release():
            self._score(lines)
        if self._segment:
            self._send(self._segment.finish())
            for output in self._seams.end_segment(self._segment):
                self._deliver(output)
            self.stop_awaiting()
            self._has_unsaved_seams = True
            self._segment = None

    def _send(self, reports: Iterable[Report]) -> None:
        for report in reports:
            report.travel, self._travel = self._travel, []
            self._progress = report.progress or self._progress
            self._deliver(report)
            for output in self._seams.after(report):
                self._deliver(output)
        if not self._seams.is_waiting:
            self.stop_awaiting()

    def _save_notices(self) -> None:
        if (notices := self._boundaries.unapplied) != self._saved_notices:
            self._saved_notices = notices
            self._deliver(Saved("notices", packed(notices)))

    def _save_seams(self) -> None:
        """Within a segment there is no need: a crash there loses lines, which shows."""
        if self._has_unsaved_seams and not self._segment:
            self._has_unsaved_seams, leaps = False, self._leaps
            left = self._seams.left(None if leaps.may_be_reset else leaps.last_mm)
            self._deliver(Saved("seams", packed(left)))
