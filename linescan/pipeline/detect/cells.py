"""What the two detectors make of each cell of a block."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from linescan.core.errors import BackendError
from linescan.core.frame import Bytes, Scores
from linescan.core.geometry import Span
from linescan.core.spec import ModelSpec
from linescan.inference.scorer import Scorer
from linescan.pipeline.detect.coarse import with_coarse
from linescan.pipeline.detect.threshold import detect
from linescan.pipeline.detect.verification import verify
from linescan.pipeline.tiles.block import Block, Columns

Mask = NDArray[np.bool_]
Stage = Literal["screened", "verified"]


@dataclass(frozen=True, slots=True)
class Cells:
    """Arrays of [rows, cells]."""

    rows: Span
    side: int  # Of a cell, in sensor pixels.
    columns: Columns  # Of each row's surface.
    votes: Scores  # One such array of probabilities for each defect class.
    score: Scores
    cnn: Mask
    threshold: Mask

    def part(self, rows: Span) -> Cells:
        chosen = slice(rows.start - self.rows.start, rows.stop - self.rows.start)
        return Cells(
            rows,
            self.side,
            self.columns[chosen],
            self.votes[:, chosen],
            self.score[chosen],
            self.cnn[chosen],
            self.threshold[chosen],
        )


@dataclass(frozen=True, slots=True)
class Failure:
    """Rows in which the backend left at least one cell unscored."""

    rows: Mask
    cause: str


class Judged(NamedTuple):
    kinds: list[Cells]  # As they bear on defects and, if the model knows any, on nuisances.
    failure: Failure | None
    area: Counter[Stage]  # Sensor pixels, in whole cells.


def judge(block: Block, scorer: Scorer) -> Judged:
    spec, surface = block.spec, block.surface
    threshold = np.zeros(surface.shape, np.bool_)
    votes = np.zeros((len(spec.defect_classes), *surface.shape), np.float32)
    cause, area = f"backend {scorer.backend} gave scores that are not numbers", Counter[Stage]()
    if block.cells.length:
        hits = detect(block.for_threshold, spec.channels, spec.detector, spec.stride)
        threshold[:, block.cells.slice] = _any_in_cell(hits, spec.stride)
        try:
            votes, area = _votes(block, scorer)
        except BackendError as error:
            cause, votes[:] = str(error), np.nan
    failure = None
    if np.isnan(votes).any():
        unscored = np.isnan(votes).any(axis=0) & surface
        failure = Failure(unscored.any(axis=1), cause) if unscored.any() else None
        votes, surface = np.nan_to_num(votes), surface & ~unscored
    threshold &= block.surface
    score = _score(votes, spec)
    if not spec.nuisance:
        return Judged([_cells(block, votes, score, threshold, surface)], failure, area)
    # Each cell goes to one kind, so that a defect beside a joint stays a defect of its own. It
    # takes its whole score along, or one that is torn between the kinds would raise neither.
    harmless = np.isin(spec.defect_classes, spec.nuisance)[:, None, None]
    of_defects, of_nuisances = votes * ~harmless, votes * harmless
    is_nuisance = _score(of_nuisances, spec) > _score(of_defects, spec)
    is_nuisance &= score >= _least_flagged(spec)
    kinds = [
        _cells(block, of_defects, score, threshold & ~is_nuisance, surface & ~is_nuisance),
        _cells(block, of_nuisances, score, threshold & is_nuisance, surface & is_nuisance),
    ]
    return Judged(kinds, failure, area)


def _votes(block: Block, scorer: Scorer) -> tuple[Scores, Counter[Stage]]:
    spec = block.spec
    probabilities, area = _screened(block, scorer), Counter[Stage]()
    area["screened"] = int(np.count_nonzero(block.surface)) * spec.cell**2
    if spec.verifier:
        probabilities, verified = verify(block, scorer, probabilities)
        area["verified"] = int(np.count_nonzero(verified)) * spec.cell**2
    defects = [spec.classes.index(name) for name in spec.defect_classes]
    votes = probabilities[defects]
    if block.coarse and scorer.coarse:
        votes = with_coarse(votes, block, _screened(block.coarse, scorer.coarse), defects)
    return votes, area


def _screened(block: Block, scorer: Scorer) -> Scores:
    """A screen's [classes, rows, cells], across the whole width."""
    probabilities = scorer.score(block.for_network, block.rows.start)
    if block.cells.length < block.surface.shape[1]:
        beside = block.cells.start, block.surface.shape[1] - block.cells.stop
        return np.pad(probabilities, [(0, 0), (0, 0), beside])
    return probabilities


def _cells(block: Block, votes: Scores, score: Scores, threshold: Mask, allowed: Mask) -> Cells:
    cnn = allowed & (score >= _least_flagged(block.spec))
    return Cells(block.rows, block.spec.cell, block.columns, votes, score, cnn, threshold)


def _score(votes: Scores, spec: ModelSpec) -> Scores:
    # With no clean class every tile is a defect, and all that is in doubt is its class.
    return cast(Scores, votes.sum(axis=0) if spec.clean else votes.max(axis=0))


def _least_flagged(spec: ModelSpec) -> float:
    return spec.extent_threshold if spec.clean else 0


def _any_in_cell(hits: Bytes, stride: int) -> Mask:
    spread = cv2.dilate(hits, np.ones((1, stride), np.uint8), anchor=(0, 0))
    return spread[:, ::stride] > 0
