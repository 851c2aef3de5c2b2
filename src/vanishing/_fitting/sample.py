"""A bounded, seeded sample that depends on neither the order of the rows nor their blocking.

Each row's values are hashed, and the rows with the smallest hashes are kept. Copies of a row share
its hash, so they are kept as one row with a count, unless their groups differ.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vanishing._blocks import Block, ColumnSummary, Rows, require_finite, slices
from vanishing._errors import InputError
from vanishing._typing import Array, Floats, Indices

#: More rows than this would add no digit to an equation, since the noise also biases it.
SAMPLE_ROWS = 16384
_HASHED_AT_ONCE = 2**15
_NO_GROUP = -1


@dataclass(frozen=True)
class Sample:
    """Distinct rows in a random order, with what is needed to stand for all the rows."""

    X: Floats
    labels: Array | None
    #: How often each row occurs, in its class if the sample is stratified. Weights count too.
    repeats: Array
    #: How many rows each one stands for. Each class's weights add up to its true count.
    weights: Floats
    #: Numbered from 0, if the rows have any.
    groups: Indices | None = None
    #: The sorted labels of all the rows, and how many carry each. None unless stratified.
    classes: Array | None = None
    class_counts: Indices | None = None


def sample(
    rows: Rows,
    size: int,
    seed: int = 0,
    *,
    stratified: bool = False,
    columns: ColumnSummary | None = None,
    allow_gaps: bool = False,
) -> Sample:
    """At most `size` distinct rows, in one pass. Infinity is refused, and by default NaN too.

    If `stratified`, the classes get equal shares, and what a rare class cannot fill goes to the
    others. Otherwise labels are dropped. Given the rows' `columns`, the choice does not depend on
    the order of the columns either, unless two of them agree in range, mean and spread.
    """
    salts = np.random.default_rng(seed).integers(2**64, size=rows.n_columns, dtype=np.uint64) | 1
    if columns is not None:
        salts[columns.order] = salts.copy()
    summarise = partial(_pool_of_block, salts, stratified, allow_gaps)
    pool = rows.reduce(summarise, partial(_merged, size))
    kept = _best(pool.parts, size)
    groups = None if (kept.groups == _NO_GROUP).all() else _coded(kept.groups)[1].astype(np.intp)
    if groups is not None and not groups.any():
        raise InputError(
            "All rows are of one group, so none can be held out. Give at least two groups, such as "
            "stretches of time, or give none."
        )
    if not stratified:
        weights = kept.repeats * (pool.counts.total() / max(kept.repeats.sum(), 1))
        return Sample(kept.X, None, kept.repeats, weights, groups)
    classes = np.array(sorted(pool.counts), dtype=kept.labels.dtype)
    counts = np.array([pool.counts[label] for label in sorted(pool.counts)])
    codes = np.searchsorted(classes, kept.labels)
    weights = kept.repeats * (counts[codes] / np.bincount(codes, kept.repeats)[codes])
    return Sample(kept.X, kept.labels, kept.repeats, weights, groups, classes, counts)


class _Part(NamedTuple):
    hashes: Array
    labels: Array
    repeats: Array
    groups: Array
    X: Floats

    def where(self, is_kept: Array) -> "_Part":
        rows = np.flatnonzero(is_kept)
        return _Part(*(each[rows] for each in self))


class _Pool(NamedTuple):
    """Rows that may yet be in the sample, and the number of all rows seen in each class."""

    parts: tuple[_Part, ...]
    counts: Counter[Any]


def _pool_of_block(salts: Array, stratified: bool, allow_gaps: bool, block: Block) -> _Pool:
    require_finite(block.X, allow_gaps=allow_gaps)
    X, n_rows = block.X, len(block.X)
    labels = np.asarray(block.labels) if stratified else np.zeros(n_rows, np.int8)
    repeats = np.ones(n_rows, np.int64) if block.weights is None else block.weights
    hashes, groups = _hashes(X, salts), np.full(n_rows, _NO_GROUP)
    if block.groups is not None:
        groups = block.groups.astype(int)
        hashes = _scrambled(hashes + groups.astype(np.uint64))
    # This also copies. A view would keep all of its source in memory.
    part = _Part(hashes, labels, repeats, groups, X).where(repeats > 0)
    classes, codes = _coded(part.labels)
    totals = np.bincount(codes, part.repeats).astype(repeats.dtype)
    return _Pool((part,), Counter(dict(zip(classes, totals.tolist(), strict=True))))


def _merged(size: int, first: _Pool, second: _Pool) -> _Pool:
    counts, later, leaders = first.counts + second.counts, second.parts, first.parts[0].hashes
    if len(counts) == 1 and len(leaders) == size and (leaders[1:] > leaders[:-1]).all():
        # Few rows can beat a full sample, and the others need not be sorted.
        later = tuple(part.where(part.hashes <= leaders[-1]) for part in later)
    parts = first.parts + later
    if sum(len(part.X) for part in parts) > 2 * size:  # Not at every block, which would be slow.
        parts = (_best(parts, size),)
    return _Pool(parts, counts)


def _best(parts: tuple[_Part, ...], size: int) -> _Part:
    """The first `size` distinct rows, as the classes take turns to give their smallest hash.

    More rows can only push a row back in that order, so a row that makes the final sample was
    never dropped on the way, and its count is complete.
    """
    parts = tuple(part for part in parts if len(part.X)) or parts[:1]
    hashes, labels, repeats, groups, X = map(np.concatenate, zip(*parts, strict=True))
    _, codes = _coded(labels)
    order = np.argsort(hashes)
    order = order[np.argsort(codes[order], kind="stable")]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (np.diff(hashes[order]) != 0) | (np.diff(codes[order]) != 0)
    distinct, totals = order[is_new], np.add.reduceat(repeats[order], np.flatnonzero(is_new))
    turns = np.arange(len(distinct)) - np.searchsorted(codes[distinct], codes[distinct])
    chosen = np.argsort(turns, kind="stable")[:size]
    chosen = chosen[np.argsort(hashes[distinct[chosen]], kind="stable")]
    kept = distinct[chosen]
    return _Part(hashes[kept], labels[kept], totals[chosen], groups[kept], X[kept])


def _coded(labels: Array) -> tuple[list[Any], Indices]:
    """The distinct labels, and each one's rank in a type small enough for a radix sort."""
    if labels.dtype != object:
        kind = np.min_scalar_type(len(classes := np.unique(labels)))
        return classes.tolist(), np.searchsorted(classes, labels).astype(kind)
    ranks = {label: rank for rank, label in enumerate(sorted(set(labels)))}  # Sorting all is slow.
    return [*ranks], np.fromiter(map(ranks.get, labels), np.min_scalar_type(len(ranks)))


def _hashes(X: Floats, salts: Array) -> Array:
    hashes = np.empty(len(X), np.uint64)
    for part in slices(len(X), max(_HASHED_AT_ONCE // len(salts), 1)):
        # The sum is a copy, and turns -0.0 into 0.0. NaN has many bit patterns; inf has one.
        bits = np.fmin(X[part] + 0.0, np.inf).view(np.uint64)
        hashes[part] = _scrambled(bits) @ salts
    return _scrambled(hashes + salts.sum())


def _scrambled(bits: Array) -> Array:
    """Spread each bit over the word, in place. Round numbers differ only in their top bits."""
    bits ^= bits >> 32
    bits *= 0x9E3779B97F4A7C15
    bits ^= bits >> 29
    return bits
