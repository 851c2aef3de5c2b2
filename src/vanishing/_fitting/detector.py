"""Score rows by every polynomial up to degree 2, and by the equations of the shape, if it has any.

The sum of the squares of an orthonormal basis is the inverse Christoffel function.
Components that nearly vanish get the most weight, so no tolerance has to cut them off.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from vanishing._blocks import Block, ColumnSummary, Rows
from vanishing._fitting.discovery.fit import discover
from vanishing._fitting.frame import Frame, own_units
from vanishing._fitting.sample import draw
from vanishing._fitting.vca.cuts import Counts
from vanishing._fitting.vca.fit import grow_basis
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.detector import Detector
from vanishing._model.law import LIMIT, Verdict
from vanishing._model.laws import Laws
from vanishing._model.steps import Linear
from vanishing._typing import Array, Floats, Indices

_Affine = TypeVar("_Affine", Linear, Projection)

#: Every component is allowed this much noise, in radii, beyond what the training rows show.
_RIDGE = 0.02
_MAX_DIRECTIONS = 32
#: Columns whose spreads are within this ratio share one ridge.
_SAME_UNIT = 50
#: How far the fence stands from the central 80% of a column, in widths of that range.
_FENCE = 20
#: The share of the rows that may have one value in a measured column.
_MAX_TIES = 0.1
#: A law that fewer rows keep is broken by ordinary ones, since a tenth at most are outliers.
_KEPT = 0.88
#: In radii. An exact equation must still hold for rows that are rounded to float32.
_LEAST_NOISE = 1e-6
#: With no contamination given, at least this share of the training rows is flagged.
_LEAST_FLAGGED = 0.005


def fit_detector(rows: Rows, contamination: float | None, max_degree: int | None) -> Detector:
    """A detector that flags this share of `rows`, or those that stand clear of the rest."""
    drawn = draw(rows, ColumnSummary.of(rows))
    found = discover(rows, max_degree)
    circuit = _components(_within_fence(rows, drawn.X), min(max_degree or 2, 2))
    if found.laws:
        circuit = _side_by_side(circuit, _in_sigmas(found))
    detector = Detector(circuit, 0.0, found)
    scores = detector.scores(drawn.X)
    offset = _below(scores, drawn.repeats, contamination or _LEAST_FLAGGED)
    if contamination is None:
        lower, upper = np.quantile(np.sqrt(-scores), [0.25, 0.75])
        offset = max(offset, -(float(upper + 3 * (upper - lower) + 1) ** 2))
    return replace(detector, offset=offset)


def _within_fence(rows: Rows, X: Floats) -> Rows:
    """The rows without any so wild that they alone would set the scale."""
    low, high = np.quantile(X, [0.1, 0.9], axis=0)
    reach = np.where((high > low) & ~_has_ties(X), _FENCE * (high - low), np.inf)
    if np.mean(np.all((low - reach <= X) & (high + reach >= X), axis=1)) < 0.5:
        return rows
    return rows.map(
        lambda block: Block(block.X[((low - reach <= block.X) & (high + reach >= block.X)).all(1)])
    )


def _components(rows: Rows, degree: int) -> Circuit:
    """The linear components, and the quadratic ones of the widest directions, over their sizes."""
    columns = ColumnSummary.of(rows)
    frame = Frame.in_units(columns, rows.dtype, own_units(columns.std, _SAME_UNIT))
    n_directions = min(_MAX_DIRECTIONS, int(np.sqrt(2 * columns.count)))
    cut = Counts((rows.n_columns - n_directions, n_directions**2))
    basis, reason = grow_basis(rows, frame, cut, degree)
    ideal, ridge = basis.ideal(reason), _RIDGE * frame.unit
    # Generators have a gradient of 1, and the linear polynomials that were spared a variance of 1.
    wide = ideal.spectra[0].levels[ideal.spectra[0].n_vanishing :]
    return _side_by_side(
        _scaled(basis.linear_nonvanishing(), wide / np.hypot(wide, ridge)),
        _scaled(ideal.circuit, 1 / np.hypot(ideal.levels, ridge)),
    )


def _in_sigmas(found: Laws) -> Circuit:
    """Each law over its own noise, but for approximations and those that many rows break."""
    units, circuit = found.column_units, found.circuit
    weights = []
    for law in found.laws:
        least = _LEAST_NOISE * np.hypot.reduce(law.slopes * law.extent)
        noise = max(law.rms_value * law.limit / LIMIT, least)
        weights.append(law.slope(units[law.columns]) / noise)
    trusted = [law.verdict is not Verdict.APPROXIMATE and law.share >= _KEPT for law in found.laws]
    return _scaled(circuit, np.array(weights)).with_outputs(circuit.outputs[trusted]).pruned()


def _has_ties(X: Floats) -> Array:
    """Whether each column has one value in many rows, but not in all."""
    shares = np.array([np.unique(each, return_counts=True)[1].max() for each in X.T]) / len(X)
    return (shares > _MAX_TIES) & (shares < 1)


def _scaled(circuit: Circuit, weights: Floats) -> Circuit:
    """The circuit with each output multiplied by its weight. No other value may depend on them."""
    factors = np.ones(circuit.size)
    factors[circuit.outputs] = weights

    def scaled(step: _Affine, by: Floats) -> _Affine:
        return replace(step, weights=step.weights * by[:, None], bias=step.bias * by)

    steps = [
        scaled(step, factors[place]) if isinstance(step, Linear) else step
        for step, place in circuit.placed_steps()
    ]
    projection = scaled(circuit.projection, factors[: circuit.projection.size])
    return Circuit(projection, tuple(steps), circuit.outputs)


def _side_by_side(first: Circuit, second: Circuit) -> Circuit:
    """One circuit with the outputs of both."""
    center, projections = np.zeros(first.n_columns), (first.projection, second.projection)
    for each in projections:
        if each.center is not None:
            center[each.columns] = each.center
    weights = np.vstack([each.jacobian().T for each in projections])
    bias = [
        each.recentred(center, np.ones(len(center))).projection.bias for each in (first, second)
    ]
    merged = Circuit.of(
        Projection(len(center), np.arange(len(center)), weights, np.concatenate(bias), center)
    )
    outputs = []
    for circuit, start in [(first, 0), (second, first.projection.size)]:
        n_linear = circuit.projection.size
        numbers = np.r_[
            start + np.arange(n_linear), merged.size + np.arange(circuit.size - n_linear)
        ]
        for step in circuit.steps:
            merged = merged.then(step.restricted(np.ones(step.size, bool), numbers))
        outputs.append(numbers[circuit.outputs])
    return merged.with_outputs(np.concatenate(outputs))


def _below(scores: Floats, repeats: Indices, share: float) -> float:
    """A threshold that lies between two scores and leaves this share of the rows below it."""
    order = np.argsort(scores)
    count = max(round(share * repeats.sum()), 1)
    first_kept = min(int(np.searchsorted(repeats[order].cumsum(), count, "right")), len(order) - 1)
    if first_kept == 0:
        return float(scores[order[0]] * (1 + 1e-9))
    return float(np.sum(scores[order[first_kept - 1 : first_kept + 1]] / 2))
