"""Equations as `discover` and `inspect` both report them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from vanishing._equations.equation import Equation
from vanishing._equations.listing import conserved, equations
from vanishing._equations.notation import PYTHON, TEXT
from vanishing._equations.shapes import Shape, in_words, shapes
from vanishing._equations.text import as_text, stated, unrounded
from vanishing._model.ideal import Ideal
from vanishing._model.laws import Laws

#: For each key of `described`, what a line of text says of its polynomials.
CLAIMS = {"equations": "= 0", "conserved": "is conserved"}
_MOST_APPROXIMATIONS = 3


def described(model: Ideal | Laws, names: Sequence[str], as_json: bool) -> dict[str, Any]:
    """The equations and, if the fit had groups, the conserved quantities."""

    found = equations(model)
    pairs = zip(found, shapes(model, found), strict=True)
    result = {"equations": [_facts(each, names, as_json, shape) for each, shape in pairs]}
    if model.conserved is not None:
        result["conserved"] = [_facts(each, names, as_json, None) for each in conserved(model)]
    return result


def line(key: str, facts: dict[str, Any], most_letters: int | None = None) -> str:
    """One of the polynomials that `described` gives under `key`, as text."""

    distance, share, left = facts["rms_distance"], facts["share"], facts["spread_left"]
    claim = facts["solved"] or f"{facts['expression']} {CLAIMS[key]}"
    if most_letters is not None and len(claim) > most_letters:
        claim = claim[:most_letters].rpartition(" ")[0] + f" ... (--json has it all) {CLAIMS[key]}"
    if distance is None:
        return claim
    remark = facts["verdict"].replace("_", " ")
    if not facts["solved"]:
        of_spread = f" or {100 * left:.2g}% of the spread" if left and remark != "exact" else ""
        remark = f"RMS distance {distance:.3g}{of_spread}, {remark}"
    if share is not None and share < 0.995:
        remark += f", in {share:.0%} of rows"
    if "shape" in facts and not facts["solved"]:
        remark += f"; {in_words(facts['shape'], distance)}"
    return f"{claim}    ({remark})"


def report(summary: dict[str, Any], shows_all: bool) -> list[str]:
    """Identities, noisy laws, constant columns, conserved quantities, and last approximations."""

    def lines(key: str, found: list[dict[str, Any]]) -> Iterator[str]:
        for each in found:
            yield line(key, each)
            if "±" in (each["with_errors"] or ""):
                yield f"    {each['with_errors']} {CLAIMS[key]}"

    laws, quantities = summary["equations"], summary.get("conserved")
    constant = [each for each in laws if each["solved"] and len(each["columns"]) == 1]
    rough = [each for each in laws if each["verdict"] == "approximate"]
    text = [*lines("equations", [each for each in laws if each not in constant + rough])]
    if constant:
        text.append("Constant: " + ", ".join(each["solved"] for each in constant))
    if not (laws or quantities):
        text.append("No equation found.")
    if quantities is not None:
        text += [*lines("conserved", quantities)] or ["No conserved quantity found."]
    if rough:
        shown = rough if shows_all else rough[:_MOST_APPROXIMATIONS]
        more = f", the best {len(shown)} of {len(rough)} (--all gives the rest)" * (shown != rough)
        text += [""] * bool(text) + [f"Approximations{more}:", *lines("equations", shown)]
    return text


def _facts(
    equation: Equation, names: Sequence[str], as_json: bool, shape: Shape | None
) -> dict[str, Any]:

    measured = unrounded(equation)
    facts = {
        "expression": as_text(equation, names, PYTHON if as_json else TEXT),
        "with_errors": as_text(measured, names) if measured else None,
        "degree": equation.degree,
        "rms_distance": equation.rms_distance,
        "verdict": equation.verdict.value,
        "columns": [names[column] for column in equation.columns],
        "share": equation.share,
        "terms": [_term(*each, names) for each in equation.terms.items()],
    }
    if not as_json:
        # A simple sum is a plane too, but reads better as a sum.
        is_sum = equation.degree == 1 and not facts["with_errors"]
        is_solved = equation.result is not None and (shape is None or is_sum)
        facts["solved"] = stated(equation, names) if is_solved else None
        facts["spread_left"] = equation.spread_left
    return facts if shape is None else facts | {"shape": _named(shape, names)}


def _term(monomial: tuple[int, ...], value: Any, names: Sequence[str]) -> dict[str, Any]:
    term = {"coefficient": _number(value), "powers": Counter(names[j] for j in monomial if j >= 0)}
    logs = Counter(names[~j] for j in monomial if j < 0)
    return term | {"logs": logs} if logs else term


def _number(value: Any) -> float | None:
    """None beyond the range of a float, where only the expression can hold it."""
    return float(value) if 1e-307 < abs(value) < 1e308 else None


def _named(shape: Shape, names: Sequence[str]) -> Shape:
    named = shape | {"columns": [names[column] for column in shape["columns"]]}
    if "parts" in shape:
        named["parts"] = [_named(part, names) for part in shape["parts"]]
    return named
