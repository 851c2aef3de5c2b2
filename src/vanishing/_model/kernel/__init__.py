"""Run circuits on a compiled kernel, where the ``fast`` extra is installed.

NumPy is the reference. It is also the fallback: where the kernel cannot run, and for any rows among
which the kernel meets a value that is not finite. Fits use the reference alone, so a model does not
depend on what is installed.
"""

import ctypes
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from math import ceil
from weakref import WeakKeyDictionary

import numpy as np

from vanishing._blocks import dense, slices
from vanishing._errors import warn
from vanishing._model import fixed_point
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import require_columns
from vanishing._model.kernel.code import CACHE_LINE, INPUT_TYPES, ONE_ROW, Code, Flavour, Layout
from vanishing._model.quantizer import Quantizer
from vanishing._model.threads import share_out
from vanishing._model.tree import Subset, Tree, pieces_of, run
from vanishing._typing import Array, Floats, Indices, Matrix

#: About so many operations are one thread's task, which is long beside a call from Python.
_TASK_OPS = 2**25
#: What reading or writing a value costs, in operations.
_TRAFFIC_OPS = 32
#: Fewer rows than this are run one by one, rather than in a block of mostly idle lanes.
_FEW_ROWS = 8
#: What NumPy computes while the kernel is imported and compiled.
_START_UP_OPS = 1.5e10
#: Rows of so many bytes take long to come from memory, beside the work on them.
_WIDE_BYTES = 256
_NO_ROWS = np.zeros(0, np.int64)


def pays(circuit: Circuit, n_rows: float) -> bool:
    """Whether so many rows would gain more from the kernel than it takes to compile."""
    by_reference = sum(each.size for each in circuit.matrices) + _TRAFFIC_OPS * circuit.size
    return n_rows * (by_reference - circuit.n_ops) > _START_UP_OPS


def by_numpy(
    circuit: Circuit | Tree,
    X: Matrix,
    finish: Callable[[Floats], Array] | None = None,
    quantizer: Quantizer | None = None,
) -> Array:
    """The reference. A `quantizer` comes before a circuit in integer arithmetic."""
    if quantizer is None:
        return run(circuit, X, finish)
    return fixed_point.run(circuit, quantizer, X, finish)


def evaluate(
    circuit: Circuit | Tree,
    X: Matrix,
    finish: Callable[[Floats], Array] | None = None,
    quantizer: Quantizer | None = None,
) -> Array:
    """What `by_numpy` gives: the same integers, or the same floats up to rounding."""
    if not _compiler.is_usable:
        return by_numpy(circuit, X, finish, quantizer)

    def of_block(block: Matrix) -> Array:
        values = np.empty((block.shape[0], circuit.n_outputs), circuit.dtype)
        if not _fill(values, circuit, block, quantizer):
            values = by_numpy(circuit, block, None, quantizer)
        return values if finish is None else finish(values)

    return _by_block(circuit, X, of_block)


def argmax(circuit: Circuit | Tree, X: Matrix, quantizer: Quantizer | None = None) -> Indices:
    """The number of each row's largest output."""

    def by_reference(rows: Matrix) -> Indices:
        return by_numpy(circuit, rows, lambda values: values.argmax(axis=1), quantizer)

    def of_block(block: Matrix) -> Indices:
        best = np.empty(block.shape[0], np.int64)
        return best if _fill(best, circuit, block, quantizer) else by_reference(block)

    return _by_block(circuit, X, of_block) if _compiler.is_usable else by_reference(X)


def _by_block(circuit: Circuit | Tree, X: Matrix, of_block: Callable[[Matrix], Array]) -> Array:
    require_columns(circuit, X)
    if (n_rows := X.shape[0]) < _FEW_ROWS:
        return of_block(X)
    n_words = circuit.n_columns * min(X.dtype.itemsize, 4) // 4 + circuit.n_outputs
    row_ops = pieces_of(circuit)[0].n_ops + _TRAFFIC_OPS * n_words
    if isinstance(circuit, Tree):  # Each piece that rows are routed to should get many.
        row_ops //= 1 + circuit.n_tests // 8
    lanes = Layout.for_batches(np.dtype(np.float32)).n_rows
    if n_rows <= lanes or n_rows * row_ops <= _TASK_OPS:
        return of_block(X)
    n_tasks = 2 * ceil(n_rows * row_ops / _TASK_OPS / 2)  # An odd one would leave a core idle.
    step = lanes * ceil(n_rows / n_tasks / lanes)
    example = of_block(X[:_FEW_ROWS])  # This also compiles the kernel before the threads need it.
    result = np.empty((n_rows, *example.shape[1:]), example.dtype)

    def work(part: slice) -> None:
        result[part] = of_block(X[part])

    share_out(slices(n_rows, step), lambda: work)
    return result


