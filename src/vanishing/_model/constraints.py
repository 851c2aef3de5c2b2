"""Laws and users' rules in one form: how far a row misses, and how far it may."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from vanishing._model.checks import check_floats
from vanishing._model.expression import Node, applied, column_node, number_node
from vanishing._model.law import FINEST, ROUNDINGS, Law, Verdict
from vanishing._model.parser import Comparison, parse_rule
from vanishing._monomials import Monomial, divisors
from vanishing._typing import Array, Floats

#: A miss counts for at most this many times what is allowed. So does one that is not a number.
WORST = 1000.0
#: Keeps an allowance above zero, in float32 too.
_TINY = 1e-37
#: A rule allows for values that were written with 15 digits.
FINEST_PRECISION = 2e-15
#: Stands for `Constraint.error`, which depends on the type that holds the rows.
_ERROR = Node("constant")


@dataclass(frozen=True)
class Constraint:
    """A row breaks it if `miss` exceeds `allowed`."""

    miss: Node
    allowed: Node
    #: Whether only rounding is allowed for. Otherwise it is noise, and a near miss is strange too.
    is_exact: bool
    #: The relative rounding error of the fitted rows.
    precision: float

    @cached_property
    def columns(self) -> list[int]:
        return self.miss.indices("column")

    @cached_property
    def n_ops(self) -> int:
        """Each distinct operation, the search for a gap, and the step from ratio to score."""
        steps = {node for part in (self.miss, self.allowed) for node in part.walk()}
        return sum("column" in node.kinds for node in steps) + 4

    def error(self, precision: float) -> float:
        """The share of a value that arithmetic may lose, in rows of this `precision`."""
        return ROUNDINGS * max(precision, self.precision)

    def ratios(self, X: Array, precision: float) -> Floats:
        """Each row's miss over what is allowed, from 0 to `WORST`. Zero where it has a gap."""
        columns = {j: X[:, j].astype(np.float64) for j in self.columns}
        error = self.error(precision)
        miss, allowed = self.miss.values(columns, [error]), self.allowed.values(columns, [error])
        with np.errstate(all="ignore"):
            ratios = np.where(miss < np.inf, miss / allowed, WORST)
        has_gap = np.isnan([*columns.values()]).any(axis=0)
        return np.where(has_gap, 0, np.fmax(ratios, 0).clip(max=WORST))


@dataclass(frozen=True, eq=False)
class Rule:
    """An equation or inequality that the user gave."""

    text: str
    names: tuple[str, ...]
    #: In an equation, column j may be off by ``absolute[j] + relative[j] * |x|``, from rounding.
    absolute: Floats
    relative: Floats

    def __post_init__(self) -> None:
        for name in ("absolute", "relative"):
            check_floats(name, getattr(self, name), (len(self.names),))
        _ = self.comparisons  # Text that cannot be read is refused at once.

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return parse_rule(self.text, self.names)

    @property
    def columns(self) -> list[int]:
        sides = (side for left, _, right in self.comparisons for side in (left, right))
        return sorted({column for side in sides for column in side.indices("column")})

    @cached_property
    def constraints(self) -> list[Constraint]:
        return [each for each in map(self._constraint, self.comparisons) if each.columns]

    def is_broken(self, X: Array, precision: float) -> Array:
        return np.any([each.ratios(X, precision) > 1 for each in self.constraints], axis=0)

    def _constraint(self, comparison: Comparison) -> Constraint:
        left, relation, right = comparison
        miss = right - left if relation[0] == ">" else left - right

        def change(j: int) -> Node:
            """In the miss, if column j is off by all that it may be."""
            absolute, relative = (self.absolute[j], self.relative[j]) if relation == "=" else (0, 0)
            step = absolute + (relative + _ERROR) * abs(column_node(j))
            moved = miss.replaced("column", lambda k: column_node(k) + (step if k == j else 0))
            return abs(moved - miss)

        allowed = _sum([*map(change, miss.indices("column")), _ERROR * abs(left)]) + _TINY
        if relation in "<>":  # Sides that are equal up to rounding break it.
            miss = miss + 2 * allowed
        miss = abs(miss) if relation == "=" else miss
        return Constraint(miss, allowed, is_exact=True, precision=FINEST_PRECISION)


def of_law(law: Law, *, is_cheap: bool) -> Constraint:
    """`Law.is_broken`, written out. If `is_cheap`, a noisy law has the same noise in every row."""
    expression, noise, is_exact = law.expression, law.noise, law.verdict is Verdict.EXACT
    raw = [column_node(j) for j in law.columns.tolist()]
    scaled = [x * (1 / scale) for x, scale in zip(raw, expression.scale, strict=True)]
    factors = {j: u - expression.origin[j] for j, u in enumerate(scaled)}
    factors |= {~j: applied("log", raw[j]) for j in expression.logged}

    def polynomial(terms: Iterable[tuple[Monomial, float]]) -> Node:
        return _sum([prod(map(factors.__getitem__, m), start=number_node(c)) for m, c in terms])

    def derivative(j: int) -> Node:
        terms = expression.centred.items()
        return polynomial((divisors(m)[j], c * m.count(j)) for m, c in terms if j in m)

    miss = abs(polynomial(expression.centred.items()))
    # Beside noise, the arithmetic's error hardly counts, so that at a typical row will do.
    typical = _ERROR * float(law.slopes @ (np.abs(law.middle) + law.extent))
    if is_cheap and not is_exact:
        return Constraint(miss, law.limit * law.rms_value + typical, False, law.precision)
    variances, errors = [], []
    for j, u in enumerate(scaled):
        slope = derivative(j) + derivative(~j) / u
        square = slope * slope
        variances.append(noise.absolute[j] * applied("max", square, noise.least_slopes[j]))
        variances.append(noise.relative[j] * square * u * u)
        errors.append(abs(slope) * (_ERROR * abs(u) + FINEST * law.extent[j]))
    by_noise = law.limit * applied("sqrt", _sum(variances))
    allowed = _sum([by_noise, number_node(_TINY), *errors] if is_exact else [by_noise, typical])
    return Constraint(miss, allowed, is_exact, law.precision)


def _sum(terms: Sequence[Node]) -> Node:
    """By halves, so that a long sum is a shallow tree."""
    if half := len(terms) // 2:
        return _sum(terms[:half]) + _sum(terms[half:])
    return terms[0] if terms else number_node(0)
