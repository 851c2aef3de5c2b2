"""The contents of an exported file, for the command and for `vanishing.export`."""

from os import PathLike
from pathlib import Path

from vanishing._errors import InputError
from vanishing._export import c, formula, onnx, symbolic
from vanishing._model.fitted_formula import Regression
from vanishing._model.kinds import Model
from vanishing._settings import check_setting, is_word


def exported(
    model: Model | Regression, names: list[str], target: str, name: str, path: str | PathLike[str]
) -> bytes:
    """`name` starts the names in C, which is a header if `path` is named like one."""
    is_known = is_word(target, "c", "onnx", "latex", "sympy")
    check_setting("to", target, is_known, "'c', 'onnx', 'latex' or 'sympy'")
    if target != "c" and name != "vanishing":
        raise InputError(f"A name is for the functions of C. Leave it out for {target}.")
    if isinstance(model, Regression):
        contents = formula.exported(model, names, target)
    elif target == "onnx":
        contents = onnx.onnx_bytes(model, names)
    else:
        writers = {"c": c.c_source, "latex": symbolic.latex, "sympy": symbolic.python}
        contents = writers[target](model, names).encode()
    if target != "c":
        return contents
    is_header = Path(path).suffix.lower() in (".h", ".hh", ".hpp")
    return c.packaged(contents.decode(), name, is_header=is_header).encode()
