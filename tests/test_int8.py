"""int8 models: the same integers in Python, C and ONNX, within budget, and without overflow."""

import ctypes
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from circuits import random_classifier, random_tree, thinned
from firmware import STRICT, Compiled, emulated, run, session, table_bytes
from haste import haste
from sklearn.datasets import load_digits, load_wine

from vanishing import VCAClassifier, export, load, save
from vanishing._cli import main
from vanishing._errors import FitWarning, InputError
from vanishing._export.c import c_source
from vanishing._export.onnx import onnx_bytes
from vanishing._fitting.training.quantize import quantized
from vanishing._model import fixed_point, kernel, tree
from vanishing._model.circuit import Circuit, Projection
from vanishing._model.classifier import Classifier
from vanishing._model.quantizer import GAP, REACH, Quantizer
from vanishing._model.steps import Absolute, Linear, Products
from vanishing._model.storage import Storage, total_bytes

KINDS = ["dense", "sparse", "wide", "empty", "tree", "exits"]


def float_circuit(kind, rng):
    if kind == "tree":
        return random_tree(rng, np.float64, 5)
    if kind == "exits":
        return random_tree(rng, np.float64, 1 + rng.integers(2), (1.0, 0.5))
    n_columns = 300 if kind == "wide" else 7
    circuit = random_classifier(rng, np.float64, n_columns=n_columns, limit=False).circuit
    share = {"sparse": 0.4, "wide": 0.06, "empty": 0}.get(kind)
    return circuit if share is None else thinned(circuit, rng, share).pruned()


def random_int8(kind, rng, is_quick=False):
    """A rounded random circuit, behind a quantizer whose every table varies."""
    circuit = float_circuit(kind, rng)
    n = circuit.n_columns
    tables = [(9, 13), (-500, 500), (-REACH, -20000), (20000, REACH)]
    quantizer = Quantizer(n, np.arange(n), *(rng.integers(*each, n) for each in tables))
    circuit, quantizer, unit = quantized(circuit, quantizer, rng.normal(size=(300, n)))
    steps = [step for piece in tree.pieces_of(circuit) for step in piece.steps]
    owners = np.zeros(sum(step.size for step in steps if isinstance(step, Absolute)), int)
    return Classifier(circuit, np.arange(3), owners, 4, quantizer, unit, is_quick=is_quick)


def wild_rows(rng, n_columns):
    """Ordinary rows, rows that saturate, and every size of finite float."""
    bits = rng.integers(2**32, size=(200, n_columns), dtype=np.uint32).view(np.float32)
    sizes = np.repeat([0, 1, 1, 3, 30], 60)[:, None]
    ordinary = (sizes * rng.normal(size=(300, n_columns))).astype(np.float32)
    return np.vstack([ordinary, np.where(np.isfinite(bits), bits, np.float32(1e-44))])


def in_python_integers(model, row):
    """The documented arithmetic, in unbounded integers."""
    q, circuit = model.quantizer, model.circuit
    x = {
        column: min(max(math.trunc(Fraction(float(row[column])) * Fraction(2) ** e) - o, a), b)
        for column, e, o, a, b in np.transpose(
            [q.columns, q.exponents, q.offsets, q.low, q.high]
        ).tolist()
    }

    def linear(part, inputs):
        rows = ([Fraction(w) * v for w, v in zip(ws, inputs, strict=True)] for ws in part.weights)
        return [math.floor(sum(each)) + int(b) for each, b in zip(rows, part.bias, strict=True)]

    def saturated(values):
        return [min(max(value, -32768), 32767) for value in values]

    v = saturated(linear(circuit.projection, [x[c] for c in circuit.projection.columns]))
    for step in circuit.steps:
        if isinstance(step, Linear):
            v += saturated(linear(step, [v[i] for i in step.inputs]))
        elif isinstance(step, Products):
            v += saturated(v[i] * v[j] >> 14 for i, j in zip(step.left, step.right, strict=True))
        else:
            v += [~v[i] if v[i] < 0 else v[i] for i in step.inputs]
    return [v[i] for i in circuit.outputs]


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_numpy_gives_the_exact_integers(kind, rng):
    model, X = random_int8(kind, rng), wild_rows(rng, 7)[::12]
    expected = [in_python_integers(model, row) for row in X]
    assert np.array_equal(kernel.by_numpy(model.circuit, X, None, model.quantizer), expected)


