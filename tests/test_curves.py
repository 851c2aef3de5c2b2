"""Users' own formulas, standard forms, groups, and honesty about few rows."""

import ctypes
import json
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import sympy
from haste import haste
from scipy import stats
from scipy.optimize import curve_fit
from sklearn.base import clone

from vanishing import LawRegressor, export, load, plots, save
from vanishing._cli import main
from vanishing._fitting.formulas.forms import FAMILIES
from vanishing._model.expression import FUNCTIONS

MENTEN = "vmax*conc/(km + conc)"


def table(**columns):
    return pd.DataFrame(columns)


def fitted(x, y, formula=None, **arguments):
    return LawRegressor(formula).fit(table(x=x), y, **arguments)


def assert_near(law, **truth):
    assert len(law.coefficients) == len(truth)
    for name, value in truth.items():
        assert abs(law.coefficients[name] - value) < 4.5 * law.standard_errors[name] < abs(value)


@pytest.fixture
def assay(rng):
    conc, state = np.tile(np.geomspace(0.02, 2, 8), 4), np.repeat(["plain", "$treated"], 16)
    vmax = np.where(state == "plain", 160, 210)
    return table(conc=conc, state=state, rate=rng.normal(vmax * conc / (0.06 + conc), 4))


def test_a_given_formula_is_plain_least_squares_under_its_own_names(rng):
    x, error = np.linspace(0.5, 9, 14), rng.choice([0.001, 0.003], 14)
    y = rng.normal(2 * x / (3 + x), error)
    law = fitted(x, y, "y = top*x/(half + x)", sample_weight=error**-2).law_
    values, covariance = curve_fit(lambda x, a, k: a * x / (k + x), x, y, sigma=error)
    assert law.coefficients == pytest.approx({"top": values[0], "half": values[1]}, rel=1e-7)
    np.testing.assert_allclose(law.covariance, covariance, rtol=1e-4)
    assert str(law).startswith("y = top*x/(half + x)\n  top = 2.00")


def test_nist_certified_values(shared):
    for name, problem in json.loads((shared / "curves" / "nist.json").read_text()).items():
        X = pd.DataFrame(problem["rows"])
        y = X.pop("y")
        law = LawRegressor(problem["formula"], problem["start1"]).fit(X, y).law_
        assert law.coefficients == pytest.approx(problem["values"], rel=1e-4), name
        if name != "Lanczos1":
            assert law.standard_errors == pytest.approx(problem["standard_errors"], rel=1e-2), name


@haste()
def test_short_published_tables_get_their_known_forms(shared):
    planets = pd.read_csv(shared / "cases" / "kepler.csv")
    assert list(LawRegressor().fit(planets[["a"]], planets.P).law_.coefficients) == ["a^(3/2)"]
    problems = json.loads((shared / "curves" / "nist.json").read_text())
    for name, form in [("Rat42", "logistic"), ("Lanczos3", "three exponentials")]:
        assert f"({form})" in str(fitted(**problems[name]["rows"]).law_)


@pytest.mark.parametrize("unit", [1e-9, 1e7])
def test_no_start_is_needed_in_any_unit(unit, rng):
    u = np.linspace(0, 10, 80)
    y = 3 * np.exp(-u / 4) + 2 * np.exp(-(((u - 6.5) / 0.7) ** 2)) + rng.normal(0, 0.02, 80)
    law = fitted(unit * u, y / unit, "a*exp(-x/tau) + h*exp(-((x - c)/w)^2)").law_
    assert_near(law, a=3 / unit, tau=4 * unit, h=2 / unit, c=6.5 * unit, w=0.7 * unit)


def test_a_start_chooses_among_minima(rng):
    x = np.linspace(0, 10, 100)
    y = rng.normal(np.exp(-((x - 2) ** 2) * 4) + 3 * np.exp(-((x - 8) ** 2) * 4), 0.01)
    for start, centre in [(None, 8), ({"c": 2.1, "w": 0.5}, 2)]:
        law = LawRegressor("h*exp(-((x - c)/w)^2)", start).fit(table(x=x), y).law_
        assert law.coefficients["c"] == pytest.approx(centre, abs=0.05)


