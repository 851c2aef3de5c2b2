"""Hold rows against a table's laws. Only the columns that a law uses cost any time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from vanishing._blocks import dense, require_finite, slices
from vanishing._linalg import connected
from vanishing._model.evaluate import require_columns
from vanishing._model.geometry import Findings, ZeroSet
from vanishing._model.laws import Laws, circuit_of, whereabouts
from vanishing._typing import Array, Floats, Indices, Matrix

_ROWS_AT_ONCE = 8192


@dataclass(frozen=True, eq=False)
class LawChecker:
    """The row-by-row methods of `Laws`. A row is held against the laws in which it has no gap."""

    model: Laws
    _zero_sets: dict[tuple[int, ...], tuple[Indices, ZeroSet]] = field(default_factory=dict)

    @property
    def n_checked(self) -> int:
        return len(self.model.laws)

    def project(self, X: Matrix) -> Floats:
        """The nearest point of the zero set to each row, or NaN where no real zero is found."""
        blocks = []
        for block in self._blocks(X):
            blocks.append(block.astype(np.float64))
            self._distance(block, blocks[-1])
        return np.concatenate(blocks)

    def distance(self, X: Matrix) -> Floats:
        """The distance to that point, or infinity. NaN if gaps leave no law to measure from."""
        return np.concatenate([self._distance(block) for block in self._blocks(X)])

    def broken(self, X: Matrix) -> Array:
        """Whether each row breaks each law."""
        return np.concatenate([self._broken(block) for block in self._blocks(X)])

    def is_outlier(self, X: Matrix) -> Array:
        return self.broken(X).sum(axis=1) > 0

    def findings(self, X: Matrix) -> Findings:
        broken = self.broken(X)
        return Findings(self.distance(X), broken.sum(axis=1) > 0, broken)

    def _blocks(self, X: Matrix) -> Iterator[Array]:
        require_columns(self.model.circuit, X)
        for part in slices(X.shape[0], _ROWS_AT_ONCE):
            require_finite(block := dense(X[part]), allow_gaps=True)
            yield block

    def _broken(self, block: Array) -> Array:
        flags = [law.is_broken(block) for law in self.model.laws]
        return np.array(flags, bool).reshape(len(flags), len(block)).T

    def _distance(self, block: Array, projected: Floats | None = None) -> Floats:
        """Also moves the rows of `projected` to the zero set."""
        gaps, distance = self.model.gaps(block), np.zeros(len(block))
        for system in self._systems:
            for numbers, rows in _by_gaps(system, gaps[:, system]):
                columns, zero_set = self._zero_set(numbers)
                for part in slices(len(rows), zero_set.rows_at_once):
                    own = np.ix_(rows[part], columns)
                    with np.errstate(all="ignore"):
                        points = zero_set.points(X := block[own])
                        feet = zero_set.nearest(points)
                        away = zero_set.distances(X, points, feet)
                    units = zero_set.scale[0] / self.model.column_units[columns[0]]
                    distance[rows[part]] = np.hypot(distance[rows[part]], away * units)
                    if projected is not None:
                        projected[own] = zero_set.center + zero_set.scale * feet
        return np.where(gaps.all(axis=1) & bool(self.model.laws), np.nan, distance)

    @cached_property
    def _systems(self) -> list[list[int]]:
        """The sets of laws that shared columns tie together. Each is projected on by itself."""
        columns = [set(law.columns.tolist()) for law in self.model.laws]
        links = np.array([[bool(a & b) for a in columns] for b in columns], bool)
        return [list(each) for each in connected(links)]

    def _zero_set(self, numbers: tuple[int, ...]) -> tuple[Indices, ZeroSet]:
        if numbers not in self._zero_sets:
            laws, units = [self.model.laws[each] for each in numbers], self.model.column_units
            center, extent = whereabouts(laws, len(units))
            columns = np.flatnonzero(extent)
            radius = float(np.hypot.reduce(extent / units))
            center, scale = center[columns], radius * units[columns]
            reach = max(law.limit * law.rms_value / law.slope(units[law.columns]) for law in laws)
            rounding = max(law.precision for law in laws) * np.abs(center / scale).max()
            zero_set = ZeroSet(
                center,
                scale,
                circuit_of(laws, units, columns).recentred(center, scale),
                self.model.degrees[list(numbers)],
                np.full(len(laws), radius),
                min(max(sum(law.is_independent for law in laws), 1), len(columns)),
                max(reach / radius, 8 * rounding, 4e-10),
            )
            self._zero_sets[numbers] = columns, zero_set
        return self._zero_sets[numbers]


def _by_gaps(system: list[int], gaps: Array) -> Iterator[tuple[tuple[int, ...], Indices]]:
    """Each set of the laws that some rows are complete in, with those rows."""
    if not gaps.any():
        yield tuple(system), np.arange(len(gaps))
        return
    patterns, codes = np.unique(gaps, axis=0, return_inverse=True)
    for code, pattern in enumerate(patterns):
        if not pattern.all():
            yield tuple(np.array(system)[~pattern].tolist()), np.flatnonzero(codes.ravel() == code)
