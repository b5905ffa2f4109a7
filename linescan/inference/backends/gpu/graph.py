"""Prepare a graph for a GPU: one fixed shape, constants folded, and float16 where it is safe."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from linescan.core.errors import BackendError
from linescan.inference.backends.onnx_runtime import folded
from linescan.inference.engine import Precision, Shape
from linescan.inference.graph.write_chain import INPUT, OUTPUT

HALF_MAX = float(np.finfo(np.float16).max)
WEIGHTED = frozenset({"Conv", "Gemm", "MatMul"})
# Any other operator stays in float32, since squares, sums and exponentials soon pass 65,504.
SAFE_IN_HALF = WEIGHTED | {
    *("Relu", "LeakyRelu", "Clip", "Tanh", "Sigmoid", "HardSigmoid", "HardSwish"),
    *("MaxPool", "Add", "Concat", "Flatten", "Reshape"),
}


def prepare(graph: onnx.ModelProto, shape: Shape, precision: Precision) -> onnx.ModelProto:
    """Give a graph in which every shape is known. Its input and output keep their types."""
    fixed = onnx.ModelProto()
    fixed.CopyFrom(graph)
    fixed.graph.input[0].CopyFrom(helper.make_tensor_value_info(INPUT, TensorProto.UINT8, shape))
    fixed.graph.output[0].type.tensor_type.ClearField("shape")
    try:
        fixed = _with_shapes(_folded_reproducibly(fixed))
    except Exception as error:  # ONNX's errors share no narrower base.
        raise BackendError(f"the network cannot take {tuple(shape)}: {error}") from error
    if not all(shapes_in(fixed).get(OUTPUT) or [0]):
        raise BackendError("the size of the network's output depends on its pixels")
    return _with_shapes(_in_half(fixed)) if precision == "float16" else fixed


def shapes_in(model: onnx.ModelProto) -> dict[str, tuple[int, ...]]:
    graph = model.graph
    return {
        value.name: tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim)
        for value in (*graph.input, *graph.value_info, *graph.output)
    }


def _folded_reproducibly(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = folded(model).graph
    # Plans are cached by the graph's bytes, so these must be the same in every process.
    graph.initializer.sort(key=lambda tensor: tensor.name)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


def _with_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    del model.graph.value_info[:]
    return onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)


def _in_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """Run the layers between the first and the last in float16.

    The first takes levels up to 255 and cancels most of their sum with its bias, and the last
    gives logits, of which only differences count. Rounding hurts those two most.

    ONNX Runtime's converter will not do: it rounds to float16 between two nodes that stay in
    float32, and also any constant that such a node shares with one in float16.
    """
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    types = {name: tensor.data_type for name, tensor in constants.items()}
    types |= {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    floats = {name for name, kind in types.items() if kind == TensorProto.FLOAT}
    layers = [index for index, node in enumerate(graph.node) if node.op_type in WEIGHTED]
    middle = range(layers[1], layers[-1]) if len(layers) > 2 else range(0)
    nodes: list[onnx.NodeProto] = []

    def converted(name: str, kind: int) -> str:
        if name not in floats or types[name] == kind:
            return name
        twin = f"{name}/{TensorProto.DataType.Name(kind).lower()}"
        if name in constants:
            values = numpy_helper.to_array(constants[name])
            # Exporters write float32's largest number for a Clip that has no limit.
            held = values.clip(-HALF_MAX, HALF_MAX).astype(np.float16)
            constants[twin] = numpy_helper.from_array(held, twin)
        elif twin not in types:
            nodes.append(helper.make_node("Cast", [name], [twin], twin, to=kind))
        types[twin] = kind
        return twin

    for index, node in enumerate(graph.node):
        half = index in middle and node.op_type in SAFE_IN_HALF
        kind = TensorProto.FLOAT16 if half else TensorProto.FLOAT
        node.input[:] = [converted(name, kind) for name in node.input]
        types |= dict.fromkeys(floats.intersection(node.output), kind)
        nodes.append(node)
    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in constants.items() if name in used]
    graph = helper.make_graph(nodes, graph.name, graph.input, graph.output, kept)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
