"""Running and caching plans, against a fake TensorRT."""

import subprocess
import sys
from pathlib import Path

import pytest

from linescan.core.errors import BackendError
from linescan.inference.backends.gpu import engine as gpu_engine
from linescan.inference.backends.gpu.stream_graph import WARM_UP_RUNS
from linescan.inference.engine import EngineOptions
from linescan.inference.scorer import Scorer
from tests.inference.fake_tensorrt import fake_tensorrt
from tests.inference.networks import chain_model, rail_paper
from tests.toy import spot_model

NAME_PLANS = """
from linescan.inference.backends.gpu.graph import prepare
from linescan.inference.backends.gpu.plan_cache import plan_path
from linescan.inference.graph.write_chain import dense_network
from tests.inference.networks import rail_paper
names = [
    plan_path(None, prepare(dense_network(rail_paper(), 2), (1, 2, 32, 32), kind), "11", "GPU").name
    for kind in ("float32", "float16")
]
"""


@pytest.fixture(scope="module")
def model():
    return chain_model(rail_paper(), 2, 16, 4)


@pytest.fixture
def builds(gpu, model, monkeypatch):
    """Opens a scorer of one shape, and says how many plans that built."""
    monkeypatch.setattr(gpu_engine, "PANELS", ((16, 32),))

    def start(model=model, dense=True, **options):
        before = gpu.calls["build_serialized_network"]
        Scorer(model, EngineOptions("tensorrt", **options), dense=dense).close()
        return gpu.calls["build_serialized_network"] - before

    return start


@pytest.mark.parametrize(
    ("call", "successes"),
    [
        ("Builder", 0),
        ("create_network", 0),
        ("OnnxParser", 0),
        ("parse", 0),
        ("create_builder_config", 0),
        ("build_serialized_network", 0),
        ("Runtime", 0),
        ("deserialize_cuda_engine", 0),
        ("create_execution_context", 0),
        ("create_execution_context", 1),
        ("set_tensor_address", 0),
        ("set_tensor_address", 1),
        ("execute_async_v3", 0),
        ("execute_async_v3", WARM_UP_RUNS),
    ],
)
def test_every_refusal_is_one_line_with_tensorrts_reason(gpu, builds, call, successes):
    gpu.refused[call] = successes
    with pytest.raises(BackendError, match=rf"\ATensorRT 11.4.0 cannot .*{call} was refused\Z"):
        builds()


def test_a_refusal_that_spoils_the_capture_is_still_named(gpu, builds):
    gpu.refused |= {"execute_async_v3": WARM_UP_RUNS, "capture_end": 0}
    with pytest.raises(BackendError, match="execute_async_v3 was refused"):
        builds()


def test_a_plan_of_another_shape_is_never_given_the_buffers(gpu, builds):
    gpu.refused["get_tensor_shape"] = 1
    with pytest.raises(BackendError, match="plan has logits of"):
        builds()
    assert not gpu.calls["execute_async_v3"]


def test_a_plan_is_built_once_for_each_network_shape_precision_version_and_gpu(
    gpu, builds, model, monkeypatch
):
    assert [builds(), builds(), builds(model.with_spec(threshold=0.9))] == [1, 0, 0]
    assert [builds(spot_model()), builds(dense=False), builds(precision="float16")] == [1, 1, 1]
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt(gpu, "11.5.0"))
    assert builds() == 1
    gpu.name = "Fake 200"
    assert builds() == 1
    gpu.capability = (10, 0)
    assert [builds(), builds()] == [1, 0]


def test_a_second_camera_builds_none_of_the_shapes_again(gpu, model):
    with Scorer(model, EngineOptions("tensorrt")), Scorer(model, EngineOptions("tensorrt")):
        assert gpu.calls["build_serialized_network"] == len(gpu_engine.PANELS)


def test_another_process_gives_a_plan_the_same_name():
    command, here = [sys.executable, "-c", NAME_PLANS + "print(*names)"], {}
    exec(NAME_PLANS, here)
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert printed.split() == here["names"]


@pytest.mark.parametrize(
    "damage",
    [lambda plan: b"", lambda plan: plan[:-1], lambda plan: plan[:900] + b"wrong" + plan[905:]],
    ids=["empty", "cut short", "overwritten"],
)
def test_a_damaged_plan_never_reaches_tensorrt_and_is_replaced(gpu, builds, tmp_path, damage):
    builds(cache_dir=tmp_path / "plans")
    (path,) = (tmp_path / "plans").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [builds(cache_dir=path.parent), builds(cache_dir=path.parent)] == [1, 0]
    assert gpu.calls["deserialize_cuda_engine"] == 3


def test_a_stale_plan_that_tensorrt_refuses_is_built_again(gpu, builds, caplog):
    builds()
    gpu.refused["deserialize_cuda_engine"] = 0
    gpu.hooks["Builder"] = gpu.refused.clear
    assert builds() == 1
    assert "will be built again" in caplog.text


def test_a_plan_that_does_not_load_is_not_kept(gpu, builds, tmp_path):
    gpu.refused["deserialize_cuda_engine"] = 0
    with pytest.raises(BackendError):
        builds()
    assert not list(tmp_path.rglob("*.plan"))


def test_a_cache_that_cannot_be_written_costs_only_time(builds, tmp_path, caplog):
    (tmp_path / "file").touch()
    assert [builds(cache_dir=tmp_path / "file" / "plans") for _ in range(2)] == [1, 1]
    assert "cannot keep TensorRT's plan" in caplog.text
