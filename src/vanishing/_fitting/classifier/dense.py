"""Fit a dense network: search for its settings, then train once more on all the rows."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TypeAlias

from vanishing._errors import InputError
from vanishing._fitting.classifier.learners import Learner
from vanishing._fitting.classifier.network import Network
from vanishing._fitting.classifier.search import Trial, Tuner
from vanishing._fitting.classifier.shapes import SMALLEST, widest_within
from vanishing._fitting.training.budget import Budget
from vanishing._fitting.training.embedding import Embedding, Extent
from vanishing._fitting.training.examples import Examples
from vanishing._model.circuit import Circuit
from vanishing._progress import track

#: The ways to scale the columns that are worth a trial, each with its learner.
Options: TypeAlias = list[tuple[Embedding, Learner]]


class NoRoomError(InputError):
    """The smallest model does not fit the budget."""

    #: The least that would do, for each argument that is too small.
    least: dict[str, int]


@dataclass(frozen=True)
class DenseFit:
    """The best settings within a budget. The network is trained when it is first asked for."""

    embedding: Embedding
    learner: Learner
    best: Trial

    @classmethod
    def found_by(cls, search: Tuner) -> "DenseFit":
        *_, best = track(search.stages(), "Choosing settings")
        return cls(search.embedding, search.learner, best)

    def widened(self, budget: Budget) -> "DenseFit":
        """The same settings with as many polynomials as a larger `budget` allows."""
        shape = widest_within(budget, self.embedding.problem, self.learner.shape, self.best.setting)
        return replace(self, best=replace(self.best, shape=shape or self.best.shape))

    @property
    def n_ops(self) -> int:
        return self.best.shape.n_ops(self.embedding.problem)

    @cached_property
    def network(self) -> Network:
        """Its scores are calibrated, but lack the examples' `prior_shift`."""
        best = self.best
        network = self.learner.fit(self._examples, best.shape, best.setting, trial=False)
        return network.with_head(best.factor)

    def circuit(self) -> Circuit:
        return self.network.with_head(1.0, self._examples.prior_shift).circuit(self.embedding)

    @cached_property
    def _examples(self) -> Examples:
        return self.embedding.seen_through(self.best.shape.n_columns)


def begun_search(options: Options, budget: Budget) -> Tuner:
    """The search on the first of the `options`, unless another far outdoes it at the defaults."""
    searches = [
        Tuner(embedding, learner, budget)
        for embedding, learner in options
        if SMALLEST.fits(embedding.problem, budget)
    ]
    return reduce(lambda best, new: new if new.first.far_outdoes(best.first) else best, searches)


def require_room(problems: list[Extent], budget: Budget) -> None:
    """Refuse a budget that the smallest model does not fit, and name the least that it does."""
    problem = min(problems, key=SMALLEST.n_ops)
    costs = {
        "max_ops" if budget.peak_ops is None else "mean_ops": (budget.ops, SMALLEST.n_ops(problem)),
        "max_bytes": (budget.bytes, SMALLEST.n_bytes(problem, budget)),
    }
    if too_small := {name: least for name, (given, least) in costs.items() if given < least}:
        faults = (
            f"{name}={costs[name][0]:.0f} is too small for any model of these "
            f"{problem.n_classes} classes. The least that would do is {least}."
            for name, least in too_small.items()
        )
        error = NoRoomError(" ".join(faults))
        error.least = too_small
        raise error
