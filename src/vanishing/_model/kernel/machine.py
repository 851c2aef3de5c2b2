"""Turn the kernel into machine code for this processor, or raise an error that says why not."""

import ctypes
from collections.abc import Callable
from typing import Any

import llvmlite

from vanishing._model.kernel.code import Flavour

#: Earlier releases lack functions that are used here, or abort the process.
_OLDEST = "0.45"


def compiled(flavour: Flavour) -> Callable[..., int]:
    """The function that `generate` describes. It releases the GIL."""
    if _release(llvmlite.__version__) < _release(_OLDEST):
        raise ImportError(
            f"It needs llvmlite {_OLDEST} or later, and this is {llvmlite.__version__}. "
            "Upgrade llvmlite, and Numba if that pins it."
        )
    from llvmlite import binding

    from vanishing._model.kernel.generate import kernel_module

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
    source = kernel_module(flavour, features.get("avx2", False))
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


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2] if part.isdigit()]
