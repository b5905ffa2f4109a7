"""Write one function of LLVM IR, with Python's operators and `with` blocks.

Python runs once, while the function is written: a `for` is unrolled, and a `Code.loop` is a loop.
No fast-math flag is ever set, so arithmetic is done in the order in which it is written.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

INDEX = "i64"


@dataclass(frozen=True)
class Value:
    """A number, or a vector of them. Integers compare as signed, and divide as unsigned."""

    code: Code
    name: str
    element: str
    lanes: int = 1

    @property
    def type(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __add__(self, other: Operand) -> Value:
        return self._binary("add", "fadd", other)

    def __sub__(self, other: Operand) -> Value:
        return self._binary("sub", "fsub", other)

    def __mul__(self, other: Operand) -> Value:
        return self._binary("mul", "fmul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self._binary("udiv", "fdiv", other)

    def __mod__(self, other: Operand) -> Value:
        return self._binary("urem", "frem", other)

    def __or__(self, other: Operand) -> Value:
        return self._binary("or", "", other)

    def __lt__(self, other: Operand) -> Value:
        return self._binary("icmp slt", "fcmp olt", other, "i1")

    def __gt__(self, other: Operand) -> Value:
        return self._binary("icmp sgt", "fcmp ogt", other, "i1")

    def exceeds(self, other: Operand) -> Value:
        """Compare without a sign."""
        return self._binary("icmp ugt", "", other, "i1")

    def like(self, other: Operand) -> Value:
        return (
            other if isinstance(other, Value) else self.code.number(other, self.element, self.lanes)
        )

    def where(self, condition: Value, otherwise: Operand) -> Value:
        return self._result(f"select {condition}, {self}, {self.like(otherwise)}")

    def at_least(self, other: Operand) -> Value:
        """A NaN stays, here and in `at_most`."""
        return self.like(other).where(self < other, self)

    def at_most(self, other: Operand) -> Value:
        return self.like(other).where(self > other, self)

    def plus_product(self, first: Value, second: Operand) -> Value:
        name = f"@llvm.fmuladd.v{self.lanes}f32"
        self.code.declare(f"{self.type} {name}({self.type}, {self.type}, {self.type})")
        return self._result(f"call {self.type} {name}({first}, {self.like(second)}, {self})")

    def cast(self, operation: str, element: str) -> Value:
        target = Value(self.code, "", element, self.lanes)
        return target._result(f"{operation} {self} to {target.type}")

    def shuffled(self, order: Sequence[int]) -> Value:
        """Pick lanes by number. The number after the last lane picks a zero."""
        mask = f"<{len(order)} x i32> <{', '.join(f'i32 {lane}' for lane in order)}>"
        text = f"shufflevector {self}, {self.like(0)}, {mask}"
        return self.code.value(text, self.element, len(order))

    def spread(self, lanes: int) -> Value:
        """A number in every lane."""
        vector = f"<{lanes} x {self.element}>"
        first = self.code.value(
            f"insertelement {vector} poison, {self}, i32 0", self.element, lanes
        )
        return first.shuffled([0] * lanes)

    def _binary(self, integer: str, real: str, other: Operand, element: str = "") -> Value:
        text = f"{real if self.element == 'float' else integer} {self}, {self.like(other).name}"
        return self.code.value(text, element or self.element, self.lanes)

    def _result(self, text: str) -> Value:
        return self.code.value(text, self.element, self.lanes)


type Operand = Value | float


@dataclass(frozen=True)
class Pointer:
    code: Code
    name: str
    element: str

    def __add__(self, offset: Value | int) -> Pointer:
        text = f"getelementptr inbounds {self.element}, ptr {self.name}, {self.code.index(offset)}"
        return Pointer(self.code, self.code.value(text, "ptr").name, self.element)

    def load(self, lanes: int = 1) -> Value:
        kind = Value(self.code, "", self.element, lanes).type
        return self.code.value(f"load {kind}, ptr {self.name}, align 1", self.element, lanes)

    def store(self, value: Value) -> None:
        self.code.do(f"store {value}, ptr {self.name}, align 1")

    def copy_bytes(self, source: Pointer, size: Value) -> None:
        name = "@llvm.memcpy.p0.p0.i64"
        self.code.declare(f"void {name}(ptr, ptr, i64, i1)")
        self.code.do(f"call void {name}(ptr {self.name}, ptr {source.name}, {size}, i1 false)")


class Variable:
    """A value that changes in a loop. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self._lanes = initial.lanes
        self._slot = initial.code.stack(initial.element, initial.lanes)
        self.set(initial)

    def get(self) -> Value:
        return self._slot.load(self._lanes)

    def set(self, value: Value) -> None:
        self._slot.store(value)


class Code:
    """The function's arguments are those that are asked for, in that order."""

    def __init__(self) -> None:
        self._arguments: list[str] = []
        self._declarations: dict[str, None] = {}
        self._slots: list[str] = []
        self._body: list[str] = []
        self._names = (f"%v{number}" for number in count())

    def __str__(self) -> str:
        head = f"define void @run({', '.join(self._arguments)}) nounwind {{"
        return "\n".join([*self._declarations, head, *self._slots, *self._body, "ret void }"])

    def index_arguments(self, number: int) -> list[Value]:
        values = [Value(self, name, INDEX) for name in islice(self._names, number)]
        self._arguments += map(str, values)
        return values

    def pointer_argument(self, element: str) -> Pointer:
        self._arguments.append(f"ptr {(name := next(self._names))}")
        return Pointer(self, name, element)

    def stack(self, element: str, size: int) -> Pointer:
        self._slots.append(f"{(name := next(self._names))} = alloca [{size} x {element}]")
        return Pointer(self, name, element)

    def number(self, number: float, element: str, lanes: int = 1) -> Value:
        # LLVM wants a float as the bits of the double that equals it.
        bits = np.float64(np.float32(number)).view(np.uint64)
        text = f"0x{bits:016X}" if element == "float" else str(number)
        return Value(self, text if lanes == 1 else f"splat ({element} {text})", element, lanes)

    def index(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else self.number(number, INDEX)

    def value(self, text: str, element: str, lanes: int = 1) -> Value:
        self.do(f"{(name := next(self._names))} = {text}")
        return Value(self, name, element, lanes)

    def do(self, text: str) -> None:
        self._body.append(text)

    def declare(self, signature: str) -> None:
        self._declarations[f"declare {signature}"] = None

    @contextmanager
    def advancing(self, counter: Variable, stop: Value | int, step: int) -> Iterator[Value]:
        """Repeat the block, and step the counter on, for as long as it is below `stop`."""
        body, end = next(self._names), next(self._names)
        self.do(f"br {counter.get() < stop}, label {body}, label {end}\n{body[1:]}:")
        yield (current := counter.get())
        counter.set(current + step)
        self.do(f"br {counter.get() < stop}, label {body}, label {end}\n{end[1:]}:")

    def loop(self, stop: Value | int, step: int = 1) -> AbstractContextManager[Value]:
        if isinstance(stop, int) and 0 < stop <= step:
            return nullcontext(self.index(0))
        return self.advancing(Variable(self.index(0)), stop, step)
