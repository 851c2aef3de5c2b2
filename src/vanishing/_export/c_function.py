"""A circuit, or a tree of them, as a C function from `x` to `out`, with its constant tables."""

import textwrap
from collections.abc import Iterable

from vanishing._export import c_templates as templates
from vanishing._export.program import Entry
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.steps import Absolute, Linear, Minimum, Products, Step
from vanishing._model.storage import SparseRows, as_selector, index_table
from vanishing._model.tree import Tree
from vanishing._typing import Array, Floats, Indices


def function_of(name: str, real: str, circuit: Circuit | Tree) -> "Function":
    if isinstance(circuit, Tree):
        return _TreeFunction(name, real, circuit)
    return _CircuitFunction(name, real, circuit)


class Function:
    """Its values are the local array `v`, and `in` lines up the inputs of one linear step."""

    def __init__(self, name: str, real: str, size: int) -> None:
        self.name, self._real, self._size = name, real, size
        #: The definitions of the general functions that it calls.
        self.helpers: set[str] = set()
        self._definitions: list[str] = []
        self._body: list[str] = []
        self._step = 0  # Numbers the tables.
        self._n_gathered = 1

    @property
    def n_values(self) -> int:
        """How many values it keeps on the stack."""
        return self._size + self._n_gathered

    def source(self) -> str:
        real = self._real
        lines = [f"{real} v[{self._size}], in[{self._n_gathered}];", "size_t i;", ""]
        body = textwrap.indent("\n".join([*lines, *self._body]), "    ")
        function = f"static void {self.name}(const {real} *x, {real} *out)\n{{\n{body}\n}}"
        return "\n\n".join([*self._definitions, function])

    def _enter(self, projection: Projection) -> Floats:
        """Put the centred and clipped columns into `in`, and return the bias that suits them."""
        entry = Entry.of(projection)
        if not len(projection.columns):
            self._body += ["(void)x;", "in[0] = 0;"]
            return entry.bias
        value = f"x[{self._index('columns', projection.columns)}]"
        if entry.center is not None:
            value += f" - {self._table('center', entry.center)}[i]"
        if entry.bounds is not None:
            low, high = map(self._table, ("low", "high"), entry.bounds)
            value = f"clip({value}, {low}[i], {high}[i])"
            self.helpers.add(templates.CLIP.substitute(real=self._real))
        self._gather(len(projection.columns), value)
        return entry.bias

    def _gather(self, count: int, value: str) -> None:
        self._n_gathered = max(self._n_gathered, count)
        self._loop(count, f"in[i] = {value};")

    def _loop(self, count: int, statement: str) -> None:
        self._body += [f"for (i = 0; i < {count}; i++)", f"    {statement}"]

    def _index(self, role: str, indices: Indices) -> str:
        """An expression for ``indices[i]``, which needs no table if they are consecutive."""
        if isinstance(run := as_selector(indices), slice):
            return offset("i", run.start)
        return f"{self._table(role, index_table(indices))}[i]"

    def _table(self, role: str, values: Array) -> str:
        if not values.size:  # C has no empty arrays.
            return "NULL"
        name = f"{self.name}_{role}{self._step}"
        kind = self._real if values.dtype.kind == "f" else f"{values.dtype.name}_t"
        suffix = "f" if kind == "float" else ""
        literals = [f"{value!s}{suffix}," for value in values.flat]
        per_line = 96 // (max(map(len, literals)) + 1)
        lines = (" ".join(literals[i : i + per_line]) for i in range(0, values.size, per_line))
        self._definitions.append(array(f"static const {kind} {name}[{values.size}]", lines))
        return name


class _CircuitFunction(Function):
    def __init__(self, name: str, real: str, circuit: Circuit) -> None:
        super().__init__(name, real, circuit.size)
        first = circuit.projection
        bias = self._enter(first)
        if first.size:
            self._linear(0, "in", first.weights, bias, first.sparse)
        else:
            self._body.append("(void)in;")
        for step, place in circuit.placed_steps():
            self._step += 1
            self._apply(step, place.start)
        self._loop(circuit.n_outputs, f"out[i] = v[{self._index('outputs', circuit.outputs)}];")

    def _apply(self, step: Step, start: int) -> None:
        target = f"v[{offset('i', start)}]"
        match step:
            case Products():
                left, right = self._index("left", step.left), self._index("right", step.right)
                self._loop(step.size, f"{target} = v[{left}] * v[{right}];")
            case Absolute():
                absolute = "fabsf" if self._real == "float" else "fabs"
                index = self._index("inputs", step.inputs)
                self._loop(step.size, f"{target} = {absolute}(v[{index}]);")
            case Minimum():
                value, least = f"v[{self._index('inputs', step.inputs)}]", f"v[{start}]"
                self._body.append(f"{least} = v[{step.inputs[0]}];")
                self._loop(len(step.inputs), f"{least} = {value} < {least} ? {value} : {least};")
            case Linear() if isinstance(run := as_selector(step.inputs), slice):
                self._linear(start, offset("v", run.start), step.weights, step.bias, step.sparse)
            case Linear():
                if len(step.inputs):
                    self._gather(len(step.inputs), f"v[{self._index('inputs', step.inputs)}]")
                self._linear(start, "in", step.weights, step.bias, step.sparse)

    def _linear(self, start: int, inputs: str, weights: Floats, bias: Floats, sparse: bool) -> None:
        n_outputs, n_inputs = weights.shape
        if sparse:
            rows = SparseRows.of(weights)
            bits = 8 * rows.places.itemsize
            function, helper = (
                f"sparse{bits}",
                templates.SPARSE.substitute(real=self._real, bits=bits),
            )
            tables = [*map(self._table, ("counts", "places", "weights"), rows)]
        else:
            function, helper = "linear", templates.LINEAR.substitute(real=self._real)
            tables = [str(n_inputs), self._table("weights", weights.T)]
        tables.append(self._table("bias", bias.astype(weights.dtype)))
        self.helpers.add(helper)
        self._body.append(
            f"{function}({offset('v', start)}, {n_outputs}, {inputs}, {', '.join(tables)});"
        )


class _TreeFunction(Function):
    def __init__(self, name: str, real: str, tree: Tree) -> None:
        super().__init__(name, real, 1)
        self._pieces = [
            _CircuitFunction(f"{name}_piece{number}", real, piece)
            for number, piece in enumerate(tree.pieces, start=1)
        ]
        self._definitions += [piece.source() for piece in self._pieces]
        self.helpers.update(*(piece.helpers for piece in self._pieces))
        bias = self._enter(tree.tests)
        n_tests, n_inputs = tree.tests.weights.shape
        cases = (
            f"case {n_tests + number}: {piece.name}(x, out); break;"
            for number, piece in enumerate(self._pieces)
        )
        walk = templates.WALK.substitute(
            n_tests=n_tests,
            n_inputs=n_inputs,
            n_outputs=tree.n_outputs,
            weights=self._table("weights", tree.tests.weights),
            bias=self._table("bias", bias),
            cases="\n".join(cases),
        )
        self._body.append(walk.strip())

    @property
    def n_values(self) -> int:
        return super().n_values + max(piece.n_values for piece in self._pieces)


def offset(base: str, count: int) -> str:
    return f"{base} + {count}" if count else base


def array(declaration: str, lines: Iterable[str]) -> str:
    return declaration + " = {\n" + "".join(f"    {line}\n" for line in lines) + "};"
