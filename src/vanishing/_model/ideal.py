"""The generators of a vanishing ideal, and how the points lie about them. It holds no rows."""

from dataclasses import dataclass
from enum import StrEnum
from math import inf

import numpy as np

from vanishing._model.checks import check_fields, check_floats, check_indices, require
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import evaluate, gradient
from vanishing._model.law import Law
from vanishing._monomials import n_monomials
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
    #: A few rows break the equations that the others satisfy, so none is reported. Version 1 only.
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
class Moments:
    """The second moments of all monomials up to `degree` in ``z = (x - center) / scale``.

    They give the RMS value, gradient and distance of any polynomial of that degree.
    """

    center: Floats
    scale: Floats
    degree: int
    #: Upper triangular. The polynomial with coefficients c has an RMS value ``norm(factor @ c)``.
    factor: Floats
    #: How far a step of one `radius` along each column moves z.
    stride: Floats
    radius: float
    #: The rounding error of each coordinate of z.
    rounding: Floats
    #: The number of distinct rows measured.
    n_rows: int

    def __post_init__(self) -> None:
        check_floats("center", self.center, (None,))
        check_fields(self, self.center.shape, "scale", "stride", "rounding")
        require(0 <= self.degree <= len(self.factor), "its moments have an impossible degree")
        size = n_monomials(len(self.center), self.degree)
        check_floats("factor", self.factor, (size, size))
        positive = self.n_rows > 0 and self.radius > 0 and (self.scale > 0).all()
        require(positive, "its moments have no rows or no scale")


@dataclass(frozen=True, eq=False)
class Scatter:
    """How the points lie about the zero set of an ideal's generators."""

    moments: Moments
    #: The RMS change of each generator over a step of one radius.
    slopes: Floats
    #: The number of columns less the dimension of the zero set.
    codimension: int
    #: The RMS distance from the zero set of the noisiest generator, and no less than rounding.
    noise: float
    #: How many times farther than normal noise of that size the rows reach. At least 1.
    tails: float = 1.0
    #: The kurtosis of the generators' values over that of normal noise. At least 1.
    unevenness: float = 1.0

    def __post_init__(self) -> None:
        check_floats("slopes", self.slopes, (None,))
        require((self.slopes > 0).all() and self.noise > 0, "its scatter is not positive")
        require(1 <= self.tails < inf and 1 <= self.unevenness < inf, "its tails are impossible")
        require(0 < self.codimension <= len(self.moments.center), "its dimension is impossible")

    @property
    def max_distance(self) -> float:
        """Normal noise takes a point farther from the zero set under once in 10,000 times."""
        return (self.codimension**0.5 + 3) * self.noise * self.tails


@dataclass(frozen=True, eq=False)
class Conserved:
    """Polynomials that are constant within each group of rows and differ between the groups."""

    moments: Moments
    #: Like the moments' factor, with each monomial taken about its mean in the row's group.
    within: Floats
    #: The number of each quantity's leading monomial.
    leading: Indices
    #: The numbers of the monomials that may follow it.
    others: Indices

    def __post_init__(self) -> None:
        check_floats("within", self.within, self.moments.factor.shape)
        check_indices("leading", self.leading, below=len(self.moments.factor))
        check_indices("others", self.others, below=len(self.moments.factor))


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
        check_fields(self, (n_columns,), "units")
        require((self.column_units > 0).all(), "its units are not positive")
        if self.scatter is not None:
            check_floats("slopes", self.scatter.slopes, self.degrees.shape)
        for part in [self.scatter, self.conserved]:
            if isinstance(part, Scatter | Conserved):
                check_floats("center", part.moments.center, (n_columns,))
        for law in self.conserved if isinstance(self.conserved, tuple) else ():
            check_indices("columns", law.columns, below=n_columns)

    @classmethod
    def of_degrees(
        cls, circuit: Circuit, places: list[Indices], spectra: list[Spectrum], reason: StopReason
    ) -> "Ideal":
        """The ideal whose generators are at these `places` of the circuit, degree by degree."""
        circuit = circuit.with_outputs(np.concatenate([np.arange(0), *places])).pruned()
        degrees = np.repeat(np.arange(len(spectra)) + 1, [each.n_vanishing for each in spectra])
        counts = np.array([1, *(len(each.levels) - each.n_vanishing for each in spectra)])
        return cls(circuit, degrees, np.trim_zeros(counts, "b"), tuple(spectra), reason)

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


@dataclass(frozen=True, eq=False)
class ClassIdeals:
    classes: Array
    ideals: tuple[Ideal, ...]

    def __post_init__(self) -> None:
        require(self.classes.shape == (len(self.ideals),), "classes and ideals differ in number")
        widths = {ideal.circuit.n_columns for ideal in self.ideals}
        require(len(widths) == 1, "the ideals differ in their columns")

    def features(self, X: Matrix) -> Floats:
        """Equation (1) of Livni et al.: the absolute value of every class's generators."""
        return np.hstack([evaluate(ideal.circuit, X, np.abs) for ideal in self.ideals])
