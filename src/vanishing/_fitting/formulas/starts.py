"""What a search begins with: a constant, a plane, products, exponentials and roots of laws."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from vanishing._fitting.discovery import estimate
from vanishing._fitting.discovery.search import noisy_laws
from vanishing._fitting.evidence.noise import TINY, quantile
from vanishing._fitting.evidence.regression import cauchy_regression
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._fitting.formulas.data import Data
from vanishing._fitting.formulas.draft import Draft, powers_of
from vanishing._fitting.formulas.least_squares import Point
from vanishing._fitting.formulas.score import Fit, assessed
from vanishing._model.formula import Formula, Function
from vanishing._monomials import Monomial
from vanishing._typing import Floats

_Sum = dict[Monomial, float]
_MAX_DEGREE = 4


def first_fit(formula: Formula | None, data: Data) -> Fit | None:
    """A formula as it stands, with nothing known yet of the noise."""
    return assessed(Point(formula, data, np.ones(data.n_rows) / data.unit)) if formula else None


def constant(data: Data) -> Fit:
    draft = Draft.empty(len(data.inputs))
    draft.add_term(0, float(np.median(data.y)))
    fit = first_fit(draft.formula(), data)
    assert fit is not None
    return fit.refitted(fit.formula, 3) or fit


def plane(data: Data) -> Fit | None:
    X = data.columns.X
    if data.n_rows < len(X) + 3:
        return None
    draft = Draft.empty(len(X))
    coefficients = _robust(X, data.y, data.weights)
    for column, coefficient in enumerate(coefficients):
        draft.add_term(0, coefficient, {column: 1.0} if column < len(X) else {})
    return first_fit(draft.formula(), data)


def products(data: Data) -> Iterator[Fit]:
    """The products that follow the target's size, in all rows alike, and in its larger rows."""
    columns, sizes = data.columns, np.abs(data.y)
    if data.n_rows < len(columns.X) + 3:
        return
    is_usable = (sizes > 0) & (columns.X != 0).all(axis=0)
    is_usable |= is_usable.sum() < len(columns.X) + 3
    for weights in (1.0, np.minimum(sizes / (quantile(sizes, 0.9) + TINY), 1) ** 2):
        *exponents, log = _robust(columns.logs, np.log(sizes + TINY), is_usable * weights)
        draft, signs = Draft.empty(len(columns.X)), np.ones(data.n_rows)
        for column, own in columns.signs.items():
            exponents[column] = np.rint(exponents[column])
            signs *= own ** exponents[column]
        sign = np.copysign(1, (signs * np.sign(data.y) * weights).sum())
        draft.add_term(0, sign * np.exp(log), powers_of(np.array(exponents)))
        if fit := first_fit(draft.formula(), data):
            yield fit


def exponentials(product: Fit) -> Iterator[Formula]:
    """A product with one of its powers turned into exp(c x), or into exp(c / x).

    Of each kind, the one that best follows the target's logarithm.
    """
    data, used = product.data, product.formula.used
    X, logs, sign = data.columns.X[used], data.columns.logs[used], np.sign(np.median(data.y))
    sizes = np.maximum(sign * data.y, 0)
    weights, target = (sizes * product.roots) ** 2, np.log(sizes + TINY)
    for power in (1, -1) if weights.any() else ():
        found = []
        for place in np.flatnonzero(np.isfinite(X**power).all(axis=1)):
            design = np.vstack([np.delete(logs, place, axis=0), X[place] ** power])
            *slopes, log = _robust(design, target, weights / weights.max())
            found.append((weights @ (target - log - slopes @ design) ** 2, place, slopes, log))
        if found:
            _, place, (*exponents, rate), log = min(found)
            draft = Draft.empty(len(data.inputs))
            node = draft.add_node(Function.EXP)
            others = dict(zip(np.delete(used, place).tolist(), exponents, strict=True))
            draft.add_term(0, sign * np.exp(log), others, {draft.base(node): 1})
            draft.add_term(node, rate, {used[place]: power})
            if formula := draft.formula():
                yield formula


def _robust(X: Floats, y: Floats, weights: Floats) -> Floats:
    return cauchy_regression(X, y, 1 / weights)[0]


def roots(data: Data, used: list[int]) -> Iterator[Formula]:
    """Each polynomial law among the `used` inputs and the target, solved if it is quadratic."""
    X = np.column_stack([*data.columns.X[used], data.y])
    if not used or (X.min(axis=0) == X.max(axis=0)).any():
        return
    for law in noisy_laws(ScaledTable.of(X, X, X.dtype, data.table.share), _MAX_DEGREE)[0]:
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


def _by_power(fit: estimate.Fit, used: list[int]) -> dict[int, _Sum]:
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
        for first, second in itertools.product(left, right):
            discriminant[tuple(sorted(first + second))] += factor * left[first] * right[second]
    below = group(a)
    draft.add_term(0, sign / 2, {group(discriminant): 0.5, below: -1})
    draft.add_term(0, -1 / 2, {group(b): 1, below: -1})
    return draft
