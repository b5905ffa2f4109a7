"""What both GPU backends share, against a fake GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from linescan.core.errors import BackendError
from linescan.inference.backends.gpu import engine as gpu_engine
from linescan.inference.engine import TOLERANCE, EngineOptions
from linescan.inference.graph import tiles
from linescan.inference.scorer import Scorer
from tests.inference.networks import block_for, chain_model, plain_scores, rail_paper


@pytest.fixture(params=["tensorrt", "cuda"])
def backend(request, gpu):
    return request.param


@pytest.fixture(scope="module")
def model():
    return chain_model(rail_paper(), 2, 16, 4)


@pytest.mark.parametrize("dense", [True, False])
def test_float16_scores_closely_on_the_gpu_that_is_asked_for(backend, model, dense, monkeypatch):
    monkeypatch.setattr(tiles, "BATCH_PIXELS", 50 * 16 * 16)
    block = block_for(model, 13, 17)
    with Scorer(model, EngineOptions(backend, "float16", device=1), dense=dense) as scorer:
        assert_allclose(scorer.score(block), plain_scores(model, block), atol=TOLERANCE["float16"])


@pytest.mark.parametrize("broken", range(3 * gpu_engine.STREAMS))
def test_the_probe_proves_every_shape_on_every_stream(gpu, model, broken, monkeypatch):
    recordings, make = [], torch.cuda.CUDAGraph
    monkeypatch.setattr(
        torch.cuda, "CUDAGraph", lambda: recordings.append(make()) or recordings[-1]
    )
    gpu.hooks["replay"] = lambda: recordings[broken].work.clear()
    with pytest.raises(BackendError, match="fails the probe"):
        Scorer(model, EngineOptions("cuda"))


def test_work_that_a_failed_block_left_queued_does_not_spoil_the_next(gpu, backend, model):
    first, second = (block_for(model, 48, 8, seed) for seed in range(2))
    with Scorer(model, EngineOptions(backend)) as scorer:
        gpu.refused["replay"] = gpu.calls["replay"] + 3
        with pytest.raises(BackendError):
            scorer.score(first)
        gpu.refused.clear()
        assert_allclose(scorer.score(second), plain_scores(model, second), atol=1e-4)


@pytest.mark.parametrize(
    "call", ["Stream", "allocate", "synchronize", "capture", "capture_end", "replay"]
)
def test_a_fault_at_start_up_is_one_line_and_blocks_no_other_camera(gpu, backend, model, call):
    gpu.refused[call] = 0
    with pytest.raises(BackendError, match=rf"\AGPU 0 failed: CUDA error: {call} failed\Z"):
        Scorer(model, EngineOptions(backend))
    gpu.refused.clear()
    Scorer(model, EngineOptions(backend)).close()


@pytest.mark.parametrize("call", ["replay", "synchronize"])
def test_a_fault_while_running_is_an_error_and_closing_adds_none(gpu, backend, model, call):
    with Scorer(model, EngineOptions(backend)) as scorer:
        gpu.refused[call] = 0
        with pytest.raises(BackendError, match=f"{call} failed"):
            scorer.score(block_for(model, 2, 2))


def test_a_replay_that_does_nothing_gives_nan_and_not_the_last_scores(gpu, backend, model):
    with Scorer(model, EngineOptions(backend)) as scorer:
        gpu.refused["replayed work"] = 0
        assert np.isnan(scorer.score(block_for(model, 2, 2))).all()
    with pytest.raises(BackendError, match="fails the probe"):
        Scorer(model, EngineOptions(backend))


def test_closing_frees_every_recording(gpu, backend, model):
    Scorer(model, EngineOptions(backend)).close()
    assert gpu.calls["reset"] == gpu.calls["capture"] > 0


def test_cameras_open_and_run_side_by_side(backend, model):
    together = threading.Barrier(4)

    def camera(seed):
        block = block_for(model, 13, 5, seed)
        together.wait(30)
        with Scorer(model, EngineOptions(backend, device=seed % 2)) as scorer:
            return [scorer.score(block) for _ in range(5)], plain_scores(model, block)

    with ThreadPoolExecutor(4) as threads:
        for scores, expected in threads.map(camera, range(4)):
            assert_allclose(scores, [expected] * 5, atol=TOLERANCE["float32"])


def test_a_camera_whose_result_is_late_holds_up_no_other(gpu, backend, model):
    block, runs, options = block_for(model, 2, 2), [], EngineOptions(backend)
    with Scorer(model, options) as late, Scorer(model, options) as other:

        def run_meanwhile():
            gpu.hooks.clear()
            with ThreadPoolExecutor(1) as thread:
                runs.append(thread.submit(other.score, block).result(30))

        gpu.copying_streams.clear()
        gpu.hooks["synchronize"] = run_meanwhile
        assert_allclose([late.score(block)], runs)
    assert len(gpu.copying_streams) == 2


def test_a_running_camera_waits_for_anothers_capture(gpu, backend, model):
    block, runs = block_for(model, 2, 2), []
    with Scorer(model, EngineOptions(backend)) as running, ThreadPoolExecutor(1) as thread:

        def run_meanwhile():
            gpu.hooks.clear()
            runs.append(thread.submit(running.score, block))
            wait(runs, timeout=0.1)

        gpu.hooks["capture"] = run_meanwhile
        Scorer(model, EngineOptions(backend)).close()
        assert_allclose(runs[0].result(), plain_scores(model, block), atol=TOLERANCE["float32"])


def test_a_running_camera_does_not_wait_for_anothers_build(gpu, model):
    block, runs = block_for(model, 2, 2), []
    with Scorer(model, EngineOptions("cuda")) as running, ThreadPoolExecutor(1) as thread:
        gpu.hooks["build_serialized_network"] = lambda: runs.append(
            thread.submit(running.score, block).result(30)
        )
        Scorer(model, EngineOptions("tensorrt")).close()
    assert len(runs) == len(gpu_engine.PANELS)
