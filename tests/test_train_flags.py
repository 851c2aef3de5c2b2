"""``vanishing train`` with --target, --group, --class-weight and --plot."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from vanishing import VCAClassifier, VCARegressor, load
from vanishing._cli import main

pytestmark = pytest.mark.usefixtures("hasty")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command beside train.csv and test.csv, and gives its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    readings(0).to_csv("train.csv", index=False)
    readings(1).iloc[:, ::-1].to_csv("test.csv", index=False)
    return lambda command: (main(command.split()), *capsys.readouterr())


def readings(seed):
    a, b, noise = np.random.default_rng(seed).integers(-64, 64, (3, 48)) / 64
    table = pd.DataFrame({"a": a, "b": b, "flow": 300 * a * b + noise, "head": a - b + noise / 64})
    return table.assign(rig=np.repeat(list("pqrstu"), 8), alarm=np.where(a + noise > 1, "y", "n"))


@pytest.mark.parametrize("targets", [["flow"], ["flow", "head"]])
def test_a_regressor_is_the_one_that_python_fits(run, targets):
    flags = "".join(f" --target {name}" for name in targets)
    _, out, _ = run(
        f"train train.csv{flags} --columns a,b --max-ops 50 --test test.csv -o m --json"
    )
    table, new = readings(0), readings(1)
    direct = VCARegressor(50, random_state=0).fit(table[["a", "b"]], table[targets].squeeze())
    assert np.array_equal(load("m").predict(new[["a", "b"]]), direct.predict(new[["a", "b"]]))

    facts = json.loads(out)
    misses = new[targets] - direct.predict(new[["a", "b"]]).reshape(48, -1)
    assert facts["test_error"] == pytest.approx(((misses**2).mean() ** 0.5).to_dict())
    assert 0.4 < facts["held_out_error"]["flow"] < 3  # The noise has an RMS of 0.58.
    shown = json.loads(run("inspect m --json")[1])
    assert all(shown[key] == facts[key] for key in ["targets", "ops", "bytes", "held_out_error"])


def test_train_and_inspect_print_the_same_held_out_error(run):
    _, out, _ = run("train train.csv --target head --columns a,b --max-ops 9 -o m")
    error = re.search(r"Held-out error: (RMS 0\.0\d+ in head, or .*)\.", out)[1]
    assert error in run("inspect m")[1]


def test_groups_and_class_weights_reach_the_classifier(run):
    run("train train.csv --label alarm --columns a,b --group rig --class-weight balanced -o m")
    table = readings(0)
    direct = VCAClassifier(class_weight="balanced", random_state=0)
    direct.fit(X := table[["a", "b"]], table.alarm, groups=table.rig)
    assert load("m").predict_proba(X) == pytest.approx(direct.predict_proba(X))


@pytest.mark.parametrize("flag", ["--mean-ops 9", "--unknown 0.1", "--class-weight balanced"])
def test_flags_for_classes_are_refused_with_a_target(run, flag):
    status, _, err = run(f"train train.csv --target flow {flag} -o m")
    assert status != 0
    assert f"{flag.split()[0]} is for classes" in err


def test_the_frontier_is_drawn(run, tmp_path):
    run("train train.csv --target head --columns a,b --max-ops 9 --plot cost.svg -o m")
    assert "chosen: " in (tmp_path / "cost.svg").read_text()


@pytest.mark.parametrize(("flags", "is_remarked"), [("", True), ("--group day", False)])
def test_a_log_gets_a_remark_unless_it_has_groups(run, flags, is_remarked):
    log = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=0))
    log.set_axis(list("abc"), axis=1).assign(day=log.index // 50).to_csv("log.csv", index=False)
    err = run(f"train log.csv --target c --columns a,b --max-ops 5 {flags} -o m")[2]
    assert ("Successive rows are much alike" in err) == is_remarked


def test_predict_counts_the_rows_beyond_the_columns_that_it_reads(run):
    run("train train.csv --target head --columns a,b,rig --categorical rig --max-ops 9 -o m")
    assert "unreliable" not in run("predict m train.csv")[2]
    readings(0).assign(a=[3, -3] + [0] * 46, rig="new").to_csv("far.csv", index=False)
    assert "beyond its training ranges, as in 2 rows" in run("predict m far.csv")[2]


def test_columns_that_predict_nothing_are_named(run):
    readings(0).assign(a=1).to_csv("flat.csv", index=False)
    assert "no better than the mean" in run("train flat.csv --target b --columns a -o m")[2]


def test_a_classifier_that_only_guesses_is_named(run):
    table = readings(0).assign(sign=lambda rows: rows.a > 0, rare=np.arange(48) % 6 == 0)
    table.assign(b=np.arange(48) // 6).to_csv("flat.csv", index=False)
    assert "guessing one class" in run("train flat.csv --label rare --columns b -o m")[2]
    assert "guessing" not in run("train flat.csv --label sign --columns a -o m")[2]
