"""The x86 instruction sets that the kernels are compiled for, and the choice among them."""

import os
import platform
import sys
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

VARIABLE = "NAT_CTC_ENGINE"  # names an instruction set, or `ONNX`, to use in place of the fastest
ONNX = "onnx"
_AVX512 = "avx512f", "avx512bw", "avx512dq", "avx512vl"


class InstructionSet(NamedTuple):
    """`lanes` counts the 32-bit values in a register. VNNI multiplies bytes and sums them in one instruction."""

    name: str
    lanes: int
    has_vnni: bool
    needs: tuple[str, ...]  # LLVM's names of processor features
    disables: tuple[str, ...]  # the prefixes of those that it does without

    def features(self) -> str:
        """This processor's features that the compiler may use, in LLVM's notation."""
        found = _host_features().items()
        return ",".join(sorted(f"{'-+'[has and not name.startswith(self.disables)]}{name}" for name, has in found))


# Fastest first. All give the same results, bit for bit.
INSTRUCTION_SETS = {
    each.name: each
    for each in (
        InstructionSet("avx512-vnni", 16, True, (*_AVX512, "avx512vnni"), ()),
        InstructionSet("avx-vnni", 8, True, ("avx2", "avxvnni"), ("avx512", "avx10", "amx")),
        InstructionSet("avx512", 16, False, _AVX512, ("avx512vnni", "avx512vbmi", "avxvnni", "avx10", "amx")),
        InstructionSet("avx2", 8, False, ("avx2",), ("avx512", "avxvnni", "avx10", "amx")),
    )
}


@cache
def _host_features() -> dict[str, bool]:
    return dict(llvm.get_host_cpu_features()) if (sys.platform, platform.machine()) == ("linux", "x86_64") else {}


def supported() -> list[InstructionSet]:
    """Those that this system can run, fastest first."""
    return [each for each in INSTRUCTION_SETS.values() if all(map(_host_features().get, each.needs))]


def chosen() -> InstructionSet:
    """The one that `VARIABLE` names, or else the fastest. There must be one."""
    name, available = os.environ.get(VARIABLE) or ONNX, {each.name: each for each in supported()}
    if name != ONNX and name not in available:
        choices = ", ".join([*available, ONNX])
        raise ValueError(f"{VARIABLE} is {name}, which this processor cannot run. Unset it, or use one of {choices}.")
    return available.get(name) or supported()[0]
