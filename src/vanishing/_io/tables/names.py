"""The names of columns, and what they say about them."""

import re
from collections import Counter
from collections.abc import Iterable
from unicodedata import normalize

_LABEL = re.compile(
    r"(class|label|target|category|species|diagnosis|outcome)(e?s| id| name| label)?"
)
_IDENTIFIER = re.compile(
    r"(.+ )?(id|uuid)|index|idx|row( ?(number|no|names?))?|nr|unnamed \d+|index level \d+"
)
_DATE = re.compile(r"(.+ )?(date|datetime|timestamp)|date .+")
_REMARK = re.compile(r"(remark|note|comment|description)s?")


def clean_text(text: str) -> str:
    """A name or label without padding, and with its accents in one form."""
    return normalize("NFC", text.strip().strip("\0\ufeff"))


def distinct_names(cells: Iterable[str]) -> tuple[str, ...]:
    """Column names, with a number added to each that repeats."""
    names = [clean_text(cell) for cell in cells]
    taken, seen = set(names), Counter[str]()
    for column, name in enumerate(names):
        seen[name] += 1
        if name and seen[name] > 1:
            while f"{name}_{seen[name]}" in taken:
                seen[name] += 1
            names[column] = f"{name}_{seen[name]}"
    return tuple(names)


def folded(name: str) -> str:
    """`name` without the differences that retyping brings: case, spacing and letter forms."""
    return " ".join(normalize("NFKC", name).casefold().replace("_", " ").split())


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def names_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(_words(name)))


def names_identifier(name: str) -> bool:
    return name in ("#", "No", "No.") or bool(_IDENTIFIER.fullmatch(_words(name)))


def names_date(name: str) -> bool:
    return bool(_DATE.fullmatch(_words(name)))


def names_remark(name: str) -> bool:
    return bool(_REMARK.fullmatch(_words(name)))
