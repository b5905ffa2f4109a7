"""Where compiled code keeps its weights, and the few rows that lie between two layers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linescan.inference.graph.layers import Weights
from linescan.jit import Code, Pointer, Value

CACHE_LINE = 16  # Floats.


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


class Memory:
    """Hands out parts of one array of floats, which the function takes as an argument."""

    def __init__(self, code: Code, lanes: int) -> None:
        self.lanes = lanes
        self._start = code.pointer_argument("float")
        self._size = 0
        self._constants: dict[int, Weights] = {}

    def reserve(self, size: int, alignment: int = CACHE_LINE) -> Pointer:
        start = round_up(self._size, alignment)
        self._size = start + size
        return self._start + start

    def holding(self, values: Weights) -> Pointer:
        place = self.reserve(values.size)
        self._constants[self._size - values.size] = values.ravel()
        return place

    def set_aside(self, vector: Value) -> Pointer:
        place = self.reserve(self.lanes, self.lanes)
        place.store(vector)
        return place

    def allocate(self) -> NDArray[np.float32]:
        """Each thread needs an array of its own."""
        spacious = np.zeros(self._size + CACHE_LINE, np.float32)
        array = spacious[-spacious.ctypes.data // spacious.itemsize % CACHE_LINE :]
        for start, values in self._constants.items():
            array[start : start + len(values)] = values
        return array


@dataclass
class Rows:
    """The latest rows of a map, in a ring. Each is [columns, depth]."""

    memory: Memory
    kept: int
    room: int  # The most columns that a row can hold.
    columns: Value
    channels: int
    depth: int  # The channels, and whatever fills their last vector.

    def __post_init__(self) -> None:
        self.pitch = round_up(self.room * self.depth, CACHE_LINE)
        self._start = self.memory.reserve(self.kept * self.pitch)

    def __getitem__(self, row: Value) -> Pointer:
        return self._start + row % self.kept * self.pitch