@pytest.mark.parametrize("kind", [*KINDS, False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, np.int16])
def test_the_kernel_gives_numpys_integers(kind, dtype, rng, monkeypatch):
    pytest.importorskip("llvmlite")
    model = random_int8(kind, rng) if kind in KINDS else heaviest(503, sparse=kind)
    X = wild_rows(rng, model.n_columns)
    X = (
        X.astype(dtype)
        if np.dtype(dtype).kind == "f"
        else X.clip(-3e4, 3e4).astype(int).astype(dtype)
    )
    X[-1] = (np.finfo if X.dtype.kind == "f" else np.iinfo)(dtype).max
    expected = kernel.by_numpy(model.circuit, X, None, model.quantizer)
    monkeypatch.setattr(kernel, "by_numpy", None)
    assert np.array_equal(model.predict(X), expected.argmax(axis=1))
    if dtype == np.float32:
        assert np.array_equal(model.scores(X), model.unit * expected)
        alone = np.vstack([model.scores(row[None]) for row in X])
        assert np.array_equal(alone, model.unit * expected)


def test_the_kernel_needs_no_avx2(rng, monkeypatch):
    binding = pytest.importorskip("llvmlite.binding")
    monkeypatch.setattr(binding, "get_host_cpu_name", lambda: "generic")
    monkeypatch.setattr(binding, "get_host_cpu_features", binding.targets.FeatureMap)
    from vanishing._model.kernel import machine

    monkeypatch.setattr(machine, "compiled", machine.compiled.__wrapped__)
    model, X = random_int8("sparse", rng), wild_rows(rng, 7)
    expected = kernel.by_numpy(model.circuit, X, None, model.quantizer)
    monkeypatch.setattr(kernel, "by_numpy", None)
    assert np.array_equal(model.scores(X), model.unit * expected)


def test_the_kernel_squares_every_int16():
    circuit = Circuit.of(Projection(1, np.arange(1), np.array([[1.0], [2]]), np.zeros(2)))
    circuit = circuit.then(Products(circuit.outputs, circuit.outputs))
    X = np.arange(-REACH, REACH + 1, dtype=np.int16)[:, None]
    expected = np.minimum((X * [1, 2]).clip(-(2**15), 2**15 - 1) ** 2 >> 14, 2**15 - 1)
    assert np.array_equal(kernel.evaluate(circuit, X, None, Quantizer.of_integers(1)), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("rng", "is_quick"), [(0, False), (1, True)], indirect=["rng"])
def test_python_c_and_onnx_agree_on_every_row(kind, rng, is_quick, tmp_path):
    model = random_int8(kind, rng, is_quick)
    X, names = wild_rows(rng, model.n_columns), [""] * model.n_columns
    compiled = Compiled(source := c_source(model, names), tmp_path)
    scores, _, index = session(onnx_bytes(model, names)).run(None, {"X": X})
    assert table_bytes(source) == model.n_bytes
    for found in (scores, compiled.written("vanishing_scores", X, 3)):
        assert np.array_equal(np.rint(found / model.unit), np.rint(model.scores(X) / model.unit))
    assert np.array_equal(index, model.predict(X))
    assert np.array_equal(compiled.returned("vanishing_predict", X), index)
    whole = np.ones(X.shape, np.int16)
    for row, out in zip(X, whole, strict=True):
        compiled.library.vanishing_quantize(row.ctypes, out.ctypes)
    assert np.array_equal(whole, model.quantizer.apply(X))
    assert np.array_equal(compiled.returned("vanishing_predict_int", whole, ctypes.c_int), index)
    found = compiled.written("vanishing_scores_int", whole, 3)
    assert np.array_equal(model.unit * found, model.scores(X))


@pytest.mark.parametrize("is_quick", [False, True])
@pytest.mark.parametrize(
    ("core", "flags"),
    [("M0", "-O0"), ("M0", "-Os"), ("M4F", "-O3"), ("M4F", "-Os -DVANISHING_PLAIN_C")],
)
def test_cortex_m_gives_pythons_integers(core, flags, is_quick, rng):
    """Some rows are empty or pass over a window, and others need several runs in each."""
    weights = rng.normal(size=(40, 400)) * (
        rng.random((40, 400)) < np.linspace(0, 0.6, 40)[:, None] ** 3
    )
    circuit = Circuit.of(Projection(400, np.arange(400), weights, rng.normal(size=40), sparse=True))
    for activation in (lambda values: Products(values, values), Absolute):
        circuit = circuit.then(activation(circuit.outputs))
        weights = rng.normal(size=(40, 40)) * (rng.random((40, 40)) < 0.3)
        circuit = circuit.then(Linear(circuit.outputs, weights, rng.normal(size=40), True))
    X = 3000 * rng.normal(size=(300, 400))
    circuit, *integers = quantized(circuit, Quantizer.of_integers(400), X)
    model = Classifier(circuit, np.arange(40), np.zeros(40, int), 2, *integers, is_quick=is_quick)
    options = [*flags.split(), *STRICT.split()]
    firmware = emulated(c_source(model, [""] * 400), "vanishing_scores_int", core, options)
    X = (X[:20] * np.geomspace(0.1, 30, 20)[:, None]).clip(-REACH, REACH).astype(np.int16)
    found = np.array([firmware.written(row, np.int16, 40) for row in X])
    assert np.array_equal(model.unit * found, model.scores(X))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_row_that_is_not_finite_has_no_class(value, rng, tmp_path):
    model, X = random_int8("tree", rng), np.zeros((2, 7), np.float32)
    X[0, model.quantizer.columns[-1]] = value
    expected = [-1, model.predict(X[1:])[0]]
    compiled = Compiled(c_source(model, "abcdefg"), tmp_path)
    assert compiled.returned("vanishing_predict", X).tolist() == expected
    whole = np.ones(7, np.int16)
    compiled.library.vanishing_quantize(X[0].ctypes, whole.ctypes)
    marked = np.where(np.isfinite(X[0]), model.quantizer.apply(X[1:])[0], GAP + np.isinf(value))
    assert np.array_equal(whole, marked)
    assert session(onnx_bytes(model, "abcdefg")).run(None, {"X": X})[2].tolist() == expected
    with pytest.raises(InputError, match="Input X contains"):
        model.predict(X)


