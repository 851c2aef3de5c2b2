"""Join a row's distance and its worst cell into one strangeness, by how rare each is."""

from typing import NamedTuple

import numpy as np

from vanishing._fitting.detector.cells import fit_scales
from vanishing._fitting.detector.circuits import Plan, measures
from vanishing._fitting.detector.threshold import USUAL_SHARE
from vanishing._model.cells import Cells
from vanishing._model.circuit import Circuit
from vanishing._model.evaluate import evaluate
from vanishing._model.steps import Linear, Minimum
from vanishing._progress import track
from vanishing._typing import Array, Floats

#: A fold holds out a fifth of the rows, or less where a few rows more would change the fit.
_FEWEST_FOLDS, _MOST_FOLDS, _FOLDED_VALUES = 5, 20, 40_000
#: A cell counts for nothing until it is nearly rare, and then rises three times as fast as the
#: distance. Below that, the distance ranks rows better.
_STEEPNESS = np.array([1.0, 3.0])
#: A row is common if it has so many times the usual number of copies.
_COMMON = 3
#: A circuit is calibrated on the rows of its own kind alone, if there are so many.
_ENOUGH_ROWS = 50
#: Floors under each circuit's rare distance and cell, for rows that hardly vary.
_LEAST_RARE = np.array([[1.0, 1.0], [0.05, 1.0]])


class Calibrated(NamedTuple):
    #: They give the strangeness of complete rows, and of those with gaps.
    circuits: list[Circuit]
    cells: Cells
    #: The strangeness that each measure gives one ordinary row in a hundred.
    level: float
    #: Each row's strangeness under this fit, and under one without it.
    seen: Floats
    unseen: Floats


def calibrated(X: Floats, whole: Floats, repeats: Array, ops: float, ranges: Floats) -> Calibrated:
    """`whole` is `X` with its gaps filled. Rows that are not ordinary have 0 `repeats`."""
    ordinary, kinds = np.flatnonzero(repeats), np.isnan(X).any(axis=1).astype(int)
    # A common row weighs more, and new rows will repeat it, so it is never held out.
    copies = repeats / np.median(repeats[ordinary])
    copies *= (is_common := copies >= _COMMON)
    copies *= len(ordinary) / max(copies.sum(), len(ordinary))
    common = np.repeat(np.arange(len(X)), np.ceil(copies).astype(int))
    single = ordinary[~is_common[ordinary]]
    plan = Plan.within(ops, len(ordinary), fit_scales(whole[np.r_[single, common]], ranges))

    def values(rows: Array, cells: Cells, circuits: list[Circuit]) -> Floats:
        """The outputs of both circuits, of shape (2, n_rows, n_outputs)."""
        return np.array([*map(evaluate, circuits, (whole[rows], cells.scales.with_flags(X[rows])))])

    cells, circuits = measures(whole[np.r_[single, common]], plan, ranges)
    unseen = (seen := values(np.arange(len(X)), cells, circuits)).copy()
    n_folds = int(np.clip(_FOLDED_VALUES // X.size, _FEWEST_FOLDS, _MOST_FOLDS))
    n_folds = min(n_folds, len(single)) if len(ordinary) > 1 else 0
    for fold in track(range(n_folds), "Setting the threshold", n_folds):
        others, own = np.r_[np.delete(single, np.s_[fold::n_folds]), common], single[fold::n_folds]
        unseen[:, own] = values(own, *measures(whole[others], plan, ranges))

    rare = [_rare(unseen[kind, ordinary], kinds[ordinary] == kind) for kind in (0, 1)]
    rare = np.maximum(rare, _LEAST_RARE[:, : seen.shape[2]])
    level, steepness = float(rare[0, 0]), _STEEPNESS[: seen.shape[2]]
    slopes, offsets = level * steepness / rare, level * (1 - steepness)

    def strangeness(found: Floats) -> Floats:
        joined = np.max(slopes[kinds] * found[kinds, np.arange(len(X))] + offsets, axis=1)
        return np.nan_to_num(joined, nan=np.finfo(np.float64).max)

    circuits = [_largest(*each, offsets) for each in zip(circuits, slopes, strict=True)]
    return Calibrated(circuits, cells, level, strangeness(seen), strangeness(unseen))


def _rare(values: Floats, is_own: Array) -> Floats:
    """What one row in a hundred exceeds, of those that the circuit is for."""
    if is_own.sum() >= _ENOUGH_ROWS:
        return np.quantile(values[is_own], 1 - USUAL_SHARE, axis=0)
    of_all = np.quantile(values, 1 - USUAL_SHARE, axis=0)
    return of_all if is_own.all() else np.maximum(of_all, values[is_own].max(axis=0, initial=0))


def _largest(circuit: Circuit, slopes: Floats, offsets: Floats) -> Circuit:
    """Outputs the largest of ``slopes * outputs + offsets``."""
    if len(slopes) == 1:
        return circuit.then(Linear(circuit.outputs, slopes[None], offsets)).pruned()
    circuit = circuit.then(Linear(circuit.outputs, -np.diag(slopes), -offsets, sparse=True))
    circuit = circuit.then(Minimum(circuit.outputs))
    return circuit.then(Linear(circuit.outputs, -np.ones((1, 1)), np.zeros(1))).pruned()
