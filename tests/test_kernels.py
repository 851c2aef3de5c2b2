import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import exact_counts, monomial_matrix, rational_points
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_circles
from sklearn.decomposition import KernelPCA
from sklearn.metrics import pairwise_kernels
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from vanishing._errors import FitWarning, InputError
from vanishing.kernels import (
    GramTransformer,
    center,
    embed,
    embedding_size,
    estimate_gamma,
    gram,
    is_psd,
    monomial_null_space,
)

KERNELS = ["linear", "polynomial", "paraboloid", "gaussian", "laplacian", "sigmoid"]
seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize(
    ("u", "v", "settings", "expected"),
    [
        ([1e9], [1e9 + 1], {"gamma": 1}, 0.367879),
        ([0, 0], [3, 4], {"kernel": "laplacian", "gamma": 1}, 0.006738),
        ([0, 0], [3, 4], {"kernel": "laplacian", "gamma": 1, "norm": 1}, 0.000912),
        ([0, 0], [3e200, 4e200], {"kernel": "laplacian", "gamma": 1e-200}, 0.006738),
        ([0, 0], [3e-200, 4e-200], {"kernel": "laplacian", "gamma": 1e200}, 0.006738),
        ([1e200], [-1e200], {"gamma": 1}, 0),
        ([1, 2], [3, -1], {"kernel": "paraboloid"}, 51),
        ([1, 2], [3, 1], {"kernel": "polynomial"}, 216),
    ],
)
def test_known_values(u, v, settings, expected):
    assert gram([u], [v], **settings)[0, 0] == pytest.approx(expected, abs=5e-7)
    assert gram([u, v], **settings)[0, 1] == pytest.approx(expected, abs=5e-7)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian", "sigmoid"])
def test_agrees_with_scikit_learn_across_tiles(kernel, rng):
    X, Y = rng.normal(size=(600, 7)), rng.normal(size=(450, 7))
    settings = {"gamma": 0.3, "degree": 5, "coef0": -0.5}
    for other in (None, Y):
        expected = pairwise_kernels(X, other, kernel, filter_params=True, **settings)
        found = gram(X, other, kernel, norm=1, **settings)
        np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("kernel", KERNELS)
def test_exactly_symmetric_and_the_same_for_sparse_input(kernel, rng):
    X = rng.normal(size=(530, 9))
    K = gram(X, kernel=kernel)
    assert np.array_equal(K, K.T)
    assert np.array_equal(K, gram(sparse.csr_array(X), kernel=kernel))


@given(seeds, st.integers(0, 12), st.integers(1, 200))
def test_distances_are_accurate_for_clusters_far_apart(seed, digits, n_clusters):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_clusters, 3))[rng.integers(n_clusters, size=300)] * 10.0**digits
    X += rng.normal(size=X.shape) * 10.0 ** rng.integers(-9, 1, size=(300, 1))
    for kernel, metric in [("gaussian", "sqeuclidean"), ("laplacian", "euclidean")]:
        K = gram(X, kernel=kernel, gamma=0.7)
        assert np.abs(K - np.exp(-0.7 * cdist(X, X, metric))).max() < 1e-12
        assert (np.diag(K) == 1).all()


