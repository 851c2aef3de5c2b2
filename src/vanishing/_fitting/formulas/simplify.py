"""Take from a fit what the rows do not support: digits of exponents, terms and coefficients."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from vanishing._fitting.formulas import cost
from vanishing._fitting.formulas.draft import Draft
from vanishing._fitting.formulas.least_squares import Point, minimised
from vanishing._fitting.formulas.rewrite import arrangements, shortest
from vanishing._fitting.formulas.score import Fit, assessed
from vanishing._linalg import impose
from vanishing._typing import Floats

#: Once rounding has moved some exponent this far, the rest are refitted before it goes on.
_LINEAR_RANGE = 0.3
_ROUNDS, _STEPS = 6, 6
#: What the rows count for when a formula is made rough and short, to be built upon.
_ROUGH_ROWS = 20


def simplified(fit: Fit) -> Iterator[Fit]:
    """A fit as the rows support it and, if that leaves an exponent to fit, with all rounded."""
    n_rows = fit.data.n_rows
    for count, digits in [(n_rows, fit.constant_cost(n_rows)), (min(_ROUGH_ROWS, n_rows), np.inf)]:
        if (found := _with_simple_exponents(fit, count, digits)) is None:
            return
        fit = _pruned(found, count)
        for formula in arrangements(fit.point()):
            yield _with_plain_coefficients(replace(fit, formula=formula))
        if not fit.formula.is_free[:, 1:].any():
            return


def spread(point: Point, n_rows: float) -> Floats:
    """A matrix S such that the constants' error is ``S @ u``, for a standard normal u."""
    n_spare = max(n_rows - point.formula.n_constants, n_rows / 4)
    variance = max(point.squares, point.floor) / n_spare
    squares, axes = np.linalg.eigh(np.nan_to_num(point.curvature(variance)))
    return axes * np.sqrt(variance / np.maximum(squares, 1e-14)) / point.design[1][:, None]


def _with_simple_exponents(fit: Fit, n_rows: float, digits: float) -> Fit | None:
    point = fit.point()
    for _ in range(_ROUNDS):
        if not point.formula.is_free[:, 1:].any():
            break
        draft = _rounded(point, n_rows, digits)
        if np.array_equal(draft.is_free, point.formula.is_free):
            break
        if (formula := draft.formula()) is None:
            return None
        if (point := minimised(fit.point(formula), _STEPS)).squares == np.inf:
            return None
    if point.formula is fit.formula:
        return fit
    found = assessed(point, fit.kept)
    return found and found.refitted(shortest(point), _STEPS)


def _rounded(point: Point, n_rows: float, digits: float) -> Draft:
    """Fix the exponents one by one, the clearest first, with the other constants following."""
    formula, errors = point.formula, spread(point, n_rows)
    terms, places = formula.is_free.nonzero()
    state, start = np.column_stack([np.zeros(len(terms)), errors]), formula.constants
    is_signed = np.isin(places - 1, list(point.trace.signs))[:, None]
    prices = cost.exponent_costs(cost.SIMPLE, formula.n_columns)
    prices = np.append(prices, cost.REAL + cost.naming(formula.n_columns) + digits)
    prices = np.where(is_signed & np.append(cost.SIMPLE % 1 > 0, True), np.inf, prices)
    if digits == np.inf:
        prices[:, :-1][:, cost.SIMPLE % 0.5 > 0] = np.inf

    left, fixed = np.flatnonzero(places), {}
    while len(left) and np.abs(state[places > 0, 0]).max() < _LINEAR_RANGE:
        misses = (start + state[:, 0])[left, None] - cost.SIMPLE
        variances = np.einsum("ij,ij->i", state[left, 1:], state[left, 1:])[:, None]
        totals = prices[left]
        totals[:, :-1] += misses**2 / (2 * variances + 1e-14)
        choices, (least, second) = totals.argmin(axis=1), np.sort(totals, axis=1)[:, :2].T
        margins = np.where(choices < len(cost.SIMPLE), second - least, -1)
        if not margins[best := margins.argmax()] >= 0:
            break
        fixed[left[best]] = cost.SIMPLE[choices[best]]
        impose(state, np.append(misses[best, choices[best]], state[left[best], 1:]))
        left = np.delete(left, best)

    draft = Draft(point.moved(state[:, 0]))
    for number, value in fixed.items():
        place = terms[number], places[number]
        draft.numbers[place], draft.is_free[place] = value, False
    return draft


def _coefficients(fit: Fit, n_rows: float) -> Iterable[tuple[int, float, float]]:
    """Each term whose coefficient is fitted, with its size and standard error."""
    terms, places = fit.formula.is_free.nonzero()
    if not len(terms):
        return []
    errors = np.linalg.norm(spread(fit.point(), n_rows), axis=1)
    own = places == 0
    return zip(terms[own], np.abs(fit.formula.constants[own]), errors[own], strict=True)


def _better(fit: Fit, draft: Draft, n_rows: float) -> Fit | None:
    formula = draft.formula()
    found = formula and fit.refitted(formula, _STEPS)
    return found if found and found.score(n_rows) > fit.score(n_rows) else None


def _pruned(fit: Fit, n_rows: float) -> Fit:
    while len(fit.formula.owners) > 1:
        formula = fit.formula
        prices = cost.exponent_costs(formula.exponents, formula.n_columns).sum(axis=1)
        prices += cost.TERM + fit.constant_cost(n_rows)
        losses = {k: (c / error) ** 2 / 2 - prices[k] for k, c, error in _coefficients(fit, n_rows)}
        if min(losses.values(), default=0) >= 0:
            break
        draft = Draft(formula)
        draft.drop([min(losses, key=losses.__getitem__)])
        if (found := _better(fit, draft, n_rows)) is None:
            break
        fit = found
    return fit


def _with_plain_coefficients(fit: Fit) -> Fit:
    n_rows = fit.data.n_rows
    while True:
        losses = {
            (term, size): ((c - size) / error) ** 2 / 2 + price
            for term, c, error in _coefficients(fit, n_rows)
            for size, price in cost.PLAIN.items()
            if error < c / 4
        }
        if not min(losses.values(), default=np.inf) < fit.constant_cost(n_rows):
            return fit
        draft, (term, size) = Draft(fit.formula), min(losses, key=losses.__getitem__)
        draft.numbers[term, 0] = np.copysign(size, draft.numbers[term, 0])
        draft.is_free[term, 0] = False
        if (better := _better(fit, draft, n_rows)) is None:
            return fit
        fit = better
