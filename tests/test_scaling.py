"""Columns that span decades, and wild cells: in the fit and on every back end."""

import numpy as np
import pytest
import sympy
from firmware import Compiled, session, table_bytes
from haste import haste
from sklearn.datasets import load_digits
from test_export import by_class, module

from vanishing import VCAClassifier, export, load, save
from vanishing._export.c import c_source
from vanishing._export.onnx import onnx_bytes
from vanishing._fitting.training.scaling import candidate_spreads
from vanishing._model import kernel
from vanishing._model.evaluate import evaluate
from vanishing._model.quantizer import LOG_BIAS, binary_logarithm


def mixtures(rng, n_rows):
    """Ten amounts, whose common size spans five decades and whose ratios tell the class."""
    y = rng.integers(3, size=n_rows)
    shares = 0.5 * (np.arange(10) % 3 == y[:, None]) + 0.15 * rng.normal(size=(n_rows, 10))
    return 10 ** rng.uniform(0, 5, (n_rows, 1)) * np.exp(shares), y


@pytest.mark.parametrize("precision", ["float", "int8"])
def test_ratios_are_learnt_across_five_decades(precision, rng):
    model = VCAClassifier(max_ops=150, precision=precision, random_state=0)
    assert model.fit(*mixtures(rng, 400)).score(*mixtures(rng, 2000)) > 0.97
    assert model.n_ops_ <= 150


def test_rows_too_few_for_a_trial_get_the_logarithms(rng):
    model = VCAClassifier(random_state=0).fit(*mixtures(rng, 50))
    assert model._model.circuit.projection.logged.tolist() == [True] * 10


def test_a_boundary_that_is_straight_as_it_is_gets_no_logarithms(rng):
    X = np.column_stack([rng.exponential(size=(600, 2)) ** 1.2, rng.normal(size=600)])
    assert len(candidate_spreads(X, None)) == 2
    model = VCAClassifier(max_ops=30, random_state=0).fit(X, X @ [1, -1, 1] > 0)
    assert model._model.circuit.projection.logged is None


def test_which_columns_span_decades(rng):
    wide = rng.lognormal(0, 3, 500)
    columns = {
        True: [wide, wide * (rng.random(500) < 0.3), np.append(wide[1:], -999), 1e-20 * wide],
        False: [wide - 1, rng.random(500), np.append(1 + rng.random(499), 1e9), 0 * wide],
    }
    plain, logarithmic = candidate_spreads(np.column_stack([*columns[True], *columns[False]]), None)
    assert plain.logged is None
    assert logarithmic.logged.tolist() == [True] * 4 + [False] * 4


@pytest.mark.parametrize(("n_rows", "wild"), [(50, 999999), (20, -3000)])
@pytest.mark.parametrize("agrees", [False, True])
def test_a_wild_cell_does_not_spoil_a_small_table(n_rows, wild, agrees, rng):
    """It costs about what the loss of its row would, whether or not it `agrees` with the label."""
    new, excess = rng.normal(50, 8, (1000, 2)), []
    for X in rng.normal(50, 8, (4, n_rows, 2)):
        y = X[:, 0] > X[:, 1]
        X[row := np.flatnonzero(y == (agrees == (wild > 0)))[0], 0] = wild
        tables = (X, y), (np.delete(X, row, axis=0), np.delete(y, row))
        models = (VCAClassifier(random_state=0).fit(*table) for table in tables)
        excess.append(np.diff([each.score(new, new[:, 0] > new[:, 1]) for each in models]))
    assert np.mean(excess) < 0.02


def test_the_integer_logarithm_is_near_the_true_one(rng):
    x = np.exp2(rng.uniform(-126, 127, 20000)).astype(np.float32).astype(float)
    assert np.abs(binary_logarithm(x) - LOG_BIAS - np.log2(x)).max() < 0.001
    assert binary_logarithm(np.array([0, -0.0, -5, 1e-45])).tolist() == [1] * 4


