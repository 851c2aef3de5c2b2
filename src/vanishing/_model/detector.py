"""A fitted outlier detector: polynomials that are all about 1 in size on ordinary rows."""

from dataclasses import dataclass

import numpy as np

from vanishing._model.checks import require
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import evaluate
from vanishing._model.ideal import Ideal
from vanishing._model.laws import Laws
from vanishing._typing import Floats, Indices, Matrix


@dataclass(frozen=True, eq=False)
class Detector:
    """A row's score is minus the sum of the squares of the circuit's outputs."""

    circuit: Circuit
    #: Rows that score lower are outliers.
    offset: float
    #: The equations that ordinary rows satisfy, if there are any. Format version 1 has an `Ideal`.
    ideal: Laws | Ideal

    def __post_init__(self) -> None:
        require(np.isfinite(self.offset), "its threshold is not finite")
        require(self.circuit.n_columns == self.ideal.circuit.n_columns, "its parts differ in width")

    def scores(self, X: Matrix) -> Floats:
        """Lower is stranger. Always finite."""
        return evaluate(self.circuit, X, _score)

    def margins(self, X: Matrix) -> Floats:
        """Negative for outliers."""
        return self.scores(X) - self.offset

    def predict(self, X: Matrix) -> Indices:
        """-1 for outliers and 1 for other rows."""
        return np.where(self.scores(X) < self.offset, -1, 1)


def _score(values: Floats) -> Floats:
    return -np.minimum(np.einsum("ij,ij->i", values, values), np.finfo(np.float64).max)
