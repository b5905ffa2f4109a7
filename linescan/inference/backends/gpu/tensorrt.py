"""The `tensorrt` engine: a plan built for this GPU, and an execution context for each stream."""

import logging
from importlib import import_module
from pathlib import Path
from typing import Any

import onnx
import torch

from linescan.core.errors import BackendError
from linescan.inference.backends.gpu.engine import GpuEngine
from linescan.inference.backends.gpu.plan_cache import plan_path, read_plan, write_plan
from linescan.inference.backends.gpu.stream_graph import Bind, Launch
from linescan.inference.backends.gpu.tensorrt_api import TensorRt
from linescan.inference.graph.write_chain import INPUT, OUTPUT

log = logging.getLogger(__name__)


class TensorRtEngine(GpuEngine):
    name = backend = "tensorrt"

    def _load(self, graph: onnx.ModelProto) -> Bind:
        trt = TensorRt(import_module("tensorrt"))
        return TensorRtPlan(trt, self._options.cache_dir, graph, self._device)


class TensorRtPlan:
    """Made on the device that it will run on. It is a `Bind`."""

    def __init__(
        self, trt: TensorRt, cache_dir: Path | None, graph: onnx.ModelProto, device: torch.device
    ) -> None:
        self._trt = trt
        self._runtime = trt.create_runtime()
        name = torch.cuda.get_device_name(device)
        capability = torch.cuda.get_device_capability(device)
        self._engine = self._cached_or_built(graph, cache_dir, f"{name}, capability {capability}")

    def __call__(self, pixels: torch.Tensor, logits: torch.Tensor) -> Launch:
        # A context holds the layers' outputs, so two that run at once cannot share one.
        context = self._trt.call("create a context", self._engine.create_execution_context)
        for name, buffer in ((INPUT, pixels), (OUTPUT, logits)):
            # TensorRT takes a bare address, and would write past a buffer that is too small.
            planned, allocated = tuple(self._engine.get_tensor_shape(name)), tuple(buffer.shape)
            if planned != allocated:
                raise BackendError(f"TensorRT's plan has {name} of {planned}, not {allocated}")
            self._trt.call(f"bind {name}", context.set_tensor_address, name, buffer.data_ptr())

        def launch() -> None:
            stream = torch.cuda.current_stream().cuda_stream
            self._trt.call("run the plan", context.execute_async_v3, stream)

        return launch

    def _cached_or_built(self, graph: onnx.ModelProto, cache_dir: Path | None, gpu: str) -> Any:
        path = plan_path(cache_dir, graph, self._trt.version, gpu)
        if plan := read_plan(path):
            try:
                return self._load(plan)
            except BackendError as error:
                log.warning("%s will be built again: %s", path, error)
        log.info("building a TensorRT plan for %s, which may take minutes", gpu)
        plan = self._trt.build(graph)
        engine = self._load(plan)
        write_plan(path, plan)
        return engine

    def _load(self, plan: bytes) -> Any:
        return self._trt.call("load the plan", self._runtime.deserialize_cuda_engine, plan)
