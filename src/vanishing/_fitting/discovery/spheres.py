"""Propose circles and spheres among columns of like extent, such as the axes of one sensor.

Stepwise regression can miss them: no two of a sphere's columns need say much about each other.
"""

from itertools import combinations

import numpy as np

from vanishing._fitting.discovery.form import Form
from vanishing._fitting.discovery.paths import PROMISING, Proposal
from vanishing._fitting.evidence.noise import TINY, quantile
from vanishing._fitting.evidence.table import Table
from vanishing._typing import Floats, Indices

#: Each column is tried with the next few in extent, if they are within this ratio of it.
_COMPANIONS, _ALIKE = 6, 5
_ROWS, _MOST_PROPOSED = 250, 8


def spheres(table: Table, columns: tuple[int, ...]) -> list[Proposal]:
    """The sets of two to four of these columns that lie nearest to a sphere."""
    extent = np.log(table.extent) + np.log(table.unit)
    ascending, found = sorted(columns, key=extent.__getitem__), []
    for size in (2, 3, 4):
        sets = [
            (first, *rest)
            for place, first in enumerate(ascending)
            for rest in combinations(ascending[place + 1 : place + 1 + _COMPANIONS], size - 1)
            if extent[rest[-1]] - extent[first] < np.log(_ALIKE)
        ]
        if sets:
            sharpness = _sharpness(table, np.array(sets))
            found += [
                Proposal(s, Form.sphere(each)) for s, each in zip(sharpness, sets, strict=True)
            ]
    found.sort(key=lambda each: -each.sharpness)
    return [each for each in found[:_MOST_PROPOSED] if each.sharpness > PROMISING]


def _sharpness(table: Table, sets: Indices) -> Floats:
    """Regress each set's sum of squares on its columns, with Cauchy weights."""
    units = (table.unit[sets] / table.unit[sets[:, :1]])[..., None]
    X = (table.X[:, :_ROWS] - table.middle[:, None])[sets] * units
    present = np.isnan(X).sum(axis=1) == 0
    X, spread = np.nan_to_num(X), np.nan_to_num(table.spread[:, :_ROWS][sets]) * units
    design, squares = np.concatenate([X, present[:, None]], axis=1), np.sum(X**2, axis=1)
    weights = 1.0 * present
    for _ in range(4):
        weighted = design * weights[:, None]
        gram = weighted @ design.mT + 1e-9 * np.eye(design.shape[1])
        coefficients = np.linalg.solve(gram, weighted @ squares[..., None])
        residuals = squares - (coefficients.mT @ design)[:, 0]
        chance = np.sum(((2 * X - coefficients[:, :-1]) * spread) ** 2, axis=1) + TINY
        misses = np.where(present, residuals**2 / chance, np.inf)
        level = np.maximum(quantile(misses, (table.share - 0.1) * present.mean()), 1e-20)
        weights = present / (1 + np.where(present, misses, 0) / level[:, None])
    # A sphere that is far larger than the rows is a plane, which is proposed as one.
    is_bent = np.sum(coefficients[:, :-1, 0] ** 2, axis=1) < 400 * squares.mean(axis=1)
    return np.where(is_bent, -np.log(level) / 2, 0)
