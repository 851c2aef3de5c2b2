"""A fitted classifier: a circuit whose outputs are class scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from vanishing._blocks import block_rows, dense, require_finite, slices
from vanishing._model import fixed_point, kernel, packing
from vanishing._model.checks import check_indices, require
from vanishing._model.circuit import Circuit
from vanishing._model.encoding import Categories, Encoding
from vanishing._model.evaluate import require_columns
from vanishing._model.quantizer import REACH, Quantizer
from vanishing._model.steps import Absolute, Linear
from vanishing._model.storage import index_bytes
from vanishing._model.tree import Evaluator, Tree, columns_read, pieces_of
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
    #: One more step, with a value for each class. A row is unknown if the value of its best class
    #: is above the `threshold`.
    novelty: Linear | None = None
    threshold: float = 0.0
    #: Set if rows may have categories and gaps. It comes after the quantizer, if there is one.
    encoding: Encoding | None = None
    #: Whether C gets an int8 circuit's weights in the quickest form, rather than the smallest.
    is_quick: bool = False
    #: Set if rows can exit early, to the mean cost of some that set no margin.
    mean_ops: float | None = None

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
        if (encoding := self.encoding) is not None:
            require(encoding.size == self.circuit.n_columns, "its features differ")
            require(encoding.values.dtype == self.circuit.dtype, "its features differ in precision")
        if self.quantizer is not None:
            fixed_point.check(self.whole)
            read = columns_read(self.circuit)
            if encoding is not None:
                read, values = encoding.columns, encoding.values
                require((values == values.round().clip(-REACH, REACH)).all(), "a value is no int16")
            fits = self.quantizer.n_columns == self.n_columns
            require(fits and np.isin(read, self.quantizer.columns).all(), "a column has no scale")

    @property
    def n_columns(self) -> int:
        return (self.encoding or self.circuit).n_columns

    @property
    def categories(self) -> Categories | None:
        """None unless it takes categories and gaps."""
        return None if self.encoding is None else self.encoding.categories

    @property
    def n_ops(self) -> int:
        return self.whole.n_ops + (0 if self.encoding is None else self.encoding.size)

    @property
    def n_bytes(self) -> int:
        """The size of the constant tables in exported C, indices included."""
        itemsize = self.circuit.dtype.itemsize if self.quantizer is None else 2
        entry = 0 if self.encoding is None else self.encoding.n_bytes(itemsize)
        if self.quantizer is None:
            return entry + self.whole.n_bytes
        shared = index_bytes(self.quantizer.columns) if self.shares_columns else 0
        return entry + packing.n_bytes(self.whole, self.is_quick) + self.quantizer.n_bytes - shared

    @property
    def shares_columns(self) -> bool:
        """Whether one table lists the columns both for the quantizer and for the circuit."""
        if self.quantizer is None or self.encoding is not None or isinstance(self.circuit, Tree):
            return False
        return np.array_equal(self.quantizer.columns, self.circuit.projection.columns)

    @cached_property
    def whole(self) -> Circuit | Tree:
        """The circuit that outputs the scores and then the novelties, if there are any."""
        if self.novelty is None:
            return self.circuit
        require(isinstance(self.circuit, Circuit), "a tree has no novelty")
        assert isinstance(self.circuit, Circuit)
        longer = self.circuit.then(self.novelty)
        whole = longer.with_outputs(np.append(self.circuit.outputs, longer.outputs))
        return whole.pruned() if self.quantizer is None else whole

    @property
    def polynomials(self) -> list[Circuit]:
        """For each piece, the signed polynomials, before their absolute values are taken."""

        def signed(circuit: Circuit) -> Circuit:
            inputs = [step.inputs for step in circuit.steps if isinstance(step, Absolute)]
            return circuit.with_outputs(np.concatenate([np.arange(0), *inputs]))

        return [signed(piece) for piece in pieces_of(self.circuit)]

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
        """The class with the highest score at each row."""
        if self.encoding is None:  # For one row, each call on the way counts.
            return self.classes.take(kernel.argmax(self.circuit, X, self.quantizer))
        return self.classes.take(self._on_inputs(X, partial(kernel.argmax, self.circuit)))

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

    def circuit_inputs(self, X: Array) -> Array:
        """What the circuit reads at these rows."""
        require_finite(X, allow_gaps=self.encoding is not None)
        X = X if self.quantizer is None else self.quantizer.apply(X)
        return X if self.encoding is None else self.encoding.apply(X)

    def _run(
        self,
        circuit: Circuit | Tree,
        X: Matrix,
        finish: Callable[[Floats], Array],
        compiled: bool = True,
    ) -> Array:
        evaluate = kernel.evaluate if compiled else kernel.by_numpy
        return self._on_inputs(X, lambda rows, entry: evaluate(circuit, rows, finish, entry))

    def _on_inputs(self, X: Matrix, of_rows: Callable[[Matrix, Quantizer | None], Array]) -> Array:
        """`of_rows` quantizes the rows itself, unless categories must be encoded after that."""
        if self.encoding is None:
            return of_rows(X, self.quantizer)
        require_columns(self, X)
        parts = slices(X.shape[0], block_rows(self.n_columns))
        blocks = (self.circuit_inputs(dense(X[part])) for part in parts)
        return np.concatenate([of_rows(block, self._after_encoding) for block in blocks])

    @cached_property
    def _after_encoding(self) -> Quantizer | None:
        return self.quantizer and Quantizer.of_integers(self.circuit.n_columns)

    def _in_double(self, outputs: Floats) -> Floats:
        return np.multiply(outputs, self.unit, dtype=np.float64)

    def _circuit_for(self, X: Matrix) -> Circuit | Tree:
        """Scores of float64 rows are float64 throughout: float32 rounding varies with the batch."""
        is_finer = X.dtype == np.float64 != self.circuit.dtype
        return self._double_circuit if is_finer else self.circuit

    @cached_property
    def _double_circuit(self) -> Circuit | Tree:
        return self.circuit.astype(np.float64)


def softmax(scores: Floats, axis: int = 1) -> Floats:
    """Probabilities from scores, computed in place."""
    scores -= scores.max(axis=axis, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=axis, keepdims=True)
    return scores
