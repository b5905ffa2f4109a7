"""Cross-validate the recipe of `steel`, and print the figures of its card.

    python tools/measure_steel_model.py DATA --models FOLDER

DATA holds the folders neu, severstal and gc10. Each fold's network is kept in FOLDER, so a run can
be resumed. A fold is scored at a threshold that was set on the other folds' clean frames alone.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from linescan.inference.model import SHIPPED, load_model, save_model
from linescan.inference.scorer import Scorer
from linescan.offline.picture import defects_in
from linescan.training.datasets import read_dataset
from linescan.training.example import Example
from linescan.training.recipes import read_recipe, trainer_for
from linescan.training.scoring import candidates, choose_threshold, class_pair, tally
from linescan.training.splits import folds

SETS = ("neu", "severstal", "gc10")
BUDGETS = (0.02, 0.04, 0.1)


def with_pixels(example, pixels):
    bytes_ = np.ascontiguousarray(pixels.round().clip(0, 255), np.uint8)
    return replace(example, pixels=bytes_.reshape(*pixels.shape[:2], 1), labels=())


def pasted(pixels, rng):
    """Somewhere in a noisy strip of the same brightness."""
    strip = pixels.mean() + 3 * rng.standard_normal((400, 600), np.float32)
    top, left = rng.integers(200), rng.integers(400)
    strip[top : top + len(pixels), left : left + pixels.shape[1]] = pixels
    return strip


CHANGES = {
    "exposure x 0.6": lambda pixels, _: 0.6 * pixels,
    "exposure x 1.3": lambda pixels, _: 1.3 * pixels,
    "noise of 8 levels": lambda pixels, rng: pixels + rng.normal(0, 8, pixels.shape),
    "resized to 160 px": lambda pixels, _: cv2.resize(
        pixels, (160, 160), None, 0, 0, cv2.INTER_AREA
    ),
    "turned by 90 degrees": lambda pixels, _: np.rot90(pixels),
    "tiled 2 by 3": lambda pixels, _: np.tile(pixels, (2, 3)),
    "pasted into a plain strip": pasted,
}


def blank_strips(rng):
    """Evenly noisy strip at many exposures, each also with an edge against black."""
    for level in (10, 30, 60, 100, 150, 200, 240):
        for noise in (1, 3, 10, 20):
            pixels = rng.normal(level, noise, (512, 1024))
            blank = Example(f"level {level}, noise {noise}", "", pixels)
            yield with_pixels(blank, pixels)
            pixels[:, : rng.integers(20, 500)] = 0
            yield with_pixels(blank, pixels)


def fold_models(splits, folder):
    trainer = trainer_for(read_recipe(SHIPPED / "steel" / "recipe.toml"))
    for index, (taught, _) in enumerate(splits):
        path = folder / f"{index + 1}-of-{len(splits)}.onnx"
        if not path.exists():
            save_model(trainer.train(taught), path)
        yield load_model(path)


def groups_of(held, neu):
    """The pictures of one fold, by the row that they count in."""
    groups, rng = {}, np.random.default_rng(0)
    for example in held:
        folder = Path(example.name).parent
        name = "NEU" if example in neu else "gc10" if "gc10" in folder.parts else folder.name
        groups.setdefault(name, []).append(example)
    for name, change in CHANGES.items():
        groups[f"NEU, {name}"] = [
            with_pixels(example, change(example.pixels[:, :, 0].astype(np.float32), rng))
            for example in groups["NEU"]
        ]
    return groups | {"blank strips": list(blank_strips(rng))}


def measure(model, examples):
    """Results without their pixels, which would fill the memory."""
    return [
        replace(x, example=replace(x.example, pixels=np.broadcast_to(0, x.example.pixels.shape)))
        for x in candidates(model, examples)
    ]


def cell(name, scored):
    """For NEU, the pictures whose top event is not of their class. Else, those with an event."""
    if name.startswith("NEU"):
        count = sum(len(set(class_pair(*pair))) > 1 for pair in scored)
    else:
        count = sum(result.top_event(threshold) is not None for result, threshold in scored)
    return f"{count / len(scored):.1%} ({count})"


def print_table(measured):
    def thresholds(budget):
        for own in measured:
            others = [x for fold in measured if fold is not own for x in fold["clean"]]
            yield choose_threshold(others, clean_share=budget)

    columns = {f"budget {budget:.0%}": list(thresholds(budget)) for budget in BUDGETS}
    columns["threshold 0.5"] = [0.5] * len(measured)
    print("| | pictures |", " | ".join(columns), "|")
    for name in sorted(measured[0]):
        pooled = [
            [(x, at) for fold, at in zip(measured, column, strict=True) for x in fold[name]]
            for column in columns.values()
        ]
        print(f"| {name} | {len(pooled[0])} |", " | ".join(cell(name, x) for x in pooled), "|")
    for budget in BUDGETS:
        threshold = choose_threshold([x for fold in measured for x in fold["clean"]], None, budget)
        masked = [x for fold in measured for x in fold["defective"] if x.example.labels]
        total = tally(masked, threshold)
        print(
            f"All folds set {threshold:.4f} for {budget:.0%}. It finds {total.found} of "
            f"{total.defects} masked defects, and flags {total.area_ratio:.1f} times their area."
        )


def print_speed():
    rng = np.random.default_rng(0)
    frame = with_pixels(Example("", "", None), rng.normal(120, 3, (2048, 4096))).frame
    seconds = {name: [] for name in ("steel", "steel40")}
    for name, times in seconds.items():
        with Scorer(load_model(name)) as scorer:
            for _ in range(7):
                started = time.process_time()
                defects_in(frame, scorer)
                times.append(time.process_time() - started)
    ratio = min(seconds["steel"]) / min(seconds["steel40"])
    print(f"The pipeline takes {ratio:.2f} of the CPU time with steel that it takes with steel40.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--folds", type=int, default=3)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    examples = read_dataset([arguments.data / name for name in SETS])
    neu = {item for item in examples if Path(item.name).is_relative_to(arguments.data / "neu")}
    splits = folds(examples, arguments.folds, seed=1)
    measured = [
        {name: measure(model, group) for name, group in groups_of(held, neu).items()}
        for model, (_, held) in zip(fold_models(splits, arguments.models), splits, strict=True)
    ]
    print_table(measured)
    print_speed()


if __name__ == "__main__":
    main()
