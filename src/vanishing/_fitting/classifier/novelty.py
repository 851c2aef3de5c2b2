"""Teach a fitted classifier to tell a row of none of its classes.

Each class gets one more linear function of the polynomials' absolute values and the scores. It is
a logistic regression of strays against the class's own rows. Strays are rows that are made up from
the training rows, with usual values in unusual combinations, and that the model gives that class.
"""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from vanishing._errors import InputError, warn
from vanishing._fitting.classifier.logistic import fit_ridge
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.quantize import rounded_head
from vanishing._model import fixed_point
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.evaluate import evaluate
from vanishing._model.steps import Absolute, Linear
from vanishing._typing import Array, Floats

#: The share of a budget that is set aside.
BUDGET_SHARE = 0.25
#: The threshold is set on a fifth of the rows, or on enough for so many to be above it.
_HELD_SHARE, _ENOUGH_ABOVE = 0.2, 50
_MAX_ROWS, _MAX_VALUES = 12_000, 2**23
#: A small table gives each of its rows several strays, to have this many of each kind.
_FEWEST_STRAYS = 2000
#: A stray takes this share of its columns from another row, or is moved by so many times the
#: difference of two rows.
_SWAPPED, _MOVED = 0.4, (0.3, 2.0)
_RIDGE = 0.02
#: A few groups show less spread than new ones will, and are too few to tell by how much. So the
#: threshold's distance from the median grows by this share over their number.
_WIDENING = 1.5
#: Many rows may have the very value of the threshold, and rounding must not take them above it.
_ROUNDING = 1e-3
#: More weights than this gain a class little.
_MOST_WEIGHTS = 64


