"""Formulas in an xlsx file that no spreadsheet has calculated.

calamine cannot tell them, and openpyxl would load every cell twice, many times more slowly.
"""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree


def uncalculated_cells(path: Path, title: str) -> Iterator[tuple[int, int]]:
    """The row and column, from 0, of each such formula in the sheet called `title`.

    A script that writes a formula stores no value for it, or else stores 0 and asks for the whole
    workbook to be calculated on loading.
    """
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        sheet = archive.read(_member(archive, book, title))
    if not re.search(rb"f(?<=[<:]f)[ >]", sheet):
        return
    is_stale = any(
        each.get("fullCalcOnLoad") in ("1", "true") for each in book.findall("{*}calcPr")
    )
    columns = defaultdict[int, dict[int, str | None]](dict)
    for row, column, value in _formulas(sheet):
        columns[column][row] = value
    for column, values in columns.items():
        are_placeholders = is_stale and {*values.values()} <= {None, "", "0"}
        yield from ((row, column) for row in values if are_placeholders or values[row] is None)


def _member(archive: zipfile.ZipFile, book: ElementTree.Element, title: str) -> str:
    sheet = next(each for each in book.findall("{*}sheets/*") if each.get("name") == title)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _formulas(sheet: bytes) -> Iterator[tuple[int, int, str | None]]:
    """Each formula's row, column and stored value. Only a text may be stored as empty."""
    for _, element in ElementTree.iterparse(io.BytesIO(sheet)):
        if element.tag.endswith("}row"):
            prefix = element.tag.removesuffix("row")
            for cell in element:
                if cell.find(prefix + "f") is not None and (place := cell.get("r")):
                    letters, column = place.rstrip("0123456789"), 0
                    for letter in letters:
                        column = 26 * column + ord(letter) - ord("A") + 1
                    empty = "" if cell.get("t") in ("str", "inlineStr") else None
                    value = cell.findtext(prefix + "v") or empty
                    yield int(place[len(letters) :]) - 1, column - 1, value
            element.clear()
