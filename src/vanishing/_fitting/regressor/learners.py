"""The families of regressor. Each gives a network for each of several sets of rows."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from sklearn.linear_model import RidgeCV

from vanishing._fitting.regressor.marquardt import least_squares
from vanishing._fitting.regressor.task import Task, thinned
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.layers import Dense, piece
from vanishing._fitting.training.losses import SquaredError
from vanishing._fitting.training.pruning import pruned_layers
from vanishing._typing import Floats, Indices

_BATCH_SIZE, _LEARNING_RATE, _WIDEST = 128, 0.01, 128
#: Peaks need this many layers of squares. With more, a fit often ends in a poor minimum.
_MAX_DEPTH = 5
#: A polynomial reads a column for each so many of its operations, and leaves the rest for depth.
_OPS_PER_COLUMN = 12
#: Levenberg-Marquardt takes about the square of the weights for each residual, in each step. These
#: bound the weights, a step's multiply-adds, and the steps.
MOST_WEIGHTS, _STEP_WORK, _MOST_STEPS = 1000, 5e9, 300
#: The steps of all folds together take no more multiply-adds than this.
_WORK = 6e11
#: New weights of a grown network start so small that they hardly change its outputs.
_FAINT = 1e-4
_PENALTIES = np.geomspace(1e-8, 1e4, 37)


@dataclass(frozen=True)
class Absolutes:
    """Two wide layers of absolute values, trained and pruned as the classifier's are.

    They suit noise, kinks and categories. The fewer the `n_steps`, the smoother the result.
    """

    task: Task
    n_steps: int
    seed: int
    #: Whether it learns from boosted trees, as well as from the rows.
    is_taught: bool = False

    def networks(
        self, parts: list[Examples], budget: Budget, known: list[Dense] | None = None
    ) -> list[list[Dense]]:
        """Pruning starts from a wide network, so it has no use for one that is `known`."""
        random = np.random.default_rng(self.seed)
        width = int(np.clip(1.5 * np.sqrt(budget.sparse_ops), 8, _WIDEST))
        start = _random_layers([len(self.task.columns), width, width // 2], self.task, random)
        for index, layer in enumerate(start[:-1]):
            start[index] = Dense(layer.weights, random.normal(0, 0.5, len(layer.bias)), "abs")
        start = [layer.repeated(len(parts)) for layer in start]
        parts = [*map(self.task.with_lessons, parts)] if self.is_taught else parts
        batches, limits = _batches(parts, random), self.task.limits(budget)
        layers = pruned_layers(start, SquaredError(), batches, limits, self.n_steps, _LEARNING_RATE)
        return [piece(layers, number) for number in range(len(parts))]


@dataclass(frozen=True)
class Squares:
    """Narrow, dense layers of squares, fitted by Levenberg-Marquardt. They suit smooth targets."""

    task: Task
    #: For each part: the columns, the most useful first.
    rankings: list[Indices]
    seed: int
    #: For each part, a network of a smaller budget to grow from.
    smaller: list[list[Dense]] | None = None

    def networks(
        self, parts: list[Examples], budget: Budget, known: list[Dense] | None = None
    ) -> list[list[Dense]]:
        """Training goes on from a network that is `known`. The list is empty if none fits."""
        if (layers := known or self._largest(budget)) is None:
            return []
        n_weights = sum(int(np.count_nonzero(each.weights)) + len(each.bias) for each in layers)
        n_targets, networks = self.task.n_targets, []
        most_rows = max(int(_STEP_WORK / n_targets / max(n_weights, 400) ** 2), n_weights)
        for number, whole in enumerate(parts):
            part, start = thinned(whole, most_rows), known or self._start(number, layers)
            n_steps = steps_for(n_weights, len(part), n_targets, len(parts)) // (4 if known else 1)
            networks.append(least_squares(start, part.Z.T, part.targets.T, part.weights, n_steps))
        return networks

    def _start(self, part: int, layers: list[Dense]) -> list[Dense]:
        """`layers` on the part's best columns. A smaller network as deep is copied into them."""
        first, *rest = (each.in_double() for each in layers)
        weights = np.zeros((len(first.bias), len(self.task.columns)))
        weights[:, self.rankings[part][: first.weights.shape[1]]] = first.weights
        layers = [replace(first, weights=weights), *rest]
        if self.smaller and len(self.smaller[part]) == len(layers):
            for new, old in zip(layers, self.smaller[part], strict=True):
                if (np.array(old.weights.shape) > new.weights.shape).any():
                    break
                n_units, n_inputs = old.weights.shape
                new.weights[:n_units] *= _FAINT
                new.weights[:n_units, :n_inputs] += old.weights
                new.bias[:n_units] = old.bias
        return layers

    def _largest(self, budget: Budget) -> list[Dense] | None:
        """As deep as it can be while it is wider than it is deep, and then as wide."""
        most = int(min(budget.sparse_ops, MOST_WEIGHTS)) // _OPS_PER_COLUMN
        n_columns = min(max(most, 1), len(self.task.columns))

        def start(depth: int, n_squares: int) -> list[Dense]:
            widths = [n_columns, *(len(range(layer, n_squares, depth)) for layer in range(depth))]
            *front, head = _random_layers(widths, self.task, np.random.default_rng(self.seed))
            return [Dense(each.weights / 2, each.bias + 1, "square") for each in front] + [head]

        def is_over(depth: int, n_squares: int) -> bool:
            layers = start(depth, n_squares)
            n_weights = sum(each.weights.size for each in layers)
            return n_weights > MOST_WEIGHTS or self.task.exceeds(layers, budget)

        for depth in range(_MAX_DEPTH, 0, -1):
            counts = range(depth * (depth + 1), depth * _WIDEST)
            if n_fitting := bisect_left(counts, True, key=partial(is_over, depth)):
                return start(depth, counts[n_fitting - 1])
        return None


