"""From rows to their laws."""

from dataclasses import replace
from decimal import localcontext
from fractions import Fraction

import numpy as np

from vanishing._blocks import Rows
from vanishing._digits import precise
from vanishing._fitting.discovery import conserved, summary
from vanishing._fitting.discovery.finish import finished
from vanishing._fitting.discovery.identities import identities
from vanishing._fitting.discovery.links import regressed_columns
from vanishing._fitting.discovery.paths import MAX_DEGREE, Proposal, among
from vanishing._fitting.discovery.score import CandidateLaw
from vanishing._fitting.discovery.search import DEFAULT_DEGREE, Search
from vanishing._fitting.discovery.statement import as_recorded, certified_law, plain_law
from vanishing._fitting.evidence.drawing import draw_with_head
from vanishing._fitting.evidence.score import MOST_ROWS, ROBUST_SHARE, SHARE
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._fitting.frame import precision_of
from vanishing._fitting.sample import Sample
from vanishing._model.evaluate import borrowed_blas_threads
from vanishing._model.ideal import StopReason
from vanishing._model.law import Law, Verdict
from vanishing._model.laws import Laws, Scope
from vanishing._model.polynomial import Polynomial
from vanishing._typing import Floats, Indices

_CERTIFYING_ROWS = 4096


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
    laws, sources = _constants_and_copies(drawn, order, rows.dtype)
    groups = None if drawn.labels is None else np.unique(drawn.labels, return_inverse=True)[1]
    quantities = [] if groups is None else _conserved_columns(drawn, groups, sources, rows.dtype)
    scope, share = Scope(len(drawn.X), 0, 0, StopReason.COMPLETE), ROBUST_SHARE if robust else SHARE

    def table_of(columns: Indices, own: Indices | slice = slice(None)) -> ScaledTable:
        return ScaledTable.of(drawn.X[own][:, columns], head[:, columns], rows.dtype, share)

    # The matrices are small, and threads would only wait for each other.
    # A hopeless form may overflow on its way to being turned down.
    with borrowed_blas_threads(), np.errstate(all="ignore"), localcontext(precise(1)):
        found, seeds = list[Law](), list[Proposal]()
        if len(sources) > 1:
            table = table_of(sources, _certifying_rows(drawn))
            targets, n_passed_over = regressed_columns(table, max_linked)
            certified, free, seeds = identities(table, targets, max_degree or MAX_DEGREE)
            found = [certified_law(each, sources) for each in certified]
            seeds, sources = among(seeds, free), sources[list(free)]
            is_same = not certified and table.X.shape[1] == len(drawn.X)
        if len(sources) > 1:
            table = table if is_same else table_of(sources)
            chosen, constant, scope = _search(table, seeds, groups, max_degree, max_linked)
            scope = replace(scope, n_passed_over=n_passed_over)
            found += [replace(finished(k, sources), is_independent=v) for k, v in chosen.items()]
            quantities += [finished(each, sources) for each in constant]
        laws += [law for each in found if (law := _with_share(each, drawn)).share >= share]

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


def _certifying_rows(drawn: Sample) -> Indices:
    """A few thousand. A table of flags has few distinct rows, so then their copies count too."""
    copies = np.ceil(drawn.repeats * min(MOST_ROWS / drawn.repeats.sum(), 1)).astype(np.intp)
    rows = np.arange(min(len(drawn.X), _CERTIFYING_ROWS))
    if len(rows) >= MOST_ROWS or copies.max() == 1:
        return rows
    return np.random.default_rng(0).permutation(np.repeat(rows, copies))


def _rank(law: Law) -> tuple[float, ...]:
    """By verdict. Then firm laws by degree, share and length, and approximations by nearness."""
    terms = [each for factor in law.expression.factors for each in factor.monomials]
    length = len(terms), sum(map(len, terms)), len(law.columns)
    verdict = list(Verdict).index(law.verdict)
    if law.verdict is Verdict.APPROXIMATE:
        return verdict, law.spread_left
    return verdict, law.expression.degree, -round(law.share, 1), *length, law.spread_left


def _search(
    table: ScaledTable,
    seeds: list[Proposal],
    groups: Indices | None,
    max_degree: int | None,
    max_linked: int | None,
) -> tuple[dict[CandidateLaw, bool], list[CandidateLaw], Scope]:
    """The laws with whether each is independent, the conserved quantities, and the scope."""
    constant = [] if groups is None else conserved.quantities(table, groups, max_degree)
    if groups is not None and (highest := conserved.highest_law(constant, groups)):
        max_degree = min(max_degree or highest, highest) if highest < DEFAULT_DEGREE else max_degree
    search = Search(table, max_degree, max_linked)
    chosen = search.laws(seeds)
    return chosen, conserved.beyond(constant, list(chosen)), search.scope()


def _with_share(law: Law, drawn: Sample) -> Law:
    """With its share of all the rows: repeats, clumps and fill values too."""
    complete = drawn.repeats * ~np.isnan(drawn.X[:, law.columns]).any(axis=1)
    return replace(law, share=float(1 - complete @ law.is_broken(drawn.X) / complete.sum()))


def _constants_and_copies(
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
                terms[()] = as_recorded(-first, dtype)
            laws.append(plain_law(terms, values[present], precision))
        elif (
            original := originals.setdefault(np.fmin(values, np.inf).tobytes(), column)
        ) != column:
            left, right = sorted([original, column])
            terms = {(left,): Fraction(1), (right,): Fraction(-1)}
            laws.append(plain_law(terms, values[present], precision))
    return laws, np.array([*originals.values()], np.intp)


def _conserved_columns(
    drawn: Sample, groups: Indices, columns: Indices, dtype: np.dtype[np.generic]
) -> list[Law]:
    """Those of the `columns` that have one value in each group."""
    return [
        plain_law({(column,): Fraction(1)}, values[~np.isnan(values)], precision_of(dtype))
        for column in sorted(columns.tolist())
        if conserved.is_fixed(values := drawn.X[:, column], groups)
    ]
