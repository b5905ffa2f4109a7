"""The method of Soukup and Huber-Mörk, "Convolutional Neural Networks for Steel Surface Defect
Detection from Photometric Stereo Images" (2014)."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import torch
from msgspec import Meta
from numpy.random import Generator
from numpy.typing import NDArray
from torch import nn

from linescan.acquire.simulator import MM_PER_PIXEL, simulate_rail
from linescan.core.errors import InputError, ModelError
from linescan.core.frame import Bytes
from linescan.core.spec import ModelSpec, Normalisation
from linescan.inference.model import Model
from linescan.inference.scorer import Scorer
from linescan.offline.picture import defects_in
from linescan.pipeline.tiles.preprocess import normalise
from linescan.training.autoencoder import Autoencoder, patches_of
from linescan.training.descent import UNITS, Activation, Count, Descent, Natural, Positive, Schedule
from linescan.training.example import Example
from linescan.training.export import Standardise, export
from linescan.training.fit_detector import fit_detector
from linescan.training.patches import Patches, balanced_patches, hard_negatives, middle
from linescan.training.progress import progress
from linescan.training.scoring import HIGHEST_THRESHOLD, candidates, choose_threshold
from linescan.training.simulated import example_of
from linescan.training.splits import folds
from linescan.training.thin_plate import warp

TILE, STRIDE = 16, 4
PARTS = 4  # One part of the pictures is kept back, to set the threshold on.
STRIP_LINES, STRIP_WIDTH = 2048, 320  # Of the clean rail that a threshold may be set on.
FIRST_CLEAN_SEED = 10_000_000  # Far from the seeds of any strip that is trained on.


Budget = Annotated[float, Meta(ge=0, le=1e9)]


class Recipe(Schedule, frozen=True, kw_only=True, tag_field="method", tag="rail-paper"):
    """The defaults are the paper's, except where a comment says otherwise."""

    name: str = "rail16"
    patches: Annotated[int, Meta(ge=10)] = 2532
    activation: Activation = "tanh"
    epochs: Count = 150
    batch: Count = 75
    # The paper's rate of 10 suits sigmoid units with the squared loss. It names no loss.
    loss: Literal["cross-entropy", "squared"] = "cross-entropy"
    learning_rate: Positive = 0.1

    pretrain: bool = True
    pretrain_iterations: Count = 5000
    pretrain_patches: Natural = 0  # For each layer; 0 takes them all.
    augmentation: Count = 3  # Times the data: each patch, and warps of it.
    warp_points: Count = 4  # The paper gives neither of these two.
    warp_pixels: Positive = 1.5

    # The rest is not in the paper, and makes a detector of its classifier.
    mining_rounds: Natural = 0  # Pauses in training, to add the clean tiles that score highest.
    normalisation: Normalisation = "none"
    clean_class: str = "clean"
    false_per_megapixel: Budget | None = None  # None takes the best F1.
    simulated_km: Budget = 0  # If any, the threshold is set on this much clean rail instead,
    false_per_km: Budget = 100  # to raise this many events.


