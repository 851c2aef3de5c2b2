"""``vanishing inspect``."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vanishing._cli import console, equations, formula
from vanishing._cli.options import AsJson, ModelFile
from vanishing._cli.train import held_out_error
from vanishing._equations.text import column_names
from vanishing._errors import InputError
from vanishing._export.program import n_ops
from vanishing._io.model_file import Settings
from vanishing._io.tables.record import open_model
from vanishing._model.classifier import Classifier
from vanishing._model.fitted_formula import Regression
from vanishing._model.ideal import ClassIdeals, Ideal
from vanishing._model.laws import Laws
from vanishing._model.regressor import Regressor
from vanishing._model.tree import pieces_of

#: Longer lists and equations are cut short, except in JSON.
_MOST_ITEMS, _MOST_LETTERS = 30, 400
_TITLES = {
    "ops": "multiply-adds per row",
    "bytes": "bytes of weights",
    "held_out_error": "held-out error",
    "polynomials": "polynomials per class",
    "hilbert_function": "non-vanishing, by degree",
}


def inspect(model: ModelFile, as_json: AsJson = False) -> None:
    """Show a saved model's columns, classes or equations, and cost."""
    saved, record = open_model(model)
    fitted, names = saved.model, column_names(saved.column_names, saved.n_columns)
    facts: dict[str, Any] = {
        "estimator": saved.kind,
        "settings": {name: _plain(value) for name, value in saved.settings.parameters.items()},
        "features": saved.n_columns,
        "columns": names,
    }
    if isinstance(fitted, Regression):
        if as_json:
            console.result_json(facts | formula.described(fitted, names))
        else:
            shown = {key: facts[key] for key in ("estimator", "features", "columns")}
            console.result(*_lines(shown), "", *formula.report(fitted, names))
        return
    facts["ops"] = n_ops(fitted)
    if isinstance(fitted, Classifier | ClassIdeals):
        if record.label is not None:
            facts["label"] = record.label_name or record.label + 1
        facts["classes"] = list(record.spellings or map(str, fitted.classes.tolist()))
    if isinstance(fitted, Classifier):
        facts["polynomials"] = np.bincount(fitted.owners, minlength=len(fitted.classes)).tolist()
        facts |= {"degree": fitted.degree, "bytes": fitted.n_bytes}
        if fitted.mean_ops is not None:
            facts["mean_ops"] = round(fitted.mean_ops)
        facts["pieces"] = len(pieces_of(fitted.circuit))
    elif isinstance(fitted, Regressor):
        facts |= {"targets": list(fitted.targets), "bytes": fitted.n_bytes}
    elif isinstance(fitted, ClassIdeals):
        facts["polynomials"] = [len(ideal.degrees) for ideal in fitted.ideals]
    elif isinstance(fitted, Ideal | Laws):
        facts |= _ideal_facts(fitted, names, as_json)
    else:
        facts |= {"offset": float(fitted.offset), **_ideal_facts(fitted.ideal, names, as_json)}
    if isinstance(fitted, Classifier | Regressor):
        facts |= held_out_error(fitted, as_json)
        if fitted.categories is not None:
            pairs = zip(names, fitted.categories, strict=True)
            found = {name: each for name, each in pairs if each is not None}
            facts["categories"] = found if as_json else {k: len(v) for k, v in found.items()}
    if as_json:
        console.result_json(facts)
    else:
        console.result(*_lines(facts))


def _ideal_facts(ideal: Ideal | Laws, names: Sequence[str], as_json: bool) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "units": ideal.column_units.tolist(),
        "degrees": ideal.degrees.tolist(),
        "hilbert_function": ideal.hilbert_function.tolist(),
        "stop_reason": ideal.stop_reason.value,
    }
    try:
        facts |= equations.described(ideal, names, as_json)
    except InputError as error:  # They are too long to write out. The rest is still worth showing.
        console.note(f"Warning: {error}")
    return facts


def _plain(setting: Any) -> Any:
    """A setting as JSON can hold it."""
    if isinstance(setting, np.ndarray | np.generic):
        setting = setting.tolist()
    if isinstance(setting, list | tuple):
        return [_plain(each) for each in setting]
    if isinstance(setting, dict):
        return {str(key): _plain(value) for key, value in setting.items()}
    if isinstance(setting, Settings):
        parameters = (f"{name}={value!r}" for name, value in setting.parameters.items())
        return f"{setting.kind}({', '.join(parameters)})"
    return setting if isinstance(setting, bool | int | float | str | None) else str(setting)


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    width = max(len(_TITLES.get(key, key)) for key in facts) + 2
    for key, value in facts.items():
        title = _TITLES.get(key, key).replace("_", " ").capitalize() + ":"
        if key in equations.CLAIMS:
            yield f"{title:{width}}{len(value) or 'none'}"
            lines = [f"  {equations.line(key, each, _MOST_LETTERS)}" for each in value]
            yield from _shortened(lines, "  ")
        elif isinstance(value, dict):
            yield f"{title:{width}}" + ", ".join(f"{name}={item}" for name, item in value.items())
        elif isinstance(value, list):
            yield f"{title:{width}}" + (", ".join(_shortened([*map(_brief, value)])) or "none")
        else:
            yield f"{title:{width}}{value}"


def _brief(item: object) -> str:
    return f"{item:.3g}" if isinstance(item, float) else str(item)


def _shortened(items: list[str], indent: str = "") -> list[str]:
    rest = [f"{indent}and {len(items) - _MOST_ITEMS} more"] if len(items) > _MOST_ITEMS else []
    return items[:_MOST_ITEMS] + rest
