"""Identities are certified by their digits, and printed once each, as people write them."""

import json
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy
from firmware import Compiled, session
from hypothesis import given, settings
from hypothesis import strategies as st

from vanishing import VCA, export, load, save
from vanishing._cli import main
from vanishing._equations.equation import Equation
from vanishing._equations.text import stated, summary

seeds = pytest.mark.parametrize("rng", range(10), indirect=True)
N = 400


def printed(table, **options):
    return summary(VCA(**options).fit(table)._model, list(table))


def money(rng, n=N, typical=20):
    return (typical * rng.lognormal(0, 0.8, n)).round(2)


@seeds
def test_an_invoice(rng):
    table = pd.DataFrame({"net": money(rng), "idle": rng.normal(size=N)})
    table["tax"] = (0.19 * table.net).round(2)
    table["total"] = table.net + table.tax
    assert printed(table) == ["tax = 0.19*net", "total = net + tax"]


@seeds
@pytest.mark.parametrize("digits", [1, 15])
def test_a_quotient_is_solved_for_the_computed_column(rng, digits):
    height, weight = rng.normal(170, 9, N).round(), rng.normal(75, 12, N).round(1)
    table = pd.DataFrame({"bmi": (1e4 * weight / height**2).round(digits)})
    assert printed(table.assign(height=height, weight=weight)) == ["bmi = 10000*weight/height^2"]


@seeds
def test_a_ratio_of_a_sum_has_no_other_identity(rng):
    x = rng.uniform(4, 9, N)
    y, depth = x * rng.normal(1, 0.008, N), rng.normal(61.7, 1.4, N)
    z, carat = depth * (x + y) / 200, 0.0038 * x**3 * rng.normal(1, 0.02, N)
    table = pd.DataFrame({"carat": carat, "depth": depth.round(1), "x": x, "y": y, "z": z}).round(2)
    exact = [law for law in VCA().fit(table).laws_ if law.verdict == "exact"]
    assert [str(law.expression) for law in exact] == ["depth*x + depth*y - 200*z"]


@seeds
def test_a_rare_fee_stays_and_no_good_row_is_flagged(rng):
    principal, interest = money(rng, 2000, 3000), 300 * rng.lognormal(0, 1, 2000)
    interest = np.where(rng.random(2000) < 0.04, interest, interest.round(2))
    fee = np.where(rng.random(2000) < 0.005, money(rng, 2000), 0)
    table = pd.DataFrame({"principal": principal, "interest": interest.round(2), "fee": fee})
    table["total"] = principal + interest + fee
    vca = VCA(robust=True).fit(table)
    assert summary(vca._model, list(table)) == ["total = principal + interest + fee"]
    assert not vca.is_outlier(table).any()
    assert vca.is_outlier(table.assign(total=table.total + 0.05)).all()


@seeds
def test_two_rules_of_a_small_survey_and_their_violators(rng):
    turnover, other, costs = rng.lognormal([7, 3, 6.5], 1.2, (60, 3)).round().T
    table = pd.DataFrame({"turnover": turnover, "other": other, "revenue": turnover + other})
    table = table.assign(costs=costs, profit=table.revenue - costs)
    table.loc[:3, "turnover"] += [900, -66, 1831, 22]
    table.loc[4:13, "profit"] += [1, -1, 2, 1, -88, 2400, -199, 1198, -37830, 1842]
    table.loc[20:45, "other"] = np.nan
    vca = VCA(robust=True).fit(table)
    assert sorted(summary(vca._model, list(table))) == [
        "revenue = costs + profit",
        "revenue = turnover + other",
    ]
    assert np.flatnonzero(vca.is_outlier(table)).tolist() == [*range(14)]


@seeds
@pytest.mark.parametrize("share", [0.05, 0.15, 0.3, 1])
def test_a_discount_on_any_share_of_the_rows(rng, share):
    discount = np.where(rng.random(N) < share, rng.choice([0.05, 0.1, 0.2, 0.25], N), 0)
    table = pd.DataFrame({"qty": rng.integers(1, 12, N), "price": money(rng), "off": discount})
    table["total"] = (table.qty * table.price * (1 - discount)).round(2)
    vca = VCA().fit(table)
    assert summary(vca._model, list(table)) == ["total = qty*price*(1 - off)"]
    assert vca.laws_[0].share == 1