def test_gram_needs_little_memory_beyond_its_result(rng):
    X = rng.normal(size=(3000, 5))
    tracemalloc.start()
    K = gram(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.15 * K.nbytes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gram([[1, 2]], [[1]]), "X has 2 columns and Y has 1"),
        (lambda: gram([[np.nan]]), "NaN"),
        (lambda: gram([1, 2]), "2D"),
        (lambda: gram([[1]], kernel="cosine"), "kernel must be one of 'linear'"),
        (lambda: gram([[1]], gamma=np.nan), "gamma must be"),
        (lambda: gram([[1]], gamma=-1), "gamma must be"),
        (lambda: gram([[1]], degree=2.5), "degree must be"),
        (lambda: gram([[1]], coef0=np.inf), "coef0 must be"),
        (lambda: gram([[1]], norm=3), "norm must be"),
        (lambda: gram([[1e200]], kernel="polynomial"), "overflows"),
        (lambda: gram([[1]], [[-1e200]], kernel="paraboloid"), "overflows"),
        (lambda: gram([[1e200]], kernel="linear"), "overflows"),
        (lambda: embed([[1e200]]), "overflows"),
        (lambda: embed([[1]], "gaussian"), "finite embedding"),
        (lambda: embed([[1]], coef0=-1), "real embedding"),
        (lambda: is_psd([[1, 2]]), "square"),
        (lambda: center([[1, 2]]), "Give it as train"),
        (lambda: estimate_gamma([[1], [1]]), "distinct"),
        (lambda: estimate_gamma([[0], [1e200]]), "Rescale"),
        (lambda: estimate_gamma([[0], [1]], "sigmoid"), "to estimate gamma"),
        (lambda: GramTransformer(gamma="scale").fit([[1]]), "'median'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_centring_is_centring_the_embedding(rng):
    train, test = rng.normal(size=(20, 3)), rng.normal(size=(5, 3))
    mean = embed(train).mean(axis=0)
    A, B = embed(train) - mean, embed(test) - mean
    K = gram(train, kernel="polynomial")
    np.testing.assert_allclose(center(K), A @ A.T, atol=1e-10)
    np.testing.assert_allclose(center(gram(test, train, "polynomial"), K), B @ A.T, atol=1e-10)
    assert np.array_equal(center(K), center(K).T)


@given(seeds, st.sampled_from(KERNELS[:-1]), st.sampled_from([np.float32, np.float64]))
def test_singular_gram_matrices_are_semidefinite(seed, kernel, dtype):
    rng = np.random.default_rng(seed)
    K = gram(rng.normal(size=(rng.integers(1, 80), 2)), kernel=kernel)
    assert is_psd(K.astype(dtype))
    assert is_psd(center(K).astype(dtype))


def test_what_is_not_semidefinite():
    assert not is_psd(gram([[0], [1], [3], [-1]], kernel="sigmoid", gamma=1, coef0=-1))
    assert not is_psd([[1, 1], [0, 1]])
    for scale in (1e-200, 1, 1e200):
        assert not is_psd(scale * np.diag([1, -1e-9]))
        assert is_psd(scale * np.diag([1.0, 0.0]))


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian"])
def test_estimated_gamma_puts_the_median_at_one_over_e(kernel, rng):
    X = rng.normal(size=(1500, 4)) * 50 + 1e9
    gamma = estimate_gamma(X, kernel)
    assert np.median(gram(X, kernel=kernel, gamma=gamma)) == pytest.approx(1 / np.e, rel=0.05)
    assert estimate_gamma(np.vstack([X[::-1], X[:9]]), kernel) == gamma


def test_the_two_embeddings_of_the_plane():
    u, v = embed([[1, 2], [3, -1]], "paraboloid")
    assert (u.tolist(), u @ v) == ([1, 2, 5], 51)
    np.testing.assert_allclose(embed([[2, 3]], degree=2, coef0=0), [[4, 9, 6 * np.sqrt(2)]])


@given(seeds, st.sampled_from(KERNELS[:3]), st.integers(1, 6), st.sampled_from([0, 0.5, 1, 3]))
def test_dot_products_of_an_embedding_equal_its_kernel(seed, kernel, degree, coef0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(6, rng.integers(1, 6)))
    settings = {"kernel": kernel, "degree": degree, "coef0": coef0}
    embedded, K = embed(X, gamma=0.6, **settings), gram(X, gamma=0.6, **settings)
    assert embedded.shape == (6, embedding_size(X.shape[1], **settings))
    np.testing.assert_allclose(embedded @ embedded.T, K, atol=1e-13 * K.max())


@pytest.mark.parametrize("function", [embed, monomial_null_space])
def test_a_size_past_the_limit_is_stated_and_refused(function):
    with pytest.raises(InputError, match=r"3 rows of 2,5\d\d,\d{3},\d{3},\d{3} .* GB"):
        function(np.ones((3, 784)), degree=5)
    with pytest.raises(InputError, match="max_bytes"):
        function(np.ones((3, 784)), degree=5000)
    with pytest.raises(InputError, match="max_bytes"):
        function(np.ones((3, 2)), degree=2, max_bytes=100)


@pytest.mark.parametrize("seed", range(24))
def test_null_space_has_the_exact_dimension_and_vanishes(seed):
    points = rational_points(seed)
    X = np.array(points, dtype=float)
    powers, coefficients = monomial_null_space(X, 3)
    assert len(powers) == monomial_matrix(X, 3).shape[1]
    assert len(coefficients) == len(powers) - sum(exact_counts(points)[0][:4])
    assert np.abs(np.prod(X[:, None] ** powers, axis=2) @ coefficients.T).max(initial=0) < 1e-11


def test_null_space_finds_the_circle_and_refuses_what_rounding_hides():
    angle = np.linspace(0, 6, 50)
    X = np.column_stack([np.cos(angle), np.sin(angle)])
    for dtype in (np.float32, np.float64):
        powers, (circle,) = monomial_null_space(X.astype(dtype), 2)
        assert powers.tolist() == [[0, 0], [0, 1], [1, 0], [0, 2], [1, 1], [2, 0]]
        np.testing.assert_allclose(circle / circle[-1], [-1, 0, 0, 1, 0, 1], atol=1e-6)
    with pytest.raises(InputError, match="Centre and scale"):
        monomial_null_space(X + 1e9, 2)
    with pytest.raises(InputError, match="Rounding errors"):
        monomial_null_space(np.arange(50.0)[:, None], 30)


def test_linear_kernel_pca_of_collinear_points():
    X = [[0, 0], [1, 1], [5, 5]]
    model = make_pipeline(GramTransformer("linear"), KernelPCA(2, kernel="precomputed"))
    expected = np.column_stack([np.sqrt(2) * np.array([-2, -1, 3]), np.zeros(3)])
    for found in (model.fit_transform(X), model.transform(X)):
        np.testing.assert_allclose(found * np.sign(found[2, 0]), expected, atol=1e-12)


def test_svc_pipeline_matches_svc_and_can_be_tuned():
    X, y = make_circles(120, noise=0.1, factor=0.5, random_state=0)
    model = make_pipeline(GramTransformer(gamma="median"), SVC(kernel="precomputed"))
    model.fit(X[:80], y[:80])
    reference = SVC(gamma=model[0].gamma_).fit(X[:80], y[:80])
    np.testing.assert_allclose(
        model.decision_function(X[80:]), reference.decision_function(X[80:]), atol=1e-6
    )
    grid = {"gramtransformer__kernel": ["linear", "paraboloid"], "gramtransformer__gamma": [None]}
    search = GridSearchCV(model, grid, cv=3).fit(X, y)
    assert search.best_params_["gramtransformer__kernel"] == "paraboloid"


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
@pytest.mark.parametrize("kernel", ["sigmoid", "polynomial"])
def test_an_indefinite_gram_matrix_warns(kernel, method):
    with pytest.warns(FitWarning, match="not positive semidefinite"):
        getattr(GramTransformer(kernel, gamma=1, coef0=-1), method)([[0], [1], [3], [-1]])
