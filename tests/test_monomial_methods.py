import itertools
import tracemalloc
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from oracles import exact_counts, monomials, rational_points, span_distance
from sklearn.datasets import make_circles
from sympy.polys.orderings import grevlex

from vanishing import AVI, OAVI, VCA, VCAFeatures, load, save
from vanishing._errors import FitWarning, InputError
from vanishing._monomials import ascending

ABM = partial(OAVI, test="abm")
methods = pytest.mark.parametrize("method", [AVI, OAVI, ABM], ids=["AVI", "OAVI", "ABM"])
CROSS = pd.DataFrame([[1, 0], [-1, 0], [0, 1], [0, -1]], columns=["x", "y"])
x, y = sympy.symbols("x y")


def circle(n_rows, noise=0.0):
    angle = np.linspace(0, 6.2, n_rows)
    X = np.column_stack([np.cos(angle), np.sin(angle)])
    return X + noise * np.random.default_rng(0).standard_normal(X.shape)


def monic(expression, variables):
    """The coefficients by exponents, without rounding errors, with a leading one of 1."""
    terms = {t: float(c) for t, c in sympy.Poly(expression, *variables).terms()}
    largest = max(map(abs, terms.values()))
    terms = {t: c for t, c in terms.items() if abs(c) > 1e-10 * largest}
    return {t: c / terms[max(terms, key=grevlex)] for t, c in terms.items()}


def test_order_is_sympys_grevlex():
    found = [tuple(t.count(i) for i in range(3)) for t in ascending(monomials(3, 4))]
    assert found == sorted(found, key=grevlex)


@methods
def test_four_points_on_the_axes(method):
    model = method(tol=0).fit(CROSS)
    expected = [x * y, x**2 + y**2 - 1, y**3 - y] + [x * y**2] * (method is AVI)
    found = [monic(each, (x, y)) for each in model.equations(simplify=False)]
    assert found == [pytest.approx(monic(each, (x, y))) for each in expected]
    assert model.equations()[:2] in (expected[:2], expected[1::-1])
    assert model.hilbert_function_.tolist() == [1, 2, 1]
    assert model.stop_reason_ == "complete"


