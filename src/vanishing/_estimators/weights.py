"""A user's `sample_weight` and `groups`, on their way to the sample that a network learns from."""

from typing import Any

import pandas as pd

from vanishing._blocks import ArrayRows, Rows
from vanishing._errors import InputError
from vanishing._estimators.validation import row_groups, row_weights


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
    weights = None if sample_weight is None else row_weights(sample_weight, n_rows)
    # Each group's rank among the distinct ones does not depend on the order of the rows.
    codes = None if groups is None else pd.factorize(row_groups(groups, n_rows), sort=True)[0]
    return ArrayRows(rows.X, rows.labels, weights=weights, groups=codes)
