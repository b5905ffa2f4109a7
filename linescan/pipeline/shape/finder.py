"""Follow a segment's raw lines, and mark where metal is missing.

Each look begins at the first step that is not yet explained, and covers fixed lines around it. So
the result is the same however the lines arrived. Lines with no step wait for nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linescan.core.frame import Bytes
from linescan.core.geometry import Box, Span
from linescan.pipeline.shape.classes import class_of, is_hole
from linescan.pipeline.shape.marks import LEAD, Mark
from linescan.pipeline.shape.steps import LONGEST_STEP, Steps, steps_in
from linescan.pipeline.shape.voids import Void, slits_in, voids_in
from linescan.pipeline.shape.window import MARGIN, Window
from linescan.pipeline.surface.finder import LineStatus


class Reach(NamedTuple):
    """In lines from the step at which a look begins."""

    before: int
    explained: int  # The steps up to here need no look of their own.
    after: int


NEAR = Reach(56, 64, 112)  # Enough to dismiss what is only dark, and for a small hole.
FAR = Reach(384, 128, 512)  # Enough to tell a break from a strip's end.
BESIDE = 32  # Columns, in a near look.
FEWEST_STEPS, STRAY_LINES = 4, 32
SLIT_STEPS = 3  # With fewer steps across, no slit is looked for.
LONGEST_BITE = 4096  # Lines. After that the strip is taken to have become narrower.


class _Bite(NamedTuple):
    """Damage to an edge that may go on. The outline comes to follow a long one, and hides it."""

    lines: Span  # Those still to be followed.
    column: int
    limit: int  # It has ended where that column is this bright.


class ShapeFinder:
    lag = FAR.after  # The most lines that can be waiting for a decision.
    history = FAR.before  # The lines before `decided` that it may yet read.

    def __init__(self, width: int, status: Callable[[Span], LineStatus], has_joints: bool) -> None:
        self._width, self._status, self._has_joints = width, status, has_joints
        self._steps = np.empty((len(Steps._fields), 0), np.int64)  # Those not yet explained.
        self._needs_far_look = False
        self._bites: list[_Bite] = []
        self._marks: list[Mark] = []
        self._held, self._first, self._stop = np.empty((0, 0, width), np.uint8), 0, 0
        self._is_final = False

    @property
    def decided(self) -> int:
        """No mark that is still to come begins more than `LEAD` lines before this one."""
        return int(self._steps[0, 0]) if self._steps.size else self._stop

    def advance(self, held: Bytes, first_held: int, stop: int, *, final: bool) -> None:
        """Look at [channels, lines, width], as far as the lines' status is known."""
        new = Span(self._stop, stop)
        self._held, self._first, self._stop, self._is_final = held, first_held, stop, final
        if new.length:
            compared = self._pixels(new.widened(LONGEST_STEP).clipped(0, stop))
            found = steps_in(compared, self._status(new).backgrounds, new)
            if found.size:
                self._steps = np.hstack([self._steps, found])
        while self._drop_stray_steps():
            reach = FAR if self._needs_far_look else NEAR
            if not final and self.decided + reach.after > stop:
                break
            steps = Steps(*self._steps[:, self._steps[0] < self.decided + reach.explained])
            (self._look_far if self._needs_far_look else self._look_near)(steps)
        self._bites = [*filter(None, map(self._follow, self._bites))]

    def take_marks(self) -> list[Mark]:
        marks, self._marks = self._marks, []
        return marks

    def _drop_stray_steps(self) -> bool:
        """A void makes several in a few lines. Say whether any step is left."""
        if self._steps.size:
            steps = Steps(*self._steps)
            sums = np.cumsum(np.r_[0, steps.counts + FEWEST_STEPS * steps.are_across // 2])
            ends = steps.lines + STRAY_LINES
            following = sums[steps.lines.searchsorted(ends)] - sums[:-1]
            is_kept = (following >= FEWEST_STEPS) | ((ends > self._stop) & (not self._is_final))
            self._steps = self._steps[:, np.logical_or.accumulate(is_kept)]
        return bool(self._steps.size)

    def _look_near(self, steps: Steps) -> None:
        columns = Span(int(steps.starts.min()), int(steps.stops.max())).widened(BESIDE)
        window = self._window(NEAR, steps, columns)
        voids = [*voids_in(window, has_joints=self._has_joints)]
        are_whole_holes = all(is_hole(void) and window.holds(void.box) for void in voids)
        self._needs_far_look = not are_whole_holes or bool(_slits(steps, window))
        if not self._needs_far_look:
            self._marks += [_mark("hole", void, steps, window) for void in voids]
            self._steps = self._steps[:, len(steps.lines) :]

    def _look_far(self, steps: Steps) -> None:
        window = self._window(FAR, steps, Span(0, self._width))
        self._steps, self._needs_far_look = self._steps[:, len(steps.lines) :], False
        named = [
            (class_of(void, window, has_joints=self._has_joints), void)
            for void in voids_in(window, has_joints=self._has_joints)
        ]
        for label, void in [*named, *(("edge_damage", void) for void in _slits(steps, window))]:
            if label is None:
                continue
            self._marks.append(mark := _mark(label, void, steps, window))
            self._skip_steps_of(mark, window.box.lines.stop - FAR.explained)
            goes_on = void.mask[-3:, void.box.columns.length // 2].any()
            if label == "edge_damage" and void.is_at_edge and goes_on:
                stop, limit = mark.box.lines.stop, window.clear_of_dark
                lines, middle = Span(stop, stop + LONGEST_BITE), sum(mark.box.columns) // 2
                self._bites.append(_Bite(lines, middle, limit))

    def _skip_steps_of(self, mark: Mark, before: int) -> None:
        """A long void would otherwise be looked at again and again."""
        steps, (left, right) = Steps(*self._steps), mark.box.columns.widened(BESIDE + 2 * MARGIN)
        is_own = (steps.starts >= left) & (steps.stops <= right)
        self._steps = self._steps[:, ~(is_own & (steps.lines < min(before, mark.box.lines.stop)))]

    def _follow(self, bite: _Bite) -> _Bite | None:
        """Mark it as far as the lines have come, and give what is left to follow."""
        lines = bite.lines.clipped(0, self._stop)
        is_dark = self._pixels(lines)[:, :, bite.column].max(axis=0) < bite.limit
        length = int(np.logical_and.accumulate(is_dark & ~self._status(lines).unscored).sum())
        if length:
            box = Box(Span(lines.start, lines.start + length), Span(bite.column, bite.column + 1))
            self._marks.append(Mark("edge_damage", box, np.ones((length, 1), np.bool_)))
        rest = Span(lines.stop, bite.lines.stop)
        return bite._replace(lines=rest) if length == lines.length and rest.length else None

    def _window(self, reach: Reach, steps: Steps, columns: Span) -> Window:
        wanted = Span(int(steps.lines[0]) - reach.before, int(steps.lines[0]) + reach.after)
        lines = wanted.clipped(0, self._stop)
        ends = (0,) * (lines.start == 0) + (-1,) * (lines.stop < wanted.stop)
        return Window(self._pixels(lines), self._status(lines), Box(lines, columns), ends, steps)

    def _pixels(self, lines: Span) -> Bytes:
        return self._held[:, lines.start - self._first : lines.stop - self._first]


def _slits(steps: Steps, window: Window) -> list[Void]:
    return [*slits_in(window)] if steps.are_across.sum() >= SLIT_STEPS else []


def _mark(label: str, void: Void, steps: Steps, window: Window) -> Mark:
    lines, columns = window.in_segment(void.box)
    lines = lines.clipped(int(steps.lines[0]) - LEAD, lines.stop)
    return Mark(label, Box(lines, columns), void.mask[-lines.length :])
