"""How large a fit may grow. Within these limits it needs up to about 2 GB beyond its input."""

from vanishing._errors import InputError, warn

#: The most polynomials that one degree may hold: its candidates and those of lower degree.
MAX_TERMS = 5000
MAX_CLASSES = 1000
#: Values up to this size, and spreads down to its inverse, are safe in float32.
SINGLE_PRECISION_RANGE = 1e25
_MAX_CLASSIFIER_ROWS, _MAX_CLASSIFIER_VALUES = 200_000, 48_000_000


def require_few_enough_columns(n_columns: int) -> None:
    """Refuse data whose linear polynomials alone are past the limit."""
    if n_columns >= MAX_TERMS:
        raise InputError(
            f"X has {n_columns} columns, and the limit is {MAX_TERMS - 1}. "
            "Select fewer columns, or reduce them first, with PCA for example."
        )


def warn_of_size(degree: int, n_terms: int) -> None:
    """Say that a fit stopped short of `degree`, which would need `n_terms` polynomials."""
    warn(
        f"Stopped before degree {degree}, which needs {n_terms} polynomials where the limit is "
        f"{MAX_TERMS}; generators from that degree on are missing. Set max_degree={degree - 1} to "
        "accept this, or raise tol so that more polynomials of low degree vanish."
    )


def warn_of_instability(degree: int) -> None:
    """Say that a fit stopped short of `degree` because of rounding errors."""
    warn(
        f"Stopped before degree {degree}, where rounding errors would swamp the polynomials; "
        f"generators from that degree on are missing. Set max_degree={degree - 1} to accept this, "
        "or raise tol."
    )


def classifier_rows(n_columns: int) -> int:
    """The most distinct rows that a classifier is trained on."""
    return min(_MAX_CLASSIFIER_ROWS, _MAX_CLASSIFIER_VALUES // n_columns)


def require_classes(n_classes: int) -> None:
    """Refuse labels that leave nothing to tell apart, or that are too many to be classes."""
    if n_classes < 2:
        raise InputError("The rows are all of one class. A classifier needs at least two.")
    if n_classes > MAX_CLASSES:
        raise InputError(
            f"The labels have {n_classes} different values; the limit is {MAX_CLASSES} classes. "
            "If they are measurements or ids, choose another label, or group them into ranges."
        )
