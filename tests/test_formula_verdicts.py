"""A formula is firm only if the rows single it out, and its noise is never finer than they show."""

import numpy as np
import pytest
from haste import haste

from vanishing import LawRegressor
from vanishing._blocks import ArrayRows
from vanishing._fitting.evidence.verdict import in_order
from vanishing._fitting.formulas.data import Data, Readings
from vanishing._fitting.formulas.draft import Draft
from vanishing._fitting.formulas.refit import settled_on
from vanishing._fitting.formulas.verdict import Leftover
from vanishing._model.formula import Function

seeds = pytest.mark.parametrize("rng", range(3), indirect=True)


@seeds
def test_a_loose_trend_has_no_firm_form(rng):
    X = rng.uniform(1, 4, (200, 2))
    law = LawRegressor().fit(X, rng.normal(3 * np.sqrt(X[:, 0] / X[:, 1]), 0.9)).law_
    assert law.verdict == "approximate" or law.expression.is_polynomial()


def test_a_loose_line_and_a_loose_wave_stay_firm(rng):
    x = rng.uniform(0, 10, (200, 1))
    for truth in (2 + 0.3 * x, np.sin(2 * x)):
        assert LawRegressor().fit(x, rng.normal(truth[:, 0], 0.4)).law_.verdict == "within_noise"


@haste()
def test_residuals_that_follow_the_seasons_are_a_pattern(rng):
    x = rng.uniform(2, 9, (120, 1))
    y = x[:, 0] + np.tile([0.3, -0.1, -0.3, 0.1], 30) + rng.normal(0, 0.15, 120)
    assert LawRegressor("a*x").fit(x, y).law_.verdict == "approximate"
    order = rng.permutation(120)
    assert LawRegressor("a*x").fit(x[order], y[order]).law_.verdict == "within_noise"


@seeds
@pytest.mark.filterwarnings("ignore::UserWarning")
@haste()
def test_a_flag_that_a_threshold_sets_has_no_firm_formula(rng):
    X = rng.normal([3000, 25], [700, 5], (100, 2)).round()
    assert LawRegressor().fit(X, 1.0 * (X[:, 0] < 2800)).law_.verdict == "approximate"


@haste()
def test_zeros_in_the_target_are_known_to_their_last_digit_only(rng):
    X = rng.integers(1, 8, (200, 2))
    y = rng.geometric(0.25, 200) * (rng.random(200) < 0.3 / X[:, 0])
    regressor = LawRegressor().fit(X, y)
    assert regressor._model.noise(np.zeros(1)) > 0.25 or not regressor._model.relative
    assert max(each.held_out_error for each in regressor.candidates_) < 10 * y.std()


def test_a_steep_slope_along_a_flag_explains_no_miss(rng):
    X = np.column_stack([rng.uniform(1, 9, 40).round(2), np.arange(40) % 2])
    y = (X[:, 0] + (1 - X[:, 1]) * rng.normal(0, 1, 40)).round(2)
    assert LawRegressor("x1 + 1/(1 + 1e30*x2) - 1 + x2").fit(X, y).law_.verdict != "exact"


@haste()
def test_a_search_keeps_no_formula_that_is_too_large_to_save(monkeypatch):
    for module in ("_model.formula", "_fitting.formulas.search"):
        monkeypatch.setattr(f"vanishing.{module}.MAX_WRITTEN_FACTORS", 6)
    X = np.random.default_rng(0).uniform(1, 3, (60, 2))
    assert LawRegressor().fit(X, X[:, 0] / (1 + X[:, 0] * X[:, 1] ** 2) + 2).candidates_


@seeds
def test_groups_too_short_to_show_a_missing_term_show_it_together(rng):
    t, groups = np.tile(np.linspace(0, 10, 9), 8), np.repeat(np.arange(8), 9)
    doses, slow, fast = rng.uniform(5, 10, 8)[groups], np.exp(-t / 5), np.exp(-t / 0.7)
    for truth, is_firm in [(slow, True), (0.8 * slow + 0.2 * fast, False)]:
        y = rng.normal(doses * truth, 0.2)
        laws = LawRegressor("a*exp(-k*x)").fit(t[:, None], y, groups=groups).laws_.values()
        assert any(law.verdict == "within_noise" for law in laws) == is_firm


def test_groups_of_another_type_than_the_fit_had_are_refused(rng):
    x, groups = rng.uniform(1, 2, (20, 1)), np.repeat([1, 2], 10)
    for fitted, given in [(groups, groups.astype(str)), (groups.astype(str), groups)]:
        model = LawRegressor("a*x").fit(x, rng.normal(x[:, 0] * groups, 0.01), groups=fitted)
        with pytest.raises(ValueError, match=r"groups are like '?1'?, and these are like '?1'?"):
            model.predict(x, groups=given)


def test_a_slight_drift_does_not_hide_a_season(rng):
    noise = rng.normal(size=2013)
    deviations = noise[13:] + 0.25 * noise[12:-1] + noise[1:-12]
    assert in_order(deviations).correlation > 0.4


@haste()
def test_a_square_with_two_values_is_no_step():
    x = np.tile([-2.0, -1, 1, 2], 10)
    assert LawRegressor().fit(x[:, None], x**2).law_.verdict == "exact"


@pytest.mark.parametrize(("n_waves", "verdict"), [(0, "within_noise"), (3, "approximate")])
def test_many_columns_do_not_excuse_a_series_of_functions(rng, n_waves, verdict):
    X, draft = rng.uniform(1, 2, (400, 8)), Draft.empty(8)
    for column in range(8):
        draft.add_term(0, 1.3 + column, {column: 1})
    for column in range(n_waves):
        draft.add_term(wave := draft.add_node(Function.SIN), 9.1, {column: 1})
        draft.add_term(0, 0.7, {draft.base(wave): 1})
    y = rng.normal((formula := draft.formula()).values(X.T), 0.05)
    data = Data.whole(Readings.of(ArrayRows(np.column_stack([X, y])), "y", True), formula.used)
    assert Leftover(settled_on(formula, data)).verdict == verdict
