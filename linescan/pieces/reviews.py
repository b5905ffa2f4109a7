"""Turn what a person made of some defects into revisions."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from linescan.core.errors import InputError
from linescan.core.events import Defect, Piece, Review
from linescan.pieces.history import Changes
from linescan.pieces.ledger import Ledger, next_revision
from linescan.pieces.stretches import stretch_of


class Decision(NamedTuple):
    defect_id: str
    review: Review | None  # None takes one back.
    based_on: int | None = None  # The revision that the person saw.


class OutdatedReviewError(InputError):
    def __init__(self, defects: list[Defect]) -> None:
        first = defects[0]
        super().__init__(f"defect {first.id} has changed, and is now at revision {first.revision}")
        self.defects = defects


def reviewed(ledger: Ledger, decisions: Sequence[Decision]) -> Changes:
    """It changes nothing, so that what cannot be committed is simply dropped.

    The ledger must have nothing waiting. A review holds for every sighting of its defect.
    """
    history, revised, outdated = ledger.history, dict[str, Defect](), []
    for defect_id, review, based_on in decisions:
        if not isinstance(defect := history.event(defect_id), Defect):
            raise InputError(f"there is no defect {defect_id!r}")
        if based_on not in (None, defect.revision):
            outdated.append(defect)
        first = history.event(defect.same_as) if defect.same_as else defect
        for each in (first, *history.later_sightings(defect.same_as or defect.id)):
            if isinstance(each, Defect):
                revised[each.id] = next_revision(replace(each, review=review))
    if outdated:
        raise OutdatedReviewError(outdated)
    pieces: dict[str, Piece] = {}
    for defect in revised.values():
        if not any(_lies_inside(defect, piece) for piece in pieces.values()):
            pieces |= {piece.id: piece for piece in ledger.pieces_under(defect)}
    if error := ledger.failed_read:
        raise error
    finished = {key: piece for key, piece in pieces.items() if piece.state != "open"}
    return Changes([*revised.values()], unjudged={**finished})


def _lies_inside(defect: Defect, piece: Piece) -> bool:
    stretch = stretch_of(piece, defect) if piece.camera == defect.camera else None
    return stretch is not None and defect.lines == defect.lines.clipped(*stretch.lines)
