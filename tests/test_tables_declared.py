"""What a format declares is believed: ARFF, Parquet, MATLAB, SciPy's archives and workbooks."""

import io
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal
from tables import read, write

from vanishing._cli.reader import Reader
from vanishing._errors import InputError
from vanishing._io.tables import dataset, roles

X = np.random.default_rng(0).normal(size=(12, 2)).round(4)
Y = np.arange(12) % 2
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(kind=np.array(["p", "q"])[Y])


def arff(folder, attributes, rows):
    declared = "".join(f"@attribute {each}\n" for each in attributes)
    return write(folder, f"@relation r\n{declared}@data % rows\n{rows}")


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        ("a,1 % it's checked, 5\n% aside\nb,2%\n", ["a", "b"]),
        ("a,1,{0.5}\nb, 2, { 3 }\n", ["a", "b"]),
        ("NA,1\nnull,2\n?,3\n", ["NA", "null"]),
        ("nan,1\n? ,3\nN/A,2\n", ["nan", "N/A"]),
        ("'?',1\n?,3\nb,2\n", ["?", "b"]),
        ("#1,1\n//,2\n", ["#1", "//"]),
        ("'a\\tb',1\natb,2\n", ["a\tb", "atb"]),
        ("'a\\rb',1\n'a\\\\b',2\n", ["a\rb", "a\\b"]),
        ("'5%, {x}',1\n\"it's\",2\n", ["5%, {x}", "it's"]),
        ("'a\\',b',1 %\n',',2\n", ["a',b", ","]),
        ("1.1,1\n1.10,2\n", ["1.1", "1.10"]),
        ("a 1\n'b c'\t2\n", ["a", "b c"]),
        ("{1 1}\n{0 'b, c', 1 2}, {4}\n{1 ?}\n", ["a", "b, c"]),
        ("a,1\nb,2\nb", ["a", "b"]),
        ("{1 1}\n{0 b,1 2}\n{0 b,1", ["a", "b"]),
    ],
)
def test_arff_rows(tmp_path, rows, labels):
    found = read(arff(tmp_path, ["class {a, b}", "x real % mm"], rows), labelled=True)
    assert (found.X.tolist(), found.labels) == ([[1], [2]], labels)


def test_arff_dates_and_strings_are_no_features(tmp_path, capsys):
    attributes = ["day date yyyyMMdd", "zip string", "x real", "on {0,1}", "kind {a,b}"]
    path = arff(tmp_path, attributes, "20240101,'1000',1.5,0,a,{2}\n20240102,1001,2.5,1,b\n")
    assert read(path, labelled=True).names == ("x", "on")
    told = capsys.readouterr().err
    assert "'day' (dates), 'zip' (text)" in told
    assert "weights" in told
    assert read(path, labelled=True, columns="zip").X.tolist() == [[1000], [1001]]


@pytest.mark.parametrize(
    ("attributes", "rows", "message"),
    [
        (["bag relational", "x real"], "'1',2\n", "line 2: 'bag' is relational"),
        (["x real", "y real"], "{0 1}\n{2 1}\n", "line 6: index 2 is past the last attribute"),
        (["x real", "y real"], "{0 1}\n{1 1, 1 2}\n", "line 6: index 1 appears twice"),
        (["x real", "y real"], "{0 1}\n{0:1}\n", "line 6: a sparse row must look like"),
        (["x real", "y string"], "1,a\n2,'b\n", "line 6: a quote is opened"),
    ],
)
def test_arff_faults_are_named(tmp_path, attributes, rows, message):
    with pytest.raises(InputError, match=message):
        read(arff(tmp_path, attributes, rows))


def parquet(path, frame):
    pytest.importorskip("pyarrow")
    frame.to_parquet(path)
    return path


@pytest.mark.parametrize("keys", [["subject"], ["subject", "visit"]])
def test_a_stored_index_is_no_feature(tmp_path, keys):
    indexed = FRAME.assign(**dict.fromkeys(keys, np.arange(12) ** 2)).set_index(keys)
    path = parquet(tmp_path / "a", indexed)
    assert read(path, labelled=True).names == ("a", "b")
    assert read(path, columns="subject").X[3] == 9


