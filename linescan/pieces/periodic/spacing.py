"""Tell even spacing from chance, among the defects of one lane.

A guess is a likelihood ratio against the same number of defects strewn at random over the same
length, so a crowded lane is no evidence by itself. The ratio that a guess needs rises with the
number of chances that there have been to make one, which keeps false alarms rare on any coil.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

FEWEST_REPEATS = 5
SEEN = 0.7  # The share of repeats that the detectors are expected to find.
JITTER = 0.005  # Of a period: slip, and changes of gauge.
# A fit earns no more for being closer than this share of a period. Such marks have odds to spare,
# and chance fits among small defects are the bulk of false alarms.
FINEST_FIT = 0.02
SHORTEST_PERIOD = 4  # In lengths of the mark. Anything closer is one broken defect.
MOST_PERIODS = 16  # Spanned by a guess.
ODDS = 200  # Needed at the first chance. tools/measure_periodic.py shows what this buys.
# Every guess is tried among this many neighbours, and for this many chances at one crowding.
# After that five repeats could not convince anyway, and only unbroken runs are followed.
NEAREST, THOROUGH_CHANCES = 8, 200
RUN_STARTS = 8
_SPANS = np.arange(FEWEST_REPEATS - 1, MOST_PERIODS + 1)


class Spacing(NamedTuple):
    log_odds: float
    period: float
    members: list[tuple[int, int]]  # How many periods back, and which neighbour.


class Search:
    def __init__(self, longest_period: float) -> None:
        self._longest = longest_period
        self._chances: Counter[int] = Counter()  # By how crowded the lane was, in octaves.

    def find(self, distances: list[float], length: float) -> Spacing | None:
        """Look back from a defect of this length to its neighbours, which come nearest first."""
        if len(distances) < FEWEST_REPEATS - 1:
            return None
        crowding = math.frexp(distances[FEWEST_REPEATS - 2])[1]
        self._chances[crowding] += 1
        chances = self._chances[crowding]
        guesses = list(_runs(distances, length))
        if chances <= THOROUGH_CHANCES:
            guesses += _nearby(distances, length)
        weighed = (
            _weigh(distances, anchor, periods, length)
            for anchor, periods in guesses
            if SHORTEST_PERIOD * length <= distances[anchor] / periods <= self._longest
        )
        best = max(filter(None, weighed), default=None)
        if best is None or best.log_odds < math.log(ODDS * chances):
            return None
        # A coil with many crowded lanes gives many first chances, one at each crowding.
        similar = sum(count for octave, count in self._chances.items() if octave <= crowding + 2)
        return best if best.log_odds >= math.log(ODDS * chances * math.sqrt(similar)) else None


def slack(length: float, period: float) -> float:
    """How far a mark may lie from its place: its box may be much larger than itself."""
    return length + JITTER * period


def _nearby(distances: list[float], length: float) -> list[tuple[int, int]]:
    """Every guess among the nearest neighbours that has enough of them in their places."""
    near = np.array(distances[:NEAREST])
    periods = near[FEWEST_REPEATS - 2 :, None, None] / _SPANS[:, None]
    places = near / np.maximum(periods, length)
    fits = np.abs(places - np.rint(places)) * periods < length + JITTER * periods
    anchors, spans = (fits.sum(axis=2) >= FEWEST_REPEATS - 1).nonzero()
    return list(zip((anchors + FEWEST_REPEATS - 2).tolist(), _SPANS[spans].tolist(), strict=True))


def _runs(distances: list[float], length: float) -> Iterator[tuple[int, int]]:
    """Guesses whose latest three repeats were all seen: the last neighbour, and its periods."""
    first = bisect_left(distances, SHORTEST_PERIOD * length)
    for period in distances[first : first + RUN_STARTS]:
        reach, seen, last = slack(length, period), 2, (0, 1)
        for periods in range(2, MOST_PERIODS + 1):
            place = periods * period
            index = bisect_left(distances, place - reach)
            if index < len(distances) and distances[index] < place + reach:
                period, seen, last = distances[index] / periods, seen + 1, (index, periods)
            elif periods <= 3 or periods - last[1] > 2:
                break
        if seen >= FEWEST_REPEATS:
            yield last


def _weigh(distances: list[float], anchor: int, periods: int, length: float) -> Spacing | None:
    """Weigh the guess that a neighbour, the anchor, lies so many periods back."""
    span = distances[anchor]
    period = span / periods
    reach = slack(length, period)
    nearest: dict[int, tuple[float, int]] = {}
    for index in range(anchor):
        place = round(distances[index] / period)
        error = abs(distances[index] - place * period)
        if 0 < place < periods and error < nearest.get(place, (reach,))[0]:
            nearest[place] = error, index
    if len(nearest) < FEWEST_REPEATS - 2:
        return None
    odds = (1 - SEEN) ** (periods - 1 - len(nearest))
    for taken, (error, _) in enumerate(nearest.values()):
        odds *= (
            SEEN * (1 - error / reach) / max(reach, FINEST_FIT * period) * span / (anchor - taken)
        )
    odds /= anchor - (FEWEST_REPEATS - 3)  # Each anchor passed over was a chance too.
    members = [(place, index) for place, (_, index) in nearest.items()]
    return Spacing(math.log(odds), period, [*members, (periods, anchor)])
