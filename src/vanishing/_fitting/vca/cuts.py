"""Rules for how many of a degree's components vanish."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vanishing._fitting.vca.spectrum import Components
from vanishing._model.spectrum import StopReason


class Cut(Protocol):
    """Decides where each degree's spectrum is cut."""

    def n_vanishing(self, components: Components) -> int:
        """How many of the first components are generators."""

    def objection(self, n_terms: int, n_products: int) -> StopReason | None:
        """Why not to examine a degree with this many products and at least this many terms."""


@dataclass(frozen=True)
class Threshold:
    """Figure 2's rule: whatever is within `tol` vanishes."""

    tol: float

    def n_vanishing(self, components: Components) -> int:
        return max(int(np.sum(components.levels <= self.tol)), components.n_exact)

    def objection(self, n_terms: int, n_products: int) -> None:
        return None


@dataclass(frozen=True)
class Counts:
    """The number of generators of degree 1, 2, ... is known beforehand."""

    counts: tuple[int, ...]

    def n_vanishing(self, components: Components) -> int:
        count = max(self.counts[components.degree - 1], components.n_exact)
        return min(count, len(components.levels))

    def objection(self, n_terms: int, n_products: int) -> None:
        return None
