"""A known block and its scores, by which a backend proves itself before it inspects."""

import cv2
import msgspec
import numpy as np
import onnx

from linescan.core.errors import ModelError
from linescan.core.frame import Bytes, Scores
from linescan.core.spec import ModelSpec
from linescan.inference.backends.onnx_runtime import OnnxRuntimeEngine
from linescan.inference.graph.forms import TiledForm
from linescan.inference.graph.tiles import softmax

ROWS, CELLS = 4, 6
CANDIDATES = 24


class Probe(msgspec.Struct, frozen=True):
    pixels: bytes  # uint8 [channels, lines, columns]
    scores: bytes  # Little-endian float32 [classes, ROWS, CELLS]

    def block(self, spec: ModelSpec) -> Bytes:
        return np.frombuffer(self.pixels, np.uint8).reshape(_block_shape(spec))

    def expected(self, spec: ModelSpec) -> Scores:
        return np.frombuffer(self.scores, "<f4").reshape(len(spec.classes), ROWS, CELLS)


def make_probe(network: onnx.ModelProto, spec: ModelSpec) -> Probe:
    """Of many textures, keep the one whose scores vary most: a wrong engine cannot match it."""
    engine = OnnxRuntimeEngine(TiledForm(spec, network))
    rng = np.random.default_rng(0)
    blocks = [texture(rng, _block_shape(spec)) for _ in range(CANDIDATES)]
    maps = [softmax(engine.logits(block)) for block in blocks]
    engine.close()
    if not np.isfinite(np.stack(maps)).all():
        raise ModelError(f"the network of {spec.name} gives scores that are not numbers")
    best = int(np.argmax(np.std(maps, axis=(2, 3)).sum(axis=1)))
    return Probe(blocks[best].tobytes(), maps[best].astype("<f4").tobytes())


def _block_shape(spec: ModelSpec) -> tuple[int, int, int]:
    overlap = spec.tile - spec.stride
    return len(spec.channels), ROWS * spec.stride + overlap, CELLS * spec.stride + overlap


def texture(rng: np.random.Generator, shape: tuple[int, int, int]) -> Bytes:
    grain, contrast = rng.uniform(0.5, 4), 2 ** rng.uniform(1, 6)
    noise = np.stack([cv2.GaussianBlur(plane, (0, 0), grain) for plane in rng.normal(size=shape)])
    pixels: Bytes = np.clip(128 + noise / noise.std() * contrast, 0, 255).astype(np.uint8)
    return pixels
