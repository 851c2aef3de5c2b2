"""A model as an ONNX file: its way from the input `X` to its circuits, and on to its outputs."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from vanishing._export.formula import onnx_value
from vanishing._export.onnx_graph import FloatSteps, Graph, IntegerSteps
from vanishing._export.program import exported_circuits, output_names
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.constraints import WORST, Constraint
from vanishing._model.detector import Detector
from vanishing._model.encoding import IS_GAP, NUMBER, Encoding
from vanishing._model.kinds import Model
from vanishing._model.quantizer import BEND, LOG_BIAS, LOG_BITS, TILT, Quantizer
from vanishing._model.regressor import Regressor
from vanishing._model.tree import Tree, columns_read
from vanishing._typing import Array

_DOWN, _ACROSS = np.array([[0], [1]], np.int64)


def onnx_bytes(model: Model, column_names: Sequence[str]) -> bytes:
    """The serialised ONNX model. Names appear in its metadata alone, as JSON."""
    graph, circuits = Graph(), exported_circuits(model)
    names: dict[str, list[Any]] = {"columns": list(column_names)}
    if isinstance(model, Classifier | Regressor):
        _add_predictor(graph, model, circuits[0])
        names |= output_names(model)
        if model.categories is not None:
            names["categories"] = list(model.categories)
    else:
        steps = FloatSteps(graph, dtype := circuits[0].dtype)
        x = graph.node("Transpose", graph.input("X", dtype, circuits[0].n_columns))
        if isinstance(model, Detector):
            _add_detector(steps, model, circuits, x)
        else:
            values = graph.node("Transpose", graph.stacked([steps.outputs(c, x) for c in circuits]))
            graph.output("values", values, dtype, sum(each.n_outputs for each in circuits))
    return graph.serialised({key: json.dumps(value, default=str) for key, value in names.items()})


def _add_predictor(graph: Graph, model: Classifier | Regressor, circuit: Circuit | Tree) -> None:
    """The outputs of int8 go on in float32, which holds them exactly and has a NaN."""
    node, quantizer, encoding = graph.node, model.quantizer, model.encoding
    reals = FloatSteps(graph, np.float32 if quantizer else circuit.dtype)
    steps = IntegerSteps(graph, np.int32) if quantizer else reals
    x = graph.cast(node("Transpose", graph.input("X", np.float32, model.n_columns)), reals.dtype)
    columns = columns_read(circuit) if encoding is None else encoding.columns
    read = graph.picked(x, model.n_columns, columns)
    if quantizer is not None:
        x = _quantized(graph, quantizer, x)
    if encoding is not None:
        gaps = node("IsNaN", read)
        x = _encoded(steps, encoding, graph.picked(x, model.n_columns, columns), gaps)
        read = node("Where", gaps, reals.number(0), read)
    values = node("Add", graph.cast(steps.outputs(circuit, x), reals.dtype), graph.fault(read))
    if isinstance(model, Classifier):
        _add_classes(reals, model, values)
    else:
        _add_targets(reals, model, values)


def _add_classes(steps: FloatSteps, model: Classifier, values: str) -> None:
    graph, node, width = steps.graph, steps.node, len(model.classes)
    scores = graph.picked(values, model.whole.n_outputs, np.arange(width))
    scores, fault = node("Transpose", scores), node("Transpose", graph.fault(scores))
    # If any score is not finite, all become NaN.
    scores = node("Add", node("Mul", scores, steps.number(model.unit)), fault)
    best = node("ArgMax", scores, axis=1)
    index = node("Where", node("IsNaN", fault), np.array(-1, np.int64), best)
    graph.output("scores", scores, steps.dtype, width)
    graph.output("probabilities", node("Softmax", scores, axis=1), steps.dtype, width)
    graph.output("class_index", node("Squeeze", index, _ACROSS), np.int64)
    if model.novelty is not None:
        places = node("Add", best, np.array(width, np.int64))
        own = node("GatherElements", node("Transpose", values), places, axis=1)
        is_known = node("LessOrEqual", node("Add", own, fault), steps.number(model.threshold))
        graph.output("is_unknown", node("Squeeze", node("Not", is_known), _ACROSS), bool)


def _add_targets(steps: FloatSteps, model: Regressor, values: str) -> None:
    graph, node = steps.graph, steps.node
    constants = model.low, model.high, model.units, model.offsets
    low, high, units, offsets = steps.number(np.array(constants))[:, :, None]
    targets = node("Add", node("Mul", graph.clipped(values, low, high), units), offsets)
    targets = node("Add", targets, graph.fault(values))
    if model.is_vector:
        graph.output("prediction", node("Squeeze", targets, _DOWN), steps.dtype)
    else:
        graph.output("prediction", node("Transpose", targets), steps.dtype, len(model.targets))


def _quantized(graph: Graph, quantizer: Quantizer, x: str) -> str:
    """`Quantizer.apply`, with any number in place of a gap."""
    node, far = graph.node, np.array(2**30, np.float32)

    def by_column(values: Array, dtype: Any = np.int32) -> Array:
        table = np.zeros((quantizer.n_columns, 1), dtype)
        table[quantizer.columns, 0] = values
        return table

    x = node("Where", node("IsInf", x), far, node("Where", node("IsNaN", x), far, x))
    if quantizer.logged.any():
        x = node("Where", by_column(quantizer.logged, bool), _binary_logarithm(graph, x), x)
    scaled = node("Mul", x, by_column(2.0**quantizer.exponents, np.float32))
    whole = graph.cast(graph.clipped(scaled, np.array(-far), far), np.int32)
    whole = node("Sub", whole, by_column(quantizer.offsets))
    return graph.clipped(whole, by_column(quantizer.low), by_column(quantizer.high))


def _binary_logarithm(graph: Graph, x: str) -> str:
    """`quantizer.binary_logarithm`. No operator gives a float's bits, so they are worked out."""
    node, one = graph.node, np.array(2**LOG_BITS, np.int32)
    x = node("Max", x, np.array(np.finfo(np.float32).tiny))
    # Log may be a little off, so this exponent is either right or too large by one.
    near = node("Round", node("Div", node("Log", x), np.array(np.log(2), np.float32)))
    exponent = node("Add", graph.cast(near, np.int32), np.array(LOG_BIAS, np.int32))
    powers = 2.0 ** (LOG_BITS + 1 + LOG_BIAS - np.arange(256))
    doubled = node("Mul", graph.cast(x, np.float64), node("Gather", powers, exponent))
    doubled = graph.cast(doubled, np.int32)
    single = node("Div", doubled, np.array(2, np.int32))
    straight = node("Min", node("Sub", doubled, one), single)
    straight = node("Add", node("Sub", straight, one), node("Mul", exponent, one))

    def times(left: str | Array, right: str) -> str:
        return node("Div", node("Mul", left, right), one)

    m = node("Mod", straight, one)
    height = node("Sub", np.array(BEND, np.int32), times(np.array(TILT, np.int32), m))
    whole = node("Add", straight, times(times(m, node("Sub", one, m)), height))
    return node("Div", graph.cast(whole, np.float32), one.astype(np.float32))