#: Each family, with values for its constants and the curve written out apart from the table.
CURVES = {
    "decay": (lambda x, amplitude=5, k=0.5: amplitude * np.exp(-k * x)),
    "rise": (lambda x, amplitude=5, k=0.5: amplitude - amplitude * np.exp(-k * x)),
    "growth": (lambda x, amplitude=5, k=0.3: amplitude * np.exp(k * x)),
    "absorption and elimination": (
        lambda x, amplitude=5, ke=0.2, ka=1.5: amplitude * (np.exp(-ke * x) - np.exp(-ka * x))
    ),
    "Michaelis-Menten": (lambda x, vmax=5, km=1.3: vmax / (1 + km / x)),
    "Hill": (lambda x, emax=5, n=2.6, ec50=3: emax / (1 + (ec50 / x) ** n)),
    "inhibition": (lambda x, top=5, ic50=3, n=2.6: top * ic50**n / (ic50**n + x**n)),
    "logistic": (
        lambda x, top=5, steepness=1.2, midpoint=4: (
            top * stats.logistic.cdf(x, midpoint, 1 / steepness)
        )
    ),
    "Gompertz": (
        lambda x, top=5, k=0.8, inflection=3: top * stats.gumbel_r.cdf(x, inflection, 1 / k)
    ),
    "power": (lambda x, a=5, p=0.62: a * x**p),
    "Arrhenius": (lambda x, A=5, Ea=30: A * np.exp(-Ea / 8.314462618 / x)),
    "Gaussian peak": (
        lambda x, height=5, centre=4, sigma=1.1: height * np.exp(-0.5 * ((x - centre) / sigma) ** 2)
    ),
    "Lorentzian peak": (
        lambda x, height=5, centre=4, gamma=1.1: height * gamma**2 / (gamma**2 + (x - centre) ** 2)
    ),
    "wave": (
        lambda x, amplitude=5, period=3.1, phase=-2: (
            amplitude * np.sin(2 * np.pi * x / period + phase)
        )
    ),
    "damped wave": (
        lambda x, amplitude=5, k=0.2, period=3.1, phase=1: (
            amplitude * np.exp(-k * x) * np.sin(2 * np.pi * x / period + phase)
        )
    ),
    "two joined lines": (
        lambda x, intercept=5, slope=-1, change=3, corner=4.4: (
            intercept + slope * x + change * (x - corner) * (x > corner)
        )
    ),
}


@pytest.mark.parametrize("name", [each.name for each in FAMILIES])
def test_each_standard_form_can_be_asked_for_by_name(name, rng):
    curve, x = CURVES[name], np.linspace(0.2, 10, 25)
    law = fitted(x, rng.normal(curve(x), 0.02), name.upper().replace(" ", "_")).law_
    assert_near(law, **dict(zip(curve.__code__.co_varnames[1:], curve.__defaults__, strict=True)))
    assert tuple(law.coefficients) == curve.__code__.co_varnames[1:]
    assert f"({name})" in str(law)


@pytest.mark.parametrize("name", ["absorption and elimination", "logistic", "two joined lines"])
@haste()
def test_the_search_finds_a_standard_form_in_few_rows(name, rng):
    x = np.linspace(0.2, 10, 12)
    X = table(idle=rng.random(12), x=x)
    assert f"({name})" in str(LawRegressor().fit(X, rng.normal(CURVES[name](x), 0.04)).law_)


@pytest.mark.parametrize(
    ("curve", "by_term", "by_name"),
    [
        ("21.5 + 63*exp(-0.8*x)", {"1": 21.5, "exp(...)": 63, "x in exp": -0.8}, {"k": 0.8}),
        ("7.3*exp(-x/2)", {"exp(...)": 7.3, "x in exp": -0.5}, {}),
        ("8.2*x/(x + 1.7)", {"x/(...)": 8.2, "1 in (...)": 1.7}, {"km": 1.7}),
        ("3.3*x**0.62", {"x^p": 3.3, "power of x": 0.62}, {"p": 0.62}),
    ],
)
@haste()
def test_standard_forms_keep_the_keys_of_terms(curve, by_term, by_name, rng, tmp_path, capsys):
    x = rng.uniform(0.1, 8, 100)
    y = rng.normal(sympy.lambdify("x", sympy.sympify(curve))(x), 0.02)
    save(fitted(x, y), tmp_path / "m")
    law = pickle.loads(pickle.dumps(load(tmp_path / "m").law_))
    assert list(law.coefficients) == list(law.standard_errors) == list(by_term)
    assert_near(law, **by_term)
    for name, value in by_name.items():
        assert name in law.standard_errors
        assert law.coefficients.get(name) == pytest.approx(value, rel=0.02)
    main(["inspect", str(tmp_path / "m"), "--json"])
    found = json.loads(capsys.readouterr().out)["formula"]["coefficients"]
    assert all(found[key] == law.coefficients[key] for key in by_term | by_name)


