"""Polynomials that are constant along each trajectory, but not the same for all.

Taken about each group's own mean such a polynomial vanishes, so it is judged as a generator is.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from vanishing._fitting.discovery.automatic import SURVEY_ROWS
from vanishing._fitting.discovery.evidence import blur, trimmed_rms, widest_gap
from vanishing._fitting.discovery.scatter import measure_moments
from vanishing._fitting.discovery.survey import ROWS_PER_TERM, SHARP, between_groups, margin
from vanishing._fitting.sample import Sample
from vanishing._linalg import generalized_svd, padded_square, triangular_factor
from vanishing._model.echelon import echelon, pivot_threshold, pivots
from vanishing._model.expansion import MonomialBasis
from vanishing._model.ideal import Ideal
from vanishing._model.scatter import Conserved, Moments
from vanishing._monomials import n_monomials
from vanishing._typing import Array, Floats, Indices

_DEGREE, _MAX_MONOMIALS, _MAX_EXAMINED = 4, 500, 32
#: The groups must explain this share of a quantity's variance.
_BETWEEN = 0.8
#: A gap this wide needs no other support. It lets an integrator's smooth drift pass for noise.
_CONCLUSIVE_GAP = 1e4


def find_conserved(
    ideal: Ideal,
    drawn: Sample,
    dtype: np.dtype[np.generic],
    max_degree: int | None,
    tol: float | None,
) -> Conserved:
    """The quantities that the labelled sample conserves, modulo `ideal` and each other's products.

    Without a `max_degree` the search ends at the first degree above 1 that has any: a few
    trajectories also conserve polynomials of high degree that say nothing about the system.
    """
    assert drawn.labels is not None
    n_columns, spare_rows = drawn.X.shape[1], len(drawn.X) - len(np.unique(drawn.labels))
    affordable = min(_MAX_MONOMIALS, spare_rows / ROWS_PER_TERM)
    wanted = range(2, max((max_degree or 0) + 1, _DEGREE) + 1)
    top = max([1, *(each for each in wanted if n_monomials(n_columns, each) <= affordable)])
    noise = ideal.scatter.noise / ideal.scatter.moments.radius if ideal.scatter else 0.0
    moments = measure_moments(drawn, dtype, ideal.column_units, top, noise)
    groups = _Groups(moments, drawn.X[: 4 * SURVEY_ROWS], drawn.labels[: 4 * SURVEY_ROWS])
    basis, others = groups.basis, echelon(ideal, moments).standard[1:]
    leading: list[int] = []
    for degree in range(1, min(max_degree or top, top) + 1):
        if spare_rows < ROWS_PER_TERM * n_monomials(n_columns, degree):
            break
        candidates = [each for each in groups.candidates(others, degree) if each.tells_groups_apart]
        if tol is None:
            rivals = (groups.candidates(others, each) for each in range(degree + 1, top + 1))
            accepted = _within_noise(candidates, [each for rival in rivals for each in rival])
        else:
            limit = max(tol / moments.radius, groups.rounding)
            accepted = [each for each in candidates if each.level <= limit]
        if not accepted:
            continue
        numbers = np.intersect1d(others, basis.of_degree(degree))
        forms = np.array([each.coefficients[numbers] for each in accepted])
        threshold = pivot_threshold(4 * accepted[-1].level)
        leading += sorted(numbers[pivots(forms, len(forms), threshold)[0]].tolist())
        others = np.setdiff1d(others, _products(basis, leading))
        if degree > 1 and max_degree is None:
            break
    return Conserved(moments, groups.within, np.array(leading, dtype=np.intp), others)


@dataclass(frozen=True)
class _Candidate:
    coefficients: Floats
    #: The RMS first-order distance from each group's own level set, in radii.
    level: float
    #: No less than `level`, which a polynomial can lower by being steep on the quietest group.
    spread: float
    exact: bool
    sharp: bool
    gap: float
    tells_groups_apart: bool


class _Groups:
    """The monomials on a sample, about the mean of each row's group."""

    def __init__(self, moments: Moments, X: Floats, labels: Array) -> None:
        self.basis, self.stride = MonomialBasis(X.shape[1], moments.degree), moments.stride
        self.rounding = float((moments.rounding / moments.stride).max())
        self._values = self.basis.values((X - moments.center) / moments.scale)
        _, self._codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        means = np.zeros((len(sizes), len(self.basis)))
        np.add.at(means, self._codes, self._values / sizes[self._codes, None])
        self._centred = self._values - means[self._codes]
        centred = self._centred / np.sqrt(max(len(X) - len(sizes), 1))
        self.within = padded_square(triangular_factor(centred))
        self._gradients = self.basis.gradient_gram(moments.factor, moments.stride)
        self._extent = float(np.linalg.norm(centred[:, self.basis.of_degree(1)] / self.stride))

    def candidates(self, numbers: Indices, degree: int) -> list[_Candidate]:
        """The most nearly constant combinations of those monomials, up to `degree`."""
        numbers = numbers[numbers < n_monomials(self.basis.n_columns, degree)]
        if len(numbers) == 0:
            return []
        metric = self._gradients[np.ix_(numbers, numbers)]
        metric = metric + 1e-12 * np.diag(metric.diagonal() + 1)
        levels, directions = generalized_svd(triangular_factor(self.within[:, numbers]), metric)
        overfit = np.sqrt(max(1 - len(numbers) / len(self._values), 0.1))
        found = []
        for index, level in enumerate(levels[:_MAX_EXAMINED] / overfit):
            if level > self._extent / 6:
                break
            polynomial = np.zeros(len(self.basis))
            polynomial[numbers] = directions[:, index]
            first = self._partials(polynomial[:, None])
            slopes, bends = (self._sizes(each) for each in (first, self._partials(first)))
            slopes = np.maximum(slopes, 1e-300)
            spread = max(level, trimmed_rms(self._centred[: len(slopes)] @ polynomial / slopes))
            sharp = blur(spread, slopes, bends) <= SHARP
            differs = between_groups(self._values @ polynomial, self._codes) >= _BETWEEN
            exact, gap = level <= self.rounding, widest_gap(levels[index:])
            found.append(_Candidate(polynomial, level, spread, exact, sharp, gap, differs))
        return found

    def _partials(self, polynomials: Floats) -> Floats:
        derivative = self.basis.derivative
        return np.hstack([step * derivative(polynomials, j) for j, step in enumerate(self.stride)])

    def _sizes(self, polynomials: Floats) -> Floats:
        return np.linalg.norm(self._values[:500] @ polynomials, axis=1)


def _within_noise(candidates: list[_Candidate], rivals: list[_Candidate]) -> list[_Candidate]:
    """The candidates that no polynomial of this or a higher degree beats by much."""
    sharp = [each for each in candidates + rivals if each.sharp]
    noise = min((each.spread for each in sharp if not each.exact), default=np.inf)
    n_exact = sum(each.exact for each in candidates)
    if not n_exact and any(each.exact for each in sharp):
        noise = 0.0
    return [
        each
        for each in candidates
        if each.exact
        or each.gap > _CONCLUSIVE_GAP
        or (each.sharp and each.level <= 1.15 * margin(each.gap) * noise)
    ]


def _products(basis: MonomialBasis, leading: list[int]) -> list[int]:
    """The leading monomials of all products of the quantities, which are conserved as well."""
    products = (
        tuple(sorted(column for number in chosen for column in basis.factors[number]))
        for count in range(1, basis.degree + 1)
        for chosen in combinations_with_replacement(leading, count)
    )
    return [basis.numbers[each] for each in products if each in basis.numbers]
