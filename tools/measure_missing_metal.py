"""Measure the shape detector through the whole pipeline, on real and on drawn missing metal.

    python tools/measure_missing_metal.py DATA
    python tools/measure_missing_metal.py DATA --part drawn --half design

The detector's limits were chosen on the `design` half of each set: every second picture by name.
The figures are those of the other half. `gc10` is all for testing.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from linescan.core.events import Defect
from linescan.core.frame import Bytes, Frame
from linescan.core.geometry import Box, Span
from linescan.core.shapes import JOINT
from linescan.inference.model import load_model
from linescan.inference.scorer import Scorer
from linescan.offline.picture import defects_in
from linescan.training.datasets import read_dataset
from tools.missing_metal import (
    Mask,
    Random,
    Size,
    box_of,
    crack,
    cut_out,
    fracture,
    hole,
    notch,
    slit,
)

HEAD_COLUMNS = 400
DARK = 20  # A border that is brighter is no background.
REAL = {"cr7": "punching", "gc10": "3_yueyawan"}  # The class that is missing metal.
SETS = {
    "severstal/clean": "steel",
    "severstal/defective": "steel",
    "severstal/gross-damage": "steel",
    "neu": "steel",
    "cr7": "steel",
    "gc10": "steel",
    "rsdds": "rail-grey",
    "rail400": "rail-track",
}

Outline = Callable[[Size, Random, Span], Mask]
ON_STRIP: dict[str, Outline] = {
    "hole, radius 8": lambda size, rng, on: hole(size, rng, on, 8),
    "hole, radius 8 to 36": lambda size, rng, on: hole(size, rng, on, rng.uniform(8, 36)),
    "notch, radius 8": lambda size, rng, on: notch(size, rng, on, 8, 16, "round"),
    "notch": lambda size, rng, on: notch(size, rng, on, rng.uniform(12, 100), rng.uniform(16, 150)),
    "crack": lambda size, rng, on: crack(size, rng, on, rng.uniform(30, 150), rng.uniform(5, 14)),
    "slit": lambda size, rng, on: slit(size, rng, on, rng.integers(4, 30), rng.integers(100, 400)),
    "break": lambda size, rng, on: fracture(
        size, rng, on, rng.uniform(5, 60), rng.uniform(-0.05, 0.05), rng.uniform(0, 10)
    ),
}
ON_RAIL: dict[str, Outline] = {
    "wide": lambda size, rng, on: fracture(size, rng, on, rng.uniform(30, 150)),
    "skew": lambda size, rng, on: fracture(
        size, rng, on, rng.uniform(5, 30), rng.uniform(0.1, 0.7) * rng.choice([-1, 1])
    ),
    "jagged": lambda size, rng, on: fracture(
        size, rng, on, rng.uniform(5, 30), 0, rng.uniform(8, 30)
    ),
    "like a joint": lambda size, rng, on: fracture(size, rng, on, rng.uniform(5, 20)),
}
BENDS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "skew": lambda columns: 0.3 * columns,
    "jagged": lambda columns: 40 * abs(columns / 50 % 2 - 1),
}
PARTS = ["real", "drawn", "rail", "joints"]


class Trial:
    def __init__(self, data: Path, half: str, seed: int) -> None:
        self._data, self._first, self._seed = data, int(half == "test"), seed
        self._scorers = {name: Scorer(load_model(name)) for name in {*SETS.values()}}

    def real(self) -> Iterator[tuple[str, Counter[str]]]:
        """What the shape detector says on each class of label, and away from every label."""
        for folder, model in SETS.items():
            labels, tally = self._labels(folder), Counter[str]()
            for path, pixels in self._pictures(folder):
                events, own = self._defects(pixels, model), labels.get(path.name, [])
                shapes = [
                    each for each in events if "shape" in each.detectors and not each.nuisance
                ]
                tally["pictures"] += 1
                tally["pictures with a shape event"] += bool(shapes)
                tally["pictures with only shape events"] += bool(shapes) and all(
                    "cnn" not in each.detectors or each.nuisance for each in events
                )
                for each in shapes:
                    if not any(each.box.overlaps(box) for _, box in own):
                        by = "with the network" if "cnn" in each.detectors else "alone"
                        tally[f"shape events on no label, {by}"] += 1
                for name, box in own:
                    said = _said(events if name == "gap" else shapes, box)
                    if said != "missed" or name in (REAL.get(folder), "gap"):
                        tally[f"{name}: {said}"] += 1
            yield folder, tally

    def drawn(self) -> Iterator[tuple[str, Counter[str]]]:
        """One in each clean frame that has steel in all of its lines."""
        frames = [pixels for _, pixels in self._pictures("severstal/clean")]
        frames = [each for each in frames if each.mean(axis=1).min() > 0.6 * each.mean()]
        for name, outline in ON_STRIP.items():
            rng = np.random.default_rng(self._seed)
            yield name, Counter(self._draw(each, outline, rng, "steel") for each in frames)

    def rail(self) -> Iterator[tuple[str, Counter[str]]]:
        rng, tallies = np.random.default_rng(self._seed), {name: Counter[str]() for name in ON_RAIL}
        for _, pixels in self._pictures("rail400"):
            for name, outline in ON_RAIL.items():
                tallies[name][self._draw(pixels, outline, rng, "rail-track")] += 1
        yield from tallies.items()

    def joints(self) -> Iterator[tuple[str, Counter[str]]]:
        """Real joints, with their columns shifted along the rail so that they are not neat."""
        labels, tallies = self._labels("rail400"), {name: Counter[str]() for name in BENDS}
        for path, pixels in self._pictures("rail400"):
            for box in (box for name, box in labels.get(path.name, []) if name == "gap"):
                columns = (np.arange(pixels.shape[1]) - sum(box.columns) // 2).clip(-300, 300)
                for name, bend in BENDS.items():
                    lines = np.arange(len(pixels))[:, None] - np.rint(bend(columns)).astype(int)
                    bent = np.take_along_axis(pixels, lines.clip(0, len(pixels) - 1), axis=0)
                    tallies[name][_said(self._defects(bent, "rail-track"), box)] += 1
        yield from tallies.items()

    def _draw(self, pixels: Bytes, outline: Outline, rng: Random, model: str) -> str:
        is_rail, columns = model == "rail-track", np.median(pixels[::8], axis=0)
        surface = _head(columns).widened(100) if is_rail else _strip(columns)
        beside = np.r_[columns[: surface.start], columns[surface.stop :]]
        level = rng.uniform(2, 16)
        if len(beside) >= 12:
            level = float(np.median(beside)) + rng.uniform(0, 9 if is_rail else 2)
        gone = outline(pixels.shape, rng, surface)
        damaged = cut_out(pixels, gone, rng, level, rng.uniform(1, 3), rng.uniform(0.3, 1.2))
        events = [each for each in self._defects(damaged, model) if "shape" in each.detectors]
        return _said(events, box_of(gone))

    def _defects(self, pixels: Bytes, model: str) -> list[Defect]:
        return defects_in(Frame(pixels[:, :, None], ("grey",)), self._scorers[model])

    def _pictures(self, folder: str) -> Iterator[tuple[Path, Bytes]]:
        paths = sorted((self._data / folder).rglob("*.jpg"))
        if folder == "cr7":  # Its holes are split by themselves.
            holes = [path for path in paths if path.name.startswith(REAL[folder])]
            paths = holes + [path for path in paths if path not in holes]
        for path in paths * self._first if folder == "gc10" else paths[self._first :: 2]:
            yield path, np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), np.uint8)

    def _labels(self, folder: str) -> dict[str, list[tuple[str, Box]]]:
        if folder.startswith("severstal"):
            return {}
        return {
            Path(example.name).name: [(label.name, label.box) for label in example.labels]
            for example in read_dataset([self._data / folder])
        }


def _said(events: list[Defect], box: Box) -> str:
    """A joint counts only if nothing else was said."""
    labels = {event.label for event in events if event.box.overlaps(box)}
    return " and ".join(sorted(labels - {JOINT} or labels)) or "missed"


def _strip(columns: np.ndarray) -> Span:
    """This and the next share nothing with the surface finder. A dim side is still steel."""
    lit = np.flatnonzero(columns > 0.4 * np.median(columns[columns > columns.max() / 4]))
    is_left_dark, is_right_dark = columns[:8].mean() <= DARK, columns[-8:].mean() <= DARK
    return Span(
        int(lit[0]) * int(is_left_dark), int(lit[-1]) + 1 if is_right_dark else len(columns)
    )


def _head(columns: np.ndarray) -> Span:
    left = int(np.convolve(columns, np.ones(HEAD_COLUMNS), "valid").argmax())
    return Span(left, left + HEAD_COLUMNS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of the public sets")
    parser.add_argument("--part", choices=PARTS, action="append")
    parser.add_argument("--half", choices=["design", "test"], default="test")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    trial = Trial(options.data, options.half, options.seed)
    for part in options.part or PARTS:
        for name, tally in getattr(trial, part)():
            print(f"{part}, {name}: {json.dumps(dict(sorted(tally.items())))}", flush=True)


if __name__ == "__main__":
    main()
