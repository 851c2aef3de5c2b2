"""The CSV that `predict` writes, against Python's own formatting."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vanishing._io.cells import csv_cell, csv_lines, flag_cells, number_cells, text_cells


def written(values, n_digits=6):
    column = number_cells(np.asarray(values), n_digits)
    return csv_lines([column], np.ones(len(column), bool)).decode().split()


@pytest.mark.parametrize("n_digits", [6, 9])
def test_numbers_of_every_size_are_written_as_python_writes_them(rng, n_digits):
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-95, 95, 20_000)
    nines = 1 - np.array([[0], [0.4], [0.6]]) * 10.0**-n_digits
    values = np.append(values, nines * 10.0 ** np.arange(-12, 12))
    expected = [f"{each:#.{n_digits}g}".rstrip(".") for each in values]
    assert written(values, n_digits) == expected


@given(st.lists(st.floats(), min_size=1) | st.lists(st.floats(width=32), min_size=1))
def test_any_number_reads_back(values):
    np.testing.assert_allclose(np.array(written(values), float), values, rtol=5.1e-6)


@given(st.lists(st.tuples(st.text('ab,;"\n é温'), st.booleans(), st.booleans()), min_size=1))
def test_lines_read_back_with_their_gaps(rows):
    kept = [row for row in rows if row[2]]
    texts = text_cells([csv_cell(text) for text, _, _ in kept])
    flags = flag_cells(np.array([flag for _, flag, _ in kept], bool))
    lines = csv_lines([texts, flags], np.array([filled for _, _, filled in rows]))
    expected = [[text, str(int(flag))] if filled else ["", ""] for text, flag, filled in rows]
    assert list(csv.reader(io.StringIO(lines.decode(), newline=""))) == expected


def test_a_gap_in_a_lone_column_is_no_blank_line():
    assert csv_lines([number_cells(np.zeros(1))], np.array([False, True])) == b'""\n0\n'


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *[(text, text) for text in ["-1", "+1", "-2.5e-3", "-", "a-b", "é"]],
        *[(text, "'" + text) for text in ["=A1", "+A1", "-1+2", "@SUM(A1)", " =1", "-inf"]],
        ("a;=1", '"a;=1"'),
        ("\t=1", '"\'\t=1"'),
        ("\r=1", "\\r=1"),
        ("a\u202eb\u2066c\u2028", "a\\u202eb\\u2066c\\u2028"),
    ],
)
def test_text_stays_text_in_a_spreadsheet(text, cell):
    assert csv_cell(text) == cell
