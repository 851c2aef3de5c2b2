"""A fitted formula as C, ONNX, LaTeX or SymPy."""

import json
import textwrap
from collections.abc import Sequence
from functools import partial, reduce
from string import Template

import numpy as np

from vanishing._equations import formulas, notation
from vanishing._equations.constants import of_formula
from vanishing._equations.text import column_names
from vanishing._export.c import _string, _strings
from vanishing._export.onnx import _Graph
from vanishing._model.formula import Function
from vanishing._model.law import Verdict
from vanishing._model.regression import Regression

_C = Template("""\
/* A formula exported by vanishing. C99 or C++; it allocates nothing and keeps no state.
 *
 * x is the row as it was given to the fit: raw values, in the order of vanishing_columns.
 */
#include <math.h>

#define VANISHING_N_COLUMNS $n_columns
extern const char *const vanishing_columns[VANISHING_N_COLUMNS];
extern const char vanishing_target[];

/* The value of vanishing_target ($verdict). NaN outside the formula's domain. */
double vanishing_value(const double *x);

$columns

const char vanishing_target[] = $target;

double vanishing_value(const double *x)
{
$statement

    (void)x;
    return isfinite(y) ? y : (double)NAN;
}
""")

_PYTHON = Template("""\
from sympy import Float, Integer, Rational, Symbol$functions

$symbols
symbols = [$variables]
target = Symbol($target)

formula = $formula$remark
equations = [formula - target]

coefficients = $coefficients
standard_errors = $errors
""")


def exported(model: Regression, names: Sequence[str], target: str) -> bytes:
    """`target` is c, onnx, latex or sympy."""
    if target == "onnx":
        return _onnx(model, names)
    return {"c": _c, "latex": _latex, "sympy": _python}[target](model, names).encode()


def _latex(model: Regression, names: Sequence[str]) -> str:
    return f"\\begin{{align*}}\n{formulas.latex_equation(model, names, '&')}\n\\end{{align*}}\n"


def _c(model: Regression, names: Sequence[str]) -> str:
    words = [f"x[{column}]" for column in model.best.columns]
    statement = f"const double y = {formulas.in_full(model.best.formula, words, notation.C)};"
    lines = textwrap.wrap(statement, 90, break_long_words=False, break_on_hyphens=False)
    return _C.substitute(
        n_columns=model.n_columns,
        verdict=model.verdict.replace("_", " "),
        columns=_strings("vanishing_columns", names),
        target=_string(model.target),
        statement="    " + "\n        ".join(lines),
    )


def _python(model: Regression, names: Sequence[str]) -> str:
    variables, best = column_names(None, len(names)), model.best
    style = notation.PYTHON._replace(
        whole="Integer({})".format, ratio="Rational({}, {})", real="Float({})"
    )
    functions = sorted({each.value for each in best.formula.functions} - {"sum"} | {"sqrt"})
    constants, pairs = of_formula(best, names), zip(variables, names, strict=True)
    return _PYTHON.substitute(
        functions="".join(f", {each}" for each in functions),
        symbols="\n".join(f"{variable} = Symbol({name!a})" for variable, name in pairs),
        variables=", ".join(variables),
        target=ascii(model.target),
        formula=formulas.in_full(best.formula, formulas.own_names(best, variables), style),
        remark="  # approximate" * (model.verdict is Verdict.APPROXIMATE),
        coefficients=ascii(constants.by_name),
        errors=ascii(constants.errors_by_name),
    )


def _onnx(model: Regression, names: Sequence[str]) -> bytes:
    graph, formula = _Graph(), model.best.formula
    x = graph.input("X", np.float64, model.n_columns)
    columns = [np.array(each, np.int64) for each in model.best.columns]
    bases = {base: graph.node("Gather", x, each, axis=1) for base, each in enumerate(columns)}
    for node, function in reversed(list(enumerate(formula.functions))):
        terms = []
        for coefficient, *exponents in formula.numbers[formula.spans[node]]:
            powers = [
                graph.node("Pow", bases[j], np.array(e)) for j, e in enumerate(exponents) if e
            ]
            factors = [graph.node("Identity", np.array(coefficient)), *powers]
            terms.append(reduce(partial(graph.node, "Mul"), factors))
        bases[len(columns) + node] = _call(graph, function, graph.node("Sum", *terms))
    # A constant gets one value for each row, and infinity becomes NaN.
    n_rows = graph.node("Gather", graph.node("Shape", x), np.array([0], np.int64))
    y = graph.node("Expand", bases[len(columns)], n_rows)
    graph.output("prediction", graph.node("Add", y, graph.node("Sub", y, y)), np.float64)
    return graph.serialised(
        {"columns": json.dumps(list(names)), "target": json.dumps(model.target)}
    )


def _call(graph: _Graph, function: Function, u: str) -> str:
    """In double precision, for which runtimes have only Exp, Log, Sin and Tanh."""
    node, one = graph.node, np.array(1.0)
    match function:
        case Function.SUM:
            return u
        case Function.COS:
            return node("Sin", node("Add", u, np.array(np.pi / 2)))
        case Function.COSH:
            return node(
                "Div", node("Add", node("Exp", u), node("Exp", node("Neg", u))), np.array(2.0)
            )
        case Function.SINH:
            return node("Mul", node("Tanh", u), _call(graph, Function.COSH, u))
        case Function.ASIN | Function.ATAN:
            # The angle in single precision, plus the sine of what that misses by.
            single = node("Cast", u, to=graph.element_type(np.float32))
            angle = node(function.value.capitalize(), single)
            angle = node("Cast", angle, to=graph.element_type(np.float64))
            is_sine, square = function is Function.ASIN, node("Mul", u, u)
            root = node("Sqrt", node("Sub" if is_sine else "Add", one, square))
            sine, cosine = (u, root) if is_sine else (node("Div", u, root), node("Div", one, root))
            ahead = node("Mul", sine, _call(graph, Function.COS, angle))
            return node("Add", angle, node("Sub", ahead, node("Mul", cosine, node("Sin", angle))))
    return node(function.value.capitalize(), u)
