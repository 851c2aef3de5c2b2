"""Checks of the data that all estimators share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from vanishing._blocks import ArrayRows, Block, Rows, dense, slices
from vanishing._distributed.collections import column_count, dask_rows, is_dask, lazy_map
from vanishing._errors import InputError
from vanishing._estimators.frames import in_pandas, why_not_numbers, with_numbers
from vanishing._limits import require_few_enough_columns
from vanishing._typing import Array, Matrix

# Arrays keep their type and are not scanned here: each block is cast and checked as it is read.
_IN_PLACE = {"accept_sparse": "csr", "dtype": "numeric", "ensure_all_finite": False}
_LABELS_AT_ONCE = 2**20


def training_rows(estimator: BaseEstimator, X: Any, groups: Any = None) -> Rows:
    """Validate the `X` given to ``fit``, and record its columns on the estimator.

    `X` is an array, a sparse matrix, a memory map, a data frame, a Dask array or data frame, or a
    `Rows`. `groups`, one for each row, become the blocks' labels; a `Rows` brings its own.
    """
    _forget_fit(estimator)
    if isinstance(X, Rows) or is_dask(X):
        return _streamed_rows(estimator, X, groups, _require_present)
    stored = _float_type(X := in_pandas(X))
    X = validate_data(estimator, _numeric(estimator, X), **_IN_PLACE)
    require_few_enough_columns(X.shape[1])
    return ArrayRows(X, None if groups is None else row_groups(groups, X.shape[0]), dtype=stored)


def labelled_training_rows(estimator: BaseEstimator, X: Any, y: Any) -> Rows:
    """Like `training_rows`, for rows that each belong to a class."""
    _forget_fit(estimator)
    if isinstance(X, Rows) or is_dask(X):
        rows = _streamed_rows(estimator, X, y, _require_classes)
        if not rows.has_labels:
            raise InputError(f"{type(estimator).__name__} needs y: the class of each row.")
        return rows
    X = _numeric(estimator, in_pandas(X))
    if y is not None:
        _require_all_present(y)
    X, y = validate_data(estimator, X, np.asarray(y) if is_dask(y) else y, **_IN_PLACE)
    require_few_enough_columns(X.shape[1])
    check_classification_targets(y[:_LABELS_AT_ONCE])  # It copies and sorts what it is given.
    _check_by_block(_require_classes, y[_LABELS_AT_ONCE:])
    return ArrayRows(X, y)


def target_rows(estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any) -> Rows:
    """Like `training_rows`, with the number `y` as one more column, and NaN for gaps in `X`."""
    _forget_fit(estimator)
    types = [_float_type(X := in_pandas(X)), getattr(X, "dtype", None), getattr(y, "dtype", None)]
    if y is not None and np.any(pd.isna(np.asarray(y))):
        raise InputError("Input y contains NaN. Drop the rows whose target is missing.")
    checks = _IN_PLACE | {"ensure_all_finite": "allow-nan"}
    X, y = validate_data(estimator, _numeric(estimator, X), y, y_numeric=True, **checks)
    require_few_enough_columns(X.shape[1])
    if y.dtype.kind not in "biuf":
        raise InputError("y must hold numbers. To predict a class, use VCAClassifier.")
    table, weights = np.column_stack([dense(X), y]), None
    if sample_weight is not None:
        weights = row_weights(sample_weight, len(y))
        table, weights = table[weights > 0], weights[weights > 0] / weights.max()
        weights = weights if len(weights) > 1 else None  # So that a lone row is counted as one.
    stored = np.dtype(np.float32 if any(each == np.float32 for each in types) else np.float64)
    return ArrayRows(table, weights=weights, dtype=stored)


def row_weights(sample_weight: Any, n_rows: int) -> Array:
    """The checked weight of each row. One number stands for all."""
    weights = np.asarray(sample_weight, np.float64)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    _require_one_each("sample_weight", weights, n_rows)
    if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise InputError("sample_weight must not be negative, NaN, infinite or zero for every row.")
    return weights


def row_groups(groups: Any, n_rows: int) -> Array:
    """The checked group of each row."""
    labels = np.asarray(groups)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    _require_one_each("groups", labels, n_rows)
    _require_all_present(groups)
    return labels


def _require_one_each(name: str, values: Array, n_rows: int) -> None:
    if (shape := values.shape) != (n_rows,):
        raise InputError(f"{name} has shape {shape}, but X has {n_rows} rows. Give one for each.")


def map_rows(estimator: BaseEstimator, X: Any, function: Callable[[Matrix], Array]) -> Array:
    """Validate the `X` given to a fitted estimator, and apply a function that works row by row.

    On Dask input the result is a lazy Dask array, and `function` must pickle and accept no rows.
    """
    if is_dask(X):
        _check_columns(estimator, column_count(X), getattr(X, "columns", None), reset=False)
        return lazy_map(function, X)
    if _is_plainly_valid(estimator, X):
        return function(X)
    if isinstance(X := in_pandas(X), pd.DataFrame):
        # Columns that are not those of the fit are refused before their cells are looked at.
        names = getattr(estimator, "feature_names_in_", X.columns)
        if X.shape[1] != estimator.n_features_in_ or [*X.columns] != [*names]:
            _check_columns(estimator, X.shape[1], X.columns, reset=False)
    X = _numeric(estimator, X)
    return function(validate_data(estimator, X, reset=False, **_IN_PLACE))


def _is_plainly_valid(estimator: BaseEstimator, X: Any) -> bool:
    """The usual case, which skips scikit-learn's checks: they take longer than one prediction."""
    return (
        type(X) is np.ndarray
        and X.dtype.kind in "fiu"
        and X.shape[1:] == (estimator.n_features_in_,)
        and len(X) > 0
        and not hasattr(estimator, "feature_names_in_")
    )


