"""Choose the discovered laws that count in a detector's score."""

import numpy as np

from vanishing._fitting.fences import MOST_OUTLIERS
from vanishing._model.constraints import Constraint
from vanishing._model.law import Law, Verdict
from vanishing._typing import Floats


def omissions(
    laws: tuple[Law, ...], constraints: list[Constraint], ops: float, X: Floats, share: float
) -> tuple[str, ...]:
    """Why each law is left out, or nothing. `share` of new ordinary rows may be flagged.

    Among sparse columns some are constant, or alike, by chance. As in Good and Turing's estimate,
    new rows will break those laws as often as a row of `X` is the only exception in some column.

    A long law on few rows fits them far better than new ones. A term that is chosen among p columns
    uses up about 2 ln p rows (Foster and George's risk inflation), and half of them must be left.
    """
    is_unusual = np.abs(X - np.nanmedian(X, axis=0)) > 0
    lone_share = is_unusual[:, is_unusual.sum(axis=0) == 1].any(axis=1).mean()
    is_sparse = is_unusual.mean(axis=0) <= MOST_OUTLIERS
    most_terms = len(X) / 2 / (2 * np.log(X.shape[1] + 1))
    reasons = []
    for law, constraint in zip(laws, constraints, strict=True):
        n_terms = sum(len(factor.monomials) for factor in law.expression.factors)
        if law.verdict is Verdict.APPROXIMATE:
            reasons.append("it is approximate")
        elif law.share < 1 - MOST_OUTLIERS:
            reasons.append(f"{1 - law.share:.0%} of the rows break it")
        elif law.verdict is not Verdict.EXACT and n_terms > most_terms:
            reasons.append("it has too many terms for so few rows")
        elif lone_share > share / 4 and is_sparse[law.columns].all():
            reasons.append("its columns are so sparse that it may hold by chance")
        elif constraint.n_ops > ops:
            reasons.append("max_ops leaves no room for it")
        else:
            reasons.append("")
            ops -= constraint.n_ops
    return tuple(reasons)
