"""CSV, TSV and space-aligned text. The layout is found here, and pandas does the parsing."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from vanishing._errors import InputError
from vanishing._io.tables.dialect import MARKED_ID, SPACES, Dialect, TextRow, detect_dialect
from vanishing._io.tables.header import Heading, find_heading, is_bare_id
from vanishing._io.tables.names import distinct_names
from vanishing._io.tables.numbers import GAPS, decimal_mark, is_gap, is_value, label_gaps
from vanishing._io.tables.source import Source, Span
from vanishing._io.tables.table import Batch, Hints, Origin, Piece, Table, counted, quoted

#: Bytes in one piece. pandas has a fixed cost for each column, so wide tables get larger pieces.
PIECE_BYTES, _BYTES_PER_COLUMN = 2**22, 2**14


@dataclass(frozen=True)
class TextLayout:
    """How the rows of a text file are written."""

    origin: Origin
    dialect: Dialect
    n_columns: int
    #: A row with fewer cells has lost one, and there is no telling which.
    n_required: int
    #: How many cells most rows have, with those that trailing delimiters make.
    n_usual: int
    #: The columns that are known to hold numbers.
    numeric: tuple[int, ...] = ()
    #: Whether a line of empty cells is a row of gaps. If not, it is skipped like a blank line.
    has_empty_rows: bool = False

    def is_row(self, record: TextRow) -> bool:
        """Whether a line is data. It may start like a comment, with a label or id such as #7."""
        is_full = len(record.cells) >= self.n_required
        if record.comment is None:
            return any(record.cells) or (self.has_empty_rows and is_full)
        if 0 in self.numeric or not is_full:
            return False
        if not (filled := [cell for at in self.numeric if not is_gap(cell := record.cell(at))]):
            return bool(MARKED_ID.fullmatch(record.cells[0]))
        return record.n_filled <= self.n_columns and 2 * sum(map(is_value, filled)) >= len(filled)

    def pieces(self, source: Source, skip: int, trim: int, size: int | None = None) -> list[Piece]:
        """The file without its first `skip` lines and last `trim` bytes, in pieces of `size`."""
        usual = min(max(PIECE_BYTES, _BYTES_PER_COLUMN * (self.n_columns - 256)), 4 * PIECE_BYTES)
        spans = source.spans(size or usual, skip, trim, self.dialect.quote.encode())
        return [Piece(self.origin, partial(self._read, span)) for span in spans]

    def _read(self, span: Span, verbatim: tuple[int, ...]) -> Iterator[Batch]:
        data = span.read()
        yield self._regular(span, data, verbatim) or self._irregular(span, data, verbatim)

    def _regular(self, span: Span, data: bytes, verbatim: tuple[int, ...]) -> Batch | None:
        """The cells, if every line is empty or one full row."""
        if not self.dialect.is_regular(data):
            return None
        try:
            frame = self._parse(data, self.dialect, verbatim)
        except ValueError:
            return None
        lines = pd.RangeIndex(span.first_line, span.first_line + span.n_lines)
        if len(frame) != len(lines):
            ends = np.flatnonzero(np.frombuffer(data + b"\n", np.uint8) == ord("\n"))
            lines = lines[np.diff(ends, prepend=-1)[: len(lines)] > 1]
        if len(frame) != len(lines) or not self._are_full(frame, data):
            return None
        frame = frame.set_axis(lines).reindex(columns=range(self.n_columns))
        return Batch(frame, span.n_lines - len(lines))

    def _are_full(self, frame: pd.DataFrame, data: bytes) -> bool:
        """Whether no row is too long, too short or blank. pandas pads a short row silently."""
        spare = frame.iloc[:, self.n_columns :]
        if frame.shape[1] < self.n_required or (spare.size and spare.notna().any(axis=None)):
            return False
        doubtful = frame[self.n_required - 1].isna()
        if not doubtful.any():
            return True
        if self.dialect.has_runs or self.dialect.quote.encode() in data:
            return False
        n_cells = data.count(self.dialect.delimiter.encode()) + len(frame)
        return n_cells == frame.size and not frame[doubtful].isna().all(axis=1).any()

    def _irregular(self, span: Span, data: bytes, verbatim: tuple[int, ...]) -> Batch:
        """Check the lines one by one, and hand pandas a regular copy of those that are rows."""
        regular, lines, n_skipped = io.StringIO(), [], 0
        writer = csv.writer(regular, delimiter=";", lineterminator="\r\n")
        if "\0" in (text := data.decode()):
            # pandas ends a cell at NUL, which would turn 1, NUL, 5 into 1.
            text = re.sub(r"(?<=[\d.,])\0+(?=[\d.,]*\d)", "\ufffd", text).replace("\0", "")
        text_lines = text.removesuffix("\x1a").removesuffix("\n").split("\n")
        for record in self.dialect.records(text_lines, span.first_line):
            if self.is_row(record):
                writer.writerow(self._full_row(record))
                lines.append(record.line)
            else:
                n_skipped += 1
        if not lines:
            return Batch(pd.DataFrame(columns=range(self.n_columns)), n_skipped)
        frame = self._parse(regular.getvalue().encode(), Dialect(";"), verbatim)
        return Batch(frame.set_axis(lines), n_skipped)

    def _full_row(self, record: TextRow) -> list[str]:
        cells, width = record.cells, self.n_columns
        if cells == [self.dialect.quote]:
            raise InputError(f"{self.origin.at(record.line)}: a quote is opened and never closed.")
        if len(cells) == width:
            return cells
        if len(cells) >= self.n_required and record.n_filled <= width:
            return cells[:width] + [""] * (width - len(cells))
        if self.dialect.delimiter == "\t" and sum(map(bool, cells)) == width:
            return [cell for cell in cells if cell]
        found = record.n_filled if len(cells) > width else len(cells)
        raise InputError(
            f"{self.origin.at(record.line)} has {counted(found, 'cell')} where the table has "
            f"{width}, separated by {self.dialect}. It starts with {quoted(cells[0])}. "
            "Correct that line, or set --delimiter or --skip."
        )

    def _parse(self, data: bytes, dialect: Dialect, verbatim: tuple[int, ...]) -> pd.DataFrame:
        decimal = self.origin.decimal or "."
        # Only marks that may occur, since pandas prepares each one anew for each column.
        holds = cache(data.__contains__)
        marks = [mark for mark in GAPS & self.origin.label_gaps if all(map(holds, mark.encode()))]
        gaps: Any = [*marks, dialect.gap]
        if verbatim and any(marks):
            width = max(self.n_usual, self.n_columns)
            gaps = dict.fromkeys(range(width), gaps) | {at: ["", dialect.gap] for at in verbatim}
        return pd.read_csv(
            io.BytesIO(data),
            sep=r"\s+" if dialect.delimiter == SPACES else dialect.delimiter,
            quotechar=dialect.quote,
            escapechar=dialect.escape,
            skipinitialspace=True,
            decimal=decimal,
            header=None,
            dtype=dict.fromkeys(verbatim, object) or None,
            keep_default_na=False,
            na_values=gaps,
            low_memory=False,
            **({"float_precision": "legacy"} if _would_lose_digits(data, decimal) else {}),
        )


