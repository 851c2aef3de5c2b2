"""Propose circles and spheres among columns of like extent, such as the axes of one sensor.

Stepwise regression can miss them: no two of a sphere's columns need say much about each other.
"""

from itertools import combinations

import numpy as np

from vanishing._fitting.discovery.form import Form
from vanishing._fitting.discovery.paths import Proposal
from vanishing._fitting.evidence.noise import TINY, quantile
from vanishing._fitting.evidence.score import MOST_ROWS
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._linalg import EPS
from vanishing._typing import Floats, Indices

#: The extents of a sphere's columns are within this ratio.
_ALIKE = 10
#: Each column is tried with the next few in extent, in sets of up to 4, and as many are proposed.
_COMPANIONS, _MAX_COLUMNS = 6, 4
_ROUNDS = 4


def are_alike(table: ScaledTable, columns: tuple[int, ...]) -> bool:
    """Whether these columns could be in one unit, without which a sphere means nothing."""
    return bool(np.ptp(_log_extents(table)[list(columns)]) < np.log(_ALIKE))


def _log_extents(table: ScaledTable) -> Floats:
    return np.log(table.extent) + np.log(table.unit)


def spheres(table: ScaledTable, columns: tuple[int, ...]) -> list[Proposal]:
    """The sets of a few of these columns that lie nearest to a sphere."""
    extent = _log_extents(table)
    ascending, found = (
        sorted(columns, key=extent.__getitem__),
        list[tuple[float, tuple[int, ...]]](),
    )
    for size in range(1, _MAX_COLUMNS):
        sets = [
            (first, *rest)
            for place, first in enumerate(ascending)
            for rest in combinations(ascending[place + 1 :][:_COMPANIONS], size)
            if extent[rest[-1]] - extent[first] < np.log(_ALIKE)
        ]
        found += zip(_sharpness(table, np.array(sets)), sets, strict=True) if sets else []
    best = sorted(found, reverse=True)[:_COMPANIONS]
    return [Proposal(sharpness, Form.sphere(each), ()) for sharpness, each in best]


def _sharpness(table: ScaledTable, sets: Indices) -> Floats:
    """Regress each set's sum of squares on its columns, with Cauchy weights."""
    units = (table.unit[sets] / table.unit[sets[:, :1]])[..., None]
    X = (table.X[:, : MOST_ROWS // 2] - table.middle[:, None])[sets] * units
    present = np.isnan(X).sum(axis=1) == 0
    X, spread = np.nan_to_num(X), np.nan_to_num(table.spread[:, : MOST_ROWS // 2][sets]) * units
    design, squares = np.concatenate([X, present[:, None]], axis=1), np.sum(X**2, axis=1)
    weights = 1.0 * present
    for _ in range(_ROUNDS):
        weighted = design * weights[:, None]
        gram = weighted @ design.mT + np.sqrt(EPS) * np.eye(design.shape[1])
        coefficients = np.linalg.solve(gram, weighted @ squares[..., None])
        residuals = squares - (coefficients.mT @ design)[:, 0]
        chance = np.sum(((2 * X - coefficients[:, :-1]) * spread) ** 2, axis=1) + TINY
        misses = np.where(present, residuals**2 / chance, np.inf)
        level = quantile(misses, table.share**2 * present.mean()) + EPS
        weights = present / (1 + np.where(present, misses, 0) / level[:, None])
    # A sphere that is far larger than the rows is a plane, which is proposed as one.
    is_bent = np.sum(coefficients[:, :-1, 0] ** 2, axis=1) < (2 * _ALIKE) ** 2 * squares.mean(
        axis=1
    )
    return np.where(is_bent, -np.log(level) / 2, 0)
