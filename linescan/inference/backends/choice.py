"""Choose a backend and open it.

torch and TensorRT are imported only once the NVIDIA driver has shown a GPU: they take seconds
and hundreds of megabytes, which a host without one must not pay.
"""

import ctypes
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import get_args

import onnx

from linescan.core.errors import BackendError
from linescan.inference.backends.onnx_runtime import CpuEngine
from linescan.inference.engine import Backend, BackendChoice, EngineOptions, QueueingEngine, Shape

BEST_FIRST: tuple[Backend, ...] = get_args(Backend)
PACKAGES: dict[Backend, tuple[str, ...]] = {"tensorrt": ("tensorrt", "torch"), "cuda": ("torch",)}
DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
OLDEST_TENSORRT = (10, 3)


def why_unavailable(backend: Backend) -> str | None:
    """Give the cause and its remedy, or None if the backend can be opened."""
    return _why_absent(backend) or _why_broken(backend)


def choose_backend(choice: BackendChoice) -> Backend:
    """`auto` passes over a backend that is absent. One that is broken is chosen, and fails."""
    if choice != "auto":
        return choice
    return next(backend for backend in BEST_FIRST if not _why_absent(backend))


def open_engine(
    backend: Backend, graph: onnx.ModelProto, shapes: Sequence[Shape], options: EngineOptions
) -> CpuEngine | QueueingEngine:
    if reason := why_unavailable(backend):
        raise BackendError(f"backend {backend} is unavailable: {reason}")
    if backend != "cpu":
        return _open_on_gpu(backend, graph, shapes, options)
    if options.precision != "float32":
        raise BackendError(
            f"backend cpu has no {options.precision}; use precision float32, or a GPU backend"
        )
    return CpuEngine(graph, options.threads)


def _open_on_gpu(
    backend: Backend, graph: onnx.ModelProto, shapes: Sequence[Shape], options: EngineOptions
) -> QueueingEngine:
    from linescan.inference.backends.gpu.cuda import load_in_torch
    from linescan.inference.backends.gpu.graph import prepare
    from linescan.inference.backends.gpu.runner import GpuEngine
    from linescan.inference.backends.gpu.tensorrt import TensorRtPlan
    from linescan.inference.backends.gpu.tensorrt_api import TensorRt

    graphs = [prepare(graph, shape, options.precision) for shape in shapes]
    if backend == "cuda":
        return GpuEngine(graphs, load_in_torch, options.device)
    load = partial(TensorRtPlan, TensorRt(import_module("tensorrt")), options.cache_dir)
    return GpuEngine(graphs, load, options.device)


def _why_absent(backend: Backend) -> str | None:
    """Say why the backend is not installed or has no device."""
    if backend == "cpu":
        return None
    if reason := _why_no_gpu():
        return reason
    for package in PACKAGES[backend]:
        spec = find_spec(package)
        if spec is None or spec.origin is None:  # A mere folder of that name has no origin.
            return f"{package} is not installed; pip install 'linescan[{backend}]'"
    if _why_not_importable("torch"):
        return None  # Broken, which is not absent.
    import torch

    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA; install a CUDA build of torch"
    if not torch.cuda.is_available():
        return (
            f"torch is built for CUDA {torch.version.cuda} and cannot use this driver; "
            "update the driver, or install a torch that suits it"
        )
    return None


def _why_broken(backend: Backend) -> str | None:
    # torch goes first, as it does when an engine opens: it brings the CUDA libraries.
    for package in reversed(PACKAGES.get(backend, ())):
        if reason := _why_not_importable(package):
            return reason
    if backend == "tensorrt":
        version = import_module("tensorrt").__version__
        if tuple(map(int, version.split(".")[:2])) < OLDEST_TENSORRT:
            return f"TensorRT {version} is too old; install 10.3 or later, or use backend cuda"
    return None


def _why_no_gpu() -> str | None:
    try:
        driver = ctypes.CDLL(DRIVER)
    except OSError:
        return "there is no NVIDIA driver; install one (in a container, pass --gpus) or use cpu"
    if status := driver.cuInit(0):
        return (
            f"the NVIDIA driver offers no GPU (CUDA error {status}); "
            "check nvidia-smi, CUDA_VISIBLE_DEVICES and access to /dev/nvidia*, or use cpu"
        )
    return None


def _why_not_importable(package: str) -> str | None:
    try:
        import_module(package)
    except (ImportError, OSError) as error:
        cause = str(error).strip().partition("\n")[0]
        return f"{package} is installed but does not load ({cause}); reinstall it"
    return None
