"""Give a void its class."""

from linescan.core.shapes import JOINT
from linescan.pipeline.shape.course import course_of
from linescan.pipeline.shape.voids import Void
from linescan.pipeline.shape.window import Window

ROUND = 0.66, 0.9  # The share of its box that a part of a disc fills.


def class_of(void: Void, window: Window, *, has_joints: bool) -> str | None:
    """The window must have the surface's whole width. None leaves it to a gap that is there."""
    if not void.is_across:
        return "hole" if is_hole(void) else "edge_damage"
    if window.lines_with(frozenset(["flicker"])).any():
        return None
    course = course_of(void.box, void.mask, window)
    if has_joints:
        return JOINT if course.is_neat else "break"
    is_dark_run = course.is_even and window.in_dark_gap[void.box.lines.slice].any()
    return None if is_dark_run else "break"


def is_hole(void: Void) -> bool:
    """What the border cuts off may be a notch, unless it is round."""
    is_round = ROUND[0] < void.look.area / void.box.area < ROUND[1]
    is_inside = not (void.is_at_edge or void.is_across) and (is_round or not void.is_at_border)
    return is_inside and not void.is_slender
