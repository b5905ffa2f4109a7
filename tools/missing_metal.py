"""Draw holes, edge damage and breaks into a picture of real or simulated steel.

Each outline is a mask of the picture's size. `cut_out` then shows the background through it.

    gone = hole(pixels.shape, rng, surface=Span(0, 1600), radius=8)
    pixels = cut_out(pixels, gone, rng)
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.core.geometry import Box, Span

Mask = NDArray[np.bool_]
Size = tuple[int, ...]  # Lines and columns. Channels may follow.
Random = np.random.Generator

END_LINES = 32  # Nothing is drawn nearer to the first or last line.


def cut_out(
    pixels: Bytes, gone: Mask, rng: Random, level: float = 4, noise: float = 1.5, blur: float = 0.8
) -> Bytes:
    """The background has that level and noise, and the lens blurs by that many pixels."""
    lines, columns = box_of(gone)
    place = (
        lines.widened(8).clipped(0, len(gone)).slice,
        columns.widened(8).clipped(0, 1 << 30).slice,
    )
    share, steel = gone[place].astype(np.float32), pixels[place]
    share = cv2.GaussianBlur(share, (0, 0), blur) if blur else share
    share = share.reshape(share.shape + (1,) * (pixels.ndim - 2))
    result = pixels.copy()
    mixed = steel * (1 - share) + rng.normal(level, noise, steel.shape) * share
    result[place] = np.rint(mixed).clip(0, 255)
    return result


def box_of(gone: Mask) -> Box:
    left, top, width, height = cv2.boundingRect(gone.view(np.uint8))
    return Box(Span(top, top + height), Span(left, left + width))


def hole(size: Size, rng: Random, surface: Span, radius: float) -> Mask:
    """Round, oval or ragged. `radius` is that of the narrow way."""
    stretch = rng.choice([1, rng.uniform(1, 2)]), rng.choice([1, rng.uniform(1, 2)])
    reach = 1.3 * radius * np.array(stretch)
    centre = _somewhere(rng, Span(*surface).widened(-16), reach[0]), _line(size, rng, reach[1])
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    radii = radius * (1 + rng.choice([0, 0.3]) * rng.random(len(angles)))
    around = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return _polygon(size, centre + around * radii[:, None] * stretch)


def notch(
    size: Size, rng: Random, surface: Span, depth: float, lines: float, form: str | None = None
) -> Mask:
    """In either edge. Its form is `square`, `round` or `pointed`: by default, any."""
    along = np.linspace(-1, 1, 33)
    forms = {"square": along * 0 + 1, "round": np.sqrt(1 - along**2), "pointed": 1 - abs(along)}
    line = _line(size, rng, lines / 2) + along * lines / 2
    return _from_edge(size, rng, surface, depth * forms[form or rng.choice([*forms])], line)


def crack(size: Size, rng: Random, surface: Span, depth: float, lines: float) -> Mask:
    """It runs in from either edge, a little askew, and narrows to a half."""
    inward = np.linspace(0, depth, 8)
    course = rng.uniform(-0.4, 0.4) * inward + rng.normal(0, 1, len(inward)).cumsum()
    course += _line(size, rng, abs(course).max() + lines)
    half = np.linspace(lines / 2, lines / 4, len(inward))
    outline = np.r_[inward, inward[::-1]], np.r_[course - half, (course + half)[::-1]]
    return _from_edge(size, rng, surface, *outline)


def slit(size: Size, rng: Random, surface: Span, columns: int, lines: int) -> Mask:
    """It runs along the surface."""
    left = int(_somewhere(rng, Span(*surface).widened(-32), columns))
    top = int(rng.integers(max(0, size[0] - lines) + 1))
    gone = np.zeros(size[:2], np.bool_)
    gone[top : top + lines, left : left + columns] = True
    return gone


def fracture(
    size: Size, rng: Random, surface: Span, lines: float, slope: float = 0, jag: float = 0
) -> Mask:
    """Right across the surface, and 40 columns past it. It strays from its line by `jag` lines.

    With no slope and no jag, and few lines, it is a rail's joint.
    """
    columns = np.linspace(surface.start - 40, surface.stop + 40, rng.integers(7, 16))
    zigzag = rng.uniform(0.5, 1, len(columns)) * (-1) ** np.arange(len(columns))
    course = slope * (columns - columns.mean()) + jag * zigzag
    course += _line(size, rng, abs(course).max() + lines / 2) - lines / 2
    outline = np.r_[columns, columns[::-1]], np.r_[course, course[::-1] + lines - 1]
    return _polygon(size, np.stack(outline, axis=1))


def _from_edge(
    size: Size, rng: Random, surface: Span, depths: NDArray[np.float64], lines: NDArray[np.float64]
) -> Mask:
    """The edge that has a background beside it, if only one has."""
    sides = [side for side in (0, 1) if (surface.start > 0, surface.stop < size[1])[side]]
    depths, lines = np.r_[-16, depths, -16], np.r_[lines[0], lines, lines[-1]]
    columns = surface.stop - 1 - depths if rng.choice(sides or [0, 1]) else surface.start + depths
    return _polygon(size, np.stack([columns, lines], axis=1))


def _line(size: Size, rng: Random, reach: float) -> float:
    return _somewhere(rng, Span(0, size[0]).widened(-END_LINES), reach)


def _somewhere(rng: Random, span: Span, reach: float) -> float:
    return sum(span) / 2 + rng.uniform(-1, 1) * max(0, span.length / 2 - reach)


def _polygon(size: Size, corners: NDArray[np.float64]) -> Mask:
    gone = np.zeros(size[:2], np.uint8)
    cv2.fillPoly(gone, [np.rint(corners).astype(np.int32)], (1,))
    return gone.view(np.bool_)
