"""Forms near a fit that may describe the rows more briefly. Each is only a proposal.

They are ranked to first order at the rows' feet, the points of the zero set that they came from.
A multiple of the law vanishes there, and so cannot pass for an improvement.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from math import comb

import numpy as np

from vanishing._fitting.discovery.estimate import Fit, uncertainty
from vanishing._fitting.discovery.form import Form, is_square
from vanishing._fitting.discovery.score import NEAR_ROUNDING
from vanishing._fitting.evidence.noise import TINY, quantile
from vanishing._fitting.evidence.regression import gains
from vanishing._fitting.evidence.score import constant_cost, discerning_rows
from vanishing._linalg import impose
from vanishing._monomials import Monomial, divisors, n_monomials
from vanishing._typing import Floats, Indices

_MAX_NEW_TERMS, _GROWING_ROWS = 1500, 500
_MAX_SUPPORTS, _MAX_SHORT, _BEAM = 7000, 5, 30


def pruned(fit: Fit, n_rows: float) -> Form:
    """The cheapest form on the way of dropping the least significant term, again and again.

    `n_rows` is the number of independent rows behind the fit.
    """
    form, table, n_rows = fit.form, fit.table, discerning_rows(n_rows)
    about_zero = form.about_zero(fit.origin)
    state = about_zero @ np.column_stack([fit.coefficients, uncertainty(fit)])
    state /= np.abs(state).max(axis=1, keepdims=True) + TINY
    size = max(float(np.mean(fit.deviations[fit.inliers] ** 2)), 0.1)
    if fit.sharpness > NEAR_ROUNDING:
        n_rows = min(n_rows, 10)  # Errors of computation are smooth, and any term takes some up.
    degrees = np.array([len(each) for each in form.monomials])
    droppable = np.array([not (form.is_round and is_square(each)) for each in form.monomials])
    left, chi_square = set(form.monomials), 0.0
    best, least = form, form.cost(table) + len(form) * constant_cost(n_rows)
    while droppable.any() and len(left) > 1:
        scores = state[:, 0] ** 2 / (size * np.sum(state[:, 1:] ** 2, axis=1) + TINY**0.5)
        # Either of two terms may stand in for the other. Then the simpler one should stay.
        chosen = np.argmin(np.where(droppable, np.sqrt(scores) - 0.7 * degrees, np.inf))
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
    """With one more term: the two that best lower the noise, and one that best mends wild rows."""
    form, table = fit.form, fit.table
    terms = [each for each in _neighbours(fit, context) if len(each) <= max_degree]
    if not terms or form.is_round:
        return []
    rows = np.s_[..., :_GROWING_ROWS]
    X, kept, variance = table.X[:, fit.patch.rows[rows]], fit.kept[rows], fit.variance[rows]
    X[list(form.columns)] = np.where(kept > 0.5, fit.feet[rows], fit.patch.X[rows])
    values = _values(terms, X)
    span = form.terms.values(X[list(form.columns)] - fit.origin[:, None])
    residual = fit.residuals.values[rows]
    # The law's largest term is left out, or the others would cancel it and leave no residual.
    pivot = np.argmax(np.abs(fit.coefficients) * np.sqrt(span**2 @ (kept / variance)))
    span = np.delete(span, pivot, axis=0) if len(span) > 1 else np.zeros_like(span) + TINY

    weightings = [((kept + TINY**0.1) / variance, 2)]
    if (wild := kept < 0.5).mean() > 0.02:
        weightings.append((1 / (residual**2 + fit.residuals.chance[rows] * 1e-4 + variance), 1))
    found = []
    for weights, count in weightings:
        saved, n_rows = gains(residual, span, values, weights)
        if count == 1:
            saved = np.where(saved > wild.mean() / 4, saved, 0)
        saved *= np.minimum(n_rows, discerning_rows(len(kept)))
        forms = {k: Form.of([*form.monomials, terms[k]]) for k in np.argsort(-saved)[:12]}
        net = {k: saved[k] - each.cost(table) + form.cost(table) for k, each in forms.items()}
        ranked = sorted(net, key=net.__getitem__, reverse=True)[:count]
        found += [forms[k] for k in ranked if net[k] > constant_cost(len(kept))]
    return list(dict.fromkeys(found))


def _neighbours(fit: Fit, context: tuple[int, ...]) -> list[Monomial]:
    """Each column, and each term times or over one."""
    form = fit.form
    choices = tuple(range(fit.table.n_columns)), context
    near = next((each for each in choices if len(each) * len(form) <= _MAX_NEW_TERMS), form.columns)
    terms: set[Monomial] = {(), *((j,) for j in range(fit.table.n_columns))}
    terms |= {(j, j) for j in near}
    for each in form.monomials:
        terms |= {*divisors(each).values(), *(tuple(sorted((*each, j))) for j in near)}
    return sorted(terms - set(form.monomials))


def _values(terms: list[Monomial], X: Floats) -> Floats:
    values = np.ones((len(terms), X.shape[1]))
    for slot in range(max(map(len, terms))):
        numbers = [number for number, each in enumerate(terms) if len(each) > slot]
        values[numbers] *= X[[terms[number][slot] for number in numbers]]
    return values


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
    places, dense = fit.inliers[:_GROWING_ROWS], Form.dense(columns, degree)
    X, weights = fit.patch.X[:, places], 1 / fit.variance[places]
    weights = np.minimum(weights / quantile(weights, 0.9), 1)
    values, gradient = dense.terms.values(X), fit.residuals.gradient[:, places]
    noise = fit.noise.in_columns(X) + 1e-30
    squares = (values * weights) @ values.T
    expected = dense.terms.gram(dense.terms.partials(X), weights * noise)
    # The moments hold half of the digits, so nothing seems nearer than that.
    level = weights @ (fit.variance[places] + 1e-12 * fit.residuals.chance[places])
    expected *= level / (weights @ np.sum(noise * gradient**2, axis=0) + TINY)
    sizes = np.outer(*[np.sqrt(squares.diagonal()) + TINY**0.25] * 2)
    squares, expected = squares / sizes + 1e-14 * np.eye(len(sizes)), expected / sizes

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
        least = np.exp(-1 - min(len(fit.form) - size, 4) / 2)
        for k in np.argsort(-totals)[:2]:
            if totals[k] > totals.max() - 15 and fitness[leaders[k]] > least:
                yield forms[k]
        longer = {
            (*sorted({*s, k}),) for s in supports[leaders].tolist() for k in range(len(dense))
        }
        supports = np.array(sorted(each for each in longer if len(each) > size))


@lru_cache(maxsize=16)
def _subsets(count: int, size: int) -> Indices:
    return np.array(list(combinations(range(count), size)))
