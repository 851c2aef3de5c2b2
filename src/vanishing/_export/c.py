"""A model as one C99 file: constant tables, a few loops, no allocation and no state.

Every name at file scope starts with ``vanishing_`` or ``VANISHING_``, and users' text stands only
in string literals, in which quotes and line ends are escaped.
"""

import re
import zlib
from collections.abc import Iterable, Sequence
from string import Template

import numpy as np

from vanishing._errors import InputError
from vanishing._export.c_detector import detector_source
from vanishing._export.c_function import ConstantTables, FloatFunction, offset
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
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_LITERAL_OR_PREFIX = re.compile(r'"[^"\n]*"|\b(vanishing|VANISHING)_')
_INCLUDES = re.compile(r"(?:^#(?:include|ifdef|endif).*\n)+", re.M)
_NAMES = "#define VANISHING_N_{1} {2}\nextern const char *const vanishing_{0}[VANISHING_N_{1}];"
_IN_CPP = "#ifdef __cplusplus\n{}\n#endif\n"
_SAFE_IN_STRINGS = frozenset(range(0x20, 0x7F)) - frozenset(b'"\\?')
_VALUE_BYTES = {"int16_t": 2, "float": 4, "double": 8}
#: What the stack holds beside the arrays: return addresses, saved and spilled registers, padding
#: and a red zone. Processors with 64-bit pointers also spill vector registers.
_FRAME_BYTES_32, _FRAME_BYTES_64 = 320, 1024

_HEAD = Template("""
/* A model exported by vanishing. C99 or C++; it allocates nothing and keeps no state.
 *
 * One row takes $n_ops multiply-adds in $precision precision, $table_bytes bytes of constants
 * and at most $stack_bytes bytes of stack, or $stack_bytes_32 where pointers have 32 bits or fewer.
 * x is the row as it was given to the fit: raw values, in the order of vanishing_columns.
 */
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#ifdef __AVR__
#include <avr/pgmspace.h>
#endif

#define VANISHING_STACK_BYTES (sizeof(void *) > 4 ? $stack_bytes : $stack_bytes_32)
""")

_PLATFORM = """
#ifdef __cplusplus
#define VANISHING_RESTRICT
#else
#define VANISHING_RESTRICT restrict
#endif

/* AVR would copy a plain const table into its RAM. */
#ifdef __AVR__
#define VANISHING_FLASH PROGMEM
#define VANISHING_READ(type, place) (sizeof(type) == 1 ? (type)pgm_read_byte(&(place)) \\
    : __extension__({ type copy; memcpy_P(&copy, &(place), sizeof copy); copy; }))
#else
#define VANISHING_FLASH
#define VANISHING_READ(type, place) (place)
#endif
"""

_TRANSFORMER = Template("""
/* Writes the VANISHING_N_OUTPUTS values of one row of transform to out. */
#define VANISHING_N_OUTPUTS $n_outputs
void vanishing_transform(const $real *x, $real *out)
{
    $calls
}
""")

_GUARD = """
#if DBL_MANT_DIG < {bits}
#error "This model needs {bits} bits of precision, and double has fewer on this target, so its \\
answers would change. Use a 64-bit double (avr-gcc 10 has -mdouble=64), or fit again on columns \\
with fewer digits, such as times since a recent origin. A detector with max_ops computes in float."
#endif
"""


def c_source(model: Model, column_names: Sequence[str]) -> str:
    circuits, constants = exported_circuits(model), ConstantTables("vanishing_input")
    storage = model.storage if isinstance(model, Classifier | Regressor) else Storage()
    kind = IntegerFunction if storage.is_int8 else FloatFunction
    functions = [kind(f"vanishing_circuit{i + 1}", c, storage) for i, c in enumerate(circuits)]
    real, names = functions[0].facts["real"], {"columns": list(column_names), **output_names(model)}
    # A compiler that inlines the circuits may give each its own part of the stack.
    n_values = sum(each.n_values for each in functions)
    n_bytes = sum(map(storage.n_bytes, circuits))
    if isinstance(model, Classifier | Regressor):
        source, n_bytes = predictor_source(model, functions[0], constants), model.n_bytes
        n_values += circuits[0].n_outputs + (model.encoding.size if model.encoding else 0)
        n_values += model.n_columns * (storage.is_int8 or (real == "double" and not model.encoding))
    elif isinstance(model, Detector):
        source = detector_source(model, functions, constants)
        n_values += 2 * circuits[0].n_columns
    else:
        *starts, n_outputs = np.cumsum([0, *(circuit.n_outputs for circuit in circuits)])
        places = zip(functions, starts, strict=True)
        calls = "\n    ".join(f"{each.name}(x, {offset('out', start)});" for each, start in places)
        source = _TRANSFORMER.substitute(real=real, n_outputs=n_outputs, calls=calls)
    precision, arrays = "int8" if storage.is_int8 else real, n_values * _VALUE_BYTES[real]
    stack = {"stack_bytes": arrays + _FRAME_BYTES_64, "stack_bytes_32": arrays + _FRAME_BYTES_32}
    parts = [
        _HEAD.substitute(stack, precision=precision, n_ops=n_ops(model), table_bytes=n_bytes),
        precision_guard(n_bits(model) if real == "double" else 0),
        *(_NAMES.format(kind, kind.upper(), len(texts)) for kind, texts in names.items()),
        *(f"{above}{signature};" for above, signature in _PUBLIC.findall(source)),
        _PLATFORM,
        *(string_array(f"vanishing_{kind}", map(str, texts)) for kind, texts in names.items()),
        *sorted({helper for function in functions for helper in function.helpers}),
        *(function.source() for function in functions),
        *constants.definitions,
        _PUBLIC.sub(r"\2", source),
    ]
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


def packaged(source: str, name: str, *, is_header: bool) -> str:
    """In a header everything is static, so any number of a program's files can include it."""
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise InputError(
            f"The name {name!r} cannot start a name in C. Use ASCII letters, digits and "
            "underscores, with a letter first."
        )
    # With the checksum, two different models of one name are an error, not one silently dropped.
    guard = f"VANISHING_INCLUDED_{zlib.crc32(source.encode()):08X}"
    if is_header:
        source = re.sub(r"^extern .*\n", "", source, flags=re.M)
        source = re.sub(r"^(?=const )", "static ", source, flags=re.M)
        source = re.sub(r"^(?=(?:int|void|float|double) )", "static inline ", source, flags=re.M)
    opening = rf"#ifndef {guard}\n#define {guard}\n\n\g<0>\n" + _IN_CPP.format('extern "C" {')
    source = _INCLUDES.sub(opening, source, count=1) + f"\n{_IN_CPP.format('}')}\n#endif\n"
    prefixes = {"vanishing": f"{name}_", "VANISHING": f"{name.upper()}_"}
    return _LITERAL_OR_PREFIX.sub(lambda found: prefixes.get(found[1], found[0]), source)


def precision_guard(bits: int) -> str:
    """Stops the compiler where a double has fewer `bits` of precision, as on AVR."""
    return "#include <float.h>\n" + (_GUARD.format(bits=bits) if bits > 24 else "")


def string_array(name: str, texts: Iterable[str]) -> str:
    lines = "".join(f"    {string_literal(text)},\n" for text in texts)
    return f"const char *const {name}[] = {{\n{lines}}};"


def string_literal(text: str) -> str:
    """A UTF-8 literal. Octal escapes have a fixed length, and also defuse trigraphs."""
    data = text.encode(errors="replace")
    return '"' + "".join(chr(b) if b in _SAFE_IN_STRINGS else f"\\{b:03o}" for b in data) + '"'
