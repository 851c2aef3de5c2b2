"""The nats that state a formula, apart from the digits of its constants."""

import numpy as np

from vanishing._fitting.formulas.forms import VARIANTS, is_out_of_sight
from vanishing._model.formula import Formula, Function, NamedFormula
from vanishing._typing import Array, Floats

_SIZES = {1: 0.0, 2: 1.0, 1 / 2: 1.7, 3: 2.0, 4: 2.6, 3 / 2: 2.8, 5: 3.4, 6: 3.8, 5 / 2: 4.0}
_SIZES |= {1 / 3: 4.0, 2 / 3: 4.4, 1 / 4: 4.4, 3 / 4: 4.8, 4 / 3: 5.0, 5 / 3: 5.0, 7 / 2: 5.0}
_SIZES |= {whole: 2 + whole / 3 for whole in range(7, 13)}
#: The exponents that need no digits.
SIMPLE = np.array([0, *_SIZES, *(-size for size in _SIZES)])

#: An exponent that is fitted costs this, and its digits.
REAL = 2.0
#: One that is fitted, or an unusual ratio, costs this more if its base also occurs elsewhere. That
#: is how a formula imitates another, and seldom how a law reads.
_IMITATION = 4.0
TERM = 1.5
#: What a parabola costs less, since it is as well known as a standard form.
_PARABOLA = 3.0
#: What each symbol of a formula costs on average.
_PER_SYMBOL = 2.0
#: A small part of a standard form can imitate most curves, and is seldom what was measured.
_OUT_OF_SIGHT = 6.0
#: The sizes of coefficient that need no digits.
PLAIN = {1.0: 0.5, 2.0: 3.0, 0.5: 3.0}
FUNCTIONS = dict.fromkeys(Function, 4.5) | {
    Function.SUM: -0.5,
    Function.EXP: 3.0,
    Function.LOG: 3.0,
    Function.SIN: 3.0,
    Function.COS: 3.0,
}

_BY_TWELFTHS = np.full(12 * 13, 9.0)
_BY_TWELFTHS[[round(12 * size) for size in (0, *_SIZES)]] = [0, *(0.6 + p for p in _SIZES.values())]


def naming(n_columns: int) -> float:
    """What it takes to say which base a power has."""
    return float(np.log(n_columns + 1))


def exponent_costs(exponents: Floats, n_columns: int, is_free: Array | bool = False) -> Floats:
    twelfths = np.minimum(np.rint(12 * np.abs(exponents)), len(_BY_TWELFTHS) - 1).astype(int)
    # A fitted exponent near a whole one must be that precise to mean anything.
    near = np.log(0.2 / np.clip(np.abs(exponents - np.rint(exponents)), 0.004, 0.2))
    prices = np.where(is_free, REAL + near, _BY_TWELFTHS[twelfths] + 0.15 * (exponents < 0))
    return prices + naming(n_columns) * (prices > 0)


def named_cost(formula: NamedFormula, X: Floats) -> float:
    if not formula.title:
        return _PER_SYMBOL * formula.length
    # A rise is also a decay with a negative amplitude, and should be called a rise.
    own = VARIANTS[formula.title].cost + float(formula.constants[0] < 0)
    if formula.title == "power" and (formula.constants[1] + 0.01) % 0.5 < 0.02:
        own += _IMITATION  # Of the same power with a simple exponent.
    return own + _OUT_OF_SIGHT * is_out_of_sight(formula, X[formula.used[0]])


def form_cost(formula: Formula) -> float:
    n_columns, n_nodes = formula.n_columns, len(formula.functions)
    powers = exponent_costs(formula.exponents, n_columns, formula.is_free[:, 1:]).sum()
    is_odd = formula.is_free[:, 1:] | (formula.exponents % 0.5 != 0)
    powers += _IMITATION * is_odd[:, np.count_nonzero(formula.exponents, axis=0) > 1].sum()
    fixed = np.abs(formula.coefficients[~formula.is_free[:, 0]]).tolist()
    terms = TERM * len(formula.owners) + sum(PLAIN.get(each, max(PLAIN.values())) for each in fixed)
    # A node is spelled out where it is first used, and so needs no name there.
    nodes = sum(FUNCTIONS[each] for each in formula.functions) - naming(n_columns) * (n_nodes - 1)
    is_parabola = n_nodes == len(formula.used) == 1 and {*formula.exponents.sum(1)} == {0, 1, 2}
    return float(powers + terms + nodes) - _PARABOLA * is_parabola
