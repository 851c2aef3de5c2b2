"""Forms near a fit that may describe the rows more briefly. Each is only a proposal.

They are ranked to first order at the rows' feet, the points of the zero set that they came from.
A multiple of the law vanishes there, and so cannot pass for an improvement.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations
from math import comb

import numpy as np

from vanishing._fitting.discovery.estimate import NEAR_ROUNDING, Fit, uncertainty
from vanishing._fitting.discovery.form import Form, is_square
from vanishing._fitting.evidence.noise import TINY, quantile
from vanishing._fitting.evidence.regression import gains
from vanishing._fitting.evidence.score import MOST_ROWS, SHARE, constant_cost, discerning_rows
from vanishing._fitting.evidence.table import SEARCH_ROWS
from vanishing._fitting.evidence.verdict import FEWEST_ROWS
from vanishing._linalg import EPS, impose
from vanishing._monomials import Monomial, divisors, n_monomials
from vanishing._typing import Indices

_MAX_SUPPORTS, _MAX_SHORT, _BEAM = 7000, 5, 30
#: Moments hold half of the digits, so by them nothing is nearer than this variance.
_MOMENT_ERROR = 1e-13


def pruned(fit: Fit, n_rows: float) -> Form:
    """The cheapest form on the way of dropping the least significant term, again and again.

    `n_rows` is the number of independent rows behind the fit.
    """
    form, table, n_rows = fit.form, fit.table, discerning_rows(n_rows)
    about_zero = form.about_zero(fit.origin)
    state = about_zero @ np.column_stack([fit.coefficients, uncertainty(fit)])
    state /= np.abs(state).max(axis=1, keepdims=True) + TINY
    size = float(np.mean(fit.deviations[fit.inliers] ** 2)) + 1 / len(fit.inliers)
    if fit.sharpness > NEAR_ROUNDING:
        n_rows = min(
            n_rows, FEWEST_ROWS
        )  # Errors of computation are smooth, and any term takes some up.
    degrees = np.array([len(each) for each in form.monomials])
    droppable = np.array([not (form.is_round and is_square(each)) for each in form.monomials])
    left, chi_square = set(form.monomials), 0.0
    best, least = form, form.cost(table) + len(form) * constant_cost(n_rows)
    while droppable.any() and len(left) > 1:
        scores = state[:, 0] ** 2 / (size * np.sum(state[:, 1:] ** 2, axis=1) + TINY)
        # Either of two terms may stand in for the other. Then the simpler one should stay.
        chosen = np.argmin(np.where(droppable, np.sqrt(2 * scores) - degrees, np.inf))
        chi_square += scores[chosen]
        loss = n_rows * np.log1p(chi_square / len(fit.inliers)) / 2
        if loss > least:
            break
        impose(state, state[chosen].copy())
        droppable[chosen] = False
        left.remove(form.monomials[chosen])
        shorter = Form.of(left, form.is_round)
        total = loss + shorter.cost(table) + len(left) * constant_cost(n_rows)
        if total < least and shorter.columns:
            best, least = shorter, total
    return best


def without_idle_columns(fit: Fit) -> Form:
    """Without the columns that move the value less than the noise does.

    A sphere's squares share one coefficient, so no test of a coefficient can drop one of them.
    """
    effects = (fit.residuals.gradient * fit.patch.spread) ** 2 @ (fit.kept / fit.variance)
    idle = {j for j, effect in zip(fit.columns, effects, strict=True) if effect < fit.kept.sum()}
    return Form.of((m for m in fit.form.monomials if idle.isdisjoint(m)), fit.form.is_round)


def grown(fit: Fit, context: tuple[int, ...], max_degree: int) -> list[Form]:
    """With one more term: the two that best lower the noise."""
    form, table = fit.form, fit.table
    terms = [each for each in _neighbours(fit, context) if len(each) <= max_degree]
    if not terms or form.is_round:
        return []
    places = fit.inliers[:MOST_ROWS]
    X, weights = table.X[:, fit.patch.rows[places]], 1 / fit.variance[places]
    X[list(form.columns)] = fit.feet[:, places]
    span = form.terms.values(fit.feet[:, places] - fit.origin[:, None])
    # The law's largest term is left out, or the others would cancel it and leave no residual.
    pivot = np.argmax(np.abs(fit.coefficients) * np.sqrt(span**2 @ weights))
    span = np.delete(span, pivot, axis=0) if len(span) > 1 else np.zeros_like(span) + TINY
    values = np.array([X[list(each)].prod(axis=0) for each in terms])
    saved, n_rows = gains(fit.residuals.values[places], span, values, weights)
    saved *= np.minimum(n_rows, discerning_rows(len(places)))
    forms = {k: Form.of([*form.monomials, terms[k]]) for k in np.argsort(-saved)[:_BEAM]}
    net = {k: saved[k] - each.cost(table) + form.cost(table) for k, each in forms.items()}
    ranked = sorted(net, key=net.__getitem__, reverse=True)[:2]
    return [forms[k] for k in ranked if net[k] > constant_cost(len(places))]


def _neighbours(fit: Fit, context: tuple[int, ...]) -> list[Monomial]:
    """Each column, and each term times or over one."""
    form = fit.form
    choices = tuple(range(fit.table.n_columns)), context
    near = next((each for each in choices if len(each) * len(form) <= SEARCH_ROWS), form.columns)
    terms: set[Monomial] = {(), *((j,) for j in range(fit.table.n_columns))}
    terms |= {(j, j) for j in near}
    for each in form.monomials:
        terms |= {*divisors(each).values(), *(tuple(sorted((*each, j))) for j in near)}
    return sorted(terms - set(form.monomials))


def shortened(fit: Fit, max_degree: int) -> Iterator[Form]:
    """The best forms of two terms, of three and so on, in the same columns and up to its length.

    Over a narrow range many sets of terms stand in for each other, so that dropping one at a time
    can end far from the shortest.
    """
    columns, table = fit.columns, fit.table
    degrees = range(min(max(fit.form.degree, 2) + 2, max_degree), 1, -1)
    counts = {degree: n_monomials(len(columns), degree) for degree in degrees}
    if not (degree := next((d for d in degrees if comb(counts[d], 3) <= _MAX_SUPPORTS), 0)):
        return
    places, dense = fit.inliers[:MOST_ROWS], Form.dense(columns, degree)
    X, weights = fit.patch.X[:, places], 1 / fit.variance[places]
    weights = np.minimum(weights / quantile(weights, SHARE), 1)
    values, gradient = dense.terms.values(X), fit.residuals.gradient[:, places]
    noise = fit.noise.in_columns(X) + EPS**2
    squares = (values * weights) @ values.T
    expected = dense.terms.gram(dense.terms.partials(X), weights * noise)
    level = weights @ (fit.variance[places] + _MOMENT_ERROR * fit.residuals.chance[places])
    expected *= level / (weights @ np.sum(noise * gradient**2, axis=0) + TINY)
    sizes = np.outer(*[np.sqrt(squares.diagonal()) + EPS**2] * 2)
    squares, expected = squares / sizes + _MOMENT_ERROR * np.eye(len(sizes)), expected / sizes

    n_rows = discerning_rows(len(fit.inliers))
    holds = np.array([[j in each for j in columns] for each in dense.monomials])
    for size in range(2, min(len(fit.form), _MAX_SHORT) + 1):
        if size <= 3:
            supports = _subsets(len(dense), size)
        supports = supports[holds[supports].sum(axis=1).max(axis=1) < size]  # They share no factor.
        blocks = supports[:, :, None], supports[:, None, :]
        # This trace is the sum of the inverse squared levels, of which the lowest rules.
        fitness = np.einsum("ijj->i", np.linalg.solve(squares[blocks], expected[blocks]))
        leaders = np.argsort(-fitness)[:_BEAM]
        forms = [Form.of(dense.monomials[k] for k in each) for each in supports[leaders]]
        savings = n_rows * np.log(np.maximum(fitness[leaders], TINY)) / 2
        totals = savings - [each.cost(table) for each in forms]
        # At a fitness of 1 a form is as near as the fit. A shorter one may be somewhat farther.
        least = np.exp(-1 - min(len(fit.form) - size, _MAX_SHORT) / 2)
        for k in np.argsort(-totals)[:2]:
            if totals[k] > totals.max() - _BEAM / 2 and fitness[leaders[k]] > least:
                yield forms[k]
        longer = {
            (*sorted({*s, k}),) for s in supports[leaders].tolist() for k in range(len(dense))
        }
        supports = np.array(sorted(each for each in longer if len(each) > size))


@cache
def _subsets(count: int, size: int) -> Indices:
    return np.array(list(combinations(range(count), size)))
