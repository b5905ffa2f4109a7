"""Choose a backend, and open the engine that it has for a model.

torch and TensorRT are imported only once the NVIDIA driver has shown a GPU: they take seconds
and hundreds of megabytes, which a host without one must not pay.
"""

import ctypes
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import get_args

from linescan.core.errors import BackendError
from linescan.inference.backends.compiled.engine import CompiledEngine
from linescan.inference.backends.compiled.program import stages_of
from linescan.inference.backends.onnx_runtime import OnnxRuntimeEngine
from linescan.inference.engine import Backend, BackendChoice, Engine, EngineOptions
from linescan.inference.graph.forms import DenseForm, Form

BEST_FIRST: tuple[Backend, ...] = get_args(Backend)
PACKAGES: dict[Backend, tuple[str, ...]] = {"tensorrt": ("tensorrt", "torch"), "cuda": ("torch",)}
DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
OLDEST_TENSORRT = (11, 4)


def why_unavailable(backend: Backend) -> str | None:
    """Give the cause and its remedy, or None if the backend can be opened."""
    return _why_absent(backend) or _why_broken(backend)


def choose_backend(choice: BackendChoice) -> Backend:
    """`auto` passes over a backend that is absent. One that is broken is chosen, and fails."""
    if choice != "auto":
        return choice
    return next(backend for backend in BEST_FIRST if not _why_absent(backend))


def open_engine(form: Form, options: EngineOptions) -> Engine:
    backend = choose_backend(options.backend)
    if reason := why_unavailable(backend):
        raise BackendError(f"backend {backend} is unavailable: {reason}")
    match backend:
        case "tensorrt":
            from linescan.inference.backends.gpu.tensorrt import TensorRtEngine

            return TensorRtEngine(form, options)
        case "cuda":
            from linescan.inference.backends.gpu.cuda import CudaEngine

            return CudaEngine(form, options)
        case "cpu":
            return _open_on_cpu(form, options)


def _open_on_cpu(form: Form, options: EngineOptions) -> Engine:
    if options.precision != "float32":
        raise BackendError(
            f"backend cpu has no {options.precision}; use precision float32, or a GPU backend"
        )
    if options.compile and isinstance(form, DenseForm) and (stages := stages_of(form.layers)):
        return CompiledEngine(stages, form.spec, options.threads)
    return OnnxRuntimeEngine(form, options.threads)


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
            return f"TensorRT {version} is too old; install 11.4 or later, or use backend cuda"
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
