"""Find the voids in a window: the dark regions that look like missing metal."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.geometry import Box, Span
from linescan.pipeline.shape.course import course_of
from linescan.pipeline.shape.look import LARGE, RING, SMALLEST, SMALLEST_ENCLOSED, Look, look_of
from linescan.pipeline.shape.masks import Mask, grown, thick_part, without_specks
from linescan.pipeline.shape.steps import DIMMEST_STEEL
from linescan.pipeline.shape.window import Window
from linescan.pipeline.surface.bands import BAND_LINES, runs_of

ACROSS_SHARE = 0.85  # Of the steel's light, so that a rail's dim shoulders count for little.
BRIDGE = 16  # A void carries on for so many columns where there is no light to show it.
SLENDER = 5  # A crack or a slit is this many times as long as it is wide.
SLIT_LINES = 96
CORNER = 7  # Columns by which an edge must bend, from one band's length to the next.
MOUTH = 10  # Likewise where the void begins and ends, since wander may also seem to bend there.
MOST_JUDGED = 12  # In one window, the thickest first. It bounds the time on a patterned surface.


class Void(NamedTuple):
    box: Box  # In the window.
    mask: Mask  # Of the box.
    look: Look
    is_at_edge: bool  # Of the steel.
    is_at_border: bool  # Of the window, on the left or the right.
    is_across: bool

    @property
    def is_slender(self) -> bool:
        return bool(max(self.mask.shape) ** 2 >= SLENDER * self.look.area)


def voids_in(window: Window, *, has_joints: bool) -> Iterator[Void]:
    """Those that the lines before or after them show up."""
    dark, seen = window.darker_than_steel(0.3), window.surface & window.lit
    for void, is_missing in _judged(window, _without_ends(dark, window) & seen, seen):
        if _is_abrupt(void, dark) if is_missing else has_joints and _is_rough_break(void, window):
            yield void
        elif void.look.area >= LARGE and void.box.columns.length > window.lit.sum() / 2:
            # A break may run through a stain or a spall, which is not quite as dark.
            core = np.zeros_like(dark)
            place = _slices(void.box)
            core[place] = window.darker_than_steel(0.06)[place] & void.mask
            cores = _judged(window, core, seen)
            yield from (each for each, is_missing in cores if is_missing and each.is_across)


def _is_rough_break(void: Void, window: Window) -> bool:
    """The sides of a real gap slope, so it is neither flat nor sharp. Its course must tell."""
    is_gap = void.is_across and void.look.brightness <= 0.45
    # A spall may also cross the bright running band, but it spares the shoulders.
    is_gap &= void.box.columns.length >= 0.7 * window.surface_width
    return is_gap and course_of(void.box, void.mask, window).is_wild


def _is_abrupt(void: Void, dark: Mask) -> bool:
    """Wander is smooth, and a notch has corners."""
    if not void.is_at_edge or void.is_across:
        return True
    lines = void.box.lines.widened(BAND_LINES).clipped(0, len(dark))
    above, below = void.box.lines.start - lines.start, lines.stop - void.box.lines.stop
    depths = void.mask.sum(axis=1)
    return _bend(depths) >= CORNER or _bend(np.pad(depths, (above, below))) >= MOUTH


def _bend(depths: NDArray[np.intp]) -> int:
    slopes = depths[BAND_LINES:] - depths[:-BAND_LINES]
    return int(abs(slopes[BAND_LINES:] - slopes[:-BAND_LINES]).max(initial=0))


def slits_in(window: Window) -> Iterator[Void]:
    """Those that are too long for that, and have steel on either side."""
    limit = window.darkest + max(8, window.darkest // 2) + 4
    seen = window.surface & ~window.in_long_dark_gap[:, None]
    steel = (window.grey >= max(DIMMEST_STEEL, 2 * limit)) & seen
    first, last = steel.argmax(axis=1), steel.shape[1] - steel[:, ::-1].argmax(axis=1)
    columns = np.arange(steel.shape[1])
    between = (columns > first[:, None]) & (columns < (last * steel.any(axis=1))[:, None])
    dark = _without_ends(window.grey <= limit, window) & between
    for void, is_missing in _judged(window, dark, seen):
        goes_on = void.box.lines.stop == len(dark) or void.box.lines.start == 0
        if is_missing and void.box.lines.length >= SLIT_LINES and (void.is_slender or goes_on):
            yield void


def _without_ends(dark: Mask, window: Window) -> Mask:
    """What lies before a strip's head or after its tail is not missing, whatever their shape."""
    ends = window.in_long_dark_gap.copy()
    for line in window.segment_ends:
        ends[line] |= np.count_nonzero(dark[line]) > 0.75 * np.count_nonzero(window.lit)
    if not ends.any():
        return dark
    count, labels = cv2.connectedComponents((dark | ends[:, None]).view(np.uint8))
    is_kept = np.ones(count, np.bool_)
    is_kept[np.asarray(labels, np.int32)[ends, 0]] = False
    return np.asarray(dark & is_kept[np.asarray(labels, np.int32)])


