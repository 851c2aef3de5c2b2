"""A circuit, or a tree of them, as a C function from `x` to `out`, with its constant tables."""

import textwrap
from string import Template

import numpy as np

from vanishing._model.circuit import Circuit, Projection
from vanishing._model.steps import LEAST_LOGGED, Activation, Linear, Logarithm, Minimum, Step
from vanishing._model.storage import Storage, Table, Tables, index_table, input_tables
from vanishing._model.tree import Tree
from vanishing._typing import Array

_UNUSED = "(void)x, (void)v, (void)in, (void)&i; /* Not every circuit needs them all. */"
#: What the templates need to know of the values. `wide` holds the difference of two, `fast` is
#: quick to compare, and `is_invalid` tests one that is called value.
_FACTS = ("real", "wide", "fast", "lowest", "is_invalid", "f")
_ARITHMETIC = {
    "float32": ("float", "float", "float", "-(float)INFINITY", "!isfinite(value)", "f"),
    "float64": ("double", "double", "double", "-(double)INFINITY", "!isfinite(value)", ""),
    "int8": ("int16_t", "int32_t", "int", "-32767 - 1", "0", ""),
}

_LINEAR = Template("""
/* out = bias + in * weights, where weights has a row of n_out values for each input.
 *
 * The loops over j and k run along independent outputs, so they vectorise without leave to
 * reorder sums. Taking four inputs at once saves three of every four loads and stores of out.
 */
#define VANISHING_FOUR(j) (a * VANISHING_READ($real, p[j]) + b * VANISHING_READ($real, q[j]) \\
    + c * VANISHING_READ($real, r[j]) + d * VANISHING_READ($real, s[j]))
static inline void vanishing_linear($real *VANISHING_RESTRICT out, size_t n_out, const $real *in,
                                    size_t n_in, const $real *weights, const $real *bias)
{
    const size_t wide = n_out - n_out % 8, deep = n_in - n_in % 4;
    size_t i, j, k;

    for (j = 0; j < n_out; j++)
        out[j] = VANISHING_READ($real, bias[j]);
    for (i = 0; i < deep; i += 4) {
        const $real *p = weights + i * n_out, *q = p + n_out, *r = q + n_out, *s = r + n_out;
        const $real a = in[i], b = in[i + 1], c = in[i + 2], d = in[i + 3];

        for (j = 0; j < wide; j += 8)
            for (k = 0; k < 8; k++)
                out[j + k] += VANISHING_FOUR(j + k);
        for (j = wide; j < n_out; j++)
            out[j] += VANISHING_FOUR(j);
    }
    for (i = deep; i < n_in; i++)
        for (j = 0; j < n_out; j++)
            out[j] += in[i] * VANISHING_READ($real, weights[i * n_out + j]);
}
""")

_SPARSE = Template("""
/* out = bias + weights * in, where out[j] has counts[j] weights, each for the input in places. */
static void vanishing_sparse$bits($real *VANISHING_RESTRICT out, size_t n_out, const $real *in,
                              const uint${bits}_t *counts, const uint${bits}_t *places,
                              const $real *weights, const $real *bias)
{
    size_t j, k;

    for (j = 0; j < n_out; j++) {
        $real sum = VANISHING_READ($real, bias[j]);

        for (k = VANISHING_READ(uint${bits}_t, counts[j]); k > 0; k--, weights++, places++)
            sum += VANISHING_READ($real, *weights) * in[VANISHING_READ(uint${bits}_t, *places)];
        out[j] = sum;
    }
}
""")

_WALK = Template("""
/* Only the tests on this row's path are made, and then only one piece is run. */
size_t node = 0;

while (node < $n_tests) {
    $test
    node = 2 * node + (v[0] > 0 ? 2 : 1);
}
switch ($node) {
$cases
default:
    for (i = 0; i < $n_outputs; i++)
        out[i] = v[0];
}
""")

_LEAD = Template("""
/* The largest score less the second largest, or NaN if one is not finite. */
static $wide vanishing_lead(const $real *scores, size_t count)
{
    const $real *const end = scores + count;
    $fast first = $lowest, second = first;

    do {
        const $fast value = *scores;

        if ($is_invalid)
            return value - value;
        if (value > second) {
            second = value < first ? value : first;
            first = value < first ? first : value;
        }
    } while (++scores != end);
    return ($wide)first - second;
}
""")

_CLIP = Template("""
/* NaN and infinity pass through. */
static inline $real vanishing_clip($real value, $real low, $real high)
{
    return !isfinite(value) ? value : value < low ? low : value > high ? high : value;
}
""")

