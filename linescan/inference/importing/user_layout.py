"""Read a user's network as a chain of layers, however its exporter shuffles the values.

Keras keeps channels last, and every exporter reshapes and casts in its own way. Such steps are
dropped here, and the weights that follow them are reordered to match.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper, shape_inference

from linescan.inference.graph.layers import ELEMENTWISE, Layer
from linescan.inference.graph.read_chain import NotAChainError, read_chain

RESHAPES = frozenset({"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"})
# Only a network's input is ever cast to uint8, and levels are whole numbers already.
HARMLESS_CASTS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.UINT8)
GLOBAL_POOLS = {"ReduceMean": "GlobalAveragePool", "ReduceMax": "GlobalMaxPool"}

type Array = NDArray[Any]


def layers_of(network: onnx.ModelProto, tile: int) -> list[Layer]:
    """`network` has a fixed batch and its constants folded."""
    graph = shape_inference.infer_shapes(network).graph
    shapes = {
        value.name: tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim[1:])
        for value in (*graph.input, *graph.value_info, *graph.output)
    }
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    current = graph.input[0].name
    chain = _PlainChain(shapes[current])
    for node in graph.node:
        if [name for name in node.input if name and name not in constants] != [current] or (
            node.input[0] != current and node.op_type not in ("Add", "Mul")
        ):
            raise NotAChainError(f"it branches at {node.op_type}")
        current = node.output[0]
        operands = [constants[name] for name in node.input if name in constants]
        try:
            chain.follow(node, operands, shapes.get(current, ()))
        except (ValueError, IndexError) as error:  # NumPy could not follow its shapes.
            raise NotAChainError(f"{node.op_type} mixes tiles or positions") from error
    return read_chain(chain.finish(), tile)


class _PlainChain:
    """The same steps, on values that stay in the order [channels, lines, columns]."""

    _places: Array  # Shaped like the user's tensor: where each of its values lies in that order.

    def __init__(self, shape: tuple[int, ...]) -> None:
        source = helper.make_tensor_value_info("0", TensorProto.FLOAT, (1, *shape))
        self._graph = onnx.GraphProto(input=[source])
        self._start(shape[0], shape)

    def follow(self, node: onnx.NodeProto, operands: list[Array], shape: tuple[int, ...]) -> None:
        operator = node.op_type
        options = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        if operator in RESHAPES or (operator == "Cast" and options["to"] in HARMLESS_CASTS):
            self._places = self._places.reshape(shape or 1)
        elif operator == "Transpose":
            self._places = self._places[None].transpose(options.get("perm")).squeeze(0)
        elif operator in ELEMENTWISE:
            self._add(operator, [], options)
        elif operator in ("Add", "Sub", "Mul", "Div"):
            self._add(operator, [self._by_channel(operands[0])], options)
        elif operator in ("Gemm", "MatMul") and self._places.ndim == 1:
            axis = options.get("transB", 0)
            self._add("Flatten", [], {})
            self._add(
                operator, [operands[0].take(self._places.argsort(), axis), *operands[1:]], options
            )
            self._start(shape[0], shape)
        elif operator in GLOBAL_POOLS:
            axes = options.get("axes") or next(iter(operands), ())
            self._pool(GLOBAL_POOLS[operator], tuple(axes), shape)
        else:
            in_order = np.array_equal(self._places.ravel(), np.arange(self._places.size))
            if not (in_order and shape and self._places.shape[0] == self._channels):
                raise NotAChainError(f"it uses {operator}")
            self._add(operator, operands, options)
            self._start(shape[0], shape)

    def finish(self) -> onnx.ModelProto:
        self._graph.output.append(onnx.ValueInfoProto(name=str(len(self._graph.node))))
        return onnx.ModelProto(graph=self._graph)

    def _start(self, channels: int, shape: tuple[int, ...]) -> None:
        self._channels = channels
        self._places = np.arange(np.prod(shape)).reshape(shape)

    def _add(self, operator: str, operands: list[Array], options: dict[str, Any]) -> None:
        step = len(self._graph.node)
        names = [f"{step}.{index}" for index in range(len(operands))]
        self._graph.initializer.extend(map(numpy_helper.from_array, operands, names, strict=True))
        node = helper.make_node(operator, [str(step), *names], [str(step + 1)], **options)
        self._graph.node.append(node)

    def _by_channel(self, operand: Array) -> Array:
        spread = np.broadcast_to(operand, (1, *self._places.shape)).ravel()
        values: Array = spread[self._places.ravel().argsort()].reshape(self._channels, -1)
        if (values != values[:, :1]).any():
            raise NotAChainError("a constant depends on the position in the tile")
        return values[:, :1, None]

    def _pool(self, operator: str, axes: tuple[int, ...], shape: tuple[int, ...]) -> None:
        channel_of = self._places[None] // (self._places.size // self._channels)
        for extreme in (channel_of.min(axes), channel_of.max(axes)):
            if not np.array_equal(extreme.ravel(), np.arange(self._channels)):
                raise NotAChainError("it pools over something other than the whole tile")
        self._add(operator, [], {})
        self._start(self._channels, shape)
