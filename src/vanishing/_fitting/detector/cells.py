"""Choose each column's scale, and regress each column on a few others."""

import numpy as np
from scipy.special import ndtri

from vanishing._blocks import slices
from vanishing._model.cells import Cells, Scales, symlog
from vanishing._typing import Floats, Indices

#: A column with no more values than this, or whose largest is under twice its least, stays linear.
FEW_VALUES = 8
#: A scale is judged on at most this many of a column's quantiles.
_N_QUANTILES = 500
#: The knees that are tried beside the pure logarithm, as multiples of the median size.
_KNEES = np.array([0.1, 0.3, 1])
#: Added to each variance, as a share of it: no residual is trusted to be finer.
_RIDGE = 0.001
#: The deviation that a constant column is given. An average column's is 1.
_LEAST_DEVIATION = 0.03
#: A residual is measured against this quantile on its side, or so many deviations if that is more.
_TAIL, _LEAST_WIDTH = 0.005, 1.0
#: A gap may hide a value up to this quantile of its column's distances from the mean.
_REACH = 0.98
_FILLING_ROUNDS = 8


def fit_scales(X: Floats, spare_ranges: Floats, *, is_linear: bool = False) -> Scales:
    """All columns get one range, and an average variance of 1. Gaps are passed over.

    `spare_ranges` stand in for the ranges of columns that are constant in `X`.
    """
    X = np.where(np.isnan(X).all(axis=0), 0, X)
    knees = np.array([0.0 if is_linear else knee_of(each[~np.isnan(each)]) for each in X.T])
    Y = symlog(X, knees)
    center, ranges = np.nanmean(Y, axis=0), np.nanmax(Y, axis=0) - np.nanmin(Y, axis=0)
    ranges = np.where(ranges > 0, ranges, spare_ranges)
    return Scales(knees, center, ranges * (np.nanmean(((Y - center) / ranges) ** 2) ** 0.5 or 1.0))


def knee_of(values: Floats) -> float:
    """That of the scale on which the values are most nearly normal, by their normal plot."""
    ordered = np.sort(values)
    values = ordered[np.linspace(0, len(values) - 1, min(len(values), _N_QUANTILES)).astype(int)]
    sizes = np.abs(values[values != 0])
    if len(np.unique(values)) <= FEW_VALUES or sizes.max() < 2 * sizes.min():
        return 0.0
    ranks = np.searchsorted(values, values) + np.searchsorted(values, values, "right")
    # Where there is a zero or a change of sign, small values cannot be told apart by their ratio.
    finest = sizes.min() / 100 if values[0] * np.sign(values[-1]) > 0 else np.quantile(sizes, 0.05)
    knees = np.r_[finest, _KNEES * np.median(sizes), 0]
    curves = symlog(values[:, None] / sizes.max(), knees / sizes.max())
    misfits = 1 - np.corrcoef(ndtri(ranks / (2 * len(values))), curves.T)[0, 1:] ** 2
    # The two plain scales win unless another is better by more than chance.
    misfits[1:-1] += 0.005 + 2 / len(values)
    return float(knees[misfits.argmin()])


def fit_cells(scales: Scales, Z: Floats, n_predictors: int) -> Cells:
    n_rows, n_columns = Z.shape
    deviations = np.maximum(Z.std(axis=0), _LEAST_DEVIATION)
    U = Z / deviations
    covariance = U.T @ U / n_rows
    np.fill_diagonal(covariance, 1 + _RIDGE)
    parts = slices(n_columns, max(2**19 // n_columns, 1))
    weights = np.vstack(
        [_regressions(covariance, np.r_[part], n_rows, n_predictors) for part in parts]
    )
    least = _LEAST_WIDTH * np.sqrt(np.sum(weights @ covariance * weights, axis=1))
    below, above = np.quantile(U @ weights.T, [_TAIL, 1 - _TAIL], axis=0)
    # A little wider, since in a column of a few values many rows lie on the quantile itself.
    widths = 1.001 * np.array([np.maximum(above, least), np.minimum(below, -least)])
    reach = np.quantile(np.abs(Z), _REACH, axis=0)
    return Cells(scales, weights / widths[:, :, None] / deviations, reach)


def _regressions(covariance: Floats, targets: Indices, n_rows: int, n_predictors: int) -> Floats:
    """The weights that give each target's residual, by forward selection.

    A predictor must gain 2 ln(columns) in chi-square (Foster and George's risk inflation).
    """
    each, identity = np.arange(len(targets)), np.eye(len(covariance))
    weights, is_open, shared = identity[targets], identity[targets] == 0, covariance[targets]
    variances = np.tile(covariance.diagonal(), (len(targets), 1))
    # Gram-Schmidt: each chosen predictor less the earlier ones, and its covariances.
    earlier: list[Floats] = []
    for count in range(min(n_predictors, len(covariance) - 1)):
        gains = np.where(is_open, shared**2 / np.maximum(variances, _RIDGE), 0)
        best, left = gains.argmax(axis=1), variances[each, targets]
        pays = gains[each, best] * (n_rows - count - 2) > 2 * np.log(len(covariance)) * left
        if not pays.any():
            break
        new = np.array([identity[best], covariance[best]])
        new -= sum(old * old[1, each, best, None] for old in earlier)
        new *= (pays / np.sqrt(np.maximum(variances[each, best], _RIDGE)))[:, None]
        earlier.append(new)
        weights, shared = [weights, shared] - new * new[1, each, targets, None]
        variances, is_open[each, best] = variances - new[1] ** 2, False
    return weights


def filled(X: Floats, scales: Scales) -> Floats:
    """`X` with each gap given the value of its column that is nearest to what its row suggests.

    It alternates between the covariance and the gaps' conditional means, as in EM.
    """
    if not (gaps := np.isnan(X)).any():
        return X
    X, Z = np.where(gaps, scales.usual, X), scales.apply(X)
    columns, variances = np.flatnonzero(gaps.any(axis=0) & ~gaps.all(axis=0)), np.mean(Z**2, axis=0)
    unexplained, ridge = variances, _RIDGE * variances + _LEAST_DEVIATION**4
    for _ in range(_FILLING_ROUNDS):
        missed = np.diag(gaps.mean(axis=0) * unexplained + ridge)
        precision = np.linalg.inv(Z.T @ Z / len(Z) + missed)
        unexplained = 1 / precision.diagonal()
        for j in columns:
            Z[gaps[:, j], j] -= Z[gaps[:, j]] @ precision[j] * unexplained[j]
    for j in columns:
        values, firsts = np.unique(Z[~gaps[:, j], j], return_index=True)
        nearest = np.searchsorted((values[1:] + values[:-1]) / 2, Z[gaps[:, j], j])
        X[gaps[:, j], j] = X[~gaps[:, j], j][firsts[nearest]]
    return X
