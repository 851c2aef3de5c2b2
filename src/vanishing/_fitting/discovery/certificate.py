"""Check an equation against the recorded digits of each row, which needs no model of noise.

A recorded value stands for an interval. An identity is an equation whose interval holds zero on
nearly all rows, and stops doing so when any one of its columns is shuffled.
"""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from math import log

import numpy as np

from vanishing._digits import SIGNIFICANT, Coefficient, as_decimal
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.discovery.rounding import Coefficients, in_table_units
from vanishing._fitting.evidence.noise import ROUNDING_VARIANCE, median
from vanishing._fitting.evidence.score import SHARP, discerning_rows, savings, share_of
from vanishing._fitting.evidence.table import SEARCH_ROWS, SINGLE, SINGLE_DIGITS, ScaledTable, block
from vanishing._linalg import EPS
from vanishing._model.law import FINEST, LIMIT, ROUNDINGS
from vanishing._model.polynomial import Polynomial, in_own_base
from vanishing._monomials import Monomial, column_of
from vanishing._typing import Array, Floats, Indices

#: The nats that a row pays for breaking an identity, as by a slip of the pen.
_SLIP = 7
#: The share of rows that may miss by less than twice the bound.
_NEAR_MISSES = 0.02
#: How fast the share that may break it falls with the chance of keeping it.
_STRICTNESS = 7
#: The nats for a base other than e, in which a measured slope may be short by chance.
_BASE = 3
_TREND_TERMS = 5


