"""A detector's rules and identities, which are checked to the recorded digits."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from vanishing import VCA, VCAOutlierDetector, load, save
from vanishing._cli import main
from vanishing._model.constraints import of_law

TOTAL = "total = qty*price*(1 - discount)"


def orders(n_rows, discounted, rng):
    qty, price = rng.integers(1, 20, n_rows), rng.lognormal(3, 0.8, n_rows).round(2)
    discount = np.where(rng.random(n_rows) < discounted, rng.choice([0.05, 0.1, 0.25], n_rows), 0)
    total = (qty * price * (1 - discount)).round(2)
    return pd.DataFrame({"qty": qty, "price": price, "discount": discount, "total": total})


def broken(rule, history, rows):
    names = [*"abc"][: len(rows[0])]
    detector = VCAOutlierDetector(rules=[rule]).fit(pd.DataFrame(history, columns=names))
    found = detector._model.broken_rules(np.array(rows, float))[:, 0]
    assert (detector.predict(pd.DataFrame(rows, columns=names))[found] == -1).all()
    return found.astype(int).tolist()


@pytest.mark.parametrize("rule", [TOTAL, "qty*price*(1 - discount) - total = 0"])
@pytest.mark.parametrize("n_rows", [1, 3, 10, 200])
def test_a_rule_holds_to_the_cent_from_any_number_of_rows(rng, rule, n_rows):
    detector = VCAOutlierDetector(rules=[rule], max_degree=1).fit(orders(n_rows, 0.15, rng))
    good = orders(500, 0.3, rng)
    assert not detector._model.broken_rules(good.to_numpy()).any()
    assert n_rows > 1 or (detector.predict(good) == 1).all()
    assert (detector.predict(good.assign(total=good.total + 0.02)) == -1).all()


def test_a_rule_allows_for_the_rounding_that_the_rows_show(rng):
    a, b = rng.uniform(1, 9, (2, 100))
    rows = [[1.1, 2.2, 3.3], [1.1, 2.2, 3.4], [1.1, 2.2, 3.5]]
    exact = np.column_stack([a.round(1), b.round(1), (a.round(1) + b.round(1)).round(1)])
    assert broken("c = a + b", exact, rows) == [0, 1, 1]
    assert broken("c = a + b", np.column_stack([a, b, a + b]).round(1), rows) == [0, 0, 1]


def test_a_few_slips_in_the_last_digit_are_not_taken_for_rounding(rng):
    a, b = rng.integers(100, size=(2, 100))
    history = np.column_stack([a, b, a + b + (np.arange(100) < 7)])
    assert broken("c = a + b", history, [[1, 2, 3], [1, 2, 4]]) == [0, 1]


def test_a_rule_allows_for_values_that_were_once_in_float32(rng):
    a = rng.uniform(100, 700, 88).round(1).astype(np.float32)
    history = np.column_stack([a, np.log(a)]).astype(float)
    assert broken("b = log(a)", history, [*history, [300, 5.7039]]) == [0] * 88 + [1]


def test_a_rule_allows_for_significant_digits(rng):
    a, b = rng.lognormal(0, 4, (2, 200))
    history = np.vectorize(lambda x: float(f"{x:.4g}"))(np.column_stack([a, b, a * b]))
    rows = [[12340, 5.678, 70070], [12340, 5.678, 71000]]
    assert broken("c = a*b", history, rows) == [0, 1]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("a + b <= c", [0, 0, 1, 0]),
        ("c > a + b", [1, 0, 1, 0]),
        ("0 < a <= 0.1", [0, 0, 1, 0]),
        ("log(c - a) < 9", [0, 0, 1, 0]),  # What cannot be computed does not hold.
        ("max(a, b) <= 1", [0, 0, 1, 0]),
    ],
)
def test_inequalities(rule, expected):
    rows = [[0.1, 0.2, 0.3], [0.1, 0.2, 0.31], [5, 0.2, 0.3], [np.nan, 9, 0.3]]
    assert broken(rule, [[0.1, 0.3, 7], [0.05, 0.1, 8]], rows) == expected


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("total >= 0", "a list of texts"),
        (["totl >= 0"], "'total'"),
        (["total"], "compares nothing"),
    ],
)
def test_bad_rules(rng, rules, message):
    with pytest.raises(ValueError, match=message):
        VCAOutlierDetector(rules=rules).fit(orders(20, 0, rng))


def test_a_rule_that_most_rows_break_gets_advice(rng):
    with pytest.warns(UserWarning, match=r"Most rows break .* abs\("):
        VCAOutlierDetector(rules=["x1 = x2"]).fit(rng.normal(size=(30, 2)))


def test_the_commands_count_and_name_broken_rules(capsys, tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    rows = orders(60, 0.3, rng)
    due = rows.total[0]
    rows.loc[0, "total"] *= 1000
    rows.loc[1, ["qty", "total"]] = 0
    rows.loc[2, "price"] = np.nan
    rows.to_csv("orders.csv", index=False)
    command = ["detect", "orders.csv", "-o", "model", "--rule", TOTAL, "--rule", "qty > 0"]
    assert main(command) == 0
    assert f"Rule {TOTAL}: broken by 1 of 59 rows." in capsys.readouterr().out
    assert main([*command, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["rows"] == 60
    assert found["rules"][1] == {"rule": "qty > 0", "checked": 60, "broken": 1}
    assert main(["predict", "model", "orders.csv", "--explain"]) == 0
    found = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert found.broken_rule.fillna("").tolist() == [TOTAL, "qty > 0", *[""] * 58]
    assert found.is_outlier[:3].tolist() == [1, 1, 0]
    assert found.suspect[0] == "total"
    assert found.expected[0] == pytest.approx(due, abs=0.006)


def test_no_column_is_blamed_where_none_would_mend_every_rule(rng):
    a, b = rng.integers(100, size=(2, 50))
    detector = VCAOutlierDetector(rules=["x3 = x1 + x2", "x4 = x1 - x5"], max_degree=1)
    detector.fit(np.column_stack([a, b, a + b, a - 7 * b, 7 * b])[:2])
    assert detector.blame([[51, 9, 59, 20, 30], [51, 9, 59, 29, 30]]).tolist() == [0, -1]


def test_rules_are_saved(rng, tmp_path):
    detector, rows = VCAOutlierDetector(rules=[TOTAL]).fit(orders(30, 0.3, rng)), orders(9, 1, rng)
    save(detector, tmp_path / "model")
    rows["total"] += np.arange(9) % 2
    assert load(tmp_path / "model").rules == [TOTAL]
    assert (load(tmp_path / "model").score_samples(rows) == detector.score_samples(rows)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_law_as_a_constraint_is_the_law(rng, dtype):
    a, b, c = rng.uniform(1, 9, (3, 400))
    X = np.column_stack([a, b, a * b * rng.normal(1, 0.003, 400), c.round(2), np.log(c).round(3)])
    laws, rows = VCA().fit(X)._model.laws, (X * rng.normal(1, 0.01, X.shape)).astype(dtype)
    assert laws
    for law in laws:
        values, _, allowed = law.linearised(rows, rows.dtype)
        ratios = of_law(law, is_cheap=False).ratios(rows, np.finfo(dtype).eps)
        np.testing.assert_allclose(ratios, np.abs(values / allowed).clip(max=1000), 1e-2, 1e-6)


@pytest.mark.parametrize("discounted", [0.05, 0.15, 0.3])
def test_rows_with_a_rare_discount_are_ordinary(rng, discounted):
    detector = VCAOutlierDetector(rules=[TOTAL], max_degree=1).fit(orders(1000, discounted, rng))
    good = orders(3000, discounted, rng)
    assert np.mean(detector.predict(good) < 0) < 0.025
    assert np.mean(detector.predict(good[good.discount > 0]) < 0) < 0.2
