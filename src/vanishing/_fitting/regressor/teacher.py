"""More rows for a small, noisy table: mixtures of neighbours, with targets from boosted trees.

A network that learns the table itself also learns its noise. The trees have smoothed that away
(Bucilua, Caruana and Niculescu-Mizil, 2006).
"""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from vanishing._fitting.training.examples import Examples

_N_LESSONS, _LESSONS_PER_ROW = 20_000, 30
#: A new row takes this share of its cells from a neighbour, and then gets this much noise.
_SWAPPED, _NOISE = 0.3, 0.1
#: The real rows together weigh this share of the new ones.
_REAL = 0.25


def is_worth_teaching(examples: Examples) -> bool:
    """A large table has rows enough, and each target needs trees of its own."""
    return examples.targets.shape[1] * max(len(examples), _N_LESSONS // 4) <= _N_LESSONS


def with_lessons(real: Examples) -> Examples:
    random = np.random.default_rng(0)
    rows = random.choice(len(real), min(_N_LESSONS, _LESSONS_PER_ROW * len(real)), p=real.attention)
    others = real.neighbours[rows, random.integers(real.neighbours.shape[1], size=len(rows))]
    Z = np.where(random.random(real.Z[rows].shape) < _SWAPPED, real.Z[others], real.Z[rows])
    noise = [_NOISE * cells.std() * (len(np.unique(cells)) > 2) for cells in real.Z.T]
    Z += random.normal(0, noise, Z.shape)
    trees = HistGradientBoostingRegressor(
        learning_rate=0.07,
        max_iter=min(300, len(real)),
        max_leaf_nodes=int(np.clip(np.sqrt(len(real)) / 4, 4, 31)),
        min_samples_leaf=8,
        max_features=0.4,
        early_stopping=False,
        random_state=0,
    )
    targets = np.column_stack(
        [trees.fit(real.Z, y, real.weights).predict(Z) for y in real.targets.T]
    )
    weights = np.append(np.full(len(Z), 1 / len(Z)), _REAL * real.attention)
    Z, targets = np.vstack([Z, real.Z]), np.vstack([targets, real.targets])
    return Examples(Z, np.zeros(len(Z), np.intp), weights, 1, targets=targets)
