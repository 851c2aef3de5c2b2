"""An ONNX graph of standard operators, and circuits in it.

Inside the graph each value is a row, as on a circuit's tape, so gathering values copies whole rows.
"""

from typing import Any

import numpy as np

from vanishing._errors import import_extra
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.fixed_point import FRACTION_BITS, LARGEST, split
from vanishing._model.steps import LEAST_LOGGED, Absolute, Linear, Logarithm, Minimum, Products
from vanishing._model.tree import Tree
from vanishing._typing import Array, Floats, Indices

#: Far from the newest, so that the runtimes found on devices accept it.
_OPSET, _IR_VERSION = 13, 7


class Graph:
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

    def node(
        self, operator: str, *inputs: str | Array, n_results: int = 1, **attributes: Any
    ) -> str:
        """The first result of an operator on tensors and on constant arrays."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = f"{operator.lower()}{len(self._graph.node)}"
        results = [result, *(f"{result}_{number}" for number in range(1, n_results))]
        self._graph.node.append(self._helper.make_node(operator, names, results, **attributes))
        return result

    def cast(self, tensor: str | Array, dtype: Any) -> str:
        return self.node("Cast", tensor, to=self.element_type(dtype))

    def stacked(self, tensors: list[str]) -> str:
        return tensors[0] if len(tensors) == 1 else self.node("Concat", *tensors, axis=0)

    def picked(self, tensor: str, length: int, rows: Indices) -> str:
        if np.array_equal(rows, np.arange(length)):
            return tensor
        return self.node("Gather", tensor, rows.astype(np.int64), axis=0)

    def clipped(self, tensor: str, low: Array, high: Array) -> str:
        return self.node("Min", self.node("Max", tensor, low), high)

    def fault(self, tensor: str) -> str:
        """For each column 0, or NaN if it holds a value that is not finite."""
        return self.node("ReduceSum", self.node("Sub", tensor, tensor), np.array([0], np.int64))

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


class FloatSteps:
    """Adds circuits to a graph. `x` has a row for each of their columns."""

    def __init__(self, graph: Graph, dtype: Any) -> None:
        self.graph, self.node, self.dtype = graph, graph.node, dtype

    def number(self, value: float | Array) -> Array:
        return np.array(value, self.dtype)

    def outputs(self, circuit: Circuit | Tree, x: str) -> str:
        """The tape is never put together: each step's part is its own tensor."""
        if isinstance(circuit, Tree):
            return self._continued(circuit, 0, self._routed(circuit, x), x)
        graph, parts = self.graph, [self._project(circuit.projection, x)]
        part_of = np.repeat(range(len(circuit.parts)), [part.size for part in circuit.parts])

        def read(indices: Indices) -> str:
            used = np.unique(part_of[indices]) if len(indices) else np.array([0])
            at_hand = np.flatnonzero(np.isin(part_of, used))
            tensor = graph.stacked([parts[number] for number in used])
            return graph.picked(tensor, len(at_hand), np.searchsorted(at_hand, indices))

        for step in circuit.steps:
            match step:
                case Linear():
                    parts.append(self._linear(step.weights, read(step.inputs), step.bias))
                case Products():
                    parts.append(self._product(read(step.left), read(step.right)))
                case Absolute():
                    parts.append(self._absolute(read(step.inputs)))
                case Logarithm():
                    parts.append(self._logarithm(read(step.inputs)))
                case Minimum():
                    # ReduceMin may pass over NaN, so the first input adds either 0 or that.
                    least = self.node("ReduceMin", read(step.inputs), axes=[0])
                    parts.append(self.node("Add", least, graph.fault(read(step.inputs[:1]))))
        return read(circuit.outputs)

    def _project(self, projection: Projection, x: str) -> str:
        graph, node = self.graph, self.node
        tables, bias = projection.rounded()
        entry = {role: values[:, None] for role, values in tables.items()}
        x = raw = graph.picked(x, projection.n_columns, projection.columns)
        if projection.logged is not None:
            x = node("Where", projection.logged[:, None], self._logarithm(x), x)
        if "center" in entry:
            x = node("Sub", x, entry["center"])
        if "low" in entry:  # Infinity is not clipped, but becomes NaN.
            x = node("Add", graph.clipped(x, entry["low"], entry["high"]), node("Sub", raw, raw))
        return self._linear(projection.weights, x, bias)

    def _routed(self, tree: Tree, x: str) -> str:
        """A graph cannot branch for each row, so all first pieces are computed, and one picked."""
        tests = "" if tree.tests is None else self._project(tree.tests, x)

        def below(place: int) -> str:
            if place >= tree.n_tests:
                return self.outputs(tree.pieces[place - tree.n_tests], x)
            test = self.graph.picked(tests, tree.n_tests, np.array([place]))
            is_above = self.node("Greater", test, self.number(0))
            return self.node("Where", is_above, below(2 * place + 2), below(2 * place + 1))

        return below(0)

    def _continued(self, tree: Tree, stage: int, scores: str, x: str) -> str:
        """The `scores` of a `stage`, with those of later stages for the rows that do not exit."""
        if stage == len(tree.margins):
            return scores
        node, by_row = self.node, self.node("Transpose", scores)
        top = node("TopK", by_row, np.array([2]), n_results=2)
        lead = node("Sub", *(node("Gather", top, np.array(rank), axis=1) for rank in (0, 1)))
        lead = node("Add", lead, node("Squeeze", self.graph.fault(scores), np.array([0])))
        goes_on = node("Less", lead, self.number(tree.margins[stage]))
        unsure = node("Transpose", node("NonZero", goes_on))
        x = node("Gather", x, node("Squeeze", unsure, np.array([1])), axis=1)
        later = self._continued(tree, stage + 1, self.outputs(tree.later_pieces[stage], x), x)
        return node("Transpose", node("ScatterND", by_row, unsure, node("Transpose", later)))

    def _linear(self, weights: Floats, inputs: str, bias: Floats) -> str:
        return self.node("Gemm", weights, inputs, self.number(bias[:, None]))

    def _product(self, left: str, right: str) -> str:
        return self.node("Mul", left, right)

    def _absolute(self, values: str) -> str:
        return self.node("Abs", values)

    def _logarithm(self, values: str) -> str:
        node, least = self.node, self.number(LEAST_LOGGED)
        return node("Log", node("Where", node("Less", values, least), least, values))


class IntegerSteps(FloatSteps):
    """As in `fixed_point`. Values are held in int32, for which runtimes have every operator."""

    def _linear(self, weights: Floats, inputs: str, bias: Floats) -> str:
        whole, shifts = split(weights)
        sums = self.node("MatMul", self.graph.cast(whole, np.int32), inputs)
        sums = self._shifted(sums, shifts[:, None])
        return self._saturated(self.node("Add", sums, self.number(bias[:, None])))

    def _product(self, left: str, right: str) -> str:
        return self._saturated(self._shifted(self.node("Mul", left, right), FRACTION_BITS))

    def _absolute(self, values: str) -> str:
        return self.node("Max", values, self.node("Sub", self.number(-1), values))

    def _shifted(self, values: str, shifts: Indices | int) -> str:
        """Div alone would round towards zero."""
        node, divisors = self.node, self.number(2**shifts)
        return node("Div", node("Sub", values, node("Mod", values, divisors)), divisors)

    def _saturated(self, values: str) -> str:
        return self.graph.clipped(values, self.number(-LARGEST - 1), self.number(LARGEST))
