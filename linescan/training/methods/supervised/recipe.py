"""The settings of the method. docs/training.md explains each."""

from typing import Annotated

import msgspec
from msgspec import Meta

from linescan.core.spec import Normalisation, Probability
from linescan.training.augment import Augmentation, Share
from linescan.training.networks import Layers

NO_BACKBONE = "none"

Steps = Annotated[int, Meta(ge=10)]
Batch = Annotated[int, Meta(ge=4, le=4096)]
Rate = Annotated[float, Meta(gt=0, le=1)]
Amount = Annotated[float, Meta(ge=0)]


class Recipe(
    msgspec.Struct,
    frozen=True,
    kw_only=True,
    forbid_unknown_fields=True,
    tag_field="method",
    tag="supervised",
):
    """What is None is chosen from the data, or taken from the model that training starts from."""

    name: Annotated[str, Meta(min_length=1)] = "supervised"
    seed: Annotated[int, Meta(ge=0)] = 0

    classes: tuple[str, ...] | None = None  # Defects of other names count as any one of these.
    clean_class: Annotated[str, Meta(min_length=1)] = "clean"
    clean_classes: tuple[str, ...] = ()  # Labelled and learned, but they raise no event.
    clean_outside_boxes: tuple[str, ...] = ()  # Classes whose close-ups are sound elsewhere.
    emphasis: dict[str, Annotated[float, Meta(gt=0)]] = {}  # How much more often a class is drawn.
    margin: dict[str, Amount] = {}  # The log odds by which a class must be found.

    scale: Annotated[int, Meta(ge=1, le=64)] | None = None
    normalisation: Normalisation | None = None
    blanks: Share = 0.03  # Of the crops: flat fields and bare noise, which are learned as clean.
    augmentation: Augmentation = Augmentation()
    weight_decay: Amount = 0.05
    extent_weight: Amount = 1  # Of flagging all of a defect, beside flagging some of it.

    # The screen.
    layers: Annotated[Layers, Meta(min_length=1)] | None = None
    steps: Steps | None = None
    batch: Batch = 16
    learning_rate: Rate = 0.01

    # The coarse screen.
    coarse: bool | None = None
    coarse_shrink: Annotated[int, Meta(ge=2, le=64)] | None = None
    coarse_layers: Annotated[Layers, Meta(min_length=1)] | None = None
    coarse_steps: Steps | None = None

    # The verifier.
    backbone: Annotated[str, Meta(min_length=1)] | None = None
    verifier_steps: Steps | None = None
    verifier_batch: Batch = 16
    verifier_learning_rate: Rate = 0.002
    verified_share: Annotated[float, Meta(gt=0, le=1)] | None = None  # Of sound surface.
    screen_weight: Annotated[float, Meta(ge=0, lt=1)] = 0.25

    # The thresholds are set on one of `parts` parts, which the networks do not learn from.
    parts: Annotated[int, Meta(ge=2, le=100)] = 4
    false_alarms: Share | None = None  # The share of clean pictures that may raise an event.
    false_per_megapixel: Amount | None = None
    recall: Probability | None = None  # Finding more than this is not worth a false event.
    threshold: Probability | None = None
    join_threshold: Probability | None = None  # None takes the lowest that keeps boxes tight.
