"""Run circuits on a compiled kernel, where the ``fast`` extra is installed.

`vanishing._model.evaluate` is the reference. It is also the fallback: without the extra, and for
any rows among which the kernel meets a value that is not finite. Fits use the reference alone, so
a model does not depend on what is installed.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from weakref import WeakKeyDictionary

import numpy as np

from vanishing._blocks import dense, slices
from vanishing._model import evaluate as reference
from vanishing._model.circuit import Circuit
from vanishing._model.kernel.code import ONE_ROW, Code, Layout
from vanishing._model.threads import share_out
from vanishing._typing import Array, Floats, Indices, Matrix

#: About so many operations are one thread's task, which is long beside a call from Python.
_TASK_OPS = 2**25
#: What reading or writing a value costs, in operations.
_TRAFFIC_OPS = 32
#: Fewer rows than this are run one by one, rather than in a block of mostly idle lanes.
_FEW_ROWS = 8
#: What NumPy computes while the kernel is imported and compiled.
_START_UP_OPS = 1.5e10
_CACHE_LINE = 64


@cache
def is_installed() -> bool:
    return find_spec("llvmlite") is not None


def pays(circuit: Circuit, n_rows: float) -> bool:
    """Whether so many rows would gain more from the kernel than it takes to compile."""
    by_reference = sum(each.size for each in circuit.matrices) + _TRAFFIC_OPS * circuit.size
    return n_rows * (by_reference - circuit.n_ops) > _START_UP_OPS


def evaluate(circuit: Circuit, X: Matrix, finish: Callable[[Floats], Array] | None = None) -> Array:
    """What the reference's `evaluate` gives, up to rounding."""
    if not is_installed():
        return reference.evaluate(circuit, X, finish)

    def of_block(block: Matrix) -> Array:
        values = np.empty((block.shape[0], circuit.n_outputs), circuit.dtype)
        if not _run(circuit, block, values):
            values = reference.evaluate(circuit, block)
        return values if finish is None else finish(values)

    return _by_block(circuit, X, of_block)


def argmax(circuit: Circuit, X: Matrix) -> Indices:
    """The number of each row's largest output."""

    def by_reference(rows: Matrix) -> Indices:
        return reference.evaluate(circuit, rows, lambda values: values.argmax(axis=1))

    def of_block(block: Matrix) -> Indices:
        best = np.empty(block.shape[0], np.int64)
        return best if _run(circuit, block, best) else by_reference(block)

    return _by_block(circuit, X, of_block) if is_installed() else by_reference(X)


def _by_block(circuit: Circuit, X: Matrix, of_block: Callable[[Matrix], Array]) -> Array:
    reference.require_columns(circuit, X)
    if (n_rows := X.shape[0]) < _FEW_ROWS:
        return of_block(X)
    row_ops = circuit.n_ops + _TRAFFIC_OPS * (circuit.n_columns + circuit.n_outputs)
    lanes = Layout.for_batches(circuit.dtype).n_rows
    step = lanes * max(_TASK_OPS // row_ops // lanes, 1)
    if n_rows <= step:
        return of_block(X)
    example = of_block(X[:_FEW_ROWS])  # This also compiles the kernel before the threads need it.
    result = np.empty((n_rows, *example.shape[1:]), example.dtype)

    def work(part: slice) -> None:
        result[part] = of_block(X[part])

    share_out(slices(n_rows, step), lambda: work)
    return result


class _Bound:
    """A circuit's code, with the kernel that runs it."""

    def __init__(
        self, circuit: Circuit, input_type: np.dtype[np.floating], is_few: bool, is_argmax: bool
    ) -> None:
        from vanishing._model.kernel.generate import Variant, compiled

        layout = ONE_ROW if is_few else Layout.for_batches(circuit.dtype)
        self._code = code = Code.of(circuit, layout)
        variant = Variant(circuit.dtype, input_type, layout, len(code.entry) > 0, is_argmax)
        self._kernel = compiled(variant)
        self._streams = [array.ctypes.data for array in (code.words, code.numbers, code.entry)]
        #: Tapes that no thread is using, each with its first address on a cache line.
        self._tapes: list[tuple[Array, int]] = []

    def __call__(self, X: Floats, out: Array) -> bool:
        try:
            tape = self._tapes.pop()
        except IndexError:
            memory = np.zeros(self._code.tape_size + _CACHE_LINE, self._code.numbers.dtype)
            tape = memory, memory.ctypes.data + -memory.ctypes.data % _CACHE_LINE
        faults = self._kernel(*self._streams, tape[1], _address(X), *X.shape, _address(out))
        self._tapes.append(tape)
        return not faults


def _address(array: Array) -> int:
    """`array.ctypes` is as slow as predicting a row. The quick way needs a writable buffer."""
    if array.flags.writeable and array.size:
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    return array.ctypes.data


# Kept beside the circuits and not in them, so that a model can still be pickled.
_bound: WeakKeyDictionary[Circuit, dict[tuple[object, ...], _Bound]] = WeakKeyDictionary()


def _run(circuit: Circuit, X: Matrix, out: Array) -> bool:
    """Fill `out`, and tell whether all was finite. `X` is known to have the circuit's columns."""
    is_single = X.dtype == np.float32 or X.dtype.itemsize <= 2
    X = np.ascontiguousarray(dense(X), np.float32 if is_single else np.float64)
    key = X.dtype, len(X) < _FEW_ROWS, out.ndim == 1
    variants = _bound.setdefault(circuit, {})
    if key not in variants:
        variants[key] = _Bound(circuit, *key)
    return variants[key](X, out)
