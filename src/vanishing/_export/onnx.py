"""A model as an ONNX file: its way from the input `X` to its circuits, and on to its outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vanishing._export.formula import onnx_value
from vanishing._export.onnx_graph import Graph, Tensor, outputs, stacked
from vanishing._export.program import exported_circuits, output_names
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.constraints import WORST, Constraint
from vanishing._model.detector import Detector
from vanishing._model.encoding import IS_GAP, NUMBER, Encoding
from vanishing._model.kinds import Model
from vanishing._model.predictor import Predictor
from vanishing._model.quantizer import CONSTANTS, FAR, LOG_BIAS, LOG_BITS, Quantizer, mended
from vanishing._model.regressor import Regressor
from vanishing._model.tree import Tree, columns_read


def onnx_bytes(model: Model, column_names: Sequence[str]) -> bytes:
    """The serialised ONNX model. Names appear in its metadata alone."""
    graph, circuits = Graph(), exported_circuits(model)
    names: dict[str, Any] = {"columns": list(column_names), **output_names(model)}
    if isinstance(model, Classifier | Regressor):
        values = _of_raw_rows(model, circuits[0], graph.input(np.float32, model.n_columns))
        if isinstance(model, Classifier):
            _add_classes(model, values)
        else:
            _add_targets(model, values)
        names |= {"categories": model.categories} if model.categories else {}
        return graph.serialised(names)
    x = graph.input(circuits[0].dtype, circuits[0].n_columns).transposed()
    if isinstance(model, Detector):
        _add_detector(model, circuits, x)
    else:
        values = stacked(*(outputs(each, x) for each in circuits)).transposed()
        graph.output("values", values, sum(each.n_outputs for each in circuits))
    return graph.serialised(names)


def _of_raw_rows(model: Predictor, circuit: Circuit | Tree, X: Tensor) -> Tensor:
    """The outputs of int8 go on in float32, which holds them exactly and has a NaN."""
    quantizer, encoding = model.quantizer, model.encoding
    x = X.transposed().astype(np.float32 if quantizer else circuit.dtype)
    columns = columns_read(circuit) if encoding is None else encoding.columns
    read = x.picked(columns, model.n_columns)
    if quantizer is not None:
        x = _quantized(quantizer, x)
    if encoding is not None:
        x = _encoded(encoding, x.picked(columns, model.n_columns), gaps := read.is_nan())
        read = read.where(~gaps, 0)
    return outputs(circuit, x).astype(read.dtype) + read.fault()


def _add_classes(model: Classifier, values: Tensor) -> None:
    graph, width = values.graph, len(model.classes)
    scores = values.picked(np.arange(width), model.whole.n_outputs)
    fault = scores.fault().take(0)
    scores = (scores * model.unit + fault).transposed()  # If any is not finite, all become NaN.
    best = scores.op("ArgMax", dtype=np.int64, axis=1)
    graph.output("scores", scores, width)
    graph.output("probabilities", scores.op("Softmax", axis=1), width)
    graph.output("class_index", best.take(0, axis=1).where(~fault.is_nan(), -1))
    if model.novelty is not None:
        own = values.transposed().op("GatherElements", best + width, axis=1).take(0, axis=1)
        graph.output("is_unknown", ~(own + fault <= model.threshold))


def _add_targets(model: Regressor, values: Tensor) -> None:
    targets = values.transposed().clip(model.low, model.high) * model.units + model.offsets
    targets += values.fault().transposed()
    if model.is_vector:
        values.graph.output("prediction", targets.take(0, axis=1))
    else:
        values.graph.output("prediction", targets, len(model.targets))


def _quantized(quantizer: Quantizer, x: Tensor) -> Tensor:
    """`Quantizer.apply`, with any number in place of a gap."""
    table = np.zeros((5, quantizer.n_columns, 1))
    table[:, quantizer.columns, 0] = [getattr(quantizer, name) for name in CONSTANTS]
    exponents, offsets, low, high, logged = table
    x = x.where((x - x).equals(0), FAR)
    if logged.any():
        x = _binary_logarithm(x).where(logged, x)
    return ((x * 2**exponents).clip(-FAR, FAR).astype(np.int32) - offsets).clip(low, high)


def _binary_logarithm(x: Tensor) -> Tensor:
    """`quantizer.binary_logarithm`. No operator gives a float's bits, so they are worked out."""
    x, one = x.op("Max", np.finfo(np.float32).tiny), 2**LOG_BITS
    # Log may be a little off, so this exponent is either right or too large by one.
    exponent = (x.op("Log") / np.log(2)).op("Round").astype(np.int32) + LOG_BIAS
    powers = x.graph.constant(2.0 ** (LOG_BITS + 1 + LOG_BIAS - np.arange(256)), np.float64)
    doubled = (x.astype(np.float64) * powers.take(exponent)).astype(np.int32)
    straight = (doubled - one).op("Min", doubled / 2) - one + exponent * one
    return mended(straight).astype(np.float32) / one


def _encoded(encoding: Encoding, read: Tensor, gaps: Tensor) -> Tensor:
    """The features, from the column that each one reads and from where that has a gap."""
    matches, values = encoding.matches[:, None], encoding.values[:, None]
    indicators = read.like(values * (matches < IS_GAP)).where(read.equals(matches), 0)
    return read.where(matches == NUMBER, indicators).where(~gaps, values * (matches >= IS_GAP))


def _add_detector(model: Detector, circuits: list[Circuit | Tree], x: Tensor) -> None:
    """Both circuits are computed for every row, and one is picked."""
    found = outputs(circuits[0], x)
    if model.cells is not None:
        flags = (gaps := x.is_nan()).astype(x.dtype)
        flagged = stacked(x.where(~gaps, model.cells.scales.usual[:, None]), flags)
        is_partial = flags.op("ReduceMin", axes=[0]) < flags.op("ReduceMax", axes=[0])
        found = outputs(circuits[1], flagged).where(is_partial, found)
    found = found.take(0)
    for constraint in model.constraints:
        charged = _charged(model, constraint, x.astype(np.float64)).astype(x.dtype)
        found = charged.where(charged > found, found)
    x.graph.output("score", found.op("Neg"))
    x.graph.output("is_outlier", ~(found <= -model.offset))  # So NaN is an outlier.


def _charged(model: Detector, constraint: Constraint, x: Tensor) -> Tensor:
    """The strangeness that a law or a rule gives each row."""
    columns = {j: x.take(j) for j in constraint.columns}
    error, (least, level) = x.like(constraint.error(model.precision())), model.charge(constraint)
    trees = constraint.miss, constraint.allowed
    miss, allowed = (onnx_value(x.graph, tree, columns, [error]) for tree in trees)
    ratio = (miss / allowed).where(miss < np.inf, WORST)
    counts = ratio > least
    for column in columns.values():
        counts &= column.equals(column)  # A gap is unequal to itself.
    ratio = ratio.op("Min", WORST).where(counts, 0)
    return ratio * ratio * level
