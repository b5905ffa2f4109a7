"""Follow one repeating mark down a piece."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from linescan.core.events import SCHEMA, Defect, Periodic, State, event_id
from linescan.core.geometry import Span
from linescan.core.rolls import Roll, likely_roll
from linescan.pieces.periodic.spacing import slack

NOMINAL_MM_PER_PIXEL = 0.5  # For a camera with no scale. It sets tolerances, and is never reported.
WANDER_MM = 25.0  # Sideways, over a few repeats.
# A repeat seen earns one, up to this, and one missed costs one. Stray defects alone cannot keep up.
MOST_CREDIT = 12


class Spot(NamedTuple):
    """A defect's centre and size in millimetres, real or nominal."""

    along: float
    length: float
    across: float
    width: float
    defect: Defect

    @classmethod
    def of(cls, defect: Defect) -> Spot:
        head, tail = defect.along_mm or [NOMINAL_MM_PER_PIXEL * end for end in defect.lines]
        left, right = defect.across_mm or [NOMINAL_MM_PER_PIXEL * end for end in defect.columns]
        return cls((head + tail) / 2, tail - head, (left + right) / 2, abs(right - left), defect)


def period_text(mark: Periodic) -> str:
    period = f"{mark.period_mm:.0f} mm" if mark.period_mm else f"{mark.period_lines:.0f} lines"
    return f"every {period}" + (f", likely from {mark.roll}" if mark.roll else "")


class RollMark:
    def __init__(self, repeats: dict[int, Spot], rolls: Sequence[Roll]) -> None:
        """`repeats` are in order, by their number of periods from the first."""
        self._first, self._rolls = repeats[0], rolls
        self.id = event_id("periodic", self._first.defect.id)
        self._labels: Counter[str] = Counter()
        self._found_by: list[str] = []
        self._revision = self._reported_at = 0
        self.start_over(repeats)

    def start_over(self, repeats: dict[int, Spot]) -> None:
        """Take the period from these repeats alone. The mark keeps its id and its count."""
        self._line = _Line()
        self._found_by += [spot.defect.id for spot in repeats.values()]
        for number, spot in repeats.items():
            self._add(number, spot)
        self._credit = MOST_CREDIT
        self._across = self._last.across
        self._place = self._line.at(self._number)
        self._length = max(spot.length for spot in repeats.values())
        self._width = max(spot.width for spot in repeats.values())

    @property
    def period(self) -> float:
        return abs(self._line.slope)

    @property
    def has_news(self) -> bool:
        return self._labels.total() >= 2 * self._reported_at

    def periods_to(self, spot: Spot) -> float:
        """From the last repeat. It counts forward whichever way the encoder runs."""
        return (spot.along - self._place) / self._line.slope

    def is_over_by(self, spot: Spot) -> bool:
        return self.periods_to(spot) > self._credit + 0.5

    def shares_lane_with(self, spot: Spot) -> bool:
        return abs(spot.across - self._across) <= self._width + WANDER_MM

    def claim(self, spot: Spot) -> bool:
        """Take a defect that is a repeat, or a further fragment of the last one."""
        if not self.shares_lane_with(spot):
            return False
        periods = self.periods_to(spot)
        steps = round(periods)
        if abs(periods - steps) * self.period > slack(self._length, max(steps, 1) * self.period):
            return False
        if steps > 0:
            # Halfway only, so that a stray defect does not lead the mark off.
            self._place = (spot.along + self._place + steps * self._line.slope) / 2
            self._across = (spot.across + self._across) / 2
            self._credit = min(self._credit - (steps - 1) + 1, MOST_CREDIT)
            self._add(self._number + steps, spot)
        return True

    def event(self, state: State) -> Periodic:
        first, last = self._first.defect, self._last.defect
        travelled = abs(self._last.along - self._first.along)
        lines_per_mm = abs(sum(last.lines) - sum(first.lines)) / 2 / travelled
        period_mm = along_mm = roll = None
        if first.along_mm and last.along_mm:
            ends = *first.along_mm, *last.along_mm
            period_mm, along_mm = round(self.period, 1), (min(ends), max(ends))
            roll = likely_roll(self._rolls, period_mm)
        self._revision, self._reported_at = self._revision + 1, self._labels.total()
        return Periodic(
            schema=SCHEMA,
            id=self.id,
            revision=self._revision - 1,
            state=state,
            camera=first.camera,
            stream=first.stream,
            restart=first.restart,
            piece=last.piece,
            lines=Span(first.lines.start, last.lines.stop),
            time=first.time,
            along_mm=along_mm,
            columns=last.columns,
            label=self._labels.most_common(1)[0][0],
            repeats=self._reported_at,
            found_by=tuple(self._found_by),
            period_lines=round(self.period * lines_per_mm, 1),
            period_mm=period_mm,
            across_mm=last.across_mm,
            roll=roll.name if roll else None,
            side=last.side,
        )

    def _add(self, number: int, spot: Spot) -> None:
        self._number, self._last = number, spot
        self._labels[spot.defect.final_label] += 1
        self._line.add(number, spot.along)


class _Line:
    """A least-squares line through points that come one at a time."""

    def __init__(self) -> None:
        self._count = 0
        self._x = self._y = self._xx = self._xy = self.slope = 0.0

    def add(self, x: float, y: float) -> None:
        self._count += 1
        dx = x - self._x
        self._x += dx / self._count
        self._y += (y - self._y) / self._count
        self._xx += dx * (x - self._x)
        self._xy += dx * (y - self._y)
        self.slope = self._xy / self._xx if self._xx else 0.0

    def at(self, x: float) -> float:
        return self._y + self.slope * (x - self._x)
