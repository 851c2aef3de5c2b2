"""The names of columns, and what they say about them."""

import re
from collections import Counter
from collections.abc import Iterable
from unicodedata import normalize

_KINDS = {
    "label": r"(class|label|target|category|species|diagnosis|outcome)(e?s| id| name| label)?",
    "id": r"(.+ )?(id|uuid)|index|idx|row( ?(number|no|names?))?|nr|unnamed \d+|index level \d+",
    "date": r"(.+ )?(date|datetime|timestamp)|date .+",
    "remark": r"(remark|note|comment|description)s?",
}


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


def named_like(name: str, *kinds: str) -> bool:
    """Whether `name` is usual for a column of one of these `kinds`: label, id, date or remark."""
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
    words = "id" if name in ("#", "No", "No.") else words
    return any(re.fullmatch(_KINDS[kind], words) for kind in kinds)
