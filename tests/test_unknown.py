"""Rows of none of the classes."""

import numpy as np
import pandas as pd
import pytest
from firmware import Compiled, session, table_bytes
from haste import haste
from sklearn.base import clone

from vanishing import VCAClassifier, export, load
from vanishing._cli import main
from vanishing._errors import FitWarning, InputError


def rings(rng, n_rows, radii=(1, 3)):
    """Circles about (5, 5), beside a column of noise."""
    y, angle = rng.integers(len(radii), size=n_rows), rng.uniform(0, 2 * np.pi, n_rows)
    X = np.array(radii)[y, None] * np.column_stack([np.cos(angle), np.sin(angle), 0 * angle])
    return (5 + X + rng.normal(0, 0.08, X.shape)).astype(np.float32), y


@pytest.fixture(scope="module", params=[("float", 1200), ("int8", 400)], ids=str)
def model(request):
    precision, max_bytes = request.param
    model = VCAClassifier(200, random_state=0, max_bytes=max_bytes, precision=precision)
    return model.set_params(unknown=0.05).fit(*rings(np.random.default_rng(1), 2000))


def test_the_share_holds_on_new_rows_and_other_rows_are_flagged(model, rng):
    X, y = rings(rng, 5000)
    assert 0.02 < model.is_unknown(X).mean() < 0.09
    assert model.score(X, y) > 0.99
    assert model.is_unknown(rings(rng, 500, [5])[0]).mean() > 0.95
    assert model.is_unknown(np.array([[0, 0, 0], [1e6, 5, 5]])).all()
    assert model.n_ops_ <= model.max_ops
    assert model.n_bytes_ <= model.max_bytes


def test_c_and_onnx_flag_the_same_rows(model, rng, tmp_path):
    X = rings(rng, 600, [1, 1.3, 2, 3, 9])[0]
    expected, classes = [*model.is_unknown(X), True], [*model.predict(X), -1]
    X = np.vstack([X, X[:1] * np.nan])
    export(model, tmp_path / "out.c")
    export(model, tmp_path / "out.onnx", "onnx")
    compiled = Compiled(source := (tmp_path / "out.c").read_text(), tmp_path)
    _, probabilities, index, flags = session((tmp_path / "out.onnx").read_bytes()).run(
        None, {"X": X}
    )
    assert table_bytes(source) == model.n_bytes_
    assert compiled.returned("vanishing_is_unknown", X).tolist() == flags.tolist() == expected
    assert compiled.returned("vanishing_predict", X).tolist() == index.tolist() == classes
    np.testing.assert_allclose(probabilities[:-1], model.predict_proba(X[:-1]), atol=1e-4)


@haste()
def test_the_commands(rng, tmp_path, capsys):
    table, rows, path = (str(tmp_path / name) for name in ("train.csv", "rows.csv", "model"))
    np.savetxt(table, np.column_stack(rings(rng, 300)), "%g", ",")
    np.savetxt(rows, [[6, 5, 5], [0, 0, 0]], "%g", ",")
    assert main(["train", table, "--unknown", "5", "-o", path]) == 1
    assert "--unknown must be above 0" in capsys.readouterr().err
    assert main(["train", table, "--unknown", "0.05", "-o", path]) == 0
    capsys.readouterr()
    assert main(["predict", path, rows]) == 0
    header, *lines = capsys.readouterr().out.splitlines()
    assert header == "prediction,probability,is_unknown"
    assert [line[-1] for line in lines] == ["0", "1"]
    assert load(path).unknown == 0.05


def test_what_cannot_be_done_is_told(rng):
    X, y = rings(rng, 40)
    with pytest.raises(InputError, match="fitted with unknown"):
        VCAClassifier().fit(X, y).is_unknown(X)
    with pytest.raises(InputError, match="unknown must be"):
        VCAClassifier(unknown=1).fit(X, y)
    with pytest.raises(InputError, match="needs rows to hold out"):
        VCAClassifier(unknown=0.1).fit(X[:2], [0, 1])
    with pytest.raises(InputError, match="unknown takes a quarter") as refusal:
        VCAClassifier(5, unknown=0.2).fit(X, y)
    least = int(str(refusal.value).partition("max_ops=")[2].partition(",")[0])
    assert VCAClassifier(least, unknown=0.2, random_state=0).fit(X, y).n_ops_ <= least
    with pytest.warns(FitWarning, match="finer than 8 held-out rows"):
        VCAClassifier(unknown=0.01).fit(X, y)


def grid(rng, n_rows):
    """Twenty categories, each with a class of its own choice."""
    codes = rng.integers(20, size=n_rows)
    return pd.DataFrame({"cell": pd.Categorical(codes)}), codes % 3


@pytest.mark.parametrize("precision", ["float", "int8"])
@haste()
def test_holding_rows_out_loses_no_category(precision, rng):
    model = VCAClassifier(300, random_state=0, precision=precision, unknown=0.02)
    X, y = grid(rng, 1000)
    assert model.fit(X, y).score(X, y) == 1
    assert model.is_unknown(X).mean() < 0.04
    counted = X.assign(y=y).value_counts().reset_index()
    weighted = clone(model).fit(counted[["cell"]], counted.y, sample_weight=counted["count"])
    assert np.array_equal(weighted.predict_proba(X), model.predict_proba(X))


def test_rows_at_the_threshold_are_known_however_they_are_rounded(rng):
    X = rng.integers(3, size=(500, 2)) * 0.1 + 7
    model = VCAClassifier(60, random_state=0, unknown=0.2).fit(X, X[:, 0] > X[:, 1])._fitted
    assert np.abs(model.novelties(X) - model.threshold).min() > 1e-4


@haste()
def test_class_weights_do_not_change_the_share(rng):
    def rows(n_rows):
        y = rng.random(n_rows) < 0.05
        return rng.normal(size=(n_rows, 3)) * (1 + 2 * y[:, None]) + 2 * y[:, None], y

    model = VCAClassifier(60, refine=False, random_state=0, class_weight={0: 1, 1: 1000})
    model.set_params(unknown=0.2)
    shares = [model.fit(*rows(1500)).is_unknown(rows(2000)[0]).mean() for _ in range(4)]
    assert np.mean(shares) == pytest.approx(0.2, abs=0.06)
