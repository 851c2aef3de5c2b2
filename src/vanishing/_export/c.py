"""A model as one C99 file: constant tables, a few loops, no allocation and no state."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from vanishing._export import c_templates as templates
from vanishing._export.c_detector import detector_source
from vanishing._export.c_function import Constants, FloatFunction, array, offset
from vanishing._export.c_integer import IntegerFunction
from vanishing._export.c_predictor import predictor_source
from vanishing._export.program import exported_circuits, n_bits, n_ops, output_names
from vanishing._model.classifier import Classifier
from vanishing._model.detector import Detector
from vanishing._model.kinds import Model
from vanishing._model.regressor import Regressor
from vanishing._model.storage import Storage

#: The comment and the macros above a function that is not static, and its signature.
_PUBLIC = re.compile(r"^(/\*.*\n(?: \*.*\n)*(?:#define .*\n)*)((?:int|void|float|double) .*)", re.M)
_NAMES = "#define VANISHING_N_{1} {2}\nextern const char *const vanishing_{0}[VANISHING_N_{1}];"
_SAFE_IN_STRINGS = frozenset(range(0x20, 0x7F)) - frozenset(b'"\\?')
_VALUE_BYTES = {"int16_t": 2, "float": 4, "double": 8}
#: What the stack holds beside the arrays: return addresses, saved and spilled registers, padding
#: and a red zone. Processors with 64-bit pointers also spill vector registers.
_FRAME_BYTES_32, _FRAME_BYTES_64 = 320, 1024
_GUARD = """
#if DBL_MANT_DIG < {bits}
#error "This model needs {bits} bits of precision, and double has fewer on this target, so its \\
answers would change. Use a 64-bit double (avr-gcc 10 has -mdouble=64), or fit again on columns \\
with fewer digits, such as times since a recent origin. A detector with max_ops computes in float."
#endif
"""


def c_source(model: Model, column_names: Sequence[str]) -> str:
    """The C source of a fitted model. Names appear in string literals alone."""
    circuits, constants = exported_circuits(model), Constants("vanishing_input")
    storage = model.storage if isinstance(model, Classifier | Regressor) else Storage()
    kind = IntegerFunction if storage.is_int8 else FloatFunction
    functions = [kind(f"vanishing_circuit{i + 1}", c, storage) for i, c in enumerate(circuits)]
    real, names = functions[0].facts["real"], {"columns": list(column_names)}
    # A compiler that inlines the circuits may give each its own part of the stack.
    n_values, n_bytes = (
        sum(each.n_values for each in functions),
        sum(map(storage.n_bytes, circuits)),
    )
    if isinstance(model, Classifier | Regressor):
        source, n_bytes = predictor_source(model, functions[0], constants), model.n_bytes
        n_values += circuits[0].n_outputs + (model.encoding.size if model.encoding else 0)
        n_values += model.n_columns * (storage.is_int8 or (real == "double" and not model.encoding))
        names |= output_names(model)
    elif isinstance(model, Detector):
        source = detector_source(model, functions, constants)
        n_values += 2 * circuits[0].n_columns
    else:
        *starts, n_outputs = np.cumsum([0, *(circuit.n_outputs for circuit in circuits)])
        places = zip(functions, starts, strict=True)
        calls = "\n    ".join(f"{each.name}(x, {offset('out', start)});" for each, start in places)
        source = templates.TRANSFORMER.substitute(real=real, n_outputs=n_outputs, calls=calls)
    head = templates.HEAD.substitute(
        precision="int8" if storage.is_int8 else real,
        n_ops=n_ops(model),
        table_bytes=n_bytes,
        stack_bytes=n_values * _VALUE_BYTES[real] + _FRAME_BYTES_64,
        stack_bytes_32=n_values * _VALUE_BYTES[real] + _FRAME_BYTES_32,
    )
    parts = [
        head,
        precision_guard(n_bits(model) if real == "double" else 0),
        *(_NAMES.format(kind, kind.upper(), len(texts)) for kind, texts in names.items()),
        *(f"{above}{signature};" for above, signature in _PUBLIC.findall(source)),
        templates.PLATFORM,
        *(_strings(f"vanishing_{kind}", map(str, texts)) for kind, texts in names.items()),
        *sorted({helper for function in functions for helper in function.helpers}),
        *(function.source() for function in functions),
        *constants.definitions,
        _PUBLIC.sub(r"\2", source),
    ]
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


def precision_guard(bits: int) -> str:
    """Stops the compiler where a double has fewer `bits` of precision, as on AVR."""
    return "#include <float.h>\n" + (_GUARD.format(bits=bits) if bits > 24 else "")


def _strings(name: str, texts: Iterable[str]) -> str:
    return array(f"const char *const {name}[]", (f"{_string(text)}," for text in texts))


def _string(text: str) -> str:
    """A UTF-8 literal. Octal escapes have a fixed length, and also defuse trigraphs."""
    data = text.encode(errors="replace")
    return '"' + "".join(chr(b) if b in _SAFE_IN_STRINGS else f"\\{b:03o}" for b in data) + '"'
