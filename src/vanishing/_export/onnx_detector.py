"""An outlier detector as an ONNX graph."""

import json
from collections.abc import Sequence

import numpy as np

from vanishing._export.formula import onnx_value
from vanishing._export.onnx import _evaluate, _Floats, _Graph
from vanishing._export.program import program_of
from vanishing._model.constraints import WORST, Constraint
from vanishing._model.detector import Detector

_FIRST_AXIS = np.array([0], np.int64)


def detector_bytes(model: Detector, column_names: Sequence[str]) -> bytes:
    """Both circuits are computed for every row, and one is picked."""
    graph, program = _Graph(), program_of(model)
    node, dtype = graph.node, program.dtype
    x, arithmetic = (
        node("Transpose", graph.input("X", dtype, len(column_names))),
        _Floats(graph, dtype),
    )
    found = _evaluate(arithmetic, program.circuits[0], x)
    if model.cells is not None:
        usual, gaps = model.cells.scales.usual.astype(dtype)[:, None], node("IsNaN", x)
        flagged = graph.stacked([node("Where", gaps, usual, x), flags := graph.cast(gaps, dtype)])
        is_partial = node("Less", *(node(f"Reduce{m}", flags, axes=[0]) for m in ("Min", "Max")))
        found = node(
            "Where", is_partial, _evaluate(arithmetic, program.circuits[1], flagged), found
        )
    found = node("Squeeze", found, _FIRST_AXIS)
    for constraint in model.constraints:
        charged = graph.cast(_charged(graph, model, constraint, graph.cast(x, np.float64)), dtype)
        found = node("Where", node("Greater", charged, found), charged, found)
    score = node("Neg", found)
    is_inlier = node("GreaterOrEqual", score, np.array(model.offset, dtype))
    graph.output("score", score, dtype)
    graph.output("is_outlier", node("Not", is_inlier), bool)  # So NaN is an outlier.
    return graph.serialised({"columns": json.dumps(list(column_names))})


def _charged(graph: _Graph, model: Detector, constraint: Constraint, x: str) -> str:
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
