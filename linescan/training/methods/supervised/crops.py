"""Cut batches of augmented crops, with what each of their cells should say."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.core.spec import ModelSpec
from linescan.pipeline.tiles.preprocess import normalise
from linescan.training.augment import Augmentation, Augmenter, Floats
from linescan.training.methods.supervised.canvas import EITHER, SOUND, Canvas
from linescan.training.methods.supervised.places import Place

OVERHANGING = 0.15  # Of the crops: those that may reach far past their picture, as a last one does.
DARKEST = 8  # Added to levels before they are divided, since the darkest are mostly noise.


class Window(NamedTuple):
    """The shape of a network's crops, in model pixels."""

    side: int
    tile: int  # What lies under one cell's logits, beside padding of the network's own.
    margin: int  # How far the pipeline's crops reach past the edge of a picture.


class Batch(NamedTuple):
    pixels: Bytes  # [crops, lines, columns, channels], as the network takes them.
    truth: Bytes  # [crops, rows, cells, 2], as a canvas's.
    subject: NDArray[np.bool_]  # [crops, rows, cells]: of which one must flag the crop's defect.


class Crops:
    def __init__(
        self,
        window: Window,
        spec: ModelSpec,
        limits: Augmentation,
        rng: Generator,
        sound: Sequence[Canvas] = (),
    ) -> None:
        self._sound = sound
        self._window, self._spec, self._limits, self._rng = window, spec, limits, rng
        self._augmenter = Augmenter(limits, len(spec.channels), rng)

    def batch(self, places: Sequence[Place]) -> Batch:
        pixels, truth, subject = map(np.stack, zip(*map(self._crop, places), strict=True))
        return Batch(normalise(pixels, self._spec.normalisation), truth, subject)

    def _crop(self, place: Place) -> tuple[Bytes, Bytes, NDArray[np.bool_]]:
        canvas, stride = place.canvas, self._spec.stride
        view = self._augmenter.view(self._centre(place), self._window.side)
        crop = view.of(canvas.pixels).astype(np.float32)
        if self._sound and self._rng.random() < self._limits.overlay:
            crop *= self._stains()
        grid = view.cells(self._window.tile, stride)
        truth = grid.codes_of(canvas.truth, EITHER)
        subject = np.zeros(truth.shape[:2], np.bool_)
        if place.mark and place.mark.name not in self._spec.clean:
            rows, cells = (
                grid.within(axis, span.widened(stride // 2))
                for axis, span in enumerate(place.mark.box)
            )
            subject[rows.slice, cells.slice] = truth[rows.slice, cells.slice, 0] != SOUND
        pixels = self._augmenter.photograph(crop, view, canvas.pixels.shape)
        if self._rng.random() < self._limits.transpose:
            return pixels.swapaxes(0, 1), truth.swapaxes(0, 1), subject.T
        return pixels, truth, subject

    def _stains(self) -> Floats:
        """Gains that lay some sound surface over a crop, so that a defect is seen on many."""
        canvas = self._sound[int(self._rng.integers(len(self._sound)))]
        view = self._augmenter.view(self._centre(Place(canvas)), self._window.side)
        levels = view.of(canvas.pixels).astype(np.float32) + DARKEST
        return np.asarray((levels / levels.mean(axis=(0, 1))) ** self._rng.uniform(0.3, 1))

    def _centre(self, place: Place) -> tuple[float, float]:
        """The place lies anywhere among the cells that the pipeline would use."""
        side, _, margin = self._window
        play = max(side - 2 * margin - self._spec.stride, 0)
        centre = place.point(self._rng) + (self._rng.random(2) - 0.5) * play
        last = np.array(place.canvas.states.shape) - 1
        inset = 0 if self._rng.random() < OVERHANGING else np.minimum(side / 2 - margin, last / 2)
        line, column = centre.clip(inset, last - inset).tolist()
        return line, column
