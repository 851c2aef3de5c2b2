"""Each part of the evidence, against answers that are planted or worked out independently."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from scipy.signal import lfilter

from vanishing._fitting.evidence import score, verdict
from vanishing._fitting.evidence.noise import Misfit, NoiseScales, estimate_noise
from vanishing._fitting.evidence.regression import cauchy_regression, gains
from vanishing._fitting.evidence.rounding import written
from vanishing._fitting.evidence.table import SINGLE, ScaledTable
from vanishing._linalg import leverages

seeds = pytest.mark.parametrize("rng", range(5), indirect=True)


def table_of(*columns):
    X = np.column_stack(columns).astype(float)
    return ScaledTable.of(X, X, X.dtype, score.SHARE)


@pytest.mark.parametrize(
    ("recorded", "step"),
    [
        (lambda x: x.round(2), 0.01),
        (lambda x: 1000 * x.round(), 1000),
        (lambda x: x.round(1).astype(np.float32), 0.1),
        (lambda x: x.round(1) * 2.54, 0.254),
        (lambda x: np.append(12.345, x[1:].round(1)), 0.1),
    ],
    ids=["cents", "thousands", "float32", "another unit", "one finer value"],
)
def test_the_recorded_step(rng, recorded, step):
    table = table_of(recorded(rng.uniform(100, 300, 3000)))
    assert np.nanmedian(table.step) * table.unit[0] == pytest.approx(step)


def test_only_a_widened_float32_is_taken_for_one(rng):
    x = rng.normal(size=100)
    table = table_of(x, x.astype(np.float32), x + 1e9, (x * 1e4).round())
    assert (table.precision == SINGLE).tolist() == [False, True, False, False]


def test_a_sample_leaves_out_repeats_and_fill_values(rng):
    x = np.append(np.tile(rng.normal(size=50), 4), -999999)
    assert len(table_of(x).patch((0,)).rows) == 50


@seeds
@pytest.mark.parametrize("is_relative", [False, True])
def test_noise_is_traced_to_its_column(rng, is_relative):
    a, b = rng.uniform(1, 10, (2, 1000))
    table = table_of(a, b, rng.normal(a * b, 0.01 * a * b if is_relative else 0.3))
    patch = table.patch((0, 1, 2))
    a, b, y = patch.X * table.unit[:, None]
    found = Misfit.of(a * b - y, np.array([b, a, -1 + 0 * y]) * table.unit[:, None], patch)
    noise = estimate_noise(
        found, patch.X, 1 + 0 * y, 0, NoiseScales.of(patch, np.ones(3), None), 0.8
    )
    ratios = np.sqrt(found.variance(noise, patch.X)) / (0.01 * y if is_relative else 0.3)
    assert np.quantile(ratios, [0.05, 0.95]) == pytest.approx([1, 1], abs=0.2)


@seeds
def test_wild_rows_do_not_move_a_regression(rng):
    X = rng.normal(size=(2, 300))
    y = np.array([2, -3]) @ X + 5 + np.where(np.arange(300) < 50, rng.uniform(10, 50, 300), 0)
    solved, weights, _ = cauchy_regression(X, y, np.ones(300))
    assert solved == pytest.approx([2, -3, 5], abs=1e-9)
    assert weights[:50].max() < 1e-9 * weights[50:].min()


def test_a_gain_is_that_of_a_refit_on_the_rows_without_a_gap(rng):
    span, terms = rng.normal(size=(2, 3, 80))
    y, weights = terms.sum(axis=0) + rng.normal(size=80), rng.uniform(1, 2, 80)
    terms[1, :30] = np.nan
    for term, saved, count in zip(terms, *gains(y, span, terms, weights), strict=True):
        rows = ~np.isnan(term)
        before, after = (
            np.linalg.lstsq((A * weights**0.5).T[rows], (y * weights**0.5)[rows])[1][0]
            for A in (span, np.vstack([span, term]))
        )
        assert (saved, count) == (pytest.approx(np.log(before / after) / 2), rows.sum())


def test_a_wild_row_costs_its_name_and_a_near_one_saves_its_odds():
    likelihood = np.array([0, 1, 1e6])
    assert score.savings(likelihood, 0.9) == pytest.approx(np.log([0.1, 1, 9e5]), abs=1e-6)
    assert score.probability_kept(likelihood, 0.9) == pytest.approx([0, 0.9, 1], abs=1e-6)


@seeds
@pytest.mark.parametrize(
    ("left", "expected"),
    [
        (lambda rng, x: rng.normal(size=400), "within_noise"),
        (lambda rng, x: rng.normal(np.sin(8 * x), 0.7), "approximate"),
        (lambda rng, x: rng.normal(size=400) * (rng.random(400) < 0.45), "approximate"),
        (lambda rng, x: rng.normal(rng.choice([-1, 1], 400), 0.1), "approximate"),
    ],
    ids=["noise", "a wave", "exact on some rows", "two sheets"],
)
def test_the_verdict(rng, left, expected):
    deviations = left(rng, x := rng.uniform(-1, 1, 400))
    tests = verdict.among_neighbours(deviations, x[None], 400), verdict.in_order(deviations)
    assert verdict.judged(deviations, *tests, is_rounding=False) == expected


def test_correlated_rows_count_as_fewer(rng):
    deviations = lfilter([0.6], [1, -0.8], rng.normal(size=50_000))
    assert verdict.in_order(deviations).redundancy == pytest.approx(1.8 / 0.2, rel=0.25)


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        ("2.0003", "0.0002", (Fraction(2), True)),
        ("2.006", "0.0002", (Decimal("2.006"), False)),
        ("0.33331", "0.00002", (Fraction(1, 3), True)),
        ("0.1900001", "0.000001", (Fraction(19, 100), True)),
        ("4.9051234", "0.003", (Decimal("4.905"), False)),
        ("0.004", "0.003", (Fraction(0), True)),
    ],
)
def test_a_number_has_the_digits_that_its_error_supports(value, error, expected):
    assert written(Decimal(value), Decimal(error), ratios=True) == expected


def test_rows_of_zeros_have_no_leverage():
    assert not leverages(np.zeros((5, 2))).any()
