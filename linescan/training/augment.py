"""Cut crops as another camera, on another day, might have seen the same surface."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import cv2
import msgspec
import numpy as np
from msgspec import Meta
from numpy.random import Generator
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.core.geometry import Span

Factor = Annotated[float, Meta(ge=1, le=8)]
Share = Annotated[float, Meta(ge=0, le=1)]
Floats = NDArray[np.float32]

OFTEN = 0.5  # An effect that every crop shows becomes one that the network relies on.
NOISE_SAMPLES = 1 << 20


class Augmentation(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The strongest of each change. A factor works both ways, and 1 turns it off."""

    flip_along: bool = True
    flip_across: bool = True
    transpose: Share = 0  # Of the crops. Off, since direction may be what tells classes apart.
    zoom: Factor = 1.25
    stretch: Factor = 1.2  # Along the strip only, as a change of speed does.
    exposure: Factor = 1.4
    balance: Factor = 1.15  # The exposure of each channel by itself.
    contrast: Factor = 1.2
    blur: Annotated[float, Meta(ge=0, le=8)] = 0  # Standard deviation, in model pixels.
    noise: Share = 0.02  # Of the crop's mean level.
    streaks: Share = 0.02  # Differences of gain between columns.
    overlay: Share = 0  # Of the crops: those that get the stains and grain of another surface.


@dataclass(frozen=True)
class View:
    """A square crop of a picture. Pairs are (line, column); a pixel's centre is a whole number."""

    side: int
    origin: tuple[float, float]  # Where in the picture the crop's first pixel lies.
    steps: tuple[float, float]  # Picture pixels to a crop pixel; negative where it is flipped.

    def of(self, picture: NDArray[Any]) -> NDArray[Any]:
        """The crop. Past the picture it holds the picture's edge."""
        return self._warp(picture, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE, 0)

    def codes_of(self, codes: Bytes, beyond: int) -> Bytes:
        """The crop of a map whose values must not be blended."""
        return self._warp(codes, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT, beyond)

    def cells(self, tile: int, stride: int) -> View:
        """The view that has one pixel at the centre of each of this one's tiles."""
        (line, column), (down, across), half = self.origin, self.steps, (tile - 1) / 2
        origin = (line + half * down, column + half * across)
        return View((self.side - tile) // stride + 1, origin, (stride * down, stride * across))

    def within(self, axis: int, span: Span) -> Span:
        """Which of the crop's lines (axis 0) or columns (axis 1) lie in a span of the picture."""
        low, high = sorted((end - 0.5 - self.origin[axis]) / self.steps[axis] for end in span)
        return Span(math.ceil(low), math.floor(high) + 1).clipped(0, self.side)

    def _warp(self, picture: NDArray[Any], how: int, border: int, beyond: float) -> NDArray[Any]:
        (line, column), (down, across) = self.origin, self.steps
        matrix = np.array([[across, 0, column], [0, down, line]])
        size, flags = (self.side, self.side), how | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(picture, matrix, size, None, flags, border, (beyond,) * 4)


class Augmenter:
    def __init__(self, limits: Augmentation, channels: int, rng: Generator) -> None:
        self._limits, self._channels, self._rng = limits, channels, rng
        # Drawing fresh noise for each crop would take longer than learning from it.
        self._normal = rng.standard_normal(NOISE_SAMPLES, np.float32)

    def view(self, centre: tuple[float, float], side: int) -> View:
        limits, down, across = self._limits, 1.0, 1.0
        if self._often():
            across = self._factor(limits.zoom)
            down = across * self._factor(limits.stretch)
        # Three channels may be plain colour, or two opposed lights: no flip is right for both.
        if limits.flip_along and self._channels < 3 and self._often():
            down = -down
        if limits.flip_across and self._often():
            across = -across
        # A whole origin leaves a crop that is not zoomed as sharp as the picture.
        origin = (
            round(centre[0] - down * (side - 1) / 2),
            round(centre[1] - across * (side - 1) / 2),
        )
        return View(side, origin, (down, across))

    def photograph(self, crop: Floats, view: View, size: tuple[int, ...]) -> Bytes:
        """Expose a view's crop of a picture of this size anew, as [lines, columns, channels]."""
        crop = crop.reshape(view.side, view.side, -1)
        if view.steps[0] < 0:
            # The lights change ends with the lines, or every cavity would become a bump.
            crop = cv2.merge(cv2.split(crop)[::-1]).reshape(crop.shape)  # type: ignore[assignment]
        exposed = cv2.add(self._exposed(crop), 0.0, dtype=cv2.CV_8U)  # Rounds and saturates.
        # The pipeline repeats a picture's edge with its noise, so that is done last.
        lines, columns = (view.within(axis, Span(0, size[axis])) for axis in (0, 1))
        seen = exposed.reshape(crop.shape)[lines.slice, columns.slice]
        margins = lines.start, view.side - lines.stop, columns.start, view.side - columns.stop
        padded = cv2.copyMakeBorder(seen, *margins, cv2.BORDER_REPLICATE)
        return np.asarray(padded, np.uint8).reshape(crop.shape)

    def _exposed(self, crop: Floats) -> Floats:
        """Give [lines, columns * channels], the shape on which NumPy is fastest."""
        limits, rng = self._limits, self._rng
        side, _, channels = crop.shape
        if limits.blur and self._often() and self._often():
            crop = np.asarray(cv2.GaussianBlur(crop, (0, 0), limits.blur * rng.uniform(0.3, 1)))
        light: NDArray[np.floating] = crop.reshape(side, -1)
        level = float(light.mean()) + 1
        if self._often():
            light = level * (light / level) ** self._factor(limits.contrast)
        exposure = self._factor(limits.exposure) if self._often() or self._often() else 1
        gains = np.full((side, channels), exposure, np.float32)
        if channels > 1:
            gains *= [self._factor(limits.balance) for _ in range(channels)]
        if self._often():
            gains *= 1 + limits.streaks * rng.random() * self._noise(side, 1)
        light = light * gains.ravel()
        if self._often():
            light += limits.noise * rng.random() * level * exposure * self._noise(*light.shape)
        return np.asarray(light)

    def _noise(self, lines: int, columns: int) -> Floats:
        start = self._rng.integers(NOISE_SAMPLES - lines * columns)
        return self._normal[start : start + lines * columns].reshape(lines, columns)

    def _often(self) -> bool:
        return self._rng.random() < OFTEN

    def _factor(self, most: float) -> float:
        return float(most ** (2 * self._rng.random() - 1))
