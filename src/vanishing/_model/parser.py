"""Users' formulas and rules, from text to `Node`s. The text is parsed and never evaluated.

Python's parser sees a copy in which each name is a placeholder. So a column may be called
``yield`` or ``total.cost``, and any other name can be given in quotes.
"""

import ast
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple, NoReturn

from vanishing._errors import InputError
from vanishing._model.expression import FUNCTIONS, Node, column_node, number_node

_MAX_LENGTH, _MAX_DEPTH = 4000, 100
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<name>[^\W\d][\w.]*|"(?:[^"\\]|\\.)*"|'[^']*'|`[^`]*`)
    |(?P<sign>\*\*|[<>=]=?|[-+*/^(),\N{MINUS SIGN}≤≥])
    |(?P<other>\S)""",
    re.VERBOSE,
)
_IN_PYTHON = {"^": "**", "=": "==", "\N{MINUS SIGN}": "-", "≤": "<=", "≥": ">="}
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_RELATIONS = {ast.Eq: "=", ast.LtE: "<=", ast.GtE: ">=", ast.Lt: "<", ast.Gt: ">"}
_LOGIC = ("!", "&", "|", "and", "or", "not")
_SYNONYMS = {"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}


class Comparison(NamedTuple):
    left: Node
    #: One of =, <=, >=, < and >.
    relation: str
    right: Node


def parse_formula(
    text: str, columns: Sequence[str], target: str | None = None
) -> tuple[Node, tuple[str, ...]]:
    """An expression, and the names of its constants in their order. It may begin "target ="."""
    parser = _Parser(text, columns, "formula")
    body = parser.body
    if isinstance(body, ast.Compare) and [type(each) for each in body.ops] == [ast.Eq]:
        if not (isinstance(body.left, ast.Name) and parser.name(body.left) in (target, "y")):
            parser.fail(body.left, "Only the target may stand before =. Give the right side alone.")
        body = body.comparators[0]
    tree = parser.node(body)
    if parser.eulers and "e" in parser.constants:
        parser.fail(parser.eulers, "Elsewhere e is a constant to fit. Rename that, or write exp().")
    return tree, tuple(parser.constants)


def parse_rule(text: str, columns: Sequence[str]) -> list[Comparison]:
    """The comparisons of a rule among columns. ``0 <= x <= 1`` has two."""
    parser = _Parser(text, columns, "rule")
    if not isinstance(body := parser.body, ast.Compare):
        parser.fail(body, "It compares nothing. Join two sides with =, <=, >=, < or >.")
    sides = [parser.node(each) for each in (body.left, *body.comparators)]
    if not any("column" in side.kinds for side in sides):
        parser.fail(body, "It uses no column.")
    relations = [_RELATIONS[type(each)] for each in body.ops]
    return list(map(Comparison, sides, relations, sides[1:]))


def columns_in(text: str, columns: Sequence[str]) -> list[int]:
    """The columns that a text mentions, whether or not it can be read."""
    names = {_unquoted(token[0], columns) for token in _TOKEN.finditer(text) if token["name"]}
    return [column for column, name in enumerate(columns) if name in names]


def _unquoted(word: str, columns: Sequence[str]) -> str:
    if word[0] == '"' and word[1:-1] not in columns:
        with suppress(ValueError):
            return str(json.loads(word))  # As names are printed.
    return word[1:-1] if word[0] in "\"'`" else word


class _Parser:
    def __init__(self, text: str, columns: Sequence[str], noun: str) -> None:
        if len(text) > _MAX_LENGTH:
            raise InputError(f"A {noun} may have {_MAX_LENGTH} characters, not {len(text)}.")
        self.text, self.columns, self.noun = text, list(columns), noun
        self.constants: list[str] = []
        #: Where e stands for Euler's number, if anywhere.
        self.eulers: ast.expr | None = None
        #: The token that each character of Python's copy comes from.
        self._tokens: list[re.Match[str]] = []
        source, opened = "", list[int]()
        for token in _TOKEN.finditer(text):
            self._check(token, opened)
            is_word = token.lastgroup in ("name", "number")
            source += ("_" if is_word else _IN_PYTHON.get(token[0], token[0])) + " "
            self._tokens += [token] * (len(source) - len(self._tokens))
        if opened:
            self.fail(opened[-1], "This bracket is never closed.")
        try:
            self.body = ast.parse(source, mode="eval").body
        except SyntaxError as error:
            is_inside = 0 < (error.offset or 0) < len(source)
            place = self._tokens[(error.offset or 0) - 1].start() if is_inside else len(text)
            self.fail(place, "A number, a name or a bracket is missing here.")
        except (RecursionError, MemoryError):  # How Python's parser refuses deep nesting.
            self.fail(0, "It is nested too deeply.")

    def _check(self, token: re.Match[str], opened: list[int]) -> None:
        """Find the mistakes that Python would describe in its own terms."""
        last = self._tokens[-1] if self._tokens else None
        if self.noun == "rule" and token[0] in _LOGIC and token[0] not in self.columns:
            self.fail(token.start(), "A rule compares by =, <=, >=, < or >. For 'and', give two.")
        if token.lastgroup == "other":
            self.fail(token.start(), "This character can only stand in a name, between quotes.")
        is_call = last and last.lastgroup == "name" and token[0] == "("
        is_operand = token.lastgroup != "sign" or (token[0] == "(" and not is_call)
        if is_operand and last and (last.lastgroup != "sign" or last[0] == ")"):
            advice = "Write products with *, and a name that has spaces in quotes."
            self.fail(token.start(), f"An operator is missing here. {advice}")
        if token[0] == "(":
            opened.append(token.start())
            if len(opened) > _MAX_DEPTH:
                self.fail(token.start(), "It is nested too deeply.")
        elif token[0] == ")":
            if not opened:
                self.fail(token.start(), "This bracket was never opened.")
            opened.pop()

    def node(self, part: ast.expr, depth: int = 0) -> Node:
        if depth > _MAX_DEPTH:
            self.fail(part, "It is nested too deeply, or has too many terms.")
        match part:
            case ast.Name():
                return self._leaf(part)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.node(operand, depth + 1)
            case ast.UnaryOp(ast.USub(), operand):
                kind, arguments = "neg", [operand]
            case ast.BinOp(ast.Name() as base, ast.Pow(), power) if self._is_eulers(base, power):
                kind, arguments, self.eulers = "exp", [power], base
            case ast.BinOp(left, operator, right):
                kind, arguments = _OPERATORS[type(operator)], [left, right]
            case ast.Call(ast.Name() as function, arguments, []):
                kind = self._function(function, len(arguments))
            case ast.Compare():
                self.fail(part, "A comparison cannot stand here.")
            case _:
                self.fail(part, "This is not arithmetic. Look for a stray comma or operator.")
        return Node(kind, tuple(self.node(each, depth + 1) for each in arguments))

    def name(self, part: ast.Name) -> str:
        return _unquoted(self._tokens[part.col_offset][0], self.columns)

    def _is_eulers(self, base: ast.Name, power: ast.expr) -> bool:
        """Whether this is e^(-k*t). A column e is itself, and so is the constant in e^2."""
        words = [each for each in ast.walk(power) if isinstance(each, ast.Name)]
        has_name = any(self._tokens[each.col_offset]["name"] for each in words)
        return self.name(base) == "e" and "e" not in self.columns and has_name

    def _leaf(self, part: ast.Name) -> Node:
        name, token = self.name(part), self._tokens[part.col_offset]
        if token.lastgroup == "number":
            if math.isinf(float(name)):
                self.fail(part, "This number is too large.")
            return number_node(float(name))
        if name in self.columns:
            return column_node(self.columns.index(name))
        if token[0] in ("pi", "π"):
            return number_node(math.pi)
        if self.noun == "rule" or not token[0].isidentifier():
            near = get_close_matches(name, self.columns, 3) or self.columns[:12]
            self.fail(part, f"There is no such column of numbers. Did you mean one of {near}?")
        if name not in self.constants:
            self.constants.append(name)
        return Node("constant", index=self.constants.index(name))

    def _function(self, part: ast.Name, n_arguments: int) -> str:
        name = self.name(part).lower()
        if (name := _SYNONYMS.get(name, name)) not in FUNCTIONS:
            known = ", ".join(FUNCTIONS)
            self.fail(part, f"This is not a function. Write a product with *, or use {known}.")
        if n_arguments != (wanted := len(FUNCTIONS[name].slopes)):
            self.fail(part, f"{name} takes {['one argument', 'two arguments'][wanted - 1]}.")
        return name

    def fail(self, place: ast.expr | int, problem: str) -> NoReturn:
        start = place if isinstance(place, int) else self._tokens[place.col_offset].start()
        rest = self.text[start : start + 12]
        where = f"character {start + 1}, where it has {rest!r}" if rest else "its end"
        raise InputError(
            f"The {self.noun} {self.text[:200]!r} cannot be read at {where}. {problem}"
        )
