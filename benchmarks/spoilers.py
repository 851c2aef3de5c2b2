"""What real tables add to a law: idle columns, gaps, clumps, clutter and fill values."""

import numpy as np
import pandas as pd

_IDLE_KINDS = (
    lambda rng, n: rng.normal(rng.normal(0, 3), 1, n) * 10 ** rng.uniform(-2, 3),
    lambda rng, n: rng.uniform(1, 5, n) * 10 ** rng.uniform(-2, 3),
    lambda rng, n: (50 * rng.lognormal(0, 0.8, n)).round(2),
    lambda rng, n: rng.integers(1, 12, n),
    lambda rng, n: np.where(rng.random(n) < 0.2, rng.exponential(10, n), 0),
)
_FILL_VALUES = (-999999, 2147483647, 0, 1e20, 9.97e36)


def with_idle_columns(table, count, rng):
    """Add independent columns (normal, uniform, skewed, whole, mostly zero), and shuffle all."""
    idle = {
        f"idle{i + 1}": _IDLE_KINDS[i % len(_IDLE_KINDS)](rng, len(table)) for i in range(count)
    }
    wide = pd.concat([table, pd.DataFrame(idle, table.index, dtype=float)], axis=1)
    return wide.iloc[:, rng.permutation(wide.shape[1])]


def with_gaps(table, share, rng):
    """Empty cells at random. `share` is one number, or one for each column."""
    return table.mask(rng.random(table.shape) < share)


def with_clump(table, point, noise, share, rng):
    """Add noisy copies of one point, until they are a share of all rows."""
    size = _count(table, share), table.shape[1]
    return _mixed(table, rng.normal(point, noise, size), rng)


def with_clutter(table, share, rng):
    """Add three blobs, each a twentieth of the table's radius wide, in and around its bounds."""
    low, high, count = table.min().to_numpy(), table.max().to_numpy(), _count(table, share)
    centres = low + (high - low) * rng.uniform(-0.25, 1.25, (3, table.shape[1]))
    width = 0.05 * np.sqrt(table.var().sum())
    return _mixed(table, rng.normal(centres[rng.integers(3, size=count)], width), rng)


def with_fill_values(table, share, rng):
    """In a share of the rows, overwrite one cell with a logger's mark for a failed reading."""
    X = table.to_numpy(copy=True)
    rows = rng.choice(len(X), round(share * len(X)), replace=False)
    X[rows, rng.integers(X.shape[1], size=len(rows))] = rng.choice(_FILL_VALUES)
    return pd.DataFrame(X, columns=table.columns)


def _count(table, share):
    return round(len(table) * share / (1 - share))


def _mixed(table, rows, rng):
    return pd.DataFrame(rng.permutation(np.vstack([table, rows])), columns=table.columns)
