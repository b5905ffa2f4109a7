"""Scatter features over bare rail, and keep the labels fair.

Every cavity and flaw is visible where it lies, and nothing else comes near it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linescan.acquire.simulator.drawing import Draw, Feature, Kinds
from linescan.acquire.simulator.features import CONFUSERS, LARGEST, SMALLEST, cavity
from linescan.acquire.simulator.flaws import FLAWS, LARGE_CONFUSERS
from linescan.acquire.simulator.look import Look
from linescan.acquire.simulator.optics import Floats, expose, focus, noise_level
from linescan.acquire.simulator.surface import bare_rail
from linescan.core.errors import InputError
from linescan.core.geometry import Box, Span

NARROWEST = 16
PIXELS_PER_CAVITY = 60_000
PIXELS_PER_CONFUSER = 12_000
# Pixels kept free around each feature. Two cavities lie twice their clearance apart. Confusers
# need some too: a red speck just before a blue one would be an unlabelled cavity.
CAVITY_CLEARANCE, CONFUSER_CLEARANCE = 8, 4
FLAW_CLEARANCE = 20
AVERAGED_FROM = 24  # a flaw thicker than this many pixels may be fainter than the texture
DRAWS, PLACES = 40, 12  # features tried, and places for each, before a strip counts as full

# The least contrast that a defect may have, given that of the texture and the noise.
type Faintest = Callable[[Feature, Look, float], float]


@dataclass(frozen=True, eq=False)
class Strip:
    pixels: NDArray[np.uint8]  # [lines, width, 2]: red, blue
    cavities: list[Box]
    confusers: list[tuple[str, Box]]
    mask: NDArray[np.bool_]  # [lines, width]: true inside cavities and flaws
    flaws: list[tuple[str, Box]]


def simulate_rail(
    seed: int,
    lines: int = 2048,
    width: int = 320,
    *,
    cavities: int | None = None,
    confusers: int | None = None,
    flaws: int = 0,
    large_confusers: int = 0,
    look: Look | None = None,
) -> Strip:
    """Render a strip of rail. The same arguments give the same strip.

    A count of None follows the area, and a look of None is drawn from the seed. A strip that is
    too small for its counts holds as many as fit.
    """
    for name, value, least in (
        ("seed", seed, 0),
        ("lines", lines, 1),
        ("width", width, NARROWEST),
        ("cavities", cavities or 0, 0),
        ("confusers", confusers or 0, 0),
        ("flaws", flaws, 0),
        ("large_confusers", large_confusers, 0),
    ):
        if value < least:
            raise InputError(f"cannot simulate rail: {name} must be at least {least}, not {value}")

    look_rng, rng, noise_rng = np.random.default_rng(seed).spawn(3)
    look = look or Look.random(look_rng)
    scene = _Scene(bare_rail(lines, width, look, rng), look, rng)
    if cavities is None:
        cavities = rng.poisson(lines * width / PIXELS_PER_CAVITY)
    if confusers is None:
        confusers = rng.poisson(lines * width / PIXELS_PER_CONFUSER)

    # The large go first, while there is room.
    flawed = _scatter(FLAWS, flaws, scene.add_flaw, rng)
    marks = _scatter(LARGE_CONFUSERS, large_confusers, scene.add_confuser, rng)
    dug: list[Box] = []
    while len(dug) < cavities and (box := scene.add_cavity()):
        dug.append(box)
    marks += _scatter(CONFUSERS, confusers, scene.add_confuser, rng)

    pixels = expose(scene.light, look, noise_rng)
    marks, flawed = (sorted(each, key=lambda mark: mark[1]) for each in (marks, flawed))
    return Strip(pixels, sorted(dug), marks, scene.mask, flawed)


def _scatter(
    kinds: Kinds, count: int, add: Callable[[Draw], Box | None], rng: Generator
) -> list[tuple[str, Box]]:
    added: list[tuple[str, Box]] = []
    shares = {kind: share for kind, (share, _) in kinds.items()}
    while len(added) < count and shares:
        weights = np.array(list(shares.values()))
        kind = list(shares)[rng.choice(len(shares), p=weights / weights.sum())]
        if box := add(kinds[kind][1]):
            added.append((kind, box))
        else:
            del shares[kind]  # smaller kinds may still fit
    return added


class _Scene:
    def __init__(self, light: Floats, look: Look, rng: Generator) -> None:
        self.light = light
        self.mask: NDArray[np.bool_] = np.zeros(light.shape[1:], dtype=np.bool_)
        self._taken = np.zeros_like(self.mask)
        self._look, self._rng = look, rng

    def add_cavity(self) -> Box | None:
        return self._add_defect(cavity, CAVITY_CLEARANCE, LARGEST, _faintest_cavity)

    def add_flaw(self, draw: Draw) -> Box | None:
        return self._add_defect(draw, FLAW_CLEARANCE, max(self.mask.shape), _faintest_flaw)

    def add_confuser(self, draw: Draw) -> Box | None:
        for _ in range(DRAWS):
            if found := self._find_room(draw(self._look, self._rng), CONFUSER_CLEARANCE):
                feature, patch, box = found
                self._paint(feature, patch, box, CONFUSER_CLEARANCE)
                return box
        return None

    def _add_defect(
        self, draw: Draw, clearance: int, largest: int, faintest: Faintest
    ) -> Box | None:
        for _ in range(DRAWS):
            if not (found := self._find_room(draw(self._look, self._rng), clearance)):
                continue
            feature, patch, box = found
            if not all(SMALLEST <= span.length <= largest for span in box):
                continue
            if _visible(feature, self.light[:, *_slices(patch)], self._look, faintest):
                self._paint(feature, patch, box, clearance)
                self.mask[_slices(patch)] |= feature.mask
                return box
        return None

    def _find_room(self, feature: Feature, margin: int) -> tuple[Feature, Box, Box] | None:
        """The part of a feature that is in view, where its patch lies, and its tight box.

        A side may cut off up to half of a feature. An end may not, or it would show as a seam.
        """
        lines, width = self.mask.shape
        own = _bounds(feature.mask)
        if not 0 < own.lines.length <= lines:
            return None
        middle = (own.columns.start + own.columns.stop) // 2
        for _ in range(PLACES):
            top = int(self._rng.integers(lines - own.lines.length + 1)) - own.lines.start
            left = int(self._rng.integers(width)) - middle
            if self._taken[_slices(_moved(own, top, left), margin)].any():
                continue
            height, breadth = feature.mask.shape
            patch = Box(
                Span(top, top + height).clipped(0, lines),
                Span(left, left + breadth).clipped(0, width),
            )
            view = _slices(_moved(patch, -top, -left))
            seen = Feature(feature.light[:, *view], feature.mask[view])
            box = _moved(_bounds(seen.mask), patch.lines.start, patch.columns.start)
            if box.area:
                return seen, patch, box
        return None

    def _paint(self, feature: Feature, patch: Box, box: Box, margin: int) -> None:
        self.light[:, *_slices(patch)] *= feature.light
        self._taken[_slices(box, margin)] = True


def _faintest_cavity(feature: Feature, look: Look, texture: float) -> float:
    return texture


def _faintest_flaw(feature: Feature, look: Look, texture: float) -> float:
    """A thick flaw averages fine texture away, and competes with the rail's long waves."""
    thickness = float(feature.mask.sum()) / max(span.length for span in _bounds(feature.mask))
    return max(texture * min(1, AVERAGED_FROM / thickness), 6 * look.waviness)


