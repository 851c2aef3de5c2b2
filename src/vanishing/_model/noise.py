"""The noise in a law's columns, and the variance that it gives to the law's value."""

from dataclasses import dataclass

import numpy as np

from vanishing._typing import Floats


@dataclass(frozen=True, eq=False)
class Noise:
    """Column j has the variance ``absolute[j] + relative[j] * x[j]**2``."""

    absolute: Floats
    relative: Floats
    #: Where a squared derivative is below this, as at a crossing, second-order errors take over.
    least_slopes: Floats

    def in_columns(self, X: Floats) -> Floats:
        """The variance of each value in `X`, which has shape (n_columns, n_rows)."""
        return self.absolute[:, None] + self.relative[:, None] * X**2

    def in_value(self, X: Floats, gradient: Floats) -> Floats:
        """The variance of a polynomial that has this gradient at each row."""
        slopes = np.maximum(gradient**2, self.least_slopes[:, None])
        return self.absolute @ slopes + self.relative @ (gradient * X) ** 2
