"""Find which metre of one run is which metre of another, from the pattern of their defects.

One pair of defects whose followers also pair up is the seed. From it the pairing is carried along
the track both ways, so the encoders may drift, slip a little or disagree about the start.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linescan.export.compare.runs import Placed

SCATTER_M = 0.04  # Between two sightings of one defect, apart from its length.
DRIFT = 0.012  # The most by which two encoders may disagree.
SLIP_M = 2.0  # Allowed between one pair and the next, and as much again for each defect unpaired.
NEARBY_M = 25.0  # How far apart two starts usually are.
FOUND_AGAIN = 0.7
SEEDS, SEED_FOLLOWERS, FOLLOWERS, MOST_CANDIDATES = 32, 24, 8, 64
LIKELY, CERTAIN = 4.0, 12.0  # Log odds, beyond those that so many tries give by chance.

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Alignment:
    before_m: Floats  # The pairs on which it rests, in rising order. There may be none.
    after_m: Floats
    direction: int = 1
    swapped: bool = False  # Each camera saw the other rail: the car had been turned.

    def forward(self, before_m: Floats) -> Floats:
        return _carry(before_m, self.before_m, self.after_m, self.direction)

    def back(self, after_m: Floats) -> Floats:
        rising = slice(None, None, self.direction)
        return _carry(after_m, self.after_m[rising], self.before_m[rising], self.direction)

    def doubt_m(self, before_m: Floats) -> Floats:
        """How far `forward` may be out. It grows with the distance from the nearest pair."""
        if not len(self.before_m):
            return np.full(len(before_m), SLIP_M / 2)
        fenced = np.concatenate([[-np.inf], self.before_m, [np.inf]])
        later = np.searchsorted(fenced, before_m)
        apart: Floats = np.minimum(fenced[later] - before_m, before_m - fenced[later - 1])
        return SCATTER_M + DRIFT / 4 * apart


def align(before: Sequence[Placed], after: Sequence[Placed], by_chainage: bool) -> Alignment:
    """With no pattern in common, positions are taken as they stand."""
    rails = {placed.rail for placed in (*before, *after)}
    guesses = [
        _Guess(before, after, direction, other_rails(rails) if swapped else {})
        for swapped in ((False, True) if len(rails) == 2 else (False,))
        for direction in ((1,) if by_chainage else (1, -1))
    ]
    best = None
    for seed in _seeds(guesses, len(before)):
        if best is None or seed.margin > best.margin:
            best = seed
        if best.margin >= CERTAIN:
            break
    if best is None or best.margin < LIKELY:
        return Alignment(np.empty(0), np.empty(0))
    guess, start = best.guess, (before[best.first].at_m, best.at_m)
    pairs = [*guess.grow(best.first, best.at_m, -1), start, *guess.grow(best.first, best.at_m, 1)]
    before_m, after_m = np.array(sorted(pairs)).T
    # A median drops the odd wrong pair, and keeps a step where a wheel slipped.
    offsets = np.lib.stride_tricks.sliding_window_view(np.pad(after_m - before_m, 2, "edge"), 5)
    after_m = np.maximum.accumulate(before_m + np.median(offsets, axis=1))
    return Alignment(before_m, guess.direction * after_m, guess.direction, bool(guess.renamed))


def other_rails(two: set[str]) -> dict[str, str]:
    return dict(zip(sorted(two), sorted(two, reverse=True), strict=True))


class _Guess:
    """The later run, turned as one guess has it, so that it runs the same way as the earlier."""

    def __init__(
        self,
        before: Sequence[Placed],
        after: Sequence[Placed],
        direction: int,
        renamed: dict[str, str],
    ) -> None:
        self.before, self.direction, self.renamed = before, direction, renamed
        self.places: dict[str, list[float]] = defaultdict(list)
        for placed in after[::direction]:
            self.places[renamed.get(placed.rail, placed.rail)].append(direction * placed.at_m)

    def candidates(self, index: int, at_m: float, reach_m: float) -> list[float]:
        places = self.places[self.before[index].rail]
        start, stop = bisect_left(places, at_m - reach_m), bisect_right(places, at_m + reach_m)
        middle = bisect_left(places, at_m)
        most = MOST_CANDIDATES // 2 if math.isfinite(reach_m) else len(places)
        return places[max(start, middle - most) : min(stop, middle + most)]

    def best(
        self, index: int, at_m: float, reach_m: float, step: int, followers: int
    ) -> tuple[float, float]:
        """The likeliest place within reach, after its log odds beyond those of chance."""
        places = self.candidates(index, at_m, reach_m)
        if not places:
            return -math.inf, at_m
        odds, at_m = max((self.log_odds(index, at, step, followers), at) for at in places)
        return odds - math.log(len(places)), at_m

    def log_odds(self, index: int, at_m: float, step: int, followers: int) -> float:
        """That the earlier run's defect lies here in the later run, by those that follow it."""
        odds, last_m = 0.0, self.before[index].at_m
        stop = min(max(index + step * (followers + 1), -1), len(self.before))
        for follower in map(self.before.__getitem__, range(index + step, stop, step)):
            gone_m = follower.at_m - last_m
            reach_m = SCATTER_M + follower.length_m / 2 + DRIFT * abs(gone_m)
            found_m, gain = _nearest(self.places[follower.rail], at_m + gone_m, reach_m)
            odds += gain
            if found_m is not None:
                at_m, last_m = found_m, follower.at_m
            elif odds < -LIKELY:
                break
        return odds

    def grow(self, index: int, at_m: float, step: int) -> Iterator[tuple[float, float]]:
        last_m, unpaired = self.before[index].at_m, 0
        seed_m, seed_offset_m = last_m, at_m - last_m
        # The reach stays wide for a few pairs after a long blank, in case the first was wrong.
        recent_m = deque([last_m], maxlen=4)
        for now in range(index + step, len(self.before) if step > 0 else -1, step):
            own = self.before[now]
            drift = (at_m - last_m - seed_offset_m) * step / (abs(last_m - seed_m) + NEARBY_M)
            expected_m = at_m + (own.at_m - last_m) * (1 + drift)
            near_m = SCATTER_M + DRIFT * abs(own.at_m - recent_m[0])
            odds, found_m = self.best(now, expected_m, near_m + own.length_m / 2, step, FOLLOWERS)
            is_astray = abs(found_m - expected_m) > SCATTER_M / 2
            if odds < 1:
                far_m = near_m + SLIP_M * (1 + unpaired)
                odds, found_m = self.best(now, expected_m, far_m, step, SEED_FOLLOWERS)
                odds -= 2 * LIKELY + max(self.log_odds(now, expected_m, step, SEED_FOLLOWERS), 0)
            elif is_astray:  # Perhaps its partner was missed, and this is a neighbour.
                odds -= self.log_odds(now, expected_m, step, FOLLOWERS) - 1
            if odds < 0:
                unpaired += 1
                continue
            at_m, last_m, unpaired = found_m, own.at_m, 0
            recent_m.append(last_m)
            yield last_m, at_m


