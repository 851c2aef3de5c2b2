"""Random formulas: their derivatives, their algebra, their text, their exports and their files."""

import ctypes
import json
import re
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sympy
from haste import haste
from hypothesis import assume, given
from hypothesis import strategies as st

from vanishing import LawRegressor, load, plots, save
from vanishing._cli import main
from vanishing._equations import formulas, notation
from vanishing._equations.notation import Measured
from vanishing._equations.text import latex_name
from vanishing._export.formula import exported
from vanishing._fitting.formulas.data import Columns
from vanishing._fitting.formulas.draft import Draft
from vanishing._fitting.formulas.least_squares import Point, Trace
from vanishing._model.fitted_formula import Estimate, Regression
from vanishing._model.formula import Formula, Function
from vanishing._model.law import Verdict

#: The last column is signed, and so takes only whole powers.
ROWS = np.random.default_rng(0).uniform([[0.3], [0.3], [-0.9]], 0.9, (3, 12))
AWKWARD = ['"; */ #error $x', "two\nlines é", "a_b^{2}%"]


def random_draft(seed, functions=None):
    rng, draft = np.random.default_rng(seed), Draft.empty(3)
    for function in functions or rng.choice(list(Function), rng.integers(3)):
        draft.add_node(Function(function))
    for node in range(len(draft.functions)):
        for number in range(rng.integers(1, 3)):
            powers = {int(rng.integers(2)): rng.choice([1, 2, 0.5, 1.37, 1.5])}
            powers[2] = rng.choice([0, 2] if node else [0, 1, -1])
            if node + 1 < len(draft.functions) and not (number and rng.random() < 0.5):
                powers[draft.base(node + 1)] = rng.choice([1, 2] if node else [1, -1, 2])
            is_free = bool(node) or rng.random() < 0.7
            size = rng.uniform(0.1, 0.4) if is_free else rng.choice([1, 0.5])
            draft.add_term(node, size * (1 if node else rng.choice([-1, 1])), powers, free=is_free)
    return draft


def as_it_stands(draft):
    return Formula(tuple(draft.functions), draft.owners, draft.numbers, draft.is_free)


def usable(seed):
    formula = as_it_stands(random_draft(seed))
    assume(np.isfinite(formula.values(ROWS)).all())
    return formula


def model_of(formula, target="y"):
    estimate = Estimate(np.arange(3), formula, 1e-3 * np.eye(formula.n_constants), 0.1)
    return Regression(3, target, (estimate,), 0, Verdict.WITHIN_NOISE, 1.0, 0.1, 0.1, 0.0)


def in_full(formula):
    return formulas.written(model_of(formula).best, "abc", notation.TEXT)


@given(st.integers(0, 10**6))
def test_derivatives_agree_with_differences(seed):
    formula = usable(seed)
    trace = Trace(formula, Columns.of(ROWS))
    np.testing.assert_allclose(trace.values, formula.values(ROWS), rtol=1e-9)
    for place, found in zip(
        np.argwhere(formula.is_free), trace.jacobian(formula.is_free), strict=True
    ):
        step = np.zeros_like(formula.numbers)
        step[tuple(place)] = 1e-6
        ahead, behind = (
            formula.with_numbers(formula.numbers + s).values(ROWS) for s in (step, -step)
        )
        np.testing.assert_allclose(found, (ahead - behind) / 2e-6, 1e-4, 1e-7 * abs(ahead).max())
    for step, found in zip(1e-7 * np.eye(3)[:, :, None], trace.gradient(), strict=True):
        ahead, behind = formula.values(ROWS + step), formula.values(ROWS - step)
        np.testing.assert_allclose(found, (ahead - behind) / 2e-7, 1e-4, 1e-6 * abs(ahead).max())


@given(st.integers(0, 10**6))
def test_the_normal_form_is_the_same_function(seed):
    formula, normal = usable(seed), random_draft(seed).formula()
    normal.check(3)
    np.testing.assert_allclose(normal.values(ROWS), formula.values(ROWS), rtol=1e-9)


def test_the_normal_form_takes_a_fitted_power_of_one_into_the_rate():
    draft = Draft.empty(3)
    node = draft.add_node(Function.EXP)
    draft.add_term(node, -1, {0: 1}, free=False)
    term = draft.add_term(0, 2.5, {draft.base(node): 1})
    draft.is_free[term, draft.place(node)] = True
    assert in_full(draft.formula()) == "2.5*exp(-1.0*a)"


def test_terms_that_are_alike_on_many_rows_can_be_fitted():
    draft, ones = Draft.empty(2), np.ones(5000)
    for column in (0, 1):
        draft.add_term(0, 1.0, {column: 1})
    data = SimpleNamespace(columns=Columns.of(np.array([ones, ones])), y=7 * ones)
    assert Point(draft.formula(), data, ones, solved=True).formula.constants.sum() == pytest.approx(
        7
    )


