"""The laws of a table, as the automatic search finds them, and new rows held against them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vanishing._blocks import dense, require_finite, slices
from vanishing._linalg import connected
from vanishing._model.checks import check_floats, check_indices, require
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.evaluate import by_block, evaluate, gradient, require_columns
from vanishing._model.geometry import Findings, ZeroSet
from vanishing._model.ideal import Spectrum, StopReason
from vanishing._model.law import Law
from vanishing._model.steps import Linear, Logarithm
from vanishing._monomials import Monomial
from vanishing._typing import Array, Floats, Indices, Matrix

_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Scope:
    """How far a search went."""

    #: The distinct rows that it sampled.
    n_rows: int
    #: Every polynomial up to this degree was tried, in each set of columns that are linked.
    dense_degree: int
    #: The size of the set in which it stopped there, and why.
    n_linked: int
    stop_reason: StopReason
    #: How many linked columns were not regressed on the others, for being too many.
    n_passed_over: int = 0


@dataclass(frozen=True, eq=False)
class Laws:
    """Laws in a few columns each, the best first. A row is held against those that it has whole."""

    laws: tuple[Law, ...]
    #: The step along each column that counts as a distance of 1.
    column_units: Floats
    scope: Scope
    hilbert_function: Indices
    #: VCA's spectra on the columns that the laws use, for each degree from 1.
    spectra: tuple[Spectrum, ...]
    #: None unless the rows came in groups.
    conserved: tuple[Law, ...] | None = None
    #: The lowest and the highest of each column's usual values, as two rows.
    bounds: Floats | None = None

    def __post_init__(self) -> None:
        check_floats("units", self.column_units, (None,))
        require((self.column_units > 0).all(), "its units are not positive")
        if self.bounds is not None:
            check_floats("bounds", self.bounds, (2, len(self.column_units)))
        check_indices("hilbert_function", self.hilbert_function)
        for law in self.laws + (self.conserved or ()):
            check_indices("columns", law.columns, below=len(self.column_units))

    @property
    def degrees(self) -> Indices:
        return np.array([law.expression.degree for law in self.laws], np.intp)

    @property
    def n_checked(self) -> int:
        return len(self.laws)

    @property
    def stop_reason(self) -> StopReason:
        return self.scope.stop_reason

    @cached_property
    def circuit(self) -> Circuit:
        """Outputs each law, scaled to an RMS gradient of 1."""
        return circuit_of(self.laws, self.column_units, np.arange(len(self.column_units)))

    def values(self, X: Matrix) -> Floats:
        """The circuit's outputs. NaN where a row has a gap in a law's columns."""
        X, gaps = self._filled(X)
        values = evaluate(self.circuit, X)
        return values if gaps is None else np.where(gaps, np.nan, values)

    def gradients(self, X: Matrix) -> Floats:
        X, gaps = self._filled(X)
        gradients = gradient(self.circuit, X)
        return gradients if gaps is None else np.where(gaps[:, :, None], np.nan, gradients)

    def gaps(self, X: Array) -> Array:
        """Whether each row lacks a column of each law, of shape (n_rows, n_laws)."""
        gaps = [np.isnan(X.T[law.columns]).any(axis=0) for law in self.laws]
        return np.array(gaps, bool).reshape(len(gaps), len(X)).T

    def broken(self, X: Matrix) -> Array:
        """Whether each row breaks each law."""

        def of_block(block: Array) -> Array:
            flags = np.array([law.is_broken(block) for law in self.laws], bool)
            return flags.reshape(len(self.laws), len(block)).T

        return self._by_block(X, of_block)

    def is_outlier(self, X: Matrix) -> Array:
        return self.broken(X).sum(axis=1) > 0

    def project(self, X: Matrix) -> Floats:
        """The nearest point of the zero set to each row, or NaN where no real zero is found."""

        def of_block(block: Array) -> Floats:
            self._distance(block, projected := block.astype(np.float64))
            return projected

        return self._by_block(X, of_block)

    def distance(self, X: Matrix) -> Floats:
        """The distance to that point, or infinity. NaN if gaps leave no law to measure from."""
        return self._by_block(X, self._distance)

    def findings(self, X: Matrix) -> Findings:
        broken = self.broken(X)
        return Findings(self.distance(X), broken.sum(axis=1) > 0, broken)

    def _by_block(self, X: Matrix, function: Callable[[Array], Array]) -> Array:
        return by_block(self.circuit, X, function, _ROWS_AT_ONCE, gaps=True)

    def _filled(self, X: Matrix) -> tuple[Matrix, Array | None]:
        require_columns(self.circuit, X)
        stored = X.data if hasattr(X, "toarray") else X
        if stored.dtype.kind != "f" or not np.isnan(stored.min(initial=0)):
            return X, None
        require_finite(X := dense(X), allow_gaps=True)
        return np.nan_to_num(X), self.gaps(X)

    def _distance(self, block: Array, projected: Floats | None = None) -> Floats:
        """Also moves the rows of `projected` to the zero set."""
        gaps, distance = self.gaps(block), np.zeros(len(block))
        for system in self._systems:
            for lacks, rows in patterns(gaps[:, system]):
                if lacks.all():
                    continue
                if (laws := tuple(self.laws[k] for k in system[~lacks])) not in self._zero_sets:
                    self._zero_sets[laws] = _zero_set(laws, self.column_units)
                columns, zero_set = self._zero_sets[laws]
                for part in slices(len(rows), zero_set.rows_at_once):
                    own = np.ix_(rows[part], columns)
                    with np.errstate(all="ignore"):
                        points = zero_set.points(X := block[own])
                        feet = zero_set.nearest(points)
                        away = zero_set.distances(X, points, feet)
                    units = zero_set.scale[0] / self.column_units[columns[0]]
                    distance[rows[part]] = np.hypot(distance[rows[part]], away * units)
                    if projected is not None:
                        projected[own] = zero_set.center + zero_set.scale * feet
        return np.where(gaps.all(axis=1) & bool(self.laws), np.nan, distance)

    @cached_property
    def _zero_sets(self) -> dict[tuple[Law, ...], tuple[Indices, ZeroSet]]:
        return {}

    @cached_property
    def _systems(self) -> list[Indices]:
        """The sets of laws that shared columns tie together. Each is projected on by itself."""
        columns = [set(law.columns.tolist()) for law in self.laws]
        links = np.array([[bool(a & b) for a in columns] for b in columns], bool)
        return [np.array(each) for each in connected(links)]


def patterns(gaps: Array) -> list[tuple[Array, Indices]]:
    """Each distinct row of `gaps`, with the numbers of the rows that equal it."""
    if not gaps.any():
        return [(np.zeros(gaps.shape[1], bool), np.arange(len(gaps)))]
    distinct, codes = np.unique(gaps, axis=0, return_inverse=True)
    return [(each, np.flatnonzero(codes.ravel() == code)) for code, each in enumerate(distinct)]


def _zero_set(laws: tuple[Law, ...], units: Floats) -> tuple[Indices, ZeroSet]:
    """The columns of some laws, and where in those they all hold."""
    center, extent = whereabouts(laws, len(units))
    columns, radius = np.flatnonzero(extent), float(np.hypot.reduce(extent / units))
    center, scale = center[columns], radius * units[columns]
    reach = max(law.limit * law.rms_value / law.slope(units[law.columns]) for law in laws)
    rounding = max(law.precision for law in laws) * np.abs(center / scale).max()
    return columns, ZeroSet(
        center,
        scale,
        circuit_of(laws, units, columns).recentred(center, scale),
        np.array([law.expression.degree for law in laws]),
        np.full(len(laws), radius),
        min(max(sum(law.is_independent for law in laws), 1), len(columns)),
        max(reach / radius, 8 * rounding, 4e-10),
    )


def whereabouts(laws: Sequence[Law], n_columns: int) -> tuple[Floats, Floats]:
    """The middle and the extent of each column, in its own unit. Zero for those in no law."""
    middle, extent = np.zeros((2, n_columns))
    for law in laws:
        middle[law.columns] = law.middle * law.expression.scale
        extent[law.columns] = law.extent * law.expression.scale
    return middle, extent


def circuit_of(laws: Sequence[Law], units: Floats, columns: Indices) -> Circuit:
    """A circuit that takes these ascending `columns` of a table, and outputs each of its `laws`."""
    expressions = [law.expression for law in laws]
    inputs = np.searchsorted(
        columns, np.concatenate([columns[:0], *(e.columns for e in expressions)])
    )
    used, places = np.unique(inputs, return_inverse=True)
    weights = np.zeros((len(inputs), len(used)))
    weights[np.arange(len(inputs)), places] = [1 / each for e in expressions for each in e.scale]
    bias = np.array([-each for e in expressions for each in e.origin], float)
    circuit = Circuit.of(Projection(len(columns), used, weights, bias))

    start, outputs = 0, list[int]()
    for law in laws:
        terms = law.expression.centred
        numbers: dict[Monomial, int] = {(j,): start + j for j in range(len(law.columns))}
        if logged := law.expression.logged:
            scale, origin = law.expression.scale[logged], law.expression.origin[logged]
            raw = Linear(start + np.array(logged), np.diag(scale), scale * origin)
            circuit = circuit.then(raw)
            circuit = circuit.then(Logarithm(circuit.outputs))
            numbers.update(zip([(~j,) for j in logged], circuit.outputs.tolist(), strict=True))
        factor, varying = output_factor(law, units), [each for each in terms if each]
        circuit = circuit.with_monomials(varying, numbers)
        sums = factor * np.array([[terms[each] for each in varying]])
        circuit = circuit.then(Linear(circuit.outputs, sums, factor * np.array([terms.get((), 0)])))
        start, outputs = start + len(law.columns), [*outputs, circuit.size - 1]
    return circuit.with_outputs(np.array(outputs, np.intp))


def output_factor(law: Law, units: Floats) -> float:
    """What takes the centred expression to an RMS gradient of 1, and to a canonical sign.

    The printed sign will not do, since it depends on the order of the columns.
    """
    with np.errstate(all="ignore"):
        (value,), _ = law.expression.linearised((law.middle + np.e * law.extent)[:, None])
    return (-1 if value < 0 else 1) / law.slope(units[law.columns])
