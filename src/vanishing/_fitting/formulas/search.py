"""A best-first search among formulas, for a bounded number of rounds."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from vanishing._fitting.formulas import cost, starts
from vanishing._fitting.formulas.data import Data
from vanishing._fitting.formulas.least_squares import Point, minimised
from vanishing._fitting.formulas.moves import Moves
from vanishing._fitting.formulas.rewrite import relaxed
from vanishing._fitting.formulas.score import Fit, assessed
from vanishing._fitting.formulas.simplify import ROUGH_ROWS, simplified
from vanishing._fitting.formulas.verdict import leaves_noise
from vanishing._model.formula import Formula
from vanishing._progress import track

MAX_TERMS, MAX_NODES = 14, 7
#: Of a round's proposals, this many are simplified and kept, and this many set wholly free.
_N_KEPT, _N_FREED = 6, 2
_FIRST_STEPS, _MORE_STEPS = 6, 15
#: Rounds take turns to count the rows as this many. Few rows favour short formulas.
_COUNTS = (np.inf, ROUGH_ROWS / 3, 2 * ROUGH_ROWS)
#: A formula that leaves only noise is challenged for a round, for every so many nats of its cost.
_NATS_PER_ROUND = 3


class Search:
    def __init__(self, data: Data) -> None:
        self.data, self._moves = data, Moves(data)
        self.pool: dict[Hashable, Fit] = {}
        self._expanded: list[Fit] = []

    def run(self, max_rounds: int) -> list[Fit]:
        """All the formulas that were kept."""
        self._keep([flat := starts.constant(self.data)])
        if not self.data.inputs:
            return [flat]
        envelopes = list(starts.products(self.data))
        for start in filter(None, [*envelopes, starts.plane(self.data)]):
            self._develop(start)
        best, idle = self.best(), 0
        for number in track(range(max_rounds), "Searching formulas", max_rounds):
            if self._is_settled(best, idle):
                break
            parent = self._next(number)
            if number == 1 and envelopes and self.data.y.min() < 0 < self.data.y.max():
                parent = envelopes[0]  # A product that is fitted to a wave loses its size.
            if parent is None:
                break
            self._expand(parent)
            idle = idle + 1 if self.best().score() < best.score() + 1 else 0
            best = self.best()
        return list(self.pool.values())

    def best(self) -> Fit:
        return max(self.pool.values(), key=Fit.score)

    def _is_settled(self, best: Fit, idle: int) -> bool:
        formula = best.formula
        is_product = len(formula.owners) == 1 and formula.exponents.any()
        if best.is_perfect:
            return is_product or idle >= 1 + formula.n_constants // 2
        patience = 1 if is_product and formula.n_constants < 2 else best.form_cost / _NATS_PER_ROUND
        return idle >= patience and leaves_noise(best)

    def _next(self, number: int) -> Fit | None:
        n_rows = min(_COUNTS[number % len(_COUNTS)], self.data.n_rows)
        for fit in sorted(self.pool.values(), key=lambda each: -each.score(n_rows)):
            if not any(_is_same(fit, each) for each in self._expanded):
                return fit
        return None

    def _expand(self, parent: Fit) -> None:
        self._expanded.append(parent)
        points = [
            minimised(parent.point(formula).with_linear_part(), _FIRST_STEPS, 1e-3)
            for formula in self._moves(parent)
            if len(formula.owners) <= MAX_TERMS and len(formula.functions) <= MAX_NODES
        ]
        points.sort(key=lambda point: _rough_length(point, parent))
        seen: list[float] = []
        for point in points:
            if len(seen) < _N_KEPT and not np.isclose(point.squares, seen, 1e-4, 0).any():
                seen.append(point.squares)
                if fit := assessed(point, parent.kept):
                    self._develop(fit, is_freed=len(seen) <= _N_FREED)

    def _develop(self, start: Fit, is_freed: bool = False) -> None:
        if fit := start.refitted(start.formula, _MORE_STEPS):
            self._keep(simplified(fit))
        if fit and is_freed and not fit.is_perfect:
            loose = relaxed(fit.point(), fit.formula.used)
            freed = fit.refitted(loose, _MORE_STEPS)
            if freed and (freed.saving - fit.saving) * self.data.n_rows > 5:
                self._keep(simplified(freed))

    def _keep(self, fits: Iterable[Fit]) -> None:
        for fit in fits:
            key, rival = _key(fit.formula), self.pool.get(_key(fit.formula))
            is_better = rival is None or fit.score() > rival.score()
            if is_better and np.isfinite(fit.formula.values(self.data.columns.X)).all():
                self.pool[key] = fit


def _rough_length(point: Point, parent: Fit) -> float:
    """The description length, if each exponent were to come out as the nearest half."""
    formula, n_rows = point.formula, point.data.n_rows
    numbers = np.rint(2 * formula.numbers) / 2
    is_free = formula.is_free & (np.arange(numbers.shape[1]) == 0)
    rounded = replace(formula, numbers=numbers, is_free=is_free)
    length = cost.form_cost(rounded) + rounded.n_constants * parent.constant_cost(n_rows)
    return n_rows / 2 * float(np.log(point.squares)) + length


def _key(formula: Formula, node: int = 0) -> Hashable:
    """The same for formulas that differ only in their constants, and in order."""
    marked = np.where(formula.is_free, np.inf, formula.numbers)[formula.spans[node]].tolist()
    first = 1 + formula.n_columns
    terms = (
        (*row[:first], frozenset((_key(formula, k), e) for k, e in enumerate(row[first:]) if e))
        for row in marked
    )
    return formula.functions[node], frozenset(terms), len(marked)


def _is_same(fit: Fit, other: Fit) -> bool:
    """Whether they are one function of one shape, but for the noise of their constants."""
    if sorted(fit.formula.functions) != sorted(other.formula.functions):
        if set(fit.formula.functions) != set(other.formula.functions):
            return False
    apart = (fit.residuals - other.residuals) ** 2 / other.variance
    return bool(apart.mean() < 3 / fit.data.n_rows)