def held_apart(raw: Examples, share: float) -> tuple[Examples, Examples]:
    """The rows to train on, and those that set the threshold.

    Each copy of a row is held out by itself. Where rows repeat, new rows will repeat them too, and
    holding out all the copies would take whole categories from the fit.
    """
    if raw.groups is not None:  # One group would not show how much groups differ.
        period = int(np.clip((raw.groups.max() + 1) // 2, 2, 1 / _HELD_SHARE))
        is_held = raw.turns(period) == period - 1
        return raw[~is_held], replace(raw, weights=raw.row_weights)[is_held]
    copies = raw.copies
    total, spare = int(copies.sum()), np.cumsum(copies - (raw.rank_in_class == 0))
    count = int(min(_HELD_SHARE * total, _ENOUGH_ABOVE / share, spare[-1]))
    if not count:
        raise InputError(
            f"unknown needs rows to hold out, and {total} rows leave none. "
            "Give more rows, or leave it out."
        )
    if share * (count + 1) < 1:
        warn(
            f"unknown={share:g} is finer than {count} held-out rows can resolve. About "
            f"{1 / (count + 1):.2g} of ordinary rows will be unknown. Give more rows."
        )
    # The rows are in a random order already, but the copies of one are side by side.
    rng = np.random.default_rng(0)
    picks = np.arange(count) if total == len(raw) else rng.choice(spare[-1], count, replace=False)
    held = np.searchsorted(spare, picks, side="right")
    left, of_copy = copies - np.bincount(held, minlength=len(raw)), raw.weights / copies
    # The share is one of rows, whatever weight their classes have in training.
    plain = raw.row_weights / copies
    return replace(raw, weights=of_copy * left)[left > 0], replace(raw, weights=plain)[held]


def with_novelty(
    model: Classifier, raw: Examples, held_out: Examples, share: float, budget: Budget, seed: int
) -> Classifier:
    """`model`, calling about `share` of rows like `held_out` unknown, and within `budget`."""
    circuit, n_classes = model.circuit, len(model.classes)
    assert isinstance(circuit, Circuit)
    sizes = [np.r_[place] for step, place in circuit.placed_steps() if isinstance(step, Absolute)]
    inputs = np.concatenate([*sizes, circuit.outputs])
    raw = raw.at_most(min(_MAX_ROWS, _MAX_VALUES // max(len(inputs), circuit.n_columns)))
    own = model.circuit_inputs(raw.Z)
    strays = _strays(own, np.random.default_rng(seed))
    reader = circuit.with_outputs(inputs)
    if model.quantizer is None:
        values = evaluate(reader, np.vstack([own, strays])).astype(np.float64)
    else:
        values = fixed_point.evaluate(reader, np.vstack([own, np.trunc(strays)]))
    is_stray = np.arange(len(values)) >= len(own)
    classes = np.append(raw.y, values[is_stray, -n_classes:].argmax(axis=1))
    spread = values[~is_stray].std(axis=0)
    spread = np.where(spread > 1e-6 * np.abs(values[~is_stray]).max(axis=0), spread, np.inf)
    problems = [(values[classes == k] / spread, is_stray[classes == k]) for k in range(n_classes)]
    ranks = [np.argsort(-np.abs(_logistic(*each)[:-1]), kind="stable") for each in problems]

    def with_weights(count: int) -> Classifier:
        found = np.zeros((n_classes, len(inputs) + 1))
        for row, (features, targets), order in zip(found, problems, ranks, strict=True):
            row[[*order[:count], -1]] = _logistic(features[:, order[:count]], targets)
        step = Linear(inputs, found[:, :-1] / spread, found[:, -1], sparse=True)
        if model.quantizer is not None:
            return replace(model, novelty=rounded_head(step, values[~is_stray].T))
        weights, bias = step.weights.astype(circuit.dtype), step.bias.astype(circuit.dtype)
        return replace(model, novelty=replace(step, weights=weights, bias=bias))

    def is_too_dear(count: int) -> bool:
        trial = with_weights(count)
        return trial.n_ops > budget.ops or trial.n_bytes > budget.bytes

    counts = range(1, min(_MOST_WEIGHTS, len(inputs)) + 1)
    count = bisect_left(counts, True, key=is_too_dear) if budget.is_set else counts[-1]
    if not count:
        raise InputError(
            f"The budget leaves no room for unknown among {n_classes} classes. "
            "Raise max_ops or max_bytes, or leave unknown out."
        )
    judged = with_weights(count)
    threshold = _threshold(judged.novelties(held_out.Z), held_out, share)
    # New rows are at least as strange as the fitted ones, which show ties that few rows can miss.
    fitted = judged.novelties(raw.Z)
    least = np.quantile(fitted, 1 - share, weights=raw.row_weights, method="inverted_cdf")
    threshold = max(threshold, float(least))
    if model.quantizer is None:
        threshold += _ROUNDING * (1 + abs(threshold))
    return replace(judged, threshold=threshold)


def _threshold(novelties: Floats, held_out: Examples, share: float) -> float:
    """The one that flags `share` of new rows."""
    # As in split conformal prediction, the new row counts as one more among the held-out ones.
    levels = 0.5, min((1 - share) * (1 + 1 / len(held_out)), 1)
    median, high = np.quantile(novelties, levels, weights=held_out.weights, method="inverted_cdf")
    if held_out.groups is None:
        return float(high)
    return float(high + (high - median) * _WIDENING / len(np.unique(held_out.groups)))


def _strays(rows: Floats, rng: np.random.Generator) -> Floats:
    count = max(len(rows), _FEWEST_STRAYS)
    first, second, third = rows[rng.integers(len(rows), size=(3, count))]
    swapped = np.where(rng.random(first.shape) < _SWAPPED, second, first)
    return np.vstack([swapped, first + (second - third) * rng.uniform(*_MOVED, (count, 1))])


def _logistic(features: Floats, is_stray: Array) -> Floats:
    """The weights and then the bias of the log odds of a stray, with both kinds weighed alike."""
    shares = 0.5 / np.where(is_stray, is_stray.sum(), (~is_stray).sum())
    center = features[~is_stray].mean(axis=0)
    own, stray = fit_ridge(features - center, np.array([~is_stray, is_stray]), shares, _RIDGE)
    odds = stray - own
    return np.append(odds[:-1], odds[-1] - center @ odds[:-1])
