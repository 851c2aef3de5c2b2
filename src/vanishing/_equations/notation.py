"""Expression trees and measured numbers as text, and trees as SymPy. A name is only ever text."""

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal, localcontext
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from vanishing._model.expression import Node
from vanishing._typing import Floats

#: A smaller relative error comes from the arithmetic, and says nothing about the data.
_ARITHMETIC = Decimal("1e-11")


class Notation(NamedTuple):
    times: str = "*"
    brackets: str = "({})"
    #: Of a base and a simple exponent, and of a base and any other.
    power: str = "{}^{}"
    any_power: str = "{}^({})"
    call: str = "{}({})"
    #: The operations that are written otherwise, with no brackets around their arguments.
    special: Mapping[str, str] = {}
    whole: str = "{}"
    real: Callable[[str], str] = str
    pi: str = "pi"


def latex_number(text: str) -> str:
    text = re.sub(r"(\d+)/(\d+)", r"\\frac{\1}{\2}", text.replace("±", r"\pm"))
    return re.sub(r"e\+?(-?\d+)", r" \\cdot 10^{\1}", text)


TEXT = Notation()
PYTHON = Notation(power="{}**{}", any_power="{}**({})")
C = Notation(
    # Unlike fmax and fmin, the last two keep a NaN.
    special={"^": "pow({}, {})", "abs": "fabs({})"}
    | {name: f"(f{name}({{0}}, {{1}}) + 0.0*({{0}}) + 0.0*({{1}}))" for name in ("max", "min")},
    whole="{}.0",
    pi=repr(math.pi),
)
LATEX = Notation(
    times=r" \, ",
    brackets=r"\left({}\right)",
    power="{}^{{{}}}",
    any_power="{}^{{{}}}",
    call=r"\{}\left({}\right)",
    special={"/": r"\frac{{{}}}{{{}}}", "sqrt": r"\sqrt{{{}}}", "abs": r"\left|{}\right|"}
    | {"log": r"\ln\left({}\right)", "log10": r"\log_{{10}}\left({}\right)"}
    | {"log2": r"\log_2\left({}\right)"}
    | {f"a{name}": rf"\arc{name}\left({{}}\right)" for name in ("sin", "cos", "tan")},
    real=latex_number,
    pi=r"\pi",
)


class _Binding(IntEnum):
    SUM = 0
    PRODUCT = 1
    POWER = 2
    ATOM = 3


class _Phrase(NamedTuple):
    """Text with its sign apart, so that a sum can take the sign up: a - b, and never a + -b."""

    text: str
    binding: _Binding = _Binding.ATOM
    is_negative: bool = False

    def within(self, binding: _Binding, style: Notation) -> str:
        """Without its sign, as an argument of an operator that binds so tightly."""
        return style.brackets.format(self.text) if self.binding < binding else self.text

    def signed(self, style: Notation) -> "_Phrase":
        if not self.is_negative:
            return self
        return _Phrase("-" + self.within(_Binding.PRODUCT, style), _Binding.SUM)


def written(
    tree: Node, columns: Sequence[str], style: Notation, constants: Sequence[str] = ()
) -> str:
    """`columns` and `constants` are what stands for each. A constant may be "(-2.5 ± 0.1)"."""

    def phrase(node: Node) -> _Phrase:
        match node:
            case Node("column"):
                return _Phrase(columns[node.index])
            case Node("constant"):
                return _numeral(constants[node.index])
            case Node("number", number=math.pi):
                return _Phrase(style.pi)
            case Node("number", number=number) if _is_whole(number):
                return _numeral(style.whole.format(int(number)))
            case Node("number"):
                return _numeral(style.real(repr(node.number)))
            case Node("^", (base, Node("constant", index=index))) if "^" not in style.special:
                text = re.sub(r"^\((.*)\)$", r"\1", constants[index])
                return _joined("^", [phrase(base), _Phrase(text)], style)
        return _joined(node.kind, list(map(phrase, node.arguments)), style)

    return phrase(tree).signed(style).text


def _is_whole(number: float) -> bool:
    return number.is_integer() and abs(number) < 1e15


def _numeral(text: str) -> _Phrase:
    size, n_signs = re.subn(r"^(\(?)-", r"\1", text)
    if "/" in size:
        return _Phrase(size, _Binding.PRODUCT, n_signs > 0)
    has_exponent = re.search(r"[\d)]e[-+]?\d|\\cdot", size)
    return _Phrase(size, _Binding.POWER if has_exponent else _Binding.ATOM, n_signs > 0)


