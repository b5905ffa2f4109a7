"""All that must be known about a network to inspect with it. It travels in the model file."""

from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from linescan.core.frame import Channel
from linescan.core.shapes import SHAPE_CLASSES

Normalisation = Literal["none", "log"]
Ratio = Annotated[float, Meta(gt=1)]
Probability = Annotated[float, Meta(gt=0, lt=1)]

LARGEST_SCALE = 64

# The threshold detector's background is long and narrow, because rail and strip are streaked along
# their length. The sum of this window must fit in 16 bits.
WINDOW_LINES, WINDOW_COLUMNS = 31, 7


class ThresholdSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The threshold detector's parameters, in model pixels."""

    red: Ratio = 1.2  # t_r
    blue: Ratio = 1.2  # t_b
    offset: Annotated[int, Meta(ge=1, le=32)] = 2  # d
    contrast: Ratio = 1.6  # Serves in their place on one channel.

    @property
    def reach(self) -> int:
        """How many lines on either side decide a pixel's result."""
        return max(WINDOW_LINES // 2, self.offset)


class VerifierSpec(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where a model's second network looks, in model pixels."""

    patch: Annotated[int, Meta(ge=1, le=512)]  # The side of a square of cells, judged together.
    crop: Annotated[int, Meta(ge=1, le=512)]  # The patch with its surroundings.
    screen_threshold: Probability  # A patch is verified if the screen gives a cell this much.
    screen_weight: Annotated[float, Meta(ge=0, lt=1)] = 0  # The screen's share of the logits.

    @property
    def margin(self) -> int:
        return (self.crop - self.patch) // 2


class CoarseSpec(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The tiles of a second screen, which sees the surface shrunk and so sees more of it."""

    shrink: Annotated[int, Meta(ge=2)]  # Model pixels to a coarse pixel.
    tile: Annotated[int, Meta(ge=1, le=512)]  # Coarse pixels.
    stride: Annotated[int, Meta(ge=1)]


class ModelSpec(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1)]
    classes: Annotated[tuple[str, ...], Meta(min_length=2, max_length=256)]  # In logit order.
    clean: tuple[str, ...]  # The classes that are not defects. There may be none.
    channels: Annotated[tuple[Channel, ...], Meta(min_length=1, max_length=3)]
    tile: Annotated[int, Meta(ge=1, le=512)]  # Model pixels.
    stride: Annotated[int, Meta(ge=1)]  # Model pixels between neighbouring tiles.
    scale: Annotated[int, Meta(ge=1, le=LARGEST_SCALE)] = 1  # Sensor pixels to a model pixel.
    normalisation: Normalisation = "none"
    threshold: Probability = 0.5  # A defect needs one tile that scores this much,
    join_threshold: Probability | None = None  # and extends over neighbours that score this much.
    detector: ThresholdSpec = ThresholdSpec()
    # Classes that raise events, yet are not counted as defects. Unset, it is not encoded.
    nuisance: tuple[str, ...] | UnsetType = UNSET
    verifier: VerifierSpec | UnsetType = UNSET
    coarse: CoarseSpec | UnsetType = UNSET

    def __post_init__(self) -> None:
        if not self.nuisance:
            msgspec.structs.force_setattr(self, "nuisance", UNSET)
        elif not set(self.nuisance) <= set(self.event_classes):
            raise ValueError(f"nuisance classes must be among {', '.join(self.event_classes)}")
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("two classes have the same name")
        if not set(self.clean) < set(self.classes):
            raise ValueError("the clean classes must be some of the classes, and not all")
        if self.stride > self.tile:
            raise ValueError(f"stride {self.stride} would skip pixels between {self.tile} px tiles")
        if self.extent_threshold > self.threshold:
            raise ValueError("join_threshold must not be above threshold")
        if self.verifier:
            patch, crop = self.verifier.patch, self.verifier.crop
            if patch % self.stride or crop < patch or (crop - patch) % (2 * self.stride):
                raise ValueError("the verifier's patch, and its margin, must be whole cells")
            if not min(self.margins):
                raise ValueError("a verifier needs tiles that reach past their cells")
        if self.coarse:
            if not self.clean:
                raise ValueError("a coarse screen needs a clean class")
            if self.coarse.shrink * self.coarse.stride % self.stride or self.coarse_cells < 2:
                raise ValueError("a coarse cell must be two or more whole cells wide")
            if self.coarse_alone().scale > LARGEST_SCALE:
                raise ValueError(f"a coarse screen's scale must be at most {LARGEST_SCALE}")

    def coarse_alone(self) -> ModelSpec:
        """The spec of a model that has the coarse screen for its only network."""
        assert self.coarse
        return msgspec.structs.replace(
            self,
            tile=self.coarse.tile,
            stride=self.coarse.stride,
            scale=self.scale * self.coarse.shrink,
            verifier=UNSET,
            coarse=UNSET,
        )

    @property
    def extent_threshold(self) -> float:
        return self.threshold if self.join_threshold is None else self.join_threshold

    @property
    def defect_classes(self) -> tuple[str, ...]:
        return tuple(name for name in self.classes if name not in self.clean)

    @property
    def event_classes(self) -> tuple[str, ...]:
        """Those that an event may have: the network's, and those of missing metal."""
        return tuple(dict.fromkeys([*self.defect_classes, *SHAPE_CLASSES]))

    @property
    def counted_classes(self) -> tuple[str, ...]:
        return tuple(name for name in self.event_classes if name not in (self.nuisance or ()))

    @property
    def cell(self) -> int:
        """The side, in sensor pixels, of the square that each tile speaks for."""
        return self.stride * self.scale

    @property
    def patch_cells(self) -> int:
        """The side, in cells, of the squares that must be scored together."""
        return self.verifier.patch // self.stride if self.verifier else 1

    @property
    def coarse_cells(self) -> int:
        """The side of a coarse cell, in cells."""
        return self.coarse.shrink * self.coarse.stride // self.stride if self.coarse else 1

    @property
    def margins(self) -> tuple[int, int]:
        """Model pixels of a tile that lie before, and after, its central cell."""
        before = (self.tile - self.stride) // 2
        return before, self.tile - self.stride - before
