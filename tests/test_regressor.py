"""`VCARegressor`: planted functions, budgets, bad input, and its trainer against exact answers."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from haste import haste
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GroupKFold, cross_validate

from vanishing import VCARegressor, load, save
from vanishing._fitting.regressor import marquardt
from vanishing._fitting.regressor.task import thinned
from vanishing._fitting.regressor.teacher import with_lessons
from vanishing._fitting.training.examples import Examples
from vanishing._fitting.training.layers import Dense
from vanishing._model.steps import Absolute, Products


def rows(n_rows, n_columns=2, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (n_rows, n_columns))


def smooth(X):
    return np.sin(2 * X[:, 0]) * np.exp(X[:, 1])


def kinked(X):
    return np.abs(X[:, 0] - 0.2) + 2 * np.maximum(X[:, 1], 0.3)


def fit(X, y, max_ops=120, **settings):
    more = {name: settings.pop(name) for name in ("sample_weight", "groups") if name in settings}
    return VCARegressor(max_ops, random_state=0, **settings).fit(X, y, **more)


def error(model, X, y):
    """The RMS error of each target, as a share of its spread."""
    return np.sqrt(np.mean((model.predict(X) - y) ** 2, axis=0)) / np.std(y, axis=0)


def kinds_of_step(model):
    return {type(step) for step in model._model.circuit.steps}


X, NEW = rows(1200), rows(500, seed=1)


@pytest.fixture(scope="module")
def polynomial():
    return fit(X, smooth(X))


def test_a_smooth_target_gets_a_polynomial(polynomial):
    assert Products in kinds_of_step(polynomial)
    assert error(polynomial, NEW, smooth(NEW)) < 0.003


def test_a_kinked_target_gets_absolute_values():
    model = fit(X[:220], kinked(X[:220]), 30)
    assert Absolute in kinds_of_step(model)
    assert error(model, NEW, kinked(NEW)) < 0.03


def test_auto_leaves_a_noisy_line_a_line():
    train = rows(50, 3)
    y = train @ [1.0, -2.0, 0.5] + np.random.default_rng(0).normal(0, 0.05, 50)
    model = fit(train, y, "auto")
    new = rows(200, 3, seed=1)
    assert model.n_ops_ == 3 + 3
    assert error(model, new, new @ [1.0, -2.0, 0.5]) < 0.03


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_predicted_no_worse_than_by_its_mean(seed):
    noise = np.random.default_rng(seed + 10).normal(size=540)
    model = fit(rows(40, 12, seed), noise[:40], "auto")
    assert error(model, rows(500, 12, seed=9), noise[40:]) < 1.1


def test_lessons_are_smoother_than_their_rows():
    noise = np.random.default_rng(0).normal(0, 1, 1200)
    real = Examples(X.astype(np.float32), np.zeros(1200, int), np.ones(1200), 1)
    lessons = with_lessons(replace(real, targets=(kinked(X) + noise)[:, None]))
    assert np.abs(lessons.Z).max() < 1.3
    assert np.std(lessons.targets[:-1200, 0] - kinked(lessons.Z[:-1200])) < 0.5


def test_a_calibration_curve_of_twelve_points():
    volts, between = np.linspace(0.5, 2.5, 12)[:, None], np.linspace(0.5, 2.5, 99)[:, None]
    model = fit(volts, np.log(volts[:, 0]), "auto")
    assert error(model, between, np.log(between[:, 0])) < 0.02


def test_the_held_out_error_is_that_of_the_noise():
    noise = np.random.default_rng(3).normal(0, 0.1, 55)
    assert fit(X[:55], X[:55, 0] ** 2 + noise, 20)._model.errors == pytest.approx(0.1, rel=0.3)


def test_the_frontier_bounds_the_error_on_new_rows(polynomial):
    ops, _, errors = np.array(polynomial.frontier_).T
    assert len(ops) >= 3
    assert (np.diff(ops) > 0).all()
    assert errors[0] > 10 * errors[-1]
    assert error(polynomial, NEW, smooth(NEW)) < 2 * errors.min()
    assert polynomial._model.errors == pytest.approx(errors.min() * smooth(X).std())


@pytest.mark.parametrize("distance", [3, 1e6, 1e38, 1e300])
def test_predictions_stay_bounded_far_from_the_rows(polynomial, distance):
    low, high = smooth(X).min(), smooth(X).max()
    line = fit(X[:40], 5 * X[:40, 0] - 5 * X[:40, 1], 8)
    assert np.abs(polynomial.predict(distance * NEW) - (low + high) / 2).max() <= high - low + 1e-6
    assert np.abs(line.predict(distance * NEW)).max() <= 20


@pytest.mark.filterwarnings("ignore:Rounding to int8")
@pytest.mark.parametrize("seed", range(8))
@haste()
def test_budgets_hold(seed):
    random = np.random.default_rng(seed)
    n_columns, n_targets = random.integers(2, 12), random.integers(1, 4)
    train = rows(int(random.choice([30, 70])), n_columns, seed)
    y = np.cos(2 * train[:, :2] @ random.normal(size=(2, n_targets)))
    if seed % 4 > 1:
        train[::7, 0] = np.nan
    ops, n_bytes = random.integers(20, 70), random.integers(120, 400)
    model = fit(train, y, ops, max_bytes=n_bytes, precision=["float", "int8"][seed % 2])
    assert model.n_ops_ <= ops
    assert model.n_bytes_ <= n_bytes
    assert model.predict(train).shape == y.shape


@pytest.mark.parametrize("precision", ["float", "int8"])
def test_a_budget_that_is_too_small_names_one_that_will_do(precision):
    with pytest.raises(ValueError, match=r"allow max_ops=4 and max_bytes=\d+") as refusal:
        fit(X[:30], X[:30, 1], 3, precision=precision)
    n_bytes = int(str(refusal.value).split("=")[-1].rstrip("."))
    model = fit(X[:30], X[:30, 1], 4, max_bytes=n_bytes, precision=precision)
    assert error(model, NEW, NEW[:, 1]) < 0.01


def test_targets_in_unlike_units_count_alike():
    def both(X):
        return pd.DataFrame({"pascals": 1e5 + 1e3 * smooth(X), "metres": 1e-6 * X[:, 0] * X[:, 1]})

    model = fit(X[:300], both(X[:300]))
    assert model._model.targets == ("pascals", "metres")
    assert (error(model, NEW, both(NEW).to_numpy()) < 0.02).all()


@pytest.mark.parametrize(("shift", "scale"), [(1.7e9, 100), (0, 1e-60), (0, 1e100)])
def test_units_do_not_matter(shift, scale):
    train, new = shift + scale * X[:50], shift + scale * NEW
    model = fit(train, shift + scale * X[:50, 0] * X[:50, 1], 60)
    misses = (model.predict(new) - shift) / scale - NEW[:, 0] * NEW[:, 1]
    assert np.sqrt(np.mean(misses**2)) < 0.02


def test_categories_and_gaps():
    def table(X, seed):
        random = np.random.default_rng(seed)
        metal = random.choice(["iron", "zinc", "tin"], len(X))
        is_gap = random.random(len(X)) < 0.2
        y = np.where(is_gap, 3, X[:, 0]) + np.where(metal == "zinc", 2 * X[:, 1], 0)
        return pd.DataFrame({"a": np.where(is_gap, np.nan, X[:, 0]), "b": X[:, 1], "m": metal}), y

    model = fit(*table(X[:400], 0))
    new, y = table(NEW, 1)
    assert error(model, new, y) < 0.05
    assert np.isfinite(model.predict(new.assign(m="lead", b=np.nan))).all()


@pytest.mark.filterwarnings("ignore:Rounding to int8")
@pytest.mark.parametrize("precision", ["float", "int8"])
def test_columns_that_span_decades_get_logarithms(precision):
    model = fit(10 ** (3 * X[:55]), X[:55, 0] - X[:55, 1], 30, precision=precision)
    assert error(model, 10 ** (3 * NEW), NEW[:, 0] - NEW[:, 1]) < 0.03


def test_one_wild_cell_does_not_spoil_a_small_table():
    train = X[:55].copy()
    train[7, 0] = 999999
    assert error(fit(train, smooth(X[:55]), 80), NEW, smooth(NEW)) < 0.1


def test_a_long_tail_that_moves_the_target_is_not_clipped():
    train = np.random.default_rng(0).standard_cauchy((55, 2))
    model = fit(train, train @ [1.0, 2.0], 30)
    assert error(model, train, train @ [1.0, 2.0]) < 1e-3


@pytest.mark.parametrize("count", [1, 2])
def test_wild_targets_are_named(count):
    with pytest.warns(UserWarning, match="The target -9999 is so far"):
        fit(X[:40], np.append(smooth(X[count:40]), [-9999] * count), 10)


def test_a_row_that_weighs_next_to_nothing_changes_no_error():
    y, weights = np.append(smooth(X[:39]), 1e5), np.append(np.ones(39), 1e-15)
    assert 0.1 < fit(X[:40], y, 5, sample_weight=weights).frontier_[-1].error < 1


def test_a_heavy_row_survives_thinning():
    weights = np.append(np.ones(1199), 1199)
    part = thinned(Examples(X, np.zeros(1200, int), weights, 1), 100)
    assert part.attention[(X[-1] == part.Z).all(axis=1)] == pytest.approx([0.5])


def test_the_held_out_error_of_wide_noise_does_not_flatter():
    noises = np.random.default_rng(9).normal(size=(4, 30))
    models = [fit(rows(30, 400, seed), y, 20) for seed, y in enumerate(noises)]
    assert np.mean([model._model.frontier.error for model in models]) > 0.9


def test_a_line_reads_columns_that_help_only_together():
    train, new = rows(50, 8), rows(200, 8, seed=1)
    for each in (train, new):
        each[:, 1] = each[:, 0] + 0.3 * each[:, 1]
        each[:, 2:] += 3 * (each[:, 1:2] - each[:, :1])
    assert error(fit(train, train[:, 1] - train[:, 0], 12), new, new[:, 1] - new[:, 0]) < 1e-3


@haste()
def test_a_line_has_as_many_weights_as_the_budget_allows():
    train, weights = rows(55, 30), rows(30, 40, seed=1)
    assert error(fit(train, train @ weights, 1400), train, train @ weights).max() < 1e-3


def test_int8_warns_only_where_rounding_outweighs_the_error():
    with pytest.warns(UserWarning, match="Rounding to int8 costs more"):
        model = fit(X[:55], X[:55, 0] * X[:55, 1], 60, precision="int8")
    assert error(model, NEW, NEW[:, 0] * NEW[:, 1]) < 0.05
    noise = np.random.default_rng(0).normal(0, 0.2, 55)
    with warnings.catch_warnings(action="error"):
        fit(X[:55], X[:55, 0] * X[:55, 1] + noise, 60, precision="int8")


def test_weights_favour_their_rows():
    train, y = np.vstack([X[:25], X[:25]]), np.r_[X[:25, 0], -X[:25, 0]]
    model = fit(train, y, 10, sample_weight=np.repeat([9, 1], 25))
    assert np.abs(model.predict(NEW) - 0.8 * NEW[:, 0]).max() < 0.15


@haste()
def test_groups_give_the_error_on_new_groups():
    """Each device has a mark and an offset, and only a memory of the devices predicts that."""
    random = np.random.default_rng(0)
    marks, offsets = random.normal(size=(12, 4)), random.normal(size=12)
    devices = np.repeat(np.arange(12), 6)
    train, y = marks[devices] + random.normal(0, 0.02, (72, 4)), offsets[devices]
    plain, grouped = fit(train, y, 80), fit(train, y, 80, groups=devices)
    assert min(size.error for size in plain.frontier_) < 0.3
    assert min(size.error for size in grouped.frontier_) > 0.7


def test_groups_reach_fit_by_metadata_routing():
    groups = np.arange(48) % 6
    with sklearn.config_context(enable_metadata_routing=True):
        model = VCARegressor(10, random_state=0).set_fit_request(groups=True)
        found = cross_validate(
            model, X[:48], smooth(X[:48]), cv=GroupKFold(2), params={"groups": groups},
            return_estimator=True, return_indices=True,
        )  # fmt: skip
    part = found["indices"]["train"][0]
    direct = fit(X[part], smooth(X[part]), 10, groups=groups[part])
    assert found["estimator"][0].frontier_ == direct.frontier_
    assert fit(X[part], smooth(X[part]), 10).frontier_ != direct.frontier_


def test_the_order_and_the_container_of_the_rows_do_not_matter():
    train, y = X[:40], smooth(X[:40])
    expected = fit(train, y, 40).predict(NEW)
    assert np.array_equal(fit(train[::-1], y[::-1], 40).predict(NEW), expected)
    assert np.array_equal(fit(scipy.sparse.csr_array(train), list(y), 40).predict(NEW), expected)


@pytest.mark.parametrize("precision", ["float", "int8"])
@pytest.mark.parametrize("n_rows", [1, 2, 20])
@haste()
def test_constants(n_rows, precision):
    flat = fit(X[:n_rows], np.full(n_rows, 7.5), "auto", precision=precision)
    assert flat.predict(NEW) == pytest.approx(7.5)
    blind = fit(np.ones((n_rows, 2)), np.arange(n_rows), "auto", precision=precision)
    assert blind.predict(NEW) == pytest.approx((n_rows - 1) / 2, abs=0.1)


def test_it_is_saved_and_pickled(polynomial, tmp_path):
    save(polynomial, tmp_path / "model")
    for copy in [load(tmp_path / "model"), pickle.loads(pickle.dumps(polynomial))]:
        assert np.array_equal(copy.predict(NEW), polynomial.predict(NEW))
        assert copy.frontier_ == polynomial.frontier_


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (["low", "high", "low"], "use VCAClassifier"),
        (np.arange(3).astype("M8[D]"), "holds dates"),
        ([1, None, 3], "target is missing"),
        ([1, np.inf, 3], "y contains infinity"),
        ([1, 2], "y has 2 rows, but X has 3"),
    ],
)
def test_bad_targets_are_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        fit(X[:3], y)


def test_the_jacobian_matches_differences():
    random = np.random.default_rng(0)
    layers = [
        Dense(random.normal(size=shape) * (random.random(shape) < 0.8), np.ones(shape[0]), kind)
        for shape, kind in [((4, 3), "square"), ((3, 4), "square"), ((2, 3), None)]
    ]
    data = random.normal(size=(3, 9)), random.normal(size=(2, 9)), random.uniform(1, 3, 9)
    problem = marquardt._SquaredResiduals(layers, *data)
    differences = [
        (problem.residuals(problem.start + move) - problem.residuals(problem.start - move)) / 2e-6
        for move in 1e-6 * np.eye(len(problem.start))
    ]
    assert problem.jacobian(problem.start) == pytest.approx(np.array(differences), 1e-4, 1e-4)


def test_rounding_never_stops_the_decay_from_being_estimated(monkeypatch):
    factor, ridges = marquardt._cholesky, []

    def watched(curvature, ridge):
        ridges.append(ridge)
        root = factor(curvature, ridge)
        assert root is not None
        return root

    monkeypatch.setattr(marquardt, "_cholesky", watched)
    fit(X[:55], X[:55, 0] * X[:55, 1], 120)
    assert min(ridges) < 1e-6


def test_the_decay_stays_positive_where_rounding_leaves_the_curvature_nearly_singular():
    curvature = np.kron(np.eye(5), [[1, 1 - 1e-8], [1 - 1e-8, 1]])
    assert marquardt._likeliest_decay(1e-12, curvature, np.full(99, 1e-4), np.ones(10)) > 0


def test_the_decay_is_that_of_bayesian_ridge():
    random = np.random.default_rng(0)
    train = random.normal(size=(60, 40))
    y = train @ random.normal(0, 0.3, 40) + random.normal(0, 2, 60)
    start = [Dense(np.full((1, 40), 0.01), np.zeros(1))]
    found = marquardt.least_squares(start, train.T, y[None], np.ones(60), 200)[0].weights[0]
    with_ones = np.c_[train, np.ones(60)]
    expected = BayesianRidge(fit_intercept=False).fit(with_ones, y).coef_[:40]
    plain = np.linalg.lstsq(with_ones, y)[0][:40]
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(plain - expected)
