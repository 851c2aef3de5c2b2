"""Choose a set of laws by what each adds to the others, so that the shortest forms stay.

A law adds only as much as its gradient points out of the span of theirs. So multiples of a law,
and sums of laws, add nothing.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from vanishing._fitting.discovery.score import CandidateLaw
from vanishing._fitting.evidence.noise import TINY, WILD
from vanishing._fitting.evidence.score import MAX_APPROXIMATE_TERMS, SHARP
from vanishing._fitting.evidence.table import block
from vanishing._model.law import Verdict
from vanishing._typing import Array, Floats, Indices

COMPARED_ROWS = 64
#: Smaller angles between gradients are rounding.
LEAST_ANGLE = 1e-4


def select(
    candidates: Iterable[CandidateLaw],
    basis: dict[CandidateLaw, bool] | None = None,
    given: Sequence[CandidateLaw] = (),
) -> dict[CandidateLaw, bool]:
    """The laws among `candidates`, beyond those `given`, and whether each is independent.

    The choice starts from `basis`, whose laws were fitted together and are known to differ. Each
    other candidate in turn joins the chosen laws, replaces one of them, or is passed over.
    """
    basis = basis or {}
    dependent = [law for law in basis if not basis[law]]
    chosen = [law for law in basis if basis[law]]
    for each in sorted((each for each in candidates if each not in basis), key=CandidateLaw.cost):
        is_new, involved = is_new_beside(each, [*given, *dependent, *chosen])
        if is_new:
            chosen += [each] * each.is_law
            continue
        gains = {law: _advantage(each, law, len(involved)) for law in involved if law in chosen}
        if gains and max(gains.values()) > 0 and each.is_law:
            chosen.remove(max(gains, key=gains.__getitem__))
            chosen.append(each)
    return dict.fromkeys(chosen, True) | dict.fromkeys(dependent, False)


def _advantage(candidate: CandidateLaw, law: CandidateLaw, n_involved: int) -> float:
    """The nats gained by taking `candidate` for `law`, one of the laws that it follows from."""
    if n_involved == 1 or candidate.leaves_noise > law.leaves_noise:
        return candidate.advantage(law)
    # A sum of several laws can cancel a noisy column, and so be nearer but say no more. Among the
    # laws of a shape, many sums can spare a term or two by chance.
    n_spared = len(law.form) - len(candidate.form)
    is_lucky = not law.is_alone and candidate.n_constants > min(law.n_constants, 2)
    is_multiple = candidate.form.degree > law.form.degree == 1 and len(candidate.form) > 2
    if is_lucky or is_multiple or (n_spared <= 0 and candidate.cost() > law.cost()):
        return 0
    if candidate.leaves_noise and candidate.saving > law.saving - 1:
        return law.cost() - candidate.cost() + MAX_APPROXIMATE_TERMS * n_spared
    return candidate.advantage(law)


def is_new_beside(
    candidate: CandidateLaw, laws: list[CandidateLaw], *, is_part: bool = False
) -> tuple[bool, list[CandidateLaw]]:
    """Whether `candidate` is sharp given `laws`, and those of them without which it would be.

    That must be so on half of its rows. With `is_part` a quarter will do, since a zero set may have
    parts of several dimensions.
    """
    if not (laws := _related(candidate, laws)):
        return True, []
    fit = candidate.fit
    columns = sorted(set().union(fit.columns, *(each.fit.columns for each in laws)))
    gaps = np.isnan(fit.table.X[block(columns, fit.patch.rows[fit.inliers])]).sum(axis=0)
    rows = fit.patch.rows[fit.inliers[np.argsort(gaps, kind="stable")[: 2 * COMPARED_ROWS]]]
    others = np.stack([_normals(each, rows, columns) for each in laws], axis=1)
    places = fullest(others.any(axis=2).sum(axis=1))
    sharpness = novelty(_normals(candidate, rows[places], columns), others[places])
    # An approximation's gradient is off by several times its residual, which is no news either.
    needed = SHARP + np.log(candidate.n_sheets) + bool(candidate.dependence.correlation)
    if fit.sharpness > max(each.fit.sharpness for each in laws) - 1 or fit.form.degree == 1:
        # Under noise that blurs all the laws alike, it need only lose little of its sharpness.
        needed = min(needed, fit.sharpness - SHARP / 2)
    elif candidate.verdict is not Verdict.EXACT:
        is_part = False  # A blunt law that follows sharper ones strays from them here and there.
    is_sharp = np.mean(sharpness >= needed, axis=1) * 2 * (1 + is_part) >= 1
    return bool(is_sharp[0]), [law for law, can in zip(laws, is_sharp[1:], strict=True) if can]


def _related(candidate: CandidateLaw, laws: list[CandidateLaw]) -> list[CandidateLaw]:
    """The laws that share a column with it, or with one that does."""
    columns, related = set(candidate.fit.columns), []
    while more := [each for each in laws if each not in related and columns & {*each.fit.columns}]:
        related += more
        columns = columns.union(*(each.fit.columns for each in more))
    return related


def _normals(law: CandidateLaw, rows: Indices, columns: list[int]) -> Floats:
    """Its gradient in the columns' local spreads over its noise. Zero where a row breaks it."""
    fit = law.fit
    found, variance = fit.at(rows)
    own = found.gradient * fit.table.spread[block(fit.columns, rows)]
    own /= np.sqrt(variance + LEAST_ANGLE**2 * np.sum(own**2, axis=0) + TINY)
    normals = np.zeros((len(rows), len(columns)))
    is_kept = found.values**2 < WILD**2 * variance
    normals[:, np.searchsorted(columns, fit.columns)] = np.where(is_kept, own, 0).T
    return normals


def fullest(n_kept: Array) -> Indices:
    """The rows that keep most of the other laws. Where one has a gap, anything would look new."""
    enough = np.sort(n_kept)[-COMPARED_ROWS // 8 :][0]
    return np.flatnonzero(n_kept >= enough)[:COMPARED_ROWS]


def novelty(own: Floats, others: Floats) -> Floats:
    """A law's sharpness at each row given the `others`, and then given all but each one of them.

    Each gradient is in spreads of the columns over the law's own noise. `own` has shape (n_rows,
    n_columns), and `others` (n_rows, n_laws, n_columns). The result is (1 + n_laws, n_rows).
    """
    sizes = np.linalg.norm(others, axis=2) + TINY
    normals = others / sizes[..., None]
    inverse = np.linalg.inv(normals @ normals.mT + LEAST_ANGLE**3 * np.eye(others.shape[1]))
    along = (inverse @ (normals @ own[..., None]))[..., 0]
    beyond = np.sum((own - np.einsum("il,ilj->ij", along, normals)) ** 2, axis=1, keepdims=True)
    without_each = beyond + along**2 / np.einsum("ijj->ij", inverse)
    # Blunter laws than its own have directions that are only as sure as they are sharp.
    noise = np.max((along / sizes) ** 2, axis=1, keepdims=True, initial=1)
    return np.log(np.hstack([beyond / noise, without_each]) + TINY).T / 2
