"""Dask arrays and data frames as `Rows`, and lazy row-by-row functions of them."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from vanishing._blocks import Block, PartRows, Reduction
from vanishing._distributed.graph import call, constant, reduction_tree, sending_models
from vanishing._errors import InputError
from vanishing._model.threads import borrowed_blas_threads
from vanishing._typing import Array, Matrix

T = TypeVar("T")


def is_dask(value: object) -> bool:
    """Whether `value` is a Dask array, series or data frame. Does not import Dask."""
    return type(value).__module__.startswith("dask") and hasattr(value, "ndim")


def column_count(X: Any) -> int:
    """The width of `X`. Refuses what is not a table of numbers, without computing any of it."""
    if X.ndim != 2 or math.isnan(X.shape[1]):
        raise InputError(
            "X must have rows and a known number of columns. Give a Dask data frame or a 2-D "
            "array, after reshape(-1, 1) or compute_chunk_sizes() if need be."
        )
    _stored_type(X)
    return int(X.shape[1])


class DaskRows(PartRows):
    """The rows of a Dask array or data frame, reduced by whichever scheduler is the default.

    `labels` is a vector, in Dask or in memory, that goes with the rows by position.
    """

    def __init__(self, X: Any, labels: Any = None) -> None:
        n_columns, names = column_count(X), getattr(X, "columns", None)
        # In place of parts that read themselves: each delayed partition, with its labels if any.
        pairs: Any = zip(_partitions(X)) if labels is None else _paired(X, labels)
        super().__init__(pairs, n_columns, _stored_type(X), names, labels is not None)

    def _run(self, reduction: Reduction[T]) -> list[T]:
        pairs: list[Any] = self.parts
        _, root = reduction_tree(partial(_summary, reduction), reduction.merged, pairs)
        # Dask's threads would each start as many again in BLAS.
        with borrowed_blas_threads() if len(self.parts) > 1 else nullcontext(), sending_models():
            return root.compute()


def lazy_map(function: Callable[[Matrix], Array], X: Any) -> Any:
    """A Dask array of `function`'s results, with the rows of `X` in the same partitions."""
    import dask.array as da

    no_rows = np.empty((0, column_count(X)))
    example = function(no_rows)
    X = X.map_partitions(_numbers, meta=no_rows) if _is_frame(X) else X.rechunk({1: -1})
    added = {f"axis{axis}": length for axis, length in enumerate(example.shape[1:])}
    return da.blockwise(
        call,
        ("row", *added),
        *(constant(function), None),
        *(X, ("row", "column")),
        new_axes=added,
        concatenate=True,
        meta=example,
    )


def _summary(reduction: Reduction[T], X: Any, labels: Any = None) -> list[T]:
    labels = None if labels is None else np.asarray(labels).reshape(-1)
    if labels is not None and len(labels) != X.shape[0]:
        raise InputError(
            f"A partition of X has {X.shape[0]} rows, but {len(labels)} labels. Take both from "
            "one data frame, or give each as to_dask_array(lengths=True)."
        )
    return reduction.of_part(lambda: [Block(_numbers(X), labels)])


def _is_frame(X: Any) -> bool:
    return hasattr(X, "map_partitions")


def _numbers(X: Any) -> Matrix:
    return X.to_numpy(np.float64, na_value=np.nan) if hasattr(X, "to_numpy") else X


def _stored_type(X: Any) -> np.dtype[np.generic]:
    types = X.dtypes.items() if _is_frame(X) else [("X", X.dtype)]
    plain = [(name, getattr(dtype, "numpy_dtype", dtype)) for name, dtype in types]
    if others := [f"{name} ({dtype})" for name, dtype in plain if dtype.kind not in "biuf"]:
        raise InputError(f"Not real numbers: {', '.join(others)}. Leave them out, or convert them.")
    return np.result_type(bool, *(dtype for _, dtype in plain))


def _partitions(collection: Any, optimize: bool = True) -> list[Any]:
    if not _is_frame(collection) and collection.ndim == 2:
        collection = collection.rechunk({1: -1})
    parts = collection.to_delayed(optimize_graph=optimize)
    return parts if _is_frame(collection) else list(parts.flat)


def _known_lengths(collection: Any) -> list[int] | None:
    if _is_frame(collection) or math.isnan(collection.shape[0]):
        return None
    return list(collection.chunks[0])


def _paired(X: Any, labels: Any) -> list[tuple[Any, ...]]:
    """Each partition of `X` with its labels."""
    from dask import delayed

    labels = labels if is_dask(labels) else np.asarray(labels)
    if labels.ndim == 0 or labels.shape[1:] not in [(), (1,)]:
        raise InputError("The labels must be a vector, with one for each row of X.")
    # Optimised apart, the two would each read their common source, and be partitioned differently.
    parts = _partitions(X, optimize=not is_dask(labels))
    if not is_dask(labels):
        edges = _edges(X, parts)
        _require_one_each(edges[-1], len(labels))
        return [
            (part, constant(labels[a:b]))
            for part, (a, b) in zip(parts, pairwise(edges), strict=True)
        ]

    label_parts = _partitions(labels, optimize=False)
    if len(parts) == len(label_parts) and _known_lengths(X) == _known_lengths(labels):
        return list(zip(parts, label_parts, strict=True))
    edges, label_edges = _edges(X, parts), _edges(labels, label_parts)
    _require_one_each(edges[-1], label_edges[-1])
    pairs = []
    for part, (start, stop) in zip(parts, pairwise(edges), strict=True):
        if stop > start:
            first = np.searchsorted(label_edges, start, side="right") - 1
            last = np.searchsorted(label_edges, stop)
            wanted = slice(start - label_edges[first], stop - label_edges[first])
            pairs.append((part, delayed(_joined)(label_parts[first:last], wanted)))
    return pairs


def _edges(collection: Any, parts: list[Any]) -> Array:
    """The first row of each part, and the end of the last. Takes a pass if they are unknown."""
    import dask

    lengths = _known_lengths(collection) or dask.compute(*(part.shape[0] for part in parts))
    return np.cumsum([0, *lengths])


def _joined(parts: list[Any], wanted: slice) -> Array:
    return np.concatenate([np.asarray(part) for part in parts if len(part)])[wanted]


def _require_one_each(n_rows: int, n_labels: int) -> None:
    if n_rows != n_labels:
        raise InputError(
            f"X has {n_rows} rows, but there are {n_labels} labels. Give one for each."
        )
