"""A convolution's inner loop: a patch of columns and channels, summed in registers."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from linescan.inference.backends.compiled.memory import Rows
from linescan.inference.graph.layers import Weights
from linescan.jit import Pointer, Value, Variable

REGISTERS = 16  # Of AVX2, which has the fewest.
SUMS = 12  # Enough to keep two multiply-add units busy.
MOST_TAPS = 5
LONG_SUM = 200  # A product of more terms is summed by itself, or rounding errors would pile up.


class Layout(NamedTuple):
    columns: int
    vectors: int  # In each column.
    taps: int  # Across the columns, in each turn of the loop.


def layout_for(vectors: int, kernel: int, stride: int) -> Layout:
    """An input that is loaded must serve several sums: of more channels, or else of more taps."""
    for count in (3, 2):
        if vectors % count == 0:
            return Layout(SUMS // count, count, 1)
    taps = kernel if stride < kernel <= MOST_TAPS else 1
    return Layout(min(SUMS, REGISTERS - 1 - taps), 1, taps)


@dataclass(frozen=True)
class Patch:
    """Its values are lists of vectors, column by column."""

    source: Rows
    target: Rows
    stride: int
    layout: Layout
    column: Value
    channel: Value

    def zeros(self) -> list[Value]:
        zero = self.column.code.number(0, "float", self.target.memory.lanes)
        return [zero] * self.layout.vectors * self.layout.columns

    def filled(self, by_channel: Weights) -> list[Value]:
        return self._vectors_at(self._held(by_channel[:, None, None])) * self.layout.columns

    def plus_product(self, start: Sequence[Value], line: Pointer, weights: Weights) -> list[Value]:
        """Add a line of the source, filtered by weights of [outputs, inputs, columns]."""
        if weights[0].size <= LONG_SUM:
            return self._summed(start, line, weights)
        return list(
            map(Value.__add__, start, self._summed(self.zeros(), line, weights), strict=True)
        )

    def store(self, line: Pointer, values: Sequence[Value]) -> None:
        depth, lanes = self.target.depth, self.target.memory.lanes
        corner = line + self.column * depth + self.channel
        for index, value in enumerate(values):
            column, vector = divmod(index, self.layout.vectors)
            (corner + (column * depth + vector * lanes)).store(value)

    def _summed(self, start: Sequence[Value], line: Pointer, weights: Weights) -> list[Value]:
        code, (columns, vectors, taps) = self.column.code, self.layout
        depth, channels, lanes = self.source.depth, self.source.channels, self.target.memory.lanes
        sums, held = [*map(Variable, start)], self._held(weights)
        runs, run = weights.shape[2] // taps, channels
        if channels == depth:  # Each column's channels run on into the next one's.
            runs, run = 1, runs * run
        line += self.column * (self.stride * depth)
        # In the order of the inputs, so that each of them needs a register only briefly.
        uses = sorted((c * self.stride + t, c, t) for c, t in product(range(columns), range(taps)))
        with code.loop(runs) as across, code.loop(run) as along:
            inputs = line + across * depth + along
            first = held + (across * run + along) * (vectors * lanes)
            factors = [
                self._vectors_at(first + t * channels * vectors * lanes) for t in range(taps)
            ]
            for offset, column, tap in uses:
                value = (inputs + offset * depth).load().spread(lanes)
                for total, factor in zip(sums[column * vectors :], factors[tap], strict=False):
                    total.set(total.get().plus_product(value, factor))
        return [total.get() for total in sums]

    def _held(self, weights: Weights) -> Pointer:
        """Lay weights out in the order of their use, and point to this patch's."""
        padded = np.pad(weights, [(0, self.target.depth - len(weights)), (0, 0), (0, 0)])
        breadth = self.layout.vectors * self.target.memory.lanes
        ordered = padded.reshape(-1, breadth, *weights.shape[1:]).transpose(0, 3, 2, 1)
        return self.target.memory.holding(ordered) + self.channel * int(weights[0].size)

    def _vectors_at(self, start: Pointer) -> list[Value]:
        lanes = self.target.memory.lanes
        return [(start + index * lanes).load(lanes) for index in range(self.layout.vectors)]
