"""Each example runs, draws its picture, and shows what it says that it shows."""

import runpy
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("matplotlib")


@pytest.fixture
def run(tmp_path):
    def run(name, **reduced):
        script = Path(__file__).parents[1] / "examples" / f"{name}.py"
        result = runpy.run_path(str(script))["main"](tmp_path / "pictures", **reduced)
        (picture,) = (tmp_path / "pictures").iterdir()
        assert picture.read_bytes().startswith(b"\x89PNG")
        return result

    return run


def test_each_embedding_separates_the_rings(run):
    in_the_plane, *embedded = run("two_rings")
    assert in_the_plane >= 10
    assert embedded == [0, 0, 0]


def test_only_the_kernel_misses_the_circle(run):
    plane, (kernel, monomials, vca) = run("kernel_null_space")
    assert kernel.shape[1] == 25
    assert np.abs(kernel).max() < 1e-10
    circle = np.abs(np.sum(plane**2, axis=1, keepdims=True) - 1)
    np.testing.assert_allclose(np.abs(monomials), circle, atol=1e-10)
    np.testing.assert_allclose(np.abs(vca), circle / 2, atol=1e-10)


def test_avi_depends_on_order_and_repeats_itself(run):
    changes, counts = run("avi_claims")
    assert changes["VCA"] < 1e-9 < 0.1 < changes["AVI"]
    assert counts == {"AVI": list(range(3, 14)), "OAVI": [2] * 11, "VCA": [2] * 11}


def test_vca_learns_the_toy_problem_before_the_svm(run):
    ((vca, *_, svm),) = run("learning_curves", sizes=[40], n_trials=2)[:, :, 1]
    assert vca < svm < 50
