"""Rewrites that give a tile classifier's scores far faster, on every backend.

Each keeps the scores as they are, up to rounding, because no layer pads its input.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from linescan.inference.graph.layers import (
    MONOTONE,
    Activation,
    Affine,
    Convolution,
    Layer,
    Pooling,
    size_after,
)
from linescan.inference.graph.read_chain import NotAChainError

type Rule = Callable[[Layer, Layer], list[Layer] | None]


def fold_scaling(layers: Sequence[Layer]) -> list[Layer]:
    """Fold input scaling and batch normalisation into the convolutions beside them."""
    return _rewrite(layers, [_fold_affine])


def dense_form(layers: Sequence[Layer], tile: int, stride: int) -> list[Layer]:
    """Give the layers that score every tile of a block at once, `stride` pixels apart."""
    dense = _rewrite(layers, [_fold_affine, _pool_first, _fold_convolutions])
    size, step = (tile, tile), (1, 1)
    for index, layer in enumerate(dense):
        if isinstance(layer, Activation | Affine):
            continue
        size = size_after(layer, size)
        if size == (1, 1):
            # From here on each output is one tile's, so this layer chooses which tiles.
            if stride % step[0] or stride % step[1]:
                raise NotAChainError(f"its layers step by {max(step)}, and its tiles by {stride}")
            dense[index] = replace(layer, stride=(stride // step[0], stride // step[1]))
            step = (stride, stride)
        else:
            step = (step[0] * layer.stride[0], step[1] * layer.stride[1])
    return dense


def _rewrite(layers: Sequence[Layer], rules: list[Rule]) -> list[Layer]:
    """Apply rules to neighbouring layers until none applies."""
    for rule in rules:
        for index in range(len(layers) - 1):
            if (better := rule(layers[index], layers[index + 1])) is not None:
                return _rewrite([*layers[:index], *better, *layers[index + 2 :]], rules)
    return list(layers)


def _fold_affine(first: Layer, second: Layer) -> list[Layer] | None:
    match first, second:
        case Affine(scale, shift), Affine() as then:
            return [Affine(scale * then.scale, shift * then.scale + then.shift)]
        case Convolution(weights, bias) as convolution, Affine(scale, shift):
            scaled = weights * scale.reshape(-1, 1, 1, 1)
            return [replace(convolution, weights=scaled, bias=bias * scale + shift)]
        case Affine(scale, shift), Convolution(weights, bias, groups=1) as convolution:
            scaled = weights * scale.reshape(-1, 1, 1)
            shifted = bias + (weights * shift.reshape(-1, 1, 1)).sum(axis=(1, 2, 3))
            return [replace(convolution, weights=scaled, bias=shifted)]
    return None


def _pool_first(first: Layer, second: Layer) -> list[Layer] | None:
    match first, second:
        case Activation(operator), Pooling("MaxPool") if operator in MONOTONE - {"Relu"}:
            # A ReLU stays, since runtimes fuse it into the convolution before it for nothing.
            return [second, first]
    return None


def _fold_convolutions(first: Layer, second: Layer) -> list[Layer] | None:
    if not (isinstance(first, Convolution) and isinstance(second, Convolution)):
        return None
    if first.stride != (1, 1) or first.groups != 1 or second.groups != 1:
        return None
    lines, columns = first.kernel
    kernel = (lines + second.kernel[0] - 1, columns + second.kernel[1] - 1)
    weights = np.zeros((len(second.weights), first.weights.shape[1], *kernel))
    if weights.size > first.weights.size + second.weights.size:
        return None
    for line, column in np.ndindex(second.kernel):
        product = np.tensordot(second.weights[:, :, line, column], first.weights, 1)
        weights[:, :, line : line + lines, column : column + columns] += product
    bias = second.bias + second.weights.sum(axis=(2, 3)) @ first.bias
    return [Convolution(weights, bias, second.stride)]
