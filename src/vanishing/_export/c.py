"""A model as one C99 file: constant tables, a few loops, no allocation and no state."""

from collections.abc import Iterable, Sequence

import numpy as np

from vanishing._export import c_templates as templates
from vanishing._export.c_classifier import Interface, interface_of
from vanishing._export.c_detector import detector_interface
from vanishing._export.c_function import Function, array, offset
from vanishing._export.c_integer import IntegerFunction, QuickIntegerFunction
from vanishing._export.program import Program, n_bits, n_ops, program_of
from vanishing._model.detector import Detector
from vanishing._model.kinds import Model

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
    program = program_of(model)
    classifier, real = program.classifier, "float" if program.dtype == np.float32 else "double"
    kind, precision = Function, real
    if classifier is not None and classifier.quantizer is not None:
        kind = QuickIntegerFunction if classifier.is_quick else IntegerFunction
        precision, real = "int8", "int16_t"
    functions = [kind(f"vanishing_circuit{i + 1}", real, c) for i, c in enumerate(program.circuits)]
    names = [_strings("vanishing_columns", column_names)]
    if classifier is None:
        interface = (
            detector_interface(model, functions)
            if isinstance(model, Detector)
            else _interface(program, real, functions)
        )
        table_bytes = sum(circuit.n_bytes for circuit in program.circuits)
    else:
        interface, table_bytes = interface_of(classifier, functions[0]), classifier.n_bytes
        names.append(_strings("vanishing_classes", map(str, classifier.classes)))
    # A compiler that inlines the circuits may give each its own part of the stack.
    arrays = (interface.n_values + sum(each.n_values for each in functions)) * _VALUE_BYTES[real]
    head = templates.HEAD.substitute(
        precision=precision,
        n_columns=program.n_columns,
        n_ops=n_ops(model),
        table_bytes=table_bytes,
        stack_bytes=arrays + _FRAME_BYTES_64,
        stack_bytes_32=arrays + _FRAME_BYTES_32,
    )
    parts = [
        head,
        precision_guard(n_bits(model) if real == "double" else 0),
        interface.declarations,
        templates.PLATFORM,
        *names,
        *sorted({helper for function in functions for helper in function.helpers}),
        *(function.source() for function in functions),
        interface.definitions,
    ]
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


def precision_guard(bits: int) -> str:
    """Stops the compiler where a double has fewer `bits` of precision, as on AVR."""
    return "#include <float.h>\n" + (_GUARD.format(bits=bits) if bits > 24 else "")


def _interface(program: Program, real: str, functions: list[Function]) -> Interface:
    """That of a transformer."""
    starts = np.cumsum([0, *(circuit.n_outputs for circuit in program.circuits)])
    facts = {
        "real": real,
        "n_outputs": program.n_outputs,
        "calls": "\n    ".join(
            f"{function.name}(x, {offset('out', start)});"
            for function, start in zip(functions, starts, strict=False)
        ),
    }
    declarations, definitions = templates.TRANSFORMER
    return Interface(declarations.substitute(facts), definitions.substitute(facts), 0)


def _strings(name: str, texts: Iterable[str]) -> str:
    return array(f"const char *const {name}[]", (f"{_string(text)}," for text in texts))


def _string(text: str) -> str:
    """A UTF-8 literal. Octal escapes have a fixed length, and also defuse trigraphs."""
    data = text.encode(errors="replace")
    return '"' + "".join(chr(b) if b in _SAFE_IN_STRINGS else f"\\{b:03o}" for b in data) + '"'
