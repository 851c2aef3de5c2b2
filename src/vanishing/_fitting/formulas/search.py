"""A best-first search among formulas, for a bounded number of rounds."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from vanishing._fitting.formulas import cost, starts
from vanishing._fitting.formulas.data import Data
from vanishing._fitting.formulas.least_squares import minimised
from vanishing._fitting.formulas.moves import Moves
from vanishing._fitting.formulas.rewrite import relaxed
from vanishing._fitting.formulas.score import Fit, assessed
from vanishing._fitting.formulas.simplify import ROUGH_ROWS, simplified
from vanishing._fitting.formulas.verdict import leaves_noise
from vanishing._model.formula import Formula
from vanishing._progress import track

MAX_TERMS, MAX_NODES = 14, 7
#: Of a round's proposals, this many are simplified and kept, and this many set wholly free.
_N_KEPT, _N_FREED = 5, 2
_FIRST_STEPS, _MORE_STEPS = 5, 12
#: Rounds take turns to count the rows as this many. Few rows favour short formulas.
_COUNTS = (np.inf, ROUGH_ROWS / 3, 2 * ROUGH_ROWS)
#: The rounds on a few rows, which find the outline of a formula, and those on all.
_FEW_ROWS, _ROUNDS_ON_FEW, _ROUNDS_ON_ALL = 250, 30, 10
#: A formula that leaves only noise is challenged for a round, for every so many nats of its length.
_NATS_PER_ROUND = 9
#: What simplifying may take from a proposal's length.
_SLACK = 12


def search(data: Data) -> list[Fit]:
    """All the formulas that were kept."""
    flat = starts.constant(data)
    if not data.inputs:
        return [flat]
    few = Search(data if data.n_rows < 2 * _FEW_ROWS else replace(data, rows=data.rows[:_FEW_ROWS]))
    few.begin()
    few.run(_ROUNDS_ON_FEW)
    if few.data is data:
        return list(few.pool.values())
    whole = Search(data)
    whole.take_over([flat, *few.leaders()])
    whole.run(_ROUNDS_ON_ALL if leaves_noise(few.best()) else _ROUNDS_ON_ALL // 3)
    return list(whole.pool.values())


class Search:
    def __init__(self, data: Data) -> None:
        self.data, self._moves = data, Moves(data)
        self.pool: dict[Hashable, Fit] = {}
        self._expanded: list[Fit] = []
        self._waiting: list[Fit] = []

    def begin(self) -> None:
        self._keep([starts.constant(self.data)])
        envelopes = list(starts.products(self.data))
        for start in filter(None, [*envelopes, starts.plane(self.data)]):
            self._develop(start)
        if self.data.y.min() < 0 < self.data.y.max():
            self._waiting = envelopes[:1]  # A product that is fitted to a wave loses its size.

    def take_over(self, fits: list[Fit]) -> None:
        """Begin with formulas that were fitted to other rows."""
        for fit in fits:
            if start := starts.first_fit(fit.formula, self.data):
                self._develop(start)

    def run(self, max_rounds: int) -> None:
        best, idle = self.best(), 0
        for number in track(range(max_rounds), f"Searching on {self.data.n_rows} rows", max_rounds):
            # Only a shorter formula can beat one that leaves nothing but noise.
            holder = best if leaves_noise(best) else None
            if holder and idle >= _patience(holder):
                break
            if (parent := self._next(number if idle or not holder else 0, holder)) is None:
                break
            self._expand(parent, holder)
            idle = idle + 1 if self.best().score() < best.score() + 2 else 0
            best = self.best()

    def best(self) -> Fit:
        return max(self.pool.values(), key=Fit.score)

    def leaders(self) -> list[Fit]:
        """The best few, and each formula that is nearer than all the shorter ones."""
        ranked = sorted(self.pool.values(), key=Fit.score, reverse=True)
        front, shortest = ranked[:_N_KEPT], np.inf
        for fit in ranked:
            if fit.length < shortest - 2:
                front, shortest = [*front, fit], fit.length
        return list(dict.fromkeys(front))

    def _next(self, number: int, holder: Fit | None) -> Fit | None:
        if number == 1 and self._waiting:
            return self._waiting.pop()
        n_rows = min(_COUNTS[number % len(_COUNTS)], self.data.n_rows)
        for fit in sorted(self.pool.values(), key=lambda each: -each.score(n_rows)):
            is_short = holder is None or fit is holder or fit.length < holder.length + 3
            if is_short and not any(_is_same(fit, each) for each in self._expanded):
                return fit
        return None

    def _expand(self, parent: Fit, holder: Fit | None) -> None:
        self._expanded.append(parent)
        points = [
            minimised(parent.point(formula).with_linear_part(), _FIRST_STEPS, 1e-3)
            for formula in self._moves(parent)
            if len(formula.owners) <= MAX_TERMS and len(formula.functions) <= MAX_NODES
        ]
        lengths = {point: _rough_length(point.formula, parent) for point in points}
        points.sort(key=lambda each: self.data.n_rows / 2 * np.log(each.squares) + lengths[each])
        seen: list[float] = []
        for point in points[: 2 * _N_KEPT]:
            if len(seen) == _N_KEPT or np.isclose(point.squares, seen, 1e-4, 0).any():
                continue
            if (fit := assessed(point, parent.kept)) is None:
                continue
            gain = max(fit.saving - holder.saving, 0) * self.data.n_rows if holder else 0
            if holder is None or lengths[point] - gain < holder.length + _SLACK:
                seen.append(point.squares)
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


def _patience(fit: Fit) -> float:
    if len(fit.formula.owners) == 1 and fit.formula.exponents.any() and fit.formula.n_constants < 2:
        return 0 if fit.is_perfect else 1
    return 1 if fit.is_perfect else fit.length / _NATS_PER_ROUND


def _rough_length(formula: Formula, parent: Fit) -> float:
    """Its length, if each exponent were to come out as the nearest half."""
    numbers = np.rint(2 * formula.numbers) / 2
    is_free = formula.is_free & (np.arange(numbers.shape[1]) == 0)
    rounded = replace(formula, numbers=numbers, is_free=is_free)
    return cost.form_cost(rounded) + rounded.n_constants * parent.constant_cost(parent.data.n_rows)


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
