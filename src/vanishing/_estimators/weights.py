"""A user's `sample_weight` and `groups`, on their way to the sample that a network learns from."""

from typing import Any

import numpy as np
import pandas as pd

from vanishing._blocks import ArrayRows, Rows
from vanishing._errors import InputError
from vanishing._estimators.validation import weight_of_each_row
from vanishing._typing import Floats, Indices


def with_weights_and_groups(rows: Rows, sample_weight: Any, groups: Any) -> Rows:
    """`rows` with whichever of the two is given."""
    if sample_weight is None and groups is None:
        return rows
    if not isinstance(rows, ArrayRows):
        raise InputError(
            "sample_weight needs X as an array or a memory map. On Dask, use class_weight."
            if groups is None
            else "groups needs X as an array or a memory map. Compute X, or a sample of its groups."
        )
    n_rows = rows.X.shape[0]
    weights = None if sample_weight is None else _weights(sample_weight, n_rows)
    codes = None if groups is None else _codes(groups, n_rows)
    return ArrayRows(rows.X, rows.labels, weights=weights, groups=codes)


def _weights(sample_weight: Any, n_rows: int) -> Floats:
    weights = weight_of_each_row(sample_weight, n_rows)
    if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise InputError("sample_weight must not be negative, NaN, infinite or zero for every row.")
    return weights


def _codes(groups: Any, n_rows: int) -> Indices:
    """Each group's rank among the distinct ones, which does not depend on the order of the rows."""
    # As objects, since NumPy would turn a NaN among text into the group "nan".
    groups = np.asarray(groups, object if isinstance(groups, list | tuple) else None)
    if groups.shape not in [(n_rows,), (n_rows, 1)]:
        raise InputError(
            f"groups has shape {groups.shape}, but X has {n_rows} rows. Give one for each."
        )
    codes = pd.factorize(groups.reshape(-1), sort=True)[0]
    if codes.min() < 0:
        raise InputError("Some rows have no group, but NaN or None. Drop them, or give them one.")
    return codes
