"""`blame`, `impute`, and the commands that detect and explain."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from version_1.write import FOLDER, PROBES

from vanishing import VCA, VCAOutlierDetector, load, save
from vanishing._cli import main

COLUMNS = ["volts", "amps", "watts", "ohms", "left", "right", "idle"]


def log(n_rows, seed):
    """Volts and amps are in two laws, and left and right only in the one that equates them."""
    rng = np.random.default_rng(seed)
    amps, ohms, left, idle = rng.uniform(1, 3, (4, n_rows))
    exact = np.column_stack([amps * ohms, amps, amps**2 * ohms, ohms, left, left, idle])
    return pd.DataFrame(rng.normal(exact, 0.002), columns=COLUMNS)


@pytest.fixture(scope="module", params=[VCA, VCAOutlierDetector])
def fitted(request):
    return request.param().fit(log(800, 0))


@pytest.mark.parametrize("column", ["volts", "amps"])
def test_a_column_in_two_laws_is_blamed(fitted, column):
    rows = log(200, 1)
    rows[column] += np.resize([0.3, -0.3], 200)
    assert np.mean(fitted.blame(rows) == COLUMNS.index(column)) > 0.97


def test_ordinary_rows_blame_nothing(fitted):
    assert np.mean(fitted.blame(log(500, 1)) == -1) > 0.98


def test_no_guess_is_made_between_equal_columns_or_where_two_are_wrong(fitted):
    rows = log(50, 1).assign(left=2.0, right=2.2)
    assert (fitted.blame(rows) == -1).all()
    assert (fitted.blame(rows.assign(volts=rows.volts + 1)) == -1).all()


@pytest.mark.parametrize("gaps", [["volts"], ["amps"], ["right"], ["volts", "watts", "left"]])
def test_gaps_are_filled_with_the_planted_values(fitted, gaps):
    whole = log(50, 1)
    rows = whole.assign(**dict.fromkeys(gaps, np.nan))
    filled = pd.DataFrame(fitted.impute(rows), columns=COLUMNS)
    np.testing.assert_allclose(filled, whole, atol=0.08)
    pd.testing.assert_frame_equal(filled.drop(columns=gaps), whole.drop(columns=gaps))
    assert rows[gaps].isna().all(axis=None)


@pytest.mark.parametrize("gaps", [["idle"], ["left", "right"], ["volts", "amps", "ohms"]])
def test_gaps_that_the_laws_leave_open_stay(fitted, gaps):
    filled = fitted.impute(log(20, 1).assign(**dict.fromkeys(gaps, np.nan)))
    assert pd.DataFrame(filled, columns=COLUMNS)[gaps].isna().all(axis=None)


@pytest.mark.parametrize(("arc", "expected"), [(2 * np.pi, np.nan), (np.pi, 0.8)])
def test_of_two_roots_one_is_taken_only_if_the_rows_never_take_the_other(rng, arc, expected):
    angle = rng.uniform(0, arc, 400)
    vca = VCA().fit(rng.normal(np.column_stack([np.cos(angle), np.sin(angle)]), 1e-3))
    np.testing.assert_allclose(vca.impute([[0.6, np.nan]])[0, 1], expected, atol=0.01)
    assert np.isnan(vca.impute([[3, np.nan]])[0, 1])


def test_the_detector_blames_a_column_that_is_in_no_law():
    detector = VCAOutlierDetector().fit(log(800, 0))
    assert np.mean(detector.blame(log(50, 1).assign(idle=30)) == COLUMNS.index("idle")) > 0.9


def test_the_cells_decide_among_the_columns_of_a_law():
    rows = log(50, 1)
    rows["right"] /= 10
    assert (VCAOutlierDetector().fit(log(800, 0)).blame(rows) == COLUMNS.index("right")).all()


def test_without_a_law_the_rest_of_the_row_gives_the_expected_value(capsys, tmp_path, rng):
    size = rng.lognormal(3, 1, (520, 1))
    firms = pd.DataFrame(size * rng.lognormal(0, 0.2, (520, 4)), columns=[*"abcd"])
    history, today = firms[:500], firms[500:]
    save(VCAOutlierDetector().fit(history), tmp_path / "model")
    today.assign(c=today.c * 100).to_csv(tmp_path / "today.csv", index=False)
    assert main(["predict", str(tmp_path / "model"), str(tmp_path / "today.csv"), "--explain"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert (found.suspect == "c").all()
    assert np.abs(np.log(found.expected / today.c.to_numpy())).max() < 0.8


def test_a_detector_of_format_2_blames_but_has_no_cell_scores():
    detector = load(FOLDER.parent / "version_2" / "detector.npz")
    assert detector.blame(PROBES).shape == (len(PROBES),)
    with pytest.raises(ValueError, match="Fit it again"):
        detector.column_scores(PROBES)


@pytest.mark.parametrize("name", ["VCA", "VCAOutlierDetector"])
def test_models_without_laws_say_what_to_do(name):
    with pytest.raises(ValueError, match="Fit it again"):
        load(FOLDER / f"{name}.npz").blame(PROBES)


@pytest.mark.parametrize("command", ["detect", "discover"])
def test_predict_explains_each_faulty_row(capsys, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    names = {"amps": "=amps, A"}
    log(800, 0).rename(columns=names).to_csv("history.csv", index=False)
    today = log(4, 1)
    due = today.amps[1]
    today.loc[1, "amps"] += 0.5
    today.loc[2, ["left", "right"]] = 2.0, 2.2
    today.loc[3] = np.nan
    today.rename(columns=names).to_csv("today.csv", index=False, na_rep="NA")
    assert main([command, "history.csv", "-o", "model"]) == 0
    capsys.readouterr()
    assert main(["predict", "model", "today.csv", "--explain"]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["suspect"] for row in rows] == ["", "'=amps, A", "left or right", ""]
    assert [row["is_outlier"] for row in rows] == ["0", "1", "1", ""]
    assert [bool(row["expected"]) for row in rows] == [False, True, False, False]
    assert float(rows[1]["expected"]) == pytest.approx(due, abs=0.01)


def test_detect_reports_what_it_saved(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = log(400, 0)
    rows.loc[6, "watts"] += 2
    rows.to_csv("log.csv", index=False)
    flags = ["--contamination", "0.05", "--max-ops", "400", "--json"]
    assert main(["detect", "log.csv", "-o", "model", *flags]) == 0
    found, detector = json.loads(capsys.readouterr().out), load("model")
    assert list(found) == ["rows", "columns", "ops", "offset", "outliers", "equations", "rules"]
    assert (detector.contamination, detector.max_ops) == (0.05, 400)
    assert (found["ops"], found["offset"]) == (detector.n_ops_, detector.offset_)
    assert found["outliers"] == (1 + np.flatnonzero(detector.predict(rows) < 0)).tolist()
    assert 7 in found["outliers"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["detect", "rows.csv", "--contamination", "2"], "such as 0.02 for 2%"),
        (["detect", "rows.csv", "--max-ops", "2"], "The least that would do"),
        (["predict", str(FOLDER / "train.npz"), "rows.csv", "--explain"], "needs a model from"),
        (["predict", str(FOLDER / "discover.npz"), "rows.csv", "--explain"], "Fit it again"),
    ],
)
def test_refusals_write_nothing(capsys, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    PROBES.to_csv("rows.csv", index=False)
    assert main([*arguments, "-o", "out"]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_fill_values_do_not_widen_a_columns_usual_range(rng):
    angle = rng.uniform(0, 2 * np.pi, 600)
    X = rng.normal(np.column_stack([np.cos(angle), np.sin(angle)]), 0.005)
    X[::33, 1] = -9999
    assert np.isnan(VCA().fit(X).impute([[0.6, np.nan]])[0, 1])


def test_a_column_that_a_law_barely_holds_is_not_filled(rng):
    a, b = rng.normal(size=(2, 3000))
    vca = VCA().fit(np.column_stack([a, b, a + 0.013 * b + rng.normal(0, 0.01, 3000)]))
    assert vca.laws_[0].columns == ["x1", "x2", "x3"]
    filled = vca.impute([[1, np.nan, 1], [np.nan, 0, 1]])
    assert np.isnan(filled[0, 1])
    assert filled[1, 0] == pytest.approx(1, abs=0.01)
