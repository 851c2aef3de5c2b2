"""Circuits that measure a row's distance from the pieces, and the square of its worst cell."""

from typing import NamedTuple

import numpy as np

from vanishing._fitting.detector.cells import fit_cells, fit_scales
from vanishing._fitting.detector.pieces import distance, gap_distance
from vanishing._model.cells import Cells, Scales
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.steps import Absolute, Linear, Logarithm, Minimum, Products
from vanishing._typing import Floats, Indices

_MAX_PIECES, _ROWS_PER_PIECE, _MAX_DIRECTIONS, _MAX_PREDICTORS = 128, 10, 48, 8
#: Under a budget, directions are given up until there is room for this many pieces.
_FEWEST_PIECES = 12
#: The matrices of cells and scales grow with the square of the columns.
_MAX_COLUMNS = 1000
_LOGARITHM_OPS = 11


class Plan(NamedTuple):
    """How large the parts are."""

    n_pieces: int
    n_directions: int
    #: Of each cell. If 0, the cells are left out of the circuits, and all scales are linear.
    n_predictors: int
    #: The pieces that rows with gaps are measured from.
    n_centres: int

    @classmethod
    def within(cls, ops: float, n_rows: int, scales: Scales) -> "Plan":
        """The cells take at most half of the `ops` that the smallest plan leaves over."""
        n_columns, spare = len(scales.knees), ops - cls.least_ops(len(scales.knees))
        logarithms = _LOGARITHM_OPS * int(np.count_nonzero(scales.knees))
        for count in range(_MAX_PREDICTORS if n_columns <= _MAX_COLUMNS else 0, -1, -1):
            weights = 2 * n_columns * min(count + 1, n_columns)
            cells = (logarithms + weights + 2 * n_columns + 4) * (count > 0)
            if cells + weights <= spare / 2 or not count:
                break
        ops -= 2 * n_columns + cells + 1
        wanted = int(np.clip(n_rows // _ROWS_PER_PIECE, 1, _MAX_PIECES))
        sizes = (
            (n_pieces, width)
            for width in range(min(n_columns, _MAX_DIRECTIONS, n_rows), 0, -1)
            for n_pieces in range(wanted, min(wanted, _FEWEST_PIECES, width) - 1, -1)
            if _distance_ops(n_pieces, width, n_columns) <= ops
        )
        n_pieces, width = next(sizes, (1, 1))
        n_centres = min((ops - weights - 4 * n_columns) / (2 * n_columns + 1), n_pieces)
        return cls(n_pieces, width, count, int(n_centres))

    @staticmethod
    def least_ops(n_columns: int) -> int:
        return 2 * n_columns + _distance_ops(1, 1, n_columns) + 1


def _distance_ops(n_pieces: int, width: int, n_columns: int) -> int:
    """A bound on those that `distance` adds."""
    front = width * n_columns + 2 * (n_columns + width) if width < n_columns else 0
    return front + n_pieces * (width * (width + 1) // 2 + 2 * width + 1)


def measures(X: Floats, plan: Plan, spare_ranges: Floats) -> tuple[Cells, list[Circuit]]:
    """The cells of rows without gaps, and circuits for new rows that are complete or have gaps.

    Each outputs the distance and, if the plan has room, the worst cell.
    """
    scales = fit_scales(X, spare_ranges, is_linear=not plan.n_predictors)
    cells = fit_cells(scales, Z := scales.apply(X), plan.n_predictors or _MAX_PREDICTORS)

    def with_cells(circuit: Circuit, z: Indices, gaps: Indices) -> Circuit:
        return _with_worst_cell(circuit, cells, z, gaps) if plan.n_predictors else circuit

    circuit, z, gaps = _coordinates(scales, 0)
    circuit, centres = distance(circuit, z, Z, plan.n_pieces, plan.n_directions)
    complete = with_cells(circuit, z, gaps)
    circuit, z, gaps = _coordinates(scales, X.shape[1])
    centres = centres[: plan.n_centres] if plan.n_centres > 1 else np.zeros((1, len(z)))
    return cells, [complete, with_cells(gap_distance(circuit, z, gaps, centres), z, gaps)]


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
            Linear(np.r_[circuit.outputs, bent], halves, np.zeros(2 * count), True)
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
    negated, outputs = np.vstack([*sides, np.zeros(sides.shape[2])]), circuit.outputs
    circuit = circuit.then(Linear(np.r_[z, gaps], negated, np.zeros(len(negated)), sparse=True))
    circuit = circuit.then(Minimum(circuit.outputs))
    circuit = circuit.then(Products(circuit.outputs, circuit.outputs))
    return circuit.with_outputs(np.r_[outputs, circuit.outputs])
