"""Monomials, each written as the ascending tuple of its variables: ``x0 * x2**2`` is (0, 2, 2).

In a law, the variable ``~j`` is the logarithm of column j. It is negative, and so it indexes from
the end of a sequence that holds the columns and then their logarithms in reverse.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from math import comb
from typing import TypeAlias

Monomial: TypeAlias = tuple[int, ...]


def column_of(variable: int) -> int:
    return max(variable, ~variable)


def has_log(monomial: Monomial) -> bool:
    return min(monomial, default=0) < 0


def columns_of(monomials: Iterable[Monomial]) -> list[int]:
    """The columns that occur, as they are or in a logarithm."""
    return sorted({column_of(each) for monomial in monomials for each in monomial})


def renumbered(monomial: Monomial, numbers: Sequence[int] | Mapping[int, int]) -> Monomial:
    """With ``numbers[j]`` in place of each column j."""
    return tuple(sorted(numbers[each] if each >= 0 else ~numbers[~each] for each in monomial))


def n_monomials(n_variables: int, degree: int) -> int:
    """The number of monomials up to `degree`, with the constant."""
    return comb(n_variables + degree, degree) if degree >= 0 else 0


def ascending(monomials: Iterable[Monomial]) -> list[Monomial]:
    """Sorted by DegRevLex with ``x0 > x1 > ...``: by degree, then by how few late variables."""
    return sorted(monomials, key=lambda monomial: (len(monomial), [-i for i in monomial[::-1]]))


def graded(variables: Sequence[int], degree: int) -> list[Monomial]:
    """Every monomial of at most `degree`, in the order 1, x, y, x^2, xy, y^2, ..."""
    return [each for d in range(degree + 1) for each in combinations_with_replacement(variables, d)]


def up_to_degree(n_variables: int, degree: int) -> list[Monomial]:
    """The same in `ascending` order."""
    return ascending(graded(range(n_variables), degree))


def divisors(monomial: Monomial) -> dict[int, Monomial]:
    """For each variable that occurs in `monomial`, what is left after dividing by it."""
    return {i: monomial[:place] + monomial[place + 1 :] for place, i in enumerate(monomial)}


def border(monomials: Sequence[Monomial], n_variables: int, *, full: bool) -> Iterator[Monomial]:
    """The products of `monomials` with each variable, once each.

    Unless the `full` border is wanted, only those whose divisors are all among `monomials`.
    """
    known = set(monomials)
    for monomial in monomials:
        for i in range(n_variables):
            product = tuple(sorted((*monomial, i)))
            parents = divisors(product).values()
            within = [parent for parent in parents if parent in known]
            if within[0] == monomial and (full or len(within) == len(parents)):
                yield product
