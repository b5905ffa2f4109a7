"""Keep some pictures back from the networks, and set the model's thresholds on them."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from linescan.core.spec import ModelSpec
from linescan.inference.engine import EngineOptions
from linescan.inference.model import Model
from linescan.inference.scorer import Scorer
from linescan.training.example import Example
from linescan.training.methods.supervised.canvas import SOUND, Canvas, canvas_of
from linescan.training.methods.supervised.learning import PATCH
from linescan.training.methods.supervised.places import scores_of
from linescan.training.methods.supervised.recipe import Recipe
from linescan.training.scoring import HIGHEST_THRESHOLD, Result, candidates, choose_threshold, tally
from linescan.training.splits import Fold, set_aside

FALSE_ALARMS = 0.02  # Of new clean pictures, unless the recipe gives a budget.
FEWEST_KEPT_FROM = 4  # Sources. Of fewer, none can be spared.
GUESSED_THRESHOLD, USUAL_JOIN = 0.75, 0.5
# A low join threshold keeps one defect in one piece; a higher one keeps its box tight.
JOIN_THRESHOLDS = (0.2, 0.4, 0.6, 0.8)
MOST_AREA = 3  # Flagged over labelled.
SUSPECT_THRESHOLD = 0.99

# The screen passes at least the first share of sound patches. To pass this share of the labels, it
# passes up to the second.
VERIFIED_SHARES, PASSED_LABELS = (0.02, 0.2), 0.97

log = logging.getLogger(__name__)


def keep_back(examples: Sequence[Example], spec: ModelSpec, recipe: Recipe) -> Fold:
    """Give the pictures to learn from, and those to set thresholds on. Reviews are never kept."""
    if not spec.clean or recipe.threshold:
        return list(examples), []
    defective = {example.source for example in examples if not example.is_clean}
    clean = [x for x in examples if x.source not in defective and not x.reviewed]
    marked = [x for x in examples if x.labels and x.picture_class is None and not x.reviewed]
    if _has_budget(recipe) and recipe.join_threshold and not recipe.recall and clean:
        marked = []  # Nothing is left for them to decide.
    # Up to half of the clean ones are spared, if that is enough to show the budget.
    spared = len(clean) // _pictures_to_show(_false_alarms(recipe))
    parts = min(recipe.parts, spared) if spared > 1 else recipe.parts
    sources = {
        example.source
        for group, count in ((clean, parts), (marked, recipe.parts))
        if len({example.source for example in group}) >= FEWEST_KEPT_FROM
        for example in set_aside(group, count, recipe.seed)[1]
    }
    taught = [example for example in examples if example.source not in sources]
    return taught, [example for example in examples if example.source in sources]


def screen_threshold(
    screen: Model,
    taught: Sequence[Canvas],
    kept_back: Sequence[Example],
    recipe: Recipe,
    start: Model | None,
) -> float:
    """The score at which a patch goes to the verifier."""
    spec = screen.spec
    if start and start.spec.verifier and not kept_back and not recipe.verified_share:
        return start.spec.verifier.screen_threshold
    if not spec.clean:
        return USUAL_JOIN  # It has no effect.
    unseen = [canvas_of(example, spec) for example in kept_back]
    with Scorer(screen, EngineOptions("cpu")) as scorer:
        sound = _sound_patches(unseen, scorer) or _sound_patches(taught, scorer) or [0]
        if recipe.verified_share:
            least = np.quantile(sound, 1 - recipe.verified_share)
        else:
            labels = _label_scores(unseen, scorer) or _label_scores(taught, scorer) or [1]
            highest, lowest = np.quantile(sound, 1 - np.array(VERIFIED_SHARES))
            least = np.clip(np.quantile(labels, 1 - PASSED_LABELS), lowest, highest)
    least = np.clip(least, 1e-6, HIGHEST_THRESHOLD)
    log.info("The verifier judges %.1f%% of sound surface", 100 * np.mean(sound >= least))
    return float(least)


def event_thresholds(
    model: Model, kept_back: Sequence[Example], recipe: Recipe, start: Model | None
) -> tuple[float, float]:
    """Give the threshold and the join threshold."""
    join = recipe.join_threshold or (start.spec.extent_threshold if start else USUAL_JOIN)
    if not kept_back:
        if model.spec.clean and not (recipe.threshold or start):
            log.warning("Too few pictures to keep any back, so the threshold is a guess")
        guess = max(start.spec.threshold if start else GUESSED_THRESHOLD, join)
        return recipe.threshold or guess, min(join, recipe.threshold or 1)
    examples = [example.without(model.spec.clean) for example in kept_back]
    chooses_join = not recipe.join_threshold and any(example.labels for example in examples)
    for join in JOIN_THRESHOLDS if chooses_join else [join]:  # noqa: B020
        # On the CPU, so that the thresholds suit the verifier's 8 bits.
        joined = model.with_spec(threshold=join, join_threshold=join)
        results = candidates(joined, examples, EngineOptions("cpu"))
        threshold = _threshold(results, recipe, join)
        if tally(results, threshold).area_ratio <= MOST_AREA:
            break
    log.info("Threshold %.4f, set on %d pictures that were kept back", threshold, len(results))
    _warn_of_doubts(results, recipe, threshold)
    return threshold, join


def _threshold(results: Sequence[Result], recipe: Recipe, floor: float) -> float:
    """A budget that was asked for is spent on recall. The usual one only bounds the best F1."""
    total, share = tally(results), None
    if total.clean_pictures and (recipe.false_alarms is not None or not _has_budget(recipe)):
        # A new picture is as likely as any of these to rank first, or second, among them.
        allowed = math.floor(_false_alarms(recipe) * (total.clean_pictures + 1)) - 1
        share = (max(allowed, 0) + 0.5) / total.clean_pictures
    budgets = recipe.false_per_megapixel, share
    if recipe.recall is None or not total.defects:
        by_f1 = bool(total.defects) and not _has_budget(recipe)
        return choose_threshold(results, *budgets, by_f1=by_f1)
    # This reaches rates of false events that are too low for the pictures to show.
    scores = np.concatenate([result.best_scores for result in results])
    highest = float(np.quantile(scores, 1 - recipe.recall, method="lower"))
    lowest = choose_threshold(results, *budgets) if _has_budget(recipe) else floor
    return max(min(highest, HIGHEST_THRESHOLD), lowest)


def _warn_of_doubts(results: Sequence[Result], recipe: Recipe, threshold: float) -> None:
    clean = [result for result in results if result.example.is_clean]
    needed = _pictures_to_show(share := _false_alarms(recipe))
    if share and len(clean) < needed and (recipe.false_alarms or not _has_budget(recipe)):
        log.warning(
            "%d clean pictures were kept back, too few to show %g%% of false alarms: "
            "that takes %d, out of %d to train on",
            *(len(clean), 100 * share, needed, 2 * needed),
        )
    tops = [(top.score, result.example.name) for result in clean if (top := result.top_event())]
    if tops and min(threshold, max(tops)[0]) > SUSPECT_THRESHOLD:
        log.warning("That is high, and may miss defects. Is %s really clean?", max(tops)[1])


def _has_budget(recipe: Recipe) -> bool:
    return recipe.false_alarms is not None or recipe.false_per_megapixel is not None


def _false_alarms(recipe: Recipe) -> float:
    return FALSE_ALARMS if recipe.false_alarms is None else recipe.false_alarms


def _pictures_to_show(share: float) -> int:
    """So many that a new one scores above them all no more often than this."""
    return max(math.ceil(1 / max(share, 1e-9)) - 1, 1)


def _sound_patches(canvases: Sequence[Canvas], scorer: Scorer) -> list[float]:
    """The screen's highest score in each patch that is sound throughout."""
    stride, peaks = scorer.model.spec.stride, []
    for canvas in canvases:
        sound = canvas.states[::stride, ::stride] == SOUND
        if sound.any():
            scores = np.where(sound, scores_of(canvas, scorer), np.inf)
            for axis, cells in enumerate(scores.shape):
                scores = np.maximum.reduceat(scores, range(0, cells, PATCH // stride), axis)
            peaks += scores[np.isfinite(scores)].tolist()
    return peaks


def _label_scores(canvases: Sequence[Canvas], scorer: Scorer) -> list[float]:
    spec, peaks = scorer.model.spec, []
    for canvas in canvases:
        if boxes := [box for name, box in canvas.marks if name not in spec.clean]:
            scores = scores_of(canvas, scorer)
            for box in boxes:
                cells = (
                    slice(start // spec.stride, stop // spec.stride + 1) for start, stop in box
                )
                peaks.append(float(scores[*cells].max()))
    return peaks
