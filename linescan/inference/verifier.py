"""A model's second network, which judges the crops that the first cannot clear.

It takes uint8 [crops, channels, crop, crop], and gives logits for each cell of each crop.
"""

from dataclasses import dataclass

import msgspec
import numpy as np
import onnx

from linescan.core.errors import ModelError
from linescan.core.frame import Bytes, Scores
from linescan.core.spec import ModelSpec
from linescan.inference.backends.onnx_runtime import OnnxRuntimeEngine
from linescan.inference.engine import Engine
from linescan.inference.graph.forms import CropForm
from linescan.inference.graph.tiles import softmax
from linescan.inference.probe import CANDIDATES, texture

PROBE_CROPS = 4
# Processors round the float32 layers differently, and one level changed spreads through the 8-bit
# ones. So int8 may be off by this many times what it was where the model was made, and this more.
INT8_FACTOR, INT8_SLACK = 3, 0.002


class VerifierProbe(msgspec.Struct, frozen=True):
    pixels: bytes  # uint8 [PROBE_CROPS, channels, crop, crop]
    scores: bytes  # Little-endian float32 [PROBE_CROPS, classes, cells, cells], of the patches.
    int8_error: float  # The mean by which 8-bit arithmetic missed those scores.

    def crops(self, spec: ModelSpec) -> Bytes:
        return np.frombuffer(self.pixels, np.uint8).reshape(PROBE_CROPS, *_crop_shape(spec))

    def expected(self, spec: ModelSpec) -> Scores:
        shape = PROBE_CROPS, len(spec.classes), spec.patch_cells, spec.patch_cells
        return np.frombuffer(self.scores, "<f4").reshape(shape)

    @property
    def int8_tolerance(self) -> float:
        return INT8_FACTOR * self.int8_error + INT8_SLACK


@dataclass(frozen=True)
class Verifier:
    network: onnx.ModelProto
    probe: VerifierProbe


def make_verifier(network: onnx.ModelProto, spec: ModelSpec) -> Verifier:
    """Of many textures, the probe keeps those that score least alike."""
    rng = np.random.default_rng(0)
    crops = np.stack([texture(rng, _crop_shape(spec)) for _ in range(CANDIDATES)])
    exact, rounded = (_scores_on_cpu(network, spec, crops, int8) for int8 in (False, True))
    if not np.isfinite(exact + rounded).all():
        raise ModelError(f"the verifier of {spec.name} gives scores that are not numbers")
    unusual = np.abs(exact - np.median(exact, axis=(0, 2, 3), keepdims=True)).sum(axis=(1, 2, 3))
    best = np.argsort(unusual)[np.linspace(len(crops) // 2, len(crops) - 1, PROBE_CROPS, dtype=int)]
    error = float(np.abs(exact[best] - rounded[best]).mean())
    scores = exact[best].astype("<f4").tobytes()
    return Verifier(network, VerifierProbe(crops[best].tobytes(), scores, error))


def patch_scores(engine: Engine, crops: Bytes, spec: ModelSpec) -> Scores:
    """Map crops to the probabilities of their patches' cells, [crops, classes, rows, cells]."""
    count, channels, side, _ = crops.shape
    logits = engine.logits(crops.swapaxes(0, 1).reshape(channels, count * side, side))
    cells = side // spec.stride
    inner = slice((cells - spec.patch_cells) // 2, (cells + spec.patch_cells) // 2)
    maps = logits.reshape(len(logits), count, cells, cells)
    return softmax(maps[:, :, inner, inner]).swapaxes(0, 1)


def _scores_on_cpu(network: onnx.ModelProto, spec: ModelSpec, crops: Bytes, int8: bool) -> Scores:
    engine = OnnxRuntimeEngine(CropForm.of(spec, network, "cpu", int8=int8))
    try:
        return patch_scores(engine, crops, spec)
    finally:
        engine.close()


def _crop_shape(spec: ModelSpec) -> tuple[int, int, int]:
    if not spec.verifier:
        raise ValueError("the spec describes no verifier")
    return len(spec.channels), spec.verifier.crop, spec.verifier.crop
