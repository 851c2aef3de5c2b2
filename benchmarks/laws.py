"""Textbook formulas, each measured over a range of its inputs a, b and c."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import sympy
from scoring import Laws

NOISE_KINDS = ("in every column", "in the result", "proportional to the result")


class Law(NamedTuple):
    formula: str
    #: Its polynomial, in which y is the result. Empty if it has none.
    equation: str
    ranges: list[tuple[float, float]] | None = None

    def measured(self, kind, noise, n_rows, rng):
        """A table and its judge. `noise` is a share of a column's spread, or of a value."""
        exact = self._table([rng.uniform(*each, n_rows) for each in self.ranges])
        if kind == NOISE_KINDS[0]:
            noisy = exact + rng.normal(0, noise * exact.std(ddof=0), exact.shape)
        else:
            size = exact.y.std(ddof=0) if kind == NOISE_KINDS[1] else exact.y
            noisy = exact.assign(y=exact.y + noise * size * rng.normal(size=n_rows))
        return noisy, Laws((self.equation,) if self.equation else (), noisy, exact)

    def over_decades(self, decades, noise, n_rows, rng):
        """The same, with inputs log-uniform about 1 and proportional noise in every column."""
        exponents = rng.uniform(-decades / 2, decades / 2, (len(self._inputs()), n_rows))
        exact = self._table(10**exponents)
        noisy = exact * rng.normal(1, noise, exact.shape)
        return noisy, Laws((self.equation,), noisy, exact)

    def _inputs(self):
        return sorted(map(str, sympy.sympify(self.formula).free_symbols))

    def _table(self, inputs):
        names = self._inputs()
        result = sympy.lambdify(sympy.symbols(names), self.formula)(*inputs)
        return pd.DataFrame(np.column_stack([*inputs, result]), columns=[*names, "y"])


#: The rules of tol="auto" and of simplification were adjusted on these.
TUNING = [
    Law("a*b**2/2", "a*b**2 - 2*y", [(1, 10), (1, 20)]),
    Law("a*b**2/2", "a*b**2 - 2*y", [(1, 5), (1, 5)]),
    Law("50 - 4.9*a**2", "y + 4.9*a**2 - 50", [(0, 3)]),
    Law("8.314*a/b", "y*b - 8.314*a", [(250, 400), (0.01, 0.05)]),
    Law("a**(3/2)", "y**2 - a**3", [(0.4, 30)]),
    Law("a*b", "a*b - y", [(1, 100), (0.01, 2)]),
    Law("a**2*b", "a**2*b - y", [(0.1, 3), (10, 100)]),
    Law("a/b**2", "y*b**2 - a", [(1, 5), (1, 5)]),
    Law("a*b*c", "a*b*c - y", [(1, 5)] * 3),
    Law("a*b/(a + b)", "y*a + y*b - a*b", [(1, 10), (1, 10)]),
    Law("a*b + 4.9*b**2", "a*b + 4.9*b**2 - y", [(0, 20), (0, 3)]),
    Law("2.006*sqrt(a)", "y**2 - 2.006**2*a", [(0.1, 2)]),
    Law("a**3 - 2*a", "a**3 - 2*a - y", [(-2, 2)]),
    Law("12/a", "y*a - 12", [(1, 10)]),
    Law("sqrt(a**2 + b**2)", "a**2 + b**2 - y**2", [(1, 5), (1, 5)]),
    Law("2*a**2 + 3*a*b - b + 1", "2*a**2 + 3*a*b - b + 1 - y", [(-3, 3), (0, 10)]),
]

#: These were only measured.
SECOND = [
    Law("4.189*a**3", "4.189*a**3 - y", [(0.5, 4)]),
    Law("5.67e-8*a**4", "5.67e-8*a**4 - y", [(300, 1200)]),
    Law("3.1416*a**2*b", "3.1416*a**2*b - y", [(1, 6), (2, 20)]),
    Law("a**2/b", "y*b - a**2", [(5, 40), (20, 200)]),
    Law("6.283*sqrt(a/b)", "y**2*b - 6.283**2*a", [(0.1, 2), (5, 50)]),
    Law("80/a**2", "y*a**2 - 80", [(0.5, 3)]),
    Law("a*b/c", "y*c - a*b", [(1, 4), (1, 4), (2, 8)]),
    Law("9*a/(2 + a)", "y*a + 2*y - 9*a", [(0.1, 12)]),
    Law("sqrt(a**2 + 19.6*b)", "a**2 + 19.6*b - y**2", [(0, 15), (1, 20)]),
    Law("a*(1 + 0.004*b)", "a + 0.004*a*b - y", [(50, 200), (-50, 300)]),
    Law("a*(b - c)", "a*b - a*c - y", [(1, 5), (10, 30), (0, 20)]),
    Law("3*a + 0.8*a**3", "3*a + 0.8*a**3 - y", [(0, 4)]),
    Law("a*b/(a + c)", "y*a + y*c - a*b", [(1, 10), (3, 12), (1, 10)]),
    Law("0.3*a**2 + 2*a + 15", "0.3*a**2 + 2*a + 15 - y", [(0, 30)]),
]

#: Laws for `over_decades`, split in the same way.
TUNING_OVER_DECADES = [
    Law("3/sqrt(a)", "a*y**2 - 9"),
    Law("a**(3/2)", "y**2 - a**3"),
    Law("a*b**2/2", "a*b**2 - 2*y"),
    Law("8.314*a/b", "y*b - 8.314*a"),
    Law("a*b*c", "a*b*c - y"),
    Law("a + b", "a + b - y"),
    Law("a*b/(a + b)", "y*a + y*b - a*b"),
    Law("a*b + 4.9*b**2", "a*b + 4.9*b**2 - y"),
]
SECOND_OVER_DECADES = [
    Law("5.67e-8*a**4", "5.67e-8*a**4 - y"),
    Law("70*a**(3/4)", "y**4 - 70**4*a**3"),
    Law("6.283*sqrt(a/b)", "y**2*b - 6.283**2*a"),
    Law("6.674e-11*a*b/c**2", "y*c**2 - 6.674e-11*a*b"),
    Law("9*a/(2 + a)", "y*a + 2*y - 9*a"),
    Law("sqrt(a**2 + 19.6*b)", "a**2 + 19.6*b - y**2"),
    Law("3*a + 0.8*a**3", "3*a + 0.8*a**3 - y"),
    Law("a*b + c", "a*b + c - y"),
]


def _responses(*formulas):
    counts = (len(sympy.sympify(each).free_symbols) for each in formulas)
    return [Law(f, "", [(0.5, 4)] * count) for f, count in zip(formulas, counts, strict=True)]


#: Smooth functions that satisfy no polynomial, split in the same way.
TUNING_RESPONSES = _responses(
    *("b*log(a)", "log(a/(a + b))", "atan(a/b)", "b*sin(a)", "1/(1 + exp(a - b))", "a**(b/3)"),
    *("log(exp(a) + exp(b))", "c*tanh(a - b)", "sin(a/2)*cos(b/2)", "a*exp(-a)", "a*log(a/2)"),
    "c*a/(1 - (1 + a/10)**(-5*b))",
)
SECOND_RESPONSES = _responses(
    *("b*(1 - exp(-a))", "(a - b/10)/log(10*a/b)", "a*cosh(b/2)", "sin(a + b)", "exp(-(a - 2)**2)"),
    *("a**2*sin(b/2)/c", "b*log(1 + a)", "sin(a)/a + 2", "a*cos(b) + c", "exp(-a*b/4) + a/5"),
    *("b/(exp(a/2) - 1)", "atan(a - 2)"),
)