@seeds
@pytest.mark.parametrize("n_levels", [2, 3, 7])
def test_indicators_sum_to_one(rng, n_levels):
    table = pd.get_dummies(rng.integers(n_levels, size=150), prefix="is", dtype=int)
    assert printed(table.assign(flag=rng.integers(2, size=150))) == [" + ".join(table) + " = 1"]


@seeds
def test_a_code_beside_its_indicators_is_stated_once(rng):
    code = rng.integers(1, 4, N)
    table = pd.get_dummies(code, prefix="is", dtype=int).assign(code=code, id=np.arange(N))
    first, second = VCA().fit(table).laws_
    assert str(first.expression) == "is_1 + is_2 + is_3 - 1"
    assert (len(second.columns), sympy.total_degree(second.expression)) == (3, 1)


@seeds
def test_flags_that_mostly_agree_or_exclude_each_other_make_no_law(rng):
    a, x = rng.integers(2, size=N), rng.normal(size=N)
    table = pd.DataFrame({"id": np.arange(N), "a": a, "b": a ^ (rng.random(N) < 0.04), "x": x})
    table["never_with_a"] = (1 - a) * rng.integers(2, size=N)
    table["x_unless_a"] = np.where(a, rng.normal(size=N), x)
    assert VCA().fit(table).laws_ == []


@pytest.mark.parametrize(
    "stored",
    [
        lambda table: table,
        lambda table: table.astype(np.float32),
        lambda table: table.astype(np.float32).astype(float),
        lambda table: table.astype(np.float32).map(lambda value: float(f"{value:.7g}")),
        lambda table: table.astype(np.float32).map(lambda value: float(f"{value:.9g}")),
    ],
    ids=["float64", "float32", "widened", "7 digits", "9 digits"],
)
@pytest.mark.parametrize("rng", range(3), indirect=True)
def test_logarithms_and_squares_in_any_precision(rng, stored):
    table = pd.DataFrame({"price": money(rng), "age": rng.uniform(18, 70, N).round(1)})
    table = stored(table.assign(lprice=np.log(table.price), agesq=table.age**2))
    vca = VCA().fit(table)
    assert summary(vca._model, list(table)) == ["lprice = log(price)", "agesq = age^2"]
    assert [(law.verdict, law.share) for law in vca.laws_] == [("exact", 1)] * 2


@pytest.mark.parametrize("rng", range(5), indirect=True)
@pytest.mark.parametrize("digits", [2, 15])
@pytest.mark.parametrize(
    ("computed", "expected"),
    [
        (lambda a, b: np.log10(a), "y = log10(a)"),
        (lambda a, b: 7 - np.log10(a), "log10(a) + y = 7"),
        (lambda a, b: 20 * np.log10(a / b), "y = 20*log10(a) - 20*log10(b)"),
        (lambda a, b: 2 / 3 * np.log10(a) - 6, "y = (2*log10(a) - 18)/3"),
        (lambda a, b: np.log2(a) / 3, "y = log2(a)/3"),
        (lambda a, b: np.log2(a / b), "y = log2(a) - log2(b)"),
    ],
)
def test_logarithms_in_other_bases(rng, digits, computed, expected):
    a, b = rng.lognormal(3, 1, (2, 150)).round(3)
    table = pd.DataFrame({"a": a, "b": b, "y": computed(a, b).round(digits)})
    vca = VCA().fit(table)
    assert summary(vca._model, list(table)) == [expected]
    # The expression, in natural logarithms, is the very same law.
    (y,) = vca.laws_[0].solve("y")
    assert float(y.subs({"a": 1e30, "b": 7})) == pytest.approx(computed(1e30, 7), rel=1e-14)


@seeds
def test_a_slope_near_that_of_another_base_stays_as_measured(rng):
    a = money(rng)
    assert printed(pd.DataFrame({"a": a, "y": 0.4343 * np.log(a)})) == ["y = 0.4343*log(a)"]


@seeds
def test_a_standardised_logarithm(rng):
    logs = np.log(price := money(rng))
    (law,) = VCA().fit(pd.DataFrame({"price": price, "z": (logs - logs.mean()) / logs.std()})).laws_
    assert law.verdict == "exact"
    assert float(law.solve("z")[0].subs("price", 1)) == pytest.approx(-logs.mean() / logs.std())


@seeds
def test_halves_that_are_all_rounded_up_leave_a_whole_coefficient(rng):
    wins = rng.integers(1, 17, 32)
    table = pd.DataFrame({"wins": wins, "share": np.floor(1000 * wins / 16 + 0.5) / 1000})
    assert printed(table) in (["share = wins/16"], ["wins = 16*share"])


