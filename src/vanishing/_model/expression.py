"""An arithmetic expression as a tree, with its values and derivatives.

``vmax*conc/(km + conc)`` has four leaves: constant 0, column 0, constant 1 and column 0 again.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Literal, NamedTuple

import numpy as np

from vanishing._typing import Floats

#: The leaves that stand for a value which is given later.
Variable = Literal["column", "constant"]


class Primitive(NamedTuple):
    function: Callable[..., Any]
    #: The derivative by each argument, as a function of the result and the arguments.
    slopes: tuple[Callable[..., Any], ...]


OPERATORS = {
    "+": Primitive(np.add, (lambda *_: 1.0, lambda *_: 1.0)),
    "-": Primitive(np.subtract, (lambda *_: 1.0, lambda *_: -1.0)),
    "*": Primitive(np.multiply, (lambda _, u, v: v, lambda _, u, v: u)),
    "/": Primitive(np.divide, (lambda _, u, v: 1 / v, lambda f, u, v: -f / v)),
    "^": Primitive(np.power, (lambda _, u, v: v * u ** (v - 1), lambda f, u, v: f * np.log(u))),
    "neg": Primitive(np.negative, (lambda *_: -1.0,)),
}
FUNCTIONS = {
    "exp": Primitive(np.exp, (lambda f, _: f,)),
    "log": Primitive(np.log, (lambda _, u: 1 / u,)),
    "log10": Primitive(np.log10, (lambda _, u: 1 / (u * np.log(10)),)),
    "log2": Primitive(np.log2, (lambda _, u: 1 / (u * np.log(2)),)),
    "sqrt": Primitive(np.sqrt, (lambda f, _: 0.5 / f,)),
    "abs": Primitive(np.abs, (lambda _, u: np.sign(u),)),
    "sin": Primitive(np.sin, (lambda _, u: np.cos(u),)),
    "cos": Primitive(np.cos, (lambda _, u: -np.sin(u),)),
    "tan": Primitive(np.tan, (lambda f, _: 1 + f * f,)),
    "asin": Primitive(np.arcsin, (lambda _, u: np.maximum(1 - u * u, 1e-12) ** -0.5,)),
    "acos": Primitive(np.arccos, (lambda f, _: -1 / np.sin(f),)),
    "atan": Primitive(np.arctan, (lambda _, u: 1 / (1 + u * u),)),
    "sinh": Primitive(np.sinh, (lambda _, u: np.cosh(u),)),
    "cosh": Primitive(np.cosh, (lambda _, u: np.sinh(u),)),
    "tanh": Primitive(np.tanh, (lambda f, _: 1 - f * f,)),
    "max": Primitive(np.maximum, (lambda _, u, v: 1.0 * (u > v), lambda _, u, v: 1.0 * (u <= v))),
    "min": Primitive(np.minimum, (lambda _, u, v: 1.0 * (u < v), lambda _, u, v: 1.0 * (u >= v))),
}
PRIMITIVES = OPERATORS | FUNCTIONS


def _operator(kind: str, order: int = 1) -> Callable[..., "Node"]:
    return lambda *arguments: applied(kind, *arguments[::order])


@dataclass(frozen=True)
class Node:
    """An operator or function of some nodes, or a leaf: a column, constant or number.

    Python's operators fold numbers, as `applied` does. The constructor leaves them as written.
    """

    kind: str
    arguments: tuple["Node", ...] = ()
    #: Which column or constant it is.
    index: int = 0
    number: float = 0.0

    __add__, __sub__, __mul__ = _operator("+"), _operator("-"), _operator("*")
    __radd__, __rmul__ = _operator("+", -1), _operator("*", -1)
    __truediv__, __abs__ = _operator("/"), _operator("abs")

    def walk(self) -> Iterator["Node"]:
        """Itself and all the nodes under it, from left to right."""
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    @cached_property
    def kinds(self) -> frozenset[str]:
        return frozenset(node.kind for node in self.walk())

    @cached_property
    def _variables(self) -> frozenset[tuple[str, int]]:
        return frozenset((node.kind, node.index) for node in self.walk() if not node.arguments)

    def indices(self, kind: Variable) -> list[int]:
        """The columns or the constants that occur in it, in ascending order."""
        return sorted(index for own, index in self._variables if own == kind)

    def degree(self, kind: Variable, indices: Container[int]) -> float:
        """As a polynomial in these columns or constants. Infinite if it is none."""
        degrees = [each.degree(kind, indices) for each in self.arguments]
        if not degrees:
            return self.kind == kind and self.index in indices
        if self.kind in ("+", "-", "neg", "*"):
            return sum(degrees) if self.kind == "*" else max(degrees)
        if self.kind == "/" and not degrees[1]:
            return degrees[0]
        power = self.arguments[-1].number
        if self.kind == "^" and power > 0 and power.is_integer():
            return degrees[0] * power
        return np.inf if any(degrees) else 0

    def replaced(self, kind: Variable, leaves: Callable[[int], "Node"]) -> "Node":
        """With another node in the place of each column, or of each constant."""
        if self.kind == kind:
            return leaves(self.index)
        arguments = tuple(each.replaced(kind, leaves) for each in self.arguments)
        return Node(self.kind, arguments) if arguments else self

    def values(self, columns: Any, constants: Any = ()) -> Floats:
        """`columns[j]` and `constants[k]` may be arrays that broadcast. NaN outside its domain."""
        with np.errstate(all="ignore"):
            return self._forward(columns, constants, {})

    def linearised(
        self, by: Variable, columns: Any, constants: Any = (), only: Iterable[int] | None = None
    ) -> tuple[Floats, dict[int, Floats]]:
        """The values, and the derivative by each column or constant in it, or `only` some.

        A derivative that is not finite, as that of x^p by p at x = 0, is given as 0.
        """
        known: dict[int, Floats] = {}
        slopes: dict[int, Floats] = {}
        wanted = {(by, index) for index in (self.indices(by) if only is None else only)}

        def backward(node: Node, slope: Any) -> None:
            if node.kind == by:
                finite = np.where(np.isfinite(slope), slope, 0.0)
                slopes[node.index] = slopes.get(node.index, zeros) + finite
                return
            inputs = [known[id(each)] for each in (node, *node.arguments)]
            for argument, rule in zip(node.arguments, PRIMITIVES[node.kind].slopes, strict=True):
                if not wanted.isdisjoint(argument._variables):
                    backward(argument, slope * rule(*inputs))

        with np.errstate(all="ignore"):
            zeros = np.zeros_like(values := self._forward(columns, constants, known))
            if wanted:
                backward(self, 1.0)
        return values, slopes

    def _forward(self, columns: Any, constants: Any, known: dict[int, Floats]) -> Floats:
        """Records the value of each node in `known`, under its id."""
        if self.arguments:
            inputs = [each._forward(columns, constants, known) for each in self.arguments]
            value = PRIMITIVES[self.kind].function(*inputs)
        elif self.kind == "number":
            value = np.float64(self.number)
        else:
            value = (columns if self.kind == "column" else constants)[self.index]
        known[id(self)] = value
        return value


def number_node(value: float) -> Node:
    return Node("number", number=float(value))


def column_node(index: int) -> Node:
    return Node("column", index=index)


def product_node(factors: Sequence[Node]) -> Node:
    return reduce(lambda *pair: Node("*", pair), factors) if factors else number_node(1)


def applied(kind: str, *arguments: Node | float) -> Node:
    """An operator or function of nodes and numbers, unless its result is known."""
    parts = [each if isinstance(each, Node) else number_node(each) for each in arguments]
    node, zero = Node(kind, tuple(parts)), number_node(0)
    if all(each.kind == "number" for each in parts):
        return number_node(float(node.values(())))
    if (kind == "*" and zero in parts) or (kind == "/" and parts[0] == zero):
        return zero
    neutral = {"+": zero, "-": zero, "*": number_node(1)}.get(kind)
    if parts[-1] == neutral:
        return parts[0]
    return parts[1] if kind != "-" and parts[0] == neutral else node
