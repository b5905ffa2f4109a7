"""Balanced sets of small patches: half on defects, half on confusers and plain surface.

A patch is cut with its surroundings, which the threshold detector needs for its background and
a warp needs at its borders. It is labelled by what lies at its centre.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.core.geometry import Box, Span
from linescan.core.spec import ModelSpec
from linescan.inference.model import Model
from linescan.inference.scorer import Scorer
from linescan.pipeline.detect.threshold import background
from linescan.pipeline.tiles.preprocess import pad, planes_of, shrink
from linescan.pipeline.tiles.tiler import network_input
from linescan.training.example import Example, Label

SIDE = 40  # Model pixels, with the surroundings.
CLEARANCE = 8  # No defect lies this near to the centre of a clean patch.
CONFUSER_SHARE = 0.75  # Of the clean half.
MINED_SCORE = 0.05  # A clean tile that scores more than this is worth learning from.

Indices = NDArray[np.int64]
Points = NDArray[np.int64]  # [points, 2]: line and column, in model pixels.


@dataclass(frozen=True, eq=False)
class Patches:
    pixels: Bytes  # [patches, channels, side, side]
    defective: NDArray[np.bool_]
    pictures: Indices  # Which example each was cut from.

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, chosen: NDArray[Any]) -> Patches:
        return Patches(self.pixels[chosen], self.defective[chosen], self.pictures[chosen])


def joined(parts: Sequence[Patches]) -> Patches:
    return Patches(
        np.concatenate([part.pixels for part in parts]),
        np.concatenate([part.defective for part in parts]),
        np.concatenate([part.pictures for part in parts]),
    )


def middle(pixels: Bytes, side: int) -> Bytes:
    start = (pixels.shape[-1] - side) // 2
    return pixels[..., start : start + side, start : start + side]


def balanced_patches(
    examples: Sequence[Example],
    spec: ModelSpec,
    count: int,
    rng: Generator,
    confusers: Sequence[Sequence[Box]] | None = None,
) -> Patches:
    """Cut up to `count` patches. A half is missing where the examples have nothing for it.

    Each defect gives its centre first, and then other points near it. Confusers are the given
    boxes of each example, or else the places of highest contrast that are not defects.
    """
    surfaces = [PatchSource(example, spec, index) for index, example in enumerate(examples)]
    defects = [(surface, label) for surface in surfaces for label in surface.labels]
    points: dict[PatchSource, list[Points]] = {surface: [] for surface in surfaces}
    order = np.resize(rng.permutation(len(defects)), count // 2 if defects else 0)
    for turn, chosen in enumerate(order):
        surface, label = defects[chosen]
        point = centre(label.box) if turn < len(defects) else point_in(label.box, rng, label.mask)
        points[surface].append(point[None] // spec.scale)
    parts = [surface.cut(np.concatenate(at), True) for surface, at in points.items() if at]

    room = np.array([surface.clear.sum() for surface in surfaces])
    shares = rng.multinomial(count // 2, room / room.sum()) if room.any() else room
    for index in map(int, np.flatnonzero(shares)):
        surface, known = surfaces[index], None if confusers is None else confusers[index]
        hard = surface.contrasts() if known is None else surface.clear_centres(known, rng)
        hard = hard[: rng.binomial(shares[index], CONFUSER_SHARE)]
        plain = surface.clear_points(shares[index] - len(hard), rng)
        parts.append(surface.cut(np.concatenate([hard, plain]), False))
    return joined(parts)


def hard_negatives(
    model: Model, examples: Sequence[Example], most: int, side: int = SIDE
) -> Patches:
    """The pipeline's own tiles that score highest where there is no defect, the worst first."""
    spec, parts, scores = model.spec, [], []
    defects = [spec.classes.index(name) for name in spec.defect_classes]
    # A share for each picture bounds the memory, and keeps one from crowding out the rest.
    share = 4 * most // len(examples) + 1
    with Scorer(model) as scorer:
        for index, example in enumerate(examples):
            surface = PatchSource(example, spec, index)
            score = scorer.score(network_input(example.frame, spec))[defects].sum(axis=0)
            cells = np.argwhere(score > MINED_SCORE)
            last: Points = np.array(surface.clear.shape) - 1
            centres = np.minimum(cells * spec.stride + spec.stride // 2, last)
            wrong = score[*cells.T] * surface.clear[*centres.T]
            worst = np.argsort(-wrong)[: min(np.count_nonzero(wrong), share)]
            parts.append(surface.cut(centres[worst], False, side))
            scores.append(wrong[worst])
    return joined(parts)[np.argsort(-np.concatenate(scores))[:most]]


def centre(box: Box) -> Points:
    return np.array([(span.start + span.stop) // 2 for span in box])


class PatchSource:
    """One example at the model's scale, and where on it a clean patch may be centred."""

    def __init__(self, example: Example, spec: ModelSpec, index: int) -> None:
        planes = planes_of(example.frame, spec.channels)
        self.planes = shrink(np.stack([planes[name] for name in spec.channels]), spec.scale)
        self.labels = example.labels
        if example.picture_class is not None and not example.labels:
            lines, width, _ = example.pixels.shape
            self.labels = (Label(example.picture_class, Box(Span(0, lines), Span(0, width))),)
        self.clear = np.ones(self.planes.shape[1:], np.bool_)
        for label in self.labels:
            spans = (
                Span(span.start // spec.scale, -(-span.stop // spec.scale)) for span in label.box
            )
            near = (span.widened(CLEARANCE).clipped(0, max(self.clear.shape)) for span in spans)
            self.clear[tuple(span.slice for span in near)] = False
        self._scale, self._index = spec.scale, index

    def cut(self, points: Points, defective: bool, side: int = SIDE) -> Patches:
        """Repeat the picture's edges where a patch passes them, as the pipeline does."""
        padded = pad(self.planes, (side // 2,) * 2, (side // 2,) * 2)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), axis=(1, 2))
        pixels = windows[:, points[:, 0], points[:, 1]].swapaxes(0, 1)
        return Patches(pixels, np.full(len(points), defective), np.full(len(points), self._index))

    def clear_points(self, count: int, rng: Generator) -> Points:
        chosen = rng.choice(np.flatnonzero(self.clear), count)
        return np.stack(np.unravel_index(chosen, self.clear.shape), axis=1)

    def clear_centres(self, boxes: Sequence[Box], rng: Generator) -> Points:
        centres = np.array([centre(box) for box in boxes], np.int64).reshape(-1, 2) // self._scale
        is_clear = self.clear[*centres.T]
        chosen: Points = centres[is_clear]
        return np.asarray(rng.permutation(chosen))

    def contrasts(self) -> Points:
        """The clear places that stand out from their background, the strongest first."""
        strength = np.zeros(self.clear.shape, np.float32)
        for plane in self.planes:
            local = background(plane)
            # The added levels keep the noise of dark places from counting as contrast.
            strength += cv2.absdiff(plane, local) / (local + np.float32(16))
        smooth = cv2.blur(strength, (3, 3))
        highest = cv2.dilate(smooth, np.ones((2 * CLEARANCE + 1,) * 2, np.uint8))
        peaks = np.argwhere((smooth == highest) & (smooth > 0) & self.clear)
        return peaks.take(np.argsort(-smooth[*peaks.T]), axis=0)


def point_in(box: Box, rng: Generator, mask: NDArray[np.bool_] | None = None) -> Points:
    """A point of the outline, or of the box's middle half, since boxes are loose."""
    if mask is not None and mask.any():
        return np.asarray([span.start for span in box] + rng.choice(np.argwhere(mask)))
    return np.array([rng.integers(*span.widened(-(span.length // 4))) for span in box])
