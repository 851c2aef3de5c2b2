"""A fitted formula as C, ONNX, LaTeX or SymPy."""

from collections.abc import Mapping, Sequence
from string import Template

import numpy as np

from vanishing._equations import formulas, notation
from vanishing._equations.constants import listed
from vanishing._equations.notation import latex_number
from vanishing._equations.text import column_names, latex_name
from vanishing._export.c import precision_guard, string_array, string_literal
from vanishing._export.c_function import wrapped
from vanishing._export.onnx_graph import Graph, Tensor
from vanishing._export.symbolic import displayed
from vanishing._model.expression import FUNCTIONS, Node
from vanishing._model.fitted_formula import AnyFormula, GroupedRegression, Regression
from vanishing._model.law import Verdict
from vanishing._typing import Floats

_ONNX_NAMES = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "^": "Pow"} | {
    name: name.capitalize()
    for name in ("neg", "exp", "log", "sqrt", "abs", "sin", "tanh", "max", "min")
}

_C = Template("""\
/* A formula exported by vanishing. C99 or C++; it allocates nothing and keeps no state.
 *
 * x is the row as it was given to the fit: raw values, in the order of vanishing_columns.
 */
#include <math.h>
$guard
#define VANISHING_N_COLUMNS $n_columns
extern const char *const vanishing_columns[VANISHING_N_COLUMNS];
extern const char vanishing_target[];$declarations

/* The value of vanishing_target ($verdict). NaN outside the formula's domain. */
double vanishing_value(const double *x$group);

$columns

const char vanishing_target[] = $target;

double vanishing_value(const double *x$group)
{
$statement

    (void)x;
    return isfinite(y) ? y : (double)NAN;
}
""")

_C_GROUPS = """

/* Each group has its own constants. Give vanishing_value its place in vanishing_groups. */
#define VANISHING_N_GROUPS {}
extern const char *const vanishing_groups[VANISHING_N_GROUPS];"""

_C_CONSTANTS = """\
    static const double constants[VANISHING_N_GROUPS][{}] = {{
{}    }};
    if (group < 0 || group >= VANISHING_N_GROUPS) return (double)NAN;
    const double *c = constants[group];
"""

_PYTHON = Template("""\
from sympy import Abs, Float, Integer, Max, Min, Symbol, log, pi$functions

$symbols
symbols = [$variables]
target = Symbol($target)

formula = $formula$remark
equations = [formula - target]

coefficients = $coefficients
standard_errors = $standard_errors
""")


def exported(model: Regression, names: Sequence[str], target: str) -> bytes:
    """`target` is c, onnx, latex or sympy."""
    if target == "onnx":
        return _onnx(model, names)
    return {"c": _c, "latex": _latex, "sympy": _python}[target](model, names).encode()


def _latex(model: Regression, names: Sequence[str]) -> str:
    lines = [formulas.latex_equation(model, names, "&")]
    if isinstance(model, GroupedRegression):
        keys = list(map(latex_name, model.best.formula.names))
        for label, part in model.by_label.items():
            values = map("{} = {}".format, keys, map(latex_number, formulas.measured(part.best)))
            lines.append(latex_name(label) + r"\colon & \quad " + r", \quad ".join(values))
    return displayed(*lines)


def _c(model: Regression, names: Sequence[str]) -> str:
    words, best = [f"x[{column}]" for column in range(len(names))], model.best
    arrays, declarations, table = string_array("vanishing_columns", names), "", ""
    constants = []
    if isinstance(model, GroupedRegression):
        constants = [f"c[{index}]" for index in range(best.formula.n_constants)]
        arrays += "\n\n" + string_array("vanishing_groups", list(model.by_label))
        rows = (f"        {{{', '.join(map(repr, row))}}},\n" for row in _constants(model).tolist())
        declarations = _C_GROUPS.format(len(model.parts))
        table = _C_CONSTANTS.format(len(constants) or 1, "".join(rows))
    statement = f"const double y = {formulas.written(best, words, notation.C, constants)};"
    return _C.substitute(
        n_columns=model.n_columns,
        verdict=model.verdict.replace("_", " "),
        guard=precision_guard(53 if _needs_double(best.formula) else 0),
        declarations=declarations,
        group=", int group" * bool(table),
        columns=arrays,
        target=string_literal(model.target),
        statement=f"{table}    {wrapped(statement)}",
    )


