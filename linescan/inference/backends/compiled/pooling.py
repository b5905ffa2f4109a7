"""The code of a pooling layer."""

import math
from functools import reduce

from linescan.inference.backends.compiled.activations import activated
from linescan.inference.backends.compiled.memory import Rows
from linescan.inference.backends.compiled.stage import Stage
from linescan.inference.graph.layers import Pooling
from linescan.jit import Value, Variable


class PoolingStage(Stage):
    def __init__(self, layer: Pooling, channels: int) -> None:
        super().__init__(layer, channels, rows=1)
        self._averages = layer.operator == "AveragePool"

    def write(self, source: Rows, target: Rows, row: Value) -> None:
        code, lanes, result = row.code, target.memory.lanes, target[row]
        lines = [source[row * self.stride[0] + line] for line in range(self.kernel[0])]
        taps = [0, source.depth] if self.kernel[1] % 2 == 0 else [0]
        combine = Value.__add__ if self._averages else Value.at_least
        with code.loop(target.columns) as column, code.loop(target.depth, lanes) as channel:
            total = Variable(code.number(0 if self._averages else -math.inf, "float", lanes))
            with code.loop(self.kernel[1], len(taps)) as across:
                place = (column * self.stride[1] + across) * source.depth + channel
                values = [(line + place + tap).load(lanes) for line in lines for tap in taps]
                total.set(reduce(combine, [*values, total.get()]))
            value = total.get() * (1 / math.prod(self.kernel) if self._averages else 1)
            (result + column * target.depth + channel).store(activated(value, self.activations))
