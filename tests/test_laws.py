"""Short formulas come back short, wherever the noise is, and long ones are not cut down."""

import numpy as np
import pytest
import sympy

from vanishing import VCA, VCAOutlierDetector, load, save

x1, x2, x3 = sympy.symbols("x1:4")


def only_equation(X, **settings):
    (equation,) = VCA(**settings).fit(X).equations()
    return equation.as_coefficients_dict()


def orbits(rng, n=600):
    """Kepler's third law, which a conic matches to within this noise."""
    axis = rng.uniform(0.4, 30, n)
    return np.column_stack([axis, axis**1.5]) + rng.normal(0, [0.05, 0.3], (n, 2))


@pytest.mark.parametrize("n_rows", [300, 1500])
@pytest.mark.parametrize(("added", "proportional"), [(1, 0), (5, 0), (12, 0), (0, 0.01)])
def test_noise_in_the_result_alone(rng, n_rows, added, proportional):
    m, v = rng.uniform(1, 10, n_rows), rng.uniform(1, 20, n_rows)
    energy = m * v**2 / 2 * rng.normal(1, proportional, n_rows) + rng.normal(0, added, n_rows)
    terms = only_equation(np.column_stack([m, v, energy]))
    assert set(terms) == {x1 * x2**2, x3}
    assert terms[x3] / terms[x1 * x2**2] == pytest.approx(-2, rel=0.01)


def test_a_short_form_without_a_constant_gets_its_best_coefficient(rng):
    length = rng.uniform(0.1, 2, 1500)
    terms = only_equation(np.column_stack([length, length**0.5 * rng.normal(2.006, 0.004, 1500)]))
    assert set(terms) == {x1, x2**2}
    assert terms[x1] / terms[x2**2] == pytest.approx(-(2.006**2), rel=1e-3)


def test_a_power_law_is_preferred_to_a_conic_and_extrapolates(rng, tmp_path):
    save(VCA().fit(X := orbits(rng)), tmp_path / "model")
    vca = load(tmp_path / "model")
    assert (vca.equations(), vca.degrees_.tolist()) == ([x1**3 - x2**2], [3])
    assert vca.hilbert_function_[:5].tolist() == [1, 2, 3, 3, 3]
    assert set(vca.equations(simplify=False)[0].as_coefficients_dict()) == {x1**3, x2**2}
    assert np.mean(np.sum((vca.gradient(X) * vca.units_) ** 2, axis=2)) == pytest.approx(1)
    assert vca.is_outlier([[100, 1000], [100, 900]]).tolist() == [False, True]


def test_a_power_law_stays_within_max_degree(rng):
    assert VCA(max_degree=2).fit(orbits(rng)).degrees_.tolist() == [2]


def test_the_detector_uses_a_power_law(rng):
    detector = VCAOutlierDetector().fit(orbits(rng))
    assert detector.equations() == [x1**3 - x2**2]
    assert detector.predict([[16, 64], [16, 69]]).tolist() == [1, -1]


def test_a_law_is_not_replaced_by_its_square(rng):
    X = rng.uniform(1, 5, (500, 2))
    terms = only_equation(np.column_stack([X, X.prod(axis=1) + rng.normal(0, 0.1, 500)]))
    assert set(terms) == {x1 * x2, x3}


@pytest.mark.parametrize("seed", range(4))
def test_proportional_noise_adds_no_second_equation(seed):
    rng = np.random.default_rng(seed)
    m, v = rng.uniform(1, 3, (2, 400))
    X = np.column_stack([m, v, m * v * v / 2 * rng.normal(1, 0.01, 400)])
    assert set(only_equation(X)) == {x1 * x2**2, x3}


def test_a_law_of_the_generators_degree_raises_few_false_alarms():
    def measured(seed, n):
        rng = np.random.default_rng(seed)
        return rng.uniform(1, 5, (n, 1)) ** [1, 1.5] * rng.normal(1, 0.01, (n, 2))

    assert VCA().fit(measured(14, 400)).is_outlier(measured(99, 2000)).mean() < 0.01


def test_rows_where_a_law_is_flat_raise_few_false_alarms():
    def measured(seed, n):
        rng = np.random.default_rng(seed)
        return rng.normal(np.exp(rng.uniform(-1, 3.4, (n, 1)) * [1, 1.5]), [0.07, 0.35])

    flags = [VCA().fit(measured(seed, 400)).is_outlier(measured(99, 2000)) for seed in range(3, 9)]
    assert np.mean(flags) < 0.01


def test_a_time_stamp_does_not_stand_in_for_a_constant(rng):
    X = np.column_stack([orbits(rng), 1.7e9 + 60 * np.arange(600)])
    assert VCA().fit(X).equations() == [x1**3 - x2**2]


@pytest.mark.parametrize("seed", range(3))
def test_a_true_correction_as_large_as_the_noise_is_kept(seed):
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(-2, 2, (2, 2000))
    w = u * v + 0.01 * (u + v + u * u + 1)
    X = np.column_stack([u, v, w]) + rng.normal(0, 0.01, (2000, 3))
    assert set(only_equation(X)) == {x1 * x2, x1**2, x1, x2, x3, sympy.S.One}
