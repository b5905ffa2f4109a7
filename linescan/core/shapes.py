"""The classes of missing metal. Every model has them, since the shape detector needs no model."""

from collections.abc import Iterable

from linescan.core.rules import Rule

SHAPE_CLASSES = ("hole", "edge_damage", "break")  # Of two that touch, the later names the event.
JOINT = "joint"  # A model with this class inspects rail, where a neat gap is no break.


def always_held(rules: Iterable[Rule]) -> tuple[str, ...]:
    """A class of missing metal holds its piece, unless a rule names it and so says when."""
    named = {label for rule in rules for label in rule.classes}
    return tuple(label for label in SHAPE_CLASSES if label not in named)
