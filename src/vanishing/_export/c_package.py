"""Make any model's C fit into a program: its own names, C linkage, and a form to include.

In the source that is given, every name at file scope starts with ``vanishing_`` or ``VANISHING_``,
and users' text stands only in string literals, in which quotes and line ends are escaped.
"""

import re
import zlib

from vanishing._errors import InputError

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_LITERAL_OR_PREFIX = re.compile(r'"[^"\n]*"|\b(vanishing|VANISHING)_')
_INCLUDES = re.compile(r"(?:^#(?:include|ifdef|endif).*\n)+", re.M)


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
    includes = _INCLUDES.search(source)
    assert includes is not None
    source = (
        f"{source[: includes.start()]}#ifndef {guard}\n#define {guard}\n\n{includes[0]}\n"
        f'#ifdef __cplusplus\nextern "C" {{\n#endif\n{source[includes.end() :]}\n'
        "#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
    )
    prefixes = {"vanishing": f"{name}_", "VANISHING": f"{name.upper()}_"}
    return _LITERAL_OR_PREFIX.sub(lambda found: prefixes.get(found[1], found[0]), source)
