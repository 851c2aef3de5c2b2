"""Formulas from the table's polynomial laws: the roots of those that hold the target."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from vanishing._fitting.discovery.estimate import Fit
from vanishing._fitting.discovery.search import Search
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._fitting.formulas.data import Data
from vanishing._fitting.formulas.draft import Draft
from vanishing._model.formula import Formula, Function
from vanishing._monomials import Monomial

_Sum = dict[Monomial, float]
_MAX_DEGREE = 4


def roots(data: Data, used: list[int]) -> Iterator[Formula]:
    """Each law among the `used` inputs and the target, solved if it is quadratic in one power."""
    X = np.column_stack([*data.columns.X[used], data.y])
    if not used or (X.min(axis=0) == X.max(axis=0)).any():
        return
    for law in Search(ScaledTable.of(X, X, X.dtype, data.table.share), _MAX_DEGREE).laws():
        by_power = _by_power(law.fit, used)
        step = int(np.gcd.reduce(list(by_power)))
        if 0 in by_power and step and max(by_power) <= 2 * step:
            a, b, c = (by_power.get(power * step, {}) for power in (2, 1, 0))
            for sign in (1, -1) if a else (1,):
                draft = _root(Draft.empty(len(data.inputs)), a, b, c, sign)
                if step > 1:
                    draft.enclose(draft.terms(0), 1 / step)
                draft.is_free[:, 0] = True
                if formula := draft.formula():
                    yield formula


def _by_power(fit: Fit, used: list[int]) -> dict[int, _Sum]:
    """The law in the user's units, as a polynomial in the target whose coefficients are sums."""
    found: dict[int, _Sum] = defaultdict(dict)
    values = fit.form.about_zero(fit.origin) @ fit.coefficients
    for monomial, value in zip(fit.form.monomials, values, strict=True):
        inputs = tuple(used[j] for j in monomial if j < len(used))
        found[len(monomial) - len(inputs)][inputs] = value / fit.table.unit[list(monomial)].prod()
    return found


def _root(draft: Draft, a: _Sum, b: _Sum, c: _Sum, sign: int) -> Draft:
    """-c / b, or if there is an a, (-b + sign sqrt(b^2 - 4 a c)) / 2a."""

    def group(terms: _Sum) -> int:
        node = draft.add_node(Function.SUM)
        for monomial, value in terms.items():
            draft.add_term(node, value, *({column: 1.0} for column in monomial))
        return draft.base(node)

    if not a:
        draft.add_term(0, -1, {group(c): 1, group(b): -1})
        return draft
    discriminant: _Sum = defaultdict(float)
    for factor, left, right in [(1, b, b), (-4, a, c)]:
        for first, second in ((first, second) for first in left for second in right):
            discriminant[tuple(sorted(first + second))] += factor * left[first] * right[second]
    below = group(a)
    draft.add_term(0, sign / 2, {group(discriminant): 0.5, below: -1})
    draft.add_term(0, -1 / 2, {group(b): 1, below: -1})
    return draft
