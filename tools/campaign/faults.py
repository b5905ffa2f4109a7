"""What may go wrong on a journey. A fault is given the lines that it befalls, and one of them."""

import numpy as np

from tools import camera_faults

LEAST_LINES, MOST_LINES = 256, 700  # Of a fault that lasts.


def _lamp(level):
    def fault(journey, lines, line, rng):
        shape = journey.pixels[lines.slice].shape
        journey.pixels[lines.slice] = level + rng.integers(0, 4, shape, np.uint8)

    return fault


def _blind(reason):
    def fault(journey, lines, line, rng):
        camera_faults.inject(reason, journey.pixels, lines.slice, rng)

    return fault


def _frozen(journey, lines, line, rng):
    journey.pixels[lines.slice] = journey.pixels[lines.start]


def _leap(journey, lines, line, rng):
    """After `end`, a leap is the space between two pieces."""
    journey.unsent.append(("untaken", lines))
    journey.named_by = "header" if journey.named_by == "end" else journey.named_by


def _stuck(journey, lines, line, rng):
    """It goes on from where it stuck, so no leap gives it away."""
    steps, counted = np.diff(journey.mm), np.diff(journey.mm)
    steps[lines.slice] = 0
    for leap in (where for fate, where in journey.unsent if fate == "untaken"):
        steps[leap.slice] = counted[leap.slice]  # Or nothing at all would show it.
    journey.mm = journey.mm[0] + np.r_[0, np.cumsum(steps)]


def _coarse(journey, lines, line, rng):
    step = rng.uniform(2, 24)
    journey.mm = journey.mm // step * step


def _reset(journey, lines, line, rng):
    journey.mm[line:] -= journey.mm[line]


def _said_to_rest(journey, lines, line, rng):
    journey.said_to_rest.append(lines)


def _unsent(fate):
    def fault(journey, lines, line, rng):
        journey.unsent.append((fate, lines))

    return fault


def _rejected(journey, lines, line, rng):
    journey.unsent.append(("rejected", lines))
    journey.is_numbered = False


def _boundary(journey, lines, line, rng):
    journey.boundaries.add(line)


def _mishap(name):
    def fault(journey, lines, line, rng):
        journey.mishaps.append((name, line))

    return fault


ENCODER = {
    "encoder leap": _leap,
    "stuck encoder": _stuck,
    "coarse encoder": _coarse,
    "encoder reset": _reset,
}
MISHAPS = (
    *("restart", "crash", "reload", "backend failure"),
    *("store failure", "store deleted", "damaged record"),
)
FAULTS = {
    "lamp off": _lamp(0),
    "saturated": _lamp(252),
    "frozen": _frozen,
    **{reason: _blind(reason) for reason in camera_faults.REASONS},
    **ENCODER,
    "false word of rest": _said_to_rest,
    "frames lost": _unsent("lost"),
    "frames rejected": _rejected,
    "camera silent": _unsent("silent"),
    "sender restart": _unsent("sender died"),
    "bridge stopped": _unsent("bridge stopped"),
    "boundary": _boundary,
    **{name: _mishap(name) for name in MISHAPS},
}
