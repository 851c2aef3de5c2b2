"""The picture of a fitted formula."""

import textwrap
import warnings
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from vanishing._equations import formulas
from vanishing._errors import FitWarning, InputError, import_extra
from vanishing._estimators.law_regressor import LawRegressor
from vanishing._estimators.validation import row_weights
from vanishing._model.fitted_formula import BAND, GroupedRegression, Regression
from vanishing._model.law import LIMIT
from vanishing._text import printable
from vanishing._typing import Array, Floats
from vanishing.plots._style import FITTED, OUTLIERS, POINTS, pyplot

FIGURE = {"figsize": (10.5, 5.6), "layout": "constrained"}
_WILD = {"s": 14, "c": OUTLIERS, "marker": "x", "linewidths": 0.7, "clip_on": False, "zorder": 0.5}
#: Values that span this ratio are drawn on a logarithmic axis.
_DECADES = 100
#: More groups than this get no legend, since their colours repeat.
_N_COLOURS = 20


class _Series(NamedTuple):
    """The rows of one group, along the horizontal axis, and the formula's bands along a grid."""

    x: Floats
    y: Floats
    values: Floats
    is_wild: Array
    grid: Floats
    bands: Floats


def formula(
    estimator: LawRegressor,
    X: Any,
    y: Any,
    figure: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
) -> Any:
    """Draw a formula through the rows with its 95% bands, the residuals, and the candidates.

    A formula of one column is drawn against that column, and any other against its own value.

    Parameters
    ----------
    estimator : fitted LawRegressor
    X : array-like of shape (n_rows, n_columns)
    y : array-like of shape (n_rows,)
    figure : matplotlib Figure, optional
        An empty one to draw in.
    sample_weight : array-like of shape (n_rows,), optional
        As given to `fit`. Each row is then judged by its own error bar.
    groups : array-like of shape (n_rows,), optional
        As given to `fit`. Each group gets its own colour and curve.

    Returns
    -------
    figure : matplotlib Figure

    Examples
    --------
    >>> import numpy as np
    >>> from vanishing import LawRegressor, plots
    >>> X = np.linspace(1, 5, 50)[:, None]
    >>> plots.formula(LawRegressor().fit(X, 3 / X[:, 0]), X, 3 / X[:, 0]).get_suptitle()
    'y = 3/x1  (exact)'
    """
    if not isinstance(estimator, LawRegressor):
        raise InputError("plots.formula draws a LawRegressor. For a VCA, use plots.zero_set.")
    model, y = estimator._fitted, np.asarray(y, np.float64).ravel()
    points = estimator._rows(X, groups)
    if len(y) != len(points):
        raise InputError(f"X has {len(points)} rows and y has {len(y)}. Give one y for each row.")
    weights = row_weights(1 if sample_weight is None else sample_weight, len(y))
    figure = pyplot().figure(**FIGURE) if figure is None else figure
    draw(figure, model, estimator._names, points, y, weights)
    return figure


