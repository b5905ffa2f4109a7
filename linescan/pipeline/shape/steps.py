"""The first test, which clears nearly all lines: is there a sharp step between steel and dark?

Along the lines any such step counts, since neither a strip's edge nor a streak makes one. Across a
line it takes two, with the dark between them. Only a sample of the lines is read.
"""

from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linescan.core.frame import Bytes
from linescan.core.geometry import Span
from linescan.jit import Code, Function, Value, Variable, compiled
from linescan.pipeline.surface.bands import BAND_LINES
from linescan.pipeline.surface.edges import BRIGHTEST_BACKGROUND

DIMMEST_STEEL = 24
AMPLE_CONTRAST = 40  # With this much, steel need not be twice as bright as a void.
BLACK = 10  # A background that is not in view is taken to be this dark.
OUTSET = 4  # The outline lies up to this many columns inside the steel.
LONGEST_STEP = 26  # Lines.
DEEP = 6  # Steel that is this many times as bright as the dark makes a step count twice.
SAMPLED_EVERY = 4  # Lines.

_LANES = 32
_NARROWEST = _LANES + 10
_NONE = 255


_Side = tuple[tuple[int, int], ...]  # Pixels at (line, column).


class _Pattern(NamedTuple):
    """One side of a step is all lit, and the other all dark."""

    first: _Side
    second: _Side
    every: int  # Lines.
    again: tuple[int, ...] = (1, 2)  # It must also be there so many lines earlier.
    is_narrow: bool = False  # Specks fit it too, so it must be very near the background's level.
    is_across: bool = False


def _run(line: int, *columns: int) -> _Side:
    return tuple((line, column) for column in columns)


_PATTERNS = (
    _Pattern(_run(-8, 0, 5, 10), _run(0, 0, 5, 10), SAMPLED_EVERY, again=(1,)),
    # A slanting crack, or a small notch.
    _Pattern(_run(-12, 0, 2, 4), _run(0, 0, 2, 4), SAMPLED_EVERY, is_narrow=True),
    # A notch with gentle sides.
    _Pattern(_run(-24, 0, 2, 4), _run(0, 0, 2, 4), BAND_LINES, is_narrow=True),
    # A slit.
    _Pattern(
        _run(-8, 0, 1) + _run(0, 0, 1), _run(-8, 8, 9) + _run(0, 8, 9), BAND_LINES, is_across=True
    ),
)


class Steps(NamedTuple):
    """A row for each line that has any, in order."""

    lines: NDArray[np.int64]
    starts: NDArray[np.int64]  # They lie between these columns
    stops: NDArray[np.int64]  # and these.
    levels: NDArray[np.int64]  # Of the darkest.
    are_across: NDArray[np.int64]
    counts: NDArray[np.int64]  # Of the columns that have one along the lines.


