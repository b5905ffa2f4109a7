"""Act on notices: begin a piece, or cut, move, rename and re-route one that has gone by."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import UNSET
from msgspec.structs import replace

from linescan.core.events import Piece
from linescan.core.notice import Notice
from linescan.core.piece import Setup
from linescan.pieces import stretches as extent
from linescan.pieces.grading import CUT_SHORT
from linescan.pieces.ledger import Ledger
from linescan.store.query import Query

if TYPE_CHECKING:
    from linescan.pieces.tracker import Clerk

CORRECTABLE_PIECES = 256  # How far back a boundary may be set.
WRONG_RECIPE = "it was named too late to be scored by its own recipe"

# From a piece's name and the recipe last asked for, to how such a piece is inspected.
SetupFor = Callable[[str | None, str | None], Setup]

log = logging.getLogger(__name__)


class Amendments:
    def __init__(self, camera: str, clerk: Clerk, ledger: Ledger) -> None:
        self._camera, self._clerk, self._ledger = camera, clerk, ledger
        self.upcoming: Notice | None = None  # Of a piece that has had no line yet.
        self.setup_for: SetupFor | None = None
        self._recipe: str | None = None

    def heed(self, notice: Notice) -> None:
        piece, self._recipe = self._clerk.piece, notice.recipe or self._recipe
        if notice.is_boundary and notice.line is None:
            if not (piece and piece.piece == notice.piece):  # A notice may come twice.
                self._clerk.close()
                self.upcoming = notice
        elif notice.is_boundary:
            self._set_boundary(notice)
        elif notice.was:
            self._correct(notice)
        elif notice.route and piece:
            self._put(piece, self._amended(piece, replace(notice, recipe=None)))
        elif notice.route:
            self.upcoming = replace(self.upcoming or notice, route=notice.route)

    def _correct(self, notice: Notice) -> None:
        pieces = self._pieces(notice.was)
        if piece := next((each for each in pieces if each.piece == notice.was), None):
            self._put(piece, self._amended(piece, notice))
        elif self.upcoming and self.upcoming.piece == notice.was:
            name = notice.was if notice.piece is UNSET else notice.piece
            self.upcoming = replace(notice, piece=name, route=notice.route or self.upcoming.route)
        else:
            log.warning("camera %s has no piece %r to correct", self._camera, notice.was)

    def _set_boundary(self, notice: Notice) -> None:
        stream, line, pieces = notice.stream or "", notice.line or 0, self._pieces()
        for piece in pieces:
            position = self._clerk.position_of(line) if piece is self._clerk.piece else None
            if parts := extent.split(piece.stretches, stream, line, position):
                break
        else:
            log.warning(
                "camera %s has no piece at line %d of stream %r", self._camera, line, stream
            )
            return
        head, tail = parts
        before = next((p for p in pieces if extent.joined(p.stretches, piece.stretches)), None)
        after = next((p for p in pieces if extent.joined(piece.stretches, p.stretches)), None)
        if not head:
            self._put(piece, self._amended(piece, notice))
        elif notice.piece is not None and piece.piece == notice.piece:  # It began later than said.
            self._put(piece, self._amended(replace(piece, stretches=tail), notice))
            if before:
                whole = extent.joined(before.stretches, head) or head
                self._put(before, replace(before, stretches=whole, doubts=_doubts(before, piece)))
            else:
                self._put(None, replace(piece, stretches=head, piece=None, id="", partners={}))
        elif after and notice.piece is not None and after.piece == notice.piece:  # Or earlier.
            self._put(piece, replace(piece, stretches=head))
            whole = extent.joined(tail, after.stretches) or tail
            moved = replace(after, stretches=whole, doubts=_doubts(after, piece))
            self._put(after, self._amended(moved, notice))
        elif piece.piece != notice.piece:
            was_open = piece is self._clerk.piece
            self._clerk.cut_off(piece, head)
            rest = replace(piece, stretches=tail, time=piece.end_time, id="", partners={})
            self._clerk.piece = rest if was_open else self._clerk.piece
            self._put(rest, self._amended(rest, notice))

    def _amended(self, piece: Piece, notice: Notice) -> Piece:
        name = piece.piece if notice.piece is UNSET else notice.piece
        route = notice.route or piece.setup.route
        setup = replace(piece.setup, route=route and self._ledger.with_mileposts(route, name))
        amended, setup_for = replace(piece, piece=name, setup=setup), self.setup_for
        if setup_for and (notice.recipe or setup_for(name, None) != setup_for(piece.piece, None)):
            # Its rules can still apply, though its lines cannot be scored again.
            own = setup_for(name, self._recipe)
            doubts = [doubt for doubt in piece.doubts if doubt != WRONG_RECIPE]
            doubts += [WRONG_RECIPE] * ((own.models, own.decide) != (setup.models, setup.decide))
            setup = replace(setup, recipe=own.recipe, rules=own.rules)
            return replace(amended, setup=setup, doubts=tuple(doubts))
        return amended

    def _put(self, old: Piece | None, new: Piece) -> None:
        if old is not None and old is self._clerk.piece:
            self._clerk.piece = new
            self._ledger.relabel(new)
        elif new != old or not new.id:
            self._ledger.relabel(new)
            self._ledger.grade(new)

    def _pieces(self, name: str | None = None) -> list[Piece]:
        query = Query(camera=self._camera, piece=name, limit=CORRECTABLE_PIECES)
        return [*filter(None, [self._clerk.piece]), *self._ledger.journal.pieces(query)]


def _doubts(piece: Piece, giver: Piece) -> tuple[str, ...]:
    """Lines that move to a piece bring along whatever was in doubt about them."""
    brought = (doubt for doubt in giver.doubts if doubt != CUT_SHORT)
    return tuple(dict.fromkeys([*piece.doubts, *brought]))
