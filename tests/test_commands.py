"""``vanishing train``, ``predict`` and ``inspect``, as a user runs them."""

import csv
import io
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import vanishing
from vanishing._cli import main
from vanishing._io.model_file import read_model, write_model
from vanishing._io.tables import dataset, delimited

pytestmark = pytest.mark.usefixtures("hasty")

KINDS = ["=2+3", "-1", 'big, "round"\n\x1b[2J']
WRITTEN = ["'=2+3", "-1", 'big, "round"\n\\x1b[2J']


def rings(seed=0, n_rows=90):
    """Three classes on circles of radius 1, 2 and 3."""
    rng = np.random.default_rng(seed)
    angle, ring = rng.uniform(0, 7, n_rows), np.arange(n_rows) % 3
    radius = 1 + ring + rng.normal(0, 0.01, n_rows)
    x, y = radius * np.cos(angle), radius * np.sin(angle)
    return pd.DataFrame({"id": np.arange(n_rows), "x": x, "y": y, "kind": np.array(KINDS)[ring]})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rings")
    rings().to_csv(folder / "rings.csv", index=False)
    assert main(["train", str(folder / "rings.csv"), "-o", str(folder / "model")]) == 0
    return folder / "model"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and gives its stdout or, if it `fails`, its error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        out, run.err = capsys.readouterr()
        assert (status != 0) == fails, run.err
        if fails:
            assert run.err.count("Error: ") == 1
            return run.err.splitlines()[-1]
        return out

    return run


def predictions(text):
    header, *rows = csv.reader(io.StringIO(text))
    assert header == ["prediction", "probability"]
    return [row[0] for row in rows]


def test_train_reports_what_it_did(run):
    rings().to_csv("a.csv", index=False)
    test = rings(1, 30)[["kind", "y", "x"]]
    test.loc[:2, "kind"] = ["-1", "new", KINDS[2]]
    test.to_csv("b.csv", index=False, sep=";", decimal=",")
    found = json.loads(
        run("train", "a.csv", "--test", "b.csv", "--max-ops", 200, "-o", "m", "--json")
    )
    loaded = vanishing.load("m")
    assert found == {
        "rows": 90,
        "features": 2,
        "label": "kind",
        "classes": sorted(KINDS),
        "ops": loaded.n_ops_,
        "bytes": loaded.n_bytes_,
        "test_error": 2 / 30,
        "held_out_error": loaded._model.frontier.error,
    }
    assert loaded.n_ops_ <= 200
    assert "absent from training count as errors: 'new'" in run.err
    assert "\x1b" not in run.err
    assert list(loaded.predict(rings(2, 3)[["x", "y"]])) == KINDS


def test_a_resaved_table_gives_the_same_model(run, model):
    rings().to_csv("a", index=False, sep=";", decimal=",", encoding="utf-16-le", compression="xz")
    run("train", "a", "-o", "m")
    X = rings(1)[["x", "y"]]
    assert_allclose(vanishing.load("m").predict_proba(X), vanishing.load(model).predict_proba(X))


@pytest.mark.parametrize(
    ("columns", "header", "flags"),
    [
        (["id", "x", "y", "kind"], True, []),
        (["y", "kind", "x"], True, []),
        (["y", "x"], [" Y", "X"], []),
        (["id", "x", "y", "kind"], False, []),
        (["id", "x", "y"], False, []),
        (["x", "y"], False, []),
        (["y", "x"], ["north", "east"], ["--columns", "east,1"]),
    ],
)
def test_predict_finds_its_columns(run, model, columns, header, flags):
    table = rings(1, 30).assign(x=lambda frame: frame.x.round(9))
    table[columns].to_csv("a.csv", index=False, header=header)
    text = run("predict", model, "a.csv", *flags)
    assert predictions(text) == WRITTEN * 10
    expected = vanishing.load(model).predict_proba(table[["x", "y"]]).max(axis=1)
    assert_allclose(pd.read_csv(io.StringIO(text)).probability, expected, atol=6e-4)


def test_predict_writes_one_row_for_each_row_in_order(run, model, monkeypatch):
    monkeypatch.setattr(delimited, "PIECE_BYTES", 20)
    text = "x,y,kind\n" + "0,3,\n?,1,a\n2,0,a\n\nNA,,a\n1,0,a\n" * 3
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert run("predict", model, "-", "-o", "out.csv") == ""
    expected = [WRITTEN[2], "", WRITTEN[1], "", WRITTEN[0]] * 3
    assert predictions(Path("out.csv").read_text()) == expected
    assert "No result for 6 of 15 rows, for gaps: line 3, line 6" in run.err


