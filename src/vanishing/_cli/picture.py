"""The picture that ``vanishing discover --plot`` saves."""

import textwrap
from typing import Any

import numpy as np

from vanishing import plots
from vanishing._equations.equation import Equation
from vanishing._equations.listing import are_short, checker, equations
from vanishing._equations.text import as_text, stated
from vanishing._errors import import_extra
from vanishing._estimators.base import IdealEstimator
from vanishing._model.polynomial import Polynomial
from vanishing._text import printable
from vanishing._typing import Array, Floats
from vanishing.plots._ideal import draw_zero_set
from vanishing.plots._style import FITTED, OUTLIERS, POINTS

_MAX_LAWS, _LETTERS = 12, 52
#: An equation with more terms is drawn as its largest term against the others.
_FEW_TERMS = 10
#: Values that span this ratio are drawn on logarithmic axes.
_DECADES = 100


def overview(estimator: IdealEstimator, X: Floats) -> Any:
    """Two panels for each law, under the zero set if it can be drawn. It opens no window."""
    model, names = estimator._fitted, estimator._names
    found = equations(model) if are_short(model) else []
    shown = found[:_MAX_LAWS]
    has_zero_set = X.shape[1] in (2, 3) and np.isfinite(X.sum(axis=1)).any()
    n_pairs = len(shown) + (has_zero_set or not shown)
    across = 1 if n_pairs <= 3 else 2
    down = -(-n_pairs // across)
    figure = import_extra("matplotlib.figure", "plot").Figure(
        (10 * across, 4.3 * down), layout="constrained"
    )
    figure.get_layout_engine().set(h_pad=0.1, w_pad=0.1)
    panels = iter(figure.subfigures(down, across, squeeze=False).flat)
    if has_zero_set:
        panel = next(panels)
        ax = panel.add_subplot(1, 2, 1, projection="3d" if X.shape[1] == 3 else None)
        draw_zero_set(ax, model, names, X)
        plots.spectrum(estimator, panel.add_subplot(1, 2, 2))
    elif not shown:
        plots.spectrum(estimator, next(panels).add_subplot())
    if shown:
        for equation, broken in zip(shown, checker(model).broken(X).T, strict=False):
            _draw_law(next(panels), equation, names, X, broken)
    if len(found) > len(shown):
        figure.suptitle(f"The first {len(shown)} of {len(found)} laws")
    return figure


def _draw_law(panel: Any, equation: Equation, names: list[str], X: Floats, broken: Array) -> None:
    """One side of the equation against the other, and what lies between them."""
    with np.errstate(all="ignore"):
        X = np.hstack([X, np.log(X[:, ::-1])])
        values = {m: float(c) * X[:, list(m)].prod(axis=1) for m, c in equation.terms.items()}
        drawn = np.isfinite(np.sum([*values.values()], axis=0))
    values, broken = {m: each[drawn] for m, each in values.items()}, broken[drawn]
    left, right = _sides(equation.terms, {m: each[~broken] for m, each in values.items()})
    y = np.sum([values[m] for m in left], axis=0)
    x = -np.sum([0 * y, *(values[m] for m in right)], axis=0)
    is_logarithmic = _spans_decades(x[~broken]) and _spans_decades(y[~broken])
    with np.errstate(all="ignore"):
        misses = 100 * (y / x - 1) if is_logarithmic else y - x

    sides, residuals = panel.subplots(1, 2)
    for ax, heights in [(sides, y), (residuals, misses)]:
        ax.scatter(x[~broken], heights[~broken], 6, POINTS, alpha=0.6, linewidths=0)
        ax.set(xscale="log" if is_logarithmic else "linear")
        if ax is sides:
            ax.set(yscale=ax.get_xscale())
        # The rows that keep the law set the limits, which one fill value would otherwise do.
        ax.margins(y=0.05 if ax is sides else 0.4)
        limits = {"xlim": ax.get_xlim(), "ylim": ax.get_ylim()}
        if broken.any():
            label = f"{broken.sum():,} of {len(broken):,} rows break it"
            at = np.clip(x[broken], *limits["xlim"]), np.clip(heights[broken], *limits["ylim"])
            style = {"marker": "x", "linewidths": 0.7, "label": label, "clip_on": False}
            ax.scatter(*at, 14, OUTLIERS, **style)
        ax.set(**limits)
        ax.set_xlabel(_label({m: -c for m, c in right.items()}, names), parse_math=False)
    sides.plot(*[sides.get_xlim()] * 2, color=FITTED, linewidth=1, zorder=0)
    sides.set_ylabel(_label(left, names), parse_math=False)
    residuals.axhline(0, color=FITTED, linewidth=1, zorder=0)
    residuals.set_ylabel("difference between the sides" + ", %" * is_logarithmic)
    if broken.any():
        sides.legend(loc="upper left")
    title = textwrap.shorten(printable(stated(equation, names)), 200, placeholder=" ...")
    title += f"  ({equation.verdict.replace('_', ' ')})"
    panel.suptitle(textwrap.fill(title, 2 * _LETTERS), fontsize=10, parse_math=False)


def _sides(terms: Polynomial, values: dict[Any, Floats]) -> tuple[Polynomial, Polynomial]:
    """The positive terms and the negative ones, unless that leaves a side which does not vary."""
    left = {m: c for m, c in terms.items() if c > 0}
    if len(terms) > _FEW_TERMS or not (any(left) and any(terms.keys() - left.keys())):
        largest = max(
            filter(None, terms), key=lambda m: np.ptp(np.append(values[m], values[m][:1]))
        )
        left = {largest: terms[largest]}
    return left, {m: c for m, c in terms.items() if m not in left}


def _spans_decades(values: Floats) -> bool:
    if not len(values):
        return False
    low, high = np.quantile(values, [0.01, 0.99])
    return bool(low > 0 and high > _DECADES * low)


def _label(terms: Polynomial, names: list[str]) -> str:
    lines = textwrap.wrap(printable(as_text(Equation(terms), names)), _LETTERS)
    return "\n".join(lines[:2]) + " ..." * (len(lines) > 2)