@pytest.fixture(scope="module", params=["float", "int8", "float gaps", "int8 gaps"])
@haste()
def fitted(request):
    """The last column spans no decades. New rows hold zeros, negatives and all sizes of float."""
    rng = np.random.default_rng(0)
    X, y = mixtures(rng, 700)
    X = np.column_stack([X[:, :4], y + rng.normal(size=700)]).astype(np.float32)
    if "gaps" in request.param:
        X[rng.random(X.shape) < 0.01] = np.nan
    precision = request.param.split()[0]
    model = VCAClassifier(max_bytes=500, precision=precision, random_state=0).fit(X[:300], y[:300])
    powers = np.exp2(np.arange(-149, 128), dtype=np.float32)
    near = [np.nextafter(powers, np.float32(0)), np.float32([0, -0.0, -1, -3e38, 3.4e38])]
    odd = rng.choice(
        np.concatenate([powers, *near, *[powers[149:166], near[0][149:166]] * 9]), X.shape
    )
    return model, np.where(rng.random(X.shape) < 0.3, odd, X)


def test_every_back_end_takes_the_logarithms(fitted, tmp_path):
    save(fitted[0], tmp_path / "model")
    model, X = load(tmp_path / "model")._model, fitted[1]
    assert set((model.quantizer or model.circuit.projection).logged) == {0, 1}
    expected = model.apply(X, np.copy, evaluate)
    compiled = Compiled(source := c_source(model, "abcde"), tmp_path)
    assert table_bytes(source) == model.n_bytes <= 500
    for found in (
        model.apply(X, np.copy, kernel.evaluate),
        np.vstack([model.scores(row[None]) for row in X]),
        compiled.written("vanishing_scores", X, 3),
        session(onnx_bytes(model, "abcde")).run(None, {"X": X})[0],
    ):
        if model.quantizer is None:
            np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())
        else:
            assert np.array_equal(np.rint(found / model.unit), np.rint(expected / model.unit))


def test_zero_and_negative_values_count_as_the_least(fitted, tmp_path):
    model, X = fitted[0]._model, np.ones((4, 5), np.float32)
    X[:, :4] = np.float32([1e-6, 0, -7, -np.inf])[:, None]
    scores = model.scores(X[:3])
    np.testing.assert_allclose(scores, scores[[0, 0, 0]], rtol=1e-6)
    assert Compiled(c_source(model, "abcde"), tmp_path).returned("vanishing_predict", X)[3] == -1
    assert session(onnx_bytes(model, "abcde")).run(None, {"X": X})[2][3] == -1


@haste()
def test_polynomials_are_written_in_the_logarithms(rng, tmp_path):
    X, y = mixtures(rng, 200)
    model = VCAClassifier(max_ops=60, random_state=0).fit(X[:, :3], y)
    export(model, tmp_path / "model.py", "sympy")
    found, row = module((tmp_path / "model.py").read_text()), X[:1, :3]
    polynomials = [each for group in found["equations"].values() for each in group]
    assert all(each.has(sympy.log) for each in polynomials)
    values = sympy.lambdify(found["symbols"], polynomials)(*row[0])
    np.testing.assert_allclose(values, by_class(model._model, X[:, :3])[0], atol=1e-3)


def test_a_logarithm_that_is_not_used_costs_no_bytes(monkeypatch):
    X, y = (each[:300] for each in load_digits(return_X_y=True))
    X[:, 0] = np.round(255 ** np.random.default_rng(0).random(300))  # It spans decades.
    planned = []

    def stop(_learners, budget, *_):
        planned.append(budget.entry_bytes)
        raise StopIteration

    monkeypatch.setattr("vanishing._fitting.classifier.fit._chosen", stop)
    monkeypatch.setattr("vanishing._fitting.classifier.search.Trial.far_outdoes", lambda *_: False)
    for table in (X, np.c_[np.arange(300) % 256, X[:, 1:]]):
        with pytest.raises(StopIteration):
            VCAClassifier(max_bytes=2000, precision="int8", random_state=0).fit(table, y)
    assert planned[0] == planned[1]
