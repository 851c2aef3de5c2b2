"""The candidate polynomials of one degree, and the one pass over the rows that measures them."""

from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np

from vanishing._blocks import Block, Rows
from vanishing._fitting.frame import Frame
from vanishing._linalg import (
    cholesky_if_accurate,
    inverse_triangular,
    merge_factors,
    padded_square,
    triangular_factor,
)
from vanishing._model.circuit import Circuit
from vanishing._typing import Floats, Indices

#: Smaller singular values are measured again by QR. At this size a Gram matrix keeps 8 digits.
_SMALLEST_FROM_GRAM = 1e-4


@dataclass(frozen=True)
class Candidates:
    """The paper's C_t, beside the non-vanishing polynomials F of lower degree.

    The circuit outputs F without its constant, and then the products of this degree. The *terms*
    are the constant followed by those outputs.
    """

    degree: int
    circuit: Circuit
    #: Each column combines the products into one candidate.
    mix: Floats

    @property
    def n_lower(self) -> int:
        """The size of F."""
        return 1 + len(self.circuit.outputs) - len(self.mix)

    def terms(self, X: Floats) -> Floats:
        """The terms at the rows of `X`, of shape (n_terms, n_rows)."""
        terms = np.empty((1 + len(self.circuit.outputs), len(X)))
        terms[0] = 1
        np.take(self.circuit.tape(X), self.circuit.outputs, axis=0, out=terms[1:], mode="clip")
        return terms

    def mixed(self, by_term: Floats) -> Floats:
        """Turn a matrix with a column per term into one with a column for F and each candidate."""
        return np.hstack([by_term[:, : self.n_lower], by_term[:, self.n_lower :] @ self.mix])


@dataclass(frozen=True)
class Residuals:
    """The candidates less their projection on F: the polynomials of Figure 2's matrix A.

    For a combination v of them, the RMS value is ``norm(values @ v)`` and the mean squared gradient
    in the frame is ``v @ gradients @ v``.
    """

    #: Outputs the terms, but for the constant.
    circuit: Circuit
    #: The size of F.
    n_lower: int
    #: Of shape (n_terms, n_candidates).
    coefficients: Floats
    values: Floats
    gradients: Floats


def project_out_lower_degrees(rows: Rows, frame: Frame, candidates: Candidates) -> Residuals:
    """Measure the candidates, and make them orthogonal to F on the rows.

    F is measured afresh along with them rather than trusted to be orthonormal, which does the work
    of projecting twice.
    """
    count, split = frame.columns.count, candidates.n_lower
    factor, term_gradients = _measure(rows, frame, candidates)
    factor = factor / np.sqrt(count)
    lower = factor[:split, :split]
    coefficients = np.vstack([-inverse_triangular(lower) @ factor[:split, split:], candidates.mix])
    if term_gradients is None:
        term_gradients = _gradients_from_moments(candidates, frame, lower.T @ lower)
    gradients = coefficients[1:].T @ term_gradients @ coefficients[1:]
    return Residuals(candidates.circuit, split, coefficients, factor[split:, split:], gradients)


def _measure(rows: Rows, frame: Frame, candidates: Candidates) -> tuple[Floats, Floats | None]:
    """The triangular factor of F and the candidates, and above degree 2 the terms' gradients."""
    count, width = frame.columns.count, candidates.circuit.size
    factor = None
    if count > 2 * (candidates.n_lower + candidates.mix.shape[1]):
        gram = rows.reduce(partial(_gram, candidates), add, width=width)
        gram = candidates.mixed(candidates.mixed(gram).T)
        factor = cholesky_if_accurate(gram, _SMALLEST_FROM_GRAM)
    if factor is None:
        factor = padded_square(
            rows.reduce(partial(_factor, candidates), merge_factors, width=width)
        )
    if candidates.degree <= 2:
        return factor, None
    # The polynomials vary only along the linear ones in F, which may be far fewer than the columns.
    seeds = triangular_factor(_linear_gradients(candidates, frame))
    gradients = rows.reduce(partial(_gradient_gram, candidates.circuit, seeds), add, width=width)
    return factor, gradients / count


def _gram(candidates: Candidates, block: Block) -> Floats:
    terms = candidates.terms(block.X)
    return terms @ terms.T


def _factor(candidates: Candidates, block: Block) -> Floats:
    return triangular_factor(candidates.mixed(candidates.terms(block.X).T))


def _gradient_gram(circuit: Circuit, seeds: Floats, block: Block) -> Floats:
    tape, gram = circuit.tape(block.X), np.zeros((len(circuit.outputs),) * 2)
    for seed in seeds:  # All at once, the tangents would not fit in the cache.
        flat = circuit.tangents(tape, seed[None])[0, circuit.outputs]
        gram += flat @ flat.T
    return gram


def _linear_gradients(candidates: Candidates, frame: Frame) -> Floats:
    return frame.scale[:, None] * candidates.circuit.projection.jacobian()


def _gradients_from_moments(candidates: Candidates, frame: Frame, moments: Floats) -> Floats:
    """The Gram matrix of the terms' gradients up to degree 2, with no pass over the rows.

    Each term is a product ``u[i] * u[j]`` of two from F = (1, u1, u2, ...), whose gradients are
    constant. So the product rule needs only those gradients and the second `moments` of F.
    """
    slopes = _linear_gradients(candidates, frame)
    if candidates.degree == 1:
        return slopes.T @ slopes
    n_linear = slopes.shape[1]
    metric = np.pad(slopes.T @ slopes, ((1, 0), (1, 0)))
    left, right = np.triu_indices(n_linear)
    i: Indices = np.concatenate([np.arange(n_linear), left]) + 1
    j: Indices = np.concatenate([np.full(n_linear, -1), right]) + 1
    cross = metric[np.ix_(i, j)] * moments[np.ix_(j, i)]
    straight = metric[np.ix_(i, i)] * moments[np.ix_(j, j)]
    straight += metric[np.ix_(j, j)] * moments[np.ix_(i, i)]
    return straight + cross + cross.T
