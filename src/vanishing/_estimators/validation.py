"""Checks of data and settings that all estimators share."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from vanishing._blocks import ArrayRows, Rows
from vanishing._errors import InputError
from vanishing._fitting.limits import require_few_enough_columns
from vanishing._typing import Array, Matrix

# Arrays keep their type and are not scanned here: each block is cast and checked as it is read.
_IN_PLACE = {"accept_sparse": "csr", "dtype": "numeric", "ensure_all_finite": False}


def training_rows(estimator: BaseEstimator, X: Any, groups: Any = None) -> Rows:
    """Validate the `X` given to ``fit``, and record its columns on the estimator.

    `groups`, one for each row, become the blocks' labels.
    """
    X = validate_data(estimator, X, **_IN_PLACE)
    require_few_enough_columns(X.shape[1])
    return ArrayRows(X, None if groups is None else np.asarray(groups))


def labelled_training_rows(estimator: BaseEstimator, X: Any, y: Any) -> ArrayRows:
    """Like `training_rows`, for rows that each belong to a class."""
    X, y = validate_data(estimator, X, y, **_IN_PLACE)
    require_few_enough_columns(X.shape[1])
    check_classification_targets(y)
    return ArrayRows(X, y)


def map_rows(estimator: BaseEstimator, X: Any, function: Callable[[Matrix], Array]) -> Array:
    """Validate the `X` given to a fitted estimator, and apply a function that works row by row."""
    return function(validate_data(estimator, X, reset=False, **_IN_PLACE))


def is_count(value: object) -> bool:
    """Whether `value` is a positive integer."""
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def is_size(value: object) -> bool:
    """Whether `value` is a finite number, zero or more."""
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < np.inf


def is_word(value: object, *words: str) -> bool:
    """Whether `value` is one of `words`. Unlike ``in``, this is safe on arrays."""
    return isinstance(value, str) and value in words


def check_setting(name: str, value: object, valid: bool, wanted: str) -> None:
    """Refuse a setting that is not `valid`, saying what is `wanted`."""
    if not valid:
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
