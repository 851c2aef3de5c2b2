"""Any model's polynomials as a LaTeX fragment or a SymPy module, class by class if it has any."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vanishing._export import equations_text as text
from vanishing._export.equations import Equation, equations
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.ideal import ClassIdeals, Ideal, StopReason
from vanishing._model.steps import Linear


def latex(model: Any, names: Sequence[str]) -> str:
    """``align*`` blocks, which need amsmath."""
    if not isinstance(model, Classifier | ClassIdeals):
        return text.latex_source(_ideal(model), names)
    blocks = []
    for label, polynomials in _by_class(model):
        lines = [rf"&\text{{class }} {text.latex_name(str(label))}"]
        lines += [rf"&{text.as_latex(each, names)} \approx 0" for each in polynomials]
        blocks.append("\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}\n")
    return "".join(blocks)


def python(model: Any, names: Sequence[str]) -> str:
    """A module that defines ``symbols`` and ``equations``: a list, or a list for each class."""
    if not isinstance(model, Classifier | ClassIdeals):
        return text.sympy_source(_ideal(model), names)
    lines = [*text.python_preamble(names), "", "# Each is small on its class.", "equations = {"]
    for label, polynomials in _by_class(model):
        key = label if type(label) in (bool, int, float) else str(label)
        written = (f"        {text.as_python(each, len(names))}," for each in polynomials)
        lines += [f"    {key!a}: [", *written, "    ],"]
    return "\n".join([*lines, "}", ""])


def _ideal(model: Any) -> Ideal:
    return model if isinstance(model, Ideal) else model.ideal


def _by_class(model: Classifier | ClassIdeals) -> list[tuple[Any, list[Equation]]]:
    """Each class's polynomials exactly as the model uses them, so not simplified."""
    labels = model.classes.tolist()
    if isinstance(model, ClassIdeals):
        ideals = model.ideals
    else:
        ideals = tuple(_owned(model, number) for number in range(len(labels)))
    return list(zip(labels, (equations(ideal, simplify=False) for ideal in ideals), strict=True))


def _owned(classifier: Classifier, number: int) -> Ideal:
    circuit = _in_float64(classifier.polynomials)
    outputs = circuit.outputs[classifier.owners == number]
    degrees = np.full(len(outputs), classifier.degree)
    return Ideal(circuit.with_outputs(outputs), degrees, np.arange(0), (), StopReason.MAX_DEGREE)


def _in_float64(circuit: Circuit) -> Circuit:
    def widened(part: Any) -> Any:
        return replace(part, weights=part.weights.astype(np.float64))

    steps = tuple(widened(step) if isinstance(step, Linear) else step for step in circuit.steps)
    return Circuit(widened(circuit.projection), steps, circuit.outputs)
