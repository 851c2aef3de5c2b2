"""What the kernel does to vectors of values, in floating point and in integers."""

from collections.abc import Callable, Iterator, Sequence
from math import inf, isqrt
from typing import Any

from llvmlite import ir

from vanishing._model.fixed_point import FRACTION_BITS, LARGEST
from vanishing._model.kernel.builder import DOUBLE, FLOAT, SHORT, TYPES, WORD, Value
from vanishing._model.kernel.code import Flavour
from vanishing._model.quantizer import FAR, LOG_BITS, mended
from vanishing._model.steps import LEAST_LOGGED

#: x86 interleaves and packs within each half of a register. With its 16 sums in this order, neither
#: takes a further shuffle. The order is its own inverse.
_BY_HALVES = 0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15


class RealVectors:
    """A sum starts as its bias, and each term has one value."""

    term_size = 1

    def __init__(self, flavour: Flavour) -> None:
        self.flavour = flavour
        #: The types of the values on the tape, and of the kernel's outputs.
        self.value = self.output = TYPES[flavour.sum_type]
        #: The least value, and a type for the number of an output that fills as many registers.
        self.lowest, self.index = -inf, WORD

    def entered(self, values: Value, entry: Value, used: Value) -> Value:
        """The values of the `used`-th column, as they go on the tape."""
        if self.flavour.has_entry:
            values, center, limit = self._entry(values, entry, used, DOUBLE, DOUBLE, DOUBLE)
            values = (values - center).at_least(values.b.do("fneg", limit)).at_most(limit)
        return values.to(self.value)

    def added(self, total: Value, weights: Value, values: Sequence[Value]) -> Value:
        return weights.call("fmuladd", *values, total)

    def finished(self, sums: list[Value], constants: Callable[[], list[Value]]) -> list[Value]:
        """The values that `sums` stand for. `constants` reads one more for each of them."""
        return sums

    def product(self, left: Value, right: Value) -> Value:
        return left * right

    def square(self, values: Value) -> Value:
        return values * values

    def absolute(self, values: Value) -> Value:
        return values.call("fabs")

    def logarithm(self, values: Value) -> Value:
        return values.call("maximum", LEAST_LOGGED).call("log")

    def _entry(self, values: Value, entry: Value, used: Value, *kinds: Any) -> Iterator[Value]:
        """The values or their logarithms in the first of the `kinds`, and the other constants."""
        row = entry.viewed(kinds[0].as_pointer()) + used * len(kinds)
        *constants, is_logged = (row[i].viewed(kind) for i, kind in enumerate(kinds))
        result = row.b.variable(values.to(kinds[0]))
        if self.flavour.has_logarithms:
            with row.b.if_then(is_logged.differs(0).ir):
                result[0] = self.logarithm(result[0])
        yield result[0]
        yield from (each.repeated(values.type.count) for each in constants)


class IntegerVectors(RealVectors):
    """As in `fixed_point`. A term has two values, since processors multiply int16 in pairs."""

    term_size = 2

    def __init__(self, flavour: Flavour, has_avx2: bool) -> None:
        super().__init__(flavour)
        self._packs = has_avx2 and flavour.layout.n_rows > 1
        self._order = _BY_HALVES if flavour.layout.n_rows > 1 else None
        self.value, self.output, self.lowest, self.index = SHORT, DOUBLE, -LARGEST - 1, SHORT

    def entered(self, values: Value, entry: Value, used: Value) -> Value:
        values, scale, offset, low, high = self._entry(values, entry, used, FLOAT, *[WORD] * 4)
        whole = (values * scale).at_least(-FAR).at_most(FAR).to(WORD) - offset
        return _saturated(whole.at_least(low).at_most(high))

    def added(self, total: Value, weights: Value, values: Sequence[Value]) -> Value:
        """LLVM knows this pattern as one instruction, such as x86's pmaddwd."""
        width = total.type.count
        lanes = (k for i in self._order or range(width) for k in (i, width + i))
        pairs = values[0].shuffled(lanes, values[1])
        terms = pairs.to(WORD) * weights.viewed(pairs.type).to(WORD)
        even, odd = (terms.shuffled(range(start, 2 * width, 2)) for start in (0, 1))
        return total + (even + odd)

    def finished(self, sums: list[Value], constants: Callable[[], list[Value]]) -> list[Value]:
        rows = zip(sums, constants(), constants(), strict=True)
        return [self._narrowed((total >> shift) + bias) for total, shift, bias in rows]

    def product(self, left: Value, right: Value) -> Value:
        return _saturated(left.to(WORD) * right.to(WORD) >> FRACTION_BITS)

    def square(self, values: Value) -> Value:
        """The upper half of an unsigned product, which needs no int32 lanes."""
        beyond = isqrt(2**FRACTION_BITS * (LARGEST + 1)) + 1
        sizes = values.at_least(0 - values).call("umin", beyond) << 8 - FRACTION_BITS // 2
        wide = values.b.do("zext", sizes, ir.VectorType(WORD, sizes.type.count))
        return (wide * wide >> 16).to(SHORT).call("umin", LARGEST)

    def absolute(self, values: Value) -> Value:
        return values.at_least(values ^ -1)

    def logarithm(self, values: Value) -> Value:
        """`binary_logarithm`, of floats."""
        bits = values.viewed(ir.VectorType(WORD, values.type.count)).at_least(2**23)
        return mended(bits >> 23 - LOG_BITS).to(FLOAT) * 2.0**-LOG_BITS

    def _narrowed(self, values: Value) -> Value:
        if self._packs:  # LLVM would spend three more shuffles on what follows.
            halves = (values.shuffled(range(start, start + 8)) for start in (0, 8))
            return values.b.builtin("x86.avx2.packssdw", ir.VectorType(SHORT, 16), *halves)
        return _saturated(values).shuffled(self._order or range(values.type.count))


def _saturated(values: Value) -> Value:
    return values.at_least(-LARGEST - 1).at_most(LARGEST).to(SHORT)
