"""Per-class vanishing polynomials, for the paper's equation (1)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vanishing._blocks import Block, ColumnSummary, Rows
from vanishing._fitting.frame import Frame
from vanishing._fitting.vca.fit import fit_vca
from vanishing._fitting.vca.spectrum import Components
from vanishing._model.ideal import ClassIdeals, Ideal
from vanishing._progress import track
from vanishing._typing import Array

_MAX_DIRECTIONS = 16


def fit_class_ideals(rows: Rows, find_ideal: Callable[[Rows], Ideal]) -> ClassIdeals:
    """Apply `find_ideal` to the rows of each class."""
    classes = rows.reduce(_labels, np.union1d)
    labels = track(classes, "Fitting classes", len(classes))
    return ClassIdeals(classes, tuple(find_ideal(rows.labelled(label)) for label in labels))


def all_quadrics(rows: Rows) -> Ideal:
    """Every component of degree 2 on the widest directions, and the other directions themselves.

    Real classes rarely lie near a variety, so no tolerance suits them all. This keeps the whole
    spectrum, and leaves it to the model that follows to weigh each component.
    """
    columns = ColumnSummary.of(rows)
    n_directions = min(_MAX_DIRECTIONS, int(np.sqrt(columns.count)))
    return fit_vca(rows, Frame.of(columns, rows.dtype), _AllBut(n_directions), max_degree=2)


@dataclass(frozen=True)
class _AllBut:
    """Everything vanishes but the widest linear directions."""

    n_directions: int

    def n_vanishing(self, components: Components) -> int:
        spared = self.n_directions if components.degree == 1 else 0
        return max(len(components.levels) - spared, components.n_exact)

    def objection(self, n_terms: int, n_products: int) -> None:
        return None


def _labels(block: Block) -> Array:
    assert block.labels is not None
    return np.unique(block.labels)
