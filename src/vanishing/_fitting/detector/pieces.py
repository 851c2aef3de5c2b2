"""Cover the rows with ellipsoids, and score a row by the one that it is least far outside of.

Each piece's thin directions are its linear vanishing components. Many small pieces follow a curved
shape, and keep the gaps between clusters empty.
"""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from vanishing._model.circuit import Circuit
from vanishing._model.steps import Linear, Minimum, Products
from vanishing._typing import Floats, Indices

#: A piece's covariance is shrunk towards the pooled one, which counts as this many rows.
_PRIOR_ROWS = 10
#: Added to every variance, as a share of an average column's.
_RIDGE = 0.005
#: The weights in the score of the squared distance from the centre of all rows, and of the
#: logarithm of a piece's share of them. Its volume has none: each is judged by its own spread.
_DISTANCE, _SHARE = 0.3, -6.0
_SEEDS_TRIED, _LLOYD_STEPS = 4, 8


def distance(
    circuit: Circuit, z: Indices, Z: Floats, n_pieces: int, width: int
) -> tuple[Circuit, Floats]:
    """`circuit`, whose values `z` are `Z` on the rows, with steps that output the distance.

    That is ``min(|factors[k] @ (u - means[k])|**2 + costs[k]) + weight * (|z|**2 - |u|**2)``, where
    u is the part of z in the leading `width` directions. In all the others the rows are a ball.
    Also returns the mean z of each piece, from the one with the most rows down.
    """
    U, u = Z, z
    if width < len(z):
        basis = randomized_svd(Z, width, random_state=0)[2]
        circuit = circuit.then(Linear(z, basis, np.zeros(width := len(basis))))
        U, u = Z @ basis.T, circuit.outputs
    means, factors, costs = _ellipsoids(U, labels := _clusters(U, n_pieces))
    bias = -np.einsum("kij,kj->ki", factors, means).ravel()
    circuit = circuit.then(Linear(u, factors.reshape(-1, width), bias, sparse=True))
    circuit = circuit.then(Products(circuit.outputs, circuit.outputs))
    sums = np.repeat(np.eye(len(means)), width, axis=1)
    circuit = circuit.then(Linear(circuit.outputs, sums, costs, sparse=True))
    circuit = circuit.then(Minimum(circuit.outputs))
    if width < len(z):
        variance = (np.sum(Z**2) - np.sum(U**2)) / len(Z) / (len(z) - width)
        weights = (_DISTANCE + 1 / (variance + _RIDGE)) * np.repeat([1, -1], [len(z), width])
        circuit = _plus_squares(circuit, np.r_[z, u], weights)
    return circuit, _means(Z, labels)[np.argsort(-np.bincount(labels), kind="stable")]


def gap_distance(circuit: Circuit, z: Indices, gaps: Indices, centres: Floats) -> Circuit:
    """Outputs the squared distance from the nearest centre, in the columns that a row has.

    An ellipsoid would have to be solved anew for each pattern of gaps. z is 0 in a gap.
    """
    weights = np.hstack([-2 * centres, -(centres**2)])
    circuit = circuit.then(Linear(np.r_[z, gaps], weights, _squared(centres)))
    return _plus_squares(circuit.then(Minimum(circuit.outputs)), z, np.ones(len(z)))


def _plus_squares(circuit: Circuit, values: Indices, weights: Floats) -> Circuit:
    """Adds the weighted squares of `values` to the circuit's one output."""
    squared = circuit.then(Products(values, values))
    inputs = np.r_[circuit.outputs, squared.outputs]
    return squared.then(Linear(inputs, np.r_[1.0, weights][None], np.zeros(1)))


def _clusters(U: Floats, n_pieces: int) -> Indices:
    """k-means++, with clusters numbered without gaps. scikit-learn's varies with the threads."""
    chosen, distances, squares = [0], _squared(U - U[0]), _squared(U)
    for draws in np.random.default_rng(0).random((min(n_pieces, len(U)) - 1, _SEEDS_TRIED)):
        tried = np.searchsorted(totals := np.cumsum(distances), draws * totals[-1])
        nearer = np.clip(squares[tried, None] - 2 * U[tried] @ U.T + squares, 0, distances)
        chosen.append(tried[best := nearer.sum(axis=1).argmin()])
        distances = nearer[best]
    means = U[chosen]
    for _ in range(_LLOYD_STEPS):
        nearest = (_squared(means) - 2 * U @ means.T).argmin(axis=1)
        labels = np.unique(nearest, return_inverse=True)[1]
        means = _means(U, labels)
    return labels


def _ellipsoids(U: Floats, labels: Indices) -> tuple[Floats, Floats, Floats]:
    """Each piece's mean, triangular factor and cost, with the distance from the centre in them."""
    means, counts, identity = _means(U, labels), np.bincount(labels), np.eye(U.shape[1])
    residuals = U - means[labels]
    pooled = residuals.T @ residuals / max(len(U) - len(counts), 1)
    scatters = np.array([(own := residuals[labels == k]).T @ own for k in range(len(counts))])
    # Where rows are sparse, a piece is wider than the pooled one in every direction.
    own = np.einsum("kij,ij->k", scatters, np.linalg.inv(pooled + _RIDGE * identity))
    sizes = ((own / len(identity) + 2) / (counts + 1)).clip(min=1)
    scatters += _PRIOR_ROWS * pooled * sizes[:, None, None]
    covariances = scatters / (counts - 1 + _PRIOR_ROWS)[:, None, None]
    precisions = np.linalg.inv(covariances + _RIDGE * identity)
    # Completing the square: (u - m)' P (u - m) + d u'u = (u - c)' (P + d I) (u - c) + d m'c.
    forms = precisions + _DISTANCE * identity
    centres = np.linalg.solve(forms, precisions @ means[:, :, None])[:, :, 0]
    costs = _SHARE * np.log(counts / counts.max())
    costs += _DISTANCE * np.sum(means * centres, axis=1)
    return centres, np.linalg.cholesky(forms).mT, costs


def _means(U: Floats, labels: Indices) -> Floats:
    sums = np.column_stack([np.bincount(labels, each) for each in U.T])
    return sums / np.bincount(labels)[:, None]


def _squared(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)
