"""The picture of a fitted formula, for `plots.formula` and the command line."""

import textwrap
import warnings
from typing import Any

import numpy as np

from vanishing._equations.formulas import equation
from vanishing._errors import FitWarning, InputError
from vanishing._model.law import LIMIT
from vanishing._model.regression import Regression
from vanishing._text import printable
from vanishing._typing import Floats

FIGURE = {"figsize": (10.5, 5.6), "layout": "constrained"}
_POINTS, _CURVE = "#4c72b0", "#dd8452"
_WILD = {"s": 14, "c": "#c44e52", "marker": "x", "linewidths": 0.7, "clip_on": False, "zorder": 0.5}
#: The half-width of a 95% band, in standard deviations.
_BAND = 1.96
#: Values that span this ratio are drawn on a logarithmic axis.
_DECADES = 100


def draw(
    figure: Any, model: Regression, names: list[str], X: Floats, y: Floats, weights: Floats
) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # A row outside the domain is just not drawn.
        drawn = np.isfinite(model.values(X) + y) & (weights > 0)
        if not drawn.any():
            raise InputError("The formula has a value at none of these rows, so none can be drawn.")
        axes = figure.subplot_mosaic(
            [["fit", "lengths"], ["residuals", "lengths"]],
            width_ratios=[5, 2],
            height_ratios=[2, 1],
        )
        weights = weights[drawn] / weights[weights > 0].mean()
        _draw_fit(axes["fit"], axes["residuals"], model, names, X[drawn], y[drawn], weights)
    _draw_candidates(axes["lengths"], model)
    title = f"{printable(equation(model, names))}  ({model.verdict.replace('_', ' ')})"
    figure.suptitle(textwrap.fill(title, 120), fontsize=10, parse_math=False)


def _draw_fit(
    ax: Any, below: Any, model: Regression, names: list[str], X: Floats, y: Floats, weights: Floats
) -> None:
    values, errors, _ = (bands := model.bands(X)).T
    deviations = np.hypot(errors, model.noise(values) / np.sqrt(weights))
    is_wild, target = np.abs(y - values) > LIMIT * deviations, printable(model.target)
    if is_curve := len(model.best.columns) == 1:
        x, label = X[:, model.best.columns[0]], printable(names[model.best.columns[0]])
        along = (np.geomspace if _spans_decades(x) else np.linspace)(x.min(), x.max(), 800)
        bands = model.bands(np.repeat(along[:, None], X.shape[1], axis=1))
    elif len(model.best.columns):
        x, label = values, f"{target} by the formula"
        along, bands = np.sort(x), bands[np.argsort(x)]
    else:
        along = x = np.arange(1.0, len(y) + 1)
        label = "row"
    middle, error, deviation = bands.T
    is_relative = model.relative > 0 and _spans_decades(values)

    def missed(by: Floats, of: Floats) -> Floats:
        return 100 * by / of if is_relative else by

    below.sharex(ax)
    ax.set(yscale="log" if _spans_decades(values) and y[~is_wild].min(initial=1) > 0 else "linear")
    ax.set(
        xscale="log" if _spans_decades(x) and (is_curve or ax.get_yscale() == "log") else "linear"
    )
    for panel, heights, centre, widths in [
        (ax, y, middle, np.array([deviation, error])),
        (below, missed(y - values, values), 0 * middle, missed(bands[:, [2, 1]].T, middle)),
    ]:
        size = 14 if len(y) < 200 else 5
        panel.scatter(x[~is_wild], heights[~is_wild], size, _POINTS, alpha=0.7, linewidths=0)
        panel.margins(y=0.05 if panel is ax else 0.25)
        panel.set_ylim(limits := panel.get_ylim())  # Wild rows and bands must not set the limits.
        panel.plot(along, centre, color=_CURVE, linewidth=1.2, label="formula")
        for width, alpha, name in zip(widths, (0.18, 0.5), ("rows", "formula"), strict=True):
            low, high = centre - _BAND * width, centre + _BAND * width
            style = {"color": _CURVE, "alpha": alpha, "linewidth": 0, "zorder": 0}
            panel.fill_between(along, low, high, label=f"95% band of the {name}", **style)
        if is_wild.any():
            name = f"{is_wild.sum():,} of {len(y):,} rows break it"
            panel.scatter(x[is_wild], np.clip(heights[is_wild], *limits), label=name, **_WILD)
    ax.legend(fontsize=9)
    ax.tick_params(labelbottom=False)
    ax.set_ylabel(target, parse_math=False)
    below.set_xlabel(label, parse_math=False)
    below.set_ylabel("residual" + ", %" * is_relative)


def _draw_candidates(ax: Any, model: Regression) -> None:
    lengths = [each.formula.length for each in model.candidates]
    errors = np.array([each.held_out_error for each in model.candidates])
    errors = np.maximum(errors, 1e-16 * errors.max() or 1e-16)
    ax.plot(lengths, errors, "o-", color=_POINTS, markersize=4, linewidth=1)
    ax.scatter(lengths[model.choice], errors[model.choice], 90, _CURVE, label="chosen")
    ax.set(xlabel="length", ylabel="held-out error", yscale="log")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.legend(fontsize=9)


def _spans_decades(values: Floats) -> bool:
    low, high = np.quantile(values, [0.05, 0.95])
    return bool(values.min() > 0 and high > _DECADES * low)
