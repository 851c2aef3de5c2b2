"""What a model may cost."""

from dataclasses import dataclass, replace

import numpy as np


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
