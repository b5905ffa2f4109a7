"""Cavities, and the things that are mistaken for them, each drawn on a small patch of its own."""

import math

import numpy as np
from numpy.random import Generator

from linescan.acquire.simulator.drawing import (
    RIM,
    Feature,
    Kinds,
    embossed,
    grid,
    lumps,
    painted,
    turn,
)
from linescan.acquire.simulator.look import Look, log_uniform
from linescan.acquire.simulator.optics import Floats, shade

SMALLEST, LARGEST = 3, 40  # a cavity's diameter, in pixels
SHALLOWEST, STEEPEST = 0.15, 2.6  # the steepest slope of a cavity or a bump, as contrast


def _around(usual: float, low: float, high: float, rng: Generator) -> float:
    """A draw that is often near the usual value, and rarely near a limit."""
    return math.exp(rng.triangular(math.log(low), math.log(usual), math.log(high)))


def _blob(diameter: float, rng: Generator, *, irregular: bool) -> Floats:
    """A mound of height 1: Gaussian, or else lopsided, ragged, conical or flat-topped."""
    radius = diameter / 2
    narrow = radius if rng.random() < 0.4 else max(radius / rng.uniform(1, 2.6), min(radius, 2.4))
    y, x = grid(1.35 * radius + 1, 1.35 * radius + 1, rng)
    u, v = turn(y, x, rng.uniform(0, 2 * math.pi))
    distance = np.hypot(u / radius, v / narrow)
    steepness = 2.0
    if irregular:
        steepness = log_uniform(rng, 1.6, min(3 + narrow, 9))
        distance *= np.exp(rng.uniform(0, 0.22) * lumps(distance, max(narrow / 1.6, 2), rng))
    blob: Floats = np.exp(math.log(RIM) * np.minimum(distance, 3) ** steepness)
    if irregular:
        blob *= np.exp(-rng.uniform(0, narrow / 10) * distance**2)  # wide floors are dished
        blob *= np.exp(np.clip(u / radius, -1, 1) * rng.uniform(0, 0.7))
        blob *= 1 + rng.uniform(0, 0.5) / max(narrow, 5) * lumps(blob, 2.5, rng)
    return blob / float(blob.max())


def _shaded(shape: Floats, sign: int, look: Look, rng: Generator) -> Feature:
    """Cavities and bumps come from one mould, so that only polarity tells them apart."""
    return embossed(shape, sign * _around(1.25, SHALLOWEST, STEEPEST, rng), look, rng)


def _mound(look: Look, rng: Generator, largest: float = LARGEST) -> Floats:
    diameter = _around(15, SMALLEST, largest, rng)
    return _blob(diameter, rng, irregular=rng.random() < look.irregularity)


def cavity(look: Look, rng: Generator) -> Feature:
    return _shaded(_mound(look, rng), -1, look, rng)


def _bump(look: Look, rng: Generator) -> Feature:
    return _shaded(_mound(look, rng), 1, look, rng)


def _bump_pair(look: Look, rng: Generator) -> Feature:
    """One bump after another: the saddle between them is lit as a cavity is."""
    diameter = rng.uniform(4, 9)
    y, x = grid(1.4 * diameter, diameter, rng)
    u, v = turn(y, x, rng.normal(0, 0.3))
    apart = diameter * rng.uniform(0.35, 0.6)
    first, second = (
        np.exp(math.log(RIM) * ((u - centre) ** 2 + v**2) / (diameter / 2) ** 2)
        for centre in (-apart, apart)
    )
    pair: Floats = (first * rng.uniform(0.7, 1.4) + second).astype(np.float32)
    return _shaded(pair, 1, look, rng)


def _dark_stain(look: Look, rng: Generator) -> Feature:
    albedo = rng.uniform(0.25, 0.8)
    return painted(_mound(look, rng, 56), albedo, albedo * rng.uniform(0.92, 1.08))


def _coloured_stain(look: Look, rng: Generator) -> Feature:
    """Rust, leaves or paint. One colour only: red followed by blue would be a cavity."""
    strong, weak = rng.uniform(0.85, 1.4), rng.uniform(0.4, 0.8)
    red, blue = (strong, weak) if rng.random() < 0.65 else (weak, strong)
    return painted(_mound(look, rng), red, blue)


def _speck(look: Look, rng: Generator) -> Feature:
    """A facet or a grain of sand that glints in one light, or in both."""
    gain = log_uniform(rng, 1.4, 3.5)
    red, blue = ((gain, 1.0), (1.0, gain), (gain, gain * rng.uniform(0.8, 1.2)))[rng.integers(3)]
    return painted(_blob(log_uniform(rng, 2, 8), rng, irregular=False), red, blue)


def _grinding(look: Look, rng: Generator) -> Feature:
    """A patch of fine parallel ridges, left across the rail by a grinding stone."""
    lines, columns = rng.uniform(12, 34), rng.uniform(14, 44)
    y, x = grid(lines, columns, rng)
    u, v = turn(y, x, rng.normal(0, 0.3))
    window = np.clip(2 - 2 * np.hypot(y / lines, x / columns), 0, 1)
    period = rng.uniform(3.5, 8)
    phase = (u + v**2 * rng.uniform(-0.004, 0.004)) * (2 * math.pi / period)
    ridges = np.sin(phase + 0.35 * lumps(window, 14, rng)) * (period / (2 * math.pi))
    light = shade(ridges * window * log_uniform(rng, 0.1, 0.55), look)
    return Feature(light * (1 + rng.uniform(0, 0.15) * window), window > RIM)


def _microcrack(look: Look, rng: Generator) -> Feature:
    """A dark hairline, too narrow to have a floor, whose lips catch a little light."""
    reach, angle = rng.uniform(9, 28), rng.uniform(-1.1, 1.1)
    y, x = grid(reach * abs(math.sin(angle)) + 6, reach * math.cos(angle) + 6, rng)
    u, v = turn(y, x, angle)
    u += rng.uniform(-3, 3) * (v / reach) ** 2 + 0.5 * lumps(u, 6, rng)
    line = np.exp(-((u / rng.uniform(0.6, 1.1)) ** 2)) * np.clip(3 - 3 * np.abs(v) / reach, 0, 1)
    light = shade(line * -rng.uniform(0, 0.8), look) * (1 - rng.uniform(0.3, 0.75) * line)
    return Feature(light, line > RIM)


def _scratch(look: Look, rng: Generator) -> Feature:
    """It runs with the light, so it has no slope to show, and both lamps see the same."""
    reach, lean = log_uniform(rng, 15, 160), rng.normal(0, 0.015)
    y, x = grid(reach, abs(lean) * reach + 4, rng)
    line = np.exp(-(((x - lean * y) / rng.uniform(0.6, 1.8)) ** 2))
    line *= np.clip((1 - (y / reach) ** 2) * (1 + 0.25 * lumps(y, 9, rng)), 0, 1)
    gain = rng.uniform(1.2, 1.9) if rng.random() < 0.6 else rng.uniform(0.45, 0.8)
    return painted(line, gain, gain)


CONFUSERS: Kinds = {
    "bump": (0.2, _bump),
    "bump_pair": (0.12, _bump_pair),
    "dark_stain": (0.12, _dark_stain),
    "coloured_stain": (0.1, _coloured_stain),
    "speck": (0.18, _speck),
    "grinding": (0.1, _grinding),
    "microcrack": (0.11, _microcrack),
    "scratch": (0.07, _scratch),
}
