"""Link C for a Cortex-M processor, and run one of its functions in the unicorn emulator.

Needs gcc-arm-none-eabi and libnewlib-arm-none-eabi.
"""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import unicorn
from unicorn import arm_const as arm

COMPILER = "arm-none-eabi-gcc"
CORES = {
    "M0": ("-mcpu=cortex-m0", arm.UC_CPU_ARM_CORTEX_M0),
    "M4F": ("-mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard", arm.UC_CPU_ARM_CORTEX_M4),
}
_LINK = "-mthumb -ffunction-sections -fdata-sections -nostartfiles --specs=nosys.specs"
_CODE, _CODE_BYTES, _RETURN = 0x8000, 2**24, 0x100
_ROW, _OUT, _STACK_TOP, _STACK_BYTES = 0x2000_0000, 0x2001_0000, 0x2004_0000, 2**16
_PAINT = b"\xa5"


class Firmware:
    """`function`, linked with all that it needs and nothing else. It takes a pointer to a row."""

    def __init__(self, source, function, core="M0", flags=("-Os",)):
        options, cpu = CORES[core]
        with tempfile.TemporaryDirectory() as folder:

            def run(*command):
                return subprocess.check_output(command, cwd=folder, text=True)

            Path(folder, "model.c").write_text(source)
            linking = f"-Wl,--gc-sections,-Ttext={_CODE:#x},-e,{function}"
            run(COMPILER, *f"{options} {_LINK}".split(), *flags, linking, "model.c", "-lm")
            run("arm-none-eabi-objcopy", "-O", "binary", "a.out", "a.bin")
            text, data, _ = map(int, run("arm-none-eabi-size", "a.out").split()[6:9])
            lines = map(str.split, run("arm-none-eabi-nm", "a.out").splitlines())
            self.symbols = {line[-1]: int(line[0], 16) for line in lines if len(line) == 3}
            image = Path(folder, "a.bin").read_bytes()
        #: The bytes of code and constants, library routines included.
        self.flash = text + data
        self._entry = self.symbols[function] | 1
        self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        self._cpu.ctl_set_cpu_model(cpu)
        self._cpu.mem_map(0, _CODE_BYTES)
        self._cpu.mem_map(_ROW, _STACK_TOP - _ROW)
        self._cpu.mem_write(_CODE, image)
        self._cpu.mem_write(_STACK_TOP - _STACK_BYTES, _PAINT * _STACK_BYTES)

    def __call__(self, row):
        """What the function returns, as an int."""
        self._cpu.mem_write(_ROW, row.tobytes())
        registers = arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R1, arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR
        for register, value in zip(registers, (_ROW, _OUT, _STACK_TOP, _RETURN | 1), strict=True):
            self._cpu.reg_write(register, value)
        self._cpu.emu_start(self._entry, _RETURN)
        return int(np.uint32(self._cpu.reg_read(arm.UC_ARM_REG_R0)).view(np.int32))

    def written(self, row, dtype, count):
        """What the function writes through its second pointer."""
        self(row)
        return np.frombuffer(self._cpu.mem_read(_OUT, count * np.dtype(dtype).itemsize), dtype)

    def instructions(self, rows):
        """The mean number that a row takes, with those whose condition fails."""
        count = 0

        @cache
        def length(address, size):
            """A Thumb instruction takes two halfwords if its first is 0xE800 or more."""
            halves = iter(np.frombuffer(self._cpu.mem_read(address, size), "<u2").tolist())
            return len([half >= 0xE800 and next(halves) for half in halves])

        def counted(_cpu, address, size, _data):
            nonlocal count
            count += length(address, size)

        hook = self._cpu.hook_add(unicorn.UC_HOOK_BLOCK, counted)
        self._cpu.ctl_flush_tb()  # Code that was translated before has no hook in it.
        for row in rows:
            self(row)
        self._cpu.hook_del(hook)
        self._cpu.ctl_flush_tb()
        return count / len(rows)

    @property
    def stack(self):
        """The most bytes of stack that any call so far has written to."""
        return len(self._cpu.mem_read(_STACK_TOP - _STACK_BYTES, _STACK_BYTES).lstrip(_PAINT))
