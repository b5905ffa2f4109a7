"""Go on from an earlier model, without the pictures that it learned from."""

import copy
from collections.abc import Sequence

import cv2
import numpy as np
import onnx
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from onnx import numpy_helper
from torch import Tensor, nn

from linescan.core.frame import Bytes
from linescan.inference.backends.gpu.cuda import constants_of, torch_network
from linescan.inference.graph.int8 import in_float32
from linescan.inference.model import Model
from linescan.training.fit import training_device
from linescan.training.networks import UNKNOWN_LOGIT
from linescan.training.quantise import BACKBONE


class EarlierVerifier(nn.Module):
    """A model's verifier, whose head can learn. Its backbone is in 8 bits, and stays as it is."""

    def __init__(self, model: Model, classes: Sequence[str]) -> None:
        super().__init__()
        assert model.verifier
        self._stored = copy.deepcopy(model.verifier.network)
        self._stored.graph.output[0].type.tensor_type.ClearField("shape")
        del self._stored.graph.value_info[:]
        self._plain = plain = in_float32(self._stored)
        self._constants = constants_of(plain, training_device())
        head = [x for x in plain.graph.node if x.op_type == "Conv" and BACKBONE not in x.name]
        rows = [model.spec.classes.index(x) if x in model.spec.classes else -1 for x in classes]
        for name, unknown in zip(head[-1].input[1:], (0, UNKNOWN_LOGIT), strict=True):
            known = self._constants[name]
            self._constants[name] = torch.cat([known, torch.full_like(known[:1], unknown)])[rows]
        self._names = [name for node in head for name in node.input[1:]]
        self.weights = nn.ParameterList(self._constants[name] for name in self._names)

    def forward(self, pixels: Tensor) -> Tensor:
        constants = self._constants | dict(zip(self._names, self.weights, strict=True))
        return torch_network(self._plain, training_device(), constants)(pixels)

    def graph(self) -> onnx.ModelProto:
        learned = dict(zip(self._names, self.weights, strict=True))
        for tensor in self._stored.graph.initializer:
            if tensor.name in learned:
                values = learned[tensor.name].numpy(force=True)
                tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
        return self._stored


class Rehearsal:
    """Holds a network to what it said at first, of crops with made-up marks."""

    def __init__(self, network: nn.Module, rng: Generator) -> None:
        self._network, self._first, self._rng = network, copy.deepcopy(network).eval(), rng

    def loss(self, crops: Bytes) -> Tensor:
        marked = np.stack([self._marked(crop) for crop in crops])
        pixels = torch.as_tensor(marked, device=training_device()).permute(0, 3, 1, 2).float()
        with torch.no_grad():
            first = self._first(pixels)
        now = self._network(pixels)
        # Differences of logits count even where both are sure, which is where thresholds lie.
        change = (now - now.mean(1, keepdim=True)) - (first - first.mean(1, keepdim=True))
        return nn.functional.smooth_l1_loss(change, torch.zeros_like(change))

    def _marked(self, crop: Bytes) -> Bytes:
        """Spots, streaks or a texture all over; on this surface, or on a plain one."""
        rng = self._rng
        surface = crop if rng.random() < 0.5 else np.full(crop.shape, rng.uniform(40, 230))
        shapes = self._field(crop, 2 ** rng.uniform(1, 5.5, 2))
        cover = np.clip(3 * (shapes - rng.uniform(-1, 2)), 0, 1)
        grain, texture = (
            2 ** rng.uniform(-7, -3) * self._field(crop, 2 ** rng.uniform(0, most, 2))
            for most in (0.5, 2.5)
        )
        contrast = 2 ** rng.uniform(-4, -1) * rng.standard_normal(crop.shape[2]) + texture
        return np.asarray(np.clip(surface * (1 + grain + cover * contrast), 0, 255), np.uint8)

    def _field(self, crop: Bytes, spacing: NDArray[np.float64]) -> NDArray[np.float64]:
        knots = self._rng.standard_normal((np.array(crop.shape[:2]) / spacing + 2).astype(int))
        field = cv2.resize(knots, crop.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        return np.asarray(field, np.float64)[:, :, None]
