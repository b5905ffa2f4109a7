import ctypes
import mmap
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from linescan.core.errors import BackendError
from linescan.inference.backends.compiled import engine as compiled_engine
from linescan.inference.backends.compiled.activations import activated
from linescan.inference.engine import EngineOptions
from linescan.inference.graph.layers import Activation, Pooling, size_after
from linescan.inference.model import load_model
from linescan.inference.scorer import Scorer
from linescan.jit import Code, compiled, machine
from tests.inference.networks import (
    SHIPPED,
    STANDARDISE,
    block_for,
    chain_model,
    convolution,
    plain_scores,
)
from tests.toy import Run, cut, frame

CPU = EngineOptions("cpu")
RELU = Activation("Relu")


def wide_chain(rng):
    """Layers of up to seven vectors, so that every layout of a patch is met."""
    width = channels = int(rng.integers(1, 4))
    layers, size, step = [STANDARDISE], (30, 30), np.ones(2, int)
    for _ in range(3):
        kernel, stride = rng.integers(1, np.minimum(size, 7) + 1), rng.integers(1, 3, 2)
        inputs, width = width, int(rng.choice([3, 8, 12, 16, 20, 32, 50]))
        layers += [convolution(rng, inputs, width, kernel, stride), RELU]
        size, step = size_after(layers[-2], size), step * stride
    pooling = Pooling(str(rng.choice(["MaxPool", "AveragePool"])), size, (1, 1))
    layers += [pooling, convolution(rng, width, int(rng.integers(2, 20)), 1)]
    return chain_model(layers, channels, 30, int(step.max()))


@pytest.fixture(scope="module")
def deep():
    """Its last layers step as its tiles do, so a row of cells may be either half of a pair."""
    rng = np.random.default_rng(0)
    layers = [convolution(rng, 1, 16, 4, 2), RELU, convolution(rng, 16, 24, 3), RELU]
    return chain_model([STANDARDISE, *layers, convolution(rng, 24, 2, 3)], 1, 12, 2)


@pytest.mark.parametrize("seed", range(12))
def test_wide_layers_score_as_each_tile_does_in_vectors_of_either_size(seed, monkeypatch):
    monkeypatch.setattr(machine.Processor, "lanes", 16 if seed % 3 == 0 else 8)
    model = wide_chain(np.random.default_rng(seed))
    block = block_for(model, 3, 29)
    with Scorer(model, CPU) as scorer:
        assert scorer.engine_name == "compiled"
        assert_allclose(scorer.score(block, seed), plain_scores(model, block), atol=1e-5)


@SHIPPED
def test_a_shipped_model_is_compiled_and_no_cut_changes_a_bit_of_its_scores(name):
    model, rng = load_model(name), np.random.default_rng(0)
    block, stride, tile = block_for(model, 8, 30), model.spec.stride, model.spec.tile
    with Scorer(model, CPU) as scorer:
        assert scorer.engine_name == "compiled"
        whole = scorer.score(block)
        for top in range(4):
            rows, left, cells = rng.integers(1, (5, 15, 15))
            part = block[:, top * stride :, left * stride :]
            part = part[:, : (rows - 1) * stride + tile, : (cells - 1) * stride + tile]
            assert_array_equal(
                scorer.score(part, top), whole[:, top : top + rows, left : left + cells]
            )


def test_the_pipeline_tells_the_scorer_where_each_block_lies(deep, monkeypatch):
    pixels, scores = block_for(deep, 800, 20).transpose(1, 2, 0), []

    def keep(*block, score=Scorer.score):
        scores.append(score(*block))
        return scores[-1]

    with Scorer(deep, CPU) as scorer:
        monkeypatch.setattr(Scorer, "score", keep)
        Run(scorer).push(frame(pixels)).finish()
        whole, run = scores.pop(), Run(scorer)
        for part in cut(pixels, lambda: 6):
            run.push(part).inspector.flush()
        run.finish()
    assert len(scores) > 5
    assert_array_equal(np.concatenate(scores, axis=1), whole)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_threads_panels_and_callers_change_no_bit(deep, threads, monkeypatch):
    blocks = [block_for(deep, rows, 50, seed=rows) for rows in (1, 2, 7, 21, 22, 23)]
    with Scorer(deep, CPU) as scorer:
        expected = [scorer.score(block) for block in blocks]
    monkeypatch.setattr(compiled_engine, "PANEL_COLUMNS", 37)
    with (
        Scorer(deep, EngineOptions("cpu", threads=threads)) as scorer,
        ThreadPoolExecutor() as pool,
    ):
        for scores, wanted in zip(pool.map(scorer.score, blocks), expected, strict=True):
            assert_array_equal(scores, wanted)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("first_row", [0, 1])
def test_nothing_before_or_after_a_block_is_read(deep, first_row):
    page = mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8).reshape(3, page)
    for fence in pages[0], pages[2]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), page, 0) == 0
    block = block_for(deep, 3, 2)
    with Scorer(deep, CPU) as scorer:
        for fenced in pages[1, : block.size], pages[1, -block.size :]:
            fenced[:] = block.ravel()
            scores = scorer.score(fenced.reshape(block.shape), first_row)
            assert_array_equal(scores, scorer.score(block, first_row))


@pytest.mark.parametrize(("lines", "stride"), [(3, 1), (5, 1), (3, 2), (6, 4), (7, 1)])
@pytest.mark.parametrize("first_row", [0, 1])
def test_no_line_outside_a_tile_changes_a_bit_of_its_score(lines, stride, first_row):
    layers = [STANDARDISE, convolution(np.random.default_rng(0), 1, 2, lines, stride)]
    model = chain_model(layers, 1, lines, stride)
    block = block_for(model, 3, 20)
    other = ~block
    other[:, stride : stride + lines] = block[:, stride : stride + lines]
    with Scorer(model, CPU) as scorer:
        assert_array_equal(*(scorer.score(each, first_row)[:, 1] for each in (block, other)))


def test_tanh_is_right_everywhere_and_keeps_a_nan():
    values = np.float32([*np.linspace(-12, 12, 4001), 1e30, np.inf, -np.inf, np.nan])
    code, results = Code(), values.copy()
    start = code.pointer_argument("float")
    with code.loop(len(values)) as index:
        (start + index).store(activated((start + index).load(), [Activation("Tanh")]))
    compiled(code)(results.ctypes.data)
    assert_allclose(results, np.tanh(values), rtol=0, atol=7e-7)


def test_a_process_that_may_not_run_new_code_is_told_the_remedy(monkeypatch):
    def forbidden():
        raise OSError(1, "Operation not permitted")

    monkeypatch.setattr(machine.llvm, "check_jit_execution", forbidden)
    with pytest.raises(BackendError, match="MemoryDenyWriteExecute"):
        machine.Function(str(Code()))


def test_a_shipped_model_runs_without_onnx_runtime():
    script = (
        "import sys; sys.modules['onnxruntime'] = None\n"
        "from linescan.inference import engine, model, scorer\n"
        "scorer.Scorer(model.load_model('rail16'), engine.EngineOptions('cpu'))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
