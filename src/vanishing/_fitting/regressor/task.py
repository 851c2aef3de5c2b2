"""A table in the scales that a network learns in, and the way back from a network to a model."""

from dataclasses import replace
from functools import cache

import numpy as np

from vanishing._errors import InputError
from vanishing._fitting.regressor.teacher import with_lessons
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.features import Features
from vanishing._fitting.training.layers import Dense, chained
from vanishing._fitting.training.pruning import Limits
from vanishing._fitting.training.quantize import ROUNDED_ROWS, quantized_regressor
from vanishing._fitting.training.scaling import Scaling
from vanishing._limits import SINGLE_PRECISION_RANGE
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.regressor import CONSTANTS_PER_TARGET, OPS_PER_TARGET, Regressor
from vanishing._typing import Floats, Indices

#: A prediction may lie beyond the training targets by this share of their range.
_MARGIN = 0.5
#: So many columns are selected one by one, on so many rows.
_SELECTED_COLUMNS, _SELECTING_ROWS = 50, 2000


class Task:
    """The `features` under one scaling, with targets of mean 0 and spread 1."""

    def __init__(self, features: Features, scaling: Scaling, is_int8: bool) -> None:
        self._features = features
        self._embedding = embedding = features.embedding(scaling)
        #: The features that vary, which are those that a network reads.
        self.columns = embedding.best_columns(embedding.problem.n_columns)
        targets, shares = features.examples.targets, features.examples.attention
        self._low, self._high = targets.min(axis=0), targets.max(axis=0)
        self._mean = np.clip(shares @ targets, self._low, self._high)
        #: Of each target. A constant one counts as having a spread of 1.
        self.spreads = np.where(self._high > self._low, rms(targets - self._mean, shares), 1.0)
        self.examples = replace(
            embedding.examples,
            Z=embedding.column_values(self.columns),
            targets=(targets - self._mean) / self.spreads,
        )
        self.training = [part for part, _ in self.examples.folds()] or [self.examples]
        self.with_lessons, self.ranking = cache(with_lessons), cache(_forward_selection)
        self.n_features, self.n_targets = len(scaling.center), len(self.spreads)
        factors = scaling.factors[scaling.factors > 0]
        sizes = [factors, 1 / factors, scaling.center, self._mean, self.spreads]
        is_single = np.abs(np.hstack([*sizes, 1 / self.spreads])).max() < SINGLE_PRECISION_RANGE
        self._dtype = np.float32 if is_single else np.float64
        self._quantizer = features.quantizer(scaling) if is_int8 else None
        self._entry_bytes = features.entry_bytes(self._quantizer)
        if is_int8 and not is_single:
            raise InputError(
                "An int8 model reads and writes float32, and some columns or targets are too "
                "large or too small for that. Rescale them."
            )

    def limits(self, budget: Budget, is_dense: bool = False) -> Limits:
        """What `budget` leaves for a network, once the targets are clipped and rescaled."""
        itemsize = np.dtype(self._dtype).itemsize
        left = replace(
            budget,
            ops=max(budget.ops - OPS_PER_TARGET * self.n_targets, 0.5),
            bytes=max(budget.bytes - CONSTANTS_PER_TARGET * itemsize * self.n_targets, 0.5),
            dtype=self._dtype,
            entry_bytes=self._entry_bytes,
        )
        return Limits(left, self._embedding.problem.ops_per_column, is_dense)

    def exceeds(self, layers: list[Dense], budget: Budget) -> bool:
        """Whether a network with no weight cut costs more than `budget`."""
        layers = [layer.repeated(1) for layer in layers]
        masks = [np.ones(layer.weights.shape, bool) for layer in layers]
        return bool(self.limits(budget, is_dense=True).excess(layers, masks)[0] > 1)

    def model(self, layers: list[Dense], is_rounded: bool = True) -> Regressor | None:
        """The network as a function of raw rows, or None if no column reaches its outputs."""
        circuit = self._circuit([layer.in_double() for layer in layers])
        if not len(circuit.projection.columns):
            if len(layers) > 1:
                return None
            zeros = np.zeros((self.n_targets, 1))  # A constant is a line with a slope of 0.
            circuit = Circuit.of(Projection(self.n_features, np.arange(1), zeros, layers[0].bias))
        margin = _MARGIN * (self._high - self._low)
        low, high = ([self._low - margin, self._high + margin] - self._mean) / self.spreads
        names = tuple(f"y{number + 1}" for number in range(self.n_targets))
        model = Regressor(circuit, names, self.spreads, self._mean, low, high, is_vector=False)
        if is_rounded and self._quantizer is not None:
            rows = self._features.examples.Z[:ROUNDED_ROWS]
            model = quantized_regressor(model, self._quantizer, rows)
        else:
            model = replace(model, circuit=circuit.astype(self._dtype))
        return self._features.before(model)

    def _circuit(self, layers: list[Dense]) -> Circuit:
        first = self._embedding.column_projection(self.columns, layers[0].weights, layers[0].bias)
        sparse = chained(Circuit.of(replace(first, sparse=True)), layers, sparse=True).pruned()
        is_dense = all(each.all() for each in sparse.matrices)  # Then no weight needs an index.
        return chained(Circuit.of(first), layers).pruned() if is_dense else sparse


def rms(misses: Floats, weights: Floats) -> Floats:
    """Of each column, without squares that could overflow."""
    return np.hypot.reduce(np.sqrt(weights / weights.sum())[:, None] * misses, initial=0)


def thinned(examples: Examples, size: int) -> Examples:
    """At most `size` rows that stand for all. A heavy row is always among them."""
    if len(examples) <= size:
        return examples
    rows = np.searchsorted(np.cumsum(examples.attention), (np.arange(size) + 0.5) / size)
    rows, counts = np.unique(rows, return_counts=True)
    return replace(examples[rows], weights=counts.astype(float))


def _forward_selection(examples: Examples, degree: int) -> Indices:
    """The columns, each the one that adds most to a sum of powers of those before it."""
    part, order = thinned(examples, _SELECTING_ROWS), list[int]()
    roots = np.sqrt(part.attention)[:, None]
    Z = np.hstack([part.Z**power for power in range(1, degree + 1)])
    Z = roots * (Z - part.attention @ Z)
    for _ in range(min(Z.shape[1], _SELECTED_COLUMNS)):
        squares = np.einsum("ij,ij->j", Z, Z) + 1e-6
        gains = np.sum((Z.T @ (roots * part.targets)) ** 2, axis=1) / squares
        gains[order] = -1
        order.append(best := int(gains.argmax()))
        Z -= np.outer(Z[:, best], Z[:, best] @ Z / squares[best])
    columns = np.append(order, np.argsort(-gains)) % part.Z.shape[1]
    return np.array([*dict.fromkeys(columns)])
