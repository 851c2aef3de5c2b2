"""LIBSVM, ARFF, arrays, workbooks, Parquet and folders, and the published files."""

import datetime
import gzip
import io
import tracemalloc
from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file, load_breast_cancer, load_svmlight_file
from tables import read, write

from vanishing._blocks import ColumnSummary
from vanishing._cli.reader import Reader
from vanishing._errors import InputError
from vanishing._io.tables import arrays, dataset, delimited, libsvm, parquet, roles

X = np.random.default_rng(0).normal(size=(30, 3)).round(4)
Y = np.arange(30) % 3
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=Y)


def _arff(file):
    head = "% a, b\n@RELATION r\n@attribute a real\n@attribute 'b' numeric\n@attribute c real\n"
    rows = FRAME.to_csv(index=False, header=False)
    file.write(f"{head}@attribute kind {{0,1,2}}\n\n@DATA\n%\n{rows}".encode())


WRITERS = {
    "csv": lambda file: FRAME.to_csv(file),
    "libsvm": lambda file: dump_svmlight_file(X, Y, file, zero_based=False, comment="a note"),
    "libsvm from 0 with qid": lambda file: dump_svmlight_file(X, Y, file, query_id=Y),
    "arff": _arff,
    "npy": lambda file: np.save(file, np.asfortranarray(FRAME.to_numpy()).astype(">f8")),
    "npy with fields": lambda file: np.save(file, FRAME.to_records(index=False)),
    "npz": lambda file: np.savez(file, X_train=X, y_train=Y, X_test=-X, y_test=Y[::-1]),
    "npz of images": lambda file: np.savez_compressed(file, X.reshape(30, 3, 1), Y),
    "npz of columns": lambda file: np.savez(file, **FRAME),
    "mat": lambda file: scipy.io.savemat(file, {"X": X, "Y": Y, "version": 2}),
    "mat transposed": lambda file: scipy.io.savemat(file, {"fea": X.T, "gnd": Y}),
    "mat sparse": lambda file: scipy.io.savemat(file, {"X": scipy.sparse.csc_array(X), "y": Y}),
    "xlsx": lambda file: FRAME.to_excel(file, index=False, startrow=2, startcol=1),
    "parquet": lambda file: FRAME.set_axis(Y * 7).to_parquet(file, row_group_size=4),
}


def saved(form):
    for extra, module in [("xlsx", "openpyxl"), ("parquet", "pyarrow")]:
        if form == extra:
            pytest.importorskip(module)
    file = io.BytesIO()
    WRITERS[form](file)
    return file.getvalue()


@pytest.fixture
def streaming(monkeypatch):
    """Make every table too large for memory, and many pieces long."""
    monkeypatch.setattr(dataset, "MEMORY_BYTES", 0)
    for module in (delimited, libsvm):
        monkeypatch.setattr(module, "PIECE_BYTES", 200)
    for module in (arrays, libsvm, parquet):
        monkeypatch.setattr(module, "FRAME_CELLS", 14)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("form", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, request, form, streamed):
    if streamed:
        request.getfixturevalue("streaming")
    content = gzip.compress(saved(form)) if streamed else saved(form)
    found = read(write(tmp_path, content, "lying.txt"), labelled=True)
    assert_allclose(found.X, X, rtol=1e-15)
    assert found.labels == Y.tolist()


@pytest.mark.parametrize("form", ["npy", "npz", "npz of images", "xlsx", "parquet", "arff"])
def test_damaged_files_are_read_or_refused(tmp_path, rng, form):
    content = saved(form)
    if form != "arff":
        for shortened in (content[:-40], content[:140] + content[200:]):
            with pytest.raises(InputError, match="cut short"):
                read(write(tmp_path, shortened))
    for place in rng.integers(len(content), size=15):
        altered = content[:place] + rng.bytes(1) + content[place + 1 :]
        with suppress(InputError):
            assert np.isfinite(read(write(tmp_path, altered)).X).all()


def test_a_matlab_file_that_is_cut_short_is_refused(tmp_path):
    with pytest.raises(InputError, match="cut short"):
        read(write(tmp_path, saved("mat")[:400]))


