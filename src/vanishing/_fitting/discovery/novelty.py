"""What a law adds to others. That is only as much as its gradient points out of the span of theirs.

Multiples of a law, and sums of laws, add nothing.
"""

import numpy as np

from vanishing._fitting.evidence.noise import TINY
from vanishing._typing import Array, Floats, Indices

COMPARED_ROWS = 64
#: Smaller angles between gradients are rounding.
LEAST_ANGLE = 1e-4


def fullest(n_kept: Array) -> Indices:
    """The rows that keep most of the other laws. Where one has a gap, anything would look new."""
    enough = np.sort(n_kept)[-COMPARED_ROWS // 8 :][0]
    return np.flatnonzero(n_kept >= enough)[:COMPARED_ROWS]


def novelty(own: Floats, others: Floats) -> Floats:
    """A law's sharpness at each row given the `others`, and then given all but each one of them.

    Each gradient is in spreads of the columns over the law's own noise. `own` has shape (n_rows,
    n_columns), and `others` (n_rows, n_laws, n_columns). The result is (1 + n_laws, n_rows).
    """
    sizes = np.linalg.norm(others, axis=2) + TINY
    normals = others / sizes[..., None]
    inverse = np.linalg.inv(normals @ normals.mT + LEAST_ANGLE**3 * np.eye(others.shape[1]))
    along = (inverse @ (normals @ own[..., None]))[..., 0]
    beyond = np.sum((own - np.einsum("il,ilj->ij", along, normals)) ** 2, axis=1, keepdims=True)
    without_each = beyond + along**2 / np.einsum("ijj->ij", inverse)
    # Blunter laws than its own have directions that are only as sure as they are sharp.
    noise = np.max((along / sizes) ** 2, axis=1, keepdims=True, initial=1)
    return np.log(np.hstack([beyond / noise, without_each]) + TINY).T / 2
