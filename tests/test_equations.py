"""Equations as they are printed, and the geometry of their zero sets."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from vanishing import OAVI, VCA, VCAOutlierDetector, load, plots, save
from vanishing._digits import simplest
from vanishing._equations.listing import equations
from vanishing._equations.notation import LATEX
from vanishing._equations.text import as_text
from vanishing._export import symbolic

x1, x2, x3 = sympy.symbols("x1:4")


def ellipse(rng, axes=(5, 5), n=400, noise=0.05):
    angle = rng.uniform(0, 2 * np.pi, n)
    return np.column_stack([np.cos(angle), np.sin(angle)]) * axes + rng.normal(0, noise, (n, 2))


def coefficients(expression):
    return {powers: float(value) for powers, value in sympy.Poly(expression).terms()}


def exactly(expression, X):
    """The values at each row, in rational arithmetic."""
    polynomial = sympy.Poly(sympy.nsimplify(expression, rational=True), x1, x2)
    return np.array([float(polynomial(*map(sympy.Rational, row))) for row in X])


@pytest.mark.parametrize("tol", ["auto", 0])
def test_no_rounding_error_terms(tol):
    X = pd.DataFrame(
        [(y * z + 2, y, z) for y in (0, 1, 3) for z in (-1, 0, 2, 5)], columns=[*"xyz"]
    )
    assert str(VCA(tol, max_degree=2).fit(X).equations()) == "[x - y*z - 2]"


@settings(max_examples=20)
@given(st.lists(st.integers(-4, 4), min_size=4, max_size=4), st.integers(1, 3))
def test_planted_integer_coefficients_come_back(coefficients, lead):
    a, b, c, d = coefficients
    u, v = np.random.default_rng(0).uniform(-2, 2, (2, 60))
    X = np.column_stack([u, v, lead * u * u + a * u * v + b * v * v + c * v + d])
    assert VCA(max_degree=2).fit(X).equations() == [
        lead * x1**2 + a * x1 * x2 + b * x2**2 + c * x2 + d - x3
    ]


def test_noise_does_not_inflate_the_radius_however_many_rows(rng):
    assert VCA().fit(ellipse(rng, n=50_000, noise=0.2)).equations() == [x1**2 + x2**2 - 25]


def test_digits_grow_as_the_noise_falls(rng):
    fits = [VCA().fit(ellipse(rng, (np.pi**0.5,) * 2, noise=each)) for each in (0.03, 3e-6)]
    rough, fine = (as_text(equations(each._model)[0], "xy").split(" - ")[1] for each in fits)
    assert len(rough) <= 5 < 7 <= len(fine) <= 9
    assert abs(float(rough) - np.pi) < 0.02
    assert abs(float(fine) - np.pi) < 2e-5


@pytest.mark.parametrize("shift", [0, 37.3, 1e5, 1e9])
def test_the_residual_is_that_of_the_printed_equation(rng, shift):
    X = ellipse(rng, (4.37, 2.91), n=120) @ [[0.8, 0.6], [-0.6, 0.8]] + shift
    (found,) = equations(VCA().fit(X)._model)
    printed = sympy.sympify(as_text(found, ["x1", "x2"]), rational=True)
    slopes = np.hypot(exactly(printed.diff(x1), X), exactly(printed.diff(x2), X))
    residual = np.linalg.norm(exactly(printed, X)) / np.linalg.norm(slopes)
    assert found.rms_distance == pytest.approx(residual, rel=1e-4)
    assert residual < 0.06


def test_unsimplified_equations_are_the_columns_of_transform(rng):
    X = rng.normal(3, 1, (7, 2))
    vca, probes = VCA(tol=0).fit(X), rng.normal(3, 1, (5, 2))
    values = np.column_stack([exactly(each, probes) for each in vca.equations(simplify=False)])
    np.testing.assert_allclose(values, vca.transform(probes), atol=1e-9)


def test_a_law_measured_over_a_narrow_range_keeps_its_form(rng):
    pressure, volume = rng.uniform(1e5, 2e5, 500), rng.uniform(0.01, 0.02, 500)
    X = np.column_stack([pressure, volume, pressure * volume / 8.314])
    (law,) = VCA().fit(X * rng.normal(1, 0.002, X.shape)).equations()
    assert coefficients(law) == {
        (1, 1, 0): pytest.approx(1 / 8.314, rel=0.002),
        (0, 0, 1): -1,
    }


def test_a_graph_is_solved_for_its_column(rng):
    t = rng.uniform(0, 3, 300)
    X = np.column_stack([t, 50 - 4.905 * t**2 + rng.normal(0, 0.01, 300)])
    (law,) = VCA().fit(X).equations()
    assert coefficients(law) == {
        (2, 0): pytest.approx(4.905, abs=0.002),
        (0, 1): 1,
        (0, 0): -50,
    }


def test_a_quadric_is_reduced_by_the_plane_that_it_lies_in(rng):
    C = ellipse(rng, (1, 1), noise=0)
    X = np.column_stack([C @ [2, 1] + 3, C]) + rng.normal(0, 0.01, (400, 3))
    assert VCA().fit(X).equations() == [x1 - 2 * x2 - x3 - 3, x2**2 + x3**2 - 1]


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        ("24.98", "0.02", Fraction(25)),
        ("0.3334", "0.0001", Fraction(1, 3)),
        ("0.02", "0.01", Fraction(0)),
        ("9.80664999", "0.00000001", Decimal("9.80665")),
        ("0.4137", "0.004", Decimal("0.414")),
        ("123456.7", "300", Decimal("1.235e5")),
    ],
)
def test_simplest_number(value, error, expected):
    assert simplest(Decimal(value), Decimal(error)) == expected


def test_odd_names_stay_text(rng):
    names = ["1/0 + E", r"\input{x} 5% $"]
    vca = VCA().fit(pd.DataFrame(ellipse(rng), columns=names))
    a, b = map(sympy.Symbol, names)
    assert vca.equations() == [a**2 + b**2 - 25]
    (found,) = equations(vca._model)
    assert as_text(found, names).startswith('"1/0 + E"^2 + ')
    assert r"\text{\textbackslash{}input\{x\} 5\% \$}^{2}" in as_text(found, names, LATEX)
    module = {}
    exec(symbolic.python(vca._model, names), module)
    assert module["equations"] == vca.equations()


@pytest.mark.parametrize("kind", [VCA, VCAOutlierDetector])
def test_notebook_view_escapes_names(rng, kind):
    view = kind().fit(pd.DataFrame(ellipse(rng), columns=["<b>", "y"]))._repr_mimebundle_()
    assert "&lt;b&gt;&quot;^2 + y^2 - 25 = 0" in view["text/html"]


@pytest.mark.parametrize("method", [VCA, OAVI])
def test_distance_to_an_ellipse_agrees_with_brute_force(rng, method):
    fitted = method().fit(ellipse(rng, (3, 1), noise=0))
    points = np.vstack([rng.uniform(-5, 5, (200, 2)), [[0, 0], [1, 0]]])
    angle = np.linspace(0, 2 * np.pi, 20_000)
    apart = np.hypot(points[:, :1] - 3 * np.cos(angle), points[:, 1:] - np.sin(angle))
    np.testing.assert_allclose(fitted.distance(points), apart.min(axis=1), atol=1e-3)
    nearest = fitted.project(points)
    np.testing.assert_allclose(np.hypot(*(nearest / [3, 1]).T), 1, atol=1e-9)
    np.testing.assert_allclose(np.hypot(*(nearest - points).T), fitted.distance(points))


def test_projection_removes_the_noise_across_a_space_curve(rng):
    clean = rng.uniform(-1, 1, (600, 1)) ** [1, 2, 3]
    X = clean + rng.normal(0, 0.02, clean.shape)
    left = np.sum((VCA().fit(X).project(X) - clean) ** 2) / np.sum((X - clean) ** 2)
    assert left == pytest.approx(1 / 3, abs=0.06)


def test_far_points_are_outliers_at_the_right_distance(rng):
    vca, far = VCA().fit(ellipse(rng)), [[1e6, 1e6], [1e200, 0]]
    np.testing.assert_allclose(vca.distance(far), [2**0.5 * 1e6 - 5, 1e200], rtol=1e-6)
    assert vca.is_outlier(far).all()
    assert not np.isnan([*vca.transform(far).flat, *vca.project(far).flat]).any()


def test_without_equations_every_point_is_on_the_zero_set(rng):
    X = rng.normal(size=(100, 2))
    vca = VCA().fit(X)
    assert not vca.distance(X).any()
    np.testing.assert_array_equal(vca.project(X), X)


def test_a_saved_model_keeps_its_equations_and_conserved_quantities(rng, tmp_path):
    X, groups = np.vstack([ellipse(rng, (r, r), 150) for r in (3, 5)]), np.repeat([0, 1], 150)
    save(VCA().fit(X, groups=groups), tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (loaded.equations(), loaded.conserved()) == ([], [x1**2 + x2**2])


def test_plots_show_the_zero_set_and_the_cut(rng):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    X = ellipse(rng)
    vca = VCA().fit(X)
    (curve,) = plots.zero_set(vca, X).lines
    np.testing.assert_allclose(np.hypot(*curve.get_data()), 5, atol=0.03)
    (cut,) = (each for each in plots.spectrum(vca).collections if each.get_label() == "cut")
    assert 0.06 < cut.get_segments()[0][0, 1] < 1
    pyplot.close("all")
    with pytest.raises(ValueError, match="2 or 3 columns"):
        plots.zero_set(VCA().fit(np.eye(4)), np.eye(4))


def test_terms_of_the_highest_degree_are_written_together(rng):
    (found,) = equations(VCA().fit(ellipse(rng, noise=0) + np.array([1, 2]))._model)
    assert as_text(found, ["x", "y"]) == "x^2 + y^2 - 2*x - 4*y - 20"


def test_a_long_equation_fits_above_its_plot(rng):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    names = ["the first column", "the second column"]
    points = pd.DataFrame(ellipse(rng, noise=0) + np.array([1, 2]), columns=names)
    ax = plots.zero_set(VCA().fit(points), points)
    title = ax.title.get_window_extent()
    pyplot.close(ax.figure)
    assert 0 < title.x0 < title.x1 < ax.figure.bbox.x1
    assert ax.get_title().endswith("= 0")


def test_a_quarter_of_a_circle_gives_the_circle(rng):
    angle = rng.uniform(0, np.pi / 2, 500)
    X = 5 * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.01, (500, 2))
    vca = VCA().fit(X)
    assert vca.equations() == [x1**2 + x2**2 - 25]
    np.testing.assert_allclose(vca.distance([[-6, -8], [-5, 0]]), [5, 0], atol=0.05)


@given(st.integers(0, 100), st.integers(3, 14), st.integers(2, 3))
def test_exact_points_are_no_outliers_of_their_own_ideal(seed, n_rows, n_columns):
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    assert not VCA(tol=0).fit(X).is_outlier(X).any()


def test_units_are_those_of_the_distance(rng):
    vca = VCA(tol=[0.1, 100], max_degree=2).fit(ellipse(rng) * [1, 1000])
    np.testing.assert_allclose(vca.units_, [1e-3, 1])
    np.testing.assert_allclose(vca.distance([[6, 0], [0, 6000]]), 1000, rtol=0.02)
