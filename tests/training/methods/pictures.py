"""Small pictures whose defects are plain to see."""

from dataclasses import replace

import numpy as np

from linescan.core.geometry import Box, Span
from linescan.training.example import Example, Label

LEVELS = {"pit": 30, "glint": 240}


def square(line, column, side):
    return Box(Span(line, line + side), Span(column, column + side))


def picture(seed, names=("pit", "glint")):
    """Noisy grey, with a square of each named class at a random place in its own stretch."""
    rng = np.random.default_rng(seed)
    pixels = rng.normal(rng.uniform(100, 130), 4, (96, 64, 1)).astype(np.uint8)
    labels = []
    for index, name in enumerate(names):
        box = square(48 * index + int(rng.integers(8, 32)), int(rng.integers(57)), 8)
        pixels[box.lines.slice, box.columns.slice] = LEVELS[name]
        labels.append(Label(name, box))
    return Example(str(seed), str(seed), pixels, tuple(labels))


def in_folder(name, seeds):
    return [replace(picture(seed, (name,)), labels=(), picture_class=name) for seed in seeds]


MARKED = [picture(seed) for seed in range(12)]
CLEAN = [picture(seed, ()) for seed in range(12, 20)]
UNSEEN = [picture(seed) for seed in range(100, 110)]
