"""Put what headers and notices say of pieces at its exact line, before the lines are scored.

Scoring needs to know only which recipe applies, and whether an empty picture is a fault. What
becomes of the pieces themselves is for `linescan.pieces` to decide.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import msgspec
from msgspec import UNSET

from linescan.core.frame import Control
from linescan.core.geometry import Span
from linescan.core.notice import Notice
from linescan.core.piece import Setups
from linescan.pipeline.report import Amendment, Boundary, NewOrigin, Start
from linescan.pipeline.stitch.pairing import End
from linescan.pipeline.stitch.stitcher import Lines, Missing, Origin, Recall, Stitched, StreamBegins

MAX_WAITING_NOTICES = 256

Step = Lines | Missing | NewOrigin | Start | End | Boundary | Amendment


class Boundaries:
    def __init__(self, setups: Setups, progress_of: Recall) -> None:
        self._setups, self._progress_of = setups, progress_of
        self.header: str | None = None  # The name that the frames last gave, until `end`.
        self._has_had_names = False  # In this stream.
        self._is_before_stream = False  # A sender is there, and has yet to take its first line.
        self._new_stream: StreamBegins | None = None
        self._origin: Origin | None = None
        self._line = 0  # The next.
        self._waiting: deque[Notice] = deque(maxlen=MAX_WAITING_NOTICES)  # For their lines.
        self._notice: Notice | None = None  # The last boundary, while it holds.
        self._asked: str | None = None  # A recipe, for the next piece.
        self._setup = setups.choose(None)
        self._chosen_at: int | None = None  # None if the next line needs a recipe to be chosen.

    @property
    def unapplied(self) -> list[Notice]:
        """The notices whose piece has had no line yet."""
        if self._notice is None or self._chosen_at is not None:
            return [*self._waiting]
        keys = {"line": None, "stream": None, "was": None}
        return [msgspec.structs.replace(self._notice, **keys), *self._waiting]

    def follow(self, item: Stitched) -> Iterator[Step]:
        match item:
            case Lines() | Missing():
                self._is_before_stream = False
                yield from self._named(item)
            case StreamBegins():
                self._new_stream, self._has_had_names = item, False
                if self._chosen_at is not None and self._notice and not self._notice.piece:
                    self._notice = None
            case End(is_complete=False):  # The piece keeps its name, since it may go on.
                self._chosen_at = None
                yield item
            case End():
                self.header = None
                if self._chosen_at is not None:
                    self._notice = self._chosen_at = None
                yield item

    def add_control(self, control: Control) -> None:
        self._is_before_stream = control.kind == "heartbeat" and control.line == 0

    def add_notice(self, notice: Notice) -> Iterator[Step]:
        current = self._origin.stream if self._origin else None
        stream = current if notice.stream is None else notice.stream
        progress = None if stream is None or stream == current else self._progress_of(stream)
        is_past = progress and notice.line is not None and notice.line < progress.accounted
        if not notice.is_boundary or is_past:
            yield self._amendment(notice)
        elif notice.line is None and stream == current:
            yield self._boundary(notice)
        else:
            self._waiting.append(msgspec.structs.replace(notice, stream=stream))
            yield from self._due()

    def change(self, setups: Setups) -> Start | None:
        """Take up new settings, under the recipe that applies now."""
        self._setups, self._setup = setups, setups.choose(self._name, self._setup.recipe)
        if self._origin is None or self._chosen_at is None:
            return None
        return Start(self._origin, self._line, self._setup)

    @property
    def _name(self) -> str | None:
        return self.header or (self._notice and self._notice.piece) or None

    def _named(self, item: Lines | Missing) -> Iterator[Step]:
        """A header's name holds until it is replaced. Lost lines take the next, if none holds."""
        (stream, restart, named), start = item.origin, item.span.start
        if new_stream := self._new_stream:
            self._new_stream = None
            if self.header is not None and named in (None, self.header):
                # Nobody knows how much of the piece went by while the sender restarted.
                origin = Origin(stream, restart, self.header)
                yield from self._cut(Missing(origin, Span(start, start), "lost", False))
            else:
                self.header = new_stream.progress.piece
        is_lost = isinstance(item, Missing) and item.reason == "lost"
        if named is not None and not (is_lost and self.header is not None):
            self.header = named
        self._has_had_names |= self.header is not None
        if named != self.header:
            item = replace(item, origin=Origin(stream, restart, self.header))
        yield from self._cut(item)

    def _cut(self, item: Lines | Missing) -> Iterator[Step]:
        origin, before = item.origin, self._origin
        if is_new := origin != before:
            if before and self._chosen_at is not None:
                self._notice = self._notice if before.piece == origin.piece else None
                self._chosen_at = 0 if before.piece == origin.piece and self._name else None
            self._origin = origin
            yield NewOrigin(origin)
        for part in self._parts(item):
            self._line = part.span.start
            yield from self._due()
            if self._chosen_at is None:
                self._setup = self._setups.choose(self._name, self._asked)
                self._chosen_at, is_new = self._line, True
            if is_new:
                yield Start(origin, self._line, self._setup)
            is_between = self._name is None and (self._has_had_names or self._notice is not None)
            if is_between and isinstance(part, Lines):
                part = replace(part, between_pieces=True)
            yield part
            self._line, is_new = part.span.stop, False
            yield from self._due()

    def _parts(self, item: Lines | Missing) -> list[Lines | Missing]:
        start, stop = item.span
        lines = {notice.line or 0 for notice in self._of_stream(item.origin.stream)}
        cuts = sorted(line for line in lines if start < line < stop)
        return [item.part(Span(*ends)) for ends in pairwise([start, *cuts, stop])]

    def _of_stream(self, stream: str) -> list[Notice]:
        return [notice for notice in self._waiting if notice.stream in (None, stream)]

    def _due(self) -> Iterator[Step]:
        if not self._waiting or self._origin is None:
            return
        stream = self._origin.stream
        due = [notice for notice in self._of_stream(stream) if (notice.line or 0) <= self._line]
        for notice in sorted(due, key=lambda notice: notice.line or 0):
            self._waiting.remove(notice)
            if notice.line is None or notice.line == self._line:
                yield self._boundary(notice)
                continue
            if self._chosen_at is not None and notice.line >= self._chosen_at:
                self._notice, self._chosen_at = notice, notice.line
            yield self._amendment(msgspec.structs.replace(notice, stream=stream))

    def _boundary(self, notice: Notice) -> Boundary:
        self._notice, self._chosen_at, self._asked = notice, None, notice.recipe or self._asked
        return Boundary(notice, self._is_before_stream and notice.line is None)

    def _amendment(self, notice: Notice) -> Amendment:
        self._asked = notice.recipe or self._asked
        renames = notice.was is not None and notice.piece is not UNSET
        if renames and self._notice and self._notice.piece == notice.was:
            self._notice = notice
        return Amendment(notice, self._asked, self._setups)
