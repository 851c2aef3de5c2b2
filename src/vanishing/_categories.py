"""The names of categories, which must come out alike from a file and from a data frame."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from unicodedata import normalize

import numpy as np

from vanishing._typing import Floats, Indices

#: A column's rarer categories all count as one without a name, and so do those seen only once.
MAX_CATEGORIES = 250
UNNAMED = -1


def category_name(value: object) -> str:
    """One text for values that parsers confuse: 7, 7.0 and 007, or True and TRUE."""
    text = normalize("NFC", str(value).strip())
    if text.lower() in ("true", "false"):
        return text.lower()
    try:
        number = Decimal(text)
    except InvalidOperation:
        return text
    if "_" in text or not number.is_finite() or abs(number.adjusted()) > 17 or len(text) > 26:
        return text
    return f"{number.normalize() + 0:f}"


def commonest(counts: Iterable[tuple[str, float]]) -> tuple[str, ...]:
    """The sorted names of the categories that are worth one, from how often each text occurs."""
    totals = defaultdict[str, float](float)
    for text, count in counts:
        totals[category_name(text)] += count
    ranked = sorted((-count, name) for name, count in totals.items() if count > 1)
    return tuple(sorted(name for _, name in ranked[:MAX_CATEGORIES]))


def coded(texts: Sequence[object], places: Indices, names: Sequence[str]) -> Floats:
    """The index among `names` of each of ``texts[places]``. A place of -1 is a gap."""
    index = {name: number for number, name in enumerate(names)}
    return np.array([*(index.get(category_name(text), UNNAMED) for text in texts), np.nan])[places]