def heaviest(n_columns, sparse=False):
    """Weights of one sign, as large as int8 has them, then squares and absolute values."""
    weights = np.zeros((2, 2 * n_columns))
    weights[:, ::2] = [[127], [-127]]
    bias, columns = np.array([4.0, -4.0]) * 32767, np.arange(2 * n_columns)
    circuit = Circuit.of(Projection(len(columns), columns, weights, bias, sparse=sparse))
    circuit = circuit.then(Products(np.arange(2), np.arange(2))).then(Absolute(np.arange(4)))
    circuit = circuit.then(Linear(circuit.outputs, weights[:, :4].copy(), bias))
    tables = (np.full(len(columns), value) for value in (0, 0, -REACH, REACH))
    quantizer = Quantizer(len(columns), columns, *tables)
    return Classifier(circuit, np.arange(2), np.zeros(4, int), 2, quantizer)


_SANITISED = """
#include <stdio.h>
#include "model.c"

int main(void)
{
    float x[VANISHING_N_COLUMNS], out[VANISHING_N_CLASSES];
    int16_t whole[VANISHING_N_COLUMNS];

    while (fread(x, sizeof x, 1, stdin) && fread(whole, sizeof whole, 1, stdin)) {
        vanishing_probabilities(x, out);
        printf("%d %d\\n", vanishing_predict(x), vanishing_predict_int(whole));
    }
    return 0;
}
"""


@pytest.mark.parametrize("kind", ["wide", "tree", "exits", False, True])
def test_no_input_has_undefined_behaviour(kind, rng, tmp_path):
    model = random_int8(kind, rng) if kind in KINDS else heaviest(503, sparse=kind)
    model = replace(model, is_quick=kind in ("exits", True))
    X = wild_rows(rng, model.n_columns)
    whole = rng.choice(np.array([-REACH, 32767, 0, -1], np.int16), X.shape)
    whole[:3] = [[-REACH], [32767], [-32768]]
    (tmp_path / "model.c").write_text(c_source(model, [""] * model.n_columns))
    (tmp_path / "main.c").write_text(_SANITISED)
    run(f"cc -std=c99 {STRICT} -fsanitize=undefined -fno-sanitize-recover=all main.c", tmp_path)
    rows = b"".join(a.tobytes() + b.tobytes() for a, b in zip(X, whole, strict=True))
    found = np.array(run("./a.out", tmp_path, rows).split(), int).reshape(-1, 2)
    expected = tree.run(model.circuit, whole.astype(float), None, fixed_point.evaluate).argmax(1)
    expected[2] = -1
    assert np.array_equal(found, np.column_stack([model.predict(X), expected]))


def test_a_model_whose_sums_could_overflow_cannot_be_built():
    with pytest.raises(InputError, match="a sum could overflow"):
        heaviest(504)
    model = heaviest(2)
    first = replace(model.circuit.projection, weights=model.circuit.projection.weights * 0.9)
    with pytest.raises(InputError, match="not int8"):
        replace(model, circuit=replace(model.circuit, projection=first))


