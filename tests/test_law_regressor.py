"""`LawRegressor` on planted formulas, judged by SymPy, SciPy and certified values."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from haste import haste
from scipy import stats
from scipy.optimize import curve_fit
from scipy.signal import lfilter

from vanishing import LawRegressor


def planted(formula, ranges, noise=0.0, n_rows=240, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: rng.uniform(*each, n_rows) for name, each in ranges.items()})
    y = evaluated(sympy.sympify(formula, {name: sympy.Symbol(name) for name in X}), X)
    return X, y + noise * np.sqrt(np.mean(y**2)) * rng.normal(size=n_rows)


def evaluated(expression, X):
    symbols = [sympy.Symbol(name) for name in X]
    return sympy.lambdify(symbols, expression, dummify=True)(*X.to_numpy().T) + np.zeros(len(X))


@pytest.mark.parametrize(
    ("formula", "ranges"),
    [
        ("a*b**2/2", {"a": (-3, 3), "b": (-2, 5), "idle": (0, 1)}),
        ("(a - b)/(a + b)", {"a": (1, 5), "b": (1, 5)}),
        ("sqrt(a**2 + b**2)", {"a": (-5, 5), "b": (-5, 5)}),
        ("a*tanh(b/c)", {"a": (1, 5), "b": (1, 5), "c": (1, 5)}),
        ("a*cos(b - c)", {"a": (1, 5), "b": (0, 3), "c": (0, 3)}),
        ("a*log(b/c)", {"a": (1, 5), "b": (1, 9), "c": (1, 9)}),
    ],
)
def test_clean_rows_give_the_formula_itself(formula, ranges):
    regressor = LawRegressor().fit(*planted(formula, ranges))
    assert regressor.law_.verdict == "exact"
    far = pd.DataFrame({name: np.linspace(0.5, 20, 7) ** (k + 1) for k, name in enumerate(ranges)})
    truth = evaluated(sympy.sympify(formula), far)
    np.testing.assert_allclose(regressor.predict(far), truth, rtol=1e-9)
    assert not regressor.formula_.atoms(sympy.Float)


@pytest.mark.parametrize(
    ("formula", "ranges", "constants"),
    [
        ("8.2*s/(s + 1.7)", {"s": (0, 15)}, [8.2, 1.7]),
        ("21.5 + 63*exp(-0.08*t)", {"t": (0, 60)}, [21.5, 63, -0.08]),
        ("3.3e-20*x**0.62/z", {"x": (1e8, 1e10), "z": (1, 4)}, [3.3e-20, 0.62]),
    ],
)
def test_noisy_rows_give_the_constants_within_their_errors(formula, ranges, constants):
    law = LawRegressor().fit(*planted(formula, ranges, 0.01)).law_
    assert law.verdict == "within_noise"
    misses = np.subtract([*law.coefficients.values()], constants)
    errors = np.array([*law.standard_errors.values()])
    assert (np.abs(misses) < 4 * errors).all()
    assert (errors < 0.05 * np.abs(constants)).all()


def test_a_root_of_an_implicit_polynomial():
    X, y = planted("(sqrt(k**2 + 4*k*c) - k)/2", {"k": (0.1, 3), "c": (0.1, 3)})
    regressor = LawRegressor().fit(X, y)
    far = pd.DataFrame({"k": [0.01, 50], "c": [30, 2]})
    root = regressor.predict(far)
    np.testing.assert_allclose(root**2, far.k * (far.c - root), rtol=1e-7)


@pytest.fixture(scope="module")
def decay():
    X, y = planted("4.3*exp(-0.7*t)", {"t": (0, 5)}, 0.02, n_rows=120)
    return X, y, LawRegressor().fit(X, pd.Series(y, name="count"))


def test_errors_and_bands_agree_with_scipy(decay):
    X, y, regressor = decay
    values, covariance = curve_fit(lambda t, a, k: a * np.exp(-k * t), X.t, y, [4, 1])
    law = regressor.law_
    assert law.columns == ["t", "count"]
    assert list(law.coefficients) == list(law.standard_errors) == ["exp(...)", "t in exp"]
    np.testing.assert_allclose([*law.coefficients.values()], values * [1, -1], rtol=1e-6)
    np.testing.assert_allclose([law.coefficients[k] for k in ("amplitude", "k")], values, rtol=1e-6)
    np.testing.assert_allclose(law.covariance, covariance * [[1, -1], [-1, 1]], rtol=1e-3)

    t = np.array([-2.0, 1, 9])
    slopes = np.exp(-values[1] * t) * np.array([t**0, -values[0] * t])
    noise = np.sum((y - regressor.predict(X)) ** 2) / (len(y) - 2)
    _, std = regressor.predict(pd.DataFrame({"t": t}), return_std=True)
    interval = stats.t.ppf(0.975, 118) * np.sqrt(noise + np.diag(slopes.T @ covariance @ slopes))
    np.testing.assert_allclose(1.96 * std, interval, rtol=3e-3)


def test_the_formula_is_what_predict_computes(decay):
    X, _, regressor = decay
    np.testing.assert_allclose(evaluated(regressor.formula_, X), regressor.predict(X), rtol=1e-13)
    assert regressor.law_.solve("count") == [regressor.formula_]
    assert pickle.loads(pickle.dumps(regressor.law_)).coefficients == regressor.law_.coefficients


def test_candidates_grow_longer_and_nearer(decay):
    _, y, regressor = decay
    lengths, errors = np.transpose([(c.length, c.held_out_error) for c in regressor.candidates_])
    assert (np.diff(lengths) > 0).all()
    assert (np.diff(errors) < 0).all()
    assert regressor.formula_ in [each.formula for each in regressor.candidates_]
    left_out = (y - y.mean()) * len(y) / (len(y) - 1)
    assert errors[0] == pytest.approx(np.sqrt(np.mean(left_out**2)), rel=0.25)


def test_known_error_bars_give_weighted_least_squares(rng):
    x, sigma = rng.uniform(1, 9, 80), rng.choice([0.02, 0.5], 80)
    y = 1.37 + 2.61 * x + rng.normal(0, sigma)
    law = LawRegressor().fit(x[:, None], y, sample_weight=sigma**-2).law_
    values, covariance = np.polyfit(x, y, 1, w=1 / sigma, cov=True)
    assert law.coefficients == pytest.approx({"1": values[1], "x1": values[0]}, rel=1e-6)
    np.testing.assert_allclose(law.covariance, covariance[::-1, ::-1], rtol=1e-3)


def test_proportional_noise_over_decades_with_wild_rows_and_gaps(rng):
    X = 10 ** rng.uniform(-4, 4, (300, 3))
    y = 7.7 * X[:, 0] ** 1.5 / X[:, 2] * rng.normal(1, 0.03, 300)
    y[:9] *= 40
    X[rng.random(300) < 0.6, 1] = X[-5:, 0] = np.nan
    regressor = LawRegressor().fit(X, y)
    assert regressor.law_.coefficients == pytest.approx({"x1^(3/2)/x3": 7.7}, rel=0.01)
    assert regressor.law_.share == pytest.approx(1 - 9 / 295)
    values, std = regressor.predict(X, return_std=True)
    assert np.isnan(values).tolist() == [False] * 295 + [True] * 5
    np.testing.assert_allclose(std[:-5] / values[:-5], 0.03, rtol=0.25)


def test_a_few_columns_are_found_among_many(rng):
    X = rng.uniform(1, 5, (240, 40))
    regressor = LawRegressor().fit(X, X[:, 7] / X[:, 31] ** 2)
    assert str(regressor.formula_) == "x8/x32**2"


@haste()
def test_errors_widen_where_residuals_run_on(rng):
    x, noise = np.linspace(1, 9, 200), lfilter([1], [1, -0.8], rng.normal(0, 0.05, 200))
    law = LawRegressor().fit(x[:, None], 2.61 * x + noise).law_
    independent = noise.std() / np.linalg.norm(x)
    assert 2 < law.standard_errors["x1"] / independent < 5  # It is 3 in the limit.


def test_what_no_formula_reaches_is_marked_approximate():
    x = np.linspace(0.01, 3, 100)  # A long series of waves can follow these steps.
    regressor = LawRegressor().fit(x[:, None], x + np.floor(2 * x) / 5)
    assert regressor.law_.verdict == "approximate"
    assert str(regressor.law_).endswith("(approximate)")
    assert len(regressor.law_.coefficients) <= 6


@pytest.mark.parametrize(
    "formula",
    ["x + 4.5 - Abs(x - 4.5)", "12.3*x - 45 + 10*Abs(x - 4.5)", "(x - 4.5 + Abs(x - 4.5))/2"],
)
def test_rows_beyond_a_kink_are_not_passed_off_as_outliers(formula):
    law = LawRegressor().fit(*planted(formula, {"x": (1, 5)})).law_
    assert law.verdict == "approximate"


@pytest.mark.parametrize(
    "formula",
    ["1 + 50*exp(-(x - 5)**2/0.08)", "1 + 15*(x - 9 + Abs(x - 9))", "x + 500*Heaviside(x - 9)"],
)
def test_a_peak_or_a_jump_is_not_passed_off_as_far_outliers(formula, rng):
    x = np.linspace(0, 10, 100)
    y = evaluated(sympy.sympify(formula), pd.DataFrame({"x": x})) + rng.normal(0, 0.05, 100)
    law = LawRegressor().fit(x[:, None], y).law_
    assert law.verdict == "approximate" or law.share == 1


def test_scattered_fill_values_in_the_target_leave_a_constant_within_noise(rng):
    y = rng.normal(7.3, 1, 200)
    y[:20] = -9999
    law = LawRegressor().fit(rng.uniform(1, 5, (200, 3)), y).law_
    assert (law.verdict, law.share) == ("within_noise", pytest.approx(0.9))


def test_rare_events_do_not_make_zero_an_exact_law(rng):
    law = LawRegressor().fit(rng.uniform(1, 5, (150, 1)), rng.random(150) < 0.1).law_
    assert law.verdict == "approximate"


def test_scattered_outliers_leave_the_verdict_alone(rng):
    X, y = planted("2.3*x", {"x": (1, 5)}, 0.01)
    y[:36] += rng.uniform(2, 9, 36)
    law = LawRegressor().fit(X, y).law_
    assert (law.verdict, law.share) == ("within_noise", pytest.approx(0.85))


@haste()
def test_share_and_rms_count_every_copy_of_a_row(rng):
    x = np.repeat(np.arange(1.0, 11), 100)
    y = 2.5 * x
    y[[5, 205]] = 9, 1
    assert LawRegressor().fit(x[:, None], y).law_.share == pytest.approx(0.998)

    regressor = LawRegressor().fit(x[:, None], y := np.round(2.3 * x + rng.normal(0, 0.5, 1000)))
    rms = np.sqrt(np.mean((y - regressor.predict(x[:, None])) ** 2))
    assert (regressor.law_.share, regressor.law_.rms_distance) == pytest.approx((1, rms))


@haste()
def test_repeating_a_table_keeps_its_outliers(rng):
    X = rng.uniform(1, 5, (60, 1))
    y = 2.37 * X[:, 0] + rng.normal(0, 0.05, 60)
    y[:6] += [0.6, -0.6] * 3
    once, often = (LawRegressor().fit(np.tile(X, (n, 1)), np.tile(y, n)).law_ for n in (1, 30))
    assert once.share == often.share == pytest.approx(0.9)
    assert often.rms_distance == pytest.approx(once.rms_distance)


def test_far_readings_show_the_saturation_that_the_others_cannot(rng):
    x = np.append(np.linspace(0.1, 1, 20), [30, 40, 50])
    regressor = LawRegressor().fit(x[:, None], 8.2 * x / (x + 17) + rng.normal(0, 0.02, 23))
    assert regressor.law_.share == 1
    assert regressor.predict([[45]]) == pytest.approx(8.2 * 45 / 62, abs=0.06)


@haste()
def test_a_far_reading_on_the_line_sharpens_its_slope(rng):
    x = np.append(np.linspace(1, 10, 20), 2000)
    y = 1.3 + 2.37 * x + rng.normal(0, 0.05, 21)
    law = LawRegressor().fit(x[:, None], y).law_
    _, covariance = np.polyfit(x, y, 1, cov=True)
    assert law.standard_errors["x1"] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.01)


@pytest.mark.parametrize("fault", [(200, 6), (9999, 0), (-9999, -9999), (1e300, 1e300)])
@haste()
def test_a_fill_value_gets_a_warning_and_no_term_of_its_own(fault, rng):
    x = rng.uniform(1, 5, 60)
    y = 1.3 + 2.37 * x + rng.normal(0, 0.05, 60)
    x[0], y[0] = fault
    with pytest.warns(UserWarning, match="far from all the others"):
        law = LawRegressor().fit(x[:, None], y).law_
    assert law.coefficients == pytest.approx({"1": 1.3, "x1": 2.37}, abs=0.06)


def test_replicates_at_as_many_settings_as_constants_do_not_test_a_form(rng):
    x, y = np.repeat([[1, 2, 4], [3, 7.5, 4]], 20, axis=1)
    with pytest.warns(UserWarning, match="only 3 distinct settings"):
        LawRegressor().fit(x[:, None], y + rng.normal(0, 0.1, 60))


def test_noise_alone_gives_a_constant(rng):
    regressor = LawRegressor().fit(rng.uniform(1, 5, (200, 3)), y := rng.normal(7.3, 1, 200))
    assert regressor.law_.coefficients == pytest.approx({"1": y.mean()})
    assert regressor.law_.standard_errors["1"] == pytest.approx(y.std(ddof=1) / 200**0.5)


def test_a_constant_target_and_constant_inputs():
    assert LawRegressor().fit([[1], [2], [3]], [0, 0, 0]).predict([[9]]) == 0
    assert LawRegressor().fit([[1]] * 4, [1, 2, 3, 4.5]).predict([[9]]) == pytest.approx(2.625)


def test_rounded_readings_are_exact():
    X, y = planted("1.234*a*b", {"a": (1, 5), "b": (1, 5)})
    assert LawRegressor().fit(X, y.round(3)).law_.verdict == "exact"


def test_outside_the_domain_is_nan_with_a_warning():
    regressor = LawRegressor().fit(*planted("sqrt(a)/b", {"a": (1, 5), "b": (1, 5)}))
    rows = pd.DataFrame({"a": [-1, 4, 4, 0], "b": [1, 0, -2, 1]})
    with pytest.warns(UserWarning, match="outside the formula's domain"):
        values, std = regressor.predict(rows, return_std=True)
    np.testing.assert_array_equal(values, [np.nan, np.nan, -1, 0])
    assert np.isnan(std).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([1, np.nan, 3], None, "Drop the rows"),
        (["a", "b", "c"], None, "VCAClassifier"),
        ([1, 2, 3], [1, 2], "one for each"),
        ([1, 2, 3], [1, -2, 1], "must not be negative"),
        ([1, 2, 3], [0, 1, 0], "1 sample"),
    ],
)
def test_bad_input_names_the_remedy(y, weights, message):
    with pytest.raises(ValueError, match=message):
        LawRegressor().fit([[1], [2], [4]], y, sample_weight=weights)


def test_nist_pontius(shared):
    table = pd.read_csv(shared / "tables" / "pontius.csv")
    law = LawRegressor().fit(table[["load"]], table.deflection).law_
    certified = {"1": 6.7357e-4, "load": 7.32059e-7, "load^2": -3.1608e-15}
    errors = {"1": 1.0794e-4, "load": 1.5782e-10, "load^2": 4.8665e-17}
    assert law.coefficients == pytest.approx(certified, rel=1e-4, abs=0)
    assert law.standard_errors == pytest.approx(errors, rel=1e-4, abs=0)


def test_air_density_gains_no_idle_terms(shared):
    table = pd.read_csv(shared / "tables" / "jena.csv", encoding="cp1252")
    X = table[["p (mbar)", "T (degC)", "VPact (mbar)", "wv (m/s)"]].set_axis([*"pTew"], axis=1)
    law = LawRegressor().fit(X, table["rho (g/m**3)"]).law_
    assert sorted(law.coefficients.values()) == pytest.approx([-0.378, 273.15, 348.4], rel=1e-3)
