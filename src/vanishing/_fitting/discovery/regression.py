"""What each of many terms would add to a regression, on the rows where that term has no gap."""

import numpy as np

from vanishing._fitting.discovery.noise import TINY
from vanishing._typing import Floats


def gains(residual: Floats, span: Floats, terms: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The nats that each of `terms` would save on a row, and the number of rows that it has.

    `span` holds the terms that are in the regression already. All have one column for each row.
    """
    roots = np.sqrt(weights / weights.max())
    span = span * roots
    span /= np.linalg.norm(span, axis=1, keepdims=True) + TINY
    _, sizes, basis = np.linalg.svd(span, full_matrices=False)
    basis, residual = basis[sizes > 1e-9 * sizes[0]], residual * roots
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
        explained = sides.mT @ np.linalg.solve(grams + 1e-12 * np.eye(size), sides)
        own[gappy] = squares[gappy] - explained[:, 0, 0]
        shared[gappy] -= explained[:, 0, 1]
        left[gappy] = masks @ residual**2 - explained[:, 1, 1]

    counts = present @ (weights > 0).astype(float)
    usable = (own > 1e-13 * squares) & (left > 0) & (counts > 3 * (len(basis) + 1))
    shares = np.divide(shared**2, own * left + TINY, out=np.zeros(len(terms)), where=usable)
    return -np.log1p(-np.minimum(shares, 1 - 1e-12)) / 2, counts
