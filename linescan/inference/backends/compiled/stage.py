"""What the code of every layer has in common.

A vector holds neighbouring channels of one column. So every column goes through the same
instructions, and its result does not depend on where in a row it lies.
"""

from abc import ABC, abstractmethod

from linescan.inference.backends.compiled.memory import Rows
from linescan.inference.graph.layers import Activation, Convolution, Pooling
from linescan.jit import Value


class Stage(ABC):
    """A layer, and the activations that follow it."""

    def __init__(self, layer: Convolution | Pooling, channels: int, rows: int) -> None:
        self.kernel, self.stride = layer.kernel, layer.stride
        self.channels = channels
        self.rows = rows  # That it makes at a time.
        self.activations: list[Activation] = []

    @property
    def window(self) -> int:
        """The rows that it reads at a time."""
        return (self.rows - 1) * self.stride[0] + self.kernel[0]

    @abstractmethod
    def write(self, source: Rows, target: Rows, row: Value) -> None:
        """Write the code that makes the target's rows from `row` on."""
