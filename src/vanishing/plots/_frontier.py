"""The cost of a classifier's or a regressor's accuracy."""

from typing import Any

from vanishing._errors import InputError, import_extra
from vanishing._estimators.budgeted import BudgetedEstimator
from vanishing._model.classifier import Classifier
from vanishing.plots._style import FITTED, POINTS, pyplot


def frontier(estimator: BudgetedEstimator[Any], ax: Any = None) -> Any:
    """Draw the held-out error of each size in `frontier_`, the chosen model, and a linear one.

    Parameters
    ----------
    estimator : fitted VCAClassifier or VCARegressor
    ax : matplotlib Axes, optional

    Returns
    -------
    ax : matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from vanishing import VCAClassifier, plots
    >>> plots.frontier(VCAClassifier().fit(*load_iris(return_X_y=True))).get_ylabel()
    'held-out error, %'
    """
    if not isinstance(estimator, BudgetedEstimator):
        raise InputError("plots.frontier takes a fitted VCAClassifier or VCARegressor.")
    model = estimator._fitted
    if (found := model.frontier) is None:
        raise InputError(
            "This model has no frontier: it had no rows to hold out, or an older version saved it."
        )
    ax = pyplot().figure(layout="constrained").add_subplot() if ax is None else ax
    ops, _, errors = found.table.T
    ax.plot(ops, 100 * errors, "o-", color=POINTS, label="sizes tried")
    for name, cost, error, marker, area, colour in [
        ("chosen", model.n_ops, found.error, "*", 260, FITTED),
        ("linear", found.linear_ops, found.linear_error, "s", 36, "0.4"),
    ]:
        label = f"{name}: {100 * error:.3g}% in {cost:,} operations"
        ax.scatter(cost, 100 * error, area, colour, marker=marker, label=label, zorder=3)
    ax.axhline(100 * found.linear_error, color="0.4", linestyle=":", linewidth=1)
    ax.set(xscale="log", xlabel="operations per row", ylabel="held-out error, %")
    if not isinstance(model, Classifier):
        ax.set_ylabel("held-out RMS error, % of the target's spread")
    if isinstance(model, Classifier) or not 0 < 10 * errors.min() < errors.max():
        ax.set_ylim(0, 1.08 * ax.get_ylim()[1])
    else:
        ax.set_yscale("log")
    ticker = import_extra("matplotlib.ticker", "plot")
    for axis in (each for each in (ax.xaxis, ax.yaxis) if each.get_scale() == "log"):
        low, high = axis.get_view_interval()
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
        axis.set_major_formatter("{x:,.7g}")
        axis.set_minor_formatter("")
    ax.legend()
    return ax
