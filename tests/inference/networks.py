"""Networks with random weights, and a plain reference that shares no code with the scorer."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from linescan.core.frame import USUAL_CHANNELS
from linescan.core.spec import ModelSpec
from linescan.files.shipped import shipped_models
from linescan.inference.graph.layers import Activation, Affine, Convolution, Pooling
from linescan.inference.graph.write_chain import IR_VERSION, OPSET, tile_network
from linescan.inference.model import make_model

SHIPPED = pytest.mark.parametrize("name", shipped_models())
STANDARDISE = Affine(np.array([1 / 64]), np.array([-2.0]))
HALVE = Pooling("MaxPool", (2, 2), (2, 2))


def convolution(rng, inputs, outputs, kernel, stride=1, groups=1):
    shape = (outputs, inputs // groups, *np.broadcast_to(kernel, 2))
    weights = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
    stride = tuple(np.broadcast_to(stride, 2).tolist())
    return Convolution(weights, rng.normal(0, 0.3, outputs), stride, groups)


def rail_paper():
    rng = np.random.default_rng(1)
    return [
        STANDARDISE,
        *(convolution(rng, 2, 6, 5), Activation("Tanh"), HALVE),
        *(convolution(rng, 6, 12, 5), Activation("Tanh"), HALVE),
        convolution(rng, 12, 2, 1),
    ]


def steel_paper():
    rng = np.random.default_rng(2)
    return [
        STANDARDISE,
        *(convolution(rng, 1, 20, 5), HALVE),
        *(convolution(rng, 20, 50, 5), HALVE),
        convolution(rng, 50, 400, 4),
        convolution(rng, 400, 8, 4),
    ]


def spec_for(channels=1, classes=2, tile=8, stride=4):
    return ModelSpec(
        name="random",
        classes=tuple(f"class {index}" for index in range(classes)),
        clean=("class 0",),
        channels=USUAL_CHANNELS[channels],
        tile=tile,
        stride=stride,
    )


def chain_model(layers, channels, tile, stride):
    classes = len([layer for layer in layers if isinstance(layer, Convolution)][-1].bias)
    spec = spec_for(channels, classes, tile, stride)
    return make_model(tile_network(layers, channels, tile), spec)


def graph_model(*steps, stride=4, opset=OPSET):
    """A model of 8 px grey tiles and two classes, from (operator, inputs, attributes) steps.

    An input is an array, a shape to fill with random weights, or the index of an earlier step's
    result. Index 0 is the tiles, scaled to lie between -1 and 1, and -1 is the last result.
    """
    rng = np.random.default_rng(3)
    nodes, constants, results = [], [], []

    def name_of(value):
        if isinstance(value, int | str):
            return value if isinstance(value, str) else results[value]
        if isinstance(value, tuple):
            value = np.float32(rng.normal(0, np.prod(value[1:] or 4) ** -0.5, value))
        constants.append(numpy_helper.from_array(np.asarray(value), f"constant{len(constants)}"))
        return constants[-1].name

    scaling = ("Div", ["tiles", np.float32(128)]), ("Sub", ["step0", np.float32(1)])
    for index, (operator, inputs, *attributes) in enumerate([*scaling, *steps]):
        names, options = [name_of(value) for value in inputs], dict(*attributes)
        nodes.append(helper.make_node(operator, names, [f"step{index}"], **options))
        results += [f"step{index}"] if index else []
    source = helper.make_tensor_value_info("tiles", TensorProto.FLOAT, ["n", 1, 8, 8])
    result = helper.make_tensor_value_info(results[-1], TensorProto.FLOAT, ["n", 2])
    network = helper.make_model(
        helper.make_graph(nodes, "test", [source], [result], constants),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=IR_VERSION,
    )
    return make_model(network, spec_for(stride=stride))


def dense_layer(features):
    return ("Flatten", [-1]), ("Gemm", [-1, (2, features), (2,)], {"transB": 1})


def block_for(model, rows, cells, seed=0):
    """The probe's texture, on which scores vary, repeated under noise."""
    spec = model.spec
    lines, columns = ((count - 1) * spec.stride + spec.tile for count in (rows, cells))
    texture = np.pad(model.probe.block(spec), [(0, 0), (0, lines), (0, columns)], "symmetric")
    noise = np.random.default_rng(seed).integers(-6, 7, (len(texture), lines, columns))
    return np.clip(texture[:, :lines, :columns] + noise, 0, 255).astype(np.uint8)


def plain_scores(model, block):
    """Run the stored network, unoptimised, on each tile by itself."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.network.SerializeToString(), options)
    source, tile = session.get_inputs()[0].name, model.spec.tile

    def score(top, left):
        pixels = np.float32(block[None, :, top : top + tile, left : left + tile])
        logits = np.float64(session.run(None, {source: pixels})[0][0])
        return np.exp(logits - np.logaddexp.reduce(logits))

    tops, lefts = (range(0, size - tile + 1, model.spec.stride) for size in block.shape[1:])
    return np.array([[score(top, left) for left in lefts] for top in tops]).transpose(2, 0, 1)
