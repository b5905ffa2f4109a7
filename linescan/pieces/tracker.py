"""Decide where one camera's pieces begin and end, and what is in doubt about them."""

import logging

from msgspec import UNSET
from msgspec.structs import replace

from linescan.core.events import SCHEMA, Piece
from linescan.core.geometry import Span
from linescan.core.notice import Notice
from linescan.core.piece import Doubt, Stretch
from linescan.core.progress import Progress
from linescan.core.tables import Tables
from linescan.core.times import timestamp
from linescan.pieces import stretches
from linescan.pieces.amendments import (
    amended,
    anew,
    parts_of,
    scored_by,
    with_boundary,
    with_stretches,
)
from linescan.pieces.doubts import cleared, doubted
from linescan.pieces.history import Leg, SavedPiece, StreamKey
from linescan.pieces.judge import Judge
from linescan.pieces.ledger import Ledger
from linescan.pieces.positions import Odometer, position_mm
from linescan.pipeline.report import Accounted, Amendment, Boundary, Doubted, Start, Travel
from linescan.pipeline.stitch.stitcher import Origin

MAX_STRETCHES = 64  # After this many restarts of its sender, a piece is judged in parts.

log = logging.getLogger(__name__)


class PieceTracker:
    def __init__(self, camera: str, ledger: Ledger, judge: Judge) -> None:
        self._camera, self._ledger, self._judge = camera, ledger, judge
        self._origin: Origin | None = None  # Of the open piece's latest lines.
        self._upcoming: Notice | None = None  # Of a piece that has had no line yet.
        self._inherited: tuple[Doubt, ...] = ()  # By the next piece.
        self._is_in_loss = False
        # A stream that is left with no `end` may have lost the tail of a piece, and a head.
        self._unended: StreamKey | None = None
        self._maybe_cut_short: str | None = None  # The id of a piece that a notice has just ended.
        self._is_changing_stream = False
        self._odometer: tuple[StreamKey, Odometer] | None = None
        self._idle: tuple[StreamKey, Leg] | None = None
        self._suspended = ledger.read(lambda: ledger.history.saved_piece(camera), None)
        may_have_lost = ledger.read(lambda: ledger.history.may_have_lost_open_piece(camera), True)
        if may_have_lost or ledger.failed_read:
            self._inherited, ledger.failed_read = ("store_failed",), None
        if self._suspended:
            self._unended = stretches.key_of(camera, self._suspended.piece.stretches[-1])
        if self._suspended and self._suspended.piece.state == "open":  # There was a crash.
            header, piece = self._suspended
            piece = with_stretches(piece, piece.stretches)
            self._origin = Origin(piece.stream, piece.restart, header)
            self.put(piece, moved=True)
            self.suspend()

    @property
    def open(self) -> Piece | None:
        return self._ledger.running.get(self._camera)

    def put(self, piece: Piece, *, moved: bool = False) -> None:
        """Take a new state of the open piece, or of one that has ended."""
        ledger = self._ledger
        if piece.state == "open":
            header = self._origin.piece if self._origin else None
            ledger.running[self._camera] = piece
            ledger.changes.open_pieces[self._camera] = SavedPiece(header, piece)
        elif self.open and self.open.id == piece.id:
            del ledger.running[self._camera]
            ledger.changes.open_pieces[self._camera] = None
        if moved or piece.state != "open":
            self._judge.ask(piece, moved=moved)

    def change_origin(self, origin: Origin) -> None:
        piece, before = self.open, self._origin
        if piece is None or before is None:
            ended = self._maybe_cut_short and self._ledger.piece(self._maybe_cut_short)
            if ended and self._has_left_for(origin):
                self.put(doubted(ended, "cut_short"))
            return
        if origin.piece != before.piece and origin.shares_stream_with(before):
            self._inherited = ("lost_before",) if self._is_in_loss else ()
            self.close()
        elif origin.piece != before.piece or piece.piece is None:
            self.close("cut_short")
        elif len(piece.stretches) >= MAX_STRETCHES:
            self.close("cut_short")
            self._upcoming = Notice(piece=piece.piece, route=piece.setup.route)
            self._inherited = ("interrupted",)
        else:
            self._place_loss()
            self._is_changing_stream = not origin.shares_stream_with(before)

    def start(self, start: Start, tables: Tables) -> None:
        origin, line, setup = start
        self._origin = origin
        piece = self.open or self._resumed(origin) or self._opened(start, tables)
        self._unended, self._maybe_cut_short = self._key(origin), None
        self._is_changing_stream = False
        last = piece.stretches[-1]
        if (last.stream, last.restart) != (origin.stream, origin.restart) or line > last.lines.stop:
            further = Stretch(stream=origin.stream, restart=origin.restart, lines=Span(line, line))
            piece = replace(piece, stretches=(*piece.stretches, further))
        if setup.recipe != piece.setup.recipe:
            piece = scored_by(piece, setup)
        models = tuple(dict.fromkeys([*piece.setup.models, *setup.models]))
        self.put(replace(piece, setup=replace(piece.setup, models=models)))

    def carry_on_from(self, origin: Origin, line: int) -> None:
        """The count was reset. Only a new stretch can carry the piece's millimetres on."""
        piece = self.open
        if piece and piece.stretches[-1].lines.length and len(piece.stretches) < MAX_STRETCHES:
            further = Stretch(stream=origin.stream, restart=origin.restart, lines=Span(line, line))
            self.put(replace(piece, stretches=(*piece.stretches, further)))

    def add_travel(self, travel: Travel) -> None:
        key = self._key(travel.origin)
        if self._odometer is None or self._odometer[0] != key:
            self._odometer = key, Odometer()
        self._ledger.add_leg(key, self._odometer[1].add(travel.lines, travel.ends_mm))

    def add_lines(self, accounted: list[Accounted]) -> None:
        if (piece := self.open) is None or not accounted:
            return
        *earlier, last = piece.stretches
        positions: list[float] = []
        for each in accounted:
            if each.outcome == "lost" and each.lines.start < last.lines.stop:  # After a crash.
                key = stretches.key_of(self._camera, last)
                idle = self._ledger.legs(key, each.lines, "resting", "empty")
                last = stretches.without_idle(last, each.lines, idle)
            last = stretches.extended(last, each)
            positions += each.ends_mm or ()
            if each.outcome == "resting" or each.outcome == "empty":
                self._add_idle(stretches.key_of(self._camera, last), Leg(each.outcome, each.lines))
        if positions and last.ends_mm is None:
            positions[:0] = self._positions(last, last.lines.start)
        parts = stretches.reaching((*earlier, last), positions) if positions else (*earlier, last)
        newest = accounted[-1]
        self._is_in_loss = newest.outcome in ("lost", "unpaired")
        if newest.lines.stop == last.lines.stop:
            piece = replace(piece, end_time=timestamp(newest.last_ns or newest.time_ns))
        if piece.time is None:
            piece = replace(piece, time=timestamp(accounted[0].time_ns))
        self.put(with_stretches(piece, parts))

    def add_doubt(self, news: Doubted) -> None:
        doubt, origin, lines = news
        key, piece, last = self._key(origin), self.open, Span(lines.stop - 1, lines.stop)
        if not piece or piece.stretches[-1].lines.start >= lines.stop:
            piece = next(iter(self._ledger.pieces_at(key.camera, key.stream, last)), piece)
        if piece:
            self._ledger.add_leg(key, Leg(doubt, lines))
            self.put(doubted(piece, doubt))

    def begin(self, boundary: Boundary) -> None:
        """A notice may come twice."""
        (notice, opens_stream), piece = boundary, self.open
        if piece and piece.piece == notice.piece:
            return
        if piece and self._is_changing_stream:
            self.put(doubted(piece, "cut_short"))
        self.close()
        self._upcoming = notice
        if piece and notice.line is None:
            self._maybe_cut_short = piece.id
        if notice.piece is None or opens_stream:
            self._unended = None

    def end(self, *, is_complete: bool) -> None:
        if is_complete:
            self.close()
            self._unended = None
        else:
            self.suspend()

    def amend(self, amendment: Amendment, tables: Tables) -> None:
        notice, upcoming = amendment.notice, self._upcoming
        changed: list[Piece] | None = []
        if notice.is_boundary:
            changed = with_boundary(self._ledger, self._camera, amendment, tables)
        elif notice.was and upcoming and upcoming.piece == notice.was:
            name = notice.was if notice.piece is UNSET else notice.piece
            self._upcoming = replace(notice, piece=name, route=notice.route or upcoming.route)
        elif notice.was:
            named = self._ledger.pieces_named(self._camera, notice.was)[:1]
            renamed = [amended(piece, amendment, tables) for piece in named]
            changed = [piece for piece in renamed if piece not in named] if named else None
        elif notice.route and self.open:
            routed = amendment._replace(notice=replace(notice, recipe=None))
            changed = [amended(self.open, routed, tables)]
        elif notice.route:
            self._upcoming = replace(upcoming or notice, route=notice.route)
        if changed is None:
            where = f"at line {notice.line} of stream {notice.stream!r}"
            what = f"{notice.was!r} to correct" if notice.was else where
            log.warning("camera %s has no piece %s", self._camera, what)
        for piece in changed or ():
            self.put(piece, moved=True)

    def judge_so_far(self, progress: Progress) -> None:
        """Finish a piece with no name, and let the rest of its lines be another."""
        piece, line = self.open, progress.accounted - 1  # The rest must have a line in it.
        if piece and piece.piece is None and piece.lines.start < line < piece.lines.stop:
            head, tail = parts_of(self._ledger, piece, progress.stream, line)
            if head:
                self.put(head)
                self.put(
                    anew(self._ledger, replace(tail, time=piece.end_time, doubts=())), moved=True
                )

    def close(self, *doubts: Doubt) -> None:
        self._place_loss()
        if self.open:
            self.put(replace(doubted(self.open, *doubts), state="closed"))

    def suspend(self) -> None:
        """Report the open piece as cut short. If its lines go on later, so does the piece."""
        if self.open and self._origin:
            self._suspended = SavedPiece(self._origin.piece, replace(self.open, state="closed"))
            self.close("cut_short")
            self._ledger.changes.open_pieces[self._camera] = self._suspended

    def _opened(self, start: Start, tables: Tables) -> Piece:
        (stream, restart, name), line, setup = start
        notice, self._upcoming = self._upcoming, None
        doubts, self._inherited = self._inherited, ()
        if self._has_left_for(start.origin):
            doubts = doubts or ("lost_before",)
        if name is None and notice:
            name = notice.piece or None
        if route := (notice and notice.route) or setup.route:
            setup = replace(setup, route=tables.with_mileposts(route, name))
        piece = Piece(
            schema=SCHEMA,
            id="",
            revision=0,
            state="open",
            camera=self._camera,
            stream=stream,
            restart=restart,
            piece=name,
            lines=Span(line, line),
            verdict="unknown",
            reasons=(),
            coverage=0,
            line_counts={},
            counts={},
            stretches=(Stretch(stream=stream, restart=restart, lines=Span(line, line)),),
            setup=setup,
            doubts=doubts,
        )
        return anew(self._ledger, piece)

    def _resumed(self, origin: Origin) -> Piece | None:
        suspended, self._suspended = self._suspended, None
        if suspended is None or suspended.header_name != origin.piece:
            return None
        last, named = (
            suspended.piece.stretches[-1],
            self._upcoming.piece if self._upcoming else UNSET,
        )
        # It may have been renamed, or cut in two, since.
        end = Span(last.lines.stop - 1, last.lines.stop)
        near = self._ledger.pieces_at(self._camera, last.stream, end)[:1]
        candidates = filter(None, [self._ledger.piece(suspended.piece.id), *near])
        cut_short = (each for each in candidates if "cut_short" in each.doubts)
        if (piece := next(cut_short, None)) is None:
            return None
        is_same_stream = (last.stream, last.restart) == (origin.stream, origin.restart)
        if named not in (UNSET, piece.piece) or (piece.piece is None and not is_same_stream):
            return None
        self._upcoming, self._inherited = None, ()
        piece = replace(cleared(piece, "cut_short"), state="open")
        self._judge.withdraw(piece)
        return piece

    def _key(self, origin: Origin) -> StreamKey:
        return StreamKey(self._camera, origin.stream, origin.restart)

    def _has_left_for(self, origin: Origin) -> bool:
        return self._unended not in (None, self._key(origin))

    def _add_idle(self, key: StreamKey, leg: Leg) -> None:
        if self._idle and self._idle[0] == key:
            kind, lines, _ = self._idle[1]
            if (kind, lines.stop) == (leg.kind, leg.lines.start):
                leg = Leg(kind, Span(lines.start, leg.lines.stop))
        self._idle = key, leg
        self._ledger.add_leg(key, leg)

    def _place_loss(self) -> None:
        """Lines that never came brought no position, and the open stretch ends among them."""
        if self.open and self._is_in_loss:
            parts = self.open.stretches
            if positions := self._positions(parts[-1], *parts[-1].lines):
                self.put(replace(self.open, stretches=stretches.reaching(parts, positions)))
        self._is_in_loss = False

    def _positions(self, stretch: Stretch, *lines: int) -> list[float]:
        key = stretches.key_of(self._camera, stretch)
        near = ((self._ledger.legs(key, Span(line, line), "travel"), line) for line in lines)
        return [position_mm(legs, line) for legs, line in near if legs]
