"""Print the figures of the card of `steel`, on the pictures that its recipe holds out.

    python tools/measure_steel_model.py DATA [--model MODEL]

DATA holds the folders neu, severstal, cr7 and gc10.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnx
import timm
import torch
from onnxruntime.quantization import QuantType, quantize_static

from linescan.core.camera import Camera
from linescan.inference.backends.onnx_runtime import OnnxSession
from linescan.inference.engine import EngineOptions
from linescan.inference.model import SHIPPED, load_model
from linescan.inference.scorer import Scorer
from linescan.pipeline.pipeline import Pipeline
from linescan.pipeline.recipe import LoadedRecipe
from linescan.pipeline.report import Report
from linescan.training.datasets import read_dataset
from linescan.training.evaluation.summary import summary
from linescan.training.example import Example
from linescan.training.plan import hold_out
from linescan.training.quantise import Samples, graph_of
from linescan.training.recipes import plan_of, read_recipe
from linescan.training.scoring import class_pair, results_of

LEARNED = ("neu", "severstal", "cr7")  # In the order of the card's command, which fixes the split.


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


def print_classes(model, neu):
    rng = np.random.default_rng(0)
    for name, change in ({"as they are": lambda pixels, _: pixels} | CHANGES).items():
        changed = [with_pixels(x, change(x.pixels[:, :, 0].astype(np.float32), rng)) for x in neu]
        pairs = [class_pair(result) for result in results_of(model, changed)]
        missed, wrong = sum(not said for _, said in pairs), sum(a != b for a, b in pairs)
        print(f"NEU, {name}: {missed} of {len(neu)} with no event, {wrong - missed} misnamed")


def print_agreement(model, examples):
    rounded, exact = (results_of(model, examples, EngineOptions(int8=x)) for x in (True, False))
    tests = {
        "an event or none": lambda a, b: bool(a) == bool(b),
        "events in the same places": lambda a, b: overlapped(a, b) and overlapped(b, a),
        "the same boxes and classes": lambda a, b: outlines(a) == outlines(b),
    }
    for name, alike in tests.items():
        count = sum(alike(a.events, b.events) for a, b in zip(rounded, exact, strict=True))
        print(f"int8 and float32 agree on {name}: {count} of {len(examples)} frames")


def overlapped(events, others):
    return all(any(event.box.overlaps(other.box) for other in others) for event in events)


def outlines(events):
    return [(event.box, event.label) for event in events]


def print_speed(model, clean):
    """Each sound frame that fills the width is mirrored both ways into 1,024 lines."""
    full = [x.pixels for x in clean if x.pixels.mean(axis=0).min() > 20]
    mirrored = (np.vstack([x, x[::-1], x[:, ::-1], x[::-1, ::-1]]) for x in full)
    frames = [Example("", "", pixels).frame for pixels in mirrored]
    pixels, reports = sum(frame.pixels.size for frame in frames), []

    def inspect():
        pipeline = Pipeline([LoadedRecipe(scorer, Camera())], reports.append)
        for number, frame in enumerate(frames):
            pipeline.push(replace(frame, stream=str(number)))
        pipeline.finish()

    with Scorer(model, EngineOptions("cpu")) as scorer:
        ours = pixels / least_seconds(inspect) / 1e6
    area = sum((each.area for each in reports if isinstance(each, Report)), Counter())
    if model.verifier:
        print(f"Verified: {area['verified'] / area['screened']:.1%} of sound strip")
    theirs = resnet_speed()
    print(f"Mpx/s: {ours:.0f}, which is {ours / theirs:.1f} times ResNet-18's {theirs:.1f}")


class ResNet(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = timm.create_model(
            "resnet18", features_only=True, in_chans=1, out_indices=(3,)
        )

    def forward(self, pixels):
        return self.backbone(pixels.float())[0]


def resnet_speed():
    """Sensor megapixels a CPU-second, to stride 16, on every pixel at half scale, in int8."""
    panel = np.random.default_rng(0).integers(256, size=(1, 1, 256, 512), dtype=np.uint8)
    with TemporaryDirectory() as folder:
        source, target = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        onnx.save(graph_of(ResNet(), panel[0]), source)
        quantize_static(
            source, target, Samples(panel), per_channel=True, activation_type=QuantType.QUInt8
        )
        session = OnnxSession(onnx.load(target))
    return 4 * panel.size / least_seconds(lambda: session.run(panel), 20) / 1e6


def least_seconds(work, rounds=3):
    seconds = []
    for _ in range(rounds):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return min(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="steel")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    data, model = arguments.data, load_model(arguments.model)
    plan = plan_of(read_recipe(SHIPPED / "steel" / "recipe.toml"))
    _, held = hold_out(read_dataset([data / name for name in LEARNED]), plan.hold_out, plan.seed)
    neu, severstal = (
        [x for x in held if Path(x.name).is_relative_to(data / name)] for name in LEARNED[:2]
    )
    groups = {
        "Severstal, marked and clean": [x for x in severstal if not x.picture_class],
        "Severstal, grossly damaged": [x for x in severstal if x.picture_class],
        "GC10": read_dataset([data / "gc10"]),
        "Blank strips, simulated": list(blank_strips(np.random.default_rng(0))),
    }
    for name, examples in groups.items():
        print(f"{name}\n{summary(results_of(model, examples), model.spec)}")
    print_classes(model, neu)
    print_agreement(model, severstal)
    print_speed(model, [example for example in severstal if example.is_clean])


if __name__ == "__main__":
    main()