def _would_lose_digits(data: bytes, decimal: str) -> bool:
    """The usual parser of older pandas reads 17 digits of a number, and counts leading zeros.

    Its "legacy" parser reads them all, and is off in the last bit or two. The exact one is several
    times slower.
    """
    if not _pandas_drops_digits():
        return False
    codes = np.frombuffer(data, np.uint8)
    run = (codes - np.uint8(ord("0")) < 10) | (codes == ord(decimal))
    for step in (1, 2, 4, 8, 3):  # What is left marks 19 in a row: 18 digits and the decimal mark.
        run = run[step:] & run[:-step]
    return bool(run.any())


@cache
def _pandas_drops_digits() -> bool:
    return pd.read_csv(io.StringIO("x\n" + "0" * 20 + "1.5"))["x"][0] != 1.5


def open_delimited(source: Source, hints: Hints, unit: str = "line") -> Table:
    """Find the layout of a text file from its first and last lines."""
    skip = hints.skip or 0
    lines = source.head(skip)
    dialect = Dialect.named(hints.delimiter) if hints.delimiter else detect_dialect(lines)
    records = list(dialect.records(lines, skip + 1))
    last, widths = source.unfinished_line(), [len(record.cells) for record in records[-3:]]
    if last and len(widths) == 3 and widths[2] < min(widths[:2]):
        records.pop()  # In a short file, it would have a say in the table's width.
    heading = find_heading(source.name, records, dialect, hints)
    cells = (cell for row in heading.rows for cell in row.cells)
    decimal = decimal_mark(source.name, cells, dialect.delimiter, hints)
    origin = Origin(source.name, unit, decimal, label_gaps=label_gaps(hints))
    layout = _layout(origin, dialect, heading, hints)
    trim, footer = _footer(source, dialect, heading, hints)
    ending = _last_cells(source, dialect) if last and not trim else []
    cut, remarks = source.cut_short(ending, layout.n_required, len(ending) - 1 in heading.numeric)
    if not heading.names and hints.header is None and heading.starts_wild(decimal):
        remarks += (
            f"The numbers on {unit} {heading.rows[0].line} of {source.name} lie far from those "
            "below. If they name the columns, give --header.",
        )

    notes = [*source.wrapping]
    notes += [f"separated by {dialect}"] if unit == "line" and layout.n_columns > 1 else []
    notes += ["decimal commas"] if decimal == "," else []
    notes += ["a header" if heading.names else "no header"]
    if heading.n_titles:
        notes += [f"{counted(heading.n_titles, 'other ' + unit)} above the data skipped"]
    notes += [f"closing {unit} {quoted(text)} skipped" for text in footer]
    names = heading.names and heading.names + [""] * (layout.n_columns - len(heading.names))
    pieces = layout.pieces(source, _lines_above(records, heading, layout), trim + cut)
    distinct = distinct_names(names) if names else None
    return Table(source.name, layout.n_columns, pieces, tuple(notes), distinct, remarks=remarks)


