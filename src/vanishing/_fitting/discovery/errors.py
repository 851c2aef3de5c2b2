"""The unrounded coefficients of a printed law, and their errors."""

from collections import Counter
from decimal import Decimal
from fractions import Fraction
from math import prod

import numpy as np

from vanishing._digits import as_decimal
from vanishing._fitting.discovery.estimate import Fit, uncertainty
from vanishing._fitting.evidence.noise import TINY
from vanishing._linalg import impose, triangular_factor
from vanishing._model.law import Factor
from vanishing._typing import Floats, Indices

#: An error this far below the largest is what rounding leaves of a tie between coefficients.
_TIED = 1e-9


def estimates(
    fit: Fit, mean: Floats, widening: float, printed: Factor, columns: Indices, *, is_exact: bool
) -> Floats:
    """One factor's part of `Law.estimates`. The law's own `columns` are these of the table.

    The terms that are not printed are held at zero. One coefficient sets the scale and has no
    error, and nor have the simple numbers of an exact law.
    """
    terms = {tuple(sorted(columns[list(m)].tolist())): c for m, c in printed.polynomial.items()}
    values, monomials = list(terms.values()), fit.form.monomials
    if is_exact and all(isinstance(each, Fraction) for each in values):
        return np.ones((len(values), 1))
    state = fit.form.about_zero(fit.origin) @ np.column_stack([mean, widening * uncertainty(fit)])
    for number, monomial in enumerate(monomials):
        if monomial not in terms:
            impose(state, state[number].copy())
    state = state[[monomials.index(each) for each in terms]]

    # The fit is in scaled columns, in which the printed coefficients are these.
    units = [Decimal(each) for each in fit.table.unit]
    scaled = [prod((units[j] for j in m), start=as_decimal(terms[m])) for m in terms]
    state /= np.array([float(each / max(map(abs, scaled))) for each in scaled])[:, None]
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
