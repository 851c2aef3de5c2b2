"""The laws and rules that count in a detector's score, and the rounding that they allow for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vanishing._errors import warn
from vanishing._fitting.evidence.table import recorded_digits
from vanishing._fitting.frame import MOST_OUTLIERS
from vanishing._model.constraints import Constraint, Rule
from vanishing._model.law import Law, Verdict
from vanishing._text import printable
from vanishing._typing import Floats

#: The arithmetic is allowed several roundings, which must stay under half of the last digit.
_SPARE_BITS = 4
_MOST_EXAMPLES = 500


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


def fit_rule(text: str, names: Sequence[str], X: Floats, precision: float) -> Rule:
    """The rule with as few rounded columns as the rows need.

    A total is rounded, but the count and the rate that it came from are exact. So the column that
    stands alone on a side comes first, and then the others, from the least effect to the most.
    Last, all may have been rounded to significant digits.
    """
    rule = Rule(text, tuple(names), *np.zeros((2, len(names))))
    equations = [each for each in rule.comparisons if each.relation == "="]
    absolute, relative, by_type, effects = np.zeros((4, X.shape[1]))
    for left, _, right in equations:
        for j, slopes in (left - right).linearised("column", X.T)[1].items():
            absolute[j], relative[j], by_type[j] = _rounding(X[:, j])
            effects[j] = max(effects[j], absolute[j] * np.abs(slopes).mean())
    for left, _, right in equations:
        if alone := [side.index for side in (left, right) if side.kind == "column"]:
            effects[min(alone, key=effects.__getitem__)] = 0
    order = sorted(np.flatnonzero(absolute).tolist(), key=effects.__getitem__)
    rounded = (np.isin(np.arange(X.shape[1]), order[: k + 1]) for k in range(len(order)))
    options = [replace(rule, absolute=absolute * each, relative=by_type) for each in rounded]
    options.append(replace(rule, absolute=absolute, relative=relative + by_type))
    broken = np.array([each.is_broken(X, precision).mean() for each in options])
    if broken.min() > 0.5:
        advice = " An equation allows only for rounding. For noise, write abs(a - b) <= 0.1."
        warn(
            f"Most rows break the rule {printable(text)}, and will be flagged."
            + advice * bool(equations)
        )
    # Rounding that doubles the allowance mends many rows. If it mends few, they are slips.
    sizes = np.array([_usual_allowance(each, X) for each in options])
    slips = MOST_OUTLIERS * np.clip(sizes / sizes[:, None] - 1, 0, 1)
    return options[int(np.argmax((broken[:, None] <= broken + slips).all(axis=1)))]


def _usual_allowance(rule: Rule, X: Floats) -> float:
    sizes = np.concatenate([each.allowed.values(X.T, [0.0]).ravel() for each in rule.constraints])
    return float(np.median(sizes[np.isfinite(sizes)])) if np.isfinite(sizes).any() else 1.0


def recorded_bits(constraints: list[Constraint], X: Floats, dtype: np.dtype[np.generic]) -> Floats:
    """For each column that an exact constraint compares with another, the bits that it needs."""
    bits, most = np.zeros(X.shape[1]), 24 if dtype == np.float32 else 53
    compared = (each.columns for each in constraints if each.is_exact and len(each.columns) > 1)
    for j in set().union(*compared):
        steps = np.fmax.reduce(np.abs(X[:, j]), initial=1e-300) / _rounding(X[:, j])[0]
        bits[j] = min(np.ceil(np.log2(steps)) + _SPARE_BITS, most)
    return bits


def _rounding(values: Floats) -> tuple[float, float, float]:
    """Half a unit of the last decimal, and the shares that significant digits and the type lose."""
    if not len(sizes := np.abs(values[np.abs(values) > 0])):
        return 0.5, 0.0, 0.0
    steps, precision = recorded_digits(sizes, sizes[:_MOST_EXAMPLES])
    shares = (steps / sizes)[steps > steps.min()]
    return min(steps.min(), 1) / 2, min(shares.max(initial=0), 0.01) / 2, precision
