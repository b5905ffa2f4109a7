"""Which roll leaves a mark at which period."""

import math
from collections.abc import Sequence

import msgspec

# Rolls are ground down between campaigns, and the strip leaves a stand faster than its rolls turn.
TOLERANCE = 0.08


class Roll(msgspec.Struct, frozen=True):
    name: str
    diameter_mm: float
    reduction: float = 0.0  # The share of the strip's thickness that this stand takes off.


def periods_mm(rolls: Sequence[Roll]) -> list[float]:
    """Each roll's circumference, stretched by the stands that follow it down the mill."""
    periods, elongation = [], 1.0
    for roll in reversed(rolls):
        periods.append(math.pi * roll.diameter_mm * elongation)
        elongation /= 1 - roll.reduction
    return periods[::-1]


def likely_roll(rolls: Sequence[Roll], period_mm: float) -> Roll | None:
    misfits = [abs(period_mm / period - 1) for period in periods_mm(rolls)]
    best = min(misfits, default=math.inf)
    return rolls[misfits.index(best)] if best <= TOLERANCE else None
