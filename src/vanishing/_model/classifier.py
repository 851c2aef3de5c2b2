"""A fitted classifier: a circuit whose outputs are class scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vanishing._model import kernel
from vanishing._model.checks import check_indices, require
from vanishing._model.circuit import Circuit
from vanishing._model.steps import Absolute
from vanishing._model.tree import Tree, pieces_of, run
from vanishing._typing import Array, Floats, Indices, Matrix


@dataclass(frozen=True, eq=False)
class Classifier:
    """Polynomials, their absolute values and a linear head, with one output for each class."""

    circuit: Circuit | Tree
    classes: Array
    #: For each polynomial, piece after piece, the index of the class on which it is small.
    owners: Indices
    degree: int

    def __post_init__(self) -> None:
        require(self.classes.shape == (self.circuit.n_outputs,), "a class has no score")
        require(self.degree >= 1, "its degree is not positive")
        n_polynomials = sum(each.n_outputs for each in self.polynomials)
        check_indices("owners", self.owners, length=n_polynomials, below=len(self.classes))

    @property
    def polynomials(self) -> list[Circuit]:
        """For each piece, the signed polynomials, before their absolute values are taken."""

        def signed(circuit: Circuit) -> Circuit:
            inputs = [step.inputs for step in circuit.steps if isinstance(step, Absolute)]
            return circuit.with_outputs(np.concatenate([np.arange(0), *inputs]))

        return [signed(piece) for piece in pieces_of(self.circuit)]

    def scores(self, X: Matrix) -> Floats:
        """Log probabilities up to a constant per row, of shape (n_rows, n_classes)."""
        return run(self._circuit_for(X), X, lambda scores: scores.astype(np.float64))

    def probabilities(self, X: Matrix) -> Floats:
        return run(self._circuit_for(X), X, lambda scores: softmax(scores.astype(np.float64)))

    def predict(self, X: Matrix) -> Array:
        """The class with the highest score at each row."""
        if isinstance(self.circuit, Tree):
            return self.classes.take(self.circuit.apply(X, kernel.evaluate, kernel.argmax))
        return self.classes.take(kernel.argmax(self.circuit, X))

    def _circuit_for(self, X: Matrix) -> Circuit | Tree:
        """Scores of float64 rows are float64 throughout: float32 rounding varies with the batch."""
        return self._double_circuit if X.dtype == np.float64 else self.circuit

    @cached_property
    def _double_circuit(self) -> Circuit | Tree:
        return self.circuit.astype(np.float64)


def softmax(scores: Floats, axis: int = 1) -> Floats:
    """Probabilities from scores, computed in place."""
    scores -= scores.max(axis=axis, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=axis, keepdims=True)
    return scores