def test_a_lone_group_is_written_without_brackets():
    draft = Draft.empty(3)
    wave, group = draft.add_node(Function.COS), draft.add_node(Function.SUM)
    for node, sign, base in [(0, 1, 4), (wave, 1, 5), (group, 1, 0), (group, -1, 1)]:
        draft.add_term(node, sign, {base: 1}, free=False)
    assert in_full(draft.formula()) == "cos(a - b)"


def test_a_tiny_origin_is_written_with_its_digits():
    draft = Draft.empty(3)
    wave = draft.add_node(Function.SIN)
    draft.add_term(0, 1, {draft.base(wave): 1}, free=False)
    draft.add_term(wave, 1, {0: 1}, free=False)
    draft.add_term(wave, -5e-7, free=False)
    assert in_full(as_it_stands(draft)) == "sin(a - 5e-07)"


@given(st.integers(0, 10**6))
def test_text_and_sympy_are_the_same_function(seed):
    formula = usable(seed)
    text = in_full(formula)
    for expression in (sympy.sympify(text), formulas.as_sympy(model_of(formula).best, "abc")):
        found = sympy.lambdify(sympy.symbols("a b c"), expression)(*ROWS)
        np.testing.assert_allclose(found, formula.values(ROWS), rtol=1e-9)


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((7.32059e-7, 1.5782e-10, 1e-10), "(7.3206 ± 0.0016)e-7"),
        ((365.125, 0.0772, 0.0772), "(365.125 ± 0.077)"),
        ((-3816.44, 120.0, 120.0), "(-3.82 ± 0.12)e3"),
        ((16.2871, 0.35, 0.001), "(16.287 ± 0.350)"),
        ((273.15000000000003, 1e-13, 1e-13), "273.15"),
    ],
)
def test_a_constant_is_written_as_in_a_paper(numbers, text):
    assert str(Measured(*numbers)) == text


@pytest.mark.parametrize("function", Function)
def test_exports_compute_the_formula(function, tmp_path):
    formula = as_it_stands(random_draft(3, [function, Function.SUM]))
    model, rows = model_of(formula, "*/ y"), np.hstack([ROWS, [[-1], [-1], [1]]]).T.copy()
    with pytest.warns(UserWarning, match="domain"):
        expected = model.values(rows)

    exec(exported(model, AWKWARD, "sympy").decode("ascii"), module := {})
    assert [each.name for each in module["symbols"]] == AWKWARD
    at_row = dict(zip(module["symbols"], rows[0], strict=True))
    assert float(module["formula"].subs(at_row)) == pytest.approx(expected[0], rel=1e-12)

    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(graph := exported(model, AWKWARD, "onnx"), full_check=True)
    np.testing.assert_allclose(
        runtime.InferenceSession(graph).run(None, {"X": rows})[0], expected, 1e-11
    )

    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    (tmp_path / "f.c").write_bytes(exported(model, AWKWARD, "c"))
    flags = "-std=c99 -Wall -Wextra -Werror -pedantic -Wconversion -shared -fPIC f.c -o f.so -lm"
    subprocess.run(["cc", *flags.split()], cwd=tmp_path, check=True)
    value = ctypes.CDLL(str(tmp_path / "f.so")).vanishing_value
    value.restype = ctypes.c_double
    np.testing.assert_allclose([value(row.ctypes) for row in rows], expected, rtol=1e-12)


def test_latex_has_errors_and_escapes_names():
    draft = Draft.empty(3)
    group = draft.add_node(Function.SUM)
    draft.add_term(0, 8.2, {0: 1, 2: 0.5, draft.base(group): -1})
    draft.add_term(group, 1, {1: 1}, free=False)
    draft.add_term(group, 1.7)
    assert exported(model_of(draft.formula()), ["s", "K2", "a_%"], "latex").decode() == (
        "\\begin{align*}\n"
        r"y &= \frac{(8.2000 \pm 0.0010) \, s \, \sqrt{\text{a\_\%}}}{K_{2} + (1.7000 \pm 0.0010)}"
        "\n\\end{align*}\n"
    )


@pytest.mark.parametrize(
    ("name", "latex"),
    [
        ("λ", r"\lambda"),
        ("Ω2", r"\Omega_{2}"),
        ("ΔH (kJ)", r"{\Delta\text{H (kJ)}}"),
        ("", r"\text{}"),
    ],
)
def test_greek_names_are_written_as_pdflatex_can_set_them(name, latex):
    assert latex_name(name) == latex


