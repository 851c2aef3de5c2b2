"""A model as an ONNX graph of standard operators.

Inside the graph each value is a row, as on a circuit's tape, so gathering values copies whole rows.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from vanishing._errors import import_extra
from vanishing._export.program import Entry, Program, program_of
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.kinds import Model
from vanishing._model.steps import Absolute, Linear, Minimum, Products
from vanishing._model.tree import Tree
from vanishing._typing import Array, Floats, Indices

#: Far from the newest, so that the runtimes found on devices accept it.
_OPSET, _IR_VERSION = 13, 7


def onnx_bytes(model: Model, column_names: Sequence[str]) -> bytes:
    """The serialised ONNX model. Names appear in its metadata alone, as JSON."""
    graph, program = _Graph(), program_of(model)
    is_classifier = program.classes is not None
    x = graph.input(
        "X", np.dtype(np.float32) if is_classifier else program.dtype, program.n_columns
    )
    if is_classifier and program.dtype != np.float32:
        x = graph.node("Cast", x, to=graph.element_type(program.dtype))
    x = graph.node("Transpose", x)
    values = graph.stacked([_evaluate(graph, circuit, x) for circuit in program.circuits])
    _add_outputs(graph, program, values)
    names = {"columns": list(column_names)}
    if program.classes is not None:
        names["classes"] = program.classes.tolist()
    return graph.serialised({key: json.dumps(value, default=str) for key, value in names.items()})


class _Graph:
    """An ONNX graph being built. Its tensors are known by name."""

    def __init__(self) -> None:
        self._onnx = import_extra("onnx", "onnx")
        self._helper = self._onnx.helper
        self._graph = self._helper.make_graph([], "vanishing", [], [])

    def element_type(self, dtype: Any) -> int:
        return self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def input(self, name: str, dtype: Any, width: int) -> str:
        self._graph.input.append(self._description(name, dtype, width))
        return name

    def output(self, name: str, tensor: str, dtype: Any, *width: int) -> None:
        self._graph.node.append(self._helper.make_node("Identity", [tensor], [name]))
        self._graph.output.append(self._description(name, dtype, *width))

    def node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """The result of an operator on tensors and on constant arrays."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"{operator.lower()}{len(self._graph.node)}"
        self._graph.node.append(self._helper.make_node(operator, names, [result], **attributes))
        return result

    def stacked(self, tensors: list[str]) -> str:
        return tensors[0] if len(tensors) == 1 else self.node("Concat", *tensors, axis=0)

    def picked(self, tensor: str, length: int, rows: Indices) -> str:
        if np.array_equal(rows, np.arange(length)):
            return tensor
        return self.node("Gather", tensor, rows.astype(np.int64), axis=0)

    def serialised(self, metadata: dict[str, str]) -> bytes:
        model = self._helper.make_model(
            self._graph,
            opset_imports=[self._helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="vanishing",
        )
        self._helper.set_model_props(model, metadata)
        return model.SerializeToString()

    def _constant(self, array: Array) -> str:
        name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def _description(self, name: str, dtype: Any, *width: int) -> Any:
        return self._helper.make_tensor_value_info(name, self.element_type(dtype), ["rows", *width])


def _routed(graph: _Graph, tree: Tree, x: str) -> str:
    """A graph cannot branch for each row, so every piece is computed, and one is picked."""
    tests, n_tests = _project(graph, tree.tests, x), tree.tests.size

    def test(node: int) -> str:
        return graph.picked(tests, n_tests, np.array([node]))

    def below(node: int) -> str:
        if node >= n_tests:
            return _evaluate(graph, tree.pieces[node - n_tests], x)
        is_above = graph.node("Greater", test(node), np.zeros((), tree.dtype))
        return graph.node("Where", is_above, below(2 * node + 2), below(2 * node + 1))

    # This adds 0, or NaN where the tests could not be made.
    return graph.node("Add", below(0), graph.node("Sub", test(0), test(0)))


def _evaluate(graph: _Graph, circuit: Circuit | Tree, x: str) -> str:
    """The circuit's outputs. Its tape is never put together: each step's part is its own tensor."""
    if isinstance(circuit, Tree):
        return _routed(graph, circuit, x)
    parts = [_project(graph, circuit.projection, x)]
    sizes = np.array([circuit.projection.size, *(step.size for step in circuit.steps)])
    part_of = np.repeat(np.arange(len(sizes)), sizes)

    def read(indices: Indices) -> str:
        used = np.unique(part_of[indices]) if len(indices) else np.array([0])
        at_hand = np.flatnonzero(np.isin(part_of, used))
        tensor = graph.stacked([parts[number] for number in used])
        return graph.picked(tensor, len(at_hand), np.searchsorted(at_hand, indices))

    for step in circuit.steps:
        match step:
            case Linear():
                parts.append(_linear(graph, step.weights, read(step.inputs), step.bias))
            case Products():
                parts.append(graph.node("Mul", read(step.left), read(step.right)))
            case Absolute():
                parts.append(graph.node("Abs", read(step.inputs)))
            case Minimum():
                # ReduceMin may pass over NaN, so the first input adds either 0 or that.
                least, first = (
                    graph.node("ReduceMin", read(step.inputs), axes=[0]),
                    read(step.inputs[:1]),
                )
                parts.append(graph.node("Add", least, graph.node("Sub", first, first)))
    return read(circuit.outputs)


def _project(graph: _Graph, projection: Projection, x: str) -> str:
    entry = Entry.of(projection)
    x = graph.picked(x, projection.n_columns, projection.columns)
    if entry.center is not None:
        x = graph.node("Sub", x, entry.center[:, None])
    if entry.bounds is not None:
        low, high = entry.bounds
        x = graph.node("Min", graph.node("Max", x, low[:, None]), high[:, None])
    return _linear(graph, projection.weights, x, entry.bias)


def _linear(graph: _Graph, weights: Floats, inputs: str, bias: Floats) -> str:
    return graph.node("Gemm", weights, inputs, bias.astype(weights.dtype)[:, None])


def _add_outputs(graph: _Graph, program: Program, values: str) -> None:
    dtype, width = program.dtype, program.n_outputs
    if program.offset is not None:
        score = graph.node("Squeeze", values, np.array([0], np.int64))
        is_inlier = graph.node("GreaterOrEqual", score, np.array(program.offset, dtype))
        graph.output("score", score, dtype)
        graph.output("is_outlier", graph.node("Not", is_inlier), bool)  # So NaN is an outlier.
        return
    values = graph.node("Transpose", values)
    if program.classes is None:
        graph.output("values", values, dtype, width)
        return
    graph.output("scores", values, dtype, width)
    graph.output("probabilities", graph.node("Softmax", values, axis=1), dtype, width)
    graph.output("class_index", graph.node("ArgMax", values, axis=1, keepdims=0), np.int64)
