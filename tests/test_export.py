"""The exports are compiled or run, and compared with Python."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
from circuits import random_circuit, random_classifier, random_tree, thinned
from firmware import Compiled, session, table_bytes
from sklearn.datasets import load_wine
from version_1.write import FOLDER

from vanishing import AVI, OAVI, VCA, VCAClassifier, VCAFeatures, VCARegressor, load, save
from vanishing._cli import main
from vanishing._errors import FitWarning, InputError
from vanishing._export.c import c_source
from vanishing._export.onnx import onnx_bytes
from vanishing._export.symbolic import latex
from vanishing._io.model_file import MODELS
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.classifier import Classifier
from vanishing._model.evaluate import evaluate
from vanishing._model.ideal import Ideal, StopReason
from vanishing._model.steps import Absolute, Linear

pytestmark = pytest.mark.usefixtures("hasty")

NAMES = list("abcdefg")
AWKWARD = ['"; int x = 1; //', "*/ #error /*", "a\\", "??/", "two\nlines", "é1 温度", "%n$x"]
CASES = [
    (np.float32, {}),
    (np.float64, {}),
    (np.float32, {"center": False, "depth": 0}),
    (np.float32, {"limit": False, "depth": 5}),
    (np.float64, {"center": False, "limit": False, "depth": 3}),
]


def assert_close(found, expected, dtype):
    tolerance = 200 * np.finfo(dtype).eps
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def tree_classifier(rng, dtype, *shape):
    tree = random_tree(rng, dtype, *shape)
    steps = [step for piece in tree.pieces for step in piece.steps if isinstance(step, Absolute)]
    return Classifier(tree, np.arange(3), np.zeros(sum(step.size for step in steps), int), 4)


def assert_classifier_agrees(model, X, folder):
    dtype, expected = model.circuit.dtype, model.scores(X)
    names = [f"x{number}" for number in range(X.shape[1])]
    compiled = Compiled(source := c_source(model, names), folder)
    assert table_bytes(source) == model.storage.n_bytes(model.circuit.pruned())
    in_c = compiled.written("vanishing_scores", X, len(model.classes))
    assert_close(in_c, expected, np.float32)
    assert (model.classes[compiled.returned("vanishing_predict", X)] == model.predict(X)).all()

    scores, probabilities, index = session(onnx_bytes(model, names)).run(None, {"X": X})
    assert_close(scores, expected, dtype)
    np.testing.assert_allclose(probabilities, model.probabilities(X), atol=1e-4)
    assert (model.classes[index] == model.predict(X)).all()


def assert_transformer_agrees(estimator, X, folder):
    model, expected = estimator._model, estimator.transform(X)
    names = NAMES[: X.shape[1]]
    compiled = Compiled(c_source(model, names), folder)
    assert_close(compiled.written("vanishing_transform", X, expected.shape[1]), expected, X.dtype)
    assert_close(session(onnx_bytes(model, names)).run(None, {"X": X})[0], expected, X.dtype)


@pytest.mark.parametrize("seed", range(2 * len(CASES)))
def test_any_classifier(seed, tmp_path):
    rng = np.random.default_rng(seed)
    dtype, options = CASES[seed % len(CASES)]
    model = random_classifier(rng, dtype, **options)
    assert_classifier_agrees(model, rng.normal(size=(100, 7)).astype(np.float32), tmp_path)


@pytest.mark.parametrize(("n_columns", "share"), [(7, 0), (7, 0.1), (7, 0.6), (900, 0.4)])
def test_a_sparse_classifier_stores_only_its_weights(n_columns, share, rng, tmp_path):
    model = random_classifier(rng, np.float32, n_columns=n_columns)
    model = replace(model, circuit=thinned(model.circuit, rng, share))
    X = rng.normal(size=(100, n_columns)).astype(np.float32)
    assert_classifier_agrees(model, X, tmp_path)
    tables = re.findall(r"_weights\d+\[\d+\] \w+ = \{(.*?)\}", c_source(model, NAMES), re.S)
    assert all(float(each.strip(" \nf")) for table in tables for each in table.split(",")[:-1])


@pytest.mark.parametrize(("dtype", "n_pieces"), [(np.float32, 2), (np.float32, 7), (np.float64, 4)])
def test_a_routed_classifier(dtype, n_pieces, rng, tmp_path):
    model = tree_classifier(rng, dtype, n_pieces)
    assert_classifier_agrees(model, rng.normal(size=(300, 7)).astype(np.float32), tmp_path)
    with pytest.raises(InputError, match=f"one of {n_pieces} pieces"):
        latex(model, NAMES)


@pytest.mark.parametrize(
    ("dtype", "n_firsts", "margins"),
    [(np.float32, 1, (1.0, 0.5)), (np.float64, 3, (0.5,)), (np.float32, 1, (0.0, 9.0))],
)
def test_a_classifier_with_exits(dtype, n_firsts, margins, rng, tmp_path):
    model = tree_classifier(rng, dtype, n_firsts, margins)
    assert_classifier_agrees(model, rng.normal(size=(300, 7)).astype(np.float32), tmp_path)


def test_a_gap_that_the_first_stage_reads_is_not_passed_on(rng, tmp_path):
    model = tree_classifier(rng, np.float32, 1, (99.0,))
    first, later = random_classifier(rng, np.float32).circuit, model.circuit.pieces[1]
    tree = replace(model.circuit, pieces=(first, thinned(later, rng, 0)))
    owners = np.zeros(first.steps[-2].size + later.steps[-2].size, int)
    model, X = replace(model, circuit=tree, owners=owners), np.full((1, 7), np.nan, np.float32)
    assert Compiled(c_source(model, NAMES), tmp_path).returned("vanishing_predict", X) == -1
    assert session(onnx_bytes(model, NAMES)).run(None, {"X": X})[2] == -1


def test_a_gap_in_a_tested_column_reaches_no_piece(rng, tmp_path):
    model = tree_classifier(rng, np.float32, 3)
    blind = [thinned(piece, rng, 0) for piece in model.circuit.pieces]
    model = replace(model, circuit=replace(model.circuit, pieces=tuple(blind)))
    X = np.array([[np.nan, *range(6)]], np.float32)
    assert Compiled(c_source(model, NAMES), tmp_path).returned("vanishing_predict", X) == -1
    assert np.isnan(session(onnx_bytes(model, NAMES)).run(None, {"X": X})[0]).all()


def test_a_center_that_float32_cannot_hold_loses_no_digits(rng, tmp_path):
    model = random_classifier(rng, np.float32)
    projection = model.circuit.projection
    projection = replace(projection, center=projection.center + 4000)
    model = replace(model, circuit=replace(model.circuit, projection=projection))
    X = (4000 + rng.normal(size=(100, 7))).astype(np.float32)
    assert_classifier_agrees(model, X, tmp_path)


def test_a_classifier_that_ignores_its_input(rng, tmp_path):
    projection = Projection(2, np.arange(2), np.ones((1, 2)), np.zeros(1))
    head = Linear(np.arange(1), np.zeros((2, 1)), np.array([0.3, 0.7]))
    model = Classifier(Circuit.of(projection).then(head), np.array([5, 9]), np.arange(0), 1)
    assert_classifier_agrees(model, rng.normal(size=(5, 2)).astype(np.float32), tmp_path)


@pytest.mark.parametrize("method", [VCA, AVI, OAVI])
def test_generators_of_high_degree(method, rng, tmp_path):
    estimator = method(tol=0).fit(rng.normal(size=(12, 2)))
    assert estimator.degrees_.max() >= 4
    assert_transformer_agrees(estimator, rng.normal(size=(50, 2)), tmp_path)


def test_class_features(rng, tmp_path):
    X = rng.normal(size=(90, 3))
    assert_transformer_agrees(VCAFeatures().fit(X, np.arange(90) % 3), X, tmp_path)


def test_nan_has_no_class(rng, tmp_path):
    compiled = Compiled(c_source(random_classifier(rng, np.float32), NAMES), tmp_path)
    assert compiled.returned("vanishing_predict", np.full((1, 7), np.nan, np.float32)) == [-1]


def test_names_stay_text(rng, tmp_path):
    model = random_classifier(rng, np.float32, classes=AWKWARD[::-1])
    compiled = Compiled(c_source(model, AWKWARD), tmp_path)
    assert compiled.strings("vanishing_columns", 7) == AWKWARD
    assert compiled.strings("vanishing_classes", 7) == AWKWARD[::-1]
    metadata = session(onnx_bytes(model, AWKWARD)).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["columns"]) == AWKWARD
    assert json.loads(metadata["classes"]) == AWKWARD[::-1]


@pytest.mark.parametrize("n_rows", [0, 1])
def test_onnx_takes_any_number_of_rows(rng, n_rows):
    runner = session(onnx_bytes(random_classifier(rng, np.float32), NAMES))
    assert runner.run(None, {"X": np.ones((n_rows, 7), np.float32)})[0].shape == (n_rows, 3)


def test_columns_that_float32_cannot_resolve_are_named():
    projection = Projection(2, np.arange(2), np.eye(2), np.zeros(2), np.array([0, 1e9]))
    model = Classifier(Circuit.of(projection), np.arange(2), np.arange(0), 1)
    with pytest.warns(FitWarning, match=r"too coarse for columns \[2\]"):
        c_source(model, ["a", "b"])


def test_nothing_to_export(rng):
    none = np.arange(0)
    circuit = random_circuit(rng, np.float64).with_outputs(none)
    with pytest.raises(InputError, match="nothing to export"):
        c_source(Ideal(circuit, none, np.array([1]), (), StopReason.MAX_DEGREE), NAMES)


@pytest.fixture(scope="module")
def wine():
    frame, y = load_wine(return_X_y=True, as_frame=True)
    return frame, VCAClassifier(max_ops=200, random_state=0).fit(
        frame, y.map(dict(enumerate(AWKWARD)))
    )


def exported(estimator, target, folder):
    save(estimator, folder / "model.npz")
    assert (
        main(["export", str(folder / "model.npz"), "--to", target, "-o", str(folder / "out")]) == 0
    )
    return (folder / "out").read_bytes()


def module(source):
    exec(source, names := {})
    return names


def by_class(model, X):
    """The values of a classifier's polynomials, without those that pruning has left constant."""
    values = evaluate(model.polynomials[0], X)[:, np.argsort(model.owners, kind="stable")]
    return values[:, np.ptp(values, axis=0) > 0]


