"""A fitted regressor: a circuit whose outputs, clipped and rescaled, are the targets."""

from dataclasses import dataclass

import numpy as np

from vanishing._model.checks import check_fields, require
from vanishing._model.circuit import Circuit
from vanishing._model.encoding import Encoding
from vanishing._model.fixed_point import LARGEST
from vanishing._model.frontier import Frontier
from vanishing._model.predictor import Predictor
from vanishing._model.quantizer import Quantizer
from vanishing._model.storage import Tables
from vanishing._typing import Array, Floats, Matrix

#: A target is clipped on both sides, and then rescaled by one multiply-add.
OPS_PER_TARGET = 3
#: Its unit, its offset and its two bounds.
CONSTANTS_PER_TARGET = 4
#: float32 holds every whole number up to this.
EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True, eq=False)
class Regressor(Predictor):
    """``offsets + units * clip(outputs, low, high)``, with one of each for each target.

    In int8 each unit is a power of two, and each offset a whole number of units. The result is then
    exact in float32, so it is the same on every platform.
    """

    circuit: Circuit
    targets: tuple[str, ...]
    units: Floats
    offsets: Floats
    low: Floats
    high: Floats
    #: Whether it was fitted to a vector, and not to a table, of targets.
    is_vector: bool = True
    quantizer: Quantizer | None = None
    encoding: Encoding | None = None
    is_quick: bool = False
    frontier: Frontier | None = None
    #: Each target's RMS error on held-out rows, in its own units. It comes with the `frontier`.
    errors: Floats | None = None
    #: The least and the most that each column held in training, with a margin. 0 for categories.
    ranges: Floats | None = None

    def __post_init__(self) -> None:
        require(len(self.targets) == self.circuit.n_outputs > 0, "a target has no output")
        require(len(self.targets) == 1 or not self.is_vector, "its targets are no vector")
        check_fields(self, (len(self.targets),), "units", "offsets", "low", "high", "errors")
        check_fields(self, (2, self.n_columns), "ranges")
        require(((self.low <= self.high) & (self.units > 0)).all(), "its bounds are crossed")
        if self.quantizer is not None:
            require((np.frexp(self.units)[0] == 0.5).all(), "a unit is no power of two")
            steps, bounds = self.offsets / self.units, np.array([self.low, self.high])
            is_exact = (np.abs(steps) + LARGEST <= EXACT_IN_FLOAT32) & (steps % 1 == 0)
            is_int16 = (np.abs(bounds) <= LARGEST) & (bounds % 1 == 0)
            require(is_exact.all() and is_int16.all(), "its outputs are not whole")
        self._check_entry()

    @property
    def n_ops(self) -> int:
        return super().n_ops + OPS_PER_TARGET * len(self.targets)

    @property
    def tables(self) -> Tables:
        """C computes ``(origin + clip(output, least, most)) * unit``."""
        real = self.circuit.dtype.name
        types = [real] * 4 if self.quantizer is None else ["int32", "int16", "int16", "float32"]
        values = self.offsets / self.units, self.low, self.high, self.units
        roles = zip(("origin", "least", "most", "unit"), values, types, strict=True)
        with np.errstate(over="ignore"):  # The export refuses targets beyond float32.
            return super().tables | {role: each.astype(kind) for role, each, kind in roles}

    def predict(self, X: Matrix, compiled: bool = True) -> Floats:
        """Of shape (n_rows, n_targets)."""
        return self._run(self._circuit_for(X), X, self._rescaled, compiled)

    def is_beyond(self, X: Floats) -> Array:
        """Which rows lie outside the `ranges`, in a column of numbers that the model reads."""
        read = (self.encoding or self.circuit.projection).columns
        low, high = np.zeros((2, len(read))) if self.ranges is None else self.ranges[:, read]
        return np.any(((X[:, read] < low) | (X[:, read] > high)) & (low < high), axis=1)

    def _rescaled(self, outputs: Floats) -> Floats:
        return self.offsets + self.units * np.clip(outputs, self.low, self.high)