class _FaultError(Exception):
    """The kernel met a value that is not finite, or could not be compiled."""


def _fill(out: Array, circuit: Circuit | Tree, X: Matrix, quantizer: Quantizer | None) -> bool:
    """Write the outputs, or each row's largest. False if NumPy must do it."""
    dtype = X.dtype if X.dtype in INPUT_TYPES else np.float32 if X.dtype.itemsize <= 2 else float
    rows = np.ascontiguousarray(X if type(X) is np.ndarray else dense(X), dtype)
    try:
        if isinstance(circuit, Circuit):
            _answer(out, rows, quantizer, circuit)
        else:
            circuit.walk(partial(_values, rows, quantizer), partial(_answer, out, rows, quantizer))
    except _FaultError:
        return False
    return True


def _values(X: Array, quantizer: Quantizer | None, circuit: Circuit) -> Floats:
    _answer(values := np.empty((len(X), circuit.n_outputs), circuit.dtype), X, quantizer, circuit)
    return values


def _answer(
    out: Array,
    X: Array,
    quantizer: Quantizer | None,
    circuit: Circuit,
    subset: Subset = None,
    margin: float = 0.0,
) -> Indices:
    key = X.dtype, len(X if subset is None else subset) < _FEW_ROWS, out.ndim == 1, quantizer
    if (bound := _bound.get(circuit, {}).get(key)) is None:
        bound = _bound.setdefault(circuit, {})[key] = _Bound(circuit, *key)
    return bound.run(X, subset, margin, out)


class _Compiler:
    """Compiles each flavour once. After one failure it gives one warning, and tries no more."""

    def __init__(self) -> None:
        self.is_usable = find_spec("llvmlite") is not None
        self._kernels: dict[Flavour, Callable[..., int]] = {}

    def kernel(self, flavour: Flavour) -> Callable[..., int]:
        if self.is_usable and flavour not in self._kernels:
            try:
                from vanishing._model.kernel.machine import compiled

                self._kernels[flavour] = compiled(flavour)
            except (ImportError, OSError, RuntimeError) as error:
                was_usable, self.is_usable = self.is_usable, False
                if was_usable:
                    warn(f"Predictions run on NumPy, without the faster compiled kernel. {error}")
        if not self.is_usable:
            raise _FaultError
        return self._kernels[flavour]


_compiler = _Compiler()


class _Bound:
    """A circuit's code, with the kernel that runs it."""

    def __init__(
        self,
        circuit: Circuit,
        input_type: np.dtype[np.generic],
        is_few: bool,
        is_argmax: bool,
        quantizer: Quantizer | None,
    ) -> None:
        sum_type = circuit.dtype if quantizer is None else np.dtype(np.int32)
        layout = ONE_ROW if is_few else Layout.for_batches(sum_type)
        self._code = code = Code.of(circuit, layout, quantizer)
        is_wide = not is_few and circuit.n_columns * input_type.itemsize >= _WIDE_BYTES
        entry = code.entry.size > 0, bool(code.entry[:, -1].any())
        flavour = Flavour(sum_type, input_type, layout, *entry, is_argmax, is_wide)
        self._kernel = _compiler.kernel(flavour)
        #: Tapes that no thread is using, each with the addresses that the kernel needs.
        self._tapes: list[tuple[Array, ctypes.Array[ctypes.c_void_p]]] = []

    def run(self, X: Array, subset: Subset, margin: float, out: Array) -> Indices:
        """Answer those rows, and return the ones whose lead is below `margin`."""
        try:
            tape = self._tapes.pop()
        except IndexError:
            code = self._code
            memory = np.zeros(code.tape_size + CACHE_LINE, code.numbers.dtype)
            streams = (array.ctypes.data for array in (code.words, code.numbers, code.entry))
            start = memory.ctypes.data + -memory.ctypes.data % CACHE_LINE
            tape = memory, (ctypes.c_void_p * 4)(*streams, start)
        count, rows = (len(X), None) if subset is None else (len(subset), _address(subset))
        unsure = np.empty(count, np.int64) if margin else _NO_ROWS
        listed = _address(unsure) if margin else None
        count = self._kernel(
            tape[1], _address(X), X.shape[1], rows, count, _address(out), margin, listed
        )
        self._tapes.append(tape)
        if count < 0:
            raise _FaultError
        return unsure[:count] if count else _NO_ROWS


def _address(array: Array) -> int:
    """`array.ctypes` is as slow as predicting a row. The quick way needs a writable buffer."""
    if array.flags.writeable and array.size:
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    return array.ctypes.data


# Kept beside the circuits and not in them, so that a model can still be pickled.
_bound: WeakKeyDictionary[Circuit, dict[tuple[object, ...], _Bound]] = WeakKeyDictionary()
