"""The `cuda` engine: an ONNX graph, node by node, through torch."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper

from linescan.core.errors import BackendError
from linescan.inference.backends.gpu.engine import GpuEngine
from linescan.inference.backends.gpu.graph import shapes_in
from linescan.inference.backends.gpu.operators import OPERATORS, Operator, UnsupportedError
from linescan.inference.backends.gpu.stream_graph import Bind
from linescan.inference.graph.write_chain import INPUT, OUTPUT

# With every shape known, these are all one operation.
RESHAPES = frozenset({"Flatten", "Reshape", "Squeeze", "Unsqueeze"})


class CudaEngine(GpuEngine):
    name = backend = "cuda"

    def _load(self, graph: onnx.ModelProto) -> Bind:
        network = torch_network(graph, self._device)
        return lambda pixels, logits: lambda: logits.copy_(network(pixels))


def torch_network(
    model: onnx.ModelProto, device: torch.device, constants: dict[str, Any] | None = None
) -> Callable[[torch.Tensor], torch.Tensor]:
    """Translate a graph that comes from `prepare`, or name what cannot be translated."""
    # TF32 has float16's ten bits, and would miss float32's tolerance. These hold process-wide.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    shapes = shapes_in(model)
    steps = [(node, _operator(node, shapes)) for node in model.graph.node]
    given = constants or constants_of(model, device)

    def network(pixels: torch.Tensor) -> torch.Tensor:
        # An omitted input has an empty name.
        values: dict[str, Any] = {**given, INPUT: pixels, "": None}
        for node, apply in steps:
            try:
                values[node.output[0]] = apply(*(values[name] for name in node.input))
            except UnsupportedError as error:
                raise _refusal(f"{node.op_type} with {error}") from None
            except TypeError as error:
                raise _refusal(f"{node.op_type} with these inputs") from error
        logits: torch.Tensor = values[OUTPUT]
        return logits

    return network


def constants_of(model: onnx.ModelProto, device: torch.device) -> dict[str, Any]:
    return {tensor.name: _constant(tensor, device) for tensor in model.graph.initializer}


def _operator(node: onnx.NodeProto, shapes: dict[str, tuple[int, ...]]) -> Operator:
    name = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
    if name in RESHAPES:
        return lambda values, *_: values.reshape(shapes[node.output[0]])
    if name not in OPERATORS:
        raise _refusal(f"the operator {name}")
    if any(node.output[1:]):
        raise _refusal(f"{name} with a second output")
    parameters = inspect.signature(OPERATORS[name]).parameters.values()
    known = {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}
    attributes = {}
    for attribute in node.attribute:
        if attribute.name not in known:
            raise _refusal(f"{name} with the attribute {attribute.name}")
        value = helper.get_attribute_value(attribute)
        attributes[attribute.name] = value.decode() if isinstance(value, bytes) else value
    return partial(OPERATORS[name], **attributes)


def _constant(tensor: onnx.TensorProto, device: torch.device) -> Any:
    values = numpy_helper.to_array(tensor)
    if values.ndim == 0 or values.dtype.kind != "f":
        return values.tolist()
    return torch.from_numpy(values.copy()).to(device)


def _refusal(what: str) -> BackendError:
    return BackendError(f"backend cuda does not know {what}; use tensorrt or cpu for this model")
