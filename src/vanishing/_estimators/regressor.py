"""The `VCARegressor` estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, check_array

from vanishing import _limits as limits
from vanishing._blocks import ArrayRows, Rows
from vanishing._errors import InputError, warn
from vanishing._estimators.budgeted import BudgetedEstimator
from vanishing._estimators.frames import categories_of, in_pandas, with_codes
from vanishing._estimators.validation import training_rows
from vanishing._estimators.weights import with_weights_and_groups
from vanishing._fitting.regressor.fit import fit_regressor
from vanishing._fitting.sample import sample
from vanishing._fitting.training.examples import Examples
from vanishing._model.encoding import Categories
from vanishing._model.regressor import Regressor
from vanishing._typing import Floats

#: Among so many rows, up to this share are suspect if they outweigh all the others.
_FEWEST_TO_SUSPECT, _SUSPECT_SHARE = 30, 0.07


class VCARegressor(RegressorMixin, BudgetedEstimator[Regressor]):
    """Predict one number or several, within a budget of operations or bytes.

    Held-out training rows choose between layers of squares, which make a polynomial and suit smooth
    targets, layers of absolute values, and a linear model. A prediction is never further from the
    training targets than half their range.

    Parameters
    ----------
    max_ops : int or "auto", default="auto"
        The most multiply-adds that predicting one row may take. "auto" stops where more would gain
        next to nothing or, if `max_bytes` is given, leaves that as the only limit.
    max_bytes : int or None, default=None
        The most bytes that the weights and their indices may take.
    precision : {"float", "int8"}, default="float"
        "int8" gives int8 weights and integer arithmetic throughout, for microcontrollers. Python, C
        and ONNX then give the same number on every row.
    random_state : int, RandomState or None, default=None
        An int gives the same model each time, whatever the order of the rows.

    Attributes
    ----------
    n_ops_ : int
        Every multiply-add from one raw row to its predictions.
    n_bytes_ : int
        The size of the constant tables in the exported C.
    frontier_ : list of (ops, bytes, error)
        Each size that the fit tried. The error is the RMS error on held-out rows, as a share of the
        target's standard deviation. Of several targets it is the RMS of those shares.

    Examples
    --------
    >>> import numpy as np
    >>> from vanishing import VCARegressor
    >>> X = np.random.default_rng(0).uniform(0, 2, (300, 2))
    >>> model = VCARegressor(max_ops=150, random_state=0).fit(X, np.sin(X[:, 0] * X[:, 1]))
    >>> model.n_ops_ <= 150, model.predict([[1.0, 0.5]]).round(2)
    (True, array([0.48]))
    """

    def __init__(
        self,
        max_ops: int | Literal["auto"] = "auto",
        *,
        max_bytes: int | None = None,
        precision: Literal["float", "int8"] = "float",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.max_ops = max_ops
        self.max_bytes = max_bytes
        self.precision = precision
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the family and the size, and train.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
            NaN is a gap. In a data frame, columns of text or of type ``category`` are categories.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
        sample_weight : float or array-like of shape (n_rows,), optional
            A weight of 2 is the same as having the row twice.
        groups : array-like of shape (n_rows,), optional
            Each row's person, device or day, where the model is for new ones. Whole groups are then
            held out to choose the model and to measure its error.
        """
        categories, y = categories_of(X, sample_weight), in_pandas(y)
        names = y.columns if isinstance(y, pd.DataFrame) else [getattr(y, "name", None)]
        named = [name for name in names if isinstance(name, str) and name]
        named = named if len(named) == len(names) else []
        return self._fit(with_codes(X, categories), y, sample_weight, categories, groups, named)

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        categories: Categories | None,
        groups: Any,
        names: Sequence[str] | None,
    ) -> Self:
        """`X` has the indices of its categories. Given `categories`, the model takes gaps."""
        self._check_settings()
        seed, rows = self._seed(), training_rows(self, X)
        if not isinstance(rows, ArrayRows):
            raise InputError("VCARegressor needs X in memory or as a memory map. Compute a sample.")
        y = _checked(y, rows.X.shape[0])
        targets = y.reshape(len(y), -1)
        rows = with_weights_and_groups(ArrayRows(rows.X, targets), sample_weight, groups)
        examples = _examples(rows, targets.shape[1], seed)
        if categories is None and np.isnan(examples.Z).any():
            categories = (None,) * rows.n_columns
        model = fit_regressor(examples, self._budget(), seed, categories)
        names = names or (["y"] if len(model.targets) == 1 else model.targets)
        self._model = replace(model, targets=tuple(names), is_vector=y.ndim == 1)
        return self

    def predict(self, X: Any) -> Floats:
        """Of shape (n_rows,) or (n_rows, n_targets), as `y` was."""
        predictions = self._map_rows(X, self._fitted.predict)
        return predictions[:, 0] if self._fitted.is_vector else predictions

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _checked(y: Any, n_rows: int) -> Floats:
    if y is None:
        raise InputError("VCARegressor requires y to be passed, but the target y is None.")
    if np.any(pd.isna(np.asarray(y))):
        raise InputError("Input y contains NaN. Drop the rows whose target is missing.")
    if np.asarray(y).dtype.kind in "mM":
        raise InputError("y holds dates or durations. Give numbers, such as days since a start.")
    if not np.iscomplexobj(np.asarray(y)):
        try:
            y = np.asarray(y, np.float64)
        except (TypeError, ValueError):
            raise InputError("y must hold numbers. For classes, use VCAClassifier.") from None
    targets: Floats = check_array(y, ensure_2d=False, input_name="y")
    if len(targets) != n_rows:
        raise InputError(f"y has {len(targets)} rows, but X has {n_rows}. Give one for each.")
    return targets


def _examples(rows: Rows, n_targets: int, seed: int) -> Examples:
    """The distinct rows to train on. The labels of `rows` are their targets."""
    joined = rows.map(lambda block: block._replace(X=np.c_[block.X, block.labels], labels=None))
    joined = replace(joined, n_columns=rows.n_columns + n_targets)
    drawn = sample(joined, limits.classifier_rows(joined.n_columns), seed, allow_gaps=True)
    X, targets = np.hsplit(drawn.X, [rows.n_columns])
    if len(X) >= _FEWEST_TO_SUSPECT:
        for values in targets.T:
            _warn_if_wild(values, drawn.weights)
    classes = np.zeros(len(X), np.intp)
    return Examples(X, classes, drawn.weights, 1, groups=drawn.groups, targets=targets)


def _warn_if_wild(targets: Floats, weights: Floats) -> None:
    misses = np.abs(targets - np.median(targets))
    order = np.argsort(-misses)
    misses, shares = misses[order], np.cumsum(weights[order])[:-1] / weights.sum()
    is_gap = (misses[:-1] * np.sqrt(shares) > 2 * misses[1:]) & (misses[1:] > 0)
    if is_gap[shares <= _SUSPECT_SHARE].any():
        warn(
            f"The target {targets[order[0]]:g} is so far from most others that it outweighs them. "
            "If it is a fault or marks a gap, drop such rows."
        )
