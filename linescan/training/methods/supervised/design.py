"""Choose the classes, the scale and the screen that suit a set of labelled pictures."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from linescan.core.errors import InputError, ModelError
from linescan.core.spec import ModelSpec
from linescan.inference.model import Model
from linescan.training.datasets.reader import CLOSE_UP_COVER
from linescan.training.example import Example, Label
from linescan.training.methods.supervised.recipe import Recipe
from linescan.training.networks import Layers, field_of, layers_in, step_of

FINE: Layers = ((16, 4, 2), (16, 3, 2), (24, 3, 1), (24, 3, 1))  # 24 px tiles, 4 apart.
BROAD: Layers = ((16, 4, 2), (16, 3, 2), (32, 3, 2), (32, 3, 1), (32, 3, 1), (32, 3, 1))  # 64, 8.

# In model pixels.
USUAL_SIZE = 16  # Pictures are shrunk until the median defect is about this large,
THINNEST = 5  # unless that leaves one defect in ten thinner than this,
SMALLEST_PICTURE = 48  # or the pictures smaller than this.
FINE_BELOW = 12  # Smaller defects than this get the fine screen.
CLOSE_UP_SIDE = 100  # Close-ups are shrunk to about this, so that one crop shows most of one.
LARGEST_SCALE = 16


def with_close_ups_told_apart(examples: Sequence[Example], recipe: Recipe) -> list[Example]:
    """Leave `picture_class` only on pictures that may show more of it than their labels say.

    Those are pictures with no label, and close-ups with boxes. All others are sound outside
    their labels.
    """
    boxed = [x for x in examples if x.picture_class and x.labels and x.labels[0].mask is None]
    covers = [sum(label.box.area for label in x.labels) / x.pixels[:, :, 0].size for x in boxed]
    close_ups = set(boxed) if boxed and np.median(covers) >= CLOSE_UP_COVER else set()
    return [
        example
        if not example.labels
        or (example in close_ups and example.picture_class not in recipe.clean_outside_boxes)
        else replace(example, picture_class=None)
        for example in examples
    ]


def design(
    examples: Sequence[Example], recipe: Recipe, start: Model | None
) -> tuple[ModelSpec, Layers]:
    clean, defects = _classes(examples, recipe, start)
    if start:
        _check_agreement(recipe, start)
        scale, layers = recipe.scale or start.spec.scale, layers_in(start)
        channels, normalisation = start.spec.channels, start.spec.normalisation
    else:
        scale, layers = _scale_and_layers(examples, recipe)
        channels, normalisation = examples[0].channels, recipe.normalisation or "none"
    try:
        spec = ModelSpec(
            name=recipe.name,
            classes=clean + defects,
            clean=clean,
            channels=channels,
            tile=field_of(layers),
            stride=step_of(layers),
            scale=scale,
            normalisation=normalisation,
        )
        return msgspec.json.decode(msgspec.json.encode(spec), type=ModelSpec), layers
    except (ValueError, msgspec.ValidationError) as error:
        raise ModelError(f"the recipe makes no usable model: {error}") from error


def _classes(
    examples: Sequence[Example], recipe: Recipe, start: Model | None
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The clean classes, if the data can teach any, and the defect classes."""
    found = {name for example in examples for name in example.names}
    named = {*(recipe.classes or ()), *recipe.clean_classes, *recipe.clean_outside_boxes}
    if absent := sorted({*named, *recipe.emphasis, *recipe.margin} - found):
        raise InputError(f"the recipe names the class {absent[0]}, of which there is no picture")
    clean, defects = (start.spec.clean, start.spec.defect_classes) if start else ((), ())
    if not clean and any(example.picture_class is None for example in examples):
        clean = (recipe.clean_class,)
    if clean and clean[0] in found:
        raise InputError(f"{clean[0]} names both the clean class and a defect")
    clean = tuple(dict.fromkeys([*clean, *recipe.clean_classes]))
    defects = tuple(sorted({*defects, *(recipe.classes or found)} - {*clean}))
    if not defects:
        raise InputError("no picture shows a defect: use --clean-only to learn good surface")
    if len(clean) + len(defects) < 2:
        raise InputError(
            f"all pictures are of one class, {defects[0]}: "
            "add another, or use --clean-only if they show good surface"
        )
    return clean, defects


def _scale_and_layers(examples: Sequence[Example], recipe: Recipe) -> tuple[int, Layers]:
    """Shrink as far as the defects allow: the networks then see more of them, and run faster."""
    defective = [example for example in examples if not example.is_clean]
    side = float(np.median([min(example.pixels.shape[:2]) for example in defective]))
    marked = [example for example in defective if example.picture_class is None]
    labels = [x for example in marked for x in example.labels if x.name not in recipe.clean_classes]
    if not labels or 2 * len(marked) < len(defective):
        scale = recipe.scale or int(np.clip(round(side / CLOSE_UP_SIDE), 1, LARGEST_SCALE))
        return scale, recipe.layers or BROAD
    size = float(np.sqrt(np.median([label.box.area for label in labels])))
    thin = np.quantile([thickness(label) for label in labels], 0.1)
    limit = min(size / USUAL_SIZE, thin / THINNEST, side / SMALLEST_PICTURE)
    scale = recipe.scale or int(np.clip(round(limit), 1, LARGEST_SCALE))
    return scale, recipe.layers or (FINE if size / scale < FINE_BELOW else BROAD)


def thickness(label: Label) -> float:
    """A box's shorter side; less for an outline, such as a slanting crack, that fills little."""
    area = label.box.area if label.mask is None else int(label.mask.sum())
    return area / max(span.length for span in label.box)


def _check_agreement(recipe: Recipe, start: Model) -> None:
    for name, asked, held in (
        ("layers", recipe.layers, layers_in(start)),
        ("normalisation", recipe.normalisation, start.spec.normalisation),
    ):
        if asked not in (None, held):
            raise ModelError(f"the recipe's {name} must be left out, or be {start.spec.name}'s")
