"""The default settings find the shape's generators, and nothing else."""

import numpy as np
import pytest
import sympy
from scipy.spatial.transform import Rotation
from tables import part_rows

from vanishing import VCA
from vanishing._blocks import Block

x1, x2, x3 = sympy.symbols("x1:4")
CIRCLE = x1**2 + x2**2 - 1


def circle(rng, n=300, noise=0.01):
    angle = rng.uniform(0, 2 * np.pi, n)
    return np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(0, noise, (n, 2))


def twisted_cubic(rng, n=500, noise=0.01):
    return rng.uniform(-1, 1, (n, 1)) ** [1, 2, 3] + rng.normal(0, noise, (n, 3))


def degrees(X, **settings):
    return VCA(**settings).fit(X).degrees_.tolist()


@pytest.mark.parametrize("change", [np.float32, lambda X: X + 1e9], ids=["float32", "shifted"])
def test_exact_circle_despite_rounding(rng, change):
    assert degrees(change(circle(rng, 50, 0))) == [2]


def test_exact_circle_beside_a_large_constant(rng):
    X = np.column_stack([circle(rng, 50, 0), np.full(50, 1e9 + 0.1)])
    plane, quadric = VCA().fit(X).equations()
    assert (float(x3 - plane), quadric) == (1e9 + 0.1, CIRCLE)


@pytest.mark.parametrize(
    ("change", "scale"),
    [
        (lambda X: X * 1e-200, 1e-200),
        (lambda X: X * 1e200, 1e200),
        (lambda X: np.repeat(X, 100, axis=0), 1),
        (lambda X: np.random.default_rng(1).permutation(X), 1),
    ],
    ids=["tiny", "huge", "repeated", "shuffled"],
)
def test_same_generators_after_a_change_that_keeps_the_shape(rng, change, scale):
    X = circle(rng)
    values = VCA().fit(change(X)).transform(X * scale) / scale
    np.testing.assert_allclose(values, VCA().fit(X).transform(X), atol=1e-10)


def test_same_generators_for_any_blocking_and_column_order(rng):
    X = twisted_cubic(rng, 30_000)
    expected = VCA().fit(X).transform(X[:50])
    parts = [lambda part=part: [Block(part)] for part in np.split(X, [7, 9000])]
    streamed = VCA().fit(part_rows(parts, 3, X.dtype))
    assert expected.shape == (50, 3)
    np.testing.assert_allclose(streamed.transform(X[:50]), expected, atol=1e-9)
    np.testing.assert_allclose(VCA().fit(X[:, ::-1]).transform(X[:50, ::-1]), expected, atol=1e-9)


@pytest.mark.parametrize(
    "cloud",
    [
        lambda rng: rng.uniform(size=(20_000, 2)),
        lambda rng: rng.normal(size=(1000, 2)) * [4, 1],
        lambda rng: rng.lognormal(size=(1000, 3)),
        lambda rng: rng.standard_cauchy((500, 2)),
        lambda rng: rng.normal(size=(500, 3)) * [1e-3, 1, 1e3] + 7,
        lambda rng: rng.normal(size=(500, 3)) * [1e-3, 1, 3],
        lambda rng: rng.standard_cauchy((500, 3)) * [1e4, 1, 0.1],
        lambda rng: rng.normal(size=(500, 40)),
    ],
    ids=["square", "blob", "log-normal", "Cauchy", "mixed units", "one thin", "wild units", "wide"],
)
def test_clouds_have_no_equation(rng, cloud):
    vca = VCA().fit(cloud(rng))
    assert vca.equations() == []
    assert "No equation" in vca._repr_mimebundle_()["text/plain"]


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(("seed", "freedom", "shape"), [(0, 2, (300, 3)), (1, None, (100, 2))])
def test_a_few_wild_rows_of_a_cloud_make_no_equation(seed, freedom, shape, robust):
    rng = np.random.default_rng([seed, *shape])
    X = rng.standard_t(freedom, shape) if freedom else rng.standard_cauchy(shape)
    assert VCA(robust=robust).fit(X).equations() == []


def test_a_solid_ball_is_not_taken_for_its_surface(rng):
    X = rng.normal(size=(800, 9))
    X *= rng.uniform(size=(800, 1)) ** (1 / 9) / np.linalg.norm(X, axis=1, keepdims=True)
    assert degrees(X) == []


@pytest.mark.parametrize("function", [np.sin, np.log1p, np.tanh])
def test_a_transcendental_curve_is_not_interpolated(rng, function):
    t = rng.uniform(0, 3, 400)
    assert degrees(np.column_stack([t, function(t)])) == []


def test_two_near_circles_are_a_quartic_and_not_one_thick_circle(rng):
    assert degrees(np.vstack([circle(rng), 1.15 * circle(rng)])) == [4]


@pytest.mark.parametrize("seed", range(4))
def test_approximations_are_not_added_to_an_exact_generator(seed):
    rng = np.random.default_rng(seed)
    t = rng.uniform(-1.2, 1.2, 500)
    assert degrees(np.column_stack([t, t**4 - t**2]) @ rng.normal(size=(2, 2))) == [4]


def test_rotation_matrices(rng):
    X = Rotation.random(500, rng).as_matrix().reshape(-1, 9) + rng.normal(0, 0.02, (500, 9))
    assert degrees(X) == [2] * 20


def test_columns_in_different_units(rng):
    X = circle(rng) * [1, 1e-3]
    assert VCA().fit(X).equations() == [x1**2 + 10**6 * x2**2 - 1]
    assert degrees(X, tol=[0.02, 2e-5], max_degree=3) == [2]


