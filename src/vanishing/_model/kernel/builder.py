"""Variables, loops and vectors on top of llvmlite's builder of LLVM IR."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

Value: TypeAlias = Any

BYTE, SHORT, WORD, SIZE = map(ir.IntType, (8, 16, 32, 64))
FLOAT, DOUBLE = ir.FloatType(), ir.DoubleType()
TYPES: dict[np.dtype[np.generic], Value] = {
    np.dtype(name): kind
    for name, kind in zip(
        ("u1", "i2", "i4", "f4", "f8"), (BYTE, SHORT, WORD, FLOAT, DOUBLE), strict=True
    )
}


class Builder(ir.IRBuilder):
    """Variables are stack slots, which the optimiser turns into registers."""

    def variable(self, value: Value) -> Value:
        with self.goto_entry_block():
            slot = self.alloca(value.type)
        self.store(value, slot)
        return slot

    @contextmanager
    def loop(self, stop: Value, step: int = 1) -> Iterator[Value]:
        """``for index in range(0, stop, step)``."""
        counter = self.variable(SIZE(0))
        test, body, end = (self.append_basic_block() for _ in range(3))
        self.branch(test)
        self.position_at_end(test)
        index = self.load(counter)
        self.cbranch(self.icmp_signed("<", index, stop), body, end)
        self.position_at_end(body)
        yield index
        self.store(self.add(index, SIZE(step)), counter)
        self.branch(test)
        self.position_at_end(end)

    def at(self, pointer: Value, offset: Value | int) -> Value:
        return self.gep(pointer, [SIZE(offset) if isinstance(offset, int) else offset], True)

    def read(self, pointer: Value, width: int) -> Value:
        """A vector of consecutive values."""
        kind = ir.VectorType(pointer.type.pointee, width)
        return self.load(self.bitcast(pointer, kind.as_pointer()), align=1)

    def write(self, vector: Value, pointer: Value) -> None:
        self.store(vector, self.bitcast(pointer, vector.type.as_pointer()), align=1)

    def take(self, cursor: Value, count: Value | int = 1) -> Value:
        """The pointer in the variable `cursor`, which moves on by `count` values."""
        pointer = self.load(cursor)
        self.store(self.at(pointer, count), cursor)
        return pointer

    def vector(self, values: Sequence[Value]) -> Value:
        vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
        for lane, value in enumerate(values):
            vector = self.insert_element(vector, value, WORD(lane))
        return vector

    def repeated(self, value: Value, width: int) -> Value:
        return self.shuffled([0] * width, self.vector([value]))

    def shuffled(self, lanes: Iterable[int], first: Value, second: Value = None) -> Value:
        """Those lanes of one vector, or of two that are put end to end."""
        mask = [*map(WORD, lanes)]
        return self.shuffle_vector(first, second or first, ir.VectorType(WORD, len(mask))(mask))

    def converted(self, vector: Value, element: Value) -> Value:
        """A vector as floats, or one of integers as other integers. Only bytes are unsigned."""
        old, kind = vector.type.element, ir.VectorType(element, vector.type.count)
        if not isinstance(old, ir.IntType):
            return (self.fpext if element == DOUBLE else self.fptrunc)(vector, kind)
        if not isinstance(element, ir.IntType):
            return (self.uitofp if old == BYTE else self.sitofp)(vector, kind)
        return (self.sext if element.width > old.width else self.trunc)(vector, kind)

    def is_less(self, left: Value, right: Value) -> Value:
        is_whole = isinstance(getattr(left.type, "element", left.type), ir.IntType)
        return (self.icmp_signed if is_whole else self.fcmp_ordered)("<", left, right)

    def least(self, left: Value, right: Value) -> Value:
        return self.select(self.is_less(left, right), left, right)

    def greatest(self, left: Value, right: Value) -> Value:
        return self.select(self.is_less(right, left), left, right)

    def clipped(self, value: Value, low: Value, high: Value) -> Value:
        return self.least(self.greatest(value, low), high)

    def intrinsic(self, name: str, *vectors: Value) -> Value:
        kind = vectors[0].type
        return self.builtin(f"{name}.v{kind.count}{kind.element.intrinsic_name}", kind, *vectors)

    def builtin(self, name: str, result: Value, *arguments: Value) -> Value:
        name, signature = f"llvm.{name}", ir.FunctionType(result, [each.type for each in arguments])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.call(function, arguments)
