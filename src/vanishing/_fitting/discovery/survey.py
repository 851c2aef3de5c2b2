"""Decide from a sample how many generators each degree has, with no tolerance given.

The noise is what remains when no polynomial of a somewhat higher degree comes much nearer to the
points. A generator is a polynomial that comes that near, and whose zero set is sharp.
"""

from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np

from vanishing._blocks import ArrayRows, ColumnSummary
from vanishing._fitting.discovery.evidence import (
    Evidence,
    are_parallel,
    examine,
    looks_like_noise,
    singles_out_a_row,
)
from vanishing._fitting.frame import Frame
from vanishing._fitting.vca.cuts import Counts
from vanishing._fitting.vca.fit import grow_basis
from vanishing._fitting.vca.spectrum import Components
from vanishing._limits import MAX_TERMS
from vanishing._linalg import EPS
from vanishing._model.ideal import Ideal, StopReason
from vanishing._typing import Array, Floats

#: The highest degree that is examined unless the user asks for more.
DEFAULT_DEGREE = 6
ROWS_PER_TERM = 3
#: Blurs below which a zero set is evidence by itself, or if something else shows the same noise.
SHARP, PLAUSIBLE = 0.33, 0.42
#: Approximations that come this near are, a degree or two on, as good as exact.
_NEAR_ROUNDING = 1e-6
#: After an approximation this near, a generator's residuals must themselves look like noise.
_SUSPECT_MISS = 1e-3
#: A cut above degree 1 is in doubt unless the next level is this many times the noise.
_CLEAR_CUT = 2.5
#: The most products that are examined at degree 1, 2, ... The last holds for all higher ones.
_MAX_PRODUCTS = (MAX_TERMS, 900, 800, 600, 200)


@dataclass(frozen=True)
class Survey:
    """The ideal of a sample, whose levels are in radii, and the noise about each generator."""

    ideal: Ideal
    #: The number of generators of degree 1, 2, ...
    counts: tuple[int, ...]
    #: One for each generator that is not exact.
    evidence: list[Evidence]


def survey(
    points: Floats, rounding: float, max_degree: int | None, groups: Array | None = None
) -> Survey:
    """Find the generators of distinct `points` of RMS radius 1, whose noise is isotropic."""
    frame = Frame.in_units(ColumnSummary.of(ArrayRows(points)), points.dtype, None)
    frame = replace(frame, resolution=max(frame.resolution, rounding), rounding=rounding)
    judge = _Judge(points, frame, groups)
    basis, reason = grow_basis(ArrayRows(points), frame, judge, max_degree or DEFAULT_DEGREE)
    if judge.interpolates:
        lower = survey(points, rounding, len(judge.counts) - 1, groups)
        return replace(lower, ideal=replace(lower.ideal, stop_reason=StopReason.TOO_FEW_ROWS))
    return Survey(basis.ideal(reason), tuple(judge.counts), judge.evidence)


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
    evidence: list[Evidence] = field(default_factory=list)
    #: The part of that evidence from above degree 1.
    curved: list[Evidence] = field(default_factory=list)
    #: The least noise that the generators so far need.
    noise: float = np.inf
    #: The lowest level among the polynomials that were turned down.
    nearest_miss: float = np.inf
    #: Whether one of them was almost a generator. Its multiples would pass for new ones.
    in_doubt: bool = False
    #: Whether the last degree's generators may be bent through single rows.
    interpolates: bool = False

    def objection(self, n_terms: int, n_products: int) -> StopReason | None:
        if self.interpolates:
            return StopReason.TOO_FEW_ROWS
        if self.nearest_miss < max(_NEAR_ROUNDING, 10 * self.frame.rounding):
            return StopReason.UNSTABLE
        # Exact generators need few rows, but are not to be expected beside noisy ones.
        if n_terms * (ROWS_PER_TERM if self.evidence else 1) >= len(self.points):
            return StopReason.TOO_FEW_ROWS
        return _too_large(n_products, len(self.counts) + 1)

    def n_vanishing(self, components: Components) -> int:
        count = components.n_exact
        if count and components.degree > 1:  # An exact plane may be no more than a copied column.
            self.noise = EPS
        has_rows = len(self.points) >= ROWS_PER_TERM * components.n_terms
        if has_rows and not self.in_doubt:
            accepted = self._noisy_generators(components)
            self.evidence += accepted
            self.curved += accepted if components.degree > 1 else []
            self.noise = min([self.noise, *(each.spread for each in accepted)])
            count += len(accepted)
            if accepted and components.degree > 1:
                self.in_doubt = bool((components.levels[count:] < _CLEAR_CUT * self.noise).any())
        if count and components.degree > 2 and has_rows:
            self.interpolates = singles_out_a_row(components, count, self.points)
        self.counts.append(count)
        self.nearest_miss = float(components.levels[count:].min(initial=self.nearest_miss))
        return count

    def _noisy_generators(self, components: Components) -> list[Evidence]:
        examined = examine(components, self.points)
        first = list(islice(examined, 4))
        if not first or first[0].blur > _most_blurred(components.degree):
            return []
        noise = min(self.noise, _sharpest(first), self._noise_beyond(components))
        accepted: list[Evidence] = []
        for evidence in chain(first, examined):
            # The levels of many generators fan out by chance, as a sample's eigenvalues do.
            allowed = noise * (margin(evidence.gap) + np.sqrt(len(accepted) / len(self.points)))
            if not self._is_generator(
                evidence, max(evidence.level, evidence.spread / 1.2) / allowed, components.degree
            ):
                break
            # A hypersurface has one generator. A second with the same normals only mimics it.
            curved = [*self.curved, *accepted] if components.degree > 1 else []
            if len(curved) == 1 and self.noise > EPS and are_parallel(curved[0], evidence):
                break
            accepted.append(evidence)
        return accepted

    def _is_generator(self, evidence: Evidence, excess: float, degree: int) -> bool:
        if self.groups is not None and between_groups(evidence.distances, self.groups) > 0.5:
            return False
        # Approximations to a curve that is not algebraic improve until rounding ends the race.
        if 0 < excess <= 1 and self.nearest_miss > _SUSPECT_MISS:
            return evidence.blur <= _most_blurred(degree)
        # An equation may have more noise than the others, but must then stand on its own.
        most = SHARP if degree == 1 else SHARP / np.clip(excess, 1, 2)
        return evidence.blur <= most and looks_like_noise(evidence)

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
        return _too_large(n_products, self.degree + 1)

    def n_vanishing(self, components: Components) -> int:
        self.degree = components.degree
        if self.degree <= len(self.known.counts):
            return self.known.n_vanishing(components)
        if components.n_exact:
            self.exact, self.noise = True, EPS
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


def _too_large(n_products: int, degree: int) -> StopReason | None:
    """Keep the search quick. Past the first degrees, large ones are rarely worth their cost."""
    limit = _MAX_PRODUCTS[min(degree, len(_MAX_PRODUCTS)) - 1]
    return StopReason.SIZE_LIMIT if n_products > limit else None
