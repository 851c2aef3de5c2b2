"""A detector's exports keep its answers: with gaps, with rules, and on a short double."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
from firmware import Compiled, run, session
from version_1.write import FOLDER, PROBES

from vanishing import VCA, VCAOutlierDetector, export, load

_ON_AVR = """
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include "model.h"

static const REAL rows[][VANISHING_N_COLUMNS] = ROWS;

int main(void)
{
    UCSR0B = _BV(TXEN0);
    for (unsigned i = 0; i <= sizeof rows / sizeof *rows; i++) {
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = i < sizeof rows / sizeof *rows ? 'A' + vanishing_is_outlier(rows[i]) : '\\n';
    }
    cli();
    sleep_mode();
}
"""


def written(estimator, target, folder, name="exported"):
    export(estimator, folder / name, to=target)
    return (folder / name).read_bytes()


def assert_exports_agree(detector, X, folder, tolerance):
    scores, flags = detector.score_samples(X), detector.predict(X) == -1
    X = np.asarray(X)
    real = ctypes.c_float if X.dtype == np.float32 else ctypes.c_double
    compiled = Compiled(written(detector, "c", folder).decode(), folder)
    in_c = (
        compiled.returned("vanishing_score", X, real),
        compiled.returned("vanishing_is_outlier", X),
    )
    in_onnx = session(written(detector, "onnx", folder))
    for found in (in_c, in_onnx.run(None, {"X": X})):
        np.testing.assert_allclose(found[0], scores, tolerance, tolerance)
        assert (found[1] == flags).all()
    for value in (np.nan, np.inf):
        invalid = np.full_like(X[:1], value)
        assert compiled.returned("vanishing_is_outlier", invalid) == [1]
        assert in_onnx.run(None, {"X": invalid})[1] == [True]


def readings(n_rows, rng):
    x, y, z = rng.uniform(-1, 1, (3, n_rows))
    laws = np.column_stack([x, y, x * y, z, 2 * z]) + rng.normal(0, 0.01, (n_rows, 5))
    return np.column_stack([laws, rng.lognormal(0, 1, n_rows)])


@pytest.mark.parametrize("max_ops", [None, 200, 900])
def test_scores_with_gaps_laws_and_rules(rng, tmp_path, max_ops):
    rules = ["max(x1, sqrt(x6)) < 8"]
    detector = VCAOutlierDetector(max_degree=2, max_ops=max_ops, rules=rules)
    detector.fit(readings(300, rng))
    X = readings(300, rng).astype(np.float32 if max_ops else np.float64)
    X[::5, 2] += 0.5
    X[::31, 5] *= -1
    X[rng.random(X.shape) < 0.1] = np.nan
    assert 0.05 < np.mean(detector.predict(X) < 0) < 0.3
    assert_exports_agree(detector, X, tmp_path, 1e-3 if max_ops else 1e-9)


@pytest.mark.parametrize("file", ["version_1/VCAOutlierDetector.npz", "version_2/detector.npz"])
def test_detectors_of_earlier_formats(tmp_path, file):
    detector = load(FOLDER.parent / file)
    assert_exports_agree(detector, PROBES, tmp_path, 1e-9)


def test_the_equations_are_exported(rng, tmp_path):
    detector, names = VCAOutlierDetector(max_degree=2).fit(readings(300, rng)), {}
    exec(written(detector, "sympy", tmp_path), names)
    assert names["equations"] == detector.equations()


def test_a_gap_leaves_the_other_laws_of_a_vca_working(rng, tmp_path):
    vca, X = VCA(max_degree=2).fit(readings(300, rng)), readings(6, rng)
    np.fill_diagonal(X, np.nan)
    expected = vca.transform(X)
    assert np.isnan(expected).sum(axis=1).tolist() == [1, 1, 1, 1, 1, 0]
    compiled = Compiled(written(vca, "c", tmp_path).decode(), tmp_path)
    np.testing.assert_allclose(compiled.written("vanishing_transform", X, 2), expected)
    (in_onnx,) = session(written(vca, "onnx", tmp_path)).run(None, {"X": X})
    np.testing.assert_allclose(in_onnx, expected)


def sessions(origin, n_rows, rng):
    start, duration = origin + rng.integers(10**5, size=n_rows), rng.integers(60, 9000, n_rows)
    return np.column_stack([start, duration, start + duration]).astype(float)


@pytest.mark.parametrize("estimator", [VCA(), VCAOutlierDetector()], ids=repr)
def test_unix_times_do_not_compile_where_double_has_32_bits(estimator, rng, tmp_path):
    if not shutil.which("avr-gcc"):
        pytest.skip("needs avr-gcc")
    Compiled(written(estimator.fit(sessions(1.7e9, 60, rng)), "c", tmp_path).decode(), tmp_path)
    command = ["avr-gcc", "-mmcu=atmega2560", "-c", "model.c"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode
    assert "bits of precision, and double has fewer" in done.stderr


@pytest.mark.parametrize("max_ops", [None, 400])
def test_times_from_a_recent_origin_keep_their_flags_on_avr(rng, tmp_path, max_ops):
    detector = VCAOutlierDetector(max_ops=max_ops).fit(sessions(0, 200, rng))
    X = sessions(0, 40, rng)
    X[::4, 2] += 1
    X[1::8, 0] = np.nan
    flags = detector.predict(X) < 0
    assert flags[::4].all()
    assert flags.sum() < 14
    written(detector, "c", tmp_path, "model.h")
    rows = str(X.tolist()).replace("[", "{").replace("]", "}").replace("nan", "NAN")
    source = _ON_AVR.replace("ROWS", rows).replace("REAL", "float" if max_ops else "double")
    (tmp_path / "main.c").write_text(source)
    run("avr-gcc -mmcu=atmega2560 -Os -std=c99 -Wall -Wextra -Werror main.c -lm", tmp_path)
    printed = run("simavr -m atmega2560 -f 16000000 a.out", tmp_path, merged=True).decode()
    assert "".join("AB"[each] for each in flags.tolist()) in printed


def test_a_budget_that_loses_digits_is_told(rng):
    with pytest.warns(UserWarning, match=r"cannot hold the digits of \['x1', 'x3'\]"):
        VCAOutlierDetector(max_ops=400).fit(sessions(1.7e9, 60, rng))
