"""What the kernel does to vectors of values, in floating point and in integers."""

from collections.abc import Callable, Sequence
from math import isqrt

import numpy as np
from llvmlite import ir

from vanishing._model.fixed_point import FRACTION_BITS, LARGEST
from vanishing._model.kernel.builder import DOUBLE, FLOAT, SHORT, SIZE, TYPES, WORD, Builder, Value
from vanishing._model.kernel.code import Flavour
from vanishing._model.quantizer import BEND, LOG_BITS, TILT
from vanishing._model.steps import LEAST_LOGGED

#: x86 interleaves and packs within each half of a register. With its 16 sums in this order, neither
#: takes a further shuffle. The order is its own inverse.
_BY_HALVES = np.arange(16).reshape(2, 2, 4).swapaxes(0, 1).ravel().tolist()
#: Beyond this a column is clipped whatever its offset, and within it int32 holds the difference.
_FAR = 2.0**30

#: Reads the next constant of each sum from `Code.numbers`.
Constants = Callable[[], list[Value]]


class RealVectors:
    """A sum starts as its bias, and each term has one value."""

    term_size = 1

    def __init__(self, b: Builder, flavour: Flavour) -> None:
        self.b, self.flavour = b, flavour
        #: The types of the values on the tape, and of the kernel's outputs.
        self.value = self.output = TYPES[flavour.sum_type]
        #: The least value, and a type for the number of an output that fills as many registers.
        self.lowest, self.index = self.value(-np.inf), WORD

    def entered(self, values: Value, entry: Value, used: Value) -> Value:
        """The values of the `used`-th column, as they go on the tape."""
        b = self.b
        if self.flavour.has_entry:
            center, limit, logged = self._entry(entry, used, [DOUBLE] * 3, values.type.count)
            values = self._logged_if(logged, b.converted(values, DOUBLE))
            values = b.clipped(b.fsub(values, center), b.fneg(limit), limit)
        return b.converted(values, self.value)

    def first_sums(self, constants: Constants, zeros: list[Value]) -> list[Value]:
        return constants()

    def added(self, total: Value, weights: Value, values: Sequence[Value]) -> Value:
        return self.b.intrinsic("fmuladd", weights, *values, total)

    def finisher(self, constants: Constants) -> Callable[[Value, int], Value]:
        """What turns a sum of the n-th value of its group into that value."""
        return lambda total, _: total

    def product(self, left: Value, right: Value) -> Value:
        return self.b.fmul(left, right)

    def square(self, values: Value) -> Value:
        return self.b.fmul(values, values)

    def absolute(self, values: Value) -> Value:
        return self.b.intrinsic("fabs", values)

    def logarithm(self, values: Value) -> Value:
        least = self.b.repeated(values.type.element(LEAST_LOGGED), values.type.count)
        return self.b.intrinsic("log", self.b.intrinsic("maximum", values, least))

    def _logged_if(self, flags: Value, values: Value) -> Value:
        if not self.flavour.has_logarithms:
            return values
        b, flag = self.b, self.b.extract_element(flags, WORD(0))
        result = b.variable(values)
        with b.if_then(b.is_less(flag.type(0), flag)):
            b.store(self.logarithm(values), result)
        return b.load(result)

    def _entry(self, entry: Value, used: Value, kinds: list[Value], width: int) -> list[Value]:
        b = self.b
        first = b.at(b.bitcast(entry, kinds[0].as_pointer()), b.mul(used, SIZE(len(kinds))))
        places = (b.bitcast(b.at(first, i), kind.as_pointer()) for i, kind in enumerate(kinds))
        return [b.repeated(b.load(place), width) for place in places]


