"""The search on tables as they come: wide, gappy, clumped, drifting and partly wild."""

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation
from test_discovery import CIRCLE, circle

from vanishing import VCA, VCAOutlierDetector, load, save
from vanishing._equations.shapes import shapes

x1, x2, x3, x4 = sympy.symbols("x1:5")
seeds = pytest.mark.parametrize("rng", range(5), indirect=True)


def only_shape(X, **settings):
    (shape,) = shapes(VCA(**settings).fit(X)._model)
    return shape


def on_a_sphere(rng, n):
    X = rng.normal(size=(n, 3))
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def arc(rng, n, degrees, radius, noise):
    angle = np.radians(rng.uniform(0, degrees, n))
    return rng.normal(radius * np.column_stack([np.cos(angle), np.sin(angle)]), noise)


@seeds
@pytest.mark.parametrize("n_idle", [5, 12])
def test_idle_columns_do_not_hide_a_cubic(rng, n_idle):
    m, v = rng.uniform(1, 10, (2, 400))
    X = np.column_stack([m, v, m * v**2 / 2]) * rng.normal(1, 0.005, (400, 3))
    assert VCA().fit(np.hstack([X, rng.normal(size=(400, n_idle))])).equations() == [
        x1 * x2**2 - 2 * x3
    ]


@pytest.mark.parametrize("n_idle", [25, 197])
@pytest.mark.parametrize("low", [-1, 1])
def test_a_product_among_many_idle_columns(rng, n_idle, low):
    X = rng.uniform(low, 3, (500, 3 + n_idle))
    X[:, 2] = rng.normal(X[:, 0] * X[:, 1], 0.02)
    assert VCA().fit(X).equations() == [x1 * x2 - x3]


@seeds
@pytest.mark.parametrize("beside", ["constant", "copy", "circle"])
def test_a_power_law_beside_other_laws(rng, beside):
    a = rng.uniform(0.4, 30, 400)
    X = np.column_stack([a, a**1.5]) * rng.normal(1, 0.005, (400, 2))
    other = rng.normal(size=(400, 1))
    extra, law = {
        "constant": (np.full((400, 1), 7), x3 - 7),
        "copy": (np.hstack([other, other]), x3 - x4),
        "circle": (circle(rng, 400), x3**2 + x4**2 - 1),
    }[beside]
    assert set(VCA().fit(np.hstack([X, extra])).equations()) == {x1**3 - x2**2, law}


@seeds
def test_proportional_noise_over_three_decades(rng):
    n = np.geomspace(10, 1e4, 200)
    assert VCA().fit(np.column_stack([n, rng.normal(3, 0.03, 200) / n**0.5])).equations() == [
        x1 * x2**2 - 9
    ]


def test_a_product_of_a_degree_past_the_dense_limit(rng):
    r, T = rng.lognormal(0, 1, (2, 300))
    X = np.column_stack([r, T, r**3 * T**5 * rng.normal(1, 0.01, 300)])
    assert VCA().fit(X).equations() == [x1**3 * x2**5 - x3]


@seeds
def test_a_clump_counts_for_little_more_than_one_row(rng):
    points = on_a_sphere(rng, 301)[np.minimum(np.arange(3000), 300)]
    shape = only_shape(rng.normal(points * [450, 500, 540], 4))
    assert shape["kind"] == "ellipsoid"
    assert shape["radii"] == pytest.approx([540, 500, 450], rel=0.01)


@seeds
def test_a_belt_gives_its_sphere(rng):
    angles = rng.uniform([0, -20, -20], [360, 20, 20], (800, 3))
    field = Rotation.from_euler("zyx", angles, degrees=True).apply([200, 0, 440])
    shape = only_shape(rng.normal(field + np.array([60, -30, 90]), 3))
    assert shape["kind"] == "sphere"
    assert np.linalg.norm(np.subtract(shape["center"], [60, -30, 90])) < 10


@seeds
def test_a_short_arc_gives_its_circle(rng):
    shape = only_shape(arc(rng, 200, 60, 50, 0.1) + np.array([20, -10]))
    assert shape["kind"] == "circle"
    assert [*shape["center"], *shape["radii"]] == pytest.approx([20, -10, 50], abs=0.7)


@seeds
def test_a_clump_beside_an_arc_is_flagged(rng):
    X = arc(rng, 200, 180, 10, 0.05)
    X[:14] = rng.normal(11.5 * np.array([0.6, 0.8]), 0.05, (14, 2))
    vca = VCA(robust=True).fit(X)
    assert vca.equations() == [x1**2 + x2**2 - 100]
    assert np.flatnonzero(vca.is_outlier(X)).tolist() == [*range(14)]


