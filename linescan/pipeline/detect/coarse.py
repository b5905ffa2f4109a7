"""Lay the coarse screen's scores over the cells, so that a large defect is flagged as a whole.

Its log odds are interpolated between the centres of its cells, which draws an outline that is
finer than they are.
"""

import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Scores
from linescan.pipeline.detect.verification import LEAST_PROBABILITY
from linescan.pipeline.tiles.block import Block


def with_coarse(votes: Scores, block: Block, coarse: Scores, defects: list[int]) -> Scores:
    """Raise the score of each cell that the coarse screen flags to the coarse score.

    `coarse` holds every class for `block.coarse`, and `votes` only those numbered in `defects`.
    A cell beside a coarse one that is NaN becomes so.
    """
    assert block.coarse
    spec, surface, side = block.spec, block.coarse.surface, block.spec.coarse_cells
    flagged = coarse[defects].sum(axis=0)
    own_rows = np.arange(*block.rows) - block.coarse.rows.start * side
    # Only rows near a coarse cell that is nearly flagged, or NaN, can change.
    is_active = (~(flagged < spec.extent_threshold / 2) & surface).any(axis=1)
    nearest = ((own_rows + shift) // side for shift in (-(side // 2), side // 2))
    changing = np.logical_or(*(is_active.take(rows, mode="clip") for rows in nearest))
    if not changing.any():
        return votes
    clean = np.delete(coarse, defects, axis=0).sum(axis=0)
    log_odds = np.log(_positive(flagged) / _positive(clean))
    # Cells off the surface have no weight, since which of them were scored depends on the block.
    sums = np.where(surface, [np.ones_like(clean), log_odds, *coarse[defects]], 0)
    sums = _interpolated(sums, 1, own_rows[changing], side)
    sums = _interpolated(sums, 2, np.arange(votes.shape[2]), side)
    score, classes = 1 / (1 + np.exp(-sums[1] / _positive(sums[0]))), sums[2:]
    lack = np.maximum(score - votes[:, changing].sum(axis=0), 0)
    gains = lack * classes / _positive(classes.sum(axis=0))
    raised = votes.copy()
    raised[:, changing] += np.where(score < spec.extent_threshold, 0, gains)
    return raised


def _positive(values: Scores) -> Scores:
    return np.maximum(values, LEAST_PROBABILITY)


def _interpolated(values: Scores, axis: int, cells: NDArray[np.intp], side: int) -> Scores:
    """The middle of a coarse cell keeps its value, so that a peak does."""
    own, within = np.divmod(cells, side)
    offset = within - (side - 1) / 2
    reach = np.floor(np.abs(offset))
    other = (own + np.sign(offset) * (reach > 0)).astype(np.intp)
    share = (reach / (side - 1 + side % 2)).astype(np.float32).reshape(-1, *[1] * (2 - axis))
    near, far = (values.take(index, axis, mode="clip") for index in (own, other))
    return np.asarray(near + share * (far - near), np.float32)
