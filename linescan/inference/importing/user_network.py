"""A user's own ONNX classifier: what it takes, what it gives, and its scores as it stands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import helper, inliner

from linescan.core.errors import BackendError, ModelError
from linescan.inference.backends.onnx_runtime import OnnxSession
from linescan.inference.engine import Precision
from linescan.inference.importing.user_graph import last_steps

OutputKind = Literal["logits", "probabilities", "sigmoid"]
# A lone output that comes from one of these is a logit, whatever values it happens to take.
UNBOUNDED = frozenset({"Gemm", "MatMul", "Add", "Conv", "GlobalAveragePool", "ReduceMean"})


@dataclass(frozen=True)
class Input:
    batch: int | None
    channels: int
    tile: int
    channels_last: bool
    dtype: np.dtype[Any]


class UserNetwork:
    def __init__(self, path: Path, tile: int | None) -> None:
        self.network = _load(path)
        self.input = _input_of(self.network.graph, tile)
        self._session = OnnxSession(self.network, plain=True)

    @property
    def precision(self) -> Precision:
        kinds = {tensor.data_type for tensor in self.network.graph.initializer}
        return "float16" if onnx.TensorProto.FLOAT16 in kinds else "float32"

    def run(self, tiles: NDArray[Any]) -> NDArray[np.float64]:
        """Give a row for each of [tiles, channels, tile, tile], which run one at a time."""
        batch = self.input.batch or 1
        ordered = tiles.transpose(0, 2, 3, 1) if self.input.channels_last else tiles
        batches = (np.stack([tile] * batch).astype(self.input.dtype) for tile in ordered)
        try:
            answers = [self._session.run(fed) for fed in batches]
        except BackendError as error:
            raise ModelError(
                f"it fails on a {self.input.tile} px tile: {error.__cause__}"
            ) from error
        shape = np.shape(answers[0])
        if sum(extent > 1 for extent in shape[1:]) > 1 or np.asarray(answers[0]).dtype.kind != "f":
            found = f"{np.asarray(answers[0]).dtype} {list(shape)}"
            raise ModelError(f"it gives {found}, and a classifier gives one score for each class")
        return np.array([np.reshape(answer, (batch, -1))[0] for answer in answers], np.float64)

    def ending(self, answers: NDArray[np.float64]) -> OutputKind:
        """Tell from some of its answers what they are. Log-probabilities are logits too."""
        last = next((node.op_type for node in last_steps(self.network)), "")
        bounded = bool(((answers >= 0) & (answers <= 1)).all()) and last not in UNBOUNDED
        if answers.shape[1] > 1:
            if last == "Sigmoid":
                raise ModelError("it ends in a sigmoid for each class; one class a tile is needed")
            is_softmax = bounded and np.allclose(answers.sum(axis=1), 1, atol=1e-2)
            return "probabilities" if is_softmax else "logits"
        if last != "Sigmoid" and bounded:
            raise ModelError(f"its one output comes from {last}; end it in a logit or a Sigmoid")
        return "sigmoid" if last == "Sigmoid" else "logits"


def _load(path: Path) -> onnx.ModelProto:
    try:
        network = onnx.load(path, format="protobuf")
    except OSError as error:
        raise ModelError(f"cannot read it: {error.strerror}") from error
    except DecodeError as error:
        raise ModelError("it is not an ONNX file, or is damaged") from error
    except (onnx.checker.ValidationError, ValueError) as error:
        raise ModelError(f"its weights file is missing or damaged: {error}") from error
    if not network.graph.node:
        raise ModelError("it is not an ONNX file, or is empty")
    network = inliner.inline_local_functions(network) if network.functions else network
    graph = network.graph
    # Old exporters list the weights as inputs too, as IR version 3 demanded.
    weights = {tensor.name for tensor in graph.initializer}
    for value in [value for value in graph.input if value.name in weights]:
        graph.input.remove(value)
    network.ir_version = max(network.ir_version, 4)
    if (len(graph.input), len(graph.output)) != (1, 1):
        found = f"{len(graph.input)} and {len(graph.output)}"
        raise ModelError(f"a classifier has one input and one output, and it has {found}")
    return network


def _input_of(graph: onnx.GraphProto, tile: int | None) -> Input:
    tensor = graph.input[0].type.tensor_type
    shape = [max(dim.dim_value, 0) or None for dim in tensor.shape.dim]
    takes = f"it takes [{', '.join(str(extent or '?') for extent in shape)}]"
    if len(shape) != 4 or {1, 2, 3}.isdisjoint((shape[1], shape[3])):
        raise ModelError(f"{takes}, and not a batch of tiles with 1 to 3 channels")
    channels_last = shape[1] not in (1, 2, 3)
    channels, *sides = shape[:0:-1] if channels_last else shape[1:]
    sizes = {size for size in (*sides, tile) if size}
    if not sizes:
        raise ModelError(f"{takes}; give the size that it was trained on with --tile")
    if len(sizes) > 1:
        raise ModelError(f"{takes}, and tiles are " + (f"{tile}x{tile}" if tile else "square"))
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if dtype.kind != "f" and dtype != np.uint8:
        raise ModelError(f"it takes {dtype}, and not floats or uint8")
    return Input(shape[0], channels or 1, sizes.pop(), channels_last, dtype)
