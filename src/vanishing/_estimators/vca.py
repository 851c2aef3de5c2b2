"""The `VCA` estimator."""

from typing import Literal

from vanishing._blocks import ColumnSummary, Rows
from vanishing._estimators.base import IdealEstimator
from vanishing._estimators.validation import check_setting, is_count, is_size, is_word
from vanishing._fitting.frame import Frame
from vanishing._fitting.spectrum import Normalization
from vanishing._fitting.tolerance import Gap, Threshold
from vanishing._fitting.vca import fit_vca
from vanishing._model.ideal import Ideal


class VCA(IdealEstimator):
    """Vanishing Component Analysis: the polynomials that are (nearly) zero on a set of points.

    Parameters
    ----------
    tol : float or "auto", default="auto"
        How nearly a polynomial must vanish. With gradient normalisation it is the RMS first-order
        distance from the points to the polynomial's zero set, in the data's units. With the
        paper's it is the epsilon of its Figure 2. 0 means exact up to rounding.
    max_degree : int or None, default=None
        The highest degree to examine.
    normalization : {"gradient", "paper"}, default="gradient"
        Scale each generator to an RMS gradient of 1, or as Livni et al. do.

    Attributes
    ----------
    degrees_ : ndarray of shape (n_generators,)
        The degree of each generator, ascending.
    hilbert_function_ : ndarray
        The number of non-vanishing polynomials of degree 0, 1, 2, ...
    stop_reason_ : {"complete", "max_degree", "too_few_rows", "size_limit", "unstable"}
        Why the fit went to no higher degree. The last two come with a warning.

    Examples
    --------
    >>> import numpy as np
    >>> from vanishing import VCA
    >>> angle = np.linspace(0, 6, 50)
    >>> VCA().fit(np.column_stack([np.cos(angle), np.sin(angle)])).degrees_
    array([2])
    """

    def __init__(
        self,
        tol: float | Literal["auto"] = "auto",
        max_degree: int | None = None,
        normalization: Normalization = "gradient",
    ) -> None:
        self.tol = tol
        self.max_degree = max_degree
        self.normalization = normalization

    def _check_settings(self) -> None:
        tol, degree, normalization = self.tol, self.max_degree, self.normalization
        check_setting("tol", tol, is_word(tol, "auto") or is_size(tol), "'auto' or a number >= 0")
        check_setting("max_degree", degree, degree is None or is_count(degree), "None or 1, 2, ...")
        known = is_word(normalization, "gradient", "paper")
        check_setting("normalization", normalization, known, "'gradient' or 'paper'")

    def _find_ideal(self, rows: Rows) -> Ideal:
        columns = ColumnSummary.of(rows)
        if self.tol == "auto":
            frame = Frame.of(columns, rows.dtype)
            return fit_vca(rows, frame, Gap(), self.max_degree, self.normalization)
        frame = Frame.of(columns, rows.dtype, self.tol if self.normalization == "gradient" else 0)
        return fit_vca(rows, frame, Threshold(self.tol), self.max_degree, self.normalization)
