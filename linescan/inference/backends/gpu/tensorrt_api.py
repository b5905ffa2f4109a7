"""TensorRT's calls, from ONNX to an execution context.

TensorRT reports a failure by returning None or False, and gives the reason to its logger. Here
each one becomes a `BackendError` that carries that reason.
"""

import logging
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any

import onnx

from linescan.core.errors import BackendError

log = logging.getLogger(__name__)


class TensorRt:
    """Calls must not overlap, or one would report another's errors."""

    def __init__(self, module: Any) -> None:
        self._trt = module
        self._logger = _logger(module)
        self.version: str = module.__version__

    def build(self, graph: onnx.ModelProto) -> bytes:
        """Build a plan for the current device. The graph gives its shapes and its precision."""
        trt = self._trt
        builder = self.call("create a builder", trt.Builder, self._logger)
        network = self.call("create a network", builder.create_network)
        parser = self.call("create a parser", trt.OnnxParser, network, self._logger)
        content = graph.SerializeToString()
        if not parser.parse(content):
            reasons = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
            raise self._failure("parse the network", reasons)
        config = self.call("configure the builder", builder.create_builder_config)
        config.clear_flag(trt.BuilderFlag.TF32)  # It would miss float32's tolerance.
        return bytes(self.call("build a plan", builder.build_serialized_network, network, config))

    def create_runtime(self) -> Any:
        return self.call("create a runtime", self._trt.Runtime, self._logger)

    def call(self, action: str, function: Callable[..., Any], *arguments: object) -> Any:
        self._logger.errors.clear()
        try:
            result = function(*arguments)
        except TypeError as error:  # How a constructor says that its factory gave nothing.
            raise self._failure(action, str(error)) from error
        if result is None or result is False:  # Not `not result`: an empty network is falsy.
            raise self._failure(action)
        return result

    def _failure(self, action: str, detail: str = "") -> BackendError:
        reason = "; ".join(filter(None, [detail, *self._logger.errors])) or "it gave no reason"
        return BackendError(f"TensorRT {self.version} cannot {action}: {reason}")


@cache
def _logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, and may call it until the process ends."""

    class Logger(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: deque[str] = deque(maxlen=2)  # Appending is safe from any thread.

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.errors.append(message)
            elif severity == trt.ILogger.Severity.WARNING:
                log.info("TensorRT: %s", message)

    return Logger()
