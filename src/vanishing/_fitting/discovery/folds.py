"""How a zero set folds. A polynomial can be small all over a cloud only by folding through it."""

import numpy as np

from vanishing._fitting.discovery.estimate import Fit
from vanishing._fitting.evidence.noise import TINY, median
from vanishing._typing import Floats

_BLURRED_ROWS, _CROSSED_ROWS = 200, 48


def blur(fit: Fit) -> float:
    """The share by which the gradient changes over the width of the noise.

    Near a true zero set the polynomial is almost linear, and this is small. All over a cloud it is
    0.45 or more, whatever the cloud's size and the degree. The median sees the core of a
    heavy-tailed cloud, and the RMS its tails.
    """
    if fit.form.degree == 1:
        return 0.0
    places, terms = fit.inliers[:_BLURRED_ROWS], fit.form.terms
    X, gradient = fit.patch.X[:, places] - fit.origin[:, None], fit.residuals.gradient[:, places]
    signs = np.random.default_rng(0).choice([-1, 1], X.shape)
    # Whole numbers that keep a law exactly are not blurred by their steps.
    variance = fit.variance[places] * min(2 * np.mean(fit.deviations[places] ** 2), 1)

    def measured(spread: Floats, noise: Floats | None = None) -> float:
        slopes = np.sum((gradient * spread) ** 2, axis=0) + TINY
        if noise is None:
            noise = spread * np.sqrt(np.minimum(variance / slopes, 1))
        change = terms.gradient(terms.partials(X + signs * noise), fit.coefficients) - gradient
        shares = np.minimum(np.sum((change * spread) ** 2, axis=0) / slopes, 1)
        return float(np.sqrt(max(median(shares), shares.mean() / 1.5)))

    # The noise may follow the local spreads or be even, and a fold shows either way. The fitted
    # noise is asked too: it can grow in one column until it reaches a second sheet.
    local, even = fit.patch.spread[:, places], fit.table.extent[list(fit.columns), None]
    fitted = np.sqrt(fit.noise.in_columns(fit.patch.X[:, places]))
    return max(min(measured(local), measured(even)), measured(local, fitted) / 2)


def count_sheets(fit: Fit) -> float:
    """How often a line across the zero set meets it within the table's range: a geometric mean."""
    places, table, own = fit.inliers[:_CROSSED_ROWS], fit.table, list(fit.columns)
    if not len(places):
        return 1.0
    extent, (low, high) = table.extent[own, None, None], (each[own] for each in table.bounds)
    normals = fit.residuals.gradient[:, places, None] * extent
    normals /= np.sqrt(np.sum(normals**2, axis=0)) + TINY
    points = fit.feet[:, places, None] + extent * normals * np.linspace(-5, 5, 40)
    # A column of one sign stays so: the negative root of y^2 = x is no rival to the positive one.
    margin = (high - low) / 5
    side = np.sign(table.middle[own]) * table.is_one_signed[own]
    low = np.where(side > 0, np.maximum(low - margin, 0), low - margin)
    high = np.where(side < 0, np.minimum(high + margin, 0), high + margin)
    inside = np.sum((points < low[:, None, None]) | (points > high[:, None, None]), axis=0) == 0
    values = fit.values(points.reshape(len(own), -1)).reshape(inside.shape)
    if fit.levels is not None and table.groups is not None:
        values -= fit.levels[table.groups[fit.patch.rows[places]], None]
    crossings = np.sum(np.diff(values > 0) & inside[:, 1:] & inside[:, :-1], axis=1)
    return float(np.exp(np.log(np.maximum(crossings, 1)).mean()))