def _judged(window: Window, dark: Mask, seen: Mask) -> Iterator[tuple[Void, bool]]:
    """Each region that is worth a look, and whether it looks like missing metal."""
    dark = without_specks(dark)
    darkest = dark & (window.grey <= window.brightest + 4)
    if np.count_nonzero(darkest) < SMALLEST / 2:
        return
    joined = grown(dark, 1, 1)
    if not seen.all():
        joined |= grown(dark, 4, BRIDGE) & ~seen
    count, labelled = cv2.connectedComponents(joined.view(np.uint8))
    labels, focus = np.asarray(labelled, np.int32), window.focus.clipped(0, len(dark)).slice
    counts, areas, in_focus = (
        np.bincount(each, minlength=count)
        for each in (labels[darkest], labels[dark], labels[focus][dark[focus]])
    )
    worthy = np.flatnonzero((counts >= SMALLEST / 2) & (areas >= SMALLEST) & (in_focus > 0))
    if len(worthy) > MOST_JUDGED:  # A pattern's shadows are thin.
        thick = np.bincount(labels[darkest & ~grown(~dark, 3, 3)], minlength=count)
        worthy = worthy[np.lexsort((-counts[worthy], -thick[worthy]))[:MOST_JUDGED]]
    for label in worthy.tolist():
        judged = _judge(window, region := (labels == label) & dark, seen)
        if judged and not judged[1] and judged[0].look.is_straggling:
            # A small void may touch a shadow, or the dark rim of an edge.
            judged = _judge(window, thick_part(region), seen)
        if judged:
            yield judged


def _judge(window: Window, region: Mask, seen: Mask) -> tuple[Void, bool] | None:
    left, top, columns, lines = cv2.boundingRect(region.view(np.uint8))
    box = Box(Span(top, top + lines), Span(left, left + columns))
    mask = region[_slices(box)].copy()
    if (area := np.count_nonzero(mask)) < SMALLEST or not box.lines.overlaps(window.focus):
        return None
    around = tuple(slice(max(0, span.start - RING), span.stop + RING) for span in box)
    is_at_edge = not seen[around].all() and (grown(region[around], 0, 3) & ~seen[around]).any()
    is_at_border = left == 0 or left + columns == region.shape[1]
    is_enclosed = not (is_at_edge or is_at_border)
    if is_enclosed and area < SMALLEST_ENCLOSED:
        return None
    look = look_of(window.grey[around], region[around], seen[around], window.background)
    if look is None:
        return None
    void = Void(box, mask, look, bool(is_at_edge), is_at_border, _is_across(box, mask, window))
    return void, look.is_missing_metal(
        is_enclosed=is_enclosed and max(lines, columns) < SLIT_LINES,
        is_across=void.is_across,
        has_background=window.background is not None,
    )


def _is_across(box: Box, mask: Mask, window: Window) -> bool:
    """At a switch there are two rails in view, and one is enough."""
    if box.columns.length < 2 * BRIDGE:
        return False
    lit = window.lit & window.surface[box.lines.slice].any(axis=0)
    runs = [Span(*run) for run in runs_of(grown(lit[None], 0, BRIDGE)[0])]
    crossed = [run for run in runs if run.overlaps(box.columns)]
    light = window.steel * lit
    covered = light[box.columns.slice][mask.any(axis=0)].sum()
    return bool(covered > ACROSS_SHARE * light[crossed[0].start : crossed[-1].stop].sum())


def _slices(box: Box) -> tuple[slice, slice]:
    return box.lines.slice, box.columns.slice
