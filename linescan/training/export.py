"""Convert between torch networks and model files."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from linescan.core.spec import ModelSpec
from linescan.inference.graph.layers import (
    Activation,
    Affine,
    Convolution,
    Layer,
    Pair,
    Pooling,
    Weights,
)
from linescan.inference.graph.rewrites import fold_scaling
from linescan.inference.graph.write_chain import tile_network
from linescan.inference.model import Model, make_model

ACTIVATIONS: dict[type[nn.Module], str] = {nn.ReLU: "Relu", nn.Tanh: "Tanh", nn.Sigmoid: "Sigmoid"}
POOLINGS: dict[type[nn.Module], str] = {nn.MaxPool2d: "MaxPool", nn.AvgPool2d: "AveragePool"}


class Standardise(nn.Module):
    """A network's first layer, which takes levels from 0 to 255."""

    def __init__(self, mean: float = 128, deviation: float = 32) -> None:
        super().__init__()
        self.mean, self.deviation = mean, deviation

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return (pixels - self.mean) / self.deviation


def export(network: nn.Sequential, spec: ModelSpec) -> Model:
    """Make a model of an unpadded, fully convolutional network that maps a tile to 1x1 logits."""
    return model_of(layers_of(network), spec)


def model_of(layers: Sequence[Layer], spec: ModelSpec) -> Model:
    return make_model(tile_network(fold_scaling(layers), len(spec.channels), spec.tile), spec)


def layers_of(modules: Iterable[nn.Module]) -> list[Layer]:
    idle = nn.Identity | nn.Dropout | nn.Dropout2d
    return [_layer(module) for module in modules if not isinstance(module, idle)]


def _layer(module: nn.Module) -> Layer:
    match module:
        case Standardise(mean=mean, deviation=deviation):
            return Affine(np.array([1 / deviation]), np.array([-mean / deviation]))
        case nn.Conv2d(padding=(0, 0), dilation=(1, 1)):
            bias = np.zeros(module.out_channels) if module.bias is None else _array(module.bias)
            return Convolution(_array(module.weight), bias, _pair(module.stride), module.groups)
        case nn.BatchNorm2d(running_mean=torch.Tensor() as mean, running_var=torch.Tensor() as var):
            scale = _array(module.weight) / np.sqrt(_array(var) + module.eps)
            return Affine(scale, _array(module.bias) - _array(mean) * scale)
        case nn.MaxPool2d(padding=0) | nn.AvgPool2d(padding=0):
            return Pooling(POOLINGS[type(module)], _pair(module.kernel_size), _pair(module.stride))
    return Activation(ACTIVATIONS[type(module)])


def _array(tensor: torch.Tensor) -> Weights:
    return tensor.detach().cpu().double().numpy()


def _pair(value: Any) -> Pair:
    lines, columns = np.broadcast_to(value, 2).tolist()
    return lines, columns
