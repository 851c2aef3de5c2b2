"""Labelled, weighted rows in the coordinates that a network is trained in."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil

import numpy as np

from vanishing._typing import Array, Floats, Indices

_N_FOLDS = 5
#: More folds are tried until this many rows have been held out, and no fold holds out more.
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 1000, 8000
#: The rows of a group are alike, so it also takes this many groups to judge a model.
_FEWEST_GROUPS = 30
_N_NEIGHBOURS = 8
#: Neighbours are sought along this many leading coordinates, and among this many rows.
_NEIGHBOUR_WIDTH, _NEIGHBOUR_POOL = 48, 1200
#: Among all classes the pool is larger, unless the rows are so many that this would take long.
_WIDER_POOL, _MOST_PAIRS = 6000, 10**8


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows in a random order, so that any first part of them is a fair sample."""

    Z: Floats
    #: Class numbers, from 0.
    y: Indices
    weights: Floats
    n_classes: int
    #: How often each row occurs, and the factor of each class that `weights` include. Only the
    #: whole table has these, and not its parts.
    repeats: Array | None = None
    class_factors: Floats | None = None
    #: Whole numbers from 0. The rows of a group are held out together.
    groups: Indices | None = None
    #: A regressor's, of shape (n_rows, n_targets). Its rows are all of one class.
    targets: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, part: Array | slice) -> "Examples":
        groups = None if self.groups is None else self.groups[part]
        targets = self.targets[part] if self.targets.size else self.targets
        Z, y, weights = self.Z[part], self.y[part], self.weights[part]
        return Examples(Z, y, weights, self.n_classes, groups=groups, targets=targets)

    @property
    def copies(self) -> Indices:
        """How many rows each one is. Sample weights count if they are all whole numbers."""
        repeats = self.repeats
        if repeats is None or (repeats % 1).any() or repeats.sum() > 2**53:
            return np.ones(len(self), np.int64)
        return repeats.astype(np.int64)

    @property
    def row_weights(self) -> Floats:
        """How much of the table each row is, whatever weight its class has in training."""
        return self.weights / (1 if self.class_factors is None else self.class_factors[self.y])

    @cached_property
    def priors(self) -> Floats:
        return np.bincount(self.y, self.weights, self.n_classes) / self.weights.sum()

    @cached_property
    def attention(self) -> Floats:
        """Each row's share of training. Rare classes get extra, or they would go unseen."""
        attention = self.weights / np.sqrt(self.priors[self.y])
        return attention / attention.sum()

    @property
    def prior_shift(self) -> Floats:
        """What to add to scores trained under `attention`, to give them the true priors again."""
        return np.log(self.priors) / 2

    @cached_property
    def rank_in_class(self) -> Indices:
        """How many earlier rows have the same class."""
        order = np.argsort(self.y, kind="stable")
        ranks = np.empty(len(self), dtype=np.intp)
        ranks[order] = np.arange(len(self)) - np.searchsorted(self.y[order], self.y[order])
        return ranks

    def at_most(self, size: int) -> "Examples":
        """The first `size` rows, and a few more if that would leave a class out."""
        if len(self) <= size:
            return self
        return self[(np.arange(len(self)) < size) | (self.rank_in_class < 2)]

    def turns(self, period: int) -> Indices:
        """When each row is held out: from 0 to below `period`, or -1 if it is all of its class.

        The rows of each class are dealt in turn. So are whole groups, by their rarest class. A
        class that would then be held out all at once is dealt row by row, so that it is learnt.
        """
        counts = np.bincount(self.y)
        by_row = np.where(counts[self.y] > 1, (self.rank_in_class + self.y) % period, -1)
        if self.groups is None:
            return by_row
        _, firsts, groups = np.unique(self.groups, return_index=True, return_inverse=True)
        rarest = np.full(len(firsts), self.n_classes)
        np.minimum.at(rarest, groups, counts.argsort(kind="stable").argsort()[self.y])
        turns = np.lexsort([firsts, rarest]).argsort()[groups] % period
        return np.where(self.is_confined(turns)[self.y], by_row, turns)

    def is_confined(self, parts: Indices) -> Array:
        """For each class, whether all its rows are in one of the `parts`."""
        some = np.zeros(self.n_classes, parts.dtype)
        some[self.y] = parts
        return np.bincount(self.y, parts != some[self.y], self.n_classes) == 0

    def folds(self) -> list[tuple["Examples", "Examples"]]:
        """Stratified pairs of training and held-out rows. Every class is in every training part."""
        return [(self[~mask], self[mask]) for mask in self.held_out_masks()]

    def held_out_masks(self) -> list[Array]:
        """One for a large table, and up to five for one of few rows or few groups."""
        n_groups = len(self if self.groups is None else np.unique(self.groups))
        period = max(_N_FOLDS, min(len(self) // _MOST_HELD_OUT, n_groups // _FEWEST_GROUPS))
        share = max(_FEWEST_HELD_OUT / len(self), _FEWEST_GROUPS / n_groups)
        turns, n_folds = self.turns(period), min(_N_FOLDS, ceil(share * period))
        return [turns == turn for turn in range(n_folds) if turn in turns]

    @cached_property
    def neighbours(self) -> Indices:
        """For each row, the nearest of its own class, filled up with itself if they are few."""
        classes = (np.flatnonzero(self.y == label) for label in range(self.n_classes))
        return self._nearest_within(classes, _NEIGHBOUR_POOL)

    @cached_property
    def nearest(self) -> Indices:
        """The same among the rows of all classes."""
        pool_size = min(max(_MOST_PAIRS // len(self), _NEIGHBOUR_POOL), _WIDER_POOL)
        return self._nearest_within([np.arange(len(self))], pool_size)

    def _nearest_within(self, groups: Iterable[Indices], pool_size: int) -> Indices:
        neighbours = np.repeat(np.arange(len(self))[:, None], _N_NEIGHBOURS, axis=1)
        for members in groups:
            count = min(_N_NEIGHBOURS, len(members) - 1)
            for pool in np.array_split(members, -(-len(members) // pool_size)):
                distances = squared_distances(self.Z[pool, :_NEIGHBOUR_WIDTH])
                neighbours[pool, :count] = pool[distances.argpartition(count)[:, :count]]
        return neighbours


def squared_distances(Z: Floats) -> Floats:
    """Between all rows of the centred `Z`, with infinity from each row to itself."""
    distances = Z @ (-2 * Z.T)
    squares = np.einsum("ij,ij->i", Z, Z)
    distances += squares
    distances += squares[:, None]
    np.fill_diagonal(distances, np.inf)
    return np.maximum(distances, 0, out=distances)
