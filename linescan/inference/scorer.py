"""Score every tile of a block with one model on one backend, once it has proved itself."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from linescan.core.errors import BackendError
from linescan.core.frame import Bytes, Scores
from linescan.core.spec import ModelSpec
from linescan.inference.backends.choice import choose_backend, open_engine
from linescan.inference.backends.compiled.chain import CompiledChain
from linescan.inference.backends.compiled.program import stages_of
from linescan.inference.backends.onnx_runtime import CpuEngine
from linescan.inference.engine import (
    LANES,
    TOLERANCE,
    Backend,
    EngineOptions,
    QueueingEngine,
    Shape,
)
from linescan.inference.graph.panels import Size, cheapest_size, empty_logits, extent_of, panels_of
from linescan.inference.graph.read_chain import NotAChainError, read_chain
from linescan.inference.graph.rewrites import dense_form
from linescan.inference.graph.tiles import batched_logits, batched_network, softmax, tiles_per_batch
from linescan.inference.graph.write_chain import dense_network
from linescan.inference.model import Model

# Lines and columns of the panels that an engine is given. ONNX Runtime wants its layers' outputs to
# stay in cache. A GPU wants few, large launches, in few shapes, since each needs a plan of its own:
# one for a few lines, one for a narrow camera's full block, and one for a wide camera's.
CPU_PANEL = (256, 1024)
GPU_PANELS = ((128, 512), (1024, 512), (512, 1024))


class Scorer:
    def __init__(
        self, model: Model, options: EngineOptions | None = None, *, dense: bool = True
    ) -> None:
        options = options or EngineOptions()
        self.model = model
        self.backend = choose_backend(options.backend)
        self.why_not_dense = None if dense else "tiles were asked for"
        self._sizes = _panel_sizes(model.spec, self.backend)
        self._engine = self._open(options)
        try:
            self.probe_error = self._prove(TOLERANCE[options.precision])
        except BackendError:
            self.close()
            raise

    def score(self, block: Bytes, first_row: int = 0) -> Scores:
        """Map [channels, lines, columns] to each tile's probabilities, [classes, rows, cells].

        A tile that the backend failed to score without saying so is NaN. Given the number of
        the block's first row in its strip, `cpu` gives the same bits whatever the cutting.
        """
        if isinstance(self._engine, CompiledChain):
            return softmax(self._engine.logits(block, first_row))
        if self.why_not_dense:
            return softmax(batched_logits(self._engine, block, self.model.spec))
        return softmax(self._dense_logits(self._engine, block))

    def close(self) -> None:
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, options: EngineOptions) -> CpuEngine | QueueingEngine | CompiledChain:
        spec, channels = self.model.spec, len(self.model.spec.channels)
        try:
            layers = dense_form(read_chain(self.model.network, spec.tile), spec.tile, spec.stride)
        except NotAChainError as reason:
            self.why_not_dense = str(reason)
        if self.why_not_dense:
            shape = Shape(tiles_per_batch(spec), channels, spec.tile, spec.tile)
            graph = batched_network(self.model.network, spec)
            return open_engine(self.backend, graph, [shape], options)
        compiles = self.backend == "cpu" and options.precision == "float32"
        if compiles and (stages := stages_of(layers)):
            return CompiledChain(stages, spec, options.threads)
        graph = dense_network(layers, channels)
        return open_engine(self.backend, graph, panel_shapes(spec, self.backend), options)

    def _dense_logits(self, engine: CpuEngine | QueueingEngine, block: Bytes) -> Scores:
        spec = self.model.spec
        logits = empty_logits(block, spec)
        panels = panels_of(block, logits, spec, *cheapest_size(self._sizes, logits, spec))
        pixels = [panel.pixels[None] for panel in panels]
        runs = map(engine.run, pixels) if isinstance(engine, CpuEngine) else engine.run_all(pixels)
        for (_, _, part), result in zip(panels, runs, strict=True):
            part[:] = result[0, :, : part.shape[1], : part.shape[2]]
        return logits

    def _probe_differences(self) -> Iterator[Scores]:
        spec, probe = self.model.spec, self.model.probe
        block, expected = probe.block(spec), probe.expected(spec)
        yield self.score(block) - expected
        if self.why_not_dense or isinstance(self._engine, CpuEngine | CompiledChain):
            return
        # A GPU has other kernels for each shape, and another recording of them in each lane.
        for _, _, lines, columns in panel_shapes(spec, self.backend):
            padded = np.pad(block, [(0, 0), (0, lines), (0, columns)])[None, :, :lines, :columns]
            for logits in self._engine.run_all([padded] * LANES):
                shared = tuple(map(slice, np.minimum(logits.shape[1:], expected.shape)))
                yield softmax(logits[0][shared]) - expected[shared]

    def _prove(self, tolerance: float) -> float:
        error = float(np.max([np.abs(each).max() for each in self._probe_differences()]))
        if not error <= tolerance:  # Also true of NaN.
            raise BackendError(
                f"backend {self.backend} fails the probe of {self.model.id}: "
                f"its scores are off by {error:.2g}, and {tolerance:g} is allowed"
            )
        return error


def panel_shapes(spec: ModelSpec, backend: Backend) -> list[Shape]:
    return [
        Shape(1, len(spec.channels), extent_of(rows, spec), extent_of(cells, spec))
        for rows, cells in _panel_sizes(spec, backend)
    ]


def _panel_sizes(spec: ModelSpec, backend: Backend) -> list[Size]:
    panels = [CPU_PANEL] if backend == "cpu" else GPU_PANELS
    return sorted({(-(-lines // spec.stride), -(-width // spec.stride)) for lines, width in panels})