@seeds
def test_twelve_whole_points_give_their_circle(rng):
    angle = np.linspace(0, 2 * np.pi, 12, endpoint=False) + rng.uniform()
    X = rng.normal(80 * np.column_stack([np.cos(angle), np.sin(angle)]), 0.5).round()
    shape = only_shape(X)
    assert (shape["kind"], shape["radii"]) == ("circle", pytest.approx([80], abs=0.7))


@pytest.mark.parametrize("fill", [2147483647, 1e20, 9.97e36])
def test_a_fill_value_is_flagged(rng, fill):
    X = circle(rng, 400)
    X[7, 0] = fill
    vca, detector = VCA(robust=True).fit(X), VCAOutlierDetector().fit(X)
    assert vca.equations() == detector.equations() == [CIRCLE]
    assert np.flatnonzero(vca.is_outlier(X)).tolist() == [7]
    assert detector.predict(X)[7] == -1


@pytest.mark.parametrize("kind", ["fill", "clumps"])
def test_the_share_that_a_law_needs(rng, kind):
    X = circle(rng, 1000)
    wild = rng.normal(rng.uniform(-0.5, 0.5, (4, 2)).repeat(100, axis=0), 0.03)
    X[:400] = wild if kind == "clumps" else np.column_stack([wild[:, 0], np.full(400, -999)])
    (law,) = VCA(robust=True).fit(X).laws_
    assert (law.expression, law.share) == (CIRCLE, pytest.approx(0.6, abs=0.005))
    assert CIRCLE not in VCA().fit(X).equations()
    (law,) = VCA().fit(X[290:]).laws_
    assert (law.expression, law.share) == (CIRCLE, pytest.approx(600 / 710, abs=0.005))


@seeds
@pytest.mark.parametrize("kind", ["walks", "counter", "smooth"])
def test_columns_that_only_drift_have_no_law(rng, kind):
    X = rng.normal(size=(500, 6)).cumsum(axis=0)
    if kind == "counter":
        X = np.column_stack([np.arange(500), X[:, 0]])
    if kind == "smooth":
        X = gaussian_filter1d(X[:, :5], 25, axis=0)
    assert VCA().fit(X).equations() == []


def test_a_law_between_drifting_columns(rng):
    X = rng.normal(size=(1000, 6)).cumsum(axis=0) + 60
    X[:, 2] = rng.normal(X[:, 0] * X[:, 1], 2)
    assert VCA().fit(X).equations() == [x1 * x2 - x3]


@seeds
@pytest.mark.parametrize("noise", [1e-4, 0.01])
@pytest.mark.parametrize(("function", "end"), [(np.exp, 3), (np.sin, 3), (np.sin, 6.3)])
def test_a_transcendental_curve_has_only_approximations(rng, function, end, noise):
    t = rng.uniform(0, end, 400)
    laws = VCA().fit(np.column_stack([t, rng.normal(function(t), noise)])).laws_
    assert all(law.verdict == "approximate" for law in laws)
    assert all(len(law.expression.args) <= 10 for law in laws)


@seeds
def test_sparse_and_few_valued_columns_invent_nothing(rng):
    X = rng.normal(size=(600, 8))
    X[:, 0] *= rng.random(600) < 0.2
    X[:, 1], X[:, 2] = X[:, 1] > 0, X[:, 2].round()
    assert VCA().fit(X).equations() == []


def test_identical_rows():
    assert VCA().fit(np.full((50, 2), 3)).equations() == [x1 - 3, x2 - 3]


@seeds
def test_a_measured_coefficient_keeps_its_digits(rng):
    x = rng.uniform(0, 100, 500)
    (law,) = VCA().fit(np.column_stack([x, rng.normal(0.04663 * x, 2e-4)])).equations()
    assert (law.coeff(x1) / law.coeff(x2)).is_Float
    assert float(-law.coeff(x1) / law.coeff(x2)) == pytest.approx(0.04663, rel=2e-5)


@pytest.fixture
def plant(rng):
    """An exact law, a noisy one and an approximate one, each in columns of its own."""
    a, b, u, v, t = rng.uniform(1, 5, (5, 2000))
    columns = {"t": t, "wavy": 3 * t + 0.1 * np.sin(9 * t), "u": u, "v": v}
    columns |= {"uv": rng.normal(u * v, 0.05), "a": a.round(2), "b": b.round(2)}
    return pd.DataFrame(columns | {"sum": (a + b).round(2), "idle": rng.normal(size=2000)})


