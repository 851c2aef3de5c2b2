"""Numbers and gaps as people write them.

pandas parses the plain numbers. Its `thousands` would drop a separator wherever it stands, and
read 1,5 as 15, so grouped numbers are checked here.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from vanishing._errors import InputError
from vanishing._io.tables.table import Hints, quoted

_SPREADSHEET_ERRORS = (
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
    *("#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!", "#PYTHON!", "#ERROR!"),
)
#: An empty cell in any column.
GAPS = frozenset({"", "?", "NA", "N/A", "n/a", "<NA>", "NULL", "null", "\\N", *_SPREADSHEET_ERRORS})
#: An empty cell among numbers. Among labels, these may be classes.
_NUMERIC_GAPS = frozenset({gap.lower() for gap in GAPS} | {"-", "--", ".", "none", "missing"})
TRUTHS = {"true": 1.0, "false": 0.0}
#: Stands for a formula that has no value yet. It passes for a number until its column is used.
UNCALCULATED = "=uncalculated"

#: A column of numbers has at most this many different words in it, such as marks of a gap.
MOST_MARKS = 3
#: With no more different values than this, numbers and words are grades, as in 0, 1, 2 and 3+.
MOST_GRADES = 20

_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_GROUP_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"
_ENOUGH_VOTES = 200
_MINUS = "\N{MINUS SIGN}"


def _pattern(separators: str, fraction: str, bare_fraction: str = "") -> re.Pattern[str]:
    grouped = separators and rf"|[1-9]\d{{0,2}}([{separators}])\d{{3}}(?:\1\d{{3}})*"
    digits = rf"(?:\d+{grouped})(?:{fraction})?{bare_fraction}"
    return re.compile(rf"[+\-{_MINUS}]?(?:{digits})(?:(?:[eE]|[dD](?=[+-]))[+\-{_MINUS}]?\d+)?")


_PATTERNS = {
    None: _pattern("", r"\.\d*", r"|\.\d+"),
    ".": _pattern("," + _GROUP_SPACES, r"\.\d*", r"|\.\d+"),
    ",": _pattern("." + _GROUP_SPACES, r",\d+"),
}
_PLAIN = dict.fromkeys(".," + _GROUP_SPACES, "") | {_MINUS: "-", "d": "e", "D": "e"}
_TO_PLAIN = {mark: str.maketrans(_PLAIN | {mark or ".": "."}) for mark in _PATTERNS}


def to_number(text: str, decimal: str | None = None) -> float | None:
    """The value of `text`, if it is a number. Thousands may be grouped where `decimal` is known."""
    if _PATTERNS[decimal].fullmatch(text):
        return float(text.translate(_TO_PLAIN[decimal]))
    return float(text) if _NOT_FINITE.fullmatch(text) else None


def is_number(text: str) -> bool:
    """Whether `text` is a number with either decimal mark."""
    is_finite = _PATTERNS["."].fullmatch(text) or _PATTERNS[","].fullmatch(text)
    return bool(is_finite or _NOT_FINITE.fullmatch(text) or text == UNCALCULATED)


def is_value(text: str) -> bool:
    """Whether `text` can be used as a number."""
    return is_number(text) or text.lower() in TRUTHS


def is_gap(text: str) -> bool:
    """Whether `text` stands for a missing number."""
    return text.lower() in _NUMERIC_GAPS


def is_marked(text: str, marks: Iterable[str]) -> bool:
    """Whether `text` is one of the user's `marks` of a gap, by its letters or by its value."""
    return any(
        text.lower() == mark.lower()
        or ((value := to_number(mark)) is not None and value == to_number(text))
        for mark in marks
    )


class Tally(NamedTuple):
    """How far the filled cells of a column are numbers."""

    numeric_share: float
    #: How often each text occurs that is not a number.
    words: Mapping[str, int]

    @classmethod
    def of(cls, counts: Mapping[str, int]) -> "Tally":
        """From how often each text occurs."""
        words = {text: count for text, count in counts.items() if not is_value(text)}
        total = sum(counts.values())
        return cls((total - sum(words.values())) / max(total, 1), words)

    @property
    def is_numeric(self) -> bool:
        """Whether its words are rare, or the same few marks. Ticket numbers have many words."""
        return self.numeric_share >= (0.2 if len(self.words) <= MOST_MARKS else 0.9)


def label_gaps(hints: Hints) -> frozenset[str]:
    """The labels that stand for a gap in a format that has no mark of its own."""
    return (GAPS | {"nan", "NaN", "Nan", "NAN"}).difference(filter(None, hints.keep_label or ()))


def decimal_mark(name: str, cells: Iterable[str], delimiter: str, hints: Hints) -> str | None:
    """The decimal mark that `cells` show, if any. In 1,234 and 1.234 it could be either."""
    if hints.decimal:
        return hints.decimal
    votes, doubtful, has_small_integers = {".": 0, ",": 0}, {}, False
    for cell in cells:
        if "," not in cell and "." not in cell:
            has_small_integers |= len(cell) == 3 and cell.isdigit()
            continue
        fitting = [mark for mark in votes if _PATTERNS[mark].fullmatch(cell)]
        if len(fitting) == 1:
            votes[fitting[0]] += 1
            if votes[fitting[0]] == _ENOUGH_VOTES:
                break
        elif fitting:
            doubtful["," if "," in cell else "."] = cell
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    # Semicolons are used where the comma is the decimal mark, and the point groups thousands.
    if delimiter == ";" and list(doubtful) == [","]:
        return ","
    may_group = delimiter != "," and hints.had_decimal_commas
    if "," in doubtful or (doubtful and (may_group or (delimiter == ";" and has_small_integers))):
        raise InputError(
            f"{name} has numbers like {quoted(doubtful.get(',') or doubtful['.'])}, where the mark "
            "may set off decimals or thousands. Give --decimal , or --decimal . to settle it."
        )
    return None
