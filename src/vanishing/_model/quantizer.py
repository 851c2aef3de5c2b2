"""How the raw columns become the int16 input of a circuit in integer arithmetic."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vanishing._model.checks import check_indices, require
from vanishing._typing import Array, Floats, Indices

#: Among the int16 values, `GAP` stands for NaN and the next for infinity. Numbers stay in `REACH`.
GAP, REACH = -(2**15), 2**15 - 2
MAX_EXPONENT, MAX_OFFSET = 120, 2**29
#: Beyond this a column is clipped whatever its offset, and within it int32 holds the difference.
FAR = 2.0**30
#: `binary_logarithm` has so many bits after the point, and adds float32's bias to the exponent.
LOG_BITS, LOG_BIAS = 15, 127
#: log2(1 + m) is within 0.001 of ``m + m * (1 - m) * (BEND - TILT * m)``. These are in `LOG_BITS`.
BEND, TILT = 13856, 5216
#: Each constant of a column: its type in C, and its largest size.
CONSTANTS: dict[str, tuple[type[np.integer], int]] = {
    "exponents": (np.int8, MAX_EXPONENT),
    "offsets": (np.int32, MAX_OFFSET),
    "low": (np.int16, REACH),
    "high": (np.int16, REACH),
    "logged": (np.uint8, 1),
}


@dataclass(frozen=True, eq=False)
class Quantizer:
    """``clip(trunc(float32(x[columns]) * 2**exponents) - offsets, low, high)``.

    With powers of two nothing is rounded before the cut, so every platform gets the same integer,
    and C can take it from the float's bits with no floating-point library.
    """

    n_columns: int
    columns: Indices
    exponents: Indices
    offsets: Indices
    low: Indices
    high: Indices
    #: 1 where the `binary_logarithm` of a column stands for it, and else 0. Empty means all 0.
    logged: Indices = field(default_factory=lambda: np.arange(0))

    def __post_init__(self) -> None:
        if not self.logged.size:
            object.__setattr__(self, "logged", np.zeros(self.columns.shape, np.int64))
        check_indices("columns", self.columns, below=self.n_columns)
        require(len(np.unique(self.columns)) == len(self.columns), "its columns repeat")
        for name, (_, most) in CONSTANTS.items():
            values = getattr(self, name)
            is_vector = values.dtype.kind == "i" and values.shape == self.columns.shape
            is_valid = is_vector and ((-most <= values) & (values <= most)).all()
            require(is_valid, f"'{name}' is out of range")
        require((self.low <= self.high).all(), "its limits are crossed")
        is_shift = (self.logged > 0) & (self.exponents >= 0) & (self.exponents <= LOG_BITS)
        require((is_shift | (self.logged == 0)).all(), "a logarithm's scale is out of range")

    @classmethod
    def of_integers(cls, n_columns: int) -> "Quantizer":
        """One that passes whole numbers on as they are."""
        tables = (np.full(n_columns, each) for each in (0, 0, -REACH, REACH))
        return cls(n_columns, np.arange(n_columns), *tables)

    def apply(self, X: Array) -> Floats:
        """Whole numbers in the `columns`, and zero in the others. NaN stays."""
        with np.errstate(over="ignore"):
            values = X[:, self.columns].astype(np.float32).astype(np.float64)
        values[:, self.logged > 0] = binary_logarithm(values[:, self.logged > 0])
        values = np.trunc(values * 2.0**self.exponents) - self.offsets
        result = np.zeros(X.shape)
        result[:, self.columns] = np.clip(values, self.low, self.high)
        return result

    def restricted(self, columns: Indices) -> "Quantizer":
        order = np.argsort(self.columns)
        places = order[np.searchsorted(self.columns, columns, sorter=order)]
        constants = (getattr(self, name)[places] for name in CONSTANTS)
        return Quantizer(self.n_columns, columns, *constants)


def binary_logarithm(values: Floats) -> Floats:
    """About ``log2(values) + LOG_BIAS``, in integer arithmetic on the bits of each float32.

    A value below the least normal float32 counts as that. NaN stays.
    """
    bits = np.maximum(values, np.finfo(np.float32).tiny).astype(np.float32).view(np.int32)
    return np.where(np.isnan(values), np.nan, mended(bits >> 23 - LOG_BITS) / 2**LOG_BITS)


def mended(straight: Any) -> Any:
    """Bend the mantissa m, which follows the exponent's point. For NumPy, ONNX and the kernel."""
    m = straight % 2**LOG_BITS
    arch, height = m * (2**LOG_BITS - m) >> LOG_BITS, BEND - (m * TILT >> LOG_BITS)
    return straight + (arch * height >> LOG_BITS)
