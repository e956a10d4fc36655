"""Compile the kernels to a compressed object file, at the path that is the argument."""

import os
import sys
import zlib

import llvmlite.binding as llvm
from numba import cfunc

from nat_ctc.jit.functions import inlined
from nat_ctc.runtime.kernels.head import decode
from nat_ctc.runtime.kernels.intrinsics import TARGET
from nat_ctc.runtime.kernels.jobs import Entry
from nat_ctc.runtime.kernels.loading import ENTRY, target_machine
from nat_ctc.runtime.kernels.scheduler import run
from nat_ctc.runtime.kernels.shortlist import select

_run, _select, _decode = inlined(run), inlined(select), inlined(decode)


def entry(kind: int, job: int, thread: int) -> int:
    """See `jobs.Kernels`."""
    if kind == Entry.SHORTLIST:
        return _select(job)
    if kind == Entry.HEAD:
        _decode(job)
    else:
        _run(job, thread)
    return 0


function = cfunc("intp(intp, intp, intp)", error_model="numpy")(entry)
module = llvm.parse_assembly(function.inspect_llvm())
module.get_function(function.native_name).name = ENTRY
# What Numba calls to free arrays or to report exceptions is never reached, but must exist.
unreached = [each.name for each in module.functions if each.is_declaration and each.name.startswith(("NRT_", "numba_"))]
module.link_in(llvm.parse_assembly("\n".join(f"define void @{name}() {{ unreachable }}" for name in unreached)))
with open(partial := f"{sys.argv[1]}.{os.getpid()}", "wb") as file:  # several processes may be doing this
    file.write(zlib.compress(target_machine(TARGET).emit_object(module)))
os.replace(partial, sys.argv[1])
