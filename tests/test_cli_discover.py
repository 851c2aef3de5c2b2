"""``vanishing discover``."""

import json

import numpy as np
import pandas as pd
import pytest

from vanishing import load
from vanishing._cli import main


@pytest.fixture
def ring(rng):
    angle = rng.uniform(0, 2 * np.pi, 300)
    points = 5 * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, 0.05, (300, 2))
    return pd.DataFrame(points, columns=["x", "y"])


@pytest.fixture
def discover(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(table, *flags):
        table.to_csv("points.csv", index=False)
        status = main(["discover", "points.csv", *flags])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize("flags", [[], ["--tol", "0.1"], ["--method", "oavi"], ["--method", "avi"]])
def test_prints_the_circle_and_nothing_else(discover, ring, flags):
    status, out, _ = discover(ring, *flags)
    assert status == 0
    assert out.startswith("x^2 + y^2 - 25 = 0    (RMS distance 0.0")
    assert out.count("\n") == 1


def test_json_lists_outliers_and_the_model_is_saved(discover, ring):
    ring.loc[6] = 1.0, 1.0
    result = json.loads(discover(ring, "--robust", "--json", "-o", "ring.model")[1])
    equation = {"expression": "x**2 + y**2 - 25", "degree": 2}
    equation["rms_distance"] = pytest.approx(0.05, rel=0.1)
    assert result == {"rows": 300, "columns": ["x", "y"], "equations": [equation], "outliers": [7]}
    assert np.flatnonzero(load("ring.model").is_outlier(ring)).tolist() == [6]


def test_says_when_there_is_no_equation(discover, rng):
    status, out, err = discover(pd.DataFrame(rng.uniform(size=(500, 2)), columns=["a", "b"]))
    assert (status, out) == (0, "No equation found.\n")
    assert "--robust" in err


def test_a_saved_model_comes_with_remarks_on_coded_and_idle_columns(discover, ring, rng):
    table = ring.assign(lamp=rng.choice([0, 5], 300), wind=rng.uniform(-5, 5, 300))
    err = discover(table, "--tol", "0.1", "--max-degree", "2", "-o", "ring.model")[2]
    assert "only list the values of 'lamp'" in err
    assert "No equation involves 'wind'" in err
    assert load("ring.model")._repr_html_().count("x^2 + y^2 - 25 = 0") == 1


def test_groups(discover, ring):
    table = pd.concat([(ring * size).assign(run=name) for size, name in [(1, "a"), (0.6, "b")]])
    assert "x^2 + y^2 is conserved" in discover(table, "--group", "run")[1]


@pytest.mark.parametrize("extra", [{}, {"z": lambda t: t.x * t.y}, {"z": np.arange(300) % 7.5}])
def test_plot_is_written(discover, ring, tmp_path, extra):
    pytest.importorskip("matplotlib")
    assert discover(ring.assign(**extra), "--plot", "ring.png", "--max-degree", "2")[0] == 0
    assert (tmp_path / "ring.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tol", "nan"], "--tol must be"),
        (["--tol", "0,5"], "--tol must be"),
        (["--method", "avi", "--robust"], "need --method vca"),
        (["--plot", "ring.txt"], "--plot must end in"),
        (["-o", "points.csv"], "also an input"),
    ],
)
def test_bad_flags(discover, ring, flags, message):
    status, out, err = discover(ring, *flags)
    assert (bool(status), out) == (True, "")
    assert message in err
