"""The candidates of one search, and the climb from a proposal to the best form near it."""

from collections.abc import Iterator

import numpy as np

from vanishing._fitting.discovery import moves, unions, vetoes
from vanishing._fitting.discovery.estimate import Fit, estimate
from vanishing._fitting.discovery.form import Form, is_square
from vanishing._fitting.discovery.score import CandidateLaw
from vanishing._fitting.discovery.spheres import are_alike
from vanishing._fitting.evidence.score import MAX_APPROXIMATE_TERMS, SHARE, discerning_rows
from vanishing._fitting.evidence.table import ScaledTable

_MAX_MOVES = 10
#: A term that saves this much on a row may be on the way to a law, even if it is not yet worth it.
_STRIDE = 0.3


class Pool:
    """Fits each form once, and keeps every candidate that is sharp."""

    def __init__(self, table: ScaledTable, blocks: list[tuple[int, ...]], max_degree: int) -> None:
        self.table, self.blocks, self.max_degree = table, blocks, max_degree
        self._fewest_columns = 2 if table.groups is None else 1
        self.found: dict[Form, CandidateLaw] = {}
        self._fits: dict[Form, CandidateLaw | None] = {}
        self._improved: dict[Form, CandidateLaw] = {}

    def fit(self, form: Form, start: Fit | None = None) -> CandidateLaw | None:
        """The fit of `form`, or None if the rows cannot test it."""
        form = form.reduced(self.table.is_one_signed)
        known = self._fits.get(form)
        if not self._can_test(form):
            return None
        if form not in self._fits or (start is not None and known and not known.is_sharp):
            if (fit := estimate(self.table, form, start)) is None:
                return self._fits.setdefault(form, None)
            linked = (block for block in self.blocks if set(block) & set(fit.columns))
            found = CandidateLaw(fit, tuple(sorted(set(fit.columns).union(*linked))))
            self._fits[form] = found if not known or found.saving > known.saving else known
        return self._fits[form]

    def _can_test(self, form: Form) -> bool:
        if len(form.columns) < self._fewest_columns:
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
        """Move to a better form for as long as there is one."""
        best, path = start, []
        for _ in range(_MAX_MOVES):
            if best.form in self._improved or best.form in path:
                best = self._improved.get(best.form, best)
                break
            path.append(best.form)
            if union := self._factored(best) if best is start else None:
                best = union
                break
            if shorter := self._simplified(best):
                best = shorter
                continue
            self._keep(best)
            if not (longer := self._extended(best)):
                break
            best = longer
        self._keep(best)
        self._improved.update(dict.fromkeys(path, best))
        return best

    def pruned(self, found: CandidateLaw) -> CandidateLaw:
        """Without the terms that it does not need, and with no others."""
        shorter = self.fit(moves.pruned(found.fit, found.dependence.n_effective), found.fit)
        if not shorter or shorter is found or not shorter.is_sharp:
            return found
        is_as_good = shorter.leaves_noise >= found.leaves_noise and shorter.advantage(found) > 0
        return self.pruned(shorter) if is_as_good else found

    def _keep(self, found: CandidateLaw) -> None:
        if found.is_sharp:
            self.found[found.form] = found

    def _simplified(self, found: CandidateLaw) -> CandidateLaw | None:
        for forms in self._simpler_forms(found):
            rivals = [each for form in forms if (each := self.fit(form, found.fit))]
            rivals = [each for each in rivals if each is not found and each.is_sharp]
            advantages = {each: each.advantage(found) for each in rivals}
            if advantages and max(advantages.values()) > 0:
                return max(advantages, key=advantages.__getitem__)
        return None

    def _simpler_forms(self, found: CandidateLaw) -> Iterator[list[Form]]:
        """The quickest moves first."""
        form, fit = found.form, found.fit
        squared = [each[0] for each in form.monomials if is_square(each)]
        if form.degree == 2 and len(squared) > 1 and not form.is_round:
            yield [Form.sphere(squared)]
        if form.is_round:
            # A circle has to beat the parabolas, which do not depend on the columns' units.
            parabolas = (Form.of({*form.monomials} - {(j, j)}) for j in squared)
            yield [moves.without_idle_columns(fit), *parabolas]
        shorter = moves.pruned(fit, found.dependence.n_effective)
        yield [shorter, shorter.reduced(np.ones(self.table.n_columns, bool))]
        is_long = found.n_constants > 1 and form.degree > 1
        if is_long and found.margin > vetoes.NEEDED and not (form.is_round and found.n_sheets > 1):
            yield list(moves.shortened(fit, self.max_degree))

    def _extended(self, found: CandidateLaw) -> CandidateLaw | None:
        is_series = found.n_constants > MAX_APPROXIMATE_TERMS / 2 and found.form.degree > 1
        if is_series and not found.leaves_noise:
            return None  # Term by term, a series follows any smooth curve down to its rounding.
        if vetoes.follows_a_drift(found):
            return None
        forms = moves.grown(found.fit, found.context, min(self.max_degree, found.form.degree + 1))
        rivals = [each for form in forms if (each := self.fit(form, found.fit))]
        advantages = {each: each.advantage(found) for each in rivals if each is not found}
        # To a mere correlation, many a term adds a little.
        least = 0 if found.margin > vetoes.TIGHT - 1 else np.inf
        worthy = [
            k for k in advantages if advantages[k] > least or k.saving > found.saving + _STRIDE
        ]
        return max(worthy, key=advantages.__getitem__, default=None)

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
            alone, least = self.fit(part.form, part), product.sharpness - 2 * _STRIDE
            if alone and alone.fit.share >= SHARE and alone.fit.sharpness > least:
                return self.improve(alone)
        return union if union.is_law and union.leaves_noise >= found.leaves_noise else None
