"""With tol=0, VCA gives what exact arithmetic gives."""

import numpy as np
import pytest
from oracles import exact_counts, monomial_matrix, rational_points

from vanishing import VCA
from vanishing._errors import FitWarning

NORMALIZATIONS = ["gradient", "paper"]


def circle(n_points, rng):
    angle = rng.uniform(0, 2 * np.pi, n_points)
    return np.column_stack([np.cos(angle), np.sin(angle)])


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_counts_equal_those_of_exact_arithmetic(first_seed):
    for seed in range(first_seed, first_seed + 50):
        points = rational_points(seed)
        expected = exact_counts(points)
        for normalization in NORMALIZATIONS:
            vca = VCA(tol=0, normalization=normalization).fit(np.array(points, dtype=float))
            assert (list(vca.hilbert_function_), list(vca.degrees_)) == expected, seed
            assert vca.stop_reason_ == "complete"


@pytest.mark.parametrize("seed", range(40))
def test_generators_span_the_ideal_and_none_is_redundant(seed, rng):
    """Theorem 5.2, degree by degree, on the polynomials' values at generic points."""
    X = np.array(rational_points(seed), dtype=float)
    vca = VCA(tol=0).fit(X)
    assert np.abs(vca.transform(X)).max() < 1e-11
    elsewhere = rng.uniform(X.min() - 1, X.max() + 1, (600, X.shape[1]))
    generators = vca.transform(elsewhere)
    scaled = (elsewhere - elsewhere.mean()) / elsewhere.std()

    def rank_of_multiples(chosen, degree):
        multiples = [
            generators[:, [i]] * monomial_matrix(scaled, degree - vca.degrees_[i])
            for i in np.flatnonzero(chosen)
        ]
        stacked = np.hstack([np.zeros((600, 0)), *multiples])
        stacked /= np.linalg.norm(stacked, axis=0)
        return np.sum(np.linalg.svd(stacked, compute_uv=False) > 1e-9)

    for degree in range(1, min(vca.degrees_.max(), 5) + 1):
        n_polynomials = monomial_matrix(X, degree).shape[1]
        whole = rank_of_multiples(vca.degrees_ <= degree, degree)
        assert whole == n_polynomials - vca.hilbert_function_[: degree + 1].sum()
        earlier = rank_of_multiples(vca.degrees_ < degree, degree)
        assert whole == earlier + np.sum(vca.degrees_ == degree)


@pytest.mark.parametrize("normalization", NORMALIZATIONS)
def test_two_points_on_a_line(normalization):
    assert list(VCA(tol=0, normalization=normalization).fit([[0.1], [0.7]]).degrees_) == [2]


def test_one_point_has_a_generator_for_each_column():
    vca = VCA(tol=0).fit([[1.0, -2, 0, 4e9, 5]])
    assert list(vca.degrees_) == [1] * 5
    assert list(vca.hilbert_function_) == [1]


def test_null_vectors_survive_when_candidates_outnumber_rows(rng):
    assert np.sum(VCA(tol=0).fit(rng.normal(size=(5, 20))).degrees_ == 1) == 16


def test_generic_points_satisfy_nothing_of_low_degree(rng):
    assert VCA(tol=0).fit(rng.normal(size=(50, 3))).degrees_.min() == 5


def test_a_grid_has_two_generators():
    vca = VCA(tol=0).fit(np.mgrid[:17, :17].reshape(2, -1).T)
    assert list(vca.degrees_) == [17, 17]
    assert vca.hilbert_function_.sum() == 17 * 17


def test_a_grid_without_its_corner_needs_a_quartic():
    vca = VCA(tol=0).fit(np.mgrid[-1:2, -1:2].reshape(2, -1).T[:-1])
    assert list(vca.degrees_) == [3, 3, 4]
    assert np.abs(vca.transform([[1, 1]])).max() > 0.1


def test_repeated_rows_add_nothing(rng):
    X = rng.normal(size=(7, 2))
    once, often = VCA(tol=0).fit(X), VCA(tol=0).fit(np.repeat(X, 100, axis=0))
    assert list(once.degrees_) == list(often.degrees_) == [3, 3, 3]


@pytest.mark.parametrize(
    "stored",
    [np.float32, lambda X: X + 1e9, lambda X: X * 1e-200, lambda X: X * [1e12, 1e-6]],
    ids=["float32", "shifted", "tiny", "mixed units"],
)
def test_exact_means_up_to_the_rounding_of_the_input(stored, rng):
    vca = VCA(tol=0, max_degree=5).fit(stored(circle(50, rng)))
    assert list(vca.degrees_) == [2]


def test_noise_far_below_what_a_gram_matrix_resolves_is_seen(rng):
    X = circle(500, rng) + rng.normal(0, 1e-11, (500, 2))
    assert list(VCA(tol=2e-11, max_degree=2).fit(X).degrees_) == [2]
    assert list(VCA(tol=5e-12, max_degree=2).fit(X).degrees_) == []


def test_the_fit_stops_before_rounding_swamps_it():
    X = np.arange(100.0)[:, None] * [1, 2]
    with pytest.warns(FitWarning, match="rounding errors.*max_degree"):
        vca = VCA(tol=0).fit(X)
    assert vca.stop_reason_ == "unstable"
    assert list(vca.degrees_) == [1]


def test_high_degree_generators_vanish_row_by_row():
    X = np.arange(25.0)[:, None] * [1, 2]
    vca = VCA(tol=0).fit(X)
    assert list(vca.degrees_) == [1, 25]
    assert max(np.abs(vca.transform(row[None])).max() for row in X) < 1e-9
