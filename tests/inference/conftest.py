import sys
from types import SimpleNamespace

import pytest

from linescan.inference.backends import choice as backends

GPU_ENGINE = "linescan.inference.backends.gpu.engine"  # By name, since it imports torch.


@pytest.fixture
def driver(monkeypatch):
    """An NVIDIA driver whose `cuInit` gives `status`."""
    fake = SimpleNamespace(status=0, cuInit=lambda flags: fake.status)
    monkeypatch.setattr(backends, "ctypes", SimpleNamespace(CDLL=lambda name: fake))
    return fake


@pytest.fixture
def gpu(driver, monkeypatch, tmp_path):
    """A host with fake GPUs and a fake TensorRT, small panels, and its plans under `tmp_path`."""
    from tests.inference.fake_gpu import FakeGpu
    from tests.inference.fake_tensorrt import fake_tensorrt

    fake = FakeGpu()
    fake.install(monkeypatch)
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt(fake))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(f"{GPU_ENGINE}.PANELS", ((16, 32), (48, 32), (32, 64)))
    return fake
