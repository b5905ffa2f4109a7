"""A network as a straight chain of unpadded layers: the form that the rewrites understand."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

type Weights = NDArray[np.float64]
type Pair = tuple[int, int]

# Operators that never fall as their input rises, so that a maximum can be taken first.
MONOTONE = frozenset({"Relu", "Tanh", "Sigmoid", "Softplus", "Sqrt", "Log", "Exp"})
ELEMENTWISE = MONOTONE | {"LeakyRelu", "Elu", "HardSwish", "HardSigmoid", "Abs", "Square"}


@dataclass(frozen=True)
class Convolution:
    weights: Weights  # [outputs, inputs / groups, lines, columns]
    bias: Weights
    stride: Pair = (1, 1)
    groups: int = 1

    @property
    def kernel(self) -> Pair:
        return self.weights.shape[2], self.weights.shape[3]


@dataclass(frozen=True)
class Pooling:
    operator: str  # MaxPool or AveragePool
    kernel: Pair
    stride: Pair


@dataclass(frozen=True)
class Activation:
    operator: str
    attributes: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Affine:
    """Multiplies, then adds; by one value, or by one for each channel."""

    scale: Weights
    shift: Weights


type Layer = Convolution | Pooling | Activation | Affine


def size_after(layer: Layer, size: Pair) -> Pair:
    if isinstance(layer, Activation | Affine):
        return size
    lines, columns = (
        (extent - kernel) // stride + 1
        for extent, kernel, stride in zip(size, layer.kernel, layer.stride, strict=True)
    )
    return lines, columns
