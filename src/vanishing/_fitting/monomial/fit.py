"""The loop over degrees that AVI, OAVI and ABM share."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from vanishing import _limits as limits
from vanishing._blocks import ColumnSummary, Rows, slices
from vanishing._fitting.frame import Frame
from vanishing._fitting.monomial.terms import Combinations, TermFactors, Tolerance
from vanishing._linalg import EPS, inverse_triangular
from vanishing._model.circuit import Circuit
from vanishing._model.ideal import Ideal, Spectrum, StopReason
from vanishing._model.steps import Linear, Products
from vanishing._monomials import Monomial, ascending, border, divisors
from vanishing._typing import Floats, Indices

#: Finds the generators that border terms lead, given the terms and how many of the first are O.
Split: TypeAlias = Callable[[TermFactors, int, Tolerance], Combinations]
#: Fits rows at a tolerance, up to a degree.
Method: TypeAlias = Callable[[Rows, Tolerance, int | None], Ideal]

#: O is not built upon once rounding makes up this much of what a monomial adds to those before it.
_MAX_DRIFT = 1e-6
#: A wider gap between noise and signal is counted as this one.
_WIDEST_GAP = 25
#: Generators to a step. Each has a border term of its own, for which the others pay a zero weight.
_GROUP = 16


class OrderIdeal:
    """The monomials O that do not vanish, and the generators on their border, on one circuit."""

    def __init__(self, frame: Frame) -> None:
        #: O, which holds every divisor of each of its monomials, and its part of the last degree.
        self.monomials: list[Monomial] = [()]
        self._last = self.monomials
        self._n_columns = n = len(frame.scale)
        self._circuit = frame.linear(np.eye(n), np.zeros(n))
        self._places: dict[Monomial, int] = {(i,): i for i in range(n)}
        self._generators: list[Indices] = []
        self._spectra: list[Spectrum] = []

    def border(self, *, full: bool) -> Iterator[Monomial]:
        """The next degree's border. Unless `full`, it lacks the multiples of leading terms."""
        return border(self._last, self._n_columns, full=full)

    def circuit_of(self, monomials: list[Monomial]) -> Circuit:
        """Compute those of `monomials` that are new, and output all but the first, the constant."""
        if new := [monomial for monomial in monomials[1:] if monomial not in self._places]:
            last = set(self._last)
            factors = [
                next((self._places[rest], i) for i, rest in divisors(u).items() if rest in last)
                for u in new
            ]
            self._circuit = self._circuit.then(Products(*np.transpose(factors).copy()))
            self._places.update(zip(new, self._circuit.outputs.tolist(), strict=True))
        return self._circuit.with_outputs(self._places_of(monomials)).pruned()

    def add(
        self, terms: list[Monomial], generators: Floats, kept: list[Monomial], spectrum: Spectrum
    ) -> None:
        """Add a degree: generators as columns of coefficients on `terms`, and its part of O."""
        inputs = self._places_of(terms)
        for part in slices(generators.shape[1], _GROUP):
            bias, weights = generators[0, part].copy(), generators[1:, part].T
            used = weights.any(axis=0)
            step = Linear(inputs[used], np.ascontiguousarray(weights[:, used]), bias)
            self._circuit = self._circuit.then(step)
            self._generators.append(self._circuit.outputs)
        self.monomials, self._last = self.monomials + kept, kept
        self._spectra.append(spectrum)

    def ideal(self, stop_reason: StopReason) -> Ideal:
        return Ideal.of_degrees(self._circuit, self._generators, self._spectra, stop_reason)

    def _places_of(self, monomials: list[Monomial]) -> Indices:
        return np.array([self._places[monomial] for monomial in monomials[1:]])


