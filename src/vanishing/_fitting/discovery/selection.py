"""Choose a set of laws by what each saves given the others.

A law adds something only as far as its gradient points out of the span of the others'. Multiples
of a law, and sums of laws, add nothing, so the shortest form is the one that stays.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from vanishing._fitting.discovery.score import SHARP, Candidate
from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.evidence.score import MAX_APPROXIMATE_TERMS
from vanishing._fitting.evidence.table import block
from vanishing._model.law import Verdict
from vanishing._typing import Floats, Indices

_ROWS, _FEWEST_ROWS = 64, 12
#: Smaller angles between gradients are rounding.
_LEAST_ANGLE = 1e-4
#: A form of up to this many terms is no accident of the search.
_SHORT = 5
#: The nats that a term is worth to the reader, between two sets of laws that say the same.
_TERM = 10


def select(
    candidates: Iterable[Candidate],
    basis: dict[Candidate, bool] | None = None,
    given: Sequence[Candidate] = (),
) -> dict[Candidate, bool]:
    """The laws among `candidates`, beyond those `given`, and whether each is independent.

    The choice starts from `basis`, whose laws were fitted together and are known to differ.
    """
    candidates = sorted(candidates, key=Candidate.cost)
    basis = _without_multiples(basis or {}, candidates)
    dependent = [law for law in basis if not basis[law]]
    chosen = [law for law in basis if basis[law]]
    rivals = [each for each in candidates if each not in basis]
    chosen = _after_hearing(rivals, chosen, [*given, *dependent], basis)
    chosen = [law for law in chosen if not _is_left_over(law, chosen)]
    dependent = [law for law in dependent if not _is_left_over(law, chosen)]
    # A short form that lost to the first laws gets another hearing against the last.
    rivals = [each for each in rivals if len(each.form) <= _SHORT and each not in chosen]
    chosen = _after_hearing(rivals, chosen, [*given, *dependent], basis)
    return dict.fromkeys(chosen, True) | dict.fromkeys(dependent, False)


def _is_left_over(law: Candidate, laws: list[Candidate]) -> bool:
    """Whether it is a long member of a family whose others turned out to be short, separate laws.

    It is then no equation of a shape, but a series for one of them, or for some smooth relation.
    """
    if law.is_alone or law.form.degree == 1 or len(law.form) <= MAX_APPROXIMATE_TERMS:
        return False
    short = [each for each in _related(law, laws) if each.is_alone and len(each.form) <= _SHORT]
    return sum(each.form.degree > 1 for each in short) > 1 or any(
        each.form.degree > law.form.degree and each.saving > law.saving for each in short
    )


def _after_hearing(
    candidates: list[Candidate],
    chosen: list[Candidate],
    given: list[Candidate],
    basis: dict[Candidate, bool],
) -> list[Candidate]:
    """Each candidate in turn joins the `chosen` laws, replaces one of them, or is passed over."""
    chosen = list(chosen)
    for each in candidates:
        is_new, involved = novelty(each, given + chosen)
        if is_new:
            if each.is_law and _leaves_room(each, chosen):
                chosen = _without_redundant([*chosen, each])
            continue
        rivals = [law for law in involved if law in chosen]
        advantages = {law: _advantage(each, law, len(involved), law in basis) for law in rivals}
        if advantages and max(advantages.values()) > 0 and each.is_law:
            chosen.remove(max(advantages, key=advantages.__getitem__))
            chosen.append(each)
    return chosen


def _without_multiples(
    basis: dict[Candidate, bool], candidates: list[Candidate]
) -> dict[Candidate, bool]:
    """If the basis missed a law, what it has of a higher degree may be only multiples of that."""
    for each in candidates:
        lower = [law for law in basis if law.form.degree <= each.form.degree]
        if len(lower) < len(basis) and each not in basis and len(each.form) <= _SHORT:
            higher = _related(each, [law for law in basis if law not in lower])
            if len(higher) > 1 and novelty(each, lower)[0] and each.leaves_noise and each.is_law:
                basis = {law: basis[law] for law in basis if law not in higher}
    return basis


def _advantage(candidate: Candidate, law: Candidate, n_involved: int, in_basis: bool) -> float:
    """The nats gained by taking `candidate` for `law`, one of the laws that it follows from."""
    n_spared = len(law.form) - len(candidate.form)
    if n_involved == 1 or candidate.leaves_noise > law.leaves_noise:
        return candidate.advantage(law)
    # A sum of several laws can cancel a noisy column, and so be nearer but say no more.
    if n_spared <= 0 and candidate.cost() > law.cost():
        return 0
    if candidate.form.degree > law.form.degree == 1 and len(candidate.form) > 2:
        return 0  # A plane times a column, reduced by other planes, can be short.
    # Among the laws of a shape, many combinations can spare a term or two by chance.
    if in_basis and not law.is_alone and candidate.n_constants > min(law.n_constants, 2):
        return 0
    is_as_near = candidate.saving > law.saving - (2.5 if candidate.verdict is Verdict.EXACT else 1)
    if candidate.leaves_noise and is_as_near:
        return law.cost() - candidate.cost() + _TERM * n_spared
    return candidate.advantage(law)


def _leaves_room(candidate: Candidate, laws: list[Candidate]) -> bool:
    """Whether there is room for one more law, or it is so much sharper as to replace one."""
    bluntest = min((each.saving + SHARP for each in _related(candidate, laws)), default=0)
    return not _leaves_points(candidate, laws) or candidate.saving > bluntest


def _leaves_points(candidate: Candidate, laws: list[Candidate]) -> bool:
    """Whether it makes as many laws as they have columns."""
    related = _related(candidate, laws)
    columns = set(candidate.fit.columns).union(*(each.fit.columns for each in related))
    return len(related) + 1 >= len(columns)


def _without_redundant(laws: list[Candidate]) -> list[Candidate]:
    """A sharp law can make a rough one needless. The bluntest are asked first."""
    for law in sorted(_related(laws[-1], laws[:-1]), key=lambda each: each.saving):
        others = [each for each in laws if each is not law]
        if law.saving < laws[-1].saving and (
            _leaves_points(laws[-1], laws[:-1]) or not novelty(law, others, 0.25)[0]
        ):
            laws = others
    return laws


def novelty(
    candidate: Candidate, laws: list[Candidate], share: float = 0.5
) -> tuple[bool, list[Candidate]]:
    """Whether `candidate` is sharp given `laws`, and those of them without which it would be.

    That must be so on this `share` of its rows.
    """
    if not (laws := _related(candidate, laws)):
        return True, []
    fit = candidate.fit
    columns = sorted(set().union(fit.columns, *(each.fit.columns for each in laws)))
    # Rows on which one of the laws has a gap, or is broken, would make anything look new.
    gaps = np.isnan(fit.table.X[block(columns, fit.patch.rows[fit.inliers])]).sum(axis=0)
    places = fit.inliers[np.argsort(gaps, kind="stable")[: 2 * _ROWS]]
    normals = np.stack([_normals(each, fit.patch.rows[places], columns) for each in laws], axis=1)
    counts = normals.any(axis=2).sum(axis=1)
    fullest = np.flatnonzero(counts >= np.sort(counts)[-_FEWEST_ROWS:][0])[:_ROWS]
    places, normals = places[fullest], normals[fullest]
    own = _normals(candidate, fit.patch.rows[places], columns)

    inverse = np.linalg.inv(normals @ normals.mT + 1e-11 * np.eye(len(laws)))
    along = inverse @ (normals @ own[..., None])
    beyond = np.sum((own - (along.mT @ normals)[:, 0]) ** 2, axis=1, keepdims=True)
    without_each = beyond + along[..., 0] ** 2 / np.einsum("ijj->ij", inverse)
    angles = np.log(np.hstack([beyond, without_each]) + TINY) / 2
    sharpness = np.minimum(fit.residuals.sharpness(fit.variance)[places], -np.log(_LEAST_ANGLE))
    # An approximation's gradient is off by several times its residual, which is no news either.
    needed = SHARP + np.log(candidate.n_sheets) + bool(candidate.dependence.correlation)
    if fit.sharpness > max(each.fit.sharpness for each in laws) - 1 or fit.form.degree == 1:
        # Under noise that blurs all the laws alike, it need only lose little of its sharpness.
        needed = min(needed, fit.sharpness - 0.75)
    else:
        # A blunt law that only follows the sharper ones strays from them here and there.
        share = max(share, 0.5)
    is_sharp = np.mean(angles + sharpness[:, None] >= needed, axis=0) >= share
    return bool(is_sharp[0]), [law for law, can in zip(laws, is_sharp[1:], strict=True) if can]


def _related(candidate: Candidate, laws: list[Candidate]) -> list[Candidate]:
    """The laws that share a column with it, or with one that does."""
    columns, related = set(candidate.fit.columns), []
    while more := [each for each in laws if each not in related and columns & {*each.fit.columns}]:
        related += more
        columns = columns.union(*(each.fit.columns for each in more))
    return related


def _normals(law: Candidate, rows: Indices, columns: list[int]) -> Floats:
    """Unit gradients, with each column in its local spread. Zero where the row breaks the law."""
    fit = law.fit
    found, variance = fit.at(rows)
    spread, step = (each[block(fit.columns, rows)] for each in (fit.table.spread, fit.table.step))
    # That a column has its usual value, such as zero, is nothing new.
    own = found.gradient * np.where(spread > 1.25 * step, spread, 1e-6)
    own = own / (np.sqrt(np.sum(own**2, axis=0)) + TINY)
    normals = np.zeros((len(rows), len(columns)))
    normals[:, np.searchsorted(columns, fit.columns)] = np.where(
        found.values**2 < 25 * variance, own, 0
    ).T
    return normals
