"""Run circuits on a compiled kernel, where the ``fast`` extra is installed.

NumPy is the reference. It is also the fallback: where the kernel cannot run, and for any rows among
which the kernel meets a value that is not finite. Fits use the reference alone, so a model does not
depend on what is installed.
"""

from functools import partial
from importlib.util import find_spec
from math import ceil
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from vanishing._blocks import dense
from vanishing._errors import warn
from vanishing._model import fixed_point
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import Finish, by_block, in_threads, require_columns
from vanishing._model.kernel.code import BATCH
from vanishing._model.quantizer import Quantizer
from vanishing._model.tree import Subset, Tree, pieces_of, run
from vanishing._typing import Array, Floats, Indices, Matrix

#: Rows of these types are read as they are.
_INPUT_TYPES = frozenset(map(np.dtype, (np.float32, np.float64, np.uint8, np.int16)))
#: About so many operations are one thread's task, which is long beside a call from Python.
_TASK_OPS = 2**25
#: What reading or writing a value costs, in operations.
_TRAFFIC_OPS = 32
#: Fewer rows than this are run one by one, rather than in a block of mostly idle lanes.
_FEW_ROWS = 8
#: What NumPy computes while the kernel is imported and compiled.
_START_UP_OPS = 1.5e10

#: Turns false, with one warning, at the first failure to compile.
_is_usable = find_spec("llvmlite") is not None
#: Kept beside the circuits and not in them, so that a model can still be pickled.
_programs: WeakKeyDictionary[Circuit, dict[tuple[object, ...], Any]] = WeakKeyDictionary()


def pays(circuit: Circuit, n_rows: float) -> bool:
    """Whether so many rows would gain more from the kernel than it takes to compile."""
    by_reference = sum(each.size for each in circuit.matrices) + _TRAFFIC_OPS * circuit.size
    return n_rows * (by_reference - circuit.n_ops) > _START_UP_OPS


def best(values: Floats) -> Indices:
    """The number of each row's largest value. As a `finish`, it is done within the kernel."""
    return values.argmax(axis=1)


def by_numpy(
    circuit: Circuit | Tree, X: Matrix, finish: Finish = None, quantizer: Quantizer | None = None
) -> Array:
    """The reference. A `quantizer` comes before a circuit in integer arithmetic."""
    if quantizer is None:
        return run(circuit, X, finish)
    evaluate = fixed_point.evaluate
    return by_block(circuit, X, lambda rows: run(circuit, quantizer.apply(rows), finish, evaluate))


def evaluate(
    circuit: Circuit | Tree, X: Matrix, finish: Finish = None, quantizer: Quantizer | None = None
) -> Array:
    """What `by_numpy` gives: the same integers, or the same floats up to rounding."""
    if not _is_usable:
        return by_numpy(circuit, X, finish, quantizer)
    require_columns(circuit, X)
    if (n_rows := X.shape[0]) < _FEW_ROWS:
        return _of_block(circuit, finish, quantizer, X)
    n_words = circuit.n_columns * min(X.dtype.itemsize, 4) // 4 + circuit.n_outputs
    row_ops = pieces_of(circuit)[0].n_ops + _TRAFFIC_OPS * n_words
    if isinstance(circuit, Tree):  # Each piece that rows are routed to should get many.
        row_ops //= 1 + circuit.n_tests // 8
    n_tasks, lanes = ceil(n_rows * row_ops / _TASK_OPS), BATCH.n_rows
    n_tasks += n_tasks > 1 and n_tasks % 2  # An odd one would leave a core idle.
    step = lanes * ceil(n_rows / n_tasks / lanes)
    return in_threads(partial(_of_block, circuit, finish, quantizer), X, step, _FEW_ROWS)


def _of_block(
    circuit: Circuit | Tree, finish: Finish, quantizer: Quantizer | None, X: Matrix
) -> Array:
    global _is_usable
    dtype = X.dtype if X.dtype in _INPUT_TYPES else np.float32 if X.dtype.itemsize <= 2 else float
    rows = np.ascontiguousarray(X if type(X) is np.ndarray else dense(X), dtype)
    shape = len(rows), circuit.n_outputs
    out: Array = np.empty(shape[0], np.int64) if finish is best else np.empty(shape, circuit.dtype)
    try:
        if isinstance(circuit, Circuit):
            _answer(out, rows, quantizer, circuit, None, 0.0)
        else:
            values_of = partial(_of_block, finish=None, quantizer=quantizer, X=rows)
            circuit.walk(values_of, partial(_answer, out, rows, quantizer))
    except FloatingPointError:
        return by_numpy(circuit, X, finish, quantizer)
    except (ImportError, OSError, RuntimeError) as error:
        was_usable, _is_usable = _is_usable, False
        if was_usable:
            warn(f"Predictions run on NumPy, without the faster compiled kernel. {error}")
        return by_numpy(circuit, X, finish, quantizer)
    return out if finish is None or finish is best else finish(out)


def _answer(
    out: Array, X: Array, entry: Quantizer | None, circuit: Circuit, rows: Subset, margin: float
) -> Indices:
    key = X.dtype, len(X if rows is None else rows) < _FEW_ROWS, out.ndim == 1, entry
    if (program := _programs.get(circuit, {}).get(key)) is None:
        from vanishing._model.kernel.machine import Program

        program = _programs.setdefault(circuit, {})[key] = Program(circuit, *key)
    return program.run(X, rows, margin, out)