def test_libsvm_indices_may_be_unsorted_and_rows_empty(tmp_path):
    found = read(write(tmp_path, "+1 3:7 1:5 # 9:9\n\n-1\n-1 qid:4 2:1e-1\t\n"), labelled=True)
    assert found.X.tolist() == [[5, 0, 7], [0, 0, 0], [0, 0.1, 0]]
    assert found.record["spellings"] == ["-1", "+1"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 1000000000000:1", "line 4: index 1000000000000 is past the limit"),
        ("1 " + "9" * 400 + ":1", "line 4: index .* is past the limit"),
        ("1 100001:1", "line 4: index 100001 is past the limit"),
        ("1 100000:1\n1 0:1 1" + "0" * 30 + ":1", r"line 5: index 1e\+30 is past the limit"),
        ("1,2 1:1", "line 4: '1,2' lists several labels"),
        ("1 2:1 1:3 2:4", "line 4: index 2 appears twice"),
        ("1 1:2 2:x", "line 4: '2:x' is not"),
        ("1 1:2 3 4:5:6", "line 4: '3' is not"),
        ("1 -1:2", "line 4: '-1:2' is not"),
        ("1 1:nan", "line 4: '1:nan' is not"),
        ("1 1:1e999", "line 4, column 1: infinity"),
        ("1 6000:1", "6,000 columns of numbers, and the limit is"),
    ],
    ids=lambda value: value[:20],
)
def test_libsvm_faults_are_named(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, f"0 1:1\n1 2:1\n0 1:2\n{line}\n"), labelled=True)


@pytest.mark.parametrize("base", [0, 1])
def test_the_highest_libsvm_index_is_read(tmp_path, base):
    path = write(tmp_path, f"0 100000:7\n1 {base}:5\n")
    assert read(path, columns=f"1,{100_001 - base}").X.tolist() == [[0, 7], [5, 0]]


def test_a_multilabel_file_has_points_but_no_classes(tmp_path):
    path = write(tmp_path, "1,2 1:0.5 2:3\n1,20 1:1.5\n" * 3)
    assert read(path).X.tolist() == [[0.5, 3], [1.5, 0]] * 3
    with pytest.raises(InputError, match="line 1: '1,2' lists several labels"):
        read(path, labelled=True)


def test_arff_quotes_gaps_and_other_attributes(tmp_path, capsys):
    text = (
        "@relation r\n@attribute class {'a, b','it\\'s'}\n@attribute 'x y' real\n"
        "@attribute note string\n@data\n'a, b',1,'p q'\n'it\\'s', 2, r\n'a, b',?,s\n"
    )
    found = read(write(tmp_path, text), labelled=True)
    assert (found.X.tolist(), found.labels, found.names) == ([[1], [2]], ["a, b", "it's"], ("x y",))
    assert "line 8" in capsys.readouterr().err


def test_arrays_keep_their_type_and_refuse_what_is_not_a_number(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, X.astype(np.float32))
    with Reader(None, None) as reader:
        assert reader.read(path, roles.points).rows.dtype == np.float32
    holed = np.where(X[4, 1] == X, np.nan, X)
    faults = [(holed, "row 5, column 2: NaN"), (X.astype(object), "objects"), (X * 1j, "complex")]
    for array, message in [*faults, (X[:0], "no rows"), (np.float64(1), "no rows")]:
        np.save(path, array)
        with pytest.raises(InputError, match=message):
            read(path)
    np.save(path, holed)
    assert_array_equal(read(path, missing=["NaN"]).X, np.delete(X, 4, axis=0))
    np.save(path, np.nan_to_num(holed, nan=-999.9).astype(np.float32))
    assert len(read(path, missing=["-999.9"]).X) == len(X) - 1


def test_named_fields_may_stand_beside_a_vector(tmp_path):
    np.savez(path := tmp_path / "a.npz", points=FRAME[["a", "b"]].to_records(False), c=X[:, 2])
    found = read(path)
    assert (found.names, found.X.tolist()) == (("a", "b", "c"), X.tolist())


def test_one_of_several_arrays_must_be_chosen(tmp_path):
    np.savez(path := tmp_path / "a.npz", first=X, second=-X)
    with pytest.raises(InputError, match=r"first, second\. Choose one with --sheet"):
        read(path)
    assert_array_equal(read(path, sheet="second").X, -X)


