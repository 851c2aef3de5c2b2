"""A formula's noise, and the description length that it saves, as `evidence.score` counts it.

The target alone is taken to be noisy. A wild row is as likely as it would be without a formula.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar, cast

import numpy as np

from vanishing._fitting.evidence.noise import COVERED, SPECIAL_NOISE, TINY, quantile
from vanishing._fitting.evidence.score import (
    SHARE,
    constant_cost,
    probability_kept,
    savings,
    share_of,
)
from vanishing._fitting.formulas.cost import TERM, form_cost, named_cost
from vanishing._fitting.formulas.data import Data
from vanishing._fitting.formulas.draft import unshifted
from vanishing._fitting.formulas.least_squares import SETTLED, Point, minimised
from vanishing._model.fitted_formula import AnyFormula
from vanishing._model.formula import Formula
from vanishing._model.law import LIMIT
from vanishing._typing import Array, Floats

#: Where proportional noise may give way to constant noise, from the least value to the largest.
_KNEES = np.linspace(0, 1, 7)
#: Constant noise, purely proportional noise, mixtures of the two, and the noise of counts.
_PRICES = SPECIAL_NOISE * np.array([0, 1, *[1.5] * len(_KNEES), 0.5])
#: What is added to a count's mean to give its variance, so that a stray 1 in a tail is not wild.
_STRAY = 0.3
_FEW_ROWS = 20
#: The share of the forfeit for a standard form, which was not picked from thousands.
_NAMED = 0.85

Kind_co = TypeVar("Kind_co", bound=AnyFormula, covariant=True)
Kind = TypeVar("Kind", bound=AnyFormula)


class TargetNoise(NamedTuple):
    """The parts of a row's variance, before it is divided by the row's weight."""

    absolute: float
    counting: float
    relative: float

    def variance(self, values: Floats) -> Floats:
        """Where the formula gives these values."""
        return self.absolute + self.counting * np.abs(values) + self.relative * values**2


@dataclass(frozen=True, eq=False)
class Scored(Generic[Kind_co]):
    """A formula, and how the rows lie about it. Residuals and variances are in `data.unit`."""

    formula: Kind_co
    data: Data
    residuals: Floats
    noise: TargetNoise
    variance: Floats
    #: The probability that each row keeps the formula.
    kept: Floats
    #: The nats that an average row saves.
    saving: float

    @cached_property
    def form_cost(self) -> float:
        if isinstance(self.formula, Formula):
            # Among few rows, one of the many nested forms fits by chance.
            chance = max(1 - self.data.n_rows / _FEW_ROWS, 0) * (len(self.formula.functions) > 1)
            return form_cost(self.formula) * (1 + chance) + TERM * self.data.has_origin
        return named_cost(self.formula, self.data.columns.X)

    @cached_property
    def unshifted(self) -> Kind_co:
        """The formula in the columns as they are."""
        if not isinstance(self.formula, Formula):
            return self.formula
        inputs, shifts = self.data.inputs, self.data.shifts
        own = {k: shifts[j] for k, j in enumerate(inputs) if j in shifts}
        return cast(Kind_co, unshifted(self.formula, own))

    def misses(self, X: Floats, weights: Floats | float = 1) -> tuple[Floats, Floats]:
        """The residuals of other rows of the table, and their variances."""
        values, targets = self.formula.values(self.data.seen(X)), X[:, -1] / self.data.unit
        variance = self.noise.variance(values := values / self.data.unit) / weights
        return targets - values, np.maximum(variance, self.data.floor_at(targets))

    def n_spare(self, formula: AnyFormula) -> int:
        """The rows that a formula's constants leave to measure the noise."""
        return max(int(np.count_nonzero(self.is_inlier)) - formula.n_constants, 1)

    def constant_cost(self, n_rows: float) -> float:
        """Any k constants can meet k rows, so in a short table each forfeits a row's saving."""
        forfeit = max(self.saving, 0) / (1 + self.data.n_rows / 100)
        share = 1 if isinstance(self.formula, Formula) else _NAMED
        return constant_cost(n_rows) + share * forfeit

    @cached_property
    def length(self) -> float:
        """The nats that state it, digits and all."""
        return self.form_cost + self.formula.n_constants * self.constant_cost(self.data.n_rows)

    def score(self, n_rows: float | None = None) -> float:
        """The nats that it saves in all, if the rows count as this many independent ones."""
        n_rows = n_rows or self.data.n_rows
        constants = self.formula.n_constants * self.constant_cost(n_rows)
        return n_rows * self.saving - self.form_cost - constants

    @property
    def deviations(self) -> Floats:
        return self.residuals / np.sqrt(self.variance)

    @property
    def is_inlier(self) -> Array:
        """Whether each row counts in the constants: it is not wild, or is within the noise."""
        return (self.kept > 0.5) | (np.abs(self.deviations) <= LIMIT)

    @property
    def is_perfect(self) -> bool:
        """Whether it is as near as floats can show."""
        return bool(np.median(self.variance / self.data.floor) < 100)

    @cached_property
    def roots(self) -> Floats:
        """The roots of the rows' weights. A wild row keeps a say, since a change may mend it."""
        wild = 4 * (1 - self.kept) / (self.residuals**2 + 4 * self.variance)
        return np.sqrt(self.kept / self.variance + wild) / self.data.unit

    def point(self: "Fit", formula: Formula | None = None) -> Point:
        """A formula, by default its own, with the rows weighted as this one weights them."""
        return Point(formula or self.formula, self.data, self.roots)

    def refitted(
        self: "Fit", formula: Formula, max_steps: int, settled: float = SETTLED
    ) -> "Fit | None":
        return assessed(minimised(self.point(formula), max_steps, settled), self.kept)


