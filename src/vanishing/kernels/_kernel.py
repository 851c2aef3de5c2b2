"""A kernel's name and parameters, checked, and the checks of data that go with them."""

from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_array

from vanishing._blocks import dense
from vanishing._errors import InputError
from vanishing._settings import check_setting, is_count, is_size, is_word
from vanishing._typing import Floats

_NAMES = ("linear", "polynomial", "paraboloid", "gaussian", "laplacian", "sigmoid")
_SCIKIT_LEARN_NAMES = {"poly": "polynomial", "rbf": "gaussian"}


@dataclass(frozen=True)
class Kernel:
    """A kernel function. Each uses only some of the parameters."""

    name: str
    gamma: float
    degree: int
    coef0: float
    norm: int

    @classmethod
    def of(
        cls,
        n_columns: int,
        kernel: str,
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        norm: int = 2,
    ) -> Self:
        """Check the user's settings, and fill in the default gamma."""
        known = is_word(kernel, *_NAMES, *_SCIKIT_LEARN_NAMES)
        check_setting("kernel", kernel, known, f"one of {', '.join(map(repr, _NAMES))}")
        name = _SCIKIT_LEARN_NAMES.get(kernel, kernel)
        if gamma is None:
            gamma = 1.0 if name == "polynomial" else 1 / n_columns
        check_setting("gamma", gamma, is_size(gamma) and gamma > 0, "None or a number > 0")
        check_setting("degree", degree, is_count(degree), "1, 2, ...")
        finite = isinstance(coef0, Real) and is_size(abs(float(coef0)))
        check_setting("coef0", coef0, finite, "a finite number")
        check_setting("norm", norm, is_count(norm) and norm <= 2, "1 or 2")
        return cls(name, float(gamma), int(degree), float(coef0), int(norm))

    @property
    def is_radial(self) -> bool:
        """Whether it is ``exp(-gamma * d)``, for the `metric` d."""
        return self.name in ("gaussian", "laplacian")

    @property
    def metric(self) -> str:
        """SciPy's name for the distance in a radial kernel."""
        if self.name == "gaussian":
            return "sqeuclidean"
        return "euclidean" if self.norm == 2 else "cityblock"

    @property
    def is_always_psd(self) -> bool:
        return self.name != "sigmoid" and (self.name != "polynomial" or self.coef0 >= 0)


def as_matrix(X: Any, name: str) -> Floats:
    """`X` as a finite, dense float64 matrix."""
    return dense(check_array(X, accept_sparse="csr", dtype=np.float64, order="C", input_name=name))


def require_no_overflow(values: Floats, kernel: Kernel) -> None:
    if not np.isfinite(values).all():
        raise InputError(
            f"The {kernel.name} kernel overflows on these rows. "
            "Scale the data down, or lower gamma or degree."
        )


def require_room(what: str, n_values: int, max_bytes: float) -> None:
    """Refuse to allocate `n_values` floats if they are past `max_bytes`."""
    check_setting("max_bytes", max_bytes, is_size(max_bytes), "a number of bytes")
    if 8 * n_values > max_bytes:
        gigabytes = Decimal(8 * n_values) / 10**9  # A count of monomials can overflow a float.
        raise InputError(
            f"{what}, which needs {gigabytes:.3g} GB where the limit is {max_bytes / 1e9:.3g} GB. "
            "Lower the degree, or raise max_bytes."
        )
