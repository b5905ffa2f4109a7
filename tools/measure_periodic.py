"""Measure the search for periodic marks on simulated coils: `python -m tools.measure_periodic`."""

import argparse
import math
import time

import numpy as np

from linescan.core.events import SCHEMA, Defect
from linescan.core.geometry import Span
from linescan.pieces.periodic.finder import PeriodicMarks

MM_PER_PIXEL, WIDTH_MM = 0.5, 1200
CLASSES = ("inclusion", "patches", "scratches", "pitted_surface")
MISSED, MISNAMED, WANDER_MM = 0.3, 0.05, 15


def defect_at(along_mm, across_mm, label, cell, name):
    """A defect of 8 pixels, as the cells that it touches."""
    lines, columns = (
        Span(math.floor((at - 4) / cell) * cell, math.ceil((at + 4) / cell) * cell)
        for at in (along_mm / MM_PER_PIXEL, across_mm / MM_PER_PIXEL)
    )
    return Defect(
        schema=SCHEMA,
        id=name,
        revision=0,
        state="closed",
        camera="top",
        stream="s",
        piece="coil",
        lines=lines,
        columns=columns,
        along_mm=(lines.start * MM_PER_PIXEL, lines.stop * MM_PER_PIXEL),
        across_mm=(columns.start * MM_PER_PIXEL, columns.stop * MM_PER_PIXEL),
        label=label,
        score=0.9,
        detectors=("cnn",),
        model="simulated",
    )


def strays(rng, count, metres, cell, clustered=False):
    """Clustered, four in five lie in bursts 2 to 100 m long, each of one class in a narrow lane."""
    along, across = rng.uniform(0, 1000 * metres, count), rng.uniform(0, WIDTH_MM, count)
    kinds = rng.integers(len(CLASSES), size=count)
    if clustered:
        burst = rng.integers(12, size=count * 4 // 5)
        lengths = np.exp(rng.uniform(math.log(2e3), math.log(1e5), 12))
        along[: len(burst)] = along[burst] + lengths[burst] * rng.random(len(burst))
        across[: len(burst)] = across[burst] + rng.normal(0, 4, len(burst))
        kinds[: len(burst)] = kinds[burst]
    places = zip(along.tolist(), across.tolist(), kinds.tolist(), strict=True)
    return [defect_at(y, x, CLASSES[kind], cell, f"stray {y}") for y, x, kind in places]


def repeats(rng, period_mm, start_mm, count, cell):
    """The mark sways with the strip, and is sometimes missed or given another class."""
    lane, phase = rng.uniform(100, WIDTH_MM - 100), rng.uniform(0, 2 * math.pi)
    along = start_mm + period_mm * (np.arange(count) + rng.normal(0, 0.001, count))
    return [
        defect_at(
            y,
            lane + WANDER_MM * math.sin(phase + y / 15_000),
            CLASSES[int(rng.random() < MISNAMED)],
            cell,
            f"mark {y}",
        )
        for y in along[rng.random(count) >= MISSED].tolist()
    ]


def alarms(defects, rolls=()):
    """Each event, with the number of a mark's repeats that had been seen when it came."""
    marks, seen = PeriodicMarks(rolls), 0
    for defect in sorted(defects, key=lambda defect: defect.lines.stop):
        seen += defect.id.startswith("mark")
        yield from ((seen, event) for event in marks.push(defect).news)
    yield from ((seen, event) for event in marks.finish())


def _detection(rng, per_km, cell, coils):
    waits, right, right_at_end, single = [], 0, 0, 0
    for _ in range(coils):
        period = math.exp(rng.uniform(math.log(1500), math.log(8000)))
        start = rng.uniform(100e3, 200e3)
        metres = (start + 40 * period) / 1000
        coil = strays(rng, round(per_km * metres / 1000), metres, cell)
        told = list(alarms(coil + repeats(rng, period, start, 40, cell)))
        waits.append(told[0][0] if told else math.inf)
        if told:
            right += abs(told[0][1].period_mm / period - 1) < 0.01
            right_at_end += abs(told[-1][1].period_mm / period - 1) < 0.01
            single += len({event.id for _, event in told}) == 1
    shares = [np.mean(np.array(waits) <= most) for most in (5, 8, 40)]
    shares += [count / coils for count in (right, right_at_end, single)]
    print(f"| {per_km:,} | {cell} |", " | ".join(f"{100 * share:.1f} %" for share in shares), "|")


def _false_alarms(rng, count, clustered, coils):
    cells = rng.choice([8, 32, 100], coils).tolist()
    false = sum(any(alarms(strays(rng, count, 1000, cell, clustered))) for cell in cells)
    print(f"| {count:,} | {'in lanes' if clustered else 'even'} | {false} of {coils:,} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coils", type=int, default=200, help="for each row")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    print("| Strays a km | Cell | By 5th | By 8th | Ever | Right at first | At last | One event |")
    for per_km in (100, 500, 3000):
        for cell in (16, 100):
            _detection(rng, per_km, cell, options.coils)
    print("\n| Defects | Spread | Coils with a false alarm |")
    for count, share in ((50, 2), (300, 1), (3000, 0.25)):
        for clustered in (False, True):
            _false_alarms(rng, count, clustered, round(share * options.coils))
    coil = strays(rng, 200_000, 15_000, 32)
    start = time.process_time()
    false = len(list(alarms(coil)))
    print(f"\n200,000 defects on 15 km: {time.process_time() - start:.1f} s, {false} events")


if __name__ == "__main__":
    main()
