"""Order the polynomials of one degree by how nearly they vanish."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from vanishing._fitting.vca.candidates import Residuals
from vanishing._linalg import EPS, generalized_svd
from vanishing._typing import Floats

Normalization: TypeAlias = Literal["gradient", "paper"]

#: The rounding error in the RMS value of a unit combination of candidates.
_VALUE_ROUNDING = 64 * EPS
#: Levels closer than this, relatively, are taken as one repeated value.
_TIE = 1e-6


class Components(NamedTuple):
    """Combinations of the candidates that are orthogonal on the rows, the most vanishing first."""

    #: How far each is from vanishing, in the units of ``tol``.
    levels: Floats
    #: As columns, orthonormal among those of equal level in the normalisation's own metric.
    directions: Floats
    #: How many of the first are zero but for rounding.
    n_exact: int


def decompose(residuals: Residuals, normalization: Normalization) -> Components:
    """Figure 2's SVD, or its counterpart for polynomials of unit gradient.

    That solves ``A'A v = distance**2 J'J v``, for values A and gradients J (Kera and Hasegawa).
    """
    frame, degree, _, values, gradients = residuals
    # The ridge makes a value at the level of rounding count as a distance within the resolution,
    # however small the gradient, and covers the rounding of J'J itself.
    ridge = max((_VALUE_ROUNDING / frame.resolution) ** 2, 1e-13 * gradients.diagonal().max())
    distances, directions = generalized_svd(values, gradients + ridge * np.eye(len(gradients)))
    n_exact = int(np.sum(distances <= frame.rounding))
    if normalization == "gradient":
        return Components(distances * frame.unit, directions, n_exact)
    # The paper's coordinates are unscaled, and its F has unit sums of squares rather than means.
    root = np.sqrt(frame.columns.count)
    lengths = frame.scale / frame.unit if degree == 1 else np.ones(len(values))
    _, singular_values, rotation = np.linalg.svd(values * lengths)
    levels = singular_values[::-1] * (frame.unit * root if degree == 1 else 1 / root)
    return Components(levels, lengths[:, None] * rotation[::-1].T, n_exact)


def normalized(directions: Floats, residuals: Residuals, normalization: Normalization) -> Floats:
    """Scale generators to an RMS gradient of 1 in the data's units, or as the paper does."""
    frame = residuals.frame
    if normalization == "paper":
        return directions * (frame.unit if residuals.degree == 1 else 1 / frame.columns.count)
    squares = np.einsum("ij,ij->j", directions, residuals.gradients @ directions)
    return directions * (frame.unit / np.sqrt(np.maximum(squares, EPS)))


def canonical(components: Components, count: int, at_probes: Floats) -> Floats:
    """The first `count` directions, with the signs and rotations that an SVD leaves open fixed.

    `at_probes` holds the candidates' values at `count` generic points. Directions of one level are
    rotated until their values there form a triangular matrix with a positive diagonal.
    """
    directions, levels = components.directions[:, :count].copy(), components.levels[:count]
    apart = np.diff(levels) > _TIE * levels[1:]
    apart[: max(components.n_exact - 1, 0)] = False
    values = at_probes @ directions
    directions *= np.where(values[:1] < 0, -1.0, 1.0)
    for tied in np.split(np.arange(count), np.flatnonzero(apart) + 1):
        if len(tied) > 1:
            rotation, triangle = np.linalg.qr(values[: len(tied), tied].T)
            rotation *= np.where(np.diag(triangle) < 0, -1.0, 1.0)
            directions[:, tied] = components.directions[:, tied] @ rotation
    return directions
