"""Single instructions for the kernels, and the means to write more. Addresses are integers."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from nat_ctc.jit.lanes import Lanes, loader
from nat_ctc.runtime.kernels.instruction_sets import chosen

TARGET = chosen()
WIDE = TARGET.lanes  # 32-bit values in a register; `lanes.LANES` is 8 on every processor
BYTE, SHORT, WORD, LONG = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64)
BYTES, SHORTS, WORDS = ir.VectorType(BYTE, 4 * WIDE), ir.VectorType(SHORT, 2 * WIDE), ir.VectorType(WORD, WIDE)
FLOATS = ir.VectorType(ir.FloatType(), WIDE)
load_wide = loader(WIDE)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def load(builder: Any, kind: Any, address: Any, offset: Any) -> Any:
    place = builder.gep(builder.inttoptr(address, BYTE.as_pointer()), [offset])
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=1)


def store(builder: Any, value: Any, address: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def emit_prefetch(builder: Any, address: Any) -> None:
    line = builder.inttoptr(address, BYTE.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), line, WORD(0), WORD(2), WORD(1))


def shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(WORD, len(order))(list(order)))


def broadcast(builder: Any, kind: Any, value: Any) -> Any:
    one = builder.insert_element(kind(ir.Undefined), value, WORD(0))
    return shuffle(builder, one, one, [0] * kind.count)


@intrinsic
def wide(_: Any, value: Any) -> Any:
    """A register full of one float32."""
    return Lanes(types.float32, WIDE)(types.float32), lambda _, builder, __, args: broadcast(builder, FLOATS, *args)


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for a line to be brought into the second-level cache. Any address is safe."""
    return types.void(types.intp), lambda _, builder, __, arguments: emit_prefetch(builder, *arguments)


def _to_bytes(builder: Any, vector: Any) -> Any:
    """Round float32 values to unsigned bytes, which saturate."""
    if vector.type.count == 16:
        every_lane, current_rounding = SHORT(-1), WORD(4)
        words = call(
            builder, "llvm.x86.avx512.mask.cvtps2dq.512", WORDS, vector, WORDS(None), every_lane, current_rounding
        )
        positive, sixteen = call(builder, "llvm.smax.v16i32", WORDS, words, WORDS(None)), ir.VectorType(BYTE, 16)
        return call(builder, "llvm.x86.avx512.mask.pmovus.db.512", sixteen, positive, sixteen(None), every_lane)
    words = call(builder, "llvm.x86.avx.cvt.ps2dq.256", ir.VectorType(WORD, 8), vector)
    parts = [shuffle(builder, words, words, range(at, at + 4)) for at in (0, 4)]
    shorts = call(builder, "llvm.x86.sse2.packssdw.128", ir.VectorType(SHORT, 8), *parts)
    twice = call(builder, "llvm.x86.sse2.packuswb.128", ir.VectorType(BYTE, 16), shorts, shorts)
    return shuffle(builder, twice, twice, range(8))


def emit_write(builder: Any, sink: Any, vectors: Sequence[tuple[Any, Any]]) -> None:
    """`write` for several pairs of an index and a vector, with one branch for them all."""
    address, gain, zero = cgutils.unpack_tuple(builder, sink)
    with builder.if_else(builder.fcmp_unordered("!=", gain, gain.type(0))) as (quantised, plain):
        with quantised:
            for index, vector in vectors:
                scaled = builder.fmul(vector, broadcast(builder, vector.type, gain), flags=["contract"])
                shifted = builder.fadd(scaled, broadcast(builder, vector.type, zero), flags=["contract"])
                store(builder, _to_bytes(builder, shifted), builder.add(address, index))
        with plain:
            for index, vector in vectors:
                store(builder, vector, builder.add(address, builder.mul(index, LONG(4))))


@intrinsic
def write(_: Any, sink: Any, index: Any, vector: Any) -> Any:
    """Write a float32 vector from a flat index of a `sink`, as floats or as bytes. See `operands.sink_of`."""
    return types.void(sink, types.intp, vector), lambda _, builder, __, args: emit_write(builder, args[0], [args[1:]])


@intrinsic
def true_lanes(_: Any, mask: Any) -> Any:
    """One bit for each lane in which a comparison of vectors holds."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.length)), LONG)

    return types.int64(mask), emit


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """How many of an int64's bits are set."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(*arguments)


@intrinsic
def largest_lane(_: Any, vector: Any) -> Any:
    """The largest value of a float32 vector."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        [low] = arguments
        while (half := low.type.count // 2) >= 1:
            low, high = shuffle(builder, low, low, range(half)), shuffle(builder, low, low, range(half, 2 * half))
            low = builder.select(builder.fcmp_ordered(">", low, high), low, high)
        return builder.extract_element(low, WORD(0))

    return types.float32(vector), emit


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
def atomic_read(_: Any, counter: Any) -> Any:
    """Read an int64 that threads share."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.load_atomic(builder.inttoptr(arguments[0], LONG.as_pointer()), "acquire", 8)

    return types.int64(types.intp), emit


atomic_add, atomic_max = _atomic("add"), _atomic("max")
sched_yield = types.ExternalFunction("sched_yield", types.int32())
