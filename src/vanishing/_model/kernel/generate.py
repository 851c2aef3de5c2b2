"""The kernel: one function that interprets the `Code` of any circuit, a block of rows at a time.

In a batch the rows are the lanes of the vectors, so a weight costs one broadcast and a few fused
multiply-adds wherever it stands, and sparse steps run as fast as dense ones. For one row the lanes
are the values of a dense step.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
from llvmlite import ir

from vanishing._model.fusion import Activation
from vanishing._model.kernel.arithmetic import IntegerVectors, RealVectors
from vanishing._model.kernel.builder import BYTE, DOUBLE, FLOAT, SIZE, TYPES, WORD, Builder, Value
from vanishing._model.kernel.code import CACHE_LINE, GATHERED_ROWS, Flavour, Operation

#: A scan takes this many values at once.
_SCANNED = 32
_READ_TO_LEVEL_2 = 0, 2, 1


def kernel_module(flavour: Flavour, has_avx2: bool) -> ir.Module:
    """``kernel(streams, X, n_columns, subset, n_rows, out, margin, unsure)``.

    `streams` has the addresses of a `Code`'s words, numbers and entry, and of a tape. The kernel
    answers the `n_rows` rows that `subset` lists or, if that is null, the first. Unless `unsure` is
    null, it lists there those whose lead is below `margin`. It returns their number, or -1 if an
    output is not finite or, without a `subset`, a value in `X`.
    """
    return _Kernel(flavour, has_avx2).module


class _Kernel:
    """Writes the IR. `_words` and `_numbers` are cursors into the two streams."""

    def __init__(self, flavour: Flavour, has_avx2: bool) -> None:
        self._n_lanes, group = flavour.layout
        #: The lanes of one vector.
        self._width = max(self._n_lanes // group, 1)
        address, indices = BYTE.as_pointer(), SIZE.as_pointer()
        rows = TYPES[flavour.input_type].as_pointer()
        arguments = address.as_pointer(), rows, SIZE, indices, SIZE, address, DOUBLE, indices
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(SIZE, arguments), "kernel")
        streams, X, n_columns, self._subset, n_rows, out, margin, unsure = function.args
        self._b = b = Builder(function.append_basic_block())
        is_whole = flavour.sum_type.kind == "i"
        self._math = IntegerVectors(b, flavour, has_avx2) if is_whole else RealVectors(b, flavour)
        words, numbers, entry, self._tape = (
            b.bitcast(b.load(b.at(streams, i)), kind.as_pointer())
            for i, kind in enumerate([WORD, TYPES[flavour.sum_type], BYTE, self._math.value])
        )
        out = b.bitcast(out, (SIZE if flavour.is_argmax else self._math.output).as_pointer())
        self._faults, self._n_unsure = b.variable(WORD(0)), b.variable(SIZE(0))
        #: The number of the row in each lane.
        self._rows = b.alloca(SIZE, self._n_lanes)
        with b.loop(n_rows, self._n_lanes) as first:
            self._words, self._numbers = b.variable(words), b.variable(numbers)
            count = b.least(b.sub(n_rows, first), SIZE(self._n_lanes))
            self._number_rows(first, count)
            size = b.mul(b.mul(count, n_columns), SIZE(flavour.input_type.itemsize))
            stride = b.least(b.udiv(size, self._word()), SIZE(CACHE_LINE))
            self._stride = b.select(self._is_given(self._subset), SIZE(0), stride)
            block = b.bitcast(b.at(X, b.mul(first, n_columns)), address)
            self._ahead = b.variable(b.gep(block, [size]))
            self._gather(X, n_columns, count, entry)
            self._steps(group)
            outputs = b.load(self._words)
            if not flavour.is_argmax:
                self._outputs(out, count)
            with b.if_then(b.or_(self._is_given(unsure), ir.IntType(1)(flavour.is_argmax))):
                b.store(outputs, self._words)
                self._rank(out if flavour.is_argmax else None, count, margin, unsure)
        b.ret(b.select(self._is_given(b.load(self._faults)), SIZE(-1), b.load(self._n_unsure)))

    def _word(self) -> Value:
        return self._b.zext(self._b.load(self._b.take(self._words)), SIZE)

    def _place(self) -> Value:
        return self._b.at(self._tape, self._word())

    def _is_given(self, value: Value) -> Value:
        return self._b.icmp_unsigned("!=", value, value.type(None))

    def _row(self, lane: Value) -> Value:
        return self._b.load(self._b.at(self._rows, lane))

    def _prefetch(self) -> None:
        """A little more of the next block. Unlike a load, this is harmless beyond the last row."""
        if self._math.flavour.prefetches:
            b, line = self._b, self._b.load(self._ahead)
            b.builtin("prefetch.p0", ir.VoidType(), line, *map(WORD, _READ_TO_LEVEL_2))
            b.store(b.gep(line, [self._stride]), self._ahead)

    def _check_finite(self, values: Value, count: Value) -> None:
        """Zero times a value is NaN unless the value is finite."""
        if isinstance(values.type.pointee, ir.IntType):
            return
        b = self._b
        whole = b.and_(count, SIZE(-_SCANNED))
        for width, start, stop in [(_SCANNED, SIZE(0), whole), (1, whole, count)]:
            zeros = b.repeated(values.type.pointee(0), width)
            total = b.variable(zeros)
            with b.loop(b.sub(stop, start), width) as index:
                part = b.read(b.at(values, b.add(start, index)), width)
                b.store(b.intrinsic("fmuladd", part, zeros, b.load(total)), total)
            self._note_nan(b.load(total))

    def _note_nan(self, vector: Value) -> None:
        b = self._b
        lanes = b.bitcast(b.fcmp_unordered("uno", vector, vector), ir.IntType(vector.type.count))
        b.store(b.or_(b.load(self._faults), b.zext(lanes, WORD)), self._faults)

    def _number_rows(self, first: Value, count: Value) -> None:
        """Spare lanes repeat the last row."""
        b = self._b
        with b.loop(SIZE(self._n_lanes)) as lane:
            number = b.add(first, b.least(lane, b.sub(count, SIZE(1))))
            b.store(number, b.at(self._rows, lane))
            with b.if_then(self._is_given(self._subset)):
                b.store(b.load(b.at(self._subset, number)), b.at(self._rows, lane))

    def _gather(self, X: Value, n_columns: Value, count: Value, entry: Value) -> None:
        """Put the columns in use at the start of the tape."""
        b, width = self._b, min(GATHERED_ROWS, self._n_lanes)
        n_used = self._word()
        columns = b.take(self._words, n_used)
        with b.loop(SIZE(self._n_lanes), width) as lane:
            numbers = [self._row(b.add(lane, SIZE(i))) for i in range(width)]
            rows = [b.at(X, b.mul(number, n_columns)) for number in numbers]
            with b.if_then(b.not_(self._is_given(self._subset))):
                n_distinct = b.clipped(b.sub(count, lane), SIZE(0), SIZE(width))
                self._check_finite(rows[0], b.mul(n_distinct, n_columns))
            with b.loop(n_used) as used:
                self._prefetch()
                column = b.zext(b.load(b.at(columns, used)), SIZE)
                values = b.vector([b.load(b.at(row, column)) for row in rows])
                target = b.at(self._tape, b.add(b.mul(used, SIZE(self._n_lanes)), lane))
                b.write(self._math.entered(values, entry, used), target)

    def _steps(self, group: int) -> None:
        b, n_lanes = self._b, self._n_lanes
        fetch, end = b.append_basic_block(), b.append_basic_block()
        b.branch(fetch)
        b.position_at_end(fetch)
        switch = b.switch(self._word(), end)
        for operation in list(Operation)[1:]:
            if operation >= Operation.MINIMUM and isinstance(self._math, IntegerVectors):
                break
            switch.add_case(operation.value, case := b.append_basic_block())
            b.position_at_end(case)
            targets, count = b.variable(self._place()), self._word()
            if operation in (Operation.SPARSE, Operation.DENSE):
                size, activation = group if operation is Operation.DENSE else 1, self._word()
                with b.loop(count):
                    self._sums(b.take(targets, size * n_lanes), size, activation)
            elif operation is Operation.MINIMUM:
                self._minimum(b.load(targets), count)
            else:
                with b.loop(count):
                    self._elementwise(operation, b.take(targets, n_lanes))
            b.branch(fetch)
        b.position_at_end(end)

    def _elementwise(self, operation: Operation, target: Value) -> None:
        b = self._b
        functions: dict[Operation, Callable[..., Value]] = {
            Operation.PRODUCTS: self._math.product,
            Operation.ABSOLUTE: self._math.absolute,
            Operation.LOGARITHM: self._math.logarithm,
        }
        places = [self._place() for _ in range(2 if operation is Operation.PRODUCTS else 1)]
        with b.loop(SIZE(self._n_lanes), self._width) as lane:
            values = [b.read(b.at(place, lane), self._width) for place in places]
            b.write(functions[operation](*values), b.at(target, lane))

    def _minimum(self, target: Value, count: Value) -> None:
        b, places = self._b, self._b.load(self._words)
        with b.loop(SIZE(self._n_lanes), self._width) as lane:
            b.store(places, self._words)
            least = b.variable(b.repeated(self._math.value(np.inf), self._width))
            with b.loop(count):
                values = b.read(b.at(self._place(), lane), self._width)
                b.store(b.intrinsic("minimum", values, b.load(least)), least)
            b.write(b.load(least), b.at(target, lane))

    def _sums(self, target: Value, size: int, activation: Value) -> None:
        """Compute a group of `size` values, with as many sums in registers as there is room for."""
        b, math, n_lanes, width = self._b, self._math, self._n_lanes, self._width
        n_terms = self._word()
        starts = b.load(self._words), b.load(self._numbers)
        lanes_at_once = n_lanes if size == 1 else width
        parts = range(0, lanes_at_once, width)

        def constants() -> list[Value]:
            first = b.take(self._numbers, size)
            if n_lanes == 1:
                return [b.read(first, size)]
            return [b.repeated(b.load(b.at(first, i)), width) for i in range(size)]

        def terms(lane: Value) -> list[list[Value]]:
            places = [b.at(self._place(), lane) for _ in range(math.term_size)]
            if n_lanes == 1:
                return [[b.repeated(b.load(place), size) for place in places]]
            return [[b.read(b.at(place, part), width) for place in places] for part in parts]

        with b.loop(SIZE(n_lanes), lanes_at_once) as lane:
            b.store(starts[0], self._words)
            b.store(starts[1], self._numbers)
            n_vectors, n_values = (1, size) if n_lanes == 1 else (size, width)
            zeros = [b.repeated(WORD(0), n_values)] * n_vectors
            sums = [b.variable(each) for each in math.first_sums(constants, zeros) for _ in parts]
            with b.loop(n_terms):
                for _ in range(math.term_size):
                    self._prefetch()
                pairs = product(constants(), terms(lane))
                for total, (weights, term) in zip(sums, pairs, strict=True):
                    b.store(math.added(b.load(total), weights, term), total)
            finished, owners = math.finisher(constants), [*product(range(n_vectors), parts)]
            values = [
                finished(b.load(total), n) for total, (n, _) in zip(sums, owners, strict=True)
            ]
            for kind in Activation:
                with b.if_then(b.icmp_signed("==", activation, SIZE(kind.value))):
                    for value, (n, part) in zip(values, owners, strict=True):
                        place = b.at(b.at(target, n * n_lanes + part), lane)
                        b.write(self._activated(value, kind), place)

    def _activated(self, values: Value, activation: Activation) -> Value:
        if activation is Activation.SQUARE:
            return self._math.square(values)
        return self._math.absolute(values) if activation else values

    def _outputs(self, out: Value, count: Value) -> None:
        b = self._b
        n_outputs = self._word()
        with b.loop(n_outputs) as output:
            values = self._place()
            self._check_finite(values, SIZE(self._n_lanes))
            with b.loop(count) as lane:
                value = b.converted(b.read(b.at(values, lane), 1), self._math.output)
                b.write(value, b.at(out, b.add(b.mul(self._row(lane), n_outputs), output)))

    def _rank(self, out: Value | None, count: Value, margin: Value, unsure: Value) -> None:
        """Write each row's largest output to `out`, and list the rows whose lead is too small."""
        b, width, math = self._b, self._width, self._math
        is_real = math.value == math.output
        n_outputs = self._word()
        places, zeros = b.load(self._words), b.repeated(math.value(0), width)
        with b.loop(count, width) as lane:
            b.store(places, self._words)
            first, second = (b.variable(b.repeated(math.lowest, width)) for _ in range(2))
            best, faults = b.variable(b.repeated(math.index(0), width)), b.variable(zeros)
            with b.loop(n_outputs) as output:
                values = b.read(b.at(self._place(), lane), width)
                largest, number = b.load(first), b.repeated(b.trunc(output, math.index), width)
                b.store(b.select(b.is_less(largest, values), number, b.load(best)), best)
                b.store(b.greatest(b.least(values, largest), b.load(second)), second)
                b.store(b.greatest(values, largest), first)
                if is_real:
                    b.store(b.intrinsic("fmuladd", values, zeros, b.load(faults)), faults)
            if is_real:
                self._note_nan(b.load(faults))
            n_rows = b.least(b.sub(count, lane), SIZE(width))
            if out is not None:
                with b.loop(n_rows) as i:
                    winner = b.load(b.at(b.bitcast(best, math.index.as_pointer()), i))
                    b.store(b.zext(winner, SIZE), b.at(out, self._row(b.add(lane, i))))
            vectors = b.load(first), b.load(second), b.repeated(margin, width)
            *top, margins = (
                b.converted(each, math.value if is_real else FLOAT) for each in vectors
            )
            goes_on = b.is_less(b.fsub(*top), margins)
            flags = b.variable(b.zext(goes_on, ir.VectorType(WORD, width)))
            with b.if_then(self._is_given(unsure)), b.loop(n_rows) as i:
                # Each row is written, and only some are counted: a branch would be unpredictable.
                end = b.load(self._n_unsure)
                b.store(self._row(b.add(lane, i)), b.at(unsure, end))
                flag = b.load(b.at(b.bitcast(flags, WORD.as_pointer()), i))
                b.store(b.add(end, b.zext(flag, SIZE)), self._n_unsure)
