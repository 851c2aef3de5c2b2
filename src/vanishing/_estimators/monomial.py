"""The `AVI` and `OAVI` estimators."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from vanishing._blocks import ColumnSummary, Rows
from vanishing._estimators.base import IdealEstimator
from vanishing._estimators.vca import VCA
from vanishing._fitting.frame import Frame
from vanishing._fitting.monomial.avi import split_by_null_space
from vanishing._fitting.monomial.fit import fit_monomials, guided_by
from vanishing._fitting.monomial.oavi import split_by_regression
from vanishing._fitting.monomial.terms import Tolerance
from vanishing._fitting.vca.spectrum import Normalization
from vanishing._model.ideal import Ideal
from vanishing._settings import check_setting, is_size, is_word


class _MonomialEstimator(IdealEstimator):
    """A method whose non-vanishing polynomials are monomials."""

    tol: float | Sequence[float] | Literal["auto"]
    max_degree: int | None
    normalization: Normalization
    _takes_gaps = False

    @abstractmethod
    def _fit(self, rows: Rows, tolerance: Tolerance, max_degree: int | None) -> Ideal:
        """Run the method."""

    def _check_settings(self) -> None:
        VCA(self.tol, self.max_degree, self.normalization)._check_settings()
        tol = self.tol
        usable = self.normalization == "gradient" or (is_size(tol) and bool(np.less(tol, 1)))
        check_setting("tol", tol, usable, "a number below 1 when normalization is 'paper'")

    def _find_ideal(self, rows: Rows) -> Ideal:
        if is_word(self.tol, "auto"):
            guide = VCA(max_degree=self.max_degree)._find_ideal(rows)
            return guided_by(guide, rows, self._fit, self.max_degree)
        columns, tol = ColumnSummary.of(rows), np.asarray(self.tol, dtype=np.float64)
        if self.normalization == "paper":
            tolerance = Tolerance(Frame.of(columns, rows.dtype), float(tol), "coefficients")
        elif tol.ndim == 0:
            tolerance = Tolerance.distance(columns, rows.dtype, float(tol))
        else:
            wanted = f"one number, or one for each of the {rows.n_columns} columns"
            check_setting("tol", self.tol, len(tol) == rows.n_columns, wanted)
            level = float(tol[np.argmax(columns.std)])
            tolerance = Tolerance.distance(columns, rows.dtype, level, tol / level)
        return self._fit(rows, tolerance, self.max_degree)


class AVI(_MonomialEstimator):
    """The Approximate Vanishing Ideal algorithm of Heldt et al.: the baseline for VCA.

    It finds a border basis: one generator for each monomial next to those that do not vanish. Many
    follow from the others. Monomials are ordered by DegRevLex, with the first column the greatest.
    Its methods and fitted attributes are those of `VCA`, and so are those of `OAVI`.

    Parameters
    ----------
    tol : float, one float per column, or "auto", default="auto"
        How nearly a polynomial must vanish. With gradient normalisation it is a distance in the
        data's units, as for `VCA`. 0 means exact up to rounding. "auto" takes the noise level and
        the highest degree from the equations that `VCA` finds.
    max_degree : int or None, default=None
        The highest degree to examine.
    normalization : {"gradient", "paper"}, default="gradient"
        With "paper", generators have coefficient vectors of length 1, on data that are centred and
        scaled to an RMS radius of 1, and `tol` bounds their RMS value.
    tau : float or None, default=None
        The pivot threshold: a monomial with a smaller share of a generator does not lead it. None
        is the square root of the tolerance at radius 1.

    Examples
    --------
    >>> from vanishing import AVI
    >>> AVI(tol=0).fit([[1, 0], [-1, 0], [0, 1], [0, -1]]).degrees_
    array([2, 2, 3, 3])
    """

    def __init__(
        self,
        tol: float | Sequence[float] | Literal["auto"] = "auto",
        max_degree: int | None = None,
        normalization: Normalization = "gradient",
        *,
        tau: float | None = None,
    ) -> None:
        self.tol = tol
        self.max_degree = max_degree
        self.normalization = normalization
        self.tau = tau

    def _check_settings(self) -> None:
        super()._check_settings()
        is_share = self.tau is None or (is_size(self.tau) and 0 < self.tau < 1)
        check_setting("tau", self.tau, is_share, "None or in (0, 1)")

    def _fit(self, rows: Rows, tolerance: Tolerance, max_degree: int | None) -> Ideal:
        split = partial(split_by_null_space, tau=self.tau)
        return fit_monomials(rows, tolerance, split, max_degree, full_border=True)


class OAVI(_MonomialEstimator):
    """The Oracle Approximate Vanishing Ideal algorithm of Wirth and Pokutta.

    It regresses each monomial on the smaller ones that do not vanish. On exact data that gives the
    reduced Groebner basis for DegRevLex, with the first column the greatest.

    Parameters
    ----------
    tol, max_degree, normalization
        As for `AVI`, except that with "paper" and "regression" the leading coefficient is 1.
    test : {"regression", "abm"}, default="regression"
        "abm" is Limbeck's approximate Buchberger-Moeller test. It judges a monomial by the most
        vanishing polynomial on it and the smaller ones.

    Examples
    --------
    >>> from vanishing import OAVI
    >>> OAVI(tol=0).fit([[1, 0], [-1, 0], [0, 1], [0, -1]]).degrees_
    array([2, 2, 3])
    """

    def __init__(
        self,
        tol: float | Sequence[float] | Literal["auto"] = "auto",
        max_degree: int | None = None,
        normalization: Normalization = "gradient",
        *,
        test: Literal["regression", "abm"] = "regression",
    ) -> None:
        self.tol = tol
        self.max_degree = max_degree
        self.normalization = normalization
        self.test = test

    def _check_settings(self) -> None:
        super()._check_settings()
        known = is_word(self.test, "regression", "abm")
        check_setting("test", self.test, known, "'regression' or 'abm'")

    def _fit(self, rows: Rows, tolerance: Tolerance, max_degree: int | None) -> Ideal:
        if self.normalization == "paper" and self.test == "regression":
            tolerance = replace(tolerance, size="leading")
        split = partial(split_by_regression, abm=self.test == "abm")
        return fit_monomials(rows, tolerance, split, max_degree, full_border=False)
