"""What the name of a column says about it."""

import re
from unicodedata import normalize

_LABEL = re.compile(
    r"(class|label|target|category|species|diagnosis|outcome)(e?s| id| name| label)?"
)
_IDENTIFIER = re.compile(
    r"(.+ )?(id|uuid)|index|idx|row( ?(number|no|names?))?|nr|unnamed \d+|index level \d+"
)
_DATE = re.compile(r"(.+ )?(date|datetime|timestamp)|date .+")
_REMARK = re.compile(r"(remark|note|comment|description)s?")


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
