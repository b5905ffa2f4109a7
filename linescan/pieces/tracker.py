"""Keep one camera's books: which piece is open, and which piece each event belongs to."""

from collections import deque

import numpy as np
from msgspec.structs import replace

from linescan.core.events import SCHEMA, Defect, Event, Piece
from linescan.core.frame import Bytes
from linescan.core.piece import Setup
from linescan.core.progress import Progress
from linescan.core.times import timestamp
from linescan.pieces import stretches as extent
from linescan.pieces.amendments import Amendments
from linescan.pieces.grading import CUT_SHORT, INTERRUPTED, LOST_BEFORE
from linescan.pieces.ledger import Ledger, labelled
from linescan.pieces.locator import Locator
from linescan.pieces.pending import STORE_FAILED
from linescan.pieces.periodic.finder import PeriodicMarks
from linescan.pieces.sightings import Sightings
from linescan.pieces.storms import StormLimiter
from linescan.pipeline.report import Accounted, Ending, Report
from linescan.store.store import OpenPiece

# An endless stream is judged in parts, or that would take ever longer.
MAX_UNNAMED_EVENTS = 100_000
REMEMBERED_POSITIONS = 16_384  # For placing a boundary that is told late.


class Clerk:
    def __init__(
        self,
        camera: str,
        ledger: Ledger,
        sightings: Sightings | None = None,
        locator: Locator | None = None,
    ) -> None:
        self._camera, self._ledger, self._journal = camera, ledger, ledger.journal
        self._sightings, self.locator = sightings or Sightings(), locator
        self.piece: Piece | None = None
        self._header_name: str | None = None  # What the frames call the open piece.
        self.amendments = Amendments(camera, self, ledger)
        self._storms, self._marks = StormLimiter(), PeriodicMarks(ledger.rolls)
        self._positions: deque[tuple[int, float]] = deque(maxlen=REMEMBERED_POSITIONS)
        self._failures = self._events = 0
        self._inherited: tuple[str, ...] = ()  # Doubts for the next piece.
        self._suspended = self._journal.store.open_piece(camera)
        if self._suspended and self._suspended.piece.state == "open":  # There was a crash.
            self._header_name, self.piece = self._suspended
            self.suspend()

    def take(self, report: Report, now: float = 0) -> None:
        """Afterwards the report knows its second sightings, and has only the pictures to keep."""
        if report.setup:
            for run in report.runs:
                self._extend(run, report.setup)
        report.events = [self._enter(event, report.pictures, now) for event in report.events]
        if report.progress:
            self._journal.changes.marks[self._camera, report.progress.stream] = report.progress
        if report.ending:
            self._end(report.ending)
        if report.notice:
            self.amendments.heed(report.notice)
        self._events += len(report.events)
        if self._events > MAX_UNNAMED_EVENTS and report.progress:
            self._turn_over(report.progress)
        if self.piece:
            self._save(self.piece)
            self._ledger.running[self._camera] = self.piece.piece

    def suspend(self) -> None:
        """Tell of the open piece as cut short. If its lines go on later, so does the piece."""
        if self.piece:
            self._doubt(CUT_SHORT)
            if told := self.close():
                self._suspended = OpenPiece(self._header_name, told)
                self._save(told)

    def close(self) -> Piece | None:
        if self._journal.failures > self._failures:
            self._doubt(STORE_FAILED)
        closed: list[Event] = [*self._storms.finish(), *self._marks.finish()]
        for event in closed:
            self._ledger.tell(event)
        self._storms, self._marks = StormLimiter(), PeriodicMarks(self._ledger.rolls)
        piece, self.piece, self._events = self.piece, None, 0
        if piece is None:
            return None
        self._journal.changes.open_pieces[self._camera] = None
        self._ledger.running.pop(self._camera, None)
        return self._ledger.grade(piece)

    def cut_off(self, piece: Piece, stretches: extent.Stretches) -> None:
        """Finish the head of a piece. What ended the whole too soon did not end that."""
        doubts = tuple(doubt for doubt in piece.doubts if doubt != CUT_SHORT)
        head = replace(piece, stretches=stretches, doubts=doubts)
        if piece is self.piece:
            self.piece = head
            self.close()
        else:
            self._ledger.grade(head)

    def position_of(self, line: int) -> float | None:
        if not self._positions or not self._positions[0][0] <= line:
            return None
        offsets = [known - line for known, _ in self._positions]  # Lines are too large for floats.
        return float(np.interp(0, offsets, [position for _, position in self._positions]))

    def _end(self, ending: Ending) -> None:
        goes_on = ending == "restart" and self.piece and self.piece.piece is not None
        if ending in ("restart", "abandoned"):
            self._doubt(INTERRUPTED if goes_on else CUT_SHORT)
        if not goes_on:
            self.close()
        self._inherited = (LOST_BEFORE,) if ending == "in_loss" else ()

    def _extend(self, run: Accounted, setup: Setup) -> None:
        if self.locator:
            self.locator.follow(run)
        piece = self.piece or self._resumed(run) or self._opened(run, setup)
        if not {*setup.models} <= {*piece.setup.models}:
            models = (*piece.setup.models, *setup.models)
            piece = replace(piece, setup=replace(piece.setup, models=models))
        stretches = extent.extended(piece.stretches, run)
        if len(stretches) > len(piece.stretches):
            self._positions.clear()
        if run.ends_mm and (not self._positions or run.lines.stop > self._positions[-1][0]):
            self._positions.append((run.lines.stop, run.ends_mm[1]))
        end_time = max(timestamp(run.last_ns or run.time_ns) or "", piece.end_time or "") or None
        self.piece = replace(piece, stretches=stretches, end_time=end_time)

    def _opened(self, run: Accounted, setup: Setup) -> Piece:
        stream, restart, self._header_name = run.origin
        notice, self.amendments.upcoming = self.amendments.upcoming, None
        doubts, self._inherited = self._inherited, ()
        name, self._failures = self._header_name, self._journal.failures
        if name is None and notice:
            name = notice.piece or None
        if route := (notice and notice.route) or setup.route:
            setup = replace(setup, route=self._ledger.with_mileposts(route, name))
        return Piece(
            schema=SCHEMA,
            id="",
            revision=0,
            state="open",
            camera=self._camera,
            stream=stream,
            restart=restart,
            piece=name,
            lines=run.lines,
            time=timestamp(run.time_ns),
            verdict="unknown",
            reasons=(),
            coverage=0,
            line_counts={},
            counts={},
            stretches=(),
            setup=setup,
            doubts=doubts,
        )

    def _resumed(self, run: Accounted) -> Piece | None:
        suspended, self._suspended = self._suspended, None
        if (
            suspended is None
            or suspended.header_name != run.origin.piece
            or self.amendments.upcoming
        ):
            return None
        piece = self._journal.event(suspended.piece.id)  # It may have been corrected since.
        if not isinstance(piece, Piece):
            return None
        last = piece.stretches[-1]
        same_stream = (last.stream, last.restart) == run.origin[:2]
        if not same_stream and piece.piece is None:
            return None
        doubts = tuple(doubt for doubt in piece.doubts if doubt != CUT_SHORT)
        if not (same_stream and run.lines.start <= last.lines.stop):
            doubts += (INTERRUPTED,)
        self._header_name, self._failures = suspended.header_name, self._journal.failures
        return replace(piece, state="open", doubts=doubts)

    def _enter(self, event: Event, pictures: dict[str, Bytes], now: float) -> Event:
        if self.piece:
            event = labelled(event, self.piece)
        if not isinstance(event, Defect):
            self._ledger.tell(event)
            return event
        event = self._sightings.relate(event, now)
        if self.locator:
            event = self.locator.located(event)
        admitted = self._storms.admit(event)
        for each in admitted:
            self._ledger.tell(each)
        if not admitted or admitted[-1] is not event:
            pictures.pop(event.id, None)
        else:
            for mark in self._marks.push(event):
                self._ledger.tell(mark)
        return event

    def _doubt(self, doubt: str) -> None:
        if self.piece and doubt not in self.piece.doubts:
            self.piece = replace(self.piece, doubts=(*self.piece.doubts, doubt))

    def _save(self, piece: Piece) -> None:
        self._journal.changes.open_pieces[self._camera] = OpenPiece(self._header_name, piece)

    def _turn_over(self, mark: Progress) -> None:
        if (piece := self.piece) is None or piece.piece is not None:
            return
        line = mark.accounted - 1  # The rest must have a line in it.
        parts = extent.split(piece.stretches, mark.stream, line, self.position_of(line))
        if parts and parts[0]:
            self.cut_off(piece, parts[0])
            self.piece = replace(piece, stretches=parts[1], time=piece.end_time, id="", doubts=())
