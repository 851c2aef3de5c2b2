"""``vanishing discover --target``, and a formula as `discover` and `inspect` both report it."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vanishing._blocks import ArrayRows, Rows
from vanishing._categories import category_name
from vanishing._cli import console
from vanishing._equations import formulas, notation
from vanishing._equations.constants import listed
from vanishing._equations.text import column_names, word
from vanishing._errors import FitWarning, InputError, import_extra
from vanishing._fitting.sample import sample
from vanishing._io.model_file import SavedModel, Settings, write_model
from vanishing._io.tables.chunks import Selection
from vanishing._io.tables.columns import one_column
from vanishing._io.tables.dataset import Dataset
from vanishing._io.tables.table import Table
from vanishing._model.fitted_formula import Estimate, GroupedRegression, Regression
from vanishing._typing import Floats

_PLOTTED_ROWS = 4000


def starts(pairs: list[str]) -> dict[str, float]:
    found = {}
    for pair in pairs:
        name, _, text = pair.partition("=")
        with suppress(ValueError):
            found[name.strip()] = float(text)
        if not math.isfinite(found.get(name.strip(), math.nan)):
            raise InputError(f"--start takes a name and a number, such as k=0.5, unlike {pair!r}.")
    return found


def discover(
    data: Dataset,
    text: str | None,
    start: dict[str, float],
    has_errors: bool,
    plot: Path | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Find or fit the formula of the target, and report it."""
    from vanishing._fitting.formulas.fit import regression
    from vanishing._fitting.formulas.given import Request

    n_inputs = data.rows.n_columns - 1 - has_errors
    names = column_names(data.names and data.names[:n_inputs], n_inputs)
    request = Request(names, data.names[n_inputs] if data.names else "y", text, start)
    rows, errors, found = data.rows, None, None
    if rows.has_labels:
        group = data.record.label_name or str((data.record.label or 0) + 1)
        request = request._replace(group=group)
    if has_errors or rows.has_labels:
        rows, errors = _in_memory(data, has_errors)
    model = regression(rows, request)
    if errors is not None:
        _compare_errors(model, rows, errors)
    if text is not None:
        with warnings.catch_warnings(), suppress(InputError):  # The search is only a comparison.
            warnings.simplefilter("ignore", FitWarning)
            found = regression(rows, request._replace(text=None, start={}))
    if plot is not None:
        _draw(model, names, rows, plot)
    if output is not None:
        inputs, place = data.record.features[:n_inputs], data.record.features[n_inputs]
        name = request.target if data.names else None
        record = replace(data.record, features=inputs, label=place, label_name=name)
        settings = Settings("LawRegressor", {"formula": text, "start": start or None})
        saved = SavedModel(settings, model, n_inputs, data.names and tuple(names))
        write_model(replace(saved, reading=record.to_json()), output)
        console.note(f"Saved the model to {output}.")
    if as_json:
        summary = {"rows": data.n_rows, "columns": names} | described(model, names)
        console.result_json(summary | ({"found": described(found, names)} if found else {}))
    else:
        console.result(*report(model, names, found))
    is_explained = any(each.remarks for each in getattr(model, "parts", [model]))
    if model.verdict == "approximate" and not is_explained:
        cause = "No formula was found that leaves only noise, so this is the best short one."
        console.note(
            f"{cause if text is None else 'What the formula leaves does not look like noise.'} "
            "Its standard errors do not cover what it misses."
        )
    if output is not None and len(model.best.columns) < n_inputs:
        console.note("The formula leaves some columns out, but predict needs all those of a fit.")


def _in_memory(data: Dataset, has_errors: bool) -> tuple[Rows, Floats | None]:
    """With their groups, and with weights in the place of a last column of error bars."""
    blocks = data.rows.reduce(lambda block: [block], list.__add__)
    X, errors, weights = np.concatenate([block.X for block in blocks]), None, None
    if has_errors:
        if not 0 < X[:, -1].min() > 1e-100 * X[:, -1].max():
            raise InputError(f"--errors must all be positive, but one is {X[:, -1].min():g}.")
        X, errors, weights = X[:, :-1], X[:, -1], (X[:, -1].min() / X[:, -1]) ** 2
    labels = np.concatenate([block.labels for block in blocks]) if data.rows.has_labels else None
    rows = ArrayRows(X, labels, weights=weights)
    rows.dtype = data.rows.dtype
    return rows, errors


def _with_groups(rows: Any) -> Floats:
    """Rows in memory, with the places of any groups before the target, as a model takes them."""
    X = np.asarray(rows.X, np.float64)
    if rows.labels is None:
        return X
    return np.insert(X, -1, np.unique(rows.labels, return_inverse=True)[1], axis=1)


