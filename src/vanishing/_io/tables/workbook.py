"""Excel workbooks. A sheet is copied out as text, so one set of rules finds the table in both."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import Any

from vanishing._errors import InputError, import_extra
from vanishing._io.tables.delimited import open_delimited
from vanishing._io.tables.numbers import is_number
from vanishing._io.tables.source import Scratch, Source
from vanishing._io.tables.table import Hints, NoRowsError, Table, decoding, listed, quoted


def open_workbook(source: Source, hints: Hints, scratch: Scratch) -> Table:
    openpyxl = import_extra("openpyxl", "files")
    with (
        decoding(source.name, "an Excel workbook"),
        warnings.catch_warnings(action="ignore"),  # They are about styles and the like.
        source.path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        title = _choose(source.name, sheets, hints.sheet)
        copy = Source(source.name, scratch.keep(_as_csv(sheets[title]), "Reading the sheet"))
    others = [quoted(other) for other in sheets if other != title]
    note = f"sheet {quoted(title)}" + (f" (not {listed(others)})" if others else "")
    table = open_delimited(copy, replace(hints, delimiter=","), unit="row")
    return replace(table, layout=(*source.wrapping, note, *table.layout))


def _choose(name: str, sheets: dict[str, Any], wanted: str | None) -> str:
    """The sheet that is asked for, or the first visible one that holds a table and not notes."""
    if wanted is not None:
        numbered = {str(number): title for number, title in enumerate(sheets, 1)}
        if wanted not in sheets and wanted not in numbered:
            titles = listed([quoted(title) for title in sheets])
            raise InputError(f"{name} has no sheet {quoted(wanted)}. It has {titles}.")
        return wanted if wanted in sheets else numbered[wanted]
    heights = {
        title: sum(any(map(is_number, cells)) for cells in islice(_rows(sheet), 100))
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible"
    }
    if not heights:
        raise NoRowsError(name)
    return next(title for title, height in heights.items() if 2 * height >= max(heights.values()))


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs state them wrongly, which would cut the table short.
    for values in sheet.iter_rows(values_only=True):
        cells = [_text(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        yield cells


def _as_csv(sheet: Any) -> Iterator[bytes]:
    rows = list(_rows(sheet))
    width = max(map(len, rows), default=0)
    text = io.StringIO()
    padded = (cells and cells + [""] * (width - len(cells)) for cells in rows)
    csv.writer(text, lineterminator="\n").writerows(padded)
    yield text.getvalue().encode()


def _text(value: object) -> str:
    if isinstance(value, float):
        # A fourth decimal keeps 1.234 from being read as thousands beside text such as 2,5.
        return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(value))
    return "" if value is None else re.sub(r"[\r\n]+", " ", str(value))