def test_a_fraction_that_divides_is_in_brackets():
    terms = {(1,): Fraction(3, 2), (0,): Fraction(-1)}
    assert stated(Equation(terms, result=1), "xy") == "y = x/(3/2)"


def test_latex_keeps_the_base_of_a_logarithm(rng, tmp_path):
    table = pd.DataFrame({"a": (a := money(rng)), "y": 20 * np.log10(a)})
    export(VCA().fit(table), path := tmp_path / "law.tex", to="latex")
    assert r"20 \, \log_{10}\left(a\right)" in path.read_text()


def test_a_real_power_is_stated_in_logarithms(rng):
    x = money(rng)
    (law,) = VCA().fit(pd.DataFrame({"x": x, "y": 3 * x**0.286})).laws_
    (y,) = law.solve("y")
    assert float(y.subs("x", 1e4)) == pytest.approx(3 * 1e4**0.286)


@seeds
def test_a_set_column_is_not_taken_for_a_rounded_one(rng):
    x = np.tile(np.arange(1, 41), 5)
    (law,) = VCA().fit(np.column_stack([x, rng.normal(2 * x, 0.1)])).laws_
    assert law.verdict == "within_noise"


@settings(max_examples=10)
@given(st.lists(st.sampled_from([1e-3, 1, 2.54, 60, 1e6]), min_size=5, max_size=5))
def test_units_change_only_the_coefficients(units):
    rng = np.random.default_rng(0)
    a, b, c = money(rng), money(rng), rng.integers(1, 30, N)
    laws = VCA().fit(np.column_stack([a, b, c, a + b, b * c]) * units).laws_
    assert [(law.columns, law.verdict, law.share) for law in laws] == [
        (["x1", "x2", "x4"], "exact", 1),
        (["x2", "x3", "x5"], "exact", 1),
    ]


class TestALawWithALogarithm:
    @pytest.fixture
    def table(self, rng):
        price = money(rng)
        return pd.DataFrame({"price": price, "lprice": np.log(price), "twice": 2 * price})

    @pytest.fixture
    def vca(self, table, tmp_path):
        save(VCA().fit(table), tmp_path / "model")
        return load(tmp_path / "model")

    def test_is_no_generator_in_the_spectrum(self, table):
        spectra = VCA().fit(table[["price", "lprice"]])._model.spectra
        assert [each.n_vanishing for each in spectra] == [0, 0]

    def test_is_solved_for_either_column(self, vca):
        (law,) = (each for each in vca.laws_ if "lprice" in each.columns)
        price, lprice = sympy.symbols("price lprice")
        assert law.solve("lprice") == [sympy.log(price)]
        assert law.solve("price") == [sympy.exp(lprice)]

    def test_fills_gaps_and_names_the_faulty_cell(self, vca, table):
        gappy = table.assign(price=np.nan, twice=np.nan)
        np.testing.assert_allclose(vca.impute(gappy), table, rtol=1e-8)
        rows = table[:3].copy()
        rows.loc[0, "lprice"] += 0.1
        rows.loc[1, "price"] *= -1
        assert vca.blame(rows).tolist() == [1, 0, -1]

    def test_projects_onto_the_curve(self, vca, table):
        feet = vca.project(table + np.array([0.1, 0.01, 0]))
        np.testing.assert_allclose(feet[:, 1], np.log(feet[:, 0]), atol=1e-7)

    def test_is_exported(self, vca, table, tmp_path):
        rows, paths = table + 1, {to: tmp_path / to for to in ("c", "onnx", "latex", "sympy")}
        for to, path in paths.items():
            export(vca, path, to=to)
        X, expected = np.ascontiguousarray(rows), vca.transform(rows)
        in_c = Compiled(paths["c"].read_text(), tmp_path).written("vanishing_transform", X, 2)
        np.testing.assert_allclose(in_c, expected, rtol=1e-9)
        (in_onnx,) = session(paths["onnx"].read_bytes()).run(None, {"X": X})
        np.testing.assert_allclose(in_onnx, expected, rtol=1e-9)
        assert r"\ln\left(\text{price}\right)" in paths["latex"].read_text()
        exec(paths["sympy"].read_text(), module := {})
        assert module["equations"] == vca.equations()