@pytest.mark.parametrize("name", [None, "subject"])
@pytest.mark.parametrize("order", ["12", "21"])
def test_parts_may_differ_in_whether_they_store_their_index(tmp_path, name, order):
    frame = FRAME.rename_axis(name)
    parquet(tmp_path / order[0], frame[:6])
    parquet(tmp_path / order[1], frame.iloc[[6, 7, 9, 11]])
    assert read(tmp_path, labelled=True).X.shape == (10, 2)


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        ([b"a", "é".encode()], ["a", "é"]),
        (["NA", "nan"], ["NA", "nan"]),
        (["none", "-"], ["none", "-"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
    ],
)
def test_parquet_labels_are_as_stored(tmp_path, typed, labels):
    frame = FRAME.assign(zip=[f"{1000 + row}" for row in range(12)], kind=typed * 6)
    found = read(parquet(tmp_path / "a", frame[["a", "zip", "b", "kind"]]), labelled=True)
    assert (found.names, found.labels) == (("a", "b"), labels * 6)


def test_numbers_stored_as_text_must_be_asked_for(tmp_path):
    path = parquet(tmp_path / "a", FRAME.astype(str))
    with pytest.raises(InputError, match="stored in it as text, name their columns with --columns"):
        read(path)
    assert_array_equal(read(path, columns="a,b").X, X)


@pytest.mark.parametrize("memory", [0, 2**20])
@pytest.mark.parametrize("kind", ["float32", "Float32", "float32[pyarrow]"])
def test_float32_beside_integers_keeps_its_precision(tmp_path, monkeypatch, kind, memory):
    pytest.importorskip("pyarrow")
    monkeypatch.setattr(dataset, "MEMORY_BYTES", memory)
    path = parquet(tmp_path / "a", FRAME[["a", "b"]].astype(kind).assign(n=2**30 + Y))
    with Reader(None, None) as reader:
        assert reader.read(path, roles.points).rows.dtype == np.float32
    assert_array_equal(read(path).X[:, 2], 2**30 + Y)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr"])
def test_a_sparse_matrix_that_scipy_saved(tmp_path, kind):
    scipy.sparse.save_npz(path := tmp_path / "a.npz", scipy.sparse.coo_array(X).asformat(kind))
    assert_array_equal(read(path).X, X)


def test_a_sparse_matrix_with_an_index_out_of_bounds(tmp_path):
    parts = {"data": [1.0], "indices": [10**8], "indptr": [0, 1]}
    np.savez(path := tmp_path / "a.npz", format="csr", shape=(1, 2), **parts)
    with pytest.raises(InputError, match="damaged"):
        read(path)


def mat(variables, **settings):
    scipy.io.savemat(file := io.BytesIO(), variables, **settings)
    return file.getvalue()


def element(kind, data):
    """One item of a version 5 mat file. SciPy cannot write the two kinds that follow."""
    return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)


def matlab_object():
    """A string variable, and the nameless matrix in which MATLAB keeps the state of objects."""
    header = element(6, struct.pack("<II", 17, 0))
    names = b"".join(element(1, name) for name in (b"note", b"MCOS", b"string"))
    shape = element(5, struct.pack("<ii", 1, 400))
    nameless = element(6, struct.pack("<II", 9, 0)) + shape + element(1, b"")
    hidden = element(14, nameless + element(2, bytes(400)))
    return element(14, header + names + hidden) + hidden


RECORDS = np.rec.fromarrays([*X.T, Y], names="a,b,kind")
MATLAB = {
    "version 4": mat({"X": X, "y": Y}, format="4"),
    "beside an object": mat({"X": X, "y": Y}) + matlab_object(),
    "vectors beside an object": mat({"a": X[:, 0], "b": X[:, 1], "kind": Y}) + matlab_object(),
    "a struct": mat({"data": {"X": X, "y": Y, "note": "first try"}, "version": 2}),
    "nested structs": mat({"set": {"train": {"X": X, "y": Y}, "test": {"X": -X, "y": Y}}}),
    "an array of structs": mat({"trials": RECORDS}),
    "beside a struct": mat({"X": X, "y": Y, "settings": {"W": np.eye(3)}}),
}


@pytest.mark.parametrize("form", MATLAB)
def test_matlab_files(tmp_path, capsys, form):
    found = read(write(tmp_path, MATLAB[form]), labelled=True)
    assert (found.X.tolist(), found.labels) == (X.tolist(), Y.tolist())
    assert ("MATLAB objects" in capsys.readouterr().err) == ("object" in form)


