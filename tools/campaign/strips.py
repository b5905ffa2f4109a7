"""Real and simulated strips: with one defect that their model finds, or clean by that model."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from linescan.acquire.simulator import simulate_rail
from linescan.acquire.simulator.mill import BACKGROUND, MARGIN, Coil, Flaw
from linescan.core.camera import Camera
from linescan.core.events import Defect, Piece
from linescan.core.frame import USUAL_CHANNELS, Control, Frame
from linescan.core.geometry import Box, Span
from linescan.inference.model import load_model
from linescan.inference.scorer import Scorer
from linescan.offline.picture import events_in
from tools import missing_metal

LINES = 1024
# A defect that the model finds only where its cells happen to fall well is not a known one.
GRID_SHIFTS = (0, 3, 6, 13)


class Strip(NamedTuple):
    source: str
    name: str
    scorer: Scorer
    pixels: np.ndarray  # [lines, width, channels]
    defect: Span | None  # The lines that every shift of the grid gives to it.


@cache
def scorer_of(model):
    return Scorer(load_model(model))


def strips(count, data: Path | None, *, defective):
    """Up to `count` from each source."""
    sources = {"simulated rail": ("rail", _rails), "simulated strip": ("steel", _coils)}
    if defective:
        sources["drawn missing metal"] = "steel", _missing_metal
    if data:
        sources["RSDDs"] = "rail-grey", lambda _: _rsdds(data)
        sources["Severstal"] = "steel", lambda defective: _severstal(data, defective)
    found = []
    for source, (model, pictures) in sources.items():
        wanted = len(found) + count
        for name, pixels in pictures(defective):
            strip = Strip(source, name, scorer_of(model), pixels, None)
            if strip := _with_one_defect(strip) if defective else _clean_part(strip):
                found.append(strip)
            if len(found) == wanted:
                break
    return found


def _rails(defective):
    for seed in range(1 << 41, (1 << 41) + 1000):
        yield str(seed), simulate_rail(seed, LINES, 128, cavities=int(defective)).pixels


def _coils(defective):
    for seed in range(1000):
        top = 200 + seed * 97 % 500
        patch = Flaw("patch", Box(Span(top, top + 110), Span(140, 240)), seed)
        coil = Coil(seed, LINES, 384, [patch] if defective else [])
        yield str(seed), np.vstack([*coil.stretches()])[:, :, None]


def _missing_metal(_):
    for seed, (_, pixels) in enumerate(_coils(defective=False)):
        rng, surface = np.random.default_rng(seed), Span(MARGIN, pixels.shape[1] - MARGIN)
        name, size = [("hole", (12,)), ("notch", (60, 40)), ("fracture", (12, 0.2, 6))][seed % 3]
        gone = getattr(missing_metal, name)(pixels.shape, rng, surface, *size)
        yield f"{name} {seed}", missing_metal.cut_out(pixels, gone, rng, level=BACKGROUND)


def _rsdds(data):
    for path in _shuffled((data / "rsdds").glob("type-*/images/*.jpg")):
        yield f"{path.parts[-3]}/{path.name}", cv2.imread(path, cv2.IMREAD_GRAYSCALE)[:, :, None]


def _severstal(data, defective):
    """Turned, since 256 lines have no room for faults."""
    for path in _shuffled((data / "severstal" / ("defective" if defective else "clean")).iterdir()):
        yield path.name, cv2.imread(path, cv2.IMREAD_GRAYSCALE).T[288 : 288 + LINES, :, None].copy()


def _shuffled(paths):
    return np.random.default_rng(0).permutation(sorted(paths))


def _inspected(strip, shift=0):
    """The lines of each defect, and whether every line was inspected."""
    pixels = strip.pixels[shift:]
    frame = Frame(pixels, USUAL_CHANNELS[pixels.shape[2]], line=0)
    events = events_in([frame, Control("end")], strip.scorer, Camera())
    defects = [each for each in events if isinstance(each, Defect) and not each.nuisance]
    is_whole = any(isinstance(each, Piece) and each.coverage == 1 for each in events)
    return [Span(each.lines.start + shift, each.lines.stop + shift) for each in defects], is_whole


def _with_one_defect(strip):
    start, stop = 32, len(strip.pixels) - 32
    for shift in GRID_SHIFTS:
        defects, is_whole = _inspected(strip, shift)
        if len(defects) != 1 or not is_whole:
            return None
        start, stop = max(start, defects[0].start), min(stop, defects[0].stop)
    return strip._replace(defect=Span(start, stop)) if stop - start >= 2 else None


def _clean_part(strip):
    """Every RSDDs picture has a defect, so its longest stretch with none serves."""
    defects, _ = _inspected(strip)
    edges = [0, *(end for each in sorted(defects) for end in each.widened(32)), len(strip.pixels)]
    lines = max(
        map(Span, edges[::2], edges[1::2], strict=True), key=lambda span: span.stop - span.start
    )
    if lines.length < LINES // 2:
        return None
    strip = strip._replace(pixels=strip.pixels[lines.slice])
    return strip if _inspected(strip) == ([], True) else None
