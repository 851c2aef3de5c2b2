"""A fitted classifier: a circuit whose outputs are class scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vanishing._model import kernel
from vanishing._model.checks import check_indices, require
from vanishing._model.circuit import Circuit
from vanishing._model.encoding import Encoding
from vanishing._model.frontier import Frontier
from vanishing._model.predictor import Predictor
from vanishing._model.quantizer import Quantizer
from vanishing._model.steps import Absolute, Linear
from vanishing._model.tree import Evaluator, Tree, pieces_of
from vanishing._typing import Array, Floats, Indices, Matrix


@dataclass(frozen=True, eq=False)
class Classifier(Predictor):
    """Polynomials, their absolute values and a linear head, with one output for each class."""

    circuit: Circuit | Tree
    classes: Array
    #: For each polynomial, piece after piece, the index of the class on which it is small.
    owners: Indices
    degree: int
    quantizer: Quantizer | None = None
    #: The score that an int8 circuit's output of 1 stands for.
    unit: float = 1.0
    #: One more step, with a value for each class. A row is unknown if the value of its best class
    #: is above the `threshold`.
    novelty: Linear | None = None
    threshold: float = 0.0
    encoding: Encoding | None = None
    is_quick: bool = False
    #: Set if rows can exit early, to the mean cost of some that set no margin.
    mean_ops: float | None = None
    frontier: Frontier | None = None

    def __post_init__(self) -> None:
        require(self.classes.shape == (self.circuit.n_outputs,), "a class has no score")
        require(self.degree >= 1, "its degree is not positive")
        n_polynomials = sum(each.n_outputs for each in self.polynomials)
        check_indices("owners", self.owners, length=n_polynomials, below=len(self.classes))
        require(0 < self.unit < 1e30, "the unit of its scores is out of range")
        require(0 <= (self.mean_ops or 0) <= self.n_ops, "its mean cost is out of range")
        if self.novelty is not None:
            require(self.whole.n_outputs == 2 * len(self.classes), "a class has no novelty")
            require(np.isfinite(self.threshold), "its threshold is not finite")
        self._check_entry()

    @cached_property
    def whole(self) -> Circuit | Tree:
        """The circuit that outputs the scores and then the novelties, if there are any."""
        if self.novelty is None:
            return self.circuit
        circuit, *others = pieces_of(self.circuit)
        require(not others, "a tree has no novelty")
        longer = circuit.then(self.novelty)
        whole = longer.with_outputs(np.append(circuit.outputs, longer.outputs))
        return whole.pruned() if self.quantizer is None else whole

    @property
    def polynomials(self) -> list[Circuit]:
        """For each piece, the signed polynomials, before their absolute values are taken."""
        circuits = []
        for piece in pieces_of(self.circuit):
            inputs = [step.inputs for step in piece.steps if isinstance(step, Absolute)]
            circuits.append(piece.with_outputs(np.concatenate([np.arange(0), *inputs])))
        return circuits

    def spelled_as(self, spellings: tuple[str, ...] | None) -> "Classifier":
        """With its classes as they were typed, where that differs: 007 or +1, say."""
        if spellings in (None, (*map(str, self.classes),)):
            return self
        return replace(self, classes=np.array(spellings))

    def scores(self, X: Matrix) -> Floats:
        """Log probabilities up to a constant per row, of shape (n_rows, n_classes)."""
        return self._run(self._circuit_for(X), X, self._in_double)

    def probabilities(self, X: Matrix) -> Floats:
        return self._run(self._circuit_for(X), X, lambda out: softmax(self._in_double(out)))

    def predict(self, X: Matrix) -> Array:
        return self.classes.take(self._run(self.circuit, X, kernel.best))

    def novelties(self, X: Matrix) -> Floats:
        """How unlike its best class each row is."""

        def of_best(out: Floats) -> Floats:
            scores, novelties = np.hsplit(out, 2)
            return novelties[np.arange(len(out)), scores.argmax(axis=1)].astype(np.float64)

        return self._run(self.whole, X, of_best, compiled=False)

    def is_unknown(self, X: Matrix) -> Array:
        return self.novelties(X) > self.threshold

    def apply(self, X: Matrix, finish: Callable[[Floats], Array], evaluate: Evaluator) -> Array:
        """`finish` of the scores, block by block, on the kernel if `evaluate` is the kernel's."""
        compiled = evaluate is kernel.evaluate
        return self._run(self.circuit, X, lambda out: finish(self.unit * out), compiled)

    def _in_double(self, outputs: Floats) -> Floats:
        return np.multiply(outputs, self.unit, dtype=np.float64)


def softmax(scores: Floats, axis: int = 1) -> Floats:
    """Probabilities from scores, computed in place."""
    scores -= scores.max(axis=axis, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=axis, keepdims=True)
    return scores
