"""Independent answers: the paper's figures transcribed literally, and exact arithmetic."""

from fractions import Fraction
from itertools import combinations_with_replacement
from math import prod

import numpy as np
from sympy import QQ
from sympy.polys.matrices import DomainMatrix


def paper_vca(S, epsilon, max_degree, elsewhere):
    """Figure 1. A polynomial is the vector of its values on S and then on `elsewhere`.

    Returns (F_t, V_t, singular values) for each degree t from 1.
    """
    m = len(S)
    points = np.vstack([S, elsewhere])
    F = [np.full(len(points), 1 / np.sqrt(m))]
    C = list(points.T)
    layers = []
    while C and len(layers) < max_degree:
        F_t, V_t, D = _paper_find_range_null(F, C, m, epsilon)
        layers.append((F_t, V_t, D))
        F = F + F_t
        C = [g * h for g in F_t for h in layers[0][0]]
    return layers


def _paper_find_range_null(F, C, m, epsilon):
    """Figure 2."""
    f_tilde = np.array([f - sum((f[:m] @ g[:m]) * g for g in F) for f in C])
    _, D, U_transposed = np.linalg.svd(f_tilde[:, :m].T)
    D = np.pad(D, (0, len(C) - len(D)))
    g = U_transposed @ f_tilde
    F_1 = [g_i / np.linalg.norm(g_i[:m]) for g_i, d in zip(g, D, strict=True) if d > epsilon]
    V_1 = [g_i for g_i, d in zip(g, D, strict=True) if d <= epsilon]
    return F_1, V_1, D


def monomials(n_columns, max_degree):
    """Every monomial up to `max_degree`, as a sorted tuple of column numbers."""
    return [
        monomial
        for degree in range(max_degree + 1)
        for monomial in combinations_with_replacement(range(n_columns), degree)
    ]


def monomial_matrix(X, max_degree):
    return np.column_stack([X[:, list(t)].prod(axis=1) for t in monomials(X.shape[1], max_degree)])


def exact_counts(points):
    """The Hilbert function of rational points, and the degrees of their ideal's generators.

    A degree has as many generators as its vanishing polynomials have dimensions beyond those of
    lower degree and their products with each variable.
    """
    n = len(points[0])
    hilbert, degrees, lower = [1], [], []
    while True:
        degree = len(hilbert)
        terms = monomials(n, degree)
        values = _matrix([[prod(point[i] for i in t) for t in terms] for point in points])
        null = [dict(zip(terms, row, strict=True)) for row in values.nullspace().to_list()]
        multiples = [
            {tuple(sorted(t + factor)): c for t, c in polynomial.items()}
            for polynomial in lower
            for factor in monomials(n, 1)
        ]
        known = _matrix([[p.get(t, 0) for t in terms] for p in multiples]).rank() if lower else 0
        degrees += [degree] * (len(null) - known)
        new = len(terms) - len(null) - sum(hilbert)
        if new == 0:
            return hilbert, degrees
        hilbert.append(new)
        lower = null


def _matrix(rows):
    entries = [[QQ(int(x.numerator), int(x.denominator)) for x in row] for row in rows]
    return DomainMatrix(entries, (len(rows), len(rows[0])), QQ)


def rational_points(seed):
    """A small set of distinct rational points: generic, on a lattice, a curve or a surface."""
    rng = np.random.default_rng(seed)
    n, m = int(rng.integers(1, 5)), int(rng.integers(1, 13 if seed % 4 else 10))
    n = max(n, 2) if seed % 4 else n

    def draw(reach, denominator):
        return Fraction(int(rng.integers(-reach, reach + 1)), denominator)

    def point():
        if seed % 4 == 0:
            return [draw(20, 7) for _ in range(n)]
        if seed % 4 == 1:
            return [draw(1, 1) for _ in range(n)]
        if seed % 4 == 2:
            t = draw(3, 3)
            return [t**power for power in range(1, n + 1)]
        free = [draw(2, 3) for _ in range(n - 1)]
        return [*free, free[0] * free[-1] + 1]

    return sorted({tuple(point()) for _ in range(m)})


def span_distance(A, B):
    """The sine of the largest angle from the columns of A to the span of those of B."""
    Q = np.linalg.qr(A)[0]
    U, s, _ = np.linalg.svd(B, full_matrices=False)
    U = U[:, s > 1e-10 * s[0]]
    return np.linalg.norm(Q - U @ (U.T @ Q), 2)
