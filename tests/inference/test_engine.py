"""The contract of `Engine`, on every engine in every form. Those of a GPU run on a fake one."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from linescan.core.errors import BackendError
from linescan.inference.backends import onnx_runtime
from linescan.inference.backends.choice import open_engine
from linescan.inference.backends.compiled import engine as compiled_engine
from linescan.inference.engine import TOLERANCE, EngineOptions
from linescan.inference.graph import tiles
from linescan.inference.graph.forms import TiledForm, fastest_form
from linescan.inference.graph.tiles import softmax
from linescan.inference.probe import Probe
from linescan.inference.scorer import Scorer
from tests.inference.networks import block_for, chain_model, plain_scores, rail_paper

OPTIONS = {
    "compiled": EngineOptions("cpu"),
    "onnxruntime": EngineOptions("cpu", compile=False),
    "cuda": EngineOptions("cuda"),
    "tensorrt": EngineOptions("tensorrt"),
}
CASES = [(name, True) for name in OPTIONS] + [
    (name, False) for name in OPTIONS if name != "compiled"
]
pytestmark = pytest.mark.parametrize(("name", "dense"), CASES)


@pytest.fixture(scope="module")
def model():
    return chain_model(rail_paper(), 2, 16, 4)


@pytest.fixture
def options(name, request, monkeypatch):
    """Panels and batches are small, so that small blocks have seams."""
    monkeypatch.setattr(compiled_engine, "PANEL_COLUMNS", 32)
    monkeypatch.setattr(onnx_runtime, "PANELS", ((16, 32),))
    monkeypatch.setattr(tiles, "BATCH_PIXELS", 50 * 16 * 16)
    if OPTIONS[name].backend != "cpu":
        request.getfixturevalue("gpu")
    return OPTIONS[name]


@pytest.fixture
def engine(model, options, dense):
    form = (fastest_form if dense else TiledForm)(model.spec, model.network)
    with closing(open_engine(form, options)) as engine:
        yield engine


def assert_scores_plainly(logits, model, block):
    assert logits.dtype == np.float32
    assert_allclose(softmax(logits), plain_scores(model, block), atol=TOLERANCE["float32"])


def test_a_scorer_says_which_engine_runs(model, options, name, dense):
    with Scorer(model, options, dense=dense) as scorer:
        assert (scorer.engine_name, scorer.backend) == (name, options.backend)


def test_blocks_of_any_size_score_as_each_tile_does(engine, model):
    for seed, size in enumerate([(13, 17), (1, 1), (12, 16), (25, 2), (2, 9), (3, 270)]):
        block = block_for(model, *size, seed)
        assert_scores_plainly(engine.logits(block, seed), model, block)


def test_a_strided_block_is_scored_as_it_looks(engine, model):
    block = block_for(model, 9, 9)[::-1, ::-1, ::2]
    assert_scores_plainly(engine.logits(block), model, block)


def test_a_result_outlives_the_next_call(engine, model):
    block = block_for(model, 3, 3)
    logits = engine.logits(block)
    engine.logits(np.zeros_like(block))
    assert_scores_plainly(logits, model, block)


def test_another_thread_gets_the_same_logits(engine, model):
    block = block_for(model, 3, 3)
    with ThreadPoolExecutor(1) as thread:
        assert_array_equal(thread.submit(engine.logits, block).result(), engine.logits(block))


def test_a_block_that_holds_no_tile_has_no_logits(engine):
    assert engine.logits(np.zeros((2, 15, 20), np.uint8)).shape == (2, 0, 2)
    assert engine.logits(np.zeros((2, 16, 1), np.uint8)).shape == (2, 1, 0)


def test_a_block_of_the_wrong_kind_is_refused(engine):
    for shape, dtype in [((1, 16, 16), np.uint8), ((16, 16), np.uint8), ((2, 16, 16), float)]:
        with pytest.raises(BackendError, match="cannot take"):
            engine.logits(np.zeros(shape, dtype))


def test_it_may_be_closed_twice_and_then_refuses_work(engine, model):
    engine.close()
    engine.close()
    with pytest.raises(BackendError, match="closed"):
        engine.logits(block_for(model, 1, 1))


@pytest.mark.parametrize("error", [2e-4, np.nan])
def test_one_wrong_score_in_the_probe_is_refused_at_start_up(model, options, dense, error):
    scores = model.probe.expected(model.spec).copy()
    scores[-1, -1, -1] += error
    wrong = replace(model, probe=Probe(model.probe.pixels, scores.tobytes()))
    with pytest.raises(BackendError, match=f"{options.backend} fails the probe of {model.id}"):
        Scorer(wrong, options, dense=dense)