def test_the_table_is_found_in_a_workbook(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Notes, version", 2])
    sheet = book.create_sheet("Data")
    day = datetime.date(2024, 1, 31)
    for row in [["Trial"], [], ["day", "x", "y\n(mm)"], [day, 1, "2.5"], [day, 3.125, 4]]:
        sheet.append(row)
    for row in [[day, "#DIV/0!", 1], [day, 5, 6], ["Total", 9.125, 13.5]]:
        sheet.append(row)
    book.save(path := tmp_path / "book.csv")
    found = read(path)
    assert (found.names, found.X.tolist()) == (("x", "y (mm)"), [[1, 2.5], [3.125, 4], [5, 6]])
    assert read(path, sheet="1").X.tolist() == [[2]]
    sheet["C5"] = "four"
    book.save(path)
    with pytest.raises(InputError, match="row 5, column 3"):
        read(path)


def test_parquet_nulls_are_gaps_and_other_types_are_left_out(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(
        {
            "x": pd.array([1, None, 3, 9], "Int64"),
            "when": pd.date_range("2024", periods=4),
            "tags": [[1], [2], [], [3]],
            "y": [0.5, 1.5, 2.5, 3.5],
            "kind": pd.Categorical(["a", "b", "b", None]),
        }
    )
    frame.to_parquet(path := tmp_path / "a")
    found = read(path, labelled=True, label="kind")
    assert (found.X.tolist(), found.labels) == ([[1, 0.5], [3, 2.5]], ["a", "b"])


@pytest.mark.usefixtures("streaming")
def test_a_folder_is_one_table(tmp_path):
    write(tmp_path, FRAME[:10].to_csv(index=False), "part-1")
    write(tmp_path, gzip.compress(FRAME[10:20].to_csv(index=False).encode()), "part-2")
    write(tmp_path, FRAME[:0].to_csv(index=False), "part-3")
    write(tmp_path, FRAME[20:].to_csv(index=False, header=False), "part-10")
    write(tmp_path, "done", "_SUCCESS")
    found = read(tmp_path, labelled=True)
    assert_allclose(found.X, X)
    write(tmp_path, FRAME.iloc[:, ::-1].to_csv(index=False), "part-11")
    with pytest.raises(InputError, match="part-11 has other columns"):
        read(tmp_path)


def test_libsvm_parts_share_one_width_and_base(tmp_path):
    write(tmp_path, "0 1:5\n", "a")
    write(tmp_path, "1 0:1 2:7\n", "b")
    assert read(tmp_path, labelled=True).X.tolist() == [[0, 5, 0], [1, 0, 7]]


def test_a_streamed_table_is_never_held(tmp_path, monkeypatch, rng):
    monkeypatch.setattr(dataset, "MEMORY_BYTES", 2**18)
    monkeypatch.setattr(arrays, "FRAME_CELLS", 2**14)
    large = rng.normal(size=(400_000, 4))
    np.save(path := tmp_path / "large.npy", large)
    tracemalloc.start()
    with Reader(None, None) as reader:
        mean = ColumnSummary.of(reader.read(path, roles.points).rows).mean
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(mean, large.mean(axis=0))
    assert peak < large.nbytes / 4


@pytest.mark.parametrize(
    ("name", "shape", "counts"),
    [
        ("heart_scale", (270, 13), [120, 150]),
        ("sample_multiclass_classification_data.txt", (150, 4), [50] * 3),
        ("mq2008_test_head400.txt", (400, 46), [20, 94, 286]),
        ("pendigits.tes", (3498, 16), [335, *[336] * 4, 363, *[364] * 4]),
        ("letter-recognition_head2000.data", (2000, 16), 26),
        ("ecoli.data", (336, 7), [2, 2, 5, 20, 35, 52, 77, 143]),
        ("breast-cancer-wisconsin.data", (683, 9), [239, 444]),
        ("winequality-red.csv", (1599, 11), [10, 18, 53, 199, 638, 681]),
        ("seeds_dataset.txt", (210, 7), [70] * 3),
        ("kaggle_breast_cancer_data.csv", (569, 30), [212, 357]),
        ("segment-test.arff", (810, 19), [94, 110, 110, 122, 123, 125, 126]),
        ("lung_small.mat", (73, 325), [5, 5, 6, 7, 13, 16, 21]),
        ("bunny_head10000.xyz", (10000, 3), None),
        ("mag_out.txt", (347, 3), None),
        ("real_pend_circle_1.txt", (600, 4), None),
        ("real_pend_h_1.txt", (556, 4), None),
    ],
)
def test_published_files_need_no_flags(shared, name, shape, counts):
    path = shared / "files" / name
    found = read(path, labelled=counts is not None)
    assert found.X.shape == shape
    if counts is None:
        assert_allclose(found.X, np.loadtxt(path, comments="%"), rtol=1e-14)
        return
    sizes = sorted(Counter(found.labels).values())
    assert counts in (sizes, len(sizes))
    if found.record["index_base"]:
        assert_array_equal(found.X, load_svmlight_file(path)[0].toarray())
    elif name.startswith("kaggle"):
        assert_allclose(found.X, load_breast_cancer().data)


@pytest.mark.parametrize(
    ("name", "shape", "n_classes"),
    [
        ("hash_ids_multiline.csv", (40, 2), None),
        ("new_errors.xlsx", (98, 2), 2),
        ("inline_comment.arff", (30, 2), 2),
        ("weights.arff", (30, 2), 2),
        ("na_class.arff", (30, 2), 3),
        ("hash_class.arff", (30, 2), 3),
        ("escape.arff", (30, 2), 3),
        ("types.arff", (30, 1), 2),
        ("scipy_sparse.npz", (100, 2), None),
        ("v4.mat", (100, 2), None),
        ("workspace.mat", (100, 2), None),
        ("string_var.mat", (100, 2), 2),
        ("named_index.parquet", (100, 2), 2),
        ("parts", (98, 2), 2),
    ],
)
def test_files_that_other_programs_wrote(shared, name, shape, n_classes):
    found = read(shared / "cases" / name, labelled=n_classes is not None)
    assert (found.X.shape, found.labels and len(set(found.labels))) == (shape, n_classes)
