"""Other ways to write the same function: the shortest, and the one that is freest to change."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vanishing._fitting.formulas.cost import exponent_costs
from vanishing._fitting.formulas.draft import Draft, in_twelfths
from vanishing._fitting.formulas.least_squares import Point
from vanishing._model.formula import Formula, Function
from vanishing._model.trace import Trace
from vanishing._typing import Indices

_ODD = {Function.SIN, Function.ASIN, Function.ATAN, Function.SINH, Function.TANH}
_EVEN = {Function.COS, Function.COSH, Function.ABS}


def with_free_coefficients(formula: Formula) -> Formula:
    """All but the one that sets each group's scale."""
    is_free = formula.is_free.copy()
    is_free[:, 0] = True
    for group in Draft(formula).groups():
        span = formula.spans[group]
        is_free[span.start + np.argmin(formula.is_free[span, 0]), 0] = False
    return replace(formula, is_free=is_free)


def relaxed(point: Point, columns: Indices) -> Formula:
    """With every coefficient free, and the exponents of these `columns` in every term.

    A factor can move in and out of a group, so one term of each stays fixed.
    """
    draft, X = Draft(point.formula), point.data.columns.X
    is_fitted = point.formula.is_free.copy()
    draft.is_free[:] = draft.numbers != 0
    draft.is_free[:, [1 + j for j in columns if X[j].min() > 0]] = True
    for node, function in enumerate(draft.functions):
        if function is Function.EXP:  # Its power is the same as a factor of its argument.
            draft.is_free[draft.users(node)[:1], draft.place(node)] = False
    for group in draft.groups():
        terms = draft.terms(group)
        term = terms[np.argmin(is_fitted[terms].sum(axis=1))]
        for base in np.flatnonzero(is_fitted[term, 1:]).tolist():
            draft.shift(group, base, draft.numbers[term, 1 + base])
            draft.is_free[[*terms, *draft.users(group)], 1 + base] = True
        draft.anchor(group, term)
        draft.is_free[term] = False
    return Formula(point.formula.functions, draft.owners, draft.numbers, draft.is_free)


def arrangements(point: Point) -> Iterator[Formula]:
    """The formula at its shortest, and the same with a sum factored, or a bracket opened."""
    formula = point.formula
    yield shortest(point)
    for node, function in enumerate(formula.functions):
        draft = Draft(formula)
        if len(terms := draft.terms(node)) > 1 and (function is not Function.SUM or not node):
            draft.is_free[terms, 0] = True
            draft.enclose(terms)
            if factored := draft.formula():
                yield shortest(Point(factored, point.data, point.roots))
    for group in Draft(formula).groups():
        draft = Draft(formula)
        users, place = draft.users(group), draft.place(group)
        if len(users) == 1 and draft.numbers[users[0], place] == 1:
            draft.multiply_out(group)
            if opened := draft.formula():
                yield shortest(Point(opened, point.data, point.roots))


def shortest(point: Point) -> Formula:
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
        is_signed = (
            point.trace.signs.keys() & set(bases) and (draft.numbers[users, place] % 1).any()
        )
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
        costs = exponent_costs(options, draft.n_columns).sum(axis=1)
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
    draft.numbers[users, 0] *= (-1.0) ** (
        n_flips * np.rint(draft.numbers[users, draft.place(node)])
    )
