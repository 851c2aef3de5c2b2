"""Tables as people keep them: rounded, skewed, in unlike units, and with idle columns."""

import numpy as np
import pandas as pd
import pytest

from vanishing import VCA, VCAOutlierDetector

N = 1500


def as_text(estimator):
    return [str(each) for each in estimator.equations()]


@pytest.fixture
def orders(rng):
    """One exact equation, and one that holds to the cent."""
    price, count = (20 * rng.lognormal(0, 0.8, N)).round(2), rng.integers(1, 12, N)
    tax, shipping = (0.2 * price * count).round(2), rng.uniform(0, 9, N).round(2)
    total = price * count + tax + shipping
    return pd.DataFrame(
        {"price": price, "count": count, "tax": tax, "shipping": shipping, "total": total}
    )


@pytest.fixture
def pump(rng):
    """A rough equation beside an exact one."""
    volts, amps, left, right = rng.uniform([200, 2, 10, 10], [250, 10, 50, 50], (N, 4)).T
    table = pd.DataFrame({"volts": volts, "amps": amps, "left": left, "right": right})
    return table.assign(watts=volts * amps + rng.normal(0, 5, N), total=left + right)


def test_rounding_to_the_cent_is_noise(orders):
    vca = VCA().fit(orders)
    assert as_text(vca) == ["count*price - 5*tax", "count*price + shipping + tax - total"]
    assert not vca.is_outlier(orders).any()


def test_rounded_shares_add_up(rng):
    shares = pd.DataFrame((100 * rng.dirichlet([8, 6, 3, 1], N)).round(1), columns=[*"abcd"])
    assert as_text(VCA().fit(shares.assign(votes=rng.lognormal(9, 1, N).round()))) == [
        "a + b + c + d - 100"
    ]


def test_noise_that_grows_with_the_reading(rng):
    volts, amps = rng.uniform(200, 250, N), 3 * rng.lognormal(0, 0.8, N)
    table = pd.DataFrame({"volts": volts, "amps": amps})
    table["watts"] = volts * amps * rng.normal(1, 0.01, N)
    vca = VCA().fit(table)
    assert as_text(vca) == ["amps*volts - watts"]
    assert vca.is_outlier(table).mean() < 0.01


@pytest.mark.parametrize("robust", [False, True])
def test_a_column_that_is_mostly_zero_adds_no_equation(rng, robust):
    hours, rate = rng.integers(40, 180, N), rng.uniform(12, 60, N).round(2)
    bonus = np.where(rng.random(N) < 0.08, 50 * rng.integers(1, 20, N), 0)
    table = pd.DataFrame({"hours": hours, "rate": rate, "bonus": bonus})
    table["pay"] = hours * rate + bonus
    assert as_text(VCA(robust=robust).fit(table)) == ["bonus + hours*rate - pay"]


def test_an_exact_product_does_not_hide_a_noisy_total(rng):
    a, b = rng.uniform(1, 3, (2, 400))
    table = pd.DataFrame({"a": a, "b": b, "area": a * b, "sum": a + b + rng.normal(0, 0.04, 400)})
    assert as_text(VCA().fit(table)) == ["a*b - area", "a + b - sum"]


def test_an_idle_counter_may_run_on(rng, pump):
    table = pump[["volts", "amps", "watts"]].assign(seconds=np.arange(N))
    vca = VCA().fit(table)
    assert as_text(vca) == ["amps*volts - watts"]
    assert vca.is_outlier(table.assign(seconds=table.seconds + 1e4 * N)).mean() < 0.005


@pytest.mark.parametrize("kind", [VCA, VCAOutlierDetector])
def test_each_equation_is_held_to_its_own_noise(pump, kind):
    fitted, rows = kind().fit(pump), pump[:4].copy()
    assert as_text(fitted) == ["left + right - total", "amps*volts - watts"]
    rows.loc[1, "total"] += 0.01
    rows.loc[2, "watts"] += 100
    rows.loc[3, "watts"] += 1
    assert fitted.broken_equations(rows).tolist() == [[0, 0], [1, 0], [0, 1], [0, 0]]
    flags = fitted.is_outlier(rows) if kind is VCA else fitted.predict(rows) == -1
    assert flags.tolist() == [0, 1, 1, 0]


def test_float32_rows_keep_an_exact_equation(pump):
    assert not VCA().fit(pump).broken_equations(pump.astype(np.float32))[:, 0].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"town": "Ayr"}, r"not numbers: \['town'\]"),
        ({"day": pd.Timestamp("2025-03-01")}, r"not numbers: \['day'\]"),
    ],
)
def test_unusable_columns_are_named(orders, change, message):
    with pytest.raises(ValueError, match=message):
        VCA().fit(orders.assign(**change))


@pytest.mark.parametrize("estimator", [VCA(tol=0.1), VCAOutlierDetector()], ids=repr)
def test_gaps_are_named_where_they_cannot_be_used(orders, estimator):
    with pytest.raises(ValueError, match=r"NaN in these columns: \['tax'\]"):
        estimator.fit(orders.assign(tax=np.nan))
