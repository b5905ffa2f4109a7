"""Choose where crops are cut: on labels, where the screen errs, and anywhere on sound surface.

Each label and each mistake keeps a measure of how badly its latest crops went, and the worse
ones are drawn more often.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from linescan.core.frame import Scores
from linescan.core.spec import ModelSpec
from linescan.inference.engine import EngineOptions
from linescan.inference.model import Model
from linescan.inference.scorer import Scorer
from linescan.pipeline.tiles.preprocess import normalise, pad
from linescan.training.methods.supervised.canvas import (
    DEFECT,
    SOUND,
    Canvas,
    Mark,
    blank_canvas,
)
from linescan.training.methods.supervised.recipe import Recipe

MARKS, MISTAKES, ANYWHERE = 0.45, 0.33, 0.19  # Shares of the crops, where there are such places.
POINTS_PER_MARK = 32
BLANKS = 200
EASY = 0.15  # The odds of a place that has been learned, beside 1 more for one that has not.
REMEMBERED_CROPS = 3
UNLABELLED = 0.15  # The odds of a mistake in a defective picture, where it may well be a defect.

# In model pixels.
PIXELS_PER_MISTAKE = 50_000  # One place is kept for this many searched.
MOST_SEARCHED = 150_000_000
FEWEST_MISTAKES = 100
MOST_PER_PICTURE = 4  # Times its share: a picture with unlabelled defects must not fill the list.

Points = NDArray[np.intp]  # [points, 2]: a line and a column.


@dataclass(eq=False)
class Place:
    canvas: Canvas
    points: Points | None = None  # None is anywhere.
    mark: Mark | None = None
    odds: float = 1
    doubt: float = 0.5

    def point(self, rng: Generator) -> Points:
        if self.points is None:
            return rng.integers(self.canvas.states.shape)
        return np.asarray(self.points[rng.integers(len(self.points))])

    def note_loss(self, loss: float) -> None:
        self.doubt += (1 - float(np.exp(-loss)) - self.doubt) / REMEMBERED_CROPS


@dataclass
class _Pool:
    share: float
    places: list[Place] = field(default_factory=list)
    favours_doubt: bool = False


class Places:
    def __init__(
        self, canvases: Sequence[Canvas], spec: ModelSpec, recipe: Recipe, rng: Generator
    ) -> None:
        self._canvases, self._spec, self._rng = canvases, spec, rng
        self.sound = [canvas for canvas in canvases if not canvas.marks]
        self._marks, self._mistakes = _Pool(MARKS, [], True), _Pool(MISTAKES, [], True)
        self._anywhere, self._blanks = _Pool(ANYWHERE), _Pool(recipe.blanks)
        # A picture of many fragments counts for less than as many pictures, and so does a class.
        totals = defaultdict[str, float](float)
        for canvas in canvases:
            counts = Counter(mark.name for mark in canvas.marks)
            for mark in canvas.marks:
                odds = counts[mark.name] ** -0.5
                totals[mark.name] += odds
                self._marks.places.append(Place(canvas, self._points_in(canvas, mark), mark, odds))
            if sound := np.count_nonzero(canvas.states == SOUND):
                self._anywhere.places.append(Place(canvas, odds=float(sound)))
        for place in self._marks.places:
            assert place.mark
            place.odds *= recipe.emphasis.get(place.mark.name, 1) / totals[place.mark.name] ** 0.75
        if spec.clean:
            self._blanks.places = [Place(blank_canvas(spec, rng)) for _ in range(BLANKS)]
        self.balance()

    def draw(self, count: int) -> list[Place]:
        """Evenly spaced draws give every batch about the same mixture."""
        turns = (np.arange(count) + self._rng.random(count)) / count
        return [self._all[index] for index in self._reached.searchsorted(turns * self._reached[-1])]

    def balance(self) -> None:
        """Take up the doubts that have been noted."""
        pools = [self._marks, self._mistakes, self._anywhere, self._blanks]
        self._all = [place for pool in pools for place in pool.places]
        shares = []
        for pool in pools:
            odds = np.array(
                [x.odds * (EASY + x.doubt if pool.favours_doubt else 1) for x in pool.places]
            )
            shares.append(odds * pool.share / (odds.sum() or 1))
        self._reached = np.concatenate(shares).cumsum()

    def search(self, screen: Model) -> None:
        """Find the sound places that the screen likes least, and the defects that have no label."""
        order = self._rng.permutation(len(self._canvases)).tolist()
        canvases = [self._canvases[index] for index in order]
        sizes = np.array([canvas.states.size for canvas in canvases])
        canvases = canvases[: sizes.cumsum().searchsorted(MOST_SEARCHED) + 1]
        wanted = max(FEWEST_MISTAKES, int(sizes[: len(canvases)].sum()) // PIXELS_PER_MISTAKE)
        unlabelled = {x.canvas: x for x in self._marks.places if _fills_picture(x)}
        found: list[tuple[float, Place]] = []
        with Scorer(screen, EngineOptions("cpu")) as scorer:
            for canvas in canvases:
                scores = scores_of(canvas, scorer)
                share = wanted * canvas.states.size / sizes[: len(canvases)].sum()
                found += self._false_peaks(canvas, scores, int(np.ceil(MOST_PER_PICTURE * share)))
                if canvas in unlabelled:
                    best = np.argwhere(scores >= 0.8 * scores.max())
                    unlabelled[canvas].points = best * self._spec.stride
        found.sort(key=lambda pair: -pair[0])
        # Half of the older ones stay, or the network would forget what it has put right.
        self._mistakes.places = [place for _, place in found[:wanted]] + self._mistakes.places[::2]
        self.balance()

    def _points_in(self, canvas: Canvas, mark: Mark) -> Points:
        inside = canvas.states[mark.box.lines.slice, mark.box.columns.slice]
        points = np.argwhere(inside == DEFECT if (inside == DEFECT).any() else np.ones_like(inside))
        corner = mark.box.lines.start, mark.box.columns.start
        return np.asarray(self._rng.choice(points, POINTS_PER_MARK) + corner)

    def _false_peaks(
        self, canvas: Canvas, scores: Scores, most: int
    ) -> Iterator[tuple[float, Place]]:
        stride = self._spec.stride
        sound = canvas.states[::stride, ::stride] == SOUND
        # The skirt of a defect is no peak, and is seen often enough in that defect's own crops.
        peaks = np.argwhere(sound & (scores == cv2.dilate(scores, np.ones((5, 5), np.uint8))))
        odds = UNLABELLED if canvas.marks else 1
        for peak in peaks[np.argsort(-scores[*peaks.T])[:most]]:
            yield float(scores[*peak]), Place(canvas, peak[None] * stride, odds=odds)


def _fills_picture(place: Place) -> bool:
    return place.mark is not None and place.mark.box.area == place.canvas.states.size


def scores_of(canvas: Canvas, scorer: Scorer) -> Scores:
    """The probability of a defect, for the tiles centred on every `stride`-th pixel."""
    spec = scorer.model.spec
    half = (spec.tile // 2, spec.tile - 1 - spec.tile // 2)
    planes = normalise(pad(canvas.pixels.transpose(2, 0, 1), half, half), spec.normalisation)
    return np.nan_to_num(scorer.score(planes)[len(spec.clean) :].sum(axis=0))
