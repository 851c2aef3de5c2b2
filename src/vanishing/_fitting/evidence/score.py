"""The one score: the description length that a law saves, in nats.

Without a law, a value is stated to within its column's local spread. With one, it is stated to
within the noise, and a row saves the log of that ratio. A wild row pays for being named. The law
itself costs its terms and its constants.
"""

import numpy as np

from vanishing._typing import Floats

#: The least share of the rows that must keep a law, by default and in a robust fit.
SHARE, ROBUST_SHARE = 0.8, 0.55
#: A law pins its rows down this many times better than chance. Less is a mere correlation.
SHARP = np.log(4.5)
#: No model of the noise is so exact that more rows than this could tell two good laws apart.
MOST_ROWS = 500
#: An approximation has at most this many terms.
MAX_APPROXIMATE_TERMS = 10
#: What each constant of an approximation must save on every row, since another always helps.
PRICE_OF_APPROXIMATING = 0.25
#: The rows that judge an approximation count for no fewer and no more than this.
APPROXIMATING_ROWS = 60, 300


def share_of(kept: Floats) -> float:
    """The share of rows that keep a law, by Laplace's rule, from the probability that each does."""
    return float((kept.sum() + 1) / (len(kept) + 2))


def probability_kept(likelihood: Floats, share: float) -> Floats:
    """For each row, given how many times likelier it is under the law than by chance."""
    return share * likelihood / (share * likelihood + 1 - share)


def savings(likelihood: Floats, share: float) -> Floats:
    """What each row saves, given the same."""
    return np.log(share * likelihood + 1 - share)


def constant_cost(n_rows: float) -> float:
    """That of a constant, stated as precisely as this many rows measure it."""
    return float(np.log(max(n_rows, 1))) / 2 + 1


def discerning_rows(n_rows: float) -> float:
    """What this many independent rows count for, in a choice between two laws that both hold."""
    return 1 / (1 / max(n_rows, 1) + 1 / MOST_ROWS)