@pytest.mark.parametrize("share", [0, 0.005, 0.3, 0.9])
@pytest.mark.parametrize("is_quick", [False, True])
def test_pruning_counts_the_bytes_that_are_packed(share, is_quick, rng):
    weights = rng.integers(1, 128, (30, 400)) * (rng.random((30, 400)) < share)
    rows, inputs = rng.random(30) < 0.8, rng.random(400) < 0.8
    kept = (weights > 0) & rows[:, None] & inputs
    left = weights[rows][:, inputs].astype(float)
    step = Linear(np.arange(inputs.sum()), left, np.zeros(len(left)), True)
    storage = Storage(is_int8=True, is_quick=is_quick)
    counted = storage.sparse_bytes(kept[None], rows[None], inputs[None])
    assert counted == total_bytes(storage.weight_tables(step))


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    train, test = order[:1000], order[1000:]
    model = VCAClassifier(max_bytes=2000, precision="int8", random_state=0).fit(X[train], y[train])
    return model, X[test].astype(np.float32), y[test]


def test_a_trained_model_keeps_its_budget_and_survives_its_file(digits, tmp_path):
    model, X, y = digits
    assert 1700 < model.n_bytes_ <= 2000
    assert model.score(X, y) > 0.95
    save(model, tmp_path / "model")
    assert np.array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    with pytest.raises(InputError, match="computes no polynomial exactly"):
        export(model, tmp_path / "model.tex", "latex")


def test_a_cortex_m0_gives_pythons_classes_without_floating_point(digits, tmp_path):
    model, X, _ = digits
    export(model, tmp_path / "model.c", name="digits")
    firmware = emulated((tmp_path / "model.c").read_text(), "digits_predict")
    assert [firmware(row) for row in X] == model.predict(X).tolist()
    assert not [name for name in firmware.symbols if name.startswith("__aeabi_")]
    assert model.n_bytes_ < firmware.flash < model.n_bytes_ + 900


_SURE = """
int is_sure(const float *x)
{
    int16_t row[DIGITS_N_COLUMNS], scores[DIGITS_N_CLASSES];

    digits_quantize(x, row);
    return digits_scores_int(row, scores) >= 0 && scores[3] - scores[8] > DIGITS_SCORE(2.5);
}
"""


def test_a_threshold_on_integer_scores_needs_no_floating_point(digits, tmp_path):
    model, X, _ = digits
    export(model, tmp_path / "model.c", name="digits")
    firmware = emulated((tmp_path / "model.c").read_text() + _SURE, "is_sure")
    scores = model.decision_function(X[:60])
    assert [firmware(row) for row in X[:60]] == (scores[:, 3] - scores[:, 8] > 2.5).tolist()
    assert not [name for name in firmware.symbols if name.startswith("__aeabi_")]


@pytest.mark.parametrize(
    "settings",
    [{}, {"max_bytes": 150}, {"max_ops": 60, "max_bytes": 3000}, {"refine": False}],
    ids=str,
)
@haste()
def test_columns_of_any_size_and_offset_lose_next_to_nothing(settings):
    X, y = load_wine(return_X_y=True)
    X = (X + 50 * X.std(axis=0) * np.arange(13)) * 10.0 ** np.arange(-18, 21, 3)
    model = VCAClassifier(precision="int8", random_state=0, **settings).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.88
    assert model.n_bytes_ <= settings.get("max_bytes", np.inf)
    assert model.n_ops_ <= settings.get("max_ops", np.inf)


def test_columns_that_float32_cannot_hold(rng):
    X = rng.normal(size=(50, 2))
    y, model = X[:, 1] > 0, VCAClassifier(precision="int8", random_state=0)
    with pytest.raises(InputError, match=r"cannot hold columns \[2\]"):
        model.fit(X * [1, 1e50], y)
    with pytest.raises(InputError, match=r"cannot hold columns \[2\]"):
        model.fit(np.column_stack([np.where(y, np.nan, X[:, 0]), 1e50 * X[:, 1]]), y)
    with pytest.warns(FitWarning, match="Rounding to int8 costs"):
        model.fit(X + np.array([0, 1e10]), y)
    with pytest.raises(InputError, match="precision must be 'float' or 'int8'"):
        model.set_params(precision="int4").fit(X, y)


def test_the_commands_give_pythons_classes(tmp_path, capsys):
    X, y = load_wine(return_X_y=True)
    table, path = str(tmp_path / "wine.csv"), str(tmp_path / "model")
    np.savetxt(table, np.column_stack([X, y]), "%g", ",")
    assert main(["train", table, "--precision", "int8", "--max-bytes", "200", "-o", path]) == 0
    capsys.readouterr()
    assert main(["predict", path, table]) == 0
    found = np.loadtxt(capsys.readouterr().out.splitlines()[1:], delimiter=",")
    assert load(path).precision == "int8"
    assert np.array_equal(found[:, 0], load(path).predict(X))
    np.testing.assert_allclose(found[:, 1], load(path).predict_proba(X).max(axis=1), atol=6e-4)
