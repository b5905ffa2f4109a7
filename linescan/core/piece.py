"""What a piece is made of, and all that is needed to judge it again without the settings."""

from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

import msgspec

from linescan.core.geometry import Span
from linescan.core.route import Route
from linescan.core.rules import Rule

# These arose at certain lines, and go with those if the piece is cut in two.
LineDoubt = Literal["rejected", "no_frames", "encoder_stuck", "lost_after", "seam_unscored"]
# Why a piece cannot pass, whatever its events are. docs/pieces.md explains each.
Doubt = Literal[
    "running",
    "cut_short",
    "interrupted",
    "lost_before",
    LineDoubt,
    "wrong_recipe",
    "store_failed",
    "unreadable",
    "pruned",
    "held_before",
]


class Stretch(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Lines of a piece that follow one another in one stream."""

    stream: str
    restart: int = 0
    lines: Span
    resting_lines: int = 0
    empty_lines: int = 0  # Idle only because no piece was known to be there.
    idle: tuple[Span, ...] = ()  # Store format 1 listed both, here
    empty: tuple[Span, ...] = ()  # and here.
    ends_mm: tuple[float, float] | None = None  # Where the first line lay, and the farthest.
    shift_mm: float = 0  # Carries the piece's millimetres on, where a restart set them back.


class Setup(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a piece was inspected, and by what it is judged."""

    models: tuple[str, ...]
    threshold: float
    decide: str
    recipe: str | None = None
    calibration: str | None = None
    mm_per_line: float | None = None
    mm_per_column: float | None = None
    side: str | None = None
    route: Route | None = None
    rules: tuple[Rule, ...]
    partners: tuple[str, ...] = ()  # The other cameras that must have seen it.


class Setups(NamedTuple):
    """A camera's setup under each recipe, with the recipe's patterns. The default comes first."""

    recipes: tuple[tuple[Setup, tuple[str, ...]], ...]

    def choose(self, piece: str | None, asked: str | None = None) -> Setup:
        for setup, patterns in self.recipes:
            if piece and any(fnmatchcase(piece, pattern) for pattern in patterns):
                return setup
        named = (setup for setup, _ in self.recipes if setup.recipe == asked)
        return next(named, self.recipes[0][0])
