"""Element-wise functions, as vector code."""

from collections.abc import Callable, Sequence
from functools import reduce

from numpy.polynomial import Polynomial

from linescan.inference.graph.layers import Activation
from linescan.jit import Value

# Lambert's continued fraction, cut to this many terms and held flat beyond this argument, is
# within 4e-7 of tanh.
TANH_TERMS, TANH_FLAT_FROM = 11, 7.5


def _tanh(x: Value) -> Value:
    """x / (1 + x² / (3 + x² / (5 + …))), as one division of two polynomials in x²."""
    above, below = Polynomial([0]), Polynomial([1])
    for odd in range(2 * TANH_TERMS - 1, 0, -2):
        above, below = below, odd * below + Polynomial([0, 1]) * above
    x = x.at_least(-TANH_FLAT_FROM).at_most(TANH_FLAT_FROM)
    square = x * x
    return x * _evaluated(above, square) / _evaluated(below, square)


def _evaluated(polynomial: Polynomial, x: Value) -> Value:
    factors = map(x.like, polynomial.coef[::-1].tolist())
    return reduce(lambda higher, factor: factor.plus_product(higher, x), factors)


def _leaky(x: Value, alpha: float = 0.01) -> Value:
    return x.where(x > 0, x * alpha)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "Relu": lambda x: x.at_least(0),
    "LeakyRelu": _leaky,
    "Tanh": _tanh,
    "Sigmoid": lambda x: _tanh(x * 0.5) * 0.5 + 0.5,
    "Abs": lambda x: x.at_least(x * -1),
    "Square": lambda x: x * x,
}


def activated(value: Value, activations: Sequence[Activation]) -> Value:
    for activation in activations:
        value = FUNCTIONS[activation.operator](value, **activation.attributes)
    return value
