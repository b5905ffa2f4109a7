"""Make one event of a defect that was found across a seam, and of its parts on either side.

A part may be reported before the whole or after it, and the last revisions are the same.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from linescan.core.events import Defect, Event
from linescan.core.geometry import Span
from linescan.pipeline.report import Report
from linescan.pipeline.seams.seam import Found


class Wholes:
    def __init__(self, recent: Iterable[Defect] = ()) -> None:
        self.recent = {defect.id: defect for defect in recent}  # Closed, and not merged.
        self._wholes: list[tuple[Defect, Defect]] = []  # As each was found, and as it is now.

    def add_found(self, found: Found, told_before: float, report: Report) -> None:
        """Every defect that ends before the line `told_before` has been reported."""
        whole = found.defect
        parts = [part for part in self.recent.values() if _touches(part, whole)]
        is_known = any(part.lines.stop < told_before for part in parts)
        if is_known and not found.crosses:
            return
        if found.picture is not None:
            report.pictures[whole.id] = found.picture
        self._wholes.append((whole, whole))
        report.events += self._absorb(-1, [part for part in parts if _is_part(part, whole)], 0)

    def add_events(self, events: Iterable[Event]) -> list[Defect]:
        """Take what a segment reports, and give the revisions that follow from it."""
        revisions = []
        for part in events:
            if isinstance(part, Defect) and part.state == "closed":
                self.recent[part.id] = part
                for index, (found, now) in enumerate(self._wholes):
                    if _is_part(part, found):
                        revisions += self._absorb(index, [part], now.revision + 1)
                        break
        return revisions

    def end_segment(self) -> None:
        self._wholes.clear()

    def forget_before(self, line: int) -> None:
        self.recent = {key: each for key, each in self.recent.items() if each.lines.stop > line}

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
    """One of another class stays, since a rule may count that class alone."""
    return _touches(part, whole) and part.label == whole.label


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