def _compare_errors(model: Regression, rows: Rows, errors: Floats) -> None:

    X = _with_groups(rows)
    ratio = np.sqrt(np.nanmean(((X[:, -1] - model.values(X[:, :-1])) / errors) ** 2))
    if not 0.5 < ratio < 2:
        console.note(
            f"The rows scatter {ratio:.2g} times as much as their error bars, so the bars or the "
            "formula are off. The standard errors follow the scatter."
        )


def selection_for(model: Regression, table: Table, selection: Selection) -> Selection:
    """The columns that `predict` must read: the inputs, and then any groups."""
    needed = tuple(model.best.columns.tolist())
    if not isinstance(model, GroupedRegression):
        return replace(selection, enough=(needed,))
    column = one_column(table, "The model's groups", model.group or "group")
    labels = list(model.by_label)
    if len(set(names := list(map(category_name, labels)))) < len(labels):
        names = labels
    return replace(
        selection,
        features=(*selection.features, column),
        enough=((*needed, model.n_columns),),
        categories=(*[None] * model.n_columns, tuple(names)),
    )


def described(model: Regression, names: Sequence[str]) -> dict[str, Any]:
    """As JSON."""
    facts = _facts(model, names)
    summary: dict[str, Any] = {"target": model.target, "formula": facts}
    if isinstance(model, GroupedRegression):
        summary["groups"] = {label: _facts(part, names) for label, part in model.by_label.items()}
        for key in ("with_errors", "noise", "coefficients", "standard_errors"):
            del facts[key]
        facts["expression"] = formulas.form(model.best, names)
    summary["candidates"] = [
        {
            "length": each.formula.length,
            "held_out_error": each.held_out_error,
            "expression": facts["expression"] if each is model.best else _in_full(each, names),
            "name": each.formula.title or None,
            "chosen": each is model.best,
        }
        for each in model.candidates
    ]
    return summary


def _in_full(estimate: Estimate, names: Sequence[str]) -> str:
    return formulas.written(estimate, list(map(word, names)), notation.PYTHON)


def _facts(model: Regression, names: Sequence[str]) -> dict[str, Any]:
    best = model.best
    with_errors = formulas.as_text(best, names, formulas.measured(best))
    return {
        "expression": _in_full(best, names),
        "name": best.formula.title or None,
        "with_errors": f"{word(model.target)} = {with_errors}",
        "latex": formulas.latex_equation(model, names),
        "verdict": model.verdict.value,
        "remarks": formulas.remarks(model, names),
        "columns": formulas.own_names(best, names),
        "share": model.share,
        "rms_error": model.rms_error,
        "noise": {key: getattr(model, key) for key in ("absolute", "relative", "counting")},
        **listed(model, names),
    }


def report(model: Regression, names: Sequence[str], found: Regression | None = None) -> list[str]:
    """The formula over its candidates, or over the one that a search `found` in its place."""
    is_grouped = isinstance(model, GroupedRegression)
    notes = [model.best.formula.title, f"RMS error {model.rms_error:.3g}"]
    if model.relative and model.verdict != "exact" and not is_grouped:
        notes.append(f"or {100 * model.relative:.2g}% of large values")
    notes.append(model.verdict.replace("_", " "))
    if model.share < 0.995:
        notes.append(f"in {model.share:.0%} of rows")
    rows = [(" *"[each is model.best], each) for each in model.candidates]
    rows = [("given", model.best), ("found", found.best)] if found else rows
    table = ["", f"{'':{len(rows[0][0])}} length  held-out error  formula"]
    for mark, each in rows:
        text = formulas.as_text(each, names, each.formula.names if is_grouped else ())
        text += f"  ({each.formula.title})" * bool(each.formula.title)
        table.append(f"{mark} {each.formula.length:6}  {each.held_out_error:14.3g}  {text}")
    equation = f"{word(model.target)} = {formulas.form(model.best, names)}"
    equation += f"    ({', '.join(filter(None, notes))})"
    return [equation, *formulas.details(model, names), *table * (len(rows) > 1)]


def _draw(model: Regression, names: list[str], rows: Rows, path: Path) -> None:

    from vanishing.plots._formula import FIGURE, draw

    if isinstance(rows, ArrayRows):
        some = slice(None, None, -(-len(rows.X) // _PLOTTED_ROWS))
        X: Floats = _with_groups(rows)[some]
        weights = np.ones(len(X)) if rows.weights is None else rows.weights[some]
    else:
        weights = np.ones(len(X := sample(rows, _PLOTTED_ROWS, allow_gaps=True).X))
    figure = import_extra("matplotlib.figure", "plot").Figure(**FIGURE)
    draw(figure, model, names, X[:, :-1], X[:, -1], weights)
    console.save_plot(figure, path)
