"""The names of categories, which must come out alike from a file and from a data frame."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from unicodedata import normalize

import numpy as np

from vanishing._typing import Floats, Indices

#: A column's rarer categories all count as one without a name, and so do those seen only once.
MAX_CATEGORIES = 250
UNNAMED = -1
_FRACTION = re.compile(r"[+-]?\d*\.\d*[1-9]0*")


def exact_number(text: str) -> Decimal | None:
    """The value of a plain numeral of ordinary size, whatever the caller's decimal context."""
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    is_plain = "_" not in text and number.is_finite() and abs(number.adjusted()) < 18
    return number if is_plain else None


def category_name(value: object) -> str:
    """One text for values that parsers confuse: 7, 7.0 and 007, or True and TRUE."""
    text = normalize("NFC", str(value).strip())
    if text.lower() in ("true", "false"):
        return text.lower()
    if len(text) > 26 or (number := exact_number(text)) is None:
        return text
    digits = f"{number:f}" if number else "0"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def spelled_apart(texts: Iterable[str]) -> set[str]:
    """Codes such as 1.1 and 1.10: fractions of one value that stand in the same column."""
    spellings = defaultdict[str, set[str]](set)
    for text in filter(_FRACTION.fullmatch, texts):
        spellings[category_name(text)].add(text)
    return {text for group in spellings.values() if len(group) > 1 for text in group}


def totals_by_name(counts: Iterable[tuple[str, float]]) -> dict[str, float]:
    """How often each category occurs, from how often each text does."""
    present = [(text, count) for text, count in counts if count]
    apart, totals = spelled_apart(text for text, _ in present), defaultdict[str, float](float)
    for text, count in present:
        totals[text if text in apart else category_name(text)] += count
    return totals


def commonest(counts: Iterable[tuple[str, float]]) -> tuple[str, ...]:
    """The sorted names of the categories that are worth one, from how often each text occurs."""
    ranked = sorted((-count, name) for name, count in totals_by_name(counts).items() if count > 1)
    return tuple(sorted(name for _, name in ranked[:MAX_CATEGORIES]))


def coded(texts: Sequence[str], places: Indices, names: Sequence[str]) -> Floats:
    """The index among `names` of each of ``texts[places]``. A place of -1 is a gap."""
    index = {name: number for number, name in enumerate(names)}
    codes = (index.get(text if text in index else category_name(text), UNNAMED) for text in texts)
    return np.array([*codes, np.nan])[places]
