"""A bright, noisy band on a darker background, and a model that sees any dark place."""

import numpy as np

from linescan.core.events import Surface
from linescan.core.spec import ModelSpec
from linescan.inference.graph.layers import Convolution
from linescan.inference.graph.write_chain import tile_network
from linescan.inference.model import make_model

STEEL, BACKGROUND = 150, 35


def dark_model(channels=("grey",), *, stride=4, scale=1):
    """Flags a tile if its central cell is dark, as all of the background is."""
    spec = ModelSpec(
        name="dark",
        classes=("clean", "dark"),
        clean=("clean",),
        channels=channels,
        tile=stride + 8,
        stride=stride,
        scale=scale,
    )
    weights = np.zeros((2, len(channels), spec.tile, spec.tile))
    weights[1] = np.random.default_rng(0).normal(0, 0.002 / spec.tile, weights.shape[1:])
    weights[1, 0, 4:-4, 4:-4] -= 0.1 / stride**2
    bias = np.array([0, -weights.sum() * (STEEL + BACKGROUND) / 2])
    return make_model(tile_network([Convolution(weights, bias)], len(channels), spec.tile), spec)


class Scene:
    """`levels` may be painted on before the picture is taken."""

    def __init__(self, lines=3000, width=640, *, band=200, sway=60, period=1500, stones=0, seed=0):
        self.rng = rng = np.random.default_rng(seed)
        phase = 2 * np.pi * (np.arange(lines) / period + rng.random())
        self.left = np.rint((width - band) / 2 + sway * np.sin(phase)).astype(int)
        self.right = self.left + band
        self.background = np.full((lines, width), BACKGROUND, np.float32)
        for _ in range(stones):
            top, left, size = rng.integers(lines), rng.integers(width), rng.integers(8, 40)
            self.background[top : top + size, left : left + size] = rng.uniform(5, 130)
        columns = np.arange(width)
        on_band = (columns >= self.left[:, None]) & (columns < self.right[:, None])
        self.levels = np.where(on_band, np.float32(STEEL), self.background)

    def notch(self, lines, depth, side):
        for line in lines:
            start = self.left[line] if side == "left" else self.right[line] - depth
            self.levels[line, start : start + depth] = BACKGROUND

    def picture(self, channels=1):
        return noisy(self.levels, self.rng, channels)


def noisy(levels, rng, channels=1):
    noise = rng.integers(-10, 11, (*levels.shape, channels), np.int8)
    return np.clip(levels[:, :, None] + noise, 0, 255).astype(np.uint8)


def surfaces(run):
    return [event for event in run.events if isinstance(event, Surface)]
