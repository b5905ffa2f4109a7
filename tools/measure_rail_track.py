"""Measure `rail-track` on frames that neither its network nor its threshold has seen.

    python tools/measure_rail_track.py DATA/rail400            # the shipped model
    python tools/measure_rail_track.py DATA/rail400 --model M  # another from the same recipe

The frames are those that the recipe holds out.
"""

import argparse
import json
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

import cv2
import numpy as np

from linescan.core.camera import Camera, SurfaceChoice
from linescan.core.events import Defect
from linescan.inference.model import SHIPPED, load_model
from linescan.inference.scorer import Scorer
from linescan.offline.picture import defects_in, events_in
from linescan.training.datasets import read_dataset
from linescan.training.example import Example, Label
from linescan.training.plan import hold_out, renamed
from linescan.training.recipes import plan_of, read_recipe
from linescan.training.scoring import match, tally

HEAD_COLUMNS = 400  # The median width of the joints' boxes, rounded.

Place = Literal["head", "other_steel", "bed"]
Inspected = Sequence[tuple[Example, list[Defect]]]


def place_of(event: Defect, example: Example) -> Place:
    """The set does not mark the rail, so take the brightest band of a head's width.

    Outside it, what is at least half as bright is the other steel of a switch. This shares
    nothing with the surface finder.
    """
    lines = event.lines.widened(128).clipped(0, len(example.pixels))
    profile = example.pixels[lines.slice, :, 0].mean(axis=0)
    bands = np.convolve(profile, np.ones(HEAD_COLUMNS) / HEAD_COLUMNS, "valid")
    if 0 <= sum(event.columns) / 2 - bands.argmax() < HEAD_COLUMNS:
        return "head"
    return "other_steel" if profile[event.columns.slice].mean() >= bands.max() / 2 else "bed"


def figures_for(name: str, inspected: Inspected) -> dict[str, float]:
    """An event of this class is false unless it overlaps a label of this class."""
    counts = tally(
        match(
            replace(example, labels=labels_of(name, example), picture_class=None),
            [event for event in events if event.label == name],
        )
        for example, events in inspected
    )
    ratios = {key: round(getattr(counts, key), 3) for key in ("recall", "precision", "f1")}
    return {
        "labelled": counts.defects,
        "found": counts.found,
        "false_events": counts.false_events,
        **ratios,
        "area_ratio": round(counts.area_ratio, 2),
    }


def labels_of(name: str, example: Example) -> tuple[Label, ...]:
    return tuple(label for label in example.labels if label.name == name)


def joints_counted_as_defects(inspected: Inspected) -> int:
    """Joints under a defect event that no labelled defect accounts for."""
    return sum(
        any(
            not event.nuisance
            and event.box.overlaps(joint.box)
            and not any(event.box.overlaps(label.box) for label in labels_of("defect", example))
            for event in events
        )
        for example, events in inspected
        for joint in labels_of("joint", example)
    )


def megapixels_per_second(examples: Sequence[Example], scorer: Scorer) -> dict[str, float]:
    """In CPU time, the best of three turns at each frame."""

    def seconds(example: Example, surface: SurfaceChoice) -> float:
        start = time.process_time()
        events_in([example.frame], scorer, Camera(surface=surface))
        return time.process_time() - start

    turns = [[(seconds(each, "auto"), seconds(each, "all")) for _ in range(3)] for each in examples]
    auto, full = np.min(turns, axis=1).T
    megapixels = sum(example.pixels.size for example in examples) / 1e6
    return {
        "auto": round(megapixels / auto.sum()),
        "all": round(megapixels / full.sum()),
        "ratio": round(full.sum() / auto.sum(), 2),
    }


def measure(examples: Sequence[Example], scorer: Scorer) -> dict[str, object]:
    inspected = [(example, defects_in(example.frame, scorer)) for example in examples]
    places = [place_of(event, example) for example, events in inspected for event in events]
    return {
        "model": scorer.model.id,
        "frames": len(examples),
        "events": {place: places.count(place) for place in get_args(Place)},
        "defect": figures_for("defect", inspected),
        "joint": figures_for("joint", inspected),
        "joints_counted_as_defects": joints_counted_as_defects(inspected),
        "megapixels_per_second": megapixels_per_second(examples, scorer),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the rail400 folder")
    parser.add_argument("--model", default="rail-track")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    plan = plan_of(read_recipe(SHIPPED / "rail-track" / "recipe.toml"))
    examples = renamed(read_dataset([options.data]), plan.rename)
    _, held_out = hold_out(examples, plan.hold_out, plan.seed)
    with Scorer(load_model(options.model)) as scorer:
        print(json.dumps(measure(held_out, scorer), indent=2))


if __name__ == "__main__":
    main()
