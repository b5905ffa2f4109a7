"""Measure on simulated rail what a flawed camera costs, and how much calibration restores.

    python tools/measure_calibration.py [--model rail] [--cameras 12]

Each camera has a look of its own and flaws of its own, and is calibrated from captures taken
through those flaws. Prints the tables of docs/calibration.md.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np
from msgspec.structs import replace

from linescan.acquire.simulator import Look, simulate_rail
from linescan.calibration.capture import gather
from linescan.calibration.estimate import estimate
from linescan.core.camera import Camera
from linescan.core.events import Defect
from linescan.core.frame import Frame
from linescan.core.geometry import Box, Span
from linescan.inference.engine import EngineOptions
from linescan.inference.model import load_model
from linescan.inference.scorer import Scorer
from linescan.offline.picture import events_in
from linescan.pipeline.tiles.flat_field import FlatField
from linescan.training.example import Example, Label
from linescan.training.scoring import match, tally

RED_BLUE = ("red", "blue")
LINES, WIDTH, CAVITIES = 4096, 320, 60
CARD_LINES = 512
FIRST_SEED = 9_000_000  # Far from the seeds that models are trained on.
DETECTORS = ("cnn", "threshold")


@dataclass(frozen=True)
class Flaws:
    gain: np.ndarray  # [width, 2]
    dark: np.ndarray
    broken: np.ndarray  # Where gain is 0.
    lag: float

    @classmethod
    def random(cls, rng):
        across = np.linspace(-1, 1, WIDTH)[:, None] - rng.uniform(-0.2, 0.2, 2)
        gain = (1 - 0.4 * across**2) * rng.normal(1, 0.04, (WIDTH, 2)) * [0.95, 0.8]
        dark = rng.normal(10, 3, (WIDTH, 2)).clip(0)
        broken = np.zeros((WIDTH, 2), bool)
        # Dead, dead for three columns, stuck and hot.
        for column, count, level in zip(
            rng.choice(WIDTH - 2, 4, replace=False), (1, 3, 1, 1), (0, 0, 90, 255), strict=True
        ):
            where = slice(column, column + count), rng.integers(2)
            gain[where], dark[where], broken[where] = 0, level, True
        return cls(gain, dark, broken, rng.choice([-1, 1]) * rng.uniform(1, 5))

    def see(self, scene, rng, direction=1):
        # A shift of phase, so that the flaw is not made the way it is mended.
        turn = np.exp(-2j * np.pi * np.fft.rfftfreq(len(scene)) * self.lag)[:, None]
        light = scene.astype(np.float32)
        light[:, :, 1] = np.fft.irfft(np.fft.rfft(light[:, :, 1], axis=0) * turn, axis=0)
        noise = rng.standard_normal(light.shape, np.float32) * ~self.broken
        pixels = np.rint(light * self.gain + self.dark + noise).clip(0, 255).astype(np.uint8)
        return frame_of(pixels, direction)


def frame_of(pixels, direction):
    return Frame(np.ascontiguousarray(pixels[::direction]), RED_BLUE, direction=direction)


def calibrate(flaws, rng, flat, texture):
    scenes = {"dark": np.zeros_like(flat[:64]), "flat": flat, "texture": texture}
    return estimate(**{step: gather(step, [flaws.see(s, rng)]) for step, s in scenes.items()})


def card(rng, contrast):
    """Speckles of about two pixels, the same in red and blue."""
    speckle = cv2.GaussianBlur(rng.standard_normal((CARD_LINES, WIDTH), np.float32), (0, 0), 1)
    return np.dstack([150 * np.exp(contrast * speckle / speckle.std())] * 2)


def score(frame, cavities, scorer, camera):
    if frame.direction == -1:
        cavities = [Box(Span(LINES - b.lines.stop, LINES - b.lines.start), b[1]) for b in cavities]
    example = Example("", "", frame.pixels, tuple(Label("cavity", box) for box in cavities))
    events = events_in([frame], scorer, camera)
    return match(example, (e for e in events if isinstance(e, Defect) and e.state == "closed"))


def against_truth(pairs):
    lags = [(abs(e.lag.lines - f.lag), e.lag.uncertainty) for f, e in pairs if not e.lag.doubt]
    errors, stated = np.reshape(lags, (-1, 2)).T
    broken = np.array([flaws.broken.T for flaws, _ in pairs])
    dead = np.array([[found.channels[name].dead for name in RED_BLUE] for _, found in pairs])
    return [
        f"{len(lags)} of {len(pairs)}",
        f"{errors.max(initial=0):.2f} lines",
        f"{(errors <= stated).sum()} of {len(lags)}",
        f"{(broken > dead).sum()} of {broken.sum()}",
        f"{(dead > broken).sum()}",
    ]


def cost(calibration, spec):
    """CPU nanoseconds for a sensor pixel of two channels, at the best of several runs."""
    flat_field = FlatField(calibration, spec, 1)
    block = np.random.default_rng(0).integers(0, 256, (2, 1600, WIDTH // spec.scale), np.uint8)
    times = []
    for _ in range(10):
        start = time.process_time()
        for _ in range(20):
            flat_field.apply(block)
        times.append((time.process_time() - start) / 20)
    return min(times) / (block[0].size * spec.scale**2) * 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="rail")
    parser.add_argument("--cameras", type=int, default=12)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    scorer = Scorer(load_model(options.model), EngineOptions("cpu"))

    results, outcomes = defaultdict(list), defaultdict(list)
    for index in range(options.cameras):
        seed, rng = FIRST_SEED + 2 * index, np.random.default_rng([FIRST_SEED, index])
        look, flaws = Look.random(rng), Flaws.random(rng)
        strip = simulate_rail(seed, LINES, WIDTH, cavities=CAVITIES, look=look)
        other_rail = simulate_rail(seed + 1, LINES, WIDTH, look=look).pixels
        estimates = {
            "cards": calibrate(flaws, rng, card(rng, 0.03), card(rng, 0.2)),
            "rail": calibrate(flaws, rng, other_rail, other_rail),
        }
        for target, found in estimates.items():
            outcomes[target].append((flaws, found))
        runs = {"Flawless": (frame_of(strip.pixels, 1), None)}
        for direction, way in ((1, "forwards"), (-1, "backwards")):
            seen = flaws.see(strip.pixels, rng, direction)
            runs[f"Flawed, {way}"] = seen, None
            for target, found in estimates.items():
                runs[f"Calibrated on {target}, {way}"] = seen, found.calibration
        for name, (frame, calibration) in runs.items():
            for decide in DETECTORS:
                camera = Camera(decide=decide, surface="all", calibration=calibration)
                results[name, decide].append(score(frame, strip.cavities, scorer, camera))

    print("| Camera | CNN: recall | false events | F1 | Threshold: recall | false events | F1 |")
    print("| --- " * 7 + "|")
    for name in runs:
        totals = [tally(results[name, decide]) for decide in DETECTORS]
        cells = (f"{t.recall:.3f} | {t.false_events} | {t.f1:.3f}" for t in totals)
        print(f"| {name} | {' | '.join(cells)} |")
    print("\n| Target | Offsets measured | Largest error | Within the stated ± ", end="")
    print("| Broken columns missed | Sound ones called broken |\n" + "| --- " * 6 + "|")
    for target, pairs in outcomes.items():
        print(f"| {target} | {' | '.join(against_truth(pairs))} |")
    slowest = replace(estimates["cards"].calibration, blue_lag_lines=1.5)
    print(f"\nModel {scorer.model.id}, {totals[0].defects} cavities.", end=" ")
    print(f"Correction takes {cost(slowest, scorer.model.spec):.2f} ns a sensor pixel.")


if __name__ == "__main__":
    main()
