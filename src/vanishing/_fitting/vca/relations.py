"""Candidates that say nothing new: zero polynomials, and multiples of earlier generators.

Write [p] for the part of p in F_(t-1). For f in F_(t-2) and linear u and v, the combination
``u [v f] - v [u f]`` of the products F_(t-1) x F_1 is, up to lower degrees, zero or a sum of
multiples of generators. These *relations* span all such combinations, so a vanishing polynomial
that is orthogonal to them is a new generator.
"""

import numpy as np

from vanishing._typing import Floats

#: Bounds on the relative size below which a relation is put down to error in the generators.
_FINEST, _COARSEST = 1e-6, 0.1


def without_relations(table: Floats, error: float) -> Floats:
    """An orthonormal basis, as columns, for the combinations orthogonal to every relation.

    ``table[f, i, g]`` is the coefficient of g in ``[u_i f]``. The product ``g u_i`` is number
    ``g * n_linear + i``. `error` is the relative residual of the generators so far: perturbed by
    that much, relations that depend on each other no longer quite do.
    """
    _, n_linear, n_last = table.shape
    flat = table.reshape(len(table), -1)
    pairs = (flat.T @ flat).reshape(n_linear, n_last, n_linear, n_last)
    gram = np.kron(np.einsum("igih->gh", pairs), np.eye(n_linear))
    gram -= pairs.transpose(1, 2, 3, 0).reshape(gram.shape)
    squares, directions = np.linalg.eigh(gram)
    threshold = np.clip(error, _FINEST, _COARSEST) ** 2 * max(squares[-1], 1.0) / n_linear
    return directions[:, squares <= threshold]
