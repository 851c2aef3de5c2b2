"""Excel and OpenDocument workbooks. A sheet is copied out as text, where its table is found."""

import csv
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from vanishing._errors import InputError, import_extra
from vanishing._io.tables.delimited import open_delimited
from vanishing._io.tables.numbers import UNCALCULATED, is_number
from vanishing._io.tables.source import Scratch, Source
from vanishing._io.tables.table import Hints, NoRowsError, Table, listed, quoted


def open_workbook(source: Source, hints: Hints, scratch: Scratch) -> Table:
    calamine = import_extra("python_calamine", "files")
    with source.decoding("a workbook"), source.path.open("rb") as file:
        try:
            book = calamine.load_workbook(file)  # Given a path, it would go by the extension.
            is_visible = {
                sheet.name: sheet.visible == calamine.SheetVisibleEnum.Visible
                for sheet in book.sheets_metadata
                if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            }
            sheet = _choose(source.name, book, is_visible, hints.sheet)
        except calamine.PasswordError:
            raise InputError(f"{source.name} has a password. Save it without one.") from None
        except calamine.CalamineError as error:
            if "Cell limit exceeded" not in str(error):
                raise
            raise InputError(
                f"{source.name} has a sheet that spans too many cells to read. Delete any stray "
                "cell far from the table, choose another --sheet, or save the table as CSV."
            ) from error
        rows = sheet.to_python(skip_empty_area=False)
        if source.read().startswith(b"PK"):
            for row, column in _uncalculated(source.path, sheet.name):
                rows += [[] for _ in range(len(rows), row + 1)]
                rows[row] += [""] * (column + 1 - len(rows[row]))
                rows[row][column] = UNCALCULATED

    def opened(decimal: str | None) -> Table:
        text = _as_csv(rows, decimal or ".", hints.held_out)
        copy = Source(source.name, scratch.keep([text], "Reading the sheet"))
        return open_delimited(copy, replace(hints, delimiter=",", decimal=decimal), unit="row")

    table = opened(hints.decimal)
    if not hints.decimal and table.pieces[0].origin.decimal == ",":
        table = opened(",")  # Beside text such as 2,5 the number 1.234 would be read as thousands.
    others = [quoted(other) for other in is_visible if other != sheet.name]
    note = f"sheet {quoted(sheet.name)}" + (f" (not {listed(others)})" if others else "")
    return replace(table, layout=(*source.wrapping, note, *table.layout))


def _choose(name: str, book: Any, is_visible: dict[str, bool], wanted: str | None) -> Any:
    """The sheet that is asked for, or the first visible one that holds a table and not notes."""
    if wanted is not None:
        numbered = {str(number): title for number, title in enumerate(is_visible, 1)}
        if wanted not in is_visible and wanted not in numbered:
            titles = listed(map(quoted, is_visible))
            raise InputError(f"{name} has no sheet {quoted(wanted)}. It has {titles}.")
        title = wanted if wanted in is_visible else numbered[wanted]
        return book.get_sheet_by_name(title, load_merged_cells=False)
    heights = {}
    for title in filter(is_visible.get, is_visible):
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        rows = sheet.to_python(nrows=100)
        heights[sheet] = sum(any(is_number(_text(value)) for value in row) for row in rows)
        if next(iter(heights.values())) >= 50:  # No later sheet can be over twice as high.
            break
    if not heights:
        raise NoRowsError(name)
    return next(sheet for sheet, height in heights.items() if 2 * height >= max(heights.values()))


def _as_csv(rows: list[list[object]], decimal: str, keeps_blanks: bool) -> bytes:
    width, text, has_begun = max(map(len, rows), default=0), io.StringIO(), False
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        # calamine gives an error cell as empty, so a row that looks blank may need a prediction.
        is_filled = row.count("") < len(row)
        has_begun |= is_filled
        is_row = is_filled or (has_begun and keeps_blanks)
        cells = [_text(value, decimal) for value in row]
        writer.writerow(cells + [""] * (width - len(row)) if is_row else [])
    return text.getvalue().encode()


def _text(value: object, decimal: str = ".") -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    return re.sub(r"[\r\n]+", " ", str(value))


def _uncalculated(path: Path, title: str) -> Iterator[tuple[int, int]]:
    """The row and column, from 0, of each formula in an xlsx sheet that was never calculated.

    A script stores no value for a formula, or else stores 0 and asks for the whole workbook to be
    calculated on loading. calamine cannot tell, and openpyxl would load every cell twice, slowly.
    """
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        sheet = archive.read(_member(archive, book, title))
    if not re.search(rb"f(?<=[<:]f)[ >]", sheet):
        return
    is_stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iter())
    for column, values in _formulas(sheet).items():
        are_placeholders = is_stale and {*values.values()} <= {None, "", "0"}
        yield from ((row, column) for row in values if are_placeholders or values[row] is None)


def _member(archive: zipfile.ZipFile, book: ElementTree.Element, title: str) -> str:
    sheet = next(each for each in book.findall("{*}sheets/*") if each.get("name") == title)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _formulas(sheet: bytes) -> dict[int, dict[int, str | None]]:
    """Each formula's stored value, by column and row. Only a text may be stored as empty."""
    values = defaultdict[int, dict[int, str | None]](dict)
    for _, element in ElementTree.iterparse(io.BytesIO(sheet)):
        if element.tag.endswith("}row"):
            prefix = element.tag.removesuffix("row")
            for cell in element:
                if cell.find(prefix + "f") is not None and (place := cell.get("r")):
                    letters, column = place.rstrip("0123456789"), 0
                    for letter in letters:
                        column = 26 * column + ord(letter) - ord("A") + 1
                    empty = "" if cell.get("t") in ("str", "inlineStr") else None
                    row = int(place[len(letters) :])
                    values[column - 1][row - 1] = cell.findtext(prefix + "v") or empty
            element.clear()
    return values
