"""Dask arrays and data frames as `Rows`, and lazy row-by-row functions of them."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from vanishing._blocks import Block, Reduction, Rows
from vanishing._distributed.graph import call, constant, reduction_tree, sending_models
from vanishing._errors import InputError
from vanishing._model.evaluate import borrowed_blas_threads
from vanishing._typing import Array, Matrix

T = TypeVar("T")

_LABELS_IN_A_PART = 2**17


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


def dask_rows(X: Any, labels: Any = None) -> Rows:
    """The rows of a Dask array or data frame, reduced by whichever scheduler is the default.

    `labels` is a vector, in Dask or in memory, that goes with the rows by position.
    """
    n_columns, names = column_count(X), getattr(X, "columns", None)
    sources = [*zip(_partitions(X))] if labels is None else _paired(X, labels)

    def run(reduction: Reduction[T]) -> list[T]:
        _, root = reduction_tree(partial(_summary, reduction), reduction.merged, sources)
        # Dask's threads would each start as many again in BLAS.
        with borrowed_blas_threads() if len(sources) > 1 else nullcontext(), sending_models():
            return root.compute()

    return Rows(run, n_columns, _stored_type(X), names, labels is not None)


def lazy_map(function: Callable[[Matrix], Array], X: Any) -> Any:
    """A Dask array of `function`'s results, with the rows of `X` in the same partitions."""
    import dask.array as da

    no_rows = np.empty((0, column_count(X)))
    example = function(no_rows)
    X = X.map_partitions(_numbers, meta=no_rows) if _is_frame(X) else X.rechunk({1: -1})
    added = {f"axis{axis}": length for axis, length in enumerate(example.shape[1:])}
    operands = constant(function), None, X, ("row", "column")
    axes = "row", *added
    return da.blockwise(call, axes, *operands, new_axes=added, concatenate=True, meta=example)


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
    import dask.array as da
    from dask import delayed

    # Optimised apart, the two would each read their common source, and be partitioned differently.
    parts = _partitions(X, optimize=not is_dask(labels))
    if not is_dask(labels):
        labels = da.from_array(np.asarray(labels), _LABELS_IN_A_PART, name=False)
    if labels.ndim == 0 or labels.shape[1:] not in [(), (1,)]:
        raise InputError("The labels must be a vector, with one for each row of X.")
    label_parts = _partitions(labels, optimize=False)
    if len(parts) == len(label_parts) and _known_lengths(X) == _known_lengths(labels):
        return list(zip(parts, label_parts, strict=True))
    edges, label_edges = _edges(X, parts), _edges(labels, label_parts)
    if edges[-1] != label_edges[-1]:
        raise InputError(
            f"X has {edges[-1]} rows, but there are {label_edges[-1]} labels. Give one for each."
        )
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
