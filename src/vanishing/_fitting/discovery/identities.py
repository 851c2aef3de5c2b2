"""Find a table's identities: each once, in its shortest form, and none following from the rest."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import combinations, permutations

import numpy as np

from vanishing._fitting.discovery.certificate import Identity
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.discovery.paths import (
    Proposal,
    best_term,
    proposals,
    row_sizes,
    significant,
)
from vanishing._fitting.discovery.rounding import Coefficients, in_other_bases, rounded
from vanishing._fitting.discovery.selection import LEAST_ANGLE, fullest, novelty
from vanishing._fitting.evidence.regression import cauchy_regression
from vanishing._fitting.evidence.score import MOST_ROWS, ROBUST_SHARE, SHARP
from vanishing._fitting.evidence.table import SINGLE, ScaledTable, block
from vanishing._linalg import EPS, inverse_factor
from vanishing._model.law import FINEST, LIMIT, ROUNDINGS
from vanishing._monomials import Monomial, columns_of, has_log, renumbered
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
                candidates[form] = _certified(table, form, target, max_degree)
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
        if each.product and any(each.product == other.product for other in chosen):
            continue  # Among flags, gradients cannot show that one follows from the others.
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
        # Of x and log(x), other identities are likelier to need x.
        if each.is_log.tolist() == [True, False]:
            stored_log = each.columns[1]
            usable = [stored_log] if stored_log in free and row[stored_log] else usable
        ranks = {j: (-n_uses[j], is_rounded[j], (j,) in each.terms, abs(row[j])) for j in usable}
        free.remove(result := max(usable, key=ranks.__getitem__))
        jacobian -= np.outer(jacobian[:, result], row / row[result])
        row[:] = 0
    return tuple(free)


def _certified(
    table: ScaledTable, form: Form, target: Monomial, max_degree: int
) -> Identity | None:
    """The identity of this form, with any further terms that mend the rows that break it."""
    found = _checked(table, form.monomials, target)
    while found and (term := _mending(table, found, max_degree)):
        longer = _checked(table, (*found.terms, term), target)
        if not (longer and longer.holds_where_it_varies):
            break
        n_mended = (longer.share - found.share) * len(longer.rows)
        if -n_mended * np.log(longer.chance) <= max(longer.cost - found.cost, 0):
            break
        found = longer
    return found if found and found.is_certified else None


def _checked(
    table: ScaledTable, monomials: tuple[Monomial, ...], target: Monomial
) -> Identity | None:
    """The equation with its best coefficients, if it holds on most rows."""
    form = Form.of([(), *monomials])
    columns = tuple(columns_of(monomials))
    rows = np.flatnonzero(table.with_logs.complete(form.columns))
    rows = rows[table.distinct(columns, rows)]
    if len(columns) < len(form.columns) or len(rows) < len(form) - 1:
        return None
    fit = _regressed(table.with_logs, form, target, rows[:MOST_ROWS])
    if fit and len(rows) > MOST_ROWS:
        fit = _regressed(table.with_logs, form, target, rows)
    if not fit:
        return None
    # Rounding errors need not average out, so simple numbers are also tried from further off.
    fits = [fit.widened(each) for each in (max(np.sqrt(len(rows)) / LIMIT, 2), 1)]
    options = [*map(rounded, fits), *((terms, True) for f in fits for terms in in_other_bases(f))]
    found = [
        Identity(fit, terms, target, is_simple)
        for terms, is_simple in options
        if target in terms and len(columns_of(terms)) > 1
    ]
    found = [each for each in found if each.share > ROBUST_SHARE]
    return min(found, key=lambda each: each.length, default=None)


def _regressed(
    table: ScaledTable, form: Form, target: Monomial, rows: Indices
) -> Coefficients | None:
    """The significant terms, unless most rows are farther off than any rounding could put them."""
    X, steps = (each[block(form.columns, rows)] for each in (table.X, table.step))
    values, partials = form.terms.values(X), form.terms.partials(X)
    lead = form.monomials.index(target)
    others = [*(k for k in range(1, len(form)) if k != lead), 0]
    variances, spread = row_sizes(values[1:])
    storage = ROUNDINGS * EPS * np.abs(values[lead]) + FINEST * spread[lead - 1]
    mean = -np.eye(len(form))[lead]

    def bound(errors: Floats) -> Floats:
        return np.sum(np.abs(form.terms.gradient(partials, mean)) * errors, axis=0) + storage

    errors = steps / 2 + ROUNDINGS * SINGLE * (np.abs(X) + np.less(form.columns, 0)[:, None])
    floor = bound(steps) ** 2
    for _ in range(2):  # The second time without the rows that break it.
        mean[others], weights, _ = cauchy_regression(
            values[others[:-1]], values[lead], variances, table.share, floor
        )
        misses, widest = np.abs(mean @ values), bound(errors)
        if np.mean(misses <= widest) < ROBUST_SHARE:
            return None
        variances = np.where(misses <= 2 * widest, variances, np.inf)
    size = np.sqrt(np.mean(weights * (np.minimum(misses, widest) + storage) ** 2))
    state = np.zeros((len(form), len(form)))
    state[:, 0], state[others, 1:] = mean, size * inverse_factor((values[others] * weights**0.5).T)
    kept = significant(state, len(rows))
    if len(kept) < 2 or not np.isfinite(state).all():
        return None
    form = Form.of(form.monomials[k] for k in kept)
    return Coefficients(table, form, np.zeros(len(form.columns)), state[kept, 0], state[kept, 1:])


def _mending(table: ScaledTable, found: Identity, max_degree: int) -> Monomial | None:
    """The column, or a term times a column, that best explains the rows that break it."""
    if found.holds.all():
        return None
    places = np.concatenate(
        [np.flatnonzero(each)[:MOST_ROWS] for each in (found.holds, ~found.holds)]
    )
    X, misses = table.X[:, found.rows[places]], found.values[places]
    factors = [m for m in {(), *found.terms} if len(m) < max_degree and not has_log(m)]
    terms = {tuple(sorted((*each, j))) for each in factors for j in range(table.n_columns)}
    offered = sorted(terms - found.terms.keys())
    values = np.array([X[list(each)].prod(axis=0) for each in offered])
    weights = 1 / (misses**2 + np.median(misses[~found.holds[places]] ** 2) / MOST_ROWS)
    return best_term(offered, values, misses, np.ones((1, len(places))), weights)
