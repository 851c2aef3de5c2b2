"""Conserved quantities: laws whose constant term differs from one group of rows to the next."""

from dataclasses import replace

import numpy as np

from vanishing._fitting.discovery.score import CandidateLaw
from vanishing._fitting.discovery.search import Search
from vanishing._fitting.discovery.selection import select
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._model.law import Verdict
from vanishing._typing import Floats, Indices

_MAX_DEGREE = 4


def quantities(table: ScaledTable, groups: Indices, max_degree: int | None) -> list[CandidateLaw]:
    """All candidates that are constant within each group, and not the same in all."""
    # A column with one value in each group is conserved by itself, and would hide the rest.
    varying = [j for j, column in enumerate(table.X) if not is_fixed(column, groups)]
    search = Search(replace(table, groups=groups), max_degree or _MAX_DEGREE)
    found = search.dense_candidates(tuple(varying)) if varying else []
    # A few trajectories are followed by many polynomials that say nothing about the system.
    return [
        each
        for each in found
        if each.is_law
        and _differs(each)
        and (each.verdict is not Verdict.APPROXIMATE or _is_plain(each))
    ]


def is_fixed(column: Floats, groups: Indices) -> bool:
    """Whether the column has one value in each group, apart from gaps."""
    low, high = np.full((2, groups.max() + 1), np.nan)
    np.fmin.at(low, groups, column)
    np.fmax.at(high, groups, column)
    return not (high > low).any()


def highest_law(found: list[CandidateLaw], groups: Indices) -> int | None:
    """The highest degree of a law beside these: k values of Q make (Q - Q1)...(Q - Qk) vanish."""
    return (int(groups.max()) + 1) * min(each.form.degree for each in found) - 1 if found else None


def beyond(found: list[CandidateLaw], laws: list[CandidateLaw]) -> list[CandidateLaw]:
    """Those that follow neither from the `laws` nor from each other."""
    return sorted(select(found, given=laws), key=lambda each: (each.form.degree, each.cost()))


def _differs(candidate: CandidateLaw) -> bool:
    fit = candidate.fit
    assert fit.levels is not None
    assert fit.table.groups is not None
    levels = fit.levels[fit.table.groups[fit.patch.rows[fit.inliers]]]
    return bool(levels.var() > 4 * np.mean(fit.variance[fit.inliers]))


def _is_plain(candidate: CandidateLaw) -> bool:
    return candidate.n_constants <= 3