@haste()
def test_two_rates_on_a_baseline(rng):
    t = np.linspace(0, 1500, 200)
    law = fitted(t, rng.normal(310 + 22 * np.exp(-t / 35) + 48 * np.exp(-t / 420), 0.3)).law_
    assert_near(law, amplitude1=48, k1=1 / 420, amplitude2=22, k2=1 / 35, baseline=310)


def test_a_constant_never_takes_the_name_of_a_column(rng):
    k = np.linspace(0, 9, 20)
    law = LawRegressor("decay").fit(table(k=k), rng.normal(5 * np.exp(-k / 2), 0.02)).law_
    assert_near(law, amplitude=5, k_=0.5)


def test_a_unix_time_is_measured_from_its_own_origin(rng, tmp_path):
    t = 1.7e9 + 60.0 * np.arange(40)
    regressor = fitted(t, rng.normal(21.5 + 63 * np.exp(-(t - 1.7e9) / 700), 0.2))
    assert_near(regressor.law_, amplitude=63, k=1 / 700, baseline=21.5)
    values = sympy.lambdify("x", regressor.formula_)(t)
    np.testing.assert_allclose(values, regressor.predict(table(x=t)), rtol=1e-12)
    export(regressor, tmp_path / "f.c")
    assert "DBL_MANT_DIG < 53" in (tmp_path / "f.c").read_text()


def test_a_year_in_a_wave_beside_another_column(rng):
    X = table(year=rng.uniform(2000, 2010, 100), size=rng.uniform(1, 3, 100))
    y = X["size"] * np.sin(1.9 * (X.year - 2000) + 0.4) + rng.normal(0, 0.01, 100)
    regressor = LawRegressor().fit(X, y.rename("y"))
    assert "(year - 2000)" in str(regressor.law_)
    assert regressor.predict(table(year=[2014], size=[1])) == pytest.approx(np.sin(27), abs=0.02)


@pytest.mark.parametrize(
    ("low", "high", "truth"), [(-5, -1, "2*sqrt(-x)"), (-5, -1, "-2*x^3"), (-3, 3, "abs(x)")]
)
def test_negative_columns(low, high, truth, rng):
    x = rng.uniform(low, high, 80)
    y = sympy.lambdify("x", sympy.sympify(truth))(x) + rng.normal(0, 0.003, 80)
    assert str(fitted(x, y).law_) == f"y = {truth}"


@haste()
def test_one_negative_row_among_many_rules_out_a_real_power(rng):
    x = np.append(rng.uniform(1, 30, 3000), -0.5)
    regressor = fitted(x, rng.normal(3 * np.abs(x) ** 0.37, 0.3))
    assert np.isfinite(regressor.predict(table(x=x))).all()


def test_counts_are_weighted_as_counts(rng):
    t = np.arange(120.0)
    y = rng.poisson(200 * np.exp(-t / 14))
    for formula in (None, "amplitude*exp(-k*x)"):
        regressor = fitted(t, y, formula)
        assert_near(regressor.law_, amplitude=200, k=1 / 14)
        values, std = regressor.predict(table(x=[5, 30]), return_std=True)
        np.testing.assert_allclose(std, np.sqrt(values), rtol=0.3)
    assert "weighted" in str(regressor.law_)


def test_a_zero_at_the_origin_is_no_reason_to_reweight(rng):
    x = np.arange(11.0)
    y = rng.normal(5 * (1 - np.exp(-x / 3)), 0.1) * (x > 0)
    assert "weighted" not in str(fitted(x, y, "a*(1 - exp(-k*x))").law_)


