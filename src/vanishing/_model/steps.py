"""The steps of a circuit.

A circuit computes a numbered list of values, held as a *tape* with one row per value and one column
per point. Each step reads earlier values and appends `size` new ones. Tangents have the same layout
with a leading axis of directions.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from vanishing._blocks import as_selector
from vanishing._model.checks import check_floats, check_indices, require
from vanishing._typing import Array, Floats, Indices

#: Near the least normal float32, so that a logarithm is finite and alike in every precision.
LEAST_LOGGED = 1e-37
#: What can be done to a sum while it is still in a register.
Activation = IntEnum("Activation", {"NONE": 0, "SQUARE": 1, "ABSOLUTE": 2})


def with_logarithms(X: Array, logged: Array | None) -> Array:
    """`X` with the logarithms of the columns where `logged` is true, as `Logarithm` takes them."""
    if logged is None:
        return X
    X = X.astype(np.float64)
    X[:, logged] = np.log(np.maximum(X[:, logged], LEAST_LOGGED))
    return X


@dataclass(frozen=True, eq=False)
class _OfInputs:
    """A step that reads ``values[inputs]``. By default it gives one value for each."""

    inputs: Indices

    def __post_init__(self) -> None:
        check_indices("inputs", self.inputs)

    @property
    def size(self) -> int:
        return len(self.inputs)

    n_ops = size

    @cached_property
    def _inputs(self) -> slice | Indices:
        return as_selector(self.inputs)

    def restricted(self, kept: Array) -> Self:
        """With only its `kept` values, and the inputs that they need."""
        return replace(self, inputs=self.inputs[kept])

    def renumbered(self, numbers: Indices) -> Self:
        return replace(self, inputs=numbers[self.inputs])


@dataclass(frozen=True, eq=False)
class Linear(_OfInputs):
    """``weights @ values[inputs] + bias``."""

    weights: Floats
    bias: Floats
    #: Whether zero weights are skipped. Each of the others then needs an index.
    sparse: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_floats("bias", self.bias, (None,))
        check_floats("weights", self.weights, (len(self.bias), len(self.inputs)))

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def n_ops(self) -> int:
        return int(np.count_nonzero(self.weights)) if self.sparse else self.weights.size

    def apply(self, tape: Floats, out: Floats) -> None:
        np.matmul(self.weights, tape[self._inputs], out=out)
        out += self.bias[:, None]

    def differentiate(self, tape: Floats, tangents: Floats, out: Floats) -> None:
        np.matmul(self.weights, tangents[:, self._inputs], out=out)

    def restricted(self, kept: Array) -> "Linear":
        used = self.weights[kept].any(axis=0)
        weights = np.ascontiguousarray(self.weights[kept][:, used])
        return Linear(self.inputs[used], weights, self.bias[kept], self.sparse)


@dataclass(frozen=True, eq=False)
class Products:
    """``values[left] * values[right]``."""

    left: Indices
    right: Indices

    def __post_init__(self) -> None:
        check_indices("left", self.left)
        check_indices("right", self.right, length=len(self.left))

    @property
    def size(self) -> int:
        return len(self.left)

    n_ops = size

    @property
    def inputs(self) -> Indices:
        return np.concatenate([self.left, self.right])

    @cached_property
    def _factors(self) -> tuple[slice | Indices, slice | Indices]:
        return as_selector(self.left), as_selector(self.right)

    def apply(self, tape: Floats, out: Floats) -> None:
        left, right = self._factors
        np.multiply(tape[left], tape[right], out=out)

    def differentiate(self, tape: Floats, tangents: Floats, out: Floats) -> None:
        left, right = self._factors
        np.multiply(tangents[:, left], tape[right], out=out)
        out += tangents[:, right] * tape[left]

    def restricted(self, kept: Array) -> "Products":
        return Products(self.left[kept], self.right[kept])

    def renumbered(self, numbers: Indices) -> "Products":
        return Products(numbers[self.left], numbers[self.right])


class Absolute(_OfInputs):
    """``abs(values[inputs])``."""

    def apply(self, tape: Floats, out: Floats) -> None:
        np.abs(tape[self._inputs], out=out)

    def differentiate(self, tape: Floats, tangents: Floats, out: Floats) -> None:
        np.multiply(tangents[:, self._inputs], np.sign(tape[self._inputs]), out=out)


class Logarithm(_OfInputs):
    """``log(values[inputs])``. A value under `LEAST_LOGGED` counts as that."""

    def apply(self, tape: Floats, out: Floats) -> None:
        np.log(np.maximum(tape[self._inputs], LEAST_LOGGED), out=out)

    def differentiate(self, tape: Floats, tangents: Floats, out: Floats) -> None:
        np.divide(tangents[:, self._inputs], np.maximum(tape[self._inputs], LEAST_LOGGED), out=out)


class Minimum(_OfInputs):
    """``min(values[inputs])``: one value, or none if there are no inputs."""

    @property
    def size(self) -> int:
        return min(len(self.inputs), 1)

    @property
    def n_ops(self) -> int:
        return len(self.inputs) - self.size

    def apply(self, tape: Floats, out: Floats) -> None:
        out[:] = tape[self.inputs].min(axis=0, initial=np.inf)

    def differentiate(self, tape: Floats, tangents: Floats, out: Floats) -> None:
        require(False, "a minimum has no gradient")

    def restricted(self, kept: Array) -> "Minimum":
        return Minimum(self.inputs if kept.any() else self.inputs[:0])


Step: TypeAlias = Linear | Products | Absolute | Logarithm | Minimum
