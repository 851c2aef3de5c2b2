"""What tells an equation of the shape from a polynomial that is merely small on the sample.

All lengths are in RMS radii of the points.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vanishing._blocks import slices
from vanishing._fitting.vca.spectrum import Components
from vanishing._model.evaluate import evaluate, gradient
from vanishing._typing import Floats

#: Polynomials that miss the points by more than this are not examined.
_LARGEST_LEVEL = 0.12
#: Nor is noise believed to be more than this share of the median distance from the centre.
_THICKEST = 0.14
#: An RMS gradient this many times the median belongs to the tails of a cloud.
_STEEPEST = 5
_ROWS, _BENT_ROWS, _VALUES, _AT_ONCE = 1000, 300, 4000, 4
_NUDGE = 1e-6
#: The mean square of a standard normal variable without its largest tenth.
_TRIMMED_VARIANCE = 0.623
_NEIGHBOURS = 4
#: The median ratio of two distances is 2.4 under normal noise, 2 under rounding, and 1 for sheets.
_UNLIKE_SIZES = 1.75


@dataclass(frozen=True)
class Evidence:
    """How one polynomial lies to the points."""

    #: The noise that it would take to explain its residuals.
    spread: float
    #: The same, with each row weighted by its squared gradient.
    level: float
    #: The share by which its gradient changes over that distance. See `blur`.
    blur: float
    #: The widest step in the spectrum above it.
    gap: float
    points: Floats
    #: The signed first-order distance of each point, and the gradient there.
    distances: Floats
    gradients: Floats


def examine(components: Components, points: Floats) -> Iterator[Evidence]:
    """The evidence on each inexact component in turn, for as long as they come near the points."""
    first, last = components.n_exact, int(np.sum(components.levels <= _LARGEST_LEVEL))
    overfit = np.sqrt(max(1 - components.n_terms / len(points), 0.1))
    points = points[: int(np.clip(_VALUES // points.shape[1], _BENT_ROWS, _ROWS))]
    core = np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1))
    for part in slices(last - first, _AT_ONCE) if last > first else ():
        chosen = np.arange(first, last)[part]
        circuit = components.polynomials(chosen)
        values, gradients = evaluate(circuit, points), gradient(circuit, points)
        if components.degree > 1:
            nudges = _NUDGE * np.random.default_rng(0).choice([-1, 1], points.shape)
            nudged = gradient(circuit, (points + nudges)[:_BENT_ROWS])
            bends = np.linalg.norm(nudged - gradients[:_BENT_ROWS], axis=2) / _NUDGE
        for column, index in enumerate(chosen):
            slopes = np.maximum(np.linalg.norm(gradients[:, column], axis=1), 1e-300)
            distances = first_order_distances(values[:, column], gradients[:, column])
            # The level weights each row by its squared gradient, so a few rows can set it alone.
            level = components.levels[index] / overfit
            spread = max(level, trimmed_rms(distances) / overfit)
            gap = widest_gap(components.levels[index:])
            # A plane does not bend, so its thickness is compared with the other extents instead.
            blurred = blur(spread, slopes, bends[:, column]) if components.degree > 1 else 1.7 / gap
            on_few_rows = _rms(slopes) > _STEEPEST * np.median(slopes)
            if on_few_rows or spread > _THICKEST * core or _is_edge(distances, spread):
                blurred = np.inf
            yield Evidence(spread, level, blurred, gap, points, distances, gradients[:, column])


def first_order_distances(values: Floats, gradients: Floats) -> Floats:
    """Value over slope, with a floor under the slope: near a singular point it would overstate."""
    slopes = np.maximum(np.linalg.norm(gradients, axis=-1), 1e-300)
    return values / np.maximum(slopes, np.median(slopes, axis=0) / 2)


def blur(spread: float, slopes: Floats, bends: Floats) -> float:
    """``|g| |g''| / |g'|^2``, from the norms of the gradient and the Hessian at each point.

    Near a true zero set g is almost linear, and this is small. A polynomial can only be small all
    over a cloud by folding back and forth, which makes it 0.45 or more, whatever the cloud's size
    and the degree. The median sees the core of a heavy-tailed cloud, and the RMS its tails.
    """
    slopes = slopes[: len(bends)]
    return spread * float(max(np.median(bends / slopes), _rms(bends) / _rms(slopes)))


def widest_gap(levels: Floats) -> float:
    """The largest ratio between neighbours in an ascending spectrum."""
    return float(np.max(levels[1:] / np.maximum(levels[:-1], 1e-100), initial=1.0))


def _is_edge(distances: Floats, spread: float) -> bool:
    """Whether the points trail off to one side, as those of a solid do from its surface."""
    centred = clipped(distances - distances.mean())
    return bool(spread > 0.03 and abs(np.mean(centred**3)) > 0.9 * _rms(centred) ** 3)


def looks_like_noise(evidence: Evidence) -> bool:
    """Whether the distances are unrelated between neighbours on the zero set.

    An approximation misses neighbours alike. One that runs between two sheets misses them by equal
    amounts, to either side. Noise does neither, even where it is rounding, or varies in size.
    """
    distances = clipped(evidence.distances)
    slopes = np.linalg.norm(evidence.gradients, axis=1, keepdims=True)
    normals = evidence.gradients / np.maximum(slopes, 1e-300)
    feet = evidence.points - distances[:, None] * normals
    if np.ptp(normals, axis=0).max() > 1e-6:
        feet = feet[:, np.mean(normals**2, axis=0) > 0.05 / normals.shape[1]]
    apart = np.sum(feet**2, axis=1) - 2 * feet @ feet.T
    np.fill_diagonal(apart, np.inf)
    neighbours = np.argpartition(apart, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
    # Across a singular point the gradient turns round, and the sign of the distance with it.
    sides = np.einsum("ij,ikj->ik", normals, normals[neighbours])
    alike = np.mean(distances[:, None] * distances[neighbours] * sides) / np.mean(distances**2)
    chance = 0.05 + 2 / np.sqrt(len(feet))
    if alike >= chance:
        return False
    logs = np.log(np.maximum(np.abs(evidence.distances), 1e-300))
    if np.median(np.abs(logs[:, None] - logs[neighbours])) > np.log(_UNLIKE_SIZES):
        return True
    # Rounded shares miss their total by a few whole steps, so many sizes tie. They form a bell.
    sizes = np.abs(distances) - np.abs(distances).mean()
    sized_alike = np.mean(sizes[:, None] * sizes[neighbours]) / np.mean(sizes**2)
    return bool(kurtosis(distances) > 1.9 and sized_alike < 2 * chance)


def are_parallel(first: Evidence, second: Evidence) -> bool:
    """Whether the second's gradients lie along the first's, at nearly all points."""
    slopes = np.linalg.norm(first.gradients, axis=1, keepdims=True)
    along = np.sum(second.gradients * first.gradients / np.maximum(slopes, 1e-300), axis=1)
    return bool(np.sum(along**2) > 0.9 * np.sum(second.gradients**2))


def singles_out_a_row(components: Components, n_vanishing: int, points: Floats) -> bool:
    """Whether a polynomial that does not vanish is zero at all points but one.

    Generators are then free to pass through that point. A column that is mostly zero does this: its
    product with anything that interpolates the few other rows vanishes.
    """
    residuals = components.residuals
    lower = evaluate(residuals.circuit, points)[:, : residuals.n_lower - 1]
    rest = np.arange(n_vanishing, len(components.levels))
    values = evaluate(components.polynomials(rest), points)
    orthonormal = np.linalg.qr(np.column_stack([np.ones(len(points)), lower, values]))[0]
    return bool(np.sum(orthonormal**2, axis=1).max() > 1 - 1e-7)


def column_noise(examined: list[Evidence]) -> Floats:
    """The relative noise in each column, from how the distances vary with the normal."""
    squares = np.concatenate([clipped(each.distances) ** 2 for each in examined])
    shares = np.vstack([each.gradients**2 for each in examined])
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    ridge = 1e-3 * len(shares) * np.eye(shares.shape[1])
    excess = np.linalg.solve(shares.T @ shares + ridge, shares.T @ (squares / squares.mean() - 1))
    return np.sqrt(np.maximum(1 + excess, 0.1))


def trimmed_rms(values: Floats) -> float:
    """The standard deviation of centred normal noise, from all but the largest tenth."""
    kept = np.sort(np.abs(values))[: len(values) - len(values) // 10]
    return _rms(kept) / _TRIMMED_VARIANCE**0.5


def clipped(values: Floats) -> Floats:
    """`values`, with none farther from zero than normal noise of their size would go."""
    limit = 3.5 * (trimmed_rms(values) or 1.0)
    return np.clip(values, -limit, limit)


def kurtosis(values: Floats) -> float:
    """About zero: 3 for normal noise, 1.8 for uniform, and 1 for two spikes."""
    return float(np.mean((values / max(_rms(values), 1e-300)) ** 4))


def unevenness(distances: Floats) -> float:
    """RMS over mean size: 1.25 for normal noise, and more if its size varies from row to row."""
    sizes = np.abs(clipped(distances))
    return _rms(sizes) / max(float(sizes.mean()), 1e-300)


def _rms(values: Floats) -> float:
    return float(np.linalg.norm(values) / np.sqrt(len(values)))
