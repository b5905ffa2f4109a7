"""The plain way to score a block: cut tiles and batch them. It serves any tile classifier."""

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, compose, helper, numpy_helper

from linescan.core.frame import Bytes, Scores
from linescan.core.spec import ModelSpec
from linescan.inference.graph.write_chain import INPUT, OUTPUT

BATCH_PIXELS = 1 << 17


def tiles_per_batch(spec: ModelSpec) -> int:
    return max(1, BATCH_PIXELS // spec.tile**2)


def batched_network(network: onnx.ModelProto, spec: ModelSpec) -> onnx.ModelProto:
    """Wrap a tile classifier as the dense form is: bytes in, a 1x1 map for each tile out."""
    wrapped = compose.add_prefix(network, "tile/")
    graph, classes = wrapped.graph, len(spec.classes)
    constants = {tensor.name for tensor in graph.initializer}
    source = next(value.name for value in graph.input if value.name not in constants)
    graph.initializer.append(numpy_helper.from_array(np.array([0, classes, 1, 1]), "map_shape"))
    graph.node.insert(0, helper.make_node("Cast", [INPUT], [source], to=TensorProto.FLOAT))
    graph.node.append(helper.make_node("Reshape", [graph.output[0].name, "map_shape"], [OUTPUT]))
    del graph.input[:], graph.output[:], graph.value_info[:]
    tiles: list[str | int] = ["batch", len(spec.channels), spec.tile, spec.tile]
    graph.input.append(helper.make_tensor_value_info(INPUT, TensorProto.UINT8, tiles))
    maps: list[str | int] = ["batch", classes, 1, 1]
    graph.output.append(helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, maps))
    return wrapped


def tiles_of(block: Bytes, spec: ModelSpec) -> Bytes:
    """View [channels, lines, columns] as [rows, cells, channels, tile, tile]."""
    windows = sliding_window_view(block, (spec.tile, spec.tile), axis=(1, 2))
    return windows[:, :: spec.stride, :: spec.stride].transpose(1, 2, 0, 3, 4)


def softmax(logits: Scores) -> Scores:
    """Turn [classes, …] logits into probabilities. A logit of NaN or +inf gives NaN."""
    with np.errstate(invalid="ignore"):
        scores: Scores = np.exp(logits - logits.max(axis=0))
    scores /= scores.sum(axis=0)
    return scores
