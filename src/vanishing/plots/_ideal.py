"""Pictures of a fitted `VCA`, `AVI` or `OAVI`."""

import textwrap
from typing import Any

import numpy as np

from vanishing._blocks import dense
from vanishing._equations.listing import checker
from vanishing._equations.text import summary
from vanishing._errors import InputError, import_extra
from vanishing._estimators.base import IdealEstimator
from vanishing._estimators.validation import map_rows
from vanishing._model.evaluate import evaluate
from vanishing._model.ideal import Ideal
from vanishing._model.laws import Laws
from vanishing._text import printable
from vanishing._typing import Floats
from vanishing.plots._style import FITTED, OUTLIERS, POINTS, pyplot

_GRID, _SLICES, _SEEDS = 300, 17, 4000
_TITLE_LINES, _TITLE_LETTERS = 4, 50


def zero_set(estimator: IdealEstimator, X: Any, ax: Any = None) -> Any:
    """Draw points of 2 or 3 columns, and the set on which the estimator's equations hold.

    Parameters
    ----------
    estimator : fitted VCA, AVI or OAVI
    X : array-like of shape (n_rows, 2) or (n_rows, 3)
        Rows that are outliers are marked.
    ax : matplotlib Axes, optional
        Where to draw. For 3 columns it must have ``projection="3d"``.

    Returns
    -------
    ax : matplotlib Axes

    Examples
    --------
    >>> import numpy as np
    >>> from vanishing import VCA, plots
    >>> x = np.linspace(-1, 1, 50)
    >>> X = np.column_stack([x, x**2])
    >>> plots.zero_set(VCA().fit(X), X).get_title()
    'x2 = x1^2'
    """
    ideal = estimator._fitted
    if (n_columns := ideal.circuit.n_columns) not in (2, 3):
        raise InputError(
            f"A zero set can be drawn in 2 or 3 columns, and this model has {n_columns}. "
            "Use plots.spectrum, or fit fewer columns."
        )
    points = np.asarray(map_rows(estimator, X, dense), dtype=np.float64)
    if ax is None:
        ax = pyplot().figure().add_subplot(projection="3d" if n_columns == 3 else None)
    draw_zero_set(ax, ideal, estimator._names, points)
    return ax


def spectrum(estimator: IdealEstimator, ax: Any = None) -> Any:
    """Draw how near each degree's polynomials come to vanishing, and where the cut was made.

    Parameters
    ----------
    estimator : fitted VCA, AVI or OAVI
    ax : matplotlib Axes, optional

    Returns
    -------
    ax : matplotlib Axes

    Examples
    --------
    >>> from vanishing import VCA, plots
    >>> plots.spectrum(VCA(tol=0).fit([[0, 0], [1, 1], [2, 4]])).get_xlabel()
    'degree'
    """
    spectra = estimator._fitted.spectra
    ax = pyplot().figure().add_subplot() if ax is None else ax
    highest = max((each.levels.max(initial=0) for each in spectra), default=0) or 1.0
    labels = {"generator": "generator", "other": "does not vanish", "cut": "cut"}
    for degree, each in enumerate(spectra, 1):
        levels, cut = np.maximum(each.levels, 1e-17 * highest), each.n_vanishing
        places = degree + np.linspace(-0.35, 0.35, len(levels) + 2)[1:-1]
        for kind, part, colour in [
            ("generator", np.s_[:cut], FITTED),
            ("other", np.s_[cut:], POINTS),
        ]:
            if len(levels[part]):
                ax.scatter(places[part], levels[part], 18, colour, label=labels.pop(kind, None))
        if 0 < cut < len(levels) and levels[cut - 1] <= levels[cut]:
            between = np.sqrt(levels[cut - 1]) * np.sqrt(levels[cut])
            ax.hlines(
                between, degree - 0.45, degree + 0.45, "0.3", "--", label=labels.pop("cut", None)
            )
    ax.set(
        xlabel="degree", xticks=range(1, len(spectra) + 1), xlim=(0.4, max(len(spectra), 1) + 0.6)
    )
    paper = getattr(estimator, "normalization", None) == "paper"
    ax.set(ylabel="singular value" if paper else "RMS distance from the zero set", yscale="log")
    if len(labels) < 3:
        ax.legend()
    return ax


