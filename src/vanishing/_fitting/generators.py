"""What `VCA` and `VCAFeatures` do with points: the paper's algorithm, or the search for laws."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vanishing._blocks import Block, ColumnSummary, Rows
from vanishing._errors import InputError
from vanishing._fitting.discovery.fit import discover
from vanishing._fitting.frame import Frame
from vanishing._fitting.scatter import with_scatter
from vanishing._fitting.vca.fit import fit_vca
from vanishing._fitting.vca.spectrum import Normalization
from vanishing._model.ideal import ClassIdeals, Ideal, StopReason
from vanishing._model.law import Law, Verdict
from vanishing._model.laws import Laws
from vanishing._progress import track
from vanishing._typing import Array

_MAX_DIRECTIONS = 16


class IdealFinder:
    """`VCA` without scikit-learn. It takes the same settings, once they have been checked."""

    def __init__(
        self, tol: Any, max_degree: int | None, normalization: Normalization, robust: bool
    ) -> None:
        self.is_auto = isinstance(tol, str)
        self.tol = np.asarray(0 if self.is_auto else tol, np.float64)
        self.max_degree, self.normalization, self.robust = max_degree, normalization, robust
        self.takes_gaps = self.is_auto and normalization == "gradient"

    def model(self, rows: Rows, grouped: bool = False) -> Ideal | Laws:
        """With all that equations and distances need and, for groups, what they conserve."""
        if self.takes_gaps:
            return self._laws(rows, grouped)
        return with_scatter(*self._basis(rows, grouped))

    def generators(self, rows: Rows) -> Ideal:
        """The polynomials alone."""
        if not self.takes_gaps:
            return self._basis(rows, grouped=False)[0]
        ColumnSummary.of(rows)  # Refuses NaN, which the methods built on these cannot take.
        laws = self._laws(rows, grouped=False)
        # That the search needs no higher degree does not mean that a basis has none.
        reason = StopReason.MAX_DEGREE if laws.stop_reason == "complete" else laws.stop_reason
        ascending = np.argsort(laws.degrees, kind="stable")
        circuit = laws.circuit.with_outputs(laws.circuit.outputs[ascending])
        found = laws.degrees[ascending], laws.hilbert_function, laws.spectra, reason
        return Ideal(circuit, *found, None if (laws.column_units == 1).all() else laws.column_units)

    def _laws(self, rows: Rows, grouped: bool) -> Laws:
        return discover(rows, self.max_degree, robust=self.robust, grouped=grouped)

    def _basis(self, rows: Rows, grouped: bool) -> tuple[Ideal, Rows]:
        """The paper's algorithm, and the rows that it was run on."""
        columns = ColumnSummary.of(rows)
        if self.tol.shape not in [(), (rows.n_columns,)]:
            raise InputError(
                f"tol has {len(self.tol)} values, but X has {rows.n_columns} columns. Give one "
                "number, or one for each column."
            )
        if not (self.is_auto or self.robust or grouped):
            return self._within_tol(rows, columns, self.max_degree), rows
        laws = self._laws(rows, grouped)
        if (self.robust or self.is_auto) and laws.laws:
            rows = rows.map(partial(_inliers, laws))
            columns = ColumnSummary.of(rows)
        if self.is_auto:
            degrees, frame = laws.degrees.tolist(), Frame.in_units(columns, rows.dtype, None)
            top = max(degrees, default=1)
            ideal = fit_vca(rows, frame, lambda degree, _: degrees.count(degree), top, "paper")
            return replace(ideal, conserved=laws.conserved), rows
        ideal = self._within_tol(rows, columns, self.max_degree)
        if laws.conserved is None:
            return ideal, rows
        if found := tuple(filter(self._is_within_tol, laws.conserved)):
            # k values of a quantity Q make (Q - Q1)...(Q - Qk) vanish, which is no law.
            trivial = len(_labels(rows)) * found[0].expression.degree
            if (ideal.degrees >= trivial).any():
                ideal = self._within_tol(rows, columns, trivial - 1)
        return replace(ideal, conserved=found), rows

    def _is_within_tol(self, law: Law) -> bool:
        tol = self.tol[law.columns] if self.tol.ndim else np.full(len(law.columns), self.tol)
        is_exempt = law.verdict is Verdict.EXACT or self.normalization == "paper"
        return is_exempt or law.rms_value <= law.slope(tol)

    def _within_tol(self, rows: Rows, columns: ColumnSummary, max_degree: int | None) -> Ideal:
        frame = Frame.of(columns, rows.dtype, self.tol if self.normalization == "gradient" else 0)
        # Levels are given in the unit of the widest column.
        level = float(self.tol[np.argmax(columns.std)] if self.tol.ndim else self.tol)
        ideal = fit_vca(
            rows, frame, lambda _, levels: sum(levels <= level), max_degree, self.normalization
        )
        return replace(ideal, units=self.tol / level) if self.tol.ndim else ideal


def fit_class_ideals(rows: Rows, find_ideal: Callable[[Rows], Ideal]) -> ClassIdeals:
    """Apply `find_ideal` to the rows of each class, for the paper's equation (1)."""
    classes = _labels(rows)
    labels = track(classes, "Fitting classes", len(classes))
    return ClassIdeals(classes, tuple(find_ideal(rows.labelled(label)) for label in labels))


def all_quadrics(rows: Rows) -> Ideal:
    """Every component of degree 2 on the widest directions, and the other directions themselves.

    Real classes rarely lie near a variety, so no tolerance suits them all. This keeps the whole
    spectrum, and leaves it to the model that follows to weigh each component.
    """
    frame = Frame.of(ColumnSummary.of(rows), rows.dtype)
    n_spared = {1: min(_MAX_DIRECTIONS, int(np.sqrt(frame.columns.count))), 2: 0}
    return fit_vca(rows, frame, lambda degree, levels: len(levels) - n_spared[degree], 2)


def _labels(rows: Rows) -> Array:
    return rows.reduce(lambda block: np.unique(np.asarray(block.labels)), np.union1d)


def _inliers(laws: Laws, block: Block) -> Block:
    kept = ~laws.is_outlier(block.X)
    return Block(block.X[kept], None if block.labels is None else block.labels[kept])
