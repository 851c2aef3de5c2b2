"""``vanishing detect``."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vanishing._cli import console, equations
from vanishing._cli.options import AsJson, Columns, File, protect_inputs, reads_tables
from vanishing._errors import InputError

if TYPE_CHECKING:
    from vanishing._cli.reader import Reader


@reads_tables
def detect(
    file: File,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="MODEL", help="Where to save the model.")
    ],
    columns: Columns = None,
    contamination: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The share of ordinary new rows to flag, such as 0.02."),
    ] = None,
    max_ops: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="The most multiply-adds that a score may cost."),
    ] = None,
    as_json: AsJson = False,
    *,
    reader: "Reader",
) -> None:
    """Learn what ordinary rows look like, and save a detector of others.

    'vanishing predict' then flags rows, and with --explain names the faulty column.

    Example: vanishing detect readings.csv --contamination 0.01 -o readings.model
    """
    protect_inputs(output, [file])
    if contamination is not None and not 0 < contamination <= 0.5:
        raise InputError(
            f"--contamination must be a share above 0 and at most 0.5, such as 0.02 for 2%. "
            f"It is {contamination:g}."
        )
    data = reader.points(file, columns)

    from vanishing._estimators.outliers import VCAOutlierDetector
    from vanishing._estimators.persistence import to_saved
    from vanishing._io.model_file import write_model

    detector = VCAOutlierDetector(contamination or "auto", max_ops=max_ops).fit(data.rows)
    model, names = detector._model, detector._names
    summary: dict[str, Any] = {
        "rows": data.n_rows,
        "columns": names,
        "ops": detector.n_ops_,
        "offset": float(detector.offset_),
        "outliers": [
            int(n) for numbers, X in data.numbered() for n in numbers[model.predict(X) < 0]
        ],
        "equations": equations.described(model.ideal, names, as_json)["equations"],
    }
    write_model(replace(to_saved(detector), reading=data.record.to_json()), output)
    if as_json:
        console.result_json(summary)
    else:
        console.result(*_report(summary), f"Saved the model to {output}.")


def _report(summary: dict[str, Any]) -> list[str]:
    laws = [equations.line("equations", each) for each in summary["equations"]]
    return [
        f"Fitted on {summary['rows']:,} rows and {len(summary['columns']):,} columns. "
        f"A score costs {summary['ops']:,} multiply-adds.",
        *(laws or ["No equation found: rows are judged only by where they lie."]),
        console.outliers_line(summary["outliers"]),
    ]
