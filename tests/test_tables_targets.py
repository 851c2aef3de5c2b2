"""The targets and groups that `train` reads, and how a later file is matched without them."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from vanishing._cli.reader import Reader
from vanishing._errors import FitWarning, InputError
from vanishing._io.tables import dataset, roles
from vanishing._io.tables.record import Record

N = 600
_rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "person": np.arange(N) // 2 * 3.5,  # More groups than a feature may have categories.
        "a": _rng.normal(size=N).round(3),
        "u": _rng.normal(size=N).round(3),
        "b": _rng.normal(size=N).round(3),
        "v": _rng.normal(size=N).round(3),
        "kind": _rng.choice(["cat", "dog"], N),
    }
)


@pytest.fixture
def reader():
    with Reader(None, None) as opened:
        yield opened


@pytest.fixture
def csv(tmp_path):
    def write(frame, header=True, name="table.csv"):
        frame.to_csv(tmp_path / name, index=False, header=header)
        return tmp_path / name

    return write


def matched(reader, path, data):
    table = reader.later_table(path, data.record, data.names, None)
    return data.record.selection(table, data.names, None)


@pytest.mark.parametrize("memory", [10**9, 0])
def test_targets_and_groups_are_no_features(reader, csv, monkeypatch, memory):
    monkeypatch.setattr(dataset, "MEMORY_BYTES", memory)
    data = reader.read(csv(FRAME), roles.examples, None, None, target=["v", "u"], group="person")
    assert (data.names, data.target_names, data.categories) == (("a", "b"), ("v", "u"), None)
    np.testing.assert_array_equal(data.rows.X, FRAME[["a", "b"]])
    np.testing.assert_array_equal(data.targets, FRAME[["v", "u"]])
    np.testing.assert_array_equal(pd.factorize(data.groups)[0], np.arange(N) // 2)
    assert not data.rows.has_labels
    assert Record.from_json(data.record.to_json(), 2, None) == data.record


@pytest.mark.parametrize(
    ("suffix", "target"),
    [("parquet", "u"), ("npy", "3"), ("npz", "y"), ("mat", "y"), ("svm", "label")],
)
def test_a_target_is_read_from_other_formats(reader, tmp_path, suffix, target):
    frame, path = FRAME[["a", "b", "u"]], tmp_path / f"table.{suffix}"
    X, y = frame.to_numpy()[:, :2], frame.u.to_numpy()
    {
        "parquet": lambda: frame.to_parquet(path),
        "npy": lambda: np.save(path, frame),
        "npz": lambda: np.savez(path, X=X, y=y),
        "mat": lambda: savemat(path, {"X": X, "y": y}),
        "svm": lambda: dump_svmlight_file(X, y, str(path)),
    }[suffix]()
    data = reader.read(path, roles.examples, None, None, target=[target])
    for found in (data, reader.held_out(path, data)):
        np.testing.assert_allclose(np.c_[found.rows.X, found.targets], frame)


def test_the_group_is_never_guessed_to_be_the_label(reader, csv):
    frame = FRAME[["a", "b", "kind"]].assign(day=np.resize(["Mon", "Tue", "Wed"], N))
    data = reader.read(csv(frame), roles.examples, None, None, group="day")
    assert (data.names, data.rows.labels.tolist()) == (("a", "b"), frame.kind.tolist())
    assert data.groups.tolist() == [0, 1, 2] * (N // 3)


def test_a_row_needs_its_target_and_group_even_with_gaps_kept(reader, csv, capsys):
    frame = FRAME.copy()
    frame.loc[0, "a"] = frame.loc[1, "u"] = frame.loc[2, "person"] = np.nan
    data = reader.read(csv(frame), roles.examples, "a,kind,u", None, "kind", True, ["u"], "person")
    assert data.categories == (None, ("cat", "dog"))
    assert "Left out 2 of 600 rows, for gaps: line 3, line 4." in capsys.readouterr().err
    tested = reader.held_out(csv(frame.iloc[:, ::-1], name="test.csv"), data)
    for found, rows in [(data, frame.drop([1, 2])), (tested, frame.drop(1))]:
        np.testing.assert_array_equal(found.rows.X, np.c_[rows.a, rows.kind == "dog"])
        np.testing.assert_array_equal(found.targets, rows[["u"]])


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("absent", ["", "u v", "person", "person u v", "person u v kind"])
def test_a_later_file_may_lack_targets_and_groups(reader, csv, header, absent):
    data = reader.read(csv(FRAME, header), roles.examples, None, None, target=["3,5"], group="1")
    later = FRAME.drop(columns=absent.split())
    path = csv(later, header, "later.csv")
    selection = matched(reader, path, data)
    assert later.columns[list(selection.features)].tolist() == ["a", "b"]
    if "u" in later:
        np.testing.assert_array_equal(reader.held_out(path, data).targets, data.targets)
    else:
        with pytest.raises(InputError, match="lacks a --target column"):
            reader.held_out(path, data)


def test_a_file_without_names_that_is_one_column_short(reader, csv):
    frame = FRAME[["person", "a", "b", "kind"]]
    data = reader.read(csv(frame, False), roles.examples, None, None, group="1")
    with pytest.warns(FitWarning, match="taken to have the groups"):
        selection = matched(reader, csv(frame.iloc[:, :3], False), data)
    assert selection.features == (1, 2)
    tested = reader.held_out(csv(frame.iloc[:, 1:], False), data).selection
    assert (tested.features, tested.label) == ((0, 1), 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"target": ["kind"]}, "unlike 'kind' .text.. For classes, give it to --label"),
        ({"target": ["u"], "label": "kind"}, "not both"),
        ({"target": ["u"], "group": "u"}, "different columns"),
        ({"label": "kind", "group": "kind"}, "different columns"),
        ({"target": ["u"], "group": "kind", "categorical": "kind"}, "features alone"),
        ({"target": ["u", "3"]}, "different columns"),
        ({"target": ["w"]}, "--target: .* has no column 'w'"),
    ],
)
def test_roles_that_clash_are_refused(reader, csv, flags, message):
    with pytest.raises(InputError, match=message):
        reader.read(csv(FRAME), roles.examples, **{"columns": None, "label": None} | flags)
