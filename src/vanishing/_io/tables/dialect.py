"""How the lines of a text file are split into cells, and how to tell from a sample.

`csv.Sniffer` and CleverCSV know no runs of delimiters, and CleverCSV splits "1,5 2,5" at its
decimal commas. Importing it would also add 0.15 s to every command.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from vanishing._errors import InputError
from vanishing._io.tables.numbers import is_gap, is_number

SPACES, WIDE_SPACES, TABS = " ", "  ", "\t\t"
#: Delimiters of which a run counts as one. Wide spaces let a cell hold single ones.
_RUNS = {
    SPACES: re.compile(r'"((?:[^"]|"")*)"(?![^ \t])|([^ \t]+)'),
    WIDE_SPACES: re.compile(r'"((?:[^"]|"")*)"(?![^ \t])|([^ \t]+(?: [^ \t]+)*)'),
    TABS: re.compile(r'"((?:[^"]|"")*)"(?![^\t])|([^\t]+)'),
}
#: In order of preference, where several fit equally well.
_DELIMITERS = {
    "\t": "tabs",
    ";": "semicolons",
    ",": "commas",
    "|": "bars",
    TABS: "runs of tabs",
    SPACES: "spaces",
    WIDE_SPACES: "runs of spaces",
}
_SPELLINGS = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";"}
_COMMENT = re.compile(r"[ \t]*(#+|%+|//)")
_COMMENT_LINE = re.compile(rb"\n[ \t]*(?:[#%]|//)")
#: What starts like a comment, but is a whole cell with an id such as #7.
MARKED_ID = re.compile(r"[#%/]+\w\S*")


class TextRow(NamedTuple):
    """A row of cells without padding, and the line on which it starts."""

    line: int
    cells: list[str]
    #: For a line that starts like a comment, the text after its mark.
    comment: str | None = None

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def n_filled(self) -> int:
        """The number of cells up to the last that is not empty."""
        count = len(self.cells)
        while count and not self.cells[count - 1]:
            count -= 1
        return count


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    #: For pandas. A format that changes these, or has its own mark of a gap, has its own `split`.
    quote: str = '"'
    escape: str | None = None
    gap: str = ""

    @classmethod
    def named(cls, delimiter: str) -> "Dialect":
        """The dialect that ``--delimiter`` asks for."""
        delimiter = _SPELLINGS.get(delimiter.lower(), delimiter)
        if len(delimiter) != 1 or delimiter in '"\r\n' or delimiter.isalnum():
            raise InputError(
                f"--delimiter must be one punctuation mark, 'tab' or 'space', not {delimiter!r}."
            )
        return cls(delimiter)

    @property
    def has_runs(self) -> bool:
        return self.delimiter in _RUNS

    def __str__(self) -> str:
        return _DELIMITERS.get(self.delimiter, repr(self.delimiter))

    def is_regular(self, data: bytes) -> bool:
        """Whether pandas would split these lines as `records` does."""
        has_comment = any(mark in data for mark in b"#%/") and _COMMENT_LINE.search(b"\n" + data)
        return not (has_comment or b"\0" in data or len(self.delimiter.encode()) > 1)

    def split(self, line: str) -> list[str]:
        """The cells of one line. A blank line has none."""
        if self.delimiter not in line and not line.strip():
            return []
        if self.has_runs:
            found = _RUNS[self.delimiter].findall(line.strip())
            return [(bare or inner.replace('""', '"')).strip() for inner, bare in found]
        if self.quote not in line:
            return [cell.strip() for cell in line.split(self.delimiter)]
        return self._quoted_cells([line])

    def records(self, lines: Iterable[str], first_line: int = 1) -> Iterator[TextRow]:
        """The rows that `lines` hold. A quoted cell may run over several."""
        numbered = enumerate(lines, first_line)
        for number, line in numbered:
            mark = _COMMENT.match(line)
            first = line.partition(self.delimiter)[0].strip() if mark else ""
            is_prose = mark and not (MARKED_ID.fullmatch(first) and self.quote not in first)
            if is_prose or self.has_runs or self.quote not in line:
                cells = self.split(line)
            else:
                cells = self._quoted_cells(_continued(line, numbered))
            is_comment = mark and not (cells[0].startswith("#") and is_gap(cells[0]))
            yield TextRow(number, cells, line[mark.end() :] if mark and is_comment else None)

    def _quoted_cells(self, lines: Iterable[str]) -> list[str]:
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        try:
            return [cell.strip() for cell in next(reader)]
        except csv.Error:  # The quote is never closed.
            return [self.quote]


def _continued(line: str, numbered: Iterator[tuple[int, str]]) -> Iterator[str]:
    yield line + "\n"
    for _, following in numbered:
        yield following + "\n"
    raise csv.Error


def detect_dialect(lines: list[str]) -> Dialect:
    """The dialect under which `lines` look most like a table of numbers."""
    if lines and (told := re.fullmatch(r'"?sep=([^\w"])"?[,;]*', lines[0])):
        return Dialect(told[1])
    text = "\n".join(lines)
    dialects = [Dialect(mark) for mark in _DELIMITERS if mark == SPACES or mark in text]
    fits = {dialect: fit for dialect in dialects if (fit := _fit(dialect, lines))}
    if fits:
        return max(fits, key=fits.__getitem__)
    # One column, or no numbers: whatever the first line is split by keeps a header whole.
    first = next((line for line in lines if line.strip() and not _COMMENT.match(line)), "")
    return Dialect(next((mark for mark in "\t;," if mark in first), ";"))


def usual_width(records: list[TextRow]) -> int:
    """The commonest number of cells in the later rows, since titles come first."""
    widths = Counter(len(record.cells) for record in reversed(records[len(records) // 2 :]))
    return widths.most_common(1)[0][0]


def table_rows(records: Iterable[TextRow]) -> list[TextRow]:
    """The records that are neither blank nor comments. If all ids start with #, they are rows."""
    filled = [record for record in records if any(record.cells)]
    plain = [record for record in filled if record.comment is None]
    if len(plain) > 1:
        return plain
    return [
        record
        for record in filled
        if record.comment is None
        or (record.comment[:1].isalnum() and any(map(is_number, record.cells[1:])))
    ]


def _fit(dialect: Dialect, lines: list[str]) -> tuple[bool, int] | None:
    """Whether no cell is still several numbers, and how many rows agree on their width."""
    rows = table_rows(dialect.records(lines))
    if not rows or (width := usual_width(rows)) < 2:
        return None
    agreeing = [row for row in rows if row.n_filled <= width <= len(row.cells)]
    sample = [row.cells[:200] for row in agreeing[-20:]]
    if not any(is_number(cell) for cells in sample for cell in cells):
        return None
    n_unsplit = sum(any(map(_is_several_numbers, cells)) for cells in sample)
    return 3 * n_unsplit < len(sample), len(agreeing)


def _is_several_numbers(cell: str) -> bool:
    parts = re.split(r"[,;|\s]+", cell)
    return len(parts) > 1 and not is_number(cell) and all(map(is_number, filter(None, parts)))
