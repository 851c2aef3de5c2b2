"""The form of a law, which is its terms without their coefficients, and what it costs to state."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from math import comb, log
from operator import and_, or_

import numpy as np

from vanishing._fitting.evidence.table import ScaledTable
from vanishing._model.polynomial import substituted
from vanishing._model.terms import Terms
from vanishing._monomials import Monomial, divisors, graded, n_monomials
from vanishing._typing import Array, Floats


@dataclass(frozen=True)
class Form:
    """Monomials in a table's columns, in ascending degree."""

    monomials: tuple[Monomial, ...]
    #: Whether all the squares share one coefficient, as in a circle or a sphere.
    is_round: bool = False

    @classmethod
    def of(cls, monomials: Iterable[Monomial], is_round: bool = False) -> "Form":
        distinct = {tuple(sorted(each)) for each in monomials}
        ordered = tuple(sorted(distinct, key=lambda each: (len(each), each)))
        return cls(ordered, is_round and sum(map(is_square, ordered)) > 1)

    @classmethod
    def dense(cls, columns: Iterable[int], degree: int) -> "Form":
        """Every monomial up to `degree`."""
        return cls.of(graded(list(columns), degree))

    @classmethod
    def sphere(cls, columns: Iterable[int]) -> "Form":
        return cls.of([(), *((j,) * power for j in columns for power in (1, 2))], is_round=True)

    def __len__(self) -> int:
        return len(self.monomials)

    @cached_property
    def columns(self) -> tuple[int, ...]:
        return tuple(sorted(set().union(*self.monomials)))

    @property
    def degree(self) -> int:
        return len(self.monomials[-1])

    @cached_property
    def powers(self) -> Floats:
        """The highest power of each of its columns."""
        highest = reduce(or_, map(Counter, self.monomials))
        return np.array([highest[j] for j in self.columns], float)

    @cached_property
    def n_free(self) -> int:
        """The number of coefficients that a fit determines. Their common scale is not one."""
        return len(self) - (sum(map(is_square, self.monomials)) if self.is_round else 1)

    @cached_property
    def terms(self) -> Terms:
        """The monomials, as functions of the form's own columns."""
        place = {column: number for number, column in enumerate(self.columns)}
        own = tuple(tuple(place[j] for j in each) for each in self.monomials)
        return Terms.of(own, len(place))

    def reduced(self, removable: Array) -> "Form":
        """Without the `removable` columns that all terms share."""
        if not self.monomials[0]:
            return self
        shared = reduce(and_, map(Counter, self.monomials))
        # A factor that changes sign is a part of the zero set, but its square adds nothing.
        common = +Counter({j: power - (not removable[j]) for j, power in shared.items()})
        rest = (tuple((Counter(each) - common).elements()) for each in self.monomials)
        return Form.of(rest, self.is_round)

    def origin(self, table: ScaledTable) -> Floats:
        """The table's middle, in those columns whose origin can be moved without adding a term."""
        known = set(self.monomials)
        fixed = {j for each in known for j, rest in divisors(each).items() if rest not in known}
        return np.array([0.0 if j in fixed else table.middle[j] for j in self.columns])

    def basis(self, table: ScaledTable) -> Floats:
        """Each column holds the terms' coefficients for one free parameter."""
        basis = np.eye(len(self))
        if not self.is_round:
            return basis
        squares = [number for number, each in enumerate(self.monomials) if is_square(each)]
        units = table.unit[[self.monomials[number][0] for number in squares]]
        basis[squares, squares[0]] = (units / units.max()) ** 2
        return np.delete(basis, squares[1:], axis=1)

    def about_zero(self, origin: Floats) -> Floats:
        """Turns coefficients about `origin` into those about zero."""
        numbers = {each: number for number, each in enumerate(self.monomials)}
        offset, ones = dict(zip(self.columns, -origin, strict=True)), dict.fromkeys(self.columns, 1)
        matrix = np.zeros((len(self), len(self)))
        for number, monomial in enumerate(self.monomials):
            for lower, weight in substituted(monomial, offset, ones):
                if weight:
                    matrix[numbers[lower], number] = weight
        return matrix

    def cost(self, table: ScaledTable) -> float:
        """The nats that it takes to name the columns, the degree, and the terms among all such."""
        n_columns, curved = len(self.columns), [each for each in self.monomials if len(each) > 1]
        cost = log(comb(table.n_columns, n_columns)) + self.degree
        if self.is_round and all(map(is_square, curved)):
            return cost + log(comb(n_columns + 1, len(self) - len(curved)))
        n_possible = n_monomials(n_columns, self.degree)
        if len(self) == n_possible:
            return cost
        # Over a narrow range many terms stand in for each other. Powers of a column that was set
        # are then the likeliest, and those of a measured one, which add a second root, the least.
        measured = [[j for j in each if not table.is_setting[j]] for each in curved]
        awkward = sum(2.5 * len(each) - 1.5 * len(set(each)) for each in measured)
        return cost + log(comb(n_possible, len(self))) + awkward / max(len(curved), 1)


def is_square(monomial: Monomial) -> bool:
    return len(monomial) == 2 and monomial[0] == monomial[1]
