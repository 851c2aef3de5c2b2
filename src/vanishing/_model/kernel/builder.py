"""LLVM IR written with Python's operators, on top of llvmlite's builder."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

BYTE, SHORT, WORD, SIZE = map(ir.IntType, (8, 16, 32, 64))
FLOAT, DOUBLE = ir.FloatType(), ir.DoubleType()
TYPES = {"uint8": BYTE, "int16": SHORT, "int32": WORD, "float32": FLOAT, "float64": DOUBLE}


class Builder(ir.IRBuilder):
    def do(self, instruction: str, *arguments: Any) -> "Value":
        plain = (each.ir if isinstance(each, Value) else each for each in arguments)
        return Value(self, getattr(self, instruction)(*plain))

    def number(self, value: float, kind: Any = SIZE) -> "Value":
        return Value(self, kind(value))

    def variable(self, first: "Value") -> "Value":
        """A pointer to a stack slot, which the optimiser turns into a register."""
        with self.goto_entry_block():
            slot = self.do("alloca", first.type)
        slot[0] = first
        return slot

    @contextmanager
    def loop(self, stop: "Value | int", step: int = 1) -> Iterator["Value"]:
        """``for index in range(0, stop, step)``."""
        counter = self.variable(self.number(0))
        self.branch(test := self.append_basic_block())
        self.position_at_end(test)
        with self.if_then((counter[0] < stop).ir):
            yield counter.take(step)
            self.branch(test)

    def vector(self, values: Sequence["Value"]) -> "Value":
        vector = Value(self, ir.VectorType(values[0].type, len(values))(ir.Undefined))
        for lane, value in enumerate(values):
            vector = self.do("insert_element", vector, value, WORD(lane))
        return vector

    def builtin(self, name: str, result: Any, *arguments: "Value") -> "Value":
        name, signature = f"llvm.{name}", ir.FunctionType(result, [each.type for each in arguments])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.do("call", function, [each.ir for each in arguments])


def _operator(whole: str, real: str = "", *sign: str) -> Callable[[Any, Any], "Value"]:
    return lambda a, b: a.b.do(whole if a.is_whole else real, *sign, a, a.like(b))


class Value:
    """A number, a vector or a pointer. A Python number beside it takes its type."""

    def __init__(self, b: Builder, value: Any) -> None:
        self.b, self.ir, self.type = b, value, value.type
        self.element = getattr(self.type, "element", self.type)
        self.is_whole = not isinstance(self.element, ir.FloatType | ir.DoubleType)

    __sub__, __mul__ = _operator("sub", "fsub"), _operator("mul", "fmul")
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")
    __lshift__, __rshift__ = _operator("shl"), _operator("ashr")
    __or__, __xor__ = _operator("or_"), _operator("xor")
    __lt__ = _operator("icmp_signed", "fcmp_ordered", "<")
    equals = _operator("icmp_signed", "fcmp_ordered", "==")
    differs = _operator("icmp_signed", "fcmp_unordered", "!=")

    def like(self, other: "Value | float | None") -> "Value":
        return other if isinstance(other, Value) else Value(self.b, self.type(other))

    def __add__(self, other: "Value | int") -> "Value":
        if self.type.is_pointer:
            return self.b.do("gep", self, [other.ir if isinstance(other, Value) else SIZE(other)])
        return self.b.do("add", self, self.like(other))

    def __rsub__(self, other: int) -> "Value":
        return self.like(other) - self

    def __getitem__(self, place: "Value | int") -> "Value":
        return self.b.do("load", self + place, "", 1)

    def __setitem__(self, place: "Value | int", value: "Value") -> None:
        """A vector fills as many places as it has lanes."""
        self.b.do("store", value, (self + place).viewed(value.type.as_pointer()), 1)

    def read(self, width: int) -> "Value":
        """A vector of the values from this pointer on."""
        return self.viewed(ir.VectorType(self.type.pointee, width).as_pointer())[0]

    def take(self, count: "Value | int" = 1) -> "Value":
        """What this variable holds, before `count` is added to it."""
        self[0] = (old := self[0]) + count
        return old

    def viewed(self, kind: Any) -> "Value":
        return self.b.do("bitcast", self, kind)

    def to(self, new: Any) -> "Value":
        """With elements of a `new` type. Only bytes and flags are unsigned."""
        kind = new if self.type == self.element else ir.VectorType(new, self.type.count)
        if not self.is_whole:
            name = "fptosi" if new == WORD else "fpext" if new == DOUBLE else "fptrunc"
        elif not isinstance(new, ir.IntType):
            name = "uitofp" if self.element == BYTE else "sitofp"
        else:
            old = self.element.width
            name = "trunc" if new.width < old else "zext" if old <= 8 else "sext"
        return self.b.do(name, self, kind)

    def repeated(self, width: int) -> "Value":
        return self.b.vector([self]).shuffled([0] * width)

    def shuffled(self, lanes: Iterable[int], more: "Value | None" = None) -> "Value":
        """Those lanes of this vector, followed by `more`."""
        mask = ir.Constant(ir.VectorType(WORD, len(numbers := [*lanes])), numbers)
        return self.b.do("shuffle_vector", self, more or self, mask)

    def where(self, condition: "Value", other: "Value | float") -> "Value":
        return self.b.do("select", condition, self, self.like(other))

    def at_most(self, other: "Value | float") -> "Value":
        return self.where(self < other, other)

    def at_least(self, other: "Value | float") -> "Value":
        return self.where(self.like(other) < self, other)

    def call(self, name: str, *others: "Value | float") -> "Value":
        name = f"{name}.v{self.type.count}{self.element.intrinsic_name}"
        return self.b.builtin(name, self.type, self, *map(self.like, others))
