"""Vanishing Component Analysis: find the polynomial equations that points satisfy.

The names in ``__all__`` are public. Every module that starts with an underscore is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vanishing._estimators.classifier import VCAClassifier
    from vanishing._estimators.features import VCAFeatures
    from vanishing._estimators.law_regressor import LawRegressor
    from vanishing._estimators.monomial import AVI, OAVI
    from vanishing._estimators.outliers import VCAOutlierDetector
    from vanishing._estimators.persistence import export, load, save
    from vanishing._estimators.regressor import VCARegressor
    from vanishing._estimators.vca import VCA

__version__ = "0.1.0"
__all__ = [
    "AVI",
    "OAVI",
    "VCA",
    "LawRegressor",
    "VCAClassifier",
    "VCAFeatures",
    "VCAOutlierDetector",
    "VCARegressor",
    "export",
    "load",
    "save",
]

# Imported on first use: scikit-learn is slow to load, and `vanishing predict` never needs it.
_HOMES = {
    "AVI": "monomial",
    "LawRegressor": "law_regressor",
    "OAVI": "monomial",
    "VCA": "vca",
    "VCAClassifier": "classifier",
    "VCAFeatures": "features",
    "VCAOutlierDetector": "outliers",
    "VCARegressor": "regressor",
    "export": "persistence",
    "load": "persistence",
    "save": "persistence",
}


def __getattr__(name: str) -> Any:
    if name in ("kernels", "plots"):
        return import_module(f"vanishing.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'vanishing' has no attribute {name!r}")
    return getattr(import_module(f"vanishing._estimators.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