def test_rounded_replicates_have_the_errors_of_least_squares(rng):
    x = np.repeat(np.arange(1.0, 9), 100)
    y = np.round(rng.normal(3.3 + 2.7 * x, 2))
    _, covariance = np.polyfit(x, y, 1, cov=True)
    for formula in (None, "a + b*x"):
        np.testing.assert_allclose(fitted(x, y, formula).law_.covariance, covariance[::-1, ::-1])


def test_rounding_one_constant_does_not_bias_another(rng):
    x = rng.uniform(0.5, 3, 150)
    assert_near(
        fitted(x, rng.normal(273.15 + 2.006 * np.sqrt(x), 0.01)).law_,
        **{"1": 273.15, "x^(1/2)": 2.006},
    )


def test_a_gross_outlier_is_set_aside_and_that_is_said(rng):
    x = np.linspace(1, 9, 20)
    y = rng.normal(1.3 + 2.4 * x, 0.05)
    y[[4, 11]] = -9999, y[11] + 3
    law = fitted(x, y, "a + b*x").law_
    assert "2 of 20 rows are outliers" in str(law)
    slope, intercept = np.polyfit(np.delete(x, [4, 11]), np.delete(y, [4, 11]), 1)
    assert (law.share, *law.coefficients.values()) == pytest.approx((0.9, intercept, slope))


def test_a_formula_that_misses_a_bend_or_a_peak_keeps_all_rows_and_is_approximate(rng):
    for x, shape in [
        (np.arange(9.0), np.square),
        (np.arange(80.0), lambda x: 90 * (abs(x - 40) < 4)),
    ]:
        law = fitted(x, rng.normal(x + shape(x), 0.1), "a + b*x").law_
        assert (law.verdict, law.share) == ("approximate", 1)


@pytest.mark.parametrize("formula", ["a*b*x + c", "a*x/(b + x) + 1"])
def test_constants_that_cannot_be_told_apart_are_named(formula, rng):
    x = np.linspace(1, 2, 20)
    with pytest.warns(UserWarning, match="cannot tell a and b apart"):
        regressor = fitted(x, rng.normal(1 + 2 * x, 0.01), formula)
    assert regressor.predict(table(x=[1.5]), return_std=True)[1] < 0.02


def test_the_band_of_a_line_through_six_rows_is_students(rng):
    x, new = np.arange(6.0), np.array([2.5, 9])
    y = rng.normal(1 + 2 * x, 0.1)
    line = stats.linregress(x, y)
    interval = stats.t.ppf(0.975, 4) * line.stderr * np.sqrt(17.5 * 7 / 6 + (new - 2.5) ** 2)
    _, std = fitted(x, y, "a + b*x").predict(table(x=new), return_std=True)
    np.testing.assert_allclose(1.96 * std, interval, rtol=1e-4)


def test_other_forms_that_fit_as_well_widen_the_bands(rng):
    x, beyond = np.linspace(0, 1, 9), table(x=[1.5])
    regressor = fitted(x, y := rng.normal(7.3 * np.log(1 + 4.4 * x), 0.15))
    assert "Other forms fit as well" in str(regressor.law_)
    values, std = regressor.predict(beyond, return_std=True)
    assert abs(values - 7.3 * np.log(7.6)) < 1.96 * std
    alone = fitted(x, y, regressor.formula_).predict(beyond, return_std=True)
    assert std > 1.3 * alone[1]


@pytest.mark.parametrize(
    ("y", "formula"), [([1.1, 2.3, 2.9, 4.2], "a + b*x"), ([3.1, 1.2, 4.4, 1.5, 5.9, 2.6], None)]
)
def test_too_few_rows_give_an_approximate_formula_and_the_reason(y, formula):
    law = fitted(np.arange(len(y)), y, formula).law_
    assert law.verdict == "approximate"
    assert "rows are too few" in str(law)


