"""The code of a convolution: mix the source's rows, filter them, and share the products out."""

from collections.abc import Sequence

import numpy as np

from linescan.inference.backends.compiled.activations import activated
from linescan.inference.backends.compiled.memory import Rows
from linescan.inference.backends.compiled.patch import Patch, layout_for
from linescan.inference.backends.compiled.products import products_of
from linescan.inference.backends.compiled.stage import Stage
from linescan.inference.graph.layers import Convolution
from linescan.jit import Pointer, Value


class ConvolutionStage(Stage):
    def __init__(self, layer: Convolution) -> None:
        self._products, self._bias = products_of(layer), layer.bias
        super().__init__(layer, len(layer.bias), rows=len(self._products[0].shares))

    def write(self, source: Rows, target: Rows, row: Value) -> None:
        code, lanes = row.code, target.memory.lanes
        lines = self._mixed_lines(source, row * self.stride[0])
        results = [target[row + index] for index in range(self.rows)]
        layout = layout_for(target.depth // lanes, self.kernel[1], self.stride[1])
        with (
            code.loop(target.depth, layout.vectors * lanes) as channel,
            code.loop(target.columns, layout.columns) as column,
        ):
            patch = Patch(source, target, self.stride[1], layout, column, channel)
            shared = self._shared_products(patch, lines)
            for index, result in enumerate(results):
                sums = self._share(patch, shared, index) if shared else patch.filled(self._bias)
                for line, product in zip(lines, self._products, strict=True):
                    if product.results == [index]:
                        sums = patch.plus_product(sums, line, product.weights)
                patch.store(result, [activated(value, self.activations) for value in sums])

    def _mixed_lines(self, source: Rows, top: Value) -> list[Pointer]:
        """Give each product's line. One that is a plain row of the source is not copied."""
        memory, lines = source.memory, [source[top + line] for line in range(self.window)]
        mixes = [product.mix for product in self._products]
        mixed = [
            lines[mix.argmax()] if np.count_nonzero(mix) == 1 else memory.reserve(source.pitch)
            for mix in mixes
        ]
        if self.rows > 1:
            with top.code.loop(source.columns * source.depth, memory.lanes) as place:
                values = [(line + place).load(memory.lanes) for line in lines]
                for mix, line in zip(mixes, mixed, strict=True):
                    if line not in lines:
                        (line + place).store(_weighted_sum(mix.tolist(), values))
        return mixed

    def _shared_products(self, patch: Patch, lines: Sequence[Pointer]) -> dict[int, list[Pointer]]:
        """Set aside the products that both rows need: LLVM is slow to spill them by itself."""
        memory, shared = patch.target.memory, dict[int, list[Pointer]]()
        for number, product in enumerate(self._products):
            if len(product.results) > 1:
                # Both rows take the first of them whole, so it can carry the bias.
                start = patch.zeros() if shared else patch.filled(self._bias)
                sums = patch.plus_product(start, lines[number], product.weights)
                shared[number] = [memory.set_aside(value) for value in sums]
        return shared

    def _share(self, patch: Patch, shared: dict[int, list[Pointer]], result: int) -> list[Value]:
        lanes = patch.target.memory.lanes
        factors = [self._products[number].shares[result] for number in shared]
        return [
            _weighted_sum(factors, [place.load(lanes) for place in places])
            for places in zip(*shared.values(), strict=True)
        ]


def _weighted_sum(factors: Sequence[float], values: Sequence[Value]) -> Value:
    """LLVM drops a factor of 1, and subtracts for one of -1."""
    terms = sorted(zip(factors, values, strict=True), key=lambda term: term[0] != 1)
    (factor, value), *others = (term for term in terms if term[0])
    total = value * factor
    for factor, value in others:
        total = total + value * factor if abs(factor) == 1 else total.plus_product(value, factor)
    return total
