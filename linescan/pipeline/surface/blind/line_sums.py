"""Reduce each line to a checksum and a level. No other check here reads every pixel."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.jit import Code, Function, Pointer, Value, Variable, compiled

_LANES, _STEP = 8, 32  # Words, and pixels, that are read at once.
_MIXERS = np.uint32([pow(0x9E3779B1, power + 1, 1 << 32) for power in range(2 * _LANES)])

Levels = NDArray[np.uint32]  # The mean of every fourth pixel, in 256ths of a grey level.


class LineSums(NamedTuple):
    """Arrays of [channels, lines]."""

    checksums: NDArray[np.uint32]
    levels: Levels


def line_sums(planes: Bytes) -> LineSums:
    if planes.shape[2] < _STEP:
        planes = np.pad(planes, ((0, 0), (0, 0), (0, _STEP - planes.shape[2])), "wrap")
    channels, lines, width = planes.shape
    sums = np.empty((2, channels, lines), np.uint32)
    for plane, checksums, totals in zip(planes, *sums, strict=True):
        arrays = np.ascontiguousarray(plane), _MIXERS, checksums, totals
        _summing()(*(array.ctypes.data for array in arrays), lines, width)
    return LineSums(sums[0], sums[1] * 256 // (-(-width // _STEP) * _LANES))


@cache
def _summing() -> Function:
    """Fletcher's checksum in each lane, so that the order of the pixels counts."""
    code = Code()
    pixels = code.pointer_argument("i8")
    mixers, checksums, totals = (code.pointer_argument("i32") for _ in range(3))
    lines, width = code.index_arguments(2)
    with code.loop(lines) as line:
        first, second, total = (Variable(code.number(0, "i32", _LANES)) for _ in range(3))
        with code.loop(width, _STEP) as column:
            start = pixels + (line * width + column.at_most(width - _STEP))
            words = Pointer(code, start.name, "i32").load(_LANES)
            first.set(first.get() + words)
            second.set(second.get() + first.get())
            total.set(total.get() + words % 256)
        mixed = _folded(first.get()) * mixers.load(_LANES)
        mixed += _folded(second.get()) * (mixers + _LANES).load(_LANES)
        (checksums + line).store(_sum_of_lanes(mixed))
        (totals + line).store(_sum_of_lanes(total.get()))
    return compiled(code)


def _folded(words: Value) -> Value:
    """A product carries low bits upwards, but no high bit downwards."""
    return words + words / (1 << 16)


def _sum_of_lanes(words: Value) -> Value:
    name = f"@llvm.vector.reduce.add.v{_LANES}i32"
    words.code.declare(f"i32 {name}({words.type})")
    return words.code.value(f"call i32 {name}({words})", "i32")
