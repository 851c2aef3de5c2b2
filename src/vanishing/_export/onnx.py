"""A model as an ONNX graph of standard operators.

Inside the graph each value is a row, as on a circuit's tape, so gathering values copies whole rows.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from vanishing._errors import import_extra
from vanishing._export.program import Entry, Program, program_of
from vanishing._model import fixed_point
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.classifier import Classifier
from vanishing._model.encoding import IS_GAP, NUMBER, Encoding
from vanishing._model.kinds import Model
from vanishing._model.quantizer import BEND, LOG_BIAS, LOG_BITS, TILT, Quantizer
from vanishing._model.steps import LEAST_LOGGED, Absolute, Linear, Logarithm, Minimum, Products
from vanishing._model.tree import Tree
from vanishing._typing import Array, Floats, Indices

#: Far from the newest, so that the runtimes found on devices accept it.
_OPSET, _IR_VERSION = 13, 7


def onnx_bytes(model: Model, column_names: Sequence[str]) -> bytes:
    """The serialised ONNX model. Names appear in its metadata alone, as JSON."""
    graph, program = _Graph(), program_of(model)
    classifier = program.classifier
    x = graph.input("X", program.dtype if classifier is None else np.float32, program.n_columns)
    x = graph.node("Transpose", x)
    if classifier is not None and classifier.quantizer is not None:
        values = _in_integers(graph, classifier, classifier.quantizer, x)
    else:
        if classifier is not None and program.dtype != np.float32:
            x = graph.cast(x, program.dtype)
        arithmetic = _Floats(graph, program.dtype)
        if classifier is not None and (encoding := classifier.encoding) is not None:
            read = graph.picked(x, encoding.n_columns, encoding.columns)
            x = _encoded(arithmetic, encoding, read, graph.node("IsNaN", read))
            x = graph.node("Add", x, _fault(graph, read, program.dtype, takes_gaps=True))
        values = graph.stacked([_evaluate(arithmetic, circuit, x) for circuit in program.circuits])
    _add_outputs(graph, program, values)
    names: dict[str, list[Any]] = {"columns": list(column_names)}
    if classifier is not None:
        names["classes"] = classifier.classes.tolist()
        if classifier.encoding is not None:
            names["categories"] = list(classifier.encoding.categories)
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


class _Floats:
    """The steps whose operators depend on the arithmetic."""

    def __init__(self, graph: _Graph, dtype: Any) -> None:
        self.graph, self.dtype = graph, dtype

    def linear(self, weights: Floats, inputs: str, bias: Floats) -> str:
        return self.graph.node("Gemm", weights, inputs, bias.astype(weights.dtype)[:, None])

    def product(self, left: str, right: str) -> str:
        return self.graph.node("Mul", left, right)

    def absolute(self, values: str) -> str:
        return self.graph.node("Abs", values)


class _Integers(_Floats):
    """As in `fixed_point`. Values are held in int32, for which runtimes have every operator."""

    def linear(self, weights: Floats, inputs: str, bias: Floats) -> str:
        graph, (whole, shifts) = self.graph, fixed_point.split(weights)
        sums = graph.node("MatMul", graph.cast(whole, np.int32), inputs)
        sums = self._shifted(sums, shifts[:, None])
        return self._saturated(graph.node("Add", sums, bias.astype(np.int32)[:, None]))

    def product(self, left: str, right: str) -> str:
        product = super().product(left, right)
        return self._saturated(self._shifted(product, np.array(fixed_point.FRACTION_BITS)))

    def absolute(self, values: str) -> str:
        return self.graph.node(
            "Max", values, self.graph.node("Sub", np.array(-1, np.int32), values)
        )

    def _shifted(self, values: str, shifts: Indices) -> str:
        """Div alone would round towards zero."""
        node, divisors = self.graph.node, np.array(2**shifts, np.int32)
        return node("Div", node("Sub", values, node("Mod", values, divisors)), divisors)

    def _saturated(self, values: str) -> str:
        largest = np.array([-fixed_point.LARGEST - 1, fixed_point.LARGEST], np.int32)
        return self.graph.node("Min", self.graph.node("Max", values, largest[:1]), largest[1:])


def _in_integers(graph: _Graph, model: Classifier, quantizer: Quantizer, x: str) -> str:
    """The outputs of an int8 model, in float32, which holds them exactly and has a NaN."""
    node, columns = graph.node, quantizer.columns

    def by_column(values: Array, dtype: Any) -> Array:
        table = np.zeros((quantizer.n_columns, 1), dtype)
        table[columns, 0] = values
        return table

    read = graph.picked(x, quantizer.n_columns, columns)
    fault = _fault(graph, read, np.float32, takes_gaps=model.encoding is not None)
    zero, far = np.zeros((), np.float32), np.array(2**30, np.float32)
    scaled = x
    if quantizer.logged.any():
        scaled = node("Where", by_column(quantizer.logged, bool), _binary_logarithm(graph, x), x)
    scaled = node("Mul", scaled, by_column(2.0**quantizer.exponents, np.float32))
    scaled = node("Clip", node("Where", node("IsNaN", scaled), zero, scaled), np.array(-far), far)
    whole = node("Sub", graph.cast(scaled, np.int32), by_column(quantizer.offsets, np.int32))
    whole = node("Max", whole, by_column(quantizer.low, np.int32))
    whole = node("Min", whole, by_column(quantizer.high, np.int32))
    arithmetic = _Integers(graph, np.int32)
    if (encoding := model.encoding) is not None:
        whole, read = (graph.picked(each, model.n_columns, encoding.columns) for each in (whole, x))
        whole = _encoded(arithmetic, encoding, whole, node("IsNaN", read))
    outputs = _evaluate(arithmetic, model.whole, whole)
    return node("Add", graph.cast(outputs, np.float32), fault)


def _binary_logarithm(graph: _Graph, x: str) -> str:
    """`quantizer.binary_logarithm`. No operator gives a float's bits, so they are worked out."""
    node, limits, one = graph.node, np.finfo(np.float32), np.array(2**LOG_BITS, np.int32)
    least = np.array(limits.tiny)
    x = node("Min", node("Where", node("Greater", x, least), x, least), np.array(limits.max))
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


