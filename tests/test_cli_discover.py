"""``vanishing discover``."""

import json

import numpy as np
import pandas as pd
import pytest

from vanishing import VCA, load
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
    equation = {
        "expression": "x**2 + y**2 - 25",
        "with_errors": None,
        "degree": 2,
        "rms_distance": pytest.approx(0.05, rel=0.1),
        "verdict": "within_noise",
        "columns": ["x", "y"],
        "share": pytest.approx(299 / 300),
        "terms": [
            {"coefficient": 1, "powers": {"x": 2}},
            {"coefficient": 1, "powers": {"y": 2}},
            {"coefficient": -25, "powers": {}},
        ],
        "shape": {
            "kind": "circle",
            "columns": ["x", "y"],
            "center": pytest.approx([0, 0], abs=1e-12),
            "radii": pytest.approx([5]),
        },
    }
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


def test_a_line_gives_the_verdict_the_share_and_the_shape(discover, ring):
    ring[:30] *= 0.3
    line = discover(ring + np.array([1, 2]))[1]
    assert line.startswith("x^2 + y^2 - 2*x - 4*y - 20 = 0    (RMS distance 0.0")
    assert line.endswith(", within noise, in 90% of rows; a circle of radius 5 about (1, 2))\n")


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "flags", "limit"),
    [
        (
            600,
            30,
            [],
            "above degree 1 in a set of 30 columns, because of the limit on their",
        ),
        (15, 3, [], "above degree 2 in a set of 3 columns, because of too few distinct"),
        (600, 3, ["--max-degree", "2"], "above degree 2 in a set of 3 columns, because of"),
    ],
)
def test_a_limit_that_cut_the_search_short_is_named(discover, rng, n_rows, n_columns, flags, limit):
    table = pd.DataFrame(rng.normal(rng.normal(size=(n_rows, 1)), 1, (n_rows, n_columns)))
    _, out, err = discover(table.add_prefix("c"), *flags)
    assert out == "No equation found.\n"
    assert f"Searched {n_rows} distinct rows" in err
    assert f"Not examined: longer polynomials {limit}" in err


def test_gaps_from_discovery_to_prediction(discover, ring, rng, capsys):
    table = ring.assign(a=rng.uniform(1, 2, 300), b=lambda t: 2 * t.a, rare=np.nan)
    table.loc[:9, "rare"] = rng.normal(size=10)
    table.loc[0, "x"] = table.loc[1, ["x", "b"]] = np.nan
    table.loc[0, "b"] = 9
    _, out, err = discover(table, "--json", "-o", "model")
    found = json.loads(out)
    assert (found["rows"], found["columns"]) == (300, [*table])
    assert [each["expression"] for each in found["equations"]] == ["2*a - b", "x**2 + y**2 - 25"]
    assert "gaps in 292 rows" in err

    assert main(["predict", "model", "points.csv"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 301
    assert [line.split(",")[1:] for line in lines[1:4]] == [[*"11", ""], [""] * 3, [*"000"]]


def test_each_law_of_a_wide_table_is_drawn(ring, rng):
    pytest.importorskip("matplotlib")
    from vanishing._cli.picture import overview

    table = ring.assign(**{"a\u202e$": 10 ** rng.uniform(0, 3, 300), "idle": rng.normal(size=300)})
    table["b"] = table["a\u202e$"] ** 2 * rng.normal(1, 0.01, 300)
    table.loc[0, "b"], table.loc[1, "x"] = 1e20, np.nan
    axes = overview(VCA().fit(table), table.to_numpy()).axes
    found = {ax.get_ylabel(): (ax.get_xlabel(), ax.get_xscale()) for ax in axes[::2]}
    assert found.pop(r'"a\u202e$"^2') == ("b", "log")
    assert [*found.values()] in ([("-y^2 + 25", "linear")], [("-x^2 + 25", "linear")])
    assert max(ax.get_xlim()[1] for ax in axes) < 1e8
