"""Rules for how many of a degree's components vanish."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vanishing._fitting.spectrum import Components

_GAP = 5.0
_ROWS_PER_TERM = 3


class Cut(Protocol):
    """Decides where each degree's spectrum is cut."""

    def n_vanishing(self, components: Components) -> int:
        """How many of the first components are generators."""

    def can_judge(self, n_rows: int, n_terms: int) -> bool:
        """Whether the rows are enough to examine polynomials with this many free coefficients."""


@dataclass(frozen=True)
class Threshold:
    """Figure 2's rule: whatever is within `tol` vanishes."""

    tol: float

    def n_vanishing(self, components: Components) -> int:
        return max(int(np.sum(components.levels <= self.tol)), components.n_exact)

    def can_judge(self, n_rows: int, n_terms: int) -> bool:
        return True


@dataclass(frozen=True)
class Gap:
    """Cut at the widest gap in the spectrum, if there is a clear one."""

    def n_vanishing(self, components: Components) -> int:
        levels = components.levels
        if components.n_exact or len(levels) < 2:
            return components.n_exact
        ratios = levels[1:] / levels[:-1]
        return int(np.argmax(ratios)) + 1 if ratios.max() >= _GAP else 0

    def can_judge(self, n_rows: int, n_terms: int) -> bool:
        return n_rows >= _ROWS_PER_TERM * n_terms
