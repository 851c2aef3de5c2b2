"""Prefer a law of two terms, such as a^3 = c T^2, to a long equation that only approximates it.

The survey takes the lowest degree that comes within the noise. Over a limited range a quadric has
enough coefficients to do that for many laws of a higher degree.
"""

from dataclasses import dataclass, replace

import numpy as np

from vanishing._blocks import ArrayRows, ColumnSummary
from vanishing._fitting.discovery.evidence import first_order_distances, looks_like_noise
from vanishing._fitting.discovery.units import ScaledSurvey
from vanishing._fitting.frame import Frame
from vanishing._fitting.vca.cuts import Counts
from vanishing._fitting.vca.fit import grow_basis
from vanishing._linalg import padded_square, triangular_factor
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import evaluate, gradient
from vanishing._model.expansion import MonomialBasis
from vanishing._model.ideal import Ideal, Spectrum
from vanishing._monomials import n_monomials
from vanishing._typing import Floats

_MAX_DEGREE, _MAX_MONOMIALS, _JUDGED_ROWS = 4, 250, 1000
#: Under uneven noise, a true law may be this many times farther from the rows than a free fit.
_SLACK = 2
#: A factor must lower the level this much. One that hardly varies, as a time stamp, does not.
_GAIN_PER_FACTOR = 1.1


@dataclass(frozen=True)
class _Law:
    #: In the data's coordinates, with an RMS gradient of 1.
    circuit: Circuit
    degree: int
    level: float


def as_power_law(found: ScaledSurvey, X: Floats, max_degree: int | None) -> Ideal | None:
    """The ideal of such a law, if `found` is one noisy surface and the law leaves only noise.

    `X` is the sample from which the surveyed rows were taken.
    """
    highest = min(max_degree or _MAX_DEGREE, _MAX_DEGREE)
    while highest > 2 and n_monomials(X.shape[1], highest) > _MAX_MONOMIALS:
        highest -= 1
    if not (found.count == len(found.spreads) == 1 and found.degree > 1 and highest > 2):
        return None
    for rows in [found.X, X] if len(X) > len(found.X) else [X]:
        law = _best_law(rows, found.units, highest)
        if law.degree < 2 or law.degree == found.degree == 2 or not _leaves_noise(law, found):
            return None
    return _ideal(law, found)


def _best_law(X: Floats, units: Floats, degree: int) -> _Law:
    """The two monomials whose combination has the lowest level, among those that do not factor."""
    basis, sizes = MonomialBasis(X.shape[1], degree), np.abs(X).max(axis=0)
    powers = np.array([np.bincount(each, minlength=X.shape[1]) for each in basis.factors])
    gcds = np.gcd.reduce(powers, axis=1)
    low, high = np.nonzero(np.triu((powers @ powers.T == 0) & (np.gcd.outer(gcds, gcds) == 1), 1))

    factor = padded_square(triangular_factor(basis.values(X / sizes) / np.sqrt(len(X))))
    stride = units / sizes
    squares, slopes = factor.T @ factor, basis.gradient_gram(factor, stride / stride.max())
    ratios = squares[low, high] / np.maximum(squares[low, low], 1e-300)

    def mean_squares(gram: Floats) -> Floats:
        sums = gram[high, high] - 2 * ratios * gram[low, high] + ratios**2 * gram[low, low]
        return np.maximum(sums, 1e-300)

    value, slope = mean_squares(squares), mean_squares(slopes)
    n_factors = (powers[low] + powers[high]).sum(axis=1)
    best = np.argmin(np.sqrt(value / slope) * _GAIN_PER_FACTOR**n_factors)
    polynomial = np.zeros((1, len(basis)))
    polynomial[0, [low[best], high[best]]] = -ratios[best], 1
    circuit = basis.circuit(polynomial / np.sqrt(slope[best]) / stride.max(), 1 / sizes)
    level = np.hypot.reduce(evaluate(circuit, X)[:, 0]) / np.sqrt(len(X))
    return _Law(circuit, len(basis.factors[high[best]]), float(level))


def _leaves_noise(law: _Law, found: ScaledSurvey) -> bool:
    (evidence,) = found.survey.evidence
    if not law.level <= _SLACK * evidence.spread * found.radius:
        return False
    X = found.X[:_JUDGED_ROWS]
    gradients = gradient(law.circuit, X)[:, 0] * found.units
    distances = first_order_distances(evaluate(law.circuit, X)[:, 0] / found.radius, gradients)
    points = (X - X.mean(axis=0)) / (found.radius * found.units)
    return looks_like_noise(
        replace(evidence, points=points, distances=distances, gradients=gradients)
    )


def _ideal(law: _Law, found: ScaledSurvey) -> Ideal | None:
    """The survey again, with one generator at the law's degree, and the law in its place."""
    rows, last = ArrayRows(found.X), max(len(found.survey.counts), law.degree)
    counts = Counts(tuple(int(degree == law.degree) for degree in range(1, last + 1)))
    frame = Frame.in_units(ColumnSummary.of(rows), found.X.dtype, found.units)
    ideal = grow_basis(rows, frame, counts, last)[0].ideal(found.survey.ideal.stop_reason)
    if ideal.degrees.tolist() != [law.degree]:
        return None
    spectra = list(ideal.spectra)
    spectra[law.degree - 1] = Spectrum(np.r_[law.level, spectra[law.degree - 1].levels[1:]], 1)
    return replace(ideal, circuit=law.circuit, spectra=tuple(spectra), units=found.stored_units)
