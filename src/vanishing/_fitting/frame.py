"""The coordinates in which a fit is done, and what must not set their scale."""

from dataclasses import dataclass

import numpy as np

from vanishing._blocks import ColumnSummary
from vanishing._linalg import EPS
from vanishing._model.circuit import Circuit, Projection
from vanishing._typing import Array, Floats

#: "Exact" input may be off by this many roundings of its own type, and of float64 arithmetic.
_INPUT_ROUNDINGS, _ARITHMETIC_ROUNDINGS = 2, 256
#: A column is judged by the coarsest column's rounding, unless its own is this many times finer.
_SHARED_ROUNDING = 100
#: Where the noise is to be found, coarser rounding than this counts as noise too.
_FINEST_NOISE, _COARSEST_ROUNDING = 1e-10, 1e-4
#: Outliers are at most a tenth of the rows. What more than this share have in common is ordinary.
MOST_OUTLIERS = 0.12
#: How far the fence stands from the central 80% of a column's values, in widths of that range.
_FENCE = 20


def precision_of(dtype: np.dtype[np.generic]) -> float:
    """The relative rounding error of values that were stored as `dtype`."""
    return max(float(np.finfo(dtype.name).eps), EPS) if dtype.kind == "f" else EPS


def rounding_errors(columns: ColumnSummary, dtype: np.dtype[np.generic]) -> Floats:
    """How far "exact" values of each column may be off, if they were stored as `dtype`."""
    stored = precision_of(dtype)
    reach = columns.high / 2 - columns.low / 2
    return _INPUT_ROUNDINGS * stored * columns.magnitude + _ARITHMETIC_ROUNDINGS * EPS * reach


@dataclass(frozen=True)
class Frame:
    """Coordinates ``z = (x - center) / scale``, of RMS radius 1, in which errors are isotropic.

    All columns share one scale, which keeps distances and rotations, unless their errors differ.
    """

    columns: ColumnSummary
    scale: Floats
    #: The size of the errors in these coordinates: the tolerance, or rounding if that is larger.
    resolution: float
    #: The part of `resolution` that rounding accounts for.
    rounding: float
    #: A distance of 1 in the data's units: those of one column, if scales differ.
    unit: float

    @classmethod
    def of(
        cls, columns: ColumnSummary, dtype: np.dtype[np.generic], error: float | Floats = 0.0
    ) -> "Frame":
        """The frame for data stored as `dtype`, with this error in all columns or in each."""
        varies = columns.high > columns.low
        if not varies.any():
            return cls(columns, np.ones(len(varies)), EPS, EPS, 1.0)
        own = rounding_errors(columns, dtype)
        rounding = np.where(varies, np.minimum(own.max(), _SHARED_ROUNDING * own), 0.0)
        rounding = np.minimum(rounding, own[varies].max())
        errors = np.maximum(error, np.where(varies, rounding, rounding.max()))
        radius = float(np.hypot.reduce(columns.std / errors))
        scale = errors * radius
        unit = float(scale[np.argmax(columns.std)])
        return cls(columns, scale, 1 / radius, float((rounding / scale).max()), unit)

    @classmethod
    def in_units(
        cls, columns: ColumnSummary, dtype: np.dtype[np.generic], units: Floats | None
    ) -> "Frame":
        """The frame for noise of unknown size, in these proportions or equal in all columns."""
        units = np.ones(len(columns.std)) if units is None else units
        radius = float(np.hypot.reduce(columns.std / units)) or 1.0
        errors = (rounding_errors(columns, dtype) / units)[columns.std > 0] / radius
        rounding = float(np.clip(errors.max(initial=0), EPS, _COARSEST_ROUNDING))
        return cls(columns, radius * units, max(rounding, _FINEST_NOISE), rounding, radius)

    def linear(self, weights: Floats, bias: Floats) -> Circuit:
        """The linear polynomials ``weights @ z + bias``."""
        n = len(self.scale)
        first = Projection(n, np.arange(n), weights / self.scale, bias, self.columns.mean)
        return Circuit.of(first)

    def probes(self, count: int) -> Floats:
        """Generic points around the data that do not depend on the order of rows or columns."""
        columns = self.columns
        draws = np.empty((count, len(self.scale)))
        draws[:, columns.order] = np.random.default_rng(0).uniform(-1, 1, draws.shape)
        return columns.mean + draws * np.where(columns.std > 0, columns.std, self.scale)


def own_units(std: Floats, ratio: float) -> Floats:
    """Each column's spread relative to the widest, with one value for those within `ratio`."""
    units, left = np.ones(len(std)), std > 0
    while left.any():
        widest = std[left].max()
        alike = left & (std >= widest / ratio)
        units[alike], left = widest / std.max(), left & ~alike
    return units


def beyond_fence(values: Floats) -> Array:
    """Fills such as -999. The fence is round the distinct values, as a column may be mostly 0."""
    distinct = np.unique(values)
    low = np.quantile(distinct, 0.1, method="higher")
    high = np.quantile(distinct, 0.9, method="lower")
    outside = np.abs(values / 2 - low / 4 - high / 4) > (_FENCE + 0.5) * (high / 2 - low / 2)
    return outside & (low < high and outside.mean() <= MOST_OUTLIERS)