def test_a_trained_classifier_from_the_command_line(wine, tmp_path):
    frame, model = wine
    X, expected = frame.to_numpy(np.float32), model.predict(frame)
    source = exported(model, "c", tmp_path).decode()
    compiled = Compiled(source, tmp_path)
    assert (model.classes_[compiled.returned("vanishing_predict", X)] == expected).all()
    assert compiled.strings("vanishing_columns", 13) == list(frame)
    scores = session(exported(model, "onnx", tmp_path)).run(None, {"X": X})[0]
    np.testing.assert_allclose(scores, model.decision_function(frame), atol=1e-3)


def test_the_c_does_the_counted_operations_and_no_more(wine):
    model = VCAClassifier(200, refine=False, random_state=0).fit(*load_wine(return_X_y=True))
    source = re.sub(r",\n +", ", ", c_source(model._model, list(wine[0])))
    body = source.partition("static void vanishing_circuit1")[2].partition("\n}")[0]
    products = re.findall(r"linear\([^,]+, (\d+), [^,]+, (\d+),", body)
    count = sum(int(n_out) * int(n_in) for n_out, n_in in products)
    for length, statement in re.findall(r"i < (\d+); i\+\+\)\n(.*)", body):
        costs = {" - ": 1, " * ": 1, "fabs": 1, "clip": 2}
        count += int(length) * sum(cost for mark, cost in costs.items() if mark in statement)
    assert count == model.n_ops_


