"""Run graphs on the CPU with ONNX Runtime: as an engine, and to fold their constants."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from linescan.core.errors import BackendError
from linescan.core.frame import Bytes, Scores
from linescan.inference.engine import Engine
from linescan.inference.graph.forms import Form

PANELS = ((256, 1024),)  # Lines and columns: small enough that the layers' outputs stay in cache.


class OnnxRuntimeEngine(Engine):
    name, backend = "onnxruntime", "cpu"

    def __init__(self, form: Form, threads: int = 1) -> None:
        super().__init__(form.spec)
        self._form, self._session = form, OnnxSession(form.graph(), threads)

    def _fill(self, logits: Scores, block: Bytes, first_row: int) -> None:
        self._form.fill(logits, block, PANELS, lambda batches: map(self._session.run, batches))

    def _release(self) -> None:
        self._session.close()


class OnnxSession:
    """A `plain` one optimises only as far as it can with ONNX's own operators."""

    def __init__(
        self, graph: onnx.ModelProto, threads: int = 1, *, plain: bool = False, save_as: str = ""
    ) -> None:
        import onnxruntime  # It takes 0.1 s and 40 MB, which the compiled engine does not need.

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.optimized_model_filepath = threads, save_as
        if plain:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.log_severity_level = 4  # Errors arrive as exceptions.
        # A plan would be kept for every shape of block, and live input has many shapes.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._input = graph.graph.input[0].name
        try:
            self._session = onnxruntime.InferenceSession(
                graph.SerializeToString(), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise BackendError(f"ONNX Runtime cannot load the network: {error}") from error

    def run(self, pixels: Bytes) -> Scores:
        try:
            logits: Scores = self._session.run(None, {self._input: np.ascontiguousarray(pixels)})[0]
        except Exception as error:
            raise BackendError(f"ONNX Runtime failed: {error}") from error
        return logits

    def close(self) -> None:
        del self._session


def folded(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Fold constants, arithmetic on shapes and batch normalisation."""
    with TemporaryDirectory() as folder:
        OnnxSession(graph, plain=True, save_as=(path := str(Path(folder, "folded.onnx"))))
        return onnx.load(path)
