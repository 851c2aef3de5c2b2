"""The held-out error of each size that a fit tried, and its picture."""

import numpy as np
import pytest
from haste import haste
from matplotlib.figure import Figure
from sklearn.datasets import load_digits, load_iris
from sklearn.model_selection import train_test_split

from vanishing import VCA, VCAClassifier, VCARegressor, load, plots, save

X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), train_size=900, random_state=0)


@pytest.fixture(scope="module", params=["auto", 300])
def model(request):
    return VCAClassifier(request.param, random_state=0).fit(X, y)


def test_the_frontier_has_the_model_between_other_sizes(model, tmp_path):
    found, sizes = model._model.frontier, model.frontier_
    place = sizes.index((model.n_ops_, model.n_bytes_, found.error))
    assert 0 < place < len(sizes) - 1
    assert sizes == sorted(sizes)
    assert sizes[0].error > found.error
    assert -0.01 < found.error - (1 - model.score(X_new, y_new)) < 0.05
    assert 0.02 < found.linear_error < 0.07
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").frontier_ == sizes


def test_a_model_of_a_few_dozen_operations_is_not_halved_again(rng):
    x = rng.normal(size=(2000, 8))
    easy = VCAClassifier(random_state=0).fit(x, x[:, 0] + 0.7 * rng.normal(size=2000) > 2)
    assert easy.n_ops_ >= 50


def test_labels_of_pure_noise_are_not_learnt_from_the_held_out_rows(rng):
    model = VCAClassifier(100, random_state=0).fit(X[:300], rng.integers(2, size=300))
    assert min(size.error for size in model.frontier_) > 0.38


@pytest.mark.parametrize("settings", [{"refine": False}, {"precision": "int8"}, {"unknown": 0.1}])
@haste()
def test_every_kind_of_model_is_on_its_frontier(settings):
    model = VCAClassifier(80, random_state=0, **settings).fit(*load_iris(return_X_y=True))
    assert (model.n_ops_, model.n_bytes_) in [size[:2] for size in model.frontier_]


def test_the_picture_marks_the_model_and_a_linear_one(model, rng):
    x = rng.normal(size=(100, 2))
    for each in (model, VCARegressor(40, random_state=0).fit(x, x[:, 0] * np.sin(x[:, 1]))):
        ax, found = plots.frontier(each, Figure().add_subplot()), each._model.frontier
        assert list(ax.lines[0].get_xdata()) == [size.ops for size in each.frontier_]
        assert [marks.get_offsets()[0].tolist() for marks in ax.collections] == [
            [each.n_ops_, 100 * found.error],
            [found.linear_ops, 100 * found.linear_error],
        ]


def test_a_picture_needs_held_out_rows():
    with pytest.raises(ValueError, match="no rows to hold out"):
        plots.frontier(VCAClassifier().fit([[0], [1]], [0, 1]))
    with pytest.raises(ValueError, match="takes a fitted VCAClassifier"):
        plots.frontier(VCA())
