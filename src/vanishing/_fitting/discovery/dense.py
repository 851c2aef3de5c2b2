"""Find laws with any number of terms in a few columns, degree by degree, as VCA does.

A law's leading term and all its multiples are struck out of later fits, which leaves only new laws.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from vanishing._fitting.discovery.estimate import NEAR_ROUNDING, Fit
from vanishing._fitting.discovery.form import Form
from vanishing._fitting.discovery.pool import Pool
from vanishing._fitting.discovery.score import CandidateLaw
from vanishing._fitting.discovery.selection import is_new_beside
from vanishing._fitting.discovery.vetoes import NEEDED
from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.evidence.score import SHARP
from vanishing._fitting.evidence.table import block
from vanishing._model.ideal import StopReason
from vanishing._model.laws import Scope
from vanishing._monomials import Monomial, n_monomials

#: The most terms of a polynomial of degree 1, 2, ... The last holds for all higher ones.
MAX_TERMS = (250, 250, 125)
#: A term of the top degree may lead a law if it has this share of the largest one's effect.
_LARGE = 0.3


def search_densely(
    pool: Pool, columns: tuple[int, ...], max_degree: int, *, is_clean: bool = False
) -> tuple[dict[CandidateLaw, bool], Scope]:
    """The laws that leave only noise, with whether each is independent of those before it.

    Approximations and rivals are left in the `pool`. With `is_clean`, its table has no wild rows.
    """
    laws: dict[CandidateLaw, bool] = {}
    leading, degree = list[Monomial](), 0
    while not (reason := _reason_to_stop(pool, columns, degree + 1, max_degree, leading, laws)):
        degree += 1
        family, struck = list[CandidateLaw](), list(leading)
        while found := _best(pool, columns, degree, struck, [*laws, *family]):
            may_be_bent = family and degree > 1 and not is_clean
            if may_be_bent and (clean := _cleared(pool, family[0], found)):
                return search_densely(clean, columns, max_degree, is_clean=True)
            # A mixture of laws can show a pattern that none of them has.
            least = family[0].fit.sharpness - SHARP / 4 if family and degree > 1 else NEAR_ROUNDING
            is_tight = found.leaves_noise or found.fit.sharpness > min(least, NEAR_ROUNDING)
            if not (is_tight and _belongs(found, [*laws], family)):
                break
            family.append(found)
            struck.append(_leading(found.fit))
        if found and not found.leaves_noise and not family:
            pool.improve(found)
        if members := _members(pool, family, struck[len(leading) :], laws):
            laws, leading = laws | members, struck
        elif degree > 1 and family and family[0].leaves_noise and not family[0].has_its_form:
            # It stands in for some other function, and so would all of a higher degree.
            reason = StopReason.MAX_DEGREE
            break
        elif family and family[0].fit.sharpness > NEAR_ROUNDING:
            # Approximations this near are, a degree or two on, lost in rounding.
            reason = StopReason.UNSTABLE
            break
    return laws, Scope(pool.table.X.shape[1], degree, len(columns), reason)


def _cleared(pool: Pool, first: CandidateLaw, second: CandidateLaw) -> Pool | None:
    """A pool without the rows that break either of two equally sharp laws, if there are such rows.

    Among several laws a fit is free to pass through a few wild rows, and is bent by them.
    """
    if min(first.fit.share, second.fit.share) > 0.98 or second.saving < first.saving - 1:
        return None
    X, everywhere = pool.table.X.copy(), np.arange(pool.table.X.shape[1])
    for fit in (first.fit, second.fit):
        wild = ~fit.keeps(everywhere) & pool.table.complete(fit.columns)
        X[block(fit.columns, np.flatnonzero(wild))] = np.nan
    return Pool(replace(pool.table, X=X), pool.blocks, pool.max_degree)


def _belongs(found: CandidateLaw, lower: list[CandidateLaw], family: list[CandidateLaw]) -> bool:
    """Whether it is a new law, or as near as the `family` that already leaves no surface.

    A twisted cubic lies on three quadrics, and any two of them also hold on a line beside it. But
    a surface has one equation, and a second with the same normals only mimics it.
    """
    n_curved = len(family) + sum(each.form.degree > 1 for each in lower)
    if is_new_beside(found, lower + family, is_part=bool(family))[0]:
        return True
    if n_curved < 2 or not family:
        return False
    return bool(found.fit.sharpness > np.median([each.fit.sharpness for each in family]) - 1)


def _members(
    pool: Pool, family: list[CandidateLaw], leading: list[Monomial], lower: dict[CandidateLaw, bool]
) -> dict[CandidateLaw, bool]:
    """The laws of one degree, each in its best form, if the rows bear them out."""
    if len(family) == 1 and not any(each.form.degree > 1 for each in lower):
        options = [pool.improve(family[0]), family[0]]
        return dict.fromkeys([o for o in options if o.is_law and o.leaves_noise][:1], True)
    shortest: dict[Form, CandidateLaw] = {}
    for found, lead in zip(family, leading, strict=True):
        # Without the others' leading terms it is the only one of its form, and can be pruned.
        own = Form.of(each for each in found.form.monomials if each == lead or each not in leading)
        reduced = pool.fit(own, found.fit)
        options = [reduced, found] if reduced and reduced.is_sharp else [found]
        pruned = (replace(pool.pruned(each), is_alone=False) for each in options)
        if best := next((each for each in pruned if each.has_its_form and each.is_law), None):
            shortest[best.form] = best
    members: dict[CandidateLaw, bool] = {}
    for best in sorted(shortest.values(), key=CandidateLaw.cost):
        independent = [law for law, is_so in (lower | members).items() if is_so]
        members[best] = is_new_beside(best, independent, is_part=bool(members))[0]
    n_curved = sum(is_so and law.form.degree > 1 for law, is_so in (lower | members).items())
    return {law: is_so for law, is_so in members.items() if is_so or n_curved > 1}


def _reason_to_stop(
    pool: Pool,
    columns: tuple[int, ...],
    degree: int,
    max_degree: int,
    leading: list[Monomial],
    laws: dict[CandidateLaw, bool],
) -> StopReason | None:
    if sum(laws.values()) >= len(columns) - 1:
        return StopReason.COMPLETE  # The rows lie on a curve, and another law would leave points.
    # A second curved law is sought one degree past the first.
    if degree > min([max_degree, *(len(each) + 1 for each in leading[-1:] if len(each) > 1)]):
        return StopReason.MAX_DEGREE
    n_terms = n_monomials(len(columns) - sum(len(each) == 1 for each in leading), degree)
    if n_terms > MAX_TERMS[min(degree, len(MAX_TERMS)) - 1]:
        return StopReason.SIZE_LIMIT
    if len(pool.table.patch(columns).rows) <= n_terms * (2 if degree > 2 else 1):
        return StopReason.TOO_FEW_ROWS
    return None


def _best(
    pool: Pool,
    columns: tuple[int, ...],
    degree: int,
    struck: list[Monomial],
    known: list[CandidateLaw],
) -> CandidateLaw | None:
    """The best polynomial of this degree without a multiple of a `struck` term, if it is sharp."""
    free = [j for j in columns if (j,) not in struck and pool.has_levels_for(j, degree)]
    monomials = Form.dense(free, degree).monomials
    form = Form.of(m for m in monomials if not any(_divides(each, m) for each in struck))
    if not free or form.degree < degree:
        return None
    found = pool.fit(form, known[-1].fit if known else None)
    # Pruning would hide how many terms it was chosen from, so they are charged here.
    if not (found and found.is_sharp and found.fit.sharpness - found.selection_bias > SHARP):
        return None
    # Any multiple of a correlation is about as near as that is.
    return found if degree == 1 or found.margin - found.selection_bias > NEEDED else None


def _leading(fit: Fit) -> Monomial:
    """A large term of the top degree that no multiple of the law can be without.

    Those are the vertices of its Newton polytope, which leaves out xy beside x^2 and y^2.
    """
    form, table = fit.form, fit.table
    top = [(m, abs(c)) for m, c in zip(form.monomials, fit.coefficients, strict=True)]
    top = [(monomial, size) for monomial, size in top if len(monomial) == form.degree]
    effects = {monomial: size * table.extent[list(monomial)].prod() for monomial, size in top}
    large = [each for each in effects if effects[each] >= _LARGE * max(effects.values())]
    between = {tuple(sorted(a + b)) for a, b in combinations(large, 2)}
    # In the data's own units, the largest coefficient leaves the rest of a shape least distorted.
    sizes = {m: np.log(size + TINY) - np.log(table.unit[list(m)]).sum() for m, size in top}
    # With groups, the term that varies most is the one that carries their levels.
    rank = sizes if table.groups is None else effects
    return max((m for m in large if tuple(sorted(m * 2)) not in between), key=rank.__getitem__)


def _divides(divisor: Monomial, monomial: Monomial) -> bool:
    return all(monomial.count(j) >= divisor.count(j) for j in divisor)
