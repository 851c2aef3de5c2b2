"""Delimited text, in the forms in which people save it."""

import bz2
import gzip
import lzma
import threading
from contextlib import suppress
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from tables import read, write

from vanishing._cli import main
from vanishing._errors import InputError
from vanishing._io.tables import delimited
from vanishing._io.tables.chunks import read_ahead

CLEAN = "a,b,kind\n1.5,-2,p\n3,4.25,q\n5,6,p\n7.5,8,q\n"
VALUES = [[1.5, -2], [3, 4.25], [5, 6], [7.5, 8]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "semicolons and decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "spaces and decimal commas": EUROPEAN.replace(";", " "),
    "quoted decimal commas": 'a,b,kind\n"1,5",-2,p\n3,"4,25",q\n5,6,p\n"7,5",8,q\n',
    "bars": CLEAN.replace(",", " | "),
    "aligned": "   a      b  kind\n 1.5     -2     p\n   3   4.25  q\n5 6 p\n  7.5\t8  q  \n",
    "repeated tabs": "a\tb\tkind\n1.5\t\t-2\tp\n3\t4.25\t\t\tq\n5\t6\tp\n7.5\t8\tq",
    "padded": CLEAN.replace(",", " ,  "),
    "all quoted": '"a","b","kind"\n"1.5","-2","p"\n"3", "4.25","q"\n"5","6","p"\n"7.5","8","q"\n',
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "a trailing separator in the header alone": CLEAN.replace("kind", "kind,"),
    "a trailing separator in one row": CLEAN.replace("-2,p", "-2,p,"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "mixed endings": CLEAN.replace("p\n", "p\r"),
    "blank rows": CLEAN.replace("q\n", "q\n\n  \n,,\n"),
    "comments": '# made on 1, 2 May\n% by "me\n' + CLEAN.replace("5,6", "# 0,0,p\n5,6"),
    "a commented header": "# a note\n# " + CLEAN,
    "titles": "Report 7,,\n,,\nRate,100\n\n" + CLEAN,
    "Excel's sep line": "sep=;\n" + EUROPEAN,
    "units": CLEAN.replace("kind\n", "kind\nmm,[kg],-\n"),
    "group names": "Sizes,,Other\n" + CLEAN,
    "totals": CLEAN + "Total,16.25,\n\nEnd of report\n",
    "a code fence": f"```csv\n{CLEAN}```\n",
    "other numerals": CLEAN.replace("-2", "\N{MINUS SIGN}2").replace("1.5", "0.15D+01"),
    "a DOS end mark": CLEAN + "\x1a",
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(EUROPEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAME)
def test_a_resaved_table_reads_as_the_clean_one(tmp_path, form):
    found = read(write(tmp_path, SAME[form]), labelled=True)
    assert (found.X.tolist(), found.labels, found.names) == (VALUES, list("pqpq"), ("a", "b"))


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("1,2\n3,4\n", None, [[1, 2], [3, 4]]),
        ("1,5 2,5\n3,5 4,5\n", None, [[1.5, 2.5], [3.5, 4.5]]),
        ("0.1\n0.7\n", None, [[0.1], [0.7]]),
        ("x\n0.1\n0.7\n", ("x",), [[0.1], [0.7]]),
        ("x,y\n1,2\n", ("x", "y"), [[1, 2]]),
        ("3\n1 2 7\n4 5 9\n1 1 1\n", None, [[1, 2, 7], [4, 5, 9], [1, 1, 1]]),
        ("# x y\n1 2\n3 4\n", ("x", "y"), [[1, 2], [3, 4]]),
        ("% x y\n0 1 5\n0 3 4\n", None, [[0, 1, 5], [0, 3, 4]]),
        ("# Source: lab\n1 2\n3 4\n", None, [[1, 2], [3, 4]]),
        ("0,1\n0.5,2.5\n3.5,4.0\n", None, [[0.5, 2.5], [3.5, 4]]),
        ("0,1\n1,0\n0.6,0.8\n", None, [[0, 1], [1, 0], [0.6, 0.8]]),
        ("x,y\nNA,\n1,2\n3,4\n", ("x", "y"), [[1, 2], [3, 4]]),
        ("k,x\n" + "a,1\n" * 1000 + "max,2\n" * 2, ("x",), [[1]] * 1000 + [[2]] * 2),
        (",x,y\n0,5,2\n1,3,4\n", ("x", "y"), [[5, 2], [3, 4]]),
        ('"x" "y"\n"1" 5 2\n"2" 3 4\n', ("x", "y"), [[5, 2], [3, 4]]),
        ("arm length  mass\n  1.5   2\n  3   4\n", ("arm length", "mass"), [[1.5, 2], [3, 4]]),
        ("x,x,\n1,2,5\n3,4,6\n", ("x", "x_2", "x3"), [[1, 2, 5], [3, 4, 6]]),
        ("x;y\n1.234,5;2\n3;1 000,25\n", ("x", "y"), [[1234.5, 2], [3, 1000.25]]),
        ('x,y\n"1,234.5",2\n3,"4,000"\n', ("x", "y"), [[1234.5, 2], [3, 4000]]),
        ("x,on\n1,True\n3,false\n", ("x", "on"), [[1, 1], [3, 0]]),
        ("x\ty\tnote\n1\t2\tlot 1\n3\t4\tlot 2\n", ("x", "y"), [[1, 2], [3, 4]]),
        ('x,y,note\n1,2,"a\n5,6,b"\n3,4,5" disk\n', ("x", "y"), [[1, 2], [3, 4]]),
        ("x,y,note\n1,2,ok\n3,4,\n5,6\n7,8,\n", ("x", "y"), [[1, 2], [3, 4], [5, 6], [7, 8]]),
        ("tag,x,y\n#1,1,2\n#2,3,4\n", ("x", "y"), [[1, 2], [3, 4]]),
        ("x,y\n1,99999999999999999999\n3,4\n", ("x", "y"), [[1, 1e20], [3, 4]]),
        ("Größe;€\n1,5;2\n3;4\n".encode("cp1252"), ("Größe", "€"), [[1.5, 2], [3, 4]]),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_points(tmp_path, text, names, values):
    found = read(write(tmp_path, text))
    assert (found.names, found.X.tolist()) == (names, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("\n \n# nothing\n", "no rows"),
        ("a,b\n", "no rows"),
        ("a,b\nx,y\nz,w\n", "no columns of numbers"),
        ("a,b\n1,?\n?,2\n", "a gap in every row"),
        ("a,b\n1,2\n\n3,oops\n5,6\n7,8\n", r"table, line 4, column 2 \('b'\): 'oops' is not a"),
        ("about 1,2,3\n4,5,6\n7,8,8\n", "line 1, column 1: 'about 1' is not a number.*--header"),
        ('a,b,c\n1,2,"x\ny"\n3,4x,z\n5,6,z\n7,8,z\n', "line 4, column 2"),
        ("a,b\n1.5-,(2)\n3,4\n5,6\n7,8\n", "line 2, column 1"),
        ("a,b\n1,2\n3,NaN\n", "line 3, column 2.*NaN.*--missing NaN"),
        ("a,b\n1,2\n3,-inf\n", "line 3, column 2.*infinity"),
        ("a,b\n1,2\n3,1e999\n", "line 3, column 2.*infinity"),
        ("a,b\n1,2\n3,True\n5,6\n", "line 3, column 2"),
        ("a,b\n1,2\n3,1\x005\n5,6\n", "line 3, column 2"),
        ("a,b,c\n1,2,3\n4,5\n7,8,9\n1,1,2\n", "line 3 has 2 cells where the table has 3"),
        ("1 2 x\n4 x\n7 8 x\n1 1 x\n", "line 2 has 2 cells where the table has 3"),
        ("a,b\n1,2,3\n4,5\n7,8\n1,1\n", "line 2 has 3 cells where the table has 2"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 1 has 2 names, but the rows below have 4"),
        ('a,b\n1,2\n3,4\n5,6\n7,"8\n9,9\n', "line 5: a quote is opened and never closed"),
        ("a;b\n1,5;2,5\n3.25;4,5\n", "line 3, column 1.*decimal mark"),
        ("a\tb\n1,234\t2\n3,456\t4\n", "'3,456'.*--decimal"),
        ("a;b\n1.234;987\n3.456;4\n", "--decimal"),
        ("400,410,420,430\n1,5,2,7\n3,1,4,1\n", "--header or --no-header"),
        ("town,2019,2020,2021\nAyr,5,2,7\nEly,1,4,1\n", "--header or --no-header"),
        ('[{"x": 1}]', "is JSON"),
        (b"ply\nformat binary_little_endian 1.0\nend_header\n\0\0\x80?", "binary PLY.*as CSV"),
        (b"# .PCD v0.7\nFIELDS x\nDATA binary\n\0\0\x80?", "binary PCD"),
        (bytes(range(256)), "not a table"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or cut short"),
        (b"1," * 200_000 + b"1\n", "200,001 columns, and the limit is"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "flags", "values"),
    [
        ("a\tb\n1,234\t2\n", {"decimal": ","}, [[1.234, 2]]),
        ("a\tb\n1,234\t2\n", {"decimal": "."}, [[1234, 2]]),
        ("4,5,6,7\n1,5,2,7\n", {"header": True}, [[1, 5, 2, 7]]),
        ("4,5,6,7\n1,5,2,7\n", {"header": False}, [[4, 5, 6, 7], [1, 5, 2, 7]]),
        ("9,9\n8,8\nx,y\n1,2\n", {"skip": 2}, [[1, 2]]),
        ("1,5\n2,5\n", {"delimiter": ";"}, [[1.5], [2.5]]),
        ("1:5\n2:5\n", {"delimiter": ":"}, [[1, 5], [2, 5]]),
        ("x,y\n1,2\n3,NaN\n-999,4\n5,n.d.\n", {"missing": ["nan", "-999", "n.d."]}, [[1, 2]]),
    ],
)
def test_flags_override_guesses(tmp_path, text, flags, values):
    assert read(write(tmp_path, text), **flags).X.tolist() == values


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("name", ["°", "É", "m/s²", "‰"])
def test_short_names_and_labels_beyond_ascii(tmp_path, encoding, name):
    text = f"{name},kind\n" + "1.5,é\n2,è\n" * 20
    found = read(write(tmp_path, text.encode(encoding)), labelled=True)
    assert (found.names, found.labels) == ((name,), ["é", "è"] * 20)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("padding", range(4))
def test_the_first_accent_may_come_late(tmp_path, encoding, padding):
    text = "x" * padding + "x,kind\n" + "1,a\n" * 40_000 + "2,€€€€\n" * 200
    assert set(read(write(tmp_path, text.encode(encoding)), labelled=True).labels) == {"a", "€€€€"}


@pytest.mark.parametrize("padding", range(4))
def test_an_accent_may_end_the_file(tmp_path, padding):
    path = write(tmp_path, "x" * padding + "x,kind\n1.5,a\n2.5,a\n3.5,a\n4.5,é")
    assert read(path, labelled=True, label="kind").labels[-1] == "é"


@pytest.mark.parametrize("padding", range(2))
def test_an_unknown_encoding_is_asked_for(tmp_path, padding):
    path = write(tmp_path, ("x" * padding + "grün,y\n1,2\n3,4\n").encode("cp850"))
    with pytest.raises(InputError, match="give its --encoding"):
        read(path)


def test_a_stray_byte_does_not_garble_the_text_above_it(tmp_path):
    text = "Größe,note\n".encode() + b"1.5,ok\n" * 50 + b"2.5,\xe9\n"
    assert read(write(tmp_path, text)).names == ("Größe",)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("end", ["\x1a", "\0" * 9])
def test_padding_does_not_hide_the_encoding(tmp_path, encoding, end):
    text = "°,y\n" + "1,2\n" * 20 + end
    assert read(write(tmp_path, text.encode(encoding))).names == ("°", "y")


def test_a_nul_on_each_line_is_no_sign_of_utf16(tmp_path):
    path = write(tmp_path, "x,y\n" + "1.25,2.125\0\n" * 30)
    assert read(path).X.tolist() == [[1.25, 2.125]] * 30


def test_another_encoding_can_be_named(tmp_path):
    path = write(tmp_path, "длина,вес\n1,2\n".encode("cp1251"))
    assert read(path, encoding="cp1251").names == ("длина", "вес")
    for encoding, message in [("utf-8", "is not utf-8 text"), ("runic", "unknown")]:
        with pytest.raises(InputError, match=message):
            read(path, encoding=encoding)


def test_every_line_that_gives_no_row_is_reported(tmp_path, capsys):
    text = "Title\nx,y\n?,1\n1,2\n#N/A,3\n\n# aside\n3,4\n5,\n6,-\n7,8\nTotal,9\n"
    assert read(write(tmp_path, text)).X.tolist() == [[1, 2], [3, 4], [7, 8]]
    told = capsys.readouterr().err
    assert "4 of 7 rows, for gaps: line 3, line 5, line 9, line 10" in told
    assert "2 blank or comment lines" in told
    assert "1 other line above the data skipped" in told
    assert "closing line 'Total' skipped" in told


@pytest.mark.parametrize("n_rows", [1, 2, 3, 2000])
@pytest.mark.parametrize("last", ["7", "7.5,8", "7.5,8,1.5e-", '7.5,"8'])
def test_a_last_line_that_is_cut_short_is_left_out(tmp_path, capsys, n_rows, last):
    path = write(tmp_path, "x,y,z\n" + "1.5,2,4\n" * n_rows + last)
    assert read(path).X.tolist() == [[1.5, 2, 4]] * n_rows
    assert f"last line of {path}, which is cut short: '{last}'" in capsys.readouterr().err


@pytest.mark.parametrize("last", ["1 1:3 2", "1 1:3 2:", "1 1:3 2:-", "1 1:3 2:4e"])
def test_so_is_one_of_libsvm(tmp_path, capsys, last):
    assert read(write(tmp_path, "0 1:1 2:5\n" * 3 + last)).X.tolist() == [[1, 5]] * 3
    assert "cut short" in capsys.readouterr().err


def test_a_last_line_is_cut_short_only_if_it_is_unfinished(tmp_path, capsys):
    with pytest.raises(InputError, match="line 7 has 2 cells"):
        read(write(tmp_path, "x,y,z\n" + "1,2,4\n" * 5 + "7,8\n"))
    assert len(read(write(tmp_path, "x,y,note\n" + "1,2,a\n" * 5 + '7,8,"b\nc"')).X) == 6
    assert "cut short" not in capsys.readouterr().err


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize(
    "number", ["000000000000000000731.625", "0.00012345678901234567", "-0." + "0" * 24 + "5"]
)
def test_leading_zeros_cost_no_digits(tmp_path, number, decimal):
    text = f"x;y\n{number};1.5\n2.5;3.5\n4.5;-999.999\n".replace(".", decimal)
    found = read(write(tmp_path, text), missing=["-999.999"])
    np.testing.assert_allclose(found.X, [[float(number), 1.5], [2.5, 3.5]], rtol=1e-15)


def test_rows_with_marked_ids_are_no_comments(tmp_path):
    rows = '#1,"two\nlines",a,b,1\n# an aside, "unclosed\n#2,c,d,e,2\n' * 3
    assert read(write(tmp_path, "tag,p,q,r,x\n" + rows)).X.tolist() == [[1], [2]] * 3


@pytest.mark.parametrize(
    ("first", "is_hinted"), [("1,2", True), ("2019,2020", True), ("1,0", False)]
)
def test_a_wild_first_row_gets_a_hint(tmp_path, capsys, first, is_hinted):
    rows = "".join(f"{np.cos(t):.4f},{np.sin(t):.4f}\n" for t in range(1, 50))
    path = write(tmp_path, f"{first}\n{rows}")
    assert len(read(path).X) == 50
    assert ("give --header" in capsys.readouterr().err) == is_hinted
    read(path, header=False)
    assert "--header" not in capsys.readouterr().err


@pytest.mark.parametrize("header", ["", "x,cars,pets\n"])
def test_grades_among_numbers_do_not_hide_the_first_rows(tmp_path, header):
    rows = "1.5,many,few\n2.5,few,many\n" + "3.5,1,2\n4.5,many,0\n5.5,2,few\n" * 3
    found = read(write(tmp_path, header + rows), columns="1")
    assert (len(found.X), found.names) == (11, ("x",) if header else None)


def test_a_comma_past_the_sample_is_not_taken_for_thousands(tmp_path):
    path = write(tmp_path, "x\ty\n" + "1\t2\n" * 2000 + "1,234\t2\n")
    with pytest.raises(InputError, match=r"line 2002, column 1.*--decimal"):
        read(path)


@settings(max_examples=100)
@given(
    seed=st.integers(0, 2**32),
    delimiter=st.sampled_from([",", ";", "\t", " ", "   ", ", ", "|", "\t\t"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.sampled_from(["", "# Source: bench 2, by hand\n", "Measurements\n\n"]),
    piece_bytes=st.sampled_from([150, 2**22]),
    forms=st.sets(
        st.sampled_from(["header", "comma", "quote", "first", "id", "blank", "gap", "end"])
    ),
)
def test_random_layouts_read_back(
    tmp_path_factory, seed, delimiter, encoding, ending, above, piece_bytes, forms
):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rng.integers(12, 30), rng.integers(1, 5))) * 10.0 ** rng.integers(-6, 6)
    labels = np.resize(["é", "b", "ç-3"], len(X))
    rows = [[repr(value) for value in row] for row in X.tolist()]
    if "comma" in forms and ("," not in delimiter or "quote" in forms):
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    kept = np.ones(len(X), bool)
    if "gap" in forms:
        kept[row := rng.integers(len(X))] = False
        rows[row][rng.integers(X.shape[1])] = "?"
    names = [f"v{column}" for column in range(X.shape[1])]
    lines = []
    for number, (cells, label) in enumerate(zip([names, *rows], ["kind", *labels], strict=True)):
        cells = [label, *cells] if "first" in forms else [*cells, label]
        cells = [f"r{number}", *cells] if "id" in forms else cells
        cells = [f'"{cell}"' for cell in cells] if "quote" in forms else cells
        lines.append(delimiter.join(cells) + delimiter * ("end" in forms))
    lines = lines["header" not in forms :]
    if "blank" in forms:
        lines.insert(rng.integers(1, len(lines)), "")
    text = (above + "\n".join(lines)).replace("\n", ending)
    path = write(tmp_path_factory.getbasetemp(), text.encode(encoding))
    with mock.patch.object(delimited, "PIECE_BYTES", piece_bytes):
        found = read(path, labelled=True)
    np.testing.assert_allclose(found.X, X[kept], rtol=1e-12)
    assert found.labels == labels[kept].tolist()
    assert found.names == (tuple(names) if "header" in forms else None)


@pytest.mark.parametrize("piece_bytes", [1, 17, 60])
def test_pieces_are_not_cut_inside_a_quoted_cell(tmp_path, monkeypatch, piece_bytes):
    monkeypatch.setattr(delimited, "PIECE_BYTES", piece_bytes)
    frame = pd.DataFrame({"x": np.arange(20) ** 2, "note": ['a\n7,"b"\nc', "d"] * 10})
    assert_array_equal(read(write(tmp_path, frame.to_csv(index=False))).X, frame[["x"]])


FRAGMENTS = [*"0123456789,,;\t\n\n\r .\"'#%-:e?x\0é|", "NaN", "1:2 ", "sep=", "Total", "@data\n"]


@settings(max_examples=150)
@given(
    start=st.sampled_from([CLEAN, EUROPEAN, SAME["aligned"], "1 1:2 3:4\n0 2:1\n", ""]),
    edits=st.lists(st.tuples(st.integers(0, 60), st.integers(0, 4), st.sampled_from(FRAGMENTS))),
    labelled=st.booleans(),
)
def test_mangled_text_is_read_or_refused(tmp_path_factory, start, edits, labelled):
    text = start
    for place, n_removed, fragment in edits:
        text = text[:place] + fragment + text[place + n_removed :]
    with suppress(InputError):
        found = read(write(tmp_path_factory.getbasetemp(), text), labelled=labelled)
        assert np.isfinite(found.X).all()
        assert 0 < len(found.X) <= len(text.splitlines())


def test_an_abandoned_reading_does_not_wait_for_its_threads():
    release, finished = threading.Event(), threading.Event()

    def slow():
        release.wait(10)
        finished.set()
        yield 1

    reading = read_ahead([slow()])
    next(reading)
    reading.close()
    assert not finished.is_set()
    release.set()


@pytest.mark.parametrize(
    ("rows", "answered"),
    [
        ("S1,,\nS2,,\nS3,1,2\nS4,2,4\n", [False, False, True, True]),
        ("Ann,1,2\nBo,2,4\nCy,,\nDi,,\n", [True, True, False, False]),
        ("S1,1,2\nS2,2,4\nS3,,\nTotal,,\nMeasured by Ann,,\n", [True, True, False]),
        ("First batch,,\nS1,1,2\nS2,2,4\n", [True, True]),
        ("1,1,2\n2,2,4\nEnd,,\n", [True, True]),
    ],
)
def test_a_row_with_only_its_id_keeps_predictions_in_step(tmp_path, rows, answered):
    line = write(tmp_path, "x,y\n" + "".join(f"{n**2},{2 * n**2}\n" for n in range(20)), "line")
    model, output = str(tmp_path / "model"), tmp_path / "predictions"
    main(["discover", str(line), "-o", model])
    main(["predict", model, str(write(tmp_path, "id,x,y\n" + rows)), "-o", str(output)])
    assert [row != "," for row in output.read_text().splitlines()[1:]] == answered


def test_a_last_line_that_stops_within_a_character_is_left_out(tmp_path, capsys):
    text = "x,class\n" + "1.5,thé\n2.5,café\n" * 20 + "3.5,thé"
    assert len(read(write(tmp_path, text), labelled=True).X) == 41
    assert read(write(tmp_path, text.encode()[:-1]), labelled=True).labels == ["thé", "café"] * 20
    assert "cut short" in capsys.readouterr().err