@pytest.mark.parametrize("scale", [1e-5, 1, 1e5])
def test_an_irrelevant_column_is_left_out(rng, scale):
    X = np.column_stack([circle(rng), rng.normal(0, scale, 300)])
    vca = VCA().fit(X)
    assert vca.equations() == [CIRCLE]
    assert np.sqrt(np.mean(vca.distance(X) ** 2)) == pytest.approx(0.01, rel=0.2)


def test_equations_may_differ_in_their_noise(rng):
    assert degrees(np.hstack([circle(rng, 600, 0.001), circle(rng, 600, 0.02)])) == [2, 2]


def test_robust_fit_flags_the_one_stray_row(rng):
    X = np.vstack([circle(rng, 200), [1.5, 0]])
    vca = VCA(robust=True).fit(X)
    assert vca.equations() == [CIRCLE]
    assert np.flatnonzero(vca.is_outlier(X)).tolist() == [200]


def test_a_law_is_not_bent_through_a_stray_row(rng):
    (law,) = VCA().fit(np.vstack([circle(rng, 200), [3, 0]])).laws_
    assert (law.expression, law.share) == (CIRCLE, pytest.approx(200 / 201))


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("n_rows", [400, 5000])
@pytest.mark.parametrize("reach", [1, 10])
def test_wild_rows_do_not_bend_a_generator_within_its_degree(rng, n_rows, reach, robust):
    t = rng.uniform(-1.3, 1.3, n_rows)
    X = np.column_stack([t, t**3 - t]) + rng.normal(0, 0.005, (n_rows, 2))
    X[:2] = reach * np.array([[3, -2], [-2, 4]])
    assert VCA(robust=robust).fit(X).equations() == [x1**3 - x1 - x2]


@pytest.mark.parametrize(("reach", "tol"), [(1.5, "auto"), (1e6, "auto"), (1.5, 0.015)])
def test_robust_fit_with_a_tenth_of_outliers(rng, reach, tol):
    X = twisted_cubic(rng)
    X[:50] = rng.uniform(-reach, reach, (50, 3))
    vca = VCA(tol, max_degree=2, robust=True).fit(X)
    assert vca.equations() == [x1**2 - x2, x1 * x2 - x3, x1 * x3 - x2**2]
    flags = vca.is_outlier(X)
    assert flags[:50].sum() >= 48
    assert flags[50:].sum() <= 2


def test_robust_fit_does_not_carve_a_shape_out_of_a_cloud(rng):
    assert degrees(rng.standard_t(3, (400, 2)), robust=True) == []


def pendulum(rng, energies, n=200):
    energy = np.repeat(energies, n)
    angle = np.arccos(-energy / 2) * np.sin(rng.uniform(0, 2 * np.pi, len(energy)))
    speed = rng.choice([-1, 1], len(energy)) * np.sqrt(energy + 2 * np.cos(angle))
    return np.column_stack([np.cos(angle), np.sin(angle), speed]), energy


@pytest.mark.parametrize("noise", [0, 0.005])
@pytest.mark.parametrize("energies", [(-1, 0.5, 1.8), (-0.5, 1.5)])
def test_pendulum_conserves_its_energy(rng, noise, energies):
    X, orbit = pendulum(rng, energies)
    vca = VCA().fit(X + rng.normal(0, noise, X.shape), groups=orbit)
    assert vca.equations() == [CIRCLE]
    assert vca.conserved() == [x3**2 - 2 * x1]


def test_momentum_and_energy_of_many_short_trajectories(rng):
    groups = np.repeat(np.arange(600), 12)
    momentum, size = rng.normal(size=600)[groups] + 3, rng.uniform(1, 2, 600)[groups]
    u, v = (circle(rng, len(groups), 0) * size[:, None]).T
    X = np.column_stack([momentum + u, -u, v])
    assert VCA().fit(X, groups=groups).conserved()[0] == x1 + x2
    assert VCA().fit(X, groups=groups).conserved()[1] in [x1 * x2 - x3**2, x2**2 + x3**2]


def test_arbitrary_groups_conserve_nothing(rng):
    vca = VCA().fit(circle(rng), groups=rng.integers(3, size=300))
    assert (vca.equations(), vca.conserved()) == ([CIRCLE], [])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: VCA().fit(X, groups=np.zeros(len(X))), "two or more trajectories"),
        (lambda X: VCA().fit(X, groups=np.arange(len(X))), "several rows each"),
        (lambda X: VCA().fit(X).conserved(), "groups="),
        (lambda X: VCA(tol=[1, 1, 1]).fit(X), "3 values, but X has 2 columns"),
        (lambda X: VCA(tol=[1, 0]).fit(X), "positive in each column"),
        (lambda X: VCA(robust="yes").fit(X), "True or False"),
        (lambda X: VCA().fit(X).distance(X[:, :1]), "1 features.*2 features"),
    ],
)
def test_bad_input_is_explained(rng, call, message):
    with pytest.raises(ValueError, match=message):
        call(circle(rng, 60))


def test_magnetometer_ellipsoid(shared):
    (equation,) = VCA().fit(np.loadtxt(shared / "files/mag_out.txt")).equations()
    centre = sympy.solve([equation.diff(each) for each in (x1, x2, x3)])
    assert sympy.hessian(equation, (x1, x2, x3)).is_positive_definite
    assert (
        np.linalg.norm(
            np.array([centre[x1], centre[x2], centre[x3]], float) - [-68.1, 82.9, -133.4]
        )
        < 2
    )


def test_tracked_and_damped_pendulums(shared):
    arc, damped = (
        np.loadtxt(shared / f"files/real_pend_{name}_1.txt", comments="%")[:, 2:]
        for name in ("circle", "h")
    )
    vca = VCA().fit(arc)
    assert vca.degrees_.tolist() == [2]
    assert np.sqrt(np.mean(vca.distance(arc) ** 2)) < 0.75
    assert degrees(damped) == []
