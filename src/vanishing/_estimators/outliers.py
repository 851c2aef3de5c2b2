"""The `VCAOutlierDetector` estimator."""

from typing import Any, Literal, Self

from sklearn.base import OutlierMixin

from vanishing._equations.listing import checker, equations
from vanishing._equations.text import as_sympy, summary
from vanishing._estimators.base import Estimator
from vanishing._estimators.law import NamedLaw, laws_of
from vanishing._estimators.validation import map_rows, training_rows
from vanishing._fitting.detector import fit_detector
from vanishing._model.detector import Detector
from vanishing._settings import check_setting, is_count, is_size, is_word
from vanishing._typing import Array, Floats, Indices


class VCAOutlierDetector(OutlierMixin, Estimator[Detector]):
    """Flag the rows that break the polynomial relations which the training rows keep.

    A row's score is minus a sum of squares: of every component up to degree 2, and of each equation
    that `VCA` finds, all in units of their size on the training rows. Those may hold outliers.

    Parameters
    ----------
    contamination : float in (0, 0.5] or "auto", default="auto"
        The share of the training rows to flag. "auto" flags those whose scores stand clear of the
        rest, and at least 1 in 200.
    max_degree : int or None, default=None
        The highest degree of an equation. None means 6.

    Attributes
    ----------
    offset_ : float
        Rows that score lower are outliers.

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

    def __init__(
        self, contamination: float | Literal["auto"] = "auto", *, max_degree: int | None = None
    ) -> None:
        self.contamination = contamination
        self.max_degree = max_degree

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn what ordinary rows look like.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        y : ignored
        """
        given, degree = self.contamination, self.max_degree
        share = float(given) if is_size(given) else None
        valid = is_word(given, "auto") or (share is not None and 0 < share <= 0.5)
        check_setting("contamination", given, valid, "'auto' or a number in (0, 0.5]")
        check_setting("max_degree", degree, degree is None or is_count(degree), "None or 1, 2, ...")
        self._model = fit_detector(training_rows(self, X), share, degree)
        return self

    def score_samples(self, X: Any) -> Floats:
        """How ordinary each row is, of shape (n_rows,). Lower is stranger."""
        return map_rows(self, X, self._fitted.scores)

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

    @property
    def laws_(self) -> list[NamedLaw]:
        """Each of the `equations`, with its columns, verdict, share and RMS distance."""
        return laws_of(self._fitted.ideal, self._names)

    @property
    def offset_(self) -> float:
        return self._fitted.offset

    def _summary(self) -> list[str]:
        return summary(self._fitted.ideal, self._names)
