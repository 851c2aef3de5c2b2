"""How the raw columns become the int16 input of a circuit in integer arithmetic."""

from dataclasses import dataclass

import numpy as np

from vanishing._model.checks import check_indices, require
from vanishing._model.storage import index_bytes
from vanishing._typing import Array, Floats, Indices

#: What stands for NaN and for infinity among the int16 values. Numbers stay within `REACH`.
GAP, INFINITE, REACH = -(2**15), 1 - 2**15, 2**15 - 2
MAX_EXPONENT, MAX_OFFSET = 120, 2**29
_TYPES = {"exponents": np.int8, "offsets": np.int32, "low": np.int16, "high": np.int16}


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

    def __post_init__(self) -> None:
        check_indices("columns", self.columns, below=self.n_columns)
        require(len(np.unique(self.columns)) == len(self.columns), "its columns repeat")
        for name, most in zip(_TYPES, (MAX_EXPONENT, MAX_OFFSET, REACH, REACH), strict=True):
            values = getattr(self, name)
            is_vector = values.dtype.kind == "i" and values.shape == self.columns.shape
            is_valid = is_vector and ((-most <= values) & (values <= most)).all()
            require(is_valid, f"'{name}' is out of range")
        require((self.low <= self.high).all(), "its limits are crossed")

    @classmethod
    def of_integers(cls, n_columns: int) -> "Quantizer":
        """One that passes whole numbers on as they are."""
        tables = (np.full(n_columns, each) for each in (0, 0, -REACH, REACH))
        return cls(n_columns, np.arange(n_columns), *tables)

    @property
    def tables(self) -> dict[str, Array]:
        """The constants that differ between columns, as C stores them. The others need no table."""
        varying = (name for name in _TYPES if len(np.unique(getattr(self, name))) > 1)
        return {name: getattr(self, name).astype(_TYPES[name]) for name in varying}

    @property
    def n_bytes(self) -> int:
        return index_bytes(self.columns) + sum(table.nbytes for table in self.tables.values())

    @property
    def bytes_per_column(self) -> int:
        """A bound on what each column costs, whichever of them are kept."""
        index = np.min_scalar_type(self.n_columns - 1)
        return index.itemsize + sum(table.itemsize for table in self.tables.values())

    def apply(self, X: Array) -> Floats:
        """Whole numbers in the `columns`, and zero in the others. NaN stays."""
        with np.errstate(over="ignore"):
            values = X[:, self.columns].astype(np.float32).astype(np.float64)
        values = np.trunc(values * 2.0**self.exponents) - self.offsets
        result = np.zeros(X.shape)
        result[:, self.columns] = np.clip(values, self.low, self.high)
        return result

    def restricted(self, columns: Indices) -> "Quantizer":
        """For some of its `columns`."""
        order = np.argsort(self.columns)
        places = order[np.searchsorted(self.columns, columns, sorter=order)]
        return Quantizer(self.n_columns, columns, *(getattr(self, each)[places] for each in _TYPES))
