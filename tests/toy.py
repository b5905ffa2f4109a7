"""Models made by hand, whose right answers are plain, and frames to feed them."""

import numpy as np

from linescan.acquire.sources import find_sources
from linescan.core.camera import Camera
from linescan.core.frame import USUAL_CHANNELS, Frame
from linescan.core.spec import ModelSpec
from linescan.inference.graph.layers import Convolution
from linescan.inference.graph.write_chain import tile_network
from linescan.inference.model import make_model
from linescan.pipeline.pipeline import Pipeline
from linescan.pipeline.recipe import LoadedRecipe
from linescan.pipeline.report import Report

PLAIN, SPOT = 100, 250


def spot_model(channels=("grey",), *, tile=16, stride=4, scale=1, **spec):
    """Flags a tile whose central cell is bright in the first channel. The rest counts a little."""
    spec = ModelSpec(
        name="spots",
        classes=("clean", "spot"),
        clean=("clean",),
        channels=channels,
        tile=tile,
        stride=stride,
        scale=scale,
        **spec,
    )
    weights = np.zeros((2, len(channels), tile, tile))
    weights[1] = np.random.default_rng(0).normal(0, 0.002 / tile, weights.shape[1:])
    centre = slice(spec.margins[0], spec.margins[0] + stride)
    weights[1, 0, centre, centre] += 0.05 / stride**2
    bias = np.array([0, -weights.sum() * (PLAIN + SPOT) / 2])
    return make_model(tile_network([Convolution(weights, bias)], len(channels), tile), spec)


def strip(lines, width, channels=1, spots=()):
    """Plain surface, with a spot at each (top, bottom, left, right)."""
    pixels = np.full((lines, width, channels), PLAIN, np.uint8)
    # No line repeats the one before it, or the picture would be frozen.
    pixels[:, 0] += (np.arange(lines) % 2).astype(np.uint8)[:, None]
    for top, bottom, left, right in spots:
        pixels[top:bottom, left:right, 0] = SPOT
    return pixels


def frame(pixels, line=0, channels=None, stream="s", **header):
    channels = channels or USUAL_CHANNELS[pixels.shape[2]]
    return Frame(pixels, channels, stream=stream, line=line, **header)


def cut(pixels, heights, channels=None, **header):
    """Cut a strip into frames, taking each one's height from `heights()`."""
    frames, line = [], 0
    while line < len(pixels):
        frames.append(frame(pixels[line : line + heights()], line, channels, **header))
        line += len(frames[-1].pixels)
    return frames


def read_source(path, bits=None):
    [source] = find_sources([path])
    return source.messages(bits)


class Run:
    """An inspector that remembers all that it reported."""

    def __init__(self, scorer, recall=lambda stream: None, **camera):
        self.reports = []
        self.inspector = Pipeline([LoadedRecipe(scorer, Camera(**camera))], self._add, recall)

    def _add(self, output):
        if isinstance(output, Report):
            self.reports.append(output)

    def push(self, *messages):
        for message in messages:
            self.inspector.push(message)
        return self

    def finish(self):
        self.inspector.finish()
        return self

    @property
    def events(self):
        return [event for report in self.reports for event in report.events]

    @property
    def gaps(self):
        last = {event.id: event for event in self.events if hasattr(event, "reason")}
        return [(gap.reason, *gap.lines) for gap in last.values()]

    @property
    def defects(self):
        return [e for e in self.events if hasattr(e, "score") and e.state == "closed"]

    @property
    def boxes(self):
        return [(*defect.lines, *defect.columns) for defect in self.defects]

    @property
    def progress(self):
        return [report.progress for report in self.reports if report.progress][-1]

    def total(self, counter):
        counts = [getattr(report, counter) for report in self.reports]
        return dict(sum(counts[1:], +counts[0])) if counts else {}
