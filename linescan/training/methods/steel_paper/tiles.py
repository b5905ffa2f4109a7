"""Training tiles: the middle of each picture as in the paper, or anywhere as in the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from linescan.core.frame import Bytes
from linescan.core.geometry import Box
from linescan.core.spec import ModelSpec
from linescan.training.example import Example
from linescan.training.patches import Indices, PatchSource, centre, point_in

TURNS = 6  # A tile as it is, three rotations and two flips.
NARROWEST_CLEAN_BAND = 8  # Model pixels.
CLEAN_SHARE = 0.4  # A detector sees little else, and it varies more than any one defect.
MOST_GAIN = 1.3


@dataclass(frozen=True, eq=False)
class Sample:
    """Something to cut tiles from."""

    plane: Bytes  # At the model's scale.
    target: int
    box: Box | None = None  # In sensor pixels; None is the whole plane.


def turned(tiles: Bytes) -> Bytes:
    """All tiles, then all of them rotated or flipped in each of five ways."""
    rotations = [np.rot90(tiles, quarters, axes=(-2, -1)) for quarters in range(4)]
    return np.concatenate([*rotations, tiles[..., ::-1], tiles[..., ::-1, :]])


def samples_of(
    examples: Sequence[Example], spec: ModelSpec, clean_outside_boxes: Sequence[str]
) -> list[list[Sample]]:
    """For each picture, and each clean band beside boxes, the samples that it offers."""
    pictures = []
    for index, example in enumerate(examples):
        surface = PatchSource(example, spec, index)
        plane = surface.planes[0]
        names = [example.picture_class or label.name for label in surface.labels]
        defects = [
            Sample(plane, spec.classes.index(name), label.box)
            for name, label in zip(names, surface.labels, strict=True)
        ]
        pictures.append(defects or [Sample(plane, spec.classes.index(spec.clean[0]))])
        if names and set(names) <= set(clean_outside_boxes):
            band = _widest_band(plane, [label.box for label in surface.labels], spec.scale)
            if min(band.shape) >= NARROWEST_CLEAN_BAND:
                pictures.append([Sample(band, spec.classes.index(spec.clean[0]))])
    return pictures


def centred_tiles(pictures: list[list[Sample]], spec: ModelSpec) -> tuple[Bytes, Indices]:
    """One tile a picture: all of it if it is a tile's size, or else about its first defect."""
    firsts = [samples[0] for samples in pictures]
    tiles = []
    for sample in firsts:
        middle = (
            centre(sample.box) // spec.scale if sample.box else np.array(sample.plane.shape) // 2
        )
        tiles.append(_window(sample.plane, middle, spec.tile)[0])
    return np.stack(tiles)[:, None], np.array([sample.target for sample in firsts])


def tiles_anywhere(
    pictures: list[list[Sample]], spec: ModelSpec, turn: bool, rng: Generator
) -> tuple[Bytes, Indices]:
    """One epoch of tiles, each in a new place, under a new light."""
    clean = np.array([samples[0].box is None for samples in pictures])
    # Clean pictures are often long strips, so each counts by its side.
    sides = np.sqrt([samples[0].plane.size for samples in pictures]) * clean
    odds = ~clean / (~clean).sum() * (1 - CLEAN_SHARE) + sides / max(sides.sum(), 1) * CLEAN_SHARE
    chosen = rng.choice(len(pictures), len(pictures) * (TURNS if turn else 1), p=odds / odds.sum())
    samples = [pictures[index][rng.integers(len(pictures[index]))] for index in chosen]
    tiles = np.stack([_off_centre(sample, spec, rng) for sample in samples])[:, None]
    if turn:
        tiles = turned(tiles)[
            rng.integers(TURNS, size=len(tiles)) * len(tiles) + np.arange(len(tiles))
        ]
    gains = MOST_GAIN ** rng.uniform(-1, 1, (len(tiles), 1, 1, 1)).astype(np.float32)
    lit = (tiles * gains).round().clip(0, 255).astype(np.uint8)
    return lit, np.array([sample.target for sample in samples])


def _off_centre(sample: Sample, spec: ModelSpec, rng: Generator) -> Bytes:
    """Treat clean and defective alike, lest a padded edge come to mean a defect."""
    plane, margin = sample.plane, spec.margins[0]
    point = point_in(sample.box, rng) // spec.scale if sample.box else rng.integers(plane.shape)
    window, inside = _window(plane, point, spec.tile)
    # The pipeline repeats a strip's edge. A mirror stands in for the surface beside other tiles.
    padded = (
        np.pad(window, margin, "edge") if rng.random() < 0.5 else np.pad(window, margin, "reflect")
    )
    top, left = (inside - rng.integers(spec.tile - 2 * margin, size=2)).clip(0, 2 * margin)
    return padded[top : top + spec.tile, left : left + spec.tile]


def _window(plane: Bytes, point: Indices, side: int) -> tuple[Bytes, Indices]:
    """The square of the plane that is most nearly centred on a point, and the point within it."""
    last = np.array(plane.shape) - side
    top, left = corner = (point - side // 2).clip(max=last).clip(0)
    window = plane[top : top + side, left : left + side]
    if window.shape != (side, side):
        window = np.pad(window, [(0, side - extent) for extent in window.shape], "reflect")
    return window, point - corner


def _widest_band(plane: Bytes, boxes: Sequence[Box], scale: int) -> Bytes:
    """The largest run of whole lines, or of whole columns, that no box comes near."""
    bands = []
    for axis, extent in enumerate(plane.shape):
        free = np.ones(extent, np.bool_)
        for box in boxes:
            free[max(box[axis].start // scale - 1, 0) : box[axis].stop // scale + 2] = False
        runs = np.flatnonzero(np.diff(free, prepend=False, append=False)).reshape(-1, 2)
        bands += [plane.take(range(*run), axis) for run in runs]
    return max(bands, key=lambda band: band.size, default=plane[:0])
