"""Fit the coefficients of a form that may be an identity, and add the terms that rare rows need."""

import numpy as np

from vanishing._fitting.discovery.certificate import Identity
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.discovery.paths import ROWS, best_term, row_sizes, significant
from vanishing._fitting.discovery.rounding import Coefficients, rounded
from vanishing._fitting.evidence.regression import cauchy_regression
from vanishing._fitting.evidence.score import ROBUST_SHARE
from vanishing._fitting.evidence.table import SINGLE, ScaledTable, block
from vanishing._linalg import EPS, inverse_factor
from vanishing._model.law import FINEST, LIMIT, ROUNDINGS
from vanishing._monomials import Monomial, columns_of
from vanishing._typing import Floats, Indices


def certified(table: ScaledTable, form: Form, target: Monomial, max_degree: int) -> Identity | None:
    """The identity of this form, with any further terms that mend the rows that break it."""
    found = _checked(table, form.monomials, target)
    while found and (term := _mending(table, found, max_degree)):
        longer = _checked(table, (*found.terms, term), target)
        if not (longer and longer.holds_where_it_varies):
            break
        n_mended = (longer.share - found.share) * len(longer.rows)
        if -n_mended * np.log(longer.chance) <= max(longer.cost - found.cost, 0):
            break
        found = longer
    return found if found and found.is_certified else None


def _checked(
    table: ScaledTable, monomials: tuple[Monomial, ...], target: Monomial
) -> Identity | None:
    """The equation with its best coefficients, if it holds on most rows."""
    form = Form.of([(), *monomials])
    columns = tuple(columns_of(monomials))
    rows = np.flatnonzero(table.with_logs.complete(form.columns))
    rows = rows[table.distinct(columns, rows)]
    if len(columns) < len(form.columns) or len(rows) < len(form) - 1:
        return None
    fit = _regressed(table.with_logs, form, target, rows[:ROWS])
    if fit and len(rows) > ROWS:
        fit = _regressed(table.with_logs, form, target, rows)
    if not fit:
        return None
    # Rounding errors need not average out, so simple numbers are also tried from further off.
    options = (rounded(fit.widened(each)) for each in (np.sqrt(len(rows)) / LIMIT, 1))
    found = [
        Identity(fit, terms, target, is_simple)
        for terms, is_simple in options
        if target in terms and len(columns_of(terms)) > 1
    ]
    found = [each for each in found if each.share > ROBUST_SHARE]
    return min(found, key=lambda each: each.length, default=None)


def _regressed(
    table: ScaledTable, form: Form, target: Monomial, rows: Indices
) -> Coefficients | None:
    """The significant terms, unless most rows are farther off than any rounding could put them."""
    X, steps = (each[block(form.columns, rows)] for each in (table.X, table.step))
    values, partials = form.terms.values(X), form.terms.partials(X)
    lead = form.monomials.index(target)
    others = [*(k for k in range(1, len(form)) if k != lead), 0]
    variances, spread = row_sizes(values[1:])
    storage = ROUNDINGS * EPS * np.abs(values[lead]) + FINEST * spread[lead - 1]
    mean = -np.eye(len(form))[lead]

    def bound(errors: Floats) -> Floats:
        return np.sum(np.abs(form.terms.gradient(partials, mean)) * errors, axis=0) + storage

    errors = steps / 2 + ROUNDINGS * SINGLE * (np.abs(X) + np.less(form.columns, 0)[:, None])
    floor = bound(steps) ** 2
    for _ in range(2):  # The second time without the rows that break it.
        mean[others], weights, _ = cauchy_regression(
            values[others[:-1]], values[lead], variances, table.share, floor
        )
        misses, widest = np.abs(mean @ values), bound(errors)
        if np.mean(misses <= widest) < ROBUST_SHARE:
            return None
        variances = np.where(misses <= 2 * widest, variances, np.inf)
    size = np.sqrt(np.mean(weights * (np.minimum(misses, widest) + storage) ** 2))
    state = np.zeros((len(form), len(form)))
    state[:, 0], state[others, 1:] = mean, size * inverse_factor((values[others] * weights**0.5).T)
    kept = significant(state, len(rows))
    if len(kept) < 2 or not np.isfinite(state).all():
        return None
    form = Form.of(form.monomials[k] for k in kept)
    return Coefficients(table, form, np.zeros(len(form.columns)), state[kept, 0], state[kept, 1:])


def _mending(table: ScaledTable, found: Identity, max_degree: int) -> Monomial | None:
    """The column, or a term times a column, that best explains the rows that break it."""
    if found.holds.all():
        return None
    places = np.concatenate([np.flatnonzero(each)[:ROWS] for each in (found.holds, ~found.holds)])
    X, misses = table.X[:, found.rows[places]], found.values[places]
    factors = [m for m in {(), *found.terms} if len(m) < max_degree and min(m, default=0) >= 0]
    terms = {tuple(sorted((*each, j))) for each in factors for j in range(table.n_columns)}
    offered = sorted(terms - found.terms.keys())
    values = np.array([X[list(each)].prod(axis=0) for each in offered])
    weights = 1 / (misses**2 + np.median(misses[~found.holds[places]] ** 2) / ROWS)
    return best_term(offered, values, misses, np.ones((1, len(places))), weights)
