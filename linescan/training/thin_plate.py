"""Warp patches by thin-plate splines through randomly displaced points (Bookstein, 1989)."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linescan.core.frame import Bytes

Floats = NDArray[np.float64]


def spline(knots: Floats, values: Floats, places: Floats) -> Floats:
    """Evaluate at `places` the surface through `values` at `knots` that bends least."""

    def basis(points: Floats) -> Floats:
        squares = np.square(points[:, None] - knots).sum(axis=2)
        radial = squares * np.log(np.maximum(squares, 1e-12))
        return np.column_stack([radial, np.ones(len(points)), points])

    at_knots = basis(knots)
    # The last rows keep the radial part free of anything that the affine part can do.
    system = np.vstack([at_knots, np.pad(at_knots[:, -3:].T, ((0, 0), (0, 3)))])
    weights = np.linalg.solve(system, np.pad(values, ((0, 3), (0, 0))))
    return np.asarray(basis(places) @ weights)


def warp(patch: Bytes, side: int, points: int, most_pixels: float, rng: Generator) -> Bytes:
    """Give the middle `side` pixels of [channels, lines, columns], with all channels bent alike.

    The corners stay where they are, and `points` inside move by up to `most_pixels` each way.
    """
    corners = np.array([[-1, -1], [-1, side], [side, -1], [side, side]])
    knots = np.vstack([corners, rng.uniform(0, side - 1, (points, 2))])
    moves = np.vstack([np.zeros((4, 2)), rng.uniform(-most_pixels, most_pixels, (points, 2))])
    grid = np.indices((side, side), dtype=np.float64).reshape(2, -1).T
    # Two close points that move apart would otherwise throw their neighbours much further.
    field = spline(knots, moves, grid).clip(-most_pixels, most_pixels)
    sources = grid + field + (patch.shape[-1] - side) // 2
    lines, columns = sources.T.reshape(2, side, side).astype(np.float32)
    edge = cv2.BORDER_REPLICATE
    return np.stack(
        [cv2.remap(plane, columns, lines, cv2.INTER_LINEAR, None, edge) for plane in patch]
    )
