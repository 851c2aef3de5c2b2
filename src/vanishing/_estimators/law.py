"""What `laws_` holds: a law in the names of its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vanishing._equations.listing import equations
from vanishing._equations.text import as_sympy
from vanishing._model.ideal import Ideal
from vanishing._model.laws import Laws


@dataclass(frozen=True)
class NamedLaw:
    """One equation that the rows satisfy, and how well.

    Attributes
    ----------
    expression : sympy.Expr
        To be read as "= 0".
    columns : list of str
        The names of the columns that it uses.
    verdict : {"exact", "within_noise", "approximate"}
        Whether it leaves only the rounding of the recorded digits, or noise, or a pattern.
    share : float or None
        Of the rows that are complete in its columns, the fraction that keep it. None for a model
        that does not record it: one with a given `tol`, `AVI`, `OAVI`, or from format version 1.
    rms_distance : float or None
        Of the rows that keep it, to first order, with each column in its own unit.
    """

    expression: Any
    columns: list[str]
    verdict: str
    share: float | None
    rms_distance: float | None


def laws_of(model: Ideal | Laws, names: Sequence[str]) -> list[NamedLaw]:
    return [
        NamedLaw(
            as_sympy(each, names),
            [names[column] for column in each.columns],
            each.verdict.value,
            each.share,
            each.rms_distance,
        )
        for each in equations(model)
    ]
