"""A fitted outlier detector: a circuit that tells how strange a row is, and a threshold."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vanishing._blocks import dense, slices
from vanishing._model import kernel
from vanishing._model.checks import require
from vanishing._model.circuit import Circuit
from vanishing._model.ideal import Ideal
from vanishing._model.law_checker import LawChecker
from vanishing._model.laws import Laws
from vanishing._model.mending import Diagnosis, mender
from vanishing._model.steps import Linear, Products
from vanishing._model.tree import Evaluator
from vanishing._typing import Floats, Indices, Matrix

#: A column that is set free is tried at this many values across its usual range.
_N_TRIED = 17
_DIAGNOSED_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Detector:
    """A row's score is minus its strangeness."""

    circuit: Circuit
    #: Rows that score lower are outliers.
    offset: float
    #: The equations that ordinary rows satisfy, if there are any. Format version 1 has an `Ideal`.
    ideal: Laws | Ideal
    #: Whether the circuit's last step gives the strangeness. In format version 1 the squares of its
    #: outputs have yet to be added up.
    is_summed: bool = False

    def __post_init__(self) -> None:
        require(np.isfinite(self.offset), "its threshold is not finite")
        require(self.circuit.n_columns == self.ideal.circuit.n_columns, "its parts differ in width")
        if self.is_summed:
            last = self.circuit.steps[-1:]
            ends_in_sum = last and isinstance(last[0], Linear) and last[0].size == 1
            is_output = self.circuit.outputs.tolist() == [self.circuit.size - 1]
            require(ends_in_sum and is_output, "its score is not a sum")

    @cached_property
    def score_circuit(self) -> Circuit:
        """Outputs the score itself, for exports."""
        *steps, last = self._strangeness.steps
        assert isinstance(last, Linear)
        negated = replace(last, weights=-last.weights, bias=-last.bias)
        return replace(self._strangeness, steps=(*steps, negated))

    @cached_property
    def _strangeness(self) -> Circuit:
        """Evaluation turns an overflow into plus infinity, which must mean strange."""
        if self.is_summed:
            return self.circuit
        squares = self.circuit.then(Products(self.circuit.outputs, self.circuit.outputs))
        ones = np.ones((1, squares.n_outputs), squares.dtype)
        return squares.then(Linear(squares.outputs, ones, np.zeros(1, squares.dtype)))

    def scores(self, X: Matrix, evaluate: Evaluator = kernel.evaluate) -> Floats:
        """Lower is stranger. Always finite."""
        return evaluate(self._strangeness, X, _score)

    def margins(self, X: Matrix) -> Floats:
        """Negative for outliers."""
        return self.scores(X) - self.offset

    def predict(self, X: Matrix) -> Indices:
        """-1 for outliers and 1 for other rows."""
        return np.where(self.scores(X) < self.offset, -1, 1)

    def blame(self, X: Matrix) -> Indices:
        """The one column that would mend each row, or -1."""
        parts = slices(X.shape[0], _DIAGNOSED_ROWS)
        return np.concatenate([self.diagnose(X[part]).blamed for part in parts])

    def diagnose(self, X: Matrix, evaluate: Evaluator = kernel.evaluate) -> Diagnosis:
        """Of the outliers alone. The laws judge those that break one, and the score the others."""
        laws, X = mender(self.ideal), dense(X)
        suspects, expected = np.zeros(X.shape, bool), np.full(len(X), np.nan)
        if len(rows := np.flatnonzero(self.scores(X, evaluate) < self.offset)):
            suspects[rows], expected[rows] = laws.diagnose(X[rows])
            rows = rows[~LawChecker(laws.model).is_outlier(X[rows])]
        for part in slices(len(rows), _DIAGNOSED_ROWS):
            for column, values in enumerate(np.linspace(laws.low, laws.high, _N_TRIED).T):
                trials = np.repeat(X[rows[part]].astype(np.float64), _N_TRIED, axis=0)
                trials[:, column] = np.resize(values, len(trials))
                best = self.scores(trials, evaluate).reshape(-1, _N_TRIED).max(axis=1)
                # The score is no likelihood, so every column that ends the alarm stays a suspect.
                suspects[rows[part], column] = best >= self.offset
        return Diagnosis(suspects, expected)


def _score(strangeness: Floats) -> Floats:
    """Only rounding or an overflow makes a strangeness negative."""
    return -np.abs(strangeness[:, 0], dtype=np.float64)
