"""Which columns are taken as features and as the label, and what the classes are."""

import numpy as np
import pandas as pd
import pytest
from tables import read, write

from vanishing._errors import InputError

N = 90
_rng = np.random.default_rng(0)
COLUMNS = {
    "real": lambda: _rng.normal(size=N).round(3),
    "pixel": lambda: _rng.integers(0, 16, N),
    "digit": lambda: np.arange(N) % 3,
    "many": lambda: np.arange(N) % 26,
    "word": lambda: np.resize(["cat", "dog"], N),
    "same": lambda: np.full(N, "ok"),
    "name": lambda: [f"n{row}" for row in range(N)],
    "counter": lambda: np.arange(N) + 1,
    "serial": lambda: _rng.integers(10**6, 10**7, N),
    "day": lambda: np.resize(["31.01.2024", "01.02.2024"], N),
    "sparse": lambda: np.where(np.arange(N) % 9, np.nan, 1.5),
}


def table(folder, kinds, header=None):
    frame = pd.DataFrame({place: COLUMNS[kind]() for place, kind in enumerate(kinds.split())})
    return write(folder, frame.to_csv(index=False, header=header.split() if header else False))


@pytest.mark.parametrize(
    ("kinds", "header", "label", "features"),
    [
        ("real real word", None, 2, [0, 1]),
        ("word pixel pixel pixel", None, 0, [1, 2, 3]),
        ("digit real real", None, 0, [1, 2]),
        ("pixel pixel pixel digit", None, 3, [0, 1, 2]),
        ("digit pixel pixel pixel", None, 0, [1, 2, 3]),
        ("many pixel pixel pixel", None, 0, [1, 2, 3]),
        ("counter real real digit", None, 3, [1, 2]),
        ("serial real real digit", None, 3, [1, 2]),
        ("name word real real", None, 1, [2, 3]),
        ("real sparse real word day same", None, 3, [0, 2]),
        ("real digit real word", "x Class y colour", 1, [0, 2]),
        ("pixel real real word word", "patientId x y kind Remarks", 3, [1, 2]),
        ("serial pixel real digit", "date width valid kind", 3, [1, 2]),
    ],
)
def test_roles_are_guessed(tmp_path, kinds, header, label, features):
    record = read(table(tmp_path, kinds, header), labelled=True).record
    assert (record["label"], record["features"]) == (label, features)


@pytest.mark.parametrize(
    ("kinds", "flags", "message"),
    [
        ("real word real digit", {}, "it may be column 2, column 4. Choose with --label"),
        ("word real real digit", {}, "it may be column 1, column 4"),
        ("digit real real many", {}, "it may be column 1, column 4"),
        ("real real real", {}, "No column .* looks like class labels"),
        ("real real same", {}, "one class"),
        ("real real same", {"label": "3"}, "one class, 'ok'"),
        ("real real real", {"label": "3"}, "looks continuous"),
        ("real real name", {"label": "3"}, "like an id"),
        ("real real word", {"label": "0"}, "no column '0'. Give a number from 1 to 3"),
        ("real real word", {"columns": "1-9"}, "no column '9'"),
        ("real real word", {"columns": "2-1"}, "runs backwards"),
        ("real real word", {"columns": "1,1-2"}, "column 1 twice"),
        ("real name word", {"columns": "1,2"}, "line 1, column 2: 'n0' is not a number"),
    ],
)
def test_doubt_and_bad_choices_are_refused(tmp_path, kinds, flags, message):
    with pytest.raises(InputError, match=message):
        read(table(tmp_path, kinds), labelled=True, **flags)


def test_columns_are_chosen_by_name_number_or_range(tmp_path):
    path = table(tmp_path, "counter real real real digit", "id arm_length a-b Mass kind")
    for words, features in [
        ("mass, 2", [3, 1]),
        ("a-b,id", [2, 0]),
        ("2-4", [1, 2, 3]),
        ("3-", [2, 3]),
    ]:
        assert read(path, labelled=True, columns=words, label="5").record["features"] == features
    with pytest.raises(InputError, match="The nearest name is 'arm_length'"):
        read(path, columns="arm_lenght")


def test_a_counter_is_a_coordinate_unless_it_is_called_an_id(tmp_path, capsys):
    path = table(tmp_path, "counter counter real digit word", "ID n y label run")
    found = read(path, label="run")
    assert (found.names, found.labels[:3]) == (("n", "y"), [0, 1, 0])
    assert "Left out 'ID' (an id), 'label' (a label)" in capsys.readouterr().err


def test_a_header_of_numbers_beside_a_label(tmp_path):
    assert read(table(tmp_path, "real real word", "400 415 label")).names == ("400", "415")
    assert read(table(tmp_path, "real real digit", "0 1 y")).names == ("0", "1", "y")


@pytest.mark.parametrize(
    ("typed", "labels", "spellings"),
    [
        (["+1", "-1", "+1", "1.0"], [1, -1, 1, 1], ["-1", "+1"]),
        (["010", "9", "010", "9"], [10, 9, 10, 9], ["9", "010"]),
        (["0.5", "1.5", "0.50", "0.5"], ["0.5", "1.5", "0.5", "0.5"], ["0.5", "1.5"]),
        (["None", "-", "NA", "1"], ["None", "-", "1"], ["-", "1", "None"]),
        (["é", " e\N{COMBINING ACUTE ACCENT} ", "E", "e"], ["é", "é", "E", "e"], ["E", "e", "é"]),
        (["TRUE", "FALSE", "TRUE", ""], ["TRUE", "FALSE", "TRUE"], ["FALSE", "TRUE"]),
        (["#", "a", "%", "a"], ["#", "a", "%", "a"], ["#", "%", "a"]),
    ],
)
def test_labels_keep_their_spelling(tmp_path, typed, labels, spellings):
    text = "class,x,y\n" + "".join(f"{label},{row}.5,2\n" for row, label in enumerate(typed))
    found = read(write(tmp_path, text), labelled=True)
    assert (found.labels, found.record["spellings"]) == (labels, spellings)


def test_a_label_that_looks_like_a_slip_is_pointed_out(tmp_path, capsys):
    read(write(tmp_path, "1.5,cat\n2.5,dog\n" * 10 + "3,Cat.\n"), labelled=True)
    assert "'Cat.' (1 of the rows) is a class apart from 'cat'" in capsys.readouterr().err


@pytest.mark.parametrize("mark", ["NA", "null", "nan", "?"])
def test_a_label_that_is_taken_for_a_gap_is_named_and_can_be_kept(tmp_path, capsys, mark):
    rows = f"1.5,EU\n2.5,{mark}\n3.5,AS\n" * 4
    path = write(tmp_path, f"x,region\n{rows}NA,EU\n4.5,\n")
    assert read(path, labelled=True).labels == ["EU", "AS"] * 4
    told = capsys.readouterr().err
    assert f"'{mark}' is taken for a gap, in 4 rows. If it is a class, give --keep-label" in told
    assert read(path, labelled=True, keep_label=[mark]).labels == ["EU", mark, "AS"] * 4
    read(path, labelled=True, missing=[mark])
    assert "--keep-label" not in capsys.readouterr().err