_LOGARITHM = Template("""
/* A value under $least counts as that. NaN and infinity pass through. */
static inline $real vanishing_log($real value, int is_logged)
{
    return is_logged && isfinite(value) ? log$f(value < $least$f ? $least$f : value) : value;
}
""")


class ConstantTables:
    """The constant tables of one function. On AVR they stay in flash, and need a special read."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.definitions: list[str] = []

    def add(self, role: str, values: Array, attribute: str = "") -> str:
        if not values.size:  # C has no empty arrays.
            return "NULL"
        name, kind = f"{self._prefix}_{role}{len(self.definitions)}", _c_type(values)
        declaration = f"static const {kind} {name}[{values.size}] VANISHING_FLASH{attribute}"
        self.definitions.append(numbers(declaration, values))
        return name

    def element(self, role: str, table: Table) -> str:
        """An expression for ``table[i]``."""
        if isinstance(table, np.ndarray):
            return f"VANISHING_READ({_c_type(table)}, {self.add(role, table)}[i])"
        return offset("i", table.start) if isinstance(table, slice) else f"({table})"

    def elements(self, tables: Tables) -> dict[str, str]:
        return {role: self.element(role, table) for role, table in tables.items()}


class FloatFunction:
    """Its values are the local array `v`, and `in` lines up the inputs of one linear step."""

    _PRODUCT, _ABSOLUTE = "{0} * {1}", "fabs{f}({0})"

    def __init__(self, name: str, circuit: Circuit | Tree, storage: Storage) -> None:
        self.name, self.storage, self.constants = name, storage, ConstantTables(name)
        arithmetic = _ARITHMETIC["int8" if storage.is_int8 else circuit.dtype.name]
        self.facts = dict(zip(_FACTS, arithmetic, strict=True))
        #: The definitions of the general functions that it calls.
        self.helpers: set[str] = set()
        #: An expression for the i-th column that it reads.
        self.column = ""
        self._pieces: list[FloatFunction] = []
        self._body: list[str] = []
        self._size, self._n_gathered, self._n_below = 1, 1, 0
        if isinstance(circuit, Tree):
            self._walk(circuit)
        else:
            self._compute(circuit)
        #: How many values it keeps on the stack.
        self.n_values: int = self._size + self._n_gathered + self._n_below

    def source(self) -> str:
        real = self.facts["real"]
        lines = [f"{real} v[{self._size}], in[{self._n_gathered}];", "size_t i;", "", _UNUSED]
        body = textwrap.indent("\n".join([*lines, *self._body]), "    ")
        function = f"static void {self.name}(const {real} *x, {real} *out)\n{{\n{body}\n}}"
        pieces = (piece.source() for piece in self._pieces)
        return "\n\n".join([*pieces, *self.constants.definitions, function])

    def _compute(self, circuit: Circuit) -> None:
        last = circuit.parts[-1]
        own = np.arange(circuit.size - last.size, circuit.size)
        is_direct = isinstance(last, Linear) and np.array_equal(circuit.outputs, own)
        self._size = max(circuit.size - last.size * is_direct, 1)
        for step, activation, start in circuit.fused_parts():
            if not isinstance(step, Projection | Linear):
                self._apply(step, start)
            elif step.size:
                targets = "out" if is_direct and step is last else offset("v", start)
                self._linear(targets, self._lined_up(step), step, activation)
        if not is_direct:
            output = self.constants.element("outputs", index_table(circuit.outputs))
            self._loop(circuit.n_outputs, f"out[i] = v[{output}];")

    def _walk(self, tree: Tree) -> None:
        for number, piece in enumerate(tree.pieces, start=1):
            self._pieces.append(type(self)(f"{self.name}_piece{number}", piece, self.storage))
            self.helpers |= self._pieces[-1].helpers
        sizes = [piece.n_values for piece in self._pieces]
        # A compiler that inlines the stages may give each its own part of the stack.
        self._n_below = max(sizes[: tree.n_tests + 1]) + sum(sizes[tree.n_tests + 1 :])
        calls = [f"{piece.name}(x, out);" for piece in self._pieces]
        firsts, later = calls[: tree.n_tests + 1], calls[tree.n_tests + 1 :]
        if tree.tests is not None:
            cases = "\n".join(f"case {i}: {c} break;" for i, c in enumerate(firsts, tree.n_tests))
            test, node = self._test(tree.tests, self._lined_up(tree.tests))
            facts = {"n_tests": tree.n_tests, "n_outputs": tree.n_outputs, "cases": cases}
            firsts = [_WALK.substitute(facts, test=test, node=node).strip()]
        self._body += firsts
        for margin, call in zip(tree.margins, later, strict=True):
            self._use(_LEAD)
            is_unsure = f"vanishing_lead(out, {tree.n_outputs}) < ({self.facts['wide']}){margin!r}"
            self._body += [f"if (!({is_unsure}))\n    return;", call]

    def _test(self, tests: Projection, inputs: str) -> tuple[str, str]:
        """The statements that put the test of `node` into ``v[0]``, and the node to go on with."""
        tables, count = self.storage.weight_tables(tests), len(tests.columns)
        weights, bias = (self.constants.add(role, table.T) for role, table in tables.items())
        self._use(_LINEAR)
        arguments = f"v, 1, {inputs}, {count}, {weights} + node * {count}, {bias} + node"
        return f"vanishing_linear({arguments});", "isfinite(v[0]) ? node : 0"

    def _lined_up(self, sums: Projection | Linear) -> str:
        """Where the inputs are, side by side. Columns are centred and clipped on their way."""
        if not (count := sums.weights.shape[1]):
            return "x"
        tables = input_tables(sums)
        read, source = self.constants.elements(tables), "v"
        if isinstance(sums, Projection):
            self.column, source = read["inputs"], "x"
        if len(tables) == 1 and isinstance(run := tables["inputs"], slice):
            return offset(source, run.start)
        value = f"{source}[{read['inputs']}]"
        if "logged" in read:
            value = self._logarithm(value, read["logged"])
        if "center" in read:
            value += f" - {read['center']}"
        if "low" in read:
            self._use(_CLIP)
            value = f"vanishing_clip({value},\n        {read['low']},\n        {read['high']})"
        self._n_gathered = max(self._n_gathered, count)
        self._loop(count, f"in[i] = {value};")
        return "in"

    def _apply(self, step: Step, start: int) -> None:
        values = [f"v[{place}]" for place in self.constants.elements(input_tables(step)).values()]
        if isinstance(step, Minimum):
            value, least = values[0], f"v[{start}]"
            self._body.append(f"{least} = v[{step.inputs[0]}];")
            self._loop(len(step.inputs), f"{least} = {value} < {least} ? {value} : {least};")
            return
        form = self._PRODUCT if len(values) == 2 else self._ABSOLUTE
        form = self._logarithm("{0}") if isinstance(step, Logarithm) else form
        self._loop(step.size, f"v[{offset('i', start)}] = {form.format(*values, **self.facts)};")

    def _logarithm(self, value: str, is_logged: str = "1") -> str:
        self._use(_LOGARITHM, least=LEAST_LOGGED)
        return f"vanishing_log({value}, {is_logged})"

    def _linear(self, out: str, inputs: str, sums: Projection | Linear, then: Activation) -> None:
        tables = self.storage.weight_tables(sums)
        names = ", ".join(map(self.constants.add, tables, tables.values()))
        start = f"{out}, {sums.size}, {inputs}"
        if sums.sparse:
            self._use(_SPARSE, bits=(bits := 8 * tables["places"].itemsize))
            self._body.append(f"vanishing_sparse{bits}({start}, {names});")
        else:
            self._use(_LINEAR)
            self._body.append(f"vanishing_linear({start}, {sums.weights.shape[1]}, {names});")
        if then:
            form = self._PRODUCT if then is Activation.SQUARE else self._ABSOLUTE
            value = f"({out})[i]"
            self._loop(sums.size, f"{value} = {form.format(value, value, **self.facts)};")

    def _use(self, helper: Template, **facts: object) -> None:
        self.helpers.add(helper.substitute(self.facts, **facts))

    def _loop(self, count: int, statement: str) -> None:
        self._body += [f"for (i = 0; i < {count}; i++)", f"    {statement}"]


def offset(base: str, count: int) -> str:
    return f"{base} + {count}" if count else base


def wrapped(statement: str) -> str:
    lines = textwrap.wrap(statement, 84, break_long_words=False, break_on_hyphens=False)
    return "\n        ".join(lines)


def numbers(declaration: str, values: Array) -> str:
    suffix = "f" if values.dtype == np.float32 else ""
    literals = [f"{value!s}{suffix}," for value in values.flat]
    count = 96 // (max(map(len, literals)) + 1)
    lines = (" ".join(literals[i : i + count]) for i in range(0, values.size, count))
    return declaration + " = {\n" + "".join(f"    {line}\n" for line in lines) + "};"


def _c_type(values: Array) -> str:
    return {"float32": "float", "float64": "double"}.get(values.dtype.name, f"{values.dtype}_t")