def test_verdicts_and_their_order(plant):
    found = [(str(law.expression), law.columns, law.verdict) for law in VCA().fit(plant).laws_]
    assert found == [
        ("a + b - sum", ["a", "b", "sum"], "exact"),
        ("u*v - uv", ["u", "v", "uv"], "within_noise"),
        ("3*t - wavy", ["t", "wavy"], "approximate"),
    ]


def test_gaps_cost_a_law_only_its_own_rows(rng, plant, tmp_path):
    gappy = plant.mask(rng.random(plant.shape) < 0.4).assign(idle=np.nan)
    save(VCA().fit(gappy), tmp_path / "model")
    vca = load(tmp_path / "model")
    assert vca.equations()[:2] == VCA().fit(plant).equations()[:2]

    rows = plant[:3].copy()
    rows.loc[0, ["a", "uv"]] = np.nan, 100
    rows.loc[1, ["a", "u", "t"]] = np.nan
    assert vca.broken_equations(rows)[:, :2].tolist() == [[0, 1], [0, 0], [0, 0]]
    assert np.isnan(vca.transform(rows))[:, :2].tolist() == [[1, 0], [1, 1], [0, 0]]
    assert np.isnan(vca.distance(rows)).tolist() == [False, True, False]
    projected = pd.DataFrame(vca.project(rows), columns=rows.columns)
    assert projected.isna().equals(rows.isna())
    assert projected.uv[0] == pytest.approx(projected.u[0] * projected.v[0])


def test_infinity_is_no_gap(rng):
    X = circle(rng)
    vca, X[3, 1] = VCA().fit(X), np.inf
    for call in (VCA().fit, vca.transform, vca.distance):
        with pytest.raises(ValueError, match="infinity in column 2"):
            call(X)


@pytest.mark.parametrize("order", [[6, 5, 4, 3, 2, 1, 0], [2, 4, 6, 0, 5, 1, 3]])
def test_the_order_of_the_columns_changes_only_the_printing(order):
    rng = np.random.default_rng(0)
    a, b, c, d, e = rng.uniform(1, 5, (5, 300))
    noisy = rng.normal([a, b, 0.731 * a * b**2, c, d, 2.17 * c - 0.413 * d + 5, e], 0.01)
    table = pd.DataFrame(noisy.T, columns=[*"abycdze"])
    expected, found = (VCA().fit(each).laws_ for each in (table, table.iloc[:, order]))
    assert len(expected) == 2
    for law, other in zip(expected, found, strict=True):
        assert law.expression in (other.expression, -other.expression)
        assert law.rms_distance == pytest.approx(other.rms_distance)


def test_a_sum_whose_terms_cancel_among_related_columns(rng):
    """No two of the four parts say much of the small total, and every column follows the size."""
    X = rng.lognormal(0, 1, (800, 1)) * rng.normal(3, 1, (800, 30))
    X[:, 2] = X[:, 0] + X[:, 1] + 0.2 * X[:, 2]
    X[:, 3] = X[:, 2] - X[:, 0] - X[:, 1]
    X[:80, 3] += 5
    law, *others = VCA().fit(X).laws_
    assert (law.expression, law.verdict, law.share) == (x1 + x2 - x3 + x4, "exact", 0.9)
    assert all(each.verdict == "approximate" for each in others)


def test_a_union_is_printed_in_factors(rng):
    X = rng.uniform(0, 1, (900, 3))
    X[np.arange(900), np.arange(900) % 3] = np.arange(900) % 3 / 2
    vca = VCA().fit(rng.normal(X, 0.002))
    assert vca.equations() == [x1 * (x2 - sympy.Rational(1, 2)) * (x3 - 1)]
    assert [part["kind"] for part in shapes(vca._model)[0]["parts"]] == ["plane"] * 3


@pytest.mark.parametrize("axis", [[0, 0, 1], [2, -1, 2]])
def test_a_cylinder_is_described_by_its_axis(rng, axis):
    axis = np.array(axis) / np.linalg.norm(axis)
    across = np.linalg.svd(axis[None])[2][1:]
    X = 2 * circle(rng, 800, 0) @ across + rng.uniform(-3, 3, (800, 1)) * axis + [1, 2, 0]
    shape = only_shape(rng.normal(X, 0.01))
    assert (shape["kind"], shape["radii"]) == ("cylinder", pytest.approx([2], abs=0.01))
    assert shape["axes"][0] == pytest.approx(axis, abs=0.005)
    assert np.linalg.norm(np.cross(np.subtract(shape["center"], [1, 2, 0]), axis)) < 0.01


