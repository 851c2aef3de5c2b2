"""Set cells free, and move them until a row is ordinary: to fill a gap, or to name a fault."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from vanishing._blocks import dense, slices
from vanishing._errors import InputError
from vanishing._model import kernel
from vanishing._model.detector import Detector
from vanishing._model.evaluate import by_block
from vanishing._model.ideal import Ideal
from vanishing._model.law import LIMIT, Law
from vanishing._model.laws import Laws, patterns, whereabouts
from vanishing._model.parser import Comparison
from vanishing._model.tree import Evaluator
from vanishing._typing import Array, Floats, Indices, Matrix

#: Two explanations cannot be told apart unless their chi-squares differ by this: odds of 3 to 1.
MARGIN = 2.2
#: Newton's method starts from so many places in a column's range, to find each of the roots.
_N_STARTS, _MAX_STEPS = 6, 40
#: Roots that are nearer than this share of their column's range are the same.
_SAME_ROOT = 1e-3
#: The laws fix a value if its standard error is under this share of its column's range. That is
#: half a normal column's deviation: with much more, the column's mean would be as good.
_LOOSEST = 0.1
_LONGEST_LOG_STEP, _ROWS_AT_ONCE = 10, 2048
#: Besides its expected value, a cell is tried at so many values across its column's usual range.
_N_TRIED = 17
_VALUES_AT_ONCE, _NEWTON_STEPS = 2**16, 20
#: A small miss of a law could come from any of its columns, so naming one takes odds of 20 to 1.
_BOUND_MARGIN = 6.0
#: The chi-square in favour of a cell that has the digits that are due, with the point misplaced.
_SHIFTED_POINT, _SAME_DIGITS = 20.0, 0.002


def mender(model: Laws | Ideal) -> "Mender":
    if not isinstance(model, Laws) or model.bounds is None:
        raise InputError(
            "Naming a wrong column and filling gaps need discovered laws, and this model has none: "
            "it was saved by an earlier release, or given a tol. Fit it again, with no tol."
        )
    return Mender(model, *model.bounds)


@dataclass(frozen=True)
class Mender:
    model: Laws
    low: Floats
    high: Floats

    def impute(self, X: Matrix) -> Floats:
        """A copy of `X`, in which each gap that the laws determine is filled."""
        in_laws = whereabouts(self.model.laws, len(self.low))[1] > 0

        def of_block(block: Array) -> Floats:
            filled = block.astype(np.float64)
            for lacks, rows in patterns(np.isnan(filled) & in_laws):
                if len(free := np.flatnonzero(lacks)):
                    filled[np.ix_(rows, free)] = self._solve(filled[rows], free, block.dtype)[0]
            return filled

        return by_block(self.model.circuit, X, of_block, _ROWS_AT_ONCE, gaps=True)

    def repairs(self, X: Array) -> tuple[Array, Floats]:
        """Whether each cell is a suspect, and the value that would mend its row, if only one."""
        laws, broken = self.model.laws, self.model.broken(X).T
        costs, values = np.full(X.shape, np.inf), np.full(X.shape, np.nan)
        for column in {column for law in laws for column in law.columns.tolist()}:
            holds_it = np.array([column in law.columns for law in laws])
            # Only a column that is in every broken law can mend the row.
            rows = np.flatnonzero(broken.any(axis=0) & ~broken[~holds_it].any(axis=0))
            if len(rows):
                found, cost = self._solve(X[rows].astype(np.float64), np.array([column]), X.dtype)
                values[rows, column], costs[rows, column] = found[:, 0], cost
        return (costs < np.inf) & (costs <= costs.min(axis=1, keepdims=True) + MARGIN), values

    def _solve(
        self, X: Floats, free: Indices, dtype: np.dtype[np.generic]
    ) -> tuple[Floats, Floats]:
        """The best values of the `free` columns, and each row's chi-square with them.

        A value is NaN unless all good solutions agree on it. The chi-square is infinite if a law
        that holds a free column is still broken.
        """
        own = [law for law in self.model.laws if np.isin(law.columns, free).any()]
        others = [law for law in self.model.laws if law not in own]
        span = self._span[free]
        # Each column gets the same evenly spaced starts, in an order of its own.
        rng = np.random.default_rng(0)
        shares = np.column_stack([rng.permutation(_N_STARTS) + 0.37 for _ in free]) / _N_STARTS
        trials = np.repeat(X, _N_STARTS, axis=0)
        trials[:, free] = np.tile(self.low[free] + span * shares, (len(X), 1))
        with np.errstate(all="ignore"):
            misses, is_fixed = _gauss_newton(own, trials, free, span, dtype)
            rest = _misses(others, X, free, dtype)[0].clip(-LIMIT, LIMIT)
            costs = np.sum(misses**2, axis=1) + self._improbability(trials)
        is_mended = (np.abs(misses) <= LIMIT).all(axis=1) & np.isfinite(trials[:, free]).all(axis=1)
        costs = np.where(is_mended, costs, np.inf).reshape(len(X), _N_STARTS)
        found = np.where(is_fixed, trials[:, free], np.nan).reshape(len(X), _N_STARTS, len(free))
        least, best = costs.min(axis=1), found[np.arange(len(X)), costs.argmin(axis=1)]
        is_rival = (costs <= least[:, None] + MARGIN)[:, :, None]
        agrees = (
            np.abs(found - best[:, None]) <= _SAME_ROOT * np.maximum(span, np.abs(best))[:, None]
        )
        is_sure = (agrees | ~is_rival).all(axis=1) & (least < np.inf)[:, None]
        return np.where(is_sure, best, np.nan), least + np.sum(rest**2, axis=1)

    @property
    def _span(self) -> Floats:
        return np.where(self.high > self.low, self.high - self.low, 1.0)

    def _improbability(self, X: Floats) -> Floats:
        """A chi-square for values that are well beyond the usual range, or of the wrong sign."""
        beyond = np.fmax(np.fmax(self.low - X, X - self.high) / self._span - 0.25, 0)
        is_flipped = ((self.low >= 0) & (X < 0)) | ((self.high <= 0) & (X > 0))
        return np.sum(
            4 * np.log1p(np.minimum(2 * beyond, 1e100) ** 2) + 2 * MARGIN * is_flipped, axis=1
        )


def _gauss_newton(
    laws: list[Law], X: Floats, free: Indices, span: Floats, dtype: np.dtype[np.generic]
) -> tuple[Floats, Array]:
    """Move the `free` columns of `X`. Returns the misses, and whether the laws fix each column."""
    active, is_fixed = np.arange(len(X)), np.zeros((len(X), len(free)), bool)
    is_logged = np.isin(free, [law.columns[j] for law in laws for j in law.expression.logged])
    for _ in range(_MAX_STEPS):
        misses, slopes = _misses(laws, X[active], free, dtype)
        slopes = np.nan_to_num(slopes * span, posinf=0, neginf=0)
        inverse = np.linalg.pinv(slopes, rtol=1e-13)
        steps = np.einsum("rfl,rl->rf", inverse, misses)
        is_fixed[active] = np.einsum("rfl,rlf->rf", inverse, slopes) > 1 - 1e-6
        is_fixed[active] &= np.linalg.norm(inverse, axis=2) < _LOOSEST
        # A step along a column's logarithm cannot leave the positive numbers.
        values = X[own := np.ix_(active, free)]
        shrunk = values * np.exp(np.minimum(-steps * span / values, _LONGEST_LOG_STEP))
        X[own] = np.where(is_logged, shrunk, values - steps * span)
        if not len(active := active[(np.abs(steps) > 1e-10).any(axis=1)]):
            break
    return _misses(laws, X, free, dtype)[0], is_fixed


def _misses(
    laws: list[Law], X: Floats, free: Indices, dtype: np.dtype[np.generic]
) -> tuple[Floats, Floats]:
    """Each law's value in deviations, and its slopes along `free`. Zero where it has a gap."""
    misses, slopes = np.zeros((len(X), len(laws))), np.zeros((len(X), len(laws), len(free)))
    for number, law in enumerate(laws):
        values, gradient, allowed = law.linearised(X, dtype)
        has_gap = np.isnan(X[:, law.columns]).any(axis=1)
        weights = LIMIT / np.maximum(allowed, np.finfo(np.float64).tiny)
        misses[:, number] = np.where(has_gap, 0, np.nan_to_num(values * weights, nan=np.inf))
        _, places, own = np.intersect1d(free, law.columns, return_indices=True)
        slopes[:, number, places] = (gradient[own] * weights / law.expression.scale[own, None]).T
    return misses, slopes