HOLED = pd.DataFrame({"x": [None, 1, None, 3, None], "y": [None, 0, None, 0, None]}, dtype=float)
WITH_EMPTY_ROWS = {
    "csv": lambda: HOLED.to_csv("a", index=False),
    "tabs without a header": lambda: HOLED.to_csv("a", sep="\t", index=False, header=False),
    "xlsx": lambda: HOLED.to_excel("a.xlsx", na_rep="#N/A", index=False, startrow=2),
    "arff": lambda: Path("a").write_text(
        "@attribute x real\n@attribute y real\n@data\n?,?\n1,0\n?,?\n3,0\n?,?\n"
    ),
    "marked ids": lambda: Path("a").write_text(
        'tag,note,x,y\n#1,,,\n#2,"a\nb",1,0\n# aside\n#3,c,NA,\n#4,d,3,0\n#5,e,,\n'
    ),
}


@pytest.mark.parametrize("form", WITH_EMPTY_ROWS)
def test_a_row_of_gaps_alone_keeps_its_place_among_the_predictions(run, model, form):
    if form == "xlsx":
        pytest.importorskip("openpyxl")
    WITH_EMPTY_ROWS[form]()
    found = predictions(run("predict", model, *Path().iterdir()))
    assert found == ["", WRITTEN[0], "", WRITTEN[2], ""]


def test_so_does_a_gap_in_a_lone_column(run):
    Path("a").write_text("x,kind\n" + "1.5,p\n1.25,p\n7.5,q\n7.25,q\n" * 5)
    run("train", "a", "-o", "m")
    pd.DataFrame({"x": [None, 1.5, None, 7.5, None]}).to_csv("b", index=False)
    assert predictions(run("predict", "m", "b")) == ["", "p", "", "q", ""]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,z\n1,2\n", "lacks 1 column that the model needs: 'y'"),
        ("1\n2\n", "has 1 column, and the model takes 2 of a table of 4"),
        ("0,1\n0.6,0.8\n", "--header or --no-header"),
        ("x,y\n", "no rows"),
        ("x,y\n1,2\n3,4\n5,6\n1,?x\n", "a.csv, line 5, column 2"),
    ],
)
def test_a_failed_predict_leaves_the_old_output(run, model, monkeypatch, text, message):
    monkeypatch.setattr(delimited, "PIECE_BYTES", 2)
    Path("a.csv").write_text(text)
    Path("out.csv").write_text("precious")
    assert message in run("predict", model, "a.csv", "-o", "out.csv", fails=True)
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "out.csv"]
    assert Path("out.csv").read_text() == "precious"


def test_a_libsvm_model_remembers_its_width_base_and_spellings(run):
    Path("a").write_text("+1 0:5 2:7\n+1 2:6\n+1 2:8\n-1 1:7\n-1 0:1 1:6\n-1 1:8\n" * 4)
    run("train", "a", "-o", "m")
    for text, expected in [("1 2:7\n", ["+1"]), ("1:7\n2:7\n", ["-1", "+1"]), ("0,7,0\n", ["-1"])]:
        Path("b").write_text(text)
        assert predictions(run("predict", "m", "b")) == expected
    assert '"+1"' in run("export", "m", "--to", "c", "-o", "-")
    Path("b").write_text("1\n1\n")
    assert len(predictions(run("predict", "m", "b"))) == 2
    Path("b").write_text("1 2:7\n1 4:1\n")
    message = "b, line 2: index 4 needs 5 features, but the model has 3"
    assert message in run("predict", "m", "b", fails=True)


def test_an_archive_trains_on_its_training_arrays_and_tests_on_the_others(run):
    X, y = rings()[["x", "y"]].to_numpy(), np.arange(90) % 3
    np.savez("a.npz", X_train=X, y_train=y, X_test=X[:6], y_test=[0, 1, 2, 0, 0, 0])
    assert "Test error: 33.33% (2 of 6 rows)" in run("train", "a.npz", "--test", "a.npz", "-o", "m")
    assert predictions(run("predict", "m", "a.npz")) == list("012012")
    assert len(predictions(run("predict", "m", "a.npz", "--sheet", "X_train"))) == 90
    for name in ["id", "label"]:  # As wide as the training table, but laid out otherwise.
        pd.DataFrame({name: y, "u": X[:, 0], "v": X[:, 1]})[:3].to_csv("b.csv", index=False)
        assert predictions(run("predict", "m", "b.csv")) == list("012")


