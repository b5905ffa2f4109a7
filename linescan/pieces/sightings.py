"""Find when a defect is seen again: by a neighbouring camera, or after rolling back."""

from functools import cached_property

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from linescan.core.events import Defect

TOLERANCE_MM = (5.0, 2.0)  # Along and across: wheels slip, and cameras are not set up quite true.
REMEMBERED_DEFECTS = 4096
CANDIDATES = 16  # The latest at one place, where piece after piece may have had a mark.
# Positions come round again with every piece or restart, so a neighbour's must be recent.
REMEMBERED_SECONDS = 30.0

_PASSAGE = ("stream", "restart", "piece")


class Sightings:
    """The recent defects of the cameras that share a frame of millimetres."""

    def __init__(self) -> None:
        self._defects: dict[int, Defect] = {}  # By slot, as are the next two.
        self._claimed_by: dict[int, set[str]] = {}
        self._seen_at: dict[int, float] = {}
        self._next = 0
        self._open_slots: dict[str, int] = {}
        self._open_repeats: dict[str, str] = {}

    @cached_property
    def _boxes(self) -> NDArray[np.float64]:
        return np.full((4, REMEMBERED_DEFECTS), np.nan)

    def relate(self, defect: Defect, now: float) -> Defect:
        """Give a second sighting `same_as`. `now` is in seconds, on any steady clock."""
        if defect.along_mm is None:
            return defect
        box = (*defect.along_mm, *(defect.across_mm or defect.columns))
        slot = self._open_slots.pop(defect.id, None)
        first = self._open_repeats.pop(defect.id, None)
        if slot is None and first is None:
            first = self._claim(defect, box, now)
        if first is None:
            self._remember(defect, box, now, slot)
            return defect
        if defect.state == "open":
            self._open_repeats[defect.id] = first
        return replace(defect, same_as=first)

    def _claim(self, defect: Defect, box: tuple[float, ...], now: float) -> str | None:
        (top, bottom, left, right), (along, across) = box, TOLERANCE_MM
        tops, bottoms, lefts, rights = self._boxes
        near = np.flatnonzero((tops < bottom + along) & (bottoms > top - along))
        near = near[(lefts[near] < right + across) & (rights[near] > left - across)]
        near = near[np.argsort((self._next - 1 - near) % REMEMBERED_DEFECTS)[:CANDIDATES]]
        for slot in map(int, near[np.argsort(abs(self._boxes[:, near].T - box).sum(axis=1))]):
            other, cameras = self._defects[slot], self._claimed_by[slot]
            if not _may_be_one(defect, other):
                continue
            if other.camera == defect.camera and _passed_again(defect, other):
                return other.id
            if defect.camera not in cameras and now - self._seen_at[slot] < REMEMBERED_SECONDS:
                cameras.add(defect.camera)
                return other.id
        return None

    def _remember(
        self, defect: Defect, box: tuple[float, ...], now: float, slot: int | None
    ) -> None:
        if slot is None or self._defects[slot].id != defect.id:
            slot, self._next = self._next, (self._next + 1) % REMEMBERED_DEFECTS
            self._claimed_by[slot] = {defect.camera}
        self._defects[slot], self._seen_at[slot] = defect, now
        self._boxes[:, slot] = np.nan if defect.state == "merged" else box
        if defect.state == "open":
            self._open_slots[defect.id] = slot


def _passed_again(later: Defect, earlier: Defect) -> bool:
    """Whether more lines lie between the two than their positions can account for."""
    same_passage = all(getattr(later, key) == getattr(earlier, key) for key in _PASSAGE)
    if not same_passage or later.along_mm is None or earlier.along_mm is None:
        return False
    pitch = (later.along_mm[1] - later.along_mm[0]) / later.lines.length
    apart = max(later.along_mm[0] - earlier.along_mm[1], earlier.along_mm[0] - later.along_mm[1])
    return (later.lines.start - earlier.lines.stop) * pitch > apart + TOLERANCE_MM[1]


def _may_be_one(one: Defect, other: Defect) -> bool:
    same_piece = None in (one.piece, other.piece) or one.piece == other.piece
    return same_piece and one.nuisance == other.nuisance
