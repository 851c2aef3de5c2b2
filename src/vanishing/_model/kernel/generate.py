"""The kernel: one function that interprets the `Code` of any circuit, a block of rows at a time.

In a batch the rows are the lanes of the vectors, so a weight costs one broadcast and a few fused
multiply-adds wherever it stands, and sparse steps run as fast as dense ones. For one row the lanes
are the values of a dense step.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir

from vanishing._model.kernel.builder import REALS, SIZE, WORD, Builder, Value
from vanishing._model.kernel.code import Activation, Layout, Operation
from vanishing._model.steps import LEAST_LOGGED

#: Columns are gathered from this many rows at once. More would evict each other from the cache.
_GATHERED_ROWS = 8
#: A scan takes this many values at once.
_SCANNED = 32


class Variant(NamedTuple):
    """What a kernel is specialised for. Nothing here depends on a circuit's size or weights."""

    real: np.dtype[np.floating]
    input_type: np.dtype[np.floating]
    layout: Layout
    is_centred: bool
    #: Whether to write the index of each row's largest output, rather than the outputs.
    is_argmax: bool


@cache
def compiled(variant: Variant) -> Callable[..., int]:
    """``kernel(words, numbers, entry, tape, X, n_rows, n_columns, out)`` for this processor.

    It returns 0 if every value in `X` and every output is finite, and releases the GIL.
    """
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(),
        features=binding.get_host_cpu_features().flatten(),
        jit=True,
    )
    module = binding.parse_assembly(str(_Kernel(variant).module), binding.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_unrolling = False  # They would only take time.
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    engine = binding.create_mcjit_compiler(module, machine)
    pointer, size = ctypes.c_void_p, ctypes.c_int64
    signature = ctypes.CFUNCTYPE(ctypes.c_int32, *[pointer] * 5, size, size, pointer)
    function: Any = signature(engine.get_function_address("kernel"))
    function.engine = engine  # It owns the machine code.
    return function


class _Kernel:
    """Writes the IR. `_words` and `_numbers` are cursors into the two streams."""

    def __init__(self, variant: Variant) -> None:
        self._variant, self._real = variant, REALS[variant.real]
        self._n_lanes, group = variant.layout
        #: The lanes of one vector.
        self._width = max(self._n_lanes // group, 1)
        out_type = SIZE if variant.is_argmax else self._real
        arrays = [WORD, self._real, ir.DoubleType(), self._real, REALS[variant.input_type]]
        arguments = [*(kind.as_pointer() for kind in arrays), SIZE, SIZE, out_type.as_pointer()]
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(WORD, arguments), "kernel")
        words, numbers, entry, self._tape, X, n_rows, n_columns, out = function.args
        self._b = b = Builder(function.append_basic_block())
        self._faults = b.variable(WORD(0))
        with b.loop(n_rows, self._n_lanes) as first:
            self._words, self._numbers = b.variable(words), b.variable(numbers)
            count = self._least(b.sub(n_rows, first), SIZE(self._n_lanes))
            block = b.at(X, b.mul(first, n_columns))
            self._check_finite(block, b.mul(count, n_columns))
            self._gather(block, count, n_columns, entry)
            self._steps(group)
            (self._argmax if variant.is_argmax else self._outputs)(out, first, count)
        b.ret(b.load(self._faults))

    def _word(self) -> Value:
        return self._b.zext(self._b.load(self._b.take(self._words)), SIZE)

    def _place(self) -> Value:
        return self._b.at(self._tape, self._word())

    def _least(self, left: Value, right: Value) -> Value:
        return self._b.select(self._b.icmp_signed("<", left, right), left, right)

    def _check_finite(self, values: Value, count: Value) -> None:
        """Zero times a value is NaN unless the value is finite."""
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

    def _gather(self, block: Value, count: Value, n_columns: Value, entry: Value) -> None:
        """Put the columns in use at the start of the tape. Spare lanes repeat the last row."""
        b, width = self._b, min(_GATHERED_ROWS, self._n_lanes)
        n_used, last = self._word(), b.sub(count, SIZE(1))
        columns = b.load(self._words)
        b.store(b.at(columns, n_used), self._words)
        with b.loop(SIZE(self._n_lanes), width) as lane:
            numbers = (self._least(b.add(lane, SIZE(i)), last) for i in range(width))
            rows = [b.at(block, b.mul(number, n_columns)) for number in numbers]
            with b.loop(n_used) as used:
                column = b.zext(b.load(b.at(columns, used)), SIZE)
                values = b.vector([b.load(b.at(row, column)) for row in rows])
                if self._variant.is_centred:
                    values = self._centred(values, b.at(entry, b.mul(used, SIZE(2))))
                target = b.at(self._tape, b.add(b.mul(used, SIZE(self._n_lanes)), lane))
                b.write(b.converted(values, self._real), target)

    def _centred(self, values: Value, entry: Value) -> Value:
        b = self._b
        center, limit = (b.repeated(b.load(b.at(entry, i)), values.type.count) for i in (0, 1))
        values = b.fsub(b.converted(values, ir.DoubleType()), center)
        values = b.select(b.fcmp_ordered("<", values, b.fneg(limit)), b.fneg(limit), values)
        return b.select(b.fcmp_ordered(">", values, limit), limit, values)

    def _steps(self, group: int) -> None:
        b, n_lanes = self._b, self._n_lanes
        fetch, end = b.append_basic_block(), b.append_basic_block()
        b.branch(fetch)
        b.position_at_end(fetch)
        switch = b.switch(self._word(), end)
        for operation in list(Operation)[1:]:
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
        places = [self._place() for _ in range(2 if operation is Operation.PRODUCTS else 1)]
        with b.loop(SIZE(self._n_lanes), self._width) as lane:
            values = [b.read(b.at(place, lane), self._width) for place in places]
            if operation is Operation.LOGARITHM:
                least = b.repeated(self._real(LEAST_LOGGED), self._width)
                result = b.intrinsic("log", b.intrinsic("maximum", *values, least))
            else:
                result = b.fmul(*values) if len(values) == 2 else b.intrinsic("fabs", *values)
            b.write(result, b.at(target, lane))

    def _minimum(self, target: Value, count: Value) -> None:
        b, places = self._b, self._b.load(self._words)
        with b.loop(SIZE(self._n_lanes), self._width) as lane:
            b.store(places, self._words)
            least = b.variable(b.repeated(self._real(np.inf), self._width))
            with b.loop(count):
                values = b.read(b.at(self._place(), lane), self._width)
                b.store(b.intrinsic("minimum", values, b.load(least)), least)
            b.write(b.load(least), b.at(target, lane))

    def _sums(self, target: Value, size: int, activation: Value) -> None:
        """Compute a group of `size` values, with as many sums in registers as there is room for."""
        b, n_lanes, width = self._b, self._n_lanes, self._width
        n_terms = self._word()
        starts = b.load(self._words), b.load(self._numbers)
        lanes_at_once = n_lanes if size == 1 else width
        parts = range(0, lanes_at_once, width)

        def constants() -> list[Value]:
            first = b.take(self._numbers, size)
            if n_lanes == 1:
                return [b.read(first, size)]
            return [b.repeated(b.load(b.at(first, i)), width) for i in range(size)]

        def terms(place: Value) -> list[Value]:
            if n_lanes == 1:
                return [b.repeated(b.load(place), size)]
            return [b.read(b.at(place, part), width) for part in parts]

        with b.loop(SIZE(n_lanes), lanes_at_once) as lane:
            b.store(starts[0], self._words)
            b.store(starts[1], self._numbers)
            sums = [b.variable(bias) for bias in constants() for _ in parts]
            with b.loop(n_terms):
                pairs = product(constants(), terms(b.at(self._place(), lane)))
                for total, (weights, term) in zip(sums, pairs, strict=True):
                    b.store(b.intrinsic("fmuladd", weights, term, b.load(total)), total)
            with b.if_then(b.icmp_signed("==", activation, SIZE(Activation.SQUARE.value))):
                for total in sums:
                    b.store(b.fmul(b.load(total), b.load(total)), total)
            with b.if_then(b.icmp_signed("==", activation, SIZE(Activation.ABSOLUTE.value))):
                for total in sums:
                    b.store(b.intrinsic("fabs", b.load(total)), total)
            for total, (value, part) in zip(sums, product(range(size), parts), strict=False):
                b.write(b.load(total), b.at(b.at(target, value * n_lanes + part), lane))

    def _outputs(self, out: Value, first: Value, count: Value) -> None:
        b = self._b
        n_outputs = self._word()
        with b.loop(n_outputs) as output:
            values = self._place()
            self._check_finite(values, SIZE(self._n_lanes))
            with b.loop(count) as lane:
                index = b.add(b.mul(b.add(first, lane), n_outputs), output)
                b.store(b.load(b.at(values, lane)), b.at(out, index))

    def _argmax(self, out: Value, first: Value, count: Value) -> None:
        b, width = self._b, self._width
        n_outputs = self._word()
        places, zeros = b.load(self._words), b.repeated(self._real(0), width)
        with b.loop(count, width) as lane:
            b.store(places, self._words)
            largest = b.variable(b.repeated(self._real(-np.inf), width))
            best, faults = b.variable(b.repeated(WORD(0), width)), b.variable(zeros)
            with b.loop(n_outputs) as output:
                values = b.read(b.at(self._place(), lane), width)
                wins = b.fcmp_ordered(">", values, b.load(largest))
                b.store(b.select(wins, values, b.load(largest)), largest)
                b.store(
                    b.select(wins, b.repeated(b.trunc(output, WORD), width), b.load(best)), best
                )
                b.store(b.intrinsic("fmuladd", values, zeros, b.load(faults)), faults)
            self._note_nan(b.load(faults))
            winners = b.bitcast(best, WORD.as_pointer())
            with b.loop(self._least(b.sub(count, lane), SIZE(width))) as i:
                row = b.add(b.add(first, lane), i)
                b.store(b.zext(b.load(b.at(winners, i)), SIZE), b.at(out, row))
