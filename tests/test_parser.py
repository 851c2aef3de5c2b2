"""Users' formulas and rules, from text to values and derivatives."""

import contextlib
import random

import numpy as np
import pytest

from vanishing._errors import InputError
from vanishing._model.expression import FUNCTIONS
from vanishing._model.parser import parse_formula, parse_rule

COLUMNS = ["x", "yield", "total.rev", "mass (kg)", "µ", 'a"b']
X = np.random.default_rng(0).uniform(0.1, 0.9, (len(COLUMNS), 5))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-x^2 + 2^-x^2*3", -(X[0] ** 2) + 2 ** -(X[0] ** 2) * 3),
        ("y = yield/total.rev/2", X[1] / X[2] / 2),
        ("""'mass (kg)' - `mass (kg)`*"mass (kg)" """, X[3] - X[3] ** 2),
        ('ln(µ) \N{MINUS SIGN} "a\\"b"', np.log(X[4]) - X[5]),
        ("max(x, .5)*pi + 1e-1 + 007", np.maximum(X[0], 0.5) * np.pi + 7.1),
    ],
)
def test_text_means_what_it_does_on_paper(text, expected):
    node, constants = parse_formula(text, COLUMNS)
    assert constants == ()
    np.testing.assert_allclose(node.values(X), expected)


def test_other_names_are_constants_in_their_order():
    node, constants = parse_formula("N0*exp(-lambda*x) + N0", COLUMNS)
    assert constants == ("N0", "lambda")
    np.testing.assert_allclose(node.values(X, [2, 3]), 2 * np.exp(-3 * X[0]) + 2)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_derivatives_match_differences(function):
    second = ", b" * (len(FUNCTIONS[function].slopes) - 1)
    node, _ = parse_formula(f"-a*{function}(a*x{second})/(b + x)^b - b", COLUMNS)
    constants, step = np.array([0.9, 0.4]), 1e-6
    for k, slope in node.linearised("constant", X, constants)[1].items():
        ahead, behind = (node.values(X, constants + h * np.eye(2)[k]) for h in (step, -step))
        np.testing.assert_allclose(slope, (ahead - behind) / (2 * step), 1e-6, 1e-8)
    ahead, behind = (node.values(X + h, constants) for h in (step, -step))
    slope = node.linearised("column", X, constants)[1][0]
    np.testing.assert_allclose(slope, (ahead - behind) / (2 * step), 1e-6, 1e-8)


@pytest.mark.parametrize(
    ("text", "place", "problem"),
    [
        ("a*(x + b", 2, "never closed"),
        ("a*x) + b", 3, "never opened"),
        ("2x", 1, "operator is missing"),
        ("a*x + * b", 6, "missing here"),
        ("a*x +", 5, "missing here"),
        ("", 0, "missing here"),
        ("µ*expo(x)", 2, "not a function"),
        ("max(x)", 0, "two arguments"),
        ("a*x[0]", 3, "character"),
        ("1,5*x", 0, "comma"),
        ("a*'mass'", 2, "no such column"),
        ("x = a*x", 0, "Only the target"),
        ("__import__('os')", 0, "not a function"),
        ("1e999*x", 0, "too large"),
    ],
)
def test_a_mistake_is_pointed_at(text, place, problem):
    with pytest.raises(InputError, match=problem) as caught:
        parse_formula(text, COLUMNS)
    where = f"character {place + 1}, where it has {text[place : place + 12]!r}"
    assert f"at {where if text[place:] else 'its end'}." in str(caught.value)


@pytest.mark.parametrize("text", ["(" * 500 + "x" + ")" * 500, "-" * 3000 + "x", "x+" * 1900 + "x"])
def test_deep_nesting_is_refused(text):
    with pytest.raises(InputError, match="too deeply"):
        parse_formula(text, COLUMNS)


def test_any_text_is_read_or_refused():
    rng, pieces = random.Random(0), [*"x2a+-*/^(),=<'. ", "**", "exp(", "max(", "()"]
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 7)))
        with contextlib.suppress(InputError):
            assert parse_formula(text, COLUMNS)[0].values(X, np.ones(7)).size in (1, 5)
        with contextlib.suppress(InputError):
            assert parse_rule(text, COLUMNS)


def test_a_rule_compares_columns_and_has_no_constants():
    low, high = parse_rule("0 <= x - yield < 1", COLUMNS)
    assert (low.relation, high.relation, low.right.indices("column")) == ("<=", "<", [0, 1])
    with pytest.raises(InputError, match=r"no such column.*total\.rev"):
        parse_rule("total.ref = x", COLUMNS)
    with pytest.raises(InputError, match="compares nothing"):
        parse_rule("x + 1", COLUMNS)


def test_e_to_a_power_is_the_exponential_unless_it_is_a_column_or_a_plain_power():
    assert parse_formula("a*e^(-k*x)", ["x"]) == parse_formula("a*exp(-k*x)", ["x"])
    for power in ("2", "-2", "(1/2)"):
        assert parse_formula(f"e^{power}*x", ["x"])[1] == ("e",)
    with pytest.raises(ValueError, match="Elsewhere e is a constant"):
        parse_formula("a*e^x + e", ["x"])
    assert parse_formula("e^x", ["x", "e"])[0].indices("column") == [0, 1]


@pytest.mark.parametrize("text", ["x != 0", "x > 0 and x < 1", "(x > 0) & (x < 1)"])
def test_logic_in_a_rule_is_told_what_rules_can_do(text):
    with pytest.raises(InputError, match="A rule compares by"):
        parse_rule(text, COLUMNS)
