"""The columns' recorded digits: the rounding that a rule allows for, and the bits they take."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vanishing._errors import warn
from vanishing._fitting.fences import MOST_OUTLIERS
from vanishing._model.constraints import Constraint, Rule
from vanishing._model.expression import Node
from vanishing._text import printable
from vanishing._typing import Floats

#: The arithmetic is allowed several roundings, which must stay under half of the last digit.
_SPARE_BITS = 4
_MOST_EXAMPLES = 500


def fit_rule(
    text: str, names: Sequence[str], X: Floats, dtype: np.dtype[np.generic], precision: float
) -> Rule:
    """The rule with as few rounded columns as the rows need.

    A total is rounded, but the count and the rate that it came from are exact. So the column that
    stands alone on a side comes first, and then the others, from the least effect to the most.
    Last, all may have been rounded to significant digits.
    """
    rule = Rule(text, tuple(names), *np.zeros((2, len(names))))
    equations = [each for each in rule.comparisons if each.relation == "="]
    absolute, relative, effects = np.zeros((3, X.shape[1]))
    for left, _, right in equations:
        for j, slopes in Node("-", (left, right)).linearised("column", X.T)[1].items():
            absolute[j], relative[j] = _rounding(X[:, j], dtype)
            effects[j] = max(effects[j], absolute[j] * np.abs(slopes).mean())
    for left, _, right in equations:
        if alone := [side.index for side in (left, right) if side.kind == "column"]:
            effects[min(alone, key=effects.__getitem__)] = 0
    order = sorted(np.flatnonzero(absolute).tolist(), key=effects.__getitem__)
    rounded = (np.isin(np.arange(X.shape[1]), order[: k + 1]) for k in range(len(order)))
    options = [replace(rule, absolute=absolute * each) for each in rounded]
    options.append(replace(rule, absolute=absolute, relative=relative))
    broken = np.array([each.is_broken(X, precision).mean() for each in options])
    if broken.min() > 0.5:
        warn(
            f"Most rows break the rule {printable(rule.text)}, and will be flagged. An equation "
            "allows only for rounding. To allow for noise, write it like abs(a - b) <= 0.1."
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
        steps = np.fmax.reduce(np.abs(X[:, j]), initial=1e-300) / _rounding(X[:, j], dtype)[0]
        bits[j] = min(np.ceil(np.log2(steps)) + _SPARE_BITS, most)
    return bits


def _rounding(values: Floats, dtype: np.dtype[np.generic]) -> tuple[float, float]:
    """Half a unit of the last decimal, and the most that significant digits lose, as a share."""
    examples = values[np.abs(values) > 0][:_MOST_EXAMPLES]
    examples = examples.astype(dtype if dtype == np.float32 else np.float64)
    written = [np.format_float_scientific(each, 14).split("e") for each in np.abs(examples)]
    decimals = np.array([len(mantissa.rstrip("0")) - 2 for mantissa, _ in written] or [0])
    last_place = (np.array([int(power) for _, power in written] or [0]) - decimals).min(initial=0)
    return 0.5 * 10.0**last_place, 0.5 * 10.0 ** -max(decimals.max(), 2)
