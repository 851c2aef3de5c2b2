"""An ONNX graph of standard operators, and circuits in it.

Inside the graph each value is a row, as on a circuit's tape, so gathering values copies whole rows.
"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from vanishing._errors import import_extra
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.fixed_point import FRACTION_BITS, LARGEST, split
from vanishing._model.steps import LEAST_LOGGED, Absolute, Linear, Logarithm, Products, Step
from vanishing._model.tree import Tree
from vanishing._typing import Floats, Indices

#: Far from the newest, so that the runtimes found on devices accept it.
_OPSET, _IR_VERSION = 13, 7


class Graph:
    def __init__(self) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.proto = self.onnx.helper.make_graph([], "vanishing", [], [])

    def input(self, dtype: Any, width: int) -> "Tensor":
        self.proto.input.append(self._description("X", dtype, width))
        return Tensor(self, "X", dtype)

    def constant(self, value: Any, dtype: Any = np.int64) -> "Tensor":
        if isinstance(value, Tensor):
            return value
        name, array = f"constant{len(self.proto.initializer)}", np.array(value, dtype)
        self.proto.initializer.append(self.onnx.numpy_helper.from_array(array, name))
        return Tensor(self, name, dtype)

    def output(self, name: str, tensor: "Tensor", *width: int) -> None:
        self.proto.node.append(self.onnx.helper.make_node("Identity", [tensor.name], [name]))
        self.proto.output.append(self._description(name, tensor.dtype, *width))

    def serialised(self, metadata: dict[str, Any]) -> bytes:
        """Each item of `metadata` is written as JSON."""
        helper = self.onnx.helper
        versions = {"opset_imports": [helper.make_opsetid("", _OPSET)], "ir_version": _IR_VERSION}
        model = helper.make_model(self.proto, producer_name="vanishing", **versions)
        helper.set_model_props(model, {k: json.dumps(v, default=str) for k, v in metadata.items()})
        return model.SerializeToString()

    def _description(self, name: str, dtype: Any, *width: int) -> Any:
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.onnx.helper.make_tensor_value_info(name, kind, ["rows", *width])


def _operator(name: str, dtype: Any = None) -> Callable[..., "Tensor"]:
    return lambda first, *others: first.op(name, *others, dtype=dtype)


class Tensor:
    """A value in a graph, with NumPy's operators. A number or an array beside it takes its type."""

    def __init__(self, graph: Graph, name: str, dtype: Any) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def op(self, operator: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Tensor":
        """The first result of an operator. Its type is `dtype`, or else this tensor's."""
        graph, names = self.graph, [self.like(each).name for each in (self, *others)]
        result = f"{operator.lower()}{len(graph.proto.node)}"
        results = [result, f"{result}_places"] if operator == "TopK" else [result]
        graph.proto.node.append(graph.onnx.helper.make_node(operator, names, results, **attributes))
        return Tensor(graph, result, dtype or self.dtype)

    __add__, __sub__, __mul__ = _operator("Add"), _operator("Sub"), _operator("Mul")
    __truediv__, __mod__, __and__ = _operator("Div"), _operator("Mod"), _operator("And")
    __lt__, __gt__ = _operator("Less", bool), _operator("Greater", bool)
    __le__, equals = _operator("LessOrEqual", bool), _operator("Equal", bool)
    __invert__, is_nan = _operator("Not"), _operator("IsNaN", bool)
    transposed = _operator("Transpose")

    def like(self, value: Any) -> "Tensor":
        return self.graph.constant(value, self.dtype)

    def __rsub__(self, other: float) -> "Tensor":
        return self.like(other) - self

    def __rshift__(self, bits: Indices | int) -> "Tensor":
        return (self - self % 2**bits) / 2**bits  # Div alone would round towards zero.

    def astype(self, dtype: Any) -> "Tensor":
        kind = self.graph.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.op("Cast", dtype=dtype, to=kind)

    def where(self, condition: Any, other: Any) -> "Tensor":
        flags = self.graph.constant(condition, bool)
        return flags.op("Where", self, self.like(other), dtype=self.dtype)

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.op("Max", low).op("Min", high)

    def take(self, places: Any, axis: int = 0) -> "Tensor":
        return self.op("Gather", self.graph.constant(places), axis=axis)

    def picked(self, rows: Indices, length: int) -> "Tensor":
        return self if np.array_equal(rows, np.arange(length)) else self.take(rows)

    def fault(self) -> "Tensor":
        """For each column 0, or NaN if it holds a value that is not finite."""
        return (self - self).op("ReduceSum", self.graph.constant([0]))


def stacked(first: Tensor, *others: Tensor) -> Tensor:
    return first.op("Concat", *others, axis=0) if others else first


def outputs(circuit: Circuit | Tree, x: Tensor) -> Tensor:
    """`x` has a row for each column. If it is int32, the arithmetic is that of `fixed_point`."""
    if isinstance(circuit, Tree):
        return _continued(circuit, 0, _routed(circuit, x), x)
    parts = [_projected(circuit.projection, x)]
    part_of = np.repeat(range(len(circuit.parts)), [part.size for part in circuit.parts])

    def read(indices: Indices) -> Tensor:
        """The tape is never put together: each step's part is its own tensor."""
        used = np.unique(part_of[indices]) if len(indices) else np.array([0])
        at_hand = np.flatnonzero(np.isin(part_of, used))
        tensor = stacked(*(parts[number] for number in used))
        return tensor.picked(np.searchsorted(at_hand, indices), len(at_hand))

    for step in circuit.steps:
        parts.append(_applied(step, read))
    return read(circuit.outputs)


def _applied(step: Step, read: Callable[[Indices], Tensor]) -> Tensor:
    if isinstance(step, Products):
        values = read(step.left) * read(step.right)
        return _saturated(values >> FRACTION_BITS) if values.dtype == np.int32 else values
    values = read(step.inputs)
    match step:
        case Linear():
            return _linear(step.weights, values, step.bias)
        case Absolute():
            return values.op("Max", -1 - values) if values.dtype == np.int32 else values.op("Abs")
        case Logarithm():
            return _logarithm(values)
    # ReduceMin may pass over NaN, so the first input adds either 0 or that.
    return values.op("ReduceMin", axes=[0]) + read(step.inputs[:1]).fault()


def _projected(projection: Projection, x: Tensor) -> Tensor:
    entry, bias = projection.rounded()
    x = raw = x.picked(projection.columns, projection.n_columns)
    if projection.logged is not None:
        x = _logarithm(x).where(projection.logged[:, None], x)
    if "center" in entry:
        x -= entry["center"][:, None]
    if "low" in entry:  # Infinity is not clipped, but becomes NaN.
        x = x.clip(entry["low"][:, None], entry["high"][:, None]) + (raw - raw)
    return _linear(projection.weights, x, bias)


def _routed(tree: Tree, x: Tensor) -> Tensor:
    """A graph cannot branch for each row, so all first pieces are computed, and one is picked."""
    nodes = {tree.n_tests + i: outputs(tree.pieces[i], x) for i in range(tree.n_tests + 1)}
    if tree.tests is not None:
        is_above = _projected(tree.tests, x) > 0
        for i in reversed(range(tree.n_tests)):
            nodes[i] = nodes[2 * i + 2].where(is_above.take([i]), nodes[2 * i + 1])
    return nodes[0]


def _continued(tree: Tree, stage: int, scores: Tensor, x: Tensor) -> Tensor:
    """The `scores` of a `stage`, with those of later stages for the rows that do not exit."""
    if stage == len(tree.margins):
        return scores
    top = (by_row := scores.transposed()).op("TopK", x.graph.constant([2]))
    lead = top.take(0, axis=1) - top.take(1, axis=1) + scores.fault().take(0)
    unsure = (lead < tree.margins[stage]).op("NonZero", dtype=np.int64)
    x = x.take(unsure.take(0), axis=1)
    later = _continued(tree, stage + 1, outputs(tree.later_pieces[stage], x), x)
    return by_row.op("ScatterND", unsure.transposed(), later.transposed()).transposed()


def _linear(weights: Floats, values: Tensor, bias: Floats) -> Tensor:
    if values.dtype != np.int32:
        return values.like(weights).op("Gemm", values, bias[:, None])
    whole, shifts = split(weights)
    sums = values.graph.constant(whole, np.int8).astype(np.int32).op("MatMul", values)
    return _saturated((sums >> shifts[:, None]) + bias[:, None])


def _logarithm(values: Tensor) -> Tensor:
    return values.where(~(values < LEAST_LOGGED), LEAST_LOGGED).op("Log")


def _saturated(values: Tensor) -> Tensor:
    return values.clip(-LARGEST - 1, LARGEST)
