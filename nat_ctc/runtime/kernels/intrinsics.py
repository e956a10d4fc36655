"""Single instructions for the kernels, and the means to write more. Addresses are integers."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nat_ctc.jit.lanes import LANES

BYTE, WORD, LONG = ir.IntType(8), ir.IntType(32), ir.IntType(64)
BYTES, HALVES, WORDS = ir.VectorType(BYTE, 32), ir.VectorType(ir.IntType(16), 16), ir.VectorType(WORD, LANES)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def load(builder: Any, kind: Any, address: Any, offset: Any) -> Any:
    place = builder.gep(builder.inttoptr(address, BYTE.as_pointer()), [offset])
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=1)


def store(builder: Any, value: Any, address: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def fetch(builder: Any, address: Any) -> None:
    line = builder.inttoptr(address, BYTE.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, WORD(0), WORD(2), WORD(1))


def shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(WORD, len(order))(list(order)))


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for a line to be brought into the second-level cache. Any address is safe."""
    return types.void(types.intp), lambda _, builder, __, arguments: fetch(builder, *arguments)


@intrinsic
def store_bytes(_: Any, address: Any, vector: Any) -> Any:
    """Round a float32 vector, and write it as unsigned bytes, which saturate."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        words = call(builder, "llvm.x86.avx.cvt.ps2dq.256", WORDS, arguments[1])
        parts = [shuffle(builder, words, words, range(at, at + 4)) for at in (0, 4)]
        halves = call(builder, "llvm.x86.sse2.packssdw.128", ir.VectorType(ir.IntType(16), 8), *parts)
        twice = call(builder, "llvm.x86.sse2.packuswb.128", ir.VectorType(BYTE, 16), halves, halves)
        store(builder, shuffle(builder, twice, twice, range(8)), arguments[0])

    return types.void(types.intp, vector), emit


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Whether a comparison of vectors holds anywhere."""
    return types.boolean(mask), lambda _, b, __, args: b.icmp_unsigned("!=", b.bitcast(args[0], BYTE), BYTE(0))


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    """For `numba.carray`."""
    return types.voidptr(types.intp), lambda _, builder, __, args: builder.inttoptr(args[0], cgutils.voidptr_t)


def _atomic(operation: str) -> Any:
    """Change an int64 that threads share, and return what it was."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.atomic_rmw(operation, builder.inttoptr(arguments[0], LONG.as_pointer()), arguments[1], "acq_rel")

    return intrinsic(lambda _, counter, value: (types.int64(types.intp, types.int64), emit))


@intrinsic
def peek(_: Any, counter: Any) -> Any:
    """Read an int64 that threads share."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(arguments[0], LONG.as_pointer()), "acquire", 8)

    return types.int64(types.intp), emit


add, raise_to = _atomic("add"), _atomic("max")
give_way = types.ExternalFunction("sched_yield", types.int32())
