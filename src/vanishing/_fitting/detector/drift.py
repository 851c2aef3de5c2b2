"""Warn of rows that drift. The threshold holds only for new rows that are like the old ones."""

from collections.abc import Sequence

import numpy as np

from vanishing._blocks import Rows
from vanishing._errors import warn
from vanishing._fitting.detector.cells import filled
from vanishing._fitting.detector.circuits import Measures, Plan
from vanishing._fitting.detector.screening import is_wild
from vanishing._model.cells import Scales
from vanishing._model.evaluate import evaluate
from vanishing._typing import Floats

_FEWEST_ROWS, _MOST_ROWS = 180, 3000
#: The rows drift if a threshold that flags the first share of earlier rows flags the second later.
_NOMINAL, _ALARMING = 0.05, 0.25


def warn_of_drift(
    rows: Rows, n_rows: int, scales: Scales, spare_ranges: Floats, names: Sequence[str]
) -> None:
    """Fit on every other row of the first two thirds, and score the last third."""
    step = -(-n_rows // _MOST_ROWS)
    X = rows.reduce(lambda block: block.X[::step].copy(), lambda *parts: np.concatenate(parts))
    X = filled(X[~is_wild(X)], scales)
    X = X[np.sort(np.unique(X, axis=0, return_index=True)[1])]  # A copy would score too well.
    if len(X) < _FEWEST_ROWS:
        return
    earlier, later = np.split(X, [2 * len(X) // 3])
    known = earlier[::2]
    plan = Plan.within(np.inf, len(known), scales)
    circuit = Measures.fitted(known, plan, spare_ranges).circuits[0]
    limit = np.quantile(evaluate(circuit, earlier[1::2])[:, 0], 1 - _NOMINAL)
    if (share := np.mean(evaluate(circuit, later)[:, 0] > limit)) > _ALARMING:
        shifts = np.abs(scales.apply(later).mean(axis=0) - scales.apply(earlier).mean(axis=0))
        warn(
            f"The rows drift, most of all in {names[int(shifts.argmax())]!r}: a detector fitted on "
            f"the first two thirds to flag {_NOMINAL:.0%} flags {share:.0%} of the last third. "
            "Expect more alarms than contamination says. Leave out columns that count up, and "
            "train on rows that cover every state. If new rows will be like a random pick of "
            "these, shuffle them."
        )
