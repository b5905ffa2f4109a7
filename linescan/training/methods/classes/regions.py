"""Turn what is known of each picture into places to cut tiles from, and how often to.

A region says which classes would be a right answer for its tiles. That may be several: the
unboxed part of a scratched picture is clean or scratched, and a defect of an unknown kind is
anything but clean.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linescan.core.spec import ModelSpec
from linescan.inference.model import Model
from linescan.inference.scorer import Scorer
from linescan.pipeline.tiles.tiler import network_input
from linescan.training.example import Example, Label
from linescan.training.patches import Points, point_in

POINTS_PER_LABEL = 16
# Shares of the tiles, before those for which there is no data are left out.
SHARES = {"clean": 0.36, "beside": 0.06, "named": 0.34, "unboxed": 0.11, "unnamed": 0.13}
REMEMBERED_TILES = 5
EASY_DOUBT = 0.08  # Keeps a picture that has been learned from being dropped.
EASY_WEIGHT = 0.01  # Of a clean tile that scores nothing, beside 1 for a false alarm.


@dataclass(eq=False)
class Region:
    example: Example
    kind: str  # A key of SHARES.
    answers: tuple[str, ...]
    points: Points  # In sensor pixels.
    searched: bool = False  # Its points are the picture's cells, to be weighed by their scores.
    weights: NDArray[np.float64] | None = None
    doubt: float = 0.5  # How much probability its latest tiles gave to wrong answers.

    def note(self, doubt: float) -> None:
        self.doubt += (doubt - self.doubt) / REMEMBERED_TILES

    def point(self, rng: Generator) -> Points:
        if self.weights is None:
            return np.asarray(self.points[rng.integers(len(self.points))])
        reached = self.weights.cumsum()
        return np.asarray(self.points[reached.searchsorted(rng.random() * reached[-1])])


class Regions:
    def __init__(
        self,
        examples: Sequence[Example],
        spec: ModelSpec,
        clean_outside_boxes: Sequence[str],
        rng: Generator,
    ) -> None:
        self._spec, self._rng = spec, rng
        self._all = [
            region
            for example in examples
            for region in self._regions_of(example, example.picture_class in clean_outside_boxes)
            if len(region.points)
        ]
        self.balance()

    def draw(self, count: int) -> list[Region]:
        return [self._all[index] for index in self._reached.searchsorted(self._rng.random(count))]

    def search(self, model: Model) -> None:
        """Favour the clean tiles that look defective, and find the defects that have no box."""
        clean = model.spec.classes.index(model.spec.clean[0])
        with Scorer(model) as scorer:
            for region in self._all:
                if region.searched:
                    scores = scorer.score(network_input(region.example.frame, model.spec))
                    score = 1 - np.nan_to_num(scores[clean]).ravel().astype(np.float64)
                    if region.kind == "clean":
                        # Half of the last weight stays, so that a lesson is not dropped at once.
                        past = 0 if region.weights is None else region.weights / 2
                        region.weights = np.maximum(score + EASY_WEIGHT, past)
                    else:
                        region.weights = np.minimum(score + 1e-9, 0.8 * score.max() + 1e-9) ** 3

    def balance(self) -> None:
        """Share the tiles between kinds. Within each, favour rare classes and hard pictures."""
        pictures = Counter((region.kind, region.answers) for region in self._all)
        weights = np.array([pictures[item.kind, item.answers] ** -0.75 for item in self._all])
        for index, region in enumerate(self._all):
            if region.kind == "clean" and region.weights is not None:
                weights[index] *= region.weights.sum() ** 0.5
            else:
                weights[index] *= EASY_DOUBT + region.doubt
        kinds = np.array([region.kind for region in self._all])
        for kind in set(kinds):
            weights[kinds == kind] *= SHARES[kind] / weights[kinds == kind].sum()
        reached = weights.cumsum()
        self._reached = reached / reached[-1]

    def _regions_of(self, example: Example, is_clean_outside: bool) -> Iterator[Region]:
        clean, cells = self._spec.clean, self._cells(example)
        if example.is_clean:
            yield Region(example, "clean", clean, cells, searched=True)
        elif example.picture_class is None:
            for name in sorted({label.name for label in example.labels}):
                yield self._defect(example, name, cells)
            if clean:
                yield Region(example, "beside", clean, self._away_from(example.labels, cells))
        else:
            defect = self._defect(example, example.picture_class, cells)
            yield defect
            if example.labels:
                yield Region(example, "unboxed", (*clean, *defect.answers), cells)
            if example.labels and is_clean_outside:
                for band in _bands_between_boxes(example, self._spec.cell):
                    yield Region(band, "beside", clean, self._cells(band))

    def _defect(self, example: Example, name: str, cells: Points) -> Region:
        known = self._spec.defect_classes
        kind, answers = ("named", (name,)) if name in known else ("unnamed", known)
        points = [
            point_in(label.box, self._rng, label.mask)
            for label in example.labels
            if label.name == name
            for _ in range(POINTS_PER_LABEL)
        ]
        if points:
            return Region(example, kind, answers, np.array(points))
        return Region(example, kind, answers, cells, searched=True)

    def _cells(self, example: Example) -> Points:
        """The middle of what the picture has of each of the pipeline's cells."""
        cell = self._spec.cell
        middles = [
            [(start + min(start + cell, extent)) // 2 for start in range(0, extent, cell)]
            for extent in example.pixels.shape[:2]
        ]
        return np.stack(np.meshgrid(*middles, indexing="ij"), axis=-1).reshape(-1, 2)

    def _away_from(self, labels: Sequence[Label], points: Points) -> Points:
        reach = (self._spec.tile + self._spec.stride) * self._spec.scale // 2
        for label in labels:
            first, last = np.array([span.widened(reach) for span in label.box]).T
            points = points[((points < first) | (points >= last)).any(axis=1)]
        return points


def _bands_between_boxes(example: Example, narrowest: int) -> Iterator[Example]:
    """Whole-width and whole-height strips that no box touches, as clean pictures."""
    for axis in (0, 1):
        free = np.ones(example.pixels.shape[axis], bool)
        for label in example.labels:
            free[label.box[axis].slice] = False
        for start, stop in np.flatnonzero(np.diff(free, prepend=False, append=False)).reshape(
            -1, 2
        ):
            if stop - start >= narrowest:
                pixels = example.pixels.take(range(start, stop), axis)
                yield replace(example, pixels=pixels, labels=(), picture_class=None)