def fit_monomials(
    rows: Rows, tolerance: Tolerance, split: Split, max_degree: int | None, *, full_border: bool
) -> Ideal:
    """Degree by degree, make each border term the leading term of a generator, or add it to O.

    A multiple of a leading term never joins O. With `full_border` it leads a generator all the
    same, which follows from the earlier ones.
    """
    found, drift = OrderIdeal(tolerance.frame), 0.0
    terms = TermFactors([()], np.ones((1, 1)), np.zeros((1, 1)))
    while not (reason := _reason_to_stop(found, max_degree, drift, full_border)):
        lower, tested = found.monomials, ascending(found.border(full=False))
        multiples = ascending(set(found.border(full=full_border)).difference(tested))
        monomials, n_open = lower + tested + multiples, len(lower) + len(tested)
        circuit = found.circuit_of(monomials)
        terms = terms.followed_by(monomials, circuit, rows, tolerance.frame.columns.count)

        generators = split(terms.first(n_open), len(lower), tolerance)
        kept = np.delete(np.arange(n_open), generators.leading)
        remainders, redundant = _regressions(terms, kept, len(lower), n_open)
        vanishing = tolerance.normalized(terms, _joined(terms, generators, redundant))

        parts = vanishing, tolerance.normalized(terms, remainders)
        levels = [np.sort(np.hypot.reduce(terms.values @ part, axis=0)) for part in parts]
        spectrum = Spectrum(np.abs(np.concatenate(levels)), vanishing.shape[1])
        found.add(monomials, vanishing, [monomials[k] for k in remainders.leading], spectrum)
        sizes = np.linalg.norm(terms.values, axis=0)[:, None] * remainders.coefficients
        drift = EPS * float(np.linalg.norm(sizes, axis=0).max(initial=0))
    return replace(found.ideal(reason), units=tolerance.units)


def guided_by(guide: Ideal, rows: Rows, method: Method, max_degree: int | None) -> Ideal:
    """Run `method` at the noise level, and up to the degree, of the equations that VCA found."""
    last = int(guide.degrees.max(initial=0)) or len(guide.spectra)
    if guide.stop_reason is not StopReason.COMPLETE:
        max_degree = last
    tol = _across_the_gap(guide.spectra[:last]) if len(guide.degrees) else 0.0
    tolerance = Tolerance.distance(ColumnSummary.of(rows), rows.dtype, tol, guide.units)
    ideal = method(rows, tolerance, max_degree)
    if ideal.stop_reason is StopReason.MAX_DEGREE and max_degree == len(guide.spectra):
        return replace(ideal, stop_reason=guide.stop_reason)
    return ideal


def _across_the_gap(spectra: tuple[Spectrum, ...]) -> float:
    """A third of the way in digits, since a regression is farther off than the best polynomial."""
    noise = max(each.levels[: each.n_vanishing].max(initial=0) for each in spectra)
    levels = np.concatenate([each.levels for each in spectra])
    signal = levels[levels > noise].min(initial=_WIDEST_GAP * noise)
    return float(noise ** (2 / 3) * signal ** (1 / 3))


def _regressions(
    terms: TermFactors, kept: Indices, n_lower: int, n_open: int
) -> tuple[Combinations, Combinations]:
    """What O's new terms add to those before them, at RMS 1, and the multiples less their fit."""
    size = len(terms.monomials)
    orthonormal, triangle = np.linalg.qr(terms.values[:, kept])
    basis = np.zeros((size, len(kept)))
    basis[kept] = inverse_triangular(triangle)
    multiples = np.eye(size, size - n_open, -n_open)
    # The second round takes up the error of multiplying by an inverse.
    for _ in range(2):
        multiples -= basis @ (orthonormal.T @ (terms.values @ multiples))
    remainders = Combinations(kept[n_lower:], basis[:, n_lower:])
    return remainders, Combinations(np.arange(n_open, size), multiples)


def _joined(terms: TermFactors, generators: Combinations, redundant: Combinations) -> Combinations:
    """Both on all the terms, in ascending order of leading term."""
    missing = len(terms.monomials) - len(generators.coefficients)
    padded = np.pad(generators.coefficients, ((0, missing), (0, 0)))
    leading = np.concatenate([generators.leading, redundant.leading])
    column = {terms.monomials[k]: j for j, k in enumerate(leading)}
    order = [column[monomial] for monomial in ascending(column)]
    return Combinations(leading[order], np.hstack([padded, redundant.coefficients])[:, order])


def _reason_to_stop(
    found: OrderIdeal, max_degree: int | None, drift: float, full_border: bool
) -> StopReason | None:
    """Why the next degree cannot be examined, if so. Warns where that leaves the result short."""
    degree = len(found.monomials[-1]) + 1
    if not any(found.border(full=full_border)):
        return StopReason.COMPLETE
    if max_degree is not None and degree > max_degree:
        return StopReason.MAX_DEGREE
    if drift > _MAX_DRIFT:
        limits.warn_of_instability(degree)
        return StopReason.UNSTABLE
    n_terms = len(found.monomials) + sum(1 for _ in found.border(full=full_border))
    if n_terms > limits.MAX_TERMS:
        limits.warn_of_size(degree, n_terms)
        return StopReason.SIZE_LIMIT
    return None
