"""Measure how often a blind camera makes a gap, and how often a sound one does.

    python tools/measure_blind.py DATA [sound] [changes] [faults] [--trials 20] [--seed 0]

The checks need no model, so none is run. The faults are drawn, on real and simulated pictures.
"""

import argparse
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from camera_faults import REASONS, inject

from linescan.acquire.simulator import simulate_rail
from linescan.core.geometry import Span
from linescan.pipeline.surface import faults
from linescan.pipeline.surface.blind.memory import StreamMemory
from linescan.pipeline.surface.blind.sight import Sight
from linescan.pipeline.surface.finder import SurfaceFinder

SETS = ("severstal", "gc10", "neu", "rail400", "rsdds")
# Where each kind of surface comes from, and how many of its pictures follow one another.
SURFACES = {
    "severstal": ("severstal/clean", 5),
    "gc10": ("gc10/images", 1),
    "rail400": ("rail400/images", 1),
    "rsdds": ("rsdds/type-1/images", 1),
    "simulated rail": (None, 1),
}
TILE_REACH = 32
SHORTEST_FAULT = 256


def read(path):
    return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)[:, :, None]


def faults_in(pixels):
    """For each line, the reason of its gap, or ""."""
    lines, width, channels = pixels.shape
    sight = Sight(StreamMemory(None, channels), width)
    finder = SurfaceFinder(width, TILE_REACH, finds_edges=True, sight=sight)
    finder.advance(np.ascontiguousarray(np.moveaxis(pixels, 2, 0)), 0, final=True)
    return np.array(["", *faults.REASONS.values()])[finder.status(Span(0, lines)).faults]


def commonest(reasons):
    counts = Counter(reasons[reasons != ""].tolist())
    return max(counts, key=counts.get, default="")


def simulated(rng):
    return simulate_rail(int(rng.integers(1 << 40)), 1280, 512, cavities=1).pixels


def sound_surface(data, name, rng):
    """Drawn again until it has no gap, which would be counted as a fault found."""
    folder, count = SURFACES[name]
    while True:
        if folder:
            paths = rng.choice(sorted((data / folder).iterdir()), count, replace=False)
            pixels = np.concatenate([read(path) for path in paths])
        else:
            pixels = simulated(rng)
        if not commonest(faults_in(pixels)):
            return pixels


def print_sound(data, options):
    print("| Pictures as they are | Pictures | With a gap | Reasons |\n| --- | --- | --- | --- |")
    rng = np.random.default_rng(options.seed)
    sets = {name: map(read, sorted((data / name).rglob("*.jpg"))) for name in SETS}
    sets["simulated rail"] = (simulated(rng) for _ in range(10 * options.trials))
    for name, pictures in sets.items():
        counts = Counter(commonest(faults_in(pixels)) for pixels in pictures)
        total, _ = counts.total(), counts.pop("", None)
        print(f"| {name} | {total:,} | {counts.total()} | {listed(counts)} |")


def listed(counts):
    return ", ".join(f"{count} `{reason}`" for reason, count in counts.most_common())


def print_changes(data, options):
    print("| Gaps that a change makes | Product | Exposure |\n| --- | --- | --- |")
    for number, name in enumerate(SURFACES):
        rng, products, exposures = np.random.default_rng([options.seed, number]), [], []
        pixels = sound_surface(data, name, rng)
        for _ in range(options.trials):
            earlier = pixels
            while np.array_equal(earlier, pixels):
                pixels = sound_surface(data, name, rng)
            products.append(commonest(faults_in(np.concatenate([earlier, pixels]))))
            exposed, line = pixels.copy(), rng.integers(128, len(pixels) - 256)
            gain = np.float32(2 ** rng.uniform(-1, 0.6))
            exposed[line:] = np.rint(pixels[line:] * gain).clip(max=255)
            exposures.append(commonest(faults_in(exposed)))
        cells = [listed(Counter(filter(None, each))) or "0" for each in (products, exposures)]
        print(f"| {name}, of {options.trials} | {' | '.join(cells)} |")


def print_faults(data, options):
    """Each cell has the trials with a gap, and in brackets those with the fault's own reason."""
    counts = Counter()
    for number, name in enumerate(SURFACES):
        rng = np.random.default_rng([options.seed, number])
        for _ in range(options.trials):
            sound = sound_surface(data, name, rng)
            for reason in REASONS[: None if sound.shape[2] > 1 else -1]:
                start = int(rng.integers(256, len(sound) - 2 * SHORTEST_FAULT))
                later = slice(start, int(rng.integers(start + SHORTEST_FAULT, len(sound))))
                for is_later, lines in ((True, later), (False, slice(0, len(sound)))):
                    drawn = inject(reason, pixels := sound.copy(), lines, rng)
                    found = commonest(faults_in(pixels)[lines])
                    key = is_later, reason, name
                    counts.update({(*key, "gap"): bool(found), (*key, "own"): found == reason})
                    if options.verbose and found != reason:
                        print(f"    {name}, {reason} in {lines}: {found or 'MISSED'}, {drawn}")
    for is_later, title in ((True, "After sound lines"), (False, "From the first line")):
        print(f"\n| {title} | {' | '.join(SURFACES)} |\n|{' --- |' * (len(SURFACES) + 1)}")
        for reason in REASONS:
            keys = [(is_later, reason, name) for name in SURFACES]
            cells = [
                f"{counts[*key, 'gap']} ({counts[*key, 'own']})" if (*key, "gap") in counts else ""
                for key in keys
            ]
            print(f"| `{reason}` | {' | '.join(cells)} |")


PARTS = {"sound": print_sound, "changes": print_changes, "faults": print_faults}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", choices=PARTS)
    parser.add_argument("--trials", type=int, default=20, help="for each surface and fault")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="list each fault that is missed")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    for part in options.parts or PARTS:
        PARTS[part](options.data, options)
        print()


if __name__ == "__main__":
    main()
