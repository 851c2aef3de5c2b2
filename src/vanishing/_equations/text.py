"""Equations as plain text, LaTeX and SymPy. A column's name is only ever text, never code."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from vanishing._digits import Coefficient, as_decimal, precise
from vanishing._equations.equation import Equation, Product, sides
from vanishing._equations.listing import are_short, conserved, equations
from vanishing._equations.notation import (
    LATEX,
    PYTHON,
    TEXT,
    Measured,
    Notation,
    conditional_errors,
    written,
)
from vanishing._model.expression import Node, column_node, number_node, product_node
from vanishing._model.ideal import Ideal
from vanishing._model.law import Verdict
from vanishing._model.laws import Laws
from vanishing._model.polynomial import Polynomial, in_own_base
from vanishing._monomials import Monomial, column_of

_LATEX_ESCAPES = {
    **{letter: "\\" + letter for letter in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
#: pdfLaTeX cannot set these as they are. The other Greek letters look like Latin ones.
_GREEK = {
    unicodedata.lookup(
        f"GREEK {'CAPITAL' if name.istitle() else 'SMALL'} LETTER {name.replace('mbd', 'md')}"
    ): "\\" + name
    for name in (
        *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa"),
        *("lambda", "mu", "nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi"),
        *("omega", "Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Upsilon", "Phi"),
        *("Psi", "Omega"),
    )
}


def column_names(names: Iterable[object] | None, n_columns: int) -> list[str]:
    """The given names, or x1, x2, ..."""
    return [f"x{i + 1}" for i in range(n_columns)] if names is None else list(map(str, names))


def as_text(equation: Equation, names: Sequence[str], style: Notation = TEXT) -> str:
    """Such as ``x^2 + y^2 - 25``."""
    if equation.has_logs and style in (TEXT, LATEX):  # Code keeps natural logarithms.
        terms, log = in_own_base(equation.terms)
        return _written([terms], names, style, log=log)
    return _written(equation.parts, names, style)


def as_python(equation: Equation, n_columns: int) -> str:
    """The polynomial as Python source in x1, x2, ..., with SymPy's Float and Rational."""

    def number(text: str) -> str:
        if text.isdigit() or "/" in text:
            return re.sub(r"(\d+)/(\d+)", r"Rational(\1, \2)", text)
        return f'Float("{text}", {_float_digits(Decimal(text))})'

    return as_text(equation, column_names(None, n_columns), PYTHON._replace(real=number))


def stated(equation: Equation, names: Sequence[str], style: Notation = TEXT) -> str:
    """The whole equation: an identity solved for its result, and anything else as "= 0"."""
    terms, log = in_own_base(equation.terms)
    left, above, below = sides(replace(equation, terms=terms))
    sign = r"\approx" if style is LATEX and equation.verdict is Verdict.APPROXIMATE else "="
    write = partial(_written, names=names, style=style, log=log)
    return f"{write(left)} {sign} {write(above, below=below)}"


def word(name: str) -> str:
    """A name that is not one word stands in double quotes."""
    return name if name.isidentifier() else json.dumps(name, ensure_ascii=False)


def unrounded(equation: Equation) -> Equation | None:
    """With its coefficients as they were measured. None if all are simple numbers."""
    printed = [value for terms in equation.parts for value in terms.values()]
    if equation.estimates is None or not any(isinstance(each, Decimal) for each in printed):
        return None
    if not (spread := equation.estimates[:, 1:]).any():
        return None
    errors, finest = np.linalg.norm(spread, axis=1), conditional_errors(spread)
    numbers = (
        Measured(*(as_decimal(value) * Decimal(each) for each in sizes)) if sizes[1] else value
        for value, *sizes in zip(printed, equation.estimates[:, 0], errors, finest, strict=True)
    )
    with localcontext(precise(1)):
        parts = tuple({monomial: next(numbers) for monomial in terms} for terms in equation.parts)
    return Equation(parts[0], factors=parts if equation.factors else (), verdict=equation.verdict)