def _numeric(estimator: BaseEstimator, X: Any) -> Any:
    """`X` for scikit-learn to convert. Its errors would not name the columns of a data frame."""
    if not isinstance(X, pd.DataFrame):
        # It converts None in an array of objects, but not in a list.
        return np.asarray(X) if isinstance(X, list | tuple) else X
    X = with_numbers(X)
    if others := [place for place, dtype in enumerate(X.dtypes) if dtype.kind not in "biufc"]:
        why = why_not_numbers(X.iloc[:, others[0]])
        raise InputError(
            f"These columns of X are not numbers: {X.columns[others].tolist()}. Leave them out, "
            "or convert them." + (why and f" As for {X.columns[others[0]]!r}, {why}")
        )
    takes_gaps = get_tags(estimator).input_tags.allow_nan
    if not takes_gaps and (gaps := X.isna().to_numpy().any(axis=0)).any():
        raise InputError(
            f"Input X contains NaN in these columns: {X.columns[gaps].tolist()}. "
            "Drop those rows, or fill the gaps in."
        )
    return X


def _float_type(X: Any) -> np.dtype[np.generic] | None:
    """The one type of a data frame's float columns. Beside integers, converting would hide it."""
    types = X.dtypes if isinstance(X, pd.DataFrame) else ()
    floats = {getattr(each, "numpy_dtype", each) for each in types if each.kind == "f"}
    return next((each for each in floats if len(floats) == 1 and isinstance(each, np.dtype)), None)


def _forget_fit(estimator: BaseEstimator) -> None:
    """If the new fit fails, the old model must not stay beside the new columns."""
    for name in ("_model", "_reading"):
        vars(estimator).pop(name, None)


def _streamed_rows(
    estimator: BaseEstimator, X: Any, labels: Any, check_labels: Callable[[Array], None]
) -> Rows:
    """Rows that are not at hand. Their columns are checked now, and their labels when read."""
    rows: Rows = dask_rows(X, labels) if is_dask(X) else X
    require_few_enough_columns(rows.n_columns)
    _check_columns(estimator, rows.n_columns, rows.names, reset=True)
    if isinstance(rows, ArrayRows) or not rows.has_labels:
        return rows

    def checked(block: Block) -> Block:
        if block.labels is not None:
            check_labels(block.labels)
        return block

    return rows.map(checked)


def _check_columns(estimator: BaseEstimator, n_columns: int, names: Any, reset: bool) -> None:
    """Have scikit-learn record or compare these columns, by a row that stands in for the data."""
    row = np.zeros((1, n_columns))
    row = row if names is None else pd.DataFrame(row, columns=list(names))
    validate_data(estimator, row, reset=reset)


def _check_by_block(check: Callable[[Array], None], labels: Array) -> None:
    for part in slices(len(labels), _LABELS_AT_ONCE):
        check(labels[part])


def _require_all_present(given: Any) -> None:
    # As objects, since NumPy would turn a NaN among text into "nan".
    labels = np.asarray(given, object if isinstance(given, list | tuple) else None)
    _check_by_block(_require_present, np.atleast_1d(labels))


def _require_present(labels: Array) -> None:
    if pd.isna(labels).any():
        raise InputError(
            "Some rows have no label or group, but NaN or None. Drop them, or fill the gaps in."
        )


def _require_classes(labels: Array) -> None:
    _require_present(labels)
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise InputError(
            "Unknown label type: continuous. y must hold classes, as whole numbers or as text."
        )
