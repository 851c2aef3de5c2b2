"""The `VCAOutlierDetector` estimator."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import OutlierMixin

from vanishing._equations.listing import checker, equations
from vanishing._equations.text import as_sympy, as_text, summary
from vanishing._errors import warn
from vanishing._estimators.base import Estimator
from vanishing._estimators.law import NamedLaw, laws_of
from vanishing._estimators.validation import map_rows, training_rows
from vanishing._fitting.detector.fit import fit_detector
from vanishing._model.detector import Detector
from vanishing._model.mending import blame, mender
from vanishing._settings import check_count, check_setting, is_size, is_word
from vanishing._typing import Array, Floats, Indices


class VCAOutlierDetector(OutlierMixin, Estimator[Detector]):
    """Flag the rows that have a faulty cell, break a law or a rule, or lie far from all others.

    The laws are those that `VCA` finds. A tenth of the training rows may be outliers. NaN is a gap,
    and a row is judged by the values that it has.

    Parameters
    ----------
    contamination : float in (0, 0.5] or "auto", default="auto"
        The share of new rows like the training rows that `predict` flags, and the share of the
        training rows that `fit_predict` flags. "auto" flags those that stand clear of the rest, and
        at least 1 in 100 new rows.
    max_degree : int or None, default=None
        The highest degree of an equation. None means 6.
    max_ops : int or None, default=None
        The most multiply-adds that scoring one row may take. The score is then in float32.
    rules : list of str or None, default=None
        Equations and inequalities in the columns' names, such as "total = net + tax" or
        "end >= start". A row that breaks one, by more than its rounding, is an outlier.

    Attributes
    ----------
    offset_ : float
        Rows that score lower are outliers.
    n_ops_ : int
        Every multiply-add from one raw row to its score.

    Examples
    --------
    >>> import numpy as np
    >>> from vanishing import VCAOutlierDetector
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.uniform(-1, 1, (2, 500))
    >>> X = np.column_stack([x, y, x * y]) + rng.normal(0, 0.01, (500, 3))
    >>> detector = VCAOutlierDetector().fit(X)
    >>> detector.predict([[0.5, 0.5, 0.25], [0.5, 0.5, 0.0]])
    array([ 1, -1])
    >>> detector.equations()
    [x1*x2 - x3]
    >>> detector.broken_equations([[0.5, 0.5, 0.0]])
    array([[ True]])
    """

    #: As on `LocalOutlierFactor`, this tells scikit-learn that the threshold is set for new rows.
    novelty = True

    def __init__(
        self,
        contamination: float | Literal["auto"] = "auto",
        *,
        max_degree: int | None = None,
        max_ops: int | None = None,
        rules: Sequence[str] | None = None,
    ) -> None:
        self.contamination = contamination
        self.max_degree = max_degree
        self.max_ops = max_ops
        self.rules = rules

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what ordinary rows look like.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        y : ignored
        """
        given, degree, ops = self.contamination, self.max_degree, self.max_ops
        share = float(given) if is_size(given) else None
        valid = is_word(given, "auto") or (share is not None and 0 < share <= 0.5)
        check_setting("contamination", given, valid, "'auto' or a number in (0, 0.5]")
        check_count("max_degree", degree, None)
        check_count("max_ops", ops, None)
        rules = () if self.rules is None else self.rules
        valid = isinstance(rules, list | tuple) and all(isinstance(each, str) for each in rules)
        check_setting("rules", rules, valid, "None or a list of texts, such as ['end >= start']")
        rows = training_rows(self, X)
        self._model = fit_detector(rows, self._names, share, degree, ops, rules)
        self._warn_of_omissions()
        return self

    def _warn_of_omissions(self) -> None:
        """Approximate laws never count, and a constant column is watched by its cells anyway."""
        for law, reason in zip(equations(self._model.ideal), self._model.omissions, strict=True):
            if reason and law.verdict != "approximate" and len(law.columns) > 1:
                warn(
                    f"The law {as_text(law, self._names)} = 0 is left out of the score, since "
                    f"{reason}. To have it checked, give it as a rule."
                )

    def fit_predict(self, X: Any, y: Any = None) -> Indices:
        """Fit, and give -1 to the `contamination` of these rows that score lowest and 1 to others.

        With "auto" it gives what `predict` does.
        """
        margins = np.asarray(self.fit(X).decision_function(X))
        if self.contamination == "auto":
            return np.where(margins < 0, -1, 1)
        count = max(round(float(self.contamination) * len(margins)), 1) % len(margins)
        return np.where(margins < np.partition(margins, count)[count], -1, 1)

    def score_samples(self, X: Any) -> Floats:
        """How ordinary each row is, of shape (n_rows,). Lower is stranger."""
        return map_rows(self, X, self._fitted.scores)

    def column_scores(self, X: Any) -> Floats:
        """How strange each cell is, given the rest of its row, of shape (n_rows, n_columns).

        Higher is stranger, and at most about 1 ordinary cell in 100 is above 1. NaN for a gap.
        """
        return map_rows(self, X, self._fitted.column_scores)

    def decision_function(self, X: Any) -> Floats:
        """The score less `offset_`, of shape (n_rows,). Negative for outliers."""
        return map_rows(self, X, self._fitted.margins)

    def predict(self, X: Any) -> Indices:
        """-1 for each outlier and 1 for each other row."""
        return map_rows(self, X, self._fitted.predict)

    def equations(self) -> list[Any]:
        """SymPy expressions that are zero on ordinary rows, up to noise. There may be none."""
        return [as_sympy(each, self._names) for each in equations(self._fitted.ideal)]

    def broken_equations(self, X: Any) -> Array:
        """Whether each row breaks each of the `equations`, of shape (n_rows, n_equations).

        An outlier may break none: it can lie on the shape, but beyond all the training rows.
        """
        return map_rows(self, X, checker(self._fitted.ideal).broken)

    def blame(self, X: Any) -> Indices:
        """For each row, the index of the one column that, set free, would mend it.

        It is -1 for an ordinary row, where no one column would do, and where several would.
        """
        return map_rows(self, X, partial(blame, self._fitted))

    def impute(self, X: Any) -> Floats:
        """A copy of `X` as an array, with NaN filled where the laws determine the value."""
        return map_rows(self, X, mender(self._fitted.ideal).impute)

    @property
    def n_ops_(self) -> int:
        return self._fitted.n_ops

    @property
    def laws_(self) -> list[NamedLaw]:
        """Each of the `equations`, with its columns, verdict, share and RMS distance."""
        return laws_of(self._fitted.ideal, self._names)

    @property
    def offset_(self) -> float:
        return self._fitted.offset

    def _summary(self) -> list[str]:
        return summary(self._fitted.ideal, self._names)
