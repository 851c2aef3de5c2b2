"""Textbook formulas, each measured over a range of its inputs a, b and c."""

from typing import NamedTuple

import numpy as np
import sympy

NOISE_KINDS = ("in every column", "in the result", "proportional to the result")
_INPUTS = sympy.symbols("a b c")


class Law(NamedTuple):
    formula: str
    #: The terms of its polynomial equation, in which y is the result.
    terms: str
    ranges: list[tuple[float, float]]

    def measured(self, kind, noise, n_rows, rng):
        """The inputs, then the result. `noise` is a share of a column's spread, or of a value."""
        inputs = [rng.uniform(*each, n_rows) for each in self.ranges]
        result = sympy.lambdify(_INPUTS[: len(inputs)], self.formula)(*inputs)
        X = np.column_stack([*inputs, result])
        if kind == NOISE_KINDS[0]:
            return X + rng.normal(0, noise * X.std(axis=0), X.shape)
        size = result.std() if kind == NOISE_KINDS[1] else result
        X[:, -1] += noise * size * rng.normal(size=n_rows)
        return X

    def has_the_terms_of(self, equations):
        """Whether there is one equation, with exactly this law's monomials."""
        ours = sympy.Poly(
            self.terms.replace(" ", "+"), *_INPUTS[: len(self.ranges)], sympy.Symbol("y")
        )
        columns = sympy.symbols(f"x1:{len(self.ranges) + 2}")
        return [sympy.Poly(each, *columns).monoms() for each in equations] == [ours.monoms()]


#: The rules of tol="auto" and of simplification were adjusted on these.
TUNING = [
    Law("a*b**2/2", "y a*b**2", [(1, 10), (1, 20)]),
    Law("a*b**2/2", "y a*b**2", [(1, 5), (1, 5)]),
    Law("50 - 4.9*a**2", "y a**2 1", [(0, 3)]),
    Law("8.314*a/b", "y*b a", [(250, 400), (0.01, 0.05)]),
    Law("a**(3/2)", "y**2 a**3", [(0.4, 30)]),
    Law("a*b", "y a*b", [(1, 100), (0.01, 2)]),
    Law("a**2*b", "y a**2*b", [(0.1, 3), (10, 100)]),
    Law("a/b**2", "y*b**2 a", [(1, 5), (1, 5)]),
    Law("a*b*c", "y a*b*c", [(1, 5)] * 3),
    Law("a*b/(a + b)", "y*a y*b a*b", [(1, 10), (1, 10)]),
    Law("a*b + 4.9*b**2", "y a*b b**2", [(0, 20), (0, 3)]),
    Law("2.006*sqrt(a)", "y**2 a", [(0.1, 2)]),
    Law("a**3 - 2*a", "y a**3 a", [(-2, 2)]),
    Law("12/a", "y*a 1", [(1, 10)]),
    Law("sqrt(a**2 + b**2)", "y**2 a**2 b**2", [(1, 5), (1, 5)]),
    Law("2*a**2 + 3*a*b - b + 1", "y a**2 a*b b 1", [(-3, 3), (0, 10)]),
]

#: These were only measured.
HELD_OUT = [
    Law("4.189*a**3", "y a**3", [(0.5, 4)]),
    Law("5.67e-8*a**4", "y a**4", [(300, 1200)]),
    Law("3.1416*a**2*b", "y a**2*b", [(1, 6), (2, 20)]),
    Law("a**2/b", "y*b a**2", [(5, 40), (20, 200)]),
    Law("6.283*sqrt(a/b)", "y**2*b a", [(0.1, 2), (5, 50)]),
    Law("80/a**2", "y*a**2 1", [(0.5, 3)]),
    Law("a*b/c", "y*c a*b", [(1, 4), (1, 4), (2, 8)]),
    Law("9*a/(2 + a)", "y*a y a", [(0.1, 12)]),
    Law("sqrt(a**2 + 19.6*b)", "y**2 a**2 b", [(0, 15), (1, 20)]),
    Law("a*(1 + 0.004*b)", "y a a*b", [(50, 200), (-50, 300)]),
    Law("a*(b - c)", "y a*b a*c", [(1, 5), (10, 30), (0, 20)]),
    Law("3*a + 0.8*a**3", "y a a**3", [(0, 4)]),
    Law("a*b/(a + c)", "y*a y*c a*b", [(1, 10), (3, 12), (1, 10)]),
    Law("0.3*a**2 + 2*a + 15", "y a**2 a 1", [(0, 30)]),
]