def draw(
    figure: Any, model: Regression, names: list[str], X: Floats, y: Floats, weights: Floats
) -> None:
    """With groups, the last column of `X` holds them."""
    parts = {"formula": (model, np.ones(len(y), bool))}
    if isinstance(model, GroupedRegression):
        groups, X = X[:, -1], X[:, :-1]
        parts = {label: (model.parts[k], groups == k) for k, label in enumerate(model.by_label)}
    # A constant is drawn against the first column, to show what it leaves out.
    column, *others = model.best.columns.tolist() or [int(np.argmin(np.isnan(X).sum(axis=0)))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # A row outside the domain is just not drawn.
        series = {
            label: _series(part, None if others else column, X[rows], y[rows], weights[rows])
            for label, (part, own) in parts.items()
            if (rows := own & np.isfinite(part.values(X) + y + X[:, column]) & (weights > 0)).any()
        }
    if not series:
        raise InputError("The formula has a value at none of these rows, so none can be drawn.")
    n_panels = 1 + (len(model.candidates) > 1)
    axes = figure.subplot_mosaic(
        [["fit", "lengths"][:n_panels], ["residuals", "lengths"][:n_panels]],
        width_ratios=[5, 2][:n_panels],
        height_ratios=[2, 1],
    )
    _draw_fit(axes["fit"], axes["residuals"], series, model)
    target = printable(model.target)
    axes["fit"].set_ylabel(target, parse_math=False)
    label = f"{target} by the formula" if others else printable(names[column])
    axes["residuals"].set_xlabel(label, parse_math=False)
    if n_panels > 1:
        _draw_candidates(axes["lengths"], model)
    lines = [formulas.equation(model, names, model.verdict.replace("_", " "))]
    lines += [] if len(parts) > 1 else [",   ".join(formulas.constant_lines(model))]
    title = "\n".join(textwrap.fill(printable(line), 120) for line in lines if line)
    figure.suptitle(title, fontsize=10, parse_math=False)


def _series(
    model: Regression, column: int | None, X: Floats, y: Floats, weights: Floats
) -> _Series:
    """Along a column, or else along the formula's own value."""
    values, errors, _ = (bands := model.bands(X)).T
    deviations = np.hypot(errors, model.noise(values) / np.sqrt(weights / weights.mean()))
    is_wild = np.abs(y - values) > LIMIT * deviations
    if column is None:
        return _Series(values, y, values, is_wild, np.sort(values), bands[np.argsort(values)])
    x = X[:, column]
    grid = (np.geomspace if _spans_decades(x) else np.linspace)(x.min(), x.max(), 800)
    rows = np.full((len(grid), X.shape[1]), np.nan)  # A rival in other columns has no value here.
    rows[:, column] = grid
    return _Series(x, y, values, is_wild, grid, model.bands(rows))


def _draw_fit(ax: Any, below: Any, series: dict[str, _Series], model: Regression) -> None:
    x, y, values, is_wild, *_ = map(np.concatenate, zip(*series.values(), strict=True))
    is_relative = model.relative > 0 and _spans_decades(values)
    is_grouped = isinstance(model, GroupedRegression)
    is_log = _spans_decades(values) and y[~is_wild].min(initial=1) > 0

    def missed(by: Floats, of: Floats) -> Floats:
        return 100 * by / of if is_relative else by

    below.sharex(ax)
    is_curve = len(model.best.columns) < 2
    ax.set(yscale="log" if is_log else "linear")
    ax.set(xscale="log" if _spans_decades(x) and (is_curve or is_log) else "linear")
    palette = import_extra("matplotlib", "plot").colormaps["tab20"].colors
    colours = cycle([*palette[::2], *palette[1::2]] if is_grouped else [FITTED])
    curves = dict(zip(series, colours, strict=False))
    dots = np.repeat([*curves.values()], [len(each.x) for each in series.values()], axis=0)
    for panel, heights in [(ax, y), (below, missed(y - values, values))]:
        style = {"s": 14 if len(y) < 200 else 5, "c": dots[~is_wild] if is_grouped else POINTS}
        panel.scatter(x[~is_wild], heights[~is_wild], alpha=0.7, linewidths=0, **style)
        panel.margins(y=0.1 if panel is ax else 0.25)
        panel.set_ylim(limits := panel.get_ylim())  # Wild rows and bands must not set the limits.
        for label, (*_, grid, bands) in series.items():
            centre, widths = bands[:, 0], BAND * bands[:, [2, 1]].T
            if panel is below:
                centre, widths = 0 * centre, missed(widths, centre)
            colour = "grey" if is_grouped and panel is below else curves[label]
            name = printable(label).replace("$", r"\$")
            panel.plot(grid, centre, color=colour, linewidth=1.2, label=name)
            fill = partial(panel.fill_between, grid, color=colour, linewidth=0, zorder=0)
            lows, highs = centre - widths, centre + widths
            if not is_grouped:
                fill(lows[0], highs[0], alpha=0.18, label="95% band of the rows")
                fill(lows[1], highs[1], alpha=0.5, label="95% band of the formula")
            elif panel is ax:
                fill(lows[1], highs[1], alpha=min(0.5 / len(series), 0.2))
        if is_wild.any():
            name = f"{is_wild.sum():,} of {len(y):,} rows break it"
            panel.scatter(x[is_wild], np.clip(heights[is_wild], *limits), label=name, **_WILD)
    if len(series) <= _N_COLOURS:
        ax.legend(fontsize=9, ncols=1 + len(series) // 7)
    ax.tick_params(labelbottom=False)
    below.set_ylabel("residual" + ", %" * is_relative)


def _draw_candidates(ax: Any, model: Regression) -> None:
    lengths = [each.formula.length for each in model.candidates]
    errors = np.array([each.held_out_error for each in model.candidates])
    errors = np.maximum(errors, 1e-16 * errors.max() or 1e-16)
    ax.plot(lengths, errors, "o-", color=POINTS, markersize=4, linewidth=1)
    ax.scatter(lengths[model.choice], errors[model.choice], 90, FITTED, label="chosen")
    ax.set(xlabel="length", ylabel="held-out error", yscale="log")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.legend(fontsize=9)


def _spans_decades(values: Floats) -> bool:
    low, high = np.quantile(values, [0.05, 0.95])
    return bool(values.min() > 0 and high > _DECADES * low)
