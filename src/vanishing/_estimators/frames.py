"""Data frames of any library, as the pandas frames of numbers that an estimator reads."""

from itertools import filterfalse
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from vanishing._blocks import dense
from vanishing._categories import MAX_CATEGORIES, UNNAMED, coded, commonest, spelled_apart
from vanishing._errors import InputError, warn
from vanishing._io.tables.chunks import factorized
from vanishing._io.tables.names import folded
from vanishing._io.tables.numbers import MOST_GRADES, MOST_MARKS, is_number, to_number
from vanishing._io.tables.table import listed, quoted
from vanishing._model.encoding import Categories
from vanishing._typing import Floats

#: What pandas infers of the values of a column that can be categories.
_WORDS = ("string", "bytes", "mixed", "mixed-integer")


def in_pandas(X: Any) -> Any:
    """A polars, Arrow or other frame as one of pandas. Anything else is returned as it is."""
    if nw.dependencies.is_polars_lazyframe(X):
        raise InputError("A lazy frame holds no rows yet. Give the result of its collect().")
    if isinstance(X, np.ndarray | pd.DataFrame) or not nw.dependencies.is_into_dataframe(X):
        return X
    # Column by column, since polars' own to_pandas needs pyarrow.
    columns = {}
    for column in nw.from_native(X, eager_only=True).iter_columns():
        cells = column.to_numpy() if column.dtype.is_numeric() else column.to_list()
        is_declared = column.dtype in (nw.Categorical, nw.Enum)
        columns[column.name] = pd.Series(cells, dtype="category" if is_declared else None)
    return pd.DataFrame(columns, copy=False)


def with_numbers(X: pd.DataFrame) -> pd.DataFrame:
    """`X` with floats in each column of objects or numerals that are numbers, and NaN for gaps."""
    result = X.copy(deep=False)
    for place, dtype in enumerate(X.dtypes):
        if dtype.kind in "OSU" and (values := _numbers(X.iloc[:, place])) is not None:
            result.isetitem(place, values)
    return result


def why_not_numbers(cells: pd.Series) -> str:
    """The cause and the remedy, for a column that looks like numbers. Otherwise nothing."""
    texts = factorized(cells)[1] if _has_words(cells) else []
    words = [*filterfalse(is_number, filter(None, texts))]
    if len(words) > MOST_MARKS or 2 * len(words) >= len(texts):
        return ""
    if not words and (odd := [text for text in texts if text and to_number(text) is None]):
        return (
            f"it has numbers with decimal commas or grouped digits, such as {quoted(odd[0])}. "
            "Read the table again with its decimal and thousands marks, as in decimal=','."
        )
    if not words and (apart := sorted(spelled_apart(texts))):
        return f"it has {listed(map(quoted, apart), 2)}. If it holds numbers, convert it."
    return (
        f"it has {words or ['']} among its numbers. If those mark gaps, convert it with "
        "pd.to_numeric(errors='coerce')."
    )


def categories_of(X: Any, sample_weight: Any = None) -> Categories | None:
    """The categories of each column, or None if `X` is no data frame or has only numbers."""
    if not isinstance(X := in_pandas(X), pd.DataFrame):
        return None
    copies = np.ones(len(X))
    if sample_weight is not None and np.shape(sample_weight) in [(), (len(X),)]:
        weights = np.asarray(sample_weight, np.float64)  # The fit refuses those that are wrong.
        copies *= np.where(weights > 1, weights, weights > 0)
    found = tuple(_names(cells, copies) for _, cells in X.items())
    return None if all(names is None for names in found) else found


def with_codes(X: Any, categories: Categories | None) -> Any:
    """`X` with each category's index in its place, and NaN for a gap among categories.

    What is not a table of the right width is left for the usual checks to refuse.
    """
    if categories is None:
        return X
    if not isinstance(X := in_pandas(X), pd.DataFrame):
        table = dense(X) if hasattr(X, "shape") else np.array(X, dtype=object)
        if table.ndim != 2:
            return X
        return with_numbers(with_codes(pd.DataFrame(table), categories)).to_numpy()
    if len(categories) != X.shape[1]:
        return X
    result = X.copy(deep=False)
    for place, names in enumerate(categories):
        if names is not None:
            places, texts = factorized(X.iloc[:, place])
            result.isetitem(place, codes := coded(texts, places, names))
            unseen = [texts[at] for at in np.unique(places[codes == UNNAMED])]
            _warn_of_slips(X.columns[place], unseen, names)
    return result


def _warn_of_slips(column: object, unseen: list[str], names: tuple[str, ...]) -> None:
    """An unseen category is no fault, unless it is a known one that was typed another way."""
    known = {folded(name) for name in names} if unseen else set()
    if slips := [quoted(text) for text in unseen if folded(text) in known]:
        warn(
            f"The column {column!r} has values that count as unseen, though they differ from its "
            f"categories only in case or spacing: {listed(slips)}. Spell them alike."
        )


def _numbers(cells: pd.Series) -> Floats | None:
    objects = cells.to_numpy(object, na_value=np.nan)
    if any(isinstance(cell, str) and "_" in cell for cell in objects):
        return None  # Python would read both 1_11 and 11_1 as 111.
    try:
        return objects.astype(np.float64)
    except (TypeError, ValueError):
        return None


def _has_words(cells: pd.Series) -> bool:
    return cells.dtype.kind in "OSU" and pd.api.types.infer_dtype(cells.astype(object)) in _WORDS


def _names(cells: pd.Series, copies: Floats) -> tuple[str, ...] | None:
    """The column's categories, or None if it does not hold any."""
    is_declared = isinstance(cells.dtype, pd.CategoricalDtype)
    if not (is_declared or _has_words(cells)):
        return None
    places, texts = factorized(cells)
    if not is_declared:
        are_codes = len(texts) <= MAX_CATEGORIES and spelled_apart(texts)
        if not are_codes and _numbers(cells) is not None:
            return None
        if len(texts) > MOST_GRADES and (why := why_not_numbers(cells)):
            warn(
                f"The column {cells.name!r} is read as categories, because {why} "
                "If it does hold categories, give it the type 'category'."
            )
    counts = np.bincount(places[places >= 0], copies[places >= 0], len(texts))
    return commonest(zip(texts, counts.tolist(), strict=True))
