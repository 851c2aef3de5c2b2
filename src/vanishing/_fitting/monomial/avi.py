"""One degree of AVI (Heldt, Kreuzer, Pokutta and Poulisse, 2009)."""

import numpy as np

from vanishing._fitting.monomial.terms import Combinations, TermFactors, Tolerance
from vanishing._linalg import inverse_triangular, triangular_factor
from vanishing._typing import Floats, Indices


def split_by_null_space(
    terms: TermFactors, n_lower: int, tolerance: Tolerance, tau: float | None = None
) -> Combinations:
    """Take generators from the null space of O and the border, until what is left has none.

    The first `n_lower` terms are O. A term leads a generator only if it makes up `tau` of it.
    """
    if tau is None:
        # Halfway, in digits, between the error in a coefficient and a coefficient that matters.
        tau = float(np.sqrt(max(tolerance.in_frame, tolerance.frame.rounding)))
    allowance = tolerance.allowance(terms)
    size = len(terms.monomials)
    kept = np.arange(size)
    leading, coefficients = np.arange(0), np.zeros((size, 0))
    while len(kept) > n_lower:
        null = _null_space(terms.values, allowance, kept)[:, : len(kept) - n_lower]
        if null.shape[1] == 0:
            break
        # Entries under tau are kept. Zeroing them, as published, lifts residuals far over tol.
        pivots = n_lower + _pivots(np.linalg.qr(null[n_lower:])[0], tau)
        echelon = np.zeros((size, len(pivots)))
        echelon[kept] = np.linalg.solve(null[pivots].T, null.T).T
        echelon[kept[pivots]] = np.eye(len(pivots))
        leading, coefficients = np.append(leading, kept[pivots]), np.hstack([coefficients, echelon])
        kept = np.delete(kept, pivots)
    return Combinations(leading, coefficients)


def _null_space(values: Floats, allowance: Floats, kept: Indices) -> Floats:
    """The singular vectors c on the `kept` terms with ``norm(values @ c) <= norm(allowance @ c)``.

    Whitened by both matrices, the cut lies at one half, where squaring costs no accuracy.
    """
    whitening = inverse_triangular(triangular_factor(np.vstack([values, allowance])[:, kept]))
    whitened = values[:, kept] @ whitening
    squares, directions = np.linalg.eigh(whitened.T @ whitened)
    return whitening @ directions[:, squares <= 0.5]


def _pivots(orthonormal: Floats, tau: float) -> Indices:
    """The stabilised echelon form's pivots: the last rows that each add more than `tau`."""
    n_rows, rank = orthonormal.shape
    # Below this, the rows that are passed over cannot hold a whole direction between them.
    tau = min(tau, 0.5 / np.sqrt(n_rows))
    pivots: list[int] = []
    span = np.empty((rank, rank))
    for row in reversed(range(n_rows)):
        known, new = span[: len(pivots)], orthonormal[row]
        for _ in range(2):
            new = new - (known @ new) @ known
        if len(pivots) < rank and (length := np.linalg.norm(new)) > tau:
            span[len(pivots)] = new / length
            pivots.append(row)
    return np.array(pivots)
