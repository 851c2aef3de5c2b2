"""What a model may cost."""

from dataclasses import dataclass, replace

import numpy as np

from vanishing._model.storage import Storage


@dataclass(frozen=True)
class Budget(Storage):
    """The most operations for a row, and the most bytes of constants."""

    ops: float = np.inf
    bytes: float = np.inf
    may_route: bool = True
    #: Set if `ops` bounds the mean alone, to the most that one row may take.
    peak_ops: float | None = None

    def without_exits(self) -> "Budget":
        return replace(self, peak_ops=self.peak_ops and self.ops)

    @property
    def is_set(self) -> bool:
        return min(self.ops, self.bytes) < np.inf

    @property
    def sparse_ops(self) -> float:
        """About how many operations a sparse model can have, at a weight and an index for each."""
        is_packed = self.is_int8 and not self.is_quick
        return min(self.ops, self.bytes / (self.itemsize + (0.7 if is_packed else 1.3)))
