"""Formulas in which a power or the logarithm of the target is a sum of a few products.

Such a sum is linear in its coefficients, so many sets of terms can be compared without a fit.
"""

from collections.abc import Iterator

import numpy as np

from vanishing._fitting.evidence.noise import TINY
from vanishing._fitting.formulas.cost import TERM
from vanishing._fitting.formulas.data import Columns
from vanishing._fitting.formulas.draft import Draft
from vanishing._fitting.formulas.score import Fit
from vanishing._fitting.formulas.screening import Monomials, Screen
from vanishing._model.formula import Formula, Function
from vanishing._typing import Floats

#: The target is the sum to one of these powers, where 0 stands for its exponential.
_LINKS = (1, -1, 0.5, -0.5, 0)
#: Functions that no power imitates. Those of a guide are factors like its columns.
WAVES = {Function.SIN, Function.COS, Function.LOG}
_MAX_TERMS, _SWEEPS = 7, 3


def sums(guide: Fit) -> Iterator[Formula]:
    """The best sum for each link, in the columns and the waves of a `guide`, with its weights."""
    formula, data, trace = guide.formula, guide.data, guide.point().trace
    waves = [
        formula.n_columns + node
        for node, function in enumerate(formula.functions)
        if function in WAVES
        and not formula.exponents[formula.spans[node], formula.n_columns :].any()
    ]
    bases = [*formula.used.tolist(), *waves[:2]]
    columns = Columns.of(trace.powers(np.eye(len(trace.logs))[bases]))
    monomials = Monomials(columns, tuple(range(len(bases))))
    y, digits = data.y, guide.constant_cost(data.n_rows)
    sign = np.copysign(1, np.median(y))
    # A link is far from linear across the noise of a small value.
    is_clear = sign * y > 3 * np.sqrt(guide.variance) * data.unit
    for power in _LINKS if np.mean(sign * y > 0) > 0.8 and is_clear.mean() > 0.2 else _LINKS[:1]:
        size = np.where(is_clear, sign * y, data.unit) if power != 1 else sign * y
        linked = size ** (1 / power) if power else np.log(size)
        slopes = (size / linked if power else size) * is_clear if power != 1 else 1
        terms, coefficients = _sparse(linked, guide.roots * slopes, monomials, digits)
        draft = Draft(formula)
        draft.drop(draft.terms(0))
        node = draft.add_node(Function.SUM if power else Function.EXP)
        draft.add_term(0, sign, {draft.base(node): power or 1})
        for term, value in zip(terms, coefficients / monomials.scales[terms], strict=True):
            draft.add_term(node, value, dict(zip(bases, monomials.exponents[term], strict=True)))
        if found := draft.formula():
            yield found


def _sparse(
    y: Floats, roots: Floats, monomials: Monomials, digits: float
) -> tuple[list[int], Floats]:
    """Add the best term, exchange each in turn for the best given the others, and so on."""
    roots = np.nan_to_num(roots, posinf=0)
    weighted, ones = np.nan_to_num(y * roots), np.ones(len(y))

    def design(terms: list[int]) -> tuple[Floats, Floats]:
        values = monomials.library.values[terms] * roots
        sizes = np.linalg.norm(values, axis=1) + TINY
        return values / sizes[:, None], sizes

    def best_beside(terms: list[int]) -> tuple[int, float]:
        screen = Screen(design(terms)[0], weighted, roots)
        saved = screen.gains(monomials.library, ones)[0] - monomials.costs
        saved[terms] = -np.inf
        length = len(y) * np.log(screen.size) + monomials.costs[terms].sum() - saved.max()
        return int(np.argmax(saved)), length + (TERM + digits) * len(terms)

    terms, best, least = list[int](), list[int](), np.inf
    while len(terms) < min(_MAX_TERMS, len(y) / 4, len(best) + 2, len(monomials.costs)):
        term, length = best_beside(terms)
        terms, n_unchanged = [*terms, term], 1
        for _ in range(_SWEEPS * len(terms)):
            if n_unchanged == len(terms):
                break
            term, length = best_beside(terms[1:])
            terms, n_unchanged = [*terms[1:], term], n_unchanged + 1 if term == terms[0] else 1
        if length < least:
            best, least = terms, length
    values, sizes = design(best)
    return best, np.linalg.lstsq(values.T, weighted)[0] / sizes
