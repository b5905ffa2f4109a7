from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from onnx import helper

from linescan.core.errors import BackendError, ModelError
from linescan.inference.backends import onnx_runtime
from linescan.inference.backends.compiled import engine as compiled_engine
from linescan.inference.engine import TOLERANCE, Engine, EngineOptions
from linescan.inference.graph import tiles
from linescan.inference.graph.layers import Activation, Affine, Pooling, size_after
from linescan.inference.graph.write_chain import tile_network
from linescan.inference.model import load_model, make_model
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
    spec_for,
    steel_paper,
)
from tests.toy import spot_model

CPU = EngineOptions("cpu")
UNITS = [
    *map(Activation, ["Relu", "Tanh", "Sigmoid", "Softplus", "HardSwish", "Abs", "Square"]),
    Activation("LeakyRelu", {"alpha": 0.2}),
    Activation("Elu", {"alpha": 0.5}),
]
CONV = ("Conv", [-1, (4, 1, 3, 3), (4,)])
POSITIVE = np.float32([0.5, 1, 2, 3])


def random_chain(rng):
    """A model of any layers in any order, with kernels and strides that differ by axis."""
    width = channels = int(rng.integers(1, 4))
    tile = int(rng.integers(6, 25))
    layers, size, step = [STANDARDISE], (tile, tile), np.ones(2, int)
    for _ in range(rng.integers(1, 8)):
        kernel = tuple(rng.integers(1, np.minimum(size, 4) + 1).tolist())
        stride = tuple(rng.integers(1, np.where(step < 4, 3, 2)).tolist())
        match rng.integers(6):
            case 0 | 1:
                groups = int(rng.choice([1, 1, width]))
                inputs, width = width, groups * int(rng.integers(1, 5))
                layer = convolution(rng, inputs, width, kernel, stride, groups)
            case 2:
                layer = Pooling(str(rng.choice(["MaxPool", "AveragePool"])), kernel, stride)
            case 3:
                layer = Affine(*rng.normal(size=(2, rng.choice([1, width]))))
            case _:
                layer = UNITS[rng.integers(len(UNITS))]
        layers.append(layer)
        size, step = size_after(layer, size), step * getattr(layer, "stride", 1)
    layers.append(convolution(rng, width, int(rng.integers(2, 5)), size))
    stride = int(step.max() * rng.integers(1, tile // step.max() + 1))
    return chain_model(layers, channels, tile, stride)


def assert_scores_plainly(model, block, *, dense=True, compile=True):
    with Scorer(model, replace(CPU, compile=compile), dense=dense) as scorer:
        assert_allclose(scorer.score(block), plain_scores(model, block), atol=TOLERANCE["float32"])
    return scorer.why_not_dense


@pytest.mark.parametrize("seed", range(60))
def test_dense_and_batched_tiles_agree_on_any_chain_and_across_any_seam(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    model = random_chain(rng)
    spec = model.spec
    panel = rng.integers(1, 5 * spec.stride, 2).tolist()
    monkeypatch.setattr(onnx_runtime, "PANELS", [panel])
    monkeypatch.setattr(compiled_engine, "PANEL_COLUMNS", panel[1])
    monkeypatch.setattr(tiles, "BATCH_PIXELS", int(rng.integers(1, 20 * spec.tile**2)))
    lines, columns = spec.tile + rng.integers(0, 9 * spec.stride, 2)
    block = rng.integers(0, 256, (len(spec.channels), lines, columns), np.uint8)
    assert assert_scores_plainly(model, block) is None
    assert assert_scores_plainly(model, block, dense=False) == "tiles were asked for"


@pytest.mark.parametrize(
    ("layers", "channels", "tile", "stride"),
    [(rail_paper, 2, 16, 4), (rail_paper, 2, 16, 12), (steel_paper, 1, 40, 20)],
)
def test_the_papers_networks_score_alike_in_dense_form(layers, channels, tile, stride):
    model = chain_model(layers(), channels, tile, stride)
    assert assert_scores_plainly(model, block_for(model, 5, 7)) is None


@SHIPPED
@pytest.mark.parametrize("compile", [True, False])
def test_shipped_models_are_dense_and_score_alike_across_real_panel_seams(name, compile):
    model = load_model(name)
    rows, cells = (extent // model.spec.stride + 3 for extent in onnx_runtime.PANELS[0])
    for block in block_for(model, rows, 2), block_for(model, 1, cells):
        assert assert_scores_plainly(model, block, compile=compile) is None


@pytest.mark.parametrize(
    "steps",
    [
        [CONV, ("Relu", [-1]), *dense_layer(144)],
        [CONV, ("Reshape", [-1, np.array([-1, 144])]), ("MatMul", [-1, (144, 2)])],
        [CONV, ("Flatten", [-1]), ("Gemm", [-1, (144, 2), (1,)], {"alpha": 0.1, "beta": 2.0})],
        [CONV, ("BatchNormalization", [-1, (4,), (4,), (4,), POSITIVE]), *dense_layer(144)],
        [CONV, ("Mul", [(4, 1, 1), -1]), ("Sub", [-1, (1, 4, 1, 1)]), *dense_layer(144)],
        [CONV, ("Dropout", [-1]), ("GlobalMaxPool", [-1]), *dense_layer(4)],
        [CONV, ("Abs", [-1]), ("ReduceMean", [-1], {"axes": [-1, 2]}), *dense_layer(4)],
        [CONV, *dense_layer(144), ("Tanh", [-1]), ("Add", [-1, (2,)]), *dense_layer(2)],
        [CONV, ("LeakyRelu", [-1], {"alpha": -1.0}), ("GlobalMaxPool", [-1]), *dense_layer(4)],
        [("Mul", [-1, (1, 3, 1, 1)]), ("Conv", [-1, (4, 3, 3, 3)]), *dense_layer(144)],
        [("Add", [-1, (1, 3, 1, 1)]), ("Conv", [-1, (4, 3, 3, 3)]), *dense_layer(144)],
    ],
    ids=lambda steps: "-".join(step[0] for step in steps),
)
def test_what_exporters_write_is_made_dense(steps):
    model = graph_model(*steps)
    assert assert_scores_plainly(model, block_for(model, 5, 7)) is None


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([(*CONV, {"pads": [1] * 4}), *dense_layer(256)], "Conv is padded"),
        ([(*CONV, {"auto_pad": "SAME_UPPER"}), *dense_layer(256)], "Conv is padded"),
        ([(*CONV, {"dilations": [2, 2]}), *dense_layer(64)], "dilated"),
        ([(*CONV, {"strides": [3, 3]}), *dense_layer(16)], "step by 3, and its tiles by 4"),
        ([CONV, ("Relu", [-1]), ("Add", [-1, -2]), *dense_layer(144)], "branches at Add"),
        ([("GlobalAveragePool", [0]), ("Sub", [0, -1]), *dense_layer(64)], "branches at Sub"),
        ([("Sub", [np.float32(1), -1]), *dense_layer(64)], "constant as its first input"),
        ([("Mul", [-1, (8, 8)]), *dense_layer(64)], "depends on the position"),
        ([("Flatten", [-1]), ("Mul", [-1, (64,)]), *dense_layer(64)], "depends on the position"),
        ([CONV, ("Erf", [-1]), *dense_layer(144)], "uses Erf"),
        ([CONV, ("Reshape", [-1, np.array([-1, 36])]), ("MatMul", [-1, (36, 3)]),
          ("Reshape", [-1, np.array([-1, 12])]), *dense_layer(12)], "uses Reshape"),
        ([("Reshape", [-1, np.array([-1, 1, 64])]), ("Conv", [-1, (2, 1, 64)]),
          ("Flatten", [-1])], "uses Reshape"),
    ],
)  # fmt: skip
def test_a_network_with_no_dense_form_is_scored_by_tiles_and_says_why(steps, reason):
    model = graph_model(*steps)
    assert reason in assert_scores_plainly(model, block_for(model, 5, 7))


def test_a_network_without_weights_is_scored_by_tiles():
    network = tile_network([STANDARDISE, convolution(np.random.default_rng(0), 2, 2, 8)], 2, 8)
    pooling = network.graph.node[2]
    pooling.CopyFrom(helper.make_node("GlobalAveragePool", pooling.input[:1], pooling.output))
    model = make_model(network, spec_for(channels=2))
    assert "no layer with weights" in assert_scores_plainly(model, block_for(model, 2, 3))


@pytest.mark.parametrize(
    "spoil",
    [np.zeros_like, np.flip, lambda logits: logits * np.nan, lambda logits: logits + np.inf],
    ids=["zeros", "flipped", "nan", "infinite"],
)
def test_a_backend_that_is_wrong_in_silence_is_refused_at_start_up(spoil, monkeypatch):
    model, run = chain_model(rail_paper(), 2, 16, 4), Engine.logits
    monkeypatch.setattr(Engine, "logits", lambda *block: spoil(run(*block)))
    with pytest.raises(BackendError, match="fails the probe"):
        Scorer(model, CPU)


def test_a_network_that_gives_nan_never_becomes_a_model():
    with pytest.raises(ModelError, match="not numbers"):
        graph_model(("Sqrt", [-1]), *dense_layer(64))


def test_a_tile_whose_logits_are_not_numbers_scores_nan_and_no_other_does(monkeypatch):
    model, logits = spot_model(), np.float32([[[0, np.nan, np.inf]], [[1, 1, 1]]])
    with Scorer(model, CPU) as scorer:
        monkeypatch.setattr(Engine, "logits", lambda *block: logits)
        scores = scorer.score(block_for(model, 1, 3))
    assert np.isnan(scores).tolist() == [[[False, True, True]]] * 2
