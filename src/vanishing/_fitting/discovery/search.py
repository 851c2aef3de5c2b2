"""Propose forms among the columns that are linked, and keep the laws that the score chooses."""

from collections.abc import Sequence

import numpy as np

from vanishing._fitting.discovery.dense import Outcome, search_densely
from vanishing._fitting.discovery.estimate import PROMISING
from vanishing._fitting.discovery.links import linked_columns
from vanishing._fitting.discovery.paths import MAX_DEGREE, Proposal
from vanishing._fitting.discovery.pool import Pool
from vanishing._fitting.discovery.score import CandidateLaw
from vanishing._fitting.discovery.selection import select
from vanishing._fitting.discovery.spheres import spheres
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._model.ideal import StopReason
from vanishing._model.laws import Scope
from vanishing._progress import track

#: The highest degree of a dense polynomial, unless the user asks for another.
DEFAULT_DEGREE = 6
#: Up to this many columns are also searched together, if the linked ones give no law.
_FEW_COLUMNS = 12


class Search:
    """One search of a table."""

    def __init__(
        self, table: ScaledTable, max_degree: int | None, max_linked: int | None = None
    ) -> None:
        """A set of more than `max_linked` linked columns is passed over."""
        self._table, self._dense_degree = table, max_degree or DEFAULT_DEGREE
        self._pool = Pool(table, linked_columns(table), max_degree or MAX_DEGREE)
        self._too_large = [each for each in self._pool.blocks if len(each) > (max_linked or np.inf)]
        self._outcomes: dict[tuple[int, ...], Outcome] = {}

    def laws(self, seeds: Sequence[Proposal] = ()) -> dict[CandidateLaw, bool]:
        """The chosen laws, and whether each is independent of the others."""
        everything = tuple(range(self._table.n_columns))
        blocks = [everything] if len(everything) <= 3 else self._pool.blocks
        for block in (each for each in blocks if each not in self._too_large):
            self.dense_candidates(block)
            self._search_sparsely(block, seeds)
        # A shape can hide from every pair of its columns.
        is_settled = any(each.leaves_noise and each.is_law for each in self._found())
        if len(everything) <= _FEW_COLUMNS and everything not in blocks and not is_settled:
            self.dense_candidates(everything)
        basis = {law: is_so for each in self._outcomes.values() for law, is_so in each.laws.items()}
        return select(self._found(), basis)

    def dense_candidates(self, columns: tuple[int, ...]) -> list[CandidateLaw]:
        """All that has been found, after a search of the dense polynomials in these columns."""
        self._outcomes[columns] = search_densely(self._pool, columns, self._dense_degree)
        return self._found()

    def scope(self) -> Scope:
        """It names the set of columns whose search stopped at the lowest degree."""
        n_rows, outcomes = self._table.X.shape[1], self._outcomes
        if not outcomes:
            return Scope(n_rows, self._dense_degree, 0, StopReason.MAX_DEGREE)
        block = min(outcomes, key=lambda b: (outcomes[b].reason == "complete", outcomes[b].degree))
        return Scope(n_rows, outcomes[block].degree, len(block), outcomes[block].reason)

    def _found(self) -> list[CandidateLaw]:
        dense = (law for outcome in self._outcomes.values() for law in outcome.laws)
        return list(dict.fromkeys([*self._pool.found.values(), *dense]))

    def _search_sparsely(self, block: tuple[int, ...], proposed: Sequence[Proposal]) -> None:
        pool = self._pool
        seeds = [each for each in proposed if len({*each.form.columns} & {*block}) > 1]
        seeds += spheres(self._table, block)
        seeds.sort(key=lambda each: -each.sharpness)
        near = dict.fromkeys(each.form for each in seeds if each.sharpness > 1)
        forms = [each for each in near if each.degree <= pool.max_degree]
        for form in track(forms, "Fitting forms", len(forms)):
            if (first := pool.fit(form)) and first.fit.sharpness >= PROMISING:
                pool.improve(first)