def test_equations_as_latex_and_sympy(tmp_path):
    angle = np.linspace(0, 6, 50)
    circle = VCA().fit(pd.DataFrame({"x": 5 * np.cos(angle), "50%": 5 * np.sin(angle)}))
    assert rb"x^{2} + \text{50\%}^{2} - 25 &= 0" in exported(circle, "latex", tmp_path)
    assert module(exported(circle, "sympy", tmp_path))["equations"] == circle.equations()


def test_a_classifiers_polynomials_as_latex_and_sympy(wine, tmp_path):
    frame, model = wine
    found, row = module(exported(model, "sympy", tmp_path)), frame.median()
    assert list(found["equations"]) == model.classes_.tolist()
    at_row = dict(zip(found["symbols"], row, strict=True))
    values = [float(each.subs(at_row)) for group in found["equations"].values() for each in group]
    expected = by_class(model._model, np.vstack([row, frame]))[0]
    np.testing.assert_allclose(values, expected, atol=1e-4)

    text = exported(model, "latex", tmp_path).decode()
    assert len(re.findall(r"\\approx\s0", text)) == len(expected)
    assert r"\text{class } \text{*/ \#error /*}" in text


def test_polynomials_keep_their_digits_far_from_the_origin(rng, tmp_path):
    angle, radius = rng.uniform(0, 7, 200), np.repeat([1, 2], 100)
    X = 1e7 + radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    features = VCAFeatures(VCA(tol=0.01, max_degree=2)).fit(X, radius)
    found = module(exported(features, "sympy", tmp_path))
    at_row = dict(zip(found["symbols"], map(sympy.Rational, X[0]), strict=True))
    values = [abs(float(each.subs(at_row))) for (each,) in found["equations"].values()]
    np.testing.assert_allclose(values, features.transform(X[:1])[0], atol=1e-6)


