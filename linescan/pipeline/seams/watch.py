"""Follow one camera's segments, and inspect each seam once both of its sides are there."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from linescan.core.events import Defect
from linescan.core.geometry import Span
from linescan.core.progress import Progress
from linescan.pipeline.report import Doubted, Report
from linescan.pipeline.seams.seam import Recipes, Seam, count_of, last_of, lines_needed
from linescan.pipeline.seams.wholes import Wholes
from linescan.pipeline.segment import Segment
from linescan.pipeline.stitch.stitcher import Lines
from linescan.pipeline.tiles.tiler import HISTORY_LINES

MAX_SEAMS = 8  # Several wait while the surface rocks to and fro.


class Sequel(NamedTuple):
    """What the lines that go on from the last must have."""

    stream: str
    restart: int
    line: int
    width: int
    bits: int
    channels: int


class OpenSeams(NamedTuple):
    """What the next process needs, should the stream go on."""

    sequel: Sequel | None = None
    seams: tuple[Seam, ...] = ()
    defects: tuple[Defect, ...] = ()
    last_mm: tuple[float, float] | None = None  # Of the last lines, unless their piece has ended.


class SeamWatch:
    def __init__(self, recipes: Recipes, left: OpenSeams = OpenSeams()) -> None:  # noqa: B008
        self._recipes, self._sequel, self._seams = recipes, left.sequel, list(left.seams)
        self._wholes, self._left = Wholes(left.defects), left._replace(seams=(), defects=())
        self._recent: deque[Lines] = deque()  # The segment's last. It has their pixels.
        self._recent_lines = self._accounted = 0
        self._recipe: str | None = None

    @property
    def is_waiting(self) -> bool:
        return bool(self._seams) or self._wholes.awaits(self._accounted)

    @property
    def has_full_head(self) -> bool:
        return any(seam.is_full for seam in self._seams)

    def left(self, last_mm: tuple[float, float] | None) -> OpenSeams:
        """Between two segments."""
        seams = tuple(replace(seam, head=[]) for seam in self._seams)
        return OpenSeams(self._sequel, seams, tuple(self._wholes.recent.values()), last_mm)

    def position_before(self, progress: Progress) -> tuple[float, float] | None:
        """Of the earlier process's last lines, if the stream goes on from them."""
        left, here = self._left, (progress.stream, progress.restart, progress.accounted)
        return left.last_mm if left.sequel and left.sequel[:3] == here else None

    def mark_boundary(self) -> None:
        for seam in self._seams:
            seam.is_boundary = True

    def forget(self) -> None:
        """Between two segments: the next will not go on from the last."""
        self._seams, self._wholes, self._sequel = [], Wholes(), None

    def add(self, lines: Lines, recipe: str | None) -> None:
        (stream, restart, _), (width, bits, _) = lines.origin, lines.layout
        sequel = Sequel(stream, restart, lines.span.start, width, bits, len(lines.planes))
        if sequel != self._sequel:
            self.forget()
        self._sequel, self._recipe = sequel._replace(line=lines.span.stop), recipe
        if lines.resting:
            return
        for seam in self._seams:
            seam.add(lines)
        self._seams = [seam for seam in self._seams if not seam.is_needless]
        self._recent.append(replace(lines, planes=[]))
        self._recent_lines += lines.span.length
        while self._recent_lines - self._recent[0].span.length >= HISTORY_LINES:
            self._recent_lines -= self._recent.popleft().span.length

    def after(self, report: Report) -> Iterator[Report | Doubted]:
        """A seam waits until the segment has scored its head, to know what that found."""
        self._wholes.add_events(report.events, revisions := Report())
        if revisions.events:
            yield revisions
        scored = report.progress.seen if report.progress else 0
        self._accounted = report.progress.accounted if report.progress else self._accounted
        for seam in [each for each in self._seams if each.is_full]:
            if (stop := seam.head[-1].span.stop) <= scored:
                yield from self._inspect(seam, stop)
        if self._wholes.recent and self._recent:
            oldest = [self._recent[0], *(seam.tail[0] for seam in self._seams)]
            self._wholes.forget_before(min(lines.span.start for lines in oldest))

    def end_segment(self, segment: Segment) -> Iterator[Report | Doubted]:
        """Once it has reported all. A short one's tail begins in the segment before it."""
        most, tail = lines_needed(self._recipes(self._recipe)), None
        for seam in [each for each in self._seams if each.head]:
            yield from self._inspect(seam, math.inf)
            if tail is None and not seam.is_full and seam.is_one_surface:
                tail = last_of([*seam.tail, *seam.head], HISTORY_LINES)
        if self._recent and len(self._seams) < MAX_SEAMS:
            self._seams.append(Seam(tail or self._tail_of(segment, most), self._recipe, most))
        self._recent, self._recent_lines = deque(), 0
        self._wholes.end_segment()

    def _tail_of(self, segment: Segment, most: int) -> list[Lines]:
        pixels, tail, top = segment.last_lines(most), [], 0
        for lines in last_of([*self._recent], pixels.shape[1]):
            tail.append(replace(lines, planes=[*pixels[:, top : top + lines.span.length]]))
            top += lines.span.length
        assert count_of(tail) == pixels.shape[1]
        return tail

    def _inspect(self, seam: Seam, told_before: float) -> Iterator[Report | Doubted]:
        self._seams = [each for each in self._seams if each is not seam]
        if not seam.is_one_surface:
            return
        found, failure = seam.inspect(self._recipes, self._recipe)
        report = Report()
        for each in found:
            self._wholes.add_found(each, told_before, report)
        if report.events:
            yield report
        if failure:
            last, first = seam.tail[-1], seam.head[0]
            for lines, line in (last, last.span.stop - 1), (first, first.span.start):
                yield Doubted("seam_unscored", lines.origin, Span(line, line + 1))
