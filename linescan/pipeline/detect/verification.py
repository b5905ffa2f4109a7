"""Have the verifier judge each patch that the screen cannot clear.

Patches lie on a fixed grid from the segment's first line and column, and every one with a
candidate is verified. So what is verified depends on the pixels alone.
"""

import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Scores
from linescan.core.spec import ModelSpec
from linescan.inference.scorer import Scorer
from linescan.pipeline.tiles.block import Block

LEAST_PROBABILITY = 1e-12  # Keeps logarithms finite.


def verify(block: Block, scorer: Scorer, screened: Scores) -> tuple[Scores, NDArray[np.bool_]]:
    """From the screen's [classes, rows, cells] give the final ones, and the cells verified.

    A cell that is not verified scores nothing. One that either network left NaN stays so.
    """
    spec, side = block.spec, block.spec.patch_cells
    assert spec.verifier
    is_clean = np.isin(spec.classes, spec.clean)
    candidates = block.surface.copy()
    if spec.clean:
        candidates &= screened[~is_clean].sum(axis=0) >= spec.verifier.screen_threshold
    final, verified = screened * 0, np.zeros_like(candidates)
    patches = np.unique(np.argwhere(candidates) // side, axis=0)
    if not len(patches):
        return final, verified
    judged = scorer.verify(block.crops(patches))
    for (top, left), scores in zip((patches * side).tolist(), judged, strict=True):
        place = np.s_[top : top + side, left : left + side]
        rows, cells = verified[place].shape
        final[:, *place] += _blended(scores[:, :rows, :cells], screened[:, *place], is_clean, spec)
        verified[place] = block.surface[place]
    return final, verified


def _blended(
    verified: Scores, screened: Scores, is_clean: NDArray[np.bool_], spec: ModelSpec
) -> Scores:
    """The screen has a share in the log odds of a defect, and none in its class."""
    if not (spec.clean and spec.verifier and (weight := spec.verifier.screen_weight)):
        return verified
    own, other = (
        np.maximum([x[is_clean].sum(axis=0), x[~is_clean].sum(axis=0)], LEAST_PROBABILITY)
        for x in (verified, screened)
    )
    kinds = own ** (1 - weight) * other**weight
    gains = kinds / kinds.sum(axis=0) / own
    return np.asarray(verified * gains[(~is_clean).astype(np.intp)], np.float32)