def test_features_with_a_logarithm_are_not_multiplied_out(rng):
    x, y = rng.uniform(1, 9, (2, 100))
    features = VCAFeatures(VCA()).fit(np.column_stack([x, y, np.log(x) + y]), y > 5)
    with pytest.raises(InputError, match="not a polynomial"):
        latex(features._model, "xyz")


@pytest.mark.parametrize("kind", MODELS)
def test_the_c_is_also_cpp(kind, tmp_path):
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    if kind == "VCARegressor":
        model = VCARegressor(20, random_state=0).fit(X := np.arange(9.0)[:, None], X**2)
    else:
        formula = FOLDER.with_name("version_2") / "formula.npz"
        model = load(formula if kind == "LawRegressor" else FOLDER / f"{kind}.npz")
    source = exported(model, "c", tmp_path)
    command = ["c++", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-x", "c++", "-"]
    assert subprocess.run(command, input=source, check=False).returncode == 0


def test_the_model_is_never_overwritten(wine, tmp_path, capsys):
    save(wine[1], path := tmp_path / "model.npz")
    assert main(["export", str(path), "--to", "c", "-o", str(path)]) == 1
    assert "also an input" in capsys.readouterr().err
    assert load(path).n_ops_ == wine[1].n_ops_


def test_onnx_names_its_extra(wine, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="'onnx' extra"):
        onnx_bytes(wine[1]._model, list(wine[0]))


@pytest.mark.parametrize("offset", [0, 1000])
def test_columns_beyond_float32_are_refused(offset, rng):
    X = rng.normal(size=(40, 2))
    model = VCAClassifier(random_state=0).fit((X + offset) * [1, 1e50], X[:, 1] > 0)._model
    for write in (c_source, onnx_bytes):
        with pytest.raises(InputError, match=r"cannot hold columns \[2\]"):
            write(model, "ab")


@pytest.mark.parametrize("limit", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_row_that_is_not_finite_is_invalid(limit, value, rng, tmp_path):
    model, X = random_classifier(rng, np.float32, limit=limit), np.zeros((2, 7), np.float32)
    X[0, model.circuit.projection.columns[0]] = value
    compiled = Compiled(c_source(model, NAMES), tmp_path)
    scores, _, index = session(onnx_bytes(model, NAMES)).run(None, {"X": X})
    assert compiled.returned("vanishing_predict", X).tolist() == index.tolist()
    assert index.tolist() == [-1, model.scores(X[1:]).argmax()]
    assert np.isnan([scores[0], compiled.written("vanishing_scores", X, 3)[0]]).all()
