"""Run a circuit over any number of rows, in cache-sized blocks and on all cores."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from threadpoolctl import ThreadpoolController

from vanishing._blocks import as_selector, block_rows, dense, require_finite, slices
from vanishing._errors import InputError
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.steps import Products, Step
from vanishing._typing import Array, Floats, Matrix

#: Maps a block of outputs to what is kept of them, so that all of them are never held.
Finish: TypeAlias = Callable[[Floats], Array] | None

_CACHE_BYTES = 2**21
_MIN_ROWS, _MAX_ROWS = 128, 8192
_TANGENT_VALUES = 2**21
#: Factors are capped here when a row overflows, which leaves room to weight and add their products.
_SATURATION = 1e140
_blas_lock = threading.Lock()


def evaluate(circuit: Circuit, X: Matrix, finish: Finish = None) -> Array:
    """Of shape (n_rows, n_outputs). NaN and infinity are refused, and no finite row gives NaN."""
    require_columns(circuit, X)
    row_bytes = (circuit.size + circuit.n_columns) * circuit.dtype.itemsize
    outputs = as_selector(circuit.outputs)

    def of_block(rows: Matrix) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            values = circuit.tape(block := dense(rows))[outputs].T
            if not (_surely_finite(block) and _surely_finite(values)):
                require_finite(block)
                _redo_overflows(circuit, block, values)
            return values if finish is None else finish(values)

    return in_threads(of_block, X, min(max(_CACHE_BYTES // row_bytes, _MIN_ROWS), _MAX_ROWS), 0)


def gradient(circuit: Circuit, X: Matrix) -> Floats:
    """The gradient of each output at each row, of shape (n_rows, n_outputs, n_columns)."""
    seeds, double = circuit.projection.jacobian(), circuit.astype(np.float64)

    def of_block(block: Array) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            tangents = circuit.tangents(double.tape(block, _saturating), seeds)
        return _nan_to_infinity(tangents[:, circuit.outputs].T)

    return by_block(circuit, X, of_block, tangent_rows(circuit, len(seeds)))


def by_block(
    model: Any, X: Matrix, function: Callable[[Array], Array], step: int = 0, gaps: bool = False
) -> Array:
    """`function` of dense blocks of `X`, which must be finite unless it may have `gaps`."""
    require_columns(model, X)
    result: Any = None
    for part in slices(X.shape[0], step or block_rows(X.shape[1])):
        require_finite(block := dense(X[part]), allow_gaps=gaps)
        found = function(block)
        result = np.empty((X.shape[0], *found.shape[1:]), found.dtype) if result is None else result
        result[part] = found
    return result


def in_threads(function: Callable[[Matrix], Array], X: Matrix, step: int, n_first: int) -> Array:
    """`function` of each `step` rows, on as many threads as BLAS may use.

    BLAS itself threads only the matrix products, and small ones poorly. A trial on the first few
    rows tells the result's type, and prepares what the threads will need.
    """
    if X.shape[0] <= step:
        return np.ascontiguousarray(function(X))
    example = function(X[:n_first])
    result = np.empty((X.shape[0], *example.shape[1:]), example.dtype)

    def work(part: slice) -> None:
        result[part] = function(X[part])

    with borrowed_blas_threads() as n_threads, ThreadPoolExecutor(n_threads) as pool:
        list((pool.map if n_threads > 1 else map)(work, slices(X.shape[0], step)))
    return result


@contextmanager
def borrowed_blas_threads() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number that it had, for the caller to use instead.

    The limit is process-wide, so one caller holds it at a time. Others are given one thread.
    """
    if not _blas_lock.acquire(blocking=False):
        yield 1
        return
    try:
        n_threads = min((pool.num_threads for pool in _blas().lib_controllers), default=1)
        with _blas().limit(limits=1):
            yield n_threads
    finally:
        _blas_lock.release()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def tangent_rows(circuit: Circuit, n_directions: int) -> int:
    return max(_TANGENT_VALUES // max(circuit.size * n_directions, 1), 1)


def require_columns(model: Any, X: Matrix) -> None:
    if X.shape[1] != model.n_columns:
        raise InputError(
            f"X has {X.shape[1]} columns, but the model was fitted on {model.n_columns}. "
            "Give it the same columns, in the same order."
        )


def _surely_finite(array: Array) -> bool:
    """A test at the speed of a dot product, which also fails where a square overflows."""
    if array.dtype.kind != "f":
        return True
    flat = array.ravel(order="K")
    return bool(np.isfinite(flat @ flat))


def _redo_overflows(circuit: Circuit, block: Array, values: Floats) -> None:
    """Compute the rows of `values` that overflowed again, in saturating float64 arithmetic."""
    overflowed = ~np.isfinite(values).all(axis=1)
    tape = circuit.astype(np.float64).tape(block[overflowed], _saturating)
    redone = _nan_to_infinity(tape[circuit.outputs].T)
    # Shrinking a row as a whole keeps the order of its values, and so the best class.
    largest = np.finfo(values.dtype).max / 4
    redone = np.clip(redone, -np.finfo(np.float64).max, np.finfo(np.float64).max)
    redone /= np.abs(redone).max(axis=1, keepdims=True, initial=largest) / largest
    values[overflowed] = redone


def _saturating(part: Projection | Step, tape: Floats, out: Floats) -> None:
    if isinstance(part, Products):
        factors = np.unique(part.inputs)
        tape[factors] = np.clip(_nan_to_infinity(tape[factors]), -_SATURATION, _SATURATION)
    part.apply(tape, out)


def _nan_to_infinity(values: Floats) -> Floats:
    """On finite input, NaN can only be the difference of two overflows."""
    return np.where(np.isnan(values), np.inf, values)