def test_a_warped_tabletop_stays_a_plane(rng):
    x, y = rng.uniform(-0.3, 0.3, (2, 3000))
    z = 0.97 + 0.03 * x - 1.5 * y + 0.012 * (x * x - x * y) + 5e-4 * np.sin(25 * x)
    shape = only_shape(rng.normal(np.column_stack([x, y, z]), 5e-4))
    assert shape["kind"] == "plane"
    assert shape["axes"][0] == pytest.approx(np.array([-0.03, 1.5, 1]) / 1.803, abs=0.002)


def test_what_is_computed_is_what_is_printed(rng):
    X = arc(rng, 300, 360, 4.37, 0.02) @ [[1, 0.3], [0, 1]] + 37.3
    vca, probes = VCA().fit(X), rng.normal(37, 30, (20, 2))
    printed = sympy.lambdify([x1, x2], vca.equations()[0])(*probes.T)
    ratios = vca.transform(probes)[:, 0] / printed
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-9)
    feet = vca.project(probes)
    np.testing.assert_allclose(sympy.lambdify([x1, x2], vca.equations()[0])(*feet.T), 0, atol=1e-6)


@pytest.mark.parametrize("tol", ["auto", 0.05])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_column_may_itself_be_conserved(rng, tol, noise):
    groups = np.repeat(np.arange(6), 100)
    X = np.column_stack([rng.normal(groups, noise), rng.uniform(size=600)])
    assert VCA(tol, max_degree=2).fit(X, groups=groups).conserved() == [x1]


def test_a_narrow_float_column_does_not_blunt_the_others(rng):
    start, length = 1_700_000_000 + rng.integers(1000, size=300), rng.integers(50, size=300)
    table = pd.DataFrame({"x1": start, "x2": length, "x3": start + length})
    table[["x4", "x5"]] = circle(rng, 300, 0).astype(np.float32)
    assert [str(each) for each in VCA().fit(table).equations()] == [
        "x1 + x2 - x3",
        "x4**2 + x5**2 - 1",
    ]


def test_a_sparse_data_frame(rng):
    table = pd.DataFrame(circle(rng)).astype(pd.SparseDtype(float, 0))
    assert VCA(0.1, 2).fit(table).equations() == [CIRCLE]


def test_the_papers_normalization_is_not_fitted_to_wild_rows(rng):
    X = circle(rng)
    X[:20] = rng.uniform(-3, 3, (20, 2))
    assert VCA(normalization="paper").fit(X).equations() == [CIRCLE]


@seeds
def test_few_rows_in_many_correlated_columns_give_no_quadric(rng):
    X = rng.normal(size=(180, 3)) @ rng.normal(size=(3, 14)) + 0.7 * rng.normal(size=(180, 14))
    assert set(VCA().fit(X).degrees_) <= {1}


def test_eight_planets_give_keplers_law_alone():
    axis = [0.387, 0.723, 1, 1.524, 5.203, 9.537, 19.19, 30.07]
    period = [0.241, 0.615, 1, 1.881, 11.86, 29.46, 84.01, 164.8]
    assert VCA().fit(np.column_stack([axis, period])).equations() == [x1**3 - x2**2]


@seeds
def test_a_small_column_of_three_levels_joins_its_sum(rng):
    goods, postage = rng.integers(100, 400_000, 500), rng.choice([0, 499, 999], 500)
    total = goods + np.round(0.0825 * goods) + postage
    vca = VCA().fit(np.column_stack([goods, postage, total]))
    (law,) = vca.equations()
    assert set(law.as_coefficients_dict()) == {x1, x2, x3}
    assert vca.laws_[0].verdict == "exact"


@seeds
def test_a_column_that_is_mostly_zero_mends_the_rows_where_it_is_not(rng):
    hours, rate = rng.integers(40, 180, 1000), rng.uniform(12, 60, 1000).round(2)
    bonus = np.where(rng.random(1000) < 0.15, 50 * rng.integers(1, 20, 1000), 0)
    X = np.column_stack([hours, rate, bonus, hours * rate + bonus])
    assert VCA().fit(X).equations() == [x1 * x2 + x3 - x4]


@seeds
def test_a_linear_law_is_not_printed_times_a_column(rng):
    euros, rate = rng.lognormal(5, 1, 1000).round(2), rng.normal(1.1, 0.04, 1000).round(4)
    X = np.column_stack([euros, rate, (euros * rate).round(2), (0.5 + 0.015 * euros).round(2)])
    assert list(VCA().fit(X).degrees_) == [1, 2]
