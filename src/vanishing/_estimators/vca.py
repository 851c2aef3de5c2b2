"""The `VCA` estimator."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from vanishing._blocks import Rows
from vanishing._equations.listing import conserved
from vanishing._equations.text import as_sympy
from vanishing._errors import InputError
from vanishing._estimators.base import IdealEstimator
from vanishing._estimators.validation import map_rows, training_rows
from vanishing._fitting.generators import IdealFinder
from vanishing._fitting.vca.spectrum import Normalization
from vanishing._model.ideal import Ideal
from vanishing._model.mending import blame, mender
from vanishing._settings import check_count, check_setting, is_size, is_word
from vanishing._typing import Floats, Indices


class VCA(IdealEstimator):
    """Vanishing Component Analysis: the polynomials that are (nearly) zero on a set of points.

    Parameters
    ----------
    tol : float, sequence of floats or "auto", default="auto"
        How nearly a polynomial must vanish. With gradient normalisation it is the RMS first-order
        distance from the points to the polynomial's zero set, in the data's units; give one for
        each column if their units differ. With the paper's it is the epsilon of its Figure 2.
        0 means exact up to rounding. "auto" searches for laws, each in its own columns and with
        its own noise, and finds none where there is none. It takes NaN as a gap.
    max_degree : int or None, default=None
        The highest degree to examine. None means no limit, but that ``tol="auto"`` tries only
        products of powers above degree 6.
    normalization : {"gradient", "paper"}, default="gradient"
        Scale each generator to an RMS gradient of 1, or as Livni et al. do.
    robust : bool, default=False
        Accept a law that 55% of the rows keep, where the default asks for 80%. `is_outlier` tells
        which the others are. With a given `tol`, those are left out of the fit.

    Attributes
    ----------
    laws_ : list
        For each equation, the best first, an object with its `expression`, `columns`, `verdict`
        ("exact", "within_noise" or "approximate"), `share`, `rms_distance`, `coefficients`,
        `standard_errors`, `covariance` and `solve`.
    degrees_ : ndarray of shape (n_generators,)
        The degree of each generator.
    hilbert_function_ : ndarray
        The number of non-vanishing polynomials of degree 0, 1, 2, ...
    units_ : ndarray of shape (n_columns,)
        The step along each column that counts as a distance of 1.
    stop_reason_ : {"complete", "max_degree", "too_few_rows", "size_limit", "unstable"}
        Why the fit tried all polynomials to no higher degree.

    Examples
    --------
    >>> import numpy as np
    >>> from vanishing import VCA
    >>> rng = np.random.default_rng(0)
    >>> angle = rng.uniform(0, 2 * np.pi, 300)
    >>> X = 5 * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.05, (300, 2))
    >>> vca = VCA().fit(X)
    >>> vca.equations()
    [x1**2 + x2**2 - 25]
    >>> vca.distance([[6, 8]]).round(1)
    array([5.])
    """

    def __init__(
        self,
        tol: float | Sequence[float] | Literal["auto"] = "auto",
        max_degree: int | None = None,
        normalization: Normalization = "gradient",
        *,
        robust: bool = False,
    ) -> None:
        self.tol = tol
        self.max_degree = max_degree
        self.normalization = normalization
        self.robust = robust

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Find the generators.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_columns)
        y : ignored
        groups : array-like of shape (n_rows,), optional
            The trajectory that each row belongs to. `conserved` then gives the quantities that are
            constant within each and differ between them.
        """
        self._check_settings()
        rows = training_rows(self, X, groups)
        self._model = self._finder().model(rows, grouped=rows.has_labels)
        return self

    def conserved(self) -> list[Any]:
        """SymPy expressions that are constant within each of the `groups` given to `fit`.

        They are given up to the `equations`, constants, and sums and products of each other.
        """
        if self._fitted.conserved is None:
            raise InputError("Conserved quantities need trajectories. Call fit(X, groups=...).")
        return [as_sympy(each, self._names) for each in conserved(self._fitted)]

    def blame(self, X: Any) -> Indices:
        """For each row, the index of the one column that, set free, would mend its broken laws.

        It is -1 for a row that breaks none, where no one column would do, and where several would.
        """
        return map_rows(self, X, partial(blame, mender(self._fitted).model))

    def impute(self, X: Any) -> Floats:
        """A copy of `X` as an array, with NaN filled where the laws determine the value."""
        return map_rows(self, X, mender(self._fitted).impute)

    @property
    def _takes_gaps(self) -> bool:
        return is_word(self.tol, "auto") and self.normalization == "gradient"

    def _check_settings(self) -> None:
        tol, normalization, robust = self.tol, self.normalization, self.robust
        known = is_word(normalization, "gradient", "paper")
        check_setting("normalization", normalization, known, "'gradient' or 'paper'")
        valid = is_word(tol, "auto") or is_size(tol)
        wanted = "'auto', a number >= 0, or a list with one for each column"
        if isinstance(tol, list | tuple) or (isinstance(tol, np.ndarray) and tol.ndim == 1):
            valid = normalization == "gradient" and all(is_size(each) and each for each in tol)
            wanted = "positive in each column, with gradient normalization"
        check_setting("tol", tol, valid, wanted)
        check_count("max_degree", self.max_degree, None)
        check_setting("robust", robust, isinstance(robust, bool | np.bool_), "True or False")

    def _find_ideal(self, rows: Rows) -> Ideal:
        return self._finder().generators(rows)

    def _finder(self) -> IdealFinder:
        return IdealFinder(self.tol, self.max_degree, self.normalization, bool(self.robust))
