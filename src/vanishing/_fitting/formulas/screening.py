"""What each of thousands of changes would save, to first order, with all constants refitted.

This is `discovery.regression.gains` for a library that is used many times with different factors.
Those go into the few vectors of the fit, so that a library is only ever read, in single precision.
"""

import numpy as np

from vanishing._fitting.evidence.noise import TINY
from vanishing._typing import Floats

#: In single precision, less than this share of a squared length is rounding.
_RESOLVED = 3e-6


class Library:
    """Functions at the rows, each scaled to a size of about 1, in float32."""

    def __init__(self, values: Floats) -> None:
        self.values, self.squares = values, np.maximum(np.abs(values), 1e-9) ** 2


class Screen:
    """The residuals of a fit, and the directions in which its constants can move."""

    def __init__(self, design: Floats, residuals: Floats, roots: Floats) -> None:
        design = np.nan_to_num(design)
        squares, axes = np.linalg.eigh(design @ design.T)
        basis = (axes / np.sqrt(np.abs(squares) + TINY)).T[squares > 1e-12] @ design
        residuals = residuals - basis @ residuals @ basis
        self.roots, self.size = roots, float(np.linalg.norm(residuals)) + TINY
        self._vectors = np.vstack([residuals / self.size, basis])

    def gains(self, library: Library, factor: Floats) -> tuple[Floats, Floats]:
        """The nats that adding ``c * factor * function`` would save, and c, for each function."""
        vectors, weights, scale = self._weighted(factor)
        products, squares = library.values @ vectors.T, library.squares @ weights
        shared, along = products[:, 0].astype(float), products[:, 1:]
        own = np.maximum(squares - np.einsum("ij,ij->i", along, along), _RESOLVED * squares) + 1e-30
        return self._nats(shared**2 / own), shared / own * (self.size / scale)

    def smooth_gains(self, cosines: Floats, factor: Floats) -> Floats:
        """The same for series in cos(k t). `cosines` has twice their terms, for each of many t."""
        vectors, weights, _ = self._weighted(factor)
        n_terms, n_series, n_rows = len(cosines) // 2, *cosines.shape[1:]
        products = cosines[:n_terms].reshape(-1, n_rows) @ vectors.T
        products = products.reshape(n_terms, n_series, -1).swapaxes(0, 1).astype(float)
        # A product of two cosines is the mean of two others, so one sum for each gives the Gram.
        sums = (cosines.reshape(-1, n_rows) @ weights).reshape(-1, n_series)
        sums, k = np.vstack([np.full(n_series, weights.sum()), sums]).T, np.arange(1, n_terms + 1)
        grams = (sums[:, k + k[:, None]] + sums[:, np.abs(k - k[:, None])]) / 2
        shared, along = products[..., :1], products[..., 1:]
        grams = grams - along @ along.mT + 10 * _RESOLVED * weights.sum() * np.eye(n_terms)
        return self._nats((shared.mT @ np.linalg.solve(grams, shared))[:, 0, 0])

    def _weighted(self, factor: Floats) -> tuple[Floats, Floats, float]:
        weighted = np.nan_to_num(factor * self.roots, posinf=0, neginf=0)
        weighted /= (scale := float(np.abs(weighted).max()) + TINY)
        weighted[np.abs(weighted) < 1e-9] = 1e-9  # Subnormal numbers are slow.
        return (
            (self._vectors * weighted).astype(np.float32),
            (weighted**2).astype(np.float32),
            scale,
        )

    def _nats(self, shares: Floats) -> Floats:
        return -len(self.roots) / 2 * np.log1p(-np.clip(np.nan_to_num(shares), 0, 1 - 1e-6))
