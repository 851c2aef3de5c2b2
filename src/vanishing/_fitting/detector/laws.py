"""The part of a detector's score that comes from the discovered laws."""

from dataclasses import replace

import numpy as np

from vanishing._fitting.fences import MOST_OUTLIERS
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.law import LIMIT, Law, Verdict
from vanishing._model.laws import circuit_of
from vanishing._model.steps import Linear, Products
from vanishing._model.terms import Terms
from vanishing._typing import Array, Floats

#: In radii. An exact equation must still hold for rows that are rounded to float32.
_LEAST_NOISE = 1e-6


def trusted(laws: tuple[Law, ...], X: Floats, share: float) -> list[Law]:
    """The laws that new ordinary rows will keep, if `share` of them may be flagged.

    Among sparse columns some are constant, or alike, by chance. As in Good and Turing's estimate,
    new rows will break those laws as often as a row of `X` is the only exception in some column.

    A long law on few rows fits them far better than new ones. A term that is chosen among p columns
    uses up about 2 ln p rows (Foster and George's risk inflation), and half of them must be left.
    """
    is_unusual = np.median(X, axis=0) != X
    lone_share = is_unusual[:, is_unusual.sum(axis=0) == 1].any(axis=1).mean()
    is_sparse = is_unusual.mean(axis=0) <= MOST_OUTLIERS
    most_terms = len(X) / 2 / (2 * np.log(X.shape[1] + 1))
    return [
        law
        for law in laws
        if law.verdict is not Verdict.APPROXIMATE
        and law.share >= 1 - MOST_OUTLIERS
        and sum(len(factor.monomials) for factor in law.expression.factors) <= most_terms
        and not (lone_share > share / 4 and is_sparse[law.columns].all())
    ]


def affordable(laws: list[Law], ops: float, n_columns: int) -> list[Law]:
    """Those whose squares can be added to a score within `ops`, the earlier ones first."""
    kept = []
    for law in laws:
        if (cost := squared_misses([law], n_columns, 0.0).n_ops + 1) <= ops:
            kept.append(law)
            ops -= cost
    return kept


def optimism(laws: list[Law], X: Floats, is_ordinary: Array) -> Floats:
    """For each row and law, how much larger its square would be in a fit without that row.

    Leaving a row out of a least-squares fit divides its residual by one less its leverage.
    """
    factors = np.ones((len(X), len(laws)))
    for own, law in zip(factors.T, laws, strict=True):
        if law.verdict is not Verdict.EXACT:
            expression = law.expression
            Z = expression.scaled(X[is_ordinary]) - expression.origin[:, None]
            terms = Terms.of(tuple(expression.centred), len(Z)).values(Z).T
            terms /= np.linalg.norm(terms, axis=0) + np.finfo(np.float64).tiny
            # The last direction is the law itself.
            leverages = np.sum(np.linalg.svd(terms, full_matrices=False)[0][:, :-1] ** 2, axis=1)
            own[is_ordinary] = np.maximum(1 - leverages, 1 / len(X)) ** -2
    return factors


def squared_misses(laws: list[Law], n_columns: int, precision: float) -> Circuit:
    """Outputs the square of each law, over its noise on rows of this `precision`."""
    units = np.ones(n_columns)
    circuit = circuit_of(laws, units, np.arange(n_columns))
    circuit = replace(circuit, projection=replace(circuit.projection, sparse=True))
    factors = np.zeros(circuit.size)
    for law, output in zip(laws, circuit.outputs, strict=True):
        errors = _LEAST_NOISE * law.extent + precision * np.abs(law.middle)
        noise = max(law.rms_value * law.limit / LIMIT, np.hypot.reduce(law.slopes * errors))
        factors[output] = law.slope(units[law.columns]) / noise
    steps = (
        replace(step, weights=step.weights * factors[place, None], bias=step.bias * factors[place])
        if isinstance(step, Linear)
        else step
        for step, place in circuit.placed_steps()
    )
    circuit = replace(circuit, steps=tuple(steps))
    return circuit.then(Products(circuit.outputs, circuit.outputs))


def side_by_side(first: Circuit, second: Circuit) -> Circuit:
    """One circuit with the outputs of both. The first must read and centre every column."""
    center, n_columns = first.projection.center, first.n_columns
    assert center is not None
    both = first, second.recentred(center, np.ones(n_columns))
    weights = np.vstack([each.projection.jacobian().T for each in both])
    bias = np.concatenate([each.projection.bias for each in both])
    merged = Circuit.of(
        Projection(n_columns, np.arange(n_columns), weights, bias, center, sparse=True)
    )
    outputs = []
    for circuit, start in zip(both, [0, first.projection.size], strict=True):
        n_linear = circuit.projection.size
        numbers = np.r_[
            start + np.arange(n_linear), merged.size + np.arange(circuit.size - n_linear)
        ]
        for step in circuit.steps:
            merged = merged.then(step.restricted(np.ones(step.size, bool), numbers))
        outputs.append(numbers[circuit.outputs])
    return merged.with_outputs(np.concatenate(outputs))
