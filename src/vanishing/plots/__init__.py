"""Pictures of fitted estimators. They need the ``plot`` extra."""

from vanishing.plots._formula import formula
from vanishing.plots._frontier import frontier
from vanishing.plots._ideal import spectrum, zero_set

__all__ = ["formula", "frontier", "spectrum", "zero_set"]
