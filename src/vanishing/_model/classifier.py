"""A fitted classifier: a circuit whose outputs are class scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vanishing._blocks import block_rows, dense, require_finite, slices
from vanishing._model import fixed_point, kernel
from vanishing._model.checks import check_indices, require
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import require_columns
from vanishing._model.quantizer import Quantizer
from vanishing._model.steps import Absolute
from vanishing._model.storage import index_bytes
from vanishing._model.tree import Evaluator, Tree, pieces_of, projections_of, run
from vanishing._typing import Array, Floats, Indices, Matrix


@dataclass(frozen=True, eq=False)
class Classifier:
    """Polynomials, their absolute values and a linear head, with one output for each class."""

    circuit: Circuit | Tree
    classes: Array
    #: For each polynomial, piece after piece, the index of the class on which it is small.
    owners: Indices
    degree: int
    #: Set if the circuit is in integer arithmetic, as `fixed_point` defines it.
    quantizer: Quantizer | None = None
    #: The score that such a circuit's output of 1 stands for.
    unit: float = 1.0

    def __post_init__(self) -> None:
        require(self.classes.shape == (self.circuit.n_outputs,), "a class has no score")
        require(self.degree >= 1, "its degree is not positive")
        n_polynomials = sum(each.n_outputs for each in self.polynomials)
        check_indices("owners", self.owners, length=n_polynomials, below=len(self.classes))
        require(0 < self.unit < 1e30, "the unit of its scores is out of range")
        if self.quantizer is not None:
            fixed_point.check(self.circuit)
            read = np.concatenate([first.columns for first in projections_of(self.circuit)])
            fits = self.quantizer.n_columns == self.n_columns
            require(fits and np.isin(read, self.quantizer.columns).all(), "a column has no scale")

    @property
    def n_columns(self) -> int:
        return self.circuit.n_columns

    @property
    def n_ops(self) -> int:
        return self.circuit.n_ops

    @property
    def n_bytes(self) -> int:
        """The size of the constant tables in exported C, indices included."""
        if self.quantizer is None:
            return self.circuit.n_bytes
        shared = index_bytes(self.quantizer.columns) if self.shares_columns else 0
        return fixed_point.n_bytes(self.circuit) + self.quantizer.n_bytes - shared

    @property
    def shares_columns(self) -> bool:
        """Whether one table lists the columns both for the quantizer and for the circuit."""
        if self.quantizer is None or isinstance(self.circuit, Tree):
            return False
        return np.array_equal(self.quantizer.columns, self.circuit.projection.columns)

    @property
    def polynomials(self) -> list[Circuit]:
        """For each piece, the signed polynomials, before their absolute values are taken."""

        def signed(circuit: Circuit) -> Circuit:
            inputs = [step.inputs for step in circuit.steps if isinstance(step, Absolute)]
            return circuit.with_outputs(np.concatenate([np.arange(0), *inputs]))

        return [signed(piece) for piece in pieces_of(self.circuit)]

    def pruned(self) -> "Classifier":
        """For exports, to which it does not matter who owns a polynomial."""
        if self.quantizer is not None:
            return self
        circuit = self.circuit.pruned()
        steps = (step for piece in pieces_of(circuit) for step in piece.steps)
        n_kept = sum(step.size for step in steps if isinstance(step, Absolute))
        return replace(self, circuit=circuit, owners=self.owners[:n_kept])

    def spelled_as(self, spellings: tuple[str, ...] | None) -> "Classifier":
        """With its classes as they were typed, where that differs: 007 or +1, say."""
        if spellings in (None, (*map(str, self.classes),)):
            return self
        return replace(self, classes=np.array(spellings))

    def scores(self, X: Matrix) -> Floats:
        """Log probabilities up to a constant per row, of shape (n_rows, n_classes)."""
        return self._run(self._circuit_for(X), X, lambda scores: scores.astype(np.float64))

    def probabilities(self, X: Matrix) -> Floats:
        return self._run(self._circuit_for(X), X, lambda scores: softmax(scores.astype(np.float64)))

    def predict(self, X: Matrix) -> Array:
        """The class with the highest score at each row."""
        if self.quantizer is not None:
            return self.classes.take(self.apply(X, lambda scores: scores.argmax(axis=1)))
        if isinstance(self.circuit, Tree):
            return self.classes.take(self.circuit.apply(X, kernel.evaluate, kernel.argmax))
        return self.classes.take(kernel.argmax(self.circuit, X))

    def apply(
        self, X: Matrix, finish: Callable[[Floats], Array], evaluate: Evaluator = kernel.evaluate
    ) -> Array:
        """`finish` of the scores, block by block. `evaluate` runs a floating-point circuit."""
        return self._run(self.circuit, X, finish, evaluate)

    def _run(
        self,
        circuit: Circuit | Tree,
        X: Matrix,
        finish: Callable[[Floats], Array],
        evaluate: Evaluator = kernel.evaluate,
    ) -> Array:
        if (quantizer := self.quantizer) is None:
            return run(circuit, X, finish, evaluate)

        def of_block(block: Array) -> Array:
            require_finite(block)
            whole = quantizer.apply(block)
            return run(circuit, whole, lambda out: finish(self.unit * out), fixed_point.evaluate)

        require_columns(self, X)
        parts = slices(X.shape[0], block_rows(self.n_columns))
        return np.concatenate([of_block(dense(X[part])) for part in parts])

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
