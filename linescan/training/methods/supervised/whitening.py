"""Let the first layer learn as if its input were white.

Brightness and streaks vary far more than the detail that shows a defect, and would drown its
gradient. Only the path to the weights changes: the trained layer is a plain convolution.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.utils import parametrize


class _Whitened(nn.Module):
    matrix: torch.Tensor

    def __init__(self, matrix: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("matrix", matrix)

    def forward(self, weights: torch.Tensor) -> torch.Tensor:
        return (weights.flatten(1) @ self.matrix).reshape(weights.shape)


@contextmanager
def whitened(layer: nn.Conv2d, samples: torch.Tensor) -> Iterator[None]:
    """`samples` are inputs to the layer, which batch normalisation must follow."""
    side = layer.kernel_size[0]
    patches = nn.functional.unfold(samples, side, stride=side).transpose(0, 1).flatten(1)
    variances, directions = torch.linalg.eigh(patches.double().cov().reshape(len(patches), -1))
    # Directions weaker than the median hold mostly noise, which is not to be amplified.
    floor = variances.median().clamp(min=1e-4)
    matrix = directions * (floor / (variances + floor)).sqrt() @ directions.T
    parametrize.register_parametrization(layer, "weight", _Whitened(matrix.float()))
    yield
    parametrize.remove_parametrizations(layer, "weight")
