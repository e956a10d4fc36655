"""The kernels' machine code, compiled once for each machine. Numba alone takes longer to start than a translation."""

import ctypes
import hashlib
import logging
import os
import platform
import subprocess
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from platformdirs import user_cache_path

Kernels = Callable[[int, int], None]
ENTRY = "nat_ctc_run"
_HERE = Path(__file__).parent


def can_run() -> bool:
    """Whether this system can run the kernels."""
    return (sys.platform, platform.machine()) == ("linux", "x86_64") and llvm.get_host_cpu_features()["avx2"]


def is_fastest() -> bool:
    """Whether AVX2 is the best that this processor has. With more, ONNX Runtime has better instructions."""
    return can_run() and not any(llvm.get_host_cpu_features()[name] for name in ("avx512f", "avxvnni"))


def this_machine() -> Any:
    """LLVM's description of it."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return llvm.Target.from_default_triple().create_target_machine(cpu, features, opt=3, jit=True)


def _machine_code() -> bytes:
    package = _HERE.parents[1]
    sources = sorted([*_HERE.glob("*.py"), *package.glob("jit/*.py"), package / "search" / "head.py"])
    sources.append(_HERE.with_name("engine.py"))
    facts = llvmlite.__version__, llvm.get_host_cpu_features().flatten(), [path.read_bytes() for path in sources]
    path = user_cache_path("nat-ctc", ensure_exists=True).absolute() / hashlib.sha256(repr(facts).encode()).hexdigest()
    with suppress(FileNotFoundError, zlib.error):
        return zlib.decompress(path.read_bytes())
    path.touch()  # fail now, if nothing can be kept
    # In a process of its own, Numba has its default settings, and its memory is given back.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    command = sys.executable or "python", "-m", "nat_ctc.runtime.kernels", path
    child = subprocess.run(command, cwd=_HERE.parents[2], env=environment, capture_output=True, errors="replace")
    with suppress(zlib.error):
        return zlib.decompress(path.read_bytes())
    raise ChildProcessError(f"{command[0]} did not compile them. {child.stderr.strip().rpartition(os.linesep)[2]}")


@cache
def load_kernels() -> Kernels | None:
    """`__main__.entry`, which releases the GIL; or None where it cannot be compiled and kept."""
    try:
        code = _machine_code()
    except (OSError, RuntimeError) as error:  # the latter, for a user without a home
        logging.getLogger(__name__).warning("Using ONNX Runtime, which is slower here than our kernels: %s", error)
        return None
    linker = llvm.create_mcjit_compiler(llvm.parse_assembly(""), this_machine())
    linker.add_object_file(llvm.ObjectFileRef.from_data(code))
    linker.finalize_object()
    address = linker.get_function_address(ENTRY)
    linker.detach()  # the code lives as long as the process
    return ctypes.CFUNCTYPE(None, ctypes.c_ssize_t, ctypes.c_ssize_t)(address)
