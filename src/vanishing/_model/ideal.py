"""The generators of a vanishing ideal, as VCA and the monomial methods find them."""

from dataclasses import dataclass

import numpy as np

from vanishing._model.checks import check_floats, check_indices, require
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import evaluate, gradient
from vanishing._model.law import Law
from vanishing._model.scatter import Conserved, Scatter
from vanishing._model.spectrum import Spectrum, StopReason
from vanishing._typing import Array, Floats, Indices, Matrix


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
    #: None unless the rows came in groups. Files of format version 1 hold a `Conserved`.
    conserved: tuple[Law, ...] | Conserved | None = None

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
        for part in [self.scatter, self.conserved]:
            if isinstance(part, Scatter | Conserved):
                check_floats("center", part.moments.center, (n_columns,))
        for law in self.conserved if isinstance(self.conserved, tuple) else ():
            check_indices("columns", law.columns, below=n_columns)

    def values(self, X: Matrix) -> Floats:
        return evaluate(self.circuit, X)

    def gradients(self, X: Matrix) -> Floats:
        return gradient(self.circuit, X)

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
