"""Data frames with categories, as the frames of numbers that a classifier reads."""

from typing import Any

import numpy as np
import pandas as pd

from vanishing._blocks import dense
from vanishing._categories import coded, commonest
from vanishing._estimators.validation import is_numeric
from vanishing._model.encoding import Categories
from vanishing._typing import Floats

#: What pandas infers of the values of a column that can be categories.
_WORDS = ("string", "bytes", "mixed", "mixed-integer")


def categories_of(X: Any) -> Categories | None:
    """The categories of each column, or None if `X` is no data frame or has only numbers."""
    if not isinstance(X, pd.DataFrame) or all(dtype.kind in "biufc" for dtype in X.dtypes):
        return None
    found = tuple(_names(cells) if _holds_categories(cells) else None for _, cells in X.items())
    return None if all(names is None for names in found) else found


def with_codes(X: Any, categories: Categories | None) -> Any:
    """`X` with each category's index in its place, and NaN for each kind of gap.

    What is not a table of the right width is left for the usual checks to refuse.
    """
    if not isinstance(X, pd.DataFrame):
        if categories is None:
            return X
        table = dense(X) if hasattr(X, "shape") else np.array(X, dtype=object)
        return with_codes(pd.DataFrame(table), categories).to_numpy() if table.ndim == 2 else X
    if categories is not None and len(categories) != X.shape[1]:
        return X
    result = X.copy(deep=False)
    for place, dtype in enumerate(X.dtypes):
        if categories is not None and (names := categories[place]) is not None:
            places, values = _factorized(X.iloc[:, place])
            result.isetitem(place, coded(values, places, names))
        elif dtype.kind == "O" and is_numeric(cells := X.iloc[:, place]):
            result.isetitem(place, _numbers(cells))
    return result


def _holds_categories(cells: pd.Series) -> bool:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return True
    return pd.api.types.infer_dtype(cells, skipna=True) in _WORDS and not is_numeric(cells)


def _names(cells: pd.Series) -> tuple[str, ...]:
    places, values = _factorized(cells)
    counts = np.bincount(places[places >= 0], minlength=len(values))
    return commonest(dict(zip(values, counts.tolist(), strict=True)))


def _factorized(cells: pd.Series) -> tuple[Any, list[str]]:
    """Each row's place among the distinct texts, or -1 for a gap."""
    places, texts = pd.factorize(cells.astype(object).map(str, na_action="ignore"))
    return places, list(texts)


def _numbers(cells: pd.Series) -> Floats:
    return np.asarray(cells.astype(object).where(cells.notna(), np.nan), dtype=np.float64)
