"""What `tol` means, what a fit does not depend on, and how it fails."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from vanishing import VCA
from vanishing._errors import FitWarning


def twisted_cubic(rng, n_rows=300, noise=0.002):
    t = rng.uniform(-1, 1, n_rows)
    return np.column_stack([t, t**2, t**3]) + rng.normal(0, noise, (n_rows, 3))


def cubic_curve(rng, n_rows=300):
    return twisted_cubic(rng, n_rows)[:, [0, 2]]


CASES = {
    "repeated exact levels": (lambda rng: rng.normal(size=(5, 8)), {"tol": 0}),
    "interpolating": (lambda rng: rng.normal(size=(12, 3)), {"tol": 0, "normalization": "paper"}),
    "noisy": (twisted_cubic, {"tol": 0.004, "max_degree": 4}),
    "loose": (lambda rng: rng.normal(size=(200, 3)) * [3, 2, 1], {"tol": 0.7}),
}


@given(st.integers(0, 2**32 - 1), st.sampled_from(list(CASES)))
def test_the_order_of_rows_and_columns_changes_nothing(seed, case):
    rng = np.random.default_rng(seed)
    points, settings = CASES[case]
    X = points(rng)
    new, columns = rng.normal(size=(20, X.shape[1])), rng.permutation(X.shape[1])
    values = VCA(**settings).fit(X).transform(new)
    shuffled = VCA(**settings).fit(rng.permutation(X)[:, columns]).transform(new[:, columns])
    assert values.size
    np.testing.assert_allclose(shuffled, values, atol=1e-6 * np.abs(values).max())


def test_levels_repeated_by_symmetry_do_not_turn_with_row_order(rng):
    angle = np.arange(24) * 2 * np.pi / 24
    X = np.column_stack([np.cos(angle), np.sin(angle)]) * (1 + 0.3 * (np.arange(24) % 2))[:, None]
    first, second = (VCA(tol=0.7, max_degree=2).fit(rng.permutation(X)) for _ in range(2))
    assert list(first.degrees_) == [2, 2, 2]
    np.testing.assert_allclose(first.transform(X), second.transform(X), atol=1e-9)


@pytest.mark.parametrize("points", [twisted_cubic, cubic_curve])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e7])
def test_generators_measure_distance_in_the_units_of_the_data(points, scale, rng):
    X = points(rng, 2000) * scale
    vca = VCA(tol=0.004 * scale, max_degree=4).fit(X)
    assert list(vca.degrees_) == ([2, 2, 2] if points is twisted_cubic else [3])
    np.testing.assert_allclose((vca.gradient(X) ** 2).sum(axis=2).mean(axis=0), 1, rtol=1e-6)
    np.testing.assert_allclose(vca.transform(X).std(axis=0), 0.002 * scale, rtol=0.1)


def test_rotating_the_points_rotates_the_generators(rng):
    X, rotation = twisted_cubic(rng), np.linalg.qr(rng.normal(size=(3, 3)))[0]
    values, turned = (VCA(tol=0.004, max_degree=3).fit_transform(Z) for Z in (X, X @ rotation))
    np.testing.assert_allclose(np.abs(values), np.abs(turned), atol=1e-8)


@pytest.mark.parametrize(
    "stored", [np.int8, sparse.csr_array, sparse.csc_matrix, np.asfortranarray]
)
def test_storage_changes_nothing(stored, rng):
    X = rng.integers(-2, 3, (9, 3)).astype(float)
    expected = VCA(tol=0).fit(X).transform(X + 1)
    np.testing.assert_allclose(
        VCA(tol=0).fit(stored(X)).transform(stored(X + 1)), expected, atol=1e-9
    )


def test_working_memory_does_not_grow_with_the_rows(rng):
    peaks = []
    for n_rows in (60_000, 600_000):
        X = rng.normal(size=(n_rows, 6))
        tracemalloc.start()
        VCA(tol=0.01, max_degree=2).fit(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_too_many_candidates_cut_the_fit_short_with_advice(rng):
    with pytest.warns(FitWarning, match="before degree 2.*max_degree=1"):
        vca = VCA(tol=0).fit(rng.normal(size=(150, 160)))
    assert vca.stop_reason_ == "size_limit"
    assert list(vca.degrees_) == [1] * 11


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match=r"1000000 columns.*limit"):
        VCA().fit(sparse.csr_array((3, 10**6)))


@pytest.mark.parametrize(
    "setting",
    [{"tol": -1}, {"tol": np.nan}, {"tol": "big"}, {"max_degree": 0}, {"normalization": "unit"}],
)
def test_bad_settings_are_named(setting, rng):
    with pytest.raises(ValueError, match=f"^{next(iter(setting))} must be"):
        VCA(**setting).fit(rng.normal(size=(9, 2)))


def test_the_wrong_number_of_columns_names_both_counts(rng):
    with pytest.raises(ValueError, match=r"1 features.*2 features"):
        VCA().fit(cubic_curve(rng)).transform([[1.0]])