def _joined(kind: str, parts: list[_Phrase], style: Notation) -> _Phrase:
    first, last = parts[0], parts[-1]
    if kind == "neg":
        return first._replace(is_negative=not first.is_negative)
    if kind in ("+", "-"):
        signs = ("+-"[(kind == "-") != each.is_negative] for each in parts[1:])
        rest = map(" {} {}".format, signs, (e.within(_Binding.PRODUCT, style) for e in parts[1:]))
        return _Phrase(first.signed(style).text + "".join(rest), _Binding.SUM)
    if kind in ("*", "/"):
        left = first.within(_Binding.PRODUCT, style)
        if kind in style.special:
            text = style.special[kind].format(first.text, last.text)
        elif kind == "/":
            text = f"{left}/{last.within(_Binding.POWER, style)}"
        else:
            times = r" \cdot " if style is LATEX and last.text[0].isdigit() else style.times
            text = left + times + last.within(_Binding.PRODUCT, style)
        return _Phrase(text, _Binding.PRODUCT, first.is_negative != last.is_negative)
    texts = [each.signed(style).text for each in parts]
    if kind in style.special:
        return _Phrase(style.special[kind].format(*texts))
    if kind == "^":
        power = style.power if texts[1].isalnum() else style.any_power
        base = first.signed(style).within(_Binding.ATOM, style)
        return _Phrase(power.format(base, texts[1]), _Binding.POWER)
    return _Phrase(style.call.format(kind, ", ".join(texts)))


def as_sympy(tree: Node, columns: Sequence[str], constants: Sequence[float | str] = ()) -> Any:
    """In plain symbols that have these names. A constant is a number or a name."""
    import sympy

    operations: dict[str, Callable[..., Any]] = {"+": operator.add, "-": operator.sub}
    operations |= {"*": operator.mul, "/": operator.truediv, "^": operator.pow, "neg": operator.neg}
    operations |= {"max": sympy.Max, "min": sympy.Min, "abs": partial(sympy.Abs, evaluate=False)}
    operations |= {"log10": lambda u: sympy.log(u, 10), "log2": lambda u: sympy.log(u, 2)}

    def converted(node: Node) -> Any:
        if node.arguments:
            if node.kind in operations:
                return operations[node.kind](*map(converted, node.arguments))
            # Under distribute(False), sin(-a - b) would take its sign out again and again.
            return getattr(sympy, node.kind)(converted(node.arguments[0]), evaluate=False)
        if node.kind != "number":
            leaf = (columns if node.kind == "column" else constants)[node.index]
            return sympy.Symbol(leaf) if isinstance(leaf, str) else sympy.Float(leaf)
        if _is_whole(node.number):
            return sympy.Integer(int(node.number))
        return sympy.pi if node.number == math.pi else sympy.Float(node.number)

    # Multiplied out, exp(-k*(t - 1700000000)) would overflow.
    with sympy.core.parameters.distribute(False):
        return converted(tree)


class Measured(Decimal):
    """Such as ``(7.3206 ± 0.0016)e-7``: the error has two digits, and the value ends with it.

    Constants that are strongly correlated get more, down to the `finest` error that each would have
    if the others were known. Otherwise rounding them one by one would give another function.
    """

    error: Decimal
    finest: Decimal

    def __new__(
        cls, value: Decimal | float, error: Decimal | float, finest: Decimal | float
    ) -> Self:
        number = super().__new__(cls, value)
        number.error, number.finest = abs(Decimal(error)), abs(Decimal(finest))
        return number

    def copy_abs(self) -> "Measured":
        return Measured(super().copy_abs(), self.error, self.finest)

    def __str__(self) -> str:
        value = Decimal(self)
        if self.error <= _ARITHMETIC * abs(value):
            return _in_digits(value, 12 if self.error < _ARITHMETIC * abs(value) / 100 else 10)
        lead = max(abs(value), self.error).adjusted()
        place = max(
            min(self.error.adjusted() - 1, (2 * self.finest or self.error).adjusted()), lead - 15
        )
        power = 0 if -4 < lead < 6 and place <= 0 else lead
        with localcontext(prec=40):
            last = Decimal(1).scaleb(place - power)
            value, error = (each.scaleb(-power).quantize(last) for each in (value, self.error))
        return f"({value:f} ± {error:f})" + f"e{power}" * bool(power)

    def __format__(self, *_: Any) -> str:
        return str(self)


def _in_digits(value: Decimal, count: int) -> str:
    digits, _, power = f"{float(value):.{count}g}".partition("e")
    return f"{digits}e{int(power)}" if power else digits


def conditional_errors(spread: Floats) -> Floats:
    """The error of each number if all the others were known, where theirs are ``spread @ u``."""
    errors = np.hypot.reduce(spread, axis=1, initial=0)
    is_free = errors > 0
    if is_free.any():
        inverse = np.linalg.pinv(spread[is_free] / errors[is_free, None], 1e-13)
        errors[is_free] /= np.maximum(np.linalg.norm(inverse, axis=0), 1)
    return errors
