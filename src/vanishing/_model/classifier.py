"""A fitted classifier: a circuit whose outputs are class scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vanishing._model.checks import check_indices, require
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import evaluate
from vanishing._model.steps import Absolute
from vanishing._typing import Array, Floats, Indices, Matrix


@dataclass(frozen=True, eq=False)
class Classifier:
    """Polynomials, their absolute values and a linear head, with one output for each class."""

    circuit: Circuit
    classes: Array
    #: For each polynomial, the index of the class on which it is small.
    owners: Indices
    degree: int

    def __post_init__(self) -> None:
        require(self.classes.shape == self.circuit.outputs.shape, "a class has no score")
        require(self.degree >= 1, "its degree is not positive")
        n_polynomials = len(self.polynomials.outputs)
        check_indices("owners", self.owners, length=n_polynomials, below=len(self.classes))

    @property
    def polynomials(self) -> Circuit:
        """The circuit of the signed polynomials, before their absolute values are taken."""
        inputs = [step.inputs for step in self.circuit.steps if isinstance(step, Absolute)]
        return self.circuit.with_outputs(np.concatenate([np.arange(0), *inputs]))

    def scores(self, X: Matrix) -> Floats:
        """Log probabilities up to a constant per row, of shape (n_rows, n_classes)."""
        return evaluate(self._circuit_for(X), X, lambda scores: scores.astype(np.float64))

    def probabilities(self, X: Matrix) -> Floats:
        return evaluate(self._circuit_for(X), X, lambda scores: softmax(scores.astype(np.float64)))

    def predict(self, X: Matrix) -> Array:
        """The class with the highest score at each row."""
        return evaluate(self.circuit, X, lambda scores: self.classes[scores.argmax(axis=1)])

    def _circuit_for(self, X: Matrix) -> Circuit:
        """Scores of float64 rows are float64 throughout: float32 rounding varies with the batch."""
        return self._double_circuit if X.dtype == np.float64 else self.circuit

    @cached_property
    def _double_circuit(self) -> Circuit:
        return self.circuit.astype(np.float64)


def softmax(scores: Floats, axis: int = 1) -> Floats:
    """Probabilities from scores, computed in place."""
    scores -= scores.max(axis=axis, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=axis, keepdims=True)
    return scores
