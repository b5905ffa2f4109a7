"""How a strip goes by a sound camera: with stops, rolling back and changes of speed."""

from dataclasses import dataclass, field

import numpy as np

from linescan.core.geometry import Span

MM_PER_ROW, NOISE = 0.25, 1.5
BOUNDARIES = ("header", "end", "early notice", "late notice")


@dataclass
class Journey:
    """Arrays have an entry for each line that the camera takes. Faults change any of it."""

    rows: np.ndarray  # Of the strip.
    ways: np.ndarray  # 1, -1, or 0 at rest.
    pixels: np.ndarray
    mm: np.ndarray | None  # With one more, for the line after the last.
    frame_lines: int
    tells_direction: bool
    named_by: str
    boundaries: set[int] = field(default_factory=set)  # The lines at which a piece begins.
    is_numbered: bool = True
    said_to_rest: list[Span] = field(default_factory=list)
    unsent: list[tuple[str, Span]] = field(default_factory=list)  # With what became of them.
    mishaps: list[tuple[str, int]] = field(default_factory=list)  # Of the daemon and its store.

    def line_of(self, row):
        """Where it first goes by."""
        return int(np.argmax(self.rows >= row))

    def piece_at(self, line):
        return f"piece {sum(first <= line for first in self.boundaries)}"


def journey_of(strip, rng, *, needs_encoder=False):
    count = len(strip.pixels)
    rows, ways, row = [], [], 0
    for turn in sorted(rng.choice(np.arange(160, count - 16), rng.integers(4), replace=False)):
        rows, ways = [*rows, *range(row, turn)], ways + [1] * (turn - row)
        if rng.random() < 0.5:
            lines, row = _log_uniform(rng, 16, 600), turn
            rows, ways = rows + [turn - 1] * lines, ways + [0] * lines
        else:
            row = turn - _log_uniform(rng, 4, 150)
            rows, ways = [*rows, *range(turn - 1, row - 1, -1)], ways + [-1] * (turn - row)
    rows, ways = np.array([*rows, *range(row, count)]), np.array(ways + [1] * (count - row))
    has_encoder = needs_encoder or rng.random() < 0.7
    journey = Journey(
        rows,
        ways,
        _exposed(strip.pixels, rows, rng),
        _counted(rows, ways, count, rng) if has_encoder else None,
        frame_lines=int(rng.choice([32, 64, 128, 256, 1024])),
        tells_direction=not has_encoder or rng.random() < 0.5,
        named_by=str(rng.choice(BOUNDARIES)),
    )
    edges = np.flatnonzero(np.diff(ways == 0)) + 1
    journey.said_to_rest = [Span(*map(int, pair)) for pair in edges.reshape(-1, 2)]
    return journey


def _exposed(pixels, rows, rng):
    """A row that is taken again has new noise."""
    taken, again = pixels[rows], np.r_[False, rows[1:] <= np.maximum.accumulate(rows)[:-1]]
    noise = NOISE * rng.standard_normal(taken[again].shape, np.float32)
    taken[again] = np.rint(taken[again] + noise).clip(0, 255)
    return taken


def _counted(rows, ways, count, rng):
    """The millimetres of a row vary threefold along the strip. The encoder may count down."""
    pitch = MM_PER_ROW * np.interp(np.arange(count), np.linspace(0, count, 4), rng.uniform(1, 3, 4))
    return rng.uniform(0, 50_000) + rng.choice([1, -1]) * np.r_[0, np.cumsum(pitch[rows] * ways)]


def _log_uniform(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high))))