def train(examples: Sequence[Example], recipe: Recipe, start: Model | None = None) -> Model:
    if start is not None:
        raise ModelError("the rail paper's method starts from auto-encoders, not from a model")
    spec = spec_for(examples, recipe)
    rng = np.random.default_rng(recipe.seed)
    if recipe.simulated_km and spec.channels != ("red", "blue"):
        raise InputError("simulated_km needs red and blue pictures, like the simulator's")
    taught, kept_back = (
        (examples, []) if recipe.simulated_km else folds(examples, PARTS, recipe.seed)[0]
    )
    patches = balanced_patches(taught, spec, recipe.patches, rng)
    if patches.defective.all() or not patches.defective.any():
        raise InputError("the rail paper's method needs more pictures of defects in sound surface")
    tiles, targets = augmented(patches, recipe, rng)
    descent = initial_descent(patches, recipe)
    pauses = np.linspace(0, recipe.epochs, recipe.mining_rounds + 2)[1:-1].astype(int)
    for epoch in progress(range(recipe.epochs), "Training"):
        if epoch in pauses:
            hard = hard_negatives(export(descent.network, spec), taught, recipe.patches // 8)
            if len(hard):
                more, clean = augmented(hard, recipe, rng)
                tiles, targets = np.concatenate([tiles, more]), np.concatenate([targets, clean])
        descent.run_epoch(epoch, tiles, targets)
    model = export(descent.network, spec)
    if kept_back:
        threshold = choose_threshold(candidates(model, kept_back), recipe.false_per_megapixel)
    else:
        scores = false_scores(model, recipe.simulated_km, FIRST_CLEAN_SEED)
        excess = scores[int(recipe.false_per_km * recipe.simulated_km) :]
        threshold = min(math.nextafter(max(excess, default=0.5), 1), HIGHEST_THRESHOLD)
    return model.with_spec(threshold=threshold, detector=fit_detector(examples, spec))


def spec_for(examples: Sequence[Example], recipe: Recipe) -> ModelSpec:
    """The network tells defects from sound surface, and not one kind from another."""
    names = {label.name for example in examples for label in example.labels}
    if not names:
        raise InputError("the rail paper's method needs defects that are marked by boxes or masks")
    defect = names.pop() if len(names) == 1 else "defect"
    if defect == recipe.clean_class:
        raise InputError(f"{defect} names both the clean class and a defect")
    return ModelSpec(
        name=recipe.name,
        classes=(recipe.clean_class, defect),
        clean=(recipe.clean_class,),
        channels=examples[0].channels,
        tile=TILE,
        stride=STRIDE,
        normalisation=recipe.normalisation,
        join_threshold=0.5,
    )


def false_scores(model: Model, km: float, first_seed: int) -> list[float]:
    """The scores of all events on simulated rail with confusers and no cavity, highest first."""
    strips = math.ceil(km * 1e6 / MM_PER_PIXEL / STRIP_LINES)
    scores = []
    with Scorer(model.with_spec(threshold=model.spec.extent_threshold)) as scorer:
        for seed in progress(range(first_seed, first_seed + strips), "Inspecting clean rail"):
            strip = example_of(simulate_rail(seed, STRIP_LINES, STRIP_WIDTH, cavities=0), seed)
            scores += [event.score for event in defects_in(strip.frame, scorer)]
    return sorted(scores, reverse=True)


def augmented(patches: Patches, recipe: Recipe, rng: Generator) -> tuple[Bytes, NDArray[np.bool_]]:
    warped = [
        warp(patch, TILE, recipe.warp_points, recipe.warp_pixels, rng)[None]
        for _ in range(recipe.augmentation - 1)
        for patch in patches.pixels
    ]
    tiles = np.concatenate([middle(patches.pixels, TILE), *warped])
    return normalise(tiles, recipe.normalisation), np.tile(patches.defective, recipe.augmentation)


def initial_descent(patches: Patches, recipe: Recipe) -> Descent:
    """Make the network, and pre-train each convolution on what the layers before it give."""
    torch.manual_seed(recipe.seed)
    tiles = normalise(middle(patches.pixels, TILE), recipe.normalisation)
    unit = UNITS[recipe.activation]
    network = nn.Sequential(
        Standardise(float(tiles.mean()), max(float(tiles.std()), 1)),
        *(nn.Conv2d(tiles.shape[1], 6, 5), unit(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 12, 5), unit(), nn.MaxPool2d(2)),
        nn.Conv2d(12, 2, 1),
    )
    autoencoder = Autoencoder(
        sparsity=0.5, sparsity_weight=0.5, weight_decay=1e-5, iterations=recipe.pretrain_iterations
    )
    maps = torch.tensor(tiles, dtype=torch.float32)
    for layer in list(network)[:-1] if recipe.pretrain else ():
        if isinstance(layer, nn.Conv2d):
            autoencoder.pretrain(layer, patches_of(maps, layer, recipe.pretrain_patches or None))
        maps = layer(maps).detach()
    loss = _squared_loss if recipe.loss == "squared" else nn.functional.cross_entropy
    return Descent(network, recipe, loss)


def _squared_loss(logits: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    return (logits.sigmoid() - nn.functional.one_hot(truth, 2)).square().sum(dim=1).mean() / 2
