"""Teach the screen and the verifier, from crops of the same places and with the same loss."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from numpy.random import Generator
from torch import nn

from linescan.core.errors import ModelError
from linescan.core.frame import Bytes
from linescan.core.spec import ModelSpec
from linescan.training.export import export
from linescan.training.fit import fit, training_device
from linescan.training.methods.supervised.crops import Batch, Crops, Window
from linescan.training.methods.supervised.earlier import EarlierVerifier, Rehearsal
from linescan.training.methods.supervised.loss import Weights, crop_losses
from linescan.training.methods.supervised.places import Places
from linescan.training.methods.supervised.recipe import Recipe
from linescan.training.methods.supervised.whitening import whitened

SCREEN_CELLS = 8  # Of one crop, each way.
PATCH, CROP = 64, 96  # The verifier's, in model pixels.
SEARCHES = 6
BALANCE_EVERY = 50  # Steps.
SAMPLES = 128
# Ahead of a verifier, a screen's false alarm costs only time, and its classes are not used.
SCREENING = {"false_event": 0.3, "naming": 0}
FURTHER_RATE = 0.1  # Of the learning rate, for a screen that has learned already.
REHEARSAL_WEIGHT = 2


class _Lesson(NamedTuple):
    name: str
    crops: Crops
    steps: int
    batch: int
    rate: float
    weights: Weights
    goes_on: bool  # Whether the network comes from an earlier model.


@dataclass(frozen=True)
class Teacher:
    places: Places
    spec: ModelSpec
    recipe: Recipe
    rng: Generator

    def teach_screen(
        self, network: nn.Sequential, steps: int, *, is_alone: bool, goes_on: bool
    ) -> None:
        spec, recipe = self.spec, self.recipe
        side = spec.tile + (SCREEN_CELLS - 1) * spec.stride
        crops = self._crops(Window(side, spec.tile, spec.margins[0]))
        weights = Weights(recipe.extent_weight, **({} if is_alone else SCREENING))
        between = -(-steps // SEARCHES)

        def search_at(step: int) -> None:
            if spec.clean and step % between == 0 and (step or goes_on):
                self.places.search(export(network, spec))

        network.to(training_device())
        samples = network[0](_pixels_of(crops.batch(self.places.draw(SAMPLES))))
        size, rate = recipe.batch, recipe.learning_rate * (FURTHER_RATE if goes_on else 1)
        with nullcontext() if goes_on else whitened(cast(nn.Conv2d, network[1]), samples):
            lesson = _Lesson("screen", crops, steps, size, rate, weights, goes_on)
            self._teach(network, lesson, search_at)

    def teach_verifier(self, network: nn.Module, steps: int) -> None:
        recipe, crops = self.recipe, self._verifier_crops()
        size, rate = recipe.verifier_batch, recipe.verifier_learning_rate
        weights, goes_on = Weights(recipe.extent_weight), isinstance(network, EarlierVerifier)
        self._teach(network, _Lesson("verifier", crops, steps, size, rate, weights, goes_on))

    def verifier_samples(self) -> Bytes:
        """Crops such as the verifier will see, as [crops, channels, lines, columns]."""
        return self._verifier_crops().batch(self.places.draw(SAMPLES)).pixels.transpose(0, 3, 1, 2)

    def _verifier_crops(self) -> Crops:
        return self._crops(Window(CROP, self.spec.stride, (CROP - PATCH) // 2))

    def _crops(self, window: Window) -> Crops:
        return Crops(window, self.spec, self.recipe.augmentation, self.rng, self.places.sound)

    def _teach(
        self,
        network: nn.Module,
        lesson: _Lesson,
        before_step: Callable[[int], None] = lambda step: None,
    ) -> None:
        network.to(training_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        rehearsal = Rehearsal(network, self.rng) if lesson.goes_on else None

        def loss_at(step: int) -> torch.Tensor:
            before_step(step)
            if step % BALANCE_EVERY == 0:
                self.places.balance()
            drawn = self.places.draw(lesson.batch)
            batch = lesson.crops.batch(drawn)
            logits = network(_pixels_of(batch))
            margins = [self.recipe.margin.get(x.mark.name, 0) if x.mark else 0 for x in drawn]
            losses = crop_losses(logits, batch, len(self.spec.clean), lesson.weights, margins)
            if not losses.isfinite().all():
                raise ModelError(f"the {lesson.name} diverged; lower its learning rate")
            for place, loss in zip(drawn, losses.tolist(), strict=True):
                place.note_loss(loss)
            if rehearsal:
                return losses.mean() + REHEARSAL_WEIGHT * rehearsal.loss(batch.pixels[::2])
            return losses.mean()

        fit(
            network,
            loss_at,
            lesson.steps,
            learning_rate=lesson.rate,
            weight_decay=self.recipe.weight_decay,
            title=f"Training the {lesson.name}",
        )


def _pixels_of(batch: Batch) -> torch.Tensor:
    return torch.as_tensor(batch.pixels, device=training_device()).permute(0, 3, 1, 2).float()
