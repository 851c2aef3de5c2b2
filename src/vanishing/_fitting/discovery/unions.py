"""Split a surface into the planes, spheres and quadrics that it is the union of."""

from dataclasses import replace

import numpy as np

from vanishing._fitting.discovery.estimate import Fit, Problem
from vanishing._fitting.discovery.form import Form
from vanishing._model.polynomial import multiplied
from vanishing._typing import Array, Floats

MAX_COLUMNS = 4
#: The least share of the remaining rows that a part is sought on, and that for the last part.
_SMALLEST_PART, _MOST = 0.3, 0.85


def factored(fit: Fit) -> Fit | None:
    """A product of simpler forms, of the same degree, that `fit`'s rows lie as near to."""
    columns, places = fit.columns, fit.inliers
    simple = [Form.dense(columns, 1), Form.sphere(columns), Form.dense(columns, 2)]
    # The noise of the whole, as a distance with each column in units of its extent.
    reach = 3 * np.sqrt(np.median((fit.variance / _slopes(fit, fit.residuals.gradient))[places]))
    left, degree, parts = places, fit.form.degree, list[Fit]()
    while degree:
        least = _MOST if len(left) < 0.1 * len(places) else _SMALLEST_PART
        for form in (each for each in simple if each.degree <= degree - (not parts)):
            if part := _part(fit, form, left, reach, _MOST if form.degree == degree else least):
                break
        else:
            return None
        parts.append(part)
        degree, left = degree - part.form.degree, left[_distances(part, fit)[left] > reach]

    for _ in range(3):
        nearest = np.argmin([_distances(each, fit)[places] for each in parts], axis=0)
        owned = [places[nearest == number] for number in range(len(parts))]
        if any(len(rows) < 3 * len(each.form) for each, rows in zip(parts, owned, strict=True)):
            return None
        parts = [_refitted(fit, *each) for each in zip(parts, owned, strict=True)]
    form = Form.dense(columns, fit.form.degree)
    terms = multiplied(dict(zip(p.form.monomials, p.coefficients, strict=True)) for p in parts)
    coefficients = np.array([float(terms.get(each, 0)) for each in form.monomials])
    problem = Problem(fit.table, form, fit.patch)
    for _ in range(2):
        fit = problem.assessed(coefficients, fit.kept, fit.kept)
    return replace(fit, factors=tuple(parts))


def _part(whole: Fit, form: Form, left: Array, reach: float, needed: float) -> Fit | None:
    """A fit of `form` that passes within `reach` of the `needed` share of the rows `left`."""
    if len(left) < 4 * len(form):
        return None
    part = _problem(whole, form, left, needed).fresh_start()
    for _ in range(2):
        near = left[_distances(part, whole)[left] <= reach]
        if len(near) < max(3 * len(form), needed * len(left) / 2):
            return None
        part = _refitted(whole, part, near)
    is_flat = np.median(_distances(part, whole)[near]) < reach / 3
    return part if is_flat and len(near) >= needed * len(left) else None


def _refitted(whole: Fit, part: Fit, places: Array) -> Fit:
    problem, everywhere = _problem(whole, part.form, places, 0.8), np.ones(len(places))
    coefficients = problem.solve(everywhere, problem.patch.spread**2, part.coefficients)
    return problem.assessed(coefficients, None, everywhere)


def _problem(whole: Fit, form: Form, places: Array, share: float) -> Problem:
    # A part that lies along an axis is a spike in its column, where the local spread is nothing.
    patch, extent = whole.patch.at(places), whole.table.extent[list(whole.columns), None]
    return Problem(whole.table, form, patch._replace(spread=extent + 0 * patch.spread), share)


def _distances(part: Fit, whole: Fit) -> Floats:
    found = part.at(whole.patch.rows)[0]
    return np.abs(found.values) / np.sqrt(_slopes(whole, found.gradient))


def _slopes(fit: Fit, gradient: Floats) -> Floats:
    return fit.table.extent[list(fit.columns)] ** 2 @ gradient**2 + 1e-100
