"""Say what has changed between two runs over one track. See docs/comparing-runs.md."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np

from linescan.core.errors import InputError
from linescan.core.events import Defect, Event
from linescan.export.compare.alignment import Alignment, align, other_rails
from linescan.export.compare.runs import Placed, has_chainage, lay_out
from linescan.export.density import per_metre

Status = Literal["new", "grown", "gone", "unchanged", "unseen"]

GROWTH_MM, GROWTH_SHARE = 3.0, 0.2  # Both are needed: a box is only as exact as its cells.
SWAY_MM = 15.0  # Of the camera across the rail.
NEIGHBOURS = 16


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    status: Status
    rail: str  # This and the position are as the later run has them.
    position_m: float
    before: Defect | None = None
    after: Defect | None = None


class MetreCount(msgspec.Struct, frozen=True):
    rail: str
    metre: int
    before: int
    after: int
    unseen: int  # Of those, how many lie where the other run did not look.


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]  # By rail, and then along it.
    alignment: Alignment
    by_chainage: bool

    def densities(self) -> Iterator[MetreCount]:
        for rail in sorted({change.rail for change in self.changes}):
            own = [change for change in self.changes if change.rail == rail]
            before = per_metre(change.position_m for change in own if change.before)
            after = per_metre(change.position_m for change in own if change.after)
            unseen = per_metre(change.position_m for change in own if change.status == "unseen")
            for metre in sorted(before | after):
                yield MetreCount(rail, metre, before[metre], after[metre], unseen[metre])


def compare_runs(
    earlier: Sequence[Event], later: Sequence[Event], growth_mm: float = GROWTH_MM
) -> Comparison:
    """Take the final revisions of each run's events."""
    _check_tracks(earlier, later)
    by_chainage = has_chainage(earlier) and has_chainage(later)
    before, after = lay_out(earlier, by_chainage), lay_out(later, by_chainage)
    alignment = align(before.defects, after.defects, by_chainage)
    rails = {placed.rail for placed in (*before.defects, *after.defects)}
    renamed = other_rails(rails) if alignment.swapped else {}

    places = np.array([placed.at_m for placed in before.defects])
    moved = [
        placed._replace(at_m=at_m, rail=renamed.get(placed.rail, placed.rail))
        for placed, at_m in zip(before.defects, alignment.forward(places).tolist(), strict=True)
    ]
    turned = alignment.swapped or alignment.direction < 0
    partners = _pair(moved, after.defects, alignment.doubt_m(places).tolist(), turned)
    were_at = alignment.back(np.array([placed.at_m for placed in after.defects])).tolist()

    changes = []
    for index, (new, was_at) in enumerate(zip(after.defects, were_at, strict=True)):
        status: Status
        old = moved[partners[index]].defect if index in partners else None
        if old:
            status = "grown" if _has_grown(old, new.defect, growth_mm) else "unchanged"
        else:
            seen = before.saw(renamed.get(new.rail, new.rail), *_around(was_at, new))
            status = "new" if seen else "unseen"
        changes.append(Change(status, new.rail, round(new.at_m, 3), old, new.defect))
    for index in sorted(set(range(len(moved))) - set(partners.values())):
        lone = moved[index]
        status = "gone" if after.saw(lone.rail, *_around(lone.at_m, lone)) else "unseen"
        changes.append(Change(status, lone.rail, round(lone.at_m, 3), lone.defect))
    changes.sort(key=lambda change: (change.rail, change.position_m))
    return Comparison(changes, alignment, by_chainage)


def size_mm(defect: Defect) -> tuple[float, float]:
    """Length and width. One that is not known is 0."""
    (head, tail), (left, right) = defect.along_mm or (0, 0), defect.across_mm or (0, 0)
    return defect.size_mm or (tail - head, right - left)


def _check_tracks(*runs: Sequence[Event]) -> None:
    first, second = ({e.track for e in run if isinstance(e, Defect) and e.track} for run in runs)
    if first and second and first != second:
        raise InputError(f"the runs are over different tracks, {min(first)!r} and {max(second)!r}")


def _around(at_m: float, placed: Placed) -> tuple[float, float]:
    return at_m - placed.length_m / 2, at_m + placed.length_m / 2


def _has_grown(old: Defect, new: Defect, growth_mm: float) -> bool:
    sizes = zip(size_mm(old), size_mm(new), strict=True)
    return any(was and now - was >= max(growth_mm, GROWTH_SHARE * was) for was, now in sizes)


def _pair(
    before: list[Placed], after: list[Placed], doubts_m: list[float], turned: bool
) -> dict[int, int]:
    """For the later run's defects, the earlier run's. The closest are paired first."""
    rails = defaultdict(list)
    for index, placed in enumerate(after):
        rails[placed.rail].append(index)
    near: dict[str, list[tuple[float, int, int]]] = defaultdict(list)
    for old, (placed, doubt_m) in enumerate(zip(before, doubts_m, strict=True)):
        own = rails[placed.rail]
        middle = bisect_left(own, placed.at_m, key=lambda index: after[index].at_m)
        for new in own[max(middle - NEIGHBOURS, 0) : middle + NEIGHBOURS]:
            reach_m = doubt_m + (placed.length_m + after[new].length_m) / 2
            if (along := abs(after[new].at_m - placed.at_m) / reach_m) <= 1:
                near[placed.rail].append((along, old, new))
    partners: dict[int, int] = {}
    taken = set()
    for pairs in near.values():
        defects = [(before[old].defect, after[new].defect) for _, old, new in pairs]
        across = _across_misfits(defects, turned)
        costs = [
            (along**2 + aside**2, old, new)
            for (along, old, new), aside in zip(pairs, across, strict=True)
            if aside <= 1
        ]
        for _, old, new in sorted(costs):
            if new not in partners and old not in taken:
                partners[new] = old
                taken.add(old)
    return partners


def _across_misfits(pairs: list[tuple[Defect, Defect]], turned: bool) -> list[float]:
    """As shares of what is allowed. The later camera may be set aside, or be mirrored."""
    if not all(old.across_mm and new.across_mm for old, new in pairs):
        return [0.0] * len(pairs)
    spans = np.array([(old.across_mm, new.across_mm) for old, new in pairs])
    old, new = spans.mean(axis=2).T
    misfits = [np.abs(new - old)]
    if turned or len(pairs) >= 5:  # Fewer would fit some shift by chance.
        misfits += [np.abs(shift - np.median(shift)) for shift in (new - old, new + old)]
    allowed = SWAY_MM + np.ptp(spans, axis=2).mean(axis=1)
    return list(min(misfits, key=lambda misfit: float(np.quantile(misfit, 0.4))) / allowed)
