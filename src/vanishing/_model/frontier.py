"""The held-out error of each size of model that a fit tried."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vanishing._model.checks import check_floats
from vanishing._typing import Floats


class Size(NamedTuple):
    """A model that a fit tried."""

    ops: int
    bytes: int
    #: On held-out rows: a classifier's share of wrong classes, or a regressor's RMS error.
    error: float


@dataclass(frozen=True, eq=False)
class Frontier:
    #: A `Size` in each row, the fewest operations first.
    table: Floats
    #: That of the chosen model.
    error: float
    #: A linear model on the same held-out rows.
    linear_ops: int
    linear_error: float

    def __post_init__(self) -> None:
        check_floats("table", self.table, (None, len(Size._fields)))
        check_floats("errors", np.array([self.error, self.linear_error], float), (2,))

    @classmethod
    def of(cls, sizes: list[Size], error: float, linear: Size) -> "Frontier":
        """Where `sizes` has several models of one cost, the best stands for them."""
        best = {each.ops: each for each in sorted(sizes, key=lambda each: -each.error)}
        table = np.array(sorted(best.values()), np.float64)
        return cls(table, float(error), linear.ops, float(linear.error))

    @property
    def sizes(self) -> list[Size]:
        return [Size(int(ops), int(n_bytes), float(error)) for ops, n_bytes, error in self.table]
