"""The candidate polynomials of one degree, and the one pass over the rows that measures them."""

from collections.abc import Callable
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from vanishing._blocks import Block, Rows
from vanishing._fitting.frame import Frame
from vanishing._linalg import (
    cholesky_if_accurate,
    inverse_triangular,
    padded_square,
    triangular_factor,
)
from vanishing._model.circuit import Circuit
from vanishing._typing import Floats, Indices

#: Smaller singular values are measured again by QR. At this size a Gram matrix keeps 8 digits.
_SMALLEST_FROM_GRAM = 1e-4


class Candidates(NamedTuple):
    """The paper's C_t, beside the non-vanishing polynomials F of lower degree.

    The circuit outputs F without its constant, and then the products of this degree. The *terms*
    are the constant followed by those outputs.
    """

    frame: Frame
    degree: int
    circuit: Circuit
    #: Each column combines the products into one candidate.
    mix: Floats

    @property
    def n_lower(self) -> int:
        """The size of F."""
        return 1 + len(self.circuit.outputs) - len(self.mix)

    def mixed(self, by_term: Floats) -> Floats:
        """Turn a matrix with a column per term into one with a column for F and each candidate."""
        return np.hstack([by_term[:, : self.n_lower], by_term[:, self.n_lower :] @ self.mix])


class Residuals(NamedTuple):
    """The candidates less their projection on F: the polynomials of Figure 2's matrix A.

    For a combination v of them, the RMS value is ``norm(values @ v)`` and the mean squared gradient
    in the frame is ``v @ gradients @ v``.
    """

    frame: Frame
    degree: int
    #: Of shape (n_terms, n_candidates).
    coefficients: Floats
    values: Floats
    gradients: Floats


def project_out_lower_degrees(rows: Rows, candidates: Candidates) -> Residuals:
    """Measure the candidates, and make them orthogonal to F on the rows.

    F is measured afresh along with them rather than trusted to be orthonormal, which does the work
    of projecting twice.
    """
    frame, degree, circuit, mix = candidates
    count, split = frame.columns.count, candidates.n_lower
    factor = _factor(rows, candidates) / np.sqrt(count)
    lower = factor[:split, :split]
    coefficients = np.vstack([-inverse_triangular(lower) @ factor[:split, split:], mix])
    slopes = frame.scale[:, None] * circuit.projection.jacobian()
    if degree <= 2:
        gram = slopes.T @ slopes if degree == 1 else _product_rule(slopes, lower.T @ lower)
    else:
        # They vary only along the linear polynomials in F, which may be far fewer than the columns.
        summarise = partial(_gradient_gram, circuit, triangular_factor(slopes))
        gram = rows.reduce(summarise, add, width=circuit.size) / count
    gradients = coefficients[1:].T @ gram @ coefficients[1:]
    return Residuals(frame, degree, coefficients, factor[split:, split:], gradients)


def terms_at(circuit: Circuit, X: Floats) -> Floats:
    """The constant and the outputs at the rows of `X`, of shape (n_rows, n_terms)."""
    terms = np.empty((1 + circuit.n_outputs, len(X)))
    terms[0] = 1
    np.take(circuit.tape(X), circuit.outputs, axis=0, out=terms[1:], mode="clip")
    return terms.T


def factor_of(rows: Rows, values: Callable[[Floats], Floats], width: int) -> Floats:
    """The triangular factor of ``values(X)`` over all rows, by QR."""
    return rows.reduce(
        lambda block: triangular_factor(values(block.X)),
        lambda *factors: triangular_factor(np.vstack(factors)),
        width=width,
    )


def _factor(rows: Rows, candidates: Candidates) -> Floats:
    """The square triangular factor of the values of F and the candidates."""
    circuit, mixed = candidates.circuit, candidates.mixed
    if candidates.frame.columns.count > 2 * (candidates.n_lower + candidates.mix.shape[1]):
        gram = rows.reduce(partial(_gram, circuit), add, width=circuit.size)
        if (factor := cholesky_if_accurate(mixed(mixed(gram).T), _SMALLEST_FROM_GRAM)) is not None:
            return factor
    return padded_square(factor_of(rows, lambda X: mixed(terms_at(circuit, X)), circuit.size))


def _gram(circuit: Circuit, block: Block) -> Floats:
    terms = terms_at(circuit, block.X)
    return terms.T @ terms


def _gradient_gram(circuit: Circuit, seeds: Floats, block: Block) -> Floats:
    tape, gram = circuit.tape(block.X), np.zeros((len(circuit.outputs),) * 2)
    for seed in seeds:  # All at once, the tangents would not fit in the cache.
        flat = circuit.tangents(tape, seed[None])[0, circuit.outputs]
        gram += flat @ flat.T
    return gram


def _product_rule(slopes: Floats, moments: Floats) -> Floats:
    """The Gram matrix of the terms' gradients at degree 2, with no pass over the rows.

    Each term is a product ``u[i] * u[j]`` of two from F = (1, u1, u2, ...), whose gradients are
    constant. So the product rule needs only those `slopes` and the second `moments` of F.
    """
    n_linear = slopes.shape[1]
    metric = np.pad(slopes.T @ slopes, ((1, 0), (1, 0)))
    left, right = np.triu_indices(n_linear)
    i: Indices = np.concatenate([np.arange(n_linear), left]) + 1
    j: Indices = np.concatenate([np.full(n_linear, -1), right]) + 1
    cross = metric[np.ix_(i, j)] * moments[np.ix_(j, i)]
    straight = metric[np.ix_(i, i)] * moments[np.ix_(j, j)]
    straight += metric[np.ix_(j, j)] * moments[np.ix_(i, i)]
    return straight + cross + cross.T
