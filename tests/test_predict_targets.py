"""``vanishing predict`` with a regressor."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from vanishing import VCARegressor, load, save
from vanishing._cli import main
from vanishing._io.tables import delimited

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)).round(3), columns=["a", "b"])
FRAME = FRAME.assign(u=FRAME.a * FRAME.b, v=1000 + FRAME.a)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regressor")
    FRAME.to_csv(folder / "table", index=False)
    flags = ["--target", "v,u", "--max-ops", "20", "-o", str(folder / "model")]
    assert main(["train", str(folder / "table"), *flags]) == 0
    return folder / "model"


@pytest.fixture
def predict(tmp_path, capsys, monkeypatch):
    """Gives the predictions for a frame, and each RMS error that is told, with its rows."""
    monkeypatch.setattr(delimited, "PIECE_BYTES", 500)

    def run(model, frame, header=True):
        frame.to_csv(tmp_path / "rows", index=False, header=header)
        capsys.readouterr()
        assert main(["predict", str(model), str(tmp_path / "rows")]) == 0
        out, err = capsys.readouterr()
        told = re.findall(r"RMS error in .*: (\S+) \((\d+) rows\)", err)
        return pd.read_csv(io.StringIO(out)), np.array(told, float)

    return run


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("columns", ["ab", "abuv"])
def test_each_target_gets_a_column_and_an_error(model, predict, columns, header):
    found, told = predict(model, FRAME[[*columns]], header)
    assert list(found) == ["v", "u"]
    assert_allclose(found, load(model).predict(FRAME[["a", "b"]]), rtol=1e-8)
    errors = np.sqrt(np.mean((load(model).predict(FRAME[["a", "b"]]) - FRAME[["v", "u"]]) ** 2, 0))
    assert_allclose(told, np.c_[errors, [80, 80]] if "u" in columns else [], rtol=1e-3)


def test_a_row_needs_its_features_but_not_its_targets(model, predict):
    frame = FRAME.astype(object)
    frame.loc[0, "a"], frame.loc[1, "u"], frame.loc[70, "u"] = None, "pending", np.inf
    found, told = predict(model, frame)
    assert found.isna().any(axis=1).tolist() == [True] + [False] * 79
    assert told[:, 1].tolist() == [79, 77]
    assert predict(model, FRAME.assign(u=None, v=None))[1].size == 0


def test_a_model_from_python_with_categories(predict, tmp_path):
    frame = FRAME.assign(kind=["p", "q"] * 40)
    fitted = VCARegressor(20, random_state=0).fit(frame[["kind", "a"]], frame.v)
    save(fitted, tmp_path / "model")
    found, told = predict(tmp_path / "model", frame)
    assert_allclose(found.v, fitted.predict(frame[["kind", "a"]]), rtol=1e-8)
    assert (list(found), told[0, 1]) == (["v"], 80)
