"""Write a fit's coefficients with only the digits that the rows support, and with their errors."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal, localcontext
from fractions import Fraction
from math import prod
from typing import NamedTuple

import numpy as np

from vanishing._digits import as_decimal, precise
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.evidence.noise import TINY, WILD
from vanishing._fitting.evidence.rounding import written
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._linalg import EPS, impose, triangular_factor
from vanishing._model.law import Factor
from vanishing._model.polynomial import (
    BASES,
    Polynomial,
    from_base,
    substituted,
    tidied,
    writing_order,
)
from vanishing._monomials import Monomial, has_log, renumbered
from vanishing._typing import Floats

_MAX_LEADS, _ZEROS = 5, 100
#: An error this far below the largest is what rounding leaves of a tie between coefficients.
_TIED = 1e-9


class Coefficients(NamedTuple):
    """Those of a form about `origin`, whose error is ``spread @ u`` for a standard normal u."""

    table: ScaledTable
    form: Form
    origin: Floats
    mean: Floats
    spread: Floats

    def widened(self, factor: float) -> "Coefficients":
        return self._replace(spread=factor * self.spread)


def in_table_units(table: ScaledTable, terms: Polynomial) -> dict[Monomial, float]:
    """The coefficients for the table's scaled columns, of which the largest is 1 in size."""
    with localcontext(precise(0)):
        scaled = {
            m: prod(map(Decimal, table.unit[list(m)]), start=as_decimal(terms[m])) for m in terms
        }
        return {m: float(each / max(map(abs, scaled.values()))) for m, each in scaled.items()}


def rounded(fit: Coefficients) -> tuple[Polynomial, bool]:
    """The polynomial in the user's units, and whether the rows single out its coefficients.

    It is scaled so that its coefficients are simple numbers if they can be, and otherwise as in
    y = 50 - 4.9 t^2, to a column that occurs only on its own.
    """
    coefficients, spread = fit.mean, fit.spread
    monomials, extent = fit.form.monomials, fit.table.extent
    sizes = np.abs(coefficients) * [extent[list(each)].prod() for each in monomials]
    is_vague = np.abs(coefficients) < 2 * WILD * np.linalg.norm(spread, axis=1)
    is_vague |= sizes < EPS * sizes.max()
    is_alone = [len(m) == 1 and sum(m[0] in each for each in monomials) == 1 for m in monomials]
    # Moving the origin changes the coefficient of any term that divides another.
    moves = np.count_nonzero(fit.form.about_zero(fit.origin), axis=1) > 1
    leads = [k for k, each in enumerate(monomials) if each and not moves[k]]
    leads.sort(key=lambda k: (is_vague[k], not is_alone[k], -sizes[k]))
    leads = leads[:1] + [k for k in leads[1:_MAX_LEADS] if not is_vague[k]]

    with localcontext(precise(fit.form.degree)):
        state = np.column_stack([coefficients, spread])
        options = (_settled(fit, state, lead, if_simple=True) for lead in leads)
        if simple := list(filter(None, options)):
            return _in_one_style(min(simple, key=_length)), True
        return _settled(fit, state, leads[0], if_simple=False), False


def in_other_bases(fit: Coefficients) -> Iterator[Polynomial]:
    """The polynomial, for each base of its logarithms in which its coefficients are simple."""
    is_log = np.array([*map(has_log, fit.form.monomials)])
    is_mixed = 0 < is_log.sum() < sum(map(bool, fit.form.monomials))
    for base in BASES if is_mixed else ():  # Otherwise the base changes only the constant.
        factors = np.log(base) ** is_log
        own = fit._replace(mean=factors * fit.mean, spread=factors[:, None] * fit.spread)
        terms, is_simple = rounded(own)
        if is_simple:
            yield from_base(tidied(terms, writing_order), base)


