"""The losses that training lowers, and those that judge predictions on held-out rows."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vanishing._model.classifier import softmax
from vanishing._typing import Floats, Indices

#: Fewer rows than this cannot tell a better setting from a luckier one.
FEWEST_TO_COMPARE = 60
_COLDEST, _HOTTEST = 1 / 16, 16.0
#: Scores further behind the best give denormal slopes, on which arithmetic is very slow.
_HOPELESS = -30


class Loss(Protocol):
    """What gradient descent needs to know of a loss. Its arrays have a column for each row."""

    def slopes(self, outputs: Floats, targets: Floats) -> Floats:
        """Its derivatives by the `outputs`, which it may overwrite."""

    def hidden_slopes(self, targets: Floats) -> Floats | float:
        """Those of its penalty on the values that the last layer reads."""


@dataclass(frozen=True)
class CrossEntropy:
    """Against class probabilities, with a penalty that keeps polynomials small on their class.

    That is `pull` times each one's absolute value times the probability of the class that owns it.
    """

    owners: Indices
    pull: float

    def slopes(self, outputs: Floats, targets: Floats) -> Floats:
        return np.subtract(probabilities(outputs), targets, out=outputs)

    def hidden_slopes(self, targets: Floats) -> Floats:
        return np.float32(self.pull) * targets.take(self.owners, axis=-2)


class SquaredError:
    def slopes(self, outputs: Floats, targets: Floats) -> Floats:
        return np.subtract(outputs, targets, out=outputs)

    def hidden_slopes(self, targets: Floats) -> float:
        return 0.0


def probabilities(scores: Floats) -> Floats:
    """The softmax of each column, computed in place."""
    scores -= scores.max(axis=-2, keepdims=True)
    np.exp(np.maximum(scores, _HOPELESS, out=scores), out=scores)
    scores /= scores.sum(axis=-2, keepdims=True)
    return scores


def calibration(scores: Floats, shifts: Floats, y: Indices, weights: Floats) -> float:
    """The factor on `scores` that gives ``factor * scores + shifts`` the least log loss.

    As in Platt scaling the labels are softened by one row's worth, so that the factor stays finite
    when no row is wrong.
    """
    doubt = 1 / (len(y) + 2)
    rows = np.arange(len(y))
    others = scores.copy()
    others[rows, y] = -np.inf
    target = (1 - doubt) * scores[rows, y] + doubt * others.max(axis=1)
    low, high = _COLDEST, _HOTTEST
    for _ in range(12):  # The loss is convex in the factor, so bisect on the sign of its slope.
        factor = float(np.sqrt(low * high))
        expected = np.einsum("ij,ij->i", softmax(factor * scores + shifts), scores)
        low, high = (low, factor) if weights @ (expected - target) > 0 else (factor, high)
    return factor


def brier_losses(scores: Floats, y: Indices) -> Floats:
    """Half of each row's Brier score: 1 for a sure mistake, but less noisy than counting them."""
    misses = softmax(scores.copy())
    misses[np.arange(len(y)), y] -= 1
    return np.einsum("ij,ij->i", misses, misses) / 2


def clearly_lower(
    losses: Floats, others: Floats, weights: Floats, *, errors: float, by: float = 0.0
) -> bool:
    """Whether `losses` are below `others`, on average, by `by` plus so many standard errors."""
    shares = weights / weights.sum()
    gains = others - losses
    gain = shares @ gains
    return bool(gain > by + errors * np.linalg.norm(shares * (gains - gain)))
