"""A regressor's C and ONNX against Python: close in float, and bit for bit in int8."""

import ctypes
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from circuits import random_regressor
from firmware import STRICT, Compiled, emulated, run, session, table_bytes
from haste import haste
from test_export import AWKWARD, NAMES
from test_firmware import literal, stated_stack
from test_int8 import wild_rows

from vanishing import VCARegressor, export, save
from vanishing._cli import main
from vanishing._errors import FitWarning, InputError
from vanishing._export.c import c_source
from vanishing._export.onnx import onnx_bytes
from vanishing._export.targets import exported
from vanishing._fitting.training.quantize import quantized_regressor, quantizer_for
from vanishing._fitting.training.scaling import Scaling
from vanishing._model import kernel


def in_int8(model, rng):
    first, center, limit = model.circuit.projection, np.zeros(7), np.ones(7)
    center[first.columns], limit[first.columns] = first.center, first.limit
    X = rng.normal(size=(300, 7))
    quantizer = quantizer_for(X, Scaling(center, limit, np.ones(7)), np.arange(7))
    return quantized_regressor(model, quantizer, X)


def built(kind, rng, n_targets=2):
    model = random_regressor(rng, np.float64 if kind == "double" else np.float32, n_targets)
    is_int8 = kind in ("int8", "quick")
    return replace(in_int8(model, rng), is_quick=kind == "quick") if is_int8 else model


def test_rounding_keeps_the_targets(rng):
    model, X = random_regressor(rng, np.float64, 3), rng.normal(size=(500, 7))
    head, misses = model.circuit.steps[-1], in_int8(model, rng).predict(X) - model.predict(X)
    # Random terms may cancel, so the error is set against their size and not their sum's.
    terms = np.linalg.norm(head.weights * model.circuit.tape(X)[head.inputs].std(axis=1), axis=1)
    assert (np.sqrt(np.mean(misses**2, axis=0)) < 0.02 * model.units * terms).all()


@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("kind", ["float", "double", "int8", "quick"])
def test_python_c_and_onnx_agree(kind, n_targets, rng, tmp_path):
    model = replace(built(kind, rng, n_targets), targets=tuple(AWKWARD[:n_targets]))
    X = wild_rows(rng, 7)
    expected = model.predict(X)
    assert len(np.unique(expected)) > 50
    compiled, runner = (
        Compiled(source := c_source(model, NAMES), tmp_path),
        session(onnx_bytes(model, NAMES)),
    )
    (in_onnx,) = runner.run(["prediction"], {"X": X})
    assert in_onnx.ndim == 2 - model.is_vector
    tolerance = 0 if model.quantizer else 1e-5 * np.abs(expected).max(axis=0)
    for found in (compiled.written("vanishing_predict", X, n_targets), in_onnx.reshape(len(X), -1)):
        assert (np.abs(found - expected) <= tolerance).all()
    assert table_bytes(source) == model.n_bytes
    assert compiled.strings("vanishing_targets", n_targets) == AWKWARD[:n_targets]
    assert json.loads(runner.get_modelmeta().custom_metadata_map["targets"]) == AWKWARD[:n_targets]


@pytest.mark.parametrize("kind", ["float", "int8"])
def test_an_invalid_row_gives_nan(kind, rng, tmp_path):
    model, X, out = built(kind, rng), np.zeros((4, 7), np.float32), np.zeros((4, 2), np.float32)
    X[1:, model.circuit.projection.columns[0]] = np.nan, np.inf, -np.inf
    predict = Compiled(c_source(model, NAMES), tmp_path).library.vanishing_predict
    assert [predict(X[i].ctypes, out[i].ctypes) for i in range(4)] == [0, -1, -1, -1]
    for found in (out, session(onnx_bytes(model, NAMES)).run(None, {"X": X})[0]):
        assert np.isnan(found).sum(axis=1).tolist() == [0, 2, 2, 2]


_IN_INTEGERS = """
int in_integers(const float *x, int32_t *out)
{
    int16_t row[VANISHING_N_COLUMNS];

    vanishing_quantize(x, row);
    return vanishing_predict_int(row, out);
}
"""


@pytest.mark.parametrize(
    ("kind", "core", "level"), [("int8", "M0", "-Os"), ("quick", "M4F", "-O0")]
)
def test_cortex_m_gives_pythons_bits(kind, core, level, rng):
    model, X = built(kind, rng), wild_rows(rng, 7)[::10]
    source, flags = c_source(model, NAMES), [level, *STRICT.split()]
    firmware = emulated(source, "vanishing_predict", core, flags)
    assert np.array_equal([firmware.written(row, np.float32, 2) for row in X], model.predict(X))
    assert 0 < firmware.stack <= stated_stack(source)[1]

    firmware = emulated(source + _IN_INTEGERS, "in_integers", core, flags)
    units = np.float32(re.findall(r"#define VANISHING_UNIT_\d (.*)f", source))
    found = np.array([firmware.written(row, np.int32, 2) for row in X])
    assert np.array_equal(found * units, model.predict(X))
    assert not [name for name in firmware.symbols if name.startswith("__aeabi_")]
    assert firmware(np.full(7, np.nan, np.float32)) == -1


