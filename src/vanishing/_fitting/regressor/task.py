"""A table in the scales that a network learns in, and the way back from a network to a model."""

from dataclasses import replace
from functools import cache

import numpy as np

from vanishing._blocks import ArrayRows, ColumnSummary
from vanishing._errors import InputError
from vanishing._fitting.regressor.teacher import with_lessons
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.embedding import Embedding
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.features import behind
from vanishing._fitting.training.layers import Dense, chained
from vanishing._fitting.training.pruning import Limits
from vanishing._fitting.training.quantize import quantized_regressor, quantizer_for
from vanishing._fitting.training.scaling import Scaling
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.encoding import Encoding
from vanishing._model.regressor import CONSTANTS_PER_TARGET, OPS_PER_TARGET, Regressor
from vanishing._model.storage import feature_bytes, quantizer_bytes

#: A prediction may lie beyond the training targets by this share of their range.
_MARGIN = 0.5
#: Values up to this size, and spreads down to its inverse, are safe in float32.
_SINGLE_PRECISION_RANGE = 1e25
#: The scales of int8 are set on so many rows.
_ROUNDED_ROWS = 4000


class Task:
    """`features` are the raw rows or, with an `encoding`, its features of them."""

    def __init__(
        self, features: Examples, scaling: Scaling, encoding: Encoding | None, is_int8: bool
    ) -> None:
        self._encoding, self._first_rows = encoding, features.Z[:_ROUNDED_ROWS]
        self._embedding = embedding = Embedding(features, scaling, int(encoding is not None))
        #: The features that vary, which are those that a network reads.
        self.columns = embedding.best_columns(embedding.problem.n_columns)
        self._targets = ColumnSummary.of(ArrayRows(features.targets))
        #: Of each target. A constant one counts as having a spread of 1.
        self.spreads = np.where(self._targets.std > 0, self._targets.std, 1.0)
        self.examples = replace(
            embedding.examples,
            Z=embedding.column_values(self.columns),
            targets=(features.targets - self._targets.mean) / self.spreads,
        )
        self.training = [part for part, _ in self.examples.folds()] or [self.examples]
        self.with_lessons = cache(with_lessons)
        self.n_features, self.n_targets = features.Z.shape[1], len(self.spreads)
        factors = scaling.factors[scaling.factors > 0]
        sizes = [factors, 1 / factors, scaling.center, self._targets.mean, self.spreads]
        is_single = np.abs(np.hstack([*sizes, 1 / self.spreads])).max() < _SINGLE_PRECISION_RANGE
        self._dtype = np.float32 if is_single else np.float64
        self._quantizer, self._entry_bytes = None, encoding and feature_bytes(encoding, is_int8)
        if is_int8:
            sources = np.arange(features.Z.shape[1]) if encoding is None else encoding.columns
            self._quantizer = quantizer_for(features.Z, scaling, sources)
            self._entry_bytes = max(self._entry_bytes or 0, quantizer_bytes(self._quantizer))
            if not is_single:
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
            entry_bytes=self._entry_bytes or 0,
        )
        return Limits(left, self._embedding.problem.ops_per_column, is_dense)

    def model(self, layers: list[Dense], is_rounded: bool = True) -> Regressor | None:
        """The network as a function of raw rows, or None if no column reaches its outputs."""
        circuit, targets = self._circuit([layer.in_double() for layer in layers]), self._targets
        if not len(circuit.projection.columns):
            if len(layers) > 1:
                return None
            zeros = np.zeros((self.n_targets, 1))  # A constant is a line with a slope of 0.
            circuit = Circuit.of(Projection(self.n_features, np.arange(1), zeros, layers[0].bias))
        margin = _MARGIN * (targets.high - targets.low)
        low, high = ([targets.low - margin, targets.high + margin] - targets.mean) / self.spreads
        names = tuple(f"y{number + 1}" for number in range(self.n_targets))
        model = Regressor(circuit, names, self.spreads, targets.mean, low, high, is_vector=False)
        if is_rounded and self._quantizer is not None:
            model = quantized_regressor(model, self._quantizer, self._first_rows)
        else:
            model = replace(model, circuit=circuit.astype(self._dtype))
        return model if self._encoding is None else behind(model, self._encoding)

    def _circuit(self, layers: list[Dense]) -> Circuit:
        first = self._embedding.column_projection(self.columns, layers[0].weights, layers[0].bias)
        sparse = chained(Circuit.of(replace(first, sparse=True)), layers, sparse=True).pruned()
        is_dense = all(each.all() for each in sparse.matrices)  # Then no weight needs an index.
        return chained(Circuit.of(first), layers).pruned() if is_dense else sparse
