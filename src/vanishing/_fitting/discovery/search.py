"""Find which columns depend on each other at all, and search for noisy laws among those.

An idle column then costs almost nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vanishing._blocks import slices
from vanishing._fitting.discovery.dense import search_densely
from vanishing._fitting.discovery.estimate import PROMISING
from vanishing._fitting.discovery.paths import MAX_DEGREE, Proposal, spheres
from vanishing._fitting.discovery.pool import Pool
from vanishing._fitting.discovery.score import CandidateLaw
from vanishing._fitting.discovery.selection import select
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._linalg import connected
from vanishing._model.ideal import StopReason
from vanishing._model.law import Verdict
from vanishing._model.laws import Scope
from vanishing._progress import track
from vanishing._typing import Array, Floats, Indices

#: The highest degree of a dense law and of a conserved quantity, unless the user asks for another.
DEFAULT_DEGREE, _CONSERVED_DEGREE = 6, 4
_ROWS, _AT_ONCE = 3000, 256
#: With fewer rows, a missing link says nothing.
_FEWEST_ROWS = 60
#: In a table of more columns, only linked ones are regressed on the others.
_WIDE = 30
#: The most that are regressed of one set of linked columns.
_MAX_TARGETS = 250


def noisy_laws(
    table: ScaledTable,
    max_degree: int | None,
    seeds: Sequence[Proposal] = (),
    max_linked: int | None = None,
) -> tuple[dict[CandidateLaw, bool], Scope]:
    """The chosen laws, with whether each is independent of the others, and the narrowest scope.

    A set of more than `max_linked` linked columns is passed over.
    """
    pool = Pool(table, _linked_columns(table), max_degree or MAX_DEGREE)
    basis, scopes = dict[CandidateLaw, bool](), list[Scope]()
    blocks = [tuple(range(table.n_columns))] if table.n_columns <= 3 else pool.blocks
    for block in (each for each in blocks if len(each) <= (max_linked or np.inf)):
        laws, scope = search_densely(pool, block, max_degree or DEFAULT_DEGREE)
        basis, scopes = basis | laws, [*scopes, scope]
        own = [each for each in seeds if len({*each.form.columns} & {*block}) > 1]
        own = sorted(own + spheres(table, block), key=lambda each: -each.sharpness)
        near = dict.fromkeys(each.form for each in own if each.sharpness > 1)
        forms = [each for each in near if each.degree <= pool.max_degree]
        for form in track(forms, "Fitting forms", len(forms)):
            if (first := pool.fit(form)) and first.fit.sharpness >= PROMISING:
                pool.improve(first)
    scopes.sort(key=lambda each: (each.stop_reason is StopReason.COMPLETE, each.dense_degree))
    scopes.append(Scope(table.X.shape[1], max_degree or DEFAULT_DEGREE, 0, StopReason.MAX_DEGREE))
    return select(pool.found.values(), basis), scopes[0]


def conserved(table: ScaledTable, groups: Indices, max_degree: int | None) -> list[CandidateLaw]:
    """All candidates that are constant within each group, and not the same in all."""

    def is_conserved(law: CandidateLaw) -> bool:
        fit = law.fit
        assert fit.levels is not None
        levels = fit.levels[groups[fit.patch.rows[fit.inliers]]]
        # A few trajectories are followed by many polynomials that say nothing about the system.
        is_plain = law.verdict is not Verdict.APPROXIMATE or law.n_constants <= 3
        return bool(is_plain and levels.var() > 4 * np.mean(fit.variance[fit.inliers]))

    # A column with one value in each group is conserved by itself, and would hide the rest.
    varying = tuple(j for j, column in enumerate(table.X) if not is_fixed(column, groups))
    degree = max_degree or _CONSERVED_DEGREE
    pool = Pool(replace(table, groups=groups), _linked_columns(table), degree)
    dense = search_densely(pool, varying, degree)[0] if varying else {}
    found = dict.fromkeys([*pool.found.values(), *dense])
    return [each for each in found if each.is_law and is_conserved(each)]


def is_fixed(column: Floats, groups: Indices) -> bool:
    """Whether the column has one value in each group, apart from gaps."""
    low, high = np.full((2, groups.max() + 1), np.nan)
    np.fmin.at(low, groups, column)
    np.fmax.at(high, groups, column)
    return not (high > low).any()


def _linked_columns(table: ScaledTable) -> list[tuple[int, ...]]:
    """The sets of two or more columns that significant dependences connect.

    Columns are compared by the first three powers of their ranks, which see y = x^2 and y = a*b
    about the origin too, and which no tail can upset.
    """
    present = ~np.isnan(table.X[:, :_ROWS])
    if present.shape[1] < _FEWEST_ROWS:
        return [tuple(range(table.n_columns))] if table.n_columns > 1 else []
    features = np.array([_features(*each) for each in zip(table.ranks, present, strict=True)])
    flat, filled = features.reshape(-1, features.shape[2]), present.astype(np.float32)
    links = np.empty((table.n_columns,) * 2, bool)
    threshold = 2 * np.log(5 * table.n_columns**2) + 6
    for part in slices(table.n_columns, _AT_ONCE):
        sums = (features[part] @ flat.T).reshape(-1, 3, table.n_columns, 3)
        links[part] = (sums**2).max(axis=(1, 3)) > threshold * (filled[part] @ filled.T)
    return [each for each in connected(links) if len(each) > 1]


def regressed_columns(table: ScaledTable, max_linked: int | None) -> tuple[list[int], int]:
    """The columns to regress on the others, and the number of linked ones that are passed over."""
    if table.n_columns <= _WIDE:
        return list(range(table.n_columns)), 0
    blocks = _linked_columns(table)
    usable = (each[:_MAX_TARGETS] for each in blocks if len(each) <= (max_linked or np.inf))
    targets = [j for each in usable for j in each]
    return targets, sum(map(len, blocks)) - len(targets)


def _features(ranks: Floats, present: Array) -> Floats:
    """Uncorrelated functions of a column, of unit variance, and zero at its gaps."""
    ranks = ranks[: len(present)]
    powers = np.array([present, ranks, ranks * ranks, ranks * ranks * ranks])
    orthonormal, triangle = np.linalg.qr(powers.T)
    exists = np.abs(triangle.diagonal()) > 1e-6
    return (orthonormal * exists * np.sqrt(present.sum())).T[1:].astype(np.float32)
