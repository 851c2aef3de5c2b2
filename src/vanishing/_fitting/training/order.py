"""Notice a table of overlapping windows or a log, whose held-out rows would flatter a model."""

import numpy as np
import pandas as pd

from vanishing._typing import Array, Floats

_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS, _FEWEST_VALUES = 200, 20_000, 100, 10
#: At least this share of the rows must have neighbours of their own class to be compared with.
_FEWEST_TRIPLES = 0.15
#: Successive rows are compared with rows so far apart, which sorting leaves just as alike.
_LAG = 16
#: A column that steps one way in fewer than this share of its steps is sorted, or one of a grid.
_FEWEST_TURNS = 0.25
#: In most columns, a row must be so much nearer to its neighbours than to those further off.
_ALIKE = 0.6


def order_remark(X: Floats, y: Array) -> str | None:
    """For rows in the order of their file. `y` holds their targets if it is of floats."""
    if len(X) < _FEWEST_ROWS:
        return None
    columns = X[:_MOST_ROWS, :: 1 + X.shape[1] // _MOST_COLUMNS]
    ranks = pd.DataFrame(columns).dropna(axis=1, thresh=len(columns) // 2).ffill().bfill().rank()
    steps = ranks.diff()
    ups, downs = (steps > 0).sum(), (steps < 0).sum()
    wanders = np.minimum(ups, downs) > _FEWEST_TURNS * (ups + downs)
    values = ranks.loc[:, wanders & (ranks.nunique() >= _FEWEST_VALUES)].to_numpy()
    classes = np.zeros(len(values)) if y.dtype.kind == "f" else y[:_MOST_ROWS]
    near, far = (_bends(values, classes, lag) for lag in (1, _LAG))
    if min(len(near), len(far)) < _FEWEST_TRIPLES * len(values):
        return None
    if np.sum(near.mean(axis=0) < _ALIKE * far.mean(axis=0)) <= values.shape[1] / 2:
        return None
    return (
        "Successive rows are much alike, as in a log or in overlapping windows. Held-out rows "
        "then resemble training rows, so the model will do worse on new data than it seems to."
    )


def _bends(values: Floats, classes: Array, lag: int) -> Floats:
    """How far each row is from midway between those `lag` before and after, if all share a class.

    Sorting by one column gives the others a trend, which this does not see.
    """
    before, middle, after = slice(-2 * lag), slice(lag, -lag), slice(2 * lag, None)
    is_same = (classes[before] == classes[middle]) & (classes[middle] == classes[after])
    return np.abs(values[before] - 2 * values[middle] + values[after])[is_same]
