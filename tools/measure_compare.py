"""Measure `linescan compare` on simulated runs: `python -m tools.measure_compare`."""

import argparse
import math
import time

import numpy as np

from linescan.core.events import SCHEMA, Defect
from linescan.core.geometry import Span
from linescan.export.compare.changes import compare_runs

MM_PER_PIXEL, HEAD_MM = 0.23, 70
MISSED, NEW = 0.1, 0.1


def track(rng, count, metres, clustered=False):
    """Rows of rail, metres along, mm across and mm of size. Clusters are 20 defects in 2 m."""
    along = rng.uniform(0, metres, count)
    rails = rng.integers(2, size=count)
    if clustered:
        leader = np.arange(count // 2) // 20 * 20
        along[: count // 2] = along[leader] + rng.uniform(0, 2, count // 2)
        rails[: count // 2] = rails[leader]
    return np.stack([rails, along, rng.uniform(8, 62, count), rng.uniform(2, 12, count)], axis=1)


def run_over(rng, defects, keep, *, drift=0.0, start_m=0.0, turned=False):
    """The events of the defects kept. The encoder's error also swings by 0.05 % every 600 m."""
    phase, events = rng.uniform(0, 2 * math.pi), []
    for number in np.flatnonzero(keep).tolist():
        rail, metres, across, size = defects[number].tolist()
        swing = 0.05 * math.sin(metres / 100 + phase)
        along = 1000 * (metres * (1 + drift) + swing + rng.normal(0, 0.003))
        across += rng.normal(0, 2)
        if turned:
            rail, along, across = 1 - rail, -along, HEAD_MM - across
        along += 1000 * start_m
        line = round(abs(along) / MM_PER_PIXEL)
        events.append(
            Defect(
                schema=SCHEMA,
                id=str(number),
                revision=0,
                state="closed",
                camera=("left", "right")[int(rail)],
                stream="s",
                piece=None,
                lines=Span(line, line + 16),
                columns=Span(0, 16),
                along_mm=(along - size / 2, along + size / 2),
                across_mm=(across - size / 2, across + size / 2),
                label="cavity",
                score=0.9,
                detectors=("cnn",),
                model="simulated",
            )
        )
    return events


def trial(rng, count, metres, clustered=False, turned=False, drift=0.002):
    """How many defects both runs saw, how many were paired rightly, and how many wrongly."""
    defects = track(rng, count, metres, clustered)
    first, second = rng.random(count) > MISSED + NEW, rng.random(count) > MISSED
    start_m = rng.uniform(-500, 500)
    later = run_over(rng, defects, second, drift=drift, start_m=start_m, turned=turned)
    changes = compare_runs(run_over(rng, defects, first), later).changes
    same = [item.before.id == item.after.id for item in changes if item.before and item.after]
    return np.array([(first & second).sum(), sum(same), len(same) - sum(same)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=10, help="of runs, for each row")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print("| Defects | Track | Spread | Matched | Worst pair of runs | Wrong pairs |")
    for count, metres in ((20, 2000), (200, 10_000), (1000, 5000), (1000, 200)):
        for clustered in (False, True) if count > 20 else (False,):
            results = np.array(
                [
                    trial(rng, count, metres, clustered, turned=bool(pair % 2))
                    for pair in range(options.pairs)
                ]
            )
            shared, right, wrong = results.sum(axis=0)
            shares = right / shared, min(results[:, 1] / results[:, 0]), wrong / (right + wrong)
            spread = "half in clusters" if clustered else "even"
            figures = " | ".join(f"{100 * share:.1f} %" for share in shares)
            print(f"| {count:,} | {metres / 1000:g} km | {spread} | {figures} |")
    start = time.process_time()
    shared, right, _ = trial(rng, 50_000, 100_000, turned=True)
    seconds = time.process_time() - start
    print(f"\n50,000 defects on 100 km: {100 * right / shared:.1f} % matched, {seconds:.1f} s")


if __name__ == "__main__":
    main()
