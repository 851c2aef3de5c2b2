"""A formula whose constants have names: a user's own, or a standard form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vanishing._model.checks import check_floats, require
from vanishing._model.expression import PRIMITIVES, Node
from vanishing._typing import Floats, Indices

_MAX_DEPTH = 250


@dataclass(frozen=True, eq=False)
class NamedFormula:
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
        used = self.used.tolist()
        tree = self.tree.replaced("column", lambda j: Node("column", index=used.index(j)))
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