@dataclass(frozen=True)
class Line:
    """Ridge regression on as many of the best columns as fit or, if `is_flat`, the mean."""

    task: Task
    is_flat: bool = False

    def networks(
        self, parts: list[Examples], budget: Budget, known: list[Dense] | None = None
    ) -> list[list[Dense]]:
        """The columns are chosen for each part afresh, so it has no use for one that is `known`."""
        if not (n_columns := self.most_columns(budget)):
            return []
        networks = []
        for part in parts:
            weights = np.zeros((self.task.n_targets, len(self.task.columns)))
            bias = np.average(part.targets, axis=0, weights=part.weights)
            if len(part) > 1 and not self.is_flat:
                read = self.task.ranking(part, degree=1)[:n_columns]
                ridge = RidgeCV(_PENALTIES, alpha_per_target=True)
                ridge.fit(part.Z[:, read].astype(float), part.targets, len(part) * part.attention)
                weights[:, read], bias = ridge.coef_, ridge.intercept_
            networks.append([Dense(weights, bias)])
        return networks

    def most_columns(self, budget: Budget) -> int:
        def is_over(n_columns: int) -> bool:
            ones = np.ones((self.task.n_targets, n_columns))
            return self.task.exceeds([Dense(ones, ones[:, 0])], budget)

        return bisect_left(range(1, len(self.task.columns) + 1), True, key=is_over)


Learner = Absolutes | Squares | Line


def steps_for(n_weights: int, n_rows: int, n_targets: int, n_parts: int) -> int:
    """How many steps of Levenberg-Marquardt each of the parts gets."""
    affordable = _WORK / (n_parts * n_targets * n_weights**2 * (n_rows + n_weights))
    return int(np.clip(affordable, 40, min(40 + n_rows, _MOST_STEPS)))


def _random_layers(widths: list[int], task: Task, random: np.random.Generator) -> list[Dense]:
    """Linear layers that keep a variance of 1, from `widths[0]` inputs, and then a faint head."""
    layers = [
        Dense(random.normal(0, before**-0.5, (after, before)), np.zeros(after))
        for before, after in pairwise([*widths, task.n_targets])
    ]
    layers[-1].weights /= 10
    return layers


def _batches(parts: list[Examples], random: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
    """Inputs and targets with a leading axis of parts. Rows are drawn by their weights."""
    while True:
        inputs, targets = [], []
        for part in parts:
            rows = random.choice(len(part), (25, _BATCH_SIZE), p=part.attention)
            inputs.append(part.Z.take(rows, axis=0).mT)
            targets.append(part.targets.take(rows, axis=0).mT.astype(np.float32))
        yield from zip(np.stack(inputs, axis=1), np.stack(targets, axis=1), strict=True)
