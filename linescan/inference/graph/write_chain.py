"""Write a chain of layers as ONNX."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from linescan.inference.graph.layers import Activation, Affine, Convolution, Layer, Pooling, Weights

OPSET = 17
IR_VERSION = 8
INPUT, OUTPUT = "pixels", "logits"


def tile_network(layers: Sequence[Layer], channels: int, tile: int) -> onnx.ModelProto:
    """The form that a model file holds: float tiles in, a row of logits for each out."""
    writer = _Writer()
    for layer in layers:
        writer.add_layer(layer)
    writer.add("Flatten")
    return writer.finish(
        helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["tiles", channels, tile, tile]),
        ["tiles", _class_count(layers)],
    )


def dense_network(layers: Sequence[Layer], channels: int) -> onnx.ModelProto:
    """The form that a backend runs: bytes of any size in, a map of logits out."""
    writer = _Writer()
    writer.add("Cast", to=TensorProto.FLOAT)
    for layer in layers:
        writer.add_layer(layer)
    shape: list[str | int] = ["batch", channels, "lines", "columns"]
    return writer.finish(
        helper.make_tensor_value_info(INPUT, TensorProto.UINT8, shape),
        ["batch", _class_count(layers), "rows", "cells"],
    )


def _class_count(layers: Sequence[Layer]) -> int:
    return len([layer for layer in layers if isinstance(layer, Convolution)][-1].bias)


class _Writer:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._current = INPUT

    def add(self, operator: str, *operands: Weights | str, **options: Any) -> None:
        name = f"{operator.lower()}{len(self._nodes)}"
        inputs = [self._current]
        for index, operand in enumerate(operands):
            inputs.append(operand if isinstance(operand, str) else f"{name}.{index}")
            if not isinstance(operand, str):
                values = operand.astype(np.float32)
                self._constants.append(numpy_helper.from_array(values, inputs[-1]))
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **options))
        self._current = name

    def add_layer(self, layer: Layer) -> None:
        match layer:
            case Convolution(weights, bias, stride, groups):
                kernel = layer.kernel
                self.add("Conv", weights, bias, kernel_shape=kernel, strides=stride, group=groups)
            case Pooling(operator, kernel, stride):
                self.add(operator, kernel_shape=kernel, strides=stride)
            case Activation("Square"):
                self.add("Mul", self._current)
            case Activation(operator, attributes):
                self.add(operator, **attributes)
            case Affine(scale, shift):
                self.add("Mul", scale.reshape(1, -1, 1, 1))
                self.add("Add", shift.reshape(1, -1, 1, 1))

    def finish(self, source: onnx.ValueInfoProto, shape: list[str | int]) -> onnx.ModelProto:
        self._nodes[-1].output[0] = OUTPUT
        result = helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, shape)
        graph = helper.make_graph(self._nodes, "linescan", [source], [result], self._constants)
        return helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="linescan",
        )
