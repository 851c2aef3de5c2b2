"""How raw columns are centred, clipped and scaled before a network reads them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from vanishing._blocks import ArrayRows, ColumnSummary
from vanishing._model.steps import LEAST_LOGGED, with_logarithms
from vanishing._typing import Array, Floats

#: The number of rows on which a scaling is chosen.
SAMPLE_SIZE = 2500
#: Each tail of a column is this share of the rows. In a small table it is a few rows, up to a
#: larger share, so that a wild cell is in a tail there too.
_TAIL, _TAIL_ROWS, _WIDEST_TAIL = 0.02, 3, 0.06
#: A column spans decades if, tails aside, its largest value is so many times its least positive
#: one, and so many times its median. Values that are spread evenly from 0 pass only the first.
_SPAN, _SKEW = 30, 5
_FEWEST_POSITIVE = 10
#: A cell is wild if it is so many times its column's limit from the center.
_WILD = 5
_INDICATOR_SPREAD = 0.5


@dataclass(frozen=True)
class Scaling:
    """The map ``clip(x - center, -limit, limit) * factors @ whitening``."""

    center: Floats
    limit: Floats | None
    factors: Floats
    whitening: Floats | None = None
    #: As for a `Projection`: where x is the logarithm of a column. It comes with a `limit`.
    logged: Array | None = None

    def columns(self, X: Floats) -> Floats:
        """`X` before whitening."""
        centred = with_logarithms(X, self.logged) - self.center
        if self.limit is not None:
            np.clip(centred, -self.limit, self.limit, out=centred)
        centred *= self.factors
        return centred.astype(np.float32)

    def lone_wild_rows(self, X: Floats) -> Array:
        """Which rows hold the only wild cell of a column. Several could be a class's mark."""
        if self.limit is None:
            return np.zeros(len(X), bool)
        is_wild = np.abs(with_logarithms(X, self.logged) - self.center) / _WILD > self.limit
        return np.any(is_wild[:, is_wild.sum(axis=0) == 1], axis=1)

    def apply(self, X: Floats) -> Floats:
        Z = self.columns(X)
        Z -= Z.mean(axis=0)
        return Z if self.whitening is None else Z @ self.whitening.astype(np.float32)


@dataclass(frozen=True)
class Spreads:
    """Where each column's values lie, by measures that a few wild cells do not move."""

    whole: ColumnSummary
    #: Bounds within the column's range, which leave out only values far beyond the others.
    low: Floats
    high: Floats
    #: The standard deviation of the values, once they are clipped to those bounds.
    spread: Floats
    logged: Array | None

    @classmethod
    def of(cls, X: Floats, is_indicator: Array | None, logged: Array | None = None) -> Self:
        if logged is not None:
            X = X.copy()
            for column in np.flatnonzero(logged):
                cells, positive = X[:, column], X[:, column] > LEAST_LOGGED
                cells[~positive] = _without_tails(cells[positive])[0] / 2
            X = with_logarithms(X, logged)
        first, whole = X[:SAMPLE_SIZE], ColumnSummary.of(ArrayRows(X))
        low, high = _without_tails(first)
        reach = high / 2 - low / 2
        # A column that is nearly always one value keeps its range: the exceptions are its news.
        low = np.where(reach > 0, np.maximum(low - reach, whole.low), whole.low)
        high = np.where(reach > 0, np.minimum(high + reach, whole.high), whole.high)
        spread = ColumnSummary.of(ArrayRows(np.clip(first, low, high))).std
        spread = np.where(reach > 0, spread, whole.std)
        if is_indicator is not None:  # By its own spread, a rare category would outweigh all else.
            spread = np.where(is_indicator & (spread > 0), _INDICATOR_SPREAD, spread)
        return cls(whole, low, high, spread, logged)

    @property
    def standard(self) -> Floats:
        """The factors that give each column a spread of 1, if it varies."""
        return np.divide(1, self.spread, out=np.zeros_like(self.spread), where=self.spread > 0)

    def clipped(self, factors: Floats) -> Scaling:
        low, high = self.low / 2, self.high / 2
        return Scaling(low + high, high - low, factors, logged=self.logged)

    def scaling(self, factors: Floats) -> Scaling:
        """Clipped for logarithms, or if a column's tails would outweigh the body of every one."""
        has_tails = (self.whole.std * factors).max() > 1.5 * (self.spread * factors).max()
        if has_tails or self.logged is not None:
            return self.clipped(factors)
        return Scaling(self.whole.mean, None, factors)


def candidate_spreads(X: Floats, is_indicator: Array | None) -> list[Spreads]:
    """Those of the columns as they are and, if some span decades, with their logarithms.

    The rows must be in a random order, and without gaps.
    """
    logged = np.array([_spans_decades(cells) for cells in X[:SAMPLE_SIZE].T])
    plain = Spreads.of(X, is_indicator)
    return [plain, Spreads.of(X, is_indicator, logged)] if logged.any() else [plain]


def _without_tails(values: Floats) -> tuple[Floats, Floats]:
    """The least and the largest of each column's other values."""
    tail = np.clip(_TAIL_ROWS / len(values), _TAIL, _WIDEST_TAIL)
    count = min(int(np.ceil(tail * (len(values) - 1))), (len(values) - 1) // 2)
    ordered = np.sort(values, axis=0)
    return ordered[count], ordered[-1 - count]


def _spans_decades(cells: Floats) -> bool:
    """Zeros may be among the `cells`, but negative values only in the tail."""
    positive = cells[cells > LEAST_LOGGED]
    if len(positive) < _FEWEST_POSITIVE or _without_tails(cells)[0] < 0:
        return False
    (low, high), median = _without_tails(positive), np.median(positive)
    return bool(high < 1 / LEAST_LOGGED and high >= _SPAN * low and high >= _SKEW * median)