def _layout(origin: Origin, dialect: Dialect, heading: Heading, hints: Hints) -> TextLayout:
    width = heading.width
    usual = [row for row in heading.rows if len(row.cells) == width]
    n_used = max(row.n_filled for row in usual)
    n_columns = max(n_used, len(heading.names or ()))
    # Some programs leave out the empty cells at the end of a row, such as absent remarks.
    n_required = n_used
    if heading.names and n_used == n_columns and not dialect.has_runs:
        last = {row.cells[n_used - 1] for row in usual}
        if len(last) > 1 and "" in last and n_used - 1 not in heading.numeric:
            n_required = max(n_used - 1, 1)
    numeric = tuple(heading.numeric)
    return TextLayout(origin, dialect, n_columns, n_required, width, numeric, hints.held_out)


def _lines_above(records: list[TextRow], heading: Heading, layout: TextLayout) -> int:
    """The lines before the data. Rows that are empty or look like comments may come first."""
    first = heading.rows[0]
    for record in reversed(records[: records.index(first)]):
        if layout.is_row(record) and (record.comment is not None or not any(record.cells)):
            first = record
        elif record.cells:
            break
    return first.line - 1


def _last_cells(source: Source, dialect: Dialect) -> list[str]:
    """Those of the last line, unless it is blank, a comment or the end of a longer row."""
    lines = [source.decode(line).rstrip("\r\n") for line in source.tail()]
    *_, last = dialect.records(lines)
    is_comment = last.comment is not None and not MARKED_ID.fullmatch(last.cells[0])
    return [] if last.line < len(lines) or is_comment or not any(last.cells) else last.cells


def _footer(
    source: Source, dialect: Dialect, heading: Heading, hints: Hints
) -> tuple[int, list[str]]:
    """How many bytes at the end hold no data, and how each line of text among them starts."""
    trim, texts = 0, list[str]()
    for line in reversed(source.tail()):
        text = source.decode(line).rstrip("\r\n")
        cells = dialect.split(text)
        if any(cells):
            if text.count(dialect.quote) % 2 or len(texts) == 8 or not heading.is_footer(cells):
                break
            if hints.held_out and is_bare_id(cells, heading.rows):
                break
            texts.insert(0, next(filter(None, cells)))
            if texts[0] in texts[1:]:  # A class that is called "max", say, in a sorted file.
                return 0, []
        trim += len(line)
    return (trim, texts) if texts or not hints.held_out else (0, [])
