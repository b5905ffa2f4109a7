"""Describe each tile by its contrast at each grain and direction, and by how its level is laid out.

The filters are fixed, so they answer to anything that a surface may show, not only to what the
training pictures did. The description is the same when a tile is mirrored either way.
"""

from collections.abc import Sequence
from contextlib import closing
from itertools import product

import numpy as np
from numpy.random import Generator

from linescan.core.frame import Scores
from linescan.core.spec import ModelSpec
from linescan.inference.backends.onnx_runtime import OnnxSession
from linescan.inference.graph.layers import Activation, Convolution, Layer, Pair, Pooling, Weights
from linescan.inference.graph.write_chain import dense_network
from linescan.pipeline.tiles.tiler import network_input
from linescan.training.example import Example
from linescan.training.progress import progress

KERNEL, STEP = 4, 2
STRIDE, CELLS = 8, 5
TILE = CELLS * STRIDE + KERNEL - STEP
MEASURES = 16  # Of each cell. Runtimes work on eight channels at a time.
# Added before the logarithm, so that a change in faint noise counts for less than a mark.
FLOOR = 5.0
EXPOSURE_SPREAD = 0.15  # Lamps age and coils differ, more than one day's pictures show.

# Filters of the cosine basis, by their frequencies down the lines and across them.
RIDGES = ((0, 2), (2, 0))  # Bright and dark ridges are told apart: a scratch is not a streak.
SLOPES = ((0, 1), (1, 0))  # The only ones that also look at differences of colour.
GRAINS = ((1, 1), (0, 3), (3, 0), (2, 2), (1, 2), (2, 1), (1, 3), (3, 1), (3, 3))

# Weights of a tile's cells, along one of its sides.
BELL, EVEN, ENDS = (1, 4, 6, 4, 1), (1, 1, 1, 1, 1), (1, 0, 0, 0, 1)
CORE, MIDDLE = (0, 1, 2, 1, 0), (0, 0, 1, 0, 0)
# The level is also taken over these parts of a tile. A blot has too few edges to show as contrast,
# but it sets them apart.
PARTS = (
    *product((MIDDLE, CORE), repeat=2),
    *((MIDDLE, EVEN), (EVEN, MIDDLE)),
    *((ENDS, CORE), (CORE, ENDS)),
)


def texture_layers(channels: int) -> list[Layer]:
    # Two filters for every measure, even where one would do: runtimes pool whole registers fastest.
    filters = np.concatenate(_filter_pairs(channels))
    measures = np.eye(MEASURES).repeat(2, axis=1)
    sums = np.vstack([measures, *[measures[:channels].mean(axis=0)] * len(PARTS)])
    windows = np.array([np.outer(*sides) for sides in [(BELL, BELL)] * MEASURES + [*PARTS]])
    windows = windows / windows.sum(axis=(1, 2), keepdims=True)
    cell = (STRIDE // STEP, STRIDE // STEP)
    return [
        Convolution(filters, np.zeros(len(filters)), (STEP, STEP)),
        Activation("Relu"),
        # Cells first, then tiles of cells: neighbouring tiles share nearly all of the work.
        Pooling("AveragePool", cell, cell),
        Convolution(sums[:, :, None, None] / FLOOR, np.zeros(len(sums))),
        Convolution(windows[:, None], np.ones(len(sums)), groups=len(sums)),
        Activation("Log"),
    ]


def textures(examples: Sequence[Example], spec: ModelSpec) -> list[Scores]:
    """Give [tiles, features] for each picture, its tiles in the order of its lines."""
    channels = len(spec.channels)
    with closing(OnnxSession(dense_network(texture_layers(channels), channels))) as engine:
        maps = [
            engine.run(network_input(example.frame, spec)[None])[0]
            for example in progress(examples, "Measuring the surface")
        ]
    return [features.reshape(len(features), -1).T for features in maps]


def with_varied_exposure(tiles: Scores, rng: Generator) -> Scores:
    """Each feature is log(1 + x), and x is in proportion to the light."""
    gains = rng.lognormal(0, EXPOSURE_SPREAD, (len(tiles), 1)).astype(np.float32)
    varied: Scores = np.log1p(np.expm1(tiles) * gains)
    return varied


def _filter_pairs(channels: int) -> list[list[Weights]]:
    """A measure sums its filters' positive answers, so a filter and its negative give a size."""
    alone = np.eye(channels)
    grey, colours = alone.mean(axis=0), np.diff(alone, axis=0) / 2
    unsigned = [*product(colours, SLOPES), *product([grey], SLOPES + GRAINS)]
    return [
        *([_filter(channel / KERNEL / 2, (0, 0))] * 2 for channel in alone),
        *([_filter(mix, wave)] * 2 for mix, wave in product([grey, -grey], RIDGES)),
        *([_filter(mix, wave), _filter(-mix, wave)] for mix, wave in unsigned),
    ][:MEASURES]


def _filter(mix: Weights, wave: Pair) -> Weights:
    return mix[:, None, None] * np.outer(*map(_cosine, wave))


def _cosine(frequency: int) -> Weights:
    wave = np.cos(np.pi * frequency * (np.arange(KERNEL) + 0.5) / KERNEL)
    return wave / float(np.linalg.norm(wave))
