"""VCA against a literal transcription of the paper, and the paper's theorems."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import paper_vca, span_distance

from vanishing import VCA, VCAFeatures

seeds = st.integers(0, 2**32 - 1)


def noisy_quadric(rng, n_rows=60):
    """A noisy ellipsoid in a hyperplane of R^4."""
    X = rng.normal(size=(n_rows, 3))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X @ np.linalg.qr(rng.normal(size=(4, 4)))[0][:3] * [3, 2, 2, 1] + rng.normal(
        5, 0.01, (n_rows, 4)
    )


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("points", "epsilon", "max_degree"),
    [
        (lambda rng: rng.normal(size=(30, 3)), 1e-9, 4),
        (lambda rng: rng.normal(size=(200, 2)) * [5, 0.5] + 7, 1e-9, 5),
        (lambda rng: noisy_quadric(rng)[:, :3] * 40, 0.01, 2),
        (lambda rng: noisy_quadric(rng) / 30, 0.01, 2),
    ],
    ids=["interpolating", "no generators", "noisy quadric", "noisy plane and quadric"],
)
def test_spectra_and_spans_agree_with_the_figures(points, epsilon, max_degree, seed):
    rng = np.random.default_rng(seed)
    X = points(rng)
    elsewhere = X.mean(axis=0) + X.std(axis=0) * rng.normal(size=(100, X.shape[1]))
    vca = VCA(tol=epsilon, max_degree=max_degree, normalization="paper").fit(X)
    layers = paper_vca(X, epsilon, max_degree, elsewhere)
    values = vca.transform(np.vstack([X, elsewhere]))
    assert list(vca.hilbert_function_[1:]) == [len(F) for F, _, _ in layers]
    for degree, (spectrum, (_, V, D)) in enumerate(zip(vca._model.spectra, layers, strict=True), 1):
        levels = np.pad(spectrum.levels[::-1], (0, len(D) - len(spectrum.levels)))
        np.testing.assert_allclose(levels, D, rtol=1e-7, atol=1e-12)
        ours = values[:, vca.degrees_ == degree]
        theirs = [g for g in V if np.abs(g).max() > 1e-10]
        assert bool(theirs) == bool(ours.size)
        if theirs:
            assert span_distance(ours, np.transpose(theirs)) < 1e-6
            assert span_distance(np.transpose(theirs)[:, :1], ours) < 1e-6
            norms = np.linalg.norm(ours[: len(X)], axis=0)
            np.testing.assert_allclose(norms, spectrum.levels[: len(norms)], atol=1e-10)


def test_multiples_are_dropped_under_noise_too(rng):
    X = noisy_quadric(rng, 200) / 30
    vca = VCA(tol=0.006, max_degree=4, normalization="paper").fit(X)
    layers = paper_vca(X, 0.006, 4, X[:0])
    assert list(vca.degrees_) == [1, 2]
    assert list(vca.hilbert_function_) == [1, *(len(F) for F, _, _ in layers)] == [1, 3, 5, 7, 9]


@given(seeds, st.sampled_from([0, 1e-3, 0.05, 0.5, 10]), st.sampled_from(["gradient", "paper"]))
def test_theorem_5_1_bounds_the_output(seed, tol, normalization):
    rng = np.random.default_rng(seed)
    m, n = rng.integers(1, 16), rng.integers(1, 5)
    vca = VCA(tol=tol, normalization=normalization).fit(rng.normal(size=(m, n)))
    size = vca.hilbert_function_.sum()
    assert vca.stop_reason_ == "complete"
    assert len(vca._model.spectra) <= m + 1
    assert 1 <= vca.degrees_.max() <= m
    assert size <= m
    assert len(vca.degrees_) <= size**2 * min(size, n) + n


@given(seeds)
def test_theorem_5_2_only_the_points_are_common_zeros(seed):
    rng = np.random.default_rng(seed)
    lattice = rng.permutation(np.mgrid[:4, :4, :2].reshape(3, -1).T)
    X, others = np.split(lattice, [rng.integers(1, len(lattice))])
    vca = VCA(tol=0).fit(X)
    assert vca.hilbert_function_.sum() == len(X)
    assert np.abs(vca.transform(X)).max() < 1e-11
    assert np.abs(vca.transform(others)).max(axis=1).min() > 1e-4


@given(seeds)
def test_theorem_7_1_negative_weights_on_the_own_class_separate(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(24, rng.integers(2, 5))), rng.permutation(24) % 3
    features = VCAFeatures(VCA(tol=0)).fit(X, y)
    scores = -features.transform(X) @ (features.feature_classes_[:, None] == features.classes_)
    assert (scores.argmax(axis=1) == y).all()
    assert np.diff(np.sort(scores), axis=1)[:, -1].min() > 1e-8
