"""Published tables, whose laws are known from their sources."""

import json

import pytest

from vanishing._cli import main


@pytest.fixture
def discover(shared, capsys):
    def run(name):
        assert main(["discover", str(shared / "tables" / name), "--json"]) == 0
        return json.loads(capsys.readouterr().out)["equations"]

    return run


def columns(equations):
    """Those of each equation that is not marked approximate, without their units."""
    claimed = (each for each in equations if each["verdict"] != "approximate")
    return sorted(sorted(name.split(" (")[0] for name in each["columns"]) for each in claimed)


def test_the_identities_of_a_weather_station(discover):
    found = columns(discover("jena.csv"))
    assert len(found) == 5
    for law in ["VPact VPdef VPmax", "VPact VPmax rh", "H2OC VPact p"]:
        assert law.split() in found
    assert any({"rho", "T", "p"} < {*each} for each in found)
    assert any("sh" in each for each in found)


def test_keplers_law_among_gappy_columns(discover):
    powers = [[term["powers"] for term in each["terms"]] for each in discover("exoplanets.csv")]
    assert [{"period": 2, "hoststar_mass": 1}, {"semimajoraxis": 3}] in powers


def test_a_quaternion_among_drifting_columns(discover):
    assert columns(discover("euroc.csv")) == [[f"q_RS_{axis} []" for axis in "wxyz"]]


def test_nists_calibration_curve(discover):
    (law,) = discover("pontius.csv")
    certified = [3.1608e-15, -7.32059e-7, 1, -6.7357e-4]
    assert [each["coefficient"] for each in law["terms"]] == pytest.approx(certified, rel=0.01)


@pytest.mark.parametrize(
    ("name", "kind"), [("mug_scene.csv", "plane"), ("mug_top.csv", "circle"), ("box.csv", "union")]
)
def test_scanned_shapes(discover, name, kind):
    assert [each["shape"]["kind"] for each in discover(name)] == [kind]