def test_streaming_gives_the_model_that_memory_gives(run, model, monkeypatch):
    monkeypatch.setattr(dataset, "MEMORY_BYTES", 0)
    monkeypatch.setattr(delimited, "PIECE_BYTES", 3000)
    run("train", model.with_name("rings.csv"), "-o", "m")
    X = rings(1)[["x", "y"]]
    assert list(vanishing.load("m").predict(X)) == list(vanishing.load(model).predict(X))


@pytest.mark.parametrize("kind", ["VCA", "OAVI"])
def test_equations_give_each_row_a_distance_and_a_flag(run, kind):
    points = rings(n_rows=600)[["x", "y"]][1::3]
    settings = {"tol": 0.05, "max_degree": 2} if kind == "OAVI" else {}
    vanishing.save(getattr(vanishing, kind)(**settings).fit(points), "m")
    Path("a.csv").write_text("y,x\n0,2\n3,0\n,1\n")
    found = pd.read_csv(io.StringIO(run("predict", "m", "a.csv")))
    assert list(found) == ["distance", "is_outlier"]
    assert_allclose(found, [[0, 0], [1, 1], [np.nan, np.nan]], atol=0.01)
    (equation,) = json.loads(run("inspect", "m", "--json"))["equations"]
    assert equation["expression"].startswith("x**2 + y**2 - ")
    assert 0.005 < equation["rms_distance"] < 0.02
    assert equation["expression"].replace("**", "^") + " = 0" in run("inspect", "m")


def test_resaved_points_give_the_same_equations_and_distances(run):
    pytest.importorskip("openpyxl")
    points = rings(n_rows=300)[["id", "x", "y"]][1::3].round(4)
    points.to_csv("a", index=False)
    points.to_csv("b", index=False, sep="\t", decimal=",", encoding="utf-16", lineterminator="\r")
    points.to_excel("c.xlsx", index=False, startrow=1)
    found = {
        run("discover", name, "-o", "m") + run("predict", "m", name)
        for name in ["a", "b", "c.xlsx"]
    }
    assert len(found) == 1
    assert found.pop().startswith("x^2 + y^2 - ")


def test_predict_says_which_equation_a_row_breaks(run, rng):
    u, v = rng.uniform(-1, 1, (2, 300))
    pd.DataFrame({"sum": u + v, "u": u, "v": v, "product": u * v}).to_csv("a.csv", index=False)
    assert run("discover", "a.csv", "-o", "m").startswith("sum = u + v")
    Path("b.csv").write_text("sum,u,v,product\n5,2,3,6\n5.1,2,3,6\n5,2,3,6.1\n")
    found = pd.read_csv(io.StringIO(run("predict", "m", "b.csv")))
    assert found.iloc[:, 1:].to_dict("list") == {
        "is_outlier": [0, 1, 1],
        "breaks_1": [0, 1, 0],
        "breaks_2": [0, 0, 1],
    }


def test_a_model_remembers_how_gaps_and_decimals_were_written(run):
    table = rings()[["x", "y", "kind"]]
    table.loc[0, "x"] = -999
    table.to_csv("a.csv", index=False, sep=";", decimal=",")
    run("train", "a.csv", "--missing", "-999", "-o", "m")
    Path("b.csv").write_text("x;y\n-999;1,000\n1,999;0\n")
    assert predictions(run("predict", "m", "b.csv")) == ["", WRITTEN[1]]
    Path("b.csv").write_text("x\ty\n1.999\t1.000\n")
    assert "--decimal" in run("predict", "m", "b.csv", fails=True)


def test_testing_on_the_training_rows_gets_a_warning(run):
    rings().to_csv("a.csv", index=False)
    run("train", "a.csv", "--test", "./a.csv", "--max-ops", 100, "-o", "m")
    assert "the error will look too low" in run.err


def test_a_model_without_equations_says_so(run, rng):
    np.save("a.npy", cloud := rng.normal(size=(200, 2)))
    vanishing.save(vanishing.VCA(max_degree=2).fit(cloud), "m")
    assert run("predict", "m", "a.npy") == "distance,is_outlier\n" + "0,0\n" * 200
    assert "holds no equation" in run.err


