"""Inspect the lines on both sides of one seam as if there were none."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import msgspec
import numpy as np

from linescan.core.events import Defect, event_id
from linescan.core.frame import Bytes
from linescan.core.geometry import Span
from linescan.core.shapes import JOINT
from linescan.pipeline.coverage import Coverage
from linescan.pipeline.recipe import LoadedRecipe
from linescan.pipeline.report import Report
from linescan.pipeline.segment import Segment
from linescan.pipeline.stitch.stitcher import Lines
from linescan.pipeline.tiles.block import Cutter
from linescan.pipeline.tiles.tiler import HISTORY_LINES

LEAST_LINES = 192  # For the surface's edges to be found.
# Two sides are one surface unless they differ this many times more than other neighbouring lines.
JUMP_RATIO, NEIGHBOURS, BIN_COLUMNS = 2, 32, 8

Recipes = Callable[[str | None], LoadedRecipe]


class Found(NamedTuple):
    defect: Defect
    picture: Bytes | None
    crosses: bool  # Otherwise it lies on one side, near enough for the other to bear on its score.
    is_faint: (
        bool  # It is a defect only if it leads on to one, which may lie beyond the seam's lines.
    )


@dataclass
class Seam:
    """One that has no head yet is kept in the store while the daemon is stopped."""

    tail: list[Lines]
    recipe: str | None  # That of the tail.
    most_lines: int  # On each side.
    is_boundary: bool = False
    # How far the surface has rolled back since the tail: by the encoder if any, and in lines.
    behind: float = 0
    behind_lines: int = 0
    head: list[Lines] = field(default_factory=list)

    @property
    def is_full(self) -> bool:
        return count_of(self.head) >= self.most_lines

    @property
    def is_needless(self) -> bool:
        """Whether it has rolled back so far that the next segment will see both sides."""
        return self.behind_lines > self.most_lines

    def add(self, lines: Lines) -> None:
        """The head begins where the surface passes the tail's end."""
        count, ends = lines.span.length, lines.position_mm
        travel = abs(ends[1] - ends[0]) if ends else count
        if lines.layout.direction != self.tail[-1].layout.direction:
            self.behind, self.behind_lines = self.behind + travel, self.behind_lines + count
            return
        seen = count if self.behind > travel else round(count * self.behind / (travel or 1))
        self.behind, self.behind_lines = max(0, self.behind - travel), self.behind_lines - seen
        start = lines.span.start + seen
        stop = min(lines.span.stop, start + self.most_lines - count_of(self.head))
        if start < stop:  # The caller may reuse its buffer.
            part = lines.part(Span(start, stop))
            self.head.append(replace(part, planes=[plane.copy() for plane in part.planes]))

    @property
    def _parts_pieces(self) -> bool:
        return self.is_boundary or self.tail[-1].origin != self.head[0].origin

    @property
    def is_one_surface(self) -> bool:
        """Line numbers also run on where a camera takes one picture of each plate."""
        if self.tail[-1].span.stop == self.head[0].span.start and not self._parts_pieces:
            return True
        before = np.hstack([part.planes for part in last_of(self.tail, NEIGHBOURS)])
        after = np.hstack([part.planes for part in self.head[:NEIGHBOURS]])[:, :NEIGHBOURS]
        lines = np.hstack([*np.hstack([before, after])]).astype(np.float32)
        size = max(1, lines.shape[1] // BIN_COLUMNS), len(lines)
        binned = cv2.resize(lines, size, interpolation=cv2.INTER_AREA)
        steps, own = abs(np.diff(binned, axis=0)).mean(axis=1), before.shape[1] - 1
        return bool(steps[own] <= JUMP_RATIO * np.delete(steps, own).max(initial=0) + 1)

    def inspect(self, recipes: Recipes, recipe: str | None) -> tuple[list[Found], str | None]:
        """Also give the backend's failure, if any. Each side's recipe answers for that side."""
        before, after = recipes(self.recipe), recipes(recipe)
        last, first = self.tail[-1].span.stop, self.head[0].span.start
        is_alike = before.setup.models == after.setup.models
        is_alike &= before.camera.decide == after.camera.decide
        found, failure = [], None
        for each in [after] if is_alike else [before, after]:
            reach = min(reach_of(each), self.most_lines // 2)
            start = last_of(self.tail, reach)[0].span.start
            near = Span(start, _line_after(self.head, reach))
            if not is_alike:
                near = Span(near.start, last) if each is before else Span(first, near.stop)
            for report in self._reports(each):
                failure = failure or report.failure
                for event in (one for one in report.events if isinstance(one, Defect)):
                    if event.lines.overlaps(near) and not self._is_cut(event, each):
                        own = msgspec.structs.replace(event, id=event_id(event.id, "seam", last))
                        crosses = event.lines.start < last and event.lines.stop > first
                        is_faint = event.score < _least_score(each)
                        found.append(Found(own, report.pictures.get(event.id), crosses, is_faint))
        return found, failure

    def _is_cut(self, defect: Defect, recipe: LoadedRecipe) -> bool:
        """The space between one strip's tail and the next one's head is no break. Rail goes on."""
        is_rail = JOINT in recipe.scorer.model.spec.classes or recipe.camera.route is not None
        return self._parts_pieces and defect.label == "break" and not is_rail

    def _reports(self, recipe: LoadedRecipe) -> Iterator[Report]:
        scorer, camera, _ = recipe
        calibration, first = camera.calibration, self.tail[0]
        if calibration and calibration.width != first.layout.width:
            return
        threshold = scorer.model.spec.extent_threshold if _least_score(recipe) else None
        segment = Segment(first, scorer, camera, Coverage(camera), None, threshold)
        for lines in (*self.tail, *self.head):
            yield from segment.push(lines)
        yield from segment.finish()


def _least_score(recipe: LoadedRecipe) -> float:
    """That a defect has, where its score alone makes it one."""
    spec = recipe.scorer.model.spec
    return spec.threshold if spec.clean and recipe.camera.decide == "cnn" else 0


def reach_of(recipe: LoadedRecipe) -> int:
    return Cutter(recipe.scorer.model.spec, width=1).reach


def lines_needed(recipe: LoadedRecipe) -> int:
    """On each side: those whose scores the other side bears on, their context, and the grid's."""
    return min(max(3 * reach_of(recipe), LEAST_LINES), HISTORY_LINES)


def count_of(parts: Sequence[Lines]) -> int:
    return sum(part.span.length for part in parts)


def last_of(parts: Sequence[Lines], count: int) -> list[Lines]:
    kept = []
    for part in reversed(parts):
        if count <= 0:
            break
        start, stop = part.span
        kept.append(part.part(Span(max(start, stop - count), stop)))
        count -= part.span.length
    return kept[::-1]


def _line_after(parts: Sequence[Lines], count: int) -> int:
    for part in parts:
        if count <= part.span.length:
            return part.span.start + count
        count -= part.span.length
    return parts[-1].span.stop
