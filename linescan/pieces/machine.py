"""The state machine of pieces.

In go what the pipelines hand on, reviews, fixes, and word of stops and of the store's failures.
Out come revisions, in `changes`. Whoever drives it commits those to the history that it was given.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from linescan.core.events import Event, Piece
from linescan.core.fix import Fix
from linescan.core.tables import Tables
from linescan.core.times import timestamp
from linescan.pieces.doubts import doubted
from linescan.pieces.enrich import Enricher
from linescan.pieces.grading import withheld
from linescan.pieces.history import Changes, History
from linescan.pieces.judge import Judge
from linescan.pieces.ledger import Ledger
from linescan.pieces.locator import Locator
from linescan.pieces.reviews import Decision, reviewed
from linescan.pieces.sightings import Sightings
from linescan.pieces.tracker import PieceTracker
from linescan.pipeline.report import (
    Amendment,
    Awaiting,
    Boundary,
    Doubted,
    NewOrigin,
    Output,
    Report,
    Reset,
    Saved,
    Start,
)
from linescan.pipeline.stitch.pairing import End

# An endless stream is judged in parts, or that would take ever longer.
MAX_UNNAMED_EVENTS = 100_000


class Viewpoint(NamedTuple):
    """Cameras with the same group and side look at one surface."""

    camera: str
    group: str | None = None
    side: str | None = None
    has_gnss: bool = False


class Pieces:
    def __init__(self, history: History, cameras: Sequence[Viewpoint], tables: Tables) -> None:
        """With cameras, it first closes whatever a crash left open."""
        self.tables, self._ledger = tables, Ledger(history)
        ledger, self._judge = self._ledger, Judge(self._ledger, lambda: self.tables)
        for event in history.open_events() if cameras else ():
            ledger.revise(replace(event, state="closed"))
        surfaces: defaultdict[object, Sightings] = defaultdict(Sightings)
        self._cameras: dict[str, tuple[PieceTracker, Enricher]] = {}
        for name, group, side, has_gnss in cameras:
            sightings = surfaces[(group, side) if group else name]
            enricher = Enricher(
                ledger, self._judge, sightings, Locator(ledger) if has_gnss else None
            )
            self._cameras[name] = PieceTracker(name, ledger, self._judge), enricher
        self._conclude()

    @property
    def changes(self) -> Changes:
        return self._ledger.changes

    @property
    def is_judging(self) -> bool:
        """Whether a long piece needs more calls of `judge`."""
        return self._judge.is_busy

    def open_piece(self, camera: str) -> Piece | None:
        return self._ledger.running.get(camera)

    def has_waiting(self, event_id: str) -> bool:
        return self._ledger.is_waiting(event_id)

    def awaits_verdict(self, piece_id: str) -> bool:
        return piece_id in self._ledger.unjudged

    def handle(self, camera: str, output: Output, now: float = 0) -> list[Event]:
        """Give a report's events, as they now stand. `now` is in seconds, on any steady clock."""
        tracker, enricher = self._cameras[camera]
        before, events = tracker.open and tracker.open.id, []
        match output:
            case Report():
                events = self._add_report(camera, output, now)
            case NewOrigin(origin):
                tracker.change_origin(origin)
            case Start():
                tracker.start(output, self.tables)
            case End(is_complete):
                tracker.end(is_complete=is_complete)
            case Boundary():
                tracker.begin(output)
            case Doubted():
                tracker.add_doubt(output)
            case Reset(origin, line):
                tracker.carry_on_from(origin, line)
            case Awaiting(True) if tracker.open:
                self._judge.postpone(tracker.open)
            case Awaiting(False):
                self._judge.take_up(camera)
            case Saved(kind, content):
                self.changes.saved[camera, kind] = content
            case Amendment():
                tracker.amend(output, self.tables)
        if before != (tracker.open and tracker.open.id):
            enricher.begin_piece(self.tables.rolls)
        self._conclude()
        return events

    def add_fix(self, fix: Fix) -> None:
        when = timestamp(fix.time_ns // 10**9 * 10**9) or ""  # One a second draws the trace.
        self.changes.fixes.append((when, fix.latitude, fix.longitude))
        for _, enricher in self._cameras.values():
            if enricher.locator:
                enricher.locator.add_fix(fix)
        self._conclude()

    def reviewed(self, decisions: Sequence[Decision]) -> Changes:
        """With nothing else waiting, commit these and call `accept`, or else drop them."""
        try:
            return reviewed(self._ledger, decisions)
        finally:
            self._ledger.failed_read = None

    def accept(self, review: Changes) -> None:
        self._ledger.note_stored(review.events)
        for piece in filter(None, review.unjudged.values()):
            self._judge.ask(piece)
        self._conclude()

    def judge(self) -> None:
        """Take one short step with each piece that is being judged."""
        self._judge.step()
        self._conclude()

    def stop(self) -> None:
        for camera, (tracker, enricher) in self._cameras.items():
            self._judge.take_up(camera)
            tracker.suspend()
            enricher.begin_piece(self.tables.rolls)
        self._conclude()

    def committed(self) -> None:
        self._ledger.committed()

    def store_failed(self) -> None:
        """What is not on disk cannot vouch for a piece."""
        ledger = self._ledger
        for tracker, _ in self._cameras.values():
            if tracker.open:
                tracker.put(doubted(tracker.open, "store_failed"))
        for piece in list(ledger.unjudged.values()):
            if "store_failed" not in piece.doubts:
                self._judge.ask(doubted(piece, "store_failed"))
        ledger.rewrite_waiting_pieces(lambda piece: withheld(piece, "store_failed"))

    def shed(self) -> int:
        return self._ledger.shed()

    def _add_report(self, camera: str, report: Report, now: float) -> list[Event]:
        tracker, enricher = self._cameras[camera]
        for travel in report.travel:
            tracker.add_travel(travel)
        tracker.add_lines(report.accounted)
        if enricher.locator:
            for lines in report.accounted:
                enricher.locator.add_lines(lines)
        events = [enricher.add(event, now) for event in report.events]
        if progress := report.progress:
            self.changes.progress[camera, progress.stream] = progress
            if enricher.count > MAX_UNNAMED_EVENTS:
                tracker.judge_so_far(progress)
        return events

    def _conclude(self) -> None:
        self._judge.begin()
        if self._ledger.failed_read:
            self._ledger.failed_read = None
            self.store_failed()
