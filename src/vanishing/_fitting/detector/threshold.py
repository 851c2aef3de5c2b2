"""The strangeness above which a row is an outlier, and warnings where it will not hold."""

from collections.abc import Sequence

import numpy as np

from vanishing._blocks import Rows
from vanishing._errors import warn
from vanishing._fitting.detector.cells import filled
from vanishing._fitting.detector.circuits import Plan, measures
from vanishing._fitting.detector.screening import is_wild
from vanishing._model.cells import Scales
from vanishing._model.evaluate import evaluate
from vanishing._typing import Array, Floats

#: With no contamination given, this share of new ordinary rows is flagged.
USUAL_SHARE = 0.01
#: It may rise to this, so that `predict` flags a training row, as scikit-learn expects.
_MOST_USUAL_SHARE = 0.03
#: The largest so many scores tell how the tail goes on beyond them.
_TAIL = 5
_FEWEST_ROWS, _MOST_ROWS = 180, 3000
#: The rows drift if a threshold that flags the first share of earlier rows flags the second later.
_NOMINAL, _ALARMING = 0.05, 0.25


def threshold(
    strangeness: Floats,
    repeats: Array,
    is_faulty: Array,
    share: float | None,
    worst_seen: float,
    is_ordinary: Array,
) -> float:
    """What `share` of new rows will exceed, or by default those that stand clear and a few more.

    Plainly faulty rows are flagged even if they are more. They would otherwise hide all faults.
    A rare kind of ordinary row may stand clear too, and is not flagged for that.
    `worst_seen` is the most strangeness of a training row under the fit that has seen it.
    """
    is_faulty = is_faulty & ~is_faulty.all()
    tame = strangeness[~is_faulty], repeats[~is_faulty]
    if share is None:
        lower, upper = np.quantile(np.sqrt(strangeness), [0.25, 0.75])
        clear = float(upper + 3 * (upper - lower) + 1) ** 2  # Just beyond Tukey's outer fence.
        clear = max(clear, exceeded_by(USUAL_SHARE, strangeness[is_ordinary], repeats[is_ordinary]))
        limit, lowered = min(clear, exceeded_by(USUAL_SHARE, *tame)), 0.99 * worst_seen
        return min(limit, lowered) if lowered > exceeded_by(_MOST_USUAL_SHARE, *tame) else limit
    share_faulty = repeats[is_faulty].sum() / repeats.sum()
    return exceeded_by(max(share - share_faulty, min(share, USUAL_SHARE) / 2), *tame)


def warn_of_outliers(
    strangeness: Floats, repeats: Array, is_ordinary: Array, limit: float, share: float
) -> None:
    """Tell where outliers among the training rows are too many for `share` to be kept well."""
    flagged = np.average(strangeness > limit, weights=repeats)
    if flagged > 2 * share + USUAL_SHARE:
        warn(
            f"{flagged:.1%} of the training rows will be flagged, although contamination is "
            f"{share:g}: they hold fill values or extreme ones, or break a rule or a law."
        )
    # Strangeness is a square, so this is twice as far out as the ordinary rows alone would set it.
    elif limit > 4 * (exceeded_by(share, strangeness[is_ordinary], repeats[is_ordinary]) + 1):
        warn(
            f"{np.average(~is_ordinary, weights=repeats):.1%} of the training rows look like "
            f"outliers. With contamination {share:g} the threshold lies among them, so smaller "
            "faults will pass. Raise contamination, leave it out, or drop those rows."
        )


def exceeded_by(share: float, values: Floats, repeats: Array) -> float:
    """A value that this share of new values exceed, on average over samples like these.

    Of n values, the k-th largest is exceeded by k / (n + 1), whatever their distribution. Beyond
    the largest the tail is taken to be exponential.
    """
    order = np.argsort(-values)
    values, repeats = values[order], repeats[order]
    rank = share * (repeats.sum() + 1)
    if rank < 1:
        tail = values[: _TAIL + 1]
        return float(values[0] - np.log(rank) * np.sum(tail - tail[-1]) / _TAIL)
    last = np.cumsum(repeats)
    ranks = np.column_stack([last - repeats + 1, last]).ravel()
    return float(np.interp(rank, ranks, np.repeat(values, 2)))


def warn_of_drift(
    rows: Rows, n_rows: int, scales: Scales, spare_ranges: Floats, names: Sequence[str]
) -> None:
    """New rows must be like the old. Fit on half of the first two thirds, and score the last."""
    step = -(-n_rows // _MOST_ROWS)
    X = rows.reduce(lambda block: block.X[::step].copy(), lambda *parts: np.concatenate(parts))
    X = filled(X[~is_wild(X)], scales)
    X = X[np.sort(np.unique(X, axis=0, return_index=True)[1])]  # A copy would score too well.
    if len(X) < _FEWEST_ROWS:
        return
    earlier, later = np.split(X, [2 * len(X) // 3])
    known = earlier[::2]
    _, (circuit, _) = measures(known, Plan.within(np.inf, len(known), scales), spare_ranges)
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
