"""A strict stand-in for TensorRT, backed by ONNX Runtime, that can refuse any call as it does."""

from enum import IntEnum
from importlib.machinery import ModuleSpec
from types import ModuleType

import onnx
import onnxruntime


def fake_tensorrt(gpu, version="11.4.0"):
    trt = ModuleType("tensorrt")
    trt.__spec__ = ModuleSpec("tensorrt", None, origin="fake")
    trt.__version__ = version
    loggers = []

    def member(kind):
        setattr(trt, kind.__name__, kind)
        return kind

    def allows(call):
        if allowed := gpu.allows(call):
            return allowed
        loggers[0].log(ILogger.Severity.ERROR, f"{call} was\nrefused")
        return False

    def construct(name, logger):
        assert isinstance(logger, ILogger) and loggers[:1] in ([], [logger])
        loggers.append(logger)
        if not allows(name):
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def stamp():
        return repr((trt.__version__, gpu.name, gpu.capability)).encode()

    trt.BuilderFlag = IntEnum("BuilderFlag", {"TF32": 6})

    @member
    class ILogger:
        Severity = IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE", start=0)

    @member
    class INetworkDefinition(bytearray):
        """Falsy while it is empty, as the real one is."""

    @member
    class IBuilderConfig:
        def __init__(self):
            self._flags = {trt.BuilderFlag.TF32}

        def clear_flag(self, flag):
            self._flags.discard(flag)

    @member
    class Builder:
        def __init__(self, logger):
            construct("Builder", logger)

        def create_network(self):
            return INetworkDefinition() if allows("create_network") else None

        def create_builder_config(self):
            return IBuilderConfig() if allows("create_builder_config") else None

        def build_serialized_network(self, network, config):
            assert network and not config._flags and gpu.thread.device and not gpu.capturing
            return memoryview(stamp() + network) if allows("build_serialized_network") else None

    @member
    class OnnxParser:
        num_errors = 1

        def __init__(self, network, logger):
            construct("OnnxParser", logger)
            self._network = network

        def parse(self, model):
            onnx.checker.check_model(model, full_check=True)
            self._network += model
            return allows("parse")

        def get_error(self, index):
            return ["In node 3: UNSUPPORTED_NODE"][index]

    @member
    class Runtime:
        def __init__(self, logger):
            construct("Runtime", logger)

        def deserialize_cuda_engine(self, plan):
            assert plan.startswith(stamp()), "a plan for another version or GPU"
            return ICudaEngine(plan[len(stamp()) :]) if allows("deserialize_cuda_engine") else None

    @member
    class ICudaEngine:
        def __init__(self, model):
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            self._session, self._device = (
                onnxruntime.InferenceSession(model, options),
                gpu.thread.device,
            )

        def get_tensor_shape(self, name):
            tensors = self._session.get_inputs() + self._session.get_outputs()
            shape = {tensor.name: tensor.shape for tensor in tensors}[name]
            return shape if gpu.allows("get_tensor_shape") else [-1]

        def create_execution_context(self):
            return IExecutionContext(self) if allows("create_execution_context") else None

    @member
    class IExecutionContext:
        def __init__(self, engine):
            self._engine, self._bound, self._streams = engine, {}, set()

        def set_tensor_address(self, name, memory):
            self._bound[name] = gpu.buffers[memory]
            return allows("set_tensor_address")

        def execute_async_v3(self, stream_handle):
            assert stream_handle == gpu.thread.stream.cuda_stream
            self._streams.add(stream_handle)
            assert len(self._streams) == 1, "one context on two streams"
            assert self._engine._device == gpu.thread.device
            pixels, logits = self._bound["pixels"], self._bound["logits"]

            def execute():
                logits[:] = self._engine._session.run(None, {"pixels": pixels})[0]

            if allowed := allows("execute_async_v3"):
                gpu.queue(execute)
            return allowed

    return trt
