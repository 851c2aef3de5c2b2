"""What the C and ONNX exports compute, in terms that both can write down directly."""

from dataclasses import dataclass

import numpy as np

from vanishing._errors import InputError, warn
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.classifier import Classifier
from vanishing._model.detector import Detector
from vanishing._model.ideal import ClassIdeals
from vanishing._model.kinds import Model
from vanishing._model.laws import Laws
from vanishing._model.steps import Absolute
from vanishing._model.tree import Tree, projections_of
from vanishing._typing import Floats, Indices

#: A classifier's first values are of the order of 1. More rounding than this earns a warning.
_TOLERABLE_ROUNDING = 1e-3
#: An exact law may be off by this share of its columns' extent.
_TOLERABLE_MISS = 1e-6
_FLOAT32_EXPONENT = 120


@dataclass(frozen=True)
class Program:
    """Circuits whose outputs, side by side, are a model's result for one row."""

    circuits: tuple[Circuit | Tree, ...]
    #: Set if the outputs are this one's scores. It also says how a row reaches the circuit.
    classifier: Classifier | None = None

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
    """That of a classifier's scores, a detector's strangeness, or a transformer's columns."""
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
    return Program(circuits, model if isinstance(model, Classifier) else None)


def n_ops(model: Model) -> int:
    """The multiply-adds that one row takes."""
    if isinstance(model, Classifier | Detector):
        return model.n_ops
    return sum(circuit.n_ops for circuit in _circuits(model))


def n_bits(model: Model) -> int:
    """The bits of precision with which a model in float64 keeps its answers."""
    sizes = [1.0]  # Each is a value over the error that is tolerable in it.
    for projection in (each for circuit in _circuits(model) for each in projections_of(circuit)):
        weights, center = np.abs(projection.weights), projection.center
        offsets = np.abs(projection.bias) + (0 if center is None else weights @ np.abs(center))
        largest = weights.max(axis=0, initial=0)
        is_in_range = (np.abs(np.log2(largest[largest > 0])) < _FLOAT32_EXPONENT).all()
        sizes.append(offsets.max(initial=0) / _TOLERABLE_ROUNDING if is_in_range else np.inf)
    laws = model.watched if isinstance(model, Detector) else model
    for law in laws.laws if isinstance(laws, Laws) else ():
        tolerable = max(law.rms_value / 4, _TOLERABLE_MISS * float(law.slopes @ law.extent))
        sizes.append(float(law.slopes @ (np.abs(law.middle) + law.extent)) / tolerable)
    bits = int(min(np.ceil(np.log2(max(sizes))), np.finfo(np.float64).nmant + 1))
    return max(bits, model.n_bits) if isinstance(model, Detector) else bits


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
        circuits = [*model.circuits]
    elif isinstance(model, Laws):  # Each law is computed apart, so a gap spoils only its own.
        circuits = [model.circuit.with_outputs(each) for each in model.circuit.outputs[:, None]]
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
