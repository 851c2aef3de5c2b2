"""The standard errors of polynomial laws, and `solve`."""

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.signal import lfilter

from vanishing import VCA, load, save
from vanishing._cli import main
from vanishing._equations.solve import branches


def parabola(noise):
    t = np.linspace(0, 3, len(noise))
    return pd.DataFrame({"t": t, "y": 50.37 - 4.905 * t**2 + noise})


def test_errors_are_those_of_least_squares(rng):
    table = parabola(rng.normal(0, 0.05, 300))
    (law,) = VCA().fit(table).laws_
    values, covariance = np.polyfit(table.t**2, -table.y, 1, cov=True)
    assert list(law.coefficients) == ["t^2", "y", "1"]
    assert (law.coefficients["y"], law.standard_errors["y"]) == (1, 0)
    misses = np.array([law.coefficients["t^2"], law.coefficients["1"]]) - values
    assert (np.abs(misses) < 0.3 * np.sqrt(np.diag(covariance))).all()
    np.testing.assert_allclose(law.covariance[::2, ::2], covariance, rtol=0.25)


def test_errors_widen_where_residuals_run_on(rng):
    noise = lfilter([1], [1, -0.7], rng.normal(0, 0.03, 600))
    errors = [
        VCA().fit(parabola(each)).laws_[0].standard_errors["1"]
        for each in (noise, rng.permutation(noise))
    ]
    assert errors[0] / errors[1] == pytest.approx(np.sqrt(1.7 / 0.3), rel=0.35)


@pytest.mark.parametrize("tol", ["auto", 0.04])
def test_intervals_of_a_circle_cover(tol):
    scores = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        angle = rng.uniform(0, 2 * np.pi, 150)
        X = rng.normal(
            [3.137, -1.281] + 2.3 * np.column_stack([np.cos(angle), np.sin(angle)]), 0.02
        )
        (law,) = VCA(tol, 2).fit(X).laws_
        truth = {"x1": -6.274, "x2": 2.562, "1": 3.137**2 + 1.281**2 - 2.3**2}
        scores += [(law.coefficients[k] - truth[k]) / law.standard_errors[k] for k in truth]
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.4


def test_an_exact_law_has_no_errors(rng):
    a, b = rng.uniform(1, 5, (2, 50))
    (law,) = VCA().fit(np.column_stack([a, b, a * b])).laws_
    assert law.coefficients == {"x1*x2": 1, "x3": -1}
    assert not law.covariance.any()
    assert str(law) == "x1*x2 - x3 = 0"


def test_text_latex_and_files_hold_the_errors(rng, tmp_path, capsys):
    save(vca := VCA().fit(parabola(rng.normal(0, 0.05, 300))), path := str(tmp_path / "m"))
    (law,) = vca.laws_
    np.testing.assert_array_equal(load(path).laws_[0].covariance, law.covariance)
    measured = f"({law.coefficients['t^2']:.4f} ± {law.standard_errors['t^2']:.4f})"
    assert str(law).startswith(f"{measured}*t^2 + y - (50.3")
    assert main(["export", path, "--to", "latex", "-o", "-"]) == 0
    assert measured.replace("±", r"\pm") in capsys.readouterr().out


@pytest.mark.parametrize(
    ("side", "count"),
    [
        ("x**2 + a**2 - 25", 2),
        ("x**3 + a", 1),
        ("x**2 + 1", 0),
        ("(x - a)*(x**2 - a - 1)", 3),
        ("8.2*x/(x + 1.7) - a", 1),
        ("5.1/(1 + 11.0*x**-2.6) - a", 1),
        ("3*exp(-38.1/(x - 4.6)) - a", 1),
        ("sqrt(x**2 + 0.3*x + 0.1) - a", 2),
        ("3*cos(x)**2 + 0.2*cos(x) - a", 4),
        ("x**3 - 7*x + a", 3),
    ],
)
def test_each_branch_solves_the_equation(side, count):
    side, (x, a) = sympy.sympify(side), sympy.symbols("x a")
    roots = [complex(each.subs(a, 1.3).evalf()) for each in branches(side, x)]
    assert len({round(each.real, 8) for each in roots}) == len(roots) == count
    for root in roots:
        assert abs(root.imag) < 1e-9
        assert abs(side.subs({a: 1.3, x: root.real})) < 1e-9


def test_solve_says_what_it_cannot_do():
    (law,) = VCA().fit(parabola(np.zeros(40))).laws_
    assert [each.subs("y", 50.37 - 4.905 * 4) for each in law.solve("t")] == pytest.approx([2, -2])
    with pytest.raises(ValueError, match=r"Choose one of \['t', 'y'\]"):
        law.solve("z")
    with pytest.raises(ValueError, match="closed form"):
        branches(sympy.sympify("x*exp(x) - a"), sympy.Symbol("x"))
