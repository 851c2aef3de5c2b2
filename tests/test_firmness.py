"""A firm law is no mere correlation, no stand-in for another function, and no matter of units."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln
from scipy.stats import special_ortho_group
from sklearn.datasets import load_iris, load_wine
from test_discovery import circle

from vanishing import VCA
from vanishing._cli import main

seeds = pytest.mark.parametrize("rng", range(100, 110), indirect=True)


def firm(X):
    return [law for law in VCA().fit(X).laws_ if law.verdict != "approximate"]


def terms(law):
    return sorted(map(str, law.expression.as_coefficients_dict()))


@seeds
def test_measurements_that_follow_one_size(rng):
    assert firm(rng.lognormal(3, 0.3, (200, 1)) * rng.normal(1, 0.04, (200, 5))) == []


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_flowers_and_wines(load):
    assert firm(np.column_stack(load(return_X_y=True))) == []


@seeds
def test_series_that_share_a_trend_and_a_season(rng):
    t = np.arange(130)[:, None]
    season = 1 + 0.2 * np.sin(np.pi / 2 * t + rng.uniform(0, 6, 4))
    walks = np.exp(rng.normal(0.015, 0.05, (130, 4)).cumsum(axis=0))
    assert firm(np.column_stack([1981 + t // 4, 1e4 * season * walks])) == []


@seeds
def test_concentric_circles_are_a_quartic_or_nothing(rng):
    laws = firm(np.vstack([circle(rng), 1.15 * circle(rng)]))
    assert [law.expression.as_poly().total_degree() for law in laws] in ([4], [])


@seeds
def test_no_polynomial_stands_in_for_a_real_power(rng):
    pressure, celsius = rng.normal(990, 9, 500), rng.normal(10, 8, 500)
    potential = (celsius + 273.15) * (1000 / pressure) ** 0.286
    assert firm(np.column_stack([pressure, celsius, potential]).round(2)) == []


@seeds
@pytest.mark.parametrize("units", [(1, 1), (1000, 1), (1000, 100), (1 / 60, 3.28)])
def test_a_fall_is_a_parabola_in_any_units(rng, units):
    t = rng.uniform(0, 3, 300)
    (law,) = firm(np.column_stack([t, rng.normal(50 - 4.9 * t**2, 0.1)]) * units)
    assert terms(law) == ["1", "x1**2", "x2"]


@seeds
def test_two_products_are_the_same_in_milliamperes(rng):
    i, r = rng.uniform([0.01, 50], [0.2, 500], (300, 2)).T
    table = pd.DataFrame({"i": i, "r": r, "v": i * r, "w": i * i * r})
    table *= rng.normal(1, 0.003, table.shape)
    for each in (table, table.assign(i=1000 * table.i)):
        assert sorted(map(terms, firm(each))) == [["i*r", "v"], ["i*v", "w"]]


@seeds
def test_a_shift_leaves_a_circle_and_a_sum(rng):
    a, b = rng.uniform(0, 10, (2, 300))
    X = np.column_stack([circle(rng), a, b, rng.normal(a + b, 0.02)])
    laws = firm(X + np.array([1e5, -3, 1e9, 0, 273.15]))
    assert [law.columns for law in laws] == [["x3", "x4", "x5"], ["x1", "x2"]]


def test_a_thin_column_is_no_plane(rng):
    assert firm(np.column_stack([rng.uniform(size=(300, 2)), rng.normal(3, 0.01, 300)])) == []


def test_a_conserved_quantity_is_printed_alone(rng, tmp_path, capsys):
    radius = np.repeat([1, 1.7, 2.2, 3], 100)
    table = pd.DataFrame(circle(rng, 400, 0.002) * radius[:, None], columns=["x", "v"])
    table.assign(run=radius).to_csv(tmp_path / "runs.csv", index=False)
    assert main(["discover", str(tmp_path / "runs.csv"), "--group", "run"]) == 0
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("x^2 + v^2 is conserved")


@pytest.mark.parametrize("unit", [1, 2.54, 1 / 12])
def test_a_short_smooth_table_has_no_firm_curve(unit):
    year = np.arange(1990, 2020)
    assert firm(np.column_stack([year * unit, np.round(250 * 1.01 ** (year - 1990))])) == []


@seeds
def test_no_polynomial_stands_in_for_the_logarithm_of_a_count(rng):
    count = rng.poisson(3, 200)
    assert firm(np.column_stack([count, np.log1p(count)])) == []


@seeds
def test_a_rounded_product_of_real_powers_is_found_as_that(rng):
    w, h = rng.uniform([50, 150], [110, 195], (200, 2)).round(1).T
    (law,) = firm(np.column_stack([w, h, (0.007184 * w**0.425 * h**0.725).round(3)]))
    assert terms(law) == ["1", "log(x1)", "log(x2)", "log(x3)"]


def test_a_plane_may_have_a_minor_column(rng):
    X = rng.normal(size=(500, 3))
    (law,) = firm(np.column_stack([X, rng.normal(X @ [0.7, 1.3, 0.01], 0.02)]))
    assert len(law.columns) == 4


@seeds
def test_a_loose_ratio_across_decades(rng):
    earlier = 10 ** rng.normal(9, 1.1, 300)
    assert firm(np.column_stack([earlier, earlier * rng.lognormal(0.7, 0.25, 300)])) == []


@pytest.mark.parametrize("rng", range(100, 104), indirect=True)
@pytest.mark.parametrize(
    "response",
    [
        lambda a, b: b * np.sin(a),
        lambda a, b: a ** (b / 3),
        lambda a, b: 10 * np.arctan2(a, b),
        pytest.param(
            lambda a, b: gammaln(a) + b,
            marks=pytest.mark.xfail(reason="A quadric still passes for it.", raises=AssertionError),
        ),
    ],
    ids=["wave", "power", "angle", "gamma"],
)
def test_no_ratio_of_polynomials_stands_in_for_a_response(rng, response):
    a, b = rng.uniform(0.5, 4, (2, 300)).round(3)
    assert firm(np.column_stack([a, b, response(a, b).round(2)])) == []


@seeds
def test_a_helix_lies_on_a_cylinder_and_on_nothing_else(rng):
    z = rng.uniform(0.5, 4, 400).round(2)
    laws = firm(np.column_stack([np.cos(2 * z), np.sin(2 * z), z]).round(2))
    assert [str(law.expression) for law in laws] == ["x1**2 + x2**2 - 1"]


@seeds
def test_a_tilted_saddle_is_no_response(rng):
    u, v = rng.uniform(-1, 1, (2, 400))
    X = rng.normal(np.column_stack([u, v, u * v]), 0.005) @ special_ortho_group.rvs(3, 1, rng)
    (law,) = firm(X)
    assert law.expression.as_poly().total_degree() == 2


@seeds
def test_a_pipe_that_is_scanned_from_above(rng):
    x, y = rng.uniform(-1, 1, (2, 400))
    z = 0.7 + 0.2 * y + np.sqrt(4 - (x + 0.3 * y - 0.4) ** 2)
    (law,) = firm(rng.normal(np.column_stack([x, y, z]), 0.001))
    assert law.expression.as_poly().total_degree() == 2


@seeds
def test_two_clocks_agree_in_spite_of_a_delay(rng):
    sent = rng.uniform(0, 1000, 400)
    (law,) = firm(np.column_stack([sent, 1.00037 * sent + 3.2 + rng.exponential(0.5, 400)]))
    assert terms(law) == ["1", "x1", "x2"]


@seeds
def test_a_price_that_is_never_under_another_is_not_equal_to_it(rng):
    low = rng.uniform(500, 2000, 500)
    assert firm(np.column_stack([low, low + rng.exponential(10, 500)])) == []


@seeds
def test_a_flag_that_marks_the_exceptions_is_no_term(rng):
    relapse, has_relapsed = rng.uniform(10, 3000, 600).round(), rng.random(600) < 0.25
    death = relapse + has_relapsed * rng.exponential(100, 600).round()
    laws = firm(np.column_stack([relapse, has_relapsed, death]))
    # The two times are equal on three rows in four, and close on a few more.
    assert [str(law.expression) for law in laws] in ([], ["x1 - x3"])
