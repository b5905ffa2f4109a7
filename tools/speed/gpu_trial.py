"""The blocks on which the GPU check proves and times every way of scoring."""

import time
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from linescan.core.frame import Bytes, Scores
from linescan.inference.backends.choice import open_engine
from linescan.inference.engine import EngineOptions
from linescan.inference.graph.read_chain import NotAChainError, read_chain
from linescan.inference.graph.rewrites import dense_form
from linescan.inference.graph.write_chain import dense_network
from linescan.inference.model import Model
from linescan.inference.scorer import Scorer, panel_shapes


@dataclass(frozen=True)
class Trial:
    """Two blocks and their scores on `cpu`. Taking turns with them shows up a stale result."""

    model: Model
    blocks: list[Bytes]
    expected: list[Scores]

    @cached_property
    def dense_graph(self):
        """None if the model has no dense form."""
        spec = self.model.spec
        try:
            layers = dense_form(read_chain(self.model.network, spec.tile), spec.tile, spec.stride)
        except NotAChainError:
            return None
        return dense_network(layers, len(spec.channels))

    def error(self, score, turns=range(2)):
        errors = [score(self.blocks[turn % 2]) - self.expected[turn % 2] for turn in turns]
        return float(np.abs(errors).max())

    def speed(self, score, seconds):
        """Sensor pixels a second, from bytes in the host's memory to probabilities there."""
        return self._speed(lambda: score(self.blocks[0])[0].size, seconds)

    def pinned_speed(self, options, seconds):
        """Likewise, from full panels in pinned memory to logits there."""
        shapes = panel_shapes(self.model.spec, options.backend)
        with closing(open_engine(options.backend, self.dense_graph, shapes, options)) as engine:
            panels = engine.pinned_panels()
            for panel in panels:
                panel[:] = np.resize(self.blocks[0], panel.shape)
            return self._speed(
                lambda: sum(each[0, 0].size for each in engine.run_all(panels)), seconds
            )

    def _speed(self, score_tiles, seconds):
        times = []
        while not times or sum(times) < seconds:
            start = time.perf_counter()
            tiles = score_tiles()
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
