"""Any model's polynomials as a LaTeX fragment or a SymPy module, class by class if it has any."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from vanishing._equations import text
from vanishing._equations.basis.derive import multiplied_out
from vanishing._equations.equation import Equation
from vanishing._equations.listing import conserved, equations
from vanishing._equations.notation import LATEX
from vanishing._errors import InputError
from vanishing._model.classifier import Classifier
from vanishing._model.detector import Detector
from vanishing._model.ideal import ClassIdeals
from vanishing._model.kinds import Model
from vanishing._model.law import Verdict
from vanishing._model.regressor import Regressor

#: About how many characters of an equation fit into a line of an article.
_WIDTH = 60
#: Which letters can be set depends on the document's engine and fonts, so LaTeX decides.
_LETTER = (
    r"\providecommand{\vanishingletter}[2]{\ifdefined\Umathcode#1\else"
    "\n"
    r"  \ifcsname u8:\detokenize{#1}\endcsname#1\else#2\fi\fi}"
    "\n"
)
#: LaTeX knows these, but its default font encoding lacks them.
_NEED_T1 = re.compile("[«»\u2039\u203a\u201a„ÐðÞþĐđŊŋĄąĘęĮįŲųǪǫ\u02db]")
_SIGNS = {"∆": r"\Delta", "≤": r"\le", "≥": r"\ge", "\N{MINUS SIGN}": "-", "\u2032": "'"}
_SCRIPTS = {"<sub>": "_", "<super>": "^"}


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
    ideal = model.ideal if isinstance(model, Detector) else model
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
        ideal = model.ideal if isinstance(model, Detector) else model
        lines += ["", "equations = [", *items(equations(ideal), 4), "]"]
        lines += ["", "conserved = [", *items(conserved(ideal), 4), "]"]
    return "\n".join([*lines, ""])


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
    varies = np.array([any(each.terms) for each in polynomials], bool)  # Pruning leaves constants.
    labels = enumerate(model.classes.tolist())
    return [(label, [*compress(polynomials, (model.owners == i) & varies)]) for i, label in labels]


def displayed(*lines: str) -> str:
    """An ``align*`` block of `lines`, each with its ``&``, or paragraphs if they would not fit."""
    if len(lines) <= 20 and all(_width(line) <= _WIDTH for line in lines):
        block = "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}\n"
    else:
        block = "\\begin{flushleft}\n" + "\n".join(map(_paragraph, lines)) + "\\end{flushleft}\n"
    block = unicodedata.normalize("NFC", block)
    block = re.sub(r"[^\0-\x7f]", lambda found: _settable(found[0]), block)
    return _LETTER * (r"\vanishingletter{" in block) + block


def _width(line: str) -> int:
    return len(re.sub(r"[{}^_&]|\\[a-z]+|\\,", "", line))


def _paragraph(line: str) -> str:
    """In running text, TeX itself breaks an equation after a sign, and across pages."""
    line = re.sub(r"(?<!\\)&", "", line)
    line = re.sub(r"\\(cdot|pm) ", r"\\\1\\nobreak ", line)
    terms = re.split(r"(?= [-+] )", line)
    breakable = (t.replace(r"\, ", r"\, \allowbreak ") if _width(t) > _WIDTH else t for t in terms)
    source = rf"\medskip\hangindent=2em $\displaystyle {''.join(breakable)}$"
    return textwrap.fill(source, 100, break_long_words=False, break_on_hyphens=False) + "\n"


def _settable(letter: str) -> str:
    """A letter of a name that is not ASCII, for text mode."""
    plain = unicodedata.normalize("NFKC", letter)
    is_ascii = plain.isalnum() and plain.isascii()
    sign = _SIGNS.get(plain) or (plain if is_ascii else text.latex_name(plain))
    if r"\text" in sign:
        block = rf"\vanishingletter{{{letter}}}{{[U+{ord(letter):04X}]}}"
        return rf"{{\fontencoding{{T1}}\selectfont{block}}}" if _NEED_T1.match(letter) else block
    script = _SCRIPTS.get(unicodedata.decomposition(letter).partition(" ")[0], "")
    return rf"\ensuremath{{{{}}{script}{{{sign}}}}}"
