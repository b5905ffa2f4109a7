"""Count a piece's defects against one rule. What could not be measured counts against it."""

import math

import numpy as np

from linescan.core.events import Defect, Piece
from linescan.core.rules import Rule
from linescan.pieces.placing import from_head_m


class RuleTally:
    """The defects that one rule counts. A defect seen twice counts once, if either view fits."""

    def __init__(self, rule: Rule, number: int) -> None:
        self._rule, self._name = rule, rule.name or f"rule {number}"
        self._places: dict[str, float] = {}

    def add(self, defect: Defect, piece: Piece) -> None:
        rule = self._rule
        is_placed = rule.per_m or rule.skip_head_m or rule.skip_tail_m
        ends = from_head_m(piece, defect) if is_placed else None
        if _fits(rule, defect) and _in_body(rule, ends, piece.length_m):
            self._places[defect.same_as or defect.id] = ends[0] if ends else math.nan

    @property
    def breach(self) -> str | None:
        rule, count, where = self._rule, len(self._places), ""
        places = np.sort(np.fromiter(self._places.values(), float))
        if rule.per_m and count and not np.isnan(places).any():
            count = int((np.searchsorted(places, places + rule.per_m) - np.arange(count)).max())
            where = f" within {rule.per_m:g} m"
        if count <= rule.max_count:
            return None
        return f"{self._name}: {count:,} found{where}, {rule.max_count:,} allowed"


def _fits(rule: Rule, defect: Defect) -> bool:
    length, width = defect.size_mm or (math.inf, math.inf)
    across, zone = defect.across_mm, rule.across_mm
    return (
        (not rule.classes or defect.final_label in rule.classes)
        and (defect.score >= rule.min_score or defect.review is not None)
        and (rule.within_edge_mm is None or (defect.from_edge_mm or 0) <= rule.within_edge_mm)
        and max(length, width) >= rule.min_size_mm
        and length * width >= rule.min_area_mm2
        and (not across or not zone or (across[0] < zone[1] and zone[0] < across[1]))
    )


def _in_body(rule: Rule, ends: tuple[float, float] | None, length_m: float | None) -> bool:
    if ends is None or length_m is None:
        return True
    in_head = rule.skip_head_m and 0 <= ends[0] <= ends[1] <= rule.skip_head_m
    in_tail = rule.skip_tail_m and ends[0] >= length_m - rule.skip_tail_m
    return not (in_head or in_tail)
