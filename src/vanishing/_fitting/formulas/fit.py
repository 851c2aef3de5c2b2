"""From rows to the formula of their last column."""

from functools import partial

import numpy as np

from vanishing._blocks import Rows
from vanishing._errors import InputError, warn
from vanishing._fitting.evidence.drawing import draw_with_head
from vanishing._fitting.evidence.score import SHARE
from vanishing._fitting.evidence.table import Table
from vanishing._fitting.formulas.data import search_data
from vanishing._fitting.formulas.far import with_far_rows
from vanishing._fitting.formulas.finish import finished
from vanishing._fitting.formulas.search import search
from vanishing._model.formula import Formula, Function
from vanishing._model.law import Verdict
from vanishing._model.regression import Estimate, Regression
from vanishing._model.threads import borrowed_blas_threads
from vanishing._typing import Floats


def regression(rows: Rows, target: str) -> Regression:
    """The formula of the last column, which has no gaps and is called `target`."""
    drawn, head, _ = draw_with_head(rows, grouped=False)
    is_weighted = drawn.repeats.dtype.kind == "f"  # Then copies cannot be told from weights.
    copies = np.ones(len(drawn.X), np.intp) if is_weighted else drawn.repeats
    if copies.sum() < 2 and not is_weighted:
        raise InputError("A formula cannot be fitted to 1 sample. Give more rows.")
    varies = np.fmax.reduce(drawn.X) > np.fmin.reduce(drawn.X)
    if not varies[-1]:
        return _constant(rows.n_columns - 1, target, drawn.X[0, -1])
    sources = np.flatnonzero(varies)
    # The matrices are small, and threads would only wait for each other.
    # A hopeless formula may overflow on its way to being turned down.
    with borrowed_blas_threads(), np.errstate(all="ignore"):
        X = drawn.X[:, sources]
        table = partial(Table.of, X, head[:, sources], rows.dtype, SHARE)
        fits = search(search_data(table(), drawn.repeats / drawn.repeats.mean()))
        fits = with_far_rows(fits, X, table)
        model = finished(fits, X, copies, sources, rows.n_columns - 1, target)
    _warn_if_untested(model.best, drawn.X)
    return model


def _warn_if_untested(best: Estimate, X: Floats) -> None:
    """Replicates measure the noise. Only more settings than constants can test a form."""
    own = X[:, best.columns]
    n_settings = len(np.unique(own[~np.isnan(own).any(axis=1)], axis=0))
    if len(best.columns) and n_settings <= best.formula.n_constants:
        warn(
            f"The formula's inputs have only {n_settings} distinct settings, and any formula with "
            "as many constants would fit as well. Do not trust it between or beyond them: measure "
            "at more settings."
        )


def _constant(n_columns: int, target: str, value: float) -> Regression:
    is_free = np.array([[True, False]])
    formula = Formula((Function.SUM,), np.zeros(1, np.intp), np.array([[value, 0]]), is_free)
    estimate = Estimate(np.zeros(0, np.intp), formula, np.zeros((1, 1)), 0.0)
    return Regression(n_columns, target, (estimate,), 0, Verdict.EXACT, 1.0, 0.0, 0.0, 0.0)
