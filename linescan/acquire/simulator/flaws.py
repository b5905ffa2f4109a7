"""Bowls, squats, grooves and head checks, and the large things that are mistaken for them."""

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

SMALLEST_RADIUS, LARGEST_RADIUS = 2, 110  # of a bowl, in pixels
SHALLOWEST, STEEPEST = 0.1, 2.2  # the steepest slope, as contrast
LONGEST_GROOVE = 900
LUMP_LIMIT = 1.5  # in standard deviations, so that a ragged outline stays on its patch


def _mound(radius: float, narrow: float, straight: float, angle: float, rng: Generator) -> Floats:
    """An ellipse of height 1, drawn out by `straight` each way. At an angle of 0 it lies across.

    Its section runs from a cone to a flat top, and from a sharp rim to a bell's long skirt.
    """
    top = 2.0 if rng.random() < 0.5 else log_uniform(rng, 1.3, 6)
    skirt = log_uniform(rng, 0.6, 5)
    ragged = rng.uniform(0, 0.16) if rng.random() < 0.5 else 0
    foot = (1 - RIM ** (1 / skirt)) ** (-1 / top)  # in radii
    spread = foot * math.exp(LUMP_LIMIT * ragged)
    sin, cos = abs(math.sin(angle)), abs(math.cos(angle))
    y, x = grid(
        spread * math.hypot(radius * sin, narrow * cos) + straight * sin + 2,
        spread * math.hypot(radius * cos, narrow * sin) + straight * cos + 2,
        rng,
    )
    u, v = turn(y, x, angle)
    distance = np.hypot(u / narrow, np.maximum(np.abs(v) - straight, 0) / radius) / foot
    if ragged:
        outline = lumps(distance, max(narrow * rng.uniform(0.5, 1.5), 3), rng)
        distance *= np.exp(ragged * outline.clip(-LUMP_LIMIT, LUMP_LIMIT))
    mound: Floats = (1 - np.minimum(distance, 1) ** top) ** skirt
    if rng.random() < 0.4:
        mound *= np.exp(np.clip(u / narrow, -1, 1) * rng.uniform(-0.5, 0.5))  # lopsided
    return mound / float(mound.max())


def _dish(rng: Generator) -> Floats:
    radius = SMALLEST_RADIUS + (LARGEST_RADIUS - SMALLEST_RADIUS) * rng.random() ** 1.7
    narrow = radius if rng.random() < 0.4 else radius / log_uniform(rng, 1, 3.5)
    return _mound(radius, max(narrow, SMALLEST_RADIUS), 0, rng.uniform(0, math.pi), rng)


def _bar(rng: Generator) -> Floats:
    """Mostly across the rail. Only a wide one lies along it, where a narrow one is a scratch."""
    radius = log_uniform(rng, 2, 36)
    straight = log_uniform(rng, 2 * radius + 12, LONGEST_GROOVE / 2)
    if radius > 14 and rng.random() < 0.4:
        return _mound(radius, radius, min(straight, 90), rng.uniform(0, math.pi), rng)
    steepest = min(0.9, 50 / straight)
    angle = rng.uniform(-steepest, steepest) if rng.random() < 0.7 else 0
    return _mound(radius, radius, straight, angle, rng)


def _shaded(shape: Floats, sign: int, look: Look, rng: Generator) -> Feature:
    light, mask = embossed(shape, sign * log_uniform(rng, SHALLOWEST, STEEPEST), look, rng)
    if rng.random() < look.irregularity / 4:  # broken steel is rougher than the rail around it
        size = rng.uniform(3, 10)
        relief = lumps(shape, size, rng) * np.minimum(2 * shape, 1) * (size * rng.uniform(0, 0.08))
        light *= shade(relief, look)
    return Feature(light, mask)


def _squat(look: Look, rng: Generator) -> Feature:
    """Two shallow lobes, dark since no wheel polishes them, and a bent crack between."""
    radius = rng.uniform(16, 62)
    apart, narrow = radius * rng.uniform(0.35, 0.75), radius * rng.uniform(0.7, 1.2)
    reach = 1.3 * max(radius, narrow)
    y, x = grid(reach + apart, reach + 0.6 * apart, rng)
    u, v = turn(y, x, rng.uniform(-0.6, 0.6))
    first, second = (
        np.maximum(1 - (((u - centre) / radius) ** 2 + (v / narrow) ** 2) / 1.4, 0) ** 2
        for centre in (-apart, apart)
    )
    lobes = first * rng.uniform(0.6, 1.6) + second
    lobes /= lobes.max()
    light, mask = embossed(lobes, -log_uniform(rng, SHALLOWEST, 0.9), look, rng)
    bend = rng.uniform(-0.9, 0.9) * np.abs(v) ** 1.5 / math.sqrt(narrow)
    crack = np.exp(-np.square((u - bend + lumps(u, 12, rng)) / rng.uniform(0.8, 2.2)))
    inside = np.minimum(lobes * rng.uniform(1, 4), 1)
    light *= (1 - rng.uniform(0.1, 0.55) * inside) * (1 - rng.uniform(0, 0.8) * crack * inside)
    return Feature(light, mask)


def _head_checks(look: Look, rng: Generator) -> Feature:
    """A run of open cracks, parallel and slanting, 3 to 7 mm apart."""
    lines, columns = rng.uniform(50, 170), rng.uniform(20, 45)
    y, x = grid(lines, columns + 6, rng)
    slant, period = rng.uniform(0.35, 1) * (-1) ** int(rng.integers(2)), rng.uniform(13, 30)
    u, _ = turn(y, x, slant)
    u += rng.uniform(-4, 4) * (x / columns) ** 2 + lumps(u, 24, rng)
    cracks = np.exp(-np.square((u % period - period / 2) / rng.uniform(1.2, 2.4)))
    frayed = np.abs(x + 2 * lumps(y, period, rng).clip(-2, 2))
    window = np.clip((columns - frayed) / 6, 0, 1) * np.clip((lines - np.abs(y)) / 6, 0, 1)
    cracks *= window
    light = shade(cracks * -rng.uniform(0.6, 3), look) * (1 - rng.uniform(0.35, 0.8) * cracks)
    return Feature(light, window > RIM)


def _large_stain(look: Look, rng: Generator) -> Feature:
    """Oil, water, rust or a shadow: darker or brighter, and perhaps of one colour."""
    shape = np.minimum((_dish if rng.random() < 0.7 else _bar)(rng) * rng.uniform(1, 3), 1)
    albedo = rng.uniform(0.3, 0.85) if rng.random() < 0.7 else rng.uniform(0.85, 1.5)
    redness = math.exp(rng.uniform(-0.3, 0.4) if rng.random() < 0.5 else 0)
    return painted(shape, albedo * redness, albedo / redness)


FLAWS: Kinds = {
    "bowl": (0.55, lambda look, rng: _shaded(_dish(rng), -1, look, rng)),
    "groove": (0.2, lambda look, rng: _shaded(_bar(rng), -1, look, rng)),
    "squat": (0.14, _squat),
    "head_checks": (0.11, _head_checks),
}
LARGE_CONFUSERS: Kinds = {
    "dome": (0.42, lambda look, rng: _shaded(_dish(rng), 1, look, rng)),
    "ridge": (0.2, lambda look, rng: _shaded(_bar(rng), 1, look, rng)),
    "large_stain": (0.38, _large_stain),
}
