"""Columns of CSV cells, made for many rows at once.

A column is a matrix of bytes with a row for each cell, in which NUL is padding. Joining each row
in Python would take longer than reading and predicting together.
"""

import re
from collections.abc import Sequence

import numpy as np

from vanishing._io.tables.numbers import to_number
from vanishing._text import printable
from vanishing._typing import Array, Floats, Indices


def csv_cell(text: str) -> str:
    """`text` as one cell. What a spreadsheet would run as a formula gets an apostrophe first."""
    text = re.sub(r"[^\t\n]+", lambda found: printable(found[0]), text)  # Quotes keep these two.
    is_signed_number = to_number(text) is not None and text[-1].isdigit()
    if text.lstrip().startswith(tuple("=+-@")) and len(text) > 1 and not is_signed_number:
        text = "'" + text
    # Some spreadsheets split at semicolons or tabs, where a formula could start too.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\n]', text) else text


def text_cells(texts: Sequence[str], width: int = 0) -> Array:
    """One cell for each of `texts`. Index the result to repeat them."""
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    width = max([width, 1, *map(len, encoded)])
    return np.array(encoded, f"S{width}").view(np.uint8).reshape(len(texts), width)


def flag_cells(flags: Array) -> Array:
    """0 or 1."""
    return (flags.astype(np.uint8) + ord("0"))[:, None]


def number_cells(values: Floats, n_digits: int = 6) -> Array:
    """As ``%#g`` writes them, to `n_digits` significant digits."""
    # NumPy and pandas format more slowly. pyarrow and orjson cannot write a set number of digits.
    width = n_digits + len("-.e-308")
    text = (f"%-#{width}.{n_digits}g".encode() * len(values)) % tuple(values.tolist())
    padded = bytearray(text).replace(b". ", b"  ").replace(b" ", b"\0")
    cells = np.frombuffer(padded, np.uint8).reshape(len(values), width)
    cells[values == 0] = text_cells(["0"], width)
    return cells


def csv_lines(columns: Sequence[Array], filled: Array) -> bytes:
    """A line for each of `filled`. Those that are true take the columns' cells in turn."""
    ends = np.cumsum([column.shape[1] + 1 for column in columns])
    lines = np.zeros((len(filled), ends[-1]), np.uint8)
    rows: slice | Indices = slice(None) if filled.all() else np.flatnonzero(filled)
    for column, end in zip(columns, ends, strict=True):
        lines[rows, end - 1 - column.shape[1] : end - 1] = column
        lines[:, end - 1] = ord("\n" if end == ends[-1] else ",")
    if len(columns) == 1:  # Or readers would take an empty cell for a blank line, and skip it.
        lines[~filled, :2] = ord('"')
    return lines.tobytes().translate(None, b"\0")
