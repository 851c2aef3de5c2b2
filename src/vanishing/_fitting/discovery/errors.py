"""The unrounded coefficients of a printed law, and their errors."""

from collections import Counter
from fractions import Fraction

import numpy as np

from vanishing._fitting.discovery.rounding import Coefficients, in_table_units
from vanishing._fitting.evidence.noise import TINY
from vanishing._linalg import impose, triangular_factor
from vanishing._model.law import Factor
from vanishing._monomials import renumbered
from vanishing._typing import Floats

#: An error this far below the largest is what rounding leaves of a tie between coefficients.
_TIED = 1e-9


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


def side_by_side(blocks: list[Floats]) -> Floats:
    """The estimates of several factors, whose errors are independent."""
    ends = np.cumsum([each.shape[1] - 1 for each in blocks])
    spreads = [
        np.pad(each[:, 1:], ((0, 0), (end - each.shape[1] + 1, ends[-1] - end)))
        for each, end in zip(blocks, ends, strict=True)
    ]
    return np.column_stack([np.concatenate([each[:, 0] for each in blocks]), np.vstack(spreads)])
