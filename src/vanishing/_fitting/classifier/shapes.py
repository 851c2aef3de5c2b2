"""The sizes of a model's layers, and the largest ones that a budget allows."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import TypeAlias

from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.embedding import Extent
from vanishing._monomials import n_monomials

#: Beyond these a model takes long to train and gains little.
_MAX_QUADRATIC_MONOMIALS, _MAX_HIGHER_MONOMIALS = 900, 300
#: So few monomials cost less than the linear forms that squares would need.
_FEW_MONOMIALS = 64


@dataclass(frozen=True)
class Setting:
    """One point of the search for a model."""

    #: The most polynomials. A budget may allow fewer.
    width: int
    degree: int = 2
    #: Scales the regularisation: the noise when refining, and otherwise the penalty.
    strength: float = 1.0
    columns_per_direction: int = 6
    #: When not refining, how small a polynomial must be on its own class relative to all classes.
    tolerance: float = 1.0


@dataclass(frozen=True)
class Sizes:
    """Columns, then directions, then terms, then polynomials, then class scores."""

    n_columns: int
    #: The width of the first projection. 0 if the next layer reads the columns themselves.
    n_directions: int
    degree: int
    #: How many squares of linear forms make up the terms. 0 if the terms are monomials.
    n_squares: int
    #: 0 in a linear model, whose head reads the columns.
    n_polynomials: int
    #: How many of the last directions are terms by themselves, but are in no product.
    n_unmultiplied: int = 0

    @property
    def uses_monomials(self) -> bool:
        return self.degree > 1 and not self.n_squares

    def n_ops(self, problem: Extent) -> int:
        """What `Circuit.n_ops` will be for a model of this shape."""
        ops = self.n_columns * (problem.ops_per_column + self.n_directions)
        n_terms = n_linear = self.n_directions or self.n_columns
        if self.n_squares:
            n_terms = self.n_squares
            ops += n_terms * (n_linear + 1)
        elif self.uses_monomials:
            n_terms = n_monomials(n_linear - self.n_unmultiplied, self.degree) - 1
            n_terms += self.n_unmultiplied
            ops += n_terms - n_linear
        ops += self.n_polynomials * (n_terms + 1)
        return ops + (self.n_polynomials or n_terms) * problem.n_classes

    def n_bytes(self, problem: Extent, budget: Budget) -> int:
        """A bound on `Classifier.n_bytes`. A monomial's product counts as a weight."""
        n_units = self.n_squares + self.n_polynomials
        n_weights = self.n_ops(replace(problem, ops_per_column=0)) - n_units
        total = budget.dense_bytes(n_weights, self.n_directions + n_units + problem.n_classes)
        n_gathered = n_monomials(self.n_directions, self.degree) * self.uses_monomials
        return total + budget.input_bytes(self.n_columns, problem.ops_per_column, n_gathered)

    def fits(self, problem: Extent, budget: Budget) -> bool:
        n_bytes = self.n_bytes(problem, budget)
        return self.n_ops(problem) <= budget.ops and n_bytes <= budget.bytes


ShapeRule: TypeAlias = Callable[[Extent, Setting], Sizes]

SMALLEST = Sizes(n_columns=1, n_directions=0, degree=1, n_squares=0, n_polynomials=1)


def trained_shape(problem: Extent, setting: Setting) -> Sizes:
    """The shape of a refined model.

    Squares of trained forms span the same quadrics as monomials, and far fewer of them will do.
    """
    width, degree = setting.width, setting.degree
    n_squares = ceil(1.2 * width) if degree == 2 else 0
    wanted = ceil(3.2 * sqrt(max(width, n_squares)))
    n_directions = min(problem.n_directions, wanted)
    if degree > 2:
        n_directions = _most_variables(n_directions, degree)
    n_columns = _n_columns(problem, setting.columns_per_direction * n_directions)
    n_quadratic = n_monomials(problem.n_directions, 2) - 1
    if degree > 2 or n_quadratic <= min(n_squares, _FEW_MONOMIALS):
        return Sizes(n_columns, n_directions, degree, 0, width)
    if n_quadratic > _FEW_MONOMIALS:
        n_squares = min(n_squares, 3 * n_quadratic // 4)
    next_width = n_squares or width
    if n_columns * next_width <= n_directions * (n_columns + next_width):
        n_directions = 0
    return Sizes(n_columns, n_directions, degree, n_squares, width)


def fixed_shape(problem: Extent, setting: Setting) -> Sizes:
    """The shape of an unrefined model, whose polynomials are sums of monomials."""
    if setting.degree == 1:
        return trained_shape(problem, setting)
    n_directions = min(problem.n_directions, ceil(2.5 * sqrt(setting.width)))
    n_directions = _most_variables(n_directions, setting.degree)
    n_columns = _n_columns(problem, 2 * setting.columns_per_direction * n_directions)
    spare = min(problem.n_directions, n_columns) - n_directions if setting.degree == 2 else 0
    spare = min(spare, setting.width // 20)
    return Sizes(n_columns, n_directions + spare, setting.degree, 0, setting.width, spare)


def widest_within(
    budget: Budget, problem: Extent, shape_of: ShapeRule, setting: Setting
) -> Sizes | None:
    """The shape for `setting`, narrowed until it is within `budget`. None if no width is."""

    def at(width: int) -> Sizes:
        return shape_of(problem, replace(setting, width=width))

    widths = range(1, setting.width + 1)
    if width := bisect_left(widths, True, key=lambda width: not at(width).fits(problem, budget)):
        return at(width)
    return SMALLEST if setting.degree == 1 and SMALLEST.fits(problem, budget) else None


def _most_variables(n_variables: int, degree: int) -> int:
    limit = _MAX_QUADRATIC_MONOMIALS if degree == 2 else _MAX_HIGHER_MONOMIALS
    while n_monomials(n_variables, degree) - 1 > limit:
        n_variables -= 1
    return n_variables


def _n_columns(problem: Extent, wanted: int) -> int:
    """Leaving out only a few columns would cost more time in gathering than it saves."""
    return wanted if wanted < 0.85 * problem.n_columns else problem.n_columns
