"""Variables, loops and vectors on top of llvmlite's builder of LLVM IR."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir

Value: TypeAlias = Any

WORD, SIZE = ir.IntType(32), ir.IntType(64)
REALS = {np.dtype(np.float32): ir.FloatType(), np.dtype(np.float64): ir.DoubleType()}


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
        return self.load(self.bitcast(pointer, kind.as_pointer()), align=4)

    def write(self, vector: Value, pointer: Value) -> None:
        self.store(vector, self.bitcast(pointer, vector.type.as_pointer()), align=4)

    def take(self, cursor: Value, count: int = 1) -> Value:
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
        first = self.vector([value])
        return self.shuffle_vector(first, first, ir.VectorType(WORD, width)(None))

    def converted(self, value: Value, real: Value) -> Value:
        """A scalar or vector in another precision."""
        is_vector = isinstance(value.type, ir.VectorType)
        kind = ir.VectorType(real, value.type.count) if is_vector else real
        return (self.fpext if real == ir.DoubleType() else self.fptrunc)(value, kind)

    def intrinsic(self, name: str, *vectors: Value) -> Value:
        kind = vectors[0].type
        name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        signature = ir.FunctionType(kind, [kind] * len(vectors))
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.call(function, vectors)
