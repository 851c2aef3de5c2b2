"""A model as one C99 file: constant tables, a few loops, no allocation and no state."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from vanishing._export import c_templates as templates
from vanishing._export.program import Entry, Program, n_ops, program_of
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.kinds import Model
from vanishing._model.steps import Absolute, Linear, Products, Step, as_selector
from vanishing._typing import Array, Floats, Indices

_SAFE_IN_STRINGS = frozenset(range(0x20, 0x7F)) - frozenset(b'"\\?')


def c_source(model: Model, column_names: Sequence[str]) -> str:
    """The C source of a fitted model. Names appear in string literals alone."""
    program = program_of(model)
    real = "float" if program.dtype == np.float32 else "double"
    functions = [_Function(f"circuit{i + 1}", real, c) for i, c in enumerate(program.circuits)]
    starts = np.cumsum([0, *(len(circuit.outputs) for circuit in program.circuits)])
    facts = {
        "real": real,
        "n_columns": program.n_columns,
        "n_outputs": program.n_outputs,
        "n_ops": n_ops(model),
        "table_bytes": sum(function.table_bytes for function in functions),
        "stack_bytes": max(function.n_values for function in functions) * program.dtype.itemsize,
        "calls": "\n    ".join(
            f"{function.name}(x, {_offset('out', start)});"
            for function, start in zip(functions, starts, strict=False)
        ),
    }
    declarations, definitions = _interface(program, facts)
    names = [_strings("vanishing_columns", column_names)]
    if program.classes is not None:
        names.append(_strings("vanishing_classes", map(str, program.classes)))
    helpers = [templates.LINEAR]
    if any(circuit.projection.limit is not None for circuit in program.circuits):
        helpers.append(templates.CLIP)
    parts = [
        templates.HEAD.substitute(facts),
        declarations,
        *names,
        *(helper.substitute(facts) for helper in helpers),
        *(function.source() for function in functions),
        definitions,
    ]
    return "\n\n".join(part.strip() for part in parts) + "\n"


def _interface(program: Program, facts: dict[str, Any]) -> tuple[str, str]:
    if program.classes is not None:
        pair = templates.CLASSIFIER
        facts = {**facts, "scoring": templates.SCORING[facts["real"]]}
    elif program.offset is not None:
        pair = templates.DETECTOR
        facts = {**facts, "offset": repr(program.offset)}
    else:
        pair = templates.TRANSFORMER
    return pair[0].substitute(facts), pair[1].substitute(facts)


class _Function:
    """One circuit as a C function from `x` to `out`. Its tape is the local array `v`."""

    def __init__(self, name: str, real: str, circuit: Circuit) -> None:
        self.name, self._real, self._circuit = name, real, circuit
        self.table_bytes = 0
        self._tables: list[str] = []
        self._body: list[str] = []
        self._step = 0  # Numbers the tables.
        self._n_gathered = 1  # The length of `in`, which lines up the inputs of one linear step.
        self._project(circuit.projection)
        for step, place in circuit.placed_steps():
            self._step += 1
            self._apply(step, place.start)
        self._loop(len(circuit.outputs), f"out[i] = v[{self._index('outputs', circuit.outputs)}];")

    @property
    def n_values(self) -> int:
        return self._circuit.size + self._n_gathered

    def source(self) -> str:
        real = self._real
        lines = [f"{real} v[{self._circuit.size}], in[{self._n_gathered}];", "size_t i;", ""]
        body = textwrap.indent("\n".join([*lines, *self._body]), "    ")
        function = f"static void {self.name}(const {real} *x, {real} *out)\n{{\n{body}\n}}"
        return "\n\n".join([*self._tables, function])

    def _project(self, projection: Projection) -> None:
        entry = Entry.of(projection)
        if len(projection.columns):
            value = f"x[{self._index('columns', projection.columns)}]"
            if entry.center is not None:
                value += f" - {self._table('center', entry.center)}[i]"
            if entry.bounds is not None:
                low, high = map(self._table, ("low", "high"), entry.bounds)
                value = f"clip({value}, {low}[i], {high}[i])"
            self._gather(len(projection.columns), value)
        else:
            self._body += ["(void)x;", "in[0] = 0;"]
        if projection.size:
            self._linear(0, "in", projection.weights, entry.bias)

    def _apply(self, step: Step, start: int) -> None:
        target = f"v[{_offset('i', start)}]"
        match step:
            case Products():
                left, right = self._index("left", step.left), self._index("right", step.right)
                self._loop(step.size, f"{target} = v[{left}] * v[{right}];")
            case Absolute():
                absolute = "fabsf" if self._real == "float" else "fabs"
                index = self._index("inputs", step.inputs)
                self._loop(step.size, f"{target} = {absolute}(v[{index}]);")
            case Linear() if isinstance(run := as_selector(step.inputs), slice):
                self._linear(start, _offset("v", run.start), step.weights, step.bias)
            case Linear():
                if len(step.inputs):
                    self._gather(len(step.inputs), f"v[{self._index('inputs', step.inputs)}]")
                self._linear(start, "in", step.weights, step.bias)

    def _gather(self, count: int, value: str) -> None:
        self._n_gathered = max(self._n_gathered, count)
        self._loop(count, f"in[i] = {value};")

    def _linear(self, start: int, inputs: str, weights: Floats, bias: Floats) -> None:
        n_outputs, n_inputs = weights.shape
        biases = self._table("bias", bias.astype(weights.dtype))
        table = self._table("weights", weights.T) if n_inputs else biases  # C has no empty arrays.
        out = _offset("v", start)
        self._body.append(f"linear({out}, {n_outputs}, {inputs}, {n_inputs}, {table}, {biases});")

    def _loop(self, count: int, statement: str) -> None:
        self._body += [f"for (i = 0; i < {count}; i++)", f"    {statement}"]

    def _index(self, role: str, indices: Indices) -> str:
        """An expression for ``indices[i]``, which needs no table if they are consecutive."""
        if isinstance(run := as_selector(indices), slice):
            return _offset("i", run.start)
        return f"{self._table(role, indices.astype(np.min_scalar_type(indices.max())))}[i]"

    def _table(self, role: str, values: Array) -> str:
        name = f"{self.name}_{role}{self._step}"
        kind = self._real if values.dtype.kind == "f" else f"{values.dtype.name}_t"
        suffix = "f" if kind == "float" else ""
        literals = [f"{value!s}{suffix}," for value in values.flat]
        per_line = 96 // (max(map(len, literals)) + 1)
        lines = (" ".join(literals[i : i + per_line]) for i in range(0, values.size, per_line))
        self._tables.append(_array(f"static const {kind} {name}[{values.size}]", lines))
        self.table_bytes += values.nbytes
        return name


def _offset(base: str, offset: int) -> str:
    return f"{base} + {offset}" if offset else base


def _array(declaration: str, lines: Iterable[str]) -> str:
    return declaration + " = {\n" + "".join(f"    {line}\n" for line in lines) + "};"


def _strings(name: str, texts: Iterable[str]) -> str:
    return _array(f"const char *const {name}[]", (f"{_string(text)}," for text in texts))


def _string(text: str) -> str:
    """A UTF-8 literal. Octal escapes have a fixed length, and also defuse trigraphs."""
    data = text.encode(errors="replace")
    return '"' + "".join(chr(b) if b in _SAFE_IN_STRINGS else f"\\{b:03o}" for b in data) + '"'