class TestTheCommand:
    @pytest.fixture
    def discover(self, rng, tmp_path, capsys):
        price, t = money(rng, 1000), rng.uniform(1, 5, (5, 1000))
        table = pd.DataFrame({"year": 2020, "price": price, "lprice": np.log(price), "site": 7})
        for number, each in enumerate(t):
            wavy = 3 * each + 0.05 * (number + 1) * np.sin(9 * each)
            table[[f"t{number}", f"wavy{number}"]] = np.column_stack([each, wavy])
        table.to_csv(tmp_path / "table.csv", index=False)

        def run(*flags):
            assert main(["discover", str(tmp_path / "table.csv"), *flags]) == 0
            return capsys.readouterr().out

        return run

    def test_identities_come_first_and_the_best_approximations_last(self, discover):
        lines = [each for each in discover().splitlines() if not each.startswith(" ")]
        assert lines[:4] == [
            "lprice = log(price)    (exact)",
            "Constant: site = 7, year = 2020",
            "",
            "Approximations, the best 3 of 5 (--all gives the rest):",
        ]
        assert [f"wavy{k}" in line for k, line in enumerate(lines[4:])] == [True] * 3
        assert "% of the spread, approximate" in lines[-1]
        assert discover("--all").count("approximate)") == 5

    def test_json_holds_them_all(self, discover):
        equations = json.loads(discover("--json"))["equations"]
        assert len(equations) == 8
        (logarithm,) = (each for each in equations if "lprice" in each["columns"])
        assert logarithm["terms"] == [
            {"coefficient": 1, "powers": {}, "logs": {"price": 1}},
            {"coefficient": -1, "powers": {"lprice": 1}},
        ]


@seeds
def test_logarithms_beside_their_columns_hide_no_identity(rng):
    a, b = rng.lognormal(5, 1.6, (2, 170)).round(3)
    table = pd.DataFrame({"a": a, "b": b, "log_a": np.log(a), "log_b": np.log(b)})
    laws = VCA().fit(table.assign(share=100 * a / (a + b)).astype(np.float32)).laws_
    assert sorted(law.columns for law in laws) == [
        ["a", "b", "share"],
        ["a", "log_a"],
        ["b", "log_b"],
    ]


@seeds
def test_products_with_a_flag(rng):
    late, union = rng.random((2, N)) < [[0.5], [0.2]]
    table = pd.DataFrame({"late": 1 * late, "union": 1 * union, "years": rng.integers(6, 19, N)})
    table = table.assign(both=table.late * table.union, late_years=table.late * table.years)
    assert sorted(printed(table)) == ["both = late*union", "late_years = late*years"]


@seeds
def test_flags_that_only_nest_are_no_product(rng):
    a, b, c = rng.random((3, N)) < 0.5
    assert not VCA().fit(1.0 * np.column_stack([a, b, a & b & c])).laws_


@seeds
def test_no_factor_is_added_to_take_in_one_more_row(rng):
    days = rng.choice(np.arange(100.0, 2600), 140, replace=False)
    until = np.append(rng.integers(5, 90, 24), days[24:])
    table = pd.DataFrame({"days": days, "until": until, "idle": rng.normal(size=140)})
    assert printed(table) == ["until = days"]


@pytest.mark.parametrize(
    ("polynomial", "expected"),
    [
        ("(c - a)*(b - c)", "(c - a)*(b - c) = 0"),
        ("(c - a)*(b + 2*c)", "(c - a)*(b + 2*c) = 0"),
        ("(1 - a)*(b - 3)", "(1 - a)*(b - 3) = 0"),
        ("(c - a)*b - c*(c + a)", "b = c*(c + a)/(c - a)"),
    ],
)
def test_no_quotient_is_printed_that_cancels(polynomial, expected):
    powers = sympy.Poly(polynomial, *sympy.symbols("a b c")).as_dict()
    terms = {tuple(np.repeat(range(3), m).tolist()): Fraction(int(c)) for m, c in powers.items()}
    assert stated(Equation(terms, result=1), "abc") == expected


@seeds
def test_nothing_is_divided_by_a_flag(rng):
    flag, x = 1.0 * (rng.random(N) < 0.4), rng.normal(9, 0.5, N).round(3)
    table = pd.DataFrame({"both": flag * x, "flag": flag, "x": x})
    assert printed(table) == ["both = flag*x"]


@seeds
def test_a_flag_is_stated_as_one_product_alone(rng):
    first, second = rng.random((2, N)) < 0.5
    flags = {"first": first, "second": second, "same": first == second, "both": first & second}
    assert sum("*" in each and "+" not in each for each in printed(1 * pd.DataFrame(flags))) <= 1
