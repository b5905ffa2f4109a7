"""Find when a defect is seen again: by a neighbouring camera, or after rolling back."""

from collections.abc import Callable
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

SharesPiece = Callable[[Defect], bool]  # Whether an earlier defect is on the same piece.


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

    def relate(self, defect: Defect, now: float, shares_piece: SharesPiece) -> Defect:
        """Give a second sighting `same_as`. `now` is in seconds, on any steady clock."""
        if defect.along_mm is None:
            return defect
        box = (*defect.along_mm, *(defect.across_mm or defect.columns))
        slot = self._open_slots.pop(defect.id, None)
        first = self._open_repeats.pop(defect.id, None)
        if slot is None and first is None and defect.state == "merged":  # Across a seam.
            slots = [slot for slot, each in self._defects.items() if each.id == defect.id]
            self._boxes[:, slots] = np.nan
            return defect
        if slot is None and first is None:
            first = self._claim(defect, box, now, shares_piece)
        if first is None:
            self._remember(defect, box, now, slot)
            return defect
        if defect.state == "open":
            self._open_repeats[defect.id] = first
        return replace(defect, same_as=first)

    def _claim(
        self, defect: Defect, box: tuple[float, ...], now: float, shares_piece: SharesPiece
    ) -> str | None:
        (top, bottom, left, right), (along, across) = box, TOLERANCE_MM
        tops, bottoms, lefts, rights = self._boxes
        near = np.flatnonzero((tops < bottom + along) & (bottoms > top - along))
        near = near[(lefts[near] < right + across) & (rights[near] > left - across)]
        near = near[np.argsort((self._next - 1 - near) % REMEMBERED_DEFECTS)[:CANDIDATES]]
        for slot in map(int, near[np.argsort(abs(self._boxes[:, near].T - box).sum(axis=1))]):
            other, cameras = self._defects[slot], self._claimed_by[slot]
            is_repeat = other.camera == defect.camera and _passed_again(defect, other)
            is_recent = now - self._seen_at[slot] < REMEMBERED_SECONDS
            may_be_one = is_repeat or (defect.camera not in cameras and is_recent)
            if may_be_one and other.nuisance == defect.nuisance and shares_piece(other):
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
    same_stream = (later.stream, later.restart) == (earlier.stream, earlier.restart)
    if not same_stream or later.along_mm is None or earlier.along_mm is None:
        return False
    pitch = (later.along_mm[1] - later.along_mm[0]) / later.lines.length
    apart = max(later.along_mm[0] - earlier.along_mm[1], earlier.along_mm[0] - later.along_mm[1])
    return (later.lines.start - earlier.lines.stop) * pitch > apart + TOLERANCE_MM[1]
