"""What a fit saw at each degree, and why it went no higher."""

from dataclasses import dataclass
from enum import StrEnum

from vanishing._model.checks import check_floats, require
from vanishing._typing import Floats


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