def _logarithm(graph: _Graph, values: str, dtype: Any) -> str:
    least = np.array(LEAST_LOGGED, dtype)
    return graph.node("Log", graph.node("Where", graph.node("Less", values, least), least, values))


def _fault(graph: _Graph, read: str, dtype: Any, *, takes_gaps: bool) -> str:
    """For each row zero, or NaN if the columns that are `read` make it invalid."""
    if takes_gaps:
        read = graph.node("Where", graph.node("IsNaN", read), np.zeros((), dtype), read)
    return graph.node("ReduceSum", graph.node("Sub", read, read), np.array([0], np.int64))


def _encoded(arithmetic: _Floats, encoding: Encoding, read: str, gaps: str) -> str:
    """The features, from the column that each one reads and from where that has a gap."""
    node, dtype, matches = arithmetic.graph.node, arithmetic.dtype, encoding.matches[:, None]
    values, zero = encoding.values[:, None].astype(dtype), np.zeros((), dtype)
    is_met = node("And", node("Equal", read, matches.astype(dtype)), matches < IS_GAP)
    filled = node("Where", matches == NUMBER, read, node("Where", is_met, values, zero))
    return node("Where", gaps, np.where(matches >= IS_GAP, values, zero), filled)


def _routed(arithmetic: _Floats, tree: Tree, x: str) -> str:
    """A graph cannot branch for each row, so every first piece is computed, and one is picked."""
    if tree.tests is None:
        return _evaluate(arithmetic, tree.pieces[0], x)
    graph, tests = arithmetic.graph, _project(arithmetic, tree.tests, x)

    def test(node: int) -> str:
        return graph.picked(tests, tree.n_tests, np.array([node]))

    def below(node: int) -> str:
        if node >= tree.n_tests:
            return _evaluate(arithmetic, tree.pieces[node - tree.n_tests], x)
        is_above = graph.node("Greater", test(node), np.zeros((), arithmetic.dtype))
        return graph.node("Where", is_above, below(2 * node + 2), below(2 * node + 1))

    # This adds 0, or NaN where the tests could not be made.
    return graph.node("Add", below(0), graph.node("Sub", test(0), test(0)))


