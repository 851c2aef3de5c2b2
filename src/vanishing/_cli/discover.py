"""``vanishing discover``."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import vanishing
from vanishing._cli import console, equations, options, scope
from vanishing._cli.options import OUTPUT, AsJson, Columns, File, flag, reads_tables, switch
from vanishing._cli.reader import Reader
from vanishing._equations import listing
from vanishing._equations.text import column_names
from vanishing._errors import InputError
from vanishing._fitting.discovery.search import DEFAULT_DEGREE
from vanishing._fitting.generators import IdealFinder
from vanishing._fitting.sample import sample
from vanishing._io.tables import roles
from vanishing._io.tables.table import listed, quoted
from vanishing._model.ideal import Ideal
from vanishing._model.laws import Laws

_PLOTTED_ROWS = 4000


@reads_tables
def discover(
    file: File,
    columns: Columns = None,
    target: str | None = flag("COL", "Find the formula of this column, with error bars."),
    formula: str | None = flag("TEXT", "With --target: fit a standard form, or a*exp(-k*t), say."),
    start: list[str] | None = flag("NAME=VALUE", "With --formula: where a constant starts."),
    errors: str | None = flag("COL", "With --target: its error bars."),
    tol: str = flag(
        "T", "The RMS distance that counts as zero: a number, or one per column.", default="auto"
    ),
    max_degree: int | None = flag("D", "The highest degree of an equation.", min=1),
    group: str | None = flag("COL", "Find what each group conserves, or its --target constants."),
    robust: bool = switch("--robust", "Accept laws that 55% of rows keep, and list the others."),
    method: Annotated[
        Literal["vca", "avi", "oavi"],
        typer.Option(help="avi and oavi are older methods, for comparison."),
    ] = "vca",
    plot: Path | None = flag("PNG", "Draw the result here: .png, .pdf, .svg or .jpg."),
    output: Path | None = flag("MODEL", "Save the model here.", *OUTPUT),
    shows_all: bool = switch("--all", "Print every approximation, and not only the best three."),
    as_json: AsJson = False,
    *,
    reader: Reader,
) -> None:
    """Find the polynomial laws that the rows satisfy, the best first, or one column's formula.

    Example: vanishing discover points.csv --plot points.png
    """
    options.protect_inputs(output, [file])
    options.check_plot(plot, [file], output)
    if start and formula is None:
        raise InputError("--start is for the constants of a --formula. Give one, or leave it out.")
    if target is not None:
        if (tol, max_degree, robust, method) != ("auto", None, False, "vca"):
            raise InputError(
                "--target cannot be combined with --tol, --max-degree, --robust or --method, "
                "which are for polynomial laws. Leave those out."
            )
        from vanishing._cli import formula as formulas

        starts = formulas.starts(start or [])
        data = reader.read(file, roles.measurements, columns, target, formula, errors, group)
        formulas.discover(data, formula, starts, errors is not None, plot, output, as_json)
        return
    if (formula, errors) != (None, None):
        raise InputError("--formula and --errors need --target, the column that is to be fitted.")
    if method != "vca" and (robust or group is not None):
        raise InputError("--robust and --group need --method vca.")
    tolerance = _tolerance(tol)

    # At a high enough degree something is within any tolerance, so a given one needs a limit.
    degree = max_degree or (None if tolerance in (0, "auto") else DEFAULT_DEGREE)
    data = reader.read(file, roles.points, columns, group, method == "vca" and tol == "auto")
    rows = data.labelled()
    if method == "vca" and plot is None and output is None:
        # An estimator would import scikit-learn, which takes longer than all the rest.
        finder = IdealFinder(tolerance, degree, "gradient", robust)
        ideal = finder.model(rows, grouped=group is not None)
    else:
        settings = {"robust": robust} if method == "vca" else {}
        estimator = getattr(vanishing, method.upper())(tolerance, degree, **settings).fit(rows)
        ideal = estimator._model

    names = column_names(data.names, rows.n_columns)
    summary: dict[str, Any] = {"rows": data.n_rows, "columns": names}
    summary |= equations.described(ideal, names, as_json)
    if robust:
        is_outlier = listing.checker(ideal).is_outlier
        summary["outliers"] = [
            int(row) for numbers, X in data.numbered() for row in numbers[is_outlier(X)]
        ]
    if plot is not None:
        from vanishing._cli.picture import overview

        X = sample(rows, _PLOTTED_ROWS, allow_gaps=True).X
        console.save_plot(overview(estimator, X), plot)
    if output is not None:
        options.save_model(estimator, data, output)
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
        remarks.append(scope.advice(tol == "auto", not robust and method == "vca"))
    elif output is not None:
        remarks += _remarks(ideal, names)
    console.note(*remarks)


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


def _remarks(ideal: Ideal | Laws, names: list[str]) -> Iterator[str]:
    """What will surprise whoever checks new rows against this model."""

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
