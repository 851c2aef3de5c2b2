"""The `VCAClassifier` estimator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_class_weight

from vanishing import _limits as limits
from vanishing._blocks import ArrayRows, Rows
from vanishing._errors import InputError, warn
from vanishing._estimators.budgeted import BudgetedEstimator
from vanishing._estimators.frames import categories_of, with_codes
from vanishing._estimators.validation import labelled_training_rows
from vanishing._estimators.weights import with_weights_and_groups
from vanishing._fitting.classifier.copies import with_copies_apart
from vanishing._fitting.classifier.fit import fit_classifier
from vanishing._fitting.sample import sample
from vanishing._fitting.training.examples import Examples
from vanishing._model.classifier import Classifier
from vanishing._model.encoding import Categories
from vanishing._settings import check_count, check_setting, is_size, is_word
from vanishing._typing import Array, Floats

_NO_WEIGHT = 1e-30


class VCAClassifier(ClassifierMixin, BudgetedEstimator[Classifier]):
    """Classify by the absolute values of polynomials that are small on one class each.

    Scaling, degree, layer sizes and regularisation are chosen on held-out training rows. Training
    uses at most 200,000 distinct rows, fewer in a wide table: a stratified, seeded sample.

    Parameters
    ----------
    max_ops : int or "auto", default="auto"
        The most multiply-adds that predicting one row may take. "auto" stops at the knee of
        `frontier_` or, if `max_bytes` is given, leaves that as the only limit.
    refine : bool, default=True
        Train the polynomials together with the head. False keeps them as they are found, as Livni
        et al. do, which takes many more operations for the same accuracy.
    random_state : int, RandomState or None, default=None
        An int gives the same model each time, whatever the order of the rows.
    class_weight : dict, "balanced" or None, default=None
        A weight for each class, or weights that give all classes the same total.
    max_bytes : int or None, default=None
        The most bytes that the weights and their indices may take. Where these are plentiful and
        the operations few, the model may route each row to one of several small pieces.
    precision : {"float", "int8"}, default="float"
        "int8" gives int8 weights and integer arithmetic throughout, for microcontrollers. Python, C
        and ONNX then give the same class on every row.
    unknown : float or None, default=None
        The share of ordinary rows that `is_unknown` is to flag, such as 0.01. It takes a quarter of
        any budget, and up to a fifth of the rows are held out to set its threshold.
    mean_ops : int or None, default=None
        The most multiply-adds per row on average, on rows like the training rows. Easy rows then
        exit after a small first stage, and only the others pay for a large one.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_ops_ : int
        Every multiply-add from one raw row to its class scores, on the dearest route.
    mean_ops_ : float
        The mean of that, on held-out rows that set no threshold. Without exits it is `n_ops_`.
    n_bytes_ : int
        The size of the constant tables in the exported C.
    frontier_ : list of (ops, bytes, error)
        The sizes that the fit tried, its own among them, with the share of held-out rows that
        each got wrong. Trials are trained briefly on part of the rows, so the errors run high.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from vanishing import VCAClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = VCAClassifier(max_ops=100, random_state=0).fit(X, y)
    >>> model.n_ops_ <= 100, model.predict(X[[0, 50, 100]])
    (True, array([0, 1, 2]))
    """

    def __init__(
        self,
        max_ops: int | Literal["auto"] = "auto",
        refine: bool = True,
        random_state: int | np.random.RandomState | None = None,
        *,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        max_bytes: int | None = None,
        precision: Literal["float", "int8"] = "float",
        unknown: float | None = None,
        mean_ops: int | None = None,
    ) -> None:
        self.max_ops = max_ops
        self.mean_ops = mean_ops
        self.max_bytes = max_bytes
        self.precision = precision
        self.unknown = unknown
        self.refine = refine
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the settings and train.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            NaN is a gap. In a data frame, columns of text or of type ``category`` are categories.
            A model that was fitted on either takes gaps and unseen categories in any column.
        y : array-like of shape (n_rows,)
        sample_weight : float or array-like of shape (n_rows,), optional
            A weight of 2 is the same as having the row twice. A class whose rows all weigh nothing
            stays in `classes_`.
        groups : array-like of shape (n_rows,), optional
            Each row's person, device or day, where the model is for new ones. Whole groups are then
            held out to choose the settings, to calibrate, to set thresholds and to measure error.
        """
        categories = categories_of(X, sample_weight)
        return self._fit(with_codes(X, categories), y, sample_weight, categories, groups)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, categories: Categories | None, groups: Any = None
    ) -> Self:
        """`X` has the indices of its categories. Given `categories`, the model takes gaps."""
        self._check_settings()
        seed = self._seed()
        rows = with_weights_and_groups(labelled_training_rows(self, X, y), sample_weight, groups)
        every_class = None
        if isinstance(rows, ArrayRows) and rows.weights is not None:
            every_class = np.unique(np.asarray(rows.labels))
        examples, classes = training_examples(rows, self.class_weight, seed, every_class)
        if categories is None and np.isnan(examples.Z).any():
            categories = (None,) * rows.n_columns
        examples = with_copies_apart(examples, categories, seed)
        budget = self._budget()
        if self.mean_ops is not None and self.mean_ops < budget.ops:
            budget = replace(budget, ops=int(self.mean_ops), peak_ops=budget.ops)
        self._model = fit_classifier(
            examples,
            classes,
            budget,
            seed,
            refine=self.refine,
            unknown=self.unknown,
            categories=categories,
        )
        return self

    def predict(self, X: Any) -> Array:
        """The most probable class of each row, of shape (n_rows,)."""
        return self._map_rows(X, self._fitted.predict)

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities, of shape (n_rows, n_classes)."""
        return self._map_rows(X, self._fitted.probabilities)

    def decision_function(self, X: Any) -> Floats:
        """Class scores of shape (n_rows, n_classes) or, for two classes, the second's log odds."""
        scores = self._map_rows(X, self._fitted.scores)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def is_unknown(self, X: Any) -> Array:
        """Whether each row is of none of the classes, of shape (n_rows,). Needs `unknown`."""
        if self._fitted.novelty is None:
            raise InputError(
                "is_unknown needs a model that was fitted with unknown set to the share of "
                "ordinary rows that may be flagged, such as unknown=0.01."
            )
        return self._map_rows(X, self._fitted.is_unknown)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are given their class. Of Dask input, only labels are gathered."""
        predicted = np.asarray(self.predict(X))
        return float(accuracy_score(np.asarray(y), predicted, sample_weight=sample_weight))

    @property
    def classes_(self) -> Array:
        return self._fitted.classes.copy()

    @property
    def mean_ops_(self) -> float:
        return float(self._fitted.mean_ops or self.n_ops_)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("mean_ops", self.mean_ops, None)
        share, weights = self.unknown, self.class_weight
        is_share = share is None or (is_size(share) and 0 < share <= 0.5)
        check_setting("unknown", share, is_share, "None, or a share above 0 and up to 0.5")
        check_setting("refine", self.refine, isinstance(self.refine, bool | np.bool_), "a bool")
        valid = (
            all(map(is_size, weights.values()))
            if isinstance(weights, Mapping)
            else weights is None or is_word(weights, "balanced")
        )
        check_setting("class_weight", weights, valid, "None, 'balanced' or a dict of numbers >= 0")


def training_examples(
    rows: Rows, class_weight: Any, seed: int, every_class: Array | None = None
) -> tuple[Examples, Array]:
    """The distinct rows to train on, with their weights, and the labels of the classes.

    `every_class` is sorted, and may have classes of which no row has any weight.
    """
    drawn = sample(
        rows, limits.classifier_rows(rows.n_columns), seed, stratified=True, allow_gaps=True
    )
    assert drawn.classes is not None
    assert drawn.labels is not None
    limits.require_classes(len(drawn.classes))
    classes = drawn.classes if every_class is None else every_class
    limits.require_classes(len(classes))
    present = np.searchsorted(classes, drawn.classes)
    absent = np.setdiff1d(np.arange(len(classes)), present)
    if isinstance(class_weight, Mapping):
        class_weight = {k: v for k, v in class_weight.items() if k not in classes[absent].tolist()}
    factors = compute_class_weight(
        class_weight, classes=drawn.classes, y=drawn.labels, sample_weight=drawn.weights
    )
    if not factors.any():
        raise InputError("class_weight is zero for every class. Give at least one a weight.")
    # A class of weight zero stays a class, which is never predicted.
    factors = np.maximum(factors / factors.max(), _NO_WEIGHT)
    y, class_factors = np.searchsorted(classes, drawn.labels), np.ones(len(classes))
    class_factors[present] = factors
    weights = drawn.weights * class_factors[y]
    examples = Examples(drawn.X, y, weights, len(classes), groups=drawn.groups)
    if drawn.groups is not None and (alone := examples.is_confined(drawn.groups)[present]).any():
        warn(
            f"These classes occur in one group only: {drawn.classes[alone].tolist()}. Their rows "
            "are held out one by one, so the model will be too sure of them. Add groups with them."
        )
    if len(absent):  # Its own rows must have no effect, so each borrows another class's.
        examples = examples[np.append(np.arange(len(y)), [0] * len(absent))]
        examples.y[len(y) :], examples.weights[len(y) :] = absent, _NO_WEIGHT * weights.max()
    repeats = np.append(drawn.repeats, [1] * len(absent))
    return replace(examples, repeats=repeats, class_factors=class_factors), classes