def test_a_file_cannot_hold_a_formula_that_makes_no_sense():
    formula = as_it_stands(random_draft(0, [Function.EXP]))
    circular = formula.numbers.copy()
    circular[-1, -1] = 1
    for changes in [
        {"numbers": circular},
        {"numbers": formula.numbers[:, 1:]},
        {"owners": 0 * formula.owners},
        {"is_free": formula.is_free * 1},
    ]:
        with pytest.raises(ValueError, match="inconsistent"):
            Estimate(np.arange(3), replace(formula, **changes), np.eye(formula.n_constants), 0.1)


@pytest.fixture
def run(tmp_path, capsys, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"note": "ok", "L (m)": rng.uniform(0.2, 2, 60), "idle": rng.random(60)})
    table.insert(1, "period", 2.017 * np.sqrt(table["L (m)"]) + rng.normal(0, 0.004, 60))
    table.loc[3, "period"] = np.nan
    table.to_csv("swing.csv", index=False)
    return lambda *arguments: (main(arguments), *capsys.readouterr())


def test_discover_inspect_predict_and_plot(run):
    status, out, err = run(
        *["discover", "swing.csv", "--target", "period", "-o", "m", "--plot", "m.svg"]
    )
    first = r'period = \(2\.01\d+ ± 0\.000\d\d\)\*sqrt\("L \(m\)"\)    \(RMS error 0\.00\d+, within'
    assert status == 0
    assert re.match(first, out)
    assert re.search(r'^\* +3 +0\.00\d+  2\.01\d+\*sqrt\("L \(m\)"\)$', out, re.M)
    assert "Left out 1 of 60 rows" in err
    assert run("inspect", "m")[1].endswith(out)

    regressor, facts = load("m"), json.loads(run("inspect", "m", "--json")[1])
    assert facts["formula"]["coefficients"] == regressor.law_.coefficients
    new = pd.DataFrame({"idle": [np.nan, 0, 0], "L (m)": [4, -1, np.nan]})
    new.to_csv("new.csv", index=False)
    _, out, err = run("predict", "m", "new.csv")
    header, good, outside, gap = out.splitlines()
    assert (header, outside, gap) == ("prediction,std", "nan,nan", ",")
    expected = regressor.predict(new[["L (m)", "idle"]][:1], return_std=True)
    np.testing.assert_allclose(np.array(good.split(","), float), np.ravel(expected), rtol=5e-3)
    assert "outside the formula's domain" in err
    assert "flags no outliers" in run("predict", "m", "new.csv", "--explain")[2]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target note", "a column of numbers"),
        ("--target perod", "perod"),
        ("--target period --columns period", "no column of numbers beside"),
        ("--target period --robust", "cannot be combined"),
    ],
)
def test_a_target_that_cannot_be_used(run, flags, message):
    status, out, err = run("discover", "swing.csv", *flags.split())
    assert (status, out) == (1, "")
    assert message in err


def test_the_plot_draws_the_band_that_predict_gives(tmp_path, rng):
    X = pd.DataFrame({"$x^": np.linspace(1, 4, 50)})
    y = 3.1 * X["$x^"].to_numpy() + rng.normal(0, 0.1, 50)
    save(LawRegressor().fit(X, y), tmp_path / "m")
    figure = plots.formula(regressor := load(tmp_path / "m"), X, y)
    figure.savefig(tmp_path / "m.png")
    values, std = regressor.predict(X, return_std=True)
    band = next(
        each for each in figure.axes[0].collections if "band of the rows" in each.get_label()
    )
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(values[-1] + 1.96 * std[-1])
    pytest.importorskip("matplotlib.pyplot").close(figure)


def test_the_plot_judges_each_row_by_its_own_error_bar(rng):
    X, error = rng.uniform(1, 9, (80, 1)), rng.choice([0.02, 0.5], 80)
    y, weights = 1.37 + 2.61 * X[:, 0] + rng.normal(0, error), error**-2
    y[0], y[1], weights[1] = y[0] + 9, 1e3, 0
    regressor = LawRegressor().fit(X, y, sample_weight=weights)
    figure = pytest.importorskip("matplotlib.figure").Figure()
    plots.formula(regressor, X, y, figure, sample_weight=weights)
    assert "1 of 79 rows break it" in figure.axes[0].get_legend_handles_labels()[1]


@haste()
def test_kepler_and_vapour_pressure(shared, capsys):
    def formula(file, *flags):
        assert main(["discover", str(shared / "tables" / file), "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)["formula"]

    kepler = formula("exoplanets.csv", "--target", "period")["coefficients"]
    assert kepler == pytest.approx({"semimajoraxis^(3/2)/hoststar_mass^(1/2)": 365.25}, rel=0.002)
    vapour = formula("jena.csv", "--target", "VPmax (mbar)", "--columns", "T (degC)")
    assert np.count_nonzero([*vapour["standard_errors"].values()]) <= 4
    assert vapour["share"] > 0.999
    assert vapour["rms_error"] < 0.001 * 6.3  # The least pressure in the table.
