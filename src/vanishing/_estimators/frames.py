"""Data frames with categories, as the frames of numbers that a classifier reads."""

from itertools import filterfalse, islice
from typing import Any

import numpy as np
import pandas as pd

from vanishing._blocks import dense
from vanishing._categories import coded, commonest
from vanishing._errors import warn
from vanishing._estimators.validation import is_numeric
from vanishing._io.tables.chunks import factorized
from vanishing._io.tables.numbers import is_number
from vanishing._model.encoding import Categories
from vanishing._typing import Floats, Indices

#: What pandas infers of the values of a column that can be categories.
_WORDS = ("string", "bytes", "mixed", "mixed-integer")
#: A column of text with more distinct numbers than this, and few words, was meant as numbers.
_MOST_GRADES, _MOST_MARKS = 20, 3


def categories_of(X: Any, sample_weight: Any = None) -> Categories | None:
    """The categories of each column, or None if `X` is no data frame or has only numbers."""
    if not isinstance(X, pd.DataFrame) or all(dtype.kind in "biufc" for dtype in X.dtypes):
        return None
    copies = np.ones(len(X))
    if sample_weight is not None and np.shape(sample_weight) in [(), (len(X),)]:
        weights = np.asarray(sample_weight, np.float64)  # The fit refuses those that are wrong.
        copies *= np.where(weights > 1, weights, weights > 0)
    found = tuple(
        _names(cells, copies) if _holds_categories(cells) else None for _, cells in X.items()
    )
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
    if cells.dtype.kind in "biufcmM":
        return False
    kind = pd.api.types.infer_dtype(cells.astype(object), skipna=True)
    return kind in _WORDS and not is_numeric(cells)


def _names(cells: pd.Series, copies: Floats) -> tuple[str, ...]:
    places, values = _factorized(cells)
    counts = np.bincount(places[places >= 0], copies[places >= 0], len(values))
    if not isinstance(cells.dtype, pd.CategoricalDtype) and len(values) > _MOST_GRADES:
        words = [*islice(filterfalse(is_number, values), _MOST_MARKS + 1)]
        if len(words) <= _MOST_MARKS:
            warn(
                f"The column {cells.name!r} is read as categories, because it has {words} among "
                "its numbers. If those mark gaps, convert it with pd.to_numeric(errors='coerce'). "
                "If it does hold categories, give it the type 'category'."
            )
    return commonest(zip(values, counts.tolist(), strict=True))


def _factorized(cells: pd.Series) -> tuple[Indices, list[str]]:
    """Each row's place among the texts, or -1 for a gap. As in a file, a blank cell is a gap."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        places, texts = factorized(pd.Series(cells.cat.categories))
        places = np.append(places, -1)[cells.cat.codes]
    else:
        places, texts = factorized(cells)
    is_blank = np.array([*(not text for text in texts), True])
    return np.where(is_blank[places], -1, places), texts


def _numbers(cells: pd.Series) -> Floats:
    return np.asarray(cells.astype(object).where(cells.notna(), np.nan), dtype=np.float64)