def test_a_candidate_can_be_refitted_and_saved(rng, tmp_path):
    X = table(**{"a b": rng.uniform(1, 5, 80), "c1": rng.uniform(1, 5, 80)})
    y = rng.normal(1.7 + 2.6 * X["a b"] / X.c1**2, 0.02)
    found = LawRegressor().fit(X, y)
    for candidate in found.candidates_:
        regressor = clone(LawRegressor(candidate.formula)).fit(X, y)
        assert regressor.formula_.free_symbols == candidate.formula.free_symbols
    doubled = LawRegressor(next(c for c in found.candidates_ if c.formula == found.formula_))
    save(doubled.fit(X, 2 * y), tmp_path / "m")
    np.testing.assert_allclose(load(tmp_path / "m").fit(X, y).predict(X), found.predict(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"formula": "a*time"}, "none of the columns"),
        ({"formula": "michaelis-mentin"}, "Michaelis-Menten"),
        ({"formula": "a*x + y"}, "cannot use it"),
        ({"formula": "a + b*x + c*x^2 + d*x^3"}, "more than the 4 complete rows"),
        ({"formula": "a*log(x - 2)"}, "a value at all rows"),
        ({"formula": "a*x", "start": {"b": 1}}, r"constants are \['a'\]"),
        ({"formula": "a*x", "start": [1]}, "dictionary"),
        ({"start": {"a": 1}}, "Give one"),
        ({"formula": len}, "a text or a candidate"),
    ],
)
def test_a_formula_that_cannot_be_fitted(settings, message):
    with pytest.raises(ValueError, match=message):
        LawRegressor(**settings).fit(table(x=[1, 2, 3, 5]), [2, 3, 5, 8])


def test_each_group_gets_the_constants_of_its_own_rows(assay, tmp_path):
    X = assay[["conc"]]
    save(LawRegressor().fit(X, assay.rate, groups=assay.state), tmp_path / "m")
    regressor = load(tmp_path / "m")
    assert regressor.formula_ == sympy.sympify(MENTEN)
    values, std = regressor.predict(X, return_std=True, groups=assay.state)
    for state, rows in assay.groupby("state"):
        alone = LawRegressor(MENTEN).fit(rows[["conc"]], rows.rate)
        assert regressor.laws_[state].coefficients == pytest.approx(alone.law_.coefficients)
        np.testing.assert_allclose(values[rows.index], alone.predict(rows[["conc"]]), 1e-6)
    assert (std > 2).all()
    with pytest.warns(UserWarning, match="group that the fit did not have"):
        assert np.isnan(regressor.predict(X[:1], groups=["other"]))
    with pytest.raises(ValueError, match="Give groups"):
        regressor.predict(X)
    figure = pytest.importorskip("matplotlib.figure").Figure()
    plots.formula(regressor, X, assay.rate, figure, groups=assay.state).savefig(tmp_path / "m.png")
    assert figure.axes[0].get_legend_handles_labels()[1] == [r"\$treated", "plain"]


def test_a_column_or_the_target_may_be_constant_within_a_group(rng):
    X = table(t=np.tile(np.arange(8.0), 3), dose=np.repeat([1, 2, 4], 8))
    y = np.where(X.dose == 1, 0, rng.normal(3 * X.dose * X.t, 0.1))
    laws = LawRegressor("a*dose*t").fit(X, y, groups=X.dose).laws_
    assert [law.coefficients["a"] for law in laws.values()] == pytest.approx([0, 3, 3], abs=0.02)


def test_exports_compute_every_function_for_each_group(rng, tmp_path):
    calls = [f"{f}(x/2{', 0.3' * (len(each.slopes) - 1)})" for f, each in FUNCTIONS.items()]
    text = f"b - (x - 2^-x)*a*-({' + '.join(calls)})/(pi*x)^(1/3)"
    x, groups = rng.uniform(0.1, 1, 30), np.arange(30) % 2
    regressor = fitted(x, rng.normal(x * groups), text, groups=groups)
    expected = regressor.predict(table(x=x), groups=groups)
    for target in ("sympy", "onnx", "c", "latex"):
        export(regressor, tmp_path / f"f.{target}", target)

    exec((tmp_path / "f.sympy").read_text(), module := {})
    for formula in (module["formula"], regressor.formula_):
        value = formula.subs(module["coefficients"]["1"] | {"x": x[1]})
        assert float(value) == pytest.approx(expected[1], rel=1e-10)
    assert r"\arccos\left(\frac{x}{2}\right)" in (tmp_path / "f.latex").read_text()
    session = pytest.importorskip("onnxruntime").InferenceSession(str(tmp_path / "f.onnx"))
    np.testing.assert_allclose(session.run(None, {"X": np.c_[x, groups]})[0], expected, 1e-10)
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    flags = "-std=c99 -Wall -Wextra -Werror -pedantic -shared -fPIC f.c -o f.so -lm"
    subprocess.run(["cc", *flags.split()], cwd=tmp_path, check=True)
    value = ctypes.CDLL(str(tmp_path / "f.so")).vanishing_value
    value.restype = ctypes.c_double
    found = [value(x[k:].ctypes, k % 2) for k in range(30)]
    np.testing.assert_allclose(found, expected, rtol=1e-10)


