"""Polynomials as a straight-line program: the one structure that every fitted model has.

Evaluation, gradients, the operation count and all exports are derived from it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from vanishing._blocks import as_selector
from vanishing._model.checks import check_fields, check_floats, check_indices, require
from vanishing._model.steps import Absolute, Activation, Linear, Products, Step, with_logarithms
from vanishing._monomials import Monomial
from vanishing._typing import Array, Floats, Indices


@dataclass(frozen=True, eq=False)
class Projection:
    """A circuit's first values: ``weights @ clip(x[columns] - center, -limit, limit) + bias``.

    The subtraction is done in float64, whatever the type of the weights, so that data far from the
    origin keep their digits. `center` and `limit` may be None, which skips their part.
    """

    n_columns: int
    columns: Indices
    weights: Floats
    bias: Floats
    center: Floats | None = None
    limit: Floats | None = None
    #: As for `Linear`.
    sparse: bool = False
    #: For each of the `columns`, whether its logarithm stands for it. Zero and negative values then
    #: end at the lower limit.
    logged: Array | None = None

    def __post_init__(self) -> None:
        check_indices("columns", self.columns, below=self.n_columns)
        check_floats("bias", self.bias, (None,))
        check_floats("weights", self.weights, (len(self.bias), len(self.columns)))
        check_fields(self, self.columns.shape, "center", "limit")
        if self.logged is not None:
            is_mask = self.logged.dtype == bool and self.logged.shape == self.columns.shape
            require(is_mask and self.limit is not None, "its logarithms do not fit its columns")

    @property
    def size(self) -> int:
        return len(self.bias)

    @property
    def n_ops(self) -> int:
        """A center, a limit on either side and a logarithm each take one operation."""
        each = (self.center is not None) + 2 * (self.limit is not None)
        n_logged = 0 if self.logged is None else np.count_nonzero(self.logged)
        n_weights = np.count_nonzero(self.weights) if self.sparse else self.weights.size
        return int(n_weights + each * len(self.columns) + n_logged)

    def rounded(self) -> tuple[dict[str, Floats], Floats]:
        """What it needs of ``clip(x - center, low, high)``, and its bias, in the weights' type.

        Small processors lack float64. What rounding takes from the center goes into the limits and
        the bias instead, so no digits are lost.
        """

        def cast(values: Floats) -> Floats:
            largest = np.finfo(self.weights.dtype).max
            return np.clip(values, -largest, largest).astype(self.weights.dtype)

        entry, rest = {}, np.zeros(len(self.columns))
        if self.center is not None:
            entry["center"], rest = cast(self.center), self.center - cast(self.center)
        if self.limit is not None:
            entry |= {"low": cast(rest - self.limit), "high": cast(rest + self.limit)}
        return entry, cast(self.bias - self.weights @ rest)

    @cached_property
    def _columns(self) -> slice | Indices:
        return as_selector(self.columns)

    def apply(self, X: Array, out: Floats) -> None:
        columns = self._columns
        X = X[:, columns] if isinstance(columns, slice) else X.take(columns, axis=1, mode="clip")
        X = with_logarithms(X, self.logged)
        if self.center is not None:
            X = X - self.center
        X = X.astype(out.dtype, copy=False)
        if self.limit is not None:
            X = np.clip(X, -self.limit, self.limit)
        np.matmul(self.weights, X.T, out=out)
        out += self.bias[:, None]

    def jacobian(self) -> Floats:
        """The derivatives within the limits, by each column or its logarithm: (n_columns, size)."""
        jacobian = np.zeros((self.n_columns, self.size))
        jacobian[self.columns] = self.weights.T
        return jacobian

    def restricted(self, kept: Array) -> "Projection":
        """Only the `kept` values, and only the columns that they depend on."""
        used = self.weights[kept].any(axis=0)
        weights = np.ascontiguousarray(self.weights[kept][:, used])
        names = (each for each in ("center", "limit", "logged") if getattr(self, each) is not None)
        by_column = {name: getattr(self, name)[used] for name in ("columns", *names)}
        return replace(self, weights=weights, bias=self.bias[kept], **by_column)


@dataclass(frozen=True, eq=False)
class Circuit:
    """A projection, the steps that follow it, and the numbers of the values that are output."""

    projection: Projection
    steps: tuple[Step, ...]
    outputs: Indices

    def __post_init__(self) -> None:
        for step, place in self.placed_steps():
            check_indices("inputs", step.inputs, below=place.start)
            if isinstance(step, Linear):
                require(step.weights.dtype == self.dtype, "its weights differ in precision")
        check_indices("outputs", self.outputs, below=self.size)

    @classmethod
    def of(cls, projection: Projection) -> "Circuit":
        return cls(projection, (), np.arange(projection.size))

    @classmethod
    def of_monomials(cls, monomials: list[Monomial], scales: Floats) -> "Circuit":
        """Outputs these monomials of ``scales * x``, none of which is the constant."""
        columns = np.arange(len(scales))
        circuit = cls.of(Projection(len(columns), columns, np.diag(scales), 0 * scales))
        return circuit.with_monomials(monomials, {(j,): j for j in columns.tolist()})

    @property
    def n_columns(self) -> int:
        return self.projection.n_columns

    @property
    def n_outputs(self) -> int:
        return len(self.outputs)

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.projection.weights.dtype

    @property
    def parts(self) -> tuple[Projection | Step, ...]:
        return self.projection, *self.steps

    @cached_property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @cached_property
    def n_ops(self) -> int:
        """Multiply-adds per row. A lone product, subtraction, comparison or `abs` counts as one."""
        return sum(part.n_ops for part in self.parts)

    @property
    def matrices(self) -> list[Floats]:
        return [part.weights for part in self.parts if isinstance(part, Projection | Linear)]

    def placed_steps(self) -> Iterator[tuple[Step, slice]]:
        start = self.projection.size
        for step in self.steps:
            yield step, slice(start, start + step.size)
            start += step.size

    def fused_parts(self) -> Iterator[tuple[Projection | Step, Activation, int]]:
        """Each part, with the next as its activation if it can be, and their first value."""
        placed = [(self.projection, slice(0, self.projection.size)), *self.placed_steps()]
        while placed:
            (part, place), activation = placed.pop(0), Activation.NONE
            if isinstance(part, Projection | Linear) and placed:
                after, *later = self.steps[-len(placed) :]
                values = np.arange(place.start, place.stop)
                reads = np.concatenate([self.outputs, *(step.inputs for step in later)])
                is_square = isinstance(after, Products)
                takes_all = np.array_equal(after.inputs, np.tile(values, 1 + is_square))
                is_alone = takes_all and not np.isin(values, reads).any()
                if is_alone and isinstance(after, Products | Absolute):
                    activation = Activation.SQUARE if is_square else Activation.ABSOLUTE
                    _, place = placed.pop(0)
            yield part, activation, place.start

    def then(self, step: Step) -> "Circuit":
        """This circuit with one more step, whose values become the outputs."""
        return Circuit(self.projection, (*self.steps, step), self.size + np.arange(step.size))

    def with_monomials(self, monomials: list[Monomial], known: dict[Monomial, int]) -> "Circuit":
        """Outputs the `monomials`, with one product for each of them and of their beginnings.

        `known` has the value number of each variable.
        """
        circuit, known = self, dict(known)
        for degree in range(2, max(map(len, monomials)) + 1):
            new = [*dict.fromkeys(each[:degree] for each in monomials if len(each) >= degree)]
            left, right = np.array([(known[each[:-1]], known[each[-1:]]) for each in new]).T
            circuit = circuit.then(Products(left.copy(), right.copy()))  # Contiguous.
            known.update(zip(new, circuit.outputs.tolist(), strict=True))
        return circuit.with_outputs(np.array([known[each] for each in monomials]))

    def with_outputs(self, outputs: Indices) -> "Circuit":
        return replace(self, outputs=outputs)

    def astype(self, dtype: type[np.floating]) -> "Circuit":
        def cast(part: Any) -> Any:
            return replace(part, weights=part.weights.astype(dtype), bias=part.bias.astype(dtype))

        if self.dtype == dtype:
            return self
        steps = tuple(cast(step) if isinstance(step, Linear) else step for step in self.steps)
        return Circuit(cast(self.projection), steps, self.outputs)

    def recentred(self, center: Floats, scale: Floats) -> "Circuit":
        """The same polynomials as functions of ``(x - center) / scale``."""
        old = self.projection
        shift = center[old.columns] - (0.0 if old.center is None else old.center)
        weights, bias = old.weights * scale[old.columns], old.bias + old.weights @ shift
        return replace(self, projection=replace(old, weights=weights, bias=bias, center=None))

    def pruned(self) -> "Circuit":
        """The same function, without the values and columns that no output depends on."""
        needed, steps = np.isin(np.arange(self.size), self.outputs), []
        for step, place in reversed([*self.placed_steps()]):
            steps.append(step.restricted(needed[place]))
            needed[steps[-1].inputs] = True
        first = self.projection.restricted(needed[: self.projection.size])
        numbers = np.cumsum(needed) - 1
        kept = tuple(step.renumbered(numbers) for step in reversed(steps) if step.size)
        return Circuit(first, kept, numbers[self.outputs])

    def tape(self, X: Array, apply: Callable[..., None] = lambda p, *to: p.apply(*to)) -> Floats:
        """Every value at a block of rows, of shape (size, n_rows). `apply` computes each part."""
        tape = np.empty((self.size, len(X)), self.dtype)
        apply(self.projection, X, tape[: self.projection.size])
        for step, place in self.placed_steps():
            apply(step, tape, tape[place])
        return tape

    def tangents(self, tape: Floats, seeds: Floats) -> Floats:
        """Directional derivatives of every value, of shape (n_directions, size, n_rows).

        Each row of `seeds` holds the derivatives of the projection's values along one direction.
        """
        tangents = np.empty((len(seeds), *tape.shape), tape.dtype)
        tangents[:, : self.projection.size] = seeds[:, :, None]
        for step, place in self.placed_steps():
            step.differentiate(tape, tangents, tangents[:, place])
        return tangents
