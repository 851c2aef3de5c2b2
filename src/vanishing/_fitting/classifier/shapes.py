"""The sizes of a model's layers, and the largest ones that an operation budget allows."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, comb, sqrt

#: Beyond these a model takes long to train and gains little.
_MAX_TRAINED_MONOMIALS, _MAX_FIXED_MONOMIALS = 300, 1300
_COLUMNS_PER_DIRECTION = 6


@dataclass(frozen=True)
class Problem:
    """What the cost of a model depends on."""

    n_columns: int
    n_directions: int
    n_classes: int
    ops_per_column: int


@dataclass(frozen=True)
class Shape:
    """Columns, then directions, then terms, then polynomials, then class scores."""

    n_columns: int
    #: The width of the first projection. 0 if the next layer reads the columns themselves.
    n_directions: int
    degree: int
    #: How many squares of linear forms make up the terms. 0 if the terms are monomials.
    n_squares: int
    n_polynomials: int

    @property
    def uses_monomials(self) -> bool:
        return self.degree > 1 and not self.n_squares

    def n_ops(self, problem: Problem) -> int:
        """What `Circuit.n_ops` will be for a model of this shape."""
        ops = self.n_columns * (problem.ops_per_column + self.n_directions)
        n_terms = n_linear = self.n_directions or self.n_columns
        if self.n_squares:
            n_terms = self.n_squares
            ops += n_terms * (n_linear + 1)
        elif self.uses_monomials:
            n_terms = n_monomials(n_linear, self.degree)
            ops += n_terms - n_linear
        return ops + self.n_polynomials * (n_terms + 1 + problem.n_classes)


SMALLEST = Shape(n_columns=1, n_directions=0, degree=1, n_squares=0, n_polynomials=1)


def n_monomials(n_variables: int, degree: int) -> int:
    """How many there are from degree 1 up to `degree`."""
    return comb(n_variables + degree, degree) - 1


def trained_shape(problem: Problem, width: int, degree: int, balance: float, reach: float) -> Shape:
    """The shape of a refined model with `width` polynomials.

    `balance` is the number of squares per polynomial, and `reach` scales the projection. Squares of
    trained forms span the same quadrics as monomials, at a far lower cost when few are needed.
    """
    n_squares = ceil(balance * width) if degree == 2 else 0
    wanted = ceil(reach * 3.2 * sqrt(max(width, n_squares)))
    n_directions = min(problem.n_directions, wanted)
    if degree > 2:
        n_directions = _most_variables(n_directions, degree, _MAX_TRAINED_MONOMIALS)
    n_columns = _n_columns(problem, n_directions)
    if degree > 2 or n_squares >= n_monomials(problem.n_directions, 2):
        return Shape(n_columns, n_directions, degree, 0, width)
    next_width = n_squares or width
    if n_columns * next_width <= n_directions * (n_columns + next_width):
        n_directions = 0
    return Shape(n_columns, n_directions, degree, n_squares, width)


def fixed_shape(problem: Problem, width: int, degree: int, reach: float) -> Shape:
    """The shape of an unrefined model with `width` polynomials, which are sums of monomials."""
    n_directions = min(problem.n_directions, ceil(reach * 2.5 * sqrt(width)))
    n_directions = _most_variables(n_directions, degree, _MAX_FIXED_MONOMIALS)
    n_columns = _n_columns(problem, 2 * n_directions)
    return Shape(n_columns, n_directions, degree, 0, width)


def widest_within(
    budget: float, problem: Problem, shape_of: Callable[[int], Shape], max_width: int
) -> Shape | None:
    """The shape with the most polynomials within `budget`, or None if not even one fits."""
    widths = range(1, max_width + 1)
    width = bisect_right(widths, budget, key=lambda width: shape_of(width).n_ops(problem))
    return shape_of(width) if width else None


def _most_variables(n_variables: int, degree: int, limit: int) -> int:
    while n_monomials(n_variables, degree) > limit:
        n_variables -= 1
    return n_variables


def _n_columns(problem: Problem, n_directions: int) -> int:
    """Leaving out only a few columns would cost more time in gathering than it saves."""
    wanted = _COLUMNS_PER_DIRECTION * n_directions
    return wanted if wanted < 0.85 * problem.n_columns else problem.n_columns