def test_a_detector_gives_each_row_a_score_and_a_flag(run):
    detector = vanishing.VCAOutlierDetector().fit(rings(n_rows=300)[["x", "y"]][1::3])
    vanishing.save(detector, "m")
    (points := pd.DataFrame({"x": [2.0, 0.0], "y": [0.0, 3.0]})).to_csv("a.csv", index=False)
    found = pd.read_csv(io.StringIO(run("predict", "m", "a.csv")))
    assert_allclose(found.score, detector.score_samples(points), rtol=1e-5)
    assert list(found.is_outlier) == [0, 1]
    assert json.loads(run("inspect", "m", "--json"))["offset"] == detector.offset_


def test_features_are_written_class_by_class(run):
    X, y = rings()[["x", "y"]].to_numpy(), np.arange(90) % 3
    features = vanishing.VCAFeatures(vanishing.VCA(tol=0.05, max_degree=2)).fit(X, y)
    vanishing.save(features, "m")
    np.save("a.npy", X)
    found = pd.read_csv(io.StringIO(run("predict", "m", "a.npy")))
    assert list(found) == ["0_1", "1_1", "2_1"]
    assert_allclose(found, features.transform(X), rtol=1e-8)
    assert json.loads(run("inspect", "m", "--json"))["polynomials"] == [1, 1, 1]


def test_inspect_gives_settings_as_json_values(run):
    points = rings()[["x", "y"]][1::3]
    vanishing.save(vanishing.VCA(np.array([0.05, 0.1]), np.int64(2)).fit(points), "m")
    settings = json.loads(run("inspect", "m", "--json"))["settings"]
    assert (settings["tol"], settings["max_degree"]) == ([0.05, 0.1], 2)


def test_inspect_describes_a_classifier(run, model):
    facts = json.loads(run("inspect", model, "--json"))
    assert (facts["estimator"], facts["columns"], facts["label"]) == (
        "VCAClassifier",
        ["x", "y"],
        "kind",
    )
    assert (facts["classes"], facts["ops"]) == (sorted(KINDS), vanishing.load(model).n_ops_)
    assert r"\n\x1b[2J" in run("inspect", model)


@pytest.mark.parametrize(
    "change", [{"features": [1, 9]}, {"spellings": ["a"]}, {"label": "x"}, {"index_base": 2}]
)
def test_an_altered_record_is_refused(run, model, change):
    saved = read_model(model)
    write_model(replace(saved, reading=saved.reading | change), "m")
    assert "damaged or altered" in run("inspect", "m", fails=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train a.csv", "Missing option"),
        ("train a.csv -o m --max-ops 0", "--max-ops"),
        ("train a.csv -o m --seed x", "--seed"),
        ("train a.csv -o m --decimal x", "--decimal must be"),
        ("train a.csv -o m --delimiter xy", "--delimiter must be"),
        ("train a.csv -o m --label x --columns y", "looks continuous"),
        ("train a.csv -o m --scheduler nowhere", "not a scheduler's address"),
        ("train none.csv -o m", "none.csv: No such file"),
        ("train a.csv -o ./a.csv", "also an input"),
        ("train a.csv -o link", "also an input"),
        ("train . -o m", "inside the input"),
        ("train a.csv -o .", "is a folder"),
        ("train a.csv -o no/m", "there is no folder"),
        ("train - --test - -o m", "read once"),
        ("predict a.csv a.csv", "not a vanishing model"),
        ("fit", "No such command"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(run, arguments, message):
    rings().to_csv("a.csv", index=False)
    Path("link").symlink_to("a.csv")
    assert message in run(*arguments.split(), fails=True)
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "link"]
    assert Path("a.csv").read_text() == rings().to_csv(index=False)


@pytest.mark.filterwarnings("ignore:Port 8787 is already in use", "ignore::ResourceWarning")
def test_a_cluster_gives_the_same_answers(run, model, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(delimited, "PIECE_BYTES", 1000)
    Path("parts").mkdir()
    rings()[:40].to_csv("parts/1.csv", index=False)
    rings()[40:].to_csv("parts/2.csv", index=False)
    Path("bad.csv").write_text("x,y\n1,2\n3,oops\n5,6\n7,8\n")
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster:
        on_cluster = ["--scheduler", cluster.scheduler_address]
        trained = run("train", "parts", "--test", "parts", "-o", "m", *on_cluster)
        remote = run("predict", model, "parts", *on_cluster)
        error = run("predict", model, "bad.csv", *on_cluster, fails=True)
        assert cluster.scheduler.n_tasks > 10
    assert "(0 of 90 rows)" in trained
    assert remote == run("predict", model, "parts")
    assert "bad.csv, line 3, column 2" in error
