"""Score events against labels.

A labelled defect is found when an event overlaps its box. An event that overlaps no box is false.
Precision is defects found over those plus false events, so fragments gain nothing. A defective
picture without boxes counts as one defect that fills it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from linescan.core.camera import Camera
from linescan.core.errors import BackendError, FrameError, InputError
from linescan.core.events import Defect, Gap
from linescan.core.geometry import Box, Span
from linescan.inference.engine import EngineOptions
from linescan.inference.model import Model
from linescan.inference.scorer import Scorer
from linescan.offline.picture import events_in
from linescan.training.example import Example
from linescan.training.progress import progress

HIGHEST_THRESHOLD = 0.99995  # Scores have four decimals, so only 1 passes this.
MISSED = -1.0

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Result:
    """One picture's events, matched to its labels. Results of different folds may be pooled."""

    example: Example
    events: tuple[Defect, ...]
    floor: float  # The threshold that the events were raised at; any higher one filters them.
    best_scores: Floats  # For each defect, the best event that overlaps it, or MISSED.
    false_events: tuple[Defect, ...]

    def top_event(self, threshold: float = 0) -> Defect | None:
        raised = (event for event in self.events if event.score >= threshold)
        return max(raised, key=lambda event: (event.score, event.box.area), default=None)


@dataclass(frozen=True)
class Tally:
    """Counts at one threshold. A ratio of nothing to nothing is 0."""

    defects: int
    found: int
    false_events: int
    # These four leave out defective pictures without boxes, where no event can be false.
    lines: int
    pixels: int
    flagged_area: int
    labelled_area: int
    clean_pictures: int
    clean_with_events: int
    defective_pictures: int
    defective_with_events: int
    defective_caught: int  # With an event on one of their labels.

    @property
    def recall(self) -> float:
        return self.found / max(self.defects, 1)

    @property
    def precision(self) -> float:
        return self.found / max(self.found + self.false_events, 1)

    @property
    def f1(self) -> float:
        return 2 * self.found / max(self.defects + self.found + self.false_events, 1)

    @property
    def false_per_megapixel(self) -> float:
        return 1e6 * self.false_events / max(self.pixels, 1)

    def false_per_km(self, mm_per_line: float) -> float:
        return 1e6 * self.false_events / (max(self.lines, 1) * mm_per_line)

    @property
    def area_ratio(self) -> float:
        return self.flagged_area / max(self.labelled_area, 1)

    @property
    def clean_share(self) -> float:
        return self.clean_with_events / max(self.clean_pictures, 1)

    @property
    def defective_share(self) -> float:
        return self.defective_with_events / max(self.defective_pictures, 1)


@dataclass(frozen=True)
class Curve:
    """What each threshold gives. Step i holds for thresholds in (edges[i], edges[i + 1]]."""

    edges: Floats
    defects: int
    found: NDArray[np.intp]
    false_events: NDArray[np.intp]
    clean_with_events: NDArray[np.intp]

    @property
    def recall(self) -> Floats:
        return self.found / max(self.defects, 1)

    @property
    def precision(self) -> Floats:
        return np.asarray(self.found / np.maximum(self.found + self.false_events, 1))

    @property
    def f1(self) -> Floats:
        judged = np.maximum(self.defects + self.found + self.false_events, 1)
        return np.asarray(2 * self.found / judged)


def inspect(example: Example, scorer: Scorer, camera: Camera) -> tuple[list[Defect], list[Gap]]:
    """The defects and gaps that the daemon would report."""
    try:
        events = events_in([example.frame], scorer, camera)
    except FrameError as error:
        raise InputError(f"{example.name}: {error}") from error
    gaps = [event for event in events if isinstance(event, Gap)]
    if any(gap.reason == "engine" for gap in gaps):
        raise BackendError(f"backend {scorer.backend} failed to score {example.name}")
    closed = [event for event in events if isinstance(event, Defect) and event.state == "closed"]
    # A nuisance holds no piece back, so it neither finds a defect nor raises a false alarm.
    return [event for event in closed if not event.nuisance], gaps


def results_of(
    model: Model,
    examples: Sequence[Example],
    options: EngineOptions | None = None,
    floor: float = 0,
) -> list[Result]:
    """The events at the model's own threshold, so that several models' results can be pooled."""
    harmless = (*model.spec.clean, *(model.spec.nuisance or ()))
    with Scorer(model, options) as scorer:
        return [
            match(example.without(harmless), inspect(example, scorer, Camera())[0], floor)
            for example in progress(examples, "Inspecting")
        ]


def candidates(
    model: Model, examples: Sequence[Example], options: EngineOptions | None = None
) -> list[Result]:
    """Run the pipeline once, at the lowest threshold that leaves the events' boxes as they are."""
    floor = model.spec.extent_threshold
    results = results_of(model.with_spec(threshold=floor), examples, options, floor)
    return [*map(_without_false_shapes, results)]


def _without_false_shapes(result: Result) -> Result:
    """No threshold stops them, so within a budget they would only make the network blind."""
    false = [event for event in result.false_events if "shape" in event.detectors]
    kept = (event for event in result.events if event not in false)
    return match(result.example, kept, result.floor) if false else result


