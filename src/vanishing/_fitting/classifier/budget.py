"""What a model may cost."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Budget:
    """The most operations for a row, and the most bytes of constants."""

    ops: float = np.inf
    bytes: float = np.inf
    dtype: type[np.floating] = np.float32

    @property
    def itemsize(self) -> int:
        """The bytes of one weight."""
        return np.dtype(self.dtype).itemsize

    @property
    def is_set(self) -> bool:
        return min(self.ops, self.bytes) < np.inf

    @property
    def sparse_ops(self) -> float:
        """About how many operations a sparse model can have, at a weight and an index for each."""
        return min(self.ops, self.bytes / (self.itemsize + 1.3))
