"""Turn a dense fit into a sparse model: within a budget, or at the knee of error against cost."""

from math import ceil, sqrt

from vanishing._fitting.classifier.dense import DenseFit, Options, begun_search
from vanishing._fitting.classifier.lessons import Focus, Lessons
from vanishing._fitting.classifier.network import Network
from vanishing._fitting.classifier.routing import most_pieces
from vanishing._fitting.classifier.search import Trial
from vanishing._fitting.classifier.shapes import Sizes
from vanishing._fitting.classifier.student import Student
from vanishing._fitting.training.budget import Budget

#: A teacher may cost this many times its student's budget, within a limit that bounds the time.
_TEACHER_RATIO, _MAX_TEACHER_OPS = 20, 45_000
#: Its settings are chosen on smaller models.
_SEARCH_RATIO, _MAX_SEARCH_OPS = 8, 12_000
#: A student that starts from its teacher has less to unlearn than one that starts afresh.
_FRESH_RATE, _WARM_RATE = 0.025, 0.012
#: It also stays nearer to the teacher away from the lessons, which its regret does not show.
_WARM_FAVOUR = 0.85
_TRIAL_EFFORT, _HALVING_EFFORT = 0.07, 0.15
#: A student loses more on new rows than on lessons, which lie between the rows that it has seen.
#: On small or wide tables its regret there is 2 to 10 times as large, and about half of it is loss.
_LOSS_PER_REGRET = 3
#: A microcontroller spends as long on finishing a sum as on six weights, so it is quicker with
#: fewer and longer sums: a first stage of degree 1, no layer of directions, and no wide start.
_SHALLOW_FAVOUR = 0.9
_ALL = Focus()


def teacher_for(options: Options, budget: Budget, dense: Trial) -> DenseFit | None:
    """A model of many times `budget`. None if it would know little more than the `dense` one."""
    ops = budget.sparse_ops
    if 2 * ops > _MAX_TEACHER_OPS:
        return None
    search = begun_search(options, Budget(max(min(_SEARCH_RATIO * ops, _MAX_SEARCH_OPS), 2 * ops)))
    if dense.suffices(search.first):
        return None
    return DenseFit.found_by(search).widened(Budget(min(_TEACHER_RATIO * ops, _MAX_TEACHER_OPS)))


def distilled(teacher: DenseFit, budget: Budget, seed: int, focus: Focus = _ALL) -> Student:
    """Train in full the candidate that does best in a short trial.

    The teacher itself is the best start if most of what it knows fits into the budget. Otherwise it
    has too many units, and pruning leaves each of them too few weights.
    """
    ops = budget.sparse_ops
    candidates = []

    def fresh(degree: int) -> Student:
        start = _fresh(teacher, degree, ops, is_lean=budget.is_quick)
        return _enrolled(teacher, start, _FRESH_RATE, seed, focus)

    if not teacher.best.shape.uses_monomials:
        warm = _enrolled(teacher, teacher.network, _WARM_RATE, seed, focus)
        candidates.append((warm, 1.0 if budget.is_quick else _WARM_FAVOUR))
    candidates.append((fresh(2), 1.0))
    if (n_pieces := most_pieces(budget, teacher.embedding.problem.ops_per_column)) > 1:
        candidates.append((fresh(1).routed(n_pieces, budget), 1.0))
    elif focus.held_out is not None and budget.is_quick:
        candidates.append((fresh(1), _SHALLOW_FAVOUR))
    regrets = [factor * each.trained(budget, _TRIAL_EFFORT).regret() for each, factor in candidates]
    return candidates[regrets.index(min(regrets))][0].trained(budget).calibrated()


def at_knee(teacher: DenseFit, seed: int) -> Student | None:
    """Prune the teacher by halves while that loses next to nothing. None if one halving does."""
    best, student = None, _enrolled(teacher, teacher.network, _WARM_RATE, seed, _ALL)
    ops = teacher.n_ops
    while ops := ops // 2:
        student = student.trained(Budget(ops), _HALVING_EFFORT)
        if _LOSS_PER_REGRET * student.regret() > teacher.best.knee:
            break
        best = student
    return best


def _fresh(teacher: DenseFit, degree: int, ops: float, is_lean: bool) -> Network:
    """A briefly trained network, which would cost several times `ops` if it stayed dense."""
    breadth = 1.5 if not is_lean else 1.7 if degree == 1 else 1.3
    problem, width = teacher.embedding.problem, ceil(breadth * sqrt(ops))
    n_columns = min(problem.n_columns, max(width, int(ops / 8)))
    n_directions = min(problem.n_directions, n_columns, ceil(0.9 * sqrt(ops)))
    if (degree == 1 or is_lean) and n_directions == n_columns:
        n_directions = 0
    shape = Sizes(n_columns, n_directions, degree, width * (degree > 1), width)
    examples = teacher.embedding.seen_through(n_columns)
    return teacher.learner.fit(examples, shape, teacher.best.setting, trial=True)


def _enrolled(teacher: DenseFit, start: Network, rate: float, seed: int, focus: Focus) -> Student:
    lessons = Lessons(teacher.embedding, teacher.network, start.shape.n_columns, seed, focus)
    return Student.starting_as(start, lessons, rate)
