"""The kernel as machine code for this processor. Where it cannot run, an error says why."""

import ctypes
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import llvmlite
import numpy as np

from vanishing._model.circuit import Circuit
from vanishing._model.kernel.code import BATCH, CACHE_LINE, DOUBLE_BATCH, ONE_ROW, Code, Flavour
from vanishing._model.kernel.generate import KernelWriter
from vanishing._model.quantizer import Quantizer
from vanishing._model.tree import Subset
from vanishing._typing import Array, Indices

#: Earlier releases lack functions that are used here, or abort the process.
_OLDEST = 45
#: Rows of so many bytes take long to come from memory, beside the work on them.
_WIDE_BYTES = 256
_NO_ROWS = np.zeros(0, np.int64)


class Program:
    """A circuit's code, with the kernel that runs it on a few or on many rows of one type."""

    def __init__(
        self, circuit: Circuit, dtype: Any, is_few: bool, argmax: bool, quantizer: Quantizer | None
    ) -> None:
        sum_type = circuit.dtype.name if quantizer is None else "int32"
        layout = ONE_ROW if is_few else DOUBLE_BATCH if sum_type == "float64" else BATCH
        self._code = code = Code.of(circuit, layout, quantizer)
        is_wide = not is_few and circuit.n_columns * dtype.itemsize >= _WIDE_BYTES
        entry = code.entry.size > 0, bool(code.entry[:, -1].any())
        self._kernel = compiled(Flavour(sum_type, dtype, layout, *entry, argmax, is_wide))
        #: Tapes that no thread is using, each with the addresses that the kernel needs.
        self._tapes: list[tuple[Array, ctypes.Array[ctypes.c_void_p]]] = []

    def run(self, X: Array, subset: Subset, margin: float, out: Array) -> Indices:
        """Answer those rows, and return the ones whose lead is below `margin`."""
        try:
            tape = self._tapes.pop()
        except IndexError:
            memory = np.zeros(self._code.tape_size + CACHE_LINE, self._code.numbers.dtype)
            start = memory.ctypes.data + -memory.ctypes.data % CACHE_LINE
            tape = memory, (ctypes.c_void_p * 4)(*map(_address, self._code[:3]), start)
        count, rows = (len(X), None) if subset is None else (len(subset), _address(subset))
        unsure = np.empty(count, np.int64) if margin else _NO_ROWS
        listed = _address(unsure) if margin else None
        arguments = tape[1], _address(X), X.shape[1], rows, count, _address(out), margin, listed
        count = self._kernel(*arguments)
        self._tapes.append(tape)
        if count < 0:
            raise FloatingPointError
        return unsure[:count] if count else _NO_ROWS


def _address(array: Array) -> int:
    """`array.ctypes` is as slow as predicting a row. The quick way needs a writable buffer."""
    if array.flags.writeable and array.size:
        return ctypes.addressof(ctypes.c_char.from_buffer(array.data))
    return array.ctypes.data


@cache
def compiled(flavour: Flavour) -> Callable[..., int]:
    """The function that `KernelWriter` describes. It releases the GIL."""
    if [*map(int, re.findall(r"\d+", version := llvmlite.__version__)[:2])] < [0, _OLDEST]:
        raise ImportError(
            f"It needs llvmlite 0.{_OLDEST} or later, and this is {version}. "
            "Upgrade llvmlite, and Numba if that pins it."
        )
    from llvmlite import binding

    try:
        binding.check_jit_execution()  # LLVM itself would not tell, and the first call would crash.
    except OSError as error:
        raise OSError(
            "This process may not make memory executable, as under systemd's "
            "MemoryDenyWriteExecute or SELinux. Allow that, or uninstall llvmlite."
        ) from error
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    features = binding.get_host_cpu_features()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(), features=features.flatten(), jit=True
    )
    source = KernelWriter(flavour, features.get("avx2", False)).module
    module = binding.parse_assembly(str(source), binding.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_unrolling = False  # They would only take time.
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    engine = binding.create_mcjit_compiler(module, machine)
    pointer, size = ctypes.c_void_p, ctypes.c_int64
    arguments = pointer, pointer, size, pointer, size, pointer, ctypes.c_double, pointer
    function: Any = ctypes.CFUNCTYPE(size, *arguments)(engine.get_function_address("kernel"))
    function.engine = engine  # It owns the machine code.
    return function
