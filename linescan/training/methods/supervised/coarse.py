"""The coarse screen: whether a model gets one, which defects are its own, and how far to trust it.

It is taught as the only screen of a model at a larger scale, by the same teacher.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import msgspec
import numpy as np
from torch import nn

from linescan.core.errors import InputError, ModelError
from linescan.core.spec import LARGEST_SCALE, CoarseSpec, ModelSpec
from linescan.inference.model import Model
from linescan.training.example import Example, Label
from linescan.training.export import export
from linescan.training.methods.supervised.canvas import Canvas, canvas_of
from linescan.training.methods.supervised.design import thickness
from linescan.training.methods.supervised.learning import Teacher
from linescan.training.methods.supervised.places import Places
from linescan.training.methods.supervised.recipe import Recipe
from linescan.training.methods.supervised.thresholds import FALSE_ALARMS, USUAL_JOIN
from linescan.training.networks import Layers, field_of, layers_in, step_of
from linescan.training.scoring import Result, candidates, choose_threshold, tally

LAYERS: Layers = ((16, 4, 2), (24, 3, 2), (24, 3, 1), (24, 3, 1), (24, 3, 1))  # 32 px, 4 apart.
SHRINK = 6
# Data calls for a coarse screen if so many labels, and such a share, are over so many tiles thick.
FEWEST_LARGE, LARGE_SHARE, LARGE_TILES = 10, 0.05, 2
FINE_TILES = 1.5  # The thickest defect that the fine screen must find beside a coarse one.

log = logging.getLogger(__name__)


class Design(NamedTuple):
    spec: ModelSpec  # Of the coarse screen alone.
    layers: Layers


def design(
    examples: Sequence[Example], spec: ModelSpec, recipe: Recipe, start: Model | None
) -> Design | None:
    labels = [label for example in _marked(examples) for label in _defects(example, spec)]
    if recipe.coarse is False:
        return None
    if start and start.spec.coarse:
        shrink, layers = start.spec.coarse.shrink, layers_in(start.coarse_alone())
        if recipe.coarse_shrink not in (None, shrink) or recipe.coarse_layers not in (None, layers):
            raise ModelError(f"the recipe's coarse screen must be that of {start.spec.name}")
        return _design(spec, shrink, layers)
    layers = recipe.coarse_layers or LAYERS
    shrink = recipe.coarse_shrink or next(
        factor
        for factor in count(SHRINK)
        if (cell := factor * step_of(layers)) > spec.stride and cell % spec.stride == 0
    )
    if not (recipe.coarse or recipe.coarse_shrink or recipe.coarse_layers):
        large = sum(thickness(x) > LARGE_TILES * spec.tile * spec.scale for x in labels)
        is_possible = spec.clean and shrink * spec.scale <= LARGEST_SCALE and not start
        if not is_possible or large < max(FEWEST_LARGE, LARGE_SHARE * len(labels)):
            return None
    chosen = _design(spec, shrink, layers)
    if all(thickness(label) < chosen.spec.cell for label in labels):
        raise InputError(
            f"no label is {chosen.spec.cell} px thick, so a coarse screen has nothing to learn"
        )
    return chosen


def too_large(examples: Sequence[Example], fine: ModelSpec, coarse: ModelSpec) -> set[Label]:
    """The labels that the fine screen leaves to the coarse one."""
    thickest = FINE_TILES * max(fine.tile * fine.scale, coarse.cell)
    labels = (label for example in _marked(examples) for label in _defects(example, fine))
    return {label for label in labels if thickness(label) > thickest}


def teach(
    network: nn.Sequential,
    examples: Sequence[Example],
    spec: ModelSpec,
    recipe: Recipe,
    steps: int,
    *,
    goes_on: bool,
) -> None:
    examples = _marked(examples)
    canvases = [_canvas(example, spec) for example in examples]
    # With nothing to find and nothing to put right, it could only forget.
    has_defects = any(canvas.marks for canvas in canvases)
    if not (has_defects or tally(_candidates(export(network, spec), examples)).false_events):
        return
    log.info("A coarse screen learns large defects, in cells of %d px", spec.cell)
    # Its purpose is to flag all of a defect.
    recipe = msgspec.structs.replace(recipe, extent_weight=max(recipe.extent_weight, 1))
    rng = np.random.default_rng([recipe.seed, 1])
    places = Places(canvases, spec, recipe, rng)
    Teacher(places, spec, recipe, rng).teach_screen(network, steps, is_alone=True, goes_on=goes_on)


def added_to(
    model: Model, network: nn.Sequential, spec: ModelSpec, kept_back: Sequence[Example]
) -> Model:
    """Lower the coarse screen's log odds until it adds at most half to the model's false events.

    Both share one threshold, which a weak coarse screen would raise at the cost of faint defects.
    """
    if examples := _marked(kept_back):
        results = _candidates(model, examples)
        threshold = choose_threshold(results, clean_share=FALSE_ALARMS, by_f1=True)
        own = tally(results, threshold)
        budgets = own.false_per_megapixel / 2, own.clean_share / 2
        needed = choose_threshold(_candidates(export(network, spec), examples), *budgets)
        excess = math.log(needed / (1 - needed) / (threshold / (1 - threshold)))
        network[-1].get_parameter("bias").data[: len(spec.clean)] += max(excess, 0)
    return model.with_coarse(export(network, spec))


def _design(fine: ModelSpec, shrink: int, layers: Layers) -> Design:
    coarse = CoarseSpec(shrink=shrink, tile=field_of(layers), stride=step_of(layers))
    try:
        return Design(msgspec.structs.replace(fine, coarse=coarse).coarse_alone(), layers)
    except ValueError as error:
        raise ModelError(f"the recipe makes no usable model: {error}") from error


def _marked(examples: Sequence[Example]) -> list[Example]:
    """Those that are sound outside their labels. The others do not tell a defect's size."""
    return [example for example in examples if example.picture_class is None]


def _defects(example: Example, spec: ModelSpec) -> list[Label]:
    return [label for label in example.labels if label.name not in spec.clean]


def _canvas(example: Example, spec: ModelSpec) -> Canvas:
    """A defect that fits in a coarse cell is taught as sound, or its box would grow to the cell."""
    labels = tuple(x for x in example.labels if max(span.length for span in x.box) > spec.cell)
    example = replace(example, labels=labels)
    thin = [label for label in _defects(example, spec) if thickness(label) < spec.cell]
    return canvas_of(example, spec, thin, is_coarse=True)


def _candidates(model: Model, examples: Sequence[Example]) -> list[Result]:
    return candidates(model.with_spec(threshold=USUAL_JOIN), examples)
