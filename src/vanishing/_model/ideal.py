"""The generators of a vanishing ideal, as VCA and the monomial methods find them."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from vanishing._model.checks import check_floats, check_indices, require
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import evaluate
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


@dataclass(frozen=True, eq=False)
class Spectrum:
    """How far from vanishing each polynomial of one degree is, in the units of ``tol``."""

    #: Ascending. The first `n_vanishing` belong to the generators.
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

    def __post_init__(self) -> None:
        check_indices("degrees", self.degrees, length=len(self.circuit.outputs))
        check_indices("hilbert_function", self.hilbert_function)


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
