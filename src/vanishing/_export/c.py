"""A model as one C99 file: constant tables, a few loops, no allocation and no state."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from vanishing._export import c_templates as templates
from vanishing._export.c_function import array, function_of, offset
from vanishing._export.program import Program, n_ops, program_of
from vanishing._model.kinds import Model

_SAFE_IN_STRINGS = frozenset(range(0x20, 0x7F)) - frozenset(b'"\\?')


def c_source(model: Model, column_names: Sequence[str]) -> str:
    """The C source of a fitted model. Names appear in string literals alone."""
    program = program_of(model)
    real = "float" if program.dtype == np.float32 else "double"
    functions = [function_of(f"circuit{i + 1}", real, c) for i, c in enumerate(program.circuits)]
    starts = np.cumsum([0, *(circuit.n_outputs for circuit in program.circuits)])
    facts = {
        "real": real,
        "n_columns": program.n_columns,
        "n_outputs": program.n_outputs,
        "n_ops": n_ops(model),
        "table_bytes": sum(circuit.n_bytes for circuit in program.circuits),
        "stack_bytes": max(function.n_values for function in functions) * program.dtype.itemsize,
        "calls": "\n    ".join(
            f"{function.name}(x, {offset('out', start)});"
            for function, start in zip(functions, starts, strict=False)
        ),
    }
    declarations, definitions = _interface(program, facts)
    names = [_strings("vanishing_columns", column_names)]
    if program.classes is not None:
        names.append(_strings("vanishing_classes", map(str, program.classes)))
    parts = [
        templates.HEAD.substitute(facts),
        declarations,
        *names,
        *sorted({helper for function in functions for helper in function.helpers}),
        *(function.source() for function in functions),
        definitions,
    ]
    return "\n\n".join(part.strip() for part in parts) + "\n"


def _interface(program: Program, facts: dict[str, Any]) -> tuple[str, str]:
    if program.classes is not None:
        pair = templates.CLASSIFIER
        facts = {**facts, "scoring": templates.SCORING[facts["real"]]}
    elif program.offset is not None:
        pair = templates.DETECTOR
        facts = {**facts, "offset": repr(program.offset)}
    else:
        pair = templates.TRANSFORMER
    return pair[0].substitute(facts), pair[1].substitute(facts)


def _strings(name: str, texts: Iterable[str]) -> str:
    return array(f"const char *const {name}[]", (f"{_string(text)}," for text in texts))


def _string(text: str) -> str:
    """A UTF-8 literal. Octal escapes have a fixed length, and also defuse trigraphs."""
    data = text.encode(errors="replace")
    return '"' + "".join(chr(b) if b in _SAFE_IN_STRINGS else f"\\{b:03o}" for b in data) + '"'
