"""Learn good surface from clean pictures alone, and flag whatever departs from it.

Nothing is assumed about defects. See docs/training-clean-only.md.
"""

import logging
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from linescan.core.errors import InputError
from linescan.core.frame import Scores
from linescan.core.spec import ModelSpec, Probability
from linescan.inference.model import Model
from linescan.training.example import Example
from linescan.training.export import model_of
from linescan.training.fit_detector import fit_detector
from linescan.training.methods.clean_only.limit import alarm_limit, held_out_distances, usual_budget
from linescan.training.methods.clean_only.mixture import fit_mixture, score_of
from linescan.training.methods.clean_only.texture import STRIDE, TILE, texture_layers, textures

CLEAN, ANOMALY = "clean", "anomaly"
MODEL_WIDTH = 512  # Pictures are shrunk to about this many pixels across,
LARGEST_SCALE = 4  # but never so far that a fine scratch would vanish.
FEWEST_TILES = 200
NAMED_PICTURES = 3
JOINED_SHARE = 0.002  # A defect extends over tiles that are stranger than all but this share.

log = logging.getLogger(__name__)


class Recipe(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    forbid_unknown_fields=True,
    tag_field="method",
    tag="clean-only",
):
    name: Annotated[str, Meta(min_length=1)] = "clean-only"
    seed: Annotated[int, Meta(ge=0)] = 0
    # The share of new clean pictures that may raise an event. None goes by their number.
    false_alarms: Probability | None = None
    scale: Annotated[int, Meta(ge=1, le=64)] | None = None  # None goes by the pictures' width.
    looks: Annotated[int, Meta(ge=1, le=64)] = 16  # Gaussians in the mixture, at most.


def train(examples: Sequence[Example], recipe: Recipe, start: Model | None = None) -> Model:
    if start is not None:
        raise InputError(
            "clean-only training cannot start from a model; give it the old pictures with the new"
        )
    clean = _clean_among(examples)
    spec = ModelSpec(
        name=recipe.name,
        classes=(CLEAN, ANOMALY),
        clean=(CLEAN,),
        channels=clean[0].channels,
        tile=TILE,
        stride=STRIDE,
        scale=recipe.scale or _scale_for(clean),
    )
    measured = textures(clean, spec)
    if (count := sum(map(len, measured))) < FEWEST_TILES:
        raise InputError(
            f"too little clean surface to learn from: the pictures hold {count} tiles "
            f"at scale {spec.scale}, and {FEWEST_TILES} are needed"
        )
    log.info("Learning from %d tiles at scale %d", count, spec.scale)
    rng = np.random.default_rng(recipe.seed)
    distances = held_out_distances(clean, measured, recipe.looks, rng)
    _name_the_strangest(clean, distances)
    mixture = fit_mixture(np.concatenate(measured), recipe.looks, rng)
    # Fits differ by chance, so the last one must keep the budget on its own pictures as well.
    own = [mixture.distances(picture) for picture in measured]
    budget = recipe.false_alarms or usual_budget(len(clean))
    log.info("Setting the threshold to flag about %.2g %% of clean pictures", 100 * budget)
    limit = max(alarm_limit(each, budget) for each in (distances, own))
    join = min(float(np.quantile(np.concatenate(distances), 1 - JOINED_SHARE)), limit)
    model = model_of([*texture_layers(len(spec.channels)), *mixture.layers(limit)], spec)
    return model.with_spec(join_threshold=score_of(join, limit), detector=fit_detector(clean, spec))


def _clean_among(examples: Sequence[Example]) -> list[Example]:
    clean = [example for example in examples if example.is_clean]
    if not clean:
        raise InputError("clean-only training needs pictures without defects, and there are none")
    if len(clean) < len(examples):
        log.info("Leaving out %d pictures that show defects", len(examples) - len(clean))
    return clean


def _name_the_strangest(examples: Sequence[Example], distances: Sequence[Scores]) -> None:
    """Pictures that nobody labelled may hide a defect, which would blunt the model."""
    order = np.argsort([-picture.max() for picture in distances])
    names = ", ".join(examples[index].name for index in order[:NAMED_PICTURES].tolist())
    log.info("If these, the strangest pictures, show defects, train again without them: %s", names)


def _scale_for(examples: Sequence[Example]) -> int:
    lines, width = np.median([example.pixels.shape[:2] for example in examples], axis=0)
    return max(1, min(round(width / MODEL_WIDTH), int(lines // TILE), LARGEST_SCALE))