def draw_zero_set(ax: Any, ideal: Ideal | Laws, names: list[str], points: Floats) -> None:
    points = points[~np.isnan(points).any(axis=1)]
    if not len(points):
        raise InputError("Every row has a gap, so there is no point to draw. Choose fewer columns.")
    strange = checker(ideal).is_outlier(points)
    style: dict[str, Any] = {"s": 6, "alpha": 0.6}
    if points.shape[1] == 3:  # The points go in front of the mesh, which would hide them.
        style = {"s": 9, "alpha": 0.8, "depthshade": False, "zorder": 3}
        ax.computed_zorder = False
        ax.locator_params(nbins=4)
    ax.scatter(*points[~strange].T, color=POINTS, linewidths=0, **style)
    if strange.any():
        ax.scatter(*points[strange].T, s=22, color=OUTLIERS, marker="x", label="outlier")
        ax.legend()
    if not strange.all():
        # A fill value would leave the shape a dot, so far outliers are out of the picture.
        low, high = points[~strange].min(axis=0), points[~strange].max(axis=0)
        points = points[
            (np.abs(points - (low + high) / 2) <= 3 * (high - low)).all(axis=1) | ~strange
        ]
    reach = np.ptp(points, axis=0)
    reach = np.where(reach > 0, reach, reach.max() or 1.0)
    low, high = points.min(axis=0) - reach / 12, points.max(axis=0) + reach / 12
    if len(ideal.degrees) == 1:
        _draw_contours(ax, ideal, low, high)
    elif len(ideal.degrees):
        seeds = np.random.default_rng(0).uniform(low, high, (_SEEDS, len(low)))
        zeros = checker(ideal).project(seeds)
        scatter = ideal.scatter if isinstance(ideal, Ideal) else None
        isolated = scatter is not None and scatter.codimension == len(low)
        ax.scatter(
            *zeros[((low <= zeros) & (zeros <= high)).all(axis=1)].T,
            s=30 if isolated else 2,
            color=FITTED,
        )
    for axis, name, *limits in zip("xyz", names, low, high, strict=False):
        getattr(ax, f"set_{axis}lim")(limits)
        getattr(ax, f"set_{axis}label")(printable(name), parse_math=False)
    if (ideal.column_units == 1).all() and reach.max() < 5 * reach.min():
        ax.set_aspect("equal")
    equations = map(printable, summary(ideal, names))
    lines = [part for line in equations for part in textwrap.wrap(line, _TITLE_LETTERS)]
    title = lines[:_TITLE_LINES] + ["..."] * (len(lines) > _TITLE_LINES)
    ax.set_title("\n".join(title), fontsize=10, parse_math=False)


def _draw_contours(ax: Any, ideal: Ideal | Laws, low: Floats, high: Floats) -> None:
    """One generator's curve, or the curves in which its surface meets planes across each axis."""
    contourpy = import_extra("contourpy", "plot")
    solid = len(low) == 3
    u, v = np.meshgrid(*[np.linspace(0, 1, _GRID // 3 if solid else _GRID)] * 2)

    def placed(plane: Floats, axis: int, height: float) -> Floats:
        return low + (high - low) * (np.insert(plane, axis, height, axis=1) if solid else plane)

    for axis, step in np.ndindex((3, _SLICES) if solid else (1, 1)):
        height = (step + 0.5) / _SLICES
        values = evaluate(ideal.circuit, placed(np.column_stack([u.flat, v.flat]), axis, height))
        for line in contourpy.contour_generator(u, v, values.reshape(u.shape)).lines(0):
            ax.plot(*placed(line, axis, height).T, color=FITTED, linewidth=0.3 if solid else 1.5)
