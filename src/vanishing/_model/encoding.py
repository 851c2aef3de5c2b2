"""How a row with categories and gaps becomes the numbers that a circuit reads.

In such a row a gap is NaN, and a category is its index among its column's names. Any other number
there stands for a category that has no name.
"""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from vanishing._model.checks import check_floats, check_indices, require
from vanishing._typing import Array, Floats, Indices

#: For each column the names of its categories, or None if it holds numbers.
Categories: TypeAlias = tuple[tuple[str, ...] | None, ...]

#: Two matches that are no category's index. All matches fit into a byte.
IS_GAP, NUMBER = 254, 255


@dataclass(frozen=True, eq=False)
class Encoding:
    """Each feature reads one column, and takes one comparison.

    If its match is `NUMBER`, it is that column with its value in place of a gap. Otherwise it is an
    indicator: its value where the column has the matching category, or a gap, and else zero.
    """

    categories: Categories
    columns: Indices
    matches: Indices
    values: Floats

    def __post_init__(self) -> None:
        check_indices("columns", self.columns, below=self.n_columns)
        check_indices("matches", self.matches, length=self.size, below=NUMBER + 1)
        check_floats("values", self.values, (self.size,))
        require(self.size, "it has no feature")
        require(all(len(each or ()) <= IS_GAP for each in self.categories), "too many categories")

    @property
    def n_columns(self) -> int:
        return len(self.categories)

    @property
    def size(self) -> int:
        return len(self.columns)

    def apply(self, X: Array) -> Floats:
        read = X[:, self.columns].astype(np.float64, copy=False)
        gaps = np.isnan(read)
        is_met = np.where(self.matches >= IS_GAP, gaps, read == self.matches)
        return np.where(is_met, self.values, np.where(self.matches == NUMBER, read, 0))

    def restricted(self, kept: Indices) -> "Encoding":
        columns, matches, values = self.columns[kept], self.matches[kept], self.values[kept]
        return replace(self, columns=columns, matches=matches, values=values)
