"""Prepare the data, and set some aside so that a model is measured on pictures new to it."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from linescan.core.errors import InputError
from linescan.inference.model import Model
from linescan.training.example import Example
from linescan.training.recipes import Trainer
from linescan.training.scoring import Result, results_of
from linescan.training.splits import Fold, folds, main_classes, set_aside

FEWEST_SOURCES = 5

log = logging.getLogger(__name__)


def renamed(examples: Sequence[Example], names: Mapping[str, str]) -> list[Example]:
    if absent := sorted(names.keys() - {name for item in examples for name in item.names}):
        raise InputError(f"cannot rename {absent[0]}, which is no class of the data")
    return [
        replace(
            example,
            labels=tuple(replace(x, name=names.get(x.name, x.name)) for x in example.labels),
            picture_class=names.get(example.picture_class or "", example.picture_class),
        )
        for example in examples
    ]


def describe(examples: Sequence[Example]) -> str:
    counts = Counter(name for example in examples for name in main_classes(example) or ["clean"])
    listed = ", ".join(f"{name} ({count})" for name, count in sorted(counts.items()))
    return f"{len(examples)} pictures: {listed}"


def hold_out(examples: Sequence[Example], share: float, seed: int) -> Fold:
    """Set aside about this share of the sources, but never all that there is of some class."""
    sources = len({example.source for example in examples})
    if not share or sources < FEWEST_SOURCES:
        if share:
            log.warning("Too few pictures to hold any out, so the model goes unmeasured")
        return list(examples), []
    taught, held = set_aside(examples, round(1 / share), seed)
    log.info("Holding out %d pictures, to measure the model on", len(held))
    return taught, held


def cross_validate(
    trainer: Trainer, examples: Sequence[Example], start: Model | None, count: int, seed: int
) -> list[Result]:
    results = []
    for number, (taught, held) in enumerate(folds(examples, count, seed), 1):
        log.info("Fold %d of %d", number, count)
        results += results_of(trainer.train(taught, start), held)
    return results