def test_a_matlab_file_says_where_its_arrays_are(tmp_path):
    path = write(tmp_path, mat({"left": {"P": X}, "right": {"P": -X}}))
    with pytest.raises(InputError, match=r"left\.P, right\.P\. Choose .* --sheet"):
        read(path)
    for sheet in ("right", "right.P"):
        assert_array_equal(read(path, sheet=sheet).X, -X)
    with pytest.raises(InputError, match="cellstr or table2array"):
        read(write(tmp_path, mat({}) + matlab_object()))


def test_a_matlab_vector_beside_a_scalar_is_a_column(tmp_path):
    assert_array_equal(read(write(tmp_path, mat({"t": X[:, 0], "n": 12}))).X, X[:, :1])


def test_labels_in_arrays_are_as_stored(tmp_path):
    labels = np.array(["NA", "null"])[Y]
    np.savez(tmp_path / "a.npz", X=X, y=labels.astype(bytes))
    for path in [tmp_path / "a.npz", write(tmp_path, mat({"X": X, "y": labels.astype(object)}))]:
        assert read(path, labelled=True).labels == labels.tolist()


def xlsx(path, rows, writer="openpyxl"):
    if writer == "xlsxwriter":
        with pytest.importorskip(writer).Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    else:
        book = pytest.importorskip(writer).Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    return path


@pytest.mark.parametrize("writer", ["openpyxl", "xlsxwriter"])
def test_formulas_that_were_never_calculated(tmp_path, writer):
    rows = [["a", "b", "c"], *([a, b, "=A2*B2"] for a, b in X.tolist())]
    path = xlsx(tmp_path / "a.xlsx", [*rows, ["Total", "=SUM(B2:B13)"]], writer)
    for flags in [{}, {"labelled": True, "label": "c"}]:
        with pytest.raises(InputError, match=r"row 2, column 3 \('c'\).*never calculated"):
            read(path, **flags)
    assert_array_equal(read(path, columns="a,b").X, X)


def test_formulas_with_stored_values_are_read(tmp_path):
    with pytest.importorskip("xlsxwriter").Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for row in range(3):
            sheet.write(row, 0, row + 5)
            sheet.write_formula(row, 1, f"=A{row + 1}-5", value=row)
    assert read(path).X.tolist() == [[5, 0], [6, 1], [7, 2]]


@pytest.mark.parametrize("as_errors", [False, True])
def test_every_spreadsheet_error_is_a_gap(tmp_path, as_errors):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["x", "kind"], [1, "p"], ["#SPILL!", "q"], [3, "#CALC!"], [4, "q"]]:
        book.active.append(row)
    if as_errors:
        book.active["A3"].data_type = book.active["B4"].data_type = "e"
    book.save(path := tmp_path / "a.xlsx")
    found = read(path, labelled=True, label="kind")
    assert (found.X.tolist(), found.labels) == ([[1], [4]], ["p", "q"])


def test_xls(tmp_path):
    book = pytest.importorskip("xlwt").Workbook()
    sheet = book.add_sheet("Data")
    for row, cells in enumerate([list(FRAME), *FRAME.to_numpy().tolist()]):
        for column, cell in enumerate(cells):
            sheet.write(row + 1, column, cell)
    book.save(str(path := tmp_path / "a"))
    found = read(path, labelled=True)
    assert (found.X.tolist(), found.labels) == (X.tolist(), FRAME.kind.tolist())