def match(example: Example, events: Iterable[Defect], floor: float = 0) -> Result:
    ordered = sorted(events, key=lambda event: event.lines)
    top, bottom, left, right = _corners([event.box for event in ordered]).T
    scores = np.array([event.score for event in ordered])
    reached = np.maximum.accumulate(bottom)
    boxes = defect_boxes(example)
    best_scores, false = np.full(len(boxes), MISSED), np.ones(len(ordered), bool)
    for index, (lines, columns) in enumerate(boxes):
        # Only events level with the box are looked at, which keeps a long strip cheap.
        near = slice(reached.searchsorted(lines.start, "right"), top.searchsorted(lines.stop))
        level = bottom[near] > lines.start
        hits = level & (left[near] < columns.stop) & (right[near] > columns.start)
        best_scores[index] = scores[near][hits].max(initial=MISSED)
        false[near] &= ~hits
    return Result(example, tuple(ordered), floor, best_scores, tuple(compress(ordered, false)))


def defect_boxes(example: Example) -> list[Box]:
    if example.labels or example.is_clean:
        return [label.box for label in example.labels]
    lines, width = example.pixels.shape[:2]
    return [Box(Span(0, lines), Span(0, width))]


def tally(results: Iterable[Result], threshold: float = 0) -> Tally:
    total = Counter(dict.fromkeys(Tally.__annotations__, 0))
    for result in results:
        example = result.example
        flagged = [event.box for event in result.events if event.score >= threshold]
        kind = "clean" if example.is_clean else "defective"
        total.update(
            {f"{kind}_pictures": 1, f"{kind}_with_events": int(bool(flagged))},
            defective_caught=int((result.best_scores >= threshold).any()),
            defects=len(result.best_scores),
            found=int((result.best_scores >= threshold).sum()),
            false_events=sum(event.score >= threshold for event in result.false_events),
        )
        if example.labels or example.is_clean:
            lines, width = example.pixels.shape[:2]
            total.update(lines=lines, pixels=lines * width)
            total["flagged_area"] += covered_area(flagged)
            total["labelled_area"] += covered_area(defect_boxes(example))
    return Tally(**total)


def covered_area(boxes: Sequence[Box]) -> int:
    """The area of the boxes' union."""
    if len(boxes) < 2:
        return sum(box.area for box in boxes)
    corners = _corners(boxes)
    lines, columns = np.unique(corners[:, :2]), np.unique(corners[:, 2:])
    covered = np.zeros((len(lines), len(columns)), bool)
    ranks = np.hstack([lines.searchsorted(corners[:, :2]), columns.searchsorted(corners[:, 2:])])
    for top, bottom, left, right in ranks.tolist():
        covered[top:bottom, left:right] = True
    return int(np.diff(lines) @ covered[:-1, :-1] @ np.diff(columns))


def confusion(
    results: Iterable[Result], threshold: float = 0
) -> Counter[tuple[str | None, str | None]]:
    """Count pictures by (their class, their top event's class). None is clean, or no event."""
    return Counter(class_pair(result, threshold) for result in results)


def class_pair(result: Result, threshold: float = 0) -> tuple[str | None, str | None]:
    """A picture with boxes and no class of its own is judged by the box under its top event.

    Labels have the network's names, such as `punching`, and not those of the shape detector.
    """
    example, top = result.example, result.top_event(threshold)
    said = (top.cnn_class or top.label) if top else None
    if example.picture_class or not example.labels:
        return example.picture_class, said
    under = [label for label in example.labels if top and label.box.overlaps(top.box)]
    if any(label.name == said for label in under):
        return said, said
    return max(under or example.labels, key=lambda label: label.box.area).name, said


def curve(results: Sequence[Result]) -> Curve:
    floor = max((result.floor for result in results), default=0)
    found = np.sort([score for result in results for score in result.best_scores])
    false = np.sort([event.score for result in results for event in result.false_events])
    tops = (result.top_event() for result in results if result.example.is_clean)
    clean = np.sort([top.score for top in tops if top])
    scores = np.concatenate([found, false])
    edges = np.unique([floor, *scores[scores > floor], 1])

    def passing(ordered: Floats) -> NDArray[np.intp]:
        return len(ordered) - ordered.searchsorted(edges[1:])

    return Curve(edges, len(found), passing(found), passing(false), passing(clean))


def choose_threshold(
    results: Sequence[Result],
    false_per_megapixel: float | None = None,
    clean_share: float | None = None,
    *,
    by_f1: bool = False,
) -> float:
    """Give the threshold with the best F1 or, given budgets, the best recall (or F1) within them.

    Of equally good thresholds it takes the middle one, which leaves room on both sides.
    """
    steps, total = curve(results), tally(results, threshold=np.inf)
    allowed = np.ones(len(steps.found), bool)
    if false_per_megapixel is not None:
        allowed &= steps.false_events <= false_per_megapixel * total.pixels / 1e6
    if clean_share is not None:
        allowed &= steps.clean_with_events <= clean_share * total.clean_pictures
    if not allowed.any():
        return HIGHEST_THRESHOLD
    has_budget = false_per_megapixel is not None or clean_share is not None
    merit = np.where(allowed, steps.recall if has_budget and not by_f1 else steps.f1, -1)
    first = last = int(merit.argmax())
    if not merit[first] and not has_budget:
        first = last = len(merit) - 1  # With nothing to find, the fewest false events are best.
    while merit[first] and last + 1 < len(merit) and merit[last + 1] == merit[first]:
        last += 1
    return min(float(steps.edges[first] + steps.edges[last + 1]) / 2, HIGHEST_THRESHOLD)


def _corners(boxes: Sequence[Box]) -> NDArray[np.int64]:
    return np.array(boxes, np.int64).reshape(-1, 4)
