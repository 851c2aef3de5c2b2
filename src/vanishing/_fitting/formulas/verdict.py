"""Whether a formula leaves only noise, and which of many to give."""

from functools import cached_property

import numpy as np

from vanishing._fitting.evidence import verdict as residuals
from vanishing._fitting.evidence.noise import WILD, Residuals
from vanishing._fitting.evidence.score import (
    APPROXIMATING_ROWS,
    MAX_APPROXIMATE_TERMS,
    PRICE_OF_APPROXIMATING,
)
from vanishing._fitting.evidence.table import block
from vanishing._fitting.evidence.verdict import PATTERN
from vanishing._fitting.formulas.score import Fit
from vanishing._model.law import Verdict
from vanishing._typing import Floats

#: Fewer rows than this show no pattern.
_FEWEST_ROWS = 10


class Leftover:
    """A fit's residuals, put to the tests of `evidence.verdict`."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.inliers = fit, np.flatnonzero(fit.kept > 0.5)

    @cached_property
    def dependence(self) -> residuals.Dependence:
        """Among rows that are neighbours in the formula's columns, or in all inputs."""
        fit, data, n_rows = self.fit, self.fit.data, len(self.inliers)
        found = [residuals.Dependence(0.0, n_rows)]
        places = self.inliers[: residuals.NEIGHBOUR_ROWS]
        if n_rows >= _FEWEST_ROWS and not fit.is_perfect:
            for columns in {data.inputs, tuple(data.inputs[j] for j in fit.formula.used)} - {()}:
                ranks = data.table.ranks[block(columns, data.rows[places])]
                deviations = np.clip(fit.deviations[places], -3, 3)
                found.append(residuals.among_neighbours(deviations, ranks, n_rows))
        return min(found, key=lambda each: each.n_effective)

    @cached_property
    def succession(self) -> residuals.Succession:
        """Among the first rows of the source, in their own order."""
        fit, table = self.fit, self.fit.data.table
        columns = [*fit.data.inputs, -1]
        head = table.head[columns] * table.unit[columns, None]
        head = head[:, np.append(True, np.diff(head).any(axis=0))]  # A repeat is no new reading.
        values = fit.formula.values(head[:-1]) / fit.data.unit
        (variance,) = fit.noise.in_columns(values[None])
        deviations = (head[-1] / fit.data.unit - values) / np.sqrt(variance)
        deviations = deviations[np.abs(deviations) < WILD]
        if len(deviations) < _FEWEST_ROWS or fit.is_perfect:
            return residuals.Succession(0.0, False)
        return residuals.in_order(deviations)

    @property
    def redundancy(self) -> float:
        """How many rows hold the evidence of one."""
        return max(self.dependence.redundancy(len(self.inliers)), self.succession.redundancy)

    @cached_property
    def is_rounding(self) -> bool:
        fit, data, used = self.fit, self.fit.data, self.fit.formula.used
        columns = [*(data.inputs[j] for j in used), data.target]
        slopes = np.vstack([fit.point().trace.gradient()[used], -np.ones(data.n_rows)])
        patch = data.table.at(tuple(columns), data.rows)
        found = Residuals.of(
            fit.residuals, slopes * data.table.unit[columns, None] / data.unit, patch
        )
        # A column that was set, and a target of a few levels, have not been rounded.
        step = patch.step * ~data.table.is_setting[columns, None]
        is_rich = len(self.inliers) > fit.formula.n_constants + 2 and step[-1].any()
        return is_rich and residuals.is_rounding(found, step, fit.variance, self.inliers)

    @cached_property
    def verdict(self) -> Verdict:
        fit = self.fit
        if len(self.inliers) < fit.data.table.share * fit.data.n_rows:
            return Verdict.APPROXIMATE
        if fit.is_perfect:
            return Verdict.EXACT
        # A series can follow any curve until what it leaves looks like noise.
        is_series = fit.formula.n_constants - len(fit.formula.used) >= MAX_APPROXIMATE_TERMS
        if is_series or self.dependence.correlation > PATTERN:
            return Verdict.APPROXIMATE
        if self.is_rounding:
            return Verdict.EXACT
        is_bell = not (residuals.is_peaked(fit.deviations) or residuals.is_hollow(fit.deviations))
        is_noise = is_bell and self.succession.correlation <= PATTERN
        return Verdict.WITHIN_NOISE if is_noise else Verdict.APPROXIMATE


def leaves_noise(fit: Fit) -> bool:
    return Leftover(fit).verdict is not Verdict.APPROXIMATE


def has_pattern_in_outliers(fit: Fit, sides: Floats, inputs: tuple[int, ...]) -> bool:
    """Whether the rows that break it are a part of the relation, and no scattered accidents.

    They are if most of their neighbours miss to the same side, as beyond a kink or under a peak.
    They also are if they hold all of the target's variation, as rare events do among zeros.

    `sides` is 1 or -1 for each row of the table that breaks it, and otherwise 0. A constant has no
    columns in which rows could be neighbours, so each of the `inputs` of the search is tried.
    """
    table, own = fit.data.table, fit.data.inputs
    if not own and fit.is_perfect:
        return bool(sides.any())
    for columns in [own] if own else [(each,) for each in inputs]:
        rows = np.flatnonzero(table.complete(columns))
        some = rows[: residuals.NEIGHBOUR_ROWS]
        if len(some) >= _FEWEST_ROWS and sides[some].any():
            ranks = table.ranks[block(columns, some)]
            if residuals.among_neighbours(sides[some], ranks, len(rows)).correlation > 0.5:
                return True
    return False


def chosen(fits: list[Fit]) -> tuple[Fit, bool]:
    """The fit that saves most, and whether it is only the best short approximation."""
    left = Leftover(best := max(fits, key=Fit.score))
    n_rows = best.data.n_rows / left.redundancy
    if left.verdict is not Verdict.APPROXIMATE:
        return max(fits, key=lambda fit: fit.score(n_rows)), False
    n_rows = min(np.clip(n_rows, *APPROXIMATING_ROWS), best.data.n_rows)
    price = PRICE_OF_APPROXIMATING * n_rows
    short = [fit for fit in fits if fit.formula.n_constants <= MAX_APPROXIMATE_TERMS]
    return max(short, key=lambda fit: fit.score(n_rows) - price * fit.formula.n_constants), True