def test_ods(tmp_path):
    pytest.importorskip("python_calamine")
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = "".join(f"<table:table-row>{(2 * cell).format(*row)}</table:table-row>" for row in X)
    table = f'<table:table table:name="Data">{rows}</table:table>'
    with zipfile.ZipFile(path := tmp_path / "a", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{table}</office:spreadsheet>")
    assert_array_equal(read(path).X, X)


@pytest.mark.parametrize(
    ("variables", "unread"),
    [
        ({"rates": [1.0, 2, 5], "data": {"X": X, "n": 12}}, "data.X (12 x 2)"),
        ({"a": X[:, 0], "b": X[:, 1], "R": np.eye(2)}, "a (1 x 12), b (1 x 12)"),
        ({"X": X, "y": Y[:-1]}, "y (1 x 11)"),
        ({"X": X, "y": Y, "n": 12}, None),
    ],
)
def test_arrays_that_are_passed_over_are_named(tmp_path, capsys, variables, unread):
    path = write(tmp_path, mat(variables))
    read(path)
    told = capsys.readouterr().err
    assert f"Not read from {path}: {unread}." in told if unread else "Not read" not in told


def test_vectors_called_x_y_and_z_are_coordinates(tmp_path):
    variables = {"X": X[:, 0], "Y": X[:, 1], "Z": X.prod(axis=1)}
    np.savez(tmp_path / "a.npz", **variables)
    for path in [tmp_path / "a.npz", write(tmp_path, mat(variables))]:
        assert read(path).names == ("X", "Y", "Z")


@pytest.mark.parametrize(
    ("kind", "rows", "is_cut"),
    [
        ("real", "1,2\n3,4\n5,6e-", True),
        ("{setosa, 'set b'}", "1,setosa\n3,'set b'\n5,set", True),
        ("{setosa, set}", "1,setosa\n3,set\n5,set", False),
        ("{setosa, set}", "1,setosa\n3,set\n5,?", False),
        ("{a b}", "1,a\n3,b\n5,a", False),
    ],
)
def test_an_arff_file_that_stops_within_its_last_cell(tmp_path, capsys, kind, rows, is_cut):
    assert len(read(arff(tmp_path, ["a real", f"b {kind}"], rows)).X) == 3 - is_cut
    assert ("cut short" in capsys.readouterr().err) == is_cut


def test_a_stray_cell_far_from_the_table_is_not_called_damage(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active["A1"], book.active["XFD1000000"] = 1, 2
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="stray cell"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize("rows", ["1 2,a\n3,4 b\n", "1 2 a\n3, 4, b\n", "1,2,a\n3\t4 , 'b'\n"])
def test_commas_and_spaces_both_separate_in_arff(tmp_path, rows):
    found = read(arff(tmp_path, ["x real", "y real", "class {a,b}"], rows), labelled=True)
    assert (found.X.tolist(), found.labels) == ([[1, 2], [3, 4]], ["a", "b"])


def test_a_full_arff_row_may_have_a_space_in_a_value(tmp_path):
    path = arff(tmp_path, ["x real", "class {red wine,tea}"], "1,red wine % note\n2,tea\n")
    assert read(path, labelled=True).labels == ["red wine", "tea"]


def test_parquet_columns_that_python_cannot_hold_are_not_converted(tmp_path):
    arrow, files = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    odd = {
        "at": arrow.array(Y + 1000000123, arrow.time64("ns")),
        "far": arrow.array([2**30] * 12, arrow.date32()),
        "laps": arrow.array([[123]] * 12, arrow.list_(arrow.time64("ns"))),
    }
    files.write_table(arrow.table({"a": X[:, 0], **odd, "class": Y}), path := tmp_path / "a")
    assert read(path, labelled=True).names == ("a",)
    with pytest.raises(InputError, match=r"row 1, column 2 \('at'\): '00:00:01' is not a number"):
        read(path, columns="at")


@pytest.mark.parametrize("labels", [{}, {"y": Y}])
def test_matlab_images_are_counted_by_either_end_axis(tmp_path, rng, labels):
    images = rng.normal(size=(12, 4, 5, 3))
    for stack in (images, np.moveaxis(images, 0, -1)):
        found = read(write(tmp_path, mat({"X": stack, **labels})))
        assert_array_equal(found.X, images.reshape(12, -1))


def test_a_models_width_tells_which_axis_counts_a_few_images(tmp_path, rng):
    images = rng.normal(size=(2, 4, 5))
    for stack in (images, np.moveaxis(images, 0, -1)):
        found = read(write(tmp_path, mat({"X": stack})), n_features=20)
        assert_array_equal(found.X, images.reshape(2, -1))


def test_numbers_in_a_workbook_keep_their_digits(tmp_path):
    rows = [["a", "class"], *[[1.234, 0.125], [2.5, 0.25]] * 3]
    assert read(xlsx(tmp_path / "a", rows), labelled=True).labels == ["0.125", "0.25"] * 3
    path = xlsx(tmp_path / "b", [["a", "b"], [1.234, "2,5"], [5.678, "3,25"]])
    assert read(path).X.tolist() == [[1.234, 2.5], [5.678, 3.25]]
