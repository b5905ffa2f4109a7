"""Bound the events that a storm of defects can make, and report the storm instead.

The allowance grows with the lines, not with time, so that a replay gives the same events.
"""

from collections import Counter

from msgspec.structs import replace

from linescan.core.events import SCHEMA, Defect, Event, Storm, event_id
from linescan.core.geometry import Span

BURST = 10_000
LINES_PER_DEFECT = 50  # The rate that goes on getting through, as a sample.
CALM_LINES = 4096


class StormLimiter:
    """For one piece. The ledger numbers a storm's revisions."""

    def __init__(self) -> None:
        self._allowance = BURST * LINES_PER_DEFECT
        self._line = 0
        self._storm: Storm | None = None
        self._reported = 0

    def admit(self, defect: Defect) -> list[Event]:
        """Give the defect, or whatever is to be reported of the storm that took it."""
        if defect.revision or defect.state == "open":  # A long defect is worth its events.
            return [defect]
        line, storm = defect.lines.stop, self._storm
        calm = storm and (
            (storm.stream, storm.restart) != (defect.stream, defect.restart)
            or line - storm.lines.stop > CALM_LINES
        )
        events: list[Event] = [*self.finish()] if calm else []
        grown = self._allowance + max(0, line - self._line)
        self._allowance, self._line = min(grown, BURST * LINES_PER_DEFECT), line
        if self._allowance >= LINES_PER_DEFECT:
            self._allowance -= LINES_PER_DEFECT
            return [*events, defect]
        self._storm = storm = _including(self._storm, defect)
        if sum(storm.counts.values()) >= 2 * self._reported:
            self._reported = sum(storm.counts.values())
            events.append(storm)
        return events

    def finish(self) -> list[Storm]:
        storm, self._storm, self._reported = self._storm, None, 0
        return [replace(storm, state="closed")] if storm else []


def _including(storm: Storm | None, defect: Defect) -> Storm:
    storm = storm or Storm(
        schema=SCHEMA,
        id=event_id("storm", defect.id),
        revision=0,
        state="open",
        camera=defect.camera,
        stream=defect.stream,
        restart=defect.restart,
        piece=defect.piece,
        lines=defect.lines,
        time=defect.time,
        along_mm=defect.along_mm,
        counts={},
        nuisance=True,
    )
    lines, ends = (*storm.lines, *defect.lines), (*(storm.along_mm or ()), *(defect.along_mm or ()))
    return replace(
        storm,
        lines=Span(min(lines), max(lines)),
        along_mm=(min(ends), max(ends)) if ends else None,
        counts=dict(Counter(storm.counts) + Counter([defect.label])),
        nuisance=storm.nuisance and defect.nuisance,
    )