class IntegerVectors(RealVectors):
    """As in `fixed_point`. A term has two values, since processors multiply int16 in pairs."""

    term_size = 2

    def __init__(self, b: Builder, flavour: Flavour, has_avx2: bool) -> None:
        super().__init__(b, flavour)
        self._packs = has_avx2 and flavour.layout.n_rows > 1
        self.value, self.output = SHORT, DOUBLE
        self.lowest, self.index = SHORT(-LARGEST - 1), SHORT

    def entered(self, values: Value, entry: Value, used: Value) -> Value:
        b, width = self.b, values.type.count
        scale, offset, low, high, logged = self._entry(entry, used, [FLOAT, *[WORD] * 4], width)
        values = self._logged_if(logged, b.converted(values, FLOAT))
        far = (b.repeated(FLOAT(each), width) for each in (-_FAR, _FAR))
        values = b.clipped(b.fmul(values, scale), *far)
        whole = b.sub(b.fptosi(values, offset.type), offset)
        return self._saturated(b.clipped(whole, low, high))

    def first_sums(self, constants: Constants, zeros: list[Value]) -> list[Value]:
        return zeros

    def added(self, total: Value, weights: Value, values: Sequence[Value]) -> Value:
        """LLVM knows this pattern as one instruction, such as x86's pmaddwd."""
        b, width = self.b, total.type.count
        pairs = b.shuffled([k for i in self._order(width) for k in (i, width + i)], *values)
        terms = b.mul(
            *(b.converted(each, WORD) for each in (pairs, b.bitcast(weights, pairs.type)))
        )
        even, odd = (b.shuffled(range(start, 2 * width, 2), terms) for start in (0, 1))
        return b.add(total, b.add(even, odd))

    def finisher(self, constants: Constants) -> Callable[[Value, int], Value]:
        b, shifts, biases = self.b, constants(), constants()

        def finished(total: Value, n: int) -> Value:
            values = b.add(b.ashr(total, shifts[n]), biases[n])
            if self._packs:  # LLVM would spend three more shuffles on what follows.
                halves = (b.shuffled(range(start, start + 8), values) for start in (0, 8))
                return b.builtin("x86.avx2.packssdw", ir.VectorType(SHORT, 16), *halves)
            return b.shuffled(self._order(values.type.count), self._saturated(values))

        return finished

    def product(self, left: Value, right: Value) -> Value:
        b, bits = self.b, self.b.repeated(WORD(FRACTION_BITS), left.type.count)
        return self._saturated(
            b.ashr(b.mul(b.converted(left, WORD), b.converted(right, WORD)), bits)
        )

    def square(self, values: Value) -> Value:
        """The upper half of an unsigned product, which needs no int32 lanes."""
        b, width = self.b, values.type.count
        beyond = isqrt(2**FRACTION_BITS * (LARGEST + 1)) + 1
        sizes = b.greatest(values, b.neg(values))
        sizes = b.intrinsic("umin", sizes, b.repeated(SHORT(beyond), width))
        scaled = b.shl(sizes, b.repeated(SHORT(8 - FRACTION_BITS // 2), width))
        scaled = b.zext(scaled, ir.VectorType(WORD, width))
        upper = b.converted(b.lshr(b.mul(scaled, scaled), b.repeated(WORD(16), width)), SHORT)
        return b.intrinsic("umin", upper, b.repeated(SHORT(LARGEST), width))

    def absolute(self, values: Value) -> Value:
        return self.b.greatest(values, self.b.not_(values))

    def logarithm(self, values: Value) -> Value:
        """`binary_logarithm`, of floats."""
        b, width = self.b, values.type.count
        numbers = 2**23, 23 - LOG_BITS, LOG_BITS, 2**LOG_BITS, BEND, TILT
        least, dropped, point, one, bend, tilt = (b.repeated(WORD(n), width) for n in numbers)
        straight = b.lshr(b.greatest(b.bitcast(values, least.type), least), dropped)
        m = b.urem(straight, one)
        arch = b.lshr(b.mul(m, b.sub(one, m)), point)
        height = b.sub(bend, b.lshr(b.mul(tilt, m), point))
        whole = b.add(straight, b.lshr(b.mul(arch, height), point))
        return b.fdiv(b.converted(whole, FLOAT), b.converted(one, FLOAT))

    def _saturated(self, values: Value) -> Value:
        bounds = (self.b.repeated(WORD(n), values.type.count) for n in (-LARGEST - 1, LARGEST))
        return self.b.converted(self.b.clipped(values, *bounds), SHORT)

    def _order(self, width: int) -> Sequence[int]:
        return _BY_HALVES if self.flavour.layout.n_rows > 1 else range(width)