class Diagnosis(NamedTuple):
    #: Whether each column could be the one that is wrong, of shape (n_rows, n_columns).
    suspects: Array
    #: Each row's only suspect, or -1, and the value that it should have, or NaN.
    blamed: Indices
    expected: Floats


def blame(model: Detector | Laws | Ideal, X: Matrix) -> Indices:
    return diagnose(model, X).blamed


def diagnose(
    model: Detector | Laws | Ideal, X: Matrix, evaluate: Evaluator = kernel.evaluate
) -> Diagnosis:
    """Only outliers have suspects."""
    laws = mender(model.watched if isinstance(model, Detector) else model)
    if isinstance(model, Detector):
        outliers = np.flatnonzero(model.scores(X, evaluate) < model.offset)
        repairs: Callable[[Array], tuple[Array, Floats]] = partial(_repairs, model, evaluate)
    else:
        outliers, repairs = np.flatnonzero(laws.model.is_outlier(X)), laws.repairs
    found = Diagnosis(np.zeros(X.shape, bool), np.full(X.shape[0], -1), np.full(X.shape[0], np.nan))
    for part in slices(len(outliers), _VALUES_AT_ONCE // X.shape[1]):
        suspects, values = repairs(dense(X[rows := outliers[part]]))
        found.suspects[rows] = suspects
        lone, columns = np.nonzero(suspects & (suspects.sum(axis=1, keepdims=True) == 1))
        found.blamed[rows[lone]], found.expected[rows[lone]] = columns, values[lone, columns]
    return found


def _repairs(detector: Detector, evaluate: Evaluator, X: Array) -> tuple[Array, Floats]:
    """Laws and rules narrow down the suspects of a row that breaks one, and the score the rest."""
    laws = mender(detector.watched)
    suspects, values = laws.repairs(X)
    breaks_law, broken_rules = laws.model.is_outlier(X), detector.broken_rules(X)
    suspects[~breaks_law] = ~np.isnan(X[~breaks_law])
    for rule, is_broken in zip(detector.rules, broken_rules.T, strict=True):
        suspects[is_broken] &= np.isin(np.arange(X.shape[1]), rule.columns)
        for column, roots in _roots(rule.comparisons, X[is_broken].astype(np.float64)):
            values[is_broken, column] = roots

    left, guesses = _set_free(detector, X, suspects, values, evaluate)
    with np.errstate(all="ignore"):
        places = np.log10(X / values)
        is_shifted = (np.abs(places - places.round()) < _SAME_DIGITS) & (np.abs(places) > 0.5)
    left -= _SHIFTED_POINT * is_shifted
    least = left.min(axis=1, keepdims=True)
    # Where a law has several roots, the score cannot tell whether its column would do.
    is_open = np.isnan(values) & ~is_shifted.any(axis=1, keepdims=True) & breaks_law[:, None]
    by_law = suspects & ((left <= least + _BOUND_MARGIN) & (least < np.inf) | is_open)
    by_score = (left <= least + MARGIN) & (least <= -detector.offset)
    is_bound = (breaks_law | broken_rules.any(axis=1))[:, None]
    return np.where(is_bound, by_law, by_score), np.where(is_bound, values, guesses)


def _set_free(
    detector: Detector, X: Array, suspects: Array, due: Floats, evaluate: Evaluator
) -> tuple[Floats, Floats]:
    """For each suspect, the least strangeness that another value leaves, and a value that would do.

    The one that is `due` by a law, or else expected from the row, is preferred.
    """
    laws, precision = mender(detector.watched), detector.precision(X)
    guesses = X if detector.cells is None else detector.cells.expected(X)
    left, values = np.full(X.shape, np.inf), np.nan_to_num(np.where(np.isnan(due), guesses, due))
    for column, grid in enumerate(np.linspace(laws.low, laws.high, _N_TRIED).T):
        if len(rows := np.flatnonzero(suspects[:, column])):
            tried = np.column_stack([values[rows, column], np.tile(grid, (len(rows), 1))])
            trials = np.repeat(X[rows].astype(np.float64), tried.shape[1], axis=0)
            trials[:, column] = tried.ravel()
            found = detector.strangeness(trials, precision, evaluate)
            for rule in detector.rules:
                found[rule.is_broken(trials, precision)] = np.inf
            found = found.reshape(tried.shape)
            best = np.where(found[:, 0] <= -detector.offset, 0, found.argmin(axis=1))
            left[rows, column] = found.min(axis=1)
            values[rows, column] = tried[np.arange(len(rows)), best]
    return left, values


def _roots(comparisons: list[Comparison], X: Floats) -> Iterator[tuple[int, Floats]]:
    """Each column of a rule's equations, and the value near its own that keeps one, or NaN."""
    for left, _, right in (each for each in comparisons if each.relation == "="):
        miss = left - right
        for column in miss.indices("column"):
            columns = list(X.T)
            with np.errstate(all="ignore"):
                for _ in range(_NEWTON_STEPS):
                    value, slopes = miss.linearised("column", columns)
                    columns[column] = columns[column] - (step := value / slopes[column])
                is_root = np.abs(step) <= 1e-9 * (np.abs(columns[column]) + np.abs(X[:, column]))
            yield column, np.where(is_root, columns[column], np.nan)
