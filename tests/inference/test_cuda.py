"""The maths of the `cuda` backend, which torch does on the CPU here."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto

from linescan.core.errors import BackendError
from linescan.inference.backends.gpu.graph import prepare
from linescan.inference.backends.gpu.operators import OPERATORS
from linescan.inference.engine import TOLERANCE, EngineOptions, Shape
from linescan.inference.graph import tiles
from linescan.inference.graph.layers import ELEMENTWISE, Activation
from linescan.inference.graph.write_chain import dense_network
from linescan.inference.model import load_model
from linescan.inference.scorer import Scorer
from tests.inference.networks import (
    SHIPPED,
    STANDARDISE,
    block_for,
    chain_model,
    convolution,
    dense_layer,
    graph_model,
    plain_scores,
    rail_paper,
)

POSITIVE = np.float32([0.5, 1, 2, 3])
WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2]}
UNITS = "Abs Elu Erf HardSigmoid HardSwish LeakyRelu Neg Relu Sigmoid Softplus Tanh"

# Steps that start from 4 maps of 8x8, and how many values they leave.
CASES = [
    *(([(unit, [-1])], 256) for unit in UNITS.split()),
    *(([("Tanh", [-1]), ("Exp", [-1]), (unit, [-1])], 256) for unit in ("Log", "Sqrt")),
    *(([(name, [-1, POSITIVE[:, None, None]])], 256) for name in ("Add", "Sub", "Mul", "Div")),
    *(([(name, [np.float32(3), -1])], 256) for name in ("Sub", "Pow")),
    *(([(name, [-1])], 4) for name in ("GlobalMaxPool", "GlobalAveragePool")),
    *(([(name, [-1], {"axes": [1, -1]})], 8) for name in ("ReduceMax", "ReduceMean")),
    *(([("Flatten", [-1]), (name, [-1])], 256) for name in ("Softmax", "LogSoftmax")),
    ([("ReduceSum", [-1, np.array([2])], {"keepdims": 0})], 32),
    ([("Clip", [-1, np.float32(0), np.finfo(np.float32).max])], 256),
    ([("Pow", [-1, np.float32(2)])], 256),
    ([("Clip", [-1, "", np.float32(0.1)]), ("PRelu", [-1, (4, 1, 1)])], 256),
    ([("Elu", [-1], {"alpha": 0.3}), ("HardSigmoid", [-1], {"alpha": 2.0, "beta": 0.1})], 256),
    ([("Relu", [-1]), ("BatchNormalization", [-1, (4,), (4,), (4,), POSITIVE])], 256),
    ([("Conv", [-1, (4, 2, 3, 2)], {"group": 2, "dilations": [2, 1], "strides": [1, 2]})], 64),
    ([("Conv", [-1, (4, 4, 3, 3)], {"pads": [0, 1, 2, 0]})], 224),
    *(([("Conv", [-1, (4, 4, 3, 3)], WINDOW | {"auto_pad": f"SAME_{side}"})], 64)
      for side in ("UPPER", "LOWER")),
    ([("MaxPool", [-1], WINDOW | {"auto_pad": "SAME_UPPER"})], 64),
    ([("MaxPool", [-1], WINDOW | {"ceil_mode": 1})], 64),
    ([("MaxPool", [-1], {"kernel_shape": [2, 3], "dilations": [2, 1]})], 144),
    ([("MaxPool", [-1], {"kernel_shape": [3, 3], "pads": [2] * 4})], 400),
    *(([("AveragePool", [-1], WINDOW | {"pads": [1] * 4, "count_include_pad": counts})], 64)
      for counts in (0, 1)),
    ([("Pad", [-1, np.array([0, 0, 1, 0, 0, 1, 0, 2]), np.float32(0.5)])], 450),
    ([("Concat", [-1, 0], {"axis": 1}), ("Transpose", [-1], {"perm": [0, 2, 3, 1]})], 320),
    ([("Cast", [-1], {"to": TensorProto.FLOAT}), ("Identity", [-1])], 256),
    ([("DepthToSpace", [-1], {"blocksize": 2, "mode": "CRD"})], 256),
    ([("Reshape", [-1, np.array([0, 16, -1])]), ("MatMul", [-1, (16, 3)])], 48),
    ([("Flatten", [-1]), ("Gemm", [-1, (256, 3), (3,)], {"alpha": 0.1, "beta": 2.0})], 3),
]  # fmt: skip


@pytest.fixture(autouse=True)
def small_batches(gpu, monkeypatch):
    monkeypatch.setattr(tiles, "BATCH_PIXELS", 1 << 11)


def assert_scores_plainly(model, precision, dense=True):
    block = block_for(model, 7, 9)
    with Scorer(model, EngineOptions("cuda", precision), dense=dense) as scorer:
        assert_allclose(scorer.score(block), plain_scores(model, block), atol=TOLERANCE[precision])


@SHIPPED
@pytest.mark.parametrize("precision", TOLERANCE)
def test_every_shipped_model_scores_as_on_the_cpu(name, precision):
    assert_scores_plainly(load_model(name), precision)


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize(
    ("steps", "features"), CASES, ids=["-".join(step[0] for step in steps) for steps, _ in CASES]
)
def test_every_operator_scores_as_on_the_cpu(steps, features, precision):
    # With two layers before them, the steps lie where float16 is used.
    start = ("Conv", [-1, (4, 1, 1, 1), (4,)]), ("Conv", [-1, (4, 4, 1, 1)])
    model = graph_model(*start, *steps, *dense_layer(features))
    assert_scores_plainly(model, precision, dense=False)


def test_every_operator_has_a_case_and_every_dense_unit_an_operator():
    assert {step[0] for steps, _ in CASES for step in steps} >= OPERATORS.keys()
    assert ELEMENTWISE - {"Square"} <= OPERATORS.keys()


@pytest.mark.parametrize(
    ("step", "features", "named"),
    [
        (("Sin", [-1]), 64, "the operator Sin"),
        (("Pad", [-1, np.array([0, 0, 1, 1] * 2)], {"mode": "edge"}), 100, "Pad with mode=edge"),
        (("Softmax", [-1], {"axis": 2}), 64, "Softmax with axis=2"),
        (("AveragePool", [-1], WINDOW | {"pads": [0, 0, 1, 1]}), 16, "AveragePool with pads"),
    ],
)
def test_what_it_does_not_know_is_refused_by_name(step, features, named):
    with pytest.raises(BackendError, match=f"backend cuda does not know {named}"):
        Scorer(graph_model(step, *dense_layer(features)), EngineOptions("cuda"))


@pytest.mark.parametrize(("precision", "middle"), [("float32", "FLOAT"), ("float16", "FLOAT16")])
def test_float16_is_used_when_asked_for_between_the_first_layer_and_the_last(precision, middle):
    graph = prepare(dense_network(rail_paper(), 2), Shape(1, 2, 32, 32), precision).graph
    types = {item.name: TensorProto.DataType.Name(item.data_type) for item in graph.initializer}
    used = [types[node.input[1]] for node in graph.node if node.op_type == "Conv"]
    assert used == ["FLOAT", middle, "FLOAT"]


RELU6 = ("Clip", [-1, np.float32(0), np.float32(6)])
LARGE = np.float32(2000)


@pytest.mark.parametrize(
    "steps",
    [
        [("Mul", [-1, LARGE]), ("Mul", [-1, -1]), ("Sqrt", [-1]), ("Div", [-1, LARGE])],
        [RELU6, ("Conv", [-1, (4, 4, 1, 1)]), RELU6],
    ],
    ids=["squares beyond float16", "limits shared by both precisions"],
)
def test_float16_leaves_alone_what_stays_in_float32(steps):
    model = graph_model(("Conv", [-1, (4, 1, 1, 1), (4,)]), *steps, *dense_layer(256))
    assert_scores_plainly(model, "float16")


def test_a_model_that_overflows_float16_is_refused_at_start_up():
    rng = np.random.default_rng(0)
    first, middle, last = (convolution(rng, *sizes) for sizes in [(1, 4, 3), (4, 4, 3), (4, 2, 4)])
    middle.weights[:] *= 1e6
    last.weights[:] /= 1e6
    unit = Activation("Relu")
    model = chain_model([STANDARDISE, first, unit, middle, unit, last], 1, 8, 4)
    assert_scores_plainly(model, "float32")
    with pytest.raises(BackendError, match="fails the probe"):
        Scorer(model, EngineOptions("cuda", "float16"))
