"""Reshape a user's ONNX classifier into the form that a model file holds."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, compose, helper, numpy_helper, version_converter

from linescan.core.errors import BackendError
from linescan.inference.backends.onnx_runtime import OnnxSession, folded
from linescan.inference.graph.write_chain import INPUT, IR_VERSION, OPSET, OUTPUT
from linescan.inference.importing.user_layout import RESHAPES


def last_steps(network: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The nodes that lead to the output, last first, without those that only reshape."""
    makers = {name: node for node in network.graph.node for name in node.output}
    steps, name = [], network.graph.output[0].name
    while node := makers.get(name):
        steps += [] if node.op_type in {*RESHAPES, "Cast"} else [node]
        name = node.input[0] if node.input else "\0"
    return steps


def skip(node: onnx.NodeProto) -> None:
    node.op_type = "Identity"
    del node.attribute[:]


def widen_halves(network: onnx.ModelProto) -> None:
    """Compute in float32, since no two machines round float16 closely enough to pass a probe."""
    graph = network.graph
    options = [item for node in graph.node for item in node.attribute]
    for tensor in (*graph.initializer, *(item.t for item in options if item.HasField("t"))):
        if tensor.data_type == TensorProto.FLOAT16:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for item in options:
        if item.name == "to" and item.i == TensorProto.FLOAT16:
            item.i = TensorProto.FLOAT
    if (source := graph.input[0].type.tensor_type).elem_type == TensorProto.FLOAT16:
        source.elem_type = TensorProto.FLOAT


def wrapped(
    network: onnx.ModelProto,
    shape: tuple[int, int, int],
    channels_last: bool,
    scaling: tuple[NDArray[Any], NDArray[Any]],
    outputs: int,
    take_log: bool,
) -> onnx.ModelProto:
    """Put levels from 0 to 255 before a network, and a row of logits after it."""
    result = compose.add_prefix(network, "user/")
    graph = result.graph
    source, answer = graph.input[0], graph.output[0].name
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, value: str, operand: NDArray[Any] | None = None, **options: Any) -> str:
        name = f"{operator.lower()}{len(nodes)}"
        if operand is not None:
            graph.initializer.append(numpy_helper.from_array(operand, f"{name}.0"))
        inputs = [value] if operand is None else [value, f"{name}.0"]
        nodes.append(helper.make_node(operator, inputs, [name], name, **options))
        return name

    gain, offset = (values.astype(np.float32).reshape(1, -1, 1, 1) for values in scaling)
    if gain.size > shape[0]:  # One grey channel feeds several.
        value = add("Add", add("Conv", INPUT, gain.reshape(-1, 1, 1, 1)), offset)
    else:
        value = add("Add", add("Mul", INPUT, gain), offset)
    if channels_last:
        value = add("Transpose", value, perm=(0, 2, 3, 1))
    if (kind := source.type.tensor_type.elem_type) != TensorProto.FLOAT:
        add("Cast", value, to=kind)
    nodes[-1].output[0] = source.name
    nodes += [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.node]
    value = add("Reshape", add("Cast", answer, to=TensorProto.FLOAT), np.array([-1, outputs]))
    if take_log:
        value = add("Log", add("Add", value, np.array(1e-30, np.float32)))
    if outputs == 1:  # A sigmoid is the softmax of 0 and its logit.
        add("MatMul", value, np.array([[0, 1]], np.float32))
    nodes[-1].output[0] = OUTPUT
    del graph.node[:], graph.input[:], graph.output[:], graph.value_info[:]
    graph.node.extend(nodes)
    graph.input.append(helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["tiles", *shape]))
    row: list[str | int] = ["tiles", max(outputs, 2)]
    graph.output.append(helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, row))
    return result


def simplified(network: onnx.ModelProto, batch: int) -> onnx.ModelProto:
    """Fix the batch and fold constants, which removes exporters' arithmetic on shapes."""
    fixed = onnx.ModelProto()
    fixed.CopyFrom(network)
    for value in (*fixed.graph.input, *fixed.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = batch
    return folded(fixed)


def free_batch(network: onnx.ModelProto, batch: int) -> None:
    """Make each Reshape that spells out the batch size copy it from its input."""
    graph = network.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    per_tile = {INPUT}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t
        elif node.op_type != "Shape" and not per_tile.isdisjoint(node.input):
            per_tile.update(node.output)
        if node.op_type == "Reshape" and node.input[0] in per_tile and node.input[1] in constants:
            shape = numpy_helper.to_array(constants[node.input[1]]).copy()
            if shape.size and shape[0] == batch:
                shape[0], node.input[1] = 0, f"{node.output[0]}.any_batch"
                graph.initializer.append(numpy_helper.from_array(shape, node.input[1]))
                del node.attribute[:]  # With `allowzero`, a 0 would not copy.


def in_usual_opset(network: onnx.ModelProto) -> onnx.ModelProto:
    """Convert to the opset that every backend reads, where the operators allow it."""
    try:
        converted = version_converter.convert_version(network, OPSET)
        for node in converted.graph.node:
            # The converter leaves this behind, though only ReduceSum knows it before opset 18.
            stale = [item for item in node.attribute if item.name == "noop_with_empty_axes"]
            if stale and node.op_type != "ReduceSum":
                node.attribute.remove(stale[0])
        del converted.graph.value_info[:]
        converted.ir_version = IR_VERSION
        OnnxSession(converted, plain=True)
    except RuntimeError, BackendError, version_converter.ConvertError:
        return network
    return converted
