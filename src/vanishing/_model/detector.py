"""A fitted outlier detector: how strange a row is, and a threshold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vanishing._blocks import dense, require_finite, slices
from vanishing._errors import InputError
from vanishing._model import kernel
from vanishing._model.cells import Cells
from vanishing._model.checks import require
from vanishing._model.circuit import Circuit
from vanishing._model.constraints import Constraint, Rule, of_law
from vanishing._model.evaluate import require_columns
from vanishing._model.ideal import Ideal
from vanishing._model.laws import Laws
from vanishing._model.steps import Linear, Products
from vanishing._model.tree import Evaluator
from vanishing._typing import Array, Floats, Indices, Matrix

_VALUES_AT_ONCE = 2**20
#: The strangeness of a row that has no values.
_BLANK = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Detector:
    """A row's score is minus its strangeness: the most that a circuit or a constraint gives it.

    Up to format version 2 there is only `circuit`, which has the laws in it and takes no gaps.
    """

    circuit: Circuit
    #: Rows that score lower are outliers.
    offset: float
    #: The equations that ordinary rows satisfy, if there are any. Format version 1 has an `Ideal`.
    ideal: Laws | Ideal
    #: Whether the circuit's last step gives the strangeness. In format version 1 the squares of its
    #: outputs have yet to be added up.
    is_summed: bool = False
    cells: Cells | None = None
    #: For rows with gaps. It reads a row with `Scales.usual` in them, and then a flag for each.
    gap_circuit: Circuit | None = None
    #: For each law, why it is left out of the score. Empty if it is not.
    omissions: tuple[str, ...] = ()
    #: The strangeness of a row that just breaks a noisy law.
    noisy_level: float = 0.0
    rules: tuple[Rule, ...] = ()
    #: The bits of precision that hold the recorded digits which the exact constraints compare.
    n_bits: int = 0

    def __post_init__(self) -> None:
        require(np.isfinite([self.offset, self.noisy_level]).all(), "its threshold is not finite")
        widths = {self.circuit.n_columns, self.ideal.circuit.n_columns}
        widths |= {len(rule.names) for rule in self.rules}
        require((self.cells is None) == (self.gap_circuit is None), "a part of it is missing")
        if self.cells is not None and self.gap_circuit is not None:
            widths |= {len(self.cells.reach)}
            require(self.gap_circuit.n_columns == 2 * len(self.cells.reach), "it has no gap flags")
        require(len(widths) == 1, "its parts differ in width")
        n_laws = len(self.ideal.laws) if isinstance(self.ideal, Laws) else 0
        require(len(self.omissions) in (0, n_laws), "its laws are miscounted")
        for circuit in self.circuits:
            last = circuit.steps[-1:]
            ends_in_sum = last and isinstance(last[0], Linear) and last[0].size == 1
            is_output = circuit.outputs.tolist() == [circuit.size - 1]
            require(ends_in_sum and is_output, "its score is not a sum")

    @cached_property
    def circuits(self) -> tuple[Circuit, ...]:
        """Those that output the strangeness: of complete rows, and of rows with gaps."""
        if self.is_summed:
            return (self.circuit,) if self.gap_circuit is None else (self.circuit, self.gap_circuit)
        squares = self.circuit.then(Products(self.circuit.outputs, self.circuit.outputs))
        ones = np.ones((1, squares.n_outputs), squares.dtype)
        return (squares.then(Linear(squares.outputs, ones, np.zeros(1, squares.dtype))),)

    @cached_property
    def watched(self) -> Laws | Ideal:
        """The laws that count in the score."""
        if not (self.omissions and isinstance(self.ideal, Laws)):
            return self.ideal
        pairs = zip(self.ideal.laws, self.omissions, strict=True)
        return replace(self.ideal, laws=tuple(law for law, reason in pairs if not reason))

    def precision(self, X: Array | None = None) -> float:
        """The relative rounding error of the detector's own type, or of `X`'s if that is more."""
        is_single = X is not None and X.dtype.kind == "f" and X.dtype.itemsize <= 4
        return float(np.finfo(np.float32 if is_single else self.circuit.dtype).eps)

    @cached_property
    def constraints(self) -> list[Constraint]:
        """Those of the laws and the rules."""
        laws = self.watched.laws if self.omissions and isinstance(self.watched, Laws) else ()
        found = [of_law(law, is_cheap=self.circuit.dtype == np.float32) for law in laws]
        return found + [each for rule in self.rules for each in rule.constraints]

    def charge(self, constraint: Constraint) -> tuple[float, float]:
        """A ratio above the first number has a strangeness of its square times the second."""
        return (1.0, -1.001 * self.offset) if constraint.is_exact else (0.0, self.noisy_level)

    @property
    def n_ops(self) -> int:
        """Those of the dearest row."""
        by_circuit = max(circuit.pruned().n_ops for circuit in self.circuits)
        return by_circuit + sum(each.n_ops for each in self.constraints)

    def scores(self, X: Matrix, evaluate: Evaluator = kernel.evaluate) -> Floats:
        """Lower is stranger. Always finite."""
        blocks = self._blocks(X)
        return -np.concatenate([self.strangeness(b, self.precision(b), evaluate) for b in blocks])

    def margins(self, X: Matrix) -> Floats:
        """Negative for outliers."""
        return self.scores(X) - self.offset

    def predict(self, X: Matrix) -> Indices:
        """-1 for outliers and 1 for other rows."""
        return np.where(self.scores(X) < self.offset, -1, 1)

    def strangeness(self, X: Array, precision: float, evaluate: Evaluator) -> Floats:
        """Of one block of rows, which were stored with this `precision`."""
        if self.cells is None or not np.isnan(X.min(initial=0)):
            found = evaluate(self.circuits[0], X, _magnitude)
        else:
            gaps, found = np.isnan(X), np.full(len(X), _BLANK)
            is_whole, is_partial = ~gaps.any(axis=1), gaps.any(axis=1) & ~gaps.all(axis=1)
            found[is_whole] = evaluate(self.circuits[0], X[is_whole], _magnitude)
            flagged = self.cells.scales.with_flags(X[is_partial])
            found[is_partial] = evaluate(self.circuits[1], flagged, _magnitude)
        for constraint in self.constraints:
            ratios, (least, level) = constraint.ratios(X, precision), self.charge(constraint)
            found = np.maximum(found, level * ratios**2 * (ratios > least))
        return found

    def column_scores(self, X: Matrix) -> Floats:
        """Each cell's own score, plus the ratio of each broken constraint that holds its column."""
        if self.cells is None:
            raise InputError(
                "This detector was saved by an earlier release, and has no scores for cells. "
                "Fit it again."
            )
        parts = []
        for block in self._blocks(X):
            require_finite(block, allow_gaps=True)
            parts.append(self.cells.scores(block))
            for constraint in self.constraints:
                ratios = constraint.ratios(block, self.precision(block))[:, None]
                parts[-1][:, constraint.columns] += ratios * (ratios > 1)
        return np.concatenate(parts)

    def broken_rules(self, X: Array) -> Array:
        """Whether each row breaks each rule."""
        broken = [rule.is_broken(X, self.precision(X)) for rule in self.rules]
        return np.array(broken, bool).reshape(len(self.rules), len(X)).T

    def _blocks(self, X: Matrix) -> Iterator[Array]:
        require_columns(self.circuit, X)
        return (dense(X[part]) for part in slices(X.shape[0], _VALUES_AT_ONCE // X.shape[1]))


def _magnitude(strangeness: Floats) -> Floats:
    """Only rounding or an overflow makes a strangeness negative."""
    return np.abs(strangeness[:, 0], dtype=np.float64)
