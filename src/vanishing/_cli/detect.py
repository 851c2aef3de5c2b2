"""``vanishing detect``."""

from pathlib import Path
from typing import Any

import numpy as np

import vanishing
from vanishing._cli import console, equations, options
from vanishing._cli.options import OUTPUT, AsJson, Columns, File, flag, reads_tables
from vanishing._cli.reader import Reader
from vanishing._errors import InputError
from vanishing._io.tables import roles


@reads_tables
def detect(
    file: File,
    output: Path = flag("MODEL", "Where to save the model.", *OUTPUT, default=...),
    columns: Columns = None,
    contamination: float | None = flag("SHARE", "The share of ordinary new rows to flag: 0.02."),
    max_ops: int | None = flag("N", "The most multiply-adds that a score may cost.", min=1),
    rule: list[str] | None = flag("TEXT", "What every row must keep: 'end >= start'. Repeatable."),
    as_json: AsJson = False,
    *,
    reader: Reader,
) -> None:
    """Learn what ordinary rows look like, and save a detector of others.

    'vanishing predict' then flags rows, and with --explain names the faulty column and the broken
    rule.

    Example: vanishing detect readings.csv --contamination 0.01 -o readings.model
    """
    options.protect_inputs(output, [file])
    if contamination is not None and not 0 < contamination <= 0.5:
        raise InputError(
            f"--contamination must be a share above 0 and at most 0.5, such as 0.02 for 2%. "
            f"It is {contamination:g}."
        )
    data = reader.read(file, roles.points, columns, takes_gaps=True)
    detector = vanishing.VCAOutlierDetector(contamination or "auto", max_ops=max_ops, rules=rule)
    model, names = detector.fit(data.rows)._model, detector._names
    outliers, n_checked, n_broken = [], *np.zeros((2, len(model.rules)), int)
    for numbers, X in data.numbered():
        outliers += numbers[model.predict(X) < 0].tolist()
        n_broken += model.broken_rules(X).sum(axis=0)
        for place, each in enumerate(model.rules):
            n_checked[place] += np.sum(~np.isnan(X[:, each.columns]).any(axis=1))
    laws = equations.described(model.ideal, names, as_json)["equations"]
    summary: dict[str, Any] = {
        "rows": data.n_rows,
        "columns": names,
        "ops": detector.n_ops_,
        "offset": float(detector.offset_),
        "outliers": outliers,
        "equations": [
            law | {"left_out": reason or None}
            for law, reason in zip(laws, model.omissions, strict=True)
        ],
        "rules": [
            {"rule": each.text, "checked": int(checked), "broken": int(broken)}
            for each, checked, broken in zip(model.rules, n_checked, n_broken, strict=True)
        ],
    }
    options.save_model(detector, data, output)
    if as_json:
        console.result_json(summary)
    else:
        console.result(*_report(summary), f"Saved the model to {output}.")


def _report(summary: dict[str, Any]) -> list[str]:
    laws = [
        equations.line("equations", each) + "    Left out of the score." * bool(each["left_out"])
        for each in summary["equations"]
    ]
    rules = [
        f"Rule {each['rule']}: broken by {each['broken']:,} of {each['checked']:,} rows."
        for each in summary["rules"]
    ]
    return [
        f"Fitted on {summary['rows']:,} rows and {len(summary['columns']):,} columns. "
        f"A score costs {summary['ops']:,} multiply-adds.",
        *(laws or ["No equation found."]),
        *rules,
        console.outliers_line(summary["outliers"]),
    ]
