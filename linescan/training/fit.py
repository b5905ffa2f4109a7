"""The optimisation loop that the training methods share."""

from collections.abc import Callable

import torch
from torch import nn

from linescan.training.cores import free_threads
from linescan.training.progress import progress


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(
    network: nn.Module,
    loss_at: Callable[[int], torch.Tensor],
    steps: int,
    *,
    learning_rate: float,
    weight_decay: float = 0.02,
    title: str = "Training",
) -> None:
    """Minimise `loss_at(step)` with AdamW on one cycle. The network is left ready to score."""
    weights = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    others = [parameter for parameter in network.parameters() if parameter.ndim == 1]
    groups: list[dict[str, object]] = [{"params": weights}, {"params": others, "weight_decay": 0}]
    optimiser = torch.optim.AdamW(
        groups,
        weight_decay=weight_decay,
        fused=True,
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, learning_rate, total_steps=steps)
    with free_threads() as threads:
        for step in progress(range(steps), title):
            threads.adjust()
            network.train()  # Mining for hard examples may have switched it.
            optimiser.zero_grad()
            torch.autograd.backward(loss_at(step))
            optimiser.step()
            schedule.step()
    network.eval()