@pytest.fixture
def run(assay, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assay.assign(sd=1 + assay.conc).rename(columns={"conc": "id"}).to_csv("a.csv", index=False)
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_formula_errors_and_groups_on_the_command_line(run, assay):
    flags = "--formula v*id/(k+id) --start k=0.1 --errors sd --group state -o m --plot m.png"
    status, out, err = run(f"discover a.csv --target rate {flags} --json")
    assert "times as much as their error bars" in err
    assert status == 0
    facts, rows = json.loads(out), assay[assay.state == "plain"]
    values, _ = curve_fit(
        lambda x, v, k: v * x / (k + x), rows.conc, rows.rate, sigma=1 + rows.conc
    )
    assert [*facts["groups"]["plain"]["coefficients"].values()] == pytest.approx(values, rel=1e-5)
    assert facts["found"]["formula"]["name"] == "Michaelis-Menten"
    assert f"  plain      {values[0]:.1f} ± " in run("inspect m")[1]
    first = float(run("predict m a.csv")[1].splitlines()[1].partition(",")[0])
    assert first == pytest.approx(values[0] * 0.02 / (values[1] + 0.02), rel=1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--formula a*id", "need --target"),
        ("--target rate --start a=1", "constants of a --formula"),
        ("--target rate --formula a*id --start a", "a name and a number"),
        ("--target rate --formula a*(id", "at character 3, where it has '(id'"),
        ("--target rate --errors rate", "different columns"),
        ("--target rate --errors state", "a column of numbers"),
    ],
)
def test_flags_that_cannot_be_used(run, flags, message):
    status, out, err = run(f"discover a.csv {flags}")
    assert (status, out) == (1, "")
    assert message in err


@pytest.mark.parametrize("function", ["sin", "cos", "tanh", "abs"])
def test_a_function_of_a_negative_sum_reaches_sympy(function, rng):
    x = np.linspace(0, 2, 20)
    exact = sympy.lambdify("x", sympy.sympify(f"2*{function}(-x - 0.3)"))(x)
    regressor = fitted(x, rng.normal(exact, 0.01), f"a*{function}(-x - 0.3)")
    np.testing.assert_allclose(sympy.lambdify("x", regressor.formula_)(x), exact, atol=0.02)


@pytest.mark.parametrize(("rate", "form"), [(0.7, "(growth)"), (-0.7, "(decay)")])
def test_an_exponential_may_go_either_way(rate, form, rng):
    x = np.linspace(0, 4, 20)
    assert form in str(fitted(x, rng.normal(3 * np.exp(rate * x), 0.02), "exponential").law_)


@pytest.mark.parametrize(("text", "verdict"), [("4.9*t^2", "within_noise"), ("5*t", "approximate")])
@haste()
def test_a_formula_without_constants_is_put_to_the_test(text, verdict, rng, tmp_path, capsys):
    t = np.linspace(0.2, 3, 40)
    table(t=t, s=rng.normal(4.9 * t**2, 0.1)).to_csv(file := tmp_path / "fall.csv", index=False)
    flags = ["--target", "s", "--formula", text, "--json", "-o", str(tmp_path / "model")]
    assert main(["discover", str(file), *flags, "--plot", str(tmp_path / "fall.png")]) == 0
    assert json.loads(capsys.readouterr().out)["formula"]["verdict"] == verdict
    model = load(tmp_path / "model")
    assert model.law_.coefficients == {}
    assert np.isfinite(model.predict(table(t=t), return_std=True)).all()
    for kind in ("c", "onnx", "latex", "sympy"):
        export(model, tmp_path / "exported", kind)
