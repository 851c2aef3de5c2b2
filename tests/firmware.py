"""Build exported C in the ways that users do. Each skips its test if a tool is missing."""

import ctypes
import importlib.util
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

STRICT = "-Wall -Wextra -Werror -pedantic -Wconversion -Wdouble-promotion -Wshadow"


class Compiled:
    """An exported C file, built under strict warnings and loaded."""

    def __init__(self, source, folder):
        if not shutil.which("cc"):
            pytest.skip("needs a C compiler")
        (folder / "model.c").write_text(source, encoding="ascii")
        flags = ["-std=c99", *STRICT.split(), "-Wmissing-prototypes", "-O2", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, "model.c", "-o", "model.so", "-lm"], cwd=folder, check=True)
        self.library = ctypes.CDLL(str(folder / "model.so"))

    def returned(self, name, X, kind=ctypes.c_int):
        function = getattr(self.library, name)
        function.restype = kind
        return np.array([function(row.ctypes) for row in np.ascontiguousarray(X)])

    def written(self, name, X, width):
        out = np.full((len(X), width), np.nan if X.dtype.kind == "f" else 0, X.dtype)
        for row, result in zip(np.ascontiguousarray(X), out, strict=True):
            getattr(self.library, name)(row.ctypes, result.ctypes)
        return out

    def strings(self, name, count):
        return [text.decode() for text in (ctypes.c_char_p * count).in_dll(self.library, name)]


def session(data):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(data, full_check=True)
    return runtime.InferenceSession(data, providers=["CPUExecutionProvider"])


def table_bytes(source):
    sizes = {"float": 4, "double": 8, "uint8_t": 1, "uint16_t": 2}
    sizes |= {"int8_t": 1, "int16_t": 2, "int32_t": 4}
    tables = re.findall(r"static const (\w+) \w+\[(\d+)\]", source)
    return sum(sizes[kind] * int(length) for kind, length in tables)


def run(command, folder, stdin=b"", merged=False):
    """What a command prints, with its standard error if `merged`."""
    words = command.split()
    if "/" not in words[0] and not shutil.which(words[0]):
        pytest.skip(f"needs {words[0]}")
    done = subprocess.run(
        words, cwd=folder, input=stdin, capture_output=True, check=False, timeout=120
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout + done.stderr * merged


def emulated(*arguments):
    """A `Firmware` of the benchmarks' emulator."""
    pytest.importorskip("unicorn")
    if not shutil.which("arm-none-eabi-gcc"):
        pytest.skip("needs gcc-arm-none-eabi")
    path = Path(__file__).parents[1] / "benchmarks" / "emulator.py"
    spec = importlib.util.spec_from_file_location("emulator", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.Firmware(*arguments)
