"""Find a table's identities: each once, in its shortest form, and none following from the rest."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import combinations, permutations

import numpy as np

from vanishing._fitting.discovery.certificate import Identity
from vanishing._fitting.discovery.exact import certified
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.discovery.novelty import LEAST_ANGLE, fullest, novelty
from vanishing._fitting.discovery.paths import Proposal, proposals
from vanishing._fitting.evidence.score import SHARP
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._monomials import Monomial, renumbered
from vanishing._progress import track
from vanishing._typing import Floats, Indices


def identities(
    table: ScaledTable, targets: list[int], max_degree: int
) -> tuple[list[Identity], tuple[int, ...], list[Proposal]]:
    """The identities, the columns that they leave free, and the forms proposed among those.

    Each identity takes one column out, and the search goes on among those that are left.
    """
    tried, candidates = set[tuple[Form, Monomial]](), dict[Form, Identity | None]()
    free, chosen = tuple(range(table.n_columns)), list[Identity]()

    def best_with(forms: Iterable[tuple[Form, Monomial]]) -> list[Identity]:
        for form, target in forms:
            if not candidates.get(form) and (form, target) not in tried:
                tried.add((form, target))
                candidates[form] = certified(table, form, target, max_degree)
        return _independent(table, sorted(filter(None, candidates.values()), key=_rank))

    while True:
        own = [j for j in targets if j in free]
        proposed = [
            each
            for target in track(own, "Regressing columns", len(own))
            for each in proposals(table, target, free, max_degree)
        ]
        found = best_with((each.form, each.target) for each in proposed)
        if len(found) <= len(chosen):
            return chosen, free, proposed
        chosen = best_with([*_eliminations(found), *_substitutions(found)])
        free = _free_columns(table, chosen)


def _rank(identity: Identity) -> tuple[float, ...]:
    """First those that need no rounding and no measured constant, and then the shortest."""
    sizes = [len(each) for each in identity.terms if each]
    n_factors = sum(sizes) + identity.is_log.sum()
    return identity.is_rounded, identity.n_measured > 0, n_factors, len(sizes), identity.cost


def _eliminations(found: list[Identity]) -> Iterator[tuple[Form, Monomial]]:
    """The sums of two identities that cancel a term, and are no longer than both."""
    for first, second in combinations(found, 2):
        a, b = ({m: Fraction(c) for m, c in each.terms.items()} for each in (first, second))
        for shared in (each for each in a if each in b):
            left = [m for m in a | b if a.get(m, 0) * b[shared] != b.get(m, 0) * a[shared]]
            if 1 < len(left) <= max(len(a), len(b)):
                yield Form.of(left), max(left, key=len)


def _substitutions(found: list[Identity]) -> Iterator[tuple[Form, Monomial]]:
    """Each identity with a column exchanged for the same one in another unit."""
    for recoding, each in permutations(found, 2):
        if recoding.is_sum and len(recoding.columns) == 2:
            swapped = dict(zip(recoding.columns, recoding.columns[::-1], strict=True))
            numbers = {j: swapped.get(j, j) for j in each.columns}
            yield (
                Form.of(renumbered(m, numbers) for m in each.terms),
                renumbered(each.target, numbers),
            )


def _normals(table: ScaledTable, identity: Identity, rows: Indices) -> Floats:
    """Its gradient in the columns' spreads over its bound. Zero on a row that does not keep it."""
    own, normals = list(identity.columns), np.zeros((len(rows), table.n_columns))
    is_kept = np.isin(rows, identity.rows[identity.holds])
    places = np.searchsorted(identity.rows, rows[is_kept])
    spread, step = (identity.own(each)[:, places] for each in (table.spread, table.step))
    # At a column's usual value its local spread is nothing, yet other rows do differ.
    slopes = identity.gradient[:, places] * np.where(spread > step, spread, table.extent[own, None])
    least = LEAST_ANGLE * np.linalg.norm(slopes, axis=0)
    normals[np.flatnonzero(is_kept)[:, None], own] = (slopes / (identity.bound[places] + least)).T
    return normals


def _independent(table: ScaledTable, candidates: list[Identity]) -> list[Identity]:
    """Those that pin the rows down in a direction which the ones before them leave free."""
    chosen, n_kept = list[Identity](), np.zeros(table.X.shape[1])
    for each in candidates:
        if any({*each.columns} >= {*other.columns} for other in chosen):
            continue  # It is no shortest form, since that one can take a column out of it.
        if any(each.terms.keys() < k.terms.keys() and each.share < k.share for k in candidates):
            continue  # It lacks a term that some rows need.
        kept = each.rows[each.holds]
        if chosen:
            rows = kept[fullest(n_kept[kept])]
            own = _normals(table, each, rows)
            others = np.stack([_normals(table, other, rows) for other in chosen], axis=1)
            alone = np.log(np.linalg.norm(own, axis=1))
            if np.median(novelty(own, others)[0] - np.minimum(SHARP, alone / 2)) < 0:
                continue
        chosen.append(each)
        n_kept[kept] += 1
    return chosen


def _free_columns(table: ScaledTable, chosen: list[Identity]) -> tuple[int, ...]:
    """All but one column of each identity, by Gaussian elimination. Its result goes if it can."""
    chosen = sorted(chosen, key=lambda each: len(each.columns))
    jacobian, roundings = np.zeros((2, len(chosen), table.n_columns))
    for row, rounding, each in zip(jacobian, roundings, chosen, strict=True):
        own, slopes = list(each.columns), np.abs(each.gradient)
        row[own] = np.copysign(slopes.mean(axis=1), each.gradient.sum(axis=1)) * table.extent[own]
        rounding[own] = np.mean(slopes * each.errors, axis=1)
    free = list(range(table.n_columns))
    n_products = np.count_nonzero(jacobian[[not each.is_sum for each in chosen]], axis=0)
    for row, rounding, each in zip(jacobian, roundings, chosen, strict=True):
        # A column that other products use too is an input.
        n_uses = np.count_nonzero(jacobian, axis=0) + n_products * (not each.is_sum)
        # Without a minor column the others would nearly keep the identity, and be found again.
        usable = [j for j in free if abs(row[j]) >= np.abs(row[free]).max() / np.exp(SHARP)]
        is_rounded = rounding > 2 * (rounding.sum() - rounding)
        ranks = {j: (-n_uses[j], is_rounded[j], (j,) in each.terms, abs(row[j])) for j in usable}
        free.remove(result := max(usable, key=ranks.__getitem__))
        jacobian -= np.outer(jacobian[:, result], row / row[result])
        row[:] = 0
    return tuple(free)
