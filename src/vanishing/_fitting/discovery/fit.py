"""From rows to their laws."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from vanishing._blocks import Rows
from vanishing._fitting.discovery import conserved, summary
from vanishing._fitting.discovery.finish import as_recorded, finished, identity
from vanishing._fitting.discovery.flat import flat
from vanishing._fitting.discovery.score import Candidate
from vanishing._fitting.discovery.search import DEFAULT_DEGREE, Search
from vanishing._fitting.evidence.drawing import draw_with_head
from vanishing._fitting.evidence.score import ROBUST_SHARE, SHARE
from vanishing._fitting.evidence.table import Table
from vanishing._fitting.frame import precision_of
from vanishing._fitting.sample import Sample
from vanishing._model.law import Law, Verdict
from vanishing._model.laws import Laws, Scope
from vanishing._model.polynomial import Polynomial
from vanishing._model.spectrum import StopReason
from vanishing._model.threads import borrowed_blas_threads
from vanishing._typing import Floats, Indices


def discover(
    rows: Rows,
    max_degree: int | None = None,
    *,
    robust: bool = False,
    grouped: bool = False,
    max_linked: int | None = None,
) -> Laws:
    """The laws of `rows` and, if their labels are groups, the quantities that those conserve."""
    drawn, head, order = draw_with_head(rows, grouped=grouped)
    laws, sources = _identities(drawn, order, rows.dtype)
    groups = None if drawn.labels is None else np.unique(drawn.labels, return_inverse=True)[1]
    quantities = [] if groups is None else _conserved_columns(drawn, groups, sources, rows.dtype)
    scope = Scope(len(drawn.X), 0, 0, StopReason.COMPLETE)
    if len(sources) > 1:
        share = ROBUST_SHARE if robust else SHARE
        table = Table.of(drawn.X[:, sources], head[:, sources], rows.dtype, share)
        # The matrices are small, and threads would only wait for each other.
        # A hopeless form may overflow on its way to being turned down.
        with borrowed_blas_threads(), np.errstate(all="ignore"):
            chosen, constant, scope = _search(table, groups, max_degree, max_linked)
            found = [_measured(each, is_so, sources, drawn) for each, is_so in chosen.items()]
            quantities += [finished(each, sources) for each in constant]
        laws += [law for law in found if law.share >= share]

    laws.sort(key=_rank)
    units = summary.column_units(laws, rows.n_columns)
    return Laws(
        tuple(laws),
        units,
        scope,
        summary.hilbert_function(laws, rows.n_columns, max_degree or DEFAULT_DEGREE),
        summary.spectra(laws, drawn.X, rows.dtype, units),
        tuple(quantities) if grouped else None,
        summary.bounds(drawn.X),
    )


def _rank(law: Law) -> tuple[float, ...]:
    """The best first: approximations last, and then the lower degree, the more exact and so on."""
    terms = [each for factor in law.expression.factors for each in factor.monomials]
    length = len(terms), sum(map(len, terms)), len(law.columns)
    miss = law.rms_value / np.linalg.norm(law.slopes * law.extent)
    verdict, degree = list(Verdict).index(law.verdict), law.expression.degree
    return (
        law.verdict is Verdict.APPROXIMATE,
        degree,
        verdict,
        -round(law.share, 1),
        *length,
        float(miss),
    )


def _search(
    table: Table, groups: Indices | None, max_degree: int | None, max_linked: int | None
) -> tuple[dict[Candidate, bool], list[Candidate], Scope]:
    """The laws with whether each is independent, the conserved quantities, and the scope."""
    constant = [] if groups is None else conserved.quantities(table, groups, max_degree)
    if groups is not None and (highest := conserved.highest_law(constant, groups)):
        max_degree = min(max_degree or highest, highest) if highest < DEFAULT_DEGREE else max_degree
    search = Search(table, max_degree, max_linked)
    chosen = search.laws()
    chosen |= dict.fromkeys(flat(table, list(chosen)), True)
    return chosen, conserved.beyond(constant, list(chosen)), search.scope()


def _measured(candidate: Candidate, is_independent: bool, sources: Indices, drawn: Sample) -> Law:
    """The law, with its share of all the rows: repeats, clumps and fill values too."""
    law = finished(candidate, sources)
    complete = drawn.repeats * ~np.isnan(drawn.X[:, law.columns]).any(axis=1)
    share = 1 - complete @ law.is_broken(drawn.X) / complete.sum()
    return replace(law, share=float(share), is_independent=is_independent)


def _identities(
    drawn: Sample, order: Indices, dtype: np.dtype[np.generic]
) -> tuple[list[Law], Indices]:
    """The laws of constant and copied columns, and the other columns in this `order`."""
    laws, precision, originals = [], precision_of(dtype), dict[bytes, int]()
    for column in order.tolist():
        values: Floats = drawn.X[:, column] + 0.0
        present = ~np.isnan(values)
        if drawn.repeats[present].sum() < 2:
            continue
        first = values[present][0]
        if (values[present] == first).all():
            terms: Polynomial = {(column,): Fraction(1)}
            if first:
                terms[()] = -as_recorded(first, dtype)
            laws.append(identity(terms, values[present], precision))
        elif (
            original := originals.setdefault(np.fmin(values, np.inf).tobytes(), column)
        ) != column:
            left, right = sorted([original, column])
            terms = {(left,): Fraction(1), (right,): Fraction(-1)}
            laws.append(identity(terms, values[present], precision))
    return laws, np.array([*originals.values()], np.intp)


def _conserved_columns(
    drawn: Sample, groups: Indices, columns: Indices, dtype: np.dtype[np.generic]
) -> list[Law]:
    """Those of the `columns` that have one value in each group."""
    return [
        identity({(column,): Fraction(1)}, values[~np.isnan(values)], precision_of(dtype))
        for column in sorted(columns.tolist())
        if conserved.is_fixed(values := drawn.X[:, column], groups)
    ]
