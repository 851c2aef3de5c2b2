"""The coordinates that every model is trained in, and their estimates from fewer columns."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import ridge_regression

from vanishing._blocks import block_rows, slices
from vanishing._fitting.training.examples import Examples, squared_distances
from vanishing._fitting.training.scaling import SAMPLE_SIZE, Scaling
from vanishing._model.circuit import Projection
from vanishing._typing import Floats, Indices

#: More directions are kept only where the rows are so few that it costs little.
_MAX_DIRECTIONS, _CHEAP_VALUES = 128, 750_000
#: Directions whose variance is this small beside the largest are rounding errors of float32.
_NEGLIGIBLE = 1e-10
#: So many columns are ranked together, by how well they predict so many leading directions.
_RANKED_COLUMNS, _RANKING_DIRECTIONS = 1000, 40
#: A centre this many spreads from the origin would cost digits if it were folded into the bias.
_FAR = 30
_WILD_WEIGHT = 1e-3


@dataclass(frozen=True)
class Extent:
    """What the cost of a model depends on."""

    #: The columns that vary.
    n_columns: int
    n_directions: int
    n_classes: int
    #: What a column costs before the projection: encoding, logarithm, subtraction and clipping.
    ops_per_column: int


class Embedding:
    """The leading principal directions of the scaled columns, as coordinates of RMS radius 1."""

    def __init__(self, raw: Examples, scaling: Scaling, ops_per_feature: int = 0) -> None:
        self.scaling = scaling
        if len(raw) <= SAMPLE_SIZE:  # Even when it is clipped, one cell can tilt a small fit.
            is_wild = scaling.lone_wild_rows(raw.Z) & (np.bincount(raw.y)[raw.y] > 2)
            raw = replace(raw, weights=np.where(is_wild, _WILD_WEIGHT, 1) * raw.weights)
        parts = slices(len(raw), block_rows(raw.Z.shape[1]))
        self._columns = np.concatenate([scaling.columns(raw.Z[part]) for part in parts])
        self._mean = self._columns.mean(axis=0, dtype=np.float64)
        self._columns -= self._mean.astype(np.float32)
        self._root = covariance_root(self._columns)
        self._variances: Floats = np.mean(self._columns**2, axis=0, dtype=np.float64)
        self._ridge = 1e-3 * float(self._variances.mean()) or 1.0
        self._directions = self._leading_directions()
        self._order = self._ranked_columns()
        self._estimators: dict[int, Floats] = {}
        self.examples = replace(raw, Z=self._columns @ self._directions.astype(np.float32))
        spread = np.sqrt(self._variances)
        offset = np.abs(scaling.center * scaling.factors + self._mean)
        self._centred = scaling.limit is not None or bool(
            (offset > _FAR * spread)[self._order].any()
        )
        entry_ops = self._centred + 2 * (scaling.limit is not None) + (scaling.logged is not None)
        self.problem = Extent(
            n_columns=len(self._order),
            n_directions=self._directions.shape[1],
            n_classes=raw.n_classes,
            ops_per_column=ops_per_feature + entry_ops,
        )

    def margin(self) -> float:
        """The typical distance from a row to the nearest row of another class."""
        first = self.examples.at_most(SAMPLE_SIZE)
        distances = squared_distances(first.Z)
        distances[first.y[:, None] == first.y] = np.inf
        return float(np.sqrt(np.median(distances.min(axis=1))))

    def seen_through(self, n_columns: int) -> Examples:
        """The examples as they are estimated from the best `n_columns` alone."""
        if n_columns == self.problem.n_columns:
            return self.examples
        values = self.column_values(self.best_columns(n_columns))
        return replace(self.examples, Z=values @ self._estimator(n_columns).astype(np.float32))

    def projection(self, n_columns: int, weights: Floats, bias: Floats) -> Projection:
        """``weights @ z + bias`` as a function of a raw row, with z seen through `n_columns`."""
        columns = self.best_columns(n_columns)
        return self.column_projection(columns, self.on_columns(n_columns, weights), bias)

    def best_columns(self, n_columns: int) -> Indices:
        """The best `n_columns`, in the order of the table."""
        return np.sort(self._order[:n_columns])

    def column_values(self, columns: Indices) -> Floats:
        """A copy of their scaled and centred values in each example."""
        return self._columns.take(columns, axis=1)

    def on_columns(self, n_columns: int, weights: Floats) -> Floats:
        """Weights on the leading coordinates, as weights on the values of `best_columns`."""
        return weights @ self._estimator(n_columns)[:, : weights.shape[1]].T

    def column_projection(self, columns: Indices, weights: Floats, bias: Floats) -> Projection:
        """``weights @ values + bias`` as a function of a raw row, for the values of `columns`."""
        scaling = self.scaling
        bias = bias - weights @ self._mean[columns]
        weights = weights * scaling.factors[columns]
        center = scaling.center[columns]
        if not self._centred:
            return Projection(len(self._mean), columns, weights, bias - weights @ center)
        limit = None if scaling.limit is None else scaling.limit[columns]
        logged = None if scaling.logged is None else scaling.logged[columns]
        return Projection(len(self._mean), columns, weights, bias, center, limit, logged=logged)

    def _leading_directions(self) -> Floats:
        whitening = self.scaling.whitening
        root = self._root if whitening is None else _principal(self._root @ whitening)
        spreads = np.linalg.norm(root, axis=1)
        most = max(_MAX_DIRECTIONS, _CHEAP_VALUES // len(self._columns))
        count = np.clip(np.sum(spreads**2 > _NEGLIGIBLE * spreads[0] ** 2), 1, most)
        directions = root[:count].T / (spreads[:count] if spreads[0] else 1.0)
        if whitening is not None:
            directions = whitening @ directions
        return directions / (np.linalg.norm(self._root @ directions) or 1.0)

    def _ranked_columns(self) -> Indices:
        """The columns that vary, each the one that adds most to those before it.

        This is a pivoted Cholesky factorisation, pivoting on the gain in explained variance. Beyond
        the covariance's rank nothing is left to add, so the rest go by what they explain alone.
        """
        root, free = self._root, self._variances > 0
        n_varying = max(int(np.count_nonzero(free)), 1)
        unexplained = (root @ self._directions[:, :_RANKING_DIRECTIONS]).T @ root
        variances = self._variances + self._ridge
        alone = np.einsum("ij,ij->j", unexplained, unexplained) / variances
        order = np.empty(min(n_varying, len(root), _RANKED_COLUMNS), dtype=np.intp)
        factor = np.empty((len(order), len(free)))
        for step in range(len(order)):
            gains = np.einsum("ij,ij->j", unexplained, unexplained) / np.where(free, variances, 1)
            best = order[step] = int(np.argmax(np.where(free, gains, -1)))
            pivot, row = np.sqrt(variances[best]), root[:, best] @ root
            row[best] += self._ridge
            factor[step] = (row - factor[:step, best] @ factor[:step]) / pivot
            unexplained -= np.outer(unexplained[:, best] / pivot, factor[step])
            variances -= factor[step] ** 2
            free[best] = False
        rest = np.argsort(-alone, kind="stable")
        return np.append(order, rest[free[rest]])

    def _estimator(self, n_columns: int) -> Floats:
        """The weights on the best columns that estimate the coordinates."""
        columns, root = self.best_columns(n_columns), self._root
        if n_columns == self.problem.n_columns:
            return self._directions[columns]
        if n_columns not in self._estimators:
            weights = ridge_regression(root[:, columns], root @ self._directions, self._ridge)
            self._estimators[n_columns] = weights.reshape(-1, n_columns).T
        return self._estimators[n_columns]


def covariance_root(columns: Floats) -> Floats:
    """The principal directions of centred `columns`, as rows R with ``R.T @ R`` the covariance."""
    if len(columns) < columns.shape[1]:
        root = _principal(columns.astype(np.float64))
    else:
        moments = np.zeros((columns.shape[1],) * 2)
        for part in slices(len(columns), block_rows(columns.shape[1])):
            block = columns[part].astype(np.float64)
            moments += block.T @ block
        squares, directions = np.linalg.eigh(moments)
        root = (directions * np.sqrt(np.abs(squares))).T[::-1]
    return root * columns.any(axis=0) / np.sqrt(len(columns))  # Constant columns stay exactly 0.


def _principal(rows: Floats) -> Floats:
    """Orthogonal rows with the same moments, the longest first."""
    _, lengths, directions = np.linalg.svd(rows, full_matrices=False)
    return lengths[:, None] * directions
