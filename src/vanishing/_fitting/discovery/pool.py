"""The candidates of one search, and the climb from a proposal to the best form near it.

Moves are ranked to first order at the rows' feet, the points of the zero set that they came from.
A multiple of the law vanishes there, and so cannot pass for an improvement.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import combinations
from math import comb

import numpy as np

from vanishing._fitting.discovery import unions, vetoes
from vanishing._fitting.discovery.estimate import NEAR_ROUNDING, Fit, estimate, uncertainty
from vanishing._fitting.discovery.form import Form, is_square
from vanishing._fitting.discovery.paths import are_alike
from vanishing._fitting.discovery.score import CandidateLaw
from vanishing._fitting.evidence.noise import TINY, quantile
from vanishing._fitting.evidence.score import MOST_ROWS, SHARE, constant_cost, discerning_rows
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._fitting.evidence.verdict import FEWEST_ROWS
from vanishing._linalg import EPS, impose
from vanishing._monomials import n_monomials

#: The sharpness that one part of a union may lose when it is fitted to all the rows.
_CLUTTER = 0.6
_MAX_SUPPORTS, _MAX_SHORT, _BEAM = 7000, 5, 30
#: Moments hold half of the digits, so by them nothing is nearer than this variance.
_MOMENT_ERROR = 1e-13


class Pool:
    """Fits each form once, and keeps every candidate that is sharp."""

    def __init__(self, table: ScaledTable, blocks: list[tuple[int, ...]], max_degree: int) -> None:
        self.table, self.blocks, self.max_degree = table, blocks, max_degree
        self.found: dict[Form, CandidateLaw] = {}
        self._fits: dict[Form, CandidateLaw | None] = {}
        self._improved: dict[Form, CandidateLaw] = {}

    def fit(self, form: Form, start: Fit | None = None) -> CandidateLaw | None:
        """The fit of `form`, or None if the rows cannot test it."""
        form = form.reduced(self.table.is_one_signed)
        if form not in self._fits:
            fit = estimate(self.table, form, start) if self._can_test(form) else None
            linked = (block for block in self.blocks if set(block) & set(form.columns))
            context = tuple(sorted(set(form.columns).union(*linked)))
            self._fits[form] = CandidateLaw(fit, context) if fit else None
        return self._fits[form]

    def _can_test(self, form: Form) -> bool:
        if len(form.columns) < (2 if self.table.groups is None else 1):
            return False
        if form.is_round and not are_alike(self.table, form.columns):
            return False
        if any(self.table.n_levels[list(m)].min() <= 2 for m in form.monomials if len(m) > 1):
            return False  # Times a flag, a term only lists cases.
        return len(form) == 2 or all(map(self.has_levels_for, form.columns, form.powers))

    def has_levels_for(self, column: int, power: float) -> bool:
        """Whether its values can test this power. Any few are the zeros of some polynomial."""
        return power == 1 or bool(self.table.n_levels[column] > 2 * power)

    def improve(self, start: CandidateLaw) -> CandidateLaw:
        """Split it into factors, or else move to a better form for as long as there is one."""
        if start.form not in self._improved and (union := self._factored(start)):
            self._improved[start.form] = union
        best, path = start, list[Form]()
        while best.form not in [*self._improved, *path]:
            path.append(best.form)
            best = self._simplified(best) or best
        best = self._improved.get(best.form, best)
        if best.is_sharp:
            self.found[best.form] = best
        self._improved.update(dict.fromkeys(path, best))
        return best

    def pruned(self, found: CandidateLaw) -> CandidateLaw:
        """Without the terms that it does not need, and with no others."""
        shorter = self.fit(_pruned_form(found.fit, found.dependence.n_effective), found.fit)
        if not shorter or shorter is found or not shorter.is_sharp:
            return found
        is_as_good = shorter.leaves_noise >= found.leaves_noise and shorter.advantage(found) > 0
        return self.pruned(shorter) if is_as_good else found

    def _simplified(self, found: CandidateLaw) -> CandidateLaw | None:
        for forms in self._simpler_forms(found):
            rivals = [each for form in forms if (each := self.fit(form, found.fit))]
            better = [each for each in rivals if each is not found and each.is_sharp]
            better = [each for each in better if each.advantage(found) > 0]
            # Each advantage counts the rows in its own way, so the winners meet each other.
            if better:
                better.sort(key=CandidateLaw.cost)
                return reduce(lambda best, each: each if each.advantage(best) > 0 else best, better)
        return None

    def _simpler_forms(self, found: CandidateLaw) -> Iterator[list[Form]]:
        """The quickest moves first."""
        form, fit = found.form, found.fit
        squared = [each[0] for each in form.monomials if is_square(each)]
        if form.degree == 2 and len(squared) > 1 and not form.is_round:
            yield [Form.sphere(squared)]
        yield [_pruned_form(fit, found.dependence.n_effective)]
        is_long = found.n_constants > 1 and form.degree > 1
        if is_long and found.margin > vetoes.NEEDED and not (form.is_round and found.n_sheets > 1):
            yield list(_shortened(fit, self.max_degree))

    def _factored(self, found: CandidateLaw) -> CandidateLaw | None:
        fit = found.fit
        is_surface = fit.form.degree > 1 and len(fit.columns) <= unions.MAX_COLUMNS
        if not (is_surface and found.is_sharp) or fit.form.is_round or fit.levels is not None:
            return None
        if found.n_sheets == 1 or (product := unions.factored(fit)) is None:
            return None
        union, n_rows = CandidateLaw(product, found.context), found.dependence.n_effective
        if union.saving < found.saving - found.cost() / discerning_rows(n_rows):
            return None
        for part in product.factors:
            # A part that most rows lie on is the law, and the others are clutter.
            alone, least = self.fit(part.form, part), product.sharpness - _CLUTTER
            if alone and alone.fit.share >= SHARE and alone.fit.sharpness > least:
                return self.improve(alone)
        return union if union.is_law and union.leaves_noise >= found.leaves_noise else None


def _pruned_form(fit: Fit, n_rows: float) -> Form:
    """The cheapest form on the way of dropping the least significant term, again and again.

    `n_rows` is the number of independent rows behind the fit.
    """
    form, table, n_rows = fit.form, fit.table, discerning_rows(n_rows)
    about_zero = form.about_zero(fit.origin)
    state = about_zero @ np.column_stack([fit.coefficients, uncertainty(fit)])
    state /= np.abs(state).max(axis=1, keepdims=True) + TINY
    size = float(np.mean(fit.deviations[fit.inliers] ** 2)) + 1 / len(fit.inliers)
    if fit.sharpness > NEAR_ROUNDING:  # Computed errors are smooth, and any term takes some up.
        n_rows = min(n_rows, FEWEST_ROWS)
    degrees = np.array([len(each) for each in form.monomials])
    droppable = np.array([not (form.is_round and is_square(each)) for each in form.monomials])
    left, chi_square = set(form.monomials), 0.0
    best, least = form, form.cost(table) + len(form) * constant_cost(n_rows)
    while droppable.any() and len(left) > 1:
        scores = state[:, 0] ** 2 / (size * np.sum(state[:, 1:] ** 2, axis=1) + TINY)
        # Either of two terms may stand in for the other. Then the simpler one should stay.
        chosen = np.argmin(np.where(droppable, np.sqrt(2 * scores) - degrees, np.inf))
        chi_square += scores[chosen]
        loss = n_rows * np.log1p(chi_square / len(fit.inliers)) / 2
        if loss > least:
            break
        impose(state, state[chosen].copy())
        droppable[chosen] = False
        left.remove(form.monomials[chosen])
        shorter = Form.of(left, form.is_round)
        total = loss + shorter.cost(table) + len(left) * constant_cost(n_rows)
        if total < least and shorter.columns:
            best, least = shorter, total
    return best


def _shortened(fit: Fit, max_degree: int) -> Iterator[Form]:
    """The best forms of two terms, of three and so on, in the same columns and up to its length.

    Over a narrow range many sets of terms stand in for each other, so that dropping one at a time
    can end far from the shortest.
    """
    columns, table = fit.columns, fit.table
    degrees = range(min(max(fit.form.degree, 2) + 2, max_degree), 1, -1)
    counts = {degree: n_monomials(len(columns), degree) for degree in degrees}
    if not (degree := next((d for d in degrees if comb(counts[d], 3) <= _MAX_SUPPORTS), 0)):
        return
    places, dense = fit.inliers[:MOST_ROWS], Form.dense(columns, degree)
    X, weights = fit.patch.X[:, places], 1 / fit.variance[places]
    weights = np.minimum(weights / quantile(weights, SHARE), 1)
    values, gradient = dense.terms.values(X), fit.residuals.gradient[:, places]
    noise = fit.noise.in_columns(X) + EPS**2
    squares = (values * weights) @ values.T
    expected = dense.terms.gram(dense.terms.partials(X), weights * noise)
    level = weights @ (fit.variance[places] + _MOMENT_ERROR * fit.residuals.chance[places])
    expected *= level / (weights @ np.sum(noise * gradient**2, axis=0) + TINY)
    sizes = np.outer(*[np.sqrt(squares.diagonal()) + EPS**2] * 2)
    squares, expected = squares / sizes + _MOMENT_ERROR * np.eye(len(sizes)), expected / sizes

    n_rows = discerning_rows(len(fit.inliers))
    holds = np.array([[j in each for j in columns] for each in dense.monomials])
    for size in range(2, min(len(fit.form), _MAX_SHORT) + 1):
        if size <= 3:
            supports = np.array([*combinations(range(len(dense)), size)])
        supports = supports[holds[supports].sum(axis=1).max(axis=1) < size]  # They share no factor.
        blocks = supports[:, :, None], supports[:, None, :]
        # This trace is the sum of the inverse squared levels, of which the lowest rules.
        fitness = np.einsum("ijj->i", np.linalg.solve(squares[blocks], expected[blocks]))
        leaders = np.argsort(-fitness)[:_BEAM]
        forms = [Form.of(dense.monomials[k] for k in each) for each in supports[leaders]]
        savings = n_rows * np.log(np.maximum(fitness[leaders], TINY)) / 2
        totals = savings - [each.cost(table) for each in forms]
        # At a fitness of 1 a form is as near as the fit. A shorter one may be somewhat farther.
        least = np.exp(-1 - min(len(fit.form) - size, _MAX_SHORT) / 2)
        for k in np.argsort(-totals)[:2]:
            if totals[k] > totals.max() - _BEAM / 2 and fitness[leaders[k]] > least:
                yield forms[k]
        longer = ({*each, k} for each in supports[leaders].tolist() for k in range(len(dense)))
        supports = np.unique([sorted(each) for each in longer if len(each) > size], axis=0)
