"""The most readable among the forms of one equation that fit about equally well.

Dropping terms one at a time can end far from the shortest form: over a narrow range of one column,
many sets of terms stand in for each other.
"""

from collections import Counter
from decimal import Decimal
from itertools import combinations
from math import comb

import numpy as np

from vanishing._equations.basis.regression import MomentFit
from vanishing._model.polynomial import Polynomial
from vanishing._typing import Floats, Indices

#: A more readable form may fit this much worse.
_SLACK = 0.05
#: The largest share of a mean square that is put down to chance.
_MOST_CHANCE = 0.2
#: Uneven noise lowers a fit's level up to the first of these many times, through polynomials whose
#: levels are within the second.
_MOST_GAIN, _NEARLY = 3, 5
_MAX_RIVALS, _MAX_SUPPORTS = 15, 10_000


def best_form(regression: MomentFit, leading: int, *, is_alone: bool) -> Polynomial:
    """The equation that `leading` leads. If it `is_alone` in its degree, another term may lead."""
    terms = regression.equation(leading)
    if is_alone:
        terms = _with_best_leader(terms, regression, leading)
    return _solved_for_a_column(_with_few_terms(terms, regression, leading, is_alone), regression)


def _with_best_leader(terms: Polynomial, regression: MomentFit, leading: int) -> Polynomial:
    """The shortest form of an equation whose leading coefficient may itself be only noise."""
    basis = regression.measure.basis
    rivals = [basis.numbers[each] for each in terms if len(each) == basis.degree]
    if len(rivals) > _MAX_RIVALS:
        return terms
    allowed = _allowance(terms, regression)
    for rival in sorted(set(rivals) - {leading}):
        other = regression.among(np.setdiff1d([*regression.others, leading], rival)).equation(rival)
        if len(other) < len(terms) and regression.level_of(other) <= allowed:
            terms = other
    return terms


def _with_few_terms(
    terms: Polynomial, regression: MomentFit, leading: int, is_alone: bool
) -> Polynomial:
    """The best form of two or three terms, if it fits and is at most half as long."""
    basis, numbers = regression.measure.basis, np.union1d(regression.others, leading)
    for size in range(2, min(len(terms) // 2, 3) + 1):
        if 0 not in numbers or comb(len(numbers), size) > _MAX_SUPPORTS:
            break
        support = _best_support(regression, numbers, size)
        first = support[-1] if is_alone else leading
        if first in support and len(basis.factors[first]) == basis.degree:
            short = regression.among(np.setdiff1d(support, first)).equation(first)
            if _fits_as_well(short, terms, regression):
                return short
    return terms


def _fits_as_well(short: Polynomial, terms: Polynomial, regression: MomentFit) -> bool:
    """Whether all that the many `terms` gain on the `short` form is chance, or uneven noise.

    Where the noise is in one column, or grows with the reading, a fit gains by mixing in other
    polynomials that nearly vanish, so as to be steep where the rows are precise. A true correction
    to the short form is far from vanishing.
    """
    measure, n_terms = regression.measure, len(regression.others)
    chance = measure.doubt**2 * (n_terms + 3 * np.sqrt(2 * n_terms)) / measure.moments.n_rows
    slack = (1 + _SLACK * measure.doubt) * np.sqrt(1 + min(chance, _MOST_CHANCE))
    best, level = regression.level_of(terms), regression.level_of(short)
    if level <= (1 + _SLACK) * measure.good_enough:
        return True
    if not slack * best < level <= _MOST_GAIN * best:
        return level <= slack * best
    return regression.explained(measure.centred(short), _NEARLY * best) <= 1 - slack**-2


def _best_support(regression: MomentFit, numbers: Indices, size: int) -> list[int]:
    """The `size` monomials in x, ascending, that combine to come nearest to the rows."""
    measure = regression.measure
    factors = [measure.basis.factors[each] for each in numbers]
    in_z = np.transpose([measure.centred({each: Decimal(1)}) for each in factors])
    values: Floats = regression.residuals @ in_z
    squares = values.T @ values
    metric = squares + in_z.T @ measure.gradients @ in_z
    metric += 1e-12 * np.diag(metric.diagonal() + 1e-100)
    supports = np.array(list(combinations(range(len(numbers)), size)))
    blocks = supports[:, :, None], supports[:, None, :]
    whitening = np.linalg.inv(np.linalg.cholesky(metric[blocks]))
    levels = np.linalg.eigvalsh(whitening @ squares[blocks] @ whitening.mT)[:, 0]
    # A factor must earn its place. One that hardly varies, as a time stamp, does not.
    n_factors = np.array([*map(len, factors)])[supports].sum(1)
    return numbers[supports[np.argmin(levels * (1 + _SLACK) ** n_factors)]].tolist()


def _solved_for_a_column(terms: Polynomial, regression: MomentFit) -> Polynomial:
    """Scale measured coefficients as in y = 50 - 4.9 t^2, if a column occurs only on its own."""
    uses = Counter(column for factors in terms for column in factors)
    alone = [each for each in terms if len(each) == 1 and uses[each[0]] == 1]
    measured = any(isinstance(value, Decimal) for value in terms.values())
    if not (alone and measured and 0 in regression.others and 1 < len(terms) <= _MAX_RIVALS):
        return terms
    numbers = regression.measure.basis.numbers
    others = np.setdiff1d([0, *(numbers[each] for each in terms)], numbers[max(alone)])
    solved = regression.among(others).equation(numbers[max(alone)])
    fits = regression.level_of(solved) <= _allowance(terms, regression)
    return solved if fits and len(solved) <= len(terms) else terms


def _allowance(terms: Polynomial, regression: MomentFit) -> float:
    return regression.level_of(terms) * (1 + _SLACK * regression.measure.doubt)
