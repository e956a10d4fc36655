"""Compile the kernels to a compressed object file, at the path that is the argument."""

import os
import sys
import zlib

import llvmlite.binding as llvm
from numba import cfunc

from nat_ctc.jit.functions import inlined
from nat_ctc.runtime.kernels.head import decode
from nat_ctc.runtime.kernels.scheduler import run
from nat_ctc.runtime.kernels.loading import ENTRY, target_machine
from nat_ctc.runtime.kernels.intrinsics import TARGET


def entry(address: int, thread: int) -> None:
    """Threads count from 0, which leaves -1 for the head."""
    if thread < 0:
        _decode(address)
    else:
        _run(address, thread)


_decode, _run = inlined(decode), inlined(run)
function = cfunc("void(intp, intp)", error_model="numpy")(entry)
module = llvm.parse_assembly(function.inspect_llvm())
module.get_function(function.native_name).name = ENTRY
# What Numba calls to free arrays or to report exceptions is never reached, but must exist.
unreached = [each.name for each in module.functions if each.is_declaration and each.name.startswith(("NRT_", "numba_"))]
module.link_in(llvm.parse_assembly("\n".join(f"define void @{name}() {{ unreachable }}" for name in unreached)))
with open(partial := f"{sys.argv[1]}.{os.getpid()}", "wb") as file:  # several processes may be doing this
    file.write(zlib.compress(target_machine(TARGET).emit_object(module)))
os.replace(partial, sys.argv[1])
