"""Equations as `discover` and `inspect` both report them."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vanishing._equations.equation import Equation
    from vanishing._equations.shapes import Shape
    from vanishing._model.ideal import Ideal
    from vanishing._model.laws import Laws

#: For each key of `described`, what a line of text says of its polynomials.
CLAIMS = {"equations": "= 0", "conserved": "is conserved"}


def described(model: "Ideal | Laws", names: Sequence[str], as_json: bool) -> dict[str, Any]:
    """The equations and, if the fit had groups, the conserved quantities."""
    from vanishing._equations.listing import conserved, equations
    from vanishing._equations.shapes import shapes

    found = equations(model)
    pairs = zip(found, shapes(model, found), strict=True)
    result = {"equations": [_facts(each, names, as_json, shape) for each, shape in pairs]}
    if model.conserved is not None:
        result["conserved"] = [_facts(each, names, as_json, None) for each in conserved(model)]
    return result


def line(key: str, facts: dict[str, Any], most_letters: int | None = None) -> str:
    """One of the polynomials that `described` gives under `key`, as text."""
    from vanishing._equations.shapes import in_words

    expression, distance, share = facts["expression"], facts["rms_distance"], facts["share"]
    if most_letters is not None and len(expression) > most_letters:
        expression = expression[:most_letters].rpartition(" ")[0] + " ... (--json has it all)"
    claim = f"{expression} {CLAIMS[key]}"
    if distance is None:
        return claim
    remark = f"RMS distance {distance:.3g}, {facts['verdict'].replace('_', ' ')}"
    if share is not None and share < 0.995:
        remark += f", in {share:.0%} of rows"
    if "shape" in facts:
        remark += f"; {in_words(facts['shape'], distance)}"
    return f"{claim}    ({remark})"


def lines(key: str, facts: dict[str, Any]) -> list[str]:
    """Its `line` and, if it has measured coefficients, a second one with their standard errors."""
    errors = [f"    {facts['with_errors']} {CLAIMS[key]}"] if facts["with_errors"] else []
    return [line(key, facts), *errors]


def _facts(
    equation: "Equation", names: Sequence[str], as_json: bool, shape: "Shape | None"
) -> dict[str, Any]:
    from vanishing._equations.text import as_text, with_errors

    facts = {
        "expression": as_text(equation, names, "**" if as_json else "^"),
        "with_errors": with_errors(equation, names),
        "degree": equation.degree,
        "rms_distance": equation.rms_distance,
        "verdict": equation.verdict.value,
        "columns": [names[column] for column in equation.columns],
        "share": equation.share,
        "terms": [_term(*each, names) for each in equation.terms.items()],
    }
    return facts if shape is None else facts | {"shape": _named(shape, names)}


def _term(monomial: tuple[int, ...], value: Any, names: Sequence[str]) -> dict[str, Any]:
    term = {"coefficient": _number(value), "powers": Counter(names[j] for j in monomial if j >= 0)}
    logs = Counter(names[~j] for j in monomial if j < 0)
    return term | {"logs": logs} if logs else term


def _number(value: Any) -> float | None:
    """None beyond the range of a float, where only the expression can hold it."""
    return float(value) if 1e-307 < abs(value) < 1e308 else None


def _named(shape: "Shape", names: Sequence[str]) -> "Shape":
    named = shape | {"columns": [names[column] for column in shape["columns"]]}
    return (
        named | {"parts": [_named(p, names) for p in shape["parts"]]} if "parts" in shape else named
    )