def _needs_double(formula: AnyFormula) -> bool:
    """Whether a 32-bit float would lose one of its constants, or an origin such as a Unix time."""
    sums = (node for node in formula.tree.walk() if node.kind in ("+", "-"))
    terms = (each for node in sums for each in node.arguments if "column" not in each.kinds)
    sizes = np.abs(formula.constants[formula.constants != 0])
    has_origin = any(abs(each.values((), formula.constants)) > 1e6 for each in terms)
    return has_origin or bool((np.abs(np.log10(sizes)) > 37).any())


def _constants(model: GroupedRegression) -> Floats:
    """A row for each group. It is never empty, since C has no empty arrays."""
    return np.array([[*part.best.formula.constants] or [0.0] for part in model.parts])


def _python(model: Regression, names: Sequence[str]) -> str:
    variables, best = column_names(None, len(names)), model.best
    special = {"abs": "Abs({})", "max": "Max({}, {})", "min": "Min({}, {})"}
    special |= {"log10": "log({}, 10)", "log2": "log({}, 2)"}
    style = notation.PYTHON._replace(whole="Integer({})", real="Float({})".format, special=special)
    functions = sorted(best.formula.tree.kinds & FUNCTIONS.keys() - {"log", *special})
    tables: Mapping[str, object] = listed(model, names)
    symbols = []
    if isinstance(model, GroupedRegression):
        symbols = [f"Symbol({name!a})" for name in best.formula.names]
        groups = {label: listed(part, names) for label, part in model.by_label.items()}
        tables = {key: {label: each[key] for label, each in groups.items()} for key in tables}
    return _PYTHON.substitute(
        functions="".join(f", {each}" for each in functions),
        symbols="\n".join(map("{} = Symbol({!a})".format, variables, names)),
        variables=", ".join(variables),
        target=ascii(model.target),
        formula=formulas.written(best, variables, style, symbols),
        remark="  # approximate" * (model.verdict is Verdict.APPROXIMATE),
        **{key: ascii(table) for key, table in tables.items()},
    )


def _onnx(model: Regression, names: Sequence[str]) -> bytes:
    graph, formula = Graph(), model.best.formula
    metadata = {"columns": list(names), "target": model.target}
    x = graph.input(np.float64, model.n_columns + isinstance(model, GroupedRegression))
    if isinstance(model, GroupedRegression):
        metadata["groups"] = list(model.by_label)
        groups = x.take(model.n_columns, axis=1).astype(np.int64)
        constants = [x.like(each).take(groups) for each in _constants(model).T]
    else:
        constants = list(map(x.like, formula.constants))
    columns = [x.take(column, axis=1) for column in model.best.columns]
    # A constant gets one value for each row, and infinity becomes NaN.
    y = onnx_value(graph, formula.tree, columns, constants).op("Expand", x.op("Shape").take([0]))
    graph.output("prediction", y + (y - y))
    return graph.serialised(metadata)


def onnx_value(
    graph: Graph,
    tree: Node,
    columns: Sequence[Tensor] | Mapping[int, Tensor],
    constants: Sequence[Tensor] = (),
) -> Tensor:
    """The float64 tensor of a tree's values, given those of its columns and constants."""
    if tree.kind == "number":
        return graph.constant(tree.number, np.float64)
    if not tree.arguments:
        return columns[tree.index] if tree.kind == "column" else constants[tree.index]
    u, *others = (onnx_value(graph, each, columns, constants) for each in tree.arguments)
    name = _ONNX_NAMES.get(tree.kind)
    return u.op(name, *others) if name else _call(tree.kind, u)


def _call(function: str, u: Tensor) -> Tensor:
    """A function that runtimes lack in double precision."""
    match function:
        case "log10" | "log2":
            return u.op("Log") / np.log(int(function.removeprefix("log")))
        case "cos":
            return (u + np.pi / 2).op("Sin")
        case "tan":
            return u.op("Sin") / _call("cos", u)
        case "cosh":
            return (u.op("Exp") + u.op("Neg").op("Exp")) / 2
        case "sinh":
            return u.op("Tanh") * _call("cosh", u)
        case "acos":
            return np.pi / 2 - _call("asin", u)
    # asin or atan: the angle in single precision, plus the sine of what that misses by.
    angle = u.astype(np.float32).op(function.capitalize()).astype(np.float64)
    root = (1 - u * u if function == "asin" else u * u + 1).op("Sqrt")
    sine, cosine = (u, root) if function == "asin" else (u / root, u.like(1) / root)
    return angle + (sine * _call("cos", angle) - cosine * angle.op("Sin"))
