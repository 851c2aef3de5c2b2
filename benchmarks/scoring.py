"""Judges of printed equations.

Each holds the truth about one table. Its `fault` says what is wrong with a list of equations, or
gives None if they are right.
"""

import textwrap
from typing import NamedTuple

import numpy as np
import pandas as pd
import polynomials as poly

#: A law's residuals are compared at both: the second sees a column that is mostly zero.
LAW_QUANTILES = (0.5, 0.9)
#: First-order distances mean little near a singular point, so the furthest points are left out.
SHAPE_QUANTILE = 0.75
#: Where a table has no noise, a printed law may still miss by this share of the size of its terms.
ROUNDING = 1e-4
#: However noisy the table, no coefficient may be further than this from its true value.
COEFFICIENT_ERROR = 0.5
#: How far a shape's exact points may lie from an equation, in standard deviations of the noise.
NOISE_WIDTHS = 1.5
_ZERO = 1e-7


class Equation(NamedTuple):
    text: str
    polynomial: dict
    verdict: str | None = None

    def __str__(self):
        return f"`{textwrap.shorten(self.text, 300)}` ({self.verdict or 'no verdict'})"


def claims(equations):
    """The polynomials of the equations that are not marked approximate."""
    return [each.polynomial for each in equations if each.verdict != "approximate"]


class Nothing:
    """A table with no law. Even an equation that is marked approximate is wrong."""

    def __str__(self):
        return "no equation"

    def fault(self, equations):
        return "an equation where there is none" if equations else None


class Laws(NamedTuple):
    """Sparse laws. Any set that generates the same ideal in no more terms is right."""

    texts: tuple[str, ...]
    #: The rows as measured, before any gaps were made, and the same rows without noise.
    noisy: pd.DataFrame
    exact: pd.DataFrame

    def __str__(self):
        return ", ".join(self.texts) or "no law"

    def fault(self, equations):
        printed, laws = claims(equations), [poly.parse(each) for each in self.texts]
        if len(printed) != len(laws):
            return f"{len(printed)} laws in place of {len(laws)}"
        if not set(poly.columns(*printed)) <= set(poly.columns(*laws)):
            return "uses an idle column"
        lengths = zip(sorted(map(len, printed)), sorted(map(len, laws)), strict=True)
        if any(ours > shortest for ours, shortest in lengths):
            return "more terms than needed"
        corrected = [nearest_true(each, self.exact) for each in printed]
        if None in corrected:
            return "no law has these terms"
        if not all(map(self._is_about, printed, corrected)):
            return "wrong coefficients"
        if not all(follows(law, corrected, self.exact.abs().mean()) for law in laws):
            return "a law does not follow from these"
        return None

    def _is_about(self, printed, true):
        """Whether it misses the exact rows by less than the true law misses the noisy ones."""
        size = np.abs(poly.term_values(true, self.exact) * poly.coefficients(true)).sum(axis=1)
        error = np.quantile(np.abs(poly.values(printed, self.exact)) / size, LAW_QUANTILES)
        noise = np.quantile(np.abs(poly.values(true, self.noisy)) / size, LAW_QUANTILES)
        ratios = poly.coefficients(printed) / poly.coefficients(true)
        return all(error <= noise + ROUNDING) and np.abs(ratios - 1).max() <= COEFFICIENT_ERROR


class Variety(NamedTuple):
    """A shape in general position, whose generators are dense."""

    degrees: tuple[int, ...]
    #: Fresh points without noise, and the standard deviation of the noise in the fitted ones.
    exact: pd.DataFrame
    noise: float

    def __str__(self):
        return f"degrees {self.degrees} in {', '.join(self.exact)}"

    def fault(self, equations):
        printed = sorted(claims(equations), key=poly.degree)
        if (degrees := tuple(map(poly.degree, printed))) != self.degrees:
            return f"degrees {degrees}"
        if not set(poly.columns(*printed)) <= set(self.exact):
            return "uses an idle column"
        worst = np.max(
            [np.quantile(poly.distances(p, self.exact), SHAPE_QUANTILE) for p in printed]
        )
        if not worst <= NOISE_WIDTHS * self.noise:
            return f"misses the shape by {worst / self.noise:.1f} times the noise"
        units = self.exact.abs().mean()
        if any(follows(p, printed[:i], units, extra_degree=0) for i, p in enumerate(printed)):
            return "an equation follows from the others"
        return None


def nearest_true(printed, exact):
    """The nearest polynomial that vanishes on the exact rows and needs all these terms, if any."""
    terms = poly.term_values(printed, exact) * poly.coefficients(printed)
    terms /= np.abs(terms).sum(axis=1, keepdims=True)
    sizes = np.linalg.norm(terms, axis=0)
    _, singular, directions = np.linalg.svd(terms / sizes, full_matrices=False)
    true = directions[singular < _ZERO]
    nearest = true.T @ (true @ sizes)
    if np.abs(nearest).min() <= _ZERO * sizes.max():
        return None
    return dict(zip(printed, poly.coefficients(printed) * nearest / sizes, strict=True))


def follows(polynomial, others, units, extra_degree=1):
    """Whether a polynomial is a sum of multiples of the others.

    `units` holds a typical size for each column, which puts the coefficients on one scale.
    """
    if not others:
        return False
    names = poly.columns(polynomial, *others)
    top = max(map(poly.degree, [polynomial, *others])) + extra_degree
    products = [each for other in others for each in poly.multiples(other, names, top)]
    matrix = pd.DataFrame([polynomial, *products]).fillna(0)
    matrix = matrix.to_numpy() * poly.term_values(list(matrix), units.to_frame().T)
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    weights = np.linalg.lstsq(matrix[1:].T, matrix[0], rcond=1e-10)[0]
    return np.linalg.norm(weights @ matrix[1:] - matrix[0]) < _ZERO
