"""Equations as plain text, LaTeX and SymPy. A column's name is only ever text, never code."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from vanishing._digits import Coefficient, as_decimal
from vanishing._equations.equation import Equation
from vanishing._equations.listing import are_short, conserved, equations
from vanishing._equations.measured import Measured, conditional_errors
from vanishing._model.ideal import Ideal
from vanishing._model.law import Verdict
from vanishing._model.laws import Laws
from vanishing._model.polynomial import Polynomial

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


def as_text(equation: Equation, names: Sequence[str], power: str = "^") -> str:
    """Such as ``x^2 + y^2 - 25``. A name that is not one word stands in double quotes."""
    return _written(
        equation, _variables(map(word, names), "log({})"), _plain_number, "{}" + power + "{}", "*"
    )


def word(name: str) -> str:
    return name if name.isidentifier() else json.dumps(name, ensure_ascii=False)


def with_errors(equation: Equation, names: Sequence[str], latex: bool = False) -> str | None:
    """With unrounded coefficients and their standard errors. None if all are simple numbers."""
    factors = equation.factors or (equation.terms,)
    printed = [value for terms in factors for value in terms.values()]
    if equation.estimates is None or not any(isinstance(each, Decimal) for each in printed):
        return None
    if not (spread := equation.estimates[:, 1:]).any():
        return None
    errors, finest = np.linalg.norm(spread, axis=1), conditional_errors(spread)
    numbers = iter(
        Measured(*(as_decimal(value) * Decimal(each) for each in sizes)) if sizes[1] else value
        for value, *sizes in zip(printed, equation.estimates[:, 0], errors, finest, strict=True)
    )
    unrounded = tuple({monomial: next(numbers) for monomial in terms} for terms in factors)
    equation = Equation(unrounded[0], factors=unrounded if equation.factors else ())
    return as_latex(equation, names) if latex else as_text(equation, names)


def as_latex(equation: Equation, names: Sequence[str]) -> str:
    """The polynomial for LaTeX's math mode."""
    return _written(
        equation,
        _variables(map(latex_name, names), r"\ln\left({}\right)"),
        _latex_number,
        "{}^{{{}}}",
        r" \, ",
    )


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
        for terms in equation.factors or [equation.terms]
    )
    return sympy.Mul(*sums)


def as_python(equation: Equation, n_columns: int) -> str:
    """The polynomial as Python source in x1, x2, ..., with SymPy's Float and Rational."""
    return _written(
        equation,
        _variables(column_names(None, n_columns), "log({})"),
        _python_number,
        "{}**{}",
        "*",
    )


def summary(ideal: Ideal | Laws, names: Sequence[str]) -> list[str]:
    """A few lines that show the equations, or only count them if they would fill pages."""
    if not are_short(ideal):
        return [f"{len(ideal.degrees)} equations, too long to show here. See equations()."]
    lines = [
        f"{as_text(each, names)} = 0" + " (approximate)" * (each.verdict is Verdict.APPROXIMATE)
        for each in equations(ideal)
    ]
    lines += [f"{as_text(each, names)} is conserved" for each in conserved(ideal)]
    return lines or ["No equation found."]


def _variables(words: Iterable[str], log: str) -> list[str]:
    """The columns and their logarithms, as a monomial numbers them."""
    words = list(words)
    return [*words, *map(log.format, reversed(words))]


def _written(
    equation: Equation,
    names: Sequence[str],
    number: Callable[[Coefficient], str],
    power: str,
    times: str,
) -> str:
    if not equation.factors:
        return _sum(equation.terms, names, number, power, times)
    return times.join(f"({_sum(each, names, number, power, times)})" for each in equation.factors)


def _sum(
    terms: Polynomial,
    names: Sequence[str],
    number: Callable[[Coefficient], str],
    power: str,
    times: str,
) -> str:
    text = ""
    for factors, value in terms.items():
        size = value.copy_abs() if isinstance(value, Decimal) else abs(value)
        parts = [] if size == 1 and factors and not isinstance(size, Measured) else [number(size)]
        for column, count in Counter(factors).items():
            parts.append(names[column] if count == 1 else power.format(names[column], count))
        signs = (" + ", " - ") if text else ("", "-")
        text += signs[value < 0] + times.join(parts)
    return text or "0"


def _plain_number(value: Coefficient) -> str:
    if isinstance(value, Fraction | Measured):
        return str(value)
    return format(
        value, "f" if _is_whole(value) or -5 < value.adjusted() < _n_digits(value) else "e"
    )


def _latex_number(value: Coefficient) -> str:
    return latex_number(_plain_number(value))


def latex_number(text: str) -> str:
    text = re.sub(r"(\d+)/(\d+)", r"\\frac{\1}{\2}", text.replace("±", r"\pm"))
    return re.sub(r"e\+?(-?\d+)", r" \\cdot 10^{\1}", text)


def _python_number(value: Coefficient) -> str:
    if isinstance(value, Decimal) and not _is_whole(value):
        return f'Float("{value}", {_float_digits(value)})'
    return re.sub(r"(\d+)/(\d+)", r"Rational(\1, \2)", _plain_number(value))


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
