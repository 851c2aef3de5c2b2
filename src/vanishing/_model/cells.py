"""How strange each cell is, given the rest of its row, on a scale that suits its column."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vanishing._model.checks import check_floats, require
from vanishing._typing import Array, Floats

#: Beyond any coordinate that matters, and within the range of float32.
_FAR = 1e30


def symlog(values: Floats, knees: Floats | float) -> Floats:
    """``sign(x) log(1 + |x| / knee)``, which is linear up to the knee. A knee of 0 leaves x."""
    with np.errstate(over="ignore", invalid="ignore"):
        logs = np.log1p(np.abs(values) / np.where(knees, knees, np.inf))
    return np.where(knees, np.copysign(logs, values), values)


@dataclass(frozen=True, eq=False)
class Scales:
    """Each column's coordinate is ``z = (symlog(x, knee) - center) / spread``."""

    knees: Floats
    center: Floats
    spread: Floats

    def __post_init__(self) -> None:
        check_floats("knees", self.knees, (None,))
        for name in ("center", "spread"):
            check_floats(name, getattr(self, name), self.knees.shape)
        require((self.knees >= 0).all() and (self.spread > 0).all(), "a scale is not positive")

    def apply(self, X: Array) -> Floats:
        """Zero for a gap."""
        with np.errstate(over="ignore"):
            Z = (symlog(X, self.knees) - self.center) / self.spread
        return np.nan_to_num(Z.clip(-_FAR, _FAR))

    def invert(self, Z: Floats) -> Floats:
        logs = Z * self.spread + self.center
        with np.errstate(over="ignore"):
            sizes = self.knees * np.expm1(np.abs(logs).clip(max=700))
        return np.where(self.knees, np.copysign(sizes, logs), logs)

    @cached_property
    def usual(self) -> Floats:
        """The row at z = 0, whose values stand in for gaps."""
        return self.invert(np.zeros(len(self.knees)))

    def with_flags(self, X: Array) -> Floats:
        """The rows with the usual values in their gaps, and then a 1 for each gap."""
        return np.hstack([np.where(gaps := np.isnan(X), self.usual, X), gaps])


@dataclass(frozen=True, eq=False)
class Cells:
    """A regression of each column on a few others."""

    scales: Scales
    #: ``weights[0] @ z`` gives each residual over the size that few ordinary cells exceed upwards,
    #: and ``weights[1] @ z`` minus the residual over that for downwards.
    weights: Floats
    #: How far from zero a gap's z may be.
    reach: Floats

    def __post_init__(self) -> None:
        check_floats("weights", self.weights, (2, *self.scales.knees.shape * 2))
        check_floats("reach", self.reach, self.scales.knees.shape)
        require((self.weights[0].diagonal() > 0).all(), "a cell has no weight")

    @cached_property
    def allowances(self) -> Floats:
        """``allowances @ gaps`` is how much of each residual the row's gaps could account for."""
        return np.abs(self.weights) * self.reach + _FAR * np.eye(len(self.reach))

    def scores(self, X: Array) -> Floats:
        """The size of each residual, less its allowance. NaN for a gap."""
        Z, gaps = self.scales.apply(X), np.isnan(X)
        excess = np.max(Z @ self.weights.mT - gaps @ self.allowances.mT, axis=0)
        return np.where(gaps, np.nan, excess.clip(min=0))

    def expected(self, X: Array) -> Floats:
        """The value that the rest of its row gives each cell."""
        others = np.eye(len(self.reach)) - self.weights[0] / self.weights[0].diagonal()[:, None]
        return self.scales.invert(self.scales.apply(X) @ others.T)
