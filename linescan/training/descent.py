"""Stochastic gradient descent by epochs, as both papers train.

An epoch depends on its number and on `state` alone, so an interrupted run can go on exactly.
"""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import torch
from msgspec import Meta
from numpy.typing import NDArray
from torch import nn

from linescan.core.errors import ModelError
from linescan.core.frame import Bytes, Scores
from linescan.training.cores import Threads
from linescan.training.fit import training_device

Count = Annotated[int, Meta(ge=1)]
Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Activation = Literal["identity", "sigmoid", "tanh", "relu"]
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

UNITS: dict[Activation, type[nn.Module]] = {
    "identity": nn.Identity,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
}
SCORING_BATCH = 100


class Schedule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The part that both papers' recipes share. Each sets its own defaults."""

    seed: Natural = 0
    epochs: Count
    batch: Count
    learning_rate: Positive
    halve_every: Natural = 0  # Epochs; 0 keeps the rate constant.
    momentum: Share = 0
    weight_decay: Share = 0


class DivergedError(ModelError):
    """The loss is no longer a number."""


class Descent:
    def __init__(
        self, network: nn.Sequential, schedule: Schedule, loss: Loss = nn.functional.cross_entropy
    ) -> None:
        self._device = training_device()
        self.network = network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.schedule, self._loss, self._threads = schedule, loss, Threads()
        self._optimiser = torch.optim.SGD(
            network.parameters(),
            schedule.learning_rate,
            schedule.momentum,
            weight_decay=schedule.weight_decay,
            fused=True,
        )

    def run_epoch(self, epoch: int, tiles: Bytes, targets: NDArray[Any]) -> float:
        """Learn from every tile once. Give the share judged wrongly on the way."""
        schedule = self.schedule
        halvings = epoch // schedule.halve_every if schedule.halve_every else 0
        self._optimiser.param_groups[0]["lr"] = schedule.learning_rate / 2**halvings
        order = np.random.default_rng([schedule.seed, epoch]).permutation(len(tiles))
        wrong = 0
        # A last batch of a very few tiles would end the epoch with a wild step.
        if (
            len(order) > schedule.batch
            and (left := len(order) % schedule.batch) < schedule.batch / 10
        ):
            order = order[: len(order) - left]
        for start in range(0, len(order), schedule.batch):
            self._threads.adjust()
            chosen = order[start : start + schedule.batch]
            truth = torch.as_tensor(targets[chosen], dtype=torch.int64, device=self._device)
            logits = self._logits(tiles[chosen])
            loss = self._loss(logits, truth)
            if not math.isfinite(loss.item()):
                raise DivergedError(f"training diverged in epoch {epoch + 1}; lower learning_rate")
            self._optimiser.zero_grad()
            torch.autograd.backward(loss)
            self._optimiser.step()
            wrong += int((logits.argmax(dim=1) != truth).sum())
        return wrong / len(order)

    @torch.no_grad()
    def logits(self, tiles: NDArray[Any]) -> Scores:
        """Score [tiles, channels, lines, columns], of levels from 0 to 255."""
        starts = range(0, len(tiles), SCORING_BATCH)
        batches = [self._logits(tiles[start : start + SCORING_BATCH]) for start in starts]
        return torch.cat(batches).cpu().numpy()

    def state(self) -> dict[str, NDArray[np.float32]]:
        tensors = {}
        for name, weights in self.network.named_parameters():
            tensors[name] = weights
            tensors[f"{name}.speed"] = self._optimiser.state[weights].get("momentum_buffer")
        return {
            name: tensor.numpy(force=True).copy()
            for name, tensor in tensors.items()
            if tensor is not None
        }

    @torch.no_grad()
    def restore(self, state: Mapping[str, NDArray[np.float32]]) -> None:
        for name, weights in self.network.named_parameters():
            weights.copy_(torch.from_numpy(state[name]))
            if (speed := state.get(f"{name}.speed")) is not None:
                # The fused step needs it laid out in memory as the weights are.
                buffer = torch.empty_like(weights).copy_(torch.from_numpy(speed))
                self._optimiser.state[weights]["momentum_buffer"] = buffer

    def _logits(self, tiles: NDArray[Any]) -> torch.Tensor:
        logits: torch.Tensor = self.network(torch.from_numpy(tiles).to(self._device, torch.float32))
        return logits.flatten(1)