def _settled(fit: Coefficients, state: Floats, lead: int, *, if_simple: bool) -> Polynomial:
    """Round from the top degree down, with a refit of the rest after each coefficient.

    In that order each depends on one centred coefficient and on those already settled, whose share
    is known exactly. So no digits are lost, however far away the origin is. With `if_simple` the
    result is empty, unless the rows single out every coefficient of the top degree.
    """
    monomials, columns = fit.form.monomials, fit.form.columns
    state = state / state[lead, 0]
    state[:, 1:] -= np.outer(state[:, 0], state[lead, 1:])
    unit = {j: Decimal(fit.table.unit[j]) for j in columns}
    offset = {j: unit[j] * Decimal(each) for j, each in zip(columns, fit.origin, strict=True)}
    centred = [{m: w for m, w in substituted(each, offset, unit) if w} for each in monomials]
    scale, largest = centred[lead][monomials[lead]], np.abs(state[:, 0]).max()

    settled, terms = dict.fromkeys(monomials, Decimal(0)), {}
    for number in [lead, *(k for k in reversed(range(len(monomials))) if k != lead)]:
        monomial, mean = monomials[number], state[number, 0]
        own, is_implied = centred[number][monomial], bool(settled[monomial])
        value = (Decimal(mean) * scale - settled[monomial]) / own
        error = float(np.linalg.norm(state[number, 1:]))
        least = 16 * EPS * float(max(abs(mean), 1e-3 * largest * fit.origin.any(), 1e-250))
        margin = Decimal(max(error, least)) * scale / own
        coefficient, is_simple = written(value, margin, if_simple)
        # A longer number is singled out too if zeros follow it, as in 1.082500.
        last_place = Decimal(1).scaleb(int(as_decimal(coefficient).as_tuple().exponent))
        is_simple |= _ZEROS * margin < last_place
        if if_simple and not (is_simple or is_implied or not monomial):
            return {}
        if error > least:
            miss = float((value - as_decimal(coefficient)) * own / scale)
            impose(state, np.concatenate([[miss], state[number, 1:]]))
        if coefficient:
            terms[monomial] = coefficient
            for lower, weight in centred[number].items():
                settled[lower] += as_decimal(coefficient) * weight
    return terms


def _in_one_style(terms: Polynomial) -> Polynomial:
    """Beside a decimal, 1/2 is written as 0.5."""
    if all(isinstance(each, Fraction) for each in terms.values()):
        return terms
    is_decimal = {m: each != int(each) and as_decimal(each) == each for m, each in terms.items()}
    return {m: as_decimal(each) if is_decimal[m] else each for m, each in terms.items()}


def _length(terms: Polynomial) -> tuple[int, int]:
    """How many coefficients are not whole, and how many digits they all take."""
    values = [as_decimal(each).normalize() for each in tidied(terms, writing_order).values()]
    return sum(each != int(each) for each in values), sum(len(v.as_tuple().digits) for v in values)


def estimates(fit: Coefficients, printed: Factor, columns: list[int]) -> Floats:
    """One factor's part of `Law.estimates`. The law's own `columns` are these of the table.

    The terms that are not printed are held at zero. One coefficient sets the scale and has no
    error.
    """
    terms = {renumbered(m, columns): c for m, c in printed.polynomial.items()}
    monomials = fit.form.monomials
    state = fit.form.about_zero(fit.origin) @ np.column_stack([fit.mean, fit.spread])
    for number, monomial in enumerate(monomials):
        if monomial not in terms:
            impose(state, state[number].copy())
    state = state[[monomials.index(each) for each in terms]]

    state /= np.array([*in_table_units(fit.table, terms).values()])[:, None]
    errors = np.linalg.norm(state[:, 1:], axis=1) / (np.abs(state[:, 0]) + TINY)
    n_uses = Counter(j for monomial in terms for j in set(monomial))
    ranks = [
        (not m, abs(c) != 1, not isinstance(c, Fraction), len(m) != 1 or n_uses[m[0]] > 1, error)
        for (m, c), error in zip(terms.items(), errors, strict=True)
    ]
    lead = ranks.index(min(ranks))
    state = np.nan_to_num(state / state[lead, 0])
    spread = state[:, 1:] - np.outer(state[:, 0], state[lead, 1:])
    is_fixed = np.linalg.norm(spread, axis=1) <= _TIED * errors
    state[is_fixed, 0], spread[is_fixed] = 1, 0
    return np.column_stack([state[:, 0], triangular_factor(spread.T).T])
