"""The figures of a trial, as `linescan evaluate` prints them. A ratio of nothing is None."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from linescan.core.events import GapReason
from linescan.core.spec import ModelSpec
from linescan.training.datasets.names import plain
from linescan.training.evaluation.trial import Trial
from linescan.training.scoring import MISSED, Result, Tally, class_pair, curve, tally

MOST_AREA_RATIO = 4
MOSTLY_LABELLED = 0.25  # Of the surface. Events then hit a label by chance.
CURVE_POINTS = 40
CLEAN = "(clean)"  # In a confusion matrix: a picture with no defect, or with no event.


class Detection(Struct):
    found: int
    missed: int
    false_events: int
    recall: float | None
    precision: float | None
    f1: float | None
    false_per_megapixel: float | None
    false_per_km: float | None
    area_ratio: float | None
    clean_pictures_flagged: float | None
    defective_pictures_flagged: float | None
    defective_pictures_caught: float | None
    recall_by_class: dict[str, float]


class Point(Struct):
    threshold: float
    recall: float | None
    precision: float | None
    f1: float | None
    false_events: int
    area_ratio: float | None


class Figures(Struct):
    model: str
    operating_threshold: float | None
    pictures: int
    clean_pictures: int
    defects: int
    uninspected_lines: dict[GapReason, int]
    cnn: Detection
    threshold: Detection
    class_accuracy: float | None
    confusion: dict[str, dict[str, int]]  # Pictures by their class, then by their top event's.
    curve: list[Point]
    warnings: list[str]


def figures_of(trial: Trial) -> Figures:
    spec, total, mm_per_line = trial.model.spec, tally(trial.cnn), trial.camera.mm_per_line
    pairs = Counter(named_pair(result, spec) for result in trial.cnn)
    confusion: dict[str, dict[str, int]] = {}
    for (true, said), count in sorted(pairs.items()):
        confusion.setdefault(true, {})[said] = count
    unknown = sorted(confusion.keys() - {CLEAN, *spec.defect_classes})
    judged = judged_pairs(trial.cnn, spec)
    cnn, detector = _detection(trial.cnn, mm_per_line), _detection(trial.threshold, mm_per_line)
    return Figures(
        model=trial.model.id,
        operating_threshold=round(spec.threshold, 6) if spec.clean else None,
        pictures=len(trial.cnn),
        clean_pictures=total.clean_pictures,
        defects=total.defects,
        uninspected_lines=dict(trial.uninspected_lines),
        cnn=cnn,
        threshold=detector,
        class_accuracy=_ratio(right_count(judged), judged.total()),
        confusion=confusion,
        curve=list(_curve(trial)) if total.defects else [],
        warnings=list(
            _warnings(trial, total, {"CNN": cnn, "threshold detector": detector}, unknown)
        ),
    )


def judged_pairs(results: Sequence[Result], spec: ModelSpec) -> Counter[tuple[str, str]]:
    """Count the named pairs whose true class the model knows, if any of them is a defect."""
    pairs = [named_pair(result, spec) for result in results]
    known = Counter(pair for pair in pairs if pair[0] in (CLEAN, *spec.defect_classes))
    return known if any(true != CLEAN for true, _ in known) else Counter()


def right_count(pairs: Counter[tuple[str, str]]) -> int:
    return sum(count for (true, said), count in pairs.items() if true == said)


def named_pair(result: Result, spec: ModelSpec) -> tuple[str, str]:
    """Give a picture's class, spelled as the model spells it, and its top event's class."""
    true, said = class_pair(result)
    alike = (name for name in spec.defect_classes if true and plain(name) == plain(true))
    return true if true in spec.defect_classes else next(alike, true or CLEAN), said or CLEAN


def _detection(results: Sequence[Result], mm_per_line: float | None) -> Detection:
    total = tally(results)
    outcomes: dict[str, list[bool]] = {}
    for result in results:
        example = result.example
        names = [label.name for label in example.labels] or [example.picture_class or ""]
        for name, score in zip(names, result.best_scores.tolist(), strict=False):
            outcomes.setdefault(name, []).append(score != MISSED)
    return Detection(
        found=total.found,
        missed=total.defects - total.found,
        false_events=total.false_events,
        recall=_rounded(total.recall, total.defects),
        precision=_rounded(total.precision, total.found + total.false_events),
        f1=_rounded(total.f1, total.defects),
        false_per_megapixel=_rounded(total.false_per_megapixel, total.pixels),
        false_per_km=_rounded(total.false_per_km(mm_per_line), total.lines)
        if mm_per_line
        else None,
        area_ratio=_rounded(total.area_ratio, total.labelled_area),
        clean_pictures_flagged=_rounded(total.clean_share, total.clean_pictures),
        defective_pictures_flagged=_rounded(total.defective_share, total.defective_pictures),
        defective_pictures_caught=_ratio(total.defective_caught, total.defective_pictures),
        recall_by_class={
            name: round(sum(found) / len(found), 4) for name, found in sorted(outcomes.items())
        },
    )


def _curve(trial: Trial) -> Iterator[Point]:
    """From the join threshold up, a higher threshold only filters the events."""
    floor = trial.model.spec.extent_threshold
    for low, results in trial.lowered.items():
        thresholds = [low]
        if low == floor:
            edges = curve(results).edges[:-1]
            spread = np.quantile(edges, np.linspace(0, 1, CURVE_POINTS), method="nearest")
            thresholds = sorted({*spread.tolist(), trial.model.spec.threshold})
        for threshold in thresholds:
            total = tally(results, threshold)
            yield Point(
                round(threshold, 6),
                _rounded(total.recall, total.defects),
                _rounded(total.precision, total.found + total.false_events),
                _rounded(total.f1, total.defects),
                total.false_events,
                _rounded(total.area_ratio, total.labelled_area),
            )


def _warnings(
    trial: Trial, total: Tally, detections: dict[str, Detection], unknown: Sequence[str]
) -> Iterator[str]:
    """Name each reason not to take the figures at face value."""
    spec = trial.model.spec
    if not spec.clean:
        yield "the model has no clean class and flags everything; judge it by class accuracy"
    for name, detection in detections.items():
        if (ratio := detection.area_ratio or 0) >= MOST_AREA_RATIO:
            yield (
                f"the {name} flags {ratio:.1f} times the labelled area; at {MOST_AREA_RATIO} "
                "times or more, its recall and precision may flatter it"
            )
    if not total.pixels:
        yield "no picture is clean or has boxes, so no event can count as false"
    elif (cover := total.labelled_area / total.pixels) >= MOSTLY_LABELLED:
        yield f"labels cover {cover:.0%} of the surface; precision needs more clean pictures"
    if unknown and len(spec.defect_classes) > 1:
        yield f"class accuracy leaves out classes that the model lacks: {', '.join(unknown)}"
    for reason, lines in trial.uninspected_lines.items():
        yield f"{lines} lines were gaps ({reason}); a label there is missed without an event"


def _rounded(value: float, basis: int) -> float | None:
    return round(value, 4) if basis else None


def _ratio(part: int, whole: int) -> float | None:
    return _rounded(part / max(whole, 1), whole)
