"""All that `VCA` does with a set of points: the tolerance, outliers and groups around one fit."""

from dataclasses import dataclass, replace

import numpy as np

from vanishing._blocks import ColumnSummary, Rows
from vanishing._errors import InputError
from vanishing._fitting.discovery.automatic import discover_ideal
from vanishing._fitting.discovery.conserved import find_conserved
from vanishing._fitting.discovery.robust import without_outliers
from vanishing._fitting.discovery.scatter import draw, with_scatter
from vanishing._fitting.frame import Frame
from vanishing._fitting.sample import Sample
from vanishing._fitting.vca.cuts import Threshold
from vanishing._fitting.vca.fit import fit_vca
from vanishing._fitting.vca.spectrum import Normalization
from vanishing._model.expansion import MonomialBasis
from vanishing._model.ideal import Ideal
from vanishing._typing import Floats


@dataclass(frozen=True, eq=False)
class Discovery:
    """The settings of a fit. `tol` is one number, one for each column, or None to find it."""

    tol: Floats | None = None
    max_degree: int | None = None
    normalization: Normalization = "gradient"
    robust: bool = False

    def generators(self, rows: Rows) -> Ideal:
        """The ideal alone, without what distances and equations need."""
        rows = self._trusted(rows)
        columns = ColumnSummary.of(rows)
        return self._ideal(rows, columns, draw(rows, columns) if self.tol is None else None)

    def model(self, rows: Rows, grouped: bool = False) -> Ideal:
        """The ideal with its scatter and, if the rows' labels are groups, what they conserve."""
        rows = self._trusted(rows)
        columns = ColumnSummary.of(rows)
        drawn = draw(rows, columns, grouped) if grouped or self.tol is None else None
        ideal = with_scatter(self._ideal(rows, columns, drawn), rows, drawn, columns)
        if drawn is None or drawn.classes is None:
            return ideal
        if len(drawn.classes) < 2 or drawn.repeats.sum() < 2 * len(drawn.classes):
            raise InputError(
                f"There are {len(drawn.classes)} groups among {drawn.repeats.sum()} rows. "
                "Conserved quantities need two or more trajectories, of several rows each."
            )
        tol = None if self.tol is None or self.normalization == "paper" else self._level(columns)
        found = find_conserved(ideal, drawn, rows.dtype, self.max_degree, tol)
        if len(found.leading):
            # k values of a quantity Q make (Q - Q1)...(Q - Qk) vanish, which is no law.
            factors = MonomialBasis(rows.n_columns, found.moments.degree).factors
            trivial = len(drawn.classes) * len(factors[found.leading[0]])
            if (ideal.degrees >= trivial).any():
                lower = replace(self, max_degree=trivial - 1)._ideal(rows, columns, drawn)
                ideal = with_scatter(lower, rows, drawn)
                found = find_conserved(ideal, drawn, rows.dtype, self.max_degree, tol)
        return replace(ideal, conserved=found)

    def _trusted(self, rows: Rows) -> Rows:
        return without_outliers(rows, replace(self, robust=False).model) if self.robust else rows

    def _ideal(self, rows: Rows, columns: ColumnSummary, drawn: Sample | None) -> Ideal:
        if self.tol is None:
            assert drawn is not None
            return discover_ideal(rows, columns, drawn, self.max_degree, self.normalization)
        if self.tol.shape not in [(), (rows.n_columns,)]:
            raise InputError(
                f"tol has {len(self.tol)} values, but X has {rows.n_columns} columns. Give one "
                "number, or one for each column."
            )
        frame = Frame.of(columns, rows.dtype, self.tol if self.normalization == "gradient" else 0)
        level = self._level(columns)
        ideal = fit_vca(rows, frame, Threshold(level), self.max_degree, self.normalization)
        return replace(ideal, units=self.tol / level) if self.tol.ndim else ideal

    def _level(self, columns: ColumnSummary) -> float:
        """The tolerance of the widest column, in whose unit levels are given."""
        assert self.tol is not None
        return float(self.tol[np.argmax(columns.std)] if self.tol.ndim else self.tol)
