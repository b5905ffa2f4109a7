"""A strided network whose features are pooled over the tile, so a defect may lie anywhere in it."""

from dataclasses import replace

import torch
from msgspec import structs
from torch import nn
from torch.nn.utils import parametrize

from linescan.core.errors import ModelError
from linescan.core.spec import ModelSpec
from linescan.inference.graph.layers import Convolution, Pooling
from linescan.inference.graph.read_chain import NotAChainError, read_chain
from linescan.inference.graph.write_chain import tile_network
from linescan.inference.model import Model
from linescan.training.networks import Layers, field_of, network_from, step_of, strided_network

BRIGHTNESS_SHARE = 0.1


class MostlyContrast(nn.Module):
    """Makes filters slow to learn brightness, which varies far more than faint texture does."""

    def forward(self, weights: torch.Tensor) -> torch.Tensor:
        return weights - (1 - BRIGHTNESS_SHARE) * weights.mean(dim=(2, 3), keepdim=True)


def pooled_network(spec: ModelSpec, layers: Layers, start: Model | None = None) -> nn.Sequential:
    """Pool before the last layer if that is 1x1, so that it can weigh all parts of the tile."""
    if start:
        network = network_from(start, spec.classes)
    else:
        network = strided_network(len(spec.channels), len(spec.classes), layers)
        parametrize.register_parametrization(network[1], "weight", MostlyContrast())
    *hidden, head = (index for index, item in enumerate(network) if isinstance(item, nn.Conv2d))
    side = (spec.tile - field_of(layers)) // step_of(layers) + 1
    is_last_pointwise = len(layers) > 1 and layers[-1][1:] == (1, 1)
    return network.insert(hidden[-1] if is_last_pointwise else head, nn.MaxPool2d(side))


def without_pooling(model: Model) -> Model:
    """The model as a plain chain of convolutions, for its weights. It is not fit to score with."""
    spec = model.spec
    try:
        chain = read_chain(model.network, spec.tile)
    except NotAChainError as reason:
        raise ModelError(f"cannot train on from {spec.name}: {reason}") from reason
    kept = [layer for layer in chain if not isinstance(layer, Pooling)]
    if len(chain) - len(kept) != 1:
        return model
    convolutions = (layer for layer in kept if isinstance(layer, Convolution))
    field = field_of(tuple((len(x.bias), x.kernel[0], x.stride[0]) for x in convolutions))
    network = tile_network(kept, len(spec.channels), field)
    return replace(model, network=network, spec=structs.replace(spec, tile=field, stride=1))
