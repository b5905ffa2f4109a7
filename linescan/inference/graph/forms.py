"""The two forms in which engines run a model: dense where its network allows it, or else tiled.

A form gives the graph to run, the shapes that it needs, and the way to cut a block into them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from linescan.core.frame import Bytes, Scores
from linescan.core.spec import ModelSpec
from linescan.inference.engine import Shape
from linescan.inference.graph.layers import Layer, Pair
from linescan.inference.graph.panels import cheapest_size, extent_of, panels_of
from linescan.inference.graph.read_chain import NotAChainError, read_chain
from linescan.inference.graph.rewrites import dense_form
from linescan.inference.graph.tiles import batched_network, tiles_of, tiles_per_batch
from linescan.inference.graph.write_chain import dense_network

# Maps each [batch, channels, lines, columns] to logits [batch, classes, rows, cells]. A result may
# be larger than needed, with the wanted part first, and lasts only until the next one is taken.
type RunGraph = Callable[[Sequence[Bytes]], Iterable[Scores]]


@dataclass(frozen=True)
class DenseForm:
    """Scores every tile of a panel in one pass. `panels` are an engine's, in lines and columns."""

    spec: ModelSpec
    layers: list[Layer]
    why_not_dense: None = None

    def graph(self) -> onnx.ModelProto:
        return dense_network(self.layers, len(self.spec.channels))

    def shapes(self, panels: Iterable[Pair]) -> list[Shape]:
        spec = self.spec
        return [
            Shape(1, len(spec.channels), extent_of(rows, spec), extent_of(cells, spec))
            for rows, cells in self._in_tiles(panels)
        ]

    def fill(self, logits: Scores, block: Bytes, panels: Iterable[Pair], run: RunGraph) -> None:
        size = cheapest_size(self._in_tiles(panels), logits, self.spec)
        cut = panels_of(block, logits, self.spec, *size)
        results = run([panel.pixels[None] for panel in cut])
        for (_, _, part), result in zip(cut, results, strict=True):
            part[:] = result[0, :, : part.shape[1], : part.shape[2]]

    def _in_tiles(self, panels: Iterable[Pair]) -> list[Pair]:
        stride = self.spec.stride
        return sorted({(-(-lines // stride), -(-columns // stride)) for lines, columns in panels})


@dataclass(frozen=True)
class TiledForm:
    """Scores batches of tiles with the network as it is stored, so it has no use for panels."""

    spec: ModelSpec
    network: onnx.ModelProto
    why_not_dense: str = "tiles were asked for"

    def graph(self) -> onnx.ModelProto:
        return batched_network(self.network, self.spec)

    def shapes(self, panels: Iterable[Pair]) -> list[Shape]:
        spec = self.spec
        return [Shape(tiles_per_batch(spec), len(spec.channels), spec.tile, spec.tile)]

    def fill(self, logits: Scores, block: Bytes, panels: Iterable[Pair], run: RunGraph) -> None:
        tiles, count, batch = tiles_of(block, self.spec), logits[0].size, tiles_per_batch(self.spec)
        for start in range(0, count, batch):
            rows, cells = np.divmod(np.arange(start, min(start + batch, count)), logits.shape[2])
            [result] = run([tiles[rows, cells]])
            logits[:, rows, cells] = result[: len(rows), :, 0, 0].T


type Form = DenseForm | TiledForm


def fastest_form(spec: ModelSpec, network: onnx.ModelProto) -> Form:
    try:
        return DenseForm(spec, dense_form(read_chain(network, spec.tile), spec.tile, spec.stride))
    except NotAChainError as reason:
        return TiledForm(spec, network, str(reason))
