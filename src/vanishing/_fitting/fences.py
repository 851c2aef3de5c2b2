"""Find values so far out that they would set their column's scale, as a fill of -999 may."""

import numpy as np

from vanishing._typing import Array, Floats

#: Outliers are at most a tenth of the rows. What more than this share have in common is ordinary.
MOST_OUTLIERS = 0.12
#: How far the fence stands from the central 80% of a column's values, in widths of that range.
_FENCE = 20


def beyond_fence(values: Floats) -> Array:
    """The fence is drawn round the distinct values, so a column that is mostly 0 keeps the rest."""
    distinct = np.unique(values)
    low = np.quantile(distinct, 0.1, method="higher")
    high = np.quantile(distinct, 0.9, method="lower")
    outside = np.abs(values / 2 - low / 4 - high / 4) > (_FENCE + 0.5) * (high / 2 - low / 2)
    return outside & (low < high and outside.mean() <= MOST_OUTLIERS)
