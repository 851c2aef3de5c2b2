"""Run a circuit over any number of rows, in cache-sized blocks and on all cores."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from vanishing._blocks import block_rows, dense, require_finite, slices
from vanishing._errors import InputError
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.steps import Products, Step, as_selector
from vanishing._model.threads import in_threads
from vanishing._typing import Array, Floats, Matrix

#: Maps a block of outputs to what is kept of them, so that all of them are never held.
Finish: TypeAlias = Callable[[Floats], Array] | None

_CACHE_BYTES = 2**21
_MIN_ROWS, _MAX_ROWS = 128, 8192
_TANGENT_VALUES = 2**21
#: Factors are capped here when a row overflows, which leaves room to weight and add their products.
_SATURATION = 1e140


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


def tangent_rows(circuit: Circuit, n_directions: int) -> int:
    """How many rows' tangents to hold at once."""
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
