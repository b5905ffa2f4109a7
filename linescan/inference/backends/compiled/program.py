"""Write a whole chain as one function, from bytes to logits.

Each layer asks the one before it for just the rows that it needs next. So no map is ever held
whole, the rows in use stay in cache, and none is computed twice.
"""

import math
from collections.abc import Sequence
from functools import reduce

from linescan.inference.backends.compiled.activations import FUNCTIONS
from linescan.inference.backends.compiled.convolution import ConvolutionStage
from linescan.inference.backends.compiled.memory import Memory, Rows, round_up
from linescan.inference.backends.compiled.pooling import PoolingStage
from linescan.inference.backends.compiled.stage import Stage
from linescan.inference.graph.layers import Activation, Convolution, Layer, Pooling
from linescan.jit import Code, Pointer, Value, Variable

OVERRUN = 16  # Loops work on whole patches and vectors, and so pass a row's end by fewer columns.
MOST_KERNEL_ROWS = 128  # Each has code of its own, and more would take seconds to compile.


def stages_of(layers: Sequence[Layer]) -> list[Stage] | None:
    """Give None if the chain holds a layer that there is no code for, or is too large."""
    stages: list[Stage] = []
    for layer in layers:
        match layer:
            case Convolution(groups=1):
                stages.append(ConvolutionStage(layer))
            case Pooling() if stages:
                stages.append(PoolingStage(layer, stages[-1].channels))
            case Activation(operator) if stages and operator in FUNCTIONS:
                stages[-1].activations.append(layer)
            case _:
                return None
    return stages if sum(stage.kernel[0] for stage in stages) <= MOST_KERNEL_ROWS else None


class Program:
    """The function scores a panel of up to `widest` columns, and of any number of lines."""

    def __init__(self, stages: Sequence[Stage], channels: int, widest: int, lanes: int) -> None:
        self.code = code = Code()
        self.memory = Memory(code, lanes)
        self._pixels, logits = code.pointer_argument("i8"), code.pointer_argument("float")
        self._plane_step, self._line_step, self._lines, columns = code.index_arguments(4)
        class_step, row_step, first_row, stop_row = code.index_arguments(4)

        self._stages = stages
        self._maps = self._lay_out(channels, widest, columns)  # The pixels, then each stage's.
        self._first_line = first_row * math.prod(stage.stride[0] for stage in stages)
        self._next_rows = self._first_rows(first_row)
        with code.advancing(Variable(first_row), stop_row, 1) as row:
            self._make(len(stages), row + 1)
            self._write_logits(row, logits + (row - first_row) * row_step, class_step)

    def _lay_out(self, channels: int, widest: int, columns: Value) -> list[Rows]:
        maps, depth, rows = [], channels, 1
        for stage in self._stages:
            room = widest + OVERRUN * stage.stride[1]
            maps.append(Rows(self.memory, stage.window + rows - 1, room, columns, channels, depth))
            channels, rows = stage.channels, stage.rows
            depth = round_up(channels, self.memory.lanes)
            widest = (widest - stage.kernel[1]) // stage.stride[1] + 1
            columns = (columns - stage.kernel[1]) / stage.stride[1] + 1
        return [*maps, Rows(self.memory, rows, widest + OVERRUN, columns, channels, depth)]

    def _first_rows(self, row: Value) -> list[Variable]:
        """Pairs start at even rows of the whole strip, wherever in it the panel starts."""
        firsts = []
        for stage in reversed(self._stages):
            row -= row % stage.rows
            firsts.append(Variable(row))
            row *= stage.stride[0]
        return [Variable(row), *reversed(firsts)]

    def _make(self, index: int, stop: Value) -> None:
        """Bring a map up to a row."""
        if not index:
            with self.code.advancing(self._next_rows[0], stop, 1) as row:
                self._read_pixels(row)
            return
        stage = self._stages[index - 1]
        with self.code.advancing(self._next_rows[index], stop, stage.rows) as row:
            self._make(index - 1, row * stage.stride[0] + stage.window)
            stage.write(self._maps[index - 1], self._maps[index], row)

    def _read_pixels(self, row: Value) -> None:
        """Interleave one line of each plane, as floats."""
        code, target, lanes = self.code, self._maps[0], self.memory.lanes
        # Half of a pair may lie outside the panel. Its results are not used.
        line = (row - self._first_line).at_least(0).at_most(self._lines - 1)
        source, result = self._pixels + line * self._line_step, target[row]
        # A vector would read past the end of the caller's array, so it reads a copy.
        copies = [code.stack("i8", target.room) for _ in range(target.channels)]
        for channel, copy in enumerate(copies):
            copy.copy_bytes(source + self._plane_step * channel, target.columns)
        with code.loop(target.columns, lanes) as column:
            planes = [(copy + column).load(lanes) for copy in copies]
            (result + column * target.depth).store(_interleaved(planes).cast("uitofp", "float"))

    def _write_logits(self, row: Value, logits: Pointer, class_step: Value) -> None:
        last = self._maps[-1]
        source = last[row]
        with self.code.loop(last.channels) as channel, self.code.loop(last.columns) as cell:
            logit = (source + channel + cell * last.depth).load()
            (logits + channel * class_step + cell).store(logit)


def _interleaved(vectors: Sequence[Value]) -> Value:
    zero = vectors[0].lanes
    places = [divmod(place, len(vectors)) for place in range(zero * len(vectors))]
    spread = [
        vector.shuffled([lane if owner == index else zero for lane, owner in places])
        for index, vector in enumerate(vectors)
    ]
    return reduce(Value.__or__, spread)