def _continued(arithmetic: _Floats, tree: Tree, stage: int, scores: str, x: str) -> str:
    """The `scores` of a `stage`, with those of later stages for the rows that do not exit."""
    if stage == len(tree.margins):
        return scores
    node = arithmetic.graph.node
    by_row = node("Transpose", scores)
    top = node("TopK", by_row, np.array([2]), n_results=2)
    lead = node("Sub", *(node("Gather", top, np.array(rank), axis=1) for rank in (0, 1)))
    fault = node("ReduceSum", node("Sub", scores, scores), np.array([0]), keepdims=0)
    margin = np.array(tree.margins[stage], arithmetic.dtype)
    unsure = node("Transpose", node("NonZero", node("Less", node("Add", lead, fault), margin)))
    x = node("Gather", x, node("Squeeze", unsure, np.array([1])), axis=1)
    later = _evaluate(arithmetic, tree.later_pieces[stage], x)
    later = node("Transpose", _continued(arithmetic, tree, stage + 1, later, x))
    return node("Transpose", node("ScatterND", by_row, unsure, later))


def _evaluate(arithmetic: _Floats, circuit: Circuit | Tree, x: str) -> str:
    """The circuit's outputs. Its tape is never put together: each step's part is its own tensor."""
    if isinstance(circuit, Tree):
        return _continued(arithmetic, circuit, 0, _routed(arithmetic, circuit, x), x)
    graph, parts = arithmetic.graph, [_project(arithmetic, circuit.projection, x)]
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
                parts.append(arithmetic.linear(step.weights, read(step.inputs), step.bias))
            case Products():
                parts.append(arithmetic.product(read(step.left), read(step.right)))
            case Absolute():
                parts.append(arithmetic.absolute(read(step.inputs)))
            case Logarithm():
                parts.append(_logarithm(graph, read(step.inputs), circuit.dtype))
            case Minimum():
                # ReduceMin may pass over NaN, so the first input adds either 0 or that.
                least, first = (
                    graph.node("ReduceMin", read(step.inputs), axes=[0]),
                    read(step.inputs[:1]),
                )
                parts.append(graph.node("Add", least, graph.node("Sub", first, first)))
    return read(circuit.outputs)


def _project(arithmetic: _Floats, projection: Projection, x: str) -> str:
    graph, entry = arithmetic.graph, Entry.of(projection)
    x = graph.picked(x, projection.n_columns, projection.columns)
    if projection.logged is not None:
        logarithms = graph.node(
            "Add", _logarithm(graph, x, arithmetic.dtype), graph.node("Sub", x, x)
        )
        x = graph.node("Where", projection.logged[:, None], logarithms, x)
    if entry.center is not None:
        x = graph.node("Sub", x, entry.center[:, None])
    if entry.bounds is not None:
        low, high = entry.bounds
        clipped = graph.node("Min", graph.node("Max", x, low[:, None]), high[:, None])
        x = graph.node("Add", clipped, graph.node("Sub", x, x))  # Infinity becomes NaN.
    return arithmetic.linear(projection.weights, x, entry.bias)


def _add_outputs(graph: _Graph, program: Program, values: str) -> None:
    dtype, width = program.dtype, program.n_outputs
    values = graph.node("Transpose", values)
    if program.classifier is None:
        graph.output("values", values, dtype, width)
        return
    _add_classes(graph, program.classifier, values)


def _add_classes(graph: _Graph, model: Classifier, values: str) -> None:
    node, width, across = graph.node, len(model.classes), np.array([1], np.int64)
    dtype = model.circuit.dtype if model.quantizer is None else np.dtype(np.float32)
    scores = values if model.novelty is None else node("Gather", values, np.arange(width), axis=1)
    fault = node("ReduceSum", node("Sub", scores, scores), across)
    if model.quantizer is not None:
        scores = node("Mul", scores, np.array(model.unit, dtype))
    scores = node("Add", scores, fault)  # If any score is not finite, all become NaN.
    best = node("ArgMax", scores, axis=1)
    index = node("Where", node("IsNaN", fault), np.array(-1, np.int64), best)
    graph.output("scores", scores, dtype, width)
    graph.output("probabilities", node("Softmax", scores, axis=1), dtype, width)
    graph.output("class_index", node("Squeeze", index, across), np.int64)
    if model.novelty is not None:
        own = node("GatherElements", values, node("Add", best, np.array(width, np.int64)), axis=1)
        is_known = node("LessOrEqual", node("Add", own, fault), np.array(model.threshold, dtype))
        graph.output("is_unknown", node("Squeeze", node("Not", is_known), across), bool)
