"""The C functions of an outlier detector."""

import textwrap
from string import Template

import numpy as np

from vanishing._equations import notation
from vanishing._export.c_function import ConstantTables, FloatFunction, wrapped
from vanishing._model.constraints import WORST
from vanishing._model.detector import Detector
from vanishing._model.expression import number_node
from vanishing._model.law import ROUNDINGS

_FUNCTIONS = Template("""
/* The row's score: the lower, the stranger. */
#define VANISHING_OFFSET ($offset)
$real vanishing_score(const $real *x)
{
    $real out[1]$error;
$body
    return -out[0];
}

/* 1 if the score is below VANISHING_OFFSET or is NaN, and otherwise 0. */
int vanishing_is_outlier(const $real *x)
{
    return !(vanishing_score(x) >= ($real)VANISHING_OFFSET);
}
""")

_BY_GAPS = Template("""\
$real row[2 * VANISHING_N_COLUMNS];
size_t i, n_gaps = 0;

/* NaN is a gap. A row of nothing else gets a score of NaN. */
for (i = 0; i < VANISHING_N_COLUMNS; i++) {
    const int is_gap = isnan(x[i]) != 0;

    row[i] = is_gap ? $usual : x[i];
    row[VANISHING_N_COLUMNS + i] = ($real)is_gap;
    n_gaps += (size_t)is_gap;
}
if (n_gaps == 0 || n_gaps == VANISHING_N_COLUMNS)
    $of_whole(x, out);
else
    $of_partial(row, out);""")

_CHARGE = Template("""
/* Raises the strangeness to what a law or a rule gives it. */
static void vanishing_charge($real *strangeness, $real least, $real level, $real miss,
                             $real allowed)
{
    $real ratio = miss < ($real)INFINITY ? miss / allowed : $worst;

    ratio = ratio > $worst ? $worst : ratio;
    if (ratio > least && level * ratio * ratio > *strangeness)
        *strangeness = level * ratio * ratio;
}
""")

_IN_FLOAT = notation.C._replace(
    call="{}f({})",
    special={"^": "powf({}, {})", "abs": "fabsf({})"}
    | {name: f"(f{name}f({{0}}, {{1}}) + 0*({{0}}) + 0*({{1}}))" for name in ("max", "min")},
    whole="{}.0f",
    real=lambda text: f"{np.float32(text)!s}f",
    pi="3.14159265f",
)


def detector_source(model: Detector, functions: list[FloatFunction], tables: ConstantTables) -> str:
    real, n_columns = functions[0].facts["real"], model.circuit.n_columns
    style, epsilon = (_IN_FLOAT, "FLT_EPSILON") if real == "float" else (notation.C, "DBL_EPSILON")
    words, lines = [f"x[{j}]" for j in range(n_columns)], [f"\n{functions[0].name}(x, out);"]
    if model.cells is not None:
        usual = tables.element("usual", model.cells.scales.usual.astype(model.circuit.dtype))
        names = {"of_whole": functions[0].name, "of_partial": functions[1].name}
        lines = [_BY_GAPS.substitute(names, real=real, usual=usual)]
    for each in model.constraints:
        trees = *map(number_node, model.charge(each)), each.miss, each.allowed
        arguments = ", ".join(notation.written(tree, words, style, ["error"]) for tree in trees)
        least = f"({real}){each.precision!r}"
        lines.append(f"error = {ROUNDINGS} * ({epsilon} > {least} ? {epsilon} : {least});")
        has_all = " && ".join(f"!isnan({words[j]})" for j in each.columns)
        call = wrapped(f"vanishing_charge(out, {arguments});")
        lines += [wrapped(f"if ({has_all})"), f"    {call}"]
    body = textwrap.indent("\n".join(lines), "    ")
    facts = {"real": real, "body": body, "offset": repr(float(model.offset))}
    charge = _CHARGE.substitute(facts, worst=int(WORST)) if model.constraints else ""
    return charge + _FUNCTIONS.substitute(facts, error=", error" if charge else "")
