"""Order the polynomials of one degree by how nearly they vanish."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from vanishing._fitting.frame import Frame
from vanishing._fitting.vca.candidates import Residuals
from vanishing._linalg import EPS, generalized_svd
from vanishing._model.circuit import Circuit
from vanishing._model.steps import Linear
from vanishing._typing import Floats, Indices

Normalization: TypeAlias = Literal["gradient", "paper"]

#: The rounding error in the RMS value of a unit combination of candidates.
_VALUE_ROUNDING = 64 * EPS
#: Levels closer than this, relatively, are taken as one repeated value.
_TIE = 1e-6


@dataclass(frozen=True)
class Components:
    """Combinations of the candidates that are orthogonal on the rows, the most vanishing first."""

    degree: int
    #: How far each is from vanishing, in the units of ``tol``.
    levels: Floats
    #: As columns, orthonormal among those of equal level in the normalisation's own metric.
    directions: Floats
    #: How many of the first are zero but for rounding.
    n_exact: int
    residuals: Residuals

    @property
    def n_terms(self) -> int:
        """The number of free coefficients in a polynomial of this degree."""
        return self.residuals.n_lower + len(self.levels)

    def polynomials(self, chosen: Indices) -> Circuit:
        """The circuit that outputs the `chosen` components."""
        coefficients = self.residuals.coefficients @ self.directions[:, chosen]
        terms = self.residuals.circuit
        return terms.then(Linear(terms.outputs, coefficients[1:].T, coefficients[0]))


def decompose(
    residuals: Residuals, frame: Frame, degree: int, normalization: Normalization
) -> Components:
    """Figure 2's SVD, or its counterpart for polynomials of unit gradient."""
    if normalization == "gradient":
        distances, directions = _by_distance(residuals, frame)
        n_exact = int(np.sum(distances <= frame.rounding))
        return Components(degree, distances * frame.unit, directions, n_exact, residuals)
    # The paper's coordinates are unscaled, and its F has unit sums of squares rather than means.
    root = np.sqrt(frame.columns.count)
    lengths = frame.scale / frame.unit if degree == 1 else np.ones(len(residuals.values))
    _, singular_values, rotation = np.linalg.svd(residuals.values * lengths)
    levels = singular_values[::-1] * (frame.unit * root if degree == 1 else 1 / root)
    n_exact = int(np.sum(_by_distance(residuals, frame)[0] <= frame.rounding))
    return Components(degree, levels, lengths[:, None] * rotation[::-1].T, n_exact, residuals)


def normalized(
    directions: Floats,
    residuals: Residuals,
    frame: Frame,
    degree: int,
    normalization: Normalization,
) -> Floats:
    """Scale generators to an RMS gradient of 1 in the data's units, or as the paper does."""
    if normalization == "paper":
        return directions * (frame.unit if degree == 1 else 1 / frame.columns.count)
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


def _by_distance(residuals: Residuals, frame: Frame) -> tuple[Floats, Floats]:
    """Solve ``A'A v = distance**2 J'J v``, for the values A and gradients J (Kera and Hasegawa).

    The ridge makes a value at the level of rounding count as a distance within the resolution,
    however small the gradient, and covers the rounding of J'J itself.
    """
    gradients = residuals.gradients
    ridge = max((_VALUE_ROUNDING / frame.resolution) ** 2, 1e-13 * gradients.diagonal().max())
    return generalized_svd(residuals.values, gradients + ridge * np.eye(len(gradients)))