_ON_AVR = """
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include "model.h"

static const float rows[][SOIL_N_COLUMNS] = ROWS, expected[][SOIL_N_TARGETS] = EXPECTED;

int main(void)
{
    float out[SOIL_N_TARGETS];

    UCSR0B = _BV(TXEN0);
    for (unsigned i = 0; i <= 16; i++) {
        const float due = expected[i / 2 % 8][i % 2];

        soil_predict(rows[i / 2 % 8], out);
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = i == 16 ? '\\n' : fabs(out[i % 2] - due) <= TOLERANCE ? 'Y' : 'N';
    }
    cli();
    sleep_mode();
}
"""


@pytest.mark.parametrize(("kind", "language"), [("float", "-std=c99"), ("int8", "-xc++")])
def test_a_header_runs_on_avr(kind, language, rng, tmp_path):
    model, X = built(kind, rng), rng.normal(size=(8, 7)).astype(np.float32)
    (tmp_path / "model.h").write_bytes(exported(model, NAMES, "c", "soil", "model.h"))
    source = _ON_AVR.replace("ROWS", literal(X)).replace("EXPECTED", literal(model.predict(X)))
    (tmp_path / "main.c").write_text(
        source.replace("TOLERANCE", "0" if model.quantizer else "1e-3")
    )
    run(f"avr-gcc -mmcu=atmega328p -Os {language} -Wall -Wextra -Werror main.c", tmp_path)
    assert "Y" * 16 in run("simavr -m atmega328p -f 16000000 a.out", tmp_path, merged=True).decode()


@pytest.mark.parametrize("write", [c_source, onnx_bytes])
def test_targets_that_float32_cannot_hold_are_named(write, rng):
    model = built("float", rng)
    with pytest.raises(InputError, match=r"cannot hold targets \[2\]"):
        write(replace(model, units=model.units * [1, 1e50]), NAMES)
    with pytest.warns(FitWarning, match=r"too coarse for targets \[1\]"):
        write(replace(model, offsets=np.array([1e9, 0])), NAMES)


@pytest.mark.parametrize("target", ["latex", "sympy"])
def test_it_has_no_formula(target, rng):
    with pytest.raises(InputError, match="use LawRegressor"):
        exported(built("float", rng), NAMES, target, "vanishing", "out")


def field_table(rng, n_rows):
    """A column that spans decades, one with gaps, and a category."""
    X = pd.DataFrame({"flow": 10 ** rng.uniform(0, 5, n_rows), "heat": rng.normal(20, 5, n_rows)})
    X = X.astype(np.float32).assign(site=pd.Categorical(rng.choice(["a", "b", "c"], n_rows)))
    level = np.log(X.flow) + X.heat**2 / 100 + 3 * (X.site == "b")
    Y = pd.DataFrame({"level": level, "load": rng.normal(1000 - 40 * np.log(X.flow), 3)})
    return X.assign(heat=X.heat.mask(rng.random(n_rows) < 0.05)), Y


@pytest.mark.parametrize("precision", ["float", "int8"])
@pytest.mark.parametrize(("columns", "targets"), [(["flow"], "load"), (slice(None), slice(None))])
@haste()
def test_a_fitted_regressor(precision, columns, targets, rng, tmp_path):
    X, Y = field_table(rng, 600)
    X, Y = X.loc[:, columns], Y.loc[:, targets]
    model = VCARegressor(60, max_bytes=400, precision=precision, random_state=0)
    model.fit(X[:400], Y[:400])
    assert model.score(X[400:], Y[400:]) > 0.9
    assert (model._model.quantizer or model._model.circuit.projection).logged.any()

    export(model, tmp_path / "out.c")
    save(model, tmp_path / "model.npz")
    assert main(f"export {tmp_path}/model.npz --to onnx -o {tmp_path}/out.onnx".split()) == 0
    compiled = Compiled(source := (tmp_path / "out.c").read_text(), tmp_path)
    assert table_bytes(source) == model.n_bytes_ <= 400

    rows = X.to_numpy(object)
    if "site" in X:
        (category := compiled.library.vanishing_category).restype = ctypes.c_float
        rows[:, 2] = [category(2, name.encode()) for name in X.site]
    rows, expected = rows.astype(np.float32), model.predict(X)
    in_c = compiled.written("vanishing_predict", rows, expected[0].size).reshape(expected.shape)
    (in_onnx,) = session((tmp_path / "out.onnx").read_bytes()).run(None, {"X": rows})
    for found in (in_c, in_onnx):
        np.testing.assert_allclose(found, expected, rtol=1e-4 * (precision == "float"))


def test_it_runs_on_the_kernel(rng, monkeypatch):
    pytest.importorskip("llvmlite")
    model, X = built("int8", rng), wild_rows(rng, 7)
    expected = model.predict(X, compiled=False)
    monkeypatch.setattr(kernel, "by_numpy", None)
    assert np.array_equal(model.predict(X), expected)
