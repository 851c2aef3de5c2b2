"""What `discover` says of its search: what was examined, what was not, and what might find more."""

from vanishing._fitting.discovery.paths import MAX_FACTORS, MAX_POWER, MAX_SUMMANDS
from vanishing._fitting.discovery.search import DEFAULT_DEGREE
from vanishing._fitting.evidence.score import ROBUST_SHARE, SHARE
from vanishing._io.tables.table import counted
from vanishing._model.ideal import Ideal, StopReason
from vanishing._model.laws import Laws

_LIMITS = {
    StopReason.MAX_DEGREE: "the limit on the degree",
    StopReason.SIZE_LIMIT: "the limit on their number of terms",
    StopReason.TOO_FEW_ROWS: "too few distinct, complete rows",
    StopReason.UNSTABLE: "rounding errors",
}


def searched(model: Ideal | Laws, max_degree: int | None, robust: bool) -> list[str]:
    """A sentence on what was examined, and one on each limit that cut it short."""
    if isinstance(model, Ideal):
        degree, reason = len(model.spectra), model.stop_reason
        cause = _LIMITS.get(reason)
        if reason is StopReason.MAX_DEGREE and max_degree is None:
            cause = "the limit to the degrees at which the search found laws"
        rest = f", and none higher, because of {cause}" if cause else ""
        return [f"Examined all polynomials up to degree {degree}{rest}."]
    scope = model.scope
    if not (scope.dense_degree or scope.n_linked):
        if scope.stop_reason is StopReason.COMPLETE:
            return ["No two columns vary freely, so there was no more to search."]
        if scope.stop_reason is StopReason.TOO_FEW_ROWS:
            return ["The distinct rows or columns are too few to tell an equation from chance."]
    kinds = f"sums of up to {MAX_SUMMANDS + 1} columns"
    if max_degree != 1:
        highest = f"total degree {max_degree}" if max_degree else f"power {MAX_POWER}"
        kinds += (
            f", products of up to {MAX_FACTORS + 1} to {highest}, and short polynomials near those"
        )
    lines = [
        f"Searched {counted(scope.n_rows, 'distinct row')} for laws that "
        f"{ROBUST_SHARE if robust else SHARE:.0%} of rows keep: {kinds}."
    ]
    if not scope.n_linked:
        lines.append("No column depends on another, so none was fitted.")
    elif scope.stop_reason is StopReason.COMPLETE:
        lines.append("Related columns lie on a curve, so no higher degree was examined.")
    else:
        cause = _LIMITS[scope.stop_reason]
        if scope.stop_reason is StopReason.MAX_DEGREE and scope.dense_degree < (
            max_degree or DEFAULT_DEGREE
        ):
            cause = "the limit of one degree past their last law"
        above = f" above degree {scope.dense_degree}" * bool(scope.dense_degree)
        lines.append(
            f"Not examined: longer polynomials{above} in a set of "
            f"{scope.n_linked} columns, because of {cause}."
        )
    if scope.n_passed_over:
        lines.append(
            f"Not examined: laws among the last {scope.n_passed_over} related columns alone."
        )
    return lines


def advice(is_auto: bool, could_be_robust: bool) -> str:
    """What to try when nothing was found."""
    options = ["--columns to choose fewer"]
    options += ["--tol to state the noise" if is_auto else "a larger --tol"]
    options += ["--robust if many rows are wild"] * could_be_robust
    return f"Try {', or '.join(options)}."
