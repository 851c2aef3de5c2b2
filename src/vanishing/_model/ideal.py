"""The generators of a vanishing ideal, as VCA and the monomial methods find them."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from vanishing._model.checks import check_floats, check_indices, require
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import evaluate
from vanishing._model.scatter import Conserved, Scatter
from vanishing._typing import Array, Floats, Indices, Matrix


class StopReason(StrEnum):
    """Why a fit went to no higher degree."""

    #: No candidates were left: the generators found are all that there are.
    COMPLETE = "complete"
    MAX_DEGREE = "max_degree"
    #: The next degree has more candidates than the size limit allows.
    SIZE_LIMIT = "size_limit"
    #: Rounding errors would swamp the next degree.
    UNSTABLE = "unstable"
    #: The rows are too few to tell an equation of the next degree from an interpolation.
    TOO_FEW_ROWS = "too_few_rows"
    #: A few rows break the equations that the others satisfy, so none is reported.
    OUTLIERS = "outliers"


@dataclass(frozen=True, eq=False)
class Spectrum:
    """How far from vanishing each polynomial of one degree is, in the units of ``tol``."""

    #: The first `n_vanishing` belong to the generators. Both they and the rest ascend.
    levels: Floats
    n_vanishing: int

    def __post_init__(self) -> None:
        check_floats("levels", self.levels, (None,))
        require(0 <= self.n_vanishing <= len(self.levels), "a spectrum is cut outside its range")


@dataclass(frozen=True, eq=False)
class Ideal:
    """Generators as the outputs of a circuit, in ascending degree, and how they were found."""

    circuit: Circuit
    degrees: Indices
    hilbert_function: Indices
    #: One for each degree that was examined, from 1.
    spectra: tuple[Spectrum, ...]
    stop_reason: StopReason
    #: The step along each column that counts as a distance of 1. None stands for all ones.
    units: Floats | None = None
    #: Needed for distances and for readable equations. None if there are no generators.
    scatter: Scatter | None = None
    #: None unless the rows came in groups.
    conserved: Conserved | None = None

    def __post_init__(self) -> None:
        check_indices("degrees", self.degrees, length=len(self.circuit.outputs))
        require((np.diff(self.degrees, prepend=1) >= 0).all(), "its degrees do not ascend from 1")
        check_indices("hilbert_function", self.hilbert_function)
        n_columns = self.circuit.n_columns
        if self.units is not None:
            check_floats("units", self.units, (n_columns,))
            require((self.units > 0).all(), "its units are not positive")
        if self.scatter is not None:
            check_floats("slopes", self.scatter.slopes, self.degrees.shape)
        for part in filter(None, [self.scatter, self.conserved]):
            check_floats("center", part.moments.center, (n_columns,))

    @property
    def column_units(self) -> Floats:
        return np.ones(self.circuit.n_columns) if self.units is None else self.units

    @property
    def levels(self) -> Floats:
        """How far from vanishing each generator is, in the units of ``tol``."""
        return np.concatenate([[], *(each.levels[: each.n_vanishing] for each in self.spectra)])

    @property
    def max_distance(self) -> float:
        """A row farther than this from the zero set is an outlier."""
        return np.inf if self.scatter is None else self.scatter.max_distance


@dataclass(frozen=True, eq=False)
class ClassIdeals:
    """One ideal for each class."""

    classes: Array
    ideals: tuple[Ideal, ...]

    def __post_init__(self) -> None:
        require(self.classes.shape == (len(self.ideals),), "classes and ideals differ in number")
        widths = {ideal.circuit.n_columns for ideal in self.ideals}
        require(len(widths) == 1, "the ideals differ in their columns")

    def features(self, X: Matrix) -> Floats:
        """Equation (1) of Livni et al.: the absolute value of every class's generators."""
        return np.hstack([evaluate(ideal.circuit, X, np.abs) for ideal in self.ideals])
