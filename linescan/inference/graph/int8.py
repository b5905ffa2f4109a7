"""Turn a verifier, which is stored in 8 bits, back into a plain float32 graph."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

ROUNDING = frozenset({"QuantizeLinear", "DequantizeLinear"})


def in_float32(network: onnx.ModelProto) -> onnx.ModelProto:
    """The same weights, with nothing rounded between the layers."""
    graph = network.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    sources: dict[str, str] = {}  # What stands for each rounded value.
    nodes = []
    for node in graph.node:
        inputs = [sources.get(name, name) for name in node.input]
        if node.op_type == "Constant":
            constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
        elif node.op_type not in ROUNDING:
            nodes.append(helper.make_node(node.op_type, inputs, node.output, node.name))
            nodes[-1].attribute.extend(node.attribute)
        elif node.op_type == "DequantizeLinear" and node.input[0] in constants:
            levels, step, *zero = (constants[name] for name in node.input)
            shape = [1] * levels.ndim
            if step.size > 1:
                shape[next((x.i for x in node.attribute if x.name == "axis"), 1)] = -1
            centred = levels.astype(np.float32) - (zero[0].reshape(shape) if zero else 0)
            constants[node.output[0]] = (centred * step.reshape(shape)).astype(np.float32)
        else:
            sources[node.output[0]] = inputs[0]
    used = {name for node in nodes for name in node.input}
    kept = [numpy_helper.from_array(x, name) for name, x in constants.items() if name in used]
    plain = helper.make_graph(nodes, graph.name, graph.input, graph.output, kept)
    opsets = [opset for opset in network.opset_import if not opset.domain]
    return helper.make_model(plain, opset_imports=opsets, ir_version=network.ir_version)