#: Of a formula that the search can change, and of any.
Fit = Scored[Formula]
AnyFit = Scored[AnyFormula]


def front(fits: Iterable[Scored[Kind]]) -> list[Scored[Kind]]:
    """Each formula that is better than all the shorter ones, the shortest first."""
    found, shortest = list[Scored[Kind]](), np.inf
    for fit in sorted(fits, key=Scored.score, reverse=True):
        if fit.length < shortest - 1:
            found, shortest = [fit, *found], fit.length
    return found


def assessed(point: Point, kept: Floats | None = None) -> Fit | None:
    if point.squares == np.inf or point.formula.n_constants > max(point.data.n_rows - 2, 1):
        return None
    return scored(point.formula, point.data, kept, point.trace.values)


def scored(
    formula: Kind, data: Data, kept: Floats | None = None, values: Floats | None = None
) -> Scored[Kind] | None:
    """The likeliest noise and wild rows, from a guess of those that are `kept`."""
    values = (formula.values(data.columns.X) if values is None else values) / data.unit
    chance = data.table.spread[-1, data.rows] ** 2  # The variance without a formula.
    residuals, sizes = data.y / data.unit - values, values**2
    if not (high := float(sizes.max()) + TINY**0.5) < np.inf:
        return None
    # A zero that the formula meets by construction says nothing about the noise.
    low = max(float(quantile(np.where(sizes > 1e-50 * high, sizes, high), 0.02)), data.rounding)
    kinds = np.zeros((len(_PRICES), 3))
    kinds[:, 0] = 1, 1e-4 * low, *low * (high / low) ** _KNEES, _STRAY / data.unit
    kinds[1:-1, 2] = kinds[-1, 1] = 1
    kinds = kinds[: 1 if data.is_even else None if data.holds_counts else -1]
    shapes, prices = kinds @ [np.ones(len(sizes)), np.abs(values), sizes], _PRICES[: len(kinds)]
    ratios, logs = residuals**2 * data.weights / shapes, np.log(shapes)
    if not data.is_robust:
        kept = np.ones(data.n_rows)
    elif kept is None:
        levels = quantile(ratios, 0.6)
        best = np.argmin(np.log(levels + TINY) + logs.mean(axis=1))
        kept = 1.0 * (ratios[best] <= 25 * levels[best])

    for _ in range(2):
        n_kept = max(float(kept.sum()), 1.0)
        levels = ratios @ kept / max(n_kept - formula.n_constants, 0.5) + TINY
        best = np.argmin(n_kept * np.log(levels) + logs @ kept + 2 * prices)
        level = max(levels[best], float(quantile(ratios[best], SHARE)) / COVERED**2)
        # Noise may shrink with the value, but a recorded 0 is known only to its last digit.
        missing = max(min(data.rounding, levels[0]) - level * kinds[best, 0], 0)
        variance = np.maximum((level * shapes[best] + missing) / data.weights, data.floor)
        saved = (np.log(chance / variance) + 1 - residuals**2 / variance) / 2
        if not data.is_robust:
            break
        likelihood, share = np.exp(saved), max(share_of(kept), SHARE)
        kept, saved = probability_kept(likelihood, share), savings(likelihood, share)
    saving = float(saved.sum() - prices[best]) / data.n_rows
    noise = TargetNoise(*(level * kinds[best] + [missing, 0, 0]).tolist())
    fit = Scored(formula, data, residuals, noise, variance, kept, saving)
    return fit if saving < np.inf else None
