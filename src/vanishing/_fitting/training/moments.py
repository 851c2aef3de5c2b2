"""The covariance of centred columns: as a matrix, or as the rows themselves if they are fewer."""

from abc import ABC, abstractmethod

import numpy as np

from vanishing._blocks import block_rows, slices
from vanishing._typing import Floats, Indices


class Covariance(ABC):
    variances: Floats
    #: A bound on its rank.
    rank: int

    @staticmethod
    def of(columns: Floats) -> "Covariance":
        return _Rows(columns) if len(columns) < columns.shape[1] else _Matrix(columns)

    @abstractmethod
    def row(self, column: int) -> Floats:
        """A copy of one column's covariances."""

    @abstractmethod
    def times(self, directions: Floats) -> Floats:
        """``covariance @ directions``."""

    @abstractmethod
    def principal(self, whitening: Floats | None) -> tuple[Floats, Floats]:
        """The principal variances of ``columns @ whitening``, descending, and their directions."""

    @abstractmethod
    def regression(self, columns: Indices, directions: Floats, ridge: float) -> Floats:
        """The weights on some `columns` that estimate a row's coordinates along `directions`."""


class _Matrix(Covariance):
    def __init__(self, columns: Floats) -> None:
        moments = np.zeros((columns.shape[1],) * 2)
        for part in slices(len(columns), block_rows(columns.shape[1])):
            block = columns[part].astype(np.float64)
            moments += block.T @ block
        self._matrix = moments / len(columns)
        self.variances, self.rank = self._matrix.diagonal(), len(moments)

    def row(self, column: int) -> Floats:
        return self._matrix[column].copy()

    def times(self, directions: Floats) -> Floats:
        return self._matrix @ directions

    def principal(self, whitening: Floats | None) -> tuple[Floats, Floats]:
        matrix = self._matrix if whitening is None else whitening.T @ self._matrix @ whitening
        variances, directions = np.linalg.eigh(matrix)
        return variances[::-1], directions[:, ::-1]

    def regression(self, columns: Indices, directions: Floats, ridge: float) -> Floats:
        ridged = self._matrix[np.ix_(columns, columns)] + ridge * np.eye(len(columns))
        return np.linalg.solve(ridged, self._matrix[columns] @ directions)


class _Rows(Covariance):
    def __init__(self, columns: Floats) -> None:
        self._root = columns.astype(np.float64) / np.sqrt(len(columns))
        self.variances, self.rank = np.sum(self._root**2, axis=0), len(columns)

    def row(self, column: int) -> Floats:
        return self._root[:, column] @ self._root

    def times(self, directions: Floats) -> Floats:
        return self._root.T @ (self._root @ directions)

    def principal(self, whitening: Floats | None) -> tuple[Floats, Floats]:
        root = self._root if whitening is None else self._root @ whitening
        _, spreads, directions = np.linalg.svd(root, full_matrices=False)
        return spreads**2, directions.T

    def regression(self, columns: Indices, directions: Floats, ridge: float) -> Floats:
        seen = self._root[:, columns]
        ridged = seen @ seen.T + ridge * np.eye(len(seen))
        return seen.T @ np.linalg.solve(ridged, self._root @ directions)