def as_sympy(equation: Equation, names: Sequence[str]) -> Any:
    """The polynomial as an expression in plain symbols that have these names."""
    import sympy

    def number(value: Coefficient) -> Any:
        if isinstance(value, Fraction) or _is_whole(value):
            return sympy.Rational(*value.as_integer_ratio())
        return sympy.Float(str(value), _float_digits(value))

    symbols = [sympy.Symbol(name) for name in names]
    symbols += [sympy.log(each) for each in reversed(symbols)] if equation.has_logs else []
    sums = (
        sympy.Add(*(sympy.Mul(number(terms[m]), *(symbols[j] for j in m)) for m in terms))
        for terms in equation.parts
    )
    return sympy.Mul(*sums)


def summary(ideal: Ideal | Laws, names: Sequence[str]) -> list[str]:
    """A few lines that show the equations, or only count them if they would fill pages."""
    if not are_short(ideal):
        return [f"{len(ideal.degrees)} equations, too long to show here. See equations()."]
    lines = [
        stated(each, names) + " (approximate)" * (each.verdict is Verdict.APPROXIMATE)
        for each in equations(ideal)
    ]
    lines += [f"{as_text(each, names)} is conserved" for each in conserved(ideal)]
    return lines or ["No equation found."]


def _written(
    above: Product, names: Sequence[str], style: Notation, below: Product = (), log: str = "log"
) -> str:
    """A product of polynomials, over another if there is one."""
    constants = list[str]()

    def power(variable: int, count: int) -> Node:
        node = column_node(column_of(variable))
        node = node if variable >= 0 else Node(log, (node,))
        return node if count == 1 else Node("^", (node, number_node(count)))

    def term(monomial: Monomial, value: Coefficient) -> Node:
        size = value.copy_abs() if isinstance(value, Decimal) else abs(value)
        factors = [power(*each) for each in Counter(monomial).items()]
        if size != 1 or isinstance(size, Measured):
            factors.insert(0, Node("constant", index=len(constants)))
            constants.append(style.real(_plain_number(size)))
        return Node("neg", (product_node(factors),)) if value < 0 else product_node(factors)

    def total(terms: Polynomial) -> Node:
        nodes = [term(*each) for each in terms.items()] or [Node("number")]
        return Node("+", tuple(nodes)) if len(nodes) > 1 else nodes[0]

    tree = product_node([*map(total, above)])
    tree = Node("/", (tree, product_node([*map(total, below)]))) if below else tree
    return written(tree, [*map(latex_name if style is LATEX else word, names)], style, constants)


def _plain_number(value: Coefficient) -> str:
    if isinstance(value, Fraction | Measured):
        return str(value)
    return format(
        value, "f" if _is_whole(value) or -5 < value.adjusted() < _n_digits(value) else "e"
    )


def latex_name(name: str) -> str:
    """Any text, made safe for math mode."""
    greek = "".join(_GREEK)
    if match := re.fullmatch(f"([A-Za-z{greek}])([0-9]*)", name):
        letter = _GREEK.get(match[1], match[1])
        return f"{letter}_{{{match[2]}}}" if match[2] else letter
    parts = [
        _GREEK.get(each) or _latex_text(each) for each in re.split(f"([{greek}])", name) if each
    ]
    # The braces make an exponent belong to the whole name.
    return f"{{{''.join(parts)}}}" if len(parts) > 1 else _latex_text(name)


def _latex_text(text: str) -> str:
    letters = (_LATEX_ESCAPES.get(each, each) if each.isprintable() else " " for each in text)
    return rf"\text{{{''.join(letters)}}}"


def _is_whole(value: Decimal) -> bool:
    """Whether it reads well as an integer, with no long run of zeros."""
    zeros = int(value.as_tuple().exponent)
    return zeros >= 0 and (zeros < 5 or value.adjusted() < 9)


def _float_digits(value: Decimal) -> int:
    return max(_n_digits(value), 15)


def _n_digits(value: Decimal) -> int:
    return len(value.as_tuple().digits)
