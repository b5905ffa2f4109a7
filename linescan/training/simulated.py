"""Training examples from the rail simulator."""

from dataclasses import replace

import numpy as np

from linescan.acquire.simulator import Look, Strip, simulate_rail
from linescan.training.example import Example, Label
from linescan.training.progress import progress

CAVITY = "cavity"
# Small, crowded strips: each has a look of its own, and little time goes on bare rail.
LINES, WIDTH = 256, 192
CAVITIES, CONFUSERS = 8, 24
FLAWED_LINES, FLAWED_WIDTH = 512, 288
ROUGHEST = 0.09


def simulated_examples(count: int = 3000, seed: int = 0, flawed: int = 0) -> list[Example]:
    """Simulate `count` crowded strips, then `flawed` larger ones, from the seed `seed` on."""
    return [
        example_of((crowded_strip if own < seed + count else flawed_strip)(own), own)
        for own in progress(range(seed, seed + count + flawed), "Simulating")
    ]


def crowded_strip(seed: int) -> Strip:
    return simulate_rail(seed, LINES, WIDTH, cavities=CAVITIES, confusers=CONFUSERS)


def flawed_strip(seed: int) -> Strip:
    """With room for the largest flaws. One in three is rougher than most random looks."""
    rng = np.random.default_rng(seed)
    look = Look.random(rng)
    if rng.random() < 1 / 3:
        look = replace(look, roughness=rng.uniform(ROUGHEST / 3, ROUGHEST))
    flaws = int(rng.integers(1, 4))
    return simulate_rail(
        seed,
        FLAWED_LINES,
        FLAWED_WIDTH,
        cavities=4,
        confusers=14,
        flaws=flaws,
        large_confusers=4 - flaws,
        look=look,
    )


def example_of(strip: Strip, seed: int) -> Example:
    labels = tuple(
        Label(CAVITY, box, strip.mask[box.lines.slice, box.columns.slice].copy())
        for box in [*strip.cavities, *(box for _, box in strip.flaws)]
    )
    name = f"simulator/{seed}"
    return Example(name, name, strip.pixels, labels)
