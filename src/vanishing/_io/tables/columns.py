"""What each column of a table holds, and which columns a user's words refer to."""

import difflib
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from vanishing._errors import InputError
from vanishing._io.tables.chunks import factorized, read_ahead
from vanishing._io.tables.names import clean_text, folded
from vanishing._io.tables.numbers import GAPS, TRUTHS, Tally, is_gap, is_marked, to_number
from vanishing._io.tables.table import NoRowsError, Table, listed, quoted

_SAMPLE_ROWS, _SAMPLE_CELLS = 5000, 2**20
_DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}([T ].*)?|\d\d?:\d\d(:[\d.,]+)?( ?[AP]M)?"
    r"|(\d\d?[ -][a-z]{3,9}\.?[ -]|[a-z]{3,9}\.? \d\d?,? )\d{2,4}( .*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Profile:
    """What a sample shows of one column."""

    n_rows: int
    n_filled: int
    n_distinct: int
    tally: Tally
    is_date: bool
    #: These describe its numbers alone.
    is_whole: bool = False
    low: float = np.inf
    high: float = -np.inf
    counts_rows: bool = False

    @property
    def is_mostly_empty(self) -> bool:
        return 2 * self.n_filled < self.n_rows


def profiles(table: Table) -> list[Profile]:
    """Describe each column from the table's start, middle and end, since rows may be sorted."""
    if table.label is not None and not table.names:
        return []  # The columns of a bare matrix beside its labels are all meant as features.
    places = sorted({0, len(table.pieces) // 2, len(table.pieces) - 1})
    frames = [next(cells).frame for cells in read_ahead(table.pieces[at].read(()) for at in places)]
    if not (frames := [frame for frame in frames if len(frame)]):
        raise NoRowsError(table.name)
    share = max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // table.n_columns) // len(frames), 20)
    random = np.random.default_rng(0)
    picks = [np.sort(random.permutation(len(frame))[:share]) for frame in frames]
    sample = pd.concat([frame.iloc[rows] for frame, rows in zip(frames, picks, strict=True)])
    columns = sample.iloc[:, : table.n_columns].items()  # A part may also hold its index.
    return [_profile(table, column, cells, picks[0]) for column, cells in columns]


def _profile(table: Table, column: int, cells: pd.Series, rows: np.ndarray) -> Profile:
    """`rows` says where in the first frame each of the first cells stood."""
    origin, declared = table.pieces[0].origin, table.declared.get(column)
    is_date, is_text = declared == "dates", declared == "text"
    if is_date or declared == "objects":
        n_filled = int(cells.count())
        return Profile(len(cells), n_filled, n_filled, Tally(0, {}), is_date)

    def is_filled(text: str) -> bool:
        is_word = text not in origin.label_gaps and (is_text or text in GAPS)
        return (is_word or not is_gap(text)) and not is_marked(text, table.missing)

    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(float)
        filled = values[~np.isnan(values)]
        n_filled, n_distinct, tally = len(filled), len(np.unique(filled)), Tally(1, {})
    else:
        codes, texts = factorized(cells)
        counts = Counter(text for code in codes[codes >= 0] if is_filled(text := texts[code]))
        n_filled, n_distinct, tally = counts.total(), len(counts), Tally.of(counts)
        parsed = [TRUTHS.get(text.lower(), to_number(text, origin.decimal)) for text in texts]
        values = np.array([*parsed, None], float)[codes]
        is_date = 2 * sum(bool(_DATE.fullmatch(text)) for text in texts[:50]) > len(texts[:50])
    numbers = values[np.isfinite(values)]
    offsets = values[: len(rows)] - rows
    return Profile(
        len(cells),
        n_filled,
        n_distinct,
        tally._replace(numeric_share=0) if is_text else tally,
        is_date,
        is_whole=bool((numbers == numbers.round()).all()),
        low=float(numbers.min(initial=np.inf)),
        high=float(numbers.max(initial=-np.inf)),
        counts_rows=len(rows) >= 10 and bool((offsets == offsets[0].round()).all()),
    )


def named_column(table: Table, name: str) -> int | None:
    """The column with this name, or else the only one that differs in case or spacing alone."""
    names = [table.name_of(column) for column in range(table.n_columns)]
    if name and name in names:
        return names.index(name)
    close = [at for at, other in enumerate(names) if other and folded(other) == folded(name)]
    return close[0] if len(close) == 1 else None


def one_column(table: Table, flag: str, word: str) -> int:
    """The column that `word` gives by number from 1, or by name."""
    word = clean_text(word)
    if re.fullmatch(r"[0-9]{1,9}", word) and 1 <= int(word) <= table.n_columns:
        return int(word) - 1
    if (column := named_column(table, word)) is not None:
        return column
    known = f"Give a number from 1 to {table.n_columns}"
    if not table.names:
        known += ", as its columns have no names"
    elif close := difflib.get_close_matches(word, table.names, 1):
        known = f"The nearest name is {quoted(close[0])}. {known}, or a name"
    else:
        known += f", or one of {listed([quoted(name) for name in table.names if name])}"
    raise InputError(f"{flag}: {table.name} has no column {quoted(word)}. {known}.")


def column_list(table: Table, words: str, flag: str = "--columns") -> list[int]:
    """The columns of a list such as ``x,y`` or ``2-5,8``, in its order."""
    columns: list[int] = []
    for word in [words] if named_column(table, words) is not None else words.split(","):
        span = re.fullmatch(r"\s*([0-9]+)\s*(?:-|\.\.)\s*([0-9]*)\s*", word)
        if span is None or named_column(table, word.strip()) is not None:
            columns.append(one_column(table, flag, word))
            continue
        first = one_column(table, flag, span[1])
        last = one_column(table, flag, span[2]) if span[2] else table.n_columns - 1
        if last < first:
            raise InputError(f"{flag}: the range {word} runs backwards. Put the lower end first.")
        columns += range(first, last + 1)
    if len(set(columns)) < len(columns):
        repeated = pd.Index(columns)[pd.Index(columns).duplicated()][0]
        raise InputError(f"{flag} gives {table.mention(repeated)} twice. Give each once.")
    return columns
