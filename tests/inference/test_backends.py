import subprocess
import sys
from pathlib import Path

import pytest
import torch

from linescan.core.errors import BackendError
from linescan.inference.backends import choice as backends
from linescan.inference.backends.choice import choose_backend, why_unavailable
from linescan.inference.engine import EngineOptions
from linescan.inference.scorer import Scorer
from tests.inference.networks import dense_layer, graph_model
from tests.toy import spot_model

WITHOUT_A_GPU = """
import os, sys
os.environ["CUDA_VISIBLE_DEVICES"] = ""
from linescan.inference.backends.choice import BEST_FIRST
from linescan.inference.backends.choice import why_unavailable
from linescan.inference.scorer import Scorer
from tests.toy import spot_model
print(Scorer(spot_model()).backend, *(name for name in BEST_FIRST if why_unavailable(name)))
print({"torch", "tensorrt"} & sys.modules.keys())
"""


def refusal(*options, **more):
    with pytest.raises(BackendError) as caught:
        Scorer(spot_model(), EngineOptions(*options, **more))
    return str(caught.value)


def test_without_a_gpu_auto_takes_cpu_and_never_imports_torch():
    command = [sys.executable, "-c", WITHOUT_A_GPU]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert printed.splitlines() == ["cpu tensorrt cuda", "set()"]


def test_auto_takes_the_best_that_is_installed(gpu, monkeypatch):
    assert Scorer(spot_model()).backend == "tensorrt"
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert Scorer(spot_model()).backend == "cuda"
    assert "pip install 'linescan[tensorrt]'" in refusal("tensorrt")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert Scorer(spot_model()).backend == "cpu"


@pytest.mark.parametrize("backend", ["tensorrt", "cuda"])
def test_a_backend_that_is_asked_for_is_never_swapped(backend, monkeypatch):
    monkeypatch.setattr(backends, "DRIVER", "no-such-driver")
    assert f"backend {backend} is unavailable: there is no NVIDIA driver" in refusal(backend)


def test_a_driver_without_a_device_is_explained(driver):
    driver.status = 100
    assert choose_backend("auto") == "cpu"
    assert "CUDA error 100" in why_unavailable("cuda")


def test_a_torch_that_cannot_use_the_gpu_is_explained(gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert "cannot use this driver" in why_unavailable("cuda")
    monkeypatch.setattr(torch.version, "cuda", None)
    assert "built without CUDA" in why_unavailable("tensorrt")
    assert choose_backend("auto") == "cpu"


def test_auto_fails_on_a_tensorrt_that_is_too_old(gpu):
    sys.modules["tensorrt"].__version__ = "11.3.0.post1"
    assert "TensorRT 11.3.0.post1 is too old" in refusal("auto")


def test_auto_fails_on_a_tensorrt_that_does_not_load(gpu, monkeypatch, tmp_path):
    (tmp_path / "tensorrt.py").write_text(
        "raise ImportError('libnvinfer.so.11 is missing\\nTry this')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tensorrt")
    assert "does not load (libnvinfer.so.11 is missing)" in refusal("auto")


def test_auto_fails_when_its_choice_fails(gpu):
    gpu.refused["build_serialized_network"] = 0
    assert "cannot build a plan" in refusal("auto")


def test_cpu_leaves_to_onnx_runtime_a_layer_that_it_cannot_compile():
    model = graph_model(("Conv", [-1, (4, 1, 3, 3)]), ("Elu", [-1]), *dense_layer(144))
    with Scorer(model, EngineOptions("cpu")) as scorer:
        assert (scorer.engine_name, scorer.why_not_dense) == ("onnxruntime", None)


def test_cpu_does_not_pass_float32_off_as_float16():
    assert "cpu has no float16" in refusal("cpu", "float16")


def test_a_gpu_that_is_not_there_is_named(gpu):
    assert "there is no GPU 2; this host has 2" in refusal("cuda", device=2)
