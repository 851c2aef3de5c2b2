"""Equations as `discover` and `inspect` both report them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vanishing._model.ideal import Ideal

#: For each key of `described`, what a line of text says of its polynomials.
CLAIMS = {"equations": "= 0", "conserved": "is conserved"}


def described(ideal: "Ideal", names: Sequence[str], as_json: bool) -> dict[str, Any]:
    """The equations and, if the fit had groups, the conserved quantities."""
    from vanishing._equations.derive import conserved, equations
    from vanishing._equations.text import as_text

    found = {"equations": equations(ideal)}
    if ideal.conserved is not None:
        found["conserved"] = conserved(ideal)
    return {
        key: [
            {
                "expression": as_text(each, names, "**" if as_json else "^"),
                "degree": each.degree,
                "rms_distance": each.rms_distance,
            }
            for each in polynomials
        ]
        for key, polynomials in found.items()
    }


def line(key: str, polynomial: dict[str, Any], most_letters: int | None = None) -> str:
    """One of the polynomials that `described` gives under `key`, as text."""
    expression, distance = polynomial["expression"], polynomial["rms_distance"]
    if most_letters is not None and len(expression) > most_letters:
        expression = expression[:most_letters].rpartition(" ")[0] + " ... (--json has it all)"
    claim = f"{expression} {CLAIMS[key]}"
    return claim if distance is None else f"{claim}    (RMS distance {distance:.3g})"
