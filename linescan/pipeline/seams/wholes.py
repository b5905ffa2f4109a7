"""Make one event of a defect that was found across a seam, and of its parts on either side.

A part may be reported before the whole or after it, and the last revisions are the same.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from linescan.core.events import Defect, Event
from linescan.core.geometry import Span
from linescan.pipeline.report import Report
from linescan.pipeline.seams.seam import Found

SLACK_LINES = 32  # A part's cells lie on another grid than the whole's.


class Wholes:
    def __init__(self, recent: Iterable[Defect] = ()) -> None:
        self.recent = {defect.id: defect for defect in recent}  # Closed, and not merged.
        self._wholes: list[tuple[Defect, Defect]] = []  # As each was found, and as it is now.
        self._faint: list[Found] = []

    def awaits(self, accounted: int) -> bool:
        """Whether a defect that is yet to be reported may give a faint one its score."""
        return any(accounted < faint.defect.lines.stop for faint in self._faint)

    def add_found(self, found: Found, told_before: float, report: Report) -> None:
        """Every defect that ends before the line `told_before` has been reported."""
        parts = [part for part in self.recent.values() if _touches(part, found.defect)]
        if not found.crosses and (found.is_faint or any(p.lines.stop < told_before for p in parts)):
            return
        if found.is_faint and not parts:
            self._faint.append(found)
        else:
            self._begin(found, parts, report)

    def add_events(self, events: Iterable[Event], report: Report) -> None:
        """Take what a segment reports, and add the revisions that follow from it."""
        for part in events:
            if not isinstance(part, Defect) or part.state == "merged":
                continue
            for faint in [each for each in self._faint if _touches(part, each.defect)]:
                self._faint = [each for each in self._faint if each is not faint]
                self._begin(faint, [part], report)
            if part.state == "closed":
                self.recent[part.id] = part
                for index, (found, now) in enumerate(self._wholes):
                    if _is_part(part, found):
                        report.events += self._absorb(index, [part], now.revision + 1)
                        break

    def end_segment(self) -> None:
        self._wholes, self._faint = [], []

    def forget_before(self, line: int) -> None:
        self.recent = {key: each for key, each in self.recent.items() if each.lines.stop > line}

    def _begin(self, found: Found, touched: list[Defect], report: Report) -> None:
        whole = found.defect
        if found.is_faint:
            whole = replace(whole, label=touched[0].label, score=touched[0].score)
        if found.picture is not None:
            report.pictures[whole.id] = found.picture
        self._wholes.append((whole, whole))
        parts = [part for part in touched if part.id in self.recent and _is_part(part, whole)]
        report.events += self._absorb(-1, parts, 0)

    def _absorb(self, index: int, parts: list[Defect], revision: int) -> list[Defect]:
        found, whole = self._wholes[index]
        merged = []
        for part in parts:
            whole = _joined(whole, self.recent.pop(part.id))
            merged.append(
                replace(part, state="merged", merged_into=whole.id, revision=part.revision + 1)
            )
        self.recent[whole.id] = whole = replace(whole, revision=revision)
        self._wholes[index] = found, whole
        return [whole, *merged]


def _touches(part: Defect, whole: Defect) -> bool:
    is_there = part.lines.overlaps(whole.lines) and part.columns.overlaps(whole.columns)
    return is_there and part.nuisance == whole.nuisance


def _is_part(part: Defect, whole: Defect) -> bool:
    """Half of a defect may get another class. What the whole does not explain keeps its own."""
    is_within = part.lines == part.lines.clipped(*whole.lines.widened(SLACK_LINES))
    is_explained = is_within and {*part.detectors} <= {*whole.detectors, "threshold"}
    return _touches(part, whole) and (part.label == whole.label or is_explained)


def _joined(whole: Defect, part: Defect) -> Defect:
    along, across = _hull(whole.along_mm, part.along_mm), _hull(whole.across_mm, part.across_mm)
    size = along and across and (round(along[1] - along[0], 3), round(across[1] - across[0], 3))
    edges = [each for each in (whole.from_edge_mm, part.from_edge_mm) if each is not None]
    lines, columns = (*whole.lines, *part.lines), (*whole.columns, *part.columns)
    return replace(
        whole,
        lines=Span(min(lines), max(lines)),
        columns=Span(min(columns), max(columns)),
        time=part.time if part.lines.start < whole.lines.start else whole.time,
        score=max(whole.score, part.score),
        detectors=tuple(sorted({*whole.detectors, *part.detectors})),
        along_mm=along,
        across_mm=across,
        size_mm=size,
        from_edge_mm=min(edges, default=None),
    )


def _hull(*spans: tuple[float, float] | None) -> tuple[float, float] | None:
    ends = [end for span in spans for end in span or ()]
    return (min(ends), max(ends)) if ends else None
