"""The forms in which engines run a network: dense where it allows that, tiled, or on crops.

A form gives the graph to run, the shapes that it needs, and the way to cut a block into them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from msgspec import UNSET, structs

from linescan.core.frame import Bytes, Scores
from linescan.core.spec import ModelSpec
from linescan.inference.engine import Backend, Shape
from linescan.inference.graph.int8 import in_float32
from linescan.inference.graph.layers import Layer, Pair
from linescan.inference.graph.panels import cheapest_size, extent_of, panels_of
from linescan.inference.graph.read_chain import NotAChainError, read_chain
from linescan.inference.graph.rewrites import dense_form
from linescan.inference.graph.tiles import batched_network, tiles_of, tiles_per_batch
from linescan.inference.graph.write_chain import dense_network

# Maps each [batch, channels, lines, columns] to logits [batch, classes, rows, cells]. A result may
# be larger than needed, with the wanted part first, and lasts only until the next one is taken.
type RunGraph = Callable[[Sequence[Bytes]], Iterable[Scores]]

GPU_CROPS = 16  # In one batch.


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


@dataclass(frozen=True)
class CropForm:
    """Runs a verifier. Its block is square crops, one below another, and its tiles are cells."""

    spec: ModelSpec
    network: onnx.ModelProto
    side: int
    batch: int
    why_not_dense: str = "it judges crops"

    @classmethod
    def of(
        cls, spec: ModelSpec, network: onnx.ModelProto, backend: Backend, *, int8: bool
    ) -> CropForm:
        """A CPU takes one crop at a time, so that no score can depend on the size of a batch."""
        assert spec.verifier
        cells = structs.replace(spec, tile=spec.stride, verifier=UNSET)
        batch = 1 if backend == "cpu" else GPU_CROPS
        return cls(cells, network if int8 else in_float32(network), spec.verifier.crop, batch)

    def graph(self) -> onnx.ModelProto:
        return self.network

    def shapes(self, panels: Iterable[Pair]) -> list[Shape]:
        return [Shape(self.batch, len(self.spec.channels), self.side, self.side)]

    def fill(self, logits: Scores, block: Bytes, panels: Iterable[Pair], run: RunGraph) -> None:
        crops = block.reshape(len(block), -1, self.side, self.side).swapaxes(0, 1)
        maps = logits.reshape(len(logits), len(crops), -1, logits.shape[2]).swapaxes(0, 1)
        parts = [slice(start, start + self.batch) for start in range(0, len(crops), self.batch)]
        for part, result in zip(parts, run([crops[part] for part in parts]), strict=True):
            maps[part] = result[: len(maps[part])]


type Form = DenseForm | TiledForm | CropForm


def fastest_form(spec: ModelSpec, network: onnx.ModelProto) -> Form:
    try:
        return DenseForm(spec, dense_form(read_chain(network, spec.tile), spec.tile, spec.stride))
    except NotAChainError as reason:
        return TiledForm(spec, network, str(reason))
