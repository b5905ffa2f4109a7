"""A loss that counts as events are counted.

One flagged cell finds a defect, and one flagged cell on sound surface is a false event. So a
defect is judged by its best cell, and sound surface by its worst, as well as by their means.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from linescan.training.methods.supervised.canvas import DEFECT, SOUND, UNNAMED
from linescan.training.methods.supervised.crops import Batch

WORST_CELLS = 3
BESIDE_A_DEFECT = 0.3  # The weight of those cells there: labels often leave part of a defect out.


class Weights(NamedTuple):
    """Of each term, beside 1 for a defect's best cell."""

    extent: float
    false_event: float = 1
    naming: float = 1


def crop_losses(
    logits: Tensor, batch: Batch, clean: int, weights: Weights, margins: list[float]
) -> Tensor:
    """The loss of each crop, where the first `clean` classes are the clean ones."""
    logits = logits.contiguous().flatten(2)
    states, names = torch.as_tensor(batch.truth, device=logits.device).flatten(1, 2).unbind(2)
    subject = torch.as_tensor(batch.subject, device=logits.device).flatten(1)
    named = names != UNNAMED
    # The class is judged among those of its own kind, so naming and flagging are learned apart.
    among_kind = torch.cat([logits[:, :clean].log_softmax(1), logits[:, clean:].log_softmax(1)], 1)
    misnamed = -among_kind.gather(1, (names * named).long()[:, None])[:, 0]
    if not clean:
        return _mean(misnamed, named)
    alarm = logits[:, clean:].logsumexp(1) - logits[:, :clean].logsumexp(1)
    sound, defect = states == SOUND, states == DEFECT
    false, missed = softplus(alarm) * sound, softplus(alarm.new_tensor(margins)[:, None] - alarm)
    worst = false.topk(min(WORST_CELLS, false.shape[1])).values.mean(1)
    best = missed.masked_fill(~subject, torch.inf).amin(1).nan_to_num(torch.nan, 0)
    extent = _mean(missed, defect) + _mean(false, sound)
    # Where a cell may be either, its class counts as far as it is flagged.
    flagged = torch.where(defect, 1, alarm.detach().sigmoid()) * (named & ~sound)
    naming = _mean(misnamed, flagged) + _mean(misnamed, sound & (names > 0))
    worst = worst * torch.where(subject.any(1), BESIDE_A_DEFECT, 1)
    return best + weights.false_event * worst + weights.extent * extent + weights.naming * naming


def _mean(values: Tensor, cells: Tensor) -> Tensor:
    """Over each crop, so that a large label does not outweigh a small one."""
    return (values * cells).sum(1) / cells.sum(1).clamp(min=1)
