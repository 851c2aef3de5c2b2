"""How to weigh the columns against each other: as they are, by their spread, or by relevance."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from vanishing._fitting.training.examples import Examples, squared_distances
from vanishing._fitting.training.losses import FEWEST_TO_COMPARE, clearly_lower
from vanishing._fitting.training.scaling import SAMPLE_SIZE, Scaling, Spreads, candidate_spreads
from vanishing._typing import Array, Floats

_N_VOTERS = 5
_N_TREES = 30
_MAX_WHITENED = 256
#: Whitening stretches no direction more than about ``_SHRINKAGE ** -0.5`` times an average one.
_SHRINKAGE = 0.003


_Rule: TypeAlias = Callable[[Examples], Scaling]


def promising_scalings(
    raw: Examples, seed: int, is_indicator: Array | None = None
) -> list[Scaling]:
    """A scaling that ignores the labels and, if it looks clearly better, one drawn from them.

    They are judged by how well a row's nearest neighbours predict its class. That is quick, but a
    trained model can gain less from the labels' help than neighbours do, so both need a trial.
    Where columns span decades, the same follows for their logarithms.
    """
    first, candidates = raw.at_most(SAMPLE_SIZE), candidate_spreads(raw.Z, is_indicator)
    if len(raw) < FEWEST_TO_COMPARE:  # No trial can be made: logarithms stand unless refuted.
        rules = [_fixed(each, each.standard) for each in reversed(candidates)]
        return [_best_rule(rules, first)(first)]
    return [rule(first) for each in candidates for rule in _promising_rules(each, first, seed)]


def _promising_rules(spreads: Spreads, first: Examples, seed: int) -> list[_Rule]:
    standard, varies = spreads.scaling(spreads.standard), spreads.spread > 0
    if varies.sum() < 2:
        return [lambda _: standard]

    def by_relevance(known: Examples) -> Scaling:
        return spreads.scaling(standard.factors * _relevance(standard.apply(known.Z), known, seed))

    def whitened(known: Examples) -> Scaling:
        return replace(standard, whitening=_within_class_whitening(standard.apply(known.Z), known))

    plain = _best_rule([lambda _: standard, _fixed(spreads, varies / spreads.spread.max())], first)
    can_whiten = len(varies) <= min(_MAX_WHITENED, len(first) / 5)
    drawn = _best_rule([plain, by_relevance, *([whitened] if can_whiten else [])], first)
    return [plain] if drawn is plain else [plain, drawn]


def _fixed(spreads: Spreads, factors: Floats) -> _Rule:
    return lambda _: spreads.scaling(factors)


def _best_rule(rules: list[_Rule], examples: Examples) -> _Rule:
    """The first rule, unless a later one is clearly better."""
    if len(rules) == 1:
        return rules[0]
    best, best_losses = rules[0], _neighbour_losses(rules[0], examples)
    for rule in rules[1:]:
        losses = _neighbour_losses(rule, examples)
        if clearly_lower(losses, best_losses, examples.weights, errors=1.5):
            best, best_losses = rule, losses
    return best


def _relevance(Z: Floats, examples: Examples, seed: int) -> Floats:
    """How much random trees use each column, which also shows columns that matter only together."""
    forest = ExtraTreesClassifier(_N_TREES, min_samples_leaf=3, random_state=seed)
    trees = forest.fit(Z, examples.y).estimators_
    importances = np.sum([tree.feature_importances_ for tree in trees], axis=0)
    return importances / importances.max() if importances.max() > 0 else np.ones(Z.shape[1])


def _within_class_whitening(Z: Floats, examples: Examples) -> Floats:
    """Stretch the directions in which the classes are thin: their linear vanishing components."""
    residuals = Z.astype(np.float64)
    for label in np.unique(examples.y):
        residuals[examples.y == label] -= residuals[examples.y == label].mean(axis=0)
    variances, directions = np.linalg.eigh(residuals.T @ residuals / len(Z))
    return directions / np.sqrt(np.maximum(variances, 0) + _SHRINKAGE)


def _neighbour_losses(rule: _Rule, examples: Examples) -> Floats:
    """For each row, the squared share of its nearest neighbours that have another class.

    Each half of the rows is judged under the scaling that `rule` draws from the other half. Among
    many columns some look relevant by chance, and would do well on the rows that made them look so.
    """
    count, losses = min(_N_VOTERS, len(examples) - 1), np.empty(len(examples))
    groups = examples.groups
    odd = (np.arange(len(examples)) % 2 if groups is None else examples.turns(2)) == 1
    for judged in (odd, ~odd):
        distances = squared_distances(rule(examples[~judged]).apply(examples.Z))[judged]
        if groups is not None:  # The rows of a group are alike under any scaling.
            distances[groups[judged, None] == groups] = np.inf
        votes = examples.y[distances.argpartition(count)[:, :count]]
        losses[judged] = np.mean(votes != examples.y[judged, None], axis=1) ** 2
    return losses
