"""Columns of CSV cells, made for many rows at once.

A column is a matrix of bytes with a row for each cell, in which NUL is padding. Python's own
formatting would take longer than reading and predicting together.
"""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from vanishing._io.tables.numbers import to_number
from vanishing._text import printable
from vanishing._typing import Array, Floats, Indices

#: Numbers with a larger exponent are left to Python.
_MAX_EXPONENT = 99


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
    """As ``%#g`` writes them, to `n_digits` significant digits, which must be a multiple of 3."""
    sizes = np.abs(values, dtype=np.float64)
    usual = (sizes > 10.0**-_MAX_EXPONENT) & (sizes < 10.0**_MAX_EXPONENT)
    # A number that rounds up to a power of ten has that power's exponent.
    nudged = np.where(usual, sizes, 1) * (1 + 0.5 * 10.0**-n_digits)
    powers = np.floor(np.log10(nudged)).astype(np.intp) + _MAX_EXPONENT
    factors, frames, triples = _tables(n_digits)
    rest = np.rint(np.where(usual, sizes, 0) * factors.take(powers)).astype(np.int32)
    np.minimum(rest, 10**n_digits - 1, out=rest)
    words = frames.take(2 * powers + (values < 0), axis=0)
    for place in range(n_digits // 3, 0, -1):
        higher = rest // 1000
        words[:, place] |= triples.take(rest - 1000 * higher)
        rest = higher
    cells = words.view(np.uint8)
    cells[sizes == 0] = text_cells(["0"], cells.shape[1])
    if len(odd := np.flatnonzero(~usual & (sizes != 0))):
        cells[odd] = text_cells([f"{each:.{n_digits}g}" for each in values[odd]], cells.shape[1])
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


@cache
def _tables(n_digits: int) -> tuple[Floats, Array, Array]:
    """For each exponent, what scales the digits to an integer, and the text around them.

    That text is in words of 8 bytes: a prefix, one for each three digits, and a suffix. Each digit
    is followed by room for the decimal point. The third table holds the digits 000 to 999.
    """
    exponents = range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)
    frames = []
    for exponent in exponents:
        point, suffix = (exponent, "") if -4 <= exponent < n_digits else (0, f"e{exponent:+03}")
        prefix = "0." + "0" * (-1 - point) if point < 0 else ""
        middle = ["\0" * 8] * (n_digits // 3)
        if 0 <= point < n_digits - 1:
            middle[point // 3] = ("\0" * (2 * (point % 3) + 1) + ".").ljust(8, "\0")
        frames += [(sign + prefix).ljust(8, "\0") + "".join(middle) + suffix for sign in ("", "-")]
    triples = text_cells(["\0".join(f"{number:03}") for number in range(1000)], 8)
    return (
        np.array([10.0 ** (n_digits - 1 - exponent) for exponent in exponents]),
        text_cells(frames, 8 * (n_digits // 3 + 2)).view(np.uint64),
        triples.view(np.uint64).ravel(),
    )
