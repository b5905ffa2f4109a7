"""Fit the threshold detector by ROC analysis, as Soukup and Huber-Mörk did.

Each threshold is swept with the other fixed, and set where the fewest patches are judged wrongly.
The detector that is swept is the pipeline's own.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from linescan.core.frame import Channel
from linescan.core.spec import WINDOW_COLUMNS, ModelSpec, ThresholdSpec
from linescan.pipeline.detect.threshold import detect
from linescan.training.example import Example
from linescan.training.patches import SIDE, Patches, balanced_patches

RATIOS: list[float] = (1 + np.geomspace(0.02, 3, 48)).round(3).tolist()
OFFSETS = range(1, 7)
CORE = 8  # A detection anywhere in a central square of this side flags the patch.
FEWEST_PATCHES, MOST_PATCHES = 600, 2000
MOST_PIXELS = 60_000_000  # More pictures than this add time, and nothing to three numbers.

Threshold = Literal["red", "blue", "contrast"]


class Roc(NamedTuple):
    """Counts of patches, for each of RATIOS."""

    false: NDArray[np.int64]
    missed: NDArray[np.int64]


def fit_detector(examples: Sequence[Example], spec: ModelSpec) -> ThresholdSpec:
    """Fit t_r, t_b and d for red and blue, and the contrast for other channels.

    With no defects, the thresholds are the lowest that flag nothing. With no clean surface,
    there is nothing to tell defects from, and the spec's own values stay.
    """
    rng = np.random.default_rng(0)
    order = rng.permutation(len(examples))
    sizes = np.array([examples[index].pixels[:, :, 0].size for index in order.tolist()])
    chosen = [examples[index] for index in order[sizes.cumsum() - sizes < MOST_PIXELS].tolist()]
    defects = sum(len(example.labels) or not example.is_clean for example in chosen)
    count = min(max(2 * defects, FEWEST_PATCHES), MOST_PATCHES)
    patches = balanced_patches(chosen, spec, count, rng)
    return spec.detector if patches.defective.all() else fit_to_patches(patches, spec)


def fit_to_patches(patches: Patches, spec: ModelSpec) -> ThresholdSpec:
    def errors(detector: ThresholdSpec) -> int:
        return int((flagged(patches, spec.channels, detector) != patches.defective).sum())

    def swept(detector: ThresholdSpec, name: Threshold) -> ThresholdSpec:
        curve = roc(patches, spec.channels, detector, name)
        wrong = curve.false + curve.missed
        best = np.flatnonzero(wrong == wrong.min())
        # Among equals the middle one has the most margin, unless nothing bounds it from above.
        index = best[len(best) // 2 if patches.defective.any() else 0]
        return replace(detector, **{name: RATIOS[index]})

    if not {"red", "blue"} <= set(spec.channels):
        return swept(spec.detector, "contrast")
    # Starting from equal thresholds keeps one of them from making up for a poor other.
    starts = (
        replace(spec.detector, offset=offset, red=ratio, blue=ratio)
        for ratio in RATIOS[::2]
        for offset in OFFSETS
    )
    detector = min(starts, key=errors)
    for _ in range(2):
        detector = swept(swept(detector, "red"), "blue")
    return detector


def roc(
    patches: Patches, channels: Sequence[Channel], detector: ThresholdSpec, name: Threshold
) -> Roc:
    detectors = (replace(detector, **{name: ratio}) for ratio in RATIOS)
    flags = np.stack([flagged(patches, channels, each) for each in detectors])
    return Roc((flags & ~patches.defective).sum(axis=1), (~flags & patches.defective).sum(axis=1))


def flagged(
    patches: Patches, channels: Sequence[Channel], detector: ThresholdSpec
) -> NDArray[np.bool_]:
    """Run the detector once, on the patches side by side, each as wide as its core needs."""
    start, beside, above = (SIDE - CORE) // 2, WINDOW_COLUMNS // 2, detector.reach
    lines = slice(start - above, start + CORE + above)
    columns = slice(start - beside, start + CORE + beside)
    row = patches.pixels[:, :, lines, columns].transpose(1, 2, 0, 3)
    hits = detect(row.reshape(*row.shape[:2], -1), channels, detector)
    cores = hits.any(axis=0).reshape(len(patches), -1)[:, beside : beside + CORE]
    return np.asarray(cores.any(axis=1))
