"""``vanishing discover --target``, and a formula as `discover` and `inspect` both report it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vanishing._cli import console

if TYPE_CHECKING:
    from vanishing._cli.reader import Training
    from vanishing._model.regression import Regression

_PLOTTED_ROWS = 4000


def discover(data: "Training", plot: Path | None, output: Path | None, as_json: bool) -> None:
    """Find and report the formula of the last column."""
    from vanishing._equations.text import column_names
    from vanishing._fitting.formulas.fit import regression
    from vanishing._io.model_file import SavedModel, Settings, write_model

    *names, target = column_names(data.names, data.rows.n_columns)
    if data.names is None:
        target = "y"
    model = regression(data.rows, target)
    if plot is not None:
        _draw(model, names, data, plot)
    if output is not None:
        *inputs, place = data.record.features
        name = target if data.names else None
        record = replace(data.record, features=tuple(inputs), label=place, label_name=name)
        saved = SavedModel(
            Settings("LawRegressor", {}), model, len(names), data.names and tuple(names)
        )
        write_model(replace(saved, reading=record.to_json()), output)
        console.note(f"Saved the model to {output}.")
    summary = {"rows": data.n_rows, "columns": names} | described(model, names, as_json)
    if as_json:
        console.result_json(summary)
    else:
        console.result(*report(summary))
    if model.verdict == "approximate":
        console.note(
            "No formula was found that leaves only noise, so this is the best short one. Its "
            "standard errors do not cover what it misses."
        )
    if output is not None and len(model.best.columns) < len(names):
        console.note("The formula leaves some columns out, but predict needs all those of a fit.")


def described(model: "Regression", names: Sequence[str], as_json: bool) -> dict[str, Any]:
    from vanishing._equations import formulas, notation
    from vanishing._equations.constants import of_formula
    from vanishing._equations.text import word
    from vanishing._model.regression import Estimate

    def expression(estimate: Estimate) -> str:
        if not as_json:
            return formulas.as_text(estimate, names, errors=False)
        return formulas.in_full(estimate, list(map(word, names)), notation.PYTHON)

    constants = of_formula(model.best, names)
    return {
        "target": model.target,
        "formula": {
            "expression": expression(model.best),
            "with_errors": formulas.equation(model, names),
            "latex": formulas.latex_equation(model, names),
            "verdict": model.verdict.value,
            "columns": formulas.own_names(model.best, names),
            "share": model.share,
            "rms_error": model.rms_error,
            "noise": {"absolute": model.absolute, "relative": model.relative},
            "coefficients": constants.by_name,
            "standard_errors": constants.errors_by_name,
        },
        "candidates": [
            {
                "length": each.formula.length,
                "held_out_error": each.held_out_error,
                "expression": expression(each),
                "chosen": each is model.best,
            }
            for each in model.candidates
        ],
    }


def report(summary: dict[str, Any]) -> list[str]:
    facts = summary["formula"]
    size = f"RMS error {facts['rms_error']:.3g}"
    if facts["noise"]["relative"] and facts["verdict"] != "exact":
        size += f", or {100 * facts['noise']['relative']:.2g}% of large values"
    remark = f"{size}, {facts['verdict'].replace('_', ' ')}"
    if facts["share"] < 0.995:
        remark += f", in {facts['share']:.0%} of rows"
    return [
        f"{facts['with_errors']}    ({remark})",
        "",
        "  length  held-out error  formula",
        *(
            f"{' *'[each['chosen']]} {each['length']:6}  {each['held_out_error']:14.3g}  "
            + each["expression"]
            for each in summary["candidates"]
        ),
    ]


def _draw(model: "Regression", names: list[str], data: "Training", path: Path) -> None:
    import numpy as np

    from vanishing import _formula_plot
    from vanishing._errors import import_extra
    from vanishing._fitting.sample import sample
    from vanishing._io.atomic import replacing

    rows = sample(data.rows, _PLOTTED_ROWS, allow_gaps=True).X
    figure = import_extra("matplotlib.figure", "plot").Figure(**_formula_plot.FIGURE)
    _formula_plot.draw(figure, model, names, rows[:, :-1], rows[:, -1], np.ones(len(rows)))
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix.lower()[1:], dpi=120)
    console.note(f"Saved the plot to {path}.")
