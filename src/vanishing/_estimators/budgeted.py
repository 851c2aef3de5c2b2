"""What the classifier and the regressor share: a budget, and rows with categories and gaps."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np
from sklearn.utils import check_random_state

from vanishing._distributed.collections import is_dask
from vanishing._errors import InputError
from vanishing._estimators.base import Estimator
from vanishing._estimators.frames import with_codes
from vanishing._estimators.validation import map_rows
from vanishing._fitting.training.budget import Budget
from vanishing._model.classifier import Classifier
from vanishing._model.frontier import Size
from vanishing._model.regressor import Regressor
from vanishing._settings import check_count, check_setting, is_word
from vanishing._typing import Array, Matrix

Fitted = TypeVar("Fitted", Classifier, Regressor)


class BudgetedEstimator(Estimator[Fitted]):
    max_ops: int | Literal["auto"]
    max_bytes: int | None
    precision: Literal["float", "int8"]
    random_state: int | np.random.RandomState | None

    @property
    def n_ops_(self) -> int:
        return self._fitted.n_ops

    @property
    def n_bytes_(self) -> int:
        return self._fitted.n_bytes

    @property
    def frontier_(self) -> list[Size]:
        return [] if self._fitted.frontier is None else self._fitted.frontier.sizes

    def _check_settings(self) -> None:
        check_count("max_ops", self.max_ops, "auto")
        check_count("max_bytes", self.max_bytes, None)
        is_known = is_word(self.precision, "float", "int8")
        check_setting("precision", self.precision, is_known, "'float' or 'int8'")

    def _budget(self) -> Budget:
        max_ops = np.inf if self.max_ops == "auto" else int(self.max_ops)
        max_bytes = np.inf if self.max_bytes is None else int(self.max_bytes)
        return Budget(max_ops, max_bytes, is_int8=self.precision == "int8")

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _map_rows(self, X: Any, function: Callable[[Matrix], Array]) -> Array:
        categories = self._fitted.categories
        if categories is not None and any(each is not None for each in categories):
            if is_dask(X):
                raise InputError(
                    "A model with categories takes rows that are in memory. On Dask, give its "
                    "method to map_partitions."
                )
            X = with_codes(X, categories)
        return map_rows(self, X, function)
