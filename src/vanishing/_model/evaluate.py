"""Run a circuit over any number of rows, in cache-sized blocks and on all cores."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from vanishing._blocks import dense, require_finite, slices
from vanishing._errors import InputError
from vanishing._model.circuit import Circuit
from vanishing._model.steps import Products, as_selector
from vanishing._model.threads import share_out
from vanishing._typing import Array, Floats, Matrix

_CACHE_BYTES = 2**21
_MIN_ROWS, _MAX_ROWS = 128, 8192
_TANGENT_VALUES = 2**21
#: Factors are capped here when a row overflows, which leaves room to weight and add their products.
_SATURATION = 1e140


def evaluate(circuit: Circuit, X: Matrix, finish: Callable[[Floats], Array] | None = None) -> Array:
    """The outputs at each row of `X`, of shape (n_rows, n_outputs).

    `finish` maps one block of that result to what is kept of it (the best class, say), so that the
    whole is never held. NaN and infinity in `X` are refused; no finite row gives NaN.
    """
    require_columns(circuit, X)
    row_bytes = (circuit.size + circuit.n_columns) * circuit.dtype.itemsize
    n_rows = X.shape[0]
    step = min(max(_CACHE_BYTES // row_bytes, _MIN_ROWS), _MAX_ROWS, max(n_rows, 1))
    outputs = as_selector(circuit.outputs)

    def finished(part: slice, scratch: Floats) -> Array:
        block = dense(X[part])
        tape = scratch[: circuit.size * len(block)].reshape(circuit.size, len(block))
        with np.errstate(over="ignore", invalid="ignore"):
            values = circuit.tape(block, tape)[outputs].T
            if not (_surely_finite(block) and _surely_finite(values)):
                require_finite(block)
                values = _without_overflow(circuit, block, values)
            return values if finish is None else finish(values)

    def new_scratch() -> Floats:
        return np.empty(circuit.size * step, circuit.dtype)

    if n_rows <= step:
        return np.array(finished(slice(None), new_scratch()), order="C")
    example = finished(slice(0), new_scratch())
    result = np.empty((n_rows, *example.shape[1:]), example.dtype)

    def new_worker() -> Callable[[slice], None]:
        scratch = new_scratch()

        def work(part: slice) -> None:
            result[part] = finished(part, scratch)

        return work

    share_out(slices(n_rows, step), new_worker)
    return result


def gradient(circuit: Circuit, X: Matrix) -> Floats:
    """The gradient of each output at each row, of shape (n_rows, n_outputs, n_columns)."""
    require_columns(circuit, X)
    seeds = circuit.projection.jacobian()
    result = np.empty((X.shape[0], len(circuit.outputs), circuit.n_columns))
    for part in slices(X.shape[0], tangent_rows(circuit, len(seeds))):
        block = dense(X[part])
        require_finite(block)
        with np.errstate(over="ignore", invalid="ignore"):
            tangents = circuit.tangents(_saturating_tape(circuit, block), seeds)
        result[part] = _nan_to_infinity(tangents[:, circuit.outputs].T)
    return result


def tangent_rows(circuit: Circuit, n_directions: int) -> int:
    """How many rows' tangents to hold at once."""
    return max(_TANGENT_VALUES // max(circuit.size * n_directions, 1), 1)


class _Reader(Protocol):
    @property
    def n_columns(self) -> int: ...


def require_columns(circuit: _Reader, X: Matrix) -> None:
    """Refuse rows of another width than the circuit's."""
    if X.shape[1] != circuit.n_columns:
        raise InputError(
            f"X has {X.shape[1]} columns, but the model was fitted on {circuit.n_columns}. "
            "Give it the same columns, in the same order."
        )


def _surely_finite(array: Array) -> bool:
    """A test at the speed of a dot product, which also fails where a square overflows."""
    if array.dtype.kind != "f":
        return True
    flat = array.ravel(order="K")
    return bool(np.isfinite(flat @ flat))


def _without_overflow(circuit: Circuit, block: Array, values: Floats) -> Floats:
    """`values`, with the rows that overflowed redone in saturating float64 arithmetic."""
    overflowed = ~np.isfinite(values).all(axis=1)
    redone = _nan_to_infinity(_saturating_tape(circuit, block[overflowed])[circuit.outputs].T)
    # Shrinking a row as a whole keeps the order of its values, and so the best class.
    largest = np.finfo(values.dtype).max / 4
    redone = np.clip(redone, -np.finfo(np.float64).max, np.finfo(np.float64).max)
    redone /= np.abs(redone).max(axis=1, keepdims=True, initial=largest) / largest
    values[overflowed] = redone
    return values


def _saturating_tape(circuit: Circuit, block: Array) -> Floats:
    tape = np.empty((circuit.size, len(block)))
    circuit = circuit.astype(np.float64)
    circuit.projection.apply(block, tape[: circuit.projection.size])
    for step, place in circuit.placed_steps():
        if isinstance(step, Products):
            factors = np.unique(step.inputs)
            tape[factors] = np.clip(_nan_to_infinity(tape[factors]), -_SATURATION, _SATURATION)
        step.apply(tape, tape[place])
    return tape


def _nan_to_infinity(values: Floats) -> Floats:
    """On finite input, NaN can only be the difference of two overflows."""
    return np.where(np.isnan(values), np.inf, values)
