"""A fitted formula as it is printed: in its columns' names, with the errors of its constants."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from vanishing._equations import notation
from vanishing._equations.notation import Measured, Notation, conditional_errors, latex_number
from vanishing._equations.text import latex_name, word
from vanishing._model.fitted_formula import Estimate, GroupedRegression, Regression
from vanishing._model.law import Verdict
from vanishing._text import printable

_RIVALS_SHOWN = 2


def own_names(estimate: Estimate, names: Sequence[str]) -> list[str]:
    return [names[column] for column in estimate.columns]


def measured(estimate: Estimate) -> list[str]:
    """Each constant with its error, such as "(2.50 ± 0.12)"."""
    values, spread = estimate.formula.constants.tolist(), estimate.spread
    errors = np.hypot.reduce(spread, axis=1, initial=0)
    return [
        # Ending at the last digit of such an error, the value would be lost.
        f"({value:.4g} ± {error:.2g})"
        if error > 100 * abs(value)
        else str(Measured(value, error, finest))
        for value, error, finest in zip(values, errors, conditional_errors(spread), strict=True)
    ]


def written(
    estimate: Estimate, words: Sequence[str], style: Notation, constants: Sequence[str] = ()
) -> str:
    """`words` stand for the table's columns. By default the constants have every digit."""
    constants = constants or [style.real(repr(c)) for c in estimate.formula.constants.tolist()]
    return notation.written(estimate.formula.tree, own_names(estimate, words), style, constants)


def as_text(estimate: Estimate, names: Sequence[str], constants: Sequence[str] = ()) -> str:
    """The right side. By default the constants are rounded to their errors, which are left out."""
    constants = constants or [re.sub(r"\((.*) ±.*\)", r"\1", each) for each in measured(estimate)]
    return written(estimate, list(map(word, names)), notation.TEXT, constants)


def as_sympy(estimate: Estimate, names: Sequence[str], by_name: bool = False) -> Any:
    """With every digit, or with its constants as symbols."""
    constants = estimate.formula.names if by_name else estimate.formula.constants.tolist()
    return notation.as_sympy(estimate.formula.tree, own_names(estimate, names), constants)


def form(estimate: Estimate, names: Sequence[str]) -> str:
    """The right side, with its constants by name if they have names."""
    return as_text(estimate, names, estimate.formula.names or measured(estimate))


def equation(model: Regression, names: Sequence[str], *notes: str) -> str:
    """With the name of its form and any `notes` after it, in brackets."""
    remark = ", ".join(filter(None, [model.best.formula.title, *notes]))
    return f"{word(model.target)} = {form(model.best, names)}" + f"  ({remark})" * bool(remark)


def details(model: Regression, names: Sequence[str]) -> list[str]:
    """The lines under the equation."""
    return [f"  {line}" for line in (*constant_lines(model), *remarks(model, names))]


def constant_lines(model: Regression) -> list[str]:
    """The values of named constants, as a table if there are groups."""
    keys = model.best.formula.names
    if not isinstance(model, GroupedRegression):
        pairs = zip(keys, measured(model.best), strict=False)
        return [f"{key} = {_bare(value)}" for key, value in pairs]
    rows = [[printable(model.group) or "group", *keys, "RMS error", "verdict"]]
    for label, part in model.by_label.items():
        facts = f"{part.rms_error:.3g}", part.verdict.replace("_", " ")
        rows.append([printable(label), *map(_bare, measured(part.best)), *facts])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def remarks(model: Regression, names: Sequence[str]) -> list[str]:
    """What a reader of the formula must know."""
    if isinstance(model, GroupedRegression):
        groups = defaultdict[str, list[str]](list)
        for label, part in model.by_label.items():
            for remark in remarks(part, names):
                groups[remark].append(printable(label))
        return [f"For {', '.join(labels)}: {remark}" for remark, labels in groups.items()]
    if not model.rivals:
        return list(map(printable, model.remarks))
    shown = [each.formula.title or as_text(each, names) for each in model.rivals[:_RIVALS_SHOWN]]
    n_more = len(model.rivals) - len(shown)
    return [
        *map(printable, model.remarks),
        "Other forms fit as well, and disagree away from the rows: "
        f"{'; '.join(shown)}{f'; and {n_more} more' * bool(n_more)}. The bands cover them.",
    ]


def latex_equation(model: Regression, names: Sequence[str], mark: str = "") -> str:
    """`mark` stands before the sign, to align it. With groups, the constants stand by name."""
    best, sign = model.best, r"\approx" if model.verdict is Verdict.APPROXIMATE else "="
    numbers = list(map(latex_number, measured(best)))
    if isinstance(model, GroupedRegression):
        numbers = list(map(latex_name, best.formula.names))
    right = written(best, list(map(latex_name, names)), notation.LATEX, numbers)
    return f"{latex_name(model.target)} {mark}{sign} {right}"


def _bare(number: str) -> str:
    return re.sub(r"^\((.*)\)$", r"\1", number)
