"""Split a convolution into products, each of which filters one row across its columns.

Plainly, a row of results takes a product for each of its k rows of taps. Winograd's way makes two
rows from k + 1 products, by filtering mixes of the input's rows and sharing the answers out.
Neither result touches a row outside its own field, so its rounding depends only on that field,
and on whether it is the first or the second of its pair.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from linescan.inference.graph.layers import Convolution, Weights

# Where the polynomials are evaluated, besides at infinity. More would cost too much precision.
POINTS = (0, 1, -1, 2, -0.5)


class Product(NamedTuple):
    mix: Weights  # A factor for each row of the input that the results need.
    weights: Weights  # [outputs, inputs, columns]
    shares: tuple[float, ...]  # A factor for each row of results.

    @property
    def results(self) -> list[int]:
        return [row for row, share in enumerate(self.shares) if share]


def products_of(layer: Convolution) -> list[Product]:
    lines, stride = layer.kernel[0], layer.stride[0]
    if stride < lines <= len(POINTS) * stride:
        return list(_paired(layer.weights, stride))
    return [Product(mix, layer.weights[:, :, line], (1,)) for line, mix in enumerate(np.eye(lines))]


def _paired(weights: Weights, stride: int) -> Iterator[Product]:
    """The rows that lie a stride apart are a convolution of their own."""
    lines = weights.shape[2]
    for phase in range(stride):
        for product in _winograd(weights[:, :, phase::stride]):
            mix = np.zeros(lines + stride)
            mix[phase::stride] = product.mix
            yield product._replace(mix=mix)


def _winograd(weights: Weights) -> Iterator[Product]:
    taps = weights.shape[2]
    points = np.array(POINTS[:taps], np.float64)
    for point in points:
        others = points[points != point]
        powers = point ** np.arange(taps) / np.prod(point - others)
        mix = np.append(polyfromroots(others), 0)
        yield Product(mix, np.tensordot(weights, powers, (2, 0)), (1, point))
    yield Product(np.asarray(polyfromroots(points), np.float64), weights[:, :, -1], (0, 1))
