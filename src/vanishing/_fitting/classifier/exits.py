"""Two students in a row: a small one for all rows, and a large one for those that it is unsure of.

A student is surer of the rows that it has learnt from than of new ones, so the first is taught
without some rows. Half of those set its margin, and the others measure the mean cost. The teacher
and the second student learn from all rows.
"""

from dataclasses import replace

import numpy as np

from vanishing._fitting.classifier.distil import Teacher
from vanishing._fitting.classifier.lessons import Focus
from vanishing._fitting.classifier.student import Student
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.examples import Examples
from vanishing._model import fixed_point
from vanishing._model.classifier import Classifier
from vanishing._model.evaluate import evaluate
from vanishing._model.tree import LEAD_OPS, MAX_MARGIN, Tree, leads, run
from vanishing._typing import Array, Floats

#: The stages are sized for this share of the rows to go on, and for this share of the mean cost.
_UNSURE, _LATER_COST = 0.22, 0.5
#: The second stage has not learnt the easy rows, so they exit even if the budget has room.
_MOST_UNSURE = 0.28
#: A second stage is worth having if it can take this many times the mean cost.
_LEAST_GROWTH = 1.25
#: A smaller first stage could not tell the classes apart.
_LEAST_OPS_PER_CLASS = 10
_FIRST_BYTES = 1 / 3
#: It answers only rows that are plainly of one class, so its lessons stay near the training rows.
_FIRST_REACH = 0.2
_PERIOD, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 5, 100, 6000
#: The share that goes on is set this many standard errors below what the budget allows.
_STANDARD_ERRORS = 2
#: Twice the operations about halve a student's mistakes, so one student of the whole budget does
#: better if the first stage lets more than this share of its own mistakes exit.
_MOST_ESCAPES = 0.3
_EXAM_ROWS = 8000


def stages(teacher: Teacher, budget: Budget) -> tuple[Student, Student] | None:
    """None if exits would not pay, if the rows are too few, or if the budgets leave no room."""
    examples, mean = teacher.search.embedding.examples, budget.ops
    held_out = _is_held_out(examples)
    if budget.peak_ops is None or np.count_nonzero(held_out) < _FEWEST_HELD_OUT:
        return None
    # Each stage lists its own columns.
    each = replace(budget, is_quick=budget.is_int8, entry_bytes=budget.entry_bytes + 2)
    paid = _UNSURE + _STANDARD_ERRORS * _standard_error(
        _UNSURE, examples.row_weights[held_out][::2]
    )
    if _LEAST_GROWTH * paid > _LATER_COST:
        return None
    room = (replace(each, ops=budget.peak_ops).sparse_ops - mean) / (1 - paid)
    teacher_ops = teacher.shape.n_ops(teacher.search.problem)
    later_ops = int(min(_LATER_COST * mean / paid, room, teacher_ops / 2))
    first_ops = int(mean - paid * later_ops)
    if later_ops < _LEAST_GROWTH * mean or first_ops < _LEAST_OPS_PER_CLASS * examples.n_classes:
        return None
    small = replace(
        each, ops=first_ops - LEAD_OPS * examples.n_classes, bytes=_FIRST_BYTES * budget.bytes
    )
    first = teacher.distilled(small, Focus(held_out=held_out, reach=_FIRST_REACH))
    margin = float(np.quantile(leads(first.scores(first.lessons.inputs).T), _UNSURE))
    inputs, taught = first.lessons.draw(_EXAM_ROWS)
    scores = first.scores(inputs)
    found, is_wrong = leads(scores.T), scores.argmax(axis=0) != taught.argmax(axis=0)
    if np.sum(is_wrong & (found > np.quantile(found, _UNSURE))) > _MOST_ESCAPES * is_wrong.sum():
        return None

    def is_unsure(mixing: Array) -> Array:
        return leads(first.scores(mixing @ first.lessons.inputs).T) <= margin

    large = replace(each, ops=later_ops, bytes=budget.bytes - first.costs()[1], may_route=False)
    return first, teacher.distilled(large, Focus(is_wanted=is_unsure))


def with_margin(model: Classifier, raw: Examples, mean_ops: float) -> Classifier | None:
    """`model`, sending on as many rows as `mean_ops` allows.

    None if its first stage alone is too dear.
    """
    tree, held_out = model.circuit, _is_held_out(raw)
    assert isinstance(tree, Tree)
    later_ops = int(tree.stage_ops[1])
    least_ops = model.n_ops - later_ops
    if least_ops > mean_ops:
        return None
    evaluator = evaluate if model.quantizer is None else fixed_point.evaluate
    found = run(
        replace(tree, margins=(0.0,)), model.circuit_inputs(raw.Z[held_out]), leads, evaluator
    )
    weights = raw.row_weights[held_out]
    measures = raw[held_out].turns(2) == 1
    most = min((mean_ops - least_ops) / max(later_ops, 1), 1)
    error = _standard_error(most, weights[~measures])
    share = min(most - _STANDARD_ERRORS * error, _MOST_UNSURE)
    while True:
        margin = _margin(found[~measures], weights[~measures], share)
        margin = float(np.float32(margin) if model.quantizer is None else np.ceil(margin))
        measured = np.average(found[measures] < margin, weights=weights[measures])
        if measured <= most:
            tree = replace(tree, margins=(margin,))
            return replace(model, circuit=tree, mean_ops=float(least_ops + measured * later_ops))
        share -= max(error / 2, 1 / len(weights))


def _is_held_out(examples: Examples) -> Array:
    return examples.turns(max(_PERIOD, len(examples) // _MOST_HELD_OUT)) == 0


def _standard_error(share: float, weights: Floats) -> float:
    return float(np.sqrt(share * (1 - share)) * np.linalg.norm(weights) / weights.sum())


def _margin(found: Floats, weights: Floats, share: float) -> float:
    """At most `share` of the leads are below it. It lies between two, so rounding moves neither."""
    values, places = np.unique(np.append(found, 0.0), return_inverse=True)
    below = np.cumsum(np.bincount(places[:-1], weights, len(values))) / weights.sum()
    count = min(int(np.sum(below <= share)), len(values) - 1)
    return min((values[count - 1] + values[count]) / 2, MAX_MARGIN) if count else 0.0
