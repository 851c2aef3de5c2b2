"""Whether a formula leaves only noise, and which of many to give."""

from functools import lru_cache

import numpy as np

from vanishing._fitting.discovery import residuals
from vanishing._fitting.discovery.score import (
    APPROXIMATING_ROWS,
    MAX_APPROXIMATE_TERMS,
    PATTERN,
    PRICE_OF_APPROXIMATING,
)
from vanishing._fitting.discovery.table import block
from vanishing._fitting.formulas.score import Fit


@lru_cache(maxsize=4)
def dependence(fit: Fit) -> residuals.Dependence:
    """Among rows that are neighbours in the formula's columns, or in all inputs."""
    data, places = fit.data, np.flatnonzero(fit.kept > 0.5)
    found = [residuals.Dependence(0.0, len(places))]
    if fit.is_perfect or len(places) < 8:
        return found[0]
    some = places[: residuals.NEIGHBOUR_ROWS]
    for columns in {data.inputs, tuple(data.inputs[j] for j in fit.formula.used)} - {()}:
        ranks = data.table.ranks[block(columns, data.rows[some])]
        found.append(residuals.among_neighbours(fit.deviations[some].clip(-3, 3), ranks, len(places)))
    return residuals.Dependence(max(each[0] for each in found), min(each[1] for each in found))


def leaves_noise(fit: Fit) -> bool:
    if fit.is_perfect:
        return True
    if residuals.is_peaked(fit.deviations) or residuals.is_hollow(fit.deviations):
        return False
    return dependence(fit).correlation <= PATTERN


def chosen(fits: list[Fit]) -> Fit:
    best = max(fits, key=Fit.score)
    if leaves_noise(best):
        return best
    n_rows = min(np.clip(dependence(best).n_effective, *APPROXIMATING_ROWS), best.data.n_rows)
    short = [fit for fit in fits if fit.formula.n_constants <= MAX_APPROXIMATE_TERMS]
    return max(
        short,
        key=lambda fit: fit.score(n_rows) - PRICE_OF_APPROXIMATING * n_rows * fit.formula.n_constants,
    )
