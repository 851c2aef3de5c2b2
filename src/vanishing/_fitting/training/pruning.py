"""Train a student on its lessons, while its weights are cut down to a budget.

The cuts follow the cubic schedule of Zhu and Gupta (2017). They rank the weights of all layers
together, so the layers share the budget out by themselves. Each array has a leading axis of pieces,
and the budget holds for each piece.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.descent import Adam, backpropagate, rate_at
from vanishing._fitting.training.layers import Dense
from vanishing._fitting.training.losses import Loss
from vanishing._progress import track
from vanishing._typing import Array, Floats, Indices

#: The cuts are made between these shares of the training. The rest lets the student recover.
_FIRST_CUT, _LAST_CUT = 0.05, 0.65
_N_ROUNDS = 100
#: Until the last cut each step also moves every weight this share of a full step towards zero.
#: The work then gathers in fewer weights, and cutting the others hurts less.
_SHRINKAGE = 0.03
_WEIGHT_DECAY = 0.03
#: A cut before the last may keep this share of the weights too many, which shortens the search.
_SLACK = 0.01


@dataclass(frozen=True)
class Limits:
    """A piece's budget, and what each column that it reads costs before the first layer."""

    budget: Budget
    ops_per_column: int
    #: Whether no weight is cut from the units and columns that are kept, so none needs an index.
    is_dense: bool = False

    def excess(self, layers: list[Dense], masks: list[Array]) -> Floats:
        """For each piece, the largest ratio of a cost to its limit."""
        ops, n_bytes = self.costs(layers, masks, with_bytes=self.budget.bytes < np.inf)
        return np.maximum(ops / self.budget.ops, n_bytes / self.budget.bytes)

    def costs(
        self, layers: list[Dense], masks: list[Array], with_bytes: bool = True
    ) -> tuple[Floats, Floats]:
        """For each piece, its operations and a bound on its bytes, which are slow to count."""
        alive: Array = np.ones(layers[-1].bias.shape, bool)
        ops = n_bytes = np.zeros(len(alive))
        for layer, mask in zip(layers[::-1], masks[::-1], strict=True):
            used = mask & alive[:, :, None]
            n_weights, n_values = np.count_nonzero(used, axis=(1, 2)), alive.sum(axis=1)
            rows, alive = alive, np.any(used, axis=1)
            ops = ops + n_weights + n_values * (layer.activation is not None)
            if self.is_dense:
                n_bytes = n_bytes + self.budget.dense_bytes(n_weights, n_values)
            elif with_bytes:
                n_bytes = n_bytes + self.budget.sparse_bytes(used, rows, alive)
        n_columns = alive.sum(axis=1)
        n_bytes = n_bytes + n_columns * self.budget.column_bytes(self.ops_per_column)
        return ops + n_columns * self.ops_per_column, n_bytes


def pruned_layers(
    start: list[Dense],
    loss: Loss,
    batches: Iterator[tuple[Floats, Floats]],
    limits: Limits,
    n_steps: int,
    learning_rate: float,
) -> list[Dense]:
    """Copies of the layers, trained for about `n_steps`, in which each cut weight is zero."""
    optimiser = Adam(start)
    layers, weights = optimiser.layers, optimiser.weights
    masks = [np.ones(layer.weights.shape, bool) for layer in layers]
    kept = np.ones_like(weights)
    first_excess = limits.excess(layers, masks).max()
    n_rounds = min(_N_ROUNDS, n_steps // 10)
    per_round, left = n_steps // n_rounds, 1.0
    for number in track(range(n_rounds), "Distilling", n_rounds):
        for step in range(per_round):
            rate = learning_rate * rate_at((number + (step + 0.5) / per_round) / n_rounds)
            backpropagate(layers, *next(batches), loss, optimiser.gradients)
            optimiser.step(rate, _WEIGHT_DECAY)
            if left:
                weights -= weights.clip(-_SHRINKAGE * rate, _SHRINKAGE * rate)
            weights *= kept
        if left:
            done = (number + 1) / n_rounds
            left = float(np.clip((_LAST_CUT - done) / (_LAST_CUT - _FIRST_CUT), 0, 1))
            masks = _most_salient(optimiser, limits, 1 + max(first_excess - 1, 0) * left**3)
            kept = np.concatenate([mask.ravel() for mask in masks], dtype=weights.dtype)
            weights *= kept
    return layers


def _most_salient(optimiser: Adam, limits: Limits, excess: float) -> list[Array]:
    """Masks of as many weights as fit within `excess` times the limits.

    A weight's saliency is its square times the curvature: what the loss would gain without it, as
    in Optimal Brain Damage (Le Cun, Denker and Solla, 1990).
    """
    layers = optimiser.layers
    saliencies = [
        layer.weights**2 * curvature.weights
        for layer, curvature in zip(layers, optimiser.curvatures, strict=True)
    ]
    ranked = np.sort(np.hstack([each.reshape(len(each), -1) for each in saliencies]))
    ranked = np.pad(ranked, [(0, 0), (1, 0)])

    def above(ranks: Indices) -> list[Array]:
        thresholds = np.take_along_axis(ranked, ranks[:, None], axis=1)[:, :, None]
        return [each > thresholds for each in saliencies]

    low, high = np.sum(ranked == 0, axis=1) - 1, np.full(len(ranked), ranked.shape[1] - 1)
    slack = _SLACK if excess > 1 else 0
    while (high - low > slack * (ranked.shape[1] - high)).any():
        middle = (low + high) // 2
        fits = limits.excess(layers, above(middle)) <= excess
        low, high = np.where(fits, low, middle + 1), np.where(fits, middle, high)
    return above(low)
