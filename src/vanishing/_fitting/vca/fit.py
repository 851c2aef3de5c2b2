"""Vanishing Component Analysis: Figures 1 and 2 of Livni et al. (ICML 2013)."""

import numpy as np

from vanishing import _limits as limits
from vanishing._blocks import Rows
from vanishing._fitting.frame import Frame
from vanishing._fitting.vca.basis import Basis, Layer
from vanishing._fitting.vca.candidates import Candidates, project_out_lower_degrees
from vanishing._fitting.vca.cuts import Cut
from vanishing._fitting.vca.spectrum import Normalization, canonical, decompose, normalized
from vanishing._linalg import EPS
from vanishing._model.ideal import Ideal
from vanishing._model.spectrum import StopReason

#: Polynomials that one rounding of the input moves by more than this are not built upon.
_MAX_DRIFT = 1e-8


def fit_vca(
    rows: Rows,
    frame: Frame,
    cut: Cut,
    max_degree: int | None = None,
    normalization: Normalization = "gradient",
) -> Ideal:
    """The ideal of `rows`, with a warning if a limit leaves it short."""
    basis, reason = grow_basis(rows, frame, cut, max_degree, normalization)
    if reason is StopReason.UNSTABLE:
        limits.warn_of_instability(basis.next_degree)
    if reason is StopReason.SIZE_LIMIT:
        limits.warn_of_size(basis.next_degree, basis.n_nonvanishing + basis.n_products())
    return basis.ideal(reason)


def grow_basis(
    rows: Rows,
    frame: Frame,
    cut: Cut,
    max_degree: int | None = None,
    normalization: Normalization = "gradient",
) -> tuple[Basis, StopReason]:
    """Figure 1: split each degree's candidates, and multiply those that do not vanish."""
    basis = Basis(frame)
    while not (reason := _reason_to_stop(basis, cut, max_degree)):
        candidates = basis.next_candidates()
        n_products, n_candidates = candidates.mix.shape
        if n_candidates == 0:
            return basis, StopReason.COMPLETE
        if reason := cut.objection(candidates.n_lower + n_candidates, n_products):
            break
        basis.add(find_range_null(rows, frame, candidates, cut, normalization))
    return basis, reason


def find_range_null(
    rows: Rows, frame: Frame, candidates: Candidates, cut: Cut, normalization: Normalization
) -> Layer:
    """Figure 2: split the candidates into those that vanish and an orthonormal rest."""
    degree = candidates.degree
    residuals = project_out_lower_degrees(rows, frame, candidates)
    components = decompose(residuals, frame, degree, normalization)
    room = frame.columns.count - candidates.n_lower
    n_vanishing = max(cut.n_vanishing(components), len(components.levels) - room)

    at_probes = candidates.terms(frame.probes(max(n_vanishing, 1))).T @ residuals.coefficients
    vanishing = canonical(components, n_vanishing, at_probes)
    nonvanishing = components.directions[:, n_vanishing:]
    nonvanishing = nonvanishing / np.linalg.norm(residuals.values @ nonvanishing, axis=0)

    unit_vanishing = vanishing / np.linalg.norm(vanishing, axis=0)
    errors = np.linalg.norm(residuals.values @ unit_vanishing, axis=0)
    slopes = np.einsum("ij,ij->j", nonvanishing, residuals.gradients @ nonvanishing)
    unmix = candidates.mix / np.sum(candidates.mix**2, axis=0)
    return Layer(
        nonvanishing=residuals.coefficients @ nonvanishing,
        vanishing=residuals.coefficients
        @ normalized(vanishing, residuals, frame, degree, normalization),
        levels=components.levels,
        table=unmix @ (residuals.values.T @ (residuals.values @ nonvanishing)),
        error=float(errors.max(initial=0)),
        drift=EPS * float(np.sqrt(slopes.max(initial=0))),
    )


def _reason_to_stop(basis: Basis, cut: Cut, max_degree: int | None) -> StopReason | None:
    """Why the next degree's candidates are not worth building, if they are not."""
    n_products = basis.n_products()
    if n_products == 0:
        return StopReason.COMPLETE
    if max_degree is not None and basis.next_degree > max_degree:
        return StopReason.MAX_DEGREE
    if basis.layers and basis.layers[-1].drift > _MAX_DRIFT:
        return StopReason.UNSTABLE
    # Up to degree 2 every product is a candidate. Above it, only building them tells how many are.
    n_certain = basis.n_nonvanishing + (n_products if basis.next_degree <= 2 else 0)
    if reason := cut.objection(n_certain, n_products):
        return reason
    return StopReason.SIZE_LIMIT if basis.n_nonvanishing + n_products > limits.MAX_TERMS else None
