"""Linear regression among wild rows, and what each of many further terms would add to one."""

import numpy as np

from vanishing._fitting.evidence.noise import TINY, quantile
from vanishing._fitting.evidence.score import SHARE
from vanishing._linalg import EPS
from vanishing._typing import Floats

_ROUNDS, _SETTLED, _RIDGE = 20, 0.9, 1e-13


def gains(residual: Floats, span: Floats, terms: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The nats that each of `terms` would save on a row, and on how many rows it has no gap.

    `span` holds the terms that are in the regression already. All have one column for each row.
    """
    roots = np.sqrt(weights / weights.max())
    span = span * roots
    span /= np.linalg.norm(span, axis=1, keepdims=True) + TINY
    _, sizes, basis = np.linalg.svd(span, full_matrices=False)
    basis, residual = basis[sizes > _RIDGE * sizes[0]], residual * roots
    present = ~np.isnan(terms)
    terms = np.where(present, terms, 0.0) * roots
    squares, along = np.einsum("ij,ij->i", terms, terms), terms @ basis.T
    residual = residual - basis @ residual @ basis
    left, shared = np.full(len(terms), residual @ residual), terms @ residual
    own = squares - np.einsum("ij,ij->i", along, along)

    if len(gappy := np.flatnonzero(~present.all(axis=1))):
        # On a part of the rows the basis is not orthonormal, so it has to be solved for.
        masks, size = present[gappy].astype(float), len(basis)
        grams = (masks @ (basis[:, None] * basis).reshape(size * size, -1).T).reshape(
            -1, size, size
        )
        sides = np.stack([along[gappy], masks @ (basis * residual).T], axis=2)
        explained = sides.mT @ np.linalg.solve(grams + _RIDGE * np.eye(size), sides)
        own[gappy] = squares[gappy] - explained[:, 0, 0]
        shared[gappy] -= explained[:, 0, 1]
        left[gappy] = masks @ residual**2 - explained[:, 1, 1]

    counts = present @ (weights > 0).astype(float)
    usable = (own > _RIDGE * squares) & (left > 0) & (counts > 3 * (len(basis) + 1))
    shares = np.divide(shared**2, own * left + TINY, out=np.zeros(len(terms)), where=usable)
    return -np.log1p(-np.minimum(shares, 1 - _RIDGE)) / 2, counts


def cauchy_regression(
    X: Floats, y: Floats, variances: Floats, share: float = SHARE, floor: Floats | float = 0.0
) -> tuple[Floats, Floats, float]:
    """Regress `y` on the rows of `X` and a constant, so that wild rows have little weight.

    A row's variance is `floor` plus a level times its entry in `variances`, which may be infinite.
    Returns the slopes followed by the intercept, the rows' weights, and a level that nearly
    `share` of the rows are within.
    """
    weights, is_used = 1 / variances, variances < np.inf
    middle = X @ weights / weights.sum()
    design = np.vstack([X - middle[:, None], np.ones(len(y))])
    solved, residual, level = np.zeros(len(design)), y, np.inf
    for _ in range(_ROUNDS):
        weighted = design * (weights / weights.max())
        gram = weighted @ design.T
        # Solving for the change wins back the digits that the normal equations lose.
        solved += np.linalg.solve(
            gram + np.diag(_RIDGE * gram.diagonal() + TINY), weighted @ residual
        )
        residual = y - solved @ design
        squares = (residual**2 + floor) / variances
        before, level = level, float(quantile(squares[is_used], share**2)) + EPS**2
        weights = 1 / (residual**2 + floor + level * variances)
        if level > _SETTLED * before:
            break
    return np.append(solved[:-1], solved[-1] - solved[:-1] @ middle), weights, level