def steps_in(planes: Bytes, backgrounds: NDArray[np.int32], lines: Span) -> NDArray[np.int64]:
    """Give the fields of `Steps` for those lines, of which `backgrounds` speaks.

    `planes` is [channels, lines, width], and begins `LONGEST_STEP` lines earlier, or at line 0.
    """
    if planes.shape[2] < _NARROWEST:
        planes = np.pad(planes, ((0, 0), (0, 0), (0, _NARROWEST - planes.shape[2])), "edge")
    found = np.empty((lines.length // SAMPLED_EVERY + 2, len(Steps._fields)), np.int64)
    backgrounds, count = np.ascontiguousarray(backgrounds, np.int32), np.zeros(1, np.int64)
    addresses = (each.ctypes.data for each in (planes, backgrounds, found, count))
    _search(len(planes))(*addresses, *planes.strides[:2], planes.shape[2], *lines)
    return found[: count[0]].T


@cache
def _search(channels: int) -> Function:
    code = Code()
    pixels, backgrounds, found, count = map(code.pointer_argument, ("i8", "i32", "i64", "i64"))
    plane_size, pitch, width, first, stop = code.index_arguments(5)
    top = (first - LONGEST_STEP).at_least(0)

    def level_at(line: Value, column: Value, lanes: int = _LANES) -> Value:
        """Metal that is lit in any channel is there."""
        planes = (pixels + plane_size * channel for channel in range(channels))
        place = (line - top).at_least(0) * pitch + column
        return reduce(_greater, ((plane + place).load(lanes) for plane in planes))

    def levels_at(line: Value, column: Value, side: _Side) -> list[Value]:
        return [level_at(line + down, column + on) for down, on in side]

    def steps_at(
        line: Value, column: Value, pattern: _Pattern, limit: Value
    ) -> tuple[Value, Value, Value]:
        """The levels of the falls and of the rises, and their count."""
        one, other = (levels_at(line, column, side) for side in pattern[:2])
        # A speck or the grain seldom makes the same step on the lines before.
        one_again, other_again = (
            [each for back in pattern.again for each in levels_at(line - back, column, side)]
            for side in pattern[:2]
        )
        falls, rises = _step_level(one, other, limit), _step_level(other, one, limit)
        if not (pattern.is_narrow or pattern.is_across):
            between = levels_at(line + pattern.first[0][0] // 2, column, pattern.second)
            one, other = one + one_again, other + other_again
            falls = _lesser(falls, _grey_step_level(one, other, between, limit))
            rises = _lesser(rises, _grey_step_level(other, one, between, limit))
        falls = falls.where(_is_darker(other_again, one_again), _NONE)
        rises = rises.where(_is_darker(one_again, other_again), _NONE)
        either = _lesser(falls, rises)
        is_deep = (_greater(one[0], other[0]) / DEEP).exceeds(either)
        return falls, rises, _count(_is_step(either)) + _count(is_deep)

    on_grid = (first + (SAMPLED_EVERY - 1)) / SAMPLED_EVERY * SAMPLED_EVERY
    with code.advancing(Variable(on_grid), stop, SAMPLED_EVERY) as line:
        left, right = (
            (backgrounds + (line - first) * 2 + side).load().cast("sext", "i64") for side in (0, 1)
        )
        beside, has_background = (
            (left / 2).where(left > right, width - 1 - right / 2),
            left + right > 0,
        )
        background = reduce(_greater, (level_at(line - back, beside, 1) for back in (0, 8)))
        background = _lesser(background, background.like(BRIGHTEST_BACKGROUND))
        narrow_limit = background.where(has_background, BLACK) + 9
        wide_limit = (background + 14).where(has_background, BRIGHTEST_BACKGROUND)
        left, right = (left - OUTSET).at_least(0), width - (right - OUTSET).at_least(0)

        start, end, is_across = Variable(width), Variable(code.index(0)), Variable(code.index(0))
        total = Variable(code.index(0))
        darkest = Variable(code.number(_NONE, "i8", _LANES))
        for pattern in _PATTERNS:
            limit = (narrow_limit if pattern.is_narrow else wide_limit).spread(_LANES)
            span = _LANES + pattern.second[-1][1]
            last = (right - span).at_least(0)
            due = (last + _LANES).where(line % pattern.every < 1, 0)
            fall, rise = Variable(width), Variable(code.index(0))
            level = Variable(darkest.get())
            with code.advancing(Variable(left), due, _LANES) as unclipped:
                column = unclipped.at_most(last)
                one, other = (levels_at(line, column, side[:1])[0] for side in pattern[:2])
                may_be = _lesser(_brightest_void(_greater(one, other)), limit).exceeds(
                    _lesser(one, other)
                )
                with code.loop(_count(may_be).at_most(1)):
                    falls, rises, counted = steps_at(line, column, pattern, limit)
                    either = _lesser(falls, rises)
                    sides = (falls, rises) if pattern.is_across else (either, either)
                    begins, ends = (_count(_is_step(side)) > 0 for side in sides)
                    fall.set(fall.get().at_most(column.where(begins, width)))
                    rise.set((column + span).where(ends, rise.get()))
                    level.set(_lesser(level.get(), either))
                    if not pattern.is_across:
                        total.set(total.get() + counted)
            is_found = fall.get() < rise.get()
            start.set(start.get().at_most(fall.get().where(is_found, width)))
            end.set(end.get().at_least(rise.get().where(is_found, 0)))
            darkest.set(level.get().where(is_found, darkest.get()))
            if pattern.is_across:
                is_across.set(is_found.cast("zext", "i64"))

        row = (
            line,
            start.get(),
            end.get(),
            _least(darkest.get()).cast("zext", "i64"),
            is_across.get(),
            total.get(),
        )
        for index, value in enumerate(row):
            (found + count.load() * len(row) + index).store(value)
        count.store(count.load() + (start.get() < end.get()).cast("zext", "i64"))
    return compiled(code)


def _step_level(lit: list[Value], dark: list[Value], limit: Value) -> Value:
    """The dark side's level where there is a step. A void has many, so noise may hide some."""
    steel, level = reduce(_lesser, lit), reduce(_greater, dark)
    is_dark = _lesser(steel / 2, _lesser(steel / 4 + 9, limit)).exceeds(level)
    is_flat = (steel / 32 + 4).exceeds(level - reduce(_lesser, dark))
    return level.where(is_flat.where(is_dark, 0).where(steel.exceeds(DIMMEST_STEEL), 0), _NONE)


def _grey_step_level(
    lit: list[Value], dark: list[Value], between: list[Value], limit: Value
) -> Value:
    """A grey void must be flatter still, and so sharp that no pixel half way is half lit."""
    steel, level = reduce(_lesser, lit), reduce(_greater, dark)
    is_step = _lesser(_brightest_void(steel), limit).exceeds(level)
    is_step = is_step.where((steel - level).exceeds(AMPLE_CONTRAST), 0)
    is_step = is_step.where(level.like(3).exceeds(level - reduce(_lesser, dark)), 0)
    is_between_lit = reduce(_lesser, between).exceeds(steel - 4)
    is_between_dark = (level + 3).exceeds(reduce(_greater, between))
    return level.where(is_step.where(is_between_lit | is_between_dark, 0), _NONE)


def _brightest_void(steel: Value) -> Value:
    return steel / 2 + steel / 16


def _is_darker(dark: list[Value], lit: list[Value]) -> Value:
    steel, level = reduce(_lesser, lit), reduce(_greater, dark)
    is_grey = (
        _brightest_void(steel).exceeds(level).where((steel - level).exceeds(AMPLE_CONTRAST), 0)
    )
    return (steel / 2).exceeds(level) | is_grey


def _greater(one: Value, other: Value) -> Value:
    return one.where(one.exceeds(other), other)


def _lesser(one: Value, other: Value) -> Value:
    return other.where(one.exceeds(other), one)


def _is_step(levels: Value) -> Value:
    return levels.like(_NONE).exceeds(levels)


def _count(flags: Value) -> Value:
    code, bits = flags.code, f"i{flags.lanes}"
    packed = code.value(f"bitcast {flags} to {bits}", bits)
    code.declare(f"{bits} @llvm.ctpop.{bits}({bits})")
    return code.value(f"call {bits} @llvm.ctpop.{bits}({packed})", bits).cast("zext", "i64")


def _least(levels: Value) -> Value:
    name = f"@llvm.vector.reduce.umin.v{levels.lanes}i8"
    levels.code.declare(f"i8 {name}({levels.type})")
    return levels.code.value(f"call i8 {name}({levels})", "i8")
