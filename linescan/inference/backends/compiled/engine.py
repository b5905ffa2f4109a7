"""The `compiled` engine: score blocks with a compiled chain, on one thread or on several."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from linescan.core.frame import Bytes, Scores
from linescan.core.spec import ModelSpec
from linescan.inference.backends.compiled.program import Program
from linescan.inference.backends.compiled.stage import Stage
from linescan.inference.engine import Engine
from linescan.inference.graph.panels import Panel, extent_of, panels_of
from linescan.jit import compiled, host

PANEL_COLUMNS = 1024  # The rows of a wider panel would not stay in cache.


class CompiledEngine(Engine):
    """Several threads may call it. No more than `threads` of them compute at once."""

    name, backend = "compiled", "cpu"

    def __init__(self, stages: Sequence[Stage], spec: ModelSpec, threads: int = 1) -> None:
        super().__init__(spec)
        self._threads = threads
        self._most_cells = math.ceil(PANEL_COLUMNS / spec.stride)
        widest = extent_of(self._most_cells, spec)
        program = Program(stages, len(spec.channels), widest, host().lanes)
        self._function = compiled(program.code)
        self._memories = SimpleQueue[Scores]()
        for _ in range(threads):
            self._memories.put(program.memory.allocate())
        self._pool = ThreadPoolExecutor(threads, "cpu")

    def _fill(self, logits: Scores, block: Bytes, first_row: int) -> None:
        if block.strides[2] != 1:
            block = block.copy()
        _, rows, cells = logits.shape
        across = math.ceil(cells / self._most_cells)
        down = self._threads // math.gcd(self._threads, across)
        size = math.ceil(rows / down), math.ceil(cells / across)
        panels = panels_of(block, logits, self._spec, *size)
        each = self._pool.map if self._threads > 1 else map
        list(each(self._score, panels, [first_row] * len(panels)))

    def _release(self) -> None:
        self._pool.shutdown()

    def _score(self, panel: Panel, first_row: int) -> None:
        _, pixels, logits = panel
        top, memory = (first_row + panel.first_row) % 2, self._memories.get()
        try:
            self._function(
                *(array.ctypes.data for array in (memory, pixels, logits)),
                *(*pixels.strides[:2], *pixels.shape[1:]),
                *(step // logits.itemsize for step in logits.strides[:2]),
                *(top, top + logits.shape[1]),
            )
        finally:
            self._memories.put(memory)
