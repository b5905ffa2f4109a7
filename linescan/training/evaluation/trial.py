"""Run labelled pictures through the pipeline, as each detector and at several thresholds."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from linescan.core.camera import Camera
from linescan.core.events import Defect, Gap, GapReason
from linescan.core.frame import Bytes, Scores
from linescan.inference.engine import EngineOptions
from linescan.inference.model import Model
from linescan.inference.scorer import Scorer
from linescan.training.example import Example
from linescan.training.progress import progress
from linescan.training.scoring import Result, inspect, match

# Below a model's join threshold events grow and merge, so each of these needs a pass of its own.
LOW_THRESHOLDS = (0.1, 0.3, 0.6)


@dataclass(frozen=True)
class Trial:
    model: Model
    camera: Camera
    cnn: list[Result]  # The events that the daemon would give,
    threshold: list[Result]  # and those that it would give with `decide = "threshold"`.
    lowered: dict[float, list[Result]]  # By threshold. The highest is the join threshold.
    uninspected_lines: Counter[GapReason]


def run_trial(
    model: Model, examples: Sequence[Example], camera: Camera, options: EngineOptions
) -> Trial:
    floor = model.spec.extent_threshold
    # A model with no clean class flags everything, whatever its threshold.
    lows = [low for low in (*LOW_THRESHOLDS, floor) if low <= floor and model.spec.clean]
    variants = {low: model.with_spec(threshold=low, join_threshold=None) for low in lows}
    trial = Trial(model, camera, [], [], defaultdict(list), Counter())
    with _RememberingScorer(model, options) as scorer:
        for example in progress(examples, "Inspecting"):
            scorer.forget()
            defects, gaps = scorer.inspect(example, model, camera)
            trial.cnn.append(match(example, defects))
            for gap in gaps:
                trial.uninspected_lines[gap.reason] += gap.lines.length
            defects, _ = scorer.inspect(example, model, replace(camera, decide="threshold"))
            trial.threshold.append(match(example, defects))
            for low, variant in variants.items():
                defects, _ = scorer.inspect(example, variant, camera)
                trial.lowered[low].append(match(example, defects, low))
    return trial


class _RememberingScorer(Scorer):
    """Runs each network once on a block, however often its picture passes through the pipeline."""

    def __init__(self, model: Model, options: EngineOptions) -> None:
        self._known: dict[object, Scores] = {}
        super().__init__(model, options)

    def score(self, block: Bytes, first_row: int = 0) -> Scores:
        key = first_row, block.shape, block.tobytes()
        if (scores := self._known.get(key)) is None:
            scores = self._known[key] = super().score(block, first_row)
        return scores.copy()

    def verify(self, crops: Bytes) -> Scores:
        if (scores := self._known.get(key := crops.tobytes())) is None:
            scores = self._known[key] = super().verify(crops)
        return scores.copy()

    def forget(self) -> None:
        self._known.clear()

    def inspect(
        self, example: Example, variant: Model, camera: Camera
    ) -> tuple[list[Defect], list[Gap]]:
        """`variant` has this scorer's network, and any thresholds."""
        self.model = variant
        return inspect(example, self, camera)
