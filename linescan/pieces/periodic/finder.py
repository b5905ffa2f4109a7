"""Find the marks that a damaged roll leaves, one to a turn. See docs/periodic-marks.md."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linescan.core.events import Defect, Periodic
from linescan.core.rolls import TOLERANCE, Roll, periods_mm
from linescan.pieces.counting import is_defect
from linescan.pieces.periodic.roll_mark import WANDER_MM, RollMark, Spot
from linescan.pieces.periodic.spacing import Search, Spacing, slack

LONGEST_PERIOD_MM = 30_000.0  # Unless a roll in the table has a longer one.
REMEMBERED_DEFECTS = 4096
NEIGHBOURS = 48
MOST_MARKS = 64  # Followed at once.


class Matched(NamedTuple):
    """What came of one defect."""

    news: list[Periodic]
    repeat_of: str | None = None


class PeriodicMarks:
    """For one camera's view of one piece."""

    def __init__(self, rolls: Sequence[Roll] = ()) -> None:
        self._rolls = rolls
        longest = max([LONGEST_PERIOD_MM, *((1 + TOLERANCE) * mm for mm in periods_mm(rolls))])
        self._searches = Search(longest), Search(longest)
        self._marks: list[RollMark] = []
        self._frame: object = None
        self._strays: _Strays  # Of the frame.

    def push(self, defect: Defect) -> Matched:
        """Take defects in roughly the order of their lines. Those that do not count are ignored."""
        if defect.state != "closed" or not is_defect(defect):
            return Matched([])
        # Positions on the two sides of a restart cannot be compared.
        frame = defect.stream, defect.restart, defect.along_mm is None
        news = []
        if frame != self._frame:
            news, self._frame, self._strays = self.finish(), frame, _Strays()
        spot = Spot.of(defect)
        if spot.length <= 0:
            return Matched(news)
        for mark in [mark for mark in self._marks if mark.is_over_by(spot)]:
            self._marks.remove(mark)
            news.append(mark.event("closed"))
        if owner := next((mark for mark in self._marks if mark.claim(spot)), None):
            if owner.has_news:
                news.append(owner.event("open"))
        elif len(self._marks) < MOST_MARKS and (found := self._search(spot)):
            owner = self._follow(*found, spot)
            news.append(owner.event("open"))
        else:
            self._strays.add(spot)
        return Matched(news, owner.id if owner else None)

    def finish(self) -> list[Periodic]:
        marks, self._marks, self._frame = self._marks, [], None
        return [mark.event("closed") for mark in marks]

    def _search(self, spot: Spot) -> tuple[dict[int, Spot], float] | None:
        for search, lane in zip(self._searches, self._strays.lanes(spot), strict=True):
            distances = np.abs(self._strays.along[lane] - spot.along)
            order = distances.argsort()
            if spacing := search.find(distances[order].tolist(), spot.length):
                return self._take(spacing, lane[order], spot), spacing.period
        return None

    def _take(self, spacing: Spacing, neighbours: NDArray[np.intp], spot: Spot) -> dict[int, Spot]:
        periods = spacing.members[-1][0]
        earlier = {
            periods - back: self._strays.take(int(neighbours[index]))
            for back, index in reversed(spacing.members)
        }
        return earlier | {periods: spot}

    def _follow(self, repeats: dict[int, Spot], period: float, spot: Spot) -> RollMark:
        """Repeats that fall between those of a known mark show that its period was a multiple."""
        for mark in self._marks:
            times = max(round(mark.period / period), 1)
            if not mark.shares_lane_with(spot) or abs(times * period / mark.period - 1) > 0.01:
                continue
            phase = mark.periods_to(spot) * times % 1
            near = slack(spot.length, period) / period
            if times > 1 and min(phase, 1 - phase) < near:
                mark.start_over(repeats)
                return mark
            if times == 1 and abs(phase - 0.5) < near:
                mark.start_over({2 * number: repeat for number, repeat in repeats.items()})
                return mark
        self._marks.append(RollMark(repeats, self._rolls))
        return self._marks[-1]


class _Strays:
    """The latest defects that belong to no mark, oldest first."""

    def __init__(self) -> None:
        self._spots: list[Spot] = []
        self._columns = np.zeros((3, REMEMBERED_DEFECTS))
        self.along, self._across, self._kind = self._columns
        self._kinds: dict[str, int] = {}

    def add(self, spot: Spot) -> None:
        if len(self._spots) == REMEMBERED_DEFECTS:
            forgotten = REMEMBERED_DEFECTS // 4
            del self._spots[:forgotten]
            self._columns[:, :-forgotten] = self._columns[:, forgotten:]
        row = spot.along, spot.across, self._kind_of(spot)
        self._columns[:, len(self._spots)] = row
        self._spots.append(spot)

    def take(self, index: int) -> Spot:
        self._across[index] = np.inf
        return self._spots[index]

    def lanes(self, spot: Spot) -> Iterator[NDArray[np.intp]]:
        """First the defects just like this one, which stand out soonest from a crowd.

        Then all that are near, since strip wanders, and a mark's class may waver.
        """
        aside = np.abs(self._across[: len(self._spots)] - spot.across)
        near = (aside <= spot.width + WANDER_MM).nonzero()[0]
        alike = near[self._kind[near] == self._kind_of(spot)]
        yield alike[aside[alike] <= spot.width / 2 + WANDER_MM / 2][-NEIGHBOURS:]
        yield near[-NEIGHBOURS:]

    def _kind_of(self, spot: Spot) -> int:
        return self._kinds.setdefault(spot.defect.final_label, len(self._kinds))
