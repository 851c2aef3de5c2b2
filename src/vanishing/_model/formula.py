"""A formula as data: sums of power products, each of which may feed a function.

Node i is ``functions[i](sum of its terms)``, and a term is a coefficient times powers of the
*bases*. Those are the columns, and then the nodes. Node 0 is the result, and a node uses only later
ones. So ``2 x exp(-3 t)`` has two nodes, with one term each::

    coefficient   x  t  node 0  node 1
         2        1  0     0       1      owned by node 0, a plain sum
        -3        0  1     0       0      owned by node 1, an exponential
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from vanishing._model.checks import check_floats, check_indices, require
from vanishing._typing import Array, Floats, Indices

#: Bounds on the work that a model file can ask for. Written out, a node is repeated at each use.
_MAX_NODES, _MAX_WRITTEN_TERMS = 32, 5000


class Function(StrEnum):
    """What a node does to its sum. The names are those of C and SymPy."""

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


#: Each function, and its derivative.
CALCULUS: dict[Function, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    Function.SUM: (np.positive, np.ones_like),
    Function.EXP: (np.exp, np.exp),
    Function.LOG: (np.log, np.reciprocal),
    Function.SIN: (np.sin, np.cos),
    Function.COS: (np.cos, lambda u: -np.sin(u)),
    Function.ASIN: (np.arcsin, lambda u: 1 / np.sqrt(np.maximum(1 - u * u, 1e-12))),
    Function.ATAN: (np.arctan, lambda u: 1 / (1 + u * u)),
    Function.SINH: (np.sinh, np.cosh),
    Function.COSH: (np.cosh, np.sinh),
    Function.TANH: (np.tanh, lambda u: 1 - np.tanh(u) ** 2),
}


@dataclass(frozen=True, eq=False)
class Formula:
    functions: tuple[Function, ...]
    #: The node of each term, in ascending order.
    owners: Indices
    #: For each term, its coefficient and then its exponent of each base.
    numbers: Floats
    #: Which numbers are fitted: the *constants*. The others are whole numbers or simple ratios.
    is_free: Array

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
        return (
            int(is_written.sum() + np.count_nonzero(self.exponents[:, : self.n_columns]))
            + n_functions
        )

    def with_numbers(self, numbers: Floats) -> "Formula":
        changed = Formula(self.functions, self.owners, numbers, self.is_free)
        vars(changed)["spans"] = self.spans
        return changed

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
                bases[len(X) + node] = CALCULUS[self.functions[node]][0](total)
        return bases[len(X)]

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
        lengths = np.zeros(n_nodes)
        for node in reversed(range(n_nodes)):
            lengths[node] = np.sum(1 + uses[self.spans[node]] @ lengths)
        require(lengths[0] <= _MAX_WRITTEN_TERMS, "a formula is too large")