@dataclass(frozen=True, eq=False)
class Identity:
    """An equation, and how the rows that are complete in its columns lie about it.

    Arrays have a row for each of its variables, and a column for each of those `rows`.
    """

    #: In a table `with_logs`.
    fit: Coefficients
    terms: Polynomial
    #: The term that was regressed on the others.
    target: Monomial
    #: Whether the rows single out its coefficients, as opposed to measuring them.
    is_simple: bool

    @property
    def table(self) -> ScaledTable:
        return self.fit.table

    @cached_property
    def form(self) -> Form:
        return Form.of(self.terms)

    @cached_property
    def columns(self) -> tuple[int, ...]:
        """That of each variable."""
        return tuple(map(column_of, self.form.columns))

    @cached_property
    def is_log(self) -> Array:
        return np.array(self.form.columns) < 0

    @cached_property
    def rows(self) -> Indices:
        return np.flatnonzero(self.table.complete(self.form.columns))

    def own(self, array: Floats) -> Floats:
        """Its part of one of the table's arrays."""
        return array[block(self.columns, self.rows)]

    @cached_property
    def variables(self) -> Floats:
        return self.table.X[block(self.form.columns, self.rows)]

    @cached_property
    def _coefficients(self) -> Floats:
        scaled = in_table_units(self.table, self.terms)
        return np.array([scaled[each] / abs(scaled[self.target]) for each in self.form.monomials])

    @cached_property
    def values(self) -> Floats:
        return self._coefficients @ self.form.terms.values(self.variables)

    @cached_property
    def gradient(self) -> Floats:
        """Along each column, also where the variable is its logarithm."""
        terms = self.form.terms
        gradient = terms.gradient(terms.partials(self.variables), self._coefficients)
        gradient[self.is_log] /= self.own(self.table.X)[self.is_log]
        return gradient

    @cached_property
    def errors(self) -> Floats:
        """The most that each value is off, in the likeliest account of which columns are rounded.

        A column is exact, as a count is, unless the rows need its rounding or a coarser one. Values
        of few digits may also have been float32.
        """
        table, sizes = self.table, np.abs(self.own(self.table.X))
        single = ROUNDINGS * SINGLE * sizes * (self.own(table.step) * 10**SINGLE_DIGITS > sizes)
        steps = self.own(table.step) * self._may_be_rounded[:, None]
        ranks = np.mean(np.abs(self.gradient) * steps, axis=1).argsort().argsort()[:, None]
        if not self.is_simple:  # A measured coefficient is off by a little too.
            steps *= 1 + SIGNIFICANT * np.sqrt(len(self.terms) / len(self.rows))
        accounts = (
            stored + steps / 2 * (ranks < n_rounded)
            for n_rounded in range(len(ranks) + 1)
            for stored in (0, single)
        )
        # Allowing for the rounding of a column with all its digits marks it as the result.
        is_computed = self._effects.mean(axis=1, keepdims=True) <= self._bound(np.zeros(1)).mean()
        return np.maximum(min(accounts, key=self._row_cost), self.own(table.step) / 2 * is_computed)

    @cached_property
    def _effects(self) -> Floats:
        """How far half a step in each column moves each row."""
        return np.abs(self.gradient) * self.own(self.table.step) / 2

    @cached_property
    def _finest(self) -> Floats:
        effects = self._effects
        return np.min(effects, axis=0, where=effects > 0, initial=effects.max())

    @property
    def _may_be_rounded(self) -> Array:
        """False for a count that is an input, and where rounding would leave larger misses."""
        is_input = np.array([each not in self.target for each in self.form.columns])
        misses = np.abs(self.values)
        is_off = misses > self._bound(np.zeros(1))
        shown = np.minimum(misses / (2 * self._effects + EPS**2), 1)[:, is_off] ** 2
        is_shown = shown.sum(axis=1) >= ROUNDING_VARIANCE / 2 * is_off.sum()
        own = list(self.columns)
        is_whole = self.own(self.table.step).min(axis=1) * self.table.unit[own] >= 1
        return is_shown & ~(is_input & is_whole & self.table.is_setting[own])

    @cached_property
    def _storage(self) -> Floats:
        """The most that the type in which each value is stored has moved it."""
        table, own = self.table, list(self.columns)
        relative = ROUNDINGS * table.precision[own, None]
        return relative * np.abs(self.own(table.X)) + FINEST * table.extent[own, None]

    def _bound(self, errors: Floats) -> Floats:
        return np.sum(np.abs(self.gradient) * (self._storage + errors), axis=0) + EPS**2

    def _row_cost(self, errors: Floats) -> float:
        """The nats that place an average row in its interval, or name it and state its miss."""
        bound, misses = self._bound(errors), np.abs(self.values)
        # A miss is the less like a slip if it is nearly within the bound, or under half a step.
        powers = 1 + (misses <= 2 * LIMIT * bound) + 2 * (misses <= median(self._finest))
        price = _SLIP**powers * (misses > bound)
        return float(np.mean(np.log(np.max([bound, misses, self._finest], axis=0)) + price))

    @cached_property
    def bound(self) -> Floats:
        """The largest value with which each row keeps it."""
        return self._bound(self.errors)

    @cached_property
    def holds(self) -> Array:
        is_defined = (self.own(self.table.X)[self.is_log] > 0).all(axis=0)
        return (np.abs(self.values) <= self.bound) & is_defined

    @cached_property
    def share(self) -> float:
        return float(self.holds.sum() / self.table.complete(self.columns).sum())

    @cached_property
    def is_rounded(self) -> bool:
        """Whether it needs more than the errors of float32."""
        single = self._bound(ROUNDINGS * SINGLE * np.abs(self.own(self.table.X)))
        return bool(np.mean(self.bound > 2 * single) > 1 / 2)

    @cached_property
    def is_sum(self) -> bool:
        return self.form.degree == 1 and not self.is_log.any()

    @cached_property
    def product(self) -> Monomial | None:
        """The c of ``c = a * b``, if it is of that kind and all three are flags."""
        is_flag = self.table.n_levels[list(self.columns)] == 2
        is_plain = sorted(map(len, self.terms)) == [1, 2] and sorted(self.terms.values()) == [-1, 1]
        return min(self.terms, key=len) if is_plain and is_flag.sum() == 3 else None

    @cached_property
    def cost(self) -> float:
        """The nats that name its columns and state its coefficients."""
        naming = log(len(self.table.precision)) * sum(len(set(each)) for each in self.terms)
        terms, logarithm = in_own_base(self.terms)
        digits = sum(map(_length, terms.values())) + _BASE * (logarithm != "log")
        return naming + digits + self.form.degree + self.is_log.sum()

    @cached_property
    def length(self) -> float:
        """The nats that state it and then the rows, to compare two with the same `target`."""
        return self.cost + discerning_rows(len(self.rows)) * self._row_cost(self.errors)

    @cached_property
    def _distinct(self) -> Indices:
        return self.table.distinct(self.columns, self.rows)

    @cached_property
    def _witnesses(self) -> Indices:
        """The rows that count as evidence. Repeated rows count only for a plain, exact one."""
        is_plain = (self.is_sum or self.product) and self.is_simple and not self.is_rounded
        return np.arange(len(self.rows)) if is_plain else self._distinct

    @cached_property
    def _moves(self) -> Floats:
        """For each column, by how many bounds a row moves if it takes another row's value."""
        pairs = np.random.default_rng(0).choice(self._witnesses, (2, SEARCH_ROWS))
        own, other = pairs[:, pairs[0] != pairs[1]]
        moved = []
        for place, variable in enumerate(self.variables):
            X = self.variables[:, own]
            X[place] = variable[other]
            moved.append(self._coefficients @ self.form.terms.values(X))
        return np.abs(moved - self.values[own]) / self.bound[own]

    @cached_property
    def chance(self) -> float:
        """The share of rows that keep it when the column that matters most is shuffled."""
        return min(share_of(each <= 1) for each in self._moves)

    @cached_property
    def saving(self) -> float:
        holds = self.holds[self._witnesses]
        return float(savings(holds / self.chance, share_of(holds)).sum() - self.cost)

    @property
    def holds_where_it_varies(self) -> bool:
        """Whether, for each column, it holds on most rows that do not have the usual value."""
        is_unusual = self.variables != median(self.variables)[:, None]
        return bool((2 * (is_unusual & self.holds).sum(axis=1) > is_unusual.sum(axis=1)).all())

    @cached_property
    def is_certified(self) -> bool:
        # Two flags often agree, so the likelier a row is to keep it by chance, the fewer may not.
        allowed = (1 - self.table.share) * (1 - self.chance) ** _STRICTNESS
        is_near = ~self.holds & (np.abs(self.values) <= 2 * self.bound)
        share = min(self.share, self.holds[self._witnesses].mean())
        holds = 1 - share <= allowed and is_near.mean() <= _NEAR_MISSES
        holds = holds and self._is_solvable and self.holds_where_it_varies
        return holds and self.saving > 0 and self._is_tested and self._is_sharp

    @property
    def _is_solvable(self) -> bool:
        """Whether it gives one column on every row. ``(a - b) * flag = 0`` only lists cases."""
        sizes = np.abs(self.own(self.table.X)) + self.table.extent[list(self.columns), None]
        is_given: Array = np.all((np.abs(self.gradient) * sizes > self.bound)[:, self.holds], 1)
        # A column in both factors has a slope in either case, so those of degree 1 decide, if any.
        is_linear = [all(m.count(j) < 2 for m in self.terms) for j in self.form.columns]
        return bool(is_given[is_linear].any() if any(is_linear) else is_given.any())

    @property
    def n_measured(self) -> int:
        is_decimal = (isinstance(each, Decimal) for each in self.terms.values())
        return isinstance(self.terms.get(()), Decimal) if self.is_simple else sum(is_decimal)

    @property
    def _is_tested(self) -> bool:
        """Whether it could have failed, unlike a series or an interpolation of a few settings."""
        n_settings, n_columns = self.holds[self._distinct].sum(), len(self.columns)
        is_rigid = self.is_log.all() or (self.form.degree == 1 and not self.is_rounded)
        if self.n_measured > 1 and not is_rigid:
            return False  # They can bend to a smooth function, which takes a test of the noise.
        if self.n_measured > 1 and self.is_rounded and self._has_trend:
            return False
        if self.product:
            return n_settings >= 4
        if self.is_sum:
            is_recoding = self.table.is_setting[list(self.columns)].all() and not self.n_measured
            return is_recoding or n_settings >= len({abs(each) for each in self.terms.values()})
        products = [{*each} for each in self.terms if len(each) > 1]
        is_mixed = len(self.terms) > 2 and len(products) > 1 and not set.intersection(*products)
        if is_mixed and not self.table.is_one_signed[list(self.columns)].all():
            return False  # Among coordinates it is one of a shape's many, and is found with them.
        return max(len(self.terms), n_columns + 1) < n_settings and len(self.terms) <= n_columns + 2

    @property
    def _has_trend(self) -> bool:
        """Whether its misses bend along a column. Those of rounding would average out."""
        places = self._distinct[self.holds[self._distinct]]
        misses, ranks = (self.values / self.bound)[places], self.own(self.table.ranks)[:, places]
        curves = (np.linalg.qr(np.vander(each, _TREND_TERMS))[0] for each in ranks)
        explained = max(np.sum((misses @ each) ** 2) for each in curves) / (misses @ misses)
        return bool(explained > 1 / 3 + 2 * _TREND_TERMS / len(places))

    @property
    def _is_sharp(self) -> bool:
        """Whether shuffling any column breaks it. Measured constants call for a wider margin."""
        typical = [np.median(np.append(each[each > np.sqrt(SINGLE)], 0)) for each in self._moves]
        # Beside other measured constants, a minor column could make up for a wrong form.
        least = np.exp(2 * SHARP) if self.n_measured > 1 and self.is_rounded else 1
        return min(typical) > least and log(max(typical)) > SHARP * (1 + min(self.n_measured, 2))


def _length(value: Coefficient) -> float:
    """The nats in a coefficient's sign and digits."""
    if isinstance(value, Fraction) and value.denominator > 1:
        return log(2 * abs(value.numerator) * value.denominator)
    return log(2 * int("".join(map(str, as_decimal(value).normalize().as_tuple().digits))))
