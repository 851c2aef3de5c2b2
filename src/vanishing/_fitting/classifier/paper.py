"""The pipeline of the paper's section 7: fixed vanishing polynomials under a sparse linear head."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from vanishing._blocks import block_rows, slices
from vanishing._fitting.classifier import polynomials
from vanishing._fitting.classifier.logistic import fit_group_lasso
from vanishing._fitting.classifier.network import Network
from vanishing._fitting.classifier.shapes import Setting, Sizes, fixed_shape
from vanishing._fitting.training.embedding import Embedding
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.layers import Dense
from vanishing._typing import Floats, Indices

#: The head is offered at least this many polynomials per class, however few it may keep.
_FEWEST_OFFERED = 8
#: The ridge on the polynomials' coefficients, times the number of rows and per unit of penalty.
_RIDGE = 0.1
#: The head's lasso and ridge per unit of penalty. The heavier ones converge sooner, and rank the
#: polynomials. The last lasso is light, since many weak polynomials together add accuracy.
_PATH = [(16, 16), (2, 4), (0.1, 1)]
_MAX_WIDTH, _TRIAL_ROWS = 2000, 6000
#: The features of all rows are held at once, so their number is bounded.
_MAX_VALUES = 2**27


@dataclass(frozen=True)
class PaperPipeline:
    """Keeps the polynomials as they are found, and fits the head alone. It stands for `Refiner`."""

    embedding: Embedding

    choices: ClassVar[dict[str, tuple[float, ...]]] = {
        "strength": (1 / 5, 1, 5, 25),
        "columns_per_direction": (6, 24, 1000),
        "tolerance": (0.25, 0.5, 1),
    }
    shape = staticmethod(fixed_shape)

    def widths(self) -> tuple[int, int]:
        return min(200 * self.embedding.problem.n_classes, _MAX_WIDTH), _MAX_WIDTH

    def fit(
        self, parts: list[Examples], shape: Sizes, setting: Setting, *, trial: bool
    ) -> list[Network]:
        return [self._network(each, shape, setting, trial) for each in parts]

    def _network(self, examples: Examples, shape: Sizes, setting: Setting, trial: bool) -> Network:
        """At most ``shape.n_polynomials`` polynomials, and only those that the head uses."""
        examples = examples.at_most(_TRIAL_ROWS if trial else _MAX_VALUES // _MAX_WIDTH)
        penalty = 0.4 * setting.strength  # The head's, relative to one row's loss.
        n_variables = shape.n_directions or examples.Z.shape[1]
        monomials = polynomials.monomial_circuit(n_variables, shape.degree, shape.n_unmultiplied)
        terms = np.empty((monomials.size, len(examples)), float if shape.degree > 2 else np.float32)
        for part in slices(len(examples), block_rows(monomials.size)):
            terms[:, part] = monomials.tape(examples.Z[part])
        ridge = _RIDGE * penalty / len(examples)
        ridges = ridge * polynomials.coefficient_norm(
            n_variables, shape.degree, shape.n_unmultiplied
        )
        found, owners = _vanishing_polynomials(terms, examples, shape, setting.tolerance, ridges)

        features = np.ones((len(owners) + 1, len(examples)), np.float32)
        features[:-1] = found[:, :-1].astype(terms.dtype) @ terms
        del terms
        features[:-1] += found[:, -1:]
        np.abs(features, out=features)
        n_steps = 25 if trial else 60
        kept, head = _sparse_head(features, examples, shape.n_polynomials, penalty, n_steps)

        layers = [Dense(found[kept, :-1], found[kept, -1], "abs"), head]
        if shape.n_directions and not shape.uses_monomials:
            layers.insert(0, Dense(np.eye(n_variables), np.zeros(n_variables)))
        return Network(replace(shape, n_polynomials=len(kept)), layers, owners[kept])


def _vanishing_polynomials(
    terms: Floats, examples: Examples, shape: Sizes, tolerance: float, ridges: Floats
) -> tuple[Floats, Indices]:
    """The coefficients and classes of those within `tolerance`, and of each class's best."""
    counts = np.maximum(polynomials.shared_out(shape.n_polynomials, examples), _FEWEST_OFFERED)
    n_linear = np.minimum(counts // 2, shape.n_unmultiplied)
    coefficients, owners, levels = polynomials.contrastive_polynomials(
        terms, examples, counts - n_linear, ridges
    )
    levels[np.diff(owners, prepend=-1) > 0] = 0
    if shape.n_unmultiplied:
        n_widest = (shape.n_directions - shape.n_unmultiplied) // 3
        linear, linear_owners, linear_levels = polynomials.linear_components(
            terms[: shape.n_directions], examples, n_linear, n_widest
        )
        on_products = np.zeros((len(linear), len(terms) - shape.n_directions))
        linear = np.hstack([linear[:, :-1], on_products, linear[:, -1:]])
        coefficients = np.vstack([coefficients, linear])
        owners, levels = np.append(owners, linear_owners), np.append(levels, linear_levels)
    return coefficients[levels <= tolerance], owners[levels <= tolerance]


def _sparse_head(
    features: Floats, examples: Examples, most: int, penalty: float, n_steps: int
) -> tuple[Indices, Dense]:
    """Which features to keep, and the head on those. The last feature is the constant."""
    # The features are about 1 in size. The floor keeps the rounding of a constant one small.
    mean, spread = features[:-1].mean(axis=1), features[:-1].std(axis=1) + 1e-3
    features[:-1] -= mean[:, None]
    features[:-1] /= spread[:, None]
    head: Floats = np.zeros((examples.n_classes, len(features)))
    kept = np.arange(len(features) - 1)
    counts = [len(kept), (len(kept) + most) // 2, most]
    for count, factors in zip(counts, _PATH, strict=True):
        if count < len(kept):
            strongest = np.argsort(-np.linalg.norm(head[:, :-1], axis=0), kind="stable")
            chosen = np.append(np.sort(strongest[:count]), -1)
            kept, features, head = kept[chosen[:-1]], features[chosen], head[:, chosen]
        lasso, ridge = (factor * penalty / len(examples) for factor in factors)
        head = fit_group_lasso(
            features, examples.y, examples.attention, lasso, ridge, head, n_steps
        )
    used = np.abs(head[:, :-1]).sum(axis=0) > 0
    used[0] |= not used.any()
    kept, weights = kept[used], head[:, :-1][:, used] / spread[kept[used]]
    return kept, Dense(weights, head[:, -1] - weights @ mean[kept])
