"""Small dense algebra.

Only NumPy's LAPACK is used. SciPy bundles a second BLAS with a thread pool of its own, and
alternating between the two makes each wait for the other's spinning threads.
"""

import numpy as np

from vanishing._typing import Array, Floats

EPS = float(np.finfo(np.float64).eps)


def triangular_factor(A: Floats) -> Floats:
    """The upper triangular or trapezoidal R with ``R'R = A'A``."""
    return np.asarray(np.linalg.qr(A, mode="r")) if A.size else A[:0]


def padded_square(R: Floats) -> Floats:
    """A trapezoidal factor with zero rows added, so that its SVD keeps every null vector."""
    return np.pad(R, ((0, R.shape[1] - R.shape[0]), (0, 0)))


def cholesky_if_accurate(gram: Floats, smallest: float) -> Floats | None:
    """The R with ``R'R = gram``, or None unless all its singular values exceed `smallest`.

    They are measured relative to each column's norm. A Gram matrix holds a singular value s to a
    relative accuracy of about ``EPS / s**2``.
    """
    try:
        np.linalg.cholesky(gram - np.diag(smallest**2 * np.diag(gram)))
        return np.linalg.cholesky(gram).T
    except np.linalg.LinAlgError:
        return None


def inverse_triangular(R: Floats) -> Floats:
    """The inverse of an upper triangular matrix, by halves, so that the work is matrix products."""
    if len(R) <= 64:
        return np.linalg.inv(R)
    half = len(R) // 2
    inverse = np.zeros_like(R)
    top = inverse[:half, :half] = inverse_triangular(R[:half, :half])
    bottom = inverse[half:, half:] = inverse_triangular(R[half:, half:])
    inverse[:half, half:] = -top @ R[:half, half:] @ bottom
    return inverse


def inverse_factor(A: Floats) -> Floats:
    """An S with ``S S' = inverse(A'A)``, which is huge where the columns of A are dependent."""
    sizes = np.linalg.norm(A, axis=0) + np.finfo(np.float64).tiny ** 0.25
    factor = triangular_factor(np.concatenate([A / sizes, EPS * np.eye(len(sizes))]))
    return inverse_triangular(factor) / sizes[:, None]


def leverages(A: Floats) -> Floats:
    """How far a least-squares fit by the columns of A would follow each row alone, from 0 to 1."""
    squares, directions = np.linalg.eigh(A.T @ A)
    return (A @ directions) ** 2 @ (1 / (np.abs(squares) + 1e-12 * squares[-1] + 1e-300))


def generalized_svd(A: Floats, metric: Floats) -> tuple[Floats, Floats]:
    """Solve ``A'A v = s**2 metric v`` for a square A, without squaring the small values of s.

    Returns s in ascending order, and the vectors v as columns. Whitening by ``A'A + metric`` rather
    than by `metric` keeps this accurate where either matrix alone is nearly singular. The vectors
    are orthonormal in that sum.
    """
    whitening = inverse_triangular(np.linalg.cholesky(A.T @ A + metric).T)
    _, cosines, rotation = np.linalg.svd(A @ whitening)
    sines = np.sqrt(np.maximum(1 - cosines**2, EPS))
    return (cosines / sines)[::-1], whitening @ rotation[::-1].T


def connected(links: Array) -> list[tuple[int, ...]]:
    """The connected components of a graph, from its symmetric matrix of links."""
    left, components = np.ones(len(links), bool), []
    while left.any():
        reached = newest = np.arange(len(links)) == np.argmax(left)
        while newest.any():
            newest = links[newest].any(axis=0) & ~reached
            reached = reached | newest
        components.append(tuple(np.flatnonzero(reached).tolist()))
        left &= ~reached
    return components


def impose(state: Floats, constraint: Floats) -> None:
    """Condition the rows ``[mean, *spread]`` of `state` on one such row being zero, in place."""
    if (size := np.linalg.norm(constraint[1:])) > 0:
        state -= np.outer(state[:, 1:] @ (constraint[1:] / size), constraint / size)
