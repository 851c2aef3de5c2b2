"""From rows to their laws, and to what those say of the whole table."""

from dataclasses import replace
from decimal import localcontext
from fractions import Fraction
from math import comb

import numpy as np

from vanishing._blocks import ArrayRows, ColumnSummary, Rows
from vanishing._digits import precise
from vanishing._fitting.discovery.finish import as_recorded, certified_law, finished, plain_law
from vanishing._fitting.discovery.identities import identities
from vanishing._fitting.discovery.paths import MAX_DEGREE, Proposal, among
from vanishing._fitting.discovery.search import (
    DEFAULT_DEGREE,
    conserved,
    is_fixed,
    noisy_laws,
    regressed_columns,
)
from vanishing._fitting.discovery.selection import select
from vanishing._fitting.evidence.drawing import draw_with_head
from vanishing._fitting.evidence.score import MOST_ROWS, ROBUST_SHARE, SHARE
from vanishing._fitting.evidence.table import ScaledTable
from vanishing._fitting.frame import Frame, beyond_fence, own_units, precision_of
from vanishing._fitting.sample import Sample
from vanishing._fitting.vca.fit import fit_vca
from vanishing._model.evaluate import borrowed_blas_threads
from vanishing._model.ideal import Spectrum, StopReason
from vanishing._model.law import Law, Verdict
from vanishing._model.laws import Laws, Scope, whereabouts
from vanishing._model.polynomial import Polynomial
from vanishing._monomials import n_monomials
from vanishing._typing import Floats, Indices

_CERTIFYING_ROWS = 4096
#: Columns whose extents are within this ratio are taken to share their unit.
_SAME_UNIT = 8
_SPECTRUM_ROWS, _SPECTRUM_TERMS = 500, 250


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
        is_zero = (X := drawn.X[own][:, columns]).T == 0
        # Were so many zeros fill values, no law could hold. They may be a product with a flag.
        is_real = is_zero & (is_zero.mean(axis=1, keepdims=True) > 1 - share)
        return ScaledTable.of(X, head[:, columns], rows.dtype, share, is_real)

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
            constant, degree = [], max_degree
            if groups is not None and (constant := conserved(table, groups, max_degree)):
                # k values of a quantity Q make (Q - Q1)...(Q - Qk) vanish, which is no law.
                highest = (int(groups.max()) + 1) * min(each.form.degree for each in constant) - 1
                degree = min(degree or highest, highest) if highest < DEFAULT_DEGREE else degree
            chosen, scope = noisy_laws(table, degree, seeds, max_linked)
            scope = replace(scope, n_passed_over=n_passed_over)
            found += [replace(finished(k, sources), is_independent=v) for k, v in chosen.items()]
            constant = [*select(constant, given=[*chosen])]
            constant.sort(key=lambda each: (each.form.degree, each.cost()))
            quantities += [finished(each, sources) for each in constant]
        laws += [law for each in found if (law := _with_share(each, drawn)).share >= share]

    laws.sort(key=_rank)
    _, extent = whereabouts([law for law in laws if len(law.columns) > 1], rows.n_columns)
    units = np.maximum(own_units(extent, _SAME_UNIT), 1e-150)
    return Laws(
        tuple(laws),
        units,
        scope,
        _hilbert_function(laws, rows.n_columns, max_degree or DEFAULT_DEGREE),
        _spectra(laws, drawn.X, rows.dtype, units),
        tuple(quantities) if grouped else None,
        np.array([*map(_usual_range, drawn.X.T)]).T,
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
            continue
        original = originals.setdefault(np.fmin(values, np.inf).tobytes(), column)
        if original != column:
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
        if is_fixed(values := drawn.X[:, column], groups)
    ]


def _spectra(
    laws: list[Law], X: Floats, dtype: np.dtype[np.generic], units: Floats
) -> tuple[Spectrum, ...]:
    """VCA on the laws' columns and the rows of `X` that keep them, cut at the polynomial ones."""
    used = sorted(set().union(*(law.columns.tolist() for law in laws))) or list(range(X.shape[1]))
    X = X[: 4 * _SPECTRUM_ROWS]
    usable = (np.abs(X[:, used]) < 1e300).all(axis=1)
    for law in laws:
        usable &= ~law.is_broken(X)
    degrees = [law.expression.degree for law in laws if not law.expression.logged]
    wanted = range(min(max(degrees, default=2), DEFAULT_DEGREE) + 1)
    top = max(each for each in wanted if n_monomials(len(used), each) <= _SPECTRUM_TERMS)
    if usable.sum() < 2 or not top:
        return ()
    rows = ArrayRows(X[usable][:_SPECTRUM_ROWS, used])
    frame = Frame.in_units(ColumnSummary.of(rows), dtype, units[used])
    return fit_vca(rows, frame, lambda degree, _: degrees.count(degree), top, warns=False).spectra


def _hilbert_function(laws: list[Law], n_columns: int, max_degree: int) -> Indices:
    """The number of polynomials of each degree that the laws leave free.

    Each independent law of degree d multiplies the Hilbert series by 1 - t^d. Dependent ones have
    relations from their next degree on, so the count ends with theirs.
    """
    degrees = [law.expression.degree for law in laws]
    dependent = [law.expression.degree for law in laws if not law.is_independent]
    top = min(dependent, default=max([max_degree, *degrees]))
    counts = [comb(n_columns - 1 + degree, degree) for degree in range(top + 1)]
    for degree in degrees:
        counts = [a - b for a, b in zip(counts, [0] * degree + counts, strict=False)]
    end = next((k for k, each in enumerate(counts) if not 0 < each < 2**63), len(counts))
    return np.array(counts[:end], np.int64)


def _usual_range(column: Floats) -> Floats:
    """That of all but fill values and the outermost hundredth. Zero if the column is empty."""
    if not len(values := column[~np.isnan(column)]):
        return np.zeros(2)
    return np.quantile(values[~beyond_fence(values)], [0.01, 0.99], method="nearest")
