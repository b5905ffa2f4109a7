"""The ONNX operators that the `cuda` backend knows, in torch.

Each takes the node's inputs by position and its attributes as keyword-only parameters, so an
attribute that a function does not name can be refused. None reads a value back from the device,
which a CUDA graph forbids: integer and scalar constants arrive as Python's own numbers.
"""

import operator
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

type Ints = list[int] | tuple[int, ...]
type Operator = Callable[..., Tensor]


class UnsupportedError(Exception):
    """An attribute has a value that is not implemented. The message is its name and value."""


def convolution(
    maps: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_shape: Ints = (),  # Repeats what the weights say.
    strides: Ints = (1, 1),
    dilations: Ints = (1, 1),
    pads: Ints = (0, 0, 0, 0),
    auto_pad: str = "NOTSET",
    group: int = 1,
) -> Tensor:
    pads = _pads(maps, weights.shape[2:], strides, dilations, pads, auto_pad)
    if pads[:2] != pads[2:]:
        maps, pads = pad(maps, [0, 0, *pads[:2], 0, 0, *pads[2:]]), (0, 0, 0, 0)
    return functional.conv2d(maps, weights, bias, strides, pads[:2], dilations, group)


def max_pool(
    maps: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (1, 1),
    dilations: Ints = (1, 1),
    pads: Ints = (0, 0, 0, 0),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,  # Concerns only a second output, which is refused.
) -> Tensor:
    pads = _pads(maps, kernel_shape, strides, dilations, pads, auto_pad)
    if ceil_mode:
        _require(pads[:2] == pads[2:], ceil_mode=ceil_mode)
    elif any(pads):  # torch's own padding is the same on both sides, and at most half a window.
        maps, pads = pad(maps, [0, 0, *pads[:2], 0, 0, *pads[2:]], -torch.inf), (0, 0, 0, 0)
    return torch.max_pool2d(maps, kernel_shape, strides, pads[:2], dilations, bool(ceil_mode))


def average_pool(
    maps: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (1, 1),
    dilations: Ints = (1, 1),
    pads: Ints = (0, 0, 0, 0),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    pads = _pads(maps, kernel_shape, strides, dilations, pads, auto_pad)
    _require(set(dilations) == {1}, dilations=dilations)
    _require(pads[:2] == pads[2:], pads=pads)
    return functional.avg_pool2d(
        maps, kernel_shape, strides, pads[:2], bool(ceil_mode), bool(count_include_pad)
    )


def pad(values: Tensor, pads: Ints, value: float | None = 0, *, mode: str = "constant") -> Tensor:
    _require(mode == "constant", mode=mode)
    # ONNX lists every start and then every end; torch lists pairs, from the last axis back.
    widths = [width for axis in reversed(range(values.ndim)) for width in pads[axis :: values.ndim]]
    return functional.pad(values, widths, value=value)


def batch_normalisation(
    maps: Tensor,
    gain: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,  # Concerns only training.
    training_mode: int = 0,
) -> Tensor:
    _require(not training_mode, training_mode=training_mode)
    return functional.batch_norm(maps, mean, variance, gain, offset, eps=epsilon)


def gemm(
    left: Tensor,
    right: Tensor,
    bias: Tensor | float | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = alpha * ((left.T if transA else left) @ (right.T if transB else right))
    return product if bias is None else product + beta * bias


def cast(values: Tensor, *, to: int, saturate: int = 1) -> Tensor:  # `saturate` concerns float8.
    types = {1: torch.float32, 10: torch.float16}
    _require(to in types, to=to)
    return values.to(types[to])


def depth_to_space(maps: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    _require(mode == "CRD", mode=mode)
    return functional.pixel_shuffle(maps, blocksize)


def _reduction(reduce: Operator) -> Operator:
    # `axes` is an attribute in older operator sets, and an input in newer ones.
    def apply(
        values: Tensor,
        given: Ints | None = None,
        *,
        axes: Ints = (),
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        _require(bool(given or axes), axes=axes)
        return reduce(values, tuple(given or axes), bool(keepdims))

    return apply


def _over_classes(normalise: Operator) -> Operator:
    def apply(logits: Tensor, *, axis: int = -1) -> Tensor:
        # On more than two axes, the meaning of `axis` depends on the operator set.
        _require(logits.ndim == 2, axis=axis)
        return normalise(logits, axis)

    return apply


def _pads(
    maps: Tensor, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str
) -> Ints:
    """Give the padding above, left, below and right."""
    _require(len(kernel) == 2, kernel_shape=list(kernel))
    if not auto_pad.startswith("SAME"):
        return tuple(pads)
    totals = [
        max(0, (extent - 1) // stride * stride + (size - 1) * dilation + 1 - extent)
        for extent, size, stride, dilation in zip(
            maps.shape[2:], kernel, strides, dilations, strict=True
        )
    ]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return (*less, *more) if auto_pad == "SAME_UPPER" else (*more, *less)


def _require(supported: bool, **attribute: object) -> None:
    if not supported:
        raise UnsupportedError(*(f"{name}={value}" for name, value in attribute.items()))


def _plain(function: Operator) -> Operator:
    """Give a built-in function a signature, and one that names no attribute."""
    return lambda *inputs: function(*inputs)


OPERATORS: dict[str, Operator] = {
    "Conv": convolution,
    "Gemm": gemm,
    "MatMul": _plain(torch.matmul),
    "BatchNormalization": batch_normalisation,
    "MaxPool": max_pool,
    "AveragePool": average_pool,
    "GlobalMaxPool": lambda maps: maps.amax(tuple(range(2, maps.ndim)), keepdim=True),
    "GlobalAveragePool": lambda maps: maps.mean(tuple(range(2, maps.ndim)), keepdim=True),
    "ReduceMax": _reduction(torch.amax),
    "ReduceMean": _reduction(torch.mean),
    "ReduceSum": _reduction(torch.sum),
    "Add": _plain(operator.add),
    "Sub": _plain(operator.sub),
    "Mul": _plain(operator.mul),
    "Div": _plain(operator.truediv),
    "Pow": _plain(operator.pow),
    "Abs": _plain(torch.abs),
    "Erf": _plain(torch.erf),
    "Exp": _plain(torch.exp),
    "Log": _plain(torch.log),
    "Neg": _plain(torch.neg),
    "Sqrt": _plain(torch.sqrt),
    "Relu": _plain(torch.relu),
    "Sigmoid": _plain(torch.sigmoid),
    "Tanh": _plain(torch.tanh),
    "Softplus": _plain(functional.softplus),
    "HardSwish": _plain(functional.hardswish),
    "HardSigmoid": lambda values, *, alpha=0.2, beta=0.5: (alpha * values + beta).clamp(0, 1),
    "Elu": lambda values, *, alpha=1.0: functional.elu(values, alpha),
    "LeakyRelu": lambda values, *, alpha=0.01: functional.leaky_relu(values, alpha),
    "PRelu": lambda values, slope: torch.where(values < 0, values * slope, values),
    "Clip": lambda values, low=None, high=None: values.clamp(low, high),
    "Softmax": _over_classes(torch.softmax),
    "LogSoftmax": _over_classes(torch.log_softmax),
    "Cast": cast,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "DepthToSpace": depth_to_space,
    "Identity": lambda values: values,
    "Pad": pad,
    "Transpose": lambda values, *, perm: values.permute(perm),
}
