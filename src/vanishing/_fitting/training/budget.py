"""What a model may cost, and the bytes that its parts will take once it is built."""

from dataclasses import dataclass, replace

import numpy as np

from vanishing._model.packing import ROW_BYTES, packed_bytes
from vanishing._typing import Array, Indices


@dataclass(frozen=True)
class Budget:
    """The most operations for a row, and the most bytes of constants."""

    ops: float = np.inf
    bytes: float = np.inf
    dtype: type[np.floating] = np.float32
    #: Whether the weights will be rounded to int8, which leaves `dtype` without effect.
    is_int8: bool = False
    #: Whether int8 weights must fit in their quickest form.
    is_quick: bool = False
    #: What each column that is read costs in the tables that stand before the circuit.
    entry_bytes: int = 0
    may_route: bool = True
    #: Set if `ops` bounds the mean alone, to the most that one row may take.
    peak_ops: float | None = None

    def without_exits(self) -> "Budget":
        return replace(self, peak_ops=self.peak_ops and self.ops)

    @property
    def itemsize(self) -> int:
        """The bytes of one weight."""
        return 1 if self.is_int8 else np.dtype(self.dtype).itemsize

    @property
    def is_set(self) -> bool:
        return min(self.ops, self.bytes) < np.inf

    @property
    def sparse_ops(self) -> float:
        """About how many operations a sparse model can have, at a weight and an index for each."""
        is_packed = self.is_int8 and not self.is_quick
        return min(self.ops, self.bytes / (self.itemsize + (0.7 if is_packed else 1.3)))

    def column_bytes(self, ops_per_column: int) -> int:
        """A bound for each column that is read: its index, and its constants."""
        return self.entry_bytes + (0 if self.is_int8 else 2 + self.itemsize * ops_per_column)

    def dense_bytes(self, n_weights: int, n_rows: int) -> int:
        return self.itemsize * n_weights + n_rows * (ROW_BYTES if self.is_int8 else self.itemsize)

    def sparse_bytes(self, kept: Array, rows: Array, inputs: Array) -> Indices:
        """A bound for one step of each piece. The arguments are those of `packed_bytes`."""
        if self.is_int8:
            return packed_bytes(kept, rows, inputs, self.is_quick)
        n_constants = np.count_nonzero(kept, axis=(1, 2)) + rows.sum(axis=1)
        return n_constants * (self.itemsize + 1 + (inputs.sum(axis=1) > 255))
