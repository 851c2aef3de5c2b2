"""From rows to the formula of their last column."""

import numpy as np

from vanishing._blocks import Rows
from vanishing._errors import InputError
from vanishing._fitting.discovery.drawing import draw_with_head
from vanishing._fitting.discovery.fit import SHARE
from vanishing._fitting.discovery.table import Table
from vanishing._fitting.formulas.data import search_data
from vanishing._fitting.formulas.finish import finished
from vanishing._fitting.formulas.search import search
from vanishing._model.formula import Formula, Function
from vanishing._model.law import Verdict
from vanishing._model.regression import Estimate, Regression
from vanishing._model.threads import borrowed_blas_threads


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
        table = Table.of(drawn.X[:, sources], head[:, sources], rows.dtype, SHARE)
        fits = search(search_data(table, drawn.repeats / drawn.repeats.mean()))
        return finished(fits, drawn.X[:, sources], copies, sources, rows.n_columns - 1, target)


def _constant(n_columns: int, target: str, value: float) -> Regression:
    is_free = np.array([[True, False]])
    formula = Formula((Function.SUM,), np.zeros(1, np.intp), np.array([[value, 0]]), is_free)
    estimate = Estimate(np.zeros(0, np.intp), formula, np.zeros((1, 1)), 0.0)
    return Regression(n_columns, target, (estimate,), 0, Verdict.EXACT, 1.0, 0.0, 0.0, 0.0)
