"""Vanishing Component Analysis: Figures 1 and 2 of Livni et al. (ICML 2013)."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from vanishing import _limits as limits
from vanishing._blocks import Rows
from vanishing._fitting.frame import Frame
from vanishing._fitting.vca.basis import Basis, Layer
from vanishing._fitting.vca.candidates import Candidates, project_out_lower_degrees, terms_at
from vanishing._fitting.vca.spectrum import Normalization, canonical, decompose, normalized
from vanishing._linalg import EPS
from vanishing._model.ideal import Ideal, StopReason
from vanishing._typing import Floats

#: Given a degree and the levels of its components, how many of the first vanish. Any that are zero
#: but for rounding do in any case.
Cut: TypeAlias = Callable[[int, Floats], int]

#: Polynomials that one rounding of the input moves by more than this are not built upon.
_MAX_DRIFT = 1e-8


def fit_vca(
    rows: Rows,
    frame: Frame,
    cut: Cut,
    max_degree: int | None = None,
    normalization: Normalization = "gradient",
    warns: bool = True,
) -> Ideal:
    """Figure 1: split each degree's candidates, and multiply those that do not vanish."""
    basis = Basis(frame)
    while basis.n_products:
        degree, n_terms = len(basis.layers) + 1, sum(basis.hilbert_function) + basis.n_products
        if max_degree is not None and degree > max_degree:
            return basis.ideal(StopReason.MAX_DEGREE)
        if basis.layers and basis.layers[-1].drift > _MAX_DRIFT:
            if warns:
                limits.warn_of_instability(degree)
            return basis.ideal(StopReason.UNSTABLE)
        if n_terms > limits.MAX_TERMS:
            limits.warn_of_size(degree, n_terms)
            return basis.ideal(StopReason.SIZE_LIMIT)
        if not (candidates := basis.next_candidates()).mix.size:
            break
        basis.add(find_range_null(rows, candidates, cut, normalization))
    return basis.ideal(StopReason.COMPLETE)


def find_range_null(
    rows: Rows, candidates: Candidates, cut: Cut, normalization: Normalization
) -> Layer:
    """Figure 2: split the candidates into those that vanish and an orthonormal rest."""
    residuals = project_out_lower_degrees(rows, candidates)
    frame, degree, coefficients, values, gradients = residuals
    levels, directions, n_exact = components = decompose(residuals, normalization)
    room = frame.columns.count - candidates.n_lower
    n_vanishing = min(max(cut(degree, levels), n_exact, len(levels) - room), len(levels))

    at_probes = terms_at(candidates.circuit, frame.probes(max(n_vanishing, 1))) @ coefficients
    vanishing = canonical(components, n_vanishing, at_probes)
    nonvanishing = directions[:, n_vanishing:]
    nonvanishing = nonvanishing / np.linalg.norm(values @ nonvanishing, axis=0)

    errors = np.linalg.norm(values @ (vanishing / np.linalg.norm(vanishing, axis=0)), axis=0)
    slopes = np.einsum("ij,ij->j", nonvanishing, gradients @ nonvanishing)
    unmix = candidates.mix / np.sum(candidates.mix**2, axis=0)
    return Layer(
        nonvanishing=coefficients @ nonvanishing,
        vanishing=coefficients @ normalized(vanishing, residuals, normalization),
        levels=levels,
        table=unmix @ (values.T @ (values @ nonvanishing)),
        error=float(errors.max(initial=0)),
        drift=EPS * float(np.sqrt(slopes.max(initial=0))),
    )
