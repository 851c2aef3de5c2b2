"""The circuits that the C and ONNX exports compute, and the precision that they need."""

from typing import Any

import numpy as np

from vanishing._errors import InputError, warn
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.detector import Detector
from vanishing._model.encoding import Encoding
from vanishing._model.ideal import ClassIdeals
from vanishing._model.kinds import Model
from vanishing._model.laws import Laws
from vanishing._model.predictor import Predictor
from vanishing._model.regressor import Regressor
from vanishing._model.steps import Absolute
from vanishing._model.tree import Tree, circuits_in
from vanishing._typing import Array

#: A classifier's first values are of the order of 1. More rounding than this earns a warning.
_TOLERABLE_ROUNDING = 1e-3
#: An exact law may be off by this share of its columns' extent.
_TOLERABLE_MISS = 1e-6
_FLOAT32_EXPONENT = 120
_LARGEST, _EPSILON = float(np.finfo(np.float32).max), float(np.finfo(np.float32).eps)


def exported_circuits(model: Model) -> list[Circuit | Tree]:
    """Their outputs, side by side, are a model's result for one row."""
    if not (circuits := _circuits(model)):
        raise InputError(
            "The model has no polynomial, so there is nothing to export. "
            "Fit it to rows that keep a law, or give a larger tol or max_degree."
        )
    if isinstance(model, Predictor) or circuits[0].dtype == np.float32:
        _check_columns(circuits[0], model.encoding if isinstance(model, Predictor) else None)
    if isinstance(model, Regressor):
        spans = model.units * (model.high - model.low)
        sizes = np.abs(model.offsets) + model.units * np.maximum(-model.low, model.high)
        is_beyond = np.maximum(sizes, sizes / model.units) > _LARGEST
        is_coarse = (spans > 0) & (sizes * _EPSILON > _TOLERABLE_ROUNDING * spans)
        _check_float32("targets", is_beyond | (model.units < 1 / _LARGEST), is_coarse)
    return circuits


def output_names(model: Model) -> dict[str, list[Any]]:
    if isinstance(model, Regressor):
        return {"targets": list(model.targets)}
    return {"classes": model.classes.tolist()} if isinstance(model, Classifier) else {}


def n_ops(model: Model) -> int:
    if isinstance(model, Predictor | Detector):
        return model.n_ops
    return sum(circuit.n_ops for circuit in _circuits(model))


def n_bits(model: Model) -> int:
    """The bits of precision with which a model in float64 keeps its answers."""
    sizes = [1.0]  # Each is a value over the error that is tolerable in it.
    for first in (each.projection for circuit in _circuits(model) for each in circuits_in(circuit)):
        weights, center = np.abs(first.weights), first.center
        offsets = np.abs(first.bias) + (0 if center is None else weights @ np.abs(center))
        largest = weights.max(axis=0, initial=0)
        is_in_range = (np.abs(np.log2(largest[largest > 0])) < _FLOAT32_EXPONENT).all()
        sizes.append(offsets.max(initial=0) / _TOLERABLE_ROUNDING if is_in_range else np.inf)
    laws = model.watched if isinstance(model, Detector) else model
    for law in laws.laws if isinstance(laws, Laws) else ():
        tolerable = max(law.rms_value / 4, _TOLERABLE_MISS * float(law.slopes @ law.extent))
        sizes.append(float(law.slopes @ (np.abs(law.middle) + law.extent)) / tolerable)
    bits = int(min(np.ceil(np.log2(max(sizes))), np.finfo(np.float64).nmant + 1))
    return max(bits, model.n_bits) if isinstance(model, Detector) else bits


def _circuits(model: Model) -> list[Circuit | Tree]:
    circuits: list[Circuit | Tree]
    if isinstance(model, ClassIdeals):
        circuits = [each.circuit.then(Absolute(each.circuit.outputs)) for each in model.ideals]
    elif isinstance(model, Detector):
        circuits = [*model.circuits]
    elif isinstance(model, Laws):  # Each law is computed apart, so a gap spoils only its own.
        circuits = [model.circuit.with_outputs(each) for each in model.circuit.outputs[:, None]]
    elif isinstance(model, Predictor):
        return [model.whole if model.quantizer else model.whole.pruned()]
    else:
        circuits = [model.circuit]
    return [circuit.pruned() for circuit in circuits if circuit.n_outputs]


def _check_columns(circuit: Circuit | Tree, encoding: Encoding | None) -> None:
    is_beyond, is_coarse = np.zeros((2, (encoding or circuit).n_columns), bool)
    for first in (each.projection for each in circuits_in(circuit)):
        columns = first.columns if encoding is None else encoding.columns[first.columns]
        center = np.abs(0.0 if first.center is None else first.center)
        sizes = np.abs(first.weights).max(axis=0, initial=0).astype(np.float64)
        # With weights so small, no float32 could move the values by much.
        is_beyond[columns[(center > _LARGEST) | ((sizes > 0) & (sizes < 1 / _LARGEST))]] = True
        with np.errstate(over="ignore", invalid="ignore"):
            rounding = sizes * np.spacing(center.astype(np.float32))
        is_coarse[columns[~(rounding <= _TOLERABLE_ROUNDING)]] = True
    _check_float32("columns", is_beyond, is_coarse)


def _check_float32(kind: str, is_beyond: Array, is_coarse: Array) -> None:
    beyond, coarse = ((np.flatnonzero(each) + 1).tolist() for each in (is_beyond, is_coarse))
    remedy = "Shift or rescale them, both before training and before predicting."
    cause = "The export takes and gives float32, which"
    if beyond:
        raise InputError(f"{cause} cannot hold {kind} {beyond} (counted from 1). {remedy}")
    if coarse:
        warn(f"{cause} is too coarse for {kind} {coarse} (counted from 1). {remedy}")
