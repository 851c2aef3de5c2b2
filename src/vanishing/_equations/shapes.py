"""Planes, circles, spheres, ellipsoids and cylinders, by their centres, radii and axes."""

from fractions import Fraction
from typing import Any

import numpy as np

from vanishing._equations.equation import Equation
from vanishing._equations.listing import equations
from vanishing._model.ideal import Ideal
from vanishing._model.laws import Laws, whereabouts
from vanishing._model.polynomial import Polynomial, moved
from vanishing._typing import Floats

#: A shape, as JSON holds it. Its vectors run along its "columns".
Shape = dict[str, Any]

#: Columns whose extents are within this ratio may be coordinates of one space.
_ALIKE = 100
#: A table with more columns than this is not taken for a point cloud.
_MOST_COLUMNS = 8
#: Radii within this many times the noise of each other are one radius.
_EQUAL = 0.5


def shapes(model: Ideal | Laws, found: list[Equation] | None = None) -> list[Shape | None]:
    """The shape of each of the model's equations, if it has a name."""
    found = equations(model) if found is None else found
    middle: Floats = np.zeros(len(model.column_units))
    extent: Floats = np.zeros(len(middle))
    if isinstance(model, Laws):
        middle, extent = whereabouts(model.laws, len(middle))
    elif model.scatter is not None:
        middle, extent = model.scatter.moments.center, model.scatter.moments.scale
    is_surface = len(middle) == 3 and len(found) == 1
    return [_shape(each, middle, extent, is_surface) for each in found]


def _shape(equation: Equation, middle: Floats, extent: Floats, is_surface: bool) -> Shape | None:
    columns = [0, 1, 2] if is_surface and equation.degree == 1 else equation.columns
    if len(columns) not in (2, 3) or equation.rms_distance is None or equation.has_logs:
        return None
    own = extent[equation.columns]
    if (ratio := own.max() / own.min()) > _ALIKE:
        return None
    parts = []
    for terms in equation.parts:
        # A sum of three columns is a plane too, but nobody who keeps accounts wants to hear it.
        is_sum = all(isinstance(each, Fraction) for each in terms.values())
        is_free = len(middle) == 3 and not (is_sum and len(equation.columns) == 2)
        is_plane = is_free or (len(middle) <= _MOST_COLUMNS and ratio < 5 and not is_sum)
        degree = max(map(len, terms))
        if degree > 2 or (degree == 1 and not (is_plane and len(columns) == 3)):
            return None
        parts.append(_part(terms, columns, middle[columns], own.max(), equation.rms_distance))
    if not all(parts):
        return None
    if is_surface and len(parts) == 1 and parts[0] and parts[0]["kind"] == "circle":
        # The third column is free.
        axis = [float(j not in columns) for j in range(3)]
        center = np.zeros(3)
        center[columns] = parts[0]["center"]
        cylinder = {"center": center.tolist(), "radii": parts[0]["radii"], "axes": [axis]}
        return {"kind": "cylinder", "columns": [0, 1, 2], **cylinder}
    return parts[0] if len(parts) == 1 else {"kind": "union", "columns": columns, "parts": parts}


def _part(
    terms: Polynomial, columns: list[int], middle: Floats, reach: float, noise: float
) -> Shape | None:
    """From ``t'Qt + b't + c`` in ``t = (x - middle) / reach``, in which nothing cancels."""
    offset = dict(zip(columns, map(Fraction, middle.tolist()), strict=True))
    exact = moved(terms, offset, dict.fromkeys(columns, Fraction(reach)))
    largest = max(map(abs, exact.values()))
    c, b = (float(exact.get((), 0) / largest), np.zeros(len(columns)))
    Q = np.zeros((len(columns),) * 2)
    for monomial, value in exact.items():
        if places := tuple(columns.index(j) for j in monomial):
            (b if len(places) == 1 else Q)[places] = value / largest
    if not Q.any():
        center = middle - reach * c * b / (b @ b)
        normal = _signed(b / np.linalg.norm(b))
        return {"kind": "plane", "columns": columns, "center": center.tolist(), "axes": [normal]}

    sizes, axes = np.linalg.eigh((Q + Q.T) / 2 * np.sign(Q.trace()))
    b, c = b @ axes * np.sign(Q.trace()), c * np.sign(Q.trace())
    if sizes[1] <= 0:
        return None
    # A cylinder is a quadric that changes along one axis by less than the noise.
    across = sum(b[1:] ** 2 / (4 * sizes[1:])) - c
    drift = (abs(sizes[0]) + abs(b[0])) / (2 * np.sqrt(sizes[1] * abs(across)) + 1e-300)
    is_cylinder = len(columns) == 3 and drift <= max(noise / reach, 1e-9)
    curved = np.s_[int(is_cylinder) :]
    if sizes[curved].min() <= 0 or (level := sum(b[curved] ** 2 / sizes[curved]) / 4 - c) <= 0:
        return None
    center = middle - reach * axes[:, curved] @ (b[curved] / (2 * sizes[curved]))
    radii = reach * np.sqrt(level / sizes[curved])
    is_round = np.ptp(radii) <= max(_EQUAL * noise, 1e-9 * radii.max())
    kinds = ["ellipse", "circle"] if len(columns) == 2 else ["ellipsoid", "sphere"]
    shape = {"kind": "cylinder" if is_cylinder else kinds[bool(is_round)], "columns": columns}
    shape |= {"center": center.tolist(), "radii": [radii.mean()] if is_round else radii.tolist()}
    if directions := axes.T[: int(is_cylinder) if is_round else None].tolist():
        shape["axes"] = [_signed(np.array(each)) for each in directions]
    return shape


def _signed(direction: Floats) -> list[float]:
    return (direction * np.sign(direction[np.argmax(np.abs(direction))]) + 0.0).tolist()


def in_words(shape: Shape, noise: float) -> str:
    """Such as ``a circle of radius 5 about (1, 2)``, with the digits that `noise` leaves."""
    if shape["kind"] == "union":
        return " and ".join(in_words(each, noise) for each in shape["parts"])
    largest = max(map(abs, [*shape["center"], *shape.get("radii", [])]))
    places = 1 - int(np.floor(np.log10(max(noise, 1e-9 * largest, 1e-300))))

    def numbers(values: list[float], places: int) -> str:
        return ", ".join(f"{round(each, places) + 0.0:.12g}" for each in values)

    center, axes = numbers(shape["center"], places), shape.get("axes", [])
    directions = ", ".join(f"({numbers(each, 3)})" for each in axes)
    if shape["kind"] == "plane":
        return f"a plane through ({center}) with normal {directions}"
    noun = "radius" if len(shape["radii"]) == 1 else "radii"
    name = f"{'an' if shape['kind'][0] == 'e' else 'a'} {shape['kind']}"
    words = f"{name} of {noun} {numbers(shape['radii'], places)} about ({center})"
    return words + (f" with {'axis' if len(axes) == 1 else 'axes'} {directions}" if axes else "")
