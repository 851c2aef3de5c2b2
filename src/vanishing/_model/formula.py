"""A formula as data: sums of power products, each of which may feed a function.

Node i is ``functions[i](sum of its terms)``, and a term is a coefficient times powers of the
*bases*. Those are the columns, and then the nodes. Node 0 is the result, and a node uses only later
ones. So ``2 x exp(-3 t)`` has two nodes, with one term each::

    coefficient   x  t  node 0  node 1
         2        1  0     0       1      owned by node 0, a plain sum
        -3        0  1     0       0      owned by node 1, an exponential

A search changes such a `Formula`. A user's own, or a standard form, is a `NamedFormula`. Either is
printed, exported and differentiated through its `tree`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction
from functools import cached_property, reduce
from typing import ClassVar

import numpy as np

from vanishing._model.checks import check_floats, check_indices, require
from vanishing._model.expression import (
    FUNCTIONS,
    PRIMITIVES,
    Node,
    Primitive,
    column_node,
    number_node,
    product_node,
)
from vanishing._typing import Array, Floats, Indices

#: Bounds on the work that a model file can ask for. Written out, a node is repeated at each use.
_MAX_NODES, MAX_WRITTEN_FACTORS, _MAX_DEPTH = 32, 250, 250


class Function(StrEnum):
    """What a node does to its sum."""

    SUM = "sum"
    EXP = "exp"
    LOG = "log"
    SIN = "sin"
    COS = "cos"
    ASIN = "asin"
    ATAN = "atan"
    SINH = "sinh"
    COSH = "cosh"
    TANH = "tanh"
    ABS = "abs"


CALCULUS = FUNCTIONS | {"sum": Primitive(np.positive, (lambda *_: 1.0,))}


@dataclass(frozen=True, eq=False)
class Formula:
    functions: tuple[Function, ...]
    #: The node of each term, in ascending order.
    owners: Indices
    #: For each term, its coefficient and then its exponent of each base.
    numbers: Floats
    #: Which numbers are fitted: the *constants*. The others are whole numbers or simple ratios.
    is_free: Array
    names: ClassVar[tuple[str, ...]] = ()
    title: ClassVar[str] = ""

    @property
    def coefficients(self) -> Floats:
        return self.numbers[:, 0]

    @property
    def exponents(self) -> Floats:
        return self.numbers[:, 1:]

    @property
    def n_columns(self) -> int:
        return self.numbers.shape[1] - 1 - len(self.functions)

    @property
    def constants(self) -> Floats:
        return self.numbers[self.is_free]

    @cached_property
    def n_constants(self) -> int:
        return int(np.count_nonzero(self.is_free))

    @property
    def used(self) -> Indices:
        """The columns that occur in it."""
        return np.flatnonzero(self.exponents[:, : self.n_columns].any(axis=0))

    @cached_property
    def spans(self) -> list[slice]:
        """The terms of each node."""
        ends = np.searchsorted(self.owners, np.arange(len(self.functions) + 1)).tolist()
        return list(map(slice, ends, ends[1:]))

    @property
    def length(self) -> int:
        """The columns, functions and numbers that are written, with a shared part counted once."""
        is_written = self.is_free | (np.abs(self.numbers) != 1) & (self.numbers != 0)
        is_written[:, 0] |= ~self.exponents.any(axis=1)
        n_functions = sum(each is not Function.SUM for each in self.functions)
        n_inputs = np.count_nonzero(self.exponents[:, : self.n_columns])
        return int(is_written.sum() + n_inputs + n_functions)

    @property
    def n_written_factors(self) -> float:
        """Its coefficients and powers, with those of a node counted at each use."""
        is_factor, lengths = self.exponents != 0, np.zeros(len(self.functions))
        for node, span in reversed(list(enumerate(self.spans))):
            own = is_factor[span]
            lengths[node] = np.sum(1 + own.sum(axis=1) + own[:, self.n_columns :] @ lengths)
        return float(lengths[0])

    def with_numbers(self, numbers: Floats) -> "Formula":
        changed = Formula(self.functions, self.owners, numbers, self.is_free)
        vars(changed)["spans"] = self.spans
        return changed

    def with_constants(self, constants: Floats) -> "Formula":
        numbers = self.numbers.copy()
        numbers[self.is_free] = constants
        return self.with_numbers(numbers)

    def in_own_columns(self) -> "Formula":
        """Without the columns that it does not use."""
        places = [0, *(1 + self.used), *range(1 + self.n_columns, self.numbers.shape[1])]
        return replace(self, numbers=self.numbers[:, places], is_free=self.is_free[:, places])

    def values(self, X: Floats) -> Floats:
        """At rows of shape (n_columns, n_rows). Not finite outside its domain."""
        bases = dict(enumerate(X))
        with np.errstate(all="ignore"):
            for node in reversed(range(len(self.functions))):
                total = np.zeros(X.shape[1])
                for term, *powers in self.numbers[self.spans[node]].tolist():
                    for base in np.flatnonzero(powers).tolist():
                        term = term * bases[base] ** powers[base]
                    total += term
                bases[len(X) + node] = CALCULUS[self.functions[node]].function(total)
        return bases[len(X)]

    def writing_order(self, node: int) -> list[int]:
        """The terms of a node, the simplest first. One with a plus leads, and x + K stays so."""

        def rank(term: int) -> tuple[float, ...]:
            own, inner = np.split(np.abs(self.exponents[term]), [self.n_columns])
            is_offset = bool(node and self.is_free[term, 0] and not self.exponents[term].any())
            return is_offset, inner.sum(), own.sum(), *-own

        terms = sorted(range(self.spans[node].start, self.spans[node].stop), key=rank)
        first = next((term for term in terms if self.coefficients[term] > 0), terms[0])
        return [first, *(term for term in terms if term != first)]

    @cached_property
    def tree(self) -> Node:
        """As it is written."""
        bases = {column: column_node(column) for column in range(self.n_columns)}
        for node, function in reversed(list(enumerate(self.functions))):
            terms = (self._term(term, bases) for term in self.writing_order(node))
            total = reduce(lambda *pair: Node("+", pair), terms)
            is_plain = function is Function.SUM
            bases[self.n_columns + node] = total if is_plain else Node(function.value, (total,))
        return bases[self.n_columns]

    def _term(self, term: int, bases: dict[int, Node]) -> Node:
        above, below = list[Node](), list[Node]()
        index = int(self.is_free[:term].sum())
        for place, value in enumerate(self.numbers[term].tolist()):
            if self.is_free[term, place]:
                constant, index = Node("constant", index=index), index + 1
                above.append(Node("^", (bases[place - 1], constant)) if place else constant)
            elif not place:
                top, bottom = map(number_node, _as_fraction(abs(value)))
                above, below = [top] * (top.number != 1), [bottom] * (bottom.number != 1)
            elif value:
                (above if value > 0 else below).append(_raised(bases[place - 1], abs(value)))
        size = product_node(above)
        size = Node("/", (size, product_node(below))) if below else size
        is_negative = self.coefficients[term] < 0 and not self.is_free[term, 0]
        return Node("neg", (size,)) if is_negative else size

    def check(self, n_columns: int) -> None:
        """Require that the parts fit together. A search makes too many to check each one."""
        n_nodes = len(self.functions)
        require(0 < n_nodes <= _MAX_NODES, "a formula has too many parts, or none")
        check_indices("owners", self.owners, below=n_nodes)
        check_floats("numbers", self.numbers, (len(self.owners), 1 + n_columns + n_nodes))
        is_mask = self.is_free.dtype == bool and self.is_free.shape == self.numbers.shape
        require(is_mask, "a formula's constants are not among its numbers")
        is_sorted = (np.diff(self.owners) >= 0).all() and len(set(self.owners)) == n_nodes
        require(is_sorted and self.functions[0] is Function.SUM, "a formula's terms are misplaced")
        uses = self.exponents[:, n_columns:] != 0
        require((uses <= (self.owners[:, None] < range(n_nodes))).all(), "a formula is circular")
        require(self.n_written_factors <= MAX_WRITTEN_FACTORS, "a formula is too large")


def as_ratio(fixed: float) -> Fraction:
    return Fraction(fixed).limit_denominator(10**4)


def _as_fraction(fixed: float) -> tuple[float, float]:
    """A number that is no simple ratio, such as the origin 5e-7, stands over 1."""
    ratio = as_ratio(fixed)
    return ratio.as_integer_ratio() if abs(ratio - fixed) <= 1e-9 * fixed else (fixed, 1)


def _raised(base: Node, exponent: float) -> Node:
    above, below = map(number_node, _as_fraction(exponent))
    if exponent in (1, 0.5):
        return base if exponent == 1 else Node("sqrt", (base,))
    return Node("^", (base, above if below.number == 1 else Node("/", (above, below))))


@dataclass(frozen=True, eq=False)
class NamedFormula:
    """A formula whose constants have names."""

    #: The nodes of its tree, each before its arguments: their kinds, and their indices or numbers.
    kinds: tuple[str, ...]
    operands: Floats
    names: tuple[str, ...]
    constants: Floats
    #: Such as "Michaelis-Menten". Empty unless it is a standard form.
    title: str = ""

    @classmethod
    def of(
        cls, tree: Node, names: Sequence[str], constants: Floats, title: str = ""
    ) -> "NamedFormula":
        kinds = tuple(node.kind for node in tree.walk())
        operands = np.array([node.index + node.number for node in tree.walk()])
        return cls(kinds, operands, tuple(names), constants, title)

    @cached_property
    def tree(self) -> Node:
        nodes = zip(self.kinds, self.operands.tolist(), strict=True)
        tree = _taken(nodes, _MAX_DEPTH)
        require(next(nodes, None) is None, "a formula has parts left over")
        return tree

    @property
    def n_constants(self) -> int:
        return len(self.names)

    @property
    def used(self) -> Indices:
        return np.array(self.tree.indices("column"), np.intp)

    @property
    def length(self) -> int:
        """The columns, functions and numbers that are written."""
        return sum(kind.isalnum() and kind not in ("neg", "sqrt") for kind in self.kinds)

    def with_constants(self, constants: Floats) -> "NamedFormula":
        return replace(self, constants=constants)

    def in_own_columns(self) -> "NamedFormula":
        return self.renumbered(self.used.tolist().index)

    def renumbered(self, column: Callable[[int], int]) -> "NamedFormula":
        tree = self.tree.replaced("column", lambda j: column_node(column(j)))
        return self.of(tree, self.names, self.constants, self.title)

    def values(self, X: Floats) -> Floats:
        """At rows of shape (n_columns, n_rows). Not finite outside its domain."""
        return self.tree.values(X, self.constants) + np.zeros(X.shape[1])

    def check(self, n_columns: int) -> None:
        check_floats("operands", self.operands, (len(self.kinds),))
        check_floats("constants", self.constants, (len(set(self.names)),))
        is_whole = self.tree.indices("constant") == list(range(self.n_constants))
        is_whole &= len(self.constants) == self.n_constants
        require(is_whole and self.used.tolist() == list(range(n_columns)), "a formula lacks parts")


def _taken(nodes: Iterator[tuple[str, float]], depth: int) -> Node:
    """The tree that the next nodes make up."""
    kind, operand = next(nodes, ("", 0))
    if kind == "number":
        return Node(kind, number=operand)
    if kind in ("column", "constant"):
        return Node(kind, index=int(operand))
    require(kind in PRIMITIVES and depth, "a formula is incomplete, or nested too deeply")
    return Node(kind, tuple(_taken(nodes, depth - 1) for _ in PRIMITIVES[kind].slopes))