def _visible(feature: Feature, bare: Floats, look: Look, faintest: Faintest) -> bool:
    """Whether both of a defect's sides stand out, through the lens, from texture and noise."""
    level: Floats = bare.mean(axis=(1, 2))
    headroom = np.maximum(255 / level, 1)[:, None, None]
    seen = np.minimum(focus(feature.light, look), headroom)
    contrast = (seen[0] - seen[1]) / 2
    noise = float((noise_level(level, look) / level).max())
    texture = float(np.linalg.norm([5 * look.roughness, 1.5 * look.grain, 2 * noise]))
    least = max(0.1, faintest(feature, look, texture))
    sides = np.maximum(contrast, 0), np.maximum(-contrast, 0)
    # A small cavity needs more contrast than a large one, whose pixels average the noise away.
    return all(side.max() >= least and np.linalg.norm(side) >= 6 * noise for side in sides)


def _bounds(mask: NDArray[np.bool_]) -> Box:
    left, top, width, lines = cv2.boundingRect(mask.view(np.uint8))
    return Box(Span(top, top + lines), Span(left, left + width))


def _moved(box: Box, lines: int, columns: int) -> Box:
    return Box(
        Span(box.lines.start + lines, box.lines.stop + lines),
        Span(box.columns.start + columns, box.columns.stop + columns),
    )


def _slices(box: Box, margin: int = 0) -> tuple[slice, ...]:
    return tuple(slice(max(span.start - margin, 0), span.stop + margin) for span in box)
