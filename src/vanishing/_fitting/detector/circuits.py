"""The detector's two circuits, for complete rows and for those with gaps.

Each measures a row's distance from the pieces and the square of its worst cell, and joins them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vanishing._fitting.detector.cells import fit_cells, fit_scales
from vanishing._fitting.detector.pieces import Pieces, Size
from vanishing._model.cells import Cells, Scales
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.evaluate import evaluate
from vanishing._model.steps import Absolute, Linear, Logarithm, Minimum, Products
from vanishing._typing import Floats, Indices

_MAX_PREDICTORS = 8
#: A cell counts for nothing until it is nearly as rare as one row in a hundred, and then rises so
#: many times as fast as the distance. Below that, the distance ranks rows better.
_STEEPNESS = 3.0
_LOGARITHM_OPS = 11


class Plan(NamedTuple):
    """How large the parts are."""

    size: Size
    #: Of each cell. If 0, the cells are left out of the circuits, and all scales are linear.
    n_predictors: int
    #: The pieces that rows with gaps are measured from.
    n_centres: int

    @classmethod
    def within(cls, ops: float, n_rows: int, scales: Scales) -> "Plan":
        """The cells take at most half of the `ops` that the smallest plan leaves over."""
        n_columns, spare = len(scales.knees), ops - cls.least_ops(len(scales.knees))
        logarithms = _LOGARITHM_OPS * int(np.count_nonzero(scales.knees))
        for count in range(_MAX_PREDICTORS, -1, -1):
            weights = 2 * n_columns * min(count + 1, n_columns)
            cells = (logarithms + weights + 2 * n_columns + 4) * (count > 0)
            if cells + weights <= spare / 2 or not count:
                break
        ops -= 2 * n_columns + cells + 1
        size = Size.within(ops, n_rows, n_columns)
        n_centres = min((ops - weights - 4 * n_columns) / (2 * n_columns + 1), size.n_pieces)
        return cls(size, count, int(n_centres))

    @staticmethod
    def least_ops(n_columns: int) -> int:
        return 2 * n_columns + Size(1, 1).n_ops(n_columns) + 1


@dataclass(frozen=True)
class Measures:
    """Circuits that output a row's distance and, if the plan has room, its worst cell."""

    cells: Cells
    of_whole: Circuit
    of_partial: Circuit

    @classmethod
    def fitted(cls, X: Floats, plan: Plan, spare_ranges: Floats) -> "Measures":
        """`X` has no gaps."""
        scales = fit_scales(X, spare_ranges, is_linear=not plan.n_predictors)
        pieces = Pieces.fitted(Z := scales.apply(X), plan.size)
        cells = fit_cells(scales, Z, plan.n_predictors or _MAX_PREDICTORS)
        circuit, z, no_gaps = _coordinates(scales, n_flags=0)
        of_whole = pieces.distance(circuit, z)
        if plan.n_predictors:
            of_whole = _with_worst_cell(of_whole, cells, z, no_gaps)
        circuit, z, gaps = _coordinates(scales, n_flags=len(z))
        of_partial = pieces.gap_distance(circuit, z, gaps, plan.n_centres)
        if plan.n_predictors:
            of_partial = _with_worst_cell(of_partial, cells, z, gaps)
        return cls(cells, of_whole, of_partial)

    def values(self, X: Floats, filled: Floats) -> Floats:
        """The outputs of both, of shape (2, n_rows, n_outputs). `filled` is `X` without gaps."""
        flagged = self.cells.scales.with_flags(X)
        return np.array([evaluate(self.of_whole, filled), evaluate(self.of_partial, flagged)])


class Join(NamedTuple):
    """A row's strangeness is the largest of ``slopes * measures + offsets``."""

    slopes: Floats
    offsets: Floats

    @classmethod
    def of(cls, rare: Floats, level: float) -> "Join":
        """The one that takes each of the `rare` measures to `level`."""
        steepness = np.array([1, _STEEPNESS])[: len(rare)]
        return cls(level * steepness / rare, level * (1 - steepness))

    def values(self, measures: Floats) -> Floats:
        return np.max(self.slopes * measures + self.offsets, axis=1)

    def after(self, circuit: Circuit) -> Circuit:
        if len(self.slopes) == 1:
            return circuit.then(Linear(circuit.outputs, self.slopes[None], self.offsets))
        negated = Linear(circuit.outputs, -np.diag(self.slopes), -self.offsets, sparse=True)
        circuit = circuit.then(negated)
        circuit = circuit.then(Minimum(circuit.outputs))
        return circuit.then(Linear(circuit.outputs, -np.ones((1, 1)), np.zeros(1)))


def _coordinates(scales: Scales, n_flags: int) -> tuple[Circuit, Indices, Indices]:
    """A circuit that computes `Scales.apply`, with the numbers of its z and of its gap flags."""
    knees, z = scales.knees, np.arange(len(scales.knees))
    center = np.r_[np.where(knees, 0, scales.center), np.zeros(n_flags)]
    weights = np.diag(1 / np.r_[np.where(knees, knees, scales.spread), np.ones(n_flags)])
    columns, zeros = np.arange(len(center)), np.zeros(len(center))
    circuit = Circuit.of(Projection(len(center), columns, weights, zeros, center, sparse=True))
    if count := len(bent := np.flatnonzero(knees)):
        # The logarithm of 1 + the positive part, less that of 1 + the negative part.
        circuit, identity = circuit.then(Absolute(bent)), np.eye(count)
        halves = np.kron([[0.5, 0.5], [0.5, -0.5]], identity)
        circuit = circuit.then(
            Linear(np.r_[circuit.outputs, bent], halves, zeros[:1].repeat(2 * count), True)
        )
        circuit = circuit.then(Linear(circuit.outputs, np.eye(2 * count), np.ones(2 * count), True))
        circuit = circuit.then(Logarithm(circuit.outputs))
        spread, center = scales.spread[bent], scales.center[bent]
        signs = np.kron([1, -1], identity / spread)
        circuit = circuit.then(Linear(circuit.outputs, signs, -center / spread, sparse=True))
        z[bent] = circuit.outputs
    return circuit, z, columns[len(z) :]


def _with_worst_cell(circuit: Circuit, cells: Cells, z: Indices, gaps: Indices) -> Circuit:
    """Adds the square of the largest of `Cells.scores` to the outputs."""
    # Each score negated, and a zero, since only a minimum can be taken.
    sides = np.dstack([-cells.weights, cells.allowances[:, :, : len(gaps)]])
    negated, distance = np.vstack([*sides, np.zeros(sides.shape[2])]), circuit.outputs
    circuit = circuit.then(Linear(np.r_[z, gaps], negated, np.zeros(len(negated)), sparse=True))
    circuit = circuit.then(Minimum(circuit.outputs))
    circuit = circuit.then(Products(circuit.outputs, circuit.outputs))
    return circuit.with_outputs(np.r_[distance, circuit.outputs])
