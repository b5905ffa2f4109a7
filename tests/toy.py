"""Models made by hand, whose right answers are plain, and frames to feed them."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from linescan.acquire.sources import find_sources
from linescan.core.camera import Camera
from linescan.core.frame import USUAL_CHANNELS, Frame
from linescan.core.spec import ModelSpec, VerifierSpec
from linescan.inference.graph.layers import Convolution
from linescan.inference.graph.write_chain import INPUT, IR_VERSION, OPSET, OUTPUT, tile_network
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


def with_coarse(model, *, shrink=4, tile=8, stride=2):
    """Adds a coarse screen that flags bright cells, as `spot_model` does."""
    spec = model.spec
    coarse = spot_model(spec.channels, tile=tile, stride=stride, scale=spec.scale * shrink)
    return model.with_coarse(coarse.with_spec(classes=spec.classes))


def with_verifier(model, *, cells=4, margin_cells=2, screen_threshold=0.3, bias=0.0, **more):
    """Adds a verifier that flags uneven cells. Every pixel of a crop bears on each score."""
    spec, rng = model.spec, np.random.default_rng(0)
    shape = len(spec.classes), len(spec.channels), spec.stride, spec.stride
    weights = np.zeros(shape, np.float32)
    weights[1] = rng.normal(0, 0.04 / spec.stride, shape[1:])
    weights[1] -= weights[1].mean()
    whole = np.zeros((*shape[:2], 1, 1), np.float32)
    whole[1] = 0.03 / len(spec.channels)
    offsets = np.float32([0, bias - 0.03 * 128])
    nodes = [
        helper.make_node("Cast", [INPUT], ["levels"], to=TensorProto.FLOAT),
        helper.make_node("Conv", ["levels", "weights"], ["own"], strides=[spec.stride] * 2),
        helper.make_node("GlobalAveragePool", ["levels"], ["mean"]),
        helper.make_node("Conv", ["mean", "whole", "offsets"], ["shared"]),
        helper.make_node("Add", ["own", "shared"], [OUTPUT]),
    ]
    patch, crop = cells * spec.stride, (cells + 2 * margin_cells) * spec.stride
    constants = {"weights": weights, "whole": whole, "offsets": offsets}
    graph = helper.make_graph(
        nodes,
        "verifier",
        [helper.make_tensor_value_info(INPUT, TensorProto.UINT8, ["n", shape[1], crop, crop])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    network = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    where = VerifierSpec(patch=patch, crop=crop, screen_threshold=screen_threshold, **more)
    return model.with_verifier(network, where)
