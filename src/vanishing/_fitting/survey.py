"""Decide from a sample how many generators each degree has, with no tolerance given.

The noise is what remains when no polynomial of a somewhat higher degree comes much nearer to the
points. A generator is a polynomial that comes that near, and whose zero set is sharp.
"""

from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np

from vanishing._blocks import ArrayRows, ColumnSummary
from vanishing._fitting.evidence import Evidence, examine, looks_like_noise, unevenness
from vanishing._fitting.frame import Frame
from vanishing._fitting.spectrum import Components
from vanishing._fitting.tolerance import Counts
from vanishing._fitting.vca import grow_basis
from vanishing._model.ideal import Ideal, StopReason
from vanishing._typing import Array, Floats

#: The highest degree that is examined unless the user asks for more.
DEFAULT_DEGREE = 6
ROWS_PER_TERM = 3
#: Blurs below which a zero set is evidence by itself, or if something else shows the same noise.
SHARP, PLAUSIBLE = 0.33, 0.42
#: Approximations that come this near are, a degree or two on, as good as exact.
_NEAR_ROUNDING = 1e-6
_MAX_PRODUCTS = 1200


@dataclass(frozen=True)
class Survey:
    """The ideal of a sample, whose levels are in radii, and the noise about each generator."""

    ideal: Ideal
    #: The number of generators of degree 1, 2, ...
    counts: tuple[int, ...]
    #: One for each generator that is not exact.
    spreads: tuple[float, ...]
    #: The mean `unevenness` of those generators' distances.
    unevenness: float


def survey(
    points: Floats, rounding: float, max_degree: int | None, groups: Array | None = None
) -> Survey:
    """Find the generators of distinct `points` of RMS radius 1, whose noise is isotropic."""
    frame = Frame.in_units(ColumnSummary.of(ArrayRows(points)), points.dtype, None)
    frame = replace(frame, resolution=max(frame.resolution, rounding), rounding=rounding)
    judge = _Judge(points, frame, groups)
    basis, reason = grow_basis(ArrayRows(points), frame, judge, max_degree or DEFAULT_DEGREE)
    uneven = float(np.mean(judge.unevenness or [1.0]))
    return Survey(basis.ideal(reason), tuple(judge.counts), tuple(judge.spreads), uneven)


def margin(gap: float) -> float:
    """How many times farther from the points than the nearest polynomial a generator may be.

    Real errors are partly smooth, so a higher degree always gains a little. Under a very wide `gap`
    that gain is beside the point.
    """
    return max(1.3, (gap / 100) ** 0.5)


@dataclass
class _Judge:
    """The cut of ``tol="auto"``. It remembers what it has accepted."""

    points: Floats
    frame: Frame
    groups: Array | None
    counts: list[int] = field(default_factory=list)
    spreads: list[float] = field(default_factory=list)
    unevenness: list[float] = field(default_factory=list)
    #: The lowest level among the polynomials that were turned down.
    nearest_miss: float = np.inf

    def objection(self, n_terms: int, n_products: int) -> StopReason | None:
        if self.nearest_miss < max(_NEAR_ROUNDING, 10 * self.frame.rounding):
            return StopReason.UNSTABLE
        if n_terms >= len(self.points):
            return StopReason.TOO_FEW_ROWS
        return _too_large(n_terms, n_products, len(self.counts) + 1, len(self.points))

    def n_vanishing(self, components: Components) -> int:
        count = components.n_exact
        if len(self.points) >= ROWS_PER_TERM * components.n_terms:
            accepted = self._noisy_generators(components)
            self.spreads += [each.spread for each in accepted]
            self.unevenness += [unevenness(each.distances) for each in accepted]
            count += len(accepted)
        self.counts.append(count)
        self.nearest_miss = float(components.levels[count:].min(initial=self.nearest_miss))
        return count

    def _noisy_generators(self, components: Components) -> list[Evidence]:
        examined = examine(components, self.points)
        first = list(islice(examined, 4))
        if not first or first[0].blur > _most_blurred(components.degree):
            return []
        noise = min([*self.spreads, _sharpest(first), self._noise_beyond(components)])
        accepted: list[Evidence] = []
        for evidence in chain(first, examined):
            # The levels of many generators fan out by chance, as a sample's eigenvalues do.
            allowed = noise * (margin(evidence.gap) + np.sqrt(len(accepted) / len(self.points)))
            if not self._is_generator(evidence, evidence.spread / allowed, components.degree):
                break
            accepted.append(evidence)
        return accepted

    def _is_generator(self, evidence: Evidence, excess: float, degree: int) -> bool:
        if self.groups is not None and between_groups(evidence.distances, self.groups) > 0.5:
            return False
        if 0 < excess <= 1:
            return evidence.blur <= _most_blurred(degree)
        # An equation may have more noise than the others, but must then stand on its own.
        return evidence.blur <= SHARP / np.clip(excess, 1, 2) and looks_like_noise(evidence)

    def _noise_beyond(self, components: Components) -> float:
        """The least noise that a higher degree needs, if this one has only its exact generators."""
        scout = _Scout(self.points, Counts((*self.counts, components.n_exact)))
        grow_basis(ArrayRows(self.points), self.frame, scout, max(components.degree + 2, 4))
        return scout.noise


@dataclass
class _Scout:
    """Follows the `known` cuts, and then only notes how near a sharp zero set comes."""

    points: Floats
    known: Counts
    degree: int = 0
    noise: float = np.inf
    exact: bool = False

    def objection(self, n_terms: int, n_products: int) -> StopReason | None:
        if self.degree < len(self.known.counts):
            return None
        if self.exact or ROWS_PER_TERM * n_terms > len(self.points):
            return StopReason.TOO_FEW_ROWS
        return _too_large(n_terms, n_products, self.degree + 1, len(self.points))

    def n_vanishing(self, components: Components) -> int:
        self.degree = components.degree
        if self.degree <= len(self.known.counts):
            return self.known.n_vanishing(components)
        if components.n_exact:
            self.exact, self.noise = True, 1e-16
        self.noise = min(self.noise, _sharpest(list(islice(examine(components, self.points), 4))))
        return components.n_exact


def between_groups(values: Floats, groups: Array) -> float:
    """The share of the variance of the first rows' `values` that their groups explain."""
    _, codes, sizes = np.unique(groups[: len(values)], return_inverse=True, return_counts=True)
    if len(sizes) == len(values):
        return 0.0
    within = np.sum((values - (np.bincount(codes, values) / sizes)[codes]) ** 2)
    return 1 - float(within / (len(values) - len(sizes)) / max(values.var(), 1e-300))


def _sharpest(examined: list[Evidence]) -> float:
    return min((each.spread for each in examined if each.blur <= SHARP), default=np.inf)


def _most_blurred(degree: int) -> float:
    """A plane needs no gap of its own once the noise is known: the next extent may be small."""
    return 2.0 if degree == 1 else PLAUSIBLE


def _too_large(n_terms: int, n_products: int, degree: int, n_rows: int) -> StopReason | None:
    """Keep the search quick. Past the first degrees, large ones are rarely worth their cost."""
    if (degree > 2 and n_products > _MAX_PRODUCTS) or (degree == 2 and n_terms > 2000):
        return StopReason.SIZE_LIMIT
    return None
