"""Take from a fit what the rows do not support, and write what is left in its shortest way."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from vanishing._fitting.formulas import cost
from vanishing._fitting.formulas.draft import Draft, in_twelfths
from vanishing._fitting.formulas.least_squares import Point, Trace, minimised
from vanishing._fitting.formulas.score import Fit, assessed
from vanishing._linalg import impose
from vanishing._model.formula import Formula, Function
from vanishing._typing import Floats

#: Once rounding has moved some exponent this far, the rest are refitted before it goes on.
_LINEAR_RANGE = 0.3
_ROUNDS, _STEPS = 6, 6
#: What the rows count for when a formula is made rough and short, to be built upon.
_ROUGH_ROWS = 20
_ODD = {Function.SIN, Function.ASIN, Function.ATAN, Function.SINH, Function.TANH}
_EVEN = {Function.COS, Function.COSH, Function.ABS}


def simplified(fit: Fit) -> Iterator[Fit]:
    """A fit as the rows support it and, if that leaves an exponent to fit, with all rounded."""
    n_rows = fit.data.n_rows
    for count, digits in [(n_rows, fit.constant_cost(n_rows)), (min(_ROUGH_ROWS, n_rows), np.inf)]:
        if (found := _with_simple_exponents(fit, count, digits)) is None:
            return
        fit = _pruned(found, count)
        for formula in _arrangements(fit.point()):
            yield _with_plain_coefficients(replace(fit, formula=formula))
        if not fit.formula.is_free[:, 1:].any():
            return


def _spread(point: Point, n_rows: float) -> Floats:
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
    return found and found.refitted(_shortest(point), _STEPS)


def _rounded(point: Point, n_rows: float, digits: float) -> Draft:
    """Fix the exponents one by one, the clearest first, with the other constants following."""
    formula, errors = point.formula, _spread(point, n_rows)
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
    errors = np.linalg.norm(_spread(fit.point(), n_rows), axis=1)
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


def _arrangements(point: Point) -> Iterator[Formula]:
    """The formula at its shortest, and the same with a sum factored, or a bracket opened."""
    formula, drafts = point.formula, []
    for node, function in enumerate(formula.functions):
        draft = Draft(formula)
        if len(terms := draft.terms(node)) > 1 and (function is not Function.SUM or not node):
            draft.is_free[terms, 0] = True
            draft.enclose(terms)
            drafts.append(draft)
    for group in Draft(formula).groups():
        draft = Draft(formula)
        if draft.numbers[draft.users(group), draft.place(group)].tolist() == [1]:
            draft.multiply_out(group)
            drafts.append(draft)
    yield _shortest(point)
    for other in filter(None, map(Draft.formula, drafts)):
        yield _shortest(Point(other, point.data, point.roots))


def _shortest(point: Point) -> Formula:
    """With positive groups and arguments, and each factor on the cheaper side of its brackets."""
    draft, trace = Draft(point.formula), point.trace
    for node in range(len(draft.functions) - 1, 0, -1):
        if draft.functions[node] is Function.SUM:
            if trace.sums[node].max() <= 0:
                draft.rescale(node, -1.0)
            _move_factors(draft, node, trace)
            draft.anchor(node, _leader(draft, node))
        elif draft.functions[node] in _ODD | _EVEN:
            _turn_positive(draft, node)
    return draft.formula() or point.formula


def customary(point: Point) -> Formula:
    """As people write it, though that is longer: x / (x + K) in place of 1 / (1 + K / x)."""
    draft = Draft(point.formula)
    for group in draft.groups():
        terms, users, place = draft.terms(group), draft.users(group), draft.place(group)
        exponents, own = draft.numbers[terms, 1:], [*terms, *users]
        is_inverse = exponents.any(axis=1) & (exponents <= 0).all(axis=1)
        if len(terms) > 2 or not is_inverse.any() or (draft.numbers[users, place] > 0).any():
            continue
        term = max(terms[is_inverse], key=lambda each: draft.numbers[each, 0])
        bases = np.flatnonzero(draft.numbers[term, 1:])
        is_root = (draft.numbers[users, place] % 1).any()
        is_signed = is_root and point.trace.signs.keys() & set(bases)
        if not (is_signed or draft.is_free[np.ix_(own, [place, *(1 + bases)])].any()):
            for base in bases.tolist():
                draft.shift(group, base, draft.numbers[term, 1 + base])
            draft.anchor(group, _leader(draft, group))
    return draft.formula() or point.formula


def _move_factors(draft: Draft, group: int, trace: Trace) -> None:
    terms, users = draft.terms(group), draft.users(group)
    powers, place = draft.numbers[users, draft.place(group)], draft.place(group)
    if draft.is_free[users, place].any():
        return
    own = [*terms, *users]
    is_movable = np.count_nonzero(draft.numbers[terms, 1:], axis=0) > 0
    is_movable[: draft.n_columns] |= draft.numbers[users, 1 : draft.place(0)].any(axis=0)
    for base in np.flatnonzero(is_movable).tolist():
        inner, outer = draft.numbers[terms, 1 + base], draft.numbers[users, 1 + base]
        if draft.is_free[own, 1 + base].any():
            continue
        shifts = np.concatenate([[0], inner, -outer / powers])[:, None]
        options = np.concatenate([inner - shifts, outer + shifts * powers], axis=1)
        costs = cost.exponent_costs(options, draft.n_columns).sum(axis=1)
        costs[~in_twelfths(options).all(axis=1)] = np.inf
        if base in trace.signs:
            costs[1:][(options[1:] % 1).any(axis=1) | (powers % 1).any()] = np.inf
        draft.shift(group, base, shifts[np.argmin(costs.round(6)), 0])
        draft.numbers[own, 1 + base] = np.rint(12 * draft.numbers[own, 1 + base]) / 12


def _leader(draft: Draft, group: int) -> int:
    """The term to have no coefficient: one of a size that others share, or the x of x + K."""
    terms = draft.terms(group)
    logs, exponents = np.log(np.abs(draft.numbers[terms, 0])), draft.numbers[terms, 1:]
    if (~draft.is_free[terms, 0]).sum() > 1:
        return int(terms[np.argmin(draft.is_free[terms, 0])])
    n_alike = np.sum(np.abs(logs - logs[:, None]) < 0.05, axis=1)
    n_factors = np.count_nonzero(exponents, axis=1)
    is_column = (n_factors == 1) & (exponents[:, : draft.n_columns].sum(axis=1) == 1)
    return int(terms[np.lexsort([n_factors, ~is_column | (len(terms) > 2), -n_alike])[0]])


def _turn_positive(draft: Draft, node: int) -> None:
    """Write sin(-x) as -sin(x), and bring a wave's phase within a quarter turn of zero."""
    terms, users, function = draft.terms(node), draft.users(node), draft.functions[node]
    varies, n_flips = draft.numbers[terms, 1:].any(axis=1), 0
    if (draft.numbers[terms[varies], 0] < 0).all():
        draft.numbers[terms, 0] *= -1
        n_flips += function in _ODD
    if function in (Function.SIN, Function.COS) and not varies.all():
        half_turns = np.rint(draft.numbers[phase := terms[~varies][0], 0] / np.pi)
        draft.numbers[phase, 0] -= np.pi * half_turns
        draft.is_free[phase, 0] |= half_turns != 0
        n_flips += half_turns
    powers = np.rint(draft.numbers[users, draft.place(node)])
    draft.numbers[users, 0] *= (-1.0) ** (n_flips * powers)