def _encoded(steps: FloatSteps, encoding: Encoding, read: str, gaps: str) -> str:
    """The features, from the column that each one reads and from where that has a gap."""
    node, matches = steps.node, encoding.matches[:, None]
    values, zero = steps.number(encoding.values[:, None]), steps.number(0)
    is_met = node("And", node("Equal", read, steps.number(matches)), matches < IS_GAP)
    filled = node("Where", matches == NUMBER, read, node("Where", is_met, values, zero))
    return node("Where", gaps, np.where(matches >= IS_GAP, values, zero), filled)


def _add_detector(
    steps: FloatSteps, model: Detector, circuits: list[Circuit | Tree], x: str
) -> None:
    """Both circuits are computed for every row, and one is picked."""
    graph, node, dtype = steps.graph, steps.node, steps.dtype
    found = steps.outputs(circuits[0], x)
    if model.cells is not None:
        usual, gaps = steps.number(model.cells.scales.usual[:, None]), node("IsNaN", x)
        flagged = graph.stacked([node("Where", gaps, usual, x), flags := graph.cast(gaps, dtype)])
        is_partial = node("Less", *(node(f"Reduce{m}", flags, axes=[0]) for m in ("Min", "Max")))
        found = node("Where", is_partial, steps.outputs(circuits[1], flagged), found)
    found = node("Squeeze", found, _DOWN)
    for constraint in model.constraints:
        charged = graph.cast(_charged(graph, model, constraint, graph.cast(x, np.float64)), dtype)
        found = node("Where", node("Greater", charged, found), charged, found)
    score = node("Neg", found)
    is_inlier = node("GreaterOrEqual", score, np.array(model.offset, dtype))
    graph.output("score", score, dtype)
    graph.output("is_outlier", node("Not", is_inlier), bool)  # So NaN is an outlier.


def _charged(graph: Graph, model: Detector, constraint: Constraint, x: str) -> str:
    """The strangeness that a law or a rule gives each row."""
    node, worst, (least, level) = graph.node, np.array(WORST), model.charge(constraint)
    columns = {j: node("Gather", x, np.array(j, np.int64), axis=0) for j in constraint.columns}
    error = node("Identity", np.array(constraint.error(model.precision())))
    trees = constraint.miss, constraint.allowed
    miss, allowed = (onnx_value(graph, tree, columns, [error]) for tree in trees)
    ratio = node("Where", node("Less", miss, np.array(np.inf)), node("Div", miss, allowed), worst)
    counts = node("Greater", ratio, np.array(least))
    for column in columns.values():
        counts = node("And", counts, node("Equal", column, column))  # A gap is unequal to itself.
    ratio = node("Where", counts, node("Min", ratio, worst), np.array(0.0))
    return node("Mul", node("Mul", ratio, ratio), np.array(level))
