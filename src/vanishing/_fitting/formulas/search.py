"""A best-first search among formulas, for a bounded number of rounds, and the standard forms."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from vanishing._fitting.formulas import cost, starts
from vanishing._fitting.formulas.data import FEW_ROWS, Data, by_relevance
from vanishing._fitting.formulas.forms import FAMILIES, VARIANTS, StandardForm, is_positive, origin
from vanishing._fitting.formulas.least_squares import Point, minimised
from vanishing._fitting.formulas.moves import Moves, relaxed
from vanishing._fitting.formulas.refit import least_squares, linearised
from vanishing._fitting.formulas.score import AnyFit, Fit, assessed, front
from vanishing._fitting.formulas.simplify import simplified
from vanishing._fitting.formulas.verdict import leaves_noise
from vanishing._model.expression import FUNCTIONS
from vanishing._model.formula import MAX_WRITTEN_FACTORS, Formula, NamedFormula
from vanishing._progress import track

MAX_TERMS, MAX_NODES = 14, 7
#: Of each list of proposals, this many are simplified and kept, and this many set wholly free.
_N_KEPT, _N_FREED = 3, 1
_FIRST_STEPS, _MORE_STEPS = 5, 12
#: What the rows count for in a round that favours short formulas.
_SKEPTICAL_ROWS = 25
#: A round's work grows with its formula, so these bound the terms of all that are expanded: before
#: the roots of laws join in, after that, and on all the rows.
_FIRST_WORK, _MORE_WORK, _LAST_WORK = 18, 110, 45
#: With more columns than this, one exponential is a poor outline.
_FEW_COLUMNS = 3
#: A formula that leaves only noise is challenged for a round, for every so many nats of its length.
_NATS_PER_ROUND = 9
#: One that is pliant enough to be an imitation is challenged so many times as long.
_PLIANT = 3
#: What simplifying may take from a proposal's length.
_SLACK = 12
#: With more rows than this, a formula that needs several columns does so beyond doubt.
_SHORT_TABLE = 60
#: Of each family, so many variants are tried with one more part.
_N_EXTENDED = 2
#: Once a form leaves only noise, only those within this many nats of it are.
_PROMISING = 12


def search(data: Data, taken: Collection[str]) -> list[AnyFit]:
    """All the formulas that were kept, and the standard forms, whose constants avoid some names.

    A negative column is searched as its size. A far one, such as a year, is searched as it is, and
    from its own origin too unless it is then a plain factor or term.
    """
    columns = dict(zip(data.inputs, data.columns.X, strict=True))
    signs = {j: (-1.0, 0.0) for j, x in columns.items() if x.max() <= 0}
    fits = _formulas(replace(data, shifts=signs))
    origins = {j: (1.0, start) for j, x in columns.items() if (start := origin(x))}
    best = max(fits, key=Fit.score)
    may_gain = origins and len(best.formula.used) <= _FEW_COLUMNS
    if may_gain and (_feeds(best, origins, {*FUNCTIONS, "^"}) or not leaves_noise(best)):
        # Far from the origin, the digits of a wave's frequency can also set its phase, for no cost.
        fits = [fit for fit in fits if not _feeds(fit, origins, {"sin", "cos"})]
        fits += _formulas(replace(data, shifts=signs | origins))
    # Writing the winner as is customary may add a few factors.
    fits = [fit for fit in fits if fit.unshifted.n_written_factors <= MAX_WRITTEN_FACTORS / 2]
    return [*fits, *_standard_fits(max(fits, key=Fit.score), taken)]


def _feeds(fit: Fit, columns: Collection[int], kinds: Collection[str]) -> bool:
    """Whether one of these columns of the table stands within such an operation."""
    nodes = (node for node in fit.formula.tree.walk() if node.kind in kinds)
    return any(fit.data.inputs[j] in columns for node in nodes for j in node.indices("column"))


def _formulas(data: Data) -> list[Fit]:
    flat = starts.constant(data)
    if not data.inputs:
        return [flat]
    few = BestByLength(
        data if data.n_rows < 2 * FEW_ROWS else replace(data, rows=data.rows[:FEW_ROWS])
    )
    few.begin()
    few.run(_FIRST_WORK)
    if _is_doubtful(best := few.best()):  # No small step leads to the root of a law.
        few.take_over(starts.roots(data, best.formula.used.tolist()))
    few.run(_MORE_WORK)
    if few.data is data:
        return list(few.pool.values())
    whole = BestByLength(data)
    whole.take_over(each.formula for each in [flat, *few.leaders()])
    whole.run(_LAST_WORK if leaves_noise(few.best()) else _LAST_WORK // 3)
    return list(whole.pool.values())


class BestByLength:
    """The formulas found so far, and which of them have been expanded."""

    def __init__(self, data: Data) -> None:
        self.data, self._moves = data, Moves(data)
        self.pool: dict[Hashable, Fit] = {}
        self._expanded: list[Fit] = []
        self._waiting: list[Fit] = []
        #: The rounds since the best formula last improved.
        self._n_idle = 0

    def begin(self) -> None:
        self._waiting = [starts.constant(self.data)]
        self._keep(self._waiting)
        envelopes = list(starts.products(self.data))
        for start in filter(None, [*envelopes, starts.plane(self.data)]):
            self._develop(start)
        products = [fit for fit in self.pool.values() if len(fit.formula.owners) == 1]
        product = max(products, key=lambda fit: fit.score(_SKEPTICAL_ROWS))
        if 0 < len(product.formula.used) <= _FEW_COLUMNS:
            for formula in starts.exponentials(product):
                first = starts.first_fit(formula, self.data)
                if first and (fits := self._develop(first)):
                    self._waiting.insert(0, max(fits, key=Fit.score))
        if 0.1 < np.mean(self.data.y < 0) < 0.9:
            self._waiting += envelopes[:1]  # A product that is fitted to a wave loses its size.

    def take_over(self, formulas: Iterable[Formula]) -> None:
        """Add formulas that were found elsewhere."""
        for formula in filter(_is_small, formulas):
            if start := starts.first_fit(formula, self.data):
                self._develop(start)

    def run(self, work: int) -> None:
        title = f"Searching formulas on {self.data.n_rows:,} rows"
        list(track(self._rounds(work), title, work))

    def _rounds(self, work: int) -> Iterator[None]:
        """Expand formulas, and yield once for each unit of work."""
        while work > 0:
            # Only a shorter formula can beat one that leaves nothing but noise.
            holder = best if leaves_noise(best := self.best()) else None
            is_waiting = bool(self._waiting) and _is_doubtful(best)
            if holder and self._n_idle >= _patience(holder) and not is_waiting:
                return
            if (parent := self._next(holder, is_waiting)) is None:
                return
            self._expand(parent, holder)
            self._n_idle = self._n_idle + 1 if self.best().score() < best.score() + 2 else 0
            spent = min(max(len(parent.formula.owners), 3), work)
            work -= spent
            yield from [None] * spent

    def best(self) -> Fit:
        return max(self.pool.values(), key=Fit.score)

    def leaders(self) -> list[Fit]:
        ranked = sorted(self.pool.values(), key=Fit.score, reverse=True)
        return list(dict.fromkeys([*ranked[: 2 * _N_KEPT], *front(self.pool.values())]))

    def _next(self, holder: Fit | None, is_waiting: bool) -> Fit | None:
        """In turn the best, the best by a harsher count, and the shortest on the front."""
        turn = 0 if holder and not self._n_idle else len(self._expanded) % 3
        if turn and is_waiting:
            return self._waiting.pop()
        n_rows = min(_SKEPTICAL_ROWS, self.data.n_rows) if turn else None
        ranked = sorted(self.pool.values(), key=lambda each: -each.score(n_rows))
        if turn == 2:
            short = front(self.pool.values())
            ranked = [each for each in short if each.saving > ranked[0].saving / 4] + ranked
        for fit in ranked:
            is_short = holder is None or fit is holder or fit.length < holder.length + 3
            if is_short and not any(_is_same(fit, each) for each in self._expanded):
                return fit
        return None

    def _expand(self, parent: Fit, holder: Fit | None) -> None:
        self._expanded.append(parent)
        n_rows = self.data.n_rows
        for formulas in self._moves(parent):
            lengths = {}
            for formula in filter(_is_small, formulas):
                point = minimised(Point(formula, self.data, parent.roots, True), _FIRST_STEPS, 1e-3)
                lengths[point] = _rough_length(point.formula, parent)
            points = sorted(lengths, key=lambda at: n_rows / 2 * np.log(at.squares) + lengths[at])
            seen: list[float] = []
            for point in points[: 2 * _N_KEPT]:
                if len(seen) == _N_KEPT or np.isclose(point.squares, seen, 1e-4, 0).any():
                    continue
                if (fit := assessed(point, parent.kept)) is None:
                    continue
                gain = max(fit.saving - holder.saving, 0) * n_rows if holder else 0
                if holder is None or lengths[point] - gain < holder.length + _SLACK:
                    seen.append(point.squares)
                    self._develop(fit, is_freed=len(seen) <= _N_FREED)

    def _develop(self, start: Fit, is_freed: bool = False) -> list[Fit]:
        """Fit a formula in full, and keep its simplified forms."""
        if (fit := start.refitted(start.formula, _MORE_STEPS)) is None:
            return []
        self._keep(found := list(simplified(fit)))
        if is_freed and not fit.is_perfect:
            freed = fit.refitted(relaxed(fit.point(), fit.formula.used), _MORE_STEPS)
            if freed and (freed.saving - fit.saving) * self.data.n_rows > 5:
                self._keep(simplified(freed))
        return found

    def _keep(self, fits: Iterable[Fit]) -> None:
        for fit in fits:
            key, rival = _key(fit.formula), self.pool.get(_key(fit.formula))
            is_better = rival is None or fit.score() > rival.score()
            if is_better and np.isfinite(fit.formula.values(self.data.columns.X)).all():
                self.pool[key] = fit


def _is_doubtful(fit: Fit) -> bool:
    """Whether it leaves a pattern, or a remainder in which a better formula may be hidden."""
    return (_may_imitate(fit.formula) and not fit.is_perfect) or not leaves_noise(fit)


def _may_imitate(formula: Formula) -> bool:
    """Whether it is long enough to be following another formula, as a series does."""
    n_repeats = np.count_nonzero(formula.exponents[:, : formula.n_columns]) - len(formula.used)
    n_signs = formula.n_constants + formula.is_free[:, 1:].sum() + min(n_repeats, 2)
    return n_signs > 2 and len(formula.owners) > 1


def _is_small(formula: Formula) -> bool:
    return len(formula.owners) <= MAX_TERMS and len(formula.functions) <= MAX_NODES


def _patience(fit: Fit) -> float:
    if len(fit.formula.owners) == 1 and fit.formula.exponents.any() and fit.formula.n_constants < 2:
        return 0 if fit.is_perfect else 1
    if fit.is_perfect:
        return fit.form_cost / _NATS_PER_ROUND if _may_imitate(fit.formula) else 1
    # A high or fitted power of a sum, like (1 + x/n)^n, can follow almost any gentle curve.
    powers = fit.formula.exponents[:, fit.formula.n_columns :]
    is_pliant = ((np.abs(powers) > 2) | (powers % 0.5 != 0)).any()
    return fit.length / _NATS_PER_ROUND * (_PLIANT if is_pliant else 1)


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
    if set(fit.formula.functions) != set(other.formula.functions):
        return False
    apart = (fit.residuals - other.residuals) ** 2 / other.variance
    return bool(apart.mean() < 3 / fit.data.n_rows)


def _standard_fits(best: Fit, taken: Collection[str]) -> list[AnyFit]:
    """In the column of the search's `best` formula, unless that needs others or is beyond doubt."""
    data, used = best.data.unshifted(), best.formula.used.tolist()
    # Every standard form has two constants or more, and a line through few rows may hide a bend.
    is_ample = best.is_perfect or data.n_rows > (_SHORT_TABLE if used else _SHORT_TABLE / 4)
    is_settled = is_ample and best.formula.n_constants < 2 and best.kept.min() > 0.5
    is_settled = is_settled and leaves_noise(best)
    if not data.inputs or is_settled or (len(used) > 1 and data.n_rows > _SHORT_TABLE):
        return []
    if len(used) != 1:
        inputs = (data.inputs.index(j) for j in by_relevance(data.table) if j in data.inputs)
        used = [next(j for j in inputs if j in used or not used)]
    x = data.columns.X[used[0]]
    # What a poor formula takes for outliers may be a peak.
    roots = best.roots if leaves_noise(best) else np.sqrt(data.weights) / data.unit
    found: dict[StandardForm, AnyFit] = {}

    def attempt(variant: StandardForm, rounds: int) -> None:
        form = variant.formula(used[0], x, taken)
        has_room = form.n_constants < min(len(np.unique(x)), data.n_rows // 2 + 2)
        if has_room and (variant.family.takes_negative_x or x.min() >= 0):
            fit = least_squares(form, data, roots, {}, rounds)
            if fit and _is_determined(fit):
                found[variant] = fit

    for variant in VARIANTS.values():
        if variant.n_parts == 1:
            attempt(variant, 1)
    for n_parts in (1, 2) if found else ():
        ranked = sorted(found, key=lambda each: -found[each].score())
        is_enough, least = leaves_noise(top := found[ranked[0]]), top.score() - _PROMISING
        for family in (each for each in FAMILIES if each.plural):
            for variant in [each for each in ranked if each.family is family][:_N_EXTENDED]:
                # Any one exponential is far from a sum of several, however well that would fit.
                is_open = not is_enough or family.plural == "exponentials"
                if variant.n_parts == n_parts and (is_open or found[variant].score() > least):
                    attempt(variant._replace(n_parts=n_parts + 1), 2 * n_parts if is_open else 1)
    return list(found.values())


def _is_determined(fit: AnyFit) -> bool:
    """Whether the rows measure its rates and widths. If not, a part only meets a row or two."""
    formula = fit.formula
    assert isinstance(formula, NamedFormula)
    found = linearised(fit, formula)
    is_vague = (found.errors > formula.constants) & list(map(is_positive, formula.names))
    return not (is_vague.any() or found.is_confounded.any())