class _Seed(NamedTuple):
    margin: float
    guess: _Guess
    first: int  # Which of the earlier run's defects.
    at_m: float


def _seeds(guesses: list[_Guess], count: int) -> Iterator[_Seed]:
    """First where positions are about right as they stand, then anywhere."""
    indices = sorted({count * number // SEEDS for number in range(SEEDS if count else 0)})
    for reach_m in (NEARBY_M, math.inf):
        for tried, (index, guess) in enumerate(product(indices, guesses), 1):
            if guess.direction > 0 or reach_m > NEARBY_M:
                odds, at_m = guess.best(index, guess.before[index].at_m, reach_m, 1, SEED_FOLLOWERS)
                yield _Seed(odds - math.log(tried), guess, index, at_m)


def _nearest(places: list[float], at_m: float, reach_m: float) -> tuple[float | None, float]:
    """The nearest place within reach, and the log odds that this outcome is not chance."""
    later = bisect_left(places, at_m)
    found_m = min(places[max(later - 1, 0) : later + 1], key=lambda m: abs(m - at_m), default=None)
    if found_m is None or abs(found_m - at_m) > reach_m:
        return None, math.log(1 - FOUND_AGAIN)
    # The more crowded side counts, or the edge of a cluster would pass for open track.
    behind = places[later - 3] if later >= 3 else -math.inf
    ahead = places[later + 2] if later + 2 < len(places) else math.inf
    spacing_m = min(at_m - behind, ahead - at_m, places[-1] - places[0]) / 2.5
    closeness = 2 / reach_m * (1 - abs(found_m - at_m) / reach_m) ** 3  # A density: most are close.
    return found_m, math.log(1 - FOUND_AGAIN + FOUND_AGAIN * spacing_m * closeness)


def _carry(metres: Floats, known: Floats, images: Floats, direction: int) -> Floats:
    if not len(known):
        return metres
    return direction * metres + np.interp(metres, known, images - direction * known)
