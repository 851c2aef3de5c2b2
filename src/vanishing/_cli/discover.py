"""``vanishing discover``."""

import math
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import vanishing
from vanishing._cli import console, equations
from vanishing._cli.options import AsJson, Columns, File, check_plot, protect_inputs, reads_tables
from vanishing._errors import InputError

if TYPE_CHECKING:
    from vanishing._cli.reader import Reader
    from vanishing._estimators.base import IdealEstimator
    from vanishing._io.tables.dataset import Dataset
    from vanishing._model.ideal import Ideal
    from vanishing._model.laws import Laws

_PLOTTED_ROWS = 4000


class Method(StrEnum):
    VCA = "vca"
    AVI = "avi"
    OAVI = "oavi"


@reads_tables
def discover(
    file: File,
    columns: Columns = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Find the formula of this column, with error bars."),
    ] = None,
    formula: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="With --target: fit this, such as a*exp(-k*t), or a standard form."
        ),
    ] = None,
    start: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="With --formula: where a constant starts."),
    ] = None,
    errors: Annotated[
        str | None, typer.Option(metavar="COL", help="With --target: its error bars.")
    ] = None,
    tol: Annotated[
        str,
        typer.Option(
            metavar="T",
            help="The RMS distance that counts as zero: a number, one per column, or auto.",
        ),
    ] = "auto",
    max_degree: Annotated[
        int | None,
        typer.Option(metavar="D", min=1, help="The highest degree of an equation."),
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COL",
            help="The column of trajectories: find conserved quantities. "
            "With --target: fit constants for each group.",
        ),
    ] = None,
    robust: Annotated[
        bool,
        typer.Option("--robust", help="Accept laws that 55% of rows keep, and list the others."),
    ] = False,
    method: Annotated[
        Method, typer.Option(help="avi and oavi are older methods, for comparison.")
    ] = Method.VCA,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="PNG", help="Draw the result here: .png, .pdf, .svg or .jpg."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="MODEL", help="Save the model here.")
    ] = None,
    shows_all: Annotated[
        bool, typer.Option("--all", help="Print every approximation, and not only the best three.")
    ] = False,
    as_json: AsJson = False,
    *,
    reader: "Reader",
) -> None:
    """Find the polynomial laws that the rows satisfy, the best first, or one column's formula.

    Example: vanishing discover points.csv --plot points.png
    """
    protect_inputs(output, [file])
    check_plot(plot, [file], output)
    if start and formula is None:
        raise InputError("--start is for the constants of a --formula. Give one, or leave it out.")
    if target is not None:
        if (tol, max_degree, robust, method) != ("auto", None, False, Method.VCA):
            raise InputError(
                "--target cannot be combined with --tol, --max-degree, --robust or --method, "
                "which are for polynomial laws. Leave those out."
            )
        from vanishing._cli import formula as formulas

        starts = formulas.starts(start or [])
        data = reader.measurements(file, columns, target, formula, errors, group)
        formulas.discover(data, formula, starts, errors is not None, plot, output, as_json)
        return
    if (formula, errors) != (None, None):
        raise InputError("--formula and --errors need --target, the column that is to be fitted.")
    if method is not Method.VCA and (robust or group is not None):
        raise InputError("--robust and --group need --method vca.")
    tolerance = _tolerance(tol)

    from vanishing._cli import scope
    from vanishing._equations.listing import checker
    from vanishing._equations.text import column_names
    from vanishing._fitting.discovery.search import DEFAULT_DEGREE
    from vanishing._fitting.generators import IdealFinder

    # At a high enough degree something is within any tolerance, so a given one needs a limit.
    degree = max_degree or (None if tolerance in (0, "auto") else DEFAULT_DEGREE)
    data = reader.points(file, columns, group, takes_gaps=method is Method.VCA and tol == "auto")
    if method is Method.VCA and plot is None and output is None:
        # An estimator would import scikit-learn, which takes longer than all the rest.
        finder = IdealFinder(tolerance, degree, "gradient", robust)
        ideal = finder.model(data.rows, grouped=group is not None)
    else:
        settings = {"robust": robust} if method is Method.VCA else {}
        estimator = getattr(vanishing, method.name)(tolerance, degree, **settings).fit(data.rows)
        ideal = estimator._model

    names = column_names(data.names, data.rows.n_columns)
    summary: dict[str, Any] = {"rows": data.n_rows, "columns": names}
    summary |= equations.described(ideal, names, as_json)
    if robust:
        is_outlier = checker(ideal).is_outlier
        summary["outliers"] = [
            int(row) for rows, X in data.numbered() for row in rows[is_outlier(X)]
        ]
    if plot is not None:
        _draw(estimator, data, plot)
    if output is not None:
        from vanishing._estimators.persistence import to_saved
        from vanishing._io.model_file import write_model

        write_model(replace(to_saved(estimator), reading=data.record.to_json()), output)
        console.note(f"Saved the model to {output}.")
    if as_json:
        console.result_json(summary)
    else:
        lines = equations.report(summary, shows_all)
        if robust and summary["equations"]:
            lines.append(console.outliers_line(summary["outliers"]))
        console.result(*lines)
    remarks = scope.searched(ideal, degree, robust)
    if not (summary["equations"] or summary.get("conserved")):
        remarks.append(scope.advice(tol == "auto", not robust and method is Method.VCA))
    elif output is not None:
        remarks += _remarks(ideal, names)
    for remark in remarks:
        console.note(remark)


def _tolerance(text: str) -> Any:
    try:
        values = [] if text == "auto" else [float(each) for each in text.split(",")]
    except ValueError:
        values = [math.nan]
    # "0,5" is a decimal comma more often than two tolerances, of which none may be zero.
    if not all(0 <= each < math.inf for each in values) or (len(values) > 1 and 0 in values):
        raise InputError(
            f"--tol must be auto, a number such as 0.05, or a positive number for each column such "
            f"as 0.05,20. It is {text!r}."
        )
    return values[0] if len(values) == 1 else values or text


def _remarks(ideal: "Ideal | Laws", names: list[str]) -> Iterator[str]:
    """What will surprise whoever checks new rows against this model."""
    from vanishing._equations import listing
    from vanishing._io.tables.table import listed, quoted

    if not (len(ideal.degrees) and listing.are_short(ideal)):
        return
    involved = [set(each.columns) for each in listing.equations(ideal)]
    if pinned := [quoted(names[column]) for column in range(len(names)) if {column} in involved]:
        yield (
            f"Some equations only list the values of {listed(pinned)}, so predict will flag any "
            "other value. If that is no fault, choose other --columns."
        )
    used = set().union(*involved)
    if idle := [quoted(name) for column, name in enumerate(names) if column not in used]:
        yield f"No equation involves {listed(idle)}, but predict needs all the --columns of a fit."


def _draw(estimator: "IdealEstimator", data: "Dataset", path: Path) -> None:
    from vanishing._cli.picture import overview
    from vanishing._fitting.sample import sample

    console.save_plot(
        overview(estimator, sample(data.rows, _PLOTTED_ROWS, allow_gaps=True).X), path
    )
