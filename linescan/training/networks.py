"""Small strided networks, described by a recipe's list of layers."""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
from msgspec import Meta
from torch import nn

from linescan.core.errors import ModelError
from linescan.inference.graph.layers import Activation, Convolution
from linescan.inference.graph.read_chain import NotAChainError, read_chain
from linescan.inference.model import Model
from linescan.training.export import Standardise

UNKNOWN_LOGIT = -8.0  # Of a class that is new to a network, until it learns.

Count = Annotated[int, Meta(ge=1, le=1024)]
Layers = tuple[tuple[Count, Count, Count], ...]  # Width, kernel and stride of each.


def strided_network(channels: int, classes: int, layers: Layers) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU for each layer, then 1x1 to the logits."""
    network = nn.Sequential(Standardise())
    for width, kernel, stride in layers:
        network.append(nn.Conv2d(channels, width, kernel, stride, bias=False))
        network.extend([nn.BatchNorm2d(width), nn.ReLU(inplace=True)])
        channels = width
    return network.append(nn.Conv2d(channels, classes, 1))


def field_of(layers: Layers) -> int:
    """The side of the tile that the layers reduce to one pixel."""
    side = 1
    for _, kernel, stride in reversed(layers):
        side = (side - 1) * stride + kernel
    return side


def step_of(layers: Layers) -> int:
    """How far apart the tiles are that one pass over a picture scores."""
    return math.prod(stride for _, _, stride in layers)


def layers_in(model: Model) -> Layers:
    """The layers of a model that `strided_network` made."""
    *hidden, _ = _convolutions(model)
    return tuple((len(layer.bias), layer.kernel[0], layer.stride[0]) for layer in hidden)


def network_from(model: Model, classes: Sequence[str]) -> nn.Sequential:
    """A network to train further, which scores as the model does on the classes that they share.

    It has no batch normalisation, which the model file has folded away, so it wants a lower rate.
    """
    *hidden, head = (_module(layer) for layer in _convolutions(model))
    # Standardising is undone here and redone by the first layer, to give its weights a usual size.
    standardise, first = Standardise(), hidden[0]
    new_head = nn.Conv2d(head.in_channels, len(classes), 1)
    with torch.no_grad():
        _bias(first).add_(first.weight.sum(dim=(1, 2, 3)) * standardise.mean)
        first.weight.mul_(standardise.deviation)
        new_head.weight.zero_()
        _bias(new_head).fill_(UNKNOWN_LOGIT)
        for index, name in enumerate(classes):
            if name in model.spec.classes:
                known = model.spec.classes.index(name)
                new_head.weight[index] = head.weight[known]
                _bias(new_head)[index] = _bias(head)[known]
    body = [module for layer in hidden for module in (layer, nn.ReLU(inplace=True))]
    return nn.Sequential(standardise, *body, new_head)


def _convolutions(model: Model) -> list[Convolution]:
    try:
        chain = read_chain(model.network, model.spec.tile)
    except NotAChainError as reason:
        raise ModelError(f"cannot train on from {model.spec.name}: {reason}") from reason
    convolutions = [layer for layer in chain[::2] if isinstance(layer, Convolution)]
    if (
        len(convolutions) < 2
        or len(chain) != 2 * len(convolutions) - 1
        or any(layer != Activation("Relu") for layer in chain[1::2])
        or any(layer.groups > 1 or len(set(layer.kernel)) > 1 for layer in convolutions)
        or convolutions[-1].kernel != (1, 1)
    ):
        raise ModelError(
            f"cannot train on from {model.spec.name}: it is not a chain of convolutions and ReLUs"
        )
    return convolutions


def _module(layer: Convolution) -> nn.Conv2d:
    width, channels = layer.weights.shape[:2]
    module = nn.Conv2d(channels, width, layer.kernel, layer.stride)
    module.load_state_dict(
        {"weight": torch.tensor(layer.weights), "bias": torch.tensor(layer.bias)}
    )
    return module


def _bias(module: nn.Conv2d) -> torch.Tensor:
    return module.get_parameter("bias")
