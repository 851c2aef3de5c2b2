"""A circuit, or a tree of them, as a C function from `x` to `out`, with its constant tables."""

import textwrap
from collections.abc import Iterable

import numpy as np

from vanishing._export import c_templates as templates
from vanishing._export.program import Entry
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.fusion import Activation, fused_steps
from vanishing._model.steps import (
    LEAST_LOGGED,
    Absolute,
    Linear,
    Logarithm,
    Minimum,
    Products,
    Step,
)
from vanishing._model.storage import SparseRows, as_selector, index_table
from vanishing._model.tree import Tree
from vanishing._typing import Array, Indices

_UNUSED = "(void)x, (void)v, (void)in, (void)&i; /* Not every circuit needs them all. */"
_C_TYPES = {"float32": "float", "float64": "double"}


class Tables:
    """The constant tables of one function. On AVR they stay in flash, and need a special read."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.definitions: list[str] = []

    def add(self, role: str, values: Array, attribute: str = "") -> str:
        """Define a table, and return its name."""
        if not values.size:  # C has no empty arrays.
            return "NULL"
        name, kind = f"{self._prefix}_{role}{len(self.definitions)}", c_type(values)
        suffix = "f" if kind == "float" else ""
        literals = [f"{value!s}{suffix}," for value in values.flat]
        per_line = 96 // (max(map(len, literals)) + 1)
        lines = (" ".join(literals[i : i + per_line]) for i in range(0, values.size, per_line))
        declaration = f"static const {kind} {name}[{values.size}] VANISHING_FLASH{attribute}"
        self.definitions.append(array(declaration, lines))
        return name

    def element(self, role: str, values: Array) -> str:
        """An expression for ``values[i]``."""
        return f"VANISHING_READ({c_type(values)}, {self.add(role, values)}[i])"

    def index(self, role: str, indices: Indices) -> str:
        """An expression for ``indices[i]``, which needs no table if they are consecutive."""
        if isinstance(run := as_selector(indices), slice):
            return offset("i", run.start)
        return self.element(role, index_table(indices))


class Function:
    """Its values are the local array `v`, and `in` lines up the inputs of one linear step."""

    def __init__(self, name: str, real: str, circuit: Circuit | Tree) -> None:
        self.name, self.real, self.tables = name, real, Tables(name)
        #: The definitions of the general functions that it calls.
        self.helpers: set[str] = set()
        #: An expression for the i-th column that it reads.
        self.column = ""
        self._pieces: list[Function] = []
        self._body: list[str] = []
        self._size = self._n_gathered = 1
        self._n_below = 0
        if isinstance(circuit, Tree):
            self._walk(circuit)
        else:
            self._compute(circuit)

    @property
    def n_values(self) -> int:
        """How many values it keeps on the stack."""
        return self._size + self._n_gathered + self._n_below

    def source(self) -> str:
        real = self.real
        lines = [f"{real} v[{self._size}], in[{self._n_gathered}];", "size_t i;", "", _UNUSED]
        body = textwrap.indent("\n".join([*lines, *self._body]), "    ")
        function = f"static void {self.name}(const {real} *x, {real} *out)\n{{\n{body}\n}}"
        pieces = (piece.source() for piece in self._pieces)
        return "\n\n".join([*pieces, *self.tables.definitions, function])

    def _compute(self, circuit: Circuit) -> None:
        placed = list(circuit.placed_steps())
        last, place = placed[-1] if placed else (None, slice(0))
        is_direct = isinstance(last, Linear) and np.array_equal(circuit.outputs, np.r_[place])
        self._size = max(place.start if is_direct else circuit.size, 1)
        for step, activation, start in fused_steps(circuit):
            targets = "out" if is_direct and step is last else offset("v", start)
            if isinstance(step, Projection):
                first, inputs = self._enter(step)
                if first.size:
                    self._linear(targets, inputs, first, activation)
            elif isinstance(step, Linear):
                self._linear(targets, self._lined_up(step.inputs), step, activation)
            else:
                self._apply(step, start)
        if not is_direct:
            self._loop(circuit.n_outputs, f"out[i] = {self._value('outputs', circuit.outputs)};")

    def _walk(self, tree: Tree) -> None:
        for number, piece in enumerate(tree.pieces, start=1):
            self._pieces.append(type(self)(f"{self.name}_piece{number}", self.real, piece))
            self.helpers |= self._pieces[-1].helpers
        sizes = [piece.n_values for piece in self._pieces]
        # A compiler that inlines the stages may give each its own part of the stack.
        self._n_below = max(sizes[: tree.n_tests + 1]) + sum(sizes[tree.n_tests + 1 :])
        calls = [f"{piece.name}(x, out);" for piece in self._pieces]
        firsts, later = calls[: tree.n_tests + 1], calls[tree.n_tests + 1 :]
        self._body += firsts if tree.tests is None else [self._routed(tree.tests, firsts, tree)]
        for margin, call in zip(tree.margins, later, strict=True):
            self._body += [f"if (!({self._is_unsure(tree.n_outputs, margin)}))\n    return;", call]

    def _routed(self, projection: Projection, calls: list[str], tree: Tree) -> str:
        tests, inputs = self._enter(projection)
        cases = (f"case {tests.size + number}: {call} break;" for number, call in enumerate(calls))
        test, node = self._test(tests, inputs)
        facts = {"n_tests": tests.size, "n_outputs": tree.n_outputs, "cases": "\n".join(cases)}
        return templates.WALK.substitute(facts, test=test, node=node).strip()

    def _is_unsure(self, n_outputs: int, margin: float) -> str:
        """An expression for whether the lead in `out` is below `margin`."""
        self.helpers.add(templates.LEAD.substitute(real=self.real))
        return f"vanishing_lead(out, {n_outputs}) < ({self.real}){margin!r}"

    def _test(self, tests: Linear, inputs: str) -> tuple[str, str]:
        """The statements that put the test of `node` into ``v[0]``, and the node to go on with."""
        test = templates.TEST.substitute(
            real=self.real,
            inputs=inputs,
            n_inputs=len(tests.inputs),
            weights=self.tables.add("weights", tests.weights),
            bias=self.tables.add("bias", tests.bias),
        )
        return test.strip(), "isfinite(v[0]) ? node : 0"

    def _enter(self, projection: Projection) -> tuple[Linear, str]:
        """Line up the centred and clipped columns. Returns the step on them, and where they are."""
        entry = Entry.of(projection)
        step = Linear(projection.columns, projection.weights, entry.bias, projection.sparse)
        if not len(projection.columns):
            return step, "x"
        self.column = self.tables.index("columns", projection.columns)
        is_raw = entry.center is None and entry.bounds is None
        if is_raw and isinstance(run := as_selector(projection.columns), slice):
            return step, offset("x", run.start)
        value = f"x[{self.column}]"
        if projection.logged is not None and projection.n_logged:
            flags = projection.logged.astype(np.uint8)
            value = self._logarithm(
                value, "1" if flags.all() else self.tables.element("logged", flags)
            )
        if entry.center is not None:
            value += f" - {self.tables.element('center', entry.center)}"
        if entry.bounds is not None:
            low, high = map(self.tables.element, ("low", "high"), entry.bounds)
            value = f"vanishing_clip({value},\n        {low},\n        {high})"
            self.helpers.add(templates.CLIP.substitute(real=self.real))
        self._gather(len(projection.columns), value)
        return step, "in"

    def _lined_up(self, inputs: Indices) -> str:
        """Where those values are, side by side."""
        if isinstance(run := as_selector(inputs), slice):
            return offset("v", run.start)
        if not len(inputs):
            return "x"
        self._gather(len(inputs), self._value("inputs", inputs))
        return "in"

    def _apply(self, step: Step, start: int) -> None:
        target = f"v[{offset('i', start)}]"
        match step:
            case Products():
                left, right = self._value("left", step.left), self._value("right", step.right)
                self._loop(step.size, f"{target} = {self._product(left, right)};")
            case Absolute():
                value = self._absolute(self._value("inputs", step.inputs))
                self._loop(step.size, f"{target} = {value};")
            case Logarithm():
                value = self._logarithm(self._value("inputs", step.inputs))
                self._loop(step.size, f"{target} = {value};")
            case Minimum():
                value, least = self._value("inputs", step.inputs), f"v[{start}]"
                self._body.append(f"{least} = v[{step.inputs[0]}];")
                self._loop(len(step.inputs), f"{least} = {value} < {least} ? {value} : {least};")

    def _product(self, left: str, right: str) -> str:
        return f"{left} * {right}"

    def _absolute(self, value: str) -> str:
        return f"{'fabsf' if self.real == 'float' else 'fabs'}({value})"

    def _logarithm(self, value: str, is_logged: str = "1") -> str:
        suffix = "f" if self.real == "float" else ""
        self.helpers.add(
            templates.LOGARITHM.substitute(real=self.real, f=suffix, least=LEAST_LOGGED)
        )
        return f"vanishing_log({value}, {is_logged})"

    def _linear(self, targets: str, inputs: str, step: Linear, activation: Activation) -> None:
        if step.sparse:
            rows = SparseRows.of(step.weights)
            bits = 8 * rows.places.itemsize
            function = f"vanishing_sparse{bits}"
            self.helpers.add(templates.SPARSE.substitute(real=self.real, bits=bits))
            tables = [*map(self.tables.add, ("counts", "places", "weights"), rows)]
        else:
            function = "vanishing_linear"
            self.helpers.add(templates.LINEAR.substitute(real=self.real))
            tables = [str(len(step.inputs)), self.tables.add("weights", step.weights.T)]
        tables.append(self.tables.add("bias", step.bias.astype(step.weights.dtype)))
        self._body.append(f"{function}({targets}, {step.size}, {inputs}, {', '.join(tables)});")
        if activation:
            value, is_square = f"({targets})[i]", activation is Activation.SQUARE
            result = self._product(value, value) if is_square else self._absolute(value)
            self._loop(step.size, f"{value} = {result};")

    def _value(self, role: str, indices: Indices) -> str:
        return f"v[{self.tables.index(role, indices)}]"

    def _gather(self, count: int, value: str) -> None:
        self._n_gathered = max(self._n_gathered, count)
        self._loop(count, f"in[i] = {value};")

    def _loop(self, count: int, statement: str) -> None:
        self._body += [f"for (i = 0; i < {count}; i++)", f"    {statement}"]


def c_type(values: Array) -> str:
    return _C_TYPES.get(values.dtype.name, f"{values.dtype.name}_t")


def offset(base: str, count: int) -> str:
    return f"{base} + {count}" if count else base


def array(declaration: str, lines: Iterable[str]) -> str:
    return declaration + " = {\n" + "".join(f"    {line}\n" for line in lines) + "};"
