"""Recognise an ONNX tile classifier as a chain of layers."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from linescan.inference.graph.layers import (
    ELEMENTWISE,
    Activation,
    Affine,
    Convolution,
    Layer,
    Pair,
    Pooling,
    Weights,
    size_after,
)


class NotAChainError(Exception):
    """The network branches, pads or uses an operator that has no dense form here."""


def read_chain(network: onnx.ModelProto, tile: int) -> list[Layer]:
    graph = network.graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    source = next(value for value in graph.input if value.name not in constants)
    current, channels = source.name, source.type.tensor_type.shape.dim[1].dim_value
    layers: list[Layer] = []
    size, flat = (tile, tile), False
    for node in graph.node:
        options = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        if node.op_type == "Constant" and "value" in options:
            constants[node.output[0]] = numpy_helper.to_array(options["value"])
            continue
        if node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
            continue
        sources = [name for name in node.input if name and name not in constants]
        operator = "Square" if node.op_type == "Mul" and len(sources) == 2 else node.op_type
        expected = [current] * (2 if operator == "Square" else 1)
        if sources != expected:
            raise NotAChainError(f"it branches at {node.op_type}")
        if node.input[0] != current and operator not in ("Add", "Mul"):
            raise NotAChainError(f"{operator} has a constant as its first input")
        operands = [constants[name] for name in node.input if name in constants]
        if _flattens(operator, options, operands, channels * size[0] * size[1]):
            flat = True
        elif operator not in ("Identity", "Dropout"):
            layer = _widened(_layer(operator, options, operands, size, flat), channels)
            layers.append(layer)
            size = size_after(layer, size)
            channels = len(layer.bias) if isinstance(layer, Convolution) else channels
            flat = flat or options.get("keepdims") == 0
        current = node.output[0]
    if current != graph.output[0].name or size != (1, 1):
        raise NotAChainError("it does not end in one score for each class")
    if not any(isinstance(layer, Convolution) for layer in layers):
        raise NotAChainError("it has no layer with weights")
    return layers


def _flattens(
    operator: str, options: dict[str, Any], operands: list[NDArray[Any]], features: int
) -> bool:
    if operator == "Flatten":
        return bool(options.get("axis", 1) == 1)
    return operator == "Reshape" and len(operands[0]) == 2 and operands[0][1] in (-1, 0, features)


def _widened(layer: Layer, channels: int) -> Layer:
    """Arithmetic that spreads one channel over several, as grey over RGB, is a 1x1 convolution."""
    if isinstance(layer, Affine) and channels == 1:
        scale, shift = np.broadcast_arrays(layer.scale, layer.shift)
        if scale.size > 1:
            return Convolution(scale.reshape(-1, 1, 1, 1), shift)
    return layer


def _layer(
    operator: str, options: dict[str, Any], operands: list[NDArray[Any]], size: Pair, flat: bool
) -> Layer:
    values = [operand.astype(np.float64) for operand in operands]
    stride = tuple(options.get("strides", (1, 1)))
    if (
        any(options.get("pads", ()))
        or options.get("auto_pad", b"NOTSET") not in (b"NOTSET", b"VALID")
        or options.get("ceil_mode")
        or set(options.get("dilations", (1,))) != {1}
    ):
        raise NotAChainError(f"{operator} is padded or dilated")
    match operator:
        case "Conv" if not flat:
            bias = values[1] if len(values) > 1 else np.zeros(len(values[0]))
            return Convolution(values[0], bias, stride, options.get("group", 1))
        case "Gemm" | "MatMul" if flat and not options.get("transA"):
            matrix = (values[0] if options.get("transB") else values[0].T) * options.get("alpha", 1)
            bias = values[1].ravel() * options.get("beta", 1) if len(values) > 1 else np.zeros(1)
            return Convolution(matrix.reshape(len(matrix), -1, *size), bias + np.zeros(len(matrix)))
        case "MaxPool" | "AveragePool":
            return Pooling(operator, tuple(options["kernel_shape"]), stride)
        case "GlobalMaxPool" | "GlobalAveragePool":
            return Pooling(operator.removeprefix("Global"), size, (1, 1))
        case "ReduceMean" if not flat and {axis % 4 for axis in options.get("axes", ())} == {2, 3}:
            return Pooling("AveragePool", size, (1, 1))
        case "BatchNormalization" if not flat or size == (1, 1):
            gain, offset, mean, variance = values
            scale = gain / np.sqrt(variance + options.get("epsilon", 1e-5))
            return Affine(scale, offset - mean * scale)
        case "Add" | "Sub" | "Mul" | "Div":
            return _arithmetic(operator, values[0], size, flat)
        case _ if operator in ELEMENTWISE:
            return Activation(operator, options)
    raise NotAChainError(f"it uses {operator}")


def _arithmetic(operator: str, operand: Weights, size: Pair, flat: bool) -> Affine:
    per_channel = size == (1, 1) if flat else operand.shape[-2:] == (1, 1)
    if operand.size > 1 and not per_channel:
        raise NotAChainError(f"{operator} depends on the position in the tile")
    value = operand.ravel()
    if operator in ("Add", "Sub"):
        return Affine(np.ones(1), value if operator == "Add" else -value)
    return Affine(value if operator == "Mul" else 1 / value, np.zeros(1))
