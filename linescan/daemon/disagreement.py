"""Count where two models that inspect the same lines agree, and where they do not."""

from collections import Counter
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from linescan.core.events import Defect
from linescan.core.progress import Progress
from linescan.pipeline.report import Report

Side = Literal["live", "shadow"]
ShadowAgreement = Literal["both", "live_only", "shadow_only"]

MAX_WAITING = 4096  # In a storm, the rest go uncounted.


class Disagreements:
    def __init__(self) -> None:
        self._waiting: dict[Side, dict[str, Defect]] = {"live": {}, "shadow": {}}
        self._progress: dict[Side, Progress] = {}
        self._matched: set[tuple[Side, str]] = set()

    def add(self, side: Side, report: Report) -> None:
        waiting = self._waiting[side]
        for event in report.events:
            has_room = event.id in waiting or len(waiting) < MAX_WAITING
            if isinstance(event, Defect) and not event.nuisance and has_room:
                waiting[event.id] = event
        if report.progress:
            self._progress[side] = report.progress

    def settle(self) -> Counter[ShadowAgreement]:
        """Count the defects that both models are past. Give them the same messages first."""
        found: Counter[ShadowAgreement] = Counter()
        done = [
            (side, defect)
            for side, waiting in self._waiting.items()
            for defect in waiting.values()
            if defect.state != "open" and self._is_past(defect)
        ]
        if done:
            self._match()
        for side, defect in done:
            del self._waiting[side][defect.id]
            is_matched = (side, defect.id) in self._matched
            self._matched.discard((side, defect.id))
            if defect.state == "closed" and side == "live":
                found["both" if is_matched else "live_only"] += 1
            elif defect.state == "closed" and not is_matched:
                found["shadow_only"] += 1
        return found

    def _is_past(self, defect: Defect) -> bool:
        if len(self._progress) < 2:
            return False
        live, shadow = self._progress["live"], self._progress["shadow"]
        if live.stream == shadow.stream == defect.stream:
            return min(live.accounted, shadow.accounted) >= defect.lines.stop
        return defect.stream not in (live.stream, shadow.stream)

    def _match(self) -> None:
        live, shadow = (list(self._waiting[side].values()) for side in ("live", "shadow"))
        if live and shadow:
            (streams, ours), (others, theirs) = _table(live), _table(shadow)
            overlap = streams[:, None] == others
            for start, stop in ((0, 1), (2, 3)):
                overlap &= ours[:, start, None] < theirs[:, stop]
                overlap &= ours[:, stop, None] > theirs[:, start]
            self._matched |= {("live", live[i].id) for i in np.flatnonzero(overlap.any(axis=1))}
            self._matched |= {("shadow", shadow[i].id) for i in np.flatnonzero(overlap.any(axis=0))}


def _table(defects: list[Defect]) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
    streams = np.array([hash(defect.stream) for defect in defects], np.int64)
    return streams, np.array([(*d.lines, *d.columns) for d in defects], np.uint64)
