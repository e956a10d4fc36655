"""The kernels' machine code, compiled once for each machine. Numba alone takes longer to start than a translation."""

import ctypes
import hashlib
import logging
import os
import subprocess
import sys
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from platformdirs import user_cache_path

from nat_ctc.runtime.kernels.instruction_sets import ONNX, VARIABLE, InstructionSet, chosen, supported
from nat_ctc.runtime.kernels.jobs import Kernels

ENTRY = "nat_ctc_run"
_HERE = Path(__file__).parent


def can_run() -> bool:
    """Whether this system can run the kernels."""
    return bool(supported())


def is_fastest() -> bool:
    """Whether to prefer them to ONNX Runtime. They won on each processor measured, so only the user can say no."""
    return can_run() and os.environ.get(VARIABLE) != ONNX


def target_machine(instructions: InstructionSet) -> Any:
    """LLVM's description of this processor, limited to the `instructions`."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    cpu, features = llvm.get_host_cpu_name(), instructions.features()
    return llvm.Target.from_default_triple().create_target_machine(cpu, features, opt=3, jit=True)


def _machine_code(instructions: InstructionSet) -> bytes:
    package = _HERE.parents[1]
    sources = sorted([*_HERE.glob("*.py"), *package.glob("jit/*.py"), package / "search" / "head.py"])
    sources.append(_HERE.with_name("engine.py"))
    key = llvmlite.__version__, instructions.name, instructions.features(), [path.read_bytes() for path in sources]
    path = user_cache_path("nat-ctc", ensure_exists=True).absolute() / hashlib.sha256(repr(key).encode()).hexdigest()
    with suppress(FileNotFoundError, zlib.error):
        return zlib.decompress(path.read_bytes())
    path.touch()  # fail now, if nothing can be kept
    # In a process of its own, Numba has its default settings, and its memory is given back.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= {VARIABLE: instructions.name, "NUMBA_CPU_FEATURES": instructions.features()}
    command = sys.executable or "python", "-m", "nat_ctc.runtime.kernels", path
    child = subprocess.run(command, cwd=_HERE.parents[2], env=environment, capture_output=True, errors="replace")
    with suppress(zlib.error):
        return zlib.decompress(path.read_bytes())
    raise ChildProcessError(f"{command[0]} did not compile them. {child.stderr.strip().rpartition(os.linesep)[2]}")


def load_kernels(instructions: InstructionSet | None = None) -> Kernels | None:
    """`__main__.entry`, which releases the GIL; or None where it cannot be compiled and kept."""
    return _linked(instructions or chosen())


@cache
def _linked(instructions: InstructionSet) -> Kernels | None:
    try:
        code = _machine_code(instructions)
    except (OSError, RuntimeError) as error:  # the latter, for a user without a home
        logging.getLogger(__name__).warning("Using ONNX Runtime, which is slower here than our kernels: %s", error)
        return None
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(instructions))
    linker.add_object_file(llvm.ObjectFileRef.from_data(code))
    linker.finalize_object()
    address = linker.get_function_address(ENTRY)
    linker.detach()  # the code lives as long as the process
    return ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_ssize_t, ctypes.c_char_p, ctypes.c_ssize_t)(address)
