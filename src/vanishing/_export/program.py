"""What the C and ONNX exports compute, in terms that both can write down directly."""

from dataclasses import dataclass

import numpy as np

from vanishing._errors import InputError, warn
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.classifier import Classifier
from vanishing._model.detector import Detector
from vanishing._model.ideal import ClassIdeals
from vanishing._model.kinds import Model
from vanishing._model.steps import Absolute
from vanishing._model.tree import Tree, projections_of
from vanishing._typing import Floats, Indices

#: A classifier's first values are of the order of 1. More rounding than this earns a warning.
_TOLERABLE_ROUNDING = 1e-3


@dataclass(frozen=True)
class Program:
    """Circuits whose outputs, side by side, are a model's result for one row."""

    circuits: tuple[Circuit | Tree, ...]
    #: Set if the outputs are this one's scores. It also says how a row reaches the circuit.
    classifier: Classifier | None = None
    #: Set for an outlier detector, whose one output is a score. Below this, a row is an outlier.
    offset: float | None = None

    @property
    def n_columns(self) -> int:
        return (self.classifier or self.circuits[0]).n_columns

    @property
    def n_outputs(self) -> int:
        return sum(circuit.n_outputs for circuit in self.circuits)

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.circuits[0].dtype


def program_of(model: Model) -> Program:
    """The program of a classifier's scores, a detector's score, or a transformer's columns."""
    if isinstance(model, Classifier) and model.quantizer is not None:
        return Program((model.whole,), model)
    if not (circuits := _circuits(model)):
        raise InputError(
            "The model has no polynomial, so there is nothing to export. "
            "Fit it to rows that keep a law, or give a larger tol or max_degree."
        )
    if isinstance(model, Classifier) or circuits[0].dtype == np.float32:
        encoding = model.encoding if isinstance(model, Classifier) else None
        columns = np.arange(circuits[0].n_columns) if encoding is None else encoding.columns
        _check_float32(projections_of(circuits[0]), columns)
    if isinstance(model, Classifier):
        return Program(circuits, model)
    return Program(circuits, offset=float(model.offset) if isinstance(model, Detector) else None)


def n_ops(model: Model) -> int:
    """The multiply-adds that one row takes."""
    if isinstance(model, Classifier):
        return model.n_ops
    return sum(circuit.n_ops for circuit in _circuits(model))


@dataclass(frozen=True)
class Entry:
    """A `Projection` in its own precision: ``weights @ clip(x - center, low, high) + bias``.

    A projection subtracts its center in float64, which small processors lack. Here what rounding
    takes from the center goes into the bias and the limits instead, so no digits are lost.
    """

    center: Floats | None
    bounds: tuple[Floats, Floats] | None
    bias: Floats

    @classmethod
    def of(cls, projection: Projection) -> "Entry":
        dtype = projection.weights.dtype

        def rounded(values: Floats) -> Floats:
            return np.clip(values, np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)

        center, limit, rest = None, projection.limit, np.zeros(len(projection.columns))
        if projection.center is not None:
            center = rounded(projection.center)
            rest += projection.center - center
        bounds = None if limit is None else (rounded(rest - limit), rounded(rest + limit))
        return cls(center, bounds, rounded(projection.bias - projection.weights @ rest))


def _circuits(model: Model) -> tuple[Circuit | Tree, ...]:
    circuits: list[Circuit | Tree]
    if isinstance(model, ClassIdeals):
        circuits = [each.circuit.then(Absolute(each.circuit.outputs)) for each in model.ideals]
    elif isinstance(model, Detector):
        circuits = [model.score_circuit]
    elif isinstance(model, Classifier):
        circuits = [model.whole]
    else:
        circuits = [model.circuit]
    return tuple(circuit.pruned() for circuit in circuits if circuit.n_outputs)


def _check_float32(projections: list[Projection], columns: Indices) -> None:
    """`columns` gives the raw column of each one that the projections have."""

    def too_coarse(projection: Projection) -> Indices:
        center = 0.0 if projection.center is None else projection.center
        with np.errstate(over="ignore", invalid="ignore"):
            spacing = np.spacing(np.abs(center).astype(np.float32)).astype(np.float64)
            rounding = np.abs(projection.weights).max(axis=0, initial=0) * spacing
        return projection.columns[~(rounding <= _TOLERABLE_ROUNDING)]

    def too_large(projection: Projection) -> Indices:
        """Where the center is beyond float32, or no float32 could move the values by much."""
        center = 0.0 if projection.center is None else projection.center
        largest = float(np.finfo(np.float32).max)
        sizes = np.abs(projection.weights).max(axis=0, initial=0).astype(np.float64)
        return projection.columns[
            (np.abs(center) > largest) | ((sizes > 0) & (sizes < 1 / largest))
        ]

    if len(large := np.unique(columns[np.concatenate([*map(too_large, projections)])]) + 1):
        raise InputError(
            f"The export takes float32 input, which cannot hold columns {large.tolist()} (counted "
            "from 1): they are too large. Rescale them, both before training and before predicting."
        )
    if len(coarse := np.unique(columns[np.concatenate([*map(too_coarse, projections)])]) + 1):
        warn(
            f"The export takes float32 input, which is too coarse for columns {coarse.tolist()} "
            "(counted from 1): they vary too little. Shift or rescale them, both before training "
            "and before predicting."
        )
