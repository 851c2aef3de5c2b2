"""Multinomial logistic regression: with a ridge, or with a penalty that drops whole features."""

import numpy as np
from scipy.optimize import minimize

from vanishing._model.classifier import softmax
from vanishing._progress import track
from vanishing._typing import Floats, Indices


def fit_ridge(features: Floats, targets: Floats, shares: Floats, ridge: float) -> Floats:
    """For each class, the weights and then the bias. `targets` has a row of 0 and 1 for each."""
    design = np.vstack([features.T, np.ones(len(shares))])

    def loss(flat: Floats) -> tuple[float, Floats]:
        scores = flat.reshape(len(targets), -1) @ design
        found = softmax(scores, axis=0)
        value = ridge * flat @ flat / 2 - shares @ np.log(np.sum(found * targets, axis=0) + 1e-300)
        return value, (shares * (found - targets) @ design.T).ravel() + ridge * flat

    start = np.zeros(len(targets) * len(design))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60})
    return best.x.reshape(len(targets), -1)


def fit_group_lasso(
    features: Floats,
    y: Indices,
    shares: Floats,
    lasso: float,
    ridge: float,
    start: Floats,
    max_steps: int,
    tol: float = 1e-3,
) -> Floats:
    """Minimise ``shares @ cross_entropy + sum(lasso * norm(w) + ridge * norm(w)**2 / 2)``.

    The sum is over the features, and w is one feature's weights for all classes, so a feature is
    either used or dropped. The last feature is the constant, which is not penalised. `features` has
    shape (n_features, n_rows), and `start` and the result have shape (n_classes, n_features).

    This is FISTA (Beck and Teboulle) with restarts. Its step may grow, because the curvature of the
    loss falls as the predictions become sure. It stops when the proximal gradient of every feature
    is within `tol` times `lasso`.
    """
    rows, shares = np.arange(len(y)), shares.astype(features.dtype)

    def loss(scores: Floats) -> float:
        scores = scores - scores.max(axis=0)
        return float(shares @ (np.log(np.exp(scores).sum(axis=0)) - scores[y, rows]).astype(float))

    weights = ahead = start.astype(features.dtype)
    scores = scores_ahead = weights @ features
    step, momentum = 1.0, 1.0
    for _ in track(range(max_steps), "Fitting the head", max_steps):
        misses = softmax(scores_ahead.copy(), axis=0)
        misses[y, rows] -= 1
        misses[np.abs(misses) < 1e-20] = 0  # Denormal numbers would slow the product many times.
        gradient = (misses * shares) @ features.T
        loss_ahead, step = loss(scores_ahead), 1.2 * step
        while True:
            new = _shrunk(ahead - step * gradient, step * lasso, step * ridge)
            new_scores, move = new @ features, new - ahead
            bound = loss_ahead + np.vdot(gradient, move) + np.vdot(move, move) / (2 * step)
            if loss(new_scores) <= bound + 8 * np.finfo(features.dtype).eps:
                break
            step /= 2
        if np.linalg.norm(move, axis=0).max() <= tol * lasso * step:
            return new
        if np.vdot(move, new - weights) < 0:
            momentum = 1.0
        previous, momentum = momentum, (1 + (1 + 4 * momentum**2) ** 0.5) / 2
        carry = (previous - 1) / momentum
        ahead = new + carry * (new - weights)
        scores_ahead = new_scores + carry * (new_scores - scores)
        weights, scores = new, new_scores
    return weights


def _shrunk(weights: Floats, lasso: float, ridge: float) -> Floats:
    """The proximal map of the penalty."""
    norms = np.linalg.norm(weights[:, :-1], axis=0)
    weights[:, :-1] *= (1 - lasso / np.maximum(norms, lasso)) / (1 + ridge)
    return weights
