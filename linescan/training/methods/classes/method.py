"""Train the network, and set its threshold on clean pictures that it did not learn from."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from linescan.core.errors import InputError
from linescan.core.spec import ModelSpec
from linescan.inference.model import Model
from linescan.pipeline.tiles.preprocess import planes_of
from linescan.training.example import Example
from linescan.training.export import export
from linescan.training.fit import fit, training_device
from linescan.training.fit_detector import fit_detector
from linescan.training.methods.classes.design import design
from linescan.training.methods.classes.network import pooled_network, without_pooling
from linescan.training.methods.classes.recipe import Recipe
from linescan.training.methods.classes.regions import Regions
from linescan.training.methods.classes.tiles import Tiles
from linescan.training.scoring import candidates, choose_threshold
from linescan.training.splits import folds

STEPS_PER_PICTURE, FEWEST_STEPS, MOST_STEPS = 4, 2000, 4000
FURTHER_RATE = 0.1  # Of the learning rate, for a network that has already learned.
PAUSES = 10  # To see what is still hard.
PARTS = 4  # One part of the clean pictures is kept back, to set the threshold on.
SUSPECT_THRESHOLD = 0.99
# A named defect must beat the clean class by this much, in logits, to clear a strict threshold.
MARGIN = 1.5

log = logging.getLogger(__name__)


def train(examples: Sequence[Example], recipe: Recipe, start: Model | None = None) -> Model:
    spec, layers = design(examples, recipe, start)
    log.info(
        "Learning at scale %d, from %d px tiles %d px apart, with layers of %s channels",
        *(spec.scale, spec.tile, spec.stride, ", ".join(str(width) for width, _, _ in layers)),
    )
    if not spec.clean:
        log.warning(
            "No picture is clean, so the model can name a defect but cannot tell whether there is "
            "one: it will flag all that it sees. Add a folder `clean` to inspect with it"
        )
    kept_back = _kept_back(examples, recipe) if spec.clean and not recipe.threshold else set()
    taught = [_in_channels(example, spec) for example in examples if example not in kept_back]
    torch.manual_seed(recipe.seed)
    network = pooled_network(spec, layers, start and without_pooling(start))
    _teach(network, taught, spec, recipe, recipe.learning_rate * (FURTHER_RATE if start else 1))
    model = export(network, spec)
    threshold = recipe.threshold or _threshold(model, list(kept_back), recipe)
    return model.with_spec(
        threshold=threshold,
        join_threshold=min(spec.extent_threshold, threshold),
        detector=fit_detector(examples, spec),
    )


def _in_channels(example: Example, spec: ModelSpec) -> Example:
    """The model that training starts from may take other channels than the pictures have."""
    if example.channels == spec.channels:
        return example
    planes = planes_of(example.frame, spec.channels)
    if planes.keys() != set(spec.channels):
        raise InputError(f"{example.name} lacks one of the channels {', '.join(spec.channels)}")
    return replace(example, pixels=np.dstack([planes[name] for name in spec.channels]))


def _teach(
    network: nn.Sequential,
    examples: Sequence[Example],
    spec: ModelSpec,
    recipe: Recipe,
    rate: float,
) -> None:
    rng, device = np.random.default_rng(recipe.seed), training_device()
    regions = Regions(examples, spec, recipe.clean_outside_boxes, rng)
    tiles = Tiles(spec, recipe, rng)
    steps = recipe.steps or min(max(STEPS_PER_PICTURE * len(examples), FEWEST_STEPS), MOST_STEPS)
    pauses = {steps * turn // PAUSES for turn in range(1, PAUSES)}
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def loss_at(step: int) -> torch.Tensor:
        if step in pauses:
            if spec.clean:
                regions.search(export(network, spec))
            regions.balance()
        drawn = regions.draw(recipe.batch)
        pixels, right = (torch.from_numpy(array).to(device) for array in tiles.batch(drawn))
        logits = network(pixels.permute(0, 3, 1, 2).float()).flatten(1)
        losses = _losses(logits, right, MARGIN if spec.clean else 0)
        for region, loss in zip(drawn, losses.tolist(), strict=False):
            region.note(1 - math.exp(-loss))
        return losses.mean()

    fit(network, loss_at, steps, learning_rate=rate, weight_decay=0.05)


def _losses(logits: torch.Tensor, right: torch.Tensor, margin: float) -> torch.Tensor:
    """Cross-entropy for tiles that may have several right answers. The clean class is the first."""
    named = ~right[:, 0] & (right.sum(dim=1) == 1)
    logits = torch.cat([logits[:, :1] + margin * named[:, None], logits[:, 1:]], dim=1)
    return -logits.log_softmax(dim=1).masked_fill(~right, -torch.inf).logsumexp(dim=1)


def _kept_back(examples: Sequence[Example], recipe: Recipe) -> set[Example]:
    defective = {example.source for example in examples if not example.is_clean}
    clean = [example for example in examples if example.source not in defective]
    if len({example.source for example in clean}) < PARTS:
        log.warning("Too few clean pictures to keep any back, so the threshold is a guess")
        return set()
    return set(folds(clean, PARTS, recipe.seed)[0][1])


def _threshold(model: Model, kept_back: Sequence[Example], recipe: Recipe) -> float:
    if not kept_back:
        return model.spec.threshold
    results = candidates(model, kept_back)
    by_area = recipe.false_per_megapixel
    threshold = choose_threshold(results, by_area, recipe.false_alarms if by_area is None else None)
    log.info(
        "Threshold %.4f, set on %d clean pictures that were kept back", threshold, len(results)
    )
    if threshold > SUSPECT_THRESHOLD:
        worst = max(results, key=lambda result: max((x.score for x in result.events), default=0))
        log.warning("That is high, and may miss defects. Is %s really clean?", worst.example.name)
    return threshold
