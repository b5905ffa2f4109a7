"""The blocks on which the GPU check proves and times every way of scoring."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linescan.core.frame import Bytes, Scores
from linescan.inference.engine import EngineOptions
from linescan.inference.graph.forms import fastest_form
from linescan.inference.model import Model
from linescan.inference.scorer import Scorer


@dataclass(frozen=True)
class Trial:
    """Two blocks and their scores on `cpu`. Taking turns with them shows up a stale result."""

    model: Model
    blocks: list[Bytes]
    expected: list[Scores]

    @cached_property
    def dense_graph(self):
        """None if the model has no dense form."""
        form = fastest_form(self.model.spec, self.model.network)
        return None if form.why_not_dense else form.graph()

    def error(self, score, turns=range(2)):
        errors = [score(self.blocks[turn % 2]) - self.expected[turn % 2] for turn in turns]
        return float(np.abs(errors).max())

    def speed(self, score, seconds):
        """Sensor pixels a second, from bytes in the host's memory to probabilities there."""
        times = []
        while not times or sum(times) < seconds:
            start = time.perf_counter()
            tiles = score(self.blocks[0])[0].size
            times.append(time.perf_counter() - start)
        return tiles * self.model.spec.cell**2 / float(np.median(times))


def trial_of(model, side):
    """The blocks repeat the probe, whose scores are far from 0 and 1, under noise."""
    spec = model.spec
    side = -(-side // spec.stride) * spec.stride + spec.tile - spec.stride
    texture = np.pad(model.probe.block(spec), [(0, 0), (0, side), (0, side)], "symmetric")
    noise = np.random.default_rng(0).integers(-8, 9, (2, len(texture), side, side))
    blocks = list(np.clip(texture[:, :side, :side] + noise, 0, 255).astype(np.uint8))
    with Scorer(model, EngineOptions("cpu")) as scorer:
        return Trial(model, blocks, [scorer.score(block) for block in blocks])
