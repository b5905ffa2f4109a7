"""Cut tiles as the pipeline will meet them, and vary all that should not matter.

Defective and clean tiles are varied alike, so that no seam, edge or noise gives a class away.
"""

import math
from collections.abc import Sequence
from typing import cast

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.core.spec import ModelSpec
from linescan.pipeline.tiles.preprocess import normalise
from linescan.training.methods.classes.recipe import Recipe
from linescan.training.methods.classes.regions import Region

Levels = NDArray[np.float32]

BLANK_SHARE = 0.05
ZOOMED_SHARE, ZOOM = 0.5, 1.3
CUT_SHARE = 0.12  # For each side of a tile, how often the picture is made to end within it.
GRAFT_CUT_SHARE = 0.7  # The same, for a piece that is blended into other surface.
# What lies beyond a picture's end: the pipeline's padding, more of the same, or something else.
BORDERS = (cv2.BORDER_REPLICATE,) * 5 + (cv2.BORDER_REFLECT, cv2.BORDER_WRAP) + (None,) * 4
GAIN, CONTRAST = 1.6, 1.35
NOISY_SHARE, NOISE = 0.3, 5.0  # Grey levels at the sensor.


class Tiles:
    def __init__(self, spec: ModelSpec, recipe: Recipe, rng: Generator) -> None:
        self._spec, self._recipe, self._rng = spec, recipe, rng
        self._shape = (spec.tile, spec.tile, len(spec.channels))
        self._clean = self._blank()  # The latest clean tile, to lay beside and over others.

    def batch(self, regions: Sequence[Region]) -> tuple[Bytes, NDArray[np.bool_]]:
        """Give a tile of each region, a few blank ones, and which classes are right for each."""
        spec = self._spec
        blanks = round(BLANK_SHARE * len(regions)) if spec.clean else 0
        tiles = [self._tile(region) for region in regions]
        tiles += [self._beside_something(self._blank()) for _ in range(blanks)]
        answers = [region.answers for region in regions] + [spec.clean] * blanks
        right = np.array([[name in names for name in spec.classes] for names in answers])
        return normalise(self._exposed(np.stack(tiles)), spec.normalisation), right

    def _tile(self, region: Region) -> Levels:
        rng, is_clean = self._rng, region.answers == self._spec.clean
        border = BORDERS[rng.integers(len(BORDERS))]
        if border == cv2.BORDER_REFLECT and len(self._spec.channels) > 1:
            border = cv2.BORDER_WRAP  # Under opposed lights, a mirror turns bumps into cavities.
        is_grafted = border is None and rng.random() < 0.5
        part, margins = self._cut(region, is_clean, GRAFT_CUT_SHARE if is_grafted else CUT_SHARE)
        padded = cv2.copyMakeBorder(part, *margins, border or cv2.BORDER_REPLICATE)
        tile = padded.reshape(self._shape).astype(np.float32)
        if border is None:
            beyond = cv2.copyMakeBorder(
                np.zeros(part.shape[:2], np.float32), *margins, cv2.BORDER_CONSTANT, value=[1]
            )
            if is_grafted:
                beyond = cv2.blur(beyond, (self._spec.tile // 8 + 1,) * 2)
            around = self._surroundings(float(tile.mean()), is_grafted)
            tile += beyond[:, :, None] * (around - tile)
        other, self._clean = self._clean, tile if is_clean else self._clean
        if self._spec.clean and rng.random() < self._recipe.overlay:
            tile = tile * (1 + rng.uniform(0, 0.6) * ((other + 8) / (other.mean() + 8) - 1))
        return self._turned(tile)

    def _cut(
        self, region: Region, is_clean: bool, cut_share: float
    ) -> tuple[Bytes, tuple[int, int, int, int]]:
        """The picture's part of a tile, at the model's scale, and the margins that it leaves."""
        spec, rng, pixels = self._spec, self._rng, region.example.pixels
        zoom = ZOOM ** rng.uniform(-1, 1) if rng.random() < ZOOMED_SHARE else 1
        step, nearest = spec.scale * zoom, 1 if is_clean else max(spec.tile // 6, 1)
        spans, margins = [], []
        for at, extent in zip(region.point(rng).tolist(), pixels.shape, strict=False):
            # The point lies anywhere in the tile's central cell.
            before = spec.margins[0] + int(rng.integers(spec.stride))
            room = before, spec.tile - before
            held = [min(room[0], int(at / step)), min(room[1], max(int((extent - at) / step), 1))]
            for side in (0, 1):
                if rng.random() < cut_share:
                    held[side] = min(held[side], int(rng.integers(nearest, spec.tile // 2 + 1)))
            spans.append(slice(at - int(held[0] * step), at + math.ceil(held[1] * step)))
            margins += [room[0] - held[0], room[1] - held[1]]
        top, bottom, left, right = margins
        size = spec.tile - left - right, spec.tile - top - bottom
        part = cv2.resize(pixels[*spans], size, interpolation=cv2.INTER_AREA)
        return cast(Bytes, part).reshape(*size[::-1], -1), (top, bottom, left, right)

    def _surroundings(self, level: float, is_seamless: bool = False) -> Levels:
        """Black background, bare strip or clean surface, at its own level or at the given one."""
        rng = self._rng
        if not is_seamless and rng.random() < 0.3:
            return np.full(self._shape, rng.uniform(0, 5) ** 2, np.float32)
        tile = self._blank() if rng.random() < 0.5 or not self._spec.clean else self._clean.copy()
        if is_seamless or rng.random() < 0.3:
            tile += level - tile.mean()
        return tile

    def _blank(self) -> Levels:
        """Featureless strip, with a camera's noise: by pixel, by column and by line."""
        rng, side = self._rng, self._spec.tile
        tile = np.full(self._shape, rng.uniform(0, 255), np.float32)
        for shape, most in ((self._shape, 40), ((1, side, 1), 5), ((side, 1, 1), 3)):
            if rng.random() < 0.7:
                deviation = most * rng.random() ** 2 / self._spec.scale
                tile += deviation * rng.standard_normal(shape, np.float32)
        return tile

    def _beside_something(self, tile: Levels) -> Levels:
        if self._rng.random() < 0.5:
            edge = self._rng.integers(self._spec.tile)
            tile[:, edge:] = self._surroundings(float(tile.mean()))[:, edge:]
        return self._turned(tile)

    def _turned(self, tile: Levels) -> Levels:
        lines, columns, transposed = self._rng.random(3)
        # Reversed lines turn a cavity into a bump, unless red and blue change places. Three
        # channels may be those lights or plain colour, and no flip is right for both.
        if self._recipe.flip and lines < 0.5 and len(self._spec.channels) < 3:
            tile = tile[::-1, :, ::-1]
        if self._recipe.flip and columns < 0.5:
            tile = tile[:, ::-1]
        return tile.swapaxes(0, 1) if transposed < self._recipe.transpose else tile

    def _exposed(self, tiles: Levels) -> Bytes:
        rng, each = self._rng, (len(tiles), 1, 1, 1)
        gain, contrast = (
            (most ** rng.triangular(-1, 0, 1, each)).astype(np.float32) for most in (GAIN, CONTRAST)
        )
        mean = tiles.mean(axis=(1, 2), keepdims=True)
        tiles = tiles * (gain * contrast) + mean * gain * (1 - contrast)
        for index in np.flatnonzero(rng.random(len(tiles)) < NOISY_SHARE):
            deviation = rng.exponential(NOISE) / self._spec.scale
            tiles[index] += deviation * rng.standard_normal(self._shape, np.float32)
        return np.ascontiguousarray((tiles + 0.5).clip(0, 255), np.uint8)
