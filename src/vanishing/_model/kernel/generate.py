"""The kernel: one function that interprets the `Code` of any circuit, a block of rows at a time.

In a batch the rows are the lanes of the vectors, so a weight costs one broadcast and a few fused
multiply-adds wherever it stands, and sparse steps run as fast as dense ones. For one row the lanes
are the values of a dense step.
"""

from collections.abc import Callable
from itertools import product

from llvmlite import ir

from vanishing._model.kernel.arithmetic import IntegerVectors, RealVectors
from vanishing._model.kernel.builder import BYTE, DOUBLE, FLOAT, SIZE, TYPES, WORD, Builder, Value
from vanishing._model.kernel.code import CACHE_LINE, GATHERED_ROWS, Flavour, Operation
from vanishing._model.steps import Activation

#: A scan takes this many values at once.
_SCANNED = 32
_READ_TO_LEVEL_2 = 0, 2, 1


class KernelWriter:
    """Its `module` has ``kernel(streams, X, n_columns, subset, n_rows, out, margin, unsure)``.

    `streams` has the addresses of a `Code`'s words, numbers and entry, and of a tape. The kernel
    answers the `n_rows` rows that `subset` lists or, if that is null, the first. Unless `unsure` is
    null, it lists there those whose lead is below `margin`. It returns their number, or -1 if an
    output is not finite or, without a `subset`, a value in `X`.
    """

    def __init__(self, flavour: Flavour, has_avx2: bool) -> None:
        self._n_lanes, self._group = flavour.layout
        #: The lanes of one vector.
        self._width = max(self._n_lanes // self._group, 1)
        is_whole = flavour.sum_type == "int32"
        self._math = math = IntegerVectors(flavour, has_avx2) if is_whole else RealVectors(flavour)
        rows, indices = TYPES[flavour.input_type.name].as_pointer(), SIZE.as_pointer()
        results = indices if flavour.is_argmax else math.output.as_pointer()
        address = BYTE.as_pointer()
        arguments = address.as_pointer(), rows, SIZE, indices, SIZE, results, DOUBLE, indices
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(SIZE, arguments), "kernel")
        self._b = b = Builder(function.append_basic_block())
        values = (Value(b, each) for each in function.args)
        streams, X, n_columns, subset, n_rows, out, margin, unsure = values
        words, numbers, entry, self._tape = (
            streams[i].viewed(kind.as_pointer())
            for i, kind in enumerate([WORD, TYPES[flavour.sum_type], BYTE, math.value])
        )
        self._faults, self._n_unsure = b.variable(b.number(0, WORD)), b.variable(b.number(0))
        #: The number of the row in each lane. Spare lanes repeat the last row.
        self._rows = b.do("alloca", SIZE, self._n_lanes)
        with b.loop(n_rows, self._n_lanes) as first:
            #: Cursors into the two streams.
            self._words, self._numbers = b.variable(words), b.variable(numbers)
            count = (n_rows - first).at_most(self._n_lanes)
            with b.loop(self._n_lanes) as lane:
                self._rows[lane] = number = first + lane.at_most(count - 1)
                with b.if_then(subset.differs(None).ir):
                    self._rows[lane] = subset[number]
            size = count * n_columns * flavour.input_type.itemsize
            self._stride = (size // self._word()).at_most(CACHE_LINE).where(subset.equals(None), 0)
            self._ahead = b.variable((X + (first + count) * n_columns).viewed(address))
            self._gather(X, n_columns, count, entry, subset.equals(None))
            self._steps()
            outputs = self._words[0]
            if not flavour.is_argmax:
                self._outputs(out, count)
            with b.if_then((unsure.differs(None) | flavour.is_argmax).ir):
                self._words[0] = outputs
                self._rank(out, count, margin, unsure)
        b.do("ret", self._n_unsure[0].where(self._faults[0].equals(0), -1))

    def _word(self) -> Value:
        return self._words.take()[0].to(SIZE)

    def _place(self) -> Value:
        return self._tape + self._word()

    def _prefetch(self) -> None:
        """A little more of the next block. Unlike a load, this is harmless beyond the last row."""
        if self._math.flavour.prefetches:
            hints = (self._b.number(each, WORD) for each in _READ_TO_LEVEL_2)
            self._b.builtin("prefetch.p0", ir.VoidType(), self._ahead.take(self._stride), *hints)

    def _check_finite(self, values: Value, count: Value) -> None:
        """Zero times a value is NaN unless the value is finite."""
        if isinstance(kind := values.type.pointee, ir.IntType):
            return
        b, whole = self._b, count - count % _SCANNED
        for width, start, length in [(_SCANNED, values, whole), (1, values + whole, count - whole)]:
            total = b.variable(b.number(0, kind).repeated(width))
            with b.loop(length, width) as index:
                total[0] = (start + index).read(width).call("fmuladd", 0, total[0])
            self._note_nan(total[0])

    def _note_nan(self, vector: Value) -> None:
        lanes = vector.differs(vector).viewed(ir.IntType(vector.type.count))
        self._faults[0] |= lanes.to(WORD)

    def _gather(self, X: Value, n_columns: Value, count: Value, entry: Value, scans: Value) -> None:
        """Put the columns in use at the start of the tape."""
        b, width = self._b, min(GATHERED_ROWS, self._n_lanes)
        columns = self._words.take(n_used := self._word())
        with b.loop(self._n_lanes, width) as lane:
            rows = [X + self._rows[lane + i] * n_columns for i in range(width)]
            with b.if_then(scans.ir):
                self._check_finite(rows[0], (count - lane).at_least(0).at_most(width) * n_columns)
            with b.loop(n_used) as used:
                self._prefetch()
                values = b.vector([row[columns[used].to(SIZE)] for row in rows])
                self._tape[used * self._n_lanes + lane] = self._math.entered(values, entry, used)

    def _steps(self) -> None:
        b, math = self._b, self._math
        functions: dict[Operation, Callable[[Value, Value], Value]] = {
            Operation.PRODUCTS: math.product,
            Operation.ABSOLUTE: lambda values, _: math.absolute(values),
        }
        if math.value == math.output:
            functions[Operation.LOGARITHM] = lambda values, _: math.logarithm(values)
            functions[Operation.MINIMUM] = lambda least, values: least.call("minimum", values)
        with b.loop(self._word()):
            operation, activation, count = self._word(), self._word(), self._word()
            for kind, size in [(Operation.SPARSE, 1), (Operation.DENSE, self._group)]:
                with b.if_then(operation.equals(kind.value).ir), b.loop(count):
                    self._sums(size, activation)
            for kind, function in functions.items():
                with b.if_then(operation.equals(kind.value).ir), b.loop(count):
                    target, *places = self._place(), self._place(), self._place()
                    with b.loop(self._n_lanes, self._width) as lane:
                        target[lane] = function(*((at + lane).read(self._width) for at in places))

    def _sums(self, size: int, activation: Value) -> None:
        """Compute a group of `size` values, with as many sums in registers as there is room for."""
        b, math, n_lanes, width = self._b, self._math, self._n_lanes, self._width
        target, n_terms = self._place(), self._word()
        starts = self._words[0], self._numbers[0]
        lanes_at_once = n_lanes if size == 1 else width
        #: For each vector of sums, its value in the group and its first lane.
        vectors = [*product(range(size if n_lanes > 1 else 1), range(0, lanes_at_once, width))]

        def constants() -> list[Value]:
            first = self._numbers.take(size)
            if n_lanes == 1:
                return [first.read(size)]
            return [first[n].repeated(width) for n, _ in vectors]

        def term(places: list[Value], part: int) -> list[Value]:
            if n_lanes == 1:
                return [place[0].repeated(size) for place in places]
            return [(place + part).read(width) for place in places]

        with b.loop(n_lanes, lanes_at_once) as lane:
            self._words[0], self._numbers[0] = starts
            sums = [*map(b.variable, constants())]
            with b.loop(n_terms):
                for _ in range(math.term_size):
                    self._prefetch()
                places = [self._place() + lane for _ in range(math.term_size)]
                terms = [term(places, part) for _, part in vectors]
                for total, weights, factors in zip(sums, constants(), terms, strict=True):
                    total[0] = math.added(total[0], weights, factors)
            values = math.finished([total[0] for total in sums], constants)
            for kind, function in zip(Activation, [None, math.square, math.absolute], strict=True):
                with b.if_then(activation.equals(kind.value).ir):
                    for value, (n, part) in zip(values, vectors, strict=True):
                        target[lane + (n * n_lanes + part)] = function(value) if function else value

    def _outputs(self, out: Value, count: Value) -> None:
        with self._b.loop(n_outputs := self._word()) as output:
            self._check_finite(values := self._place(), count.like(self._n_lanes))
            with self._b.loop(count) as lane:
                out[self._rows[lane] * n_outputs + output] = values[lane].to(self._math.output)

    def _rank(self, out: Value, count: Value, margin: Value, unsure: Value) -> None:
        """Find each row's largest output, and list the rows whose lead is too small."""
        b, width, math = self._b, self._width, self._math
        is_real = math.value == math.output
        n_outputs, places = self._word(), self._words[0]
        with b.loop(count, width) as lane:
            self._words[0] = places
            first, second, faults = (
                b.variable(b.number(each, math.value).repeated(width))
                for each in (math.lowest, math.lowest, 0)
            )
            best = b.variable(b.number(0, math.index).repeated(width))
            with b.loop(n_outputs) as output:
                values = (self._place() + lane).read(width)
                best[0] = output.to(math.index).repeated(width).where(first[0] < values, best[0])
                second[0] = values.at_most(first[0]).at_least(second[0])
                first[0] = values.at_least(first[0])
                if is_real:
                    faults[0] = values.call("fmuladd", 0, faults[0])
            if is_real:
                self._note_nan(faults[0])
            n_rows, rows = (count - lane).at_most(width), self._rows + lane
            if math.flavour.is_argmax:
                with b.loop(n_rows) as i:
                    out[rows[i]] = best.viewed(math.index.as_pointer())[i].to(SIZE)
            real = math.value if is_real else FLOAT
            goes_on = first[0].to(real) - second[0].to(real) < margin.to(real).repeated(width)
            flags = b.variable(goes_on.to(WORD)).viewed(WORD.as_pointer())
            with b.if_then(unsure.differs(None).ir), b.loop(n_rows) as i:
                # Each row is written, and only some are counted: a branch would be unpredictable.
                unsure[self._n_unsure.take(flags[i].to(SIZE))] = rows[i]
