"""What every feature of the rail is drawn with, on a small patch of its own."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linescan.acquire.simulator.look import Look
from linescan.acquire.simulator.optics import Floats, shade

RIM = 0.08  # a feature ends where it has fallen to this share of its peak


class Feature(NamedTuple):
    light: Floats  # [2, lines, width], relative to bare rail
    mask: NDArray[np.bool_]


type Draw = Callable[[Look, Generator], Feature]
type Kinds = dict[str, tuple[float, Draw]]  # Each kind's share, and how to draw it.


def grid(lines: float, columns: float, rng: Generator) -> tuple[Floats, Floats]:
    """Coordinates that reach this far each way from a centre that lies between pixels."""
    y, x = (
        np.arange(-math.ceil(reach) - 1, math.ceil(reach) + 2, dtype=np.float32)
        + rng.uniform(-0.5, 0.5)
        for reach in (lines, columns)
    )
    return y[:, None], x[None, :]


def turn(y: Floats, x: Floats, angle: float) -> tuple[Floats, Floats]:
    cos, sin = math.cos(angle), math.sin(angle)
    return y * cos - x * sin, y * sin + x * cos


def lumps(like: Floats, size: float, rng: Generator) -> Floats:
    """Smooth noise, with lumps of about this many pixels."""
    lines, width = like.shape
    knots = rng.standard_normal((int(lines / size) + 2, int(width / size) + 2), dtype=np.float32)
    smooth = cv2.resize(knots, (width, lines), interpolation=cv2.INTER_CUBIC)
    return np.asarray(smooth, dtype=np.float32)


def embossed(shape: Floats, contrast: float, look: Look, rng: Generator) -> Feature:
    """Steel raised to a shape, whose steepest slope has this contrast. A negative one sinks it."""
    slope = float(np.abs(shape[2:] - shape[:-2]).max()) / 2
    light = shade(shape * (contrast / slope), look)
    if rng.random() < look.irregularity / 2:
        light *= 1 - rng.uniform(-0.1, 0.45) * shape  # dirt, or freshly broken steel
    return Feature(light, shape > RIM)


def painted(shape: Floats, red: float, blue: float) -> Feature:
    """Flat steel whose albedo is multiplied by these factors where the shape is 1."""
    gains = np.array([red - 1, blue - 1], dtype=np.float32)[:, None, None]
    return Feature(1 + gains * shape, shape > RIM)
