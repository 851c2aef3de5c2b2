"""A formula's noise, and the description length that it saves, as `evidence.score` counts it.

The target alone is taken to be noisy. Its variance is ``(absolute + relative * f**2) / weight``, at
a row where the formula gives f. A wild row is as likely as it would be without a formula.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vanishing._fitting.evidence.noise import COVERED, SPECIAL_NOISE, TINY, quantile
from vanishing._fitting.evidence.score import SHARE, constant_cost
from vanishing._fitting.formulas.cost import form_cost
from vanishing._fitting.formulas.data import Data
from vanishing._fitting.formulas.least_squares import SETTLED, Point, minimised
from vanishing._model.formula import Formula
from vanishing._model.noise import Noise
from vanishing._typing import Floats

#: Where proportional noise may give way to constant noise, from the least value to the largest.
_KNEES = np.linspace(0, 1, 7)[:, None]
#: Purely proportional noise, mixtures, and constant noise.
_PRICES = SPECIAL_NOISE * np.array([1, *[1.5] * len(_KNEES), 0])


@dataclass(frozen=True, eq=False)
class Fit:
    """A formula, and how the rows lie about it. Residuals and variances are in `data.unit`."""

    formula: Formula
    data: Data
    residuals: Floats
    noise: Noise
    variance: Floats
    #: The probability that each row keeps the formula.
    kept: Floats
    #: The nats that an average row saves.
    saving: float

    @cached_property
    def form_cost(self) -> float:
        return form_cost(self.formula)

    def constant_cost(self, n_rows: float) -> float:
        """Any k constants can meet k rows, so in a short table each forfeits a row's saving."""
        return constant_cost(n_rows) + max(self.saving, 0) / (1 + self.data.n_rows / 100)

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
    def is_perfect(self) -> bool:
        """Whether it is as near as floats can show."""
        return bool(np.median(self.variance / self.data.floor) < 100)

    @cached_property
    def roots(self) -> Floats:
        """The roots of the rows' weights. A wild row keeps a say, since a change may mend it."""
        wild = 4 * (1 - self.kept) / (self.residuals**2 + 4 * self.variance)
        return np.sqrt(self.kept / self.variance + wild) / self.data.unit

    def point(self, formula: Formula | None = None) -> Point:
        """A formula, by default its own, with the rows weighted as this one weights them."""
        return Point(formula or self.formula, self.data, self.roots)

    def refitted(self, formula: Formula, max_steps: int, settled: float = SETTLED) -> "Fit | None":
        return assessed(minimised(self.point(formula), max_steps, settled), self.kept)


def front(fits: Iterable[Fit]) -> list[Fit]:
    """Each formula that is better than all the shorter ones, the shortest first."""
    found, shortest = list[Fit](), np.inf
    for fit in sorted(fits, key=Fit.score, reverse=True):
        if fit.length < shortest - 1:
            found, shortest = [fit, *found], fit.length
    return found


def assessed(point: Point, kept: Floats | None = None) -> Fit | None:
    """The likeliest noise and wild rows, from a guess of those that are `kept`."""
    formula, data = point.formula, point.data
    if point.squares == np.inf or formula.n_constants > max(data.n_rows - 2, 1):
        return None
    values = point.trace.values / data.unit
    residuals = data.y / data.unit - values
    squares, sizes = residuals**2 * data.weights, values**2
    high = float(sizes.max()) + TINY**0.5
    low = max(float(quantile(sizes, 0.02)), 1e-60 * high)
    absolute = np.concatenate([[1e-4 * low], low * (high / low) ** _KNEES[:, 0], [1]])
    relative = np.append(np.ones(len(absolute) - 1), 0)
    shapes = absolute[:, None] + relative[:, None] * sizes
    ratios, logs = squares / shapes, np.log(shapes)
    if kept is None:
        levels = quantile(ratios, 0.6)
        best = np.argmin(np.log(levels + TINY) + logs.mean(axis=1))
        kept = 1.0 * (ratios[best] <= 25 * levels[best])

    for _ in range(2):
        n_kept = max(float(kept.sum()), 1.0)
        levels = ratios @ kept / max(n_kept - formula.n_constants, 0.5) + TINY
        best = np.argmin(n_kept * np.log(levels) + logs @ kept + 2 * _PRICES)
        level = max(levels[best], float(quantile(ratios[best], SHARE)) / COVERED**2)
        variance = np.maximum(level * shapes[best] / data.weights, data.floor)
        share = max((n_kept + 1) / (data.n_rows + 2), SHARE)
        odds = share * np.sqrt(data.chance / variance) * np.exp((1 - residuals**2 / variance) / 2)
        kept = odds / (odds + 1 - share)
    saving = float(np.log(odds + 1 - share).sum() - _PRICES[best]) / data.n_rows
    noise = Noise(level * absolute[[best]], level * relative[[best]], np.zeros(1))
    return Fit(formula, data, residuals, noise, variance, kept, saving) if saving < np.inf else None