@pytest.mark.parametrize("seed", range(60))
def test_all_methods_give_the_exact_hilbert_function(seed):
    points = rational_points(seed)
    X, expected = np.array(points, dtype=float), exact_counts(points)[0]
    normalization = ["gradient", "paper"][seed // 4 % 2]
    for method in (VCA, AVI, OAVI, ABM):
        model = method(tol=0, normalization=normalization).fit(X)
        assert model.hilbert_function_.tolist() == expected
        assert np.abs(model.transform(X)).max() < 1e-9


@cache
def exact_groebner_basis(seed):
    points = rational_points(seed)
    variables = sympy.symbols(f"x1:{len(points[0]) + 1}")
    terms = monomials(len(variables), len(exact_counts(points)[0]))
    values = sympy.Matrix([[sympy.prod([p[i] for i in t]) for t in terms] for p in points])
    row = sympy.Matrix([[sympy.prod([variables[i] for i in t]) for t in terms]])
    null = [row.dot(vector) for vector in values.nullspace()]
    return sympy.groebner(null, *variables, order="grevlex", domain="QQ")


@methods
@pytest.mark.parametrize("seed", [s for s in range(40) if len(rational_points(s)[0]) <= 3][:16])
def test_generators_give_the_exact_ideal(method, seed):
    """They include the reduced Groebner basis, and any others reduce to zero by it."""
    basis = exact_groebner_basis(seed)
    model = method(tol=0).fit(np.array(rational_points(seed), dtype=float))
    found = [monic(each, basis.gens) for each in model.equations(simplify=False)]
    for element in basis.exprs:
        found.remove(pytest.approx(monic(element, basis.gens), rel=1e-7))
    assert method is AVI or not found
    for terms in found:
        exact = sympy.Poly({t: sympy.Rational(c) for t, c in terms.items()}, *basis.gens)
        remainder = sympy.Poly(basis.reduce(exact.as_expr())[1], *basis.gens)
        assert max(map(abs, remainder.coeffs())) < 1e-7


def published_loop(X, tol, abm):
    """OAVI and ABM as printed, on the tall matrix: the values of the generators."""
    kept, generators = [()], []
    for u in ascending(monomials(X.shape[1], 4))[1:]:
        if any(u[:k] + u[k + 1 :] not in kept for k in range(len(u))):
            continue
        A = np.column_stack([X[:, list(t)].prod(axis=1) for t in [*kept, u]])
        if abm:
            c = np.linalg.svd(A, full_matrices=False)[2][-1]
        else:
            c = np.append(-np.linalg.lstsq(A[:, :-1], A[:, -1])[0], 1)
        if np.mean((A @ c) ** 2) <= tol**2:
            generators.append(A @ c * np.sign(c[-1]))
        else:
            kept.append(u)
    return np.transpose(generators)


def standardized(X):
    return (X - X.mean(axis=0)) / np.linalg.norm(X.std(axis=0))


@pytest.mark.parametrize("test", ["regression", "abm"])
@pytest.mark.parametrize(("n_columns", "tol"), [(3, 0.1), (4, 0.03), (6, 0.004)])
def test_oavi_and_abm_match_their_transcription(test, n_columns, tol, rng):
    X = standardized(rng.uniform(size=(180, n_columns)) ** 2)
    expected = published_loop(X, tol, test == "abm")
    found = OAVI(tol, 4, "paper", test=test).fit_transform(X)
    assert expected.size
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_avi_spans_the_small_singular_vectors_in_echelon_form(rng):
    t = rng.uniform(-1, 1, 200)
    X = standardized(np.column_stack([t, t**2, t**3]) + rng.normal(0, 0.002, (200, 3)))
    A = np.column_stack([X[:, list(t)].prod(axis=1) for t in monomials(3, 2)]) / np.sqrt(200)
    _, singular_values, rotation = np.linalg.svd(A)
    model = AVI(0.01, 2, "paper").fit(X)
    assert model.degrees_.tolist() == [2] * np.sum(singular_values <= 0.01) == [2, 2, 2]
    assert span_distance(model.transform(X), A @ rotation[-3:].T) < 1e-9


def test_tau_keeps_noise_from_leading_a_generator():
    t = np.linspace(-1, 1, 100)
    X = np.column_stack([t**2, t]) + np.random.default_rng(0).normal(0, 0.005, (100, 2))
    assert AVI(0.01, 3).fit(X).hilbert_function_.tolist() == [1, 2, 2, 2]
    assert AVI(0.01, 3, tau=1e-9).fit(X).hilbert_function_.tolist() != [1, 2, 2, 2]


@methods
@given(st.integers(0, 2**32 - 1), st.floats(0.02, 0.6))
def test_tol_and_the_spectra_are_distances(method, seed, tol):
    X = np.random.default_rng(seed).normal(size=(30, 3)) * [2, 1, 0.5]
    model = method(tol, max_degree=3).fit(X)
    slopes = np.sqrt(np.mean(np.sum(model.gradient(X) ** 2, axis=2), axis=0))
    np.testing.assert_allclose(slopes, 1, rtol=1e-8)
    distances = np.sqrt(np.mean(model.transform(X) ** 2, axis=0))
    for degree, spectrum in enumerate(model._model.spectra, 1):
        levels, others = np.split(spectrum.levels, [spectrum.n_vanishing])
        np.testing.assert_allclose(np.sort(distances[model.degrees_ == degree]), levels, atol=1e-9)
        assert (others > tol).all()
        if method is not AVI or degree == model.degrees_.min(initial=9):
            assert (levels <= tol).all()


@methods
@pytest.mark.parametrize(
    "X",
    [circle(50), circle(50).astype(np.float32), circle(50) + 1e9, circle(200, 0.01)],
    ids=["exact", "float32", "shifted", "noisy"],
)
def test_defaults_find_the_circle(method, X):
    model = method().fit(X)
    assert model.degrees_.tolist() == [2]
    assert model.distance(X.mean(axis=0, dtype=float) + np.array([[2, 0]])) == pytest.approx(
        1, abs=0.03
    )


@methods
@pytest.mark.parametrize("tol", ["auto", [0.02, 2e-5]])
def test_columns_in_different_units(method, tol):
    X = circle(200, 0.01) / [1, 1000]
    model = method(tol, max_degree=2).fit(X)
    assert model.degrees_.tolist() == [2]
    assert model.distance([[0, 0.002]]) == pytest.approx(1, abs=0.05)
    assert model.transform(X).std() == pytest.approx(0.01, rel=0.2)


@methods
def test_defaults_invent_nothing(method, rng):
    assert method().fit(rng.uniform(size=(400, 2))).equations() == []


@methods
def test_scale_and_order_of_rows_change_nothing(method, rng):
    X = circle(60, 0.01)
    expected = method(0.02, 3).fit_transform(X)
    for scale in (1e-200, 1e200):
        found = method(0.02 * scale, 3).fit_transform(X * scale) / scale
        np.testing.assert_allclose(found, expected, atol=1e-10)
    repeated = rng.permutation(np.tile(X, (100, 1)))
    np.testing.assert_allclose(method(0.02, 3).fit(repeated).transform(X), expected, atol=1e-10)


@methods
@pytest.mark.parametrize(
    ("X", "tol", "hilbert_function"),
    [
        ([[0.1], [0.7]], 0, [1, 1]),
        ([[3.0, 4.0]], 0, [1]),
        ([[3.0, 4.0]] * 5, 0.1, [1]),
        (circle(20), 1e300, [1]),
        (np.random.default_rng(0).normal(size=(5, 20)), 0, [1, 4]),
        (np.random.default_rng(0).normal(size=(50, 3)), 0, [1, 3, 6, 10, 15, 15]),
        (list(itertools.product([-1, 0, 1], repeat=2))[:-1], 0, [1, 2, 3, 2]),
    ],
)
def test_small_and_degenerate_sets(method, X, tol, hilbert_function):
    model = method(tol).fit(X)
    assert model.hilbert_function_.tolist() == hilbert_function
    assert model.stop_reason_ == "complete"


def test_a_grid_gives_its_generators_before_rounding_stops_the_fit():
    grid = list(itertools.product(range(17), repeat=2))
    with pytest.warns(FitWarning, match="before degree 28"):
        assert OAVI(tol=0).fit(grid).degrees_.tolist() == [17, 17]


@methods
def test_defaults_keep_to_the_noisy_twisted_cubic(method, rng):
    t = rng.uniform(-1, 1, (400, 1))
    X = t ** np.arange(1, 4) + rng.normal(0, 0.02, (400, 3))
    assert method().fit(X).degrees_.tolist() == [2, 2, 2]


def test_only_avi_repeats_a_constant_column():
    X = np.column_stack([np.zeros(5), np.arange(5)])
    assert OAVI(tol=0).fit(X).degrees_.tolist() == [1, 5]
    assert AVI(tol=0).fit(X).degrees_.tolist() == [1, 2, 3, 4, 5, 5]


@methods
def test_limits_stop_the_fit_with_a_warning(method, rng):
    with pytest.warns(FitWarning, match="rounding errors"):
        line = method(tol=0).fit(np.linspace(0, 1, 100)[:, None])
    assert (line.stop_reason_, len(line.degrees_)) == ("unstable", 0)
    with pytest.warns(FitWarning, match="needs 5151 polynomials"):
        assert method(tol=0).fit(rng.normal(size=(200, 100))).stop_reason_ == "size_limit"
    assert method(tol=0, max_degree=1).fit(CROSS).stop_reason_ == "max_degree"


def test_memory_does_not_grow_with_rows():
    peaks = []
    for n_rows in (400_000, 1_200_000):
        rows = circle(n_rows, 0.01)
        tracemalloc.start()
        assert OAVI(0.02, 2).fit(rows).degrees_.tolist() == [2]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@methods
def test_features_survive_saving(method, tmp_path):
    X, labels = make_circles(200, noise=0.01, factor=0.5, random_state=0)
    features = VCAFeatures(method(0.02, 2)).fit(X, labels)
    assert np.array_equal(features.transform(X).argmin(axis=1), labels)
    for model in (features, method(0.02, 4).fit(X[labels == 0])):
        save(model, tmp_path / "model.npz")
        assert np.array_equal(load(tmp_path / "model.npz").transform(X), model.transform(X))


@pytest.mark.parametrize(
    "model",
    [
        AVI(tol=np.nan),
        AVI(tol=[1, 2, 3]),
        AVI(tau=0),
        AVI(tau="big"),
        AVI(normalization="paper"),
        OAVI(tol=1, normalization="paper"),
        OAVI(max_degree=0),
        OAVI(test="svd"),
    ],
)
def test_bad_settings_are_refused(model):
    with pytest.raises(InputError, match="must be"):
        model.fit(CROSS)
