"""Play a simulated rail to a daemon over ZeroMQ, and compare its events with the truth."""

import math
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from linescan.acquire.simulator import MM_PER_PIXEL, Look, Strip, simulate_rail
from linescan.core.events import Defect, Event, Gap
from linescan.core.geometry import Box, Span
from linescan.demo.daemon import draw, staged

METRES, STRIP_LINES, WIDTH, FRAME_LINES = 2, 1024, 320, 256
RUN_STRIPS, SLOW_LINES_PER_SECOND = 40, 480


def demonstrate(seed: int, metres: float | None, picture: Path | None, *, stay: bool) -> None:
    cavities: list[Box] = []
    decoys, strips = 0, _strips(seed)
    with staged("rail", MM_PER_PIXEL) as stage:
        camera = stage.camera
        for index in range(math.ceil(1000 * (metres or METRES) / MM_PER_PIXEL / STRIP_LINES)):
            strip = next(strips)
            if index == 1:
                camera.skip(FRAME_LINES)  # A lost frame, to show that it cannot pass as clean.
            cavities.extend(_shifted(box, camera.line) for box in strip.cavities)
            decoys += len(strip.confusers)
            for top in range(0, STRIP_LINES, FRAME_LINES):
                camera.send(strip.pixels[top : top + FRAME_LINES], piece="demo")
        events = stage.events()
        _show(cavities, decoys, events)
        if picture:
            draw(picture, np.moveaxis(next(_strips(seed)).pixels, 2, 0), ("red", "blue"), events)
        if stay:
            runs = ((f"run-{n // RUN_STRIPS + 1}", each.pixels) for n, each in enumerate(strips))
            stage.stay(runs, SLOW_LINES_PER_SECOND)


def _strips(seed: int) -> Iterator[Strip]:
    for index in count():
        own_seed = (seed << 32) + index  # Far from those that the models learned from.
        cavities = 5 if index == 0 else 1
        yield simulate_rail(own_seed, STRIP_LINES, WIDTH, cavities=cavities, look=Look())


def _shifted(box: Box, lines: int) -> Box:
    return Box(Span(box.lines.start + lines, box.lines.stop + lines), box.columns)


def _show(cavities: list[Box], decoys: int, events: list[Event]) -> None:
    defects = [event for event in events if isinstance(event, Defect)]
    rows: list[tuple[int, str, str, str]] = []
    found = 0
    for box in cavities:
        hit = next((defect for defect in defects if defect.box.overlaps(box)), None)
        found += hit is not None
        size = " x ".join(f"{span.length * MM_PER_PIXEL:.1f}" for span in box)
        rows.append((box.lines.start, f"cavity, {size} mm", *_finding(hit)))
    false = [defect for defect in defects if not any(map(defect.box.overlaps, cavities))]
    rows += [(defect.lines.start, "no cavity", *_finding(defect)) for defect in false]
    for gap in (event for event in events if isinstance(event, Gap)):
        rows.append((gap.lines.start, f"{gap.lines.length} lines unsent", f"gap: {gap.reason}", ""))
    table = Table("Metres", "Planted", "Found", "Seen by", title="Simulated rail")
    for line, *cells in sorted(rows):
        table.add_row(f"{line * MM_PER_PIXEL / 1000:.3f}", *cells)
    console = Console(highlight=False)
    console.print(table)
    console.print(
        f"Found {found} of {len(cavities)} planted cavities, with {len(false)} false events "
        f"among {decoys} bumps, stains, specks and marks.",
        soft_wrap=True,
    )


def _finding(defect: Defect | None) -> tuple[str, str]:
    if defect is None:
        return "missed", ""
    return f"{defect.label}, score {defect.score:.3f}", ", ".join(defect.detectors)
