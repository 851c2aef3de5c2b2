"""Any model's polynomials as a LaTeX fragment or a SymPy module, class by class if it has any."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

from vanishing._equations import text
from vanishing._equations.basis.derive import multiplied_out
from vanishing._equations.equation import Equation
from vanishing._equations.listing import conserved, equations
from vanishing._equations.notation import LATEX
from vanishing._errors import InputError
from vanishing._export.latex import displayed
from vanishing._model.classifier import Classifier
from vanishing._model.detector import Detector
from vanishing._model.ideal import ClassIdeals, Ideal
from vanishing._model.kinds import Model
from vanishing._model.law import Verdict
from vanishing._model.laws import Laws
from vanishing._model.regressor import Regressor


def latex(model: Model, names: Sequence[str]) -> str:
    """A fragment of a document, which needs amsmath."""
    if isinstance(model, Classifier | Regressor | ClassIdeals):
        return "".join(
            displayed(
                rf"&\text{{class }} {text.latex_name(str(label))}",
                *(rf"&{text.as_text(each, names, LATEX)} \approx 0" for each in polynomials),
            )
            for label, polynomials in _by_class(model)
        )
    ideal = _ideal(model)
    signs = {Verdict.APPROXIMATE: r"\approx"}

    def written(equation: Equation) -> str:
        return text.as_text(text.unrounded(equation) or equation, names, LATEX)

    lines = [f"{written(each)} &{signs.get(each.verdict, '=')} 0" for each in equations(ideal)]
    lines += [rf"{written(each)} &= \text{{const.}}" for each in conserved(ideal)]
    return displayed(*lines or [r"&\text{no equation}"])


def python(model: Model, names: Sequence[str]) -> str:
    """A module of ``symbols``, and ``equations`` by class or else beside ``conserved``."""
    variables = text.column_names(None, len(names))
    lines = ["from sympy import Float, Rational, Symbol, log", ""]
    lines += [f"{each} = Symbol({name!a})" for each, name in zip(variables, names, strict=True)]
    lines += [f"symbols = [{', '.join(variables)}]"]

    def items(polynomials: list[Equation], indent: int) -> list[str]:
        return [
            f"{' ' * indent}{text.as_python(each, len(names))},"
            + "  # approximate" * (each.verdict is Verdict.APPROXIMATE)
            for each in polynomials
        ]

    if isinstance(model, Classifier | Regressor | ClassIdeals):
        lines += ["", "# Each is small on its class.", "equations = {"]
        for label, polynomials in _by_class(model):
            key = label if type(label) in (bool, int, float) else str(label)
            lines += [f"    {key!a}: [", *items(polynomials, 8), "    ],"]
        lines += ["}"]
    else:
        lines += ["", "equations = [", *items(equations(_ideal(model)), 4), "]"]
        lines += ["", "conserved = [", *items(conserved(_ideal(model)), 4), "]"]
    return "\n".join([*lines, ""])


def _ideal(model: Ideal | Laws | Detector) -> Ideal | Laws:
    return model.ideal if isinstance(model, Detector) else model


def _in_logs(equation: Equation, logged: set[int]) -> Equation:
    """With the logarithm of each of those columns in its place."""
    terms = equation.terms.items()
    return Equation({tuple(~j if j in logged else j for j in m): value for m, value in terms})


def _by_class(model: Classifier | Regressor | ClassIdeals) -> list[tuple[Any, list[Equation]]]:
    """Each class's polynomials exactly as the model uses them, so not simplified."""
    if isinstance(model, Regressor):
        raise InputError(
            "A regressor is a network of several layers, and has no short formula. Export it to c "
            "or onnx. For a formula, use LawRegressor or 'vanishing discover --target'."
        )
    if isinstance(model, ClassIdeals):
        found = (equations(ideal, simplify=False) for ideal in model.ideals)
        return list(zip(model.classes.tolist(), found, strict=True))
    circuit, *others = model.polynomials
    for is_so, reason in [
        (model.quantizer, "An int8 model rounds, so it computes no polynomial exactly"),
        (model.encoding, "This model reads indicators of categories and gaps, not the columns"),
        (others, f"This model routes each row to one of {1 + len(others)} pieces"),
    ]:
        if is_so:
            raise InputError(
                f"{reason}. Export it to c or onnx, or train it in float, on numbers without "
                "gaps, and without max_bytes and mean_ops."
            )
    first = circuit.projection
    logged = set() if first.logged is None else set(first.columns[first.logged].tolist())
    polynomials = [_in_logs(each, logged) for each in multiplied_out(circuit, model.degree)]
    varies = [any(each.terms) for each in polynomials]  # Pruning may leave a mere constant.
    labels = enumerate(model.classes.tolist())
    return [(label, [*compress(polynomials, (model.owners == i) & varies)]) for i, label in labels]
